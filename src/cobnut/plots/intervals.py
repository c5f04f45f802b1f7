"""Means with their intervals, one to a line."""

import numpy as np
from matplotlib.figure import Figure

from cobnut.plots.angles import near, periods_of
from cobnut.plots.canvas import MUTED, colour, distinct_sizes, label, legend, panels
from cobnut.results.draws import interval_ends
from cobnut.results.shortcuts import Canvas
from cobnut.results.tables.precis import Result, choose, listed, marginals, without_repeats
from cobnut.results.tables.table import Table
from cobnut.support.text import Names, as_list
from cobnut.workflow.comparison import Results, by_name

_MAX_LABELLED_ROWS = 60


def forest(result: Results, pars: Names = None, *, prob: float = 0.89, ax: Canvas = None) -> Figure:
    """Each parameter's mean, with its central 50% and `prob` intervals.

    A dict or list of results puts them side by side. Past 60 parameters, the default is the arrays that fit,
    smallest first. If there are still more, the rows are sorted by their means, and only some are labelled.
    """
    low, high = interval_ends(prob)
    results: dict[str, Result] = by_name((result,), {})
    tables, (pars, note) = {}, _fitting(list(results.values())) if pars is None else (pars, "")
    for name, one in results.items():
        if (names := _present(one, pars, list(results.values()))) != []:
            chosen = without_repeats(one, choose(one.variables, names)[0], as_list(names or []))
            figures = marginals(one, chosen, (low, 0.25, 0.75, high))
            tables[name] = {one.names[position]: row for position, row in zip(chosen, figures.T, strict=True)}
    for name, period in periods_of(results.values()).items():  # all on the same turn as the first
        figures_of = [table[name] for table in tables.values() if name in table]
        for row in figures_of[1:]:
            row[[0, 2, 3, 4, 5]] += near(row[0], figures_of[0][0], period) - row[0]
    centres = {name: row[0] for table in tables.values() for name, row in table.items()}
    crowded = len(centres) > _MAX_LABELLED_ROWS
    rows = sorted(centres, key=centres.__getitem__) if crowded else list(centres)
    heights = {row: position for position, row in enumerate(rows)}

    size = (6.0, 6.0 if crowded else 0.9 + 0.22 * len(rows) * max(1, 0.6 * len(tables)))
    figure, (each,) = panels(ax, 1, size=size, note=note)
    for number, (name, table) in enumerate(tables.items()):
        y = np.array([heights[row] for row in table]) + 0.6 * ((number + 0.5) / len(tables) - 0.5)
        mean, _, *ends = np.transpose(list(table.values()))
        each.hlines(y, ends[0], ends[3], color=colour(number), linewidth=1, alpha=0.35 if crowded else 1)
        if not crowded:
            each.hlines(y, ends[1], ends[2], color=colour(number), linewidth=3)
        dot, face = (1.5, "auto") if crowded else (5, "white")
        each.plot(mean, y, "o", color=colour(number), label=label(name), markersize=dot, markerfacecolor=face)
    if each.get_xlim()[0] < 0 < each.get_xlim()[1]:
        each.axvline(0, color=MUTED, linestyle="--", linewidth=0.8, zorder=0)
    ticks = np.linspace(0, len(rows) - 1, 20 if crowded else len(rows)).round().astype(int)
    each.set_yticks(ticks, [label(rows[tick]) for tick in ticks])
    each.set_ylim(len(rows) - 0.5, -0.5)
    inner = f", all {len(rows):,} in order of their means" if crowded else " (thick: 50%)"
    each.set_xlabel(f"mean and {100 * prob:g}% interval{inner}")
    if len(results) > 1:
        legend(each, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def means(table: Table, *, ax: Canvas = None) -> Figure:
    """The rows of a table from `cn.means` or `cn.hypothesis`, each as its mean and interval."""
    ends = [name for name in table.columns if name.endswith("%")] if isinstance(table, Table) else []
    if len(ends) != 2 or "mean" not in table.columns:
        raise TypeError("Give a table with a mean and an interval, as cn.means(fit, 'factor') returns.")
    if len(table) > _MAX_LABELLED_ROWS:
        raise ValueError(
            f"The table has {len(table):,} rows, and this plot takes at most {_MAX_LABELLED_ROWS}."
        )
    figure, (each,) = panels(ax, 1, size=(6.0, 0.9 + 0.25 * len(table)))
    heights = np.arange(len(table))
    each.hlines(heights, table[ends[0]], table[ends[1]], color=colour(0))
    each.plot(table["mean"], heights, "o", color=colour(0))
    if "probability" in table.columns:
        each.axvline(0, color=MUTED, linestyle="--", linewidth=0.8, zorder=0)
    each.set_yticks(heights, map(label, table.labels))
    each.set(ylim=(len(table) - 0.5, -0.5), ylabel=label(table.corner), xlabel=f"mean, {' to '.join(ends)}")
    return figure


def _fitting(results: list[Result]) -> tuple[list[str] | None, str]:
    """Hundreds of group effects would bury the few parameters that are about all groups."""
    sizes = {name: size for one in results for name, size in distinct_sizes(one).items()}
    smallest_first = sorted(sizes, key=sizes.__getitem__)
    count = np.searchsorted(np.cumsum([sizes[name] for name in smallest_first]), _MAX_LABELLED_ROWS, "right")
    if not 0 < count < len(sizes):
        return None, ""
    left_out = smallest_first[count:]
    return [
        name for name in sizes if name not in left_out
    ], f"Not shown: {label(', '.join(left_out))}. Use pars=."


def _present(result: Result, pars: Names, everyone: list[Result]) -> list[str] | None:
    """The wanted names that this result has. A name that no result has is an error."""
    if pars is None:
        return None
    wanted = listed(pars)
    if unknown := [name for name in wanted if not any(name in other for other in everyone)]:
        choose(result.variables, unknown)
    return [name for name in wanted if name in result]
