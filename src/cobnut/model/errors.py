"""Phrases that many of a model's error messages share."""

from typing import Any

import numpy as np

from cobnut.model.syntax import ModelError
from cobnut.target.variables import abridged

__all__ = ["ModelError", "in_rows", "sized"]


def in_rows(wrong: Any, positions: np.ndarray | None = None) -> str:
    """ " in rows 3, 7", counting from one. `positions` says which rows of the data `wrong` is about."""
    wrong = np.asarray(wrong)
    if wrong.ndim == 0:
        return ""
    rows = np.flatnonzero(wrong.reshape(len(wrong), -1).any(axis=1))
    if positions is not None and len(positions) == len(wrong):
        rows = positions[rows]
    return f" in row{'s' * (len(rows) > 1)} {abridged(rows + 1)}"


def sized(shape: tuple[int, ...]) -> str:
    if len(shape) < 2:
        return f"of length {shape[0]}" if shape else "a single number"
    return "of shape " + " x ".join(map(str, shape))
