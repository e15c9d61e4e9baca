"""Run each pair of calls in docs/migrating.md, and each difference that it states.

Needs NumPy, SciPy, scikit-learn and statsmodels, and R with glmnet and fixest.
Exits with status 1 if a comparison fails.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import python_libraries
import r_libraries
from harness import Harness, generate_problems

COMPARISONS = (
    python_libraries.compare_eigen,
    python_libraries.compare_scipy,
    python_libraries.compare_scikit_learn,
    python_libraries.compare_rank_cutoffs,
    python_libraries.compare_statsmodels,
    r_libraries.compare_glmnet,
    r_libraries.compare_glmnet_constant_column,
    r_libraries.compare_fixest,
)


def build_driver() -> Path:
    """Build driver/ in build/migration, and return the path of the executable."""
    directory = Path(__file__).resolve().parent
    build_directory = directory.parents[1] / "build" / "migration"
    source_directory = directory / "driver"
    subprocess.run(["cmake", "-S", source_directory, "-B", build_directory], check=True)
    subprocess.run(["cmake", "--build", build_directory], check=True)
    return build_directory / "driver"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--driver", type=Path, help="a driver that is already built")
    parser.add_argument("--r", default="R", help="the R executable (default: R)")
    arguments = parser.parse_args()
    driver = arguments.driver or build_driver()
    with subprocess.Popen(
        [arguments.r, "--vanilla", "--no-echo"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as r_process:
        harness = Harness(driver, r_process)
        harness.run_r("suppressMessages({library(glmnet); library(fixest)}); 0")
        for compare in COMPARISONS:
            for problem in generate_problems():
                harness.context = f"{compare.__name__}: {problem}"
                compare(harness, problem)
    print(f"{harness.failure_count} of {harness.check_count} comparisons failed")
    return 1 if harness.failure_count else 0


if __name__ == "__main__":
    sys.exit(main())
