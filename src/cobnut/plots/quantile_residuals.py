"""Residuals that are standard normal under any family, if the model is right."""

import numpy as np
from matplotlib.figure import Figure

from cobnut.plots.canvas import MAIN, MAX_PANELS, MUTED, label, named, panels, title
from cobnut.plots.predictive import groups_of, replicates_of
from cobnut.results.shortcuts import Canvas
from cobnut.results.tables.precis import Result
from cobnut.workflow.blocks import beside, draws_of, model_of

_MANY_POINTS = 2000


def residuals(
    result: Result,
    x: str | None = None,
    *,
    outcome: str | None = None,
    by: str | None = None,
    n: int = 1000,
    seed: int = 0,
    ax: Canvas = None,
) -> Figure:
    """Quantile residuals against the predictor `x`, or by default against each row's mean prediction.

    A residual is the normal score of an observed value's rank among `n` simulated ones, with ties broken at
    random (Dunn and Smyth, 1996). So counts show no bands, and 95% should lie between the dotted lines.
    `by` gives each value of a predictor a panel.
    """
    from scipy.special import ndtri

    draws = draws_of(result, n)
    model = model_of(draws, "residuals")
    name = named("outcome", outcome, list(model.outcomes))
    observed, groups = np.ravel(model.outcomes[name]), groups_of(model, name, by)
    along, column = (None, None) if x is None else beside(model, name, x)
    below, tied, total = np.zeros((3, len(observed)))
    for values in replicates_of(draws, name, seed):
        below += values < observed
        tied += values == observed
        total += values
    rng, count = np.random.default_rng(seed), len(draws.flat)
    scores = ndtri((below + rng.random(len(observed)) * (tied + 1)) / (count + 1))
    along, levels = total / count if along is None else along, column.levels if column else ()
    if levels:
        places = {level: place for place, level in enumerate(levels)}
        along = np.array([places[value] for value in along.tolist()]) + rng.uniform(-0.2, 0.2, len(along))

    figure, axes = panels(ax, len(groups), *((4, (3.0, 2.4)) if by else (1, (6.0, 3.8))))
    is_crowded, reach = len(scores) > _MANY_POINTS, 1.05 * max(2.0, np.max(abs(scores)))
    for each, (heading, kept) in zip(axes, groups.items(), strict=True):
        size = 1 if is_crowded else 3
        each.plot(
            along[kept], scores[kept], "o", color=MAIN, markersize=size, alpha=0.6, rasterized=is_crowded
        )
        for height, style in ((0, "-"), (-1.96, ":"), (1.96, ":")):
            each.axhline(height, color=MUTED, linestyle=style, linewidth=0.8)
        if 0 < len(levels) <= MAX_PANELS:
            each.set_xticks(range(len(levels)), map(label, levels), rotation=90 * (len(levels) > 6))
        each.set(xlabel=label(x or f"predicted {name}"), ylabel="quantile residual", ylim=(-reach, reach))
        title(each, heading)
    return figure
