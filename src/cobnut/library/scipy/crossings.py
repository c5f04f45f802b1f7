"""Finding where a function leaves its mode, and the mode that follows, for integrals and ODEs alike."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cobnut.compiler.passes.modes import FREE
from cobnut.compiler.runtime.intrinsics import stop_gradient
from cobnut.library.signatures import Numeric, Switches, Vector

_MIDDLE = 0.382  # uneven, so that no period fits both parts of a stride
_STRIDES = 1e-4, 1 / 32  # the shortest and longest, as shares of the span
_ROUNDING = 2.3e-16


class Bracket(NamedTuple):
    """If `is_found`, a margin turns negative between these times, which are a rounding error apart."""

    is_found: bool
    before: float
    after: float
    crossed: Vector  # for each margin, whether it is one of those


class CrossingSearch:
    """Walks along in strides that are short enough for no margin to dip below zero unseen."""

    def __init__(self, span: float) -> None:
        self.shortest, self.longest = (share * stop_gradient(span) for share in _STRIDES)
        self.stride = self.longest / 8

    def first_crossing(self, margins_at: Callable[[float], Vector], start: float, end: float) -> Bracket:
        near = far = stop_gradient(1.0 * start)
        end, at_near = stop_gradient(end), np.maximum(margins_at(near), 0.0)
        at_far = at_near.copy()
        while near < end and not np.any(at_far < 0):
            stride = max(self.stride, 8 * _ROUNDING * abs(near))
            far = min(near + stride, end)
            middle = near + _MIDDLE * (far - near)
            at_middle, at_far[:] = margins_at(middle), margins_at(far)
            if min(self.stride, far - near) > self.shortest and _may_dip(at_near, at_middle, at_far):
                self.stride, at_far[:] = (far - near) / 2, 0.0
            elif np.any(at_middle < 0):
                far, at_far[:] = middle, at_middle
            elif not np.any(at_far < 0):
                self.stride = min(max(self.stride, 2 * (far - near)), self.longest)
                near, at_near[:] = far, at_far
        return _narrowed(margins_at, near, far, at_near, at_far)


def _may_dip(first: Vector, middle: Vector, last: Vector) -> np.bool_:
    """Whether a parabola, bent four times as much as the one through these, could add crossings."""
    bend = np.abs(middle - first - _MIDDLE * (last - first)) / (_MIDDLE * (1 - _MIDDLE))
    excess = 4 * bend - first - np.abs(last)  # it dips if this is over twice their geometric mean
    return np.any((excess > 0) & (excess * excess > 4 * first * np.abs(last)))


def _narrowed(
    margins_at: Callable[[float], Vector], near: float, far: float, at_near: Vector, at_far: Vector
) -> Bracket:
    """Regula falsi in the Illinois form. Where that creeps, its least step grows until it bisects."""
    is_found, moved, turns = np.any(at_far < 0), 0, 0
    resolution = reach = _ROUNDING * max(abs(near), abs(far))
    while is_found and far - near > 2 * resolution:
        secant = near + (far - near) * np.min(np.where(at_far < 0, at_near / (at_near - at_far), 1.0))
        room = min(reach, (far - near) / 2)
        guess, turns = max(near + room, min(far - room, secant)), turns + 1
        reach *= 4 if guess != secant or turns > 12 else 1
        at_guess = margins_at(guess)
        if np.any(at_guess < 0):
            far, at_far[:], at_near[:], moved = guess, at_guess, at_near * (0.5 if moved > 0 else 1.0), 1
        else:
            near, at_near[:], at_far[:], moved = guess, at_guess, at_far * (0.5 if moved < 0 else 1.0), -1
    return Bracket(bool(is_found), near, far, at_far < 0)


def free_mode(switches: Switches) -> Vector:
    return np.full(switches.size, FREE)


def value_near(switches: Switches, mode: Vector, *point: Numeric) -> Vector:
    """In this mode; or where that has no value, as `sqrt(y)` past a switch at zero, the function's own."""
    if not switches.has_edges:
        return switches.value(mode, *point)
    if switches.is_short:
        value = switches.value(mode, *point)
        return value if np.all(np.isfinite(value)) else switches.value(free_mode(switches), *point)
    tries = 0.0
    while True:  # so that there is one copy of the function
        value, tries = switches.value(np.where(tries, FREE, mode), *point), tries + 1
        if tries == 2 or np.all(np.isfinite(value)):
            return value


def next_mode(
    switches: Switches, mode: Vector, point: tuple[Any, ...], speeds: Vector, crossed: Vector
) -> tuple[Vector, Vector]:
    """The mode past the first margin that has crossed, and the slots whose margins move as one with it.

    Those that only happen to cross at the same time keep their outcomes. They are found next, and so
    each has the derivative of its own part of the jump.
    """
    first, together = np.argmax(crossed), crossed.copy()
    if np.sum(crossed) > 1:
        tangents = [0.0] + [np.cos(1.0 + np.arange(len(state))) for state in point[1:]]
        delays = stop_gradient(switches.slopes(mode, point, tangents, shaken=True) / speeds)
        together &= ~(np.abs(delays - delays[first]) > 1e-7 * np.abs(delays[first]))
    kept = (crossed & ~together) | (np.arange(len(mode)) <= first)
    return switches.outcomes(np.where(kept, mode, FREE), *point, flipped=first), together


def newton_step(margin: float, speed: float) -> float:
    """Of length zero, with the derivative of the time at which the margin crosses."""
    return (stop_gradient(margin) - margin) / speed if abs(speed) > 1e-150 else 0.0
