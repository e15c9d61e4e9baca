"""The types of the keyword options. They have the meanings and the defaults of the C++ structs of the same names."""

from collections.abc import Callable
from typing import TypedDict

from numpy.typing import ArrayLike

from ._core import Method, Optimiser, Sampling, SgdVariant, StepRule
from ._results import Progress, TrainingProgress


class SketchAndSolveOptions(TypedDict, total=False):
    ridge: float
    intercept: bool
    weights: ArrayLike | None


class IterativeOptions(SketchAndSolveOptions, total=False):
    guess: ArrayLike | None
    tolerance: float
    max_iterations: int
    callback: Callable[[Progress], bool | None] | None


class LstsqOptions(IterativeOptions, total=False):
    penalty_factors: ArrayLike | None
    rank_tolerance: float
    find_rank: bool
    minimum_norm: bool
    standard_errors: bool
    method: Method | str
    sketch_rows: int
    seed: int


class CovarianceOptions(TypedDict, total=False):
    robust: bool
    clusters: ArrayLike | None
    columns: ArrayLike | None
    intercept: bool
    dispersion: float | None


class FoldOptions(TypedDict, total=False):
    path_length: int
    folds: int
    fold_of_row: ArrayLike | None
    seed: int


class RidgeOptions(FoldOptions, total=False):
    ridges: ArrayLike | None
    intercept: bool
    weights: ArrayLike | None


class LassoOptions(IterativeOptions, FoldOptions, total=False):
    l1_ratio: float
    standardise: bool
    penalty_factors: ArrayLike | None
    positive: bool
    lambdas: ArrayLike | None
    path_ratio: float


class GlmOptions(IterativeOptions, total=False):
    offset: ArrayLike | None
    penalty_factors: ArrayLike | None
    rank_tolerance: float
    standard_errors: bool
    covariance: CovarianceOptions | None
    seed: int


class StreamingOptions(TypedDict, total=False):
    ridge: float
    intercept: bool
    rank_tolerance: float
    standard_errors: bool


class PreconditionedOptions(IterativeOptions, total=False):
    direct: bool


class RowSamplingOptions(SketchAndSolveOptions, total=False):
    sampling: Sampling | str
    rows: int
    seed: int


class IhsOptions(IterativeOptions, total=False):
    step: StepRule | str
    fresh_sketch: bool


class GradientDescentOptions(IterativeOptions, total=False):
    step: float
    trial_steps: ArrayLike | None
    momentum: float | None
    relative: bool


class SgdOptions(IterativeOptions, total=False):
    variant: SgdVariant | str
    sampling: Sampling | str
    step: float
    relaxation: float
    batch_size: int
    epoch_rows: int
    independent_draws: bool
    seed: int
    relative: bool


class LearnOptions(TypedDict, total=False):
    optimiser: Optimiser | str
    steps: int
    batch: int
    rate: float
    validation_share: float
    heavy_rows: int | None
    seed: int
    callback: Callable[[TrainingProgress], bool | None] | None
