"""Following one element's profile away from the peak, until the likelihood has fallen far enough.

Steps are even in the root of the deviance, which is a straight line where the likelihood is normal.
"""

import math
from enum import Enum, auto

import numpy as np

from cobnut.inference.modes.profiles.surfaces import Surface, Visit

_STEPS_TO_THE_END = 3.5
_MOST_VISITS = 70
_MOST_GROWTH = 5.0
_ACCURACY = 1e-5  # of the root of the deviance at an interval's end
_MOST_REFINEMENTS = 12
_ENDLESS = 1e7  # times the first step and the estimate
_AT_BOUND = 1e-5  # of the distance from the estimate
_BEYOND = 1.12  # the curve goes on this far past the end, for a plot


class Ending(Enum):
    CROSSED = auto()
    BOUND = auto()
    ENDLESS = auto()
    WALL = auto()  # the density has no value further on


class Walk:
    """`visits` are in order from the peak, and `end` is where the root of the deviance reaches `height`."""

    def __init__(self, surface: Surface, element: int, bound: float, step: float, height: float) -> None:
        """`step` has the sign of the side to go to, and `bound` is the limit there."""
        self.surface, self.element, self.height = surface, element, height
        self.peak = surface.peak(element)
        self.visits = [self.peak]
        self.ending = self._go(bound, step)
        ends = {Ending.BOUND: bound, Ending.ENDLESS: bound, Ending.WALL: self.visits[-1].value}
        self.end = self._crossing() if self.ending is Ending.CROSSED else ends[self.ending]

    def root(self, visit: Visit) -> float:
        return math.sqrt(max(2 * (visit.loss - self.peak.loss), 0.0))

    def _visit(self, value: float, last: Visit, other: Visit, scale: float) -> Visit | None:
        """From `last`, along the line through `other`."""
        share = (value - last.value) / (other.value - last.value) if other.value != last.value else 0.0
        found = self.surface.visit(self.element, value, scale, last, last.x + share * (other.x - last.x))
        return found if found and math.isfinite(found.loss) else None

    def _go(self, bound: float, step: float) -> Ending:
        rise, first, centre = self.height / _STEPS_TO_THE_END, abs(step), self.peak.value
        furthest, is_blocked = 0.0, False
        for _ in range(_MOST_VISITS):
            last = self.visits[-1]
            gone, room = abs(last.value - centre), abs(bound - last.value)
            furthest = max(furthest, self.root(last))
            if furthest >= _BEYOND * self.height:
                break
            if room <= _AT_BOUND * max(gone, first) or abs(step) <= _AT_BOUND * max(gone, 1e-6 * first):
                is_near = room <= 100 * _AT_BOUND * max(gone, first)
                return Ending.CROSSED if furthest >= self.height else Ending.BOUND if is_near else Ending.WALL
            if gone > _ENDLESS * (first + abs(centre)):
                break
            step = math.copysign(min(abs(step), 0.9 * room), step)
            found = self._visit(last.value + step, last, self.visits[-2:][0], step)
            if found is None or (found.value - last.value) / step < 0.2:
                step, is_blocked = step / 2, True
                continue
            gain = self.root(found) - self.root(last)
            if gain > 3 * rise and abs(step) > 100 * _AT_BOUND * max(gone, 1e-6 * first):
                step *= max(rise / gain, 0.1)
                continue
            self.visits.append(found)
            step *= min(rise / max(gain, 1e-9), 1.0 if is_blocked else _MOST_GROWTH)
            is_blocked = False
        return Ending.CROSSED if furthest >= self.height else Ending.ENDLESS

    def _crossing(self) -> float:
        """By secants between the two visits around it."""
        for _ in range(_MOST_REFINEMENTS):
            place = next(k for k, visit in enumerate(self.visits) if self.root(visit) >= self.height)
            inner, outer = self.visits[place - 1 : place + 1]
            below, above = self.height - self.root(inner), self.root(outer) - self.height
            width = outer.value - inner.value
            value = inner.value + width * below / (below + above)
            # The error of a secant is of the order of the product of its two gaps.
            if below * above < _ACCURACY:
                break
            found = self._visit(value, inner, outer, width / 10)
            if found is None or not 0 < (found.value - inner.value) / width < 1:
                break
            self.visits.insert(place, found)
        return float(value)

    @property
    def curve(self) -> np.ndarray:
        """A row of values, and one of deviances."""
        return np.array([(visit.value, 2 * (visit.loss - self.peak.loss)) for visit in self.visits]).T
