"""How messages number rows while some of a table's have been left out."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

_kept_rows: ContextVar[np.ndarray | None] = ContextVar("kept_rows", default=None)


@contextmanager
def numbering_as(kept_rows: np.ndarray) -> Iterator[None]:
    """`kept_rows` has the position in the whole table of each row that is left."""
    token = _kept_rows.set(kept_rows)
    try:
        yield
    finally:
        _kept_rows.reset(token)


def among(kept_rows: np.ndarray | None, rows: np.ndarray) -> np.ndarray:
    """Where these of the rows that are left were in the whole table."""
    if kept_rows is None or np.max(rows, initial=0) >= len(kept_rows):  # of an array beside the table
        return rows
    return np.asarray(kept_rows[rows])


def as_numbered(rows: np.ndarray) -> np.ndarray:
    """From 1, as the user counts them."""
    return np.asarray(among(_kept_rows.get(), rows) + 1)
