"""The results, which `convert_result` fills in. Their members have the meanings of the C++ ones."""

import dataclasses
import warnings
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from ._core import Method, Status
from ._input import Array, Matrix, as_matrix, as_numeric_array

if TYPE_CHECKING:
    from ._parameters import Family


class ConvergenceWarning(RuntimeWarning):
    """A fit did not converge. The message is its `reason`."""


class Attempt(NamedTuple):
    """A preconditioner that a solver tried, and why it was abandoned."""

    method: Method
    reason: str
    iterations: int
    passes: int


class Progress(NamedTuple):
    """The argument of a solver's callback."""

    iteration: int
    error: float
    x: Array


class TrainingProgress(NamedTuple):
    """The argument of the callback of `learn_sketch`."""

    step: int
    batch_loss: float
    validation_loss: float


define_result = dataclasses.dataclass(init=False, repr=False, eq=False, kw_only=True)


@define_result
class Summary:
    """The coefficients of a fit, which method ran, and why it stopped."""

    status: Status
    reason: str
    x: Array
    intercept: Any
    rank: int
    method: Method
    iterations: int
    attempts: list[Attempt]
    sketch_replaced: bool
    standard_errors: Array | None = None
    intercept_standard_error: Any = None

    @property
    def converged(self) -> bool:
        """Whether a convergence test on the original problem passed."""
        return self.status is Status.Converged

    def predict(self, A: Matrix) -> Array:
        """The fitted values A @ x + intercept, for new rows."""
        A = as_matrix(A, "A")
        if A.shape[1] != len(self.x):
            raise ValueError(f"A has {A.shape[1]} columns, but needs {len(self.x)} (one for each coefficient)")
        return np.asarray(A @ self.x + self.intercept)

    def __repr__(self) -> str:
        lines = []
        with np.printoptions(threshold=12, edgeitems=3, precision=6):
            for field in dataclasses.fields(cast(Any, self)):
                value = getattr(self, field.name)
                is_empty = value is None or (isinstance(value, str | np.ndarray) and len(value) == 0)
                if not is_empty and field.name not in ("attempts", "sketch_replaced"):
                    lines.append(f"  {field.name}={value},".replace("\n", "\n" + " " * (len(field.name) + 3)))
        return "\n".join([f"{type(self).__name__}(", *lines, ")"])


@define_result
class Result(Summary):
    """A least-squares fit. If b is a matrix, each scalar member has an entry for each of its columns."""

    residual_norm: Any
    backward_error: Any
    r_squared: Any


Fit = TypeVar("Fit", bound=Summary)


@define_result
class Path(Generic[Fit]):
    """The fits for a sequence of penalties, the largest first. Only `ridge_path` sets `ridges`."""

    fits: list[Fit]
    ridges: Array | None = None

    @property
    def converged(self) -> bool:
        """Whether every fit has converged."""
        return all(fit.converged for fit in self.fits)

    def __repr__(self) -> str:
        return f"Path({len(self.fits)} fits, converged={self.converged})"


@define_result
class IhsResult(Result):
    """The result of `ihs`. With a regularizer, the objective is at most `duality_gap` above its minimum."""

    duality_gap: float


@define_result
class RidgeResult(Result):
    """The fit for one ridge."""

    ridge: Any


@define_result
class RidgeCvResult(RidgeResult):
    """The fit at `ridges[best]`, which has the smallest `mean_error`."""

    ridges: Array
    mean_error: Array
    best: Any
    leave_one_out: bool
    folds: int


@define_result
class LassoResult(Result):
    """The fit for the penalty `lambda_`. Its objective is at most `duality_gap` above the minimum."""

    lambda_: float
    duality_gap: float
    relative_gap: float


@define_result
class LassoCvResult(LassoResult):
    """The fit `path.fits[best]`. `sparsest` is the largest penalty within one standard error of it."""

    path: Path[Any]
    mean_error: Array
    standard_error: Array
    fold_error: Array
    best: int
    sparsest: int


@define_result
class GlmSummary(Summary):
    """A generalized linear model. If the status is Unbounded, `separated_rows` lists the rows that cause it."""

    family: "Family"
    deviance: float
    null_deviance: float
    separated_rows: Array

    def predict(self, A: Matrix, offset: ArrayLike | None = None) -> Array:
        """The fitted means on the scale of y, or the probability of each class."""
        predictors = super().predict(A)
        if offset is not None:
            offset = as_numeric_array(offset, "offset")
            if offset.shape != predictors.shape:
                raise ValueError(f"offset has the shape {offset.shape}, but needs {predictors.shape}")
        return self.family.compute_mean(predictors if offset is None else predictors + offset)


@define_result
class GlmResult(GlmSummary):
    """The result of `glm`. For Multinomial, x has a column for each class."""

    dispersion: float
    covariance: Array | None = None


@define_result
class GlmLassoResult(GlmSummary, LassoResult):
    """The result of `glm_lasso`."""


@define_result
class GlmLassoCvResult(GlmLassoResult, LassoCvResult):
    """The result of `glm_lasso_cv`, whose errors are mean deviances."""


Outcome = TypeVar("Outcome", bound=Summary | Path[Any])
CONVERGED = Status.Converged
EXPECTED_STATUSES = (CONVERGED, Status.Approximate, Status.Stopped)


def warn_unless_converged(result: Outcome, category: type[Warning] = ConvergenceWarning) -> Outcome:
    """The warning refers to the caller of the public function that calls this."""
    if getattr(result, "status", None) is CONVERGED:
        return result
    for fit in result.fits if isinstance(result, Path) else (result,):
        if fit.status not in EXPECTED_STATUSES:
            warnings.warn(f"{fit.status.name}: {fit.reason}", category, stacklevel=3)
            break
    return result
