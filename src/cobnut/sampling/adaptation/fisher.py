"""The metric of least Fisher divergence from the posterior (Seyboldt, Carlson and Carpenter, 2026).

For draws x with gradients g it is the Σ with Σ Cov(g) Σ = Cov(x). On a normal posterior that is the
covariance exactly, from any dim + 1 points in general position, however poorly they have mixed.

Σ is fitted as a scale for each coordinate, and then variances along a few orthogonal directions. How
many directions are kept decides whether the metric is diagonal, low-rank or dense.
"""

import math
from typing import NamedTuple

import numpy as np

_RIDGE = 1e-5
# Directions are fitted without the oldest third of the rows, and their variances to all. So one that
# fits noise alone comes out with a variance near 1, and is dropped.
_HELD_OUT = 1 / 3
# A diagonal metric is the safer one, so another must promise to be this much faster.
_MARGIN = 1.2
# Up to this many coordinates, the largest autocorrelation is taken at face value.
_FEW = 200


class Costs(NamedTuple):
    """Operation counts, in the units of `Program.cost`. No clock is read, so that runs repeat."""

    gradient: float
    dim: int

    def leapfrog(self, rank: np.ndarray | int) -> np.ndarray:
        mixing = np.minimum(4 * self.dim * rank, 2 * self.dim**2)
        return np.asarray(self.gradient + 200 + 30 * self.dim + mixing)

    def affordable_rows(self, budget: float) -> int:
        """How many rows `principal_axes` can take. Its work is cubic in the size of their span."""
        size = min((budget / 30) ** (1 / 3), (budget / (4 * self.dim)) ** (1 / 2))
        return max(int(size / 2), 32) if size < self.dim else 10**9


class Estimate(NamedTuple):
    scale: np.ndarray
    directions: np.ndarray
    variances: np.ndarray
    # 0 if the metric makes the posterior a standard normal; 1 if gradients say nothing about positions.
    misfit: float
    # Of the slowest coordinate or direction, from one draw to the next.
    autocorrelation: float


def estimate(positions: np.ndarray, gradients: np.ndarray, costs: Costs, budget: float) -> Estimate | None:
    """The metric that promises the cheapest draws, from consecutive rows. None if they say too little."""
    n = len(positions)
    x, g = _centred(positions), _centred(gradients)
    scale = (_squares(x) / _squares(g)) ** 0.25
    if not np.isfinite(np.log(scale)).any():
        return None
    # A coordinate whose gradient never changed, as in a linear tail, is scaled by its draws alone.
    scale = np.where(np.isfinite(np.log(scale)), scale, np.sqrt(_squares(x) / n))
    if not np.isfinite(np.log(scale)).all():
        return None
    x, g = x / scale, g * scale

    first = int(n * _HELD_OUT)
    rows = slice(first, None, math.ceil((n - first) / costs.affordable_rows(budget)))
    try:
        directions = principal_axes(_centred(x[rows]), _centred(g[rows]))
    except np.linalg.LinAlgError:
        return None
    along_x, along_g = x @ directions.T, g @ directions.T
    fisher, variances = _variances(along_x, along_g)
    level = np.sort(variances)[len(variances) // 2]
    kept = _worth_keeping(variances / level, costs)

    directions, along_x, along_g = directions[kept], along_x[:, kept], along_g[:, kept]
    stretch = np.sqrt(fisher[kept] / level)
    white_x = x + (along_x * (1 / stretch - 1)) @ directions
    white_g = (g + (along_g * (stretch - 1)) @ directions) * level
    misfit = 1 + 2 * np.vdot(white_x, white_g) / (np.vdot(white_x, white_x) + np.vdot(white_g, white_g))
    if not np.isfinite(misfit):
        return None
    slowest = _autocorrelation(np.concatenate([x, along_x], axis=1))
    return Estimate(scale * math.sqrt(level), directions, variances[kept] / level, float(misfit), slowest)


def principal_axes(positions: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """Σ's eigenvectors, as rows. With few draws, only those in the span of the draws and gradients."""
    n, dim = positions.shape
    span = None
    if 2 * n < dim:
        span, triangle = np.linalg.qr(np.concatenate([positions, gradients]).T)
        positions, gradients = triangle.T[:n], triangle.T[n:]
    # With Cov(g) = L Lᵀ, Σ = L⁻ᵀ (Lᵀ Cov(x) L)^½ L⁻¹.
    lower = np.linalg.cholesky(_scatter(gradients))
    squares, rotation = np.linalg.eigh(lower.T @ _scatter(positions) @ lower)
    root = np.linalg.solve(lower.T, rotation) * np.maximum(squares, _RIDGE**2) ** 0.25
    directions = np.linalg.eigh(root @ root.T)[1]
    return np.asarray(directions.T if span is None else (span @ directions).T)


def _variances(x: np.ndarray, g: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per column, the variance of least Fisher divergence, and the one to sample with.

    Along a curved ridge Fisher's is less than that of the draws, which then mix slowly. Dividing it
    by the correlation of x and -g gives the draws' variance, and on a normal changes nothing.
    """
    squares_x, squares_g = _squares(x) + _RIDGE, _squares(g) + _RIDGE
    correlation = -np.einsum("ij,ij->j", x, g) / np.sqrt(squares_x * squares_g)
    fisher = np.sqrt(squares_x / squares_g)
    return fisher, fisher / np.maximum(correlation, min(2 / math.sqrt(len(x)), 1))


def _worth_keeping(variances: np.ndarray, costs: Costs) -> np.ndarray:
    """The directions for which fewer leapfrog steps repay dearer ones.

    A trajectory must cross the widest direction left, in steps that the narrow ones allow. That takes
    σ_max (Σ σ⁻⁴)^¼ of them (Langmore et al., 2019).
    """
    order = np.argsort(-np.abs(np.log(variances)))
    # Entry k describes what is left when all but the k mildest directions are kept.
    left = np.concatenate([[1.0], variances[order[::-1]]])
    steps = np.sqrt(np.maximum.accumulate(left)) * (costs.dim + np.cumsum(left**-2 - 1)) ** 0.25
    work = steps[::-1] * costs.leapfrog(np.arange(len(left)))
    work[0] /= _MARGIN
    return order[: work.argmin()]


def _autocorrelation(columns: np.ndarray) -> float:
    n, count = columns.shape
    largest = np.max(np.einsum("ij,ij->j", columns[1:], columns[:-1]) / _squares(columns))
    # The largest of very many estimates is large by chance alone.
    chance = math.sqrt(2 * math.log(max(count, _FEW)) / n) - math.sqrt(2 * math.log(_FEW) / n)
    return float(max(largest - chance, 0))


def _centred(rows: np.ndarray) -> np.ndarray:
    # The first row goes first, so that a constant column becomes exactly zero.
    rows = rows - rows[0]
    return np.asarray(rows - np.add.reduce(rows) / len(rows))


def _squares(columns: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("ij,ij->j", columns, columns))


def _scatter(rows: np.ndarray) -> np.ndarray:
    scatter = rows.T @ rows
    scatter.flat[:: len(scatter) + 1] += max(_RIDGE, 1e-13 * scatter.trace())
    return np.asarray(scatter)
