"""What `estimate.profile()` returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cobnut.results import shortcuts
from cobnut.results.draws import interval_ends, percent_label
from cobnut.results.shortcuts import Canvas
from cobnut.results.tables.table import Table, formats_for_spread
from cobnut.support.text import Names

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Curve(NamedTuple):
    """One parameter's profile. `deviance` is twice the fall in log likelihood at each of `values`."""

    values: np.ndarray
    deviance: np.ndarray
    estimate: float
    sd: float
    lower: float
    upper: float


class Profile(Table):
    """A table of profile-likelihood intervals, with each parameter's `Curve` in `curves`."""

    def __init__(self, curves: Mapping[str, Curve], prob: float, notes: Sequence[str]) -> None:
        self.curves, self.prob = dict(curves), prob
        centre, lower, upper = np.array([(c.estimate, c.lower, c.upper) for c in curves.values()]).T
        headings = ["estimate", *map(percent_label, interval_ends(prob))]
        reaches = np.abs([lower - centre, upper - centre])
        spread = np.where(reaches > 0, reaches, np.inf).min(axis=0)
        super().__init__(
            list(curves),
            dict(zip(headings, (centre, lower, upper), strict=True)),
            notes=notes,
            formats=dict.fromkeys(headings, formats_for_spread(centre, spread)),
        )

    def plot(self, pars: Names = None, *, ax: Canvas = None) -> Figure:
        """Short for `cn.plots.profile`."""
        return shortcuts.plot_profile(self, pars, ax=ax)
