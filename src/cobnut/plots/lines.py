"""What a model predicts along one predictor, over the data."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, get_epoch
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from cobnut.data.columns import as_column, missing_in
from cobnut.plots.canvas import COLOURS, MAX_PANELS, MUTED, colour, label, legend, named, panels, title
from cobnut.results.draws import evenly_spaced, interval_ends
from cobnut.results.shortcuts import Canvas
from cobnut.results.tables.precis import Result
from cobnut.target.model_protocol import GenerativeModel, PredictorColumn, unseen_levels
from cobnut.workflow.blocks import draws_of, model_of, noise_stream

_N_GRID, _N_FINE_GRID = 50, 300
_ROUGH = 0.03  # a bend in the line, as a share of the height of the plot
_N_DRAWS = 4000
_N_PANEL_DRAWS = 500
_MAX_POINTS = 10_000
_MAX_TICKS = 20
_SLOT = 0.6  # the share of a category's width that its groups take
# How strong and, on a categorical axis, how wide each band is, and what it shows.
_BANDS = {"draws": (0.12, 2, "of new outcomes"), "mean": (0.35, 6, "interval of the mean")}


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


def _grid(column: PredictorColumn, count: int) -> np.ndarray:
    """Levels as they are, counts as whole numbers, and anything else evenly spaced."""
    if column.levels:
        return np.array(column.levels)
    grid = np.linspace(np.nanmin(column.values), np.nanmax(column.values), count)
    return np.unique(np.round(grid)) if _is_whole(column.values) else grid


def _is_rough(found: Mapping[str, np.ndarray]) -> bool:
    line = found.get("mean", found["draws"]).mean(axis=0)
    height = np.ptp(line) + 3 * found["draws"].std(axis=0).mean()
    return bool(np.any(np.abs(np.diff(line, 2)) > _ROUGH * height))


def _axes(columns: Mapping[str, PredictorColumn], taken: set[str | None]) -> list[str]:
    """The predictors that can be an axis, best first: measurements of rows, then of groups, then ids."""

    def rank(name: str) -> tuple[object, ...]:
        column = columns[name]
        count = len(column.levels) if column.is_categorical else -len(np.unique(column.values))
        return (
            name in taken or bool(taken & {*column.groups}),
            column.is_trials,
            column.is_categorical,
            bool(column.levels),
            bool(column.groups),
            count,
        )

    return sorted((name for name, column in columns.items() if column.values.ndim == 1), key=rank)


class _Group(NamedTuple):
    """The rows of one curve, and the values at which the other predictors are held for it."""

    name: str
    rows: np.ndarray
    held: dict[str, ArrayLike]


class _Curves(NamedTuple):
    """One outcome along one predictor."""

    model: GenerativeModel
    y: str
    x: str
    columns: dict[str, PredictorColumn]
    trials: str | None
    new_groups: list[str]
    prob: float
    along: np.ndarray | None  # the values of x, if they were chosen

    def place(self, values: np.ndarray) -> np.ndarray:
        """On the horizontal axis."""
        column = self.columns[self.x]
        if column.is_categorical:
            positions = {level: k for k, level in enumerate(self.categories)}
            return np.array([positions.get(value, np.nan) for value in values.tolist()])
        if values.dtype.kind == "U":
            import pandas as pd

            epoch = pd.Timestamp(get_epoch(), tz="UTC")  # type: ignore[no-untyped-call]
            moments = pd.to_datetime(values, format="ISO8601", utc=True)
            return np.asarray((moments - epoch) / pd.Timedelta(days=1))
        return values

    @property
    def categories(self) -> Sequence[object]:
        return self.columns[self.x].levels if self.along is None else self.along.tolist()

    def predict(self, flat: np.ndarray, group: _Group) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The values of x, and the draws there. A line that bends sharply between them gets more."""
        column = self.columns[self.x]
        grid = _grid(column, _N_GRID) if self.along is None else self.along
        if not column.is_categorical:
            grid = grid[np.argsort(self.place(grid))]
        found = self._at(flat, group, grid)
        if self.along is None and len(fine := _grid(column, _N_FINE_GRID)) > len(grid) and _is_rough(found):
            return fine, self._at(flat, group, fine)
        return grid, found

    def _at(self, flat: np.ndarray, group: _Group, grid: np.ndarray) -> dict[str, np.ndarray]:
        data = {name: np.broadcast_to(x, (len(grid), *np.shape(x))) for name, x in group.held.items()}
        data |= {
            name: np.array(unseen_levels(self.columns[name].levels, len(grid))) for name in self.new_groups
        }
        found = self.model.simulate_with_mean(flat, data | {self.x: grid}, self.y, noise_stream(0))
        with np.errstate(invalid="ignore"):
            return {key: values / (data[self.trials] if self.trials else 1) for key, values in found.items()}

    def draw(self, ax: Axes, flat: np.ndarray, group: _Group, tint: str, shift: float) -> None:
        """For a group with no name, the legend explains the bands instead."""
        column, name, (grid, found) = self.columns[self.x], group.name, self.predict(flat, group)
        where, is_binary = self.place(grid) + shift, np.isin(self.model.outcomes[self.y], (0, 1)).all()
        for key, (alpha, width, meaning) in _BANDS.items():
            if key in found and not (is_binary and key == "draws"):
                low, high = np.quantile(found[key], interval_ends(self.prob), axis=0)
                legend_entry = "" if name else f"{self.prob:.0%} {meaning}"
                if column.is_categorical:
                    ax.vlines(where, low, high, tint, alpha=alpha + 0.25, linewidth=width, label=legend_entry)
                else:
                    ax.fill_between(
                        where, low, high, color=tint, alpha=alpha, linewidth=0, label=legend_entry
                    )
        line = found.get("mean", found["draws"]).mean(axis=0)
        ax.plot(where, line, "o" if column.is_categorical else "-", color=tint, label=label(name or "mean"))

    def scatter(self, ax: Axes, group: _Group, tint: str, shift: float, jitter: float) -> None:
        of_outcome = self.model.outcome_rows[self.y]
        shown = np.flatnonzero(group.rows[of_outcome])
        shown = shown[evenly_spaced(len(shown), _MAX_POINTS)]
        where = self.place(self.columns[self.x].values[of_outcome[shown]]) + shift
        where = where + np.random.default_rng(0).uniform(-jitter, jitter, len(where))
        trials = self.columns[self.trials].values[of_outcome[shown]] if self.trials else 1
        with np.errstate(invalid="ignore"):
            heights = self.model.outcomes[self.y][shown] / trials
        # A line for one subject says nothing of the other subjects' rows.
        ids = [name for name in group.held if self.columns[name].levels and not self.columns[name].is_time]
        is_own = np.ones(len(shown), bool)
        for name in ids:
            is_own &= self.columns[name].values[of_outcome[shown]] == group.held[name]
        alpha = min(0.7, 10 / np.sqrt(len(where) + 1))
        ax.plot(where[is_own], heights[is_own], ".", color=tint, alpha=alpha, zorder=0.5)
        if not is_own.all():
            pale = MUTED if tint == "black" else tint
            ax.plot(where[~is_own], heights[~is_own], ".", color=pale, alpha=alpha / 2, zorder=0.4)

    def together(self, ax: Axes, flat: np.ndarray, groups: list[_Group]) -> None:
        """On a categorical axis, the groups stand side by side."""
        width = _SLOT / len(groups) if self.columns[self.x].is_categorical else 0.0
        for number, group in enumerate(groups):
            shift = (number - (len(groups) - 1) / 2) * width
            self.draw(ax, flat, group, colour(number), shift)
            self.scatter(ax, group, colour(number) if len(groups) > 1 else "black", shift, 0.3 * width)
        self.name_axes(ax)

    def name_axes(self, ax: Axes) -> None:
        ax.set(xlabel=label(self.x), ylabel=label(f"{self.y} / {self.trials}" if self.trials else self.y))
        column, levels = self.columns[self.x], self.categories
        if column.is_time and isinstance(column.levels[0], str):
            ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))  # type: ignore[no-untyped-call]
            ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
        elif column.is_categorical:
            ticks = np.arange(len(levels))[:: -(-len(levels) // _MAX_TICKS)]
            names = [label(levels[k]) for k in ticks]
            is_crowded = sum(map(len, names)) > 50
            ax.set_xticks(ticks, names, rotation=45 * is_crowded, ha="right" if is_crowded else "center")


def _short(value: object) -> str:
    return f"{round(value, 12):z.4g}" if isinstance(value, float) else str(value)


def _groups(curves: _Curves, by: str | None, at: Mapping[str, ArrayLike]) -> tuple[list[_Group], int]:
    """As many as can be shown, and how many there are."""
    columns = curves.columns
    others = [name for name in columns if name not in (curves.x, by, *curves.new_groups)]

    def group(name: str, rows: np.ndarray, own: Mapping[str, ArrayLike]) -> _Group:
        return _Group(name, rows, {**{each: _typical(columns[each], rows) for each in others}, **at, **own})

    if by is None:
        return [group("", np.ones(len(columns[curves.x].values), bool), {})], 1
    values = columns[by].values
    levels = columns[by].levels or np.unique(values[~missing_in(values)]).tolist()
    return [group(f"{by} = {_short(x)}", values == x, {by: x}) for x in levels[:MAX_PANELS]], len(levels)


def _conditions(curves: _Curves, groups: list[_Group]) -> str:
    """What all curves hold fixed. What acts only through the prior of a fitted group changes nothing."""
    shown = [f"a new {name}" for name in curves.new_groups]
    for name, value in groups[0].held.items():
        through = set(curves.columns[name].groups)
        is_shared = not np.ndim(value) and all(np.array_equal(group.held[name], value) for group in groups)
        if is_shared and (not through or through & set(curves.new_groups)):
            shown.append(f"{name} = {_short(value)}")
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
    Several values in `at` make that predictor the axis, as `at={"year": range(1900, 2040)}` for a forecast.
    """
    interval_ends(prob)
    model = model_of(draws_of(result, 1), "fitted_line")
    y = named("outcome", y, list(model.outcomes))
    if model.outcomes[y].ndim != 1 or not (columns := model.predictors(y)):
        raise ValueError(
            f"A line needs an outcome that has one value, and a predictor, in each row. {y!r} has not."
        )
    at = {named("predictor", name, list(columns)): value for name, value in (at or {}).items()}
    by = named("predictor", by, _axes(columns, set())) if by else None
    ranges = [name for name, value in at.items() if columns[name].values.ndim == 1 and np.size(value) > 1]
    x = named("predictor of one column", x or next(iter(ranges), None), _axes(columns, {by, *at}))
    if others := [name for name in ranges if name != x]:
        raise ValueError(f"at has several values for {others[0]!r}, but the axis is {x!r}. Give it one.")
    along = np.ravel(as_column(at.pop(x))) if ranges else None
    if x == by:
        raise ValueError(f"{x!r} cannot be both the axis and the groups.")
    chosen = [name for name in (x, by, *at) if name]
    new_groups = [g for g in columns if g not in chosen and any(g in columns[name].groups for name in chosen)]
    # A formula's population-level terms may be about the groups, so no one group goes with all their values.
    if model.target.has_terms and not {*chosen} & {*model.group_columns}:
        new_groups = [name for name in columns if name in (*new_groups, *model.group_columns)]
    trials = next((name for name, column in columns.items() if column.is_trials and name != x), None)
    curves = _Curves(model, y, x, columns, trials, new_groups, prob, along)
    groups, count = _groups(curves, by, at)
    note = _conditions(curves, groups)
    if count <= len(COLOURS):
        figure, (each,) = panels(ax, 1, size=(6.0, 4.2))
        curves.together(each, draws_of(result, _N_DRAWS).flat, groups)
        each.set_title(note, loc="left", fontsize="small")
        legend(each)
        return figure
    note = f"{len(groups)} of {count:,} groups. {note}" if count > len(groups) else note
    figure, axes = panels(ax, len(groups), math.ceil(math.sqrt(1.3 * len(groups))), (2.0, 1.7), note)
    flat = draws_of(result, _N_PANEL_DRAWS).flat
    for each in axes[1:]:
        each.sharex(axes[0])
        each.sharey(axes[0])
    for each, group in zip(axes, groups, strict=True):
        curves.together(each, flat, [group])
        title(each, group.name)
        each.label_outer()
    return figure
