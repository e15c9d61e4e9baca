"""Converts arguments to the arrays and tuples that `_core` reads in place."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # an array-like, a SciPy sparse matrix or a LinearOperator

FLOAT32, FLOAT64, COMPLEX128 = np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.complex128)
ROW_OPTIONS = frozenset(("weights", "offset"))


def as_numeric_array(value: Any, name: str) -> Array:
    """The numbers in `value`, in their own dtype."""
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries. Remove their rows, or fill them.")
    if hasattr(value, "columns") and hasattr(value, "to_numpy"):  # pandas would box each entry of mixed columns
        dtypes = set(getattr(value, "dtypes", ()))
        if dtypes and all(isinstance(dtype, np.dtype) and dtype.kind in "biufc" for dtype in dtypes):
            value = value.to_numpy(dtype=np.result_type(*dtypes))
    try:
        array = np.asarray(value.toarray() if hasattr(value, "tocsr") else value)
        if array.dtype == object:  # such as a data frame with nullable columns
            array = np.array(array.tolist())
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    check_dtype(array.dtype, name)
    return array


def check_dtype(dtype: np.dtype[Any], name: str) -> None:
    if dtype.kind not in "biufc":
        raise TypeError(f"{name} must contain only numbers, without missing values, but has the dtype {dtype}")
    if not np.can_cast(dtype, COMPLEX128):
        raise TypeError(f"{name} has the dtype {dtype}, which would lose digits. Convert it with astype.")


def as_matrix(A: Matrix, name: str) -> Matrix:
    """An array, a sparse matrix or an operator, with a numeric `dtype` and two dimensions."""
    if hasattr(A, "matvec") or hasattr(A, "tocsr"):
        check_dtype(np.dtype(A.dtype), name)
    else:
        A = as_numeric_array(A, name)
    if len(A.shape) != 2:
        raise ValueError(f"{name}.ndim must be 2, but is {len(A.shape)}")
    return A


def fits_single_precision(values: Array) -> bool:
    if values.dtype.kind in "iu":
        return values.size == 0 or max(-int(values.min()), int(values.max())) <= 2**24
    return np.can_cast(values.dtype, FLOAT32)


def choose_dtype(A: Matrix, vectors: list[Array], options: Mapping[str, Any]) -> np.dtype[Any]:
    """complex128 if anything is complex; float32 if A has it and no data would be rounded; otherwise float64."""
    if any(np.dtype(values.dtype).kind == "c" for values in (A, *vectors)):
        return COMPLEX128
    if np.dtype(A.dtype).kind != "f" or np.dtype(A.dtype).itemsize > 4:
        return FLOAT64
    row_options = [as_numeric_array(options[key], key) for key in ROW_OPTIONS if options.get(key) is not None]
    return FLOAT32 if all(map(fits_single_precision, vectors + row_options)) else FLOAT64


def convert_array(array: Array, dtype: np.dtype[Any]) -> Array:
    """Copies only if the dtype differs or the entries are misaligned."""
    is_readable = array.flags.aligned and not any(stride % array.itemsize for stride in array.strides)
    return array.astype(dtype, copy=not is_readable)


def convert_matrix(A: Matrix, dtype: np.dtype[Any]) -> object:
    """The argument of `MatrixArgument`, from a result of `as_matrix`."""
    if isinstance(A, np.ndarray):
        return convert_array(A, dtype)
    if hasattr(A, "matvec"):

        def convert_product(values: Any) -> Array:
            return np.array(values).astype(dtype, casting="same_kind").reshape(-1)

        return *A.shape, lambda x: convert_product(A.matvec(x)), lambda y: convert_product(A.rmatvec(y))
    if A.format not in ("csr", "csc"):
        A = A.astype(dtype).tocsr()  # duplicates are summed in the wider dtype
    index_dtype = np.result_type(A.indptr, A.indices, np.int32)
    indptr, indices = (np.require(array, index_dtype, ["C", "A"]) for array in (A.indptr, A.indices))
    return *A.shape, A.format == "csr", indptr, indices, np.require(A.data, dtype, ["C", "A"])


def convert_problem(A: Matrix, b: Any, options: Mapping[str, Any]) -> tuple[object, Array]:
    """A and b in their common dtype."""
    is_native = type(A) is type(b) is np.ndarray and A.dtype is b.dtype
    is_native = is_native and (A.dtype is FLOAT64 or (A.dtype is FLOAT32 and ROW_OPTIONS.isdisjoint(options)))
    if is_native and A.flags.aligned and b.flags.aligned:
        return A, b
    A, b = as_matrix(A, "A"), as_numeric_array(b, "b")
    dtype = choose_dtype(A, [b], options)
    return convert_matrix(A, dtype), convert_array(b, dtype)


def require_dtype(values: Matrix, dtype: np.dtype[Any], name: str) -> None:
    """For a solver or a stream, whose dtype is fixed."""
    is_exact = dtype == FLOAT32 and isinstance(values, np.ndarray) and fits_single_precision(values)
    if not is_exact and not np.can_cast(values.dtype, dtype):
        raise TypeError(f"{name} has the dtype {values.dtype}, which cannot be converted to {dtype} without loss")


def convert_option(name: str, value: Any, dtype: str, is_matrix: bool) -> Array:
    """The array of an option, for `load_array`."""
    if type(value) is np.ndarray and value.dtype == dtype and value.ndim == 1 + is_matrix and value.size > 0:
        return value if value.flags.f_contiguous and value.flags.aligned else value.copy("F")
    array = np.atleast_1d(as_numeric_array(value, name))
    if name == "clusters" and array.dtype.kind == "f" and np.isfinite(array).all():
        array = np.unique(array, return_inverse=True)[1].reshape(array.shape)
    if array.ndim > 1 + is_matrix:
        raise ValueError(f"{name}.ndim must be {'1 or 2' if is_matrix else 1}, but is {array.ndim}")
    if array.size == 0:
        raise ValueError(f"{name} is empty. Pass None for its default.")
    if not np.can_cast(array.dtype, dtype, "same_kind"):
        raise TypeError(f"{name} must contain {'integers' if 'i' in dtype else 'real numbers'}, not {array.dtype}")
    converted = np.require(array, dtype, ["F", "A"])
    if "i" in dtype and array.dtype != dtype and not np.array_equal(converted, array):
        raise ValueError(f"{name} has an entry outside the range of {converted.dtype}")
    return converted[:, np.newaxis] if is_matrix and array.ndim == 1 else converted
