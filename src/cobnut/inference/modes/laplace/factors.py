"""The Cholesky factor of the effects' precision: the hierarchy map's sparse kernels, then LAPACK.

Crossed groups fill the last columns in. Those are the tail, and the sparse columns before them the head.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from cobnut.compiler.runtime.kernel import sparse_kernel
from cobnut.target.hierarchy.cholesky import OVERRUN, Pattern
from cobnut.target.hierarchy.ordering import Elimination, eliminate, in_order
from cobnut.target.model_protocol import NotIntegrable

_LEAST_TAIL, _MOST_TAIL = 64, 6000
_LEAST_PIVOT = 1e-14  # as a share of its diagonal entry
_CROWDED = 0.1  # a tail with this share of its entries is all but full once it is factorised


class _Head(Pattern):
    """A pattern whose `starts` end early, so that the later columns are left alone."""

    def _is_full(self, row: int, length: int) -> bool:
        return length >= OVERRUN and length == len(self.row_starts) - 1 - row


def _head_of(pattern: Pattern, n_head: int) -> _Head:
    return _Head(*pattern._replace(starts=pattern.starts[: n_head + 1], n_lone=min(pattern.n_lone, n_head)))


@sparse_kernel
def _take_from_tail(head: _Head, entries: np.ndarray, tail: np.ndarray) -> None:
    """The head's share. Each row of `tail` is a column of the matrix."""
    starts, rows, first = head.starts, head.rows, head.size()
    for j in range(first):
        for p in range(starts[j] + 1, starts[j + 1]):
            if rows[p] >= first:
                column, weight = rows[p] - first, entries[p]
                for q in range(p, starts[j + 1]):
                    tail[column, rows[q] - first] -= weight * entries[q]


@sparse_kernel
def _factorise(head: _Head, entries: np.ndarray, work: np.ndarray) -> int:
    return head.factorise(entries, work)


@sparse_kernel
def _pull_back(
    head: _Head, factor: np.ndarray, adjoints: np.ndarray, of_tail: np.ndarray, work: np.ndarray
) -> None:
    starts, rows, first = head.starts, head.rows, head.size()
    for j in range(first):
        for p in range(starts[j] + 1, starts[j + 1]):
            if rows[p] >= first:
                column, weight, total = rows[p] - first, factor[p], 0.0
                for q in range(p, starts[j + 1]):
                    slope = of_tail[column, rows[q] - first]
                    adjoints[q] -= slope * weight
                    total += slope * factor[q]
                adjoints[p] -= total
    head.pull_back(factor, adjoints, work)


@sparse_kernel
def _solve(head: _Head, factor: np.ndarray, sides: np.ndarray, transposed: bool) -> None:
    for k in range(len(sides)):
        if transposed:
            head.solve_transposed(factor, sides[k])
        else:
            head.solve(factor, sides[k])


def _cut_before_full_columns(found: Elimination) -> tuple[Elimination, int]:
    """The same order, and the size of its head."""
    n = len(found.order)
    n_full = int(np.cumprod(np.diff(found.pattern.starts)[::-1] == np.arange(1, n + 1)).sum())
    return found, n - n_full * (n_full >= _LEAST_TAIL)


def _is_crowded(found: Elimination, n_head: int) -> bool:
    head, n_tail = _head_of(found.pattern, n_head), len(found.order) - n_head
    if found.work < _CROWDED * n_tail**2 / 2:
        return False
    tail = np.zeros((n_tail, n_tail))
    _take_from_tail(head, np.ones(len(head.rows)), tail)
    return bool(np.count_nonzero(tail) > _CROWDED * n_tail**2 / 2)


def _planned(is_first: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> tuple[Elimination, int]:
    """If the effects marked `is_first` tie most others together, a search for an order would not pay."""
    n, n_head = len(is_first), int(is_first.sum())
    plain = None
    if _LEAST_TAIL <= n - n_head <= _MOST_TAIL:
        plain = in_order(np.argsort(~is_first, kind="stable"), rows, columns, n_head)
    if plain and _is_crowded(plain, n_head):
        return plain, n_head
    if found := eliminate(n, rows, columns):
        return _cut_before_full_columns(found)
    if plain is None:
        raise NotIntegrable(f"These {n:,} effects are too widely crossed to integrate out. Use cn.nuts.")
    return plain, n_head


class Structure:
    """Of symmetric matrices with entries at `rows` and `columns`, which may repeat, and are at `places`.

    `is_first` marks the largest set of effects, such as those of the factor with the most levels.
    """

    def __init__(self, is_first: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
        n = len(is_first)
        keys = np.append(np.maximum(rows, columns) * n + np.minimum(rows, columns), np.arange(n) * (n + 1))
        keys, places = np.unique(keys, return_inverse=True)
        self.places, self.diagonal, self.size = places[:-n], places[-n:], len(keys)
        self.rows, self.columns = rows, columns = np.divmod(keys, n)
        elimination, self.n_head = _planned(is_first, rows[rows > columns], columns[rows > columns])
        self.order, self.position = elimination.order, np.argsort(elimination.order)
        self.head, self.n_tail = _head_of(elimination.pattern, self.n_head), n - self.n_head
        self.work = max(elimination.work, self.n_tail**3 // 6)
        low, high = np.sort([self.position[rows], self.position[columns]], axis=0) - self.n_head
        self.in_head = low < 0
        self.head_places = elimination.places(rows[self.in_head], columns[self.in_head])
        self.tail_places = low[~self.in_head], high[~self.in_head]

    def new_work(self) -> np.ndarray:
        return np.zeros(len(self.order) + OVERRUN)

    @property
    def pattern(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the whole factor, by columns: where each starts, and the rows."""
        starts, rows, *_ = self.head
        of_tail = starts[-1] + np.cumsum(np.arange(self.n_tail, 0, -1))
        last = (np.arange(first, len(self.order)) for first in range(self.n_head, len(self.order)))
        return np.concatenate([starts, of_tail]), np.concatenate([rows[: starts[-1]], *last])


def _invert(lower: np.ndarray, out: np.ndarray) -> None:
    """A triangle, by halves. That leaves the work to products, and takes a third less time than LAPACK."""
    if (half := len(lower) // 2) < _LEAST_TAIL:
        out[:] = lapack.dtrtri(lower, lower=True)[0]
        return
    _invert(lower[:half, :half], out[:half, :half])
    _invert(lower[half:, half:], out[half:, half:])
    corner = blas.dtrmm(1.0, out[:half, :half], lower[half:, :half], side=1, lower=True)
    out[half:, :half] = blas.dtrmm(-1.0, out[half:, half:], corner, lower=True, overwrite_b=True)


class Factor:
    """`matrix` has the lower triangle in the structure's places. `ridge` inflates its diagonal."""

    def __init__(self, structure: Structure, matrix: np.ndarray, ridge: float = 0.0) -> None:
        self.structure, self.matrix, head = structure, matrix, structure.head
        diagonal, given = np.abs(matrix[structure.diagonal]), matrix.copy()
        if ridge:
            given[structure.diagonal] = diagonal + ridge * (diagonal + 1e-8 * diagonal.max())
        self.entries, tail = np.zeros(head.starts[-1] + OVERRUN), np.zeros((structure.n_tail,) * 2)
        self.entries[structure.head_places] = given[structure.in_head]
        self.is_definite = not _factorise(head, self.entries, structure.new_work())
        self._tail = tail.T
        if structure.n_tail:
            tail[structure.tail_places] = given[~structure.in_head]
            _take_from_tail(head, self.entries, tail)
            self._tail, failure = lapack.dpotrf(tail.T, lower=True, clean=False, overwrite_a=True)
            least = _LEAST_PIVOT * diagonal[structure.order[structure.n_head :]]
            self.is_definite &= not failure and bool(np.all(np.diag(self._tail) ** 2 > least))

    @cached_property
    def half_log_determinant(self) -> float:
        reciprocals = self.entries[self.structure.head.starts[:-1]]
        return float(np.log(np.diag(self._tail)).sum() - np.log(reciprocals).sum())

    def solve(self, right: np.ndarray) -> np.ndarray:
        """For a vector, or for each row of a matrix."""
        structure, first = self.structure, self.structure.n_head
        sides = np.ascontiguousarray(np.atleast_2d(right).take(structure.order, axis=1))
        _solve(structure.head, self.entries, sides, False)
        if structure.n_tail and len(sides) == 1:
            halfway = blas.dtrsv(self._tail, sides[0, first:], lower=True)
            sides[0, first:] = blas.dtrsv(self._tail, halfway, lower=True, trans=1)
        elif structure.n_tail and len(sides):
            sides[:, first:] = lapack.dpotrs(self._tail, sides[:, first:].T, lower=True)[0].T
        _solve(structure.head, self.entries, sides, True)
        return sides.take(structure.position, axis=1).reshape(right.shape)

    @cached_property
    def slopes(self) -> np.ndarray:
        """Of `half_log_determinant`, in `matrix`: the inverse, with its diagonal halved."""
        structure, adjoints, slopes = self.structure, np.zeros_like(self.entries), np.empty_like(self.matrix)
        diagonal, of_tail = structure.head.starts[:-1], self._tail.T
        adjoints[diagonal] = self.entries[diagonal]
        if structure.n_tail:
            of_tail = np.zeros(self._tail.shape, order="F")
            _invert(self._tail, of_tail)
            of_tail = lapack.dlauum(of_tail, lower=True, overwrite_c=True)[0].T
            of_tail[np.diag_indices(structure.n_tail)] /= 2
        _pull_back(structure.head, self.entries, adjoints, of_tail, structure.new_work())
        slopes[structure.in_head] = adjoints[structure.head_places]
        slopes[~structure.in_head] = of_tail[structure.tail_places]
        return slopes

    def inverse_at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Entries of the inverse. Where the matrix has none, the two effects must be independent."""
        structure, n = self.structure, len(self.structure.order)
        keys, wanted = (
            structure.rows * n + structure.columns,
            np.maximum(rows, columns) * n + np.minimum(rows, columns),
        )
        places = np.searchsorted(keys, wanted)
        return np.where(keys[places] == wanted, self.slopes[places] * (1 + (rows == columns)), 0.0)

    @property
    def lower(self) -> np.ndarray:
        """The entries of the factor itself, in the order of the structure's pattern."""
        entries, diagonal = self.entries[:-OVERRUN].copy(), self.structure.head.starts[:-1]
        entries[diagonal] = 1 / entries[diagonal]
        return np.concatenate([entries, *(self._tail[k:, k] for k in range(len(self._tail)))])

    def times(self, x: np.ndarray) -> np.ndarray:
        """The matrix times a vector."""
        rows, columns, entries = self.structure.rows, self.structure.columns, self.matrix
        below = np.bincount(rows, entries * x[columns], len(x))
        return np.asarray(below + np.bincount(columns, entries * x[rows] * (rows != columns), len(x)))
