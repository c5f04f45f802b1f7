"""The error for a mistake in a model, and phrases that many of its messages share."""

import numpy as np
from numpy.typing import ArrayLike

from cobnut.data.numbering import as_numbered
from cobnut.model.syntax import Span
from cobnut.support.text import abridged


class ModelError(ValueError):
    """A mistake in a model or its data. `advice` says what to do about it."""

    def __init__(self, reason: str, span: Span | None = None, advice: str = "") -> None:
        super().__init__(reason)
        self.reason, self.span, self.advice = reason, span, advice.strip()

    def __str__(self) -> str:
        parts = [self.reason, self.span.render() if self.span else "", self.advice]
        return "\n".join(part for part in parts if part)


def in_rows(wrong: ArrayLike, positions: np.ndarray | None = None) -> str:
    """ " in rows 3, 7", counting from one. `positions` says which rows of the data `wrong` is about."""
    wrong = np.asarray(wrong)
    if wrong.ndim == 0:
        return ""
    rows = np.flatnonzero(wrong.reshape(len(wrong), -1).any(axis=1))
    if positions is not None and len(positions) == len(wrong):
        rows = positions[rows]
    return f" in row{'s' * (len(rows) > 1)} {abridged(as_numbered(rows))}"


def sized(shape: tuple[int, ...]) -> str:
    if len(shape) < 2:
        return f"of length {shape[0]}" if shape else "a single number"
    return "of shape " + " x ".join(map(str, shape))
