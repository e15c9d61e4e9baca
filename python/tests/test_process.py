import multiprocessing
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import sketchls
import threadpoolctl
from numpy.testing import assert_array_equal

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses fork, /proc and resource limits")


def solve_large_problem():
    rng = np.random.default_rng(2)
    return sketchls.lstsq(rng.standard_normal((20000, 50)), rng.standard_normal(20000)).x


def run_script(source):
    return subprocess.run(
        [sys.executable, "-c", source], capture_output=True, text=True, timeout=120, check=True
    ).stdout


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_worker_solves_after_its_parent():
    expected = solve_large_problem()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(solve_large_problem).get(60), expected)


def test_threadpoolctl_limits_the_threads():
    def count_new_threads(limit):
        counts = []

        def run():  # a new thread has no OpenMP pool yet
            with threadpoolctl.threadpool_limits(limit, "openmp"):
                before = set(Path("/proc/self/task").iterdir())
                solve_large_problem()
                counts.append(len(set(Path("/proc/self/task").iterdir()) - before))

        thread = threading.Thread(target=run)
        thread.start()
        thread.join()
        return counts[0]

    assert count_new_threads(1) == 0
    assert count_new_threads(3) == 2


class SignalError(Exception):
    pass


@pytest.mark.parametrize("solver", [sketchls.lstsq, sketchls.ridge_cv, sketchls.lasso_cv, sketchls.nnls])
def test_a_signal_from_another_thread_ends_a_solve(solver, rng):
    """Each solve would take hours. The timer's thread can send the signal only if the GIL is released."""

    def raise_error(*_):
        raise SignalError

    rows, cols = 3000000, 3000
    A = np.lib.stride_tricks.sliding_window_view(rng.standard_normal(rows + cols - 1), cols)
    previous_handler = signal.signal(signal.SIGINT, raise_error)
    threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
    try:
        with pytest.raises(SignalError):
            solver(A, A[:, 0])
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert sketchls.lstsq([[2]], [4]).x == 2


def test_exhaustion_raises_memory_error():
    source = """
import resource, numpy as np, sketchls
resource.setrlimit(resource.RLIMIT_AS, (2**36, 2**36))
try:
    sketchls.CountSketch(2**31 - 1) @ np.ones((1, 1000))
except MemoryError:
    print("raised")
"""
    assert run_script(source) == "raised\n"


def test_only_numpy_is_imported():
    assert run_script("import sys, sketchls; print({'scipy', 'sklearn', 'pandas'} & set(sys.modules))") == "set()\n"
