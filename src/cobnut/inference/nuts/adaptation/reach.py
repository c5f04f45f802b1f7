"""How far a chain travels for each draw, where a few parameters mix far more slowly than the rest.

A U-turn is a vote of all the coordinates, so it comes too soon for the slow ones. Trajectories that go on for
one more doubling move those about twice as fast. That is no help where what holds the chain back is its
energy, which only a fresh momentum changes. What slowness is left is met with several transitions for each
draw, so that the warm-up is not spent on a run with too few effective draws.
"""

import math
from typing import NamedTuple

import numpy as np

# A time is the iterations for each effective draw. Trajectories overrun for a parameter whose time passes
# this, and that of the log density by a margin.
_SLOW, _MARGIN = 4.0, 1.2
_GAIN = 1.4  # of an overrun, at worst
# In fewer draws than this a time is mostly chance, as it is with so low a misfit and autocorrelation.
_FEWEST_DRAWS, _NEARLY_NORMAL, _QUICK = 100, 0.03, 0.6
_TIME_WANTED, _MOST_TRANSITIONS, _MOST_STEPS = 6.0, 4, 450


class Mixing(NamedTuple):
    """Of a window: the times of the slowest parameter and the log density, and steps an iteration."""

    slowest: float
    energy: float
    steps: float


def is_worth_measuring(n_draws: int, misfit: float, autocorrelation: float) -> bool:
    return n_draws >= _FEWEST_DRAWS and (misfit > _NEARLY_NORMAL or autocorrelation > _QUICK)


def mixing_time(draws: np.ndarray) -> float:
    centred = draws - draws.mean()
    autocorrelations = np.correlate(centred, centred, "full")[len(draws) :] / (centred @ centred)
    return float(1 + 2 * autocorrelations[: np.argmax(autocorrelations < 0.05)].sum())


def summary(positions: np.ndarray) -> np.ndarray:
    """Each coordinate's mean in a window, and the variance that the mean of independent draws would have."""
    return np.array([positions.mean(axis=0), positions.var(axis=0) / len(positions)])


def pooled(mixings: np.ndarray, summaries: np.ndarray) -> Mixing:
    """Of several chains. One that has yet to meet a slow part of the posterior looks quick by itself."""
    mixing = Mixing(*np.sqrt((mixings**2).sum(axis=0) / len(mixings)).tolist())
    summaries = summaries[np.isfinite(summaries[:, 0, 0])]
    if len(summaries) < 2:
        return mixing
    times = summaries[:, 0].var(axis=0, ddof=1) / np.maximum(summaries[:, 1].mean(axis=0), 1e-300)
    # The largest of many chi-squares rarely passes this (Laurent and Massart's bound).
    excess = (math.log(len(times)) + 2) / (len(summaries) - 1)
    return mixing._replace(
        slowest=max(mixing.slowest, times.max() / (1 + 2 * math.sqrt(excess) + 2 * excess))
    )


def choose(mixing: Mixing) -> tuple[int, int]:
    """The doublings past a U-turn, and the transitions for each draw."""
    overrun = int(mixing.slowest > max(_SLOW, _MARGIN * mixing.energy))
    wanted = math.ceil(mixing.slowest / _GAIN**overrun / _TIME_WANTED)
    affordable = int(_MOST_STEPS / 2**overrun / mixing.steps)
    return overrun, max(1, min(wanted, affordable, _MOST_TRANSITIONS))
