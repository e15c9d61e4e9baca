"""Sketches, families and regularizers. They hold only parameters, from which `_core` constructs the C++ objects."""

import dataclasses
import math

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._input import Array, Matrix, as_matrix, choose_dtype, convert_matrix


class Parameters:
    @property
    def _kind(self) -> str:
        """The name of the C++ type."""
        return next(cls.__name__ for cls in type(self).__mro__ if cls.__module__ == __name__ and cls is not NonNegative)


@dataclasses.dataclass(frozen=True, eq=False)
class Sketch(Parameters):
    """A matrix S with `rows` rows and any number of columns. S @ A is the sketch of A."""

    rows: int

    def __post_init__(self) -> None:
        _core.check_sketch(self)

    def __matmul__(self, A: Matrix) -> Array:
        if np.ndim(A) == 1:
            return (self @ np.expand_dims(A, 1))[:, 0]
        A = as_matrix(A, "A")
        dtype = choose_dtype(A, [], {})
        return np.asarray(_core.apply_sketch(convert_matrix(A, dtype), np.empty(0, dtype), (self,), {}))


@dataclasses.dataclass(frozen=True)
class SeededSketch(Sketch):
    seed: int = _core.default_seed


class GaussianSketch(SeededSketch):
    """Independent normal entries. It is the most accurate sketch, and the slowest."""


class CountSketch(SeededSketch):
    """One random sign in each column. It is the fastest sketch, and needs the most rows."""


class SRHT(SeededSketch):
    """The subsampled randomized Hadamard transform."""


@dataclasses.dataclass(frozen=True)
class SJLT(SeededSketch):
    """The sparse Johnson-Lindenstrauss transform, with `nonzeros` random signs in each column."""

    nonzeros: int = 8


@dataclasses.dataclass(frozen=True)
class RowSampling(SeededSketch):
    """A weighted sample of the rows."""

    sampling: _core.Sampling | str = _core.Sampling.Leverage


@dataclasses.dataclass(frozen=True, eq=False)
class LearnedSketch(Sketch):
    """The result of `learn_sketch`. Column i has the one entry `values[i]`, in row `positions[i]`."""

    positions: Array = dataclasses.field(repr=False)
    values: Array = dataclasses.field(repr=False)
    distortion: tuple[float, float]


@dataclasses.dataclass(frozen=True)
class Family(Parameters):
    """A response distribution with its link function."""

    def __post_init__(self) -> None:
        _core.check_family(self)

    def compute_mean(self, eta: Array) -> Array:
        """The inverse link."""
        return np.asarray(np.exp(eta))


class Binomial(Family):
    """Logistic regression, for responses in [0, 1]."""

    def compute_mean(self, eta: Array) -> Array:
        return np.asarray(np.exp(-np.logaddexp(0, -eta)))


class Multinomial(Family):
    """Softmax regression, for classes that are numbered from 0."""

    def compute_mean(self, eta: Array) -> Array:
        return np.asarray(np.exp(eta - np.logaddexp.reduce(eta, axis=-1, keepdims=True)))


class Poisson(Family):
    """Non-negative responses, with the log link."""


class Gamma(Family):
    """Positive responses, with the log link."""


@dataclasses.dataclass(frozen=True)
class Tweedie(Family):
    """A variance in proportion to mean ** power, for a power from 1 to 2, with the log link."""

    power: float = 1.5


@dataclasses.dataclass(frozen=True)
class Huber(Family):
    """Robust regression with the threshold `delta`. By default that is 1.345 times the robust scale."""

    delta: float | None = None

    def compute_mean(self, eta: Array) -> Array:
        return eta


class Regularizer(Parameters):
    """A penalty or a constraint for `ihs`."""


@dataclasses.dataclass(frozen=True)
class Bounds(Regularizer):
    """lower <= x <= upper. Each is a number, or has an entry for each coefficient."""

    lower: ArrayLike = -math.inf
    upper: ArrayLike = math.inf


class NonNegative(Bounds):
    """x >= 0."""

    def __init__(self) -> None:
        super().__init__(0)


@dataclasses.dataclass(frozen=True)
class L1Penalty(Regularizer):
    """The penalty lambda_ * sum(abs(x))."""

    lambda_: float


@dataclasses.dataclass(frozen=True)
class ElasticNet(Regularizer):
    """The penalty l1 * sum(abs(x)) + l2 * sum(x**2) / 2."""

    l1: float = 0
    l2: float = 0


@dataclasses.dataclass(frozen=True)
class L1Ball(Regularizer):
    """sum(abs(x)) <= radius."""

    radius: float = 1


@dataclasses.dataclass(frozen=True)
class Simplex(Regularizer):
    """x >= 0 and sum(x) = total."""

    total: float = 1
