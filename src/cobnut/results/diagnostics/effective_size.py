"""The effective size of one series, whose chains lie end to end, by Geyer's initial monotone sequence."""

import math

import numpy as np

from cobnut.compiler.runtime.kernel import unchecked_kernel

# Autocorrelations are summed only as far as needed. Past this lag an FFT is cheaper than going on.
_DIRECT_LAGS = 96
UNFINISHED = -1.0


def variances(series: np.ndarray, means: np.ndarray) -> tuple[float, float]:
    """The variance within chains and the estimate across them. Fills in each chain's mean."""
    n_chains = len(means)
    length = len(series) // n_chains
    for chain in range(n_chains):
        total = 0.0
        for i in range(length):
            total += series[chain * length + i]
        means[chain] = total / length
    squares = _lagged_product(series, means, 0)
    between = float(np.sum((means - np.mean(means)) ** 2)) / (n_chains - 1)
    return squares / (len(series) - n_chains), squares / len(series) + between


def _lagged_product(series: np.ndarray, means: np.ndarray, lag: int) -> float:
    length, total = len(series) // len(means), 0.0
    for chain in range(len(means)):
        for i in range(length - lag):
            first = chain * length + i
            total += (series[first] - means[chain]) * (series[first + lag] - means[chain])
    return total


def effective_size(
    series: np.ndarray, means: np.ndarray, within: float, overall: float, known: np.ndarray
) -> float:
    """`known` has any lagged products found by FFT. UNFINISHED asks for more of them."""
    n, length = len(series), len(series) // len(means)
    if overall == 0:
        return float(n)
    time, even, previous_pair = -1.0, 1.0, math.inf
    for lag in range(1, max(len(known), _DIRECT_LAGS)):
        product = known[lag] if lag < len(known) else _lagged_product(series, means, lag)
        correlation = 1 - (within - product / n) / overall
        if lag % 2 == 0:
            even = correlation
        elif even + correlation > 0 and lag < length - 3:
            previous_pair = min(previous_pair, even + correlation)
            time += 2 * previous_pair
        else:
            return n / max(time + max(even, 0.0), 1 / math.log10(n))
    return UNFINISHED


@unchecked_kernel
def _one_size(series: np.ndarray, means: np.ndarray, known: np.ndarray) -> float:
    within, overall = variances(series, means)
    return effective_size(series, means, within, overall, known)


def effective_sizes(series: np.ndarray) -> list[float]:
    """Of each series in an array laid out (series, chain, draw), however slowly it mixes."""
    sizes = []
    for chains in series:
        means, length = np.empty(len(chains)), chains.shape[1]
        size = _one_size(chains.ravel(), means, np.empty(0))
        # Lags up to an eighth of the length nearly always suffice, and need less padding.
        for lags in (length // 8, length):
            if size == UNFINISHED:
                size = _one_size(chains.ravel(), means, _products_by_fft(chains - means[:, None], lags))
        sizes.append(size)
    return sizes


def _products_by_fft(chains: np.ndarray, lags: int) -> np.ndarray:
    needed = chains.shape[1] + lags
    size = min(odd << max(0, math.ceil(math.log2(needed / odd))) for odd in (1, 3, 5, 9))
    spectrum = np.fft.rfft(chains, size)
    return np.fft.irfft(np.sum(spectrum.real**2 + spectrum.imag**2, axis=0), size)[:lags]
