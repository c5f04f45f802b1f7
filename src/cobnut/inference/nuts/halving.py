"""The step from one leaf to the next, redone in halves where its energy error is large.

This is the deterministic rule of WALNUTS (Bou-Rabee, Carpenter, Kleppe and Liu, 2025). A step is made as
1, 2, 4, ... leapfrog steps, until the energy stays within a tolerance. The leaf counts only if the same rule,
run backwards from it, would choose the same number. Among such leaves a step is one-to-one and keeps volume.

If no number is enough, the step is a single leapfrog step after all. Otherwise a jump in the density, which
no step is short enough for, could never be crossed.
"""

import math
from typing import NamedTuple

import numpy as np

from cobnut.compiler.runtime.intrinsics import shift_left
from cobnut.inference.nuts.integrator import Integrator

TOLERANCE = 3.0
MAX_ENERGY_ERROR = 1000.0
# A point without a density that lies beyond this many sound steps is a true edge, and no overshoot.
_STEPS_TO_AN_EDGE = 2


class Slot(NamedTuple):
    """A row of the table of points, and one of the table of momenta."""

    point: int
    momentum: int


class Leaf(NamedTuple):
    status: int
    energy: float
    n_leapfrog: int
    # Above the most that are allowed if none were enough.
    halvings: int
    reversible: bool


def next_leaf(
    integrator: Integrator,
    points: np.ndarray,
    momenta: np.ndarray,
    start: Slot,
    end: Slot,
    start_energy: float,
    step: float,
    most_halvings: int,
) -> Leaf:
    """Step from `start` to `end`. The last row of each table is free for the way back.

    Every attempt in both directions goes through one call of `leapfrog`, since each call is compiled anew.
    """
    # A `break`, a plain counter or a carried tuple would each make the compiler trace a loop twice.
    status, energy, n_leapfrog, halvings = 0, start_energy, 0, 0
    level, backwards, reversible, finished = 0, False, True, False
    while not finished:
        source = end if backwards else start
        target = Slot(len(points) - 1, len(momenta) - 1) if backwards else end
        count = 1 if level > most_halvings else shift_left(1, level)
        reached = lowest = highest = energy
        outcome, passed, tolerable = 0, 0, True
        while tolerable and passed < count:
            at = target if passed else source
            outcome, reached = integrator.leapfrog(
                points[at.point],
                points[target.point],
                momenta[at.momentum],
                momenta[target.momentum],
                (-step if backwards else step) / count,
            )
            tolerable = outcome == 0 and highest - TOLERANCE <= reached <= lowest + TOLERANCE
            passed += int(tolerable)
            lowest, highest = min(lowest, reached), max(highest, reached)
        n_leapfrog += passed + int(not tolerable)

        settled = tolerable or (outcome != 0 and passed >= _STEPS_TO_AN_EDGE)
        if backwards:
            level, reversible = level + 1, not settled
            finished = settled or level == halvings
        elif settled or level > most_halvings or most_halvings == 0:
            status, energy, halvings = outcome, reached, level
            finished = level == 0 or has_diverged(status, energy - start_energy)
            level, backwards = 0, True
        else:
            level += 1
    return Leaf(status, energy, n_leapfrog, halvings, reversible)


def has_diverged(status: int, energy_error: float) -> bool:
    return status != 0 or not -math.inf < energy_error <= MAX_ENERGY_ERROR
