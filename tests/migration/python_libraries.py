"""The calls of Eigen, NumPy, SciPy, scikit-learn and statsmodels in the manual."""

# mypy: disable-error-code="import-untyped, import-not-found"

from typing import Any

import numpy as np
from harness import ROW_COUNT, Array, Harness, Problem
from scipy import linalg, optimize
from scipy.sparse.linalg import lsmr
from sklearn import linear_model
from statsmodels.api import WLS, add_constant

STRICT_LASSO = {"tol": 1e-13, "max_iter": 10**6}


def compare_eigen(harness: Harness, problem: Problem) -> None:
    if not problem.is_plain:
        return
    x = harness.run_sketchls("lstsq", problem)["x"]
    for name, solution in harness.run_sketchls("eigen", problem).items():
        if problem.has_full_rank or name.startswith(("complete", "bdcSvd")):
            harness.check_equal(name, x, solution)
            continue
        harness.check_different(name, x, solution)
        if name not in ("householderQr", "ldlt"):
            harness.check_equal(f"{name}: Ax", problem.A @ x, problem.A @ solution)


def compare_scipy(harness: Harness, problem: Problem) -> None:
    if not problem.is_plain:
        return
    A, b = problem.A, problem.b
    fit = harness.run_sketchls("lstsq", problem)
    x, _, rank, _ = np.linalg.lstsq(A, b)
    harness.check_equal("numpy lstsq", [*fit["x"], *fit["rank"]], [*x, rank])
    fit = harness.run_sketchls("lstsq", problem, rank_tolerance=1e-8)
    harness.check_equal("scipy lstsq", fit["x"], linalg.lstsq(A, b, cond=1e-8)[0])
    fit = harness.run_sketchls("lstsq", problem, ridge=2, sparse=True)
    x = lsmr(A, b, damp=2**0.5, atol=1e-14, btol=1e-14, maxiter=1000)[0]
    harness.check_equal("lsmr", fit["x"], x)
    bounded = optimize.lsq_linear(A, b, bounds=(-1, 1), method="bvls", tol=1e-14).x
    for function, x in (("nnls", optimize.nnls(A, b)[0]), ("bounded_lstsq", bounded)):
        fit = harness.run_sketchls(function, problem, lower=-1, upper=1)
        harness.check_equal(f"{function}: Ax", A @ fit["x"], A @ x)
        if problem.has_full_rank:
            harness.check_equal(function, fit["x"], x)


def compare_scikit_learn(harness: Harness, problem: Problem) -> None:
    A, b, weights = problem.A, problem.b, problem.weights
    total_weight = weights.sum()

    def fit_model(name: str, **parameters: object) -> Any:
        model = getattr(linear_model, name)(
            fit_intercept=problem.intercept, **parameters
        )
        return model.fit(A, b, None if problem.weighting == "unit" else weights)

    def check_fit(model: Any, fit: dict[str, Array], is_unique: bool = True) -> None:
        name = type(model).__name__
        if is_unique:
            actual = [*fit["x"], *fit["intercept"]]
            harness.check_equal(name, actual, [*model.coef_, model.intercept_], 1e-7)
        predictions = A @ fit["x"] + fit["intercept"]
        harness.check_equal(
            f"{name}: predict", weights * predictions, weights * model.predict(A), 1e-7
        )

    model, fit = fit_model("LinearRegression"), harness.run_sketchls("lstsq", problem)
    check_fit(model, fit)
    score = model.score(A, b, weights)
    if problem.intercept:
        harness.check_equal("score", fit["r_squared"], score)
    elif problem.design != "wide":
        harness.check_different("score", fit["r_squared"], score)

    model = fit_model("LinearRegression", positive=True)
    check_fit(model, harness.run_sketchls("nnls", problem), problem.has_full_rank)
    model = fit_model("Ridge", alpha=2)
    check_fit(model, harness.run_sketchls("lstsq", problem, ridge=2))
    ridges = [100, 10, 1, 0.1]
    fit = harness.run_sketchls("ridge_cv", problem, ridges=ridges)
    model = fit_model("RidgeCV", alphas=ridges, store_cv_results=True)
    check_fit(model, fit)
    errors = model.cv_results_.sum(axis=0) / total_weight
    harness.check_equal("RidgeCV errors", fit["mean_error"], errors)

    penalty = 0.1 * total_weight
    is_unique = problem.design != "dependent"
    fit = harness.run_sketchls("lasso", problem, penalty=penalty)
    check_fit(fit_model("Lasso", alpha=0.1, **STRICT_LASSO), fit, is_unique)
    net: dict[str, Any] = {"l1_ratio": 0.5, "positive": True}
    fit = harness.run_sketchls("lasso", problem, penalty=penalty, **net)
    check_fit(fit_model("ElasticNet", alpha=0.1, **net, **STRICT_LASSO), fit)

    path = harness.run_sketchls("lasso_path", problem, path_ratio=1e-3)
    grid = fit_model("LassoCV", cv=2, tol=1).alphas_
    harness.check_equal("LassoCV grid", path["lambdas"] / total_weight, grid)
    alphas = np.array([1, 0.3, 0.1, 0.03])
    folds = np.arange(ROW_COUNT) * 5 // ROW_COUNT
    model = fit_model("LassoCV", alphas=alphas, cv=5, **STRICT_LASSO)
    fit = harness.run_sketchls(
        "lasso_cv", problem, lambdas=total_weight * alphas, fold_of_row=folds
    )
    errors = np.average(model.mse_path_, axis=1, weights=np.bincount(folds, weights))
    harness.check_equal("LassoCV errors", fit["mean_error"], errors, 1e-7)
    if problem.weighting == "unit":
        check_fit(model, fit, is_unique)


def compare_rank_cutoffs(harness: Harness, problem: Problem) -> None:
    """Check that the other libraries drop a column for its units."""
    if problem.design != "tall" or not problem.is_plain:
        return
    A, b = problem.A * [1e-7, 1, 1, 1, 1], problem.b
    x = harness.run_sketchls("lstsq", problem, A=A)["x"]
    model = linear_model.LinearRegression(fit_intercept=False)
    harness.check_different("LinearRegression", x, model.fit(A, b).coef_)
    model.set_params(tol=1e-15)
    harness.check_equal("LinearRegression", x, model.fit(A, b).coef_, 1e-6)

    A = problem.A * [1e-17, 1, 1, 1, 1]
    x = harness.run_sketchls("lstsq", problem, A=A)["x"]
    harness.check_different("numpy lstsq", x, np.linalg.lstsq(A, b)[0])
    eigen = harness.run_sketchls("eigen", problem, A=A)
    for name in ("colPivHouseholderQr", "completeOrthogonalDecomposition", "bdcSvd"):
        harness.check_different(name, x, eigen[name])


def compare_statsmodels(harness: Harness, problem: Problem) -> None:
    A, b, weights = problem.A, problem.b, problem.weights
    X = add_constant(A, prepend=False) if problem.intercept else A
    rows = weights > 0
    model = WLS(b[rows], X[rows], weights[rows])
    expected = model.fit()
    fit = harness.run_sketchls("lstsq", problem, standard_errors=True)
    params = np.append(fit["x"], fit["intercept"])[: X.shape[1]]
    errors = np.append(fit["standard_errors"], fit["intercept_standard_error"])
    if problem.intercept and problem.design in ("wide", "indicators"):
        harness.check_different("params", params, expected.params)
        harness.check_equal("fittedvalues", X[rows] @ params, expected.fittedvalues)
    else:
        harness.check_equal("params", params, expected.params)
    if problem.design == "wide":
        return

    if problem.design == "indicators" and not problem.intercept:
        harness.check_different("rsquared", fit["r_squared"], expected.rsquared)
    else:
        harness.check_equal("rsquared", fit["r_squared"], expected.rsquared)
    determined = np.flatnonzero(np.isfinite(errors[: X.shape[1]]))
    harness.check_equal("bse", errors[determined], expected.bse[determined])
    if not rows.all():
        with_zeros = WLS(b, X, weights).fit().bse
        harness.check_different("bse", errors[determined], with_zeros[determined])

    groups = np.arange(ROW_COUNT) // 5
    m, (n, k) = rows.sum(), (X.shape[1], np.linalg.matrix_rank(X))
    clustered = model.fit(cov_type="cluster", cov_kwds={"groups": groups[rows]})
    fixed_scale = model.fit(cov_type="fixed scale", cov_kwds={"scale": 2})
    kinds: list[tuple[dict[str, Any], Array]] = [
        ({}, expected.cov_params()),
        ({"robust": True}, model.fit(cov_type="HC1").cov_params()),
        ({"clusters": groups}, clustered.cov_params() * (m - n) / (m - k)),
        ({"dispersion": 2}, fixed_scale.cov_params()),
    ]
    block = np.ix_(determined, determined)
    for options, covariance in kinds:
        actual = harness.run_sketchls("covariance", problem, **options)["covariance"]
        harness.check_equal(
            f"cov_params {list(options)}",
            actual.reshape(n, n)[block],
            covariance[block],
            1e-11,
        )
