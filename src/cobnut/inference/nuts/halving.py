"""The step from one leaf to the next, redone in halves where its energy error is large.

This is the deterministic rule of WALNUTS (Bou-Rabee, Carpenter, Kleppe and Liu, 2025). A step is made as
1, 4, 16, ... leapfrog steps, until the energy stays within a tolerance. The leaf counts only if that rule,
run backwards from it, would choose the same number. Among such leaves a step is one-to-one and keeps volume.

A leaf that does not count ends its trajectory, so the number should seldom change from leaf to leaf. That is
why steps are halved twice at a time, and why an unstable whole step fails even if its error is small by luck.

If no number is enough, the step is a single leapfrog step after all. Otherwise a jump in the density, which
no step is short enough for, could never be crossed.
"""

import math
from typing import NamedTuple

import numpy as np

from cobnut.compiler.runtime.intrinsics import shift_left
from cobnut.inference.nuts.integrator import FORCE, GRADIENT, POSITION, Integrator

TOLERANCE = 3.0
AT_A_TIME = 2  # halvings
# Of a step times the curvature's root, squared; leapfrog is unstable from 4. It is looked at only after an
# energy error that is more than slight.
_STIFFEST, _SLIGHT = 3.0, 0.2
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
            if tolerable and level == 0 and most_halvings > 0 and abs(reached - lowest) > _SLIGHT:
                tolerable = _is_stable(points[at.point], points[target.point], step, integrator.dim)
            passed += int(tolerable)
            lowest, highest = min(lowest, reached), max(highest, reached)
        n_leapfrog += passed + int(not tolerable)

        settled = tolerable or (outcome != 0 and passed >= _STEPS_TO_AN_EDGE)
        if backwards:
            level, reversible = level + AT_A_TIME, not settled
            finished = settled or level == halvings
        elif settled or level > most_halvings or most_halvings == 0:
            status, energy, halvings = outcome, reached, level
            finished = level == 0 or has_diverged(status, energy - start_energy)
            level, backwards = 0, True
        else:
            level += AT_A_TIME
    return Leaf(status, energy, n_leapfrog, halvings, reversible)


def _is_stable(one: np.ndarray, other: np.ndarray, step: float, dim: int) -> bool:
    """By the curvature between two points, weighted towards the stiff directions. The same both ways."""
    squares = work = 0.0
    for i in range(1, 1 + dim):
        squares += (one[FORCE, i] - other[FORCE, i]) ** 2
        work += (one[GRADIENT, i] - other[GRADIENT, i]) * (one[POSITION, i] - other[POSITION, i])
    return bool(step * step * squares <= _STIFFEST * max(abs(work), 0.5))  # a kink is not infinitely stiff


def has_diverged(status: int, energy_error: float) -> bool:
    return status != 0 or not -math.inf < energy_error <= MAX_ENERGY_ERROR
