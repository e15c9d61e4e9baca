"""Least squares, LASSO and generalized linear models by randomized sketching.

A matrix argument is an array-like, a SciPy sparse matrix or a LinearOperator, and is never modified. The keyword
options are those of the C++ library, and `sketchls.options` lists them. Misuse raises ValueError or TypeError, and a
fit that does not converge issues a ConvergenceWarning. `sketchls.linear_model` has estimators for scikit-learn.
"""

from ._classes import LeastSquaresSolver, StreamingLeastSquares
from ._core import Method, Optimiser, Sampling, SgdVariant, Status, StepRule
from ._core import version as __version__
from ._learning import learn_sketch, load_sketch, save_sketch
from ._parameters import (
    SJLT,
    SRHT,
    Binomial,
    Bounds,
    CountSketch,
    ElasticNet,
    Family,
    Gamma,
    GaussianSketch,
    Huber,
    L1Ball,
    L1Penalty,
    LearnedSketch,
    Multinomial,
    NonNegative,
    Poisson,
    Regularizer,
    RowSampling,
    Simplex,
    Sketch,
    Tweedie,
)
from ._results import (
    Attempt,
    ConvergenceWarning,
    GlmLassoCvResult,
    GlmLassoResult,
    GlmResult,
    IhsResult,
    LassoCvResult,
    LassoResult,
    Path,
    Progress,
    Result,
    RidgeCvResult,
    RidgeResult,
    TrainingProgress,
)
from ._solvers import (
    bounded_lstsq,
    glm,
    glm_lasso,
    glm_lasso_cv,
    glm_lasso_path,
    gradient_descent,
    ihs,
    lasso,
    lasso_cv,
    lasso_path,
    lstsq,
    nnls,
    preconditioned_ls,
    ridge_cv,
    ridge_path,
    row_sampling_ls,
    sgd,
    sketch_and_solve,
)

# fmt: off
__all__ = [
    "Attempt", "Binomial", "Bounds", "ConvergenceWarning", "CountSketch", "ElasticNet", "Family", "Gamma",
    "GaussianSketch", "GlmLassoCvResult", "GlmLassoResult", "GlmResult", "Huber", "IhsResult", "L1Ball", "L1Penalty",
    "LassoCvResult", "LassoResult", "LearnedSketch", "LeastSquaresSolver", "Method", "Multinomial", "NonNegative",
    "Optimiser", "Path", "Poisson", "Progress", "Regularizer", "Result", "RidgeCvResult", "RidgeResult", "RowSampling",
    "SJLT", "SRHT", "Sampling", "SgdVariant", "Simplex", "Sketch", "Status", "StepRule", "StreamingLeastSquares",
    "TrainingProgress", "Tweedie", "bounded_lstsq", "glm", "glm_lasso", "glm_lasso_cv", "glm_lasso_path",
    "gradient_descent", "ihs", "lasso", "lasso_cv", "lasso_path", "learn_sketch", "load_sketch", "lstsq", "nnls",
    "preconditioned_ls", "ridge_cv", "ridge_path", "row_sampling_ls", "save_sketch", "sgd", "sketch_and_solve",
    "__version__",
]
# fmt: on
