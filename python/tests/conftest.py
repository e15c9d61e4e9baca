import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def problem(rng):
    """A well-conditioned A of small integers, which every dtype holds exactly, and b."""
    return rng.integers(-5, 6, (300, 6)).astype(float), rng.integers(-9, 10, 300).astype(float)
