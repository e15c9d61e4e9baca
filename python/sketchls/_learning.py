"""Learned sketches and their files."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._input import Matrix, as_matrix, as_numeric_array, choose_dtype, convert_array, convert_matrix
from ._parameters import LearnedSketch
from .options import LearnOptions


def learn_sketch(
    training_matrices: Iterable[Matrix],
    d: int,
    right_hand_sides: Iterable[ArrayLike] | None = None,
    **options: Unpack[LearnOptions],
) -> LearnedSketch:
    """Trains a sketch of d rows for matrices that resemble `training_matrices`, which have one shape."""
    matrices = [as_matrix(A, "each of training_matrices") for A in training_matrices]
    vectors = [] if right_hand_sides is None else [as_numeric_array(b, "right_hand_sides") for b in right_hand_sides]
    if right_hand_sides is not None and len(vectors) != len(matrices):
        raise ValueError(f"right_hand_sides has {len(vectors)} vectors, but needs {len(matrices)}")
    dtype = np.result_type(np.float32, *(choose_dtype(A, vectors, {}) for A in matrices))
    matrices = [convert_matrix(A, dtype) for A in matrices]
    vectors = [convert_array(b, dtype) for b in vectors]
    return LearnedSketch(*_core.learn_sketch(matrices, vectors, np.empty(0, dtype), d, dict(options)))


def save_sketch(S: LearnedSketch, path: str | os.PathLike[str]) -> None:
    """Replaces the file atomically, in the format that the C++ library reads. Raises OSError if that fails."""
    if not isinstance(S, LearnedSketch):
        raise TypeError(f"S must be a LearnedSketch, but is a {type(S).__name__}")
    try:
        _core.save_sketch(S, path)
    except RuntimeError as error:
        raise OSError(str(error)) from None


def load_sketch(path: str | os.PathLike[str]) -> LearnedSketch:
    """Reads a file of `save_sketch`. Raises OSError if it cannot be opened, and ValueError if it is invalid."""
    Path(path).open("rb").close()
    try:
        return LearnedSketch(*_core.load_sketch(path))
    except RuntimeError as error:
        raise ValueError(str(error)) from None
