"""A sparse Cholesky factor with a fixed pattern, its solves and their derivatives, in the compiled subset."""

from typing import NamedTuple

import numpy as np

# A pivot below this share of its diagonal entry is rounding error, or the matrix is not positive definite.
_LEAST_PIVOT = 1e-14
# The end of a column that has every row runs in whole vector registers, since partial stores are slow. So
# arrays of entries, and `work`, must have this many elements to spare.
OVERRUN = 8


class Pattern(NamedTuple):
    """Of a lower factor, by columns. Each begins with its diagonal, where the factor keeps the reciprocal."""

    starts: np.ndarray
    rows: np.ndarray
    # The same by rows, without the diagonal: where each entry is, and where its column ends.
    row_starts: np.ndarray
    row_entries: np.ndarray
    row_stops: np.ndarray
    n_lone: int  # the first columns, which have only their diagonal, and so run in vector lanes

    def size(self) -> int:
        return len(self.starts) - 1

    def _is_full(self, row: int, length: int) -> bool:
        return length >= OVERRUN and length == self.size() - row

    def factorise(self, entries: np.ndarray, work: np.ndarray) -> int:
        """In place. Pivots that are not safely positive are made so, and counted."""
        rows, n_mended = self.rows, 0
        for j in range(self.n_lone):
            n_mended += not 0 < entries[j] < np.inf
            entries[j] = 1.0 / np.sqrt(abs(entries[j]))
        for j in range(self.n_lone, self.size()):
            first, end = self.starts[j], self.starts[j + 1]
            for q in range(first, end):
                work[rows[q]] = entries[q]
            for r in range(self.row_starts[j], self.row_starts[j + 1]):
                at, stop = self.row_entries[r], self.row_stops[r]
                weight = entries[at]
                if self._is_full(j, stop - at):
                    for k in range((stop - at + OVERRUN - 1) & -OVERRUN):
                        work[j + k] -= weight * entries[at + k]
                else:
                    for q in range(at, stop):
                        work[rows[q]] -= weight * entries[q]
            least = _LEAST_PIVOT * abs(entries[first])
            n_mended += not work[j] > least
            entries[first] = reciprocal = 1.0 / np.sqrt(max(abs(work[j]), least))
            for q in range(first + 1, end):
                entries[q] = reciprocal * work[rows[q]]
        return n_mended

    def log_determinant(self, factor: np.ndarray, work: np.ndarray) -> float:
        total = 0.0
        for j in range(self.n_lone):
            work[j] = factor[j]
        for j in range(self.n_lone, self.size()):
            work[j] = factor[self.starts[j]]
        for j in range(self.size()):
            total -= np.log(work[j])
        return total

    def pull_back(self, factor: np.ndarray, adjoints: np.ndarray, work: np.ndarray) -> None:
        """Turn the slopes in the factor's entries into those in its matrix's lower triangle, in place."""
        rows = self.rows
        for k in range(OVERRUN):
            work[self.size() + k] = 0.0
        for j in range(self.n_lone):
            adjoints[j] *= 0.5 * factor[j]
        for j in range(self.size() - 1, self.n_lone - 1, -1):
            first, end = self.starts[j], self.starts[j + 1]
            reciprocal, total = factor[first], adjoints[first]
            for q in range(first + 1, end):
                adjoints[q] = work[rows[q]] = slope = reciprocal * adjoints[q]
                total -= slope * factor[q]
            adjoints[first] = work[j] = 0.5 * reciprocal * total
            for r in range(self.row_starts[j], self.row_starts[j + 1]):
                at, stop = self.row_entries[r], self.row_stops[r]
                weight, total = factor[at], 0.0
                if self._is_full(j, stop - at):
                    for k in range((stop - at + OVERRUN - 1) & -OVERRUN):
                        adjoints[at + k] -= weight * work[j + k]
                        total += work[j + k] * factor[at + k]
                else:
                    for q in range(at, stop):
                        slope = work[rows[q]]
                        adjoints[q] -= weight * slope
                        total += slope * factor[q]
                adjoints[at] -= total

    def _scale_lone(self, factor: np.ndarray, x: np.ndarray) -> None:
        for j in range(self.n_lone):
            x[j] *= factor[j]

    def subtract_diagonal(self, adjoints: np.ndarray, factor: np.ndarray) -> None:
        """That is the slope of minus the log determinant."""
        for j in range(self.n_lone):
            adjoints[j] -= factor[j]
        for j in range(self.n_lone, self.size()):
            adjoints[self.starts[j]] -= factor[self.starts[j]]

    def solve(self, factor: np.ndarray, x: np.ndarray) -> None:
        """x becomes L⁻¹ x."""
        self._scale_lone(factor, x)
        for j in range(self.n_lone, self.size()):
            x[j] = solved = x[j] * factor[self.starts[j]]
            for q in range(self.starts[j] + 1, self.starts[j + 1]):
                x[self.rows[q]] -= solved * factor[q]

    def solve_transposed(self, factor: np.ndarray, x: np.ndarray) -> None:
        """x becomes L⁻ᵀ x."""
        self._scale_lone(factor, x)
        for j in range(self.size() - 1, self.n_lone - 1, -1):
            total = x[j]
            for q in range(self.starts[j + 1] - 1, self.starts[j], -1):  # the latest result comes last
                total -= factor[q] * x[self.rows[q]]
            x[j] = total * factor[self.starts[j]]

    def multiply_transposed(self, factor: np.ndarray, x: np.ndarray) -> None:
        """x becomes Lᵀ x."""
        for j in range(self.size()):
            total = x[j] / factor[self.starts[j]]
            for q in range(self.starts[j] + 1, self.starts[j + 1]):
                total += factor[q] * x[self.rows[q]]
            x[j] = total

    def subtract_outer(self, adjoints: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
        """Take the product of a column and a row from the entries that the pattern has."""
        for j in range(self.n_lone):
            adjoints[j] -= right[j] * left[j]
        for j in range(self.n_lone, self.size()):
            weight = right[j]
            for q in range(self.starts[j], self.starts[j + 1]):
                adjoints[q] -= weight * left[self.rows[q]]
