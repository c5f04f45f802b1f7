"""Plots of one parameter at a time."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import count
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cobnut.plots.angles import near, periods_of, unrolled
from cobnut.plots.canvas import DEFAULT_PANELS, MAIN, MUTED, label, legend, panels, pick
from cobnut.plots.curves import draw_density, extent, finite, hide_height, levels, shares
from cobnut.results.draws import interval_ends
from cobnut.results.shortcuts import Canvas
from cobnut.results.tables.precis import Result
from cobnut.support.text import Names
from cobnut.workflow import predictions
from cobnut.workflow.blocks import draws_of

if TYPE_CHECKING:
    from cobnut.distributions.base import Distribution

_N_PRIOR_DRAWS = 4000
_MAX_STEMS = 200


def density(result: Result, pars: Names = None, *, prob: float = 0.89, ax: Canvas = None) -> Figure:
    """A smooth density of each parameter, with a bar under its central `prob` interval."""
    ends = interval_ends(prob)

    def draw(each: Axes, name: str, values: np.ndarray) -> None:
        draw_density(each, values, color=MAIN)
        if len(values):
            each.plot(np.quantile(values, ends), [0, 0], color=MAIN, linewidth=4, clip_on=False, zorder=3)
        hide_height(each)

    return _each_parameter(result, pars, ax, draw)


def histogram(result: Result, pars: Names = None, *, bins: int = 40, ax: Canvas = None) -> Figure:
    """A histogram of each parameter, scaled as a density."""

    def draw(each: Axes, name: str, values: np.ndarray) -> None:
        if (whole_numbers := levels(values)) is not None:
            each.bar(whole_numbers, shares(values, whole_numbers), color=MAIN, alpha=0.7)
            each.locator_params("x", integer=True, min_n_ticks=1)
        else:
            counts, edges = np.histogram(values, bins, extent(values))
            each.stairs(
                counts / max(1, len(values)) / np.diff(edges), edges, fill=True, color=MAIN, alpha=0.7
            )

    return _each_parameter(result, pars, ax, draw)


def prior_posterior(
    result: Result,
    pars: Names = None,
    *,
    prior: Mapping[str, Distribution | np.ndarray] | None = None,
    ax: Canvas = None,
) -> Figure:
    """Each parameter's prior and posterior. For a plain function, `prior` maps names to `cn.dist` objects."""
    if prior is None and draws_of(result).model is None:
        raise ValueError("A plain function does not say what its priors are. Pass prior={name: cn.dist...}.")
    priors = predictions.prior(result, _N_PRIOR_DRAWS, seed=0) if prior is None else prior
    panel_numbers = count()

    def draw(each: Axes, name: str, values: np.ndarray) -> None:
        before = priors[name] if name in priors else priors[name.partition("[")[0]]
        sample = finite(before if isinstance(before, np.ndarray) else _draw(before))
        if period := periods_of([result]).get(name):
            before = sample = near(sample, values.mean(), period)
        draw_density(each, values, color=MAIN, label="posterior")
        # Show the bulk of the prior, unless that would leave the posterior too thin to see.
        low, high = extent(values)
        wide = np.clip(np.quantile(sample, [0.07, 0.93]), 5 * low - 4 * high, 5 * high - 4 * low)
        low, high = min(low, wide[0]), max(high, wide[1])
        if isinstance(before, np.ndarray):
            draw_density(each, sample, fill=False, color=MUTED, linestyle="--", label="prior")
        else:
            each.plot(*_exact_density(before, low, high), color=MUTED, linestyle="--", label="prior")
        each.set_xlim(low - 0.02 * (high - low), high + 0.02 * (high - low))
        hide_height(each)
        if next(panel_numbers) == 0:
            legend(each)

    return _each_parameter(result, list(prior) if prior and pars is None else pars, ax, draw)


def distribution(
    dist: Distribution, limits: tuple[float, float] | None = None, *, ax: Canvas = None
) -> Figure:
    """The density of a `cn.dist`, or its probabilities, over `limits` or nearly all of its mass."""
    if not hasattr(dist, "draw") or isinstance(dist, type):
        raise TypeError(f"Expected a distribution such as cn.dist.gamma(2, 1), not {dist!r}.")
    sample = _draw(dist)
    if sample.ndim > 1:
        raise ValueError(
            "Only a distribution of one number, with one value for each parameter, can be plotted."
        )
    figure, (each,) = panels(ax, 1, size=(5.5, 3.2))
    grid, heights = _exact_density(dist, *(limits or extent(finite(sample))))
    # With no colour given, each further distribution on the same axes gets the next one.
    (line,) = each.plot(grid, heights, "o" if dist.discrete else "", markersize=4, label=label(repr(dist)))
    if dist.discrete:
        each.vlines(grid, 0, heights, color=line.get_color(), alpha=0.5)
        each.locator_params("x", integer=True)
    else:
        each.fill_between(grid, heights, color=line.get_color(), alpha=0.15, linewidth=0)
    each.set_ylabel("probability" if dist.discrete else "density")
    each.set_ylim(bottom=0, auto=True)
    legend(each)
    return figure


def _draw(dist: Distribution) -> np.ndarray:
    return np.asarray(dist.draw(np.random.default_rng(0), _N_PRIOR_DRAWS), dtype=float)


def _exact_density(dist: Distribution, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    if dist.discrete:
        grid = np.unique(np.linspace(np.ceil(low), np.floor(high), _MAX_STEMS).round())
    else:
        edges = np.linspace(low, high, 501)
        grid = (edges[:-1] + edges[1:]) / 2  # a density may be infinite at the very end of its support
    return grid, np.asarray(dist.pdf(grid))


def _each_parameter(
    result: Result, pars: Names, ax: Canvas, draw: Callable[[Axes, str, np.ndarray], None]
) -> Figure:
    draws = unrolled(result)
    positions, note = pick(draws, pars, DEFAULT_PANELS)
    figure, axes = panels(ax, len(positions), 2 if len(positions) == 4 else 3, note=note)
    for each, position in zip(axes, positions, strict=True):
        draw(each, draws.names[position], finite(draws.flat[:, position]))
        each.set_xlabel(label(draws.names[position]))
    return figure
