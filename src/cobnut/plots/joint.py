"""The plot of every pair of parameters."""

import numpy as np
from matplotlib.figure import Figure

from cobnut.plots.angles import unrolled
from cobnut.plots.canvas import ALARM, MAIN, label, panels, pick
from cobnut.plots.curves import draw_density, extent, finite, hide_height
from cobnut.results.draws import evenly_spaced
from cobnut.results.shortcuts import Canvas
from cobnut.results.tables.precis import Result
from cobnut.support.text import Names

_MAX_POINTS = 4000


def pairs(result: Result, pars: Names = None, *, ax: Canvas = None) -> Figure:
    """Scatter plots with divergent transitions marked, densities on the diagonal, and correlations."""
    draws = unrolled(result)
    positions, note = pick(draws, pars, default=5, limit=12)
    n, values = len(positions), draws.flat[:, positions]
    divergent = values[np.ravel(getattr(result, "divergent", np.zeros(len(values), dtype=bool)))]
    if len(divergent):
        note = f"Crosses mark {len(divergent):,} divergent transitions. {note}".strip()
    figure, axes = panels(ax, n * n, n, (1.8, 1.7), note)
    shown, marked = (points[evenly_spaced(len(points), _MAX_POINTS)] for points in (values, divergent))
    with np.errstate(all="ignore"):
        correlations = np.atleast_2d(np.corrcoef(values, rowvar=False))
    limits = [_limits(values[:, k], marked[:, k]) for k in range(n)]

    for (row, column), each in zip(np.ndindex(n, n), axes, strict=True):
        if column > row:
            r = correlations[row, column]
            if np.isfinite(r):
                text, size = f"{r:z.{3 if abs(r) > 0.99 else 2}f}", 9 + 9 * abs(r)
                each.text(0.5, 0.5, text, ha="center", va="center", fontsize=size, transform=each.transAxes)
            each.set_axis_off()
            continue
        if column == row:
            draw_density(each, values[:, row], color=MAIN)
            hide_height(each)
        else:
            each.plot(
                shown[:, column], shown[:, row], ".", color=MAIN, markersize=2, alpha=0.25, rasterized=True
            )
            each.plot(marked[:, column], marked[:, row], "x", color=ALARM, markersize=4, gid="divergent")
            each.set_ylim(limits[row])
            each.locator_params(axis="y", nbins=4)
        each.set_xlim(limits[column])
        each.locator_params(axis="x", nbins=3)
        each.tick_params(labelbottom=row == n - 1, labelleft=column == 0)
        if row == n - 1:
            each.set_xlabel(label(draws.names[positions[column]]))
        if column == 0 and n > 1:
            each.set_ylabel(label(draws.names[positions[row]]))
    return figure


def _limits(values: np.ndarray, must_show: np.ndarray) -> tuple[float, float]:
    ends = np.append(extent(finite(values)), finite(must_show))
    margin = 0.04 * np.ptp(ends)
    return ends.min() - margin, ends.max() + margin
