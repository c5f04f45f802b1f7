"""What a model predicts along one predictor, over the data."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from cobnut.data.columns import missing_in
from cobnut.plots.canvas import COLOURS, MAX_PANELS, colour, label, legend, named, panels, title
from cobnut.results.draws import evenly_spaced, interval_ends
from cobnut.results.shortcuts import Canvas
from cobnut.results.tables.precis import Result
from cobnut.target.model_protocol import GenerativeModel, PredictorColumn
from cobnut.workflow.blocks import draws_of, model_of, noise_stream

_N_GRID = 50
_N_DRAWS = 4000
_N_PANEL_DRAWS = 500
_MAX_POINTS = 10_000
_MAX_TICKS = 20


def _is_whole(values: np.ndarray) -> bool:
    return values.ndim == 1 and np.array_equal(values, np.round(values), equal_nan=True)


def _typical(column: PredictorColumn, rows: np.ndarray) -> ArrayLike:
    """In some rows if it is constant there, as a school's district is; and otherwise in them all."""
    values = column.values[rows]
    values = values if len(values) and np.all(values == values[0]) else column.values
    values = values[~missing_in(values).reshape(len(values), -1).any(axis=1)]
    if column.levels:
        distinct, counts = np.unique(values, return_counts=True)
        return np.asarray(distinct[counts.argmax()])
    return int(np.sort(values)[len(values) // 2]) if _is_whole(values) else values.mean(axis=0)


def _grid(column: PredictorColumn) -> np.ndarray:
    """Levels as they are, counts as whole numbers, and anything else evenly spaced."""
    if column.levels:
        return np.array(column.levels)
    grid = np.linspace(np.nanmin(column.values), np.nanmax(column.values), _N_GRID)
    return np.unique(np.round(grid)) if _is_whole(column.values) else grid


def _unseen_levels(column: PredictorColumn, count: int) -> np.ndarray:
    top = max(column.levels)
    return np.array([f"{top}{k}" if isinstance(top, str) else top + 1 + k for k in range(count)])


def _default_axis(columns: Mapping[str, PredictorColumn], taken: set[str | None]) -> list[str]:
    """The predictors that can be an axis, best first: measurements with many values, then few levels."""

    def rank(name: str) -> tuple[bool, bool, bool, int]:
        column = columns[name]
        return (
            name in taken,
            column.is_trials,
            bool(column.levels),
            len(column.levels) or -len(np.unique(column.values)),
        )

    return sorted((name for name, column in columns.items() if column.values.ndim == 1), key=rank)


class _Curves(NamedTuple):
    """One outcome along one predictor."""

    model: GenerativeModel
    y: str
    x: str
    columns: dict[str, PredictorColumn]
    trials: str | None
    new_groups: list[str]
    prob: float

    def place(self, values: np.ndarray) -> np.ndarray:
        """On the horizontal axis."""
        positions = {level: k for k, level in enumerate(self.columns[self.x].levels)}
        return np.array([positions.get(value, np.nan) for value in values.tolist()]) if positions else values

    def predict(self, flat: np.ndarray, fixed: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]:
        grid = _grid(self.columns[self.x])
        data = {name: np.broadcast_to(value, (len(grid), *np.shape(value))) for name, value in fixed.items()}
        data |= {name: _unseen_levels(self.columns[name], len(grid)) for name in self.new_groups} | {
            self.x: grid
        }
        found = self.model.simulate_with_mean(flat, data, self.y, noise_stream(0))
        with np.errstate(invalid="ignore"):
            return {key: values / (data[self.trials] if self.trials else 1) for key, values in found.items()}

    def draw(
        self, ax: Axes, found: dict[str, np.ndarray], tint: str, name: str, shift: float, explains: bool
    ) -> None:
        where, is_categorical = (
            self.place(_grid(self.columns[self.x])) + shift,
            bool(self.columns[self.x].levels),
        )
        bands = [("mean", 0.35, 6, "interval of the mean"), ("draws", 0.12, 2, "of new outcomes")]
        is_binary = np.isin(self.model.outcomes[self.y], (0, 1)).all()
        for key, alpha, width, meaning in [band for band in bands[: 2 - is_binary] if band[0] in found][::-1]:
            low, high = np.quantile(found[key], interval_ends(self.prob), axis=0)
            style = (
                partial(ax.vlines, linewidth=width)
                if is_categorical
                else partial(ax.fill_between, linewidth=0)
            )
            style(
                where,
                low,
                high,
                color=tint,
                alpha=alpha + 0.25 * is_categorical,
                label=f"{self.prob:.0%} {meaning}" * explains,
            )
        ax.plot(
            where,
            found.get("mean", found["draws"]).mean(axis=0),
            "o" if is_categorical else "-",
            color=tint,
            label=name,
        )

    def scatter(self, ax: Axes, rows: np.ndarray, tint: str, shift: float, width: float) -> None:
        """`rows` says which of the data's are shown."""
        observed = np.flatnonzero(rows[self.model.outcome_rows[self.y]])
        observed = observed[evenly_spaced(len(observed), _MAX_POINTS)]
        of_data = self.model.outcome_rows[self.y][observed]
        where = self.place(self.columns[self.x].values[of_data]) + shift
        if self.columns[self.x].levels:
            where = where + np.random.default_rng(0).uniform(-width, width, len(where))
        with np.errstate(invalid="ignore"):
            heights = self.model.outcomes[self.y][observed] / (
                self.columns[self.trials].values[of_data] if self.trials else 1
            )
        ax.plot(where, heights, ".", color=tint, alpha=min(0.7, 10 / np.sqrt(len(where) + 1)), zorder=0.5)

    def name_axes(self, ax: Axes) -> None:
        ax.set(xlabel=label(self.x), ylabel=label(f"{self.y} / {self.trials}" if self.trials else self.y))
        if levels := self.columns[self.x].levels:
            ticks = np.arange(len(levels))[:: -(-len(levels) // _MAX_TICKS)]
            names = [label(levels[k]) for k in ticks]
            is_crowded = sum(map(len, names)) > 50
            ax.set_xticks(ticks, names, rotation=45 * is_crowded, ha="right" if is_crowded else "center")


def _short(value: object) -> str:
    return f"{round(value, 12):z.4g}" if isinstance(value, float) else str(value)


def _conditions(held: Mapping[str, ArrayLike], new_groups: list[str]) -> str:
    shown = [f"a new {name}" for name in new_groups]
    shown += [f"{name} = {_short(value)}" for name, value in held.items() if not np.ndim(value)]
    return ", ".join(map(label, shown[:4])) + ", …" * (len(shown) > 4)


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

    Ids and categories get a point for each level. Along a predictor of group effects, the line is that of
    a new group. `by` draws each group in a colour, or, for more than 8, in a panel. Other predictors are
    held at the values in `at`, or else at their mean (for counts their median, for ids the commonest).
    """
    interval_ends(prob)
    model = model_of(draws_of(result, 1), "fitted_line")
    y = named("outcome", y, list(model.outcomes))
    if model.outcomes[y].ndim != 1 or not (columns := model.predictors(y)):
        raise ValueError(
            f"A line needs an outcome that has one value, and a predictor, in each row. {y!r} has not."
        )
    at = {named("predictor", name, list(columns)): value for name, value in (at or {}).items()}
    by = by and named("predictor", by, _default_axis(columns, set()))
    x = named("predictor", x, _default_axis(columns, {by, *at}))
    if x == by:
        raise ValueError(f"{x!r} cannot be both the axis and the groups.")
    chosen = [name for name in (x, by, *at) if name]
    new_groups = [
        g
        for g in dict.fromkeys(g for name in chosen for g in columns[name].groups)
        if g in columns.keys() - chosen
    ]
    trials = next((name for name, column in columns.items() if column.is_trials and name != x), None)
    curves = _Curves(model, y, x, columns, trials, new_groups, prob)

    n_rows = len(columns[x].values)
    groups = (
        (columns[by].levels or np.unique(columns[by].values[~missing_in(columns[by].values)]).tolist())
        if by
        else [None]
    )
    in_panels, others = (
        len(groups) > len(COLOURS),
        [name for name in columns if name not in (x, by, *new_groups)],
    )
    held = [
        {
            name: _typical(columns[name], columns[by].values == group if by else np.ones(n_rows, bool))
            for name in others
        }
        | at
        for group in groups[:MAX_PANELS]
    ]
    # What acts only through the prior of a fitted group changes nothing.
    shared = {
        name: value
        for name, value in held[0].items()
        if all(np.array_equal(each[name], value) for each in held)
        and (not columns[name].groups or set(columns[name].groups) & set(new_groups))
    }
    note = _conditions(shared, new_groups)
    if in_panels:
        note = "; ".join(
            filter(None, [f"{MAX_PANELS} of {len(groups):,} groups" * (len(groups) > MAX_PANELS), note])
        )
        figure, axes = panels(ax, len(held), int(np.ceil(np.sqrt(1.3 * len(held)))), (2.0, 1.7), note)
    else:
        figure, axes = panels(ax, 1, size=(6.0, 4.2))
        axes[0].set_title(note, loc="left", fontsize="small")
    flat = draws_of(result, _N_PANEL_DRAWS if in_panels else _N_DRAWS).flat
    # On a categorical axis, the groups of one panel stand side by side.
    width = 0.3 if in_panels else 0.3 / len(held)
    for number, (group, fixed) in enumerate(zip(groups, held, strict=False)):
        each, tint = (axes[number], colour(0)) if in_panels else (axes[0], colour(number))
        shift = 0.0 if in_panels or not columns[x].levels else (2 * number + 1) * width - 0.3
        name = f"{by} = {_short(group)}" if by else "mean"
        curves.draw(
            each,
            curves.predict(flat, fixed | ({by: np.asarray(group)} if by else {})),
            tint,
            label(name),
            shift,
            not by,
        )
        rows = columns[by].values == group if by else np.ones(n_rows, bool)
        curves.scatter(each, rows, tint if by and not in_panels else "black", shift, 0.6 * width)
        curves.name_axes(each)
        if in_panels:
            title(each, name)
    for each in axes[1:]:
        each.sharex(axes[0])
        each.sharey(axes[0])
    for each in axes if in_panels else ():
        each.autoscale()
        each.label_outer()
    if not in_panels:
        legend(axes[0])
    return figure
