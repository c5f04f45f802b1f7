"""How far a normal approximation is from the real posterior, by importance sampling."""

from collections.abc import Callable, Sequence

import numpy as np

from cobnut.results.diagnostics.pareto import pareto_k
from cobnut.results.estimate import BoxedNormal
from cobnut.support.text import listing
from cobnut.target.density import Density

# Draws from the approximation, and from wider copies of it that reach the tails which it misses.
_DRAWS_BY_WIDTH = {1.0: 2000, 1.5: 400, 3.0: 300, 10.0: 300}
_FIRST_STRIDE = 4
_CLEARLY_LITTLE = 0.05  # half of the least share that can bring a warning


def check_approximation(
    log_densities: Callable[[np.ndarray], np.ndarray],
    names: Sequence[str],
    normal: BoxedNormal,
    rng: np.random.Generator,
    is_costly: bool = False,
) -> tuple[float, list[str]]:
    """The Pareto k of posterior over approximation, and a warning if one is due.

    k alone is a poor guide. It varies by 0.2 from seed to seed, is high for ratios that barely vary,
    and is low for a normal that is far too wide. So the verdict rests mainly on the share of the
    posterior's mass that is misplaced: the total variation distance. If the density `is_costly`, a part of
    the draws is enough to show that hardly any is.
    """
    widths = np.repeat(list(_DRAWS_BY_WIDTH), list(_DRAWS_BY_WIDTH.values()))
    scores = widths[:, None] * rng.standard_normal((len(widths), len(names)))
    points = normal.mean + scores @ normal.root.T
    inside = normal.inside(points).all(axis=1)
    points, squares, widths = points[inside], (scores[inside] ** 2).sum(axis=1), widths[inside]
    log_mixture = np.logaddexp.reduce(
        [
            np.log(n) - len(names) * np.log(width) - squares / (2 * width**2)
            for width, n in _DRAWS_BY_WIDTH.items()
        ]
    )
    log_posterior, is_used = np.zeros(len(points)), np.zeros(len(points), bool)
    for stride in (_FIRST_STRIDE, 1) if is_costly else (1,):
        new = np.flatnonzero(~is_used & (np.arange(len(points)) % stride == 0))
        log_posterior[new], is_used[new] = log_densities(points[new]), True
        log_ratios = (log_posterior + squares / 2)[is_used & (widths == 1)]
        if np.isfinite(log_ratios).any():
            real, approximate = (_weights((x - log_mixture)[is_used]) for x in (log_posterior, -squares / 2))
            if (misplaced := np.abs(real - approximate).sum() / 2) < _CLEARLY_LITTLE:
                break
    if not np.isfinite(log_ratios).any():
        return np.inf, ["The normal approximation is poor: none of its draws is possible. Use cn.nuts."]

    # Where the posterior is exactly normal the ratios differ only by rounding, whose tail means nothing.
    k = pareto_k(np.round(log_ratios - log_ratios.max(), 6))
    if misplaced < (0.1 if k > 0.7 else 0.3):
        return k, []

    errors = np.abs(real @ ((points - normal.mean) / np.linalg.norm(normal.root, axis=1)) ** 2 - 1)
    worst = [names[i] for i in np.argsort(-errors)[:3] if errors[i] >= errors.max() / 2]
    return k, [
        f"The normal approximation is poor, most of all for {listing(worst)}: it misplaces {misplaced:.0%} "
        f"of the posterior (Pareto k {k:.2f}). Check it with cn.nuts."
    ]


def log_densities_of(density: Density, points: np.ndarray) -> np.ndarray:
    """-inf wherever the function fails: a user's own checks may object to points that they never chose."""
    try:
        values = density.program.values(points) if len(points) else np.empty(0)
    except Exception:
        if len(points) == 1:
            return np.array([-np.inf])
        return np.concatenate([log_densities_of(density, point[None]) for point in points])
    return np.where(np.isfinite(values), values, -np.inf)


def _weights(logs: np.ndarray) -> np.ndarray:
    weights = np.exp(logs - logs.max())
    return np.asarray(weights / weights.sum())
