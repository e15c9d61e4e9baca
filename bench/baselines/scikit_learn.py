"""Times a solver of scikit-learn, SciPy, glum or statsmodels for scikit_learn.hpp.

Usage: scikit_learn.py DIRECTORY ROWS BUDGET_SECONDS SOLVER [ARGUMENTS]
DIRECTORY holds A and b as raw arrays. SOLVER names a function below. The script writes DIRECTORY/result: the minimum
time in seconds, then the solver's output.
"""
import importlib
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from scipy import optimize, sparse
from sklearn import linear_model


def make_settings(tolerance):
    # scikit-learn's duality gap is relative to |b|^2, but `tolerance` is relative to |b|^2 / 2.
    return dict(tol=tolerance / 2, max_iter=10**6)


def lasso(A, b, tolerance, penalty, check_input=True, **settings):
    model = linear_model.Lasso(penalty / len(b), fit_intercept=False, **make_settings(tolerance), **settings)
    return model.fit(A, b, check_input=check_input).coef_


def lasso_in_place(A, b, *arguments, **settings):
    return lasso(A, b, *arguments, check_input=False, copy_X=False, **settings)


def lasso_precompute(A, b, *arguments):
    return lasso_in_place(A, b, *arguments, precompute=True)


def lasso_path(A, b, tolerance, *penalties):
    alphas = np.array(penalties) / len(b)
    return linear_model.lasso_path(A, b, alphas=alphas, copy_X=False, **make_settings(tolerance))[1].T


def enet_path(A, b, l1_ratio):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the warning that the default max_iter was reached
        return linear_model.enet_path(A, b, l1_ratio=l1_ratio, eps=1e-2)[1].T


def lasso_cv(A, b, tolerance, *penalties):
    alphas = np.array(penalties) / len(b)
    model = linear_model.LassoCV(alphas=alphas, cv=5, fit_intercept=False, copy_X=False, **make_settings(tolerance))
    model.fit(A, b)
    return np.append(model.coef_, model.alpha_ * len(b))


def ridge_cv(A, b, *ridges):
    return -linear_model.RidgeCV(alphas=ridges).fit(A, b).best_score_


def sgd(A, b, epochs):
    model = linear_model.SGDRegressor(penalty=None, fit_intercept=False, max_iter=int(epochs), tol=None, random_state=0)
    return model.fit(A, b).coef_


def nnls(A, b):
    return np.concatenate([optimize.nnls(A, column)[0] for column in b.reshape(-1, len(A))])


def lsq_linear(A, b):
    return optimize.lsq_linear(A, b, (0, np.inf), lsmr_tol="auto").x


def join_parameters(model):
    """The coefficients and the intercept of each linear predictor in turn."""
    return np.column_stack([np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)])


def logistic(A, b, ridge, solver="newton-cholesky", tolerance=1e-8):
    model = linear_model.LogisticRegression(C=1 / ridge if ridge else np.inf, solver=solver, tol=tolerance, max_iter=10**4)
    return join_parameters(model.fit(A, b))


def logistic_lbfgs(A, b, ridge):
    return logistic(A, b, ridge, "lbfgs", 1e-6)


def logistic_newton_cg(A, b, ridge):
    return logistic(A, b, ridge, "newton-cg", 1e-6)


def poisson(A, b, ridge):
    return join_parameters(linear_model.PoissonRegressor(alpha=ridge / len(b), solver="newton-cholesky", tol=1e-8).fit(A, b))


def glum_logistic(A, b, ridge, family="binomial"):
    model = sys.modules["glum"].GeneralizedLinearRegressor(family=family, alpha=ridge / len(b), l1_ratio=0, gradient_tol=1e-8)
    return join_parameters(model.fit(A, b))


def glum_poisson(A, b, ridge):
    return glum_logistic(A, b, ridge, "poisson")


def statsmodels_rlm(A, b, _ridge):
    return sys.modules["statsmodels.api"].RLM(b, np.column_stack([A, np.ones(len(b))])).fit().params


def main(directory, rows, budget_seconds, solver, *arguments):
    directory, rows = Path(directory), int(rows)
    b, values = np.fromfile(directory / "b"), np.fromfile(directory / "values")
    if (directory / "column_offsets").exists():
        indices, offsets = (np.fromfile(directory / name, np.int32) for name in ("indices", "column_offsets"))
        A = sparse.csc_matrix((values, indices, offsets), shape=(rows, len(offsets) - 1))
    else:
        A = values.reshape((rows, -1), order="F")
    if solver in ("sgd", "nnls"):  # these need row-major A, so convert it outside the timed region
        A = A.tocsr() if sparse.issparse(A) else np.ascontiguousarray(A)
    for prefix, module in (("glum", "glum"), ("statsmodels", "statsmodels.api")):
        if solver.startswith(prefix):
            importlib.import_module(module)
    times = []
    while not times or (sum(times) < float(budget_seconds) and (len(times) < 3 or sum(times) < 0.1)):
        start = time.perf_counter()
        output = globals()[solver](A, b, *map(float, arguments))
        times.append(time.perf_counter() - start)
    np.append(min(times), output).tofile(directory / "result")


if __name__ == "__main__":
    main(*sys.argv[1:])
