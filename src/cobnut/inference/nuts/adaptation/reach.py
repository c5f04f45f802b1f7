"""How far a chain travels for each draw, where a few parameters mix far more slowly than the rest.

A U-turn is a vote of all the coordinates, so it comes too soon for the slow ones. Trajectories that go on for
one more doubling move those about twice as fast. That is no help where what holds the chain back is its
energy, which only a fresh momentum changes. What slowness is left is met with several transitions for each
draw, so that the warm-up is not spent on a run with too few effective draws.
"""

import math
from typing import NamedTuple

import numpy as np

from cobnut.inference.nuts.adaptation.stages import SUMMARY_ROWS

# A time is the iterations for each effective draw. Trajectories overrun for a parameter whose time passes
# this, and that of the log density by a margin.
_SLOW, _MARGIN = 4.0, 1.2
_GAIN = 1.4  # of an overrun, at worst
# In fewer draws than this a time is mostly chance, as it is with so low a misfit and autocorrelation.
_FEWEST_DRAWS, _NEARLY_NORMAL, _QUICK = 100, 0.03, 0.6
_ONE_MISFIT = 0.1  # that of a slow coordinate, which the mean over many would hide
_FEWEST_COMPARED = 60  # in a shorter window, chains differ because they have yet to settle
_TIME_WANTED, _MOST_TRANSITIONS, _MOST_STEPS = 3.5, 8, 700
# A window seldom meets the slow tails of a posterior that is far from normal, so its time is too short.
_HIDDEN_PER_BEND = 5.0
# Past this time a window holds too few effective draws to measure it, and the excess is several times more.
_VERY_SLOW, _UNSEEN = 10.0, 3
_INDEPENDENT, _SURELY_SLOW = 0.07, 5.0  # an autocorrelation, and a time


class Mixing(NamedTuple):
    """Of a window. The first two are times: of the slowest parameter, and of the log density."""

    slowest: float
    energy: float
    steps: float  # in an iteration
    bend: float
    autocorrelation: float = 0.0  # the largest of any coordinate, over all chains


def is_worth_measuring(n_draws: int, dim: int, misfit: float, autocorrelation: float) -> bool:
    """Where the new metric fits every coordinate, a slow window was the old metric's doing."""
    may_hide_one = dim * misfit > _ONE_MISFIT and autocorrelation > _QUICK
    return n_draws >= _FEWEST_DRAWS and (misfit > _NEARLY_NORMAL or may_hide_one)


def mixing_time(draws: np.ndarray) -> float:
    centred = draws - draws.mean()
    autocorrelations = np.correlate(centred, centred, "full")[len(draws) :] / (centred @ centred)
    return float(1 + 2 * autocorrelations[: np.argmax(autocorrelations < 0.05)].sum())


def summary(positions: np.ndarray) -> np.ndarray:
    """Of each coordinate: its mean, the variance of a mean of independent draws, and its autocorrelation."""
    n, dim = positions.shape
    if n < _FEWEST_COMPARED:
        return np.full((SUMMARY_ROWS, dim), math.nan)
    mean = positions.sum(axis=0) / n
    offsets = positions - mean
    squares, lagged = (
        np.einsum("ij,ij->j", offsets, offsets),
        np.einsum("ij,ij->j", offsets[1:], offsets[:-1]),
    )
    return np.array([mean, squares / n**2, lagged / np.maximum(squares, 1e-300)])


def pooled(mixings: np.ndarray, summaries: np.ndarray) -> Mixing | None:
    """Of several chains. One that has yet to meet a slow part of the posterior looks quick by itself."""
    mixings, summaries = mixings[np.isfinite(mixings[:, 0])], summaries[np.isfinite(summaries[:, 0, 0])]
    if not len(mixings) or not len(summaries):
        return None
    _, variances, autocorrelations = summaries.mean(axis=0)
    mixing = Mixing(*np.sqrt((mixings**2).mean(axis=0)).tolist())
    mixing = mixing._replace(autocorrelation=float(autocorrelations.max()))
    if len(summaries) < 2:
        return mixing
    times = summaries[:, 0].var(axis=0, ddof=1) / np.maximum(variances, 1e-300)
    # The largest of many chi-squares rarely passes this (Laurent and Massart's bound).
    excess = (math.log(len(times)) + 2) / (len(summaries) - 1)
    return mixing._replace(
        slowest=max(mixing.slowest, times.max() / (1 + 2 * math.sqrt(excess) + 2 * excess))
    )


def choose(mixing: Mixing) -> tuple[int, int]:
    """The doublings past a U-turn, and the transitions for each draw."""
    overrun = int(mixing.slowest > max(_SLOW, _MARGIN * mixing.energy))
    time = mixing.slowest / _GAIN**overrun
    time += max(time - _VERY_SLOW, 0) * _UNSEEN
    wanted = math.ceil(time * (1 + _HIDDEN_PER_BEND * mixing.bend) / _TIME_WANTED)
    # Once draws are as good as independent, further transitions are wasted.
    until_independent = math.log(_INDEPENDENT) / math.log(min(max(mixing.autocorrelation, 0.01), 0.99))
    useful = max(int(until_independent), math.ceil(time / _SURELY_SLOW))
    affordable = int(_MOST_STEPS / 2**overrun / mixing.steps)
    return overrun, max(1, min(wanted, useful, affordable, _MOST_TRANSITIONS))
