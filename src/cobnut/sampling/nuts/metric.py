"""The metric as a change of coordinates, x = scale * (F y), with F symmetric.

Momenta live in the coordinates y, where the mass matrix is the identity. So diagonal, low-rank and
dense metrics share one integrator and one U-turn test, and differ only in how F is applied.
"""

from typing import NamedTuple

import numpy as np


class Metric(NamedTuple):
    """With rank r, F = I + Σ gains[j] rows[j] rows[j]ᵀ over j < r. At full rank `rows` is F itself."""

    scale: np.ndarray
    rows: np.ndarray
    gains: np.ndarray
    rank: np.ndarray  # one integer

    def mix(self, vector: np.ndarray, out: np.ndarray) -> None:
        """out = F vector."""
        dim = len(self.scale)
        if self.rank[0] == dim:
            for j in range(dim):
                out[j] = _dot(self.rows[j], vector, dim)
        else:
            for i in range(dim):
                out[i] = vector[i]
            for j in range(self.rank[0]):
                along = self.gains[j] * _dot(self.rows[j], vector, dim)
                for i in range(dim):
                    out[i] += along * self.rows[j, i]

    def assign(self, scale: np.ndarray, directions: np.ndarray, variances: np.ndarray) -> None:
        """Take the given variances along orthonormal `directions` (rows) of x / scale, and 1 elsewhere."""
        dim, rank = len(scale), len(variances)
        gains = np.sqrt(variances) - 1
        self.scale[:] = scale
        # A direction is read twice in `mix`, so from half the full rank a matrix is less work.
        if 2 * rank >= dim and len(self.rows) == dim:
            self.rows[:] = np.eye(dim) + (directions.T * gains) @ directions
            self.rank[0] = dim
        else:
            self.rows[:rank], self.gains[:rank], self.rank[0] = directions, gains, rank

    def inverse_mass_diagonal(self) -> np.ndarray:
        rank = self.rank[0]
        if rank == len(self.scale):
            return np.asarray(self.scale**2 * np.sum(self.rows**2, axis=0))
        gains = self.gains[:rank]
        return np.asarray(self.scale**2 * (1 + (gains * (gains + 2)) @ self.rows[:rank] ** 2))


def unit_metric(dim: int, max_rank: int = 0) -> Metric:
    return Metric(np.ones(dim), np.zeros((max_rank, dim)), np.zeros(max_rank), np.zeros(1, dtype=np.int64))


def _dot(a: np.ndarray, b: np.ndarray, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += a[i] * b[i]
    return total
