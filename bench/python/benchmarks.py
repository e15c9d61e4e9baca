"""Times the installed Python package beside NumPy, SciPy and scikit-learn, in one process.

Its arguments and its results file are those of the C++ benchmarks, so that `./run bench --publish python` can run it.
"""

import argparse
import json
import re
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
import sketchls
import sketchls.linear_model
import sklearn.linear_model
from numpy.typing import NDArray

Array = NDArray[Any]
Solvers = dict[str, Callable[[], Any]]  # The first is sketchls.
# Whether the answer of sketchls is as good as that of a baseline.
Verifier = Callable[[Any, Any], bool]
Problem = Callable[[], tuple[Solvers, Verifier]]


def make_matrix(rows: int, cols: int, rng: np.random.Generator) -> Array:
    """Row-major, with columns of unit variance and the condition number 30."""
    rotation = np.linalg.qr(rng.standard_normal((cols, cols)))[0]
    scales = np.geomspace(1, 1 / 30, cols)
    return np.asarray(rng.standard_normal((rows, cols)) @ (scales[:, None] * rotation / np.sqrt(np.mean(scales**2))))


def make_lstsq_problem(kind: str, rows: int, cols: int) -> tuple[Solvers, Verifier]:
    rng = np.random.default_rng(1)
    if kind == "tanh":
        points = rng.uniform(-1, 1, (rows, 2))
        A = np.tanh(points @ rng.uniform(-3, 3, (2, cols)) + rng.uniform(-3, 3, cols))
        b = np.sin(3 * points).prod(axis=1) + 1e-3 * rng.standard_normal(rows)
    else:
        A = make_matrix(rows, cols, rng)
        b = A @ rng.standard_normal(cols) + rng.standard_normal(rows)
    solvers: Solvers = {
        "sketchls": lambda: sketchls.lstsq(A, b).x,
        "numpy": lambda: np.linalg.lstsq(A, b)[0],
        "scipy_gelsy": lambda: scipy.linalg.lstsq(A, b, check_finite=False, lapack_driver="gelsy")[0],
    }
    # A small residual can also come from fitting noise with singular values at rounding level.
    margin = 1.01 if kind == "tanh" else 1 + 1e-12
    return solvers, lambda x, other: bool(np.linalg.norm(b - A @ x) <= margin * np.linalg.norm(b - A @ other))


def make_estimator_problem(name: str, kind: str, rows: int, cols: int, target_count: int) -> tuple[Solvers, Verifier]:
    rng = np.random.default_rng(1)
    X: Any
    if kind == "sparse":
        X = scipy.sparse.random_array((rows, cols), density=10 / cols, format="csr", rng=rng)
    else:
        X = make_matrix(rows, cols, rng).astype(kind)
    signal = X @ (rng.standard_normal((cols, target_count)) * (np.arange(cols) % 5 == 0)[:, None])
    signal = ((signal - signal.mean(axis=0)) / signal.std(axis=0)).squeeze()
    y = (10 * signal + 5 * rng.standard_normal(signal.shape)).astype(X.dtype)
    y = y > 0 if name == "LogisticRegression" else rng.poisson(np.exp(signal / 2)) if name == "PoissonRegressor" else y
    solvers: Solvers = {
        label: partial(getattr(module, name)().fit, X, y)
        for label, module in (("sketchls", sketchls.linear_model), ("scikit_learn", sklearn.linear_model))
    }
    return solvers, lambda ours, theirs: bool(ours.score(X, y) >= theirs.score(X, y) - 0.01)


def list_problems(shrink: int) -> Iterator[tuple[str, Problem]]:
    def scale_size(size: int) -> int:
        return size if size < 500 else max(size // shrink, 20)

    shapes = [("dense", 11, 4), ("dense", 1000, 20), ("dense", 1000000, 50), ("dense", 200000, 200)]
    shapes += [("dense", 40000, 1000), ("tanh", 20000, 500), ("tanh", 20000, 1500)]
    for kind, rows, cols in shapes:
        yield f"lstsq/{kind}/{rows}x{cols}", partial(make_lstsq_problem, kind, scale_size(rows), scale_size(cols))
    for name in sketchls.linear_model.__all__:
        cases = [("float64", 442, 10, 1), ("float64", 100000, 200, 1), ("float32", 100000, 200, 1)]
        cases += [("sparse", 100000, 500, 1)]
        if name in ("LinearRegression", "Ridge", "RidgeCV", "Lasso", "ElasticNet"):
            cases += [("float32", 7352, 561, 500)]
        for kind, rows, cols, target_count in cases:
            problem = partial(make_estimator_problem, name, kind, scale_size(rows), scale_size(cols), target_count)
            yield f"{name}/{kind}/{rows}x{cols}", problem


def time_call(function: Callable[[], Any], budget_seconds: float) -> tuple[float, Any]:
    """The minimum of at least 3 runs and 0.1 s, and the result. No run starts after the budget."""
    times: list[float] = []
    total = 0.0
    while not times or (total < budget_seconds and (len(times) < 3 or total < 0.1)):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
        total += times[-1]
    return min(times), result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", metavar="REGEX", help="run the problems whose names start with a match")
    parser.add_argument("--shrink", type=int, default=1)
    parser.add_argument("--budget", type=float, default=2)
    parser.add_argument("--results", type=Path)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn")
    measurements = {}
    for suffix, make_problem in list_problems(options.shrink):
        problem = f"python/{suffix}"
        if options.patterns and not any(re.match(pattern, problem) for pattern in options.patterns):
            continue
        solvers, is_accurate = make_problem()
        runs = {name: time_call(solver, options.budget) for name, solver in solvers.items()}
        for name, (seconds, _) in runs.items():
            is_baseline = name != "sketchls"
            measurements[f"{problem}/{name}"] = {
                "metrics": {"seconds": seconds},
                "note": "",
                "is_baseline": is_baseline,
                "is_accurate": is_baseline or all(is_accurate(runs[name][1], answer) for _, answer in runs.values()),
            }
        print(problem, *(f"{name} {seconds:.3g} s" for name, (seconds, _) in runs.items()), sep=", ", flush=True)
    if options.results:
        options.results.write_text(json.dumps({"measurements": measurements, "failures": {}, "targets": {}}))


if __name__ == "__main__":
    main()
