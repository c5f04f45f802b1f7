"""Rank-normalised split R-hat, effective sample sizes and Monte Carlo errors.

The definitions are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). They run after
every fit, so each column is sorted once and its autocorrelations are summed only as far as needed.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cobnut.compiler.kernel import kernel

MIN_DRAWS = 4
TAIL_PROBABILITY = 0.05

# The series derived from each column. R-hat is wanted of the first two, an ESS of all but the first.
_FOLDED, _BULK, _LOWER_TAIL, _UPPER_TAIL, _VALUES, _SQUARES = range(6)
_N_SERIES = 6

# Past this lag an FFT is cheaper than one dot product per lag.
_DIRECT_LAGS = 96
_UNFINISHED = -1.0
# Columns are taken in groups of about this many draws, so that their series stay in the cache.
_GROUP_DRAWS = 16_384


class Convergence(NamedTuple):
    """One entry per column. All but `mean` and `sd` are NaN where some chain never moves."""

    rhat: np.ndarray
    ess_bulk: np.ndarray
    ess_tail: np.ndarray
    mcse_mean: np.ndarray
    mcse_sd: np.ndarray
    mean: np.ndarray
    sd: np.ndarray


def convergence(draws: np.ndarray) -> Convergence:
    """Diagnostics of draws laid out (n_samples, n_chains, dim)."""
    draws = np.asarray(draws, dtype=np.float64)
    if draws.ndim != 3:
        raise ValueError(f"draws must have shape (n_samples, n_chains, dim), not {draws.shape}")
    n_samples, n_chains, dim = draws.shape
    table = np.full((len(Convergence._fields), dim), np.nan)
    if n_samples * n_chains > 0:
        width = max(1, _GROUP_DRAWS // (n_samples * n_chains))
        with np.errstate(all="ignore"):
            for first in range(0, dim, width):
                columns = np.ascontiguousarray(draws[:, :, first : first + width].T)
                _summarise(columns, table[:, first : first + width])
    return Convergence(*table)


def _summarise(columns: np.ndarray, table: np.ndarray) -> None:
    """Fill the rows of `table` from columns laid out (column, chain, draw)."""
    width, n_chains, n_samples = columns.shape
    moments = np.empty((width, 4))
    _moments(columns, moments)
    mean, variance, variance_of_squares, moving = moments.T
    total = n_chains * n_samples
    table[5] = mean
    table[6] = sd = np.sqrt(variance * total / (total - 1))
    usable = (moving > 0) & np.isfinite(variance)
    if n_samples < MIN_DRAWS or not usable.any():
        return

    half = n_samples // 2
    if n_samples % 2:
        columns = np.delete(columns, half, axis=2)
    pooled = (columns if usable.all() else columns[usable]).reshape(-1, 2 * n_chains * half)
    series = np.empty((len(pooled), _N_SERIES, pooled.shape[1]))
    _derive_series(pooled, np.argsort(pooled), mean[usable], _normal_scores(pooled.shape[1]), series)
    rhat, ess = _mixing(series.reshape(-1, 2 * n_chains, half))

    table[:5, usable] = (
        np.fmax(rhat[_FOLDED], rhat[_BULK]),
        ess[_BULK],
        np.minimum(ess[_LOWER_TAIL], ess[_UPPER_TAIL]),
        sd[usable] / np.sqrt(ess[_VALUES]),
        np.sqrt((variance_of_squares / variance)[usable] / ess[_SQUARES]) / 2,
    )


@kernel
def _moments(columns: np.ndarray, out: np.ndarray) -> None:
    """Per column: the mean, the variance, the variance of squared deviations, and whether all chains move."""
    for column in range(columns.shape[0]):
        values = columns[column]
        mean = np.mean(values)
        variance = np.mean((values - mean) ** 2)
        out[column, 0] = mean
        out[column, 1] = variance
        out[column, 2] = np.mean(((values - mean) ** 2 - variance) ** 2)
        out[column, 3] = 1.0
        for chain in range(values.shape[0]):
            if np.sum(np.abs(values[chain] - values[chain, 0])) == 0:
                out[column, 3] = 0.0


@lru_cache(maxsize=2)
def _normal_scores(n: int) -> np.ndarray:
    """Blom's normal scores of the ranks 1, 1.5, 2, ..., n; tied draws share a mean rank."""
    scores = np.zeros(2 * n - 1)
    _fill_normal_scores(scores, n)
    return scores


@kernel
def _fill_normal_scores(scores: np.ndarray, n: int) -> None:
    for index in range(n - 1):
        probability = (0.5 * index + 0.625) / (n + 0.25)
        # Abramowitz and Stegun's 26.2.23 is good to 5e-4, and a Halley step cubes that.
        t = math.sqrt(-2 * math.log(probability))
        z = (2.515517 + t * (0.802853 + t * 0.010328)) / (
            1 + t * (1.432788 + t * (0.189269 + t * 0.001308))
        ) - t
        excess = 0.5 * math.erfc(-z / math.sqrt(2)) - probability
        newton = excess * math.sqrt(2 * math.pi) * math.exp(0.5 * z * z)
        z -= newton / (1 + 0.5 * z * newton)
        scores[index] = z
        scores[2 * n - 2 - index] = -z


@kernel
def _derive_series(
    pooled: np.ndarray, orders: np.ndarray, means: np.ndarray, scores: np.ndarray, series: np.ndarray
) -> None:
    n = pooled.shape[1]
    ascending, distances, outwards = np.empty(n), np.empty(n), np.empty(n, dtype=np.int64)
    for column in range(pooled.shape[0]):
        values, order, derived = pooled[column], orders[column], series[column]
        ascending[:] = values[order]
        _score_ranks(ascending, order, scores, derived[_BULK])
        _fold_at_median(ascending, order, distances, outwards)
        _score_ranks(distances, outwards, scores, derived[_FOLDED])
        derived[_LOWER_TAIL] = np.where(values <= ascending[int((n - 1) * TAIL_PROBABILITY)], 1.0, 0.0)
        derived[_UPPER_TAIL] = np.where(values <= ascending[int((n - 1) * (1 - TAIL_PROBABILITY))], 1.0, 0.0)
        derived[_VALUES] = values - means[column]
        derived[_SQUARES] = (values - means[column]) ** 2


def _score_ranks(ascending: np.ndarray, order: np.ndarray, scores: np.ndarray, out: np.ndarray) -> None:
    """Give the draw at `order[i]`, whose value is `ascending[i]`, the normal score of its rank."""
    n = len(order)
    first = 0
    while first < n:
        last = first
        while last + 1 < n and ascending[last + 1] == ascending[first]:
            last += 1
        for tied in range(first, last + 1):
            out[order[tied]] = scores[first + last]
        first = last + 1


def _fold_at_median(
    ascending: np.ndarray, order: np.ndarray, distances: np.ndarray, outwards: np.ndarray
) -> None:
    """Sort the draws by distance from their median, by merging the two sorted halves from their ends."""
    n = len(order)
    median = 0.5 * (ascending[n // 2 - 1] + ascending[n // 2])
    low, high = 0, n - 1
    for taken in range(n):
        below, above = median - ascending[low], ascending[high] - median
        from_below = int(below > above)
        distances[n - 1 - taken] = max(below, above)
        outwards[n - 1 - taken] = order[high + from_below * (low - high)]
        low += from_below
        high -= 1 - from_below


def _mixing(series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """R-hat and ESS, (kind of series, column), of series laid out (series, half chain, draw)."""
    count, _, length = series.shape
    variances, ess = np.empty((count, 2)), np.empty(count)
    _centre(series, variances)
    _effective_sizes(series, variances, np.empty((count, 0)), ess)
    for index in np.flatnonzero(ess == _UNFINISHED):
        row = slice(index, index + 1)
        # Lags up to an eighth of the length nearly always suffice, and need less padding.
        for lags in (length // 8, length):
            _effective_sizes(series[row], variances[row], _lagged_products(series[index], lags), ess[row])
            if ess[index] != _UNFINISHED:
                break
    within, overall = variances.T
    return np.sqrt(overall / within).reshape(-1, _N_SERIES).T, ess.reshape(-1, _N_SERIES).T


@kernel
def _centre(series: np.ndarray, variances: np.ndarray) -> None:
    """Centre each chain in place, and note the variance within chains and the estimate across them."""
    n_chains, n = series.shape[1], series.shape[2]
    means = np.empty(n_chains)
    for index in range(series.shape[0]):
        squares = 0.0
        for chain in range(n_chains):
            values = series[index, chain]
            means[chain] = np.mean(values)
            values -= means[chain]
            squares += np.sum(values * values)
        between = np.sum((means - np.mean(means)) ** 2) / (n_chains - 1)
        variances[index, 0] = squares / (n_chains * (n - 1))
        variances[index, 1] = squares / (n_chains * n) + between


@kernel
def _effective_sizes(series: np.ndarray, variances: np.ndarray, known: np.ndarray, out: np.ndarray) -> None:
    """Geyer's initial monotone sequence. `known` holds any sums of lagged products found by FFT."""
    n = series.shape[2]
    total = series.shape[1] * n
    for index in range(series.shape[0]):
        within, overall = variances[index, 0], variances[index, 1]
        out[index] = total
        # A lone series comes back from the FFT; in a whole group the folded ones need no ESS.
        if overall == 0 or (series.shape[0] > 1 and index % _N_SERIES == _FOLDED):
            continue
        time, even, previous_pair = -1.0, 1.0, math.inf
        lag = 1
        while True:
            if lag < known.shape[1]:
                products = known[index, lag]
            elif lag < _DIRECT_LAGS:
                products = 0.0
                for chain in range(series.shape[1]):
                    products += np.sum(series[index, chain, : n - lag] * series[index, chain, lag:])
            else:
                out[index] = _UNFINISHED
                break
            correlation = 1 - (within - products / total) / overall
            if lag % 2 == 0:
                even = correlation
            elif even + correlation > 0 and lag < n - 3:
                previous_pair = min(previous_pair, even + correlation)
                time += 2 * previous_pair
            else:
                out[index] = total / max(time + max(even, 0.0), 1 / math.log10(total))
                break
            lag += 1


def _lagged_products(chains: np.ndarray, lags: int) -> np.ndarray:
    """Sums over all chains of x[t] * x[t + lag], for the first `lags` lags, as one row."""
    needed = chains.shape[1] + lags
    size = min(odd << max(0, math.ceil(math.log2(needed / odd))) for odd in (1, 3, 5, 9))
    spectrum = np.fft.rfft(chains, size)
    power = np.sum(spectrum.real**2 + spectrum.imag**2, axis=0)
    return np.fft.irfft(power, size)[None, :lags]
