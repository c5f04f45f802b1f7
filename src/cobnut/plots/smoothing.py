"""A kernel density estimate on a grid, in one or two dimensions, for contours and their margins."""

from collections.abc import Sequence

import numpy as np

_CELLS = {1: 256, 2: 96}
_MOST_DRAWS = 40_000  # for the bandwidth: a chain's draws are worth fewer than their number
_LEAST_GAIN = 0.015  # in log density, for each point. Less would only buy ragged contours
_FACTORS = (1.0, 0.5, 0.25, 0.125, 0.06)  # of the bandwidth that suits one normal peak


def smoothed(
    points: np.ndarray, limits: Sequence[tuple[float, float]]
) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """The cells' centres along each axis, the density, and the counts behind it.

    The kernel leans as the points do, so a tight correlation stays tight. Its width is that with which one
    half of the points best predicts the other, so separate peaks stay sharp. At the limits it is cut and
    scaled up, so a density does not sag towards a bound.
    """
    count, dim = points.shape
    cells, (low, high) = _CELLS[dim], np.transpose(limits)
    first, second = (np.histogramdd(half, cells, limits)[0] for half in np.array_split(points, 2))
    counts, width = first + second, (high - low) / cells
    centres = [start + step * (np.arange(cells) + 0.5) for start, step in zip(low, width, strict=True)]
    inside = points[((points >= low) & (points <= high)).all(axis=1)] / width
    if len(inside) < 2:
        return centres, counts * 0.0, counts
    spread = np.atleast_2d(np.cov(inside, rowvar=False)) * min(count, _MOST_DRAWS) ** (-2 / (dim + 4))
    size, axes, corner = (2 * cells,) * dim, range(dim), (slice(cells),) * dim
    offsets = np.stack(np.meshgrid(*[np.fft.fftfreq(2 * cells, 0.5 / cells)] * dim, indexing="ij"), axis=-1)
    spectra = [np.fft.rfftn(values, size, axes) for values in (first, second, np.ones_like(counts))]

    def attempt(factor: float) -> tuple[float, np.ndarray]:
        precision = np.linalg.inv(spread * (1.3 * factor) ** 2 + 0.4 * np.eye(dim))
        kernel = np.fft.rfftn(np.exp(-0.5 * np.sum(offsets @ precision * offsets, axis=-1)))
        one, other, reach = (np.fft.irfftn(spectrum * kernel, size, axes)[corner] for spectrum in spectra)
        one, other = np.maximum(one / reach, 0), np.maximum(other / reach, 0)
        floor = 0.02 * count / counts.size  # lone points far out should not set the width
        return float(np.sum(second * np.log(one + floor) + first * np.log(other + floor))), one + other

    best = attempt(_FACTORS[0])
    for factor in _FACTORS[1:]:
        if (narrower := attempt(factor))[0] <= best[0] + _LEAST_GAIN * count:
            break
        best = narrower
    return centres, best[1] / (count * width.prod()), counts


def heights_holding(
    density: np.ndarray, counts: np.ndarray, total: int, shares: Sequence[float]
) -> np.ndarray:
    """The contours inside which these shares of `total` points lie."""
    order = np.argsort(density, axis=None)[::-1]
    held = np.cumsum(counts.ravel()[order])
    places = np.searchsorted(held, np.minimum(np.multiply(shares, total), held[-1]))
    return np.asarray(density.ravel()[order[places]])
