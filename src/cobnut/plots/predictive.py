"""Plots of what a model predicts, against the data."""

from collections.abc import Iterable, Mapping
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from cobnut.data.columns import is_like
from cobnut.plots.canvas import COLOURS, DEFAULT_PANELS, MAIN, colour, label, legend, panels
from cobnut.plots.curves import extent, finite, hide_height, levels, shares, smooth_density
from cobnut.results.draws import evenly_spaced, interval_ends
from cobnut.results.shortcuts import Canvas
from cobnut.results.tables.precis import Result
from cobnut.support.text import Names, as_list, unknown_name
from cobnut.target.model_protocol import GenerativeModel
from cobnut.workflow.blocks import draw_blocks, draws_of, model_of, noise_stream

_N_GRID = 50
_N_LINE_DRAWS = 4000
_MAX_POINTS = 10_000
_MAX_SINGLE_ROWS = 30
_INTERVAL = (0.055, 0.5, 0.945)


def fitted_line(
    result: Result,
    x: str | None = None,
    y: str | None = None,
    *,
    by: str | None = None,
    at: Mapping[str, ArrayLike] | None = None,
    prob: float = 0.89,
    ax: Canvas = None,
) -> Figure:
    """The mean of outcome `y` along predictor `x`, over the data, with bands for it and for new outcomes.

    `by` draws a line for each group. Other predictors are held at the values in `at`, or else at their
    mean (if whole numbers or text, their median or commonest value).
    """
    ends = interval_ends(prob)
    draws = draws_of(result, _N_LINE_DRAWS)
    model = model_of(draws, "fitted_line")
    y = _named("outcome", y, list(model.outcomes))
    observed = model.outcomes[y]
    used = model.named_data
    if observed.ndim != 1 or y not in used:
        raise ValueError(f"A line needs an outcome that is one column of the data, and {y!r} is not.")
    columns = {name: values for name, values in used.items() if name != y and np.ndim(values)}
    per_row = {name: values for name, values in columns.items() if len(values) == len(observed)}
    numeric = [name for name, values in per_row.items() if values.ndim == 1 and values.dtype.kind in "biuf"]
    x = _named("numeric predictor", x, sorted(numeric, key=lambda name: -len(np.unique(per_row[name]))))
    at = {_named("predictor", name, list(per_row)): value for name, value in (at or {}).items()}
    by = by and _named("predictor", by, list(per_row))
    groups = np.unique(per_row[by]) if by else [None]
    if len(groups) > len(COLOURS):
        raise ValueError(f"{by!r} has {len(groups)} groups, and at most {len(COLOURS)} can be told apart.")
    held = {name: _typical(values) for name, values in per_row.items() if name not in (x, by)} | dict(at)
    grid = np.linspace(np.nanmin(per_row[x]), np.nanmax(per_row[x]), _N_GRID)

    figure, (each,) = panels(ax, 1, size=(6.0, 4.2))
    binary = np.isin(observed, (0, 1)).all()
    for number, group in enumerate(groups):
        fixed: dict[str, Any] = held | ({by: group} if by else {})
        data = {name: np.broadcast_to(value, (_N_GRID, *np.shape(value))) for name, value in fixed.items()}
        simulated, mean, trials = _predictions(model, draws.flat, used | data | {x: grid}, y, fixed)
        shade = partial(each.fill_between, grid, color=colour(number), linewidth=0)
        if not binary:
            band = np.quantile(simulated / (fixed[trials] if trials else 1), ends, axis=0)
            shade(*band, alpha=0.12, label=f"{prob:.0%} of new outcomes" * (not by))
        if mean is not None:
            band = np.quantile(mean, ends, axis=0)
            shade(*band, alpha=0.35, label=f"{prob:.0%} interval of the mean" * (not by))
        line = (simulated if mean is None else mean).mean(axis=0)
        each.plot(grid, line, color=colour(number), label=label(f"{by} = {group}") if by else "mean")
        rows = np.flatnonzero(per_row[by] == group) if by else np.arange(len(observed))
        rows = rows[evenly_spaced(len(rows), _MAX_POINTS)]
        with np.errstate(invalid="ignore"):
            heights = observed[rows] / (per_row[trials][rows] if trials else 1)
        faint = min(0.7, 10 / np.sqrt(len(rows)))
        each.plot(
            per_row[x][rows], heights, ".", color=colour(number) if by else "black", alpha=faint, zorder=0.5
        )
    each.set(xlabel=label(x), ylabel=label(f"{y} / {trials}" if trials else y))
    if shown := [f"{name} = {_short(value)}" for name, value in held.items() if not np.ndim(value)]:
        each.set_title(
            ", ".join(map(label, shown[:4])) + ", …" * (len(shown) > 4), loc="left", fontsize="small"
        )
    legend(each)
    return figure


def _predictions(
    model: GenerativeModel, flat: np.ndarray, data: dict[str, np.ndarray], y: str, fixed: Mapping[str, Any]
) -> tuple[np.ndarray, np.ndarray | None, str | None]:
    """Simulated outcomes; the `<-` line that is their mean, if any; and the column of trials scaling it.

    Which line is the mean depends on the family (it is not `mu` for a lognormal), so the simulation decides.
    """
    del data[y]
    rng = noise_stream(0)
    simulated = model.simulate(flat, data, names=[y], rng=rng)[y]
    if simulated.shape[1:] != (_N_GRID,):
        raise ValueError(f"{y!r} does not have one value for each row of its predictors, so it has no line.")
    counts = [name for name, value in fixed.items() if isinstance(value, int | np.integer) and value > 1]
    for name in model.links:
        try:
            values = model.link(flat, data, names=[name], rng=rng)[name]
        except ValueError:  # a line of another outcome, whose columns no longer match
            continue
        for trials in [None, *counts] if values.shape == simulated.shape else []:
            errors = simulated - values * (fixed[trials] if trials else 1)
            noise = errors.std(axis=0) / np.sqrt(len(errors)) + 1e-3 * simulated.std()
            if np.mean((errors.mean(axis=0) / noise) ** 2) < 4:
                return simulated, values, trials
    return simulated, None, None


def _named(kind: str, name: str | None, choices: list[str]) -> str:
    if not choices:
        raise ValueError(f"The model has no {kind} to plot.")
    if name is None or name in choices:
        return name or choices[0]
    alike = [choice for choice in choices if is_like(choice, name)]
    if len(alike) != 1:
        raise ValueError(unknown_name(kind, name, choices))
    return alike[0]


def _typical(values: np.ndarray) -> Any:
    if values.dtype.kind not in "biuf":
        distinct, counts = np.unique(values, return_counts=True)
        return distinct[counts.argmax()]
    if values.ndim == 1 and np.array_equal(values, np.round(values)):
        return int(np.sort(values)[len(values) // 2])  # a value that occurs, since it may be an id
    return np.nanmean(values, axis=0)


def _short(value: object) -> str:
    return f"{round(value, 12):z.4g}" if isinstance(value, float) else str(value)


def predictive_check(
    result: Result, outcomes: Names = None, *, n: int = 100, seed: int = 0, ax: Canvas = None
) -> Figure:
    """The distribution of each observed outcome, against those of `n` data sets simulated from the result.

    It shows densities; for counts the share of each; and for up to 30 rows each row.
    """
    draws = draws_of(result, n)
    model = model_of(draws, "predictive_check")
    wanted = as_list(outcomes or list(model.outcomes)[:DEFAULT_PANELS])
    names = [_named("outcome", name, list(model.outcomes)) for name in wanted or [""]]
    figure, axes = panels(ax, len(names), 2, (5.5, 3.4))
    rng = noise_stream(seed)
    for each, name in zip(axes, names, strict=True):

        def simulate(flat: np.ndarray, name: str = name) -> np.ndarray:
            return np.reshape(model.simulate(flat, names=[name], rng=rng)[name], (len(flat), -1))

        observed = np.ravel(model.outcomes[name])
        replicates = chain.from_iterable(draw_blocks(simulate, draws.flat))
        first = next(replicates)
        if len(observed) <= _MAX_SINGLE_ROWS:
            compare = _compare_rows
        elif levels(finite(observed)) is not None and np.array_equal(first, first.round(), equal_nan=True):
            compare = _compare_counts
        else:
            compare = _compare_densities
        each.set_xlabel(label(name))
        compare(each, observed, chain([first], replicates))
        legend(each, ncols=2, loc="lower right", bbox_to_anchor=(1, 1))
    return figure


def _draw_intervals(ax: Axes, x: np.ndarray, low: np.ndarray, middle: np.ndarray, high: np.ndarray) -> None:
    ax.errorbar(
        x, middle, [middle - low, high - middle], fmt="o", markersize=4, color=MAIN, label="simulated, 89%"
    )
    ax.locator_params("x", integer=True, nbins=10)


def _compare_rows(ax: Axes, observed: np.ndarray, replicates: Iterable[np.ndarray]) -> None:
    rows = np.arange(1, len(observed) + 1)
    _draw_intervals(ax, rows, *np.nanquantile(list(replicates), _INTERVAL, axis=0))
    ax.plot(rows, observed, "x", color="black", label="observed", zorder=3)
    ax.set(ylabel=ax.get_xlabel(), xlabel="row", xlim=(0.4, len(rows) + 0.6))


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
