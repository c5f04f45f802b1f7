"""The order in which to eliminate a sparse symmetric matrix, and the pattern that its factor then has."""

from typing import NamedTuple

import numpy as np

from cobnut.compiler.runtime.kernel import sparse_kernel
from cobnut.target.hierarchy.cholesky import Pattern

MOST_ENTRIES = 2_000_000
_SMALL_WORK = 50_000  # multiplications, which it would take longer to import SciPy's ordering than to save
_LITTLE_FILL = 1.3
_FEWEST_PADDED = 8


class Elimination(NamedTuple):
    order: np.ndarray
    pattern: Pattern

    @property
    def work(self) -> int:
        """The multiplications in one factorisation."""
        return int((self.pattern.row_stops - self.pattern.row_entries).sum())

    def places(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Where the factor has these entries of the matrix."""
        n, starts = len(self.order), self.pattern.starts
        rows, columns = _lower(self.order, rows, columns)
        keys = np.repeat(np.arange(n), np.diff(starts)) * n + self.pattern.rows
        return np.asarray(np.searchsorted(keys, columns * n + rows))


def eliminate(n: int, rows: np.ndarray, columns: np.ndarray) -> Elimination | None:
    """For a matrix with these distinct entries below its diagonal. None if the factor would be too large.

    Nested groups fill nothing in when they are taken smallest first, so that order is tried first.
    """
    degrees = np.bincount(np.concatenate([rows, columns]), minlength=n)
    best = in_order(np.argsort(degrees, kind="stable"), rows, columns)
    if best is None or (best.work > _SMALL_WORK and len(best.pattern.rows) > _LITTLE_FILL * (n + len(rows))):
        other = in_order(_minimum_degree(degrees, rows, columns), rows, columns)
        best = other if best is None or (other and other.work < best.work) else best
    return best and (_padded(best) or best)


def _minimum_degree(degrees: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """SuperLU's ordering. SciPy gives it only with a factor, so the cheapest incomplete one is asked for."""
    from scipy.sparse import csc_array
    from scipy.sparse.linalg import spilu

    n = len(degrees)
    is_dense = degrees > 10 * np.sqrt(n)  # these would make the search slow, and belong at the end
    kept, diagonal = ~is_dense[rows] & ~is_dense[columns], np.arange(n)
    index = np.concatenate([rows[kept], diagonal]), np.concatenate([columns[kept], diagonal])
    matrix = csc_array((np.where(index[0] == index[1], float(n), 1.0), index), shape=(n, n))
    factor = spilu(matrix, 1.0, 1.0, permc_spec="MMD_AT_PLUS_A", options={"SymmetricMode": True})
    return np.asarray(np.argsort(factor.perm_c + n * is_dense))


def _lower(order: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    position = np.argsort(order)
    return np.maximum(position[rows], position[columns]), np.minimum(position[rows], position[columns])


@sparse_kernel
def _fill(
    starts: np.ndarray, columns: np.ndarray, n_columns: int, filled_starts: np.ndarray, filled: np.ndarray
) -> bool:
    """Each row of the factor is what its row of the matrix reaches in the elimination tree."""
    n = len(starts) - 1
    parent, seen_by, count = np.full(n, -1), np.arange(n), 0
    for i in range(n):
        for q in range(starts[i], starts[i + 1]):
            j = columns[q]
            while j < n_columns and seen_by[j] != i:
                if count == len(filled):
                    return False
                seen_by[j], filled[count], count = i, j, count + 1
                parent[j] = i if parent[j] < 0 else parent[j]
                j = parent[j]
        filled_starts[i + 1] = count
    return True


def in_order(
    order: np.ndarray, rows: np.ndarray, columns: np.ndarray, n_columns: int | None = None
) -> Elimination | None:
    """With `n_columns`, the later columns are left with just their diagonal."""
    n, (rows, columns) = len(order), _lower(order, rows, columns)
    by_row = np.argsort(rows, kind="stable")
    row_starts, filled = np.zeros(n + 1, np.int64), np.empty(min(n * n // 2, MOST_ENTRIES), np.int64)
    starts = np.searchsorted(rows[by_row], np.arange(n + 1))
    if not _fill(starts, columns[by_row], n if n_columns is None else n_columns, row_starts, filled):
        return None
    rows, columns = np.repeat(np.arange(n), np.diff(row_starts)), filled[: row_starts[n]]
    columns = np.sort(rows * n + columns) % n
    by_column = np.argsort(np.concatenate([np.arange(n), columns]), kind="stable")
    starts = np.concatenate([[0], np.cumsum(np.bincount(columns, minlength=n) + 1)])
    places = np.empty_like(by_column)
    places[by_column] = np.arange(len(by_column))
    all_rows = np.concatenate([np.arange(n), rows])[by_column]
    n_lone = int(columns.min(initial=n))
    return Elimination(order, Pattern(starts, all_rows, row_starts, places[n:], starts[columns + 1], n_lone))


def _padded(sparse: Elimination) -> Elimination | None:
    """Columns that are half full are filled up, since consecutive rows run in vector lanes."""
    (starts, rows, *_), order = sparse.pattern, sparse.order
    n, counts = len(order), np.diff(starts) - 1
    spans = n - rows[np.minimum(starts[:-1] + 1, len(rows) - 1)]
    chosen = np.flatnonzero((counts >= _FEWEST_PADDED) & (2 * counts >= spans) & (counts < spans))
    if not len(chosen):
        return None
    rows = np.concatenate([rows, *(np.arange(n - span, n) for span in spans[chosen])])
    columns = np.concatenate([np.repeat(np.arange(n), counts + 1), np.repeat(chosen, spans[chosen])])
    return in_order(order, order[rows], order[columns])
