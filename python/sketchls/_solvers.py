"""The solvers that are functions."""

from collections.abc import Callable, Mapping
from typing import Any, Unpack

from numpy.typing import ArrayLike

from . import _core
from . import _results as results
from . import options as opt
from ._input import Matrix, as_numeric_array, convert_problem
from ._parameters import Bounds, Family, NonNegative, Regularizer, Sketch
from ._results import warn_unless_converged


def call(solver: Callable[..., Any], A: Matrix, b: ArrayLike, options: Mapping[str, Any], *extra: object) -> Any:
    A, b = convert_problem(A, b, options)
    return solver(A, b, extra, options)


def call_glm(solver: Callable[..., Any], A: Matrix, y: ArrayLike, options: Any, offset: object, *extra: object) -> Any:
    """`offset` takes part in the choice of the dtype."""
    y = as_numeric_array(y, "y")
    if y.ndim != 1:
        raise ValueError(f"y.ndim must be 1, but is {y.ndim}")
    A, y = convert_problem(A, y, {**options, "offset": offset})
    return solver(A, y, extra, options)


def lstsq(A: Matrix, b: ArrayLike, **options: Unpack[opt.LstsqOptions]) -> results.Result:
    """Minimises sum(weights * abs(b - intercept - A @ x)**2) + ridge * sum(abs(x)**2), to the accuracy of QR.

    A has any shape and rank, and b is a vector or has a column for each right-hand side. Of several minimisers, the
    result has the one of minimum norm.

    >>> fit = lstsq([[0], [1], [2]], [1, 3, 5], intercept=True)
    >>> round(float(fit.x[0]), 9), round(fit.intercept, 9), fit.converged
    (2.0, 1.0, True)
    """
    return warn_unless_converged(call(_core.lstsq, A, b, options))


def bounded_lstsq(A: Matrix, b: ArrayLike, bounds: Bounds, **options: Unpack[opt.LstsqOptions]) -> results.Result:
    """Minimises the objective of `lstsq` within `bounds`. A coefficient on a bound equals it exactly."""
    return warn_unless_converged(call(_core.bounded_lstsq, A, b, options, bounds))


def nnls(A: Matrix, b: ArrayLike, **options: Unpack[opt.LstsqOptions]) -> results.Result:
    """Minimises the objective of `lstsq` subject to x >= 0."""
    return warn_unless_converged(call(_core.bounded_lstsq, A, b, options, NonNegative()))


def ridge_path(A: Matrix, b: ArrayLike, **options: Unpack[opt.RidgeOptions]) -> results.Path[results.RidgeResult]:
    """The fits for each of `ridges`, or for a default grid, from one decomposition."""
    return warn_unless_converged(call(_core.ridge_path, A, b, options))


def ridge_cv(A: Matrix, b: ArrayLike, **options: Unpack[opt.RidgeOptions]) -> results.RidgeCvResult:
    """The ridge fit with the smallest leave-one-out error, or the smallest error on `folds` or `fold_of_row`."""
    return warn_unless_converged(call(_core.ridge_cv, A, b, options))


def lasso(A: Matrix, b: ArrayLike, lambda_: float, **options: Unpack[opt.LassoOptions]) -> results.LassoResult:
    """Minimises sum(weights * (b - intercept - A @ x)**2) / 2 + lambda_ * sum(abs(x)), or an elastic net."""
    return warn_unless_converged(call(_core.lasso, A, b, options, lambda_))


def lasso_path(A: Matrix, b: ArrayLike, **options: Unpack[opt.LassoOptions]) -> results.Path[results.LassoResult]:
    """The fits of `lasso` for each of `lambdas`, or for a default grid."""
    return warn_unless_converged(call(_core.lasso_path, A, b, options))


def lasso_cv(A: Matrix, b: ArrayLike, **options: Unpack[opt.LassoOptions]) -> results.LassoCvResult:
    """The fit of `lasso_path` with the smallest cross-validated error."""
    return warn_unless_converged(call(_core.lasso_cv, A, b, options))


def glm(
    A: Matrix, y: ArrayLike, family: Family, S: Sketch | None = None, **options: Unpack[opt.GlmOptions]
) -> results.GlmResult:
    """Minimises the weighted deviance of `family` plus ridge * sum(x**2). With S, it runs the Newton sketch.

    If there is no finite minimiser, the status is Unbounded.
    """
    return warn_unless_converged(call_glm(_core.glm, A, y, options, options.get("offset"), family, S))


def glm_lasso(
    A: Matrix,
    y: ArrayLike,
    family: Family,
    lambda_: float,
    *,
    offset: ArrayLike | None = None,
    **options: Unpack[opt.LassoOptions],
) -> results.GlmLassoResult:
    """Minimises half the weighted deviance plus lambda_ * sum(abs(x)), for any family but Multinomial."""
    return warn_unless_converged(call_glm(_core.glm_lasso, A, y, options, offset, family, offset, lambda_))


def glm_lasso_path(
    A: Matrix, y: ArrayLike, family: Family, *, offset: ArrayLike | None = None, **options: Unpack[opt.LassoOptions]
) -> results.Path[results.GlmLassoResult]:
    """The fits of `glm_lasso` for each of `lambdas`, or for a default grid."""
    return warn_unless_converged(call_glm(_core.glm_lasso_path, A, y, options, offset, family, offset))


def glm_lasso_cv(
    A: Matrix, y: ArrayLike, family: Family, *, offset: ArrayLike | None = None, **options: Unpack[opt.LassoOptions]
) -> results.GlmLassoCvResult:
    """The fit of `glm_lasso_path` with the smallest cross-validated deviance."""
    return warn_unless_converged(call_glm(_core.glm_lasso_cv, A, y, options, offset, family, offset))


def sketch_and_solve(
    A: Matrix, b: ArrayLike, S: Sketch, **options: Unpack[opt.SketchAndSolveOptions]
) -> results.Result:
    """Solves the problem for S @ A and S @ b. The status is Approximate."""
    _core.check_sketch(S)
    return warn_unless_converged(call(_core.sketch_and_solve, A, b, options, S))


def row_sampling_ls(A: Matrix, b: ArrayLike, **options: Unpack[opt.RowSamplingOptions]) -> results.Result:
    """Solves the problem for a weighted sample of the rows. The status is Approximate."""
    return warn_unless_converged(call(_core.row_sampling_ls, A, b, options))


def preconditioned_ls(
    A: Matrix, b: ArrayLike, S: Sketch | None = None, **options: Unpack[opt.PreconditionedOptions]
) -> results.Result:
    """Solves the problem of `lstsq` with the factor of S @ A as the preconditioner."""
    return warn_unless_converged(call(_core.preconditioned_ls, A, b, options, S))


def ihs(
    A: Matrix, b: ArrayLike, S: Sketch, h: Regularizer | None = None, **options: Unpack[opt.IhsOptions]
) -> results.IhsResult:
    """The Iterative Hessian Sketch, for half the squared residual plus the penalty or constraint h."""
    return warn_unless_converged(call(_core.ihs if h is None else _core.regularized_ihs, A, b, options, S, h))


def gradient_descent(
    A: Matrix, b: ArrayLike, S: Sketch | None = None, **options: Unpack[opt.GradientDescentOptions]
) -> results.Result:
    """Gradient descent with momentum, preconditioned by S if it is given."""
    return warn_unless_converged(call(_core.gradient_descent, A, b, options, S))


def sgd(A: Matrix, b: ArrayLike, S: Sketch | None = None, **options: Unpack[opt.SgdOptions]) -> results.Result:
    """Weighted stochastic gradient descent, preconditioned by S if it is given."""
    return warn_unless_converged(call(_core.sgd, A, b, options, S))
