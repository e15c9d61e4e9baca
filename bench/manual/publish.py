"""Runs the benchmarks that the manual quotes, and updates bench/results.json and the manual after each group."""

import argparse
import datetime
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cells import list_benchmarks
from render import find_stale_files, list_pages, update_files
from results import RESULTS_PATH, ROOT, Group, Results, load_results, save_results
from tables import TABLES

# Lower than the harness's default, so that the whole list takes under an hour on two cores.
BUDGET_SECONDS = 2
# Google Benchmark appends this to each name.
NAME_SUFFIX = "/iterations:"
# The group that times the installed Python package.
PYTHON_GROUP = "python"

PYTHON_VERSIONS = """import numpy, scipy, sklearn
print(f"scikit-learn {sklearn.__version__}, SciPy {scipy.__version__}, NumPy {numpy.__version__}")"""
R_VERSIONS = """invisible(loadNamespace("nycflights13"))
cat(paste0("fixest ", packageVersion("fixest"), ", R ", getRversion()))"""


def list_groups() -> dict[str, list[str]]:
    """Returns the names of the benchmarks that the tables need, by their first component."""
    groups: dict[str, list[str]] = {}
    for name in dict.fromkeys(list_benchmarks(row for table in TABLES.values() for row in table.rows)):
        groups.setdefault(name.partition("/")[0], []).append(name)
    return groups


def run_harness(command: Sequence[str], stdout: int | None = None) -> tuple[Any, str]:
    """Returns the harness's JSON, and its output if `stdout` is a pipe. Raises RuntimeError if it wrote no JSON."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "results.json")
        process = subprocess.run([*command, f"--results={path}"], stdout=stdout, text=True, check=False)
        if not path.exists():
            raise RuntimeError(f"{command[0]} exited with status {process.returncode} and wrote no results")
        return json.loads(path.read_text(encoding="utf-8")), process.stdout


def query_versions(variable: str, default_interpreter: str, arguments: Sequence[str]) -> str:
    interpreter = os.environ.get(variable) or default_interpreter
    try:
        return subprocess.check_output([interpreter, *arguments], text=True).strip()
    except (OSError, subprocess.CalledProcessError) as error:
        raise RuntimeError(f"{interpreter} is missing or lacks the baselines' packages; set {variable}") from error


def describe_processor() -> str:
    path = Path("/proc/cpuinfo")
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", path.read_text() if path.exists() else "", re.MULTILINE))
    if not fields.keys() >= {"model name", "cpu family", "model"}:
        return platform.processor() or platform.machine()
    return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"


def check_setup(command: Sequence[str], required_names: Sequence[str]) -> dict[str, str]:
    """Returns the setup. Raises RuntimeError if a benchmark or a baseline's package is missing."""
    output, listing = run_harness([*command, "--list"], subprocess.PIPE)
    available_names = {line.partition(NAME_SUFFIX)[0] for line in listing.splitlines()}
    if missing_names := [name for name in required_names if name not in available_names]:
        raise RuntimeError(
            f"{len(missing_names)} benchmarks are not available, such as {', '.join(missing_names[:3])}; "
            "the list needs SKETCHLS_MKL_LIBRARY, SKETCHLS_DATA_DIR, MPI and all of SKETCHLS_BENCH_FILES"
        )
    return {
        **output["setup"],
        "Processor": describe_processor(),
        "Python baselines": query_versions("SKETCHLS_PYTHON", "python3", ["-c", PYTHON_VERSIONS]),
        "R baselines": query_versions("SKETCHLS_RSCRIPT", "Rscript", ["-e", R_VERSIONS.replace("\n", "; ")]),
    }


def run_group(command: Sequence[str], names: Sequence[str]) -> Group:
    start = time.monotonic()
    if names[0].startswith(PYTHON_GROUP):
        interpreter = os.environ.get("SKETCHLS_PYTHON") or "python3"
        output, _ = run_harness([interpreter, str(ROOT / "bench/python/benchmarks.py"), *command[1:]])
    else:
        output, _ = run_harness([*command, *(name.replace(".", "[.]") + NAME_SUFFIX for name in names)])
    return Group(
        date=datetime.date.today().isoformat(),
        wall_seconds=round(time.monotonic() - start),
        measurements=output["measurements"],
        failures=output["failures"],
        targets=output["targets"],
    )


def list_errors(group: Group) -> list[str]:
    return [f"{name} failed: {message}" for name, message in group["failures"].items()] + [
        f"{name} is inaccurate"
        for name, measurement in group["measurements"].items()
        if not (measurement["is_accurate"] or measurement["is_baseline"])
    ]


def make_preview_directory(build_directory: Path) -> Path:
    """Copies the pages, so that a shrunken run never writes to the checkout."""
    root = build_directory / "preview"
    (root / "docs").mkdir(parents=True, exist_ok=True)
    for page in list_pages(ROOT):
        shutil.copyfile(ROOT / page, root / page)
    if not (root / RESULTS_PATH).exists():
        save_results(root, Results(setup={}, groups={}))
    return root


def load_results_to_merge(root: Path, setup: dict[str, str]) -> Results:
    """Raises RuntimeError if the saved results have another setup, since one table must not mix two."""
    results = load_results(root)
    differences = sorted({key for key, _ in setup.items() ^ results["setup"].items()})
    if results["groups"] and differences:
        raise RuntimeError(f"the saved results differ from this setup in {differences}; name no group to replace them")
    return Results(setup=setup, groups=results["groups"])


def main() -> int:
    groups = list_groups()
    parser = argparse.ArgumentParser(
        usage="./run bench --publish [GROUP...] [--shrink=K] [--budget=SECONDS]",
        description=__doc__,
        epilog=f"groups: {' '.join(groups)}",
    )
    parser.add_argument("build_directory", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help="rerun only these, and keep the other results")
    parser.add_argument("--shrink", type=int, default=1, metavar="K", help="write a preview in the build directory")
    parser.add_argument("--budget", type=float, default=BUDGET_SECONDS, metavar="SECONDS", help="as for ./run bench")
    options = parser.parse_intermixed_args()
    if unknown_groups := [name for name in options.groups if name not in groups]:
        parser.error(f"unknown groups {unknown_groups}; see --help")
    selected_groups = options.groups or list(groups)

    root = ROOT if options.shrink == 1 else make_preview_directory(options.build_directory)
    find_stale_files(root)  # Raises on a malformed page before any benchmark runs.
    program = str(options.build_directory / "bench/benchmarks")
    command = [program, f"--shrink={options.shrink}", f"--budget={options.budget}"]
    setup = check_setup(command, [name for group in selected_groups if group != PYTHON_GROUP for name in groups[group]])
    results = load_results_to_merge(root, setup) if options.groups else Results(setup=setup, groups={})

    errors = []
    for name in selected_groups:
        try:
            group = results["groups"][name] = run_group(command, groups[name])
        except RuntimeError as error:
            errors.append(f"group {name}: {error}")
            continue
        save_results(root, results)
        update_files(root)
        errors += list_errors(group)
        print(f"== Saved group {name}, which took {group['wall_seconds']} s", flush=True)

    if missing_groups := [name for name in groups if name not in results["groups"]]:
        print("Groups without results:", *missing_groups)
    print(*errors, f"The results are in {root / RESULTS_PATH}", sep="\n")
    return 1 if errors else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (RuntimeError, ValueError) as error:
        sys.exit(f"bench: {error}")
