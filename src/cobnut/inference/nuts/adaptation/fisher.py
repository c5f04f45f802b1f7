"""The metric of least Fisher divergence from the posterior (Seyboldt, Carlson and Carpenter, 2026).

For draws x with gradients g it is the Σ with Σ Cov(g) Σ = Cov(x). On a normal posterior that is the
covariance exactly, from any dim + 1 points in general position, however poorly they have mixed.

Σ is fitted as a scale for each coordinate, and then variances along a few orthogonal directions. How
many directions are kept decides whether the metric is diagonal, low-rank or dense.
"""

import math
from typing import NamedTuple

import numpy as np

from cobnut.inference.nuts.metric import padded

_RIDGE = 1e-5
# Directions are fitted without the oldest third of the rows, and their variances to all. So one that
# fits noise alone comes out with a variance near 1, and is dropped.
_HELD_OUT = 1 / 3
# With this many dimensions for each draw, variances are fitted to the held-out rows alone.
_SPARSE = 3
# A diagonal metric is the safer one, so another must promise to be this much faster.
_MARGIN = 1.2
# Variances are shrunk towards 1, on the log scale, by this times the bend, and at most by half.
_DISTRUST = 1.5
# Up to this many coordinates, the largest autocorrelation is taken at face value.
_FEW = 200
# If correlations account for less misfit than this, the search for directions gets a share of its budget.
_LITTLE_TO_GAIN, _LITTLE_BUDGET = 0.04, 0.15
_ROWS_FOR_BEND = 40
# Up to this many coordinates, all correlations can be fitted, and the bend is simply the misfit.
_ALWAYS_DENSE = 30
# Among many coordinates, one stands out if it is this much wider for its scale than nine in ten are.
_SLIGHT_BEND, _STANDS_OUT = 0.02, 1.25
# That is heeded only once the chain has settled, and if correlations cannot be what makes it wide.
_SETTLED, _SLIGHT_CORRELATION = 90, 0.1
_NORMAL_DECILES = 2.56  # from the first to the last


class Costs(NamedTuple):
    """Operation counts, in the units of `Program.cost`. No clock is read, so that runs repeat."""

    gradient: float
    dim: int

    def leapfrog(self, rank: np.ndarray | int) -> np.ndarray:
        # Each number of a metric is loaded for one use, which makes it twice as dear as a gradient's.
        mixing = 2 * np.minimum(4 * self.dim * padded(np.asarray(rank)), 2 * self.dim**2)
        return np.asarray(self.gradient + 1000 + 25 * self.dim + mixing)

    def affordable_rows(self, budget: float) -> int:
        """How many rows `principal_axes` can take. Its work is cubic in the size of their span."""
        size = min((budget / 30) ** (1 / 3), (budget / (4 * self.dim)) ** (1 / 2))
        # A fit in all dimensions can be exact, which is worth going over the budget for.
        return max(int(size / 2), 32) if 1.6 * size < self.dim else 10**9


class FittedMetric(NamedTuple):
    scale: np.ndarray
    directions: np.ndarray
    variances: np.ndarray
    # 0 if the metric makes the posterior a standard normal; 1 if gradients say nothing about positions.
    misfit: float
    # The part of the misfit that no metric could remove: 0 for any normal posterior.
    bend: float
    # Of the slowest coordinate or direction, from one draw to the next.
    autocorrelation: float
    # The draws of that one.
    slowest: np.ndarray


def estimate(pairs: np.ndarray, costs: Costs, budget: float) -> FittedMetric | None:
    """The metric that promises the cheapest draws, or None if `pairs` says too little.

    `pairs` holds consecutive draws and then their gradients, (2, n, dim). `budget` is the number of
    operations that the fit may take.
    """
    n = pairs.shape[1]
    pairs = _centred(pairs)
    squares = _squares(pairs)
    # A coordinate whose gradient never changed, as in a linear tail, is scaled by its draws alone.
    scale = np.sqrt(np.where(squares[1] > 0, np.sqrt(squares[0] / squares[1]), squares[0] / n))
    if not math.isfinite(np.log(scale).sum()):
        return None
    pairs[0] /= scale
    pairs[1] *= scale
    crossed, total_x, total_g = (np.vdot(pairs[i], pairs[j]) for i, j in ((0, 1), (0, 0), (1, 1)))

    is_sparse, bend = _SPARSE * n < costs.dim, _bend(pairs) if costs.dim > _ALWAYS_DENSE else 1.0
    correlation = 1 + 2 * crossed / (total_x + total_g) - bend
    if costs.dim > _ALWAYS_DENSE and correlation < _LITTLE_TO_GAIN:
        budget *= _LITTLE_BUDGET
    if is_sparse and n >= _SETTLED and bend > _SLIGHT_BEND and correlation < _SLIGHT_CORRELATION:
        widening = _widening(pairs[0])
        scale, pairs[0], pairs[1] = scale * widening, pairs[0] / widening, pairs[1] * widening
        total_x, total_g = np.vdot(pairs[0], pairs[0]), np.vdot(pairs[1], pairs[1])
    first = int(n * _HELD_OUT)
    thin = math.ceil((n - first) / costs.affordable_rows(budget))
    try:
        directions = principal_axes(_centred(pairs[:, first::thin]))
    except np.linalg.LinAlgError:
        return None
    along = pairs @ directions.T
    # With far fewer draws than dimensions, those that a direction was fitted to always make it look extreme.
    variances = _variances_along(_centred(along[:, :first]) if is_sparse else along)
    level = float(np.sort(variances)[len(variances) // 2])
    kept = _worth_keeping(variances / level, costs)

    # The sum of squares of x and g in coordinates where Fisher's variance is 1 along the kept directions.
    kept_x, kept_g = _squares(along[:, :, kept]) + _RIDGE
    fitted = np.sqrt(kept_x / kept_g)
    total = (
        max(total_x - kept_x.sum(), 0) / level + max(total_g - kept_g.sum(), 0) * level + 2 * fitted @ kept_g
    )
    misfit = float(1 + 2 * crossed / total)
    if not math.isfinite(misfit):
        return None
    bend = min(bend, misfit)
    # Where curvature varies, a metric that is exact in one region traps the chain in another.
    trusted = (variances[kept] / level) ** (1 - min(_DISTRUST * bend, 0.5))
    autocorrelation, slowest = _slowest(np.concatenate([pairs[0], along[0][:, kept]], axis=1))
    return FittedMetric(
        scale * math.sqrt(level),
        directions[kept],
        trusted,
        misfit,
        min(bend, misfit),
        autocorrelation,
        slowest,
    )


def _widening(positions: np.ndarray) -> np.ndarray:
    """A coordinate with two modes or a shelf is far wider than its gradients say, and is widened.

    Only by the root of its width, or its steep parts would shorten every step. The width is also taken from
    quantiles, since one trip into a heavy tail would inflate an sd.
    """
    widths = np.sqrt(_squares(positions) / len(positions))
    limit = _STANDS_OUT * np.partition(widths, k := 9 * len(widths) // 10)[k]
    wide, tenth = widths > limit, len(positions) // 10
    ordered = np.sort(positions[:, wide], axis=0)
    widths[wide] = np.minimum(widths[wide], (ordered[-1 - tenth] - ordered[tenth]) / _NORMAL_DECILES)
    return np.sqrt(np.where(widths > limit, widths, 1.0))


def _variances_along(pairs: np.ndarray) -> np.ndarray:
    spreads = _squares(pairs) + _RIDGE
    fisher = np.sqrt(spreads[0] / spreads[1])
    # Along a curved ridge that is less than the variance of the draws, which then mix slowly. Dividing
    # by the correlation of x and -g gives the draws' variance, and on a normal changes nothing.
    correlations = -_products(pairs[0], pairs[1]) / (fisher * spreads[1])
    return np.asarray(fisher / np.maximum(correlations, min(2 / math.sqrt(pairs.shape[1]), 1)))


def _bend(pairs: np.ndarray) -> float:
    """On a normal posterior one draw times another's gradient is the same either way round.

    So the asymmetry of those products tells curvature that varies from correlations that have not been
    fitted, even with far fewer draws than dimensions.
    """
    # Draws from opposite halves are as good as independent, so their products have no mean to remove.
    half = pairs.shape[1] // 2
    thin = max(1, half // _ROWS_FOR_BEND)
    early, late = _centred(pairs[:, :half:thin]), _centred(pairs[:, half::thin])
    one_way, other_way = early[0] @ late[1].T, early[1] @ late[0].T
    agreement = 2 * np.vdot(one_way, other_way) / (np.vdot(one_way, one_way) + np.vdot(other_way, other_way))
    return 1 - math.sqrt(max(0, agreement))


def principal_axes(pairs: np.ndarray) -> np.ndarray:
    """Σ's eigenvectors, as rows. With few draws, only those in the span of the draws and gradients."""
    _, n, dim = pairs.shape
    span = None
    if 2 * n < dim:
        span, triangle = np.linalg.qr(pairs.reshape(2 * n, dim).T)
        pairs = triangle.T.reshape(2, n, 2 * n)
    scatter_x, scatter_g = _scatter(pairs[0]), _scatter(pairs[1])
    # With Cov(g) = L Lᵀ, Σ⁻¹ = L (Lᵀ Cov(x) L)^-½ Lᵀ, which has the same eigenvectors as Σ.
    lower = np.linalg.cholesky(scatter_g)
    squares, rotation = np.linalg.eigh(lower.T @ scatter_x @ lower)
    root = lower @ (rotation * np.maximum(squares, max(_RIDGE**2, 1e-15 * squares[-1])) ** -0.25)
    directions = np.linalg.eigh(root @ root.T)[1]
    return np.asarray(directions.T if span is None else (span @ directions).T)


def _worth_keeping(variances: np.ndarray, costs: Costs) -> np.ndarray:
    """The directions for which fewer leapfrog steps repay dearer ones.

    A trajectory must cross the widest direction left, in steps that the narrow ones allow. That takes
    σ_max (Σ σ⁻⁴)^¼ of them (Langmore et al., 2019).
    """
    order = np.abs(np.log(variances)).argsort()
    # Entry k describes what is left when all but the k mildest directions are kept.
    left = np.concatenate([[1.0], variances[order]])
    steps = np.sqrt(np.maximum.accumulate(left)) * (costs.dim + (left**-2 - 1).cumsum()) ** 0.25
    work = steps[::-1] * costs.leapfrog(np.arange(len(left)))
    work[0] /= _MARGIN
    return np.asarray(order[::-1][: work.argmin()])


def _slowest(columns: np.ndarray) -> tuple[float, np.ndarray]:
    n, count = columns.shape
    autocorrelations = _products(columns[1:], columns[:-1]) / _squares(columns)
    k = autocorrelations.argmax()
    # The largest of very many estimates is large by chance alone.
    chance = math.sqrt(2 * math.log(max(count, _FEW)) / n) - math.sqrt(2 * math.log(_FEW) / n)
    return float(max(autocorrelations[k] - chance, 0)), columns[:, k]


def _centred(pairs: np.ndarray) -> np.ndarray:
    # The first row goes first, so that a constant column becomes exactly zero.
    pairs = np.subtract(pairs, pairs[:, :1], order="C")
    pairs -= np.full((1, pairs.shape[1]), 1 / pairs.shape[1]) @ pairs
    return np.asarray(pairs)


def _products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The dot product of each column of `a` with that of `b`."""
    return np.asarray(np.einsum("...ij,...ij->...j", a, b))


def _squares(columns: np.ndarray) -> np.ndarray:
    return _products(columns, columns)


def _scatter(rows: np.ndarray) -> np.ndarray:
    scatter = rows.T @ rows
    scatter.flat[:: len(scatter) + 1] += max(_RIDGE, 1e-13 * scatter.trace())
    return np.asarray(scatter)
