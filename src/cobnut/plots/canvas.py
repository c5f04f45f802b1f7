"""What all plots share: their panels, colours and labels, and the choice of parameters."""

import math
from functools import partial
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase

from cobnut.results.shortcuts import Canvas
from cobnut.results.tables.precis import Result, choose, without_repeats
from cobnut.support.text import Names, as_list, printable
from cobnut.target.variables import Variables
from cobnut.workflow.blocks import spelt_as

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#777777", "#000000")
MAIN, ALARM, MUTED = COLOURS[0], COLOURS[5], COLOURS[6]
DEFAULT_PANELS = 12
MAX_PANELS = 64
_MAX_LABEL = 40


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def label(text: object) -> str:
    """The user's text, short enough to fit, and not to be typeset as mathematics."""
    shown = printable(text)
    shown = shown if len(shown) <= _MAX_LABEL else f"{shown[: _MAX_LABEL - 11]}…{shown[-10:]}"
    return shown.replace("$", r"\$")


def named(kind: str, name: str | None, choices: list[str]) -> str:
    """The choice with this name, as the model's text or the data spell it; or by default the first."""
    if not choices:
        raise ValueError(f"The model has no {kind} to plot.")
    return choices[0] if name is None else spelt_as(kind, name, choices)


def title(ax: Axes, text: str) -> None:
    ax.set_title(label(text), loc="left", fontsize="medium")


legend = partial(Axes.legend, frameon=False, fontsize="small")


class NotebookFigure(Figure):
    """A notebook shows a cell's value, and then every open figure. So this one closes on being shown."""

    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        import matplotlib.pyplot as plt

        plt.close(self)
        return {}  # the usual formats follow


def new_figure() -> Figure:
    import matplotlib.pyplot as plt

    return plt.figure(FigureClass=NotebookFigure if "inline" in plt.get_backend() else Figure)


def panels(
    ax: Canvas, count: int, columns: int = 3, size: tuple[float, float] = (3.4, 2.4), note: str = ""
) -> tuple[Figure, list[Axes]]:
    """A figure and `count` axes, each of about `size` inches. `note` goes under a figure that we lay out."""
    if ax is not None and not isinstance(ax, FigureBase):
        axes = np.ravel(np.asarray(ax)).tolist()
        if len(axes) < count:
            raise ValueError(
                f"This plot has {count} panels, but ax has {len(axes)}. Pass more, or use pars=."
            )
        return axes[0].figure, axes[:count]

    figure = new_figure() if ax is None else cast(Figure, ax)  # a subfigure does all that is asked of it here
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    if figure.figure is figure:  # a subfigure takes its size from its parent
        figure.set_size_inches(max(size[0] * columns, 4.8), max(size[1] * rows, 2.0) + 0.3 * bool(note))
        figure.set_layout_engine("constrained")
    grid = figure.add_gridspec(rows, columns)
    axes = [figure.add_subplot(grid[position]) for position in range(count)]
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
        each.tick_params(labelsize="small")
        each.locator_params(nbins=5)
    if note:
        figure.supxlabel(note, fontsize="small", color=MUTED)
    return figure, axes


def distinct_sizes(result: Result) -> dict[str, int]:
    """How many values each parameter has, counting each correlation once."""
    variables, is_shown = result.variables, np.zeros(result.variables.size, bool)
    is_shown[without_repeats(result, np.arange(variables.size), [])] = True
    return {variable.name: int(is_shown[variables.slices[variable.name]].sum()) for variable in variables}


def pick(
    source: Result | Variables, pars: Names, default: int, limit: int = MAX_PANELS
) -> tuple[list[int], str]:
    """The positions of the parameters to plot, and a note if some are left out. Scalars are kept first."""
    variables = source if isinstance(source, Variables) else source.variables
    positions = choose(variables, pars)[0]
    if not isinstance(source, Variables):
        positions = without_repeats(source, positions, [] if pars is None else as_list(pars))
    if pars is not None:
        if len(positions) > limit:
            raise ValueError(f"pars names {len(positions):,} values, and this plot takes at most {limit}.")
        return positions.tolist(), ""
    if len(positions) <= default:
        return positions.tolist(), ""
    smallest_first = sorted(variables, key=lambda variable: variable.size)
    kept = np.concatenate([np.arange(variables.size)[variables.slices[v.name]] for v in smallest_first])
    return kept[np.isin(kept, positions)][
        :default
    ].tolist(), f"{default} of {len(positions):,} parameters. Choose others with pars=."
