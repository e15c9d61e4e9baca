"""The calls of glmnet and fixest in the manual."""

from typing import Any

import numpy as np
from harness import ROW_COUNT, Array, Harness, Problem

GLMNET_ARGUMENTS = (
    "A, b, weights = w, intercept = intercept == 1,"
    " control = list(thresh = 1e-22, maxit = 1e7)"
)


def compute_deviation(values: Array, weights: Array, centred: bool) -> Any:
    """Return the weighted root mean square of each column, optionally centred."""
    mean = np.average(values, axis=0, weights=weights) if centred else 0
    return np.sqrt(np.average((values - mean) ** 2, axis=0, weights=weights))


def compare_glmnet(harness: Harness, problem: Problem) -> None:
    A, b, weights = problem.A, problem.b, problem.weights
    n = A.shape[1]
    total_weight = weights.sum()
    harness.run_r("0", A=A, b=b, w=weights, intercept=problem.intercept)

    def predict_both(arguments: str, **options: Any) -> tuple[Array, Array]:
        """Return the predictions of `lasso` and glmnet, which are unique."""
        options = {"penalty": 0.1 * total_weight} | options
        fit = harness.run_sketchls("lasso", problem, **options)
        call = f"glmnet({GLMNET_ARGUMENTS}, lambda = 0.1, {arguments})"
        return A @ fit["x"] + fit["intercept"], harness.run_r(f"predict({call}, A)")

    def check_call(arguments: str, **options: Any) -> None:
        predictions = predict_both(arguments, **options)
        harness.check_equal(f"glmnet({arguments})", *predictions, 1e-6)

    check_call("standardize = FALSE")
    if problem.intercept:
        check_call("standardize = TRUE", standardise=True)
    else:
        predictions = predict_both("standardize = TRUE", standardise=True)
        harness.check_different("glmnet(standardize = TRUE)", *predictions)
        deviations = compute_deviation(A, weights, centred=True)
        check_call("standardize = TRUE", penalty_factors=deviations)

    # The remaining options are compared with whichever scaling both libraries share.
    scaling = f"standardize = {str(problem.intercept).upper()}"
    shared: dict[str, Any] = {"standardise": problem.intercept}
    check_call(f"{scaling}, lower.limits = 0", positive=True, **shared)
    factors = np.arange(n) % 4 + 1
    check_call(
        f"{scaling}, penalty.factor = 0:{n - 1} %% 4 + 1",
        penalty_factors=factors / factors.mean(),
        **shared,
    )
    net = f"{scaling}, alpha = 0.3"
    harness.check_different(net, *predict_both(net, l1_ratio=0.3, **shared))
    b_deviation = compute_deviation(b, weights, problem.intercept)
    ridge = 0.1 * 0.7 * total_weight / b_deviation
    check_call(net, penalty=0.1 * 0.3 * total_weight, ridge=ridge, **shared)

    ratio = 1e-2 if problem.design == "wide" else 1e-4
    grid = harness.run_r(
        f"glmnet(A, b, weights = w, intercept = intercept == 1, {scaling})$lambda"
    )
    path = harness.run_sketchls("lasso_path", problem, path_ratio=ratio, **shared)
    harness.check_equal("lambda", path["lambdas"][: grid.size] / total_weight, grid)

    lambdas = np.array([1, 0.5, 0.3, 0.1, 0.03])
    folds = np.arange(ROW_COUNT) % 8
    harness.run_r(
        f"cv <- cv.glmnet({GLMNET_ARGUMENTS}, {scaling}, lambda = l, foldid = f); 0",
        l=lambdas,
        f=folds + 1,
    )
    cv = harness.run_sketchls(
        "lasso_cv", problem, lambdas=total_weight * lambdas, fold_of_row=folds, **shared
    )
    for name, actual in (
        ("cvm", cv["mean_error"]),
        ("cvsd", cv["standard_error"]),
        ("lambda.min", cv["lambda"] / total_weight),
        ("lambda.1se", cv["sparsest_lambda"] / total_weight),
    ):
        harness.check_equal(name, actual, harness.run_r(f"cv${name}"), 1e-6)


def compare_glmnet_constant_column(harness: Harness, problem: Problem) -> None:
    """Check that glmnet drops a constant column even if it fits no intercept."""
    if problem.design != "tall" or not problem.is_plain:
        return
    A = np.column_stack([problem.A, np.ones(ROW_COUNT)])
    x = harness.run_sketchls("lasso", problem, A=A, penalty=0.1 * ROW_COUNT)["x"]
    call = "glmnet(A, b, lambda = 0.1, intercept = FALSE, standardize = FALSE)$beta"
    beta = harness.run_r(call, A=A, b=problem.b)
    harness.check_equal("constant column", beta[-1], 0)
    harness.check_different("constant column", x, beta)


def compare_fixest(harness: Harness, problem: Problem) -> None:
    if problem.design not in ("tall", "dependent"):
        return
    # Two rows for each worker but the last four, who are singletons. Only the first
    # workers change firms, so the effects have several connected components.
    rows = np.arange(ROW_COUNT)
    worker = np.where(rows < ROW_COUNT - 4, rows // 2, rows - (ROW_COUNT - 4) // 2)
    firm = np.where(rows < 24, (rows + 1) // 6, rows // 6)
    indicators = [np.eye(level.max() + 1)[level] for level in (worker, firm)]
    options: dict[str, Any] = {"A": np.hstack([problem.A, *indicators]), "sparse": True}
    harness.run_r(
        "data <- data.frame(b, X, worker, firm); 0",
        X=problem.A,
        b=problem.b,
        w=problem.weights,
        worker=worker,
        firm=firm,
    )
    regressors = " + ".join(f"X{j + 1}" for j in range(problem.A.shape[1]))

    def run_feols(member: str, arguments: str) -> Array:
        call = (
            f"feols(b ~ {regressors} | worker + firm, data, weights = w,"
            f" fixef.tol = 1e-11, notes = FALSE, {arguments})"
        )
        return harness.run_r(f"suppressMessages({member}({call}))[1:2]")

    def compute_errors(**kind: Any) -> Array:
        result = harness.run_sketchls(
            "covariance", problem, columns=[0, 1], **options, **kind
        )
        size = 2 + problem.intercept
        return np.sqrt(result["covariance"].reshape(size, size).diagonal()[:2])

    slopes = harness.run_sketchls("lstsq", problem, **options)["x"][:2]
    harness.check_equal("feols", slopes, run_feols("coef", "cluster = ~firm"), 1e-7)
    exact = 'ssc = ssc(K.fixef = "full", K.exact = TRUE)'
    keep_singletons = 'fixef.rm = "none"'
    clustered = compute_errors(clusters=firm)
    for vcov, actual in (
        ('vcov = "iid"', compute_errors()),
        ('vcov = "hetero"', compute_errors(robust=True)),
        ("cluster = ~firm", clustered),
    ):
        expected = run_feols("se", f"{vcov}, {exact}, {keep_singletons}")
        harness.check_equal(f"feols({vcov})", actual, expected, 1e-7)
    for arguments in (
        exact,
        f'ssc = ssc(K.fixef = "full"), {keep_singletons}',
        f"ssc = ssc(K.exact = TRUE), {keep_singletons}",
    ):
        other = run_feols("se", f"cluster = ~firm, {arguments}")
        harness.check_different(f"feols({arguments})", clustered, other)
