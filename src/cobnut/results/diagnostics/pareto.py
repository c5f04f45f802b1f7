"""The shape of a heavy tail, which tells whether importance ratios can be trusted."""

import math

import numpy as np

MIN_TAIL = 5
_ROUNDING = 1e-10  # of a log ratio
_MOST_TIED = 0.2  # the share of a tail that one value may have, for the tail to count as continuous


def pareto_k(log_weights: np.ndarray, r_eff: float = 1.0) -> float:
    """The Pareto shape k of the largest importance ratios. Above 0.7 their mean is unreliable.

    `r_eff` is the draws' effective sample size over their number. The result is -inf where the
    largest ratios are all equal, and NaN where there are too few or one is NaN or +inf.
    """
    ascending = np.sort(np.asarray(log_weights, dtype=np.float64), axis=None)
    n = len(ascending)
    n_tail = int(min(n / 5, 3 * np.sqrt(n / r_eff)))
    if n_tail < MIN_TAIL or not np.isfinite(ascending[-1]):
        return np.nan
    weights = np.exp(ascending[-n_tail - 1 :] - ascending[-1])
    exceedances = weights[1:] - weights[0]
    exceedances = exceedances[exceedances > 0]
    if len(exceedances) < MIN_TAIL:
        # Either a flat top, or a few ratios beside which all the others underflow.
        return np.inf if weights[0] == 0 else -np.inf
    return _generalised_pareto(exceedances)[0]


def tail_length(n: int, r_eff: np.ndarray) -> np.ndarray:
    """How many of the largest ratios are smoothed (Vehtari, Simpson, Gelman, Yao and Gabry, 2024)."""
    return np.asarray(np.ceil(np.minimum(n / 5, 3 * np.sqrt(n / r_eff))), dtype=np.int64)


def smoothed_tail(log_ratios: np.ndarray) -> tuple[np.ndarray, float]:
    """The Pareto-smoothed logs of a tail, and its k. It comes in order, from its cutoff up to 0."""
    cutoff, tail = math.exp(log_ratios[0]), log_ratios[1:]
    run = max(1, int(_MOST_TIED * len(tail)))
    if (log_ratios[run:] - log_ratios[:-run]).min() < _ROUNDING:
        return tail, _shape_of_steps(log_ratios)  # a curve through a few steps would only distort them
    k, scale = _generalised_pareto(np.exp(tail) - cutoff)
    if not math.isfinite(k):
        return tail, k
    log_survival = np.log1p((0.5 - np.arange(1, len(tail) + 1)) / len(tail))
    with np.errstate(over="ignore"):
        return np.minimum(np.log(cutoff + scale * np.expm1(-k * log_survival) / k), 0), k


def _shape_of_steps(log_ratios: np.ndarray) -> float:
    """Of ratios with few values, as of a discrete parameter. Equal ones are spread down to the next value."""
    last_of_each = np.flatnonzero(np.diff(log_ratios, append=np.inf) >= _ROUNDING)
    steps, above = np.exp(log_ratios[last_of_each]), np.arange(last_of_each[0] + 1, len(log_ratios))
    if len(above) < MIN_TAIL:  # too few to fit, and harmless unless they outweigh the rest of the tail
        return math.inf if np.exp(log_ratios[above]).sum() > steps[0] * len(log_ratios) else -math.inf
    return _generalised_pareto(np.interp(above, last_of_each, steps) - steps[0])[0]


def _generalised_pareto(ascending: np.ndarray) -> tuple[float, float]:
    """Zhang and Stephens' (2009) shape, shrunk towards 1/2 with the weight of ten observations, and scale."""
    n = len(ascending)
    n_grid = 30 + int(np.sqrt(n))
    quartile = ascending[int(n / 4 + 0.5) - 1]
    with np.errstate(all="ignore"):
        grid = 1 / ascending[-1] + (1 - np.sqrt(n_grid / (np.arange(n_grid) + 0.5))) / (3 * quartile)
        shapes = np.log1p(-grid[:, None] * ascending).sum(axis=1) / n
        profile = n * (np.log(-grid / shapes) - shapes - 1)
        posterior = np.exp(profile - profile.max())
        rate = grid @ posterior / posterior.sum()
        shape = float(np.log1p(-rate * ascending).sum()) / n
    return ((n * shape + 5) / (n + 10), -shape / rate) if math.isfinite(shape) else (math.inf, math.nan)
