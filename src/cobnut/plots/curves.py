"""Reducing any number of draws to a few hundred points to draw."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

_GRID = 400
_MAX_LEVELS = 40


def finite(values: np.ndarray) -> np.ndarray:
    values = np.ravel(values).astype(float, copy=False)
    return np.asarray(values[np.isfinite(values)])


def extent(values: np.ndarray) -> tuple[float, float]:
    """The range of the values, less any outliers so far out that they would squash the rest."""
    if not values.size:
        return 0.0, 1.0
    low, high = np.quantile(values[:: 1 + len(values) // 50_000], [0.02, 0.98])
    reach = (high - low) or np.inf
    low, high = max(values.min(), low - reach), min(values.max(), high + reach)
    margin = 0.0 if high - low > 1e-12 * abs(high) else 0.5 * max(1.0, abs(high) * 1e-6)
    return float(low - margin), float(high + margin)


def levels(values: np.ndarray) -> np.ndarray | None:
    """Every whole number in the range of the values, if they are whole and the range is short."""
    low, high = np.ceil(extent(values))
    if not values.size or high - low > _MAX_LEVELS or not np.array_equal(values, np.round(values)):
        return None
    return np.arange(low, min(high, values.max()) + 1)


def shares(values: np.ndarray, whole_numbers: np.ndarray) -> np.ndarray:
    edges = np.append(whole_numbers, whole_numbers[-1] + 1) - 0.5
    return np.asarray(np.histogram(values, edges)[0] / max(1, len(values)))


def smooth_density(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A binned kernel density estimate. It is reflected at its ends, so no mass spills over a bound."""
    counts, edges = np.histogram(values, _GRID, extent(values))
    grid, width = (edges[:-1] + edges[1:]) / 2, edges[1] - edges[0]
    if not values.size:
        return grid, np.zeros(_GRID)
    quartiles = np.searchsorted(np.cumsum(counts), np.array([0.25, 0.75]) * counts.sum())
    spread = min(values.std() / width, (quartiles[1] - quartiles[0]) / 1.34)
    # Silverman's rule. A chain's draws are worth fewer than their number, hence the cap.
    bandwidth = max(0.9 * spread * min(len(values), 10_000) ** -0.2, 1.0)
    reach = min(int(4 * bandwidth), _GRID - 1)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / bandwidth) ** 2)
    smoothed = np.convolve(np.pad(counts, reach, mode="symmetric"), kernel / kernel.sum(), mode="valid")
    return grid, smoothed / (len(values) * width)


def draw_density(ax: Axes, values: np.ndarray, *, fill: bool = True, **style: Any) -> None:
    """A curve, or for a few whole numbers the share of each."""
    values = finite(values)
    if (whole_numbers := levels(values)) is not None:
        ax.plot(whole_numbers, shares(values, whole_numbers), marker="o", markersize=4, **style)
        ax.locator_params("x", integer=True, min_n_ticks=1)
        return
    grid, heights = smooth_density(values)
    (line,) = ax.plot(grid, heights, **style)
    if fill:
        ax.fill_between(grid, heights, color=line.get_color(), alpha=0.15, linewidth=0)


def hide_height(ax: Axes) -> None:
    """The height of a density tells a reader nothing that its shape does not."""
    ax.set_ylim(bottom=0)
    ax.set_yticks([])
    ax.spines["left"].set_visible(False)


def envelope(series: np.ndarray, n_bins: int = 500) -> tuple[np.ndarray, ...]:
    """The start, low, mean and high of each stretch of a long series: all that a screen can show."""
    starts = np.linspace(0, len(series), n_bins, endpoint=False).astype(int)
    means = np.add.reduceat(series, starts) / np.diff(starts, append=len(series))
    return starts, np.fmin.reduceat(series, starts), means, np.fmax.reduceat(series, starts)
