"""The plot of profile likelihoods."""

from statistics import NormalDist

import numpy as np
from matplotlib.figure import Figure

from cobnut.plots.canvas import DEFAULT_PANELS, MAIN, MUTED, label, legend, panels, pick
from cobnut.results.draws import interval_ends
from cobnut.results.profile import Profile
from cobnut.results.shortcuts import Canvas
from cobnut.support.text import Names, as_list, unknown_name
from cobnut.target.variables import Variable, Variables


def profile(result: Profile, pars: Names = None, *, ax: Canvas = None) -> Figure:
    """Each curve of `estimate.profile()` and its interval, beside the parabola that the sd stands for."""
    from scipy.interpolate import PchipInterpolator

    if not isinstance(result, Profile):
        raise TypeError(f"Expected what estimate.profile() returns, not {type(result).__name__}.")
    names = list(result.curves)
    wanted = None if pars is None else [name for asked in as_list(pars) for name in _matching(asked, names)]
    positions, note = pick(Variables(map(Variable, names)), wanted, DEFAULT_PANELS)
    figure, axes = panels(ax, len(positions), 2 if len(positions) == 4 else 3, note=note)
    cutoff = NormalDist().inv_cdf(interval_ends(result.prob)[1]) ** 2
    for each, position in zip(axes, positions, strict=True):
        curve = result.curves[names[position]]
        # A side with no limit has been followed much further than is worth showing.
        sides = np.abs(np.array([curve.lower, curve.upper]) - curve.estimate)
        reach = 6 * sides[np.isfinite(sides)].max(initial=0.0) or 10 * (abs(curve.estimate) or 1.0)
        low, high = np.clip(curve.values[[0, -1]], curve.estimate - reach, curve.estimate + reach)
        grid = np.linspace(low, high, 300)
        if len(curve.values) > 1:
            roots = np.sign(curve.values - curve.estimate) * np.sqrt(np.maximum(curve.deviance, 0))
            each.plot(grid, PchipInterpolator(curve.values, roots)(grid) ** 2, color=MAIN, label="profile")
        each.plot(grid, ((grid - curve.estimate) / curve.sd) ** 2, "--", color=MUTED, lw=1, label="normal")
        ends = np.clip([curve.lower, curve.upper], grid[0], grid[-1])
        each.plot(ends, [cutoff, cutoff], "|-", color="black", lw=0.8, label=f"{100 * result.prob:g}%")
        each.set(xlabel=label(names[position]), ylim=(0, 1.3 * cutoff))
    axes[0].set_ylabel("deviance above the best")
    legend(axes[0], loc="center")
    return figure


def _matching(asked: str, names: list[str]) -> list[str]:
    if found := [name for name in names if name == asked or name.startswith(f"{asked}[")]:
        return found
    raise ValueError(unknown_name("profile", asked, names))
