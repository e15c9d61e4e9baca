"""scikit-learn's linear models, fitted by sketchls.

Each class derives from scikit-learn's of the same name and replaces only `fit`, so it has the same parameters and
methods. `tol` can only tighten the library's own tolerance, and a parameter that selects scikit-learn's solver is
ignored.
"""

import numbers
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import linear_model as base
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, check_cv
from sklearn.utils import check_array
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, validate_data

from . import _core
from ._input import Array, Matrix
from ._parameters import Binomial, Family, Multinomial, NonNegative, Poisson
from ._results import warn_unless_converged
from ._solvers import call

__all__ = [
    "ElasticNet",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LogisticRegression",
    "PoissonRegressor",
    "Ridge",
    "RidgeCV",
]


class SketchedFit(BaseEstimator):
    """The steps that every `fit` shares."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support, tags.input_tags.sparse = False, True
        return tags

    def _prepare_data(self, X: Matrix, y: Any, sample_weight: ArrayLike | None) -> tuple[Matrix, Array, Array | None]:
        """A regressor's y gets the dtype of X, as in scikit-learn. The solvers test whether X is finite."""
        self._validate_params()
        for name, values in (("X", X), ("y", y)):
            if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
                raise ValueError(f"{name} has masked entries. Remove their rows, or fill them.")
        tags = self.__sklearn_tags__()
        is_regressor = tags.estimator_type == "regressor"
        X, y = validate_data(
            self,
            X,
            y,
            accept_sparse=["csr", "csc"],
            dtype=[np.float64, np.float32],
            ensure_all_finite=False,
            multi_output=tags.target_tags.multi_output,
            y_numeric=is_regressor,
        )
        weights = None if sample_weight is None else _check_sample_weight(sample_weight, X, dtype=X.dtype)
        return (
            X,
            check_array(y, dtype=X.dtype, ensure_2d=False, input_name="y")
            if is_regressor and y.dtype != X.dtype
            else y,
            weights,
        )

    def _solve(self, solver: Callable[..., Any], X: Matrix, y: Array, *extra: object, **options: Any) -> Any:
        options["intercept"] = self.fit_intercept
        return warn_unless_converged(call(solver, X, y, options, *extra), ConvergenceWarning)

    def _solve_ridge(self, X: Matrix, y: Array, **options: Any) -> Any:
        if getattr(self, "positive", False):
            return self._solve(_core.bounded_lstsq, X, y, NonNegative(), **options)
        return self._solve(_core.lstsq, X, y, **options)

    def _get_limits(self, X: Matrix) -> dict[str, Any]:
        default_tolerance = 1e-5 if X.dtype == np.float32 else 1e-10
        return {
            "tolerance": max(min(self.tol, default_tolerance), np.finfo(X.dtype).eps),
            "max_iterations": self.max_iter,
        }

    def _get_guess(self, shape: tuple[int, ...]) -> Array | None:
        return self.coef_ if self.warm_start and hasattr(self, "coef_") and self.coef_.shape == shape else None

    def _set_coefficients(self, x: Array, intercept: Any) -> None:
        self.coef_: Array = x.T
        self.intercept_: Any = np.asarray(intercept, x.dtype)[()] if self.fit_intercept else 0.0


def sum_weights(y: Array, weights: Array | None) -> float:
    return len(y) if weights is None else float(weights.sum(dtype=np.float64))


class LinearRegression(SketchedFit, base.LinearRegression):
    """Ordinary least squares, by `lstsq` or `nnls`. It ignores `tol`, and does not compute `singular_`."""

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fits one target, or one for each column of y."""
        X, y, weights = self._prepare_data(X, y, sample_weight)
        fit = self._solve_ridge(X, y, weights=weights)
        self._set_coefficients(fit.x, fit.intercept)
        self.rank_ = fit.rank
        return self


class Ridge(SketchedFit, base.Ridge):
    """Ridge regression, by `lstsq` or `nnls`. It ignores `tol`."""

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fits one target, or one for each column of y."""
        X, y, weights = self._prepare_data(X, y, sample_weight)
        Y = y.reshape(len(y), -1)
        alphas = np.asarray(self.alpha, float).ravel()
        if alphas.size not in (1, Y.shape[1]):
            raise ValueError(f"alpha has {alphas.size} entries, but y has {Y.shape[1]} targets")
        x, intercept = np.empty((X.shape[1], Y.shape[1]), X.dtype), np.empty(Y.shape[1], X.dtype)
        self.n_iter_, self.solver_ = np.empty(Y.shape[1], np.int32), "sketchls"
        for alpha in np.unique(alphas):
            targets = 0 if Y.shape[1] == 1 else slice(None) if alphas.size == 1 else alphas == alpha
            fit = self._solve_ridge(X, Y[:, targets], ridge=alpha, weights=weights, max_iterations=self.max_iter)
            x[:, targets], intercept[targets], self.n_iter_[targets] = fit.x, fit.intercept, max(fit.iterations, 1)
        self._set_coefficients(x[:, 0] if Y.shape[1] == 1 else x, intercept.reshape(y.shape[1:]))
        return self


class RidgeCV(SketchedFit, base.RidgeCV):
    """Ridge regression with the alpha that has the smallest leave-one-out error, or the best score on `cv`."""

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fits one target, or one for each column of y."""
        X, y, weights = self._prepare_data(X, y, sample_weight)
        alphas = np.asarray(self.alphas, float).ravel()
        if self.store_cv_results:
            raise ValueError("store_cv_results=True is not supported: the error of each row is not kept")
        if self.cv is None:
            self._search_by_leave_one_out(X, y, weights, alphas)
        elif self.alpha_per_target:
            raise ValueError("alpha_per_target=True needs cv=None")
        else:
            search = GridSearchCV(
                Ridge(fit_intercept=self.fit_intercept), {"alpha": alphas}, cv=self.cv, scoring=self.scoring
            )
            best = search.fit(X, y, **({} if weights is None else {"sample_weight": weights})).best_estimator_
            self.alpha_, self.best_score_ = best.alpha, search.best_score_
            self._set_coefficients(best.coef_.T, best.intercept_)
        return self

    def _search_by_leave_one_out(self, X: Matrix, y: Array, weights: Array | None, alphas: Array) -> None:
        if self.scoring not in (None, "neg_mean_squared_error"):
            raise ValueError(f"scoring={self.scoring!r} needs cv: leave-one-out gives only the squared error")
        if alphas.size == 0 or not (alphas > 0).all():
            raise ValueError(f"alphas must be positive for leave-one-out, but is {self.alphas}")
        if len(y) < 2:
            raise ValueError("leave-one-out needs at least 2 rows, but X has 1 sample")
        Y = y.reshape(len(y), -1)
        fit = self._solve(_core.ridge_cv, X, Y, ridges=alphas, weights=weights)
        if not fit.leave_one_out:
            raise ValueError("cv=None needs a decomposition that X is too large or too badly scaled for: set cv")
        scores = -fit.mean_error * sum_weights(y, weights) / len(y)
        if self.alpha_per_target and Y.shape[1] > 1:
            self.alpha_, self.best_score_ = fit.ridge, scores.max(axis=0)
        else:
            self.alpha_, self.best_score_ = fit.ridges[scores.mean(axis=1).argmax()], scores.mean(axis=1).max()
            if (fit.ridge != self.alpha_).any():
                fit = self._solve_ridge(X, Y, ridge=self.alpha_, weights=weights)
        self._set_coefficients(fit.x[:, 0] if Y.shape[1] == 1 else fit.x, fit.intercept.reshape(y.shape[1:]))


class CoordinateDescentFit(SketchedFit):
    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None, check_input: bool = True) -> Self:
        """Fits one target, or each column of y separately."""
        X, y, weights = self._prepare_data(X, y, sample_weight)
        Y, total_weight = y.reshape(len(y), -1), sum_weights(y, weights)
        penalty = self.alpha * total_weight
        guess = self._get_guess((Y.shape[1], X.shape[1]) if Y.shape[1] > 1 else (X.shape[1],))
        guesses = [None] * Y.shape[1] if guess is None else np.atleast_2d(guess)
        options = {
            "ridge": penalty * (1 - self.l1_ratio),
            "weights": weights,
            "positive": self.positive,
            **self._get_limits(X),
        }
        fits = [
            self._solve(_core.lasso, X, b, penalty * self.l1_ratio, guess=x, **options)
            for b, x in zip(Y.T, guesses, strict=True)
        ]
        targets = 0 if len(fits) == 1 else slice(None)
        self._set_coefficients(
            np.array([fit.x for fit in fits])[targets].T, np.reshape([fit.intercept for fit in fits], y.shape[1:])
        )
        self.dual_gap_ = np.array([fit.duality_gap for fit in fits])[targets] / total_weight
        self.n_iter_ = np.array([max(fit.iterations, 1) for fit in fits])[targets].tolist()
        return self


class ElasticNet(CoordinateDescentFit, base.ElasticNet):
    """The elastic net, by `lasso`."""


class Lasso(CoordinateDescentFit, base.Lasso):
    """The LASSO, by `lasso`."""


class LassoCV(SketchedFit, base.LassoCV):
    """The LASSO with the alpha that has the smallest mean error on the splits of `cv`."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fits one target."""
        X, y, weights = self._prepare_data(X, y, sample_weight)
        total_weight = sum_weights(y, weights)
        options = {"positive": self.positive, **self._get_limits(X)}
        grid: dict[str, Any] = {"path_length": self.alphas, "path_ratio": self.eps}
        if not isinstance(self.alphas, numbers.Integral):
            grid = {"lambdas": np.asarray(self.alphas, float) * total_weight}
        splits = list(check_cv(self.cv).split(X, y))
        if (fold_of_row := find_partition(splits, len(y))) is not None:
            search = self._solve(_core.lasso_cv, X, y, weights=weights, fold_of_row=fold_of_row, **options, **grid)
            fits, self.mse_path_ = search.path.fits, search.fold_error
        else:
            fits = self._solve(_core.lasso_path, X, y, weights=weights, **options, **grid).fits
            alphas = np.array([fit.lambda_ for fit in fits]) / total_weight
            row_weights = np.ones_like(y) if weights is None else weights
            self.mse_path_ = np.column_stack(
                [self._score_split(X, y, row_weights, alphas, split, options) for split in splits]
            )
        self.alphas_ = np.array([fit.lambda_ for fit in fits]) / total_weight
        best = fits[self.mse_path_.mean(axis=1).argmin()]
        self.alpha_, self.dual_gap_ = best.lambda_ / total_weight, best.duality_gap / total_weight
        self.n_iter_ = max(best.iterations, 1)
        self._set_coefficients(best.x, best.intercept)
        return self

    def _score_split(self, X: Matrix, y: Array, weights: Array, alphas: Array, split: Any, options: Any) -> Array:
        train, test = split
        lambdas = alphas * weights[train].sum()
        path = self._solve(_core.lasso_path, X[train], y[train], weights=weights[train], lambdas=lambdas, **options)
        predictions = X[test] @ np.column_stack([fit.x for fit in path.fits]) + [fit.intercept for fit in path.fits]
        return np.asarray(np.average((predictions - y[test, np.newaxis]) ** 2, axis=0, weights=weights[test]))


def find_partition(splits: list[tuple[Array, Array]], row_count: int) -> Array | None:
    """The fold of each row, if each is tested once and is in the training set of every other split."""
    fold_of_row = np.full(row_count, -1)
    for fold, (train, test) in enumerate(splits):
        is_complement = np.array_equal(np.bincount(np.concatenate([train, test])), np.ones(row_count))
        if not is_complement or (fold_of_row[test] >= 0).any():
            return None
        fold_of_row[test] = fold
    return fold_of_row if fold_of_row.min() >= 0 else None


class LogisticRegression(SketchedFit, base.LogisticRegression):
    """Logistic or multinomial regression, by `glm` or `glm_lasso`. An l1 penalty needs two classes."""

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fits labels of any type."""
        X, y, weights = self._prepare_data(X, y, sample_weight)
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"y needs at least 2 classes, but has only one class: {classes[0]!r}")
        if self.solver == "liblinear" and self.intercept_scaling != 1:
            raise ValueError(
                f"intercept_scaling={self.intercept_scaling} has no effect: the intercept is not penalised"
            )
        if self.class_weight is not None:
            row_weights = compute_class_weight(self.class_weight, classes=classes, y=y, sample_weight=weights)[labels]
            weights = (row_weights if weights is None else row_weights * weights).astype(X.dtype)
        penalty = getattr(self, "penalty", "deprecated")
        strength = 0 if penalty is None else 1 / self.C
        l1_ratio = {"l1": 1, "l2": 0}.get(penalty, self.l1_ratio or 0)
        is_binary = len(classes) == 2
        guess = self._get_guess((1 if is_binary else len(classes), X.shape[1]))
        options = {"ridge": strength * (1 - l1_ratio), "weights": weights, **self._get_limits(X)}
        family: Family = Binomial() if is_binary else Multinomial()
        if strength * l1_ratio == 0:
            fit = self._solve(_core.glm, X, labels, family, None, guess=None if guess is None else guess.T, **options)
        elif is_binary:
            fit = self._solve(
                _core.glm_lasso,
                X,
                labels,
                family,
                None,
                strength * l1_ratio,
                guess=None if guess is None else guess[0],
                **options,
            )
        else:
            raise ValueError(f"l1_ratio={l1_ratio} needs 2 classes, but y has {len(classes)}: use OneVsRestClassifier")
        self.coef_, self.intercept_ = np.atleast_2d(fit.x.T), np.atleast_1d(fit.intercept).astype(X.dtype)
        self.classes_, self.n_iter_ = classes, np.array([max(fit.iterations, min(self.max_iter, 1))], np.int32)
        return self


class PoissonRegressor(SketchedFit, base.PoissonRegressor):
    """Poisson regression with the log link, by `glm`."""

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fits one non-negative target."""
        X, y, weights = self._prepare_data(X, y, sample_weight)
        options = {"ridge": self.alpha * sum_weights(y, weights), "weights": weights, **self._get_limits(X)}
        fit = self._solve(_core.glm, X, y, Poisson(), None, guess=self._get_guess((X.shape[1],)), **options)
        self._set_coefficients(fit.x, fit.intercept)
        self._base_loss, self.n_iter_ = self._get_loss(), max(fit.iterations, 1)
        return self
