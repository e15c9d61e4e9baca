"""Writes the tables of README.md and docs/*.md, and the README's plot, from bench/results.json alone.

A table replaces the text between the lines `<!-- begin table NAME -->` and `<!-- end table -->`.
"""

import argparse
import math
import re
import sys
from collections import defaultdict
from pathlib import Path

from cells import escape_markdown, format_number, format_table, render_table
from plot import render_plot
from results import ROOT, Results, collect_measurements, get_metric, load_results, write_atomically
from tables import TABLES

PLOT_PATH = Path("docs/figures/speed.svg")
BEGIN_MARKER = "<!-- begin table "
TABLE_PATTERN = re.compile(rf"^({BEGIN_MARKER}(\w+) -->\n).*?^(<!-- end table -->)$", re.DOTALL | re.MULTILINE)


def list_pages(root: Path) -> list[Path]:
    return [path.relative_to(root) for path in [root / "README.md", *sorted(root.glob("docs/*.md"))]]


def render_setup(results: Results) -> str:
    rows = sorted(results["setup"].items())
    if results["groups"]:
        rows.append(("Date", ", ".join(sorted({group["date"] for group in results["groups"].values()}))))
    return format_table(["Setup", "Value"], ([escape_markdown(text) for text in row] for row in rows))


def render_short_setup(results: Results) -> str:
    keys = ["Processor", "OpenMP threads", "Compiler", "LAPACK", "MKL"]
    row = [escape_markdown(results["setup"].get(key, "").partition(";")[0]) for key in keys]
    return format_table(keys, [row] if results["setup"] else [])


def render_targets(results: Results) -> str:
    """One row for each target that has a bound and a result. An inaccurate solution misses its target."""
    measurements = collect_measurements(results)
    bounds: dict[str, str] = {}
    outcomes: defaultdict[str, list[tuple[float, bool]]] = defaultdict(list)
    for group in results["groups"].values():
        for title, target in group["targets"].items():
            low, high = target["min_value"], target["max_value"]
            limits = (("≥", low), ("≤", high), ("mean ≥", target["min_mean"]))
            bounds[title] = ", ".join(f"{sign} {bound:.3g}" for sign, bound in limits if bound)
            for name, value in target["values"].items():
                if bounds[title] and value is not None:
                    is_in_range = (low is None or value >= low) and (high is None or value <= high)
                    outcomes[title].append((value, is_in_range and get_metric(measurements, name) is not None))
    rows = [
        [
            escape_markdown(title),
            bounds[title],
            format_number(min(pairs)[0]),
            format_number(math.prod(value for value, _ in pairs) ** (1 / len(pairs))),
            format_number(max(pairs)[0]),
            f"{sum(is_met for _, is_met in pairs)} of {len(pairs)}",
        ]
        for title, pairs in sorted(outcomes.items())
    ]
    return format_table(["Quantity", "Target", "Minimum", "Geometric mean", "Maximum", "Cases in range"], rows)


def render_files(root: Path) -> dict[Path, str]:
    """Returns the expected contents of each page and of the plot, by path relative to `root`."""
    results = load_results(root)
    measurements = collect_measurements(results)
    tables = {name: render_table(table, measurements) for name, table in TABLES.items()}
    tables.update(setup=render_setup(results), short_setup=render_short_setup(results), targets=render_targets(results))
    files = {PLOT_PATH: render_plot(measurements)}
    used_names: set[str] = set()
    for page in list_pages(root):
        text = (root / page).read_text(encoding="utf-8")
        names = [match[2] for match in TABLE_PATTERN.finditer(text)]
        if len(names) != text.count("\n" + BEGIN_MARKER) or not tables.keys() >= set(names):
            raise ValueError(f"{page} has a table marker that is not closed, or an unknown name among {names}")
        used_names.update(names)
        files[page] = TABLE_PATTERN.sub(lambda match: f"{match[1]}\n{tables[match[2]]}\n{match[3]}", text)
    if unused_names := sorted(tables.keys() - used_names):
        raise ValueError(f"no page has a marker for the tables {unused_names}")
    return files


def find_stale_files(root: Path) -> dict[Path, str]:
    return {
        path: text
        for path, text in render_files(root).items()
        if not (root / path).exists() or (root / path).read_text(encoding="utf-8") != text
    }


def update_files(root: Path) -> None:
    for path, text in find_stale_files(root).items():
        write_atomically(root / path, text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a file would change")
    if not parser.parse_args().check:
        update_files(ROOT)
        return 0
    stale_files = find_stale_files(ROOT)
    for path in stale_files:
        print(f"{path} differs from the rendering of bench/results.json; run python3 bench/manual/render.py")
    return 1 if stale_files else 0


if __name__ == "__main__":
    sys.exit(main())
