"""The metric as a change of coordinates, x = scale * (F y).

Momenta live in the coordinates y, where the mass matrix is the identity. So diagonal, low-rank and
dense metrics share one integrator and one U-turn test, and differ only in how F is applied.
"""

from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

ROWS_AT_ONCE = 4
Count = TypeVar("Count", int, NDArray[np.int64])


class Metric(NamedTuple):
    """With rank r, F = I + Σ gains[j] rows[j] rows[j]ᵀ over j < r. At full rank `rows` is F itself."""

    scale: np.ndarray
    rows: np.ndarray
    gains: np.ndarray
    rank: np.ndarray  # one integer

    def apply(self, vector: np.ndarray, out: np.ndarray) -> None:
        """out = F vector. Rows go four at a time to save loads and stores, so `out` must be padded."""
        dim, rows = len(self.scale), self.rows
        rank = min(self.rank[0], len(rows))
        if rank == dim:
            for j in range(0, dim, ROWS_AT_ONCE):
                out[j], out[j + 1], out[j + 2], out[j + 3] = _dots(rows, j, vector, dim)
        else:
            for i in range(dim):
                out[i] = vector[i]
            for j in range(0, rank, ROWS_AT_ONCE):
                a, b, c, d = (self.gains[j + k] * dot for k, dot in enumerate(_dots(rows, j, vector, dim)))
                for i in range(dim):
                    out[i] += a * rows[j, i] + b * rows[j + 1, i] + c * rows[j + 2, i] + d * rows[j + 3, i]

    def apply_transpose(self, vector: np.ndarray, out: np.ndarray) -> None:
        """out = Fᵀ vector, which takes a gradient to the coordinates y. This F is symmetric."""
        self.apply(vector, out)

    def times_covariance(self, vector: np.ndarray, out: np.ndarray) -> None:
        """out = the inverse of the mass matrix, times the vector."""
        dim = len(self.scale)
        halfway, whole = np.empty(padded(dim)), np.empty(padded(dim))
        self.apply_transpose(self.scale * vector, halfway)
        self.apply(halfway, whole)
        out[:] = self.scale * whole[:dim]

    def assign(self, scale: np.ndarray, directions: np.ndarray, variances: np.ndarray) -> None:
        """Take the given variances along orthonormal `directions` (rows) of x / scale, and 1 elsewhere."""
        dim, rank = len(scale), len(variances)
        gains = np.sqrt(variances) - 1
        self.scale[:] = scale
        self.gains[:] = 0
        # A direction is read twice in `apply`, so from half the full rank a matrix is less work.
        if 2 * rank >= dim and len(self.rows) >= dim:
            self.rows[:dim] = np.eye(dim) + (directions.T * gains) @ directions
            self.rank[0] = dim
        else:
            self.rows[:rank], self.gains[:rank], self.rank[0] = directions, gains, rank

    def cholesky(self) -> np.ndarray:
        """The lower factor of the inverse of the mass matrix."""
        dim, rank = len(self.scale), self.rank[0]
        rows = self.rows[:rank]
        mixing = rows if rank == dim else np.eye(dim) + (rows.T * self.gains[:rank]) @ rows
        upper = np.linalg.qr(mixing).R
        return np.asarray(self.scale[:, None] * upper.T * np.sign(np.diag(upper)))

    def inverse_mass_diagonal(self) -> np.ndarray:
        rank = self.rank[0]
        if rank == len(self.scale):
            return np.asarray(self.scale**2 * np.sum(self.rows**2, axis=0))
        gains = self.gains[:rank]
        return np.asarray(self.scale**2 * (1 + (gains * (gains + 2)) @ self.rows[:rank] ** 2))


def unit_metric(dim: int, max_rank: int = 0) -> Metric:
    n_rows = padded(max_rank)
    return Metric(np.ones(dim), np.zeros((n_rows, dim)), np.zeros(n_rows), np.zeros(1, dtype=np.int64))


def padded(n: Count) -> Count:
    return (n + ROWS_AT_ONCE - 1) // ROWS_AT_ONCE * ROWS_AT_ONCE


def _dots(rows: np.ndarray, first: int, vector: np.ndarray, dim: int) -> tuple[float, float, float, float]:
    a = b = c = d = 0.0
    for i in range(dim):
        a += rows[first, i] * vector[i]
        b += rows[first + 1, i] * vector[i]
        c += rows[first + 2, i] * vector[i]
        d += rows[first + 3, i] * vector[i]
    return a, b, c, d
