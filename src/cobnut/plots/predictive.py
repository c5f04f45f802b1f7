"""Simulated outcomes against the observed ones."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cobnut.plots.canvas import DEFAULT_PANELS, MAIN, MAX_PANELS, label, legend, named, panels, title
from cobnut.plots.curves import extent, finite, hide_height, levels, shares, smooth_density
from cobnut.results.draws import Draws
from cobnut.results.shortcuts import Canvas
from cobnut.results.tables.precis import Result
from cobnut.support.text import Names, as_list
from cobnut.target.model_protocol import GenerativeModel, row_numbers
from cobnut.workflow.blocks import beside, draw_blocks, draws_of, model_of, noise_stream

_MAX_SINGLE_ROWS = 30
_INTERVAL = (0.055, 0.5, 0.945)


def predictive_check(
    result: Result,
    outcomes: Names = None,
    *,
    by: str | None = None,
    n: int = 100,
    seed: int = 0,
    ax: Canvas = None,
) -> Figure:
    """The distribution of each observed outcome, against those of `n` data sets simulated from the result.

    It shows densities; for counts the share of each; and for up to 30 rows each row. The draws are
    censored as the data were, and an outcome that predicts another stays as it was observed.
    `by` gives each value of a predictor a panel.
    """
    draws = draws_of(result, n)
    model = model_of(draws, "predictive_check")
    wanted = as_list(outcomes or list(model.outcomes)[:DEFAULT_PANELS])
    names = [named("outcome", name, list(model.outcomes)) for name in wanted or [""]]
    groups = {name: groups_of(model, name, by) for name in names}
    count = sum(map(len, groups.values()))
    figure, axes = panels(ax, count, *((4, (3.6, 2.8)) if by else (2, (5.5, 3.4))))
    free = iter(axes)
    for name in names:
        observed, rows = np.ravel(model.outcomes[name]), row_numbers(model)[name]
        for heading, kept in groups[name].items():
            each = next(free)
            each.set_xlabel(label(name))
            title(each, heading)
            # Each panel starts the same stream again, so that no more than a block of draws is held.
            simulated = (values[kept] for values in replicates_of(draws, name, seed))
            _compare(each, observed[kept], simulated, rows[kept] if len(rows) == len(observed) else None)
            if not by or each is axes[0]:
                legend(each, ncols=2, loc="lower right", bbox_to_anchor=(1, 1.1 if by else 1))
    return figure


def replicates_of(draws: Draws, outcome: str, seed: int) -> Iterator[np.ndarray]:
    """For each draw, stand-ins for the observed values."""
    model, rng = model_of(draws, "This plot"), noise_stream(seed)

    def simulate(flat: np.ndarray) -> np.ndarray:
        return np.reshape(model.simulate_as_observed(flat, outcome, rng), (len(flat), -1))

    return chain.from_iterable(draw_blocks(simulate, draws.flat))


def groups_of(model: GenerativeModel, outcome: str, by: str | None) -> dict[str, np.ndarray | slice]:
    """The heading of each panel, and which of the observed values it shows."""
    if by is None:
        return {"": slice(None)}
    values, column = beside(model, outcome, by)
    present = set(values[values == values].tolist())  # NaN is no group
    if len(present) > MAX_PANELS:
        raise ValueError(f"{by} has {len(present):,} values, and this plot takes at most {MAX_PANELS}.")
    in_order = [level for level in column.levels or sorted(present) if level in present]
    return {f"{by} = {level}": values == level for level in in_order}


def _compare(
    ax: Axes, observed: np.ndarray, replicates: Iterator[np.ndarray], rows: np.ndarray | None
) -> None:
    first = next(replicates)
    replicates = chain([first], replicates)
    if len(observed) <= _MAX_SINGLE_ROWS:
        _compare_rows(ax, observed, replicates, rows)
    elif levels(finite(observed)) is not None and np.array_equal(first, first.round(), equal_nan=True):
        _compare_counts(ax, observed, replicates)
    else:
        _compare_densities(ax, observed, replicates)


def _draw_intervals(ax: Axes, x: np.ndarray, low: np.ndarray, middle: np.ndarray, high: np.ndarray) -> None:
    ax.errorbar(
        x, middle, [middle - low, high - middle], fmt="o", markersize=4, color=MAIN, label="simulated, 89%"
    )
    ax.locator_params("x", integer=True, nbins=10)


def _compare_rows(
    ax: Axes, observed: np.ndarray, replicates: Iterable[np.ndarray], rows: np.ndarray | None
) -> None:
    rows = np.arange(1, len(observed) + 1) if rows is None else rows
    _draw_intervals(ax, rows, *np.nanquantile(list(replicates), _INTERVAL, axis=0))
    ax.plot(rows, observed, "x", color="black", label="observed", zorder=3)
    ax.set(ylabel=ax.get_xlabel(), xlabel="row", xlim=(rows[0] - 0.6, rows[-1] + 0.6))


def _compare_counts(ax: Axes, observed: np.ndarray, replicates: Iterable[np.ndarray]) -> None:
    # A little beyond the data, to show a model that predicts values never seen.
    low, high = extent(finite(observed))
    whole_numbers = np.arange(np.ceil(low) - 3, high + 4)
    predicted = np.quantile(
        [shares(finite(values), whole_numbers) for values in replicates], _INTERVAL, axis=0
    )
    actual = shares(finite(observed), whole_numbers)
    seen = (predicted[-1] > 0) | (actual > 0)
    ax.bar(whole_numbers[seen], actual[seen], color="0.8", label="observed")
    _draw_intervals(ax, whole_numbers[seen], *predicted[:, seen])
    ax.set_ylabel("share of rows")


def _compare_densities(ax: Axes, observed: np.ndarray, replicates: Iterable[np.ndarray]) -> None:
    for number, values in enumerate(replicates):
        name = "simulated" * (not number)
        ax.plot(*smooth_density(finite(values)), color=MAIN, alpha=0.2, linewidth=0.6, label=name)
    ax.plot(*smooth_density(finite(observed)), color="black", linewidth=2, label="observed")
    low, high = extent(finite(observed))
    ax.set_xlim(*np.clip(ax.get_xlim(), 2 * low - high, 2 * high - low))
    hide_height(ax)
