"""The error for a mistake in a model, and phrases that many of its messages share."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike

from cobnut.data.columns import missing_in
from cobnut.data.dataset import DataError
from cobnut.data.numbering import as_numbered
from cobnut.model.languages.syntax import Span
from cobnut.support.text import abridged
from cobnut.target.model_protocol import ModelWarning


class ModelError(ValueError):
    """A mistake in a model or its data. `advice` says what to do about it."""

    def __init__(self, reason: str, span: Span | None = None, advice: str = "") -> None:
        super().__init__(reason)
        self.reason, self.span, self.advice = reason, span, advice.strip()

    def __str__(self) -> str:
        parts = [self.reason, self.span.render() if self.span else "", self.advice]
        return "\n".join(part for part in parts if part)


class MissingValues(ModelError):
    """A value needs data that are missing."""


class AbsentColumn(ModelError):
    """New data lack a column that the fitted data had."""


class Varies(ModelError):
    """A value differs between rows that must share one."""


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


def missing_values(values: ArrayLike, span: Span, positions: np.ndarray | None = None) -> ModelError | None:
    holes = missing_in(np.asarray(values))
    if not np.any(holes):
        return None
    return MissingValues(
        f"{span} has missing values{in_rows(holes, positions)}.",
        span,
        "Drop those rows; or, for a continuous variable, give it a ~ line about all its rows to have them "
        "imputed. A summary passes over them with na.rm=TRUE.",
    )


def not_a_number(holes: ArrayLike, span: Span, positions: np.ndarray | None = None) -> ModelError:
    return ModelError(f"This is not a number{in_rows(holes, positions)}.", span)


@contextmanager
def at_line(span: Span | None) -> Iterator[None]:
    """A mistake in the data points at the line that met it."""
    try:
        yield
    except DataError as error:
        raise ModelError(error.reason, span, error.advice) from None


def warn(message: str) -> None:
    """At the user's own line."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("cobnut."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ModelWarning, stacklevel=level)
