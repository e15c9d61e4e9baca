import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sketchls import linear_model as ours
from sklearn import linear_model as theirs
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ours.__all__)
def test_the_checks_of_scikit_learn_pass(name):
    outcomes = check_estimator(getattr(ours, name)(), on_fail=None)
    assert len(outcomes) > 40
    assert {row["check_name"]: row["exception"] for row in outcomes if row["status"] == "failed"} == {}


def make_data(rng, target_count=None):
    X = rng.standard_normal((203, 8)) + 1
    y = X[:, :3] @ rng.standard_normal((3, target_count or 1)) + rng.standard_normal((203, target_count or 1))
    return X, y if target_count else y[:, 0]


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize(
    ("name", "parameters", "target_count"),
    [
        ("LinearRegression", {}, None),
        ("LinearRegression", {}, 1),
        ("LinearRegression", {"positive": True}, 3),
        ("Ridge", {"alpha": 20, "solver": "svd"}, None),
        ("Ridge", {}, 1),
        ("Ridge", {"alpha": np.array([1, 30, 1])}, 3),
        ("RidgeCV", {}, None),
        ("RidgeCV", {}, 1),
        ("RidgeCV", {"alphas": np.logspace(-1, 2, 9)}, 5),
        ("RidgeCV", {"alphas": np.logspace(-1, 2, 9), "alpha_per_target": True}, 5),
        ("RidgeCV", {"cv": 3}, None),
        ("Lasso", {"alpha": 0.1}, None),
        ("Lasso", {"alpha": 0.1}, 1),
        ("ElasticNet", {"alpha": 0.1, "positive": True}, 2),
        ("LassoCV", {}, None),
        ("LassoCV", {"alphas": [0.01, 0.1], "cv": TimeSeriesSplit(3)}, None),
        ("PoissonRegressor", {"alpha": 0.1, "solver": "newton-cholesky"}, None),
        ("LogisticRegression", {"C": 0.1, "solver": "newton-cg", "class_weight": "balanced"}, 2),
        ("LogisticRegression", {"C": np.inf, "solver": "newton-cg"}, 2),
        ("LogisticRegression", {"solver": "newton-cg"}, 4),
        ("LogisticRegression", {"C": 0.1, "l1_ratio": 0.7, "solver": "saga"}, 2),
    ],
)
def test_fitted_attributes_match_scikit_learn(rng, name, parameters, target_count, fit_intercept, is_weighted):
    parameters = {**parameters, "fit_intercept": fit_intercept}
    estimator = getattr(ours, name)(**parameters)
    if "max_iter" in inspect.signature(type(estimator)).parameters:
        parameters |= {"tol": 1e-11, "max_iter": 100000}
    X, y = make_data(rng, target_count)
    y = np.array(list("abcd"))[y.argmax(axis=1)] if is_classifier(estimator) else y**2 if "Poisson" in name else y
    weights = rng.uniform(0.5, 3, len(y)) if is_weighted else None
    reference = getattr(theirs, name)(**parameters).fit(X, y, weights)
    for matrix in (X, sparse.csr_array(X)):
        estimator.fit(matrix, y, weights)
        for attribute in {key for key in vars(reference) if key.endswith("_")} - {"singular_"}:
            actual, expected = getattr(estimator, attribute), getattr(reference, attribute)
            if attribute not in ("n_iter_", "solver_", "classes_", "rank_"):
                assert np.shape(actual) == np.shape(expected), attribute
                assert_allclose(actual, expected, rtol=1e-4, atol=1e-5, err_msg=attribute)
        assert_allclose(estimator.score(matrix, y), reference.score(X, y), atol=1e-5)


def test_a_grid_search_tunes_a_pipeline(rng):
    X, y = make_data(rng)
    searches = [
        GridSearchCV(make_pipeline(StandardScaler(), module.Lasso(tol=1e-10)), {"lasso__alpha": [0.01, 0.1, 1]}).fit(
            X, y
        )
        for module in (ours, theirs)
    ]
    assert_allclose(*(search.cv_results_["mean_test_score"] for search in searches), atol=1e-6)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (ours.RidgeCV(store_cv_results=True), "store_cv_results"),
        (ours.RidgeCV(scoring="neg_mean_absolute_error"), "scoring"),
        (ours.LogisticRegression(l1_ratio=1), "l1_ratio"),
        (ours.LogisticRegression(solver="liblinear", intercept_scaling=2), "intercept_scaling"),
        (ours.Ridge(solver="unknown"), "solver"),
    ],
)
def test_a_parameter_that_cannot_be_honoured_raises(rng, estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(make_data(rng)[0], np.arange(203) % 3)


def test_the_iteration_limit_warns_and_a_warm_start_continues(rng):
    X, y = make_data(rng)
    estimator = ours.LogisticRegression(max_iter=2, warm_start=True)
    with pytest.warns(ConvergenceWarning):
        estimator.fit(X, y > 0)
    cold = ours.LogisticRegression().fit(X, y > 0)
    assert estimator.set_params(max_iter=100).fit(X, y > 0).n_iter_ < cold.n_iter_
    assert_allclose(estimator.coef_, cold.coef_, atol=1e-8)
