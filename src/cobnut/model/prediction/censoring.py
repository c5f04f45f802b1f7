"""Draws censored as the data were, for a check of a model whose censoring is given by flags."""

import numpy as np

from cobnut.model.emit.emitter import Emitter
from cobnut.model.tree.lines import Outcome
from cobnut.model.tree.terms import Family


def _limits(times: np.ndarray, is_censored: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """When each row would have been censored, in each of `count` draws.

    A flagged row was at its own time. For another, all that is known is that it was no earlier, so its
    limit is drawn from those of the flagged rows, weighted by Kaplan and Meier's estimate.
    """
    ends, flagged = np.unique(times[is_censored], return_counts=True)
    # A row that fails at a limit was not at risk of being censored there.
    at_risk = len(times) - np.searchsorted(np.sort(times), ends, "right") + flagged
    left = np.concatenate([[1.0], np.cumprod(1 - flagged / at_risk)])
    reached = left[np.searchsorted(ends, times)] * rng.random((count, len(times)))
    drawn = np.append(ends, np.inf)[np.searchsorted(-left[1:], -reached)]
    return np.where(is_censored, times, drawn)


def censored_as_observed(
    emitter: Emitter, outcome: Outcome, observed: np.ndarray, draws: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """`observed` has a value or NaN for each row, and `draws` such a row for each draw."""
    for line in outcome.lines:
        assert isinstance(line.density, Family)
        rows = ~np.isnan(observed) if observed.ndim == 1 else False
        if line.condition:
            rows = rows & (emitter.value(line.condition).example == 1)
        families = (term for term in line.density.walk() if isinstance(term, Family))
        for keyword, role, flags in (given for family in families for given in family.arguments):
            if role == "flag" and np.any(rows):
                sign = 1.0 if keyword == "right" else -1.0
                is_censored = np.broadcast_to(np.ravel(emitter.value(flags).example) == 1, observed.shape)
                limits = _limits(sign * observed[rows], is_censored[rows], len(draws), rng)
                draws[:, rows] = sign * np.minimum(sign * draws[:, rows], limits)
    return draws
