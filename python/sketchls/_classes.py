"""The solvers that keep a factor between calls."""

import copy
import threading
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _core
from ._input import (
    Array,
    Matrix,
    as_matrix,
    as_numeric_array,
    choose_dtype,
    convert_array,
    convert_matrix,
    require_dtype,
)
from ._parameters import Sketch
from ._results import Result, warn_unless_converged
from .options import CovarianceOptions, LstsqOptions, StreamingOptions


def convert_rhs(b: ArrayLike, dtype: np.dtype[Any]) -> Array:
    array = as_numeric_array(b, "b")
    require_dtype(array, dtype, "b")
    return convert_array(array, dtype)


class LeastSquaresSolver:
    """Factors A once, with the options of `lstsq`, for right-hand sides that arrive one at a time.

    It refers to A, which must not be modified afterwards. Several threads may solve at once.
    """

    def __init__(self, A: Matrix, **options: Unpack[LstsqOptions]) -> None:
        A = as_matrix(A, "A")
        self.shape: tuple[int, int] = A.shape
        self.dtype = choose_dtype(A, [], options)
        self._arguments = convert_matrix(A, self.dtype), options  # the C++ solver borrows them
        self._solver = getattr(_core, f"Solver_{self.dtype}")(*self._arguments)

    def fit(self, b: ArrayLike) -> Result:
        """The result that `lstsq` returns for b."""
        return warn_unless_converged(self._solver.fit(convert_rhs(b, self.dtype)))

    def solve(self, b: ArrayLike) -> Array:
        """The x of `fit`."""
        fit: Result = warn_unless_converged(self._solver.fit(convert_rhs(b, self.dtype)))
        return fit.x

    def covariance(self, b: ArrayLike, **options: Unpack[CovarianceOptions]) -> Array:
        """The classical, robust or clustered covariance of the estimates. One that is not determined has NaN."""
        return np.asarray(self._solver.covariance(convert_rhs(b, self.dtype), options))

    def rank(self) -> int:
        """The numerical rank of A, or -1 if it cannot be determined."""
        return int(self._solver.rank())


class StreamingLeastSquares:
    """Least squares in one pass over blocks of rows with n columns, in O(n**2) memory.

    It has the accuracy of QR, or is cheaper and approximate with a sketch S. `dtype` is float64, float32 or complex128.
    """

    def __init__(
        self, n: int, S: Sketch | None = None, *, dtype: DTypeLike = np.float64, **options: Unpack[StreamingOptions]
    ) -> None:
        self.dtype = np.dtype(dtype).newbyteorder("=")
        if not hasattr(_core, f"Stream_{self.dtype}"):
            raise TypeError(f"dtype must be float64, float32 or complex128, but is {self.dtype}")
        self._stream = getattr(_core, f"Stream_{self.dtype}")(n, S, options)
        self._lock = threading.RLock()

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        with self._lock:
            other.dtype, other._stream, other._lock = self.dtype, type(self._stream)(self._stream), threading.RLock()
        return other

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return copy.copy(self)

    def rows(self) -> int:
        """The number of rows that have been added."""
        return int(self._stream.rows())

    def cols(self) -> int:
        """n."""
        return int(self._stream.cols())

    def add_rows(self, A: Matrix, b: ArrayLike, weights: ArrayLike | None = None) -> None:
        """Adds a block, dense or sparse. An invalid block leaves the stream unchanged."""
        A = as_matrix(A, "A")
        require_dtype(A, self.dtype, "A")
        if weights is not None:
            require_dtype(as_numeric_array(weights, "weights"), self.dtype, "weights")
        with self._lock:
            self._stream.add_rows(convert_matrix(A, self.dtype), convert_rhs(b, self.dtype), weights)

    def forget(self, factor: float) -> None:
        """Multiplies the weights of all the rows so far by a factor from 0 to 1."""
        with self._lock:
            self._stream.forget(factor)

    def merge(self, other: "StreamingLeastSquares") -> None:
        """Adds the rows of another stream with the same n, dtype and options."""
        if not isinstance(other, StreamingLeastSquares) or other.dtype != self.dtype:
            raise TypeError(f"other must be a StreamingLeastSquares of {self.dtype}")
        snapshot = copy.copy(other)
        with self._lock:
            self._stream.merge(snapshot._stream)

    def solve(self) -> Result:
        """The fit to the rows so far. More can be added afterwards."""
        with self._lock:
            return warn_unless_converged(self._stream.solve())
