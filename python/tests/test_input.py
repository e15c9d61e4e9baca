import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sketchls
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.linalg import LinearOperator


def make_read_only(A):
    A = A.copy()
    A.flags.writeable = False
    return A


def make_misaligned(A):
    records = np.zeros(A.shape, [("padding", "i1"), ("value", A.dtype)])
    records["value"] = A
    return records["value"]


def make_wide_indices(A):
    A = sparse.csr_array(A)
    A.indptr, A.indices = A.indptr.astype(np.int64), A.indices.astype(np.int64)
    return A


def make_unsorted_duplicates(A):
    rows, cols = A.shape
    columns = np.tile(np.arange(cols)[::-1], 2 * rows)
    return sparse.csr_array((np.tile(A[:, ::-1] / 2, 2).ravel(), columns, np.arange(rows + 1) * 2 * cols), A.shape)


FORMS = {
    "fortran": np.asfortranarray,
    "strided": lambda A: np.repeat(np.repeat(A, 2, 0), 3, 1)[::2, ::3],
    "reversed": lambda A: A[::-1, ::-1].copy()[::-1, ::-1],
    "read_only": make_read_only,
    "misaligned": make_misaligned,
    "big_endian": lambda A: A.astype(">f8"),
    "list": lambda A: A.tolist(),
    "int8": lambda A: A.astype(np.int8),
    "float32": lambda A: A.astype(np.float32),
    "object": lambda A: A.astype(object),
    "unmasked": np.ma.masked_array,
    "frame": lambda A: pd.DataFrame(A).astype({0: "int32", 1: "float32", 2: "Int64"}),
    "int64_indices": make_wide_indices,
    "duplicates": make_unsorted_duplicates,
    "sparse_integers": lambda A: sparse.csc_matrix(A.astype(int)),
    "operator": lambda A: LinearOperator(A.shape, lambda x: A @ x, lambda y: A.T @ y, dtype=float),
} | {name: getattr(sparse, f"{name}_array") for name in ("csr", "csc", "coo", "lil", "dok", "bsr")}


@pytest.mark.parametrize("rows", [300, 4000])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_matrix_gives_the_same_fit(form, rows, rng):
    A, b = rng.integers(-5, 6, (rows, 6)).astype(float), rng.standard_normal(rows)
    expected = np.linalg.lstsq(np.column_stack([A, np.ones(rows)]), b, rcond=None)[0]
    matrix = FORMS[form](A)
    fit = sketchls.lstsq(matrix, b[::-1].copy()[::-1], intercept=True)
    assert fit.x.dtype == np.float64
    assert_allclose([*fit.x, fit.intercept], expected, atol=1e-13)
    assert_allclose(fit.predict(matrix), A @ expected[:-1] + expected[-1], atol=1e-12)
    assert_allclose(sketchls.lasso(matrix, b, 30).x, sketchls.lasso(A, b, 30).x, atol=1e-7)


def test_broadcast_columns_have_the_minimum_norm_solution():
    for rows in (10, 20000):
        fit = sketchls.lstsq(np.broadcast_to(np.arange(rows, dtype=float)[:, None], (rows, 4)), np.arange(rows))
        assert_allclose(fit.x, 0.25)
        assert fit.rank == 1


def test_boolean_columns_of_a_frame_are_indicators():
    frame = pd.DataFrame({"flag": [True, False, True, False], "size": [1.0, 2, 3, 5]})
    assert_allclose(sketchls.lstsq(frame, pd.Series([5, 4, 9, 10])).x, [3, 2])


def test_arrays_are_neither_copied_nor_modified(rng):
    A = rng.standard_normal((40000, 40))
    for matrix in (A, A.T.copy().T, A[::2, ::2], A.astype(np.float32), sparse.csr_array(A)):
        b, before = np.ones(matrix.shape[0], matrix.dtype), matrix.copy()
        tracemalloc.start()
        sketchls.lstsq(matrix, b)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak_bytes < 100000
        assert (matrix != before).sum() == 0
    unsorted = make_unsorted_duplicates(A[:50])
    indices = unsorted.indices.copy()
    sketchls.lstsq(unsorted, np.ones(50))
    assert_array_equal(unsorted.indices, indices)


@pytest.mark.parametrize(
    ("matrix_type", "rhs_type", "weight_type", "expected"),
    [
        ("f4", "f4", "f4", "f4"),
        ("f4", "i8", "i8", "f4"),
        ("f2", "f2", "?", "f4"),
        ("f4", "f8", "f4", "f8"),
        ("f4", "f4", "f8", "f8"),
        ("i2", "f4", "f4", "f8"),
        ("f4", "c8", "f4", "c16"),
    ],
)
def test_no_argument_is_narrowed(problem, matrix_type, rhs_type, weight_type, expected):
    A, b = problem
    fit = sketchls.lstsq(A.astype(matrix_type), b.astype(rhs_type), weights=np.ones(len(b), weight_type))
    assert fit.x.dtype == expected
    assert_allclose(fit.x, np.linalg.lstsq(A, b, rcond=None)[0], atol=10 * np.finfo(expected).eps)


@pytest.mark.parametrize(
    ("A", "b", "options", "error", "message"),
    [
        ([1, 2], [1, 2], {}, ValueError, "A.ndim"),
        (np.ones(2), np.ones(2), {}, ValueError, "A.ndim"),
        ([[1], [2]], 1, {}, ValueError, "b.ndim"),
        ([[1], [2, 3]], [1, 2], {}, ValueError, "A is not a rectangular"),
        ([[1], [2]], [1, 2, 3], {}, ValueError, "b has 3 rows"),
        ([[1], [np.nan]], [1, 2], {}, ValueError, "A contains a NaN"),
        ([["1"], ["2"]], [1, 2], {}, TypeError, "A must contain only numbers"),
        ([[1], [None]], [1, 2], {}, TypeError, "A must contain only numbers"),
        (np.ones((2, 1), np.longdouble), [1, 2], {}, TypeError, "A has the dtype"),
        (np.ma.masked_equal([[1.0], [2.0]], 2), [1, 2], {}, ValueError, "A has masked"),
        ([[1], [2]], [1, 2], {"weights": np.ma.masked_equal([1, 2], 2)}, ValueError, "weights has masked"),
        ([[1], [2]], [1, 2], {"weights": [1j, 1]}, TypeError, "weights must contain real"),
        ([[1], [2]], [1, 2], {"weights": [[1], [1]]}, ValueError, "weights.ndim"),
        ([[1], [2]], [1, 2], {"weights": []}, ValueError, "weights is empty"),
        ([[1], [2]], [1, 2], {"ridge": -1}, ValueError, "ridge must be"),
        ([[1], [2]], [1, 2], {"ridge": "1"}, TypeError, "ridge must be a real number"),
        ([[1], [2]], [1, 2], {"intercept": "no"}, TypeError, "intercept must be True or False"),
        ([[1], [2]], [1, 2], {"max_iterations": 1.5}, TypeError, "max_iterations must be an integer"),
        ([[1], [2]], [1, 2], {"seed": -1}, ValueError, "seed is out of range"),
        ([[1], [2]], [1, 2], {"method": "qr"}, ValueError, "method must be one of"),
        ([[1], [2]], [1, 2], {"callback": 1}, TypeError, "callback must be callable"),
        ([[1], [2]], [1, 2], {"rcond": 1}, TypeError, "unexpected option 'rcond'"),
    ],
)
def test_misuse_names_the_argument(A, b, options, error, message):
    with pytest.raises(error, match=message):
        sketchls.lstsq(A, b, **options)


def test_inconsistent_sparse_arrays_are_rejected(problem):
    for attribute, message in (("indptr", "A.indptr"), ("indices", "inner index")):
        A = sparse.csr_array(problem[0])
        getattr(A, attribute)[3] = 10**9
        with pytest.raises(ValueError, match=message):
            sketchls.lstsq(A, problem[1])


def test_a_fixed_dtype_rejects_wider_data(problem):
    A, b = problem
    with pytest.raises(TypeError, match="b has the dtype float64"):
        sketchls.LeastSquaresSolver(A.astype(np.float32)).solve(b)
    with pytest.raises(TypeError, match="A has the dtype complex128"):
        sketchls.StreamingLeastSquares(6).add_rows(A * 1j, b)
    with pytest.raises(TypeError, match="must be real"):
        sketchls.nnls(A * 1j, b)
    with pytest.raises(TypeError, match="fold_of_row must contain integers"):
        sketchls.lasso_cv(A, b, fold_of_row=b)
