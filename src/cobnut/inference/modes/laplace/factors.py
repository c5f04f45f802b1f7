"""The Cholesky factor of the effects' precision, on the hierarchy map's sparse kernels."""

from functools import cached_property

import numpy as np

from cobnut.compiler.runtime.kernel import sparse_kernel
from cobnut.target.hierarchy.cholesky import OVERRUN, Pattern
from cobnut.target.hierarchy.ordering import eliminate
from cobnut.target.model_protocol import NotIntegrable


@sparse_kernel
def _factorise(pattern: Pattern, entries: np.ndarray, work: np.ndarray) -> int:
    return pattern.factorise(entries, work)


@sparse_kernel
def _solve(pattern: Pattern, factor: np.ndarray, x: np.ndarray) -> None:
    pattern.solve(factor, x)
    pattern.solve_transposed(factor, x)


@sparse_kernel
def _pull_back(pattern: Pattern, factor: np.ndarray, adjoints: np.ndarray, work: np.ndarray) -> None:
    pattern.pull_back(factor, adjoints, work)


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
        self.diagonal, self.size = self.pattern.starts[:-1], len(self.pattern.rows) + OVERRUN
        self.work = elimination.work
        self.spare = np.zeros(n + OVERRUN)
        self.factorise, self.solve, self.pull_back = (
            step.bind(self.pattern) for step in (_factorise, _solve, _pull_back)
        )


class Factor:
    """`matrix` has the lower triangle in the structure's places. `ridge` inflates its diagonal."""

    def __init__(self, structure: Structure, matrix: np.ndarray, ridge: float = 0.0) -> None:
        self.structure, self.matrix, self.entries = structure, matrix, matrix.copy()
        if ridge:
            diagonal = np.abs(matrix[structure.diagonal])
            self.entries[structure.diagonal] = diagonal + ridge * (diagonal + 1e-8 * diagonal.max())
        structure.spare[:] = 0.0
        self.is_definite = not structure.factorise(self.entries, structure.spare)

    @cached_property
    def half_log_determinant(self) -> float:
        return float(-np.log(self.entries[self.structure.diagonal]).sum())

    def solve(self, right: np.ndarray) -> np.ndarray:
        order, solution = self.structure.order, np.empty_like(right)
        self.structure.solve(self.entries, ordered := right[order])
        solution[order] = ordered
        return solution

    @cached_property
    def slopes(self) -> np.ndarray:
        """Of `half_log_determinant`, in `matrix`: the inverse, with its diagonal halved."""
        structure, adjoints = self.structure, np.zeros_like(self.entries)
        adjoints[structure.diagonal] = self.entries[structure.diagonal]
        structure.pull_back(self.entries, adjoints, structure.spare)
        return adjoints

    @property
    def variances(self) -> np.ndarray:
        """The diagonal of the inverse."""
        return np.asarray(2 * self.slopes[self.structure.diagonal][np.argsort(self.structure.order)])

    @property
    def lower(self) -> np.ndarray:
        """The entries of the factor itself, in the pattern's order."""
        entries = self.entries[:-OVERRUN].copy()
        entries[self.structure.diagonal] = 1 / entries[self.structure.diagonal]
        return entries

    def times(self, x: np.ndarray) -> np.ndarray:
        """The matrix times a vector."""
        order, (starts, rows, *_) = self.structure.order, self.structure.pattern
        rows, columns, entries = order[rows], np.repeat(order, np.diff(starts)), self.matrix[:-OVERRUN]
        below = np.bincount(rows, entries * x[columns], len(x))
        return np.asarray(below + np.bincount(columns, entries * x[rows] * (rows != columns), len(x)))
