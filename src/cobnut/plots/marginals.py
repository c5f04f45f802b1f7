"""Plots of one parameter at a time."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from cobnut.plots.canvas import DEFAULT_PANELS, MAIN, MUTED, label, panels, pick
from cobnut.plots.curves import draw_density, extent, finite, hide_height, levels, shares
from cobnut.results.draws import interval_ends
from cobnut.workflow import predictions
from cobnut.workflow.blocks import draws_of

_N_PRIOR_DRAWS = 4000
_MAX_STEMS = 200


def density(result: Any, pars: Any = None, *, prob: float = 0.89, ax: Any = None) -> Any:
    """A smooth density of each parameter, with a bar under its central `prob` interval."""
    ends = interval_ends(prob)

    def draw(each: Any, name: str, values: np.ndarray) -> None:
        draw_density(each, values, color=MAIN)
        if len(values):
            each.plot(np.quantile(values, ends), [0, 0], color=MAIN, linewidth=4, clip_on=False, zorder=3)
        hide_height(each)

    return _each_parameter(result, pars, ax, draw)


def histogram(result: Any, pars: Any = None, *, bins: int = 40, ax: Any = None) -> Any:
    """A histogram of each parameter, scaled as a density."""

    def draw(each: Any, name: str, values: np.ndarray) -> None:
        if (whole_numbers := levels(values)) is not None:
            each.bar(whole_numbers, shares(values, whole_numbers), color=MAIN, alpha=0.7)
            each.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
        else:
            counts, edges = np.histogram(values, bins, extent(values))
            each.stairs(
                counts / max(1, len(values)) / np.diff(edges), edges, fill=True, color=MAIN, alpha=0.7
            )

    return _each_parameter(result, pars, ax, draw)


def prior_posterior(
    result: Any, pars: Any = None, *, prior: Mapping[str, Any] | None = None, ax: Any = None
) -> Any:
    """Each parameter's prior and posterior. For a plain function, `prior` maps names to `cn.dist` objects."""
    if prior is None and draws_of(result).model is None:
        raise ValueError("A plain function does not say what its priors are. Pass prior={name: cn.dist...}.")
    priors = predictions.prior(result, _N_PRIOR_DRAWS, seed=0) if prior is None else prior

    def draw(each: Any, name: str, values: np.ndarray) -> None:
        before = priors[name] if name in priors else priors[name.partition("[")[0]]
        sample = finite(before if isinstance(before, np.ndarray) else _draw(before))
        draw_density(each, values, color=MAIN, label="posterior")
        # Show the bulk of the prior, unless that would leave the posterior too thin to see.
        low, high = extent(values)
        wide = np.clip(np.quantile(sample, [0.07, 0.93]), 5 * low - 4 * high, 5 * high - 4 * low)
        low, high = min(low, wide[0]), max(high, wide[1])
        style = {"color": MUTED, "linestyle": "--", "label": "prior"}
        if isinstance(before, np.ndarray):
            draw_density(each, sample, fill=False, **style)
        else:
            each.plot(*_exact_density(before, low, high), **style)
        each.set_xlim(low - 0.02 * (high - low), high + 0.02 * (high - low))
        hide_height(each)
        if not legends:
            legends.append(each.legend(frameon=False, fontsize="small"))

    legends: list[Any] = []
    return _each_parameter(result, list(prior) if prior and pars is None else pars, ax, draw)


def distribution(dist: Any, limits: tuple[float, float] | None = None, *, ax: Any = None) -> Any:
    """The density of a `cn.dist`, or its probabilities, over `limits` or nearly all of its mass."""
    if not hasattr(dist, "draw") or isinstance(dist, type):
        raise TypeError(f"Expected a distribution such as cn.dist.gamma(2, 1), not {dist!r}.")
    sample = np.asarray(_draw(dist), dtype=float)
    if sample.ndim > 1:
        raise ValueError(
            "Only a distribution of one number, with one value for each parameter, can be plotted."
        )
    figure, (each,) = panels(ax, 1, size=(5.5, 3.2))
    grid, heights = _exact_density(dist, *(limits or extent(finite(sample))))
    # With no colour given, each further distribution on the same axes gets the next one.
    style = {"marker": "o", "linestyle": "none", "markersize": 4} if dist.discrete else {}
    (line,) = each.plot(grid, heights, label=label(repr(dist)), **style)
    if dist.discrete:
        each.vlines(grid, 0, heights, color=line.get_color(), alpha=0.5)
        each.xaxis.get_major_locator().set_params(integer=True)
    else:
        each.fill_between(grid, heights, color=line.get_color(), alpha=0.15, linewidth=0)
    each.set_ylabel("probability" if dist.discrete else "density")
    each.set_ylim(bottom=0, auto=True)
    each.legend(frameon=False, fontsize="small")
    return figure


def _draw(dist: Any) -> Any:
    return dist.draw(np.random.default_rng(0), _N_PRIOR_DRAWS)


def _exact_density(dist: Any, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    if dist.discrete:
        grid = np.unique(np.linspace(np.ceil(low), np.floor(high), _MAX_STEMS).round())
    else:
        edges = np.linspace(low, high, 501)
        grid = (edges[:-1] + edges[1:]) / 2  # a density may be infinite at the very end of its support
    return grid, np.asarray(dist.pdf(grid))


def _each_parameter(result: Any, pars: Any, ax: Any, draw: Callable[[Any, str, np.ndarray], None]) -> Any:
    draws = draws_of(result)
    positions, note = pick(draws.variables, pars, DEFAULT_PANELS)
    figure, axes = panels(ax, len(positions), 2 if len(positions) == 4 else 3, note=note)
    for each, position in zip(axes, positions, strict=True):
        draw(each, draws.names[position], finite(draws.flat[:, position]))
        each.set_xlabel(label(draws.names[position]))
    return figure
