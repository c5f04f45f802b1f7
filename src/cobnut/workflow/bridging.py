"""The integral of a density, from its draws and those of a normal fitted to them (Meng and Wong, 1996).

The first half of each chain fits the normal, and the second half is compared with it. Using a draw for both
would bias the answer; so would swapping the halves bias its error, since the two estimates err together.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from cobnut.results.diagnostics.convergence import relative_efficiency

OfRows = Callable[[np.ndarray], np.ndarray]

_BLOCK_VALUES = 1 << 21
_MOST_COVARYING = 1500
_CLOSE = 0.05  # in mean log density
_LOG_ROOT_TAU = 0.5 * math.log(math.tau)


class Bridge(NamedTuple):
    value: float
    error: float


class _Normal(NamedTuple):
    """`root` is a Cholesky factor, or a vector of standard deviations."""

    mean: np.ndarray
    root: np.ndarray

    def _log_density(self, scores: np.ndarray) -> np.ndarray:
        scales = self.root if self.root.ndim == 1 else np.diag(self.root)
        return np.asarray(-0.5 * np.sum(scores**2, axis=1) - np.sum(np.log(scales) + _LOG_ROOT_TAU))

    def log_density(self, points: np.ndarray) -> np.ndarray:
        offsets = points - self.mean
        is_diagonal = self.root.ndim == 1
        return self._log_density(
            offsets / self.root if is_diagonal else np.linalg.solve(self.root, offsets.T).T
        )

    def draw(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Points, and the log density at each."""
        scores = rng.standard_normal((n, len(self.mean)))
        offsets = scores * self.root if self.root.ndim == 1 else scores @ self.root.T
        return self.mean + offsets, self._log_density(scores)


def _independent(points: np.ndarray, slopes: np.ndarray | None) -> _Normal:
    return _Normal(points.mean(axis=0), points.std(axis=0))


def _correlated(points: np.ndarray, slopes: np.ndarray | None) -> _Normal:
    return _Normal(points.mean(axis=0), np.linalg.cholesky(np.atleast_2d(np.cov(points, rowvar=False))))


def _independent_by_slopes(points: np.ndarray, slopes: np.ndarray | None) -> _Normal:
    assert slopes is not None
    variances = points.std(axis=0) / slopes.std(axis=0)
    return _Normal(points.mean(axis=0) + variances * slopes.mean(axis=0), np.sqrt(variances))


def _correlated_by_slopes(points: np.ndarray, slopes: np.ndarray | None) -> _Normal:
    """The geometric mean of the draws' covariance and the inverse of their gradients'.

    Their sampling errors cancel, so for a normal posterior it is exact, from any more draws than dimensions.
    """
    assert slopes is not None
    mean, root = _correlated(points, None)
    values, vectors = np.linalg.eigh(np.atleast_2d(np.cov(slopes @ root, rowvar=False)))
    half = root @ vectors * values**-0.25
    covariance = half @ half.T
    return _Normal(mean + covariance @ slopes.mean(axis=0), np.linalg.cholesky(covariance))


def _fitted(points: np.ndarray, slopes: np.ndarray | None, log_density: OfRows) -> _Normal:
    """Of the kind that best predicts the last quarter of the points from the others."""
    count, dim = points.shape
    cut, is_small = 3 * count // 4, dim <= min(_MOST_COVARYING, count // 2)
    kinds = [_independent, *[_correlated] * is_small]
    if slopes is not None and np.isfinite(slopes).all():
        kinds += [_independent_by_slopes, *[_correlated_by_slopes] * is_small]

    def predicted(kind: Callable[[np.ndarray, np.ndarray | None], _Normal]) -> np.ndarray:
        try:
            return kind(points[:cut], None if slopes is None else slopes[:cut]).log_density(points[cut:])
        except np.linalg.LinAlgError:
            return np.full(count - cut, -math.inf)

    logs = np.array([predicted(kind) for kind in kinds])
    merits = np.nan_to_num(logs.mean(axis=1), nan=-math.inf)
    # Chance decides between close ones. The spread of the ratios does not, but is blind to mass past a wall.
    spreads = np.where(
        merits >= merits.max() - _CLOSE, np.var(log_density(points[cut:]) - logs, axis=1), math.inf
    )
    return kinds[int(np.nan_to_num(spreads, nan=math.inf).argmin())](points, slopes)


def _blocks(total: int, dim: int) -> Iterator[int]:
    size = max(1, _BLOCK_VALUES // dim)
    yield from (min(size, total - start) for start in range(0, total, size))


def bridge(
    draws: np.ndarray, log_density: OfRows, gradient: OfRows | None, n_proposed: int, rng: np.random.Generator
) -> Bridge:
    """`draws` are laid out (draw, chain, coordinate). The error is infinite if the two sets never meet."""
    n_samples, n_chains, dim = draws.shape
    early, late = (part.reshape(-1, dim) for part in np.split(draws, [n_samples // 2]))
    normal = _fitted(early, gradient and gradient(early), log_density)
    of_draws = log_density(late) - normal.log_density(late)
    proposals = (normal.draw(n, rng) for n in _blocks(n_proposed, dim))
    of_proposed = np.concatenate([log_density(points) - logs for points, logs in proposals])
    if not (np.isfinite(of_draws).all() and np.isfinite(of_proposed).any()):
        return Bridge(math.nan, math.inf)

    def effective_size(values: np.ndarray) -> float:
        return float(len(values) * relative_efficiency(values.reshape(1, -1, n_chains))[0])

    log_odds = math.log(min(effective_size(of_draws), len(of_draws)) / n_proposed)

    def terms(value: float) -> tuple[np.ndarray, np.ndarray]:
        """The logs of the optimal bridge's two means, term by term. At the right value the means agree."""
        above = -np.logaddexp(log_odds, value - of_proposed)
        return above, -np.logaddexp(log_odds + of_draws - value, 0.0)

    low, high = min(of_draws.min(), of_proposed.max()) - 50, max(of_draws.max(), of_proposed.max()) + 50
    while high - low > 1e-10 + 1e-15 * abs(high):
        above, below = map(_log_mean, terms(value := (low + high) / 2))
        low, high = (value, high) if above > below else (low, value)
    # Frühwirth-Schnatter (2004): the two means are independent, and the chains' is autocorrelated.
    proposed, drawn = (np.exp(logs - _log_mean(logs)) for logs in terms(low))
    variance = proposed.var() / n_proposed + drawn.var() / effective_size(drawn)
    return Bridge(float(low), math.sqrt(variance + (high - low) ** 2))


def _log_mean(logs: np.ndarray) -> float:
    top = logs.max()
    return float(top + np.log(np.exp(logs - top).mean()))
