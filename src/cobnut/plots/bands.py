"""The plot of a curve that the user's own function gives."""

from collections.abc import Callable

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from cobnut.plots.canvas import MUTED, colour, legend, panels
from cobnut.results.draws import check_count, evenly_spaced, interval_ends
from cobnut.results.shortcuts import Canvas
from cobnut.results.tables.precis import Result, summarise
from cobnut.workflow.applying import Applied
from cobnut.workflow.blocks import draws_of, row_blocks


def curve(
    result: Result,
    function: Callable[..., object],
    x: ArrayLike,
    *args: object,
    data: tuple[ArrayLike, ...] | None = None,
    prob: float = 0.89,
    lines: int = 0,
    n: int | None = 1000,
    ax: Canvas = None,
) -> Figure:
    """The median of `function(theta, x, *args)` over `n` draws, with its central 50% and `prob` bands.

    `data` is `(x, y)` or `(x, y, errors)`, to show as points. `lines` adds the curves of that many draws.
    """
    low, high = interval_ends(prob)
    grid, draws = np.asarray(x), draws_of(result, n)
    if data is not None and not (isinstance(data, tuple | list) and len(data) in (2, 3)):
        raise TypeError("data must be (x, y) or (x, y, errors).")
    evaluate = Applied(draws, function, (x, *args))
    if grid.ndim != 1 or list(evaluate.shapes.values()) != [grid.shape]:
        shapes = " and ".join(map(str, evaluate.shapes.values()))
        raise ValueError(
            f"The function must give one value for each of a vector x: it gave {shapes} for {grid.shape}."
        )
    order, levels = np.argsort(grid, kind="stable"), (low, 0.25, 0.5, 0.75, high)
    blocks = [summarise(rows.T, np.arange(len(rows)), levels) for rows in row_blocks(evaluate, draws.flat)]
    bottom, lower, median, upper, top = np.hstack(blocks)[2:, order]

    figure, (each,) = panels(ax, 1, size=(6.0, 3.8))
    shade = colour(sum(line.get_gid() == "median" for line in each.lines))  # another curve, another colour
    each.fill_between(grid[order], bottom, top, color=shade, alpha=0.2, lw=0, label=f"{100 * prob:g}%")
    each.fill_between(grid[order], lower, upper, color=shade, alpha=0.3, lw=0, label="50%")
    if lines:
        some = draws.flat[evenly_spaced(len(draws.flat), check_count("lines", lines))]
        each.plot(grid[order], evaluate(some).T[order], color=shade, alpha=0.3, lw=0.5)
    each.plot(grid[order], median, color=shade, label="median", gid="median")
    if data is not None:
        errors = data[2] if len(data) == 3 else None
        each.errorbar(
            data[0],
            data[1],
            errors,
            fmt="o",
            color="black",
            ecolor=MUTED,
            markersize=3,
            elinewidth=0.8,
            label="data",
        )
    if each.get_legend() is None:
        legend(each)
    return figure
