"""The corner plot: contours of every pair of parameters, under each one's density."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure, FigureBase
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from cobnut.plots.angles import near, periods_of, unrolled
from cobnut.plots.canvas import colour, label, new_figure, panels
from cobnut.plots.curves import extent, finite, levels, shares
from cobnut.plots.smoothing import heights_holding, smoothed
from cobnut.results.draws import Draws, interval_ends
from cobnut.results.shortcuts import Canvas
from cobnut.results.tables.precis import Result, listed
from cobnut.support.text import Names, listing, unknown_name
from cobnut.target.transforms import Correlation, Covariance
from cobnut.workflow.comparison import Results, by_name

_MOST_BY_DEFAULT, _MOST = 30, 64
_MOST_POINTS = 50_000
_TRUTH = "#222222"

Columns = dict[str, np.ndarray]
Limits = tuple[float, float]


class _Layer(NamedTuple):
    """One result's draws, by the name of each element."""

    columns: Columns
    colour: str


def corner(
    result: Results,
    pars: Names = None,
    *,
    truths: Mapping[str, ArrayLike] | Sequence[float | None] | np.ndarray | None = None,
    labels: Mapping[str, str] | Sequence[str] | None = None,
    limits: Mapping[str, tuple[float, float]] | None = None,
    contours: Sequence[float] = (0.68, 0.95),
    prob: float = 0.68,
    titles: bool = True,
    ax: Canvas = None,
) -> Figure:
    """Contours for each pair of parameters, under each one's density. A dict or list of results is overlaid.

    Args:
        pars: By default every parameter that varies, up to 30.
        truths: Values to mark with lines: by name, or one for each parameter shown, where None is no line.
        labels: Text for the axes, by name or in order. It may have mathematics, as in `r"$\\sigma$"`.
        limits: The range to show, by name.
        contours: The shares of the draws that the contours enclose.
        prob: The central interval that is shaded, and that each title gives around the median.
        titles: Whether to give those figures.
        ax: A figure to draw on, or a square array of axes.
    """
    ends, enclosed = interval_ends(prob), _checked_shares(contours)
    results: dict[str, Result] = by_name((result,), {})
    everyone = {name: unrolled(each) for name, each in results.items()}
    names, note = _shown(list(everyone.values()), pars)
    layers = [_Layer(_columns(draws, names), colour(k)) for k, draws in enumerate(everyone.values())]
    marks = {
        name: float(cast(float, x)) for name, x in _by_element("truths", truths, names, everyone).items()
    }
    for name, period in periods_of(results.values()).items():  # all on the same turn as the first
        columns = [layer.columns[name] for layer in layers if name in layer.columns]
        for values in columns[1:]:
            values += near(values.mean(), columns[0].mean(), period) - values.mean()
        if name in marks:
            marks[name] = near(marks[name], columns[0].mean(), period)
    texts = {name: label(name) for name in names} | _by_element("labels", labels, names, everyone)
    ranges = {name: _limits(name, layers, marks.get(name)) for name in names}
    for name, given in (limits or {}).items():
        if name not in ranges:
            raise ValueError(f"limits: {unknown_name('parameter in this plot', name, names)}")
        if np.shape(given) != (2,) or not -math.inf < given[0] < given[1] < math.inf:
            raise ValueError(f"limits[{name!r}] must be (low, high), not {given!r}.")
        ranges[name] = given[0], given[1]

    figure, grid = _triangle(ax, len(names), len(layers) if titles else 0, list(ranges.values()))
    for (row, column), each in grid.items():
        x, y = names[column], names[row]
        for number, layer in enumerate(layers):
            if row == column and x in layer.columns:
                _margin(each, layer, x, ranges[x], ends)
                if titles:
                    _title(each, str(texts[x]), layer, x, ends, len(layers) - 1 - number, len(layers) > 1)
            elif x in layer.columns and y in layer.columns:
                _contours(each, layer, (x, y), [ranges[x], ranges[y]], enclosed)
        _mark(each, marks.get(x), marks.get(y) if row != column else None)
        _dress(each, ranges[x], ranges[y] if row != column else None, row == len(names) - 1, column == 0)
        if row == len(names) - 1:
            each.set_xlabel(str(texts[x]))
        if column == 0 and row:
            each.set_ylabel(str(texts[y]))
    figure.align_labels(list(grid.values()))
    _legend(figure, dict(zip(results, layers, strict=True)), note, len(names))
    return figure


def _checked_shares(contours: Sequence[float]) -> list[float]:
    values = np.ravel(contours)
    if values.dtype.kind != "f" or not values.size or not np.all((values > 0) & (values < 1)):
        raise ValueError(f"contours must be shares between 0 and 1, such as (0.68, 0.95), not {contours!r}.")
    return sorted(set(values.tolist()), reverse=True)


def _elements(draws: Draws, name: str) -> np.ndarray:
    """The positions of a parameter or an element; none if these draws lack it."""
    if name not in draws.variables and name not in draws.names:
        return np.empty(0, int)
    return np.ravel(draws.variables.select(np.arange(draws.variables.size), name))


def _varying(draws: Draws) -> np.ndarray:
    """Without constants, and the half of a symmetric matrix that repeats the other."""
    is_shown = np.ptp(draws.flat, axis=0) != 0
    for variable, transform, _ in draws.target.layout.blocks if draws.target else ():
        if isinstance(transform, Correlation | Covariance) and variable.name in draws.variables:
            is_shown[draws.variables.slices[variable.name]] &= np.triu(np.ones(variable.shape, bool)).ravel()
    return np.asarray(is_shown)


def _shown(everyone: list[Draws], pars: Names) -> tuple[list[str], str]:
    wanted = listed(pars) if pars is not None else [v.name for draws in everyone for v in draws.variables]
    groups: dict[str, list[str]] = {name: [] for name in wanted}
    for draws in everyone:
        is_shown = _varying(draws)
        for name, group in groups.items():
            positions = _elements(draws, name).tolist()
            group += [
                draws.names[k] for k in positions if is_shown[k] or (pars is not None and len(positions) == 1)
            ]
    for name in wanted:
        if not any(len(_elements(draws, name)) for draws in everyone):
            raise KeyError(unknown_name("parameter", name, [v.name for d in everyone for v in d.variables]))
    groups = {name: list(dict.fromkeys(group)) for name, group in groups.items()}
    names = list(dict.fromkeys(name for group in groups.values() for name in group))
    if not names:
        raise ValueError("None of these parameters varies, so there is nothing to plot.")
    if pars is not None and len(names) > _MOST:
        raise ValueError(f"pars names {len(names):,} values, and this plot takes at most {_MOST}.")
    if pars is not None or len(names) <= _MOST_BY_DEFAULT:
        return names, ""
    # Whole parameters, the smallest first: a few of many effects would say nothing.
    sizes = sorted(groups, key=lambda name: len(groups[name]))
    count = int(np.sum(np.cumsum([len(groups[name]) for name in sizes]) <= _MOST_BY_DEFAULT))
    kept = {name for small in sizes[:count] for name in groups[small]} or set(names[:_MOST_BY_DEFAULT])
    note = f"{len(kept)} of {len(names):,} parameters. Choose others with pars=."
    return [name for name in names if name in kept], note


def _columns(draws: Draws, names: list[str]) -> Columns:
    step = 1 + (len(draws.flat) - 1) // _MOST_POINTS
    rows = (
        np.arange(len(draws.flat))
        if step == 1
        else np.linspace(0, len(draws.flat) - 1, _MOST_POINTS).astype(int)
    )
    return {name: draws.flat[rows, found[0]] for name in names if len(found := _elements(draws, name))}


def _by_element(
    argument: str, given: object, names: list[str], everyone: Mapping[str, Draws]
) -> dict[str, object]:
    """Values for the elements shown, from a dict by parameter or element, or from a list."""
    found: dict[str, object] = {}
    if isinstance(given, Mapping):
        for key, value in given.items():
            owner = next((draws for draws in everyone.values() if len(_elements(draws, key))), None)
            if owner is None:
                raise ValueError(f"{argument}: {unknown_name('parameter', key, names)}")
            elements, values = (
                [owner.names[k] for k in _elements(owner, key)],
                np.ravel(np.array(value, object)),
            )
            if len(values) != len(elements):
                raise ValueError(
                    f"{argument}[{key!r}] has {len(values)} values for {len(elements)} elements."
                )
            found |= dict(zip(elements, values, strict=True))
    elif given is not None:
        values, whole = np.ravel(np.array(given, object)), next(iter(everyone.values())).names
        # A list as long as theta is of all its elements, also if some are not shown.
        order = names if len(values) == len(names) else whole
        if len(values) != len(order):
            raise ValueError(
                f"{argument} has {len(values)} values, but the plot has {len(names)}: {listing(names)}."
            )
        found = dict(zip(order, values, strict=True))
    return {
        name: value for name, value in found.items() if name in names and value is not None and value == value
    }


def _limits(name: str, layers: list[_Layer], truth: float | None) -> Limits:
    ends = [extent(finite(layer.columns[name])) for layer in layers if name in layer.columns]
    low, high = min(end[0] for end in ends), max(end[1] for end in ends)
    if all(levels(finite(layer.columns[name])) is not None for layer in layers if name in layer.columns):
        low, high = low - 0.5, high + 0.5
    margin = 0.05 * (high - low)
    return (low, high) if truth is None else (min(low, truth - margin), max(high, truth + margin))


def _triangle(
    ax: Canvas, n: int, n_titles: int, ranges: list[Limits]
) -> tuple[Figure, dict[tuple[int, int], Axes]]:
    """Laid out by hand, since matplotlib's engines take minutes over hundreds of panels."""
    places = [(row, column) for row in range(n) for column in range(row + 1)]
    if ax is not None and not isinstance(ax, FigureBase):
        figure, axes = panels(ax, n * n)
        for row, column in zip(*np.triu_indices(n, 1), strict=True):
            axes[row * n + column].set_axis_off()
        return figure, {(row, column): axes[row * n + column] for row, column in places}
    if ax is None:
        ax = new_figure()
    figure = cast(Figure, ax)
    digits = max(len(text) for limits in ranges for text in _tick_texts(limits))
    side, near, top = (
        n * (2.6 if n == 1 else 1.9 if n <= 4 else 1.6),
        0.5 + 0.078 * digits,
        0.15 + 0.22 * n_titles,
    )
    width, height = near + side + 0.3, near + side + top
    if figure.figure is figure:  # a subfigure takes its size from its parent
        figure.set_size_inches(width, height)
        figure.set_layout_engine("none")
    edges = {
        "left": near / width,
        "right": (near + side) / width,
        "bottom": near / height,
        "top": 1 - top / height,
    }
    grid = figure.add_gridspec(n, n, wspace=0.05, hspace=0.05, **edges)
    return figure, {place: figure.add_subplot(grid[place]) for place in places}


def _round_numbers(limits: Limits) -> np.ndarray:
    return np.asarray(MaxNLocator(5, steps=[1, 2, 5, 10], min_n_ticks=3).tick_values(*limits))


def _ticks(limits: Limits) -> np.ndarray:
    """None so near an end that it would run into the next panel's."""
    ticks, margin = _round_numbers(limits), 0.06 * (limits[1] - limits[0])
    return np.asarray(ticks[(ticks > limits[0] + margin) & (ticks < limits[1] - margin)])


def _tick_texts(limits: Limits) -> list[str]:
    ticks = _ticks(limits)
    step = np.diff(_round_numbers(limits)).min()
    place, size = math.floor(math.log10(step * 1.001)), math.floor(math.log10(max(map(abs, limits))))
    spec = f"z.{max(-place, 0)}f" if size >= -4 and place < 5 else f"z.{max(size - place, 0)}e"
    return [
        format(tick, spec).replace("-", "\N{MINUS SIGN}") if tick or "f" in spec else "0" for tick in ticks
    ]


def _dress(ax: Axes, across: Limits, up: Limits | None, is_last: bool, is_first: bool) -> None:
    ax.set_xticks(_ticks(across), _tick_texts(across), rotation=45, ha="right", rotation_mode="anchor")
    ax.set_xlim(across)
    if up is None:
        ax.set(yticks=[], ylim=(0, 1.08 * ax.dataLim.y1 if ax.dataLim.y1 > 0 else 1))
    else:
        ax.set_yticks(_ticks(up), _tick_texts(up))
        ax.set_ylim(up)
    ax.tick_params(direction="in", labelsize="small", labelbottom=is_last, labelleft=is_first)


def _own_limits(values: np.ndarray, shown: Limits) -> Limits:
    """A narrow result beside a wide one is smoothed on a grid of its own."""
    low, high = extent(values)
    return (max(low, shown[0]), min(high, shown[1])) if low < shown[1] and high > shown[0] else shown


def _margin(ax: Axes, layer: _Layer, name: str, limits: Limits, ends: tuple[float, float]) -> None:
    values = finite(layer.columns[name])
    if not len(values):
        return
    if (whole_numbers := levels(values)) is not None:
        ax.bar(whole_numbers, shares(values, whole_numbers), color=layer.colour, alpha=0.5)
        return
    (grid,), heights, _ = smoothed(values[:, None], [_own_limits(values, limits)])
    ax.plot(grid, heights, color=layer.colour, linewidth=1.3)
    low, median, high = np.quantile(values, (ends[0], 0.5, ends[1]))
    inside = np.linspace(low, high, 200)
    ax.fill_between(
        inside, np.interp(inside, grid, heights, 0, 0), color=layer.colour, alpha=0.22, linewidth=0
    )
    ax.vlines(
        median, 0, np.interp(median, grid, heights, 0, 0), color=layer.colour, linewidth=0.8, linestyle="--"
    )


def _contours(
    ax: Axes, layer: _Layer, names: tuple[str, str], limits: list[Limits], enclosed: list[float]
) -> None:
    points = np.column_stack([layer.columns[name] for name in names])
    points = points[np.isfinite(points).all(axis=1)]
    for values in points.T:  # a whole number stands for the unit around it
        if levels(values) is not None:
            values += np.arange(len(values)) * 0.6180339887 % 1 - 0.5
    own = [_own_limits(values, shown) for values, shown in zip(points.T, limits, strict=True)]
    (x, y), density, counts = smoothed(points, own)
    if not counts.any() or not density.any():
        return
    heights = np.unique(heights_holding(density, counts, len(points), enclosed))
    fills = [to_rgba(layer.colour, alpha) for alpha in np.linspace(0, 0.55, len(heights) + 1)[1:]]
    ax.contourf(x, y, density.T, [*heights, 1.01 * density.max()], colors=fills)
    ax.contour(x, y, density.T, heights, colors=layer.colour, linewidths=0.9)


def _mark(ax: Axes, x: float | None, y: float | None) -> None:
    for value, line in ((x, ax.axvline), (y, ax.axhline)):
        if value is not None:
            line(value, color=_TRUTH, linewidth=0.7, gid="truth")
    if x is not None and y is not None:
        ax.plot(x, y, "s", color=_TRUTH, markersize=3)


def quantile_text(low: float, median: float, high: float) -> str:
    """As mathematics, to two digits of the smaller distance from the median."""
    smaller = min((gap for gap in (high - median, median - low) if gap > 0), default=0.0)
    if not smaller:
        return f"{median:g}"
    place = math.floor(math.log10(float(f"{smaller:.1e}"))) - 1
    size = math.floor(math.log10(max(abs(median), high - median, median - low)))
    power = size if size < -3 or place > 2 else 0
    centre, up, down = (
        f"{round(value, -place) / 10.0**power:z.{max(power - place, 0)}f}"
        for value in (median, high - median, median - low)
    )
    text = f"{centre}^{{+{up}}}_{{-{down}}}"
    return rf"{text}\times10^{{{power}}}" if power else text


def _title(
    ax: Axes, text: str, layer: _Layer, name: str, ends: tuple[float, float], line: int, is_coloured: bool
) -> None:
    if not len(values := finite(layer.columns[name])):
        return
    figures = quantile_text(*np.quantile(values, (ends[0], 0.5, ends[1])).tolist())
    # From the left, since only on the right is there room for a long one.
    ax.annotate(
        f"{text} = ${figures}$", (0, 1), (0, 4 + 15 * line), "axes fraction", "offset points",
        va="bottom", fontsize=9.5, color=layer.colour if is_coloured else "black",
    )  # fmt: skip


def _legend(figure: Figure, layers: Mapping[str, _Layer], note: str, n: int) -> None:
    handles = [
        Line2D([], [], color=layer.colour, linewidth=4, label=label(name)) for name, layer in layers.items()
    ]
    if len(handles) > 1 or note:
        size = min(9 + n, 24)
        shown = handles if len(handles) > 1 else []
        figure.legend(
            handles=shown,
            title=note or None,
            loc="upper right",
            frameon=False,
            fontsize=size,
            title_fontsize=size,
        )
