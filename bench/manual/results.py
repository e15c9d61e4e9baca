"""The results file, bench/results.json, from which the manual's tables and plot are rendered."""

import json
from pathlib import Path
from typing import TypedDict

ROOT = Path(__file__).resolve().parents[2]
RESULTS_PATH = Path("bench/results.json")


class Measurement(TypedDict):
    """One benchmark. A metric that is not finite is None."""

    metrics: dict[str, float | None]
    note: str
    is_accurate: bool
    is_baseline: bool


class Target(TypedDict):
    """The bounds of a target, where None or 0 is unbounded, and the value of each of its benchmarks."""

    min_value: float | None
    max_value: float | None
    min_mean: float
    values: dict[str, float | None]


class Group(TypedDict):
    """The benchmarks whose names have the same first component. `failures` holds exception messages by name."""

    date: str
    wall_seconds: int
    measurements: dict[str, Measurement]
    failures: dict[str, str]
    targets: dict[str, Target]


class Results(TypedDict):
    """`setup` describes the machine, compiler, libraries and timing method that all groups share."""

    setup: dict[str, str]
    groups: dict[str, Group]


Measurements = dict[str, Measurement]


def load_results(root: Path) -> Results:
    results: Results = json.loads((root / RESULTS_PATH).read_text(encoding="utf-8"))
    return results


def save_results(root: Path, results: Results) -> None:
    write_atomically(root / RESULTS_PATH, json.dumps(results, indent=1, sort_keys=True, ensure_ascii=False) + "\n")


def write_atomically(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(path.name + ".tmp")
    temporary_path.write_text(text, encoding="utf-8")
    temporary_path.replace(path)


def collect_measurements(results: Results) -> Measurements:
    return {name: value for group in results["groups"].values() for name, value in group["measurements"].items()}


def get_metric(measurements: Measurements, name: str, metric: str = "seconds") -> float | None:
    """Returns None if the benchmark has no result, or if it measured sketchls and its solution was inaccurate."""
    measurement = measurements.get(name)
    if measurement is None or not (measurement["is_accurate"] or measurement["is_baseline"]):
        return None
    return measurement["metrics"].get(metric)
