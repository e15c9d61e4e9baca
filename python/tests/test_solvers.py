import copy
import doctest
import inspect
import pickle
import re
import typing
from pathlib import Path

import numpy as np
import pytest
import sketchls
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special

SKETCHES = [sketchls.GaussianSketch, sketchls.CountSketch, sketchls.SJLT, sketchls.SRHT, sketchls.RowSampling]


def solve_ridge(A, b, ridge=0):
    return np.linalg.solve(A.conj().T @ A + ridge * np.eye(A.shape[1]), A.conj().T @ b)


def check_lasso_optimality(x, gradient, penalty):
    assert 0 < np.count_nonzero(x) < len(x)
    assert_allclose(gradient[x != 0], penalty * np.sign(x[x != 0]), rtol=1e-4)
    assert (abs(gradient[x == 0]) <= penalty).all()


def test_lstsq_takes_a_complex_matrix_of_right_hand_sides(rng):
    A, B = rng.standard_normal((90, 10)).view(complex), rng.standard_normal((90, 6)).view(complex)
    fit = sketchls.lstsq(A, B, ridge=2, method="TallQR", guess=np.zeros((5, 3)))
    assert_allclose(fit.x, solve_ridge(A, B, 2))
    assert_allclose(fit.residual_norm, np.linalg.norm(B - A @ fit.x, axis=0))
    assert fit.method is fit.attempts[-1].method is sketchls.Method.TallQR


def test_the_solver_object_gives_covariances(problem):
    A, b = problem
    solver = sketchls.LeastSquaresSolver(A.tolist(), standard_errors=True)
    residual, bread = b - A @ solve_ridge(A, b), np.linalg.inv(A.T @ A)
    assert_allclose(solver.solve(b), solve_ridge(A, b))
    assert_allclose(solver.covariance(b), residual @ residual / 294 * bread)
    assert_allclose(solver.fit(b).standard_errors ** 2, np.diag(solver.covariance(b)))
    robust = bread @ (A.T * residual**2) @ A @ bread * 300 / 294
    assert_allclose(solver.covariance(b, robust=True), robust)
    assert_allclose(solver.covariance(b, clusters=np.arange(300.0), columns=[1]), robust[1, 1])
    assert solver.rank() == 6


def test_bounded_solvers_match_scipy(problem):
    assert_allclose(sketchls.nnls(*problem).x, optimize.nnls(*problem)[0], atol=1e-12)
    upper = np.linspace(0, 0.05, 6)
    expected = optimize.lsq_linear(*problem, (-0.02, upper), "bvls").x
    assert_allclose(sketchls.bounded_lstsq(*problem, sketchls.Bounds(-0.02, upper)).x, expected, atol=1e-12)
    assert_allclose(sketchls.ihs(*problem, sketchls.SJLT(60), sketchls.Bounds(-0.02, upper)).x, expected, atol=1e-7)


def test_ridge_solvers_match_the_normal_equations(problem):
    A, b = problem
    for rhs in (b, np.column_stack([b, -b])):
        for fit in sketchls.ridge_path(A, rhs, ridges=[1, 100]).fits:
            assert_allclose(fit.x, solve_ridge(A, rhs, np.max(fit.ridge)))
    fit = sketchls.ridge_cv(A, b, ridges=[1, 1e4])
    hat = A @ solve_ridge(A, np.eye(300), fit.ridge)
    assert_allclose(fit.mean_error[fit.best], np.mean(((b - hat @ b) / (1 - np.diag(hat))) ** 2))


def test_lasso_solvers_are_optimal(problem):
    A, b = problem
    penalty = np.median(abs(A.T @ b))
    search = sketchls.lasso_cv(A, b, lambdas=[penalty], fold_of_row=np.arange(300) % 3)
    assert_allclose(search.fold_error.mean(axis=1), search.mean_error)
    for fit in (
        search,
        sketchls.lasso(A, b, penalty),
        sketchls.lasso_path(A, b, lambdas=[penalty]).fits[0],
        sketchls.ihs(A, b, sketchls.SJLT(60), sketchls.L1Penalty(penalty)),
    ):
        check_lasso_optimality(fit.x, A.T @ (b - A @ fit.x), penalty)


@pytest.mark.parametrize(
    ("family", "compute_score"),
    [
        (sketchls.Binomial(), lambda y, eta: y - special.expit(eta)),
        (sketchls.Poisson(), lambda y, eta: y - np.exp(eta)),
        (sketchls.Gamma(), lambda y, eta: y * np.exp(-eta) - 1),
        (sketchls.Tweedie(1.2), lambda y, eta: (y - np.exp(eta)) * np.exp(-0.2 * eta)),
        (sketchls.Huber(0.1), lambda y, eta: np.clip(y - eta, -0.1, 0.1)),
    ],
)
def test_glm_solvers_are_optimal(problem, rng, family, compute_score):
    A, y, offset = problem[0], rng.uniform(0.1, 0.9, 300), rng.uniform(-1, 0, 300)
    for S in (None, sketchls.SJLT(100)):
        fit = sketchls.glm(A, y, family, S, offset=offset, covariance={"robust": True})
        assert_allclose(A.T @ compute_score(y, A @ fit.x + offset), 0, atol=1e-6)
        assert fit.covariance.shape == (6, 6)
    assert_allclose(compute_score(fit.predict(A, offset), A @ fit.x + offset), 0, atol=1e-12)
    penalty = np.median(abs(A.T @ compute_score(y, offset)))
    for fit in (
        sketchls.glm_lasso(A, y, family, penalty, offset=offset),
        sketchls.glm_lasso_path(A, y, family, offset=offset, lambdas=[penalty]).fits[0],
        sketchls.glm_lasso_cv(A, y, family, offset=offset, lambdas=[penalty]),
    ):
        check_lasso_optimality(fit.x, A.T @ compute_score(y, A @ fit.x + offset), penalty)


def test_multinomial_probabilities_match_the_class_moments(problem, rng):
    A, y = problem[0], rng.integers(0, 3, 300)
    fit = sketchls.glm(A, y, sketchls.Multinomial(), intercept=True)
    assert_allclose(A.T @ fit.predict(A), A.T @ np.eye(3)[y], atol=1e-6)
    with pytest.raises(ValueError, match="Multinomial"):
        sketchls.glm_lasso(A, y, sketchls.Multinomial(), 1)
    with pytest.raises(ValueError, match="y.ndim"):
        sketchls.glm(A, np.eye(3)[y], sketchls.Multinomial())
    with pytest.raises(TypeError, match="family must be"):
        sketchls.glm(A, y, sketchls.Multinomial)


@pytest.mark.parametrize("make_sketch", SKETCHES)
def test_every_sketch_works_in_every_solver(problem, make_sketch):
    A, b = problem
    S = make_sketch(100, seed=3)
    for solver in (sketchls.ihs, sketchls.preconditioned_ls, sketchls.gradient_descent, sketchls.sgd):
        assert_allclose(solver(A, b, S).x, solve_ridge(A, b), atol=1e-6)
    sketched = sketchls.sketch_and_solve(A, b, S)
    assert sketched.status is sketchls.Status.Approximate
    if make_sketch is not sketchls.RowSampling:  # its rows depend on A
        assert_allclose(sketched.x, solve_ridge(S @ A, S @ b))
    assert_array_equal(pickle.loads(pickle.dumps(S)) @ A, S @ A)
    with pytest.raises(ValueError, match="rows"):
        make_sketch(0)


def test_solvers_choose_their_own_sketch(problem):
    A, b = problem
    for solver in (sketchls.preconditioned_ls, sketchls.gradient_descent, sketchls.sgd):
        assert_allclose(solver(A, b).x, solve_ridge(A, b), atol=1e-6)
    minimum = np.linalg.norm(b - A @ solve_ridge(A, b))
    assert minimum < sketchls.row_sampling_ls(A, b, rows=150, sampling="RowNorms").residual_norm < 1.1 * minimum


def test_a_learned_sketch_survives_its_file(problem, tmp_path):
    A, b = problem
    steps = []
    S = sketchls.learn_sketch([A, A + 1, A - 1], 40, [b] * 3, steps=5, callback=lambda state: steps.append(state.step))
    assert len(steps) >= 5
    sketchls.save_sketch(S, tmp_path / "file")
    loaded = sketchls.load_sketch(tmp_path / "file")
    assert_array_equal(loaded @ A, S @ A)
    assert_allclose(sketchls.ihs(A, b, loaded).x, solve_ridge(A, b))
    with pytest.raises(FileNotFoundError):
        sketchls.load_sketch(tmp_path / "missing")
    with pytest.raises(OSError, match="cannot save"):
        sketchls.save_sketch(S, tmp_path / "missing" / "file")
    with pytest.raises(ValueError, match="not a sketch file"):
        sketchls.load_sketch(__file__)


def test_streams_forget_and_merge(problem):
    A, b = problem
    stream = sketchls.StreamingLeastSquares(6, ridge=1)
    other = copy.copy(stream)
    stream.add_rows(A[:100], b[:100])
    stream.forget(0.25)
    other.add_rows(A[100:], b[100:], np.full(200, 4))
    with pytest.raises(ValueError, match="b"):
        other.add_rows(A, b[1:])
    stream.merge(other)
    roots = np.repeat([0.5, 2], [100, 200])
    assert_allclose(stream.solve().x, solve_ridge(A * roots[:, None], b * roots, 1))
    assert (stream.rows(), stream.cols()) == (300, 6)
    sketched = sketchls.StreamingLeastSquares(6, sketchls.SJLT(50), dtype=np.float32)
    sketched.add_rows(A.astype(int), A.sum(axis=1).astype(int))
    assert_allclose(sketched.solve().x, 1, rtol=1e-5)


def test_a_fit_that_does_not_converge_warns_with_its_reason(problem):
    with pytest.warns(sketchls.ConvergenceWarning, match="separated rows") as records:
        fit = sketchls.glm([[-1], [1]], [0, 1], sketchls.Binomial())
    assert fit.reason in str(records[0].message)
    assert records[0].filename == __file__
    assert not fit.converged
    assert_array_equal(fit.separated_rows, [0, 1])
    with pytest.warns(sketchls.ConvergenceWarning, match="IterationLimit"):
        assert not sketchls.lasso_path(*problem, max_iterations=0).converged


def test_a_callback_can_stop_or_raise(problem):
    assert sketchls.sgd(*problem, callback=lambda state: state.iteration < 2).iterations == 2
    with pytest.raises(ZeroDivisionError):
        sketchls.sgd(*problem, callback=lambda state: 1 / 0)


def test_results_can_be_printed_and_pickled(problem):
    A, b = problem
    for fit in (sketchls.lstsq(A, b), sketchls.ridge_cv(A, b), sketchls.glm_lasso_cv(A, b > 0, sketchls.Binomial())):
        restored = pickle.loads(pickle.dumps(fit))
        assert_array_equal(restored.predict(A), fit.predict(A))
        assert repr(restored) == repr(fit)
        assert "status=Status.Converged" in repr(fit)
        assert set(vars(fit)) <= set(fit.__dataclass_fields__)


def test_the_annotated_options_are_those_of_the_library(problem):
    A, b = problem
    arguments = {"A": A, "b": b, "y": b, "lambda_": 1, "bounds": sketchls.Bounds(), "family": sketchls.Huber()}
    arguments |= {"S": sketchls.SJLT(50), "training_matrices": [A], "d": 9, "n": 6}
    functions = [getattr(sketchls, name) for name in sketchls.__all__] + [sketchls.LeastSquaresSolver(A).covariance]
    checked_count = 0
    for function in functions:
        is_solver = inspect.isroutine(function) or "LeastSquares" in getattr(function, "__name__", "")
        parameters = inspect.signature(function).parameters if is_solver else {}
        if "options" not in parameters:
            continue
        with pytest.raises(TypeError, match="unexpected option") as error:
            function(**{name: arguments[name] for name in parameters if name in arguments}, unknown=1)
        annotated = typing.get_args(parameters["options"].annotation)[0].__optional_keys__
        assert set(str(error.value).split(":")[1].split()) == annotated
        checked_count += 1
    assert checked_count == 22


def test_the_documented_examples_run():
    assert doctest.testmod(sketchls._solvers) == (0, 2)
    page = Path(__file__).parents[2] / "docs/python.md"
    exec("".join(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)), {})
