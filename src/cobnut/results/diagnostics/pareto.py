"""The shape of a heavy tail, which tells whether importance ratios can be trusted."""

import numpy as np

MIN_TAIL = 5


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
    return _shape(exceedances)


def _shape(ascending: np.ndarray) -> float:
    """Zhang and Stephens' (2009) estimate, shrunk towards 1/2 with the weight of ten observations."""
    n = len(ascending)
    n_grid = 30 + int(np.sqrt(n))
    quartile = ascending[int(n / 4 + 0.5) - 1]
    with np.errstate(all="ignore"):
        grid = 1 / ascending[-1] + (1 - np.sqrt(n_grid / (np.arange(n_grid) + 0.5))) / (3 * quartile)
        shapes = np.log1p(-np.outer(grid, ascending)).mean(axis=1)
        profile = n * (np.log(-grid / shapes) - shapes - 1)
        posterior = np.exp(profile - profile.max())
        shape = np.log1p(-(grid @ posterior / posterior.sum()) * ascending).mean()
    return float((n * shape + 5) / (n + 10)) if np.isfinite(shape) else np.inf
