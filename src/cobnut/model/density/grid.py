"""Fully crossed data as a matrix: every person on every item, every site in every year.

In long form each row gathers its effects and scatters their gradients. As a matrix, the same code
broadcasts them. Only the script's constants change shape, so this holds for any line that works
row by row; whether the lines do is tested, not assumed.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

# Shorter rows of a matrix do not fill the vector registers.
_SHORTEST_ROW = 16


def _crossing(outer: np.ndarray, inner: np.ndarray) -> np.ndarray | None:
    """The row of the data for each pair of levels, if each pair has exactly one."""
    shape = int(outer.max()) + 1, int(inner.max()) + 1
    if shape[0] * shape[1] != len(outer) or not 1 < shape[0] <= shape[1] or shape[1] < _SHORTEST_ROW:
        return None
    rows = np.full(shape, -1)
    rows[outer, inner] = np.arange(len(outer))
    return rows if rows.min() >= 0 else None


def _laid_out(value: object, rows: np.ndarray, as_slice: bool) -> object:
    if not isinstance(value, np.ndarray) or value.shape[:1] != (rows.size,):
        return value
    matrix = value[rows]
    for one_line, whole_axis in ((matrix[:, :1], np.s_[:, None]), (matrix[:1], np.s_[None, :])):
        if np.all(matrix == one_line):
            is_every_level = as_slice and np.array_equal(one_line.ravel(), np.arange(one_line.size))
            return whole_axis if is_every_level else one_line.copy()
    return matrix


def _layouts(constants: dict[str, Any], indices: list[str]) -> Iterator[dict[str, object]]:
    for outer, inner in itertools.permutations(indices, 2):
        if constants[outer].shape == constants[inner].shape:
            rows = _crossing(constants[outer], constants[inner])
            if rows is None:
                continue
            for slices in (indices, []):
                yield {name: _laid_out(value, rows, name in slices) for name, value in constants.items()}


def on_a_grid(
    build: Callable[[dict[str, object]], Callable[[np.ndarray], float]],
    constants: dict[str, object],
    indices: list[str],
    point: Callable[[], np.ndarray],
) -> Callable[[np.ndarray], float]:
    """`build(constants)`; with the rows as a matrix if that gives the same density at a generic point."""
    long_form = build(constants)
    for layout in _layouts(constants, indices):
        crossed, x = build(layout), point()
        try:
            with np.errstate(all="ignore"):
                expected = long_form(x)
                if np.isfinite(expected) and abs(crossed(x) - expected) <= 1e-12 * (1 + abs(expected)):
                    return crossed
        except (ValueError, IndexError, TypeError, ArithmeticError):
            continue
    return long_form
