"""Plots that show whether a sampler works."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from cobnut.plots.canvas import ALARM, DEFAULT_PANELS, MAIN, MUTED, colour, panels, pick, title
from cobnut.plots.curves import envelope
from cobnut.results.fit import Fit
from cobnut.results.shortcuts import Canvas
from cobnut.support.text import Names

if TYPE_CHECKING:
    from cobnut.workflow.calibration import Calibration

_MAX_LINE_POINTS = 4000
_N_RANK_BINS = 20
_N_CALIBRATION_BINS = 10


def trace(fit: Fit, pars: Names = None, *, ax: Canvas = None) -> Figure:
    """Each chain's draws in order; of a long chain, their range and local mean. Ticks mark divergences."""
    _require_chains(fit, "trace")
    positions, note = pick(fit, pars, DEFAULT_PANELS)
    figure, axes = panels(ax, len(positions), 1 if len(positions) <= 3 else 2, (5.5, 1.7), note)
    draws, first = fit.unrolled, fit.options.get("discarded", 0)
    numbers = first + np.arange(fit.n_samples)
    divergent = np.flatnonzero(fit.divergent.any(axis=1) if "divergent" in fit.stats else [])
    divergent = first + divergent[:: 1 + len(divergent) // _MAX_LINE_POINTS]
    for each, position in zip(axes, positions, strict=True):
        for chain, series in enumerate(draws[:, :, position].T):
            if len(series) <= _MAX_LINE_POINTS:
                each.plot(numbers, series, color=colour(chain), linewidth=0.5, alpha=0.7)
            else:
                starts, low, means, high = envelope(series)
                each.fill_between(first + starts, low, high, color=colour(chain), linewidth=0.5, alpha=0.25)
                each.plot(first + starts, means, color=colour(chain), linewidth=0.7)
        if len(divergent):
            bottom = each.get_xaxis_transform()
            each.plot(divergent, np.full(len(divergent), 0.03), "|", color=ALARM, transform=bottom)
        title(each, fit.names[position])
        each.xaxis.set_major_formatter("{x:,.0f}")
        each.margins(x=0.01)
    for each in axes[-1 if len(axes) <= 3 else -2 :]:
        each.set_xlabel("draw")
    return figure


def rank(fit: Fit, pars: Names = None, *, ax: Canvas = None) -> Figure:
    """Each chain's share of the ranks of all draws. Chains that mix stay tangled about the dashed line."""
    _require_chains(fit, "rank")
    if fit.n_chains < 2:
        raise ValueError("A rank plot compares chains, and this fit has only one.")
    positions, note = pick(fit, pars, DEFAULT_PANELS)
    (figure, axes), draws = panels(ax, len(positions), note=note), fit.unrolled
    for each, position in zip(axes, positions, strict=True):
        chains = np.sort(np.ascontiguousarray(draws[:, :, position].T), axis=1)
        pooled = np.sort(chains, axis=None)
        # Tied draws share a bin, so that a discrete parameter gets fewer and wider ones.
        tops = np.unique(pooled[np.linspace(0, len(pooled) - 1, _N_RANK_BINS + 1).astype(int)[1:]])
        counts = np.diff([np.searchsorted(chain, tops, side="right") for chain in chains], prepend=0)
        edges = np.append(0, np.cumsum(counts.sum(axis=0))) / len(pooled)
        for chain, share in enumerate(counts / counts.sum(axis=0)):
            each.stairs(share, edges, baseline=None, color=colour(chain), linewidth=1.2)
        each.axhline(1 / fit.n_chains, color=MUTED, linestyle="--", linewidth=0.8)
        each.set(xlim=(0, 1), ylim=(0, max(2 / fit.n_chains, each.get_ylim()[1])), xlabel="rank")
        title(each, fit.names[position])
    axes[0].set_ylabel("each chain's share")
    return figure


def _require_chains(fit: object, plot: str) -> None:
    if not isinstance(fit, Fit):
        raise TypeError(
            f"A {plot} plot needs chains, from cn.nuts or cn.metropolis, not {type(fit).__name__}."
        )


def calibration(result: "Calibration", pars: Names = None, *, ax: Canvas = None) -> Figure:
    """The ranks from `cn.calibrate`. Each bar of a calibrated method is inside the band 99 times in 100."""
    from scipy.stats import binom

    from cobnut.workflow.calibration import N_RANKED_DRAWS

    positions, note = pick(result.variables, pars, DEFAULT_PANELS)
    figure, axes = panels(ax, len(positions), note=note)
    band = binom.interval(0.99, len(result.ranks), 1 / _N_CALIBRATION_BINS)
    for each, position in zip(axes, positions, strict=True):
        name = result.variables.names[position]
        counts, edges = np.histogram(result.ranks[:, position], _N_CALIBRATION_BINS, (0, N_RANKED_DRAWS + 1))
        each.axhspan(*band, color="0.9")
        each.stairs(
            counts, edges, fill=True, alpha=0.7, color=ALARM if name in result.miscalibrated else MAIN
        )
        each.set_xlabel("rank of the true value")
        title(each, name)
    return figure
