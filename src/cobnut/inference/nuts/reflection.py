"""Bouncing off walls during the straight part of a leapfrog step.

In the metric's coordinates the momentum is mirrored in the wall's tangent plane, which keeps volume and
kinetic energy. The way back is flown too, and must arrive at the start: near a wall that curves inwards it
may not. A flight that fails is left where it was, beyond the wall, and so ends the trajectory.
"""

import math
from typing import NamedTuple

import numpy as np

from cobnut.compiler.analyses.margins import FAR
from cobnut.compiler.errors import CompileError
from cobnut.compiler.runtime.intrinsics import call_native
from cobnut.inference.nuts.metric import Metric, padded
from cobnut.target.evaluator import EntryPoint, Gradients

_MOST_BOUNCES = 24
_MOST_SEARCHES = 40
# As shares of a step: Newton's last correction of a contact, and by how much the way back may miss.
_CONTACT, _RETURN = 1e-7, 1e-4
_LOST = -1.0
_POSITION, _MOMENTUM = range(2)


class Walls(NamedTuple):
    """The compiled margin and its gradient. The margin is negative only where there is no density."""

    address: int
    workspace: int

    def mirror(self, metric: Metric) -> "Mirror":
        return Mirror(self, metric)


class Margin:
    """One chain's means of running a density's margin."""

    def __init__(self, entry: EntryPoint) -> None:
        self._entry, self._workspace = entry, entry.workspace()
        self.walls = Walls(entry.address, self._workspace.address)

    def __call__(self, position: np.ndarray) -> np.ndarray:
        """The margin, and then its gradient."""
        out = np.empty(1 + len(position))
        status = call_native(self.walls.address, np.ascontiguousarray(position), out, self.walls.workspace)
        return np.full_like(out, math.nan) if status else out

    def has_walls_at(self, position: np.ndarray) -> bool:
        return bool(self(position)[0] < FAR)


def margin_of(program: Gradients) -> Margin | None:
    """None if the walls have no derivative."""
    try:
        return Margin(program.entry("margin"))
    except CompileError:
        return None


class Mirror:
    def __init__(self, walls: Walls, metric: Metric) -> None:
        self.walls, self.metric = walls, metric
        self.dim = dim = len(metric.scale)
        self.origin, self.onward, self.back = np.empty(dim), np.empty((2, dim)), np.empty((2, dim))
        self.velocity, self.normal = np.empty(padded(dim)), np.empty(padded(dim))
        self.trial, self.margin, self.scaled = np.empty(dim), np.empty(1 + dim), np.empty(dim)

    def redirect(self, position: np.ndarray, momentum: np.ndarray, step: float) -> bool:
        """Given the end of a straight flight, put that of one that bounces in its place, if there is one."""
        onward, back = self.onward, self.back
        self._aim(momentum, step)
        for i in range(self.dim):
            onward[_POSITION, i] = self.origin[i] = position[i] - self.velocity[i]
            onward[_MOMENTUM, i] = momentum[i]
        bounces = self._fly(onward, step)
        if bounces <= 0:
            return False
        back[:] = onward
        if self._fly(back, -step) != bounces:
            return False
        miss = 0.0
        for i in range(self.dim):
            miss += ((back[_POSITION, i] - self.origin[i]) / (step * self.metric.scale[i])) ** 2
            miss += (back[_MOMENTUM, i] - momentum[i]) ** 2
        if not miss < _RETURN**2:
            return False
        for i in range(self.dim):
            position[i], momentum[i] = onward[_POSITION, i], onward[_MOMENTUM, i]
        return True

    def _aim(self, momentum: np.ndarray, step: float) -> None:
        self.metric.apply(momentum, self.velocity)
        for i in range(self.dim):
            self.velocity[i] *= step * self.metric.scale[i]

    def _fly(self, state: np.ndarray, step: float) -> int:
        """Move for one step. Gives the number of bounces, or -1."""
        left, bounces = 1.0, 0
        while left > 0 and bounces >= 0:
            self._aim(state[_MOMENTUM], step)
            time = self._contact(state[_POSITION], left)
            for i in range(self.dim):
                state[_POSITION, i] += time * self.velocity[i]
            left -= time
            if left > 0:
                bounces = -1 if time == _LOST or bounces == _MOST_BOUNCES else bounces + 1
                self._reflect(state[_MOMENTUM])
        return bounces

    def _contact(self, position: np.ndarray, left: float) -> float:
        """When a wall is met, by Newton's method within a bracket; or `left`, if the flight ends inside.

        A margin that jumps has no root, and its gradient is not the wall's normal. That contact is lost.
        """
        inside, outside, time = 0.0, left, left
        contact, searches = _LOST, 0
        while searches < _MOST_SEARCHES:
            for i in range(self.dim):
                self.trial[i] = position[i] + time * self.velocity[i]
            status = call_native(self.walls.address, self.trial, self.margin, self.walls.workspace)
            margin, slope = self.margin[0] if status == 0 else math.nan, 0.0
            for i in range(self.dim):
                slope += self.margin[1 + i] * self.velocity[i]
            inside, outside = (inside, time) if margin < 0 else (time, outside)
            root = time - margin / slope if slope < 0 else math.nan
            if inside == left:
                contact = left
            elif abs(root - time) < _CONTACT and 0 < root < left:
                contact = root
            searches = searches + 1 if contact == _LOST else _MOST_SEARCHES
            time = root if inside < root < outside else 0.5 * (inside + outside)
        return contact

    def _reflect(self, momentum: np.ndarray) -> None:
        for i in range(self.dim):
            self.scaled[i] = self.metric.scale[i] * self.margin[1 + i]
        self.metric.apply_transpose(self.scaled, self.normal)
        along = squares = 0.0
        for i in range(self.dim):
            along += self.normal[i] * momentum[i]
            squares += self.normal[i] * self.normal[i]
        for i in range(self.dim):
            momentum[i] -= 2 * along / max(squares, 1e-300) * self.normal[i]
