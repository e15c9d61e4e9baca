"""The test problems, and the processes that run sketchls and R."""

import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]

ROW_COUNT = 60


@dataclass(frozen=True)
class Problem:
    """A regression. `design` is "tall", "wide", "dependent" or "indicators"."""

    design: str
    weighting: str
    intercept: bool
    A: Array
    b: Array
    weights: Array

    def __str__(self) -> str:
        return f"{self.design}, {self.weighting} weights, intercept={self.intercept}"

    @property
    def has_full_rank(self) -> bool:
        """Whether the columns of A and any intercept are independent."""
        return self.design == "tall" or (
            self.design == "indicators" and not self.intercept
        )

    @property
    def is_plain(self) -> bool:
        """Whether there are neither weights nor an intercept."""
        return self.weighting == "unit" and not self.intercept


def generate_problems() -> Iterator[Problem]:
    """Yield each design with each weighting, with and without an intercept."""
    rng = np.random.default_rng(1)
    rows = np.arange(ROW_COUNT)
    tall = (rng.normal(size=(ROW_COUNT, 5)) + 1) * [1, 3, 0.5, 2, 1]
    designs = {
        "tall": tall,
        "wide": np.hstack([tall, rng.normal(size=(ROW_COUNT, 75))]),
        "dependent": np.column_stack([tall, tall[:, 3] + 2 * tall[:, 4]]),
        "indicators": np.hstack([tall, np.eye(3)[rows % 3]]),
    }
    b = 3 + tall @ [1, -0.5, 2, 0.2, 0] + rng.normal(size=ROW_COUNT)
    positive = rng.uniform(0.5, 3, ROW_COUNT)
    weightings = {
        "unit": np.ones(ROW_COUNT),
        "positive": positive,
        "some zero": positive * (rows % 7 != 3),
    }
    for design, A in designs.items():
        for weighting, weights in weightings.items():
            for intercept in (False, True):
                yield Problem(design, weighting, intercept, A, b, weights)


def format_numbers(values: ArrayLike, separator: str) -> str:
    """Join the entries in column-major order, without rounding."""
    entries = np.asarray(values, dtype=float).ravel("F")
    return separator.join(map(repr, entries.tolist()))


def parse_numbers(words: list[str]) -> Array:
    return np.array([float(word) for word in words])


@dataclass
class Harness:
    """Runs calls in the C++ driver and in R, and counts the comparisons."""

    driver: Path
    r_process: subprocess.Popen[str]
    check_count: int = 0
    failure_count: int = 0
    context: str = ""

    def run_sketchls(
        self, function: str, problem: Problem, **options: ArrayLike
    ) -> dict[str, Array]:
        """Call `function` on `problem`; `options` override the problem's own terms."""
        arguments: dict[str, ArrayLike] = {
            "A": problem.A,
            "b": problem.b,
            "intercept": problem.intercept,
            "weights": [] if problem.weighting == "unit" else problem.weights,
            **options,
        }
        lines = [f"{name} {format_numbers(v, ' ')}\n" for name, v in arguments.items()]
        output = subprocess.check_output(
            [self.driver, function], input="".join(lines), text=True
        )
        records = [line.split() for line in output.splitlines()]
        return {words[0]: parse_numbers(words[1:]) for words in records}

    def run_r(self, expression: str, **variables: ArrayLike) -> Array:
        """Assign `variables` in R, and return the numbers of `expression`."""
        stdin, stdout = self.r_process.stdin, self.r_process.stdout
        assert stdin is not None and stdout is not None
        for name, values in variables.items():
            numbers = format_numbers(values, ",\n")
            stdin.write(f"{name} <- c({numbers})\n")
            if np.ndim(values) == 2:
                stdin.write(f"dim({name}) <- c{np.shape(values)}\n")
        stdin.write(f"cat(sprintf('%.17g', as.numeric({{{expression}}})), '\\n')\n")
        stdin.flush()
        line = stdout.readline()
        if not line:
            raise RuntimeError(f"R exited while it evaluated {expression}")
        return parse_numbers(line.replace("NA", "nan").split())

    def check_equal(
        self, name: str, actual: ArrayLike, expected: ArrayLike, tolerance: float = 1e-9
    ) -> None:
        """Record a failure unless the relative difference is at most `tolerance`."""
        difference = compute_difference(actual, expected)
        self.record_check(name, difference <= tolerance, difference)

    def check_different(self, name: str, actual: ArrayLike, other: ArrayLike) -> None:
        """Record a failure if a difference that the manual states is absent."""
        difference = compute_difference(actual, other)
        self.record_check(f"{name} differs", not difference <= 1e-4, difference)

    def record_check(self, name: str, passed: bool, difference: float) -> None:
        self.check_count += 1
        if not passed:
            self.failure_count += 1
            print(f"{name} ({self.context}): relative difference {difference:.2g}")


def compute_difference(actual: ArrayLike, expected: ArrayLike) -> float:
    """Return max|actual - expected| / max|expected|, or infinity for unequal sizes."""
    left, right = np.ravel(actual), np.ravel(expected)
    if left.size != right.size:
        return np.inf
    return float(np.abs(left - right).max() / (np.abs(right).max() or 1))
