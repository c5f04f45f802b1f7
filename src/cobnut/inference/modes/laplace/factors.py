"""The Cholesky factor of the effects' precision: the hierarchy map's sparse kernels, then LAPACK.

Crossed groups fill the last columns in. Those are the tail, and the sparse columns before them the head.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from cobnut.compiler.runtime.kernel import sparse_kernel
from cobnut.target.hierarchy.cholesky import OVERRUN, Pattern
from cobnut.target.hierarchy.ordering import eliminate
from cobnut.target.model_protocol import NotIntegrable

_LEAST_TAIL = 64
_LEAST_PIVOT = 1e-14  # as a share of its diagonal entry


class _Head(Pattern):
    """A pattern whose `starts` end early, so that the later columns are left alone."""

    def _is_full(self, row: int, length: int) -> bool:
        return length >= OVERRUN and length == len(self.row_starts) - 1 - row


@sparse_kernel
def _factorise(head: _Head, starts: np.ndarray, entries: np.ndarray, work: np.ndarray) -> int:
    """The head is factorised, and its share is taken from the tail."""
    n_mended, rows = head.factorise(entries, work), head.rows
    for j in range(head.size()):
        for p in range(starts[j] + 1, starts[j + 1]):
            if rows[p] >= head.size():
                column, weight = starts[rows[p]] - rows[p], entries[p]
                for q in range(p, starts[j + 1]):
                    entries[column + rows[q]] -= weight * entries[q]
    return n_mended


@sparse_kernel
def _pull_back(
    head: _Head, starts: np.ndarray, factor: np.ndarray, adjoints: np.ndarray, work: np.ndarray
) -> None:
    rows = head.rows
    for j in range(head.size()):
        for p in range(starts[j] + 1, starts[j + 1]):
            if rows[p] >= head.size():
                column, weight, total = starts[rows[p]] - rows[p], factor[p], 0.0
                for q in range(p, starts[j + 1]):
                    slope = adjoints[column + rows[q]]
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


class Structure:
    """Of symmetric matrices with entries at `rows` and `columns`, which may repeat, and are at `places`."""

    def __init__(self, n: int, rows: np.ndarray, columns: np.ndarray) -> None:
        keys, which = np.unique(
            np.maximum(rows, columns) * n + np.minimum(rows, columns), return_inverse=True
        )
        rows, columns = np.divmod(keys, n)
        elimination = eliminate(n, rows[rows > columns], columns[rows > columns])
        if elimination is None:
            raise NotIntegrable(f"These {n:,} effects are too widely crossed to integrate out. Use cn.nuts.")
        self.order, self.pattern = elimination
        self.places = elimination.places(rows, columns)[which]
        starts = self.pattern.starts
        self.diagonal, self.size = starts[:-1], len(self.pattern.rows) + OVERRUN
        self.work, self.position = elimination.work, np.argsort(self.order)
        n_full = int(np.cumprod(np.diff(starts)[::-1] == np.arange(1, n + 1)).sum())
        self.n_tail = n_full if n_full >= _LEAST_TAIL else 0
        self.n_head = n - self.n_tail
        self.tail = slice(starts[self.n_head], starts[n])
        head = _Head(starts[: self.n_head + 1], *self.pattern[1:])
        self.factorise, self.pull_back = _factorise.bind(head, starts), _pull_back.bind(head, starts)
        self.solve = _solve.bind(head)

    def new_work(self) -> np.ndarray:
        return np.zeros(len(self.order) + OVERRUN)


class Factor:
    """`matrix` has the lower triangle in the structure's places. `ridge` inflates its diagonal."""

    def __init__(self, structure: Structure, matrix: np.ndarray, ridge: float = 0.0) -> None:
        self.structure, self.matrix, self.entries = structure, matrix, matrix.copy()
        diagonal = np.abs(matrix[structure.diagonal])
        if ridge:
            self.entries[structure.diagonal] = diagonal + ridge * (diagonal + 1e-8 * diagonal.max())
        self.is_definite = not structure.factorise(self.entries, structure.new_work())
        if structure.n_tail:
            rest = lapack.dtpttr(structure.n_tail, self.entries[structure.tail], uplo="L")[0]
            self._tail, failure = lapack.dpotrf(rest, lower=True, clean=False, overwrite_a=True)
            pivots = np.diag(self._tail)
            self.is_definite &= not failure and all(pivots**2 > _LEAST_PIVOT * diagonal[structure.n_head :])
            self.entries[structure.diagonal[structure.n_head :]] = 1 / pivots

    @cached_property
    def half_log_determinant(self) -> float:
        return float(-np.log(self.entries[self.structure.diagonal]).sum())

    def solve(self, right: np.ndarray) -> np.ndarray:
        """For a vector, or for each row of a matrix."""
        structure, first = self.structure, self.structure.n_head
        sides = np.ascontiguousarray(np.atleast_2d(right).take(structure.order, axis=1))
        structure.solve(self.entries, sides, False)
        if structure.n_tail and len(sides):
            sides[:, first:] = lapack.dpotrs(self._tail, sides[:, first:].T, lower=True)[0].T
        structure.solve(self.entries, sides, True)
        return sides.take(structure.position, axis=1).reshape(right.shape)

    @cached_property
    def slopes(self) -> np.ndarray:
        """Of `half_log_determinant`, in `matrix`: the inverse, with its diagonal halved."""
        structure, adjoints = self.structure, np.zeros_like(self.entries)
        of_head, of_tail = np.split(structure.diagonal, [structure.n_head])
        adjoints[of_head] = self.entries[of_head]
        if structure.n_tail:
            adjoints[structure.tail] = lapack.dtrttp(lapack.dpotri(self._tail, lower=True)[0], uplo="L")[0]
            adjoints[of_tail] /= 2
        structure.pull_back(self.entries, adjoints, structure.new_work())
        return adjoints

    @property
    def variances(self) -> np.ndarray:
        """The diagonal of the inverse."""
        return np.asarray(2 * self.slopes[self.structure.diagonal][self.structure.position])

    @property
    def lower(self) -> np.ndarray:
        """The entries of the factor itself, in the pattern's order."""
        entries = self.entries[:-OVERRUN].copy()
        entries[self.structure.diagonal] = 1 / entries[self.structure.diagonal]
        if self.structure.n_tail:
            entries[self.structure.tail] = lapack.dtrttp(self._tail, uplo="L")[0]
        return entries

    def times(self, x: np.ndarray) -> np.ndarray:
        """The matrix times a vector."""
        order, (starts, rows, *_) = self.structure.order, self.structure.pattern
        rows, columns, entries = order[rows], np.repeat(order, np.diff(starts)), self.matrix[:-OVERRUN]
        below = np.bincount(rows, entries * x[columns], len(x))
        return np.asarray(below + np.bincount(columns, entries * x[rows] * (rows != columns), len(x)))
