"""The best point of a density at which one element has a given value, on the code that the fit compiled.

An element that is no coordinate, as of a simplex, is pulled to its value by a stiff spring. Wherever that
comes to rest is exactly on the profile, because nothing else with the same value of the element is better.
"""

import copy
import math
from typing import NamedTuple, Protocol

import numpy as np

from cobnut.inference.modes.laplace.climbing import Climber
from cobnut.inference.modes.laplace.marginal import Marginal, Point, Response, Slopes
from cobnut.inference.modes.objective import DifferencedObjective, Objective
from cobnut.inference.modes.search import refine
from cobnut.support.circles import offset
from cobnut.target.density import Density
from cobnut.target.layout import Coordinates

_STIFFNESS = 200.0  # in log density, over the squared length of a step
_SETTLED = 1e-3  # a squared distance to the best point, in standard errors
_ARRIVED = 1e-9
_MANY = 10  # coordinates, from which a Hessian at each step is worth avoiding
_DIFFERENCE = 1e-5


class Visit(NamedTuple):
    """`value` is the element's, and `loss` is minus the log density."""

    value: float
    loss: float
    x: np.ndarray
    is_settled: bool = True
    effects: np.ndarray = np.empty(0)


class Surface(Protocol):
    coordinates: Coordinates

    def peak(self, element: int) -> Visit: ...

    def visit(self, element: int, value: float, step: float, last: Visit, guess: np.ndarray) -> Visit | None:
        """`step` is the distance from the last visit, and `guess` where that one's path leads."""


class _Spring:
    def __init__(self, coordinates: Coordinates, element: int, value: float, step: float) -> None:
        self.coordinates, self.element, self.value = coordinates, element, value
        self.stiffness = _STIFFNESS / step**2
        block = next(k for k, positions in enumerate(coordinates.positions) if element in positions)
        self._moves = np.arange(coordinates.dim)[coordinates.slices[block]]
        self.is_tied = not coordinates.layout.blocks[block].transform.elementwise
        if not self.is_tied:
            self._moves = self._moves[coordinates.positions[block] == element]
        self._period = coordinates.periods[self._moves[0]]

    def position(self, x: np.ndarray) -> float:
        """An angle's is on the turn that the walk has come to."""
        found = self.coordinates.to_user(x)[self.element]
        return float(self.value + offset(found - self.value, self._period) if self._period else found)

    def at_rest(self, x: np.ndarray) -> np.ndarray:
        """The point with the element at its value, if one coordinate can bring that about."""
        if self.is_tied:
            return x
        user, moved = self.coordinates.to_user(x).copy(), x.copy()
        user[self.element] = self.value
        moved[self._moves] = self.coordinates.from_user(user)[self._moves]
        return moved

    def _slopes(self, x: np.ndarray) -> np.ndarray:
        lengths = _DIFFERENCE * np.maximum(1.0, 1e-2 * np.abs(x[self._moves]))
        steps = lengths[:, None] * (self._moves[:, None] == np.arange(len(x)))
        ahead, behind = self.coordinates.to_user(np.array([x + steps, x - steps]))[..., self.element]
        return np.bincount(self._moves, offset(ahead - behind, self._period) / (2 * lengths), len(x))

    def energy(self, x: np.ndarray) -> float:
        return self.stiffness * (self.position(x) - self.value) ** 2 / 2

    def gradient(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(self.stiffness * (self.position(x) - self.value) * self._slopes(x))

    def hessian(self, x: np.ndarray) -> np.ndarray:
        slopes = self._slopes(x)
        return np.asarray(self.stiffness * np.outer(slopes, slopes))


class _SprungObjective(Objective):
    def __init__(self, density: Density, plain: Objective, spring: _Spring) -> None:
        super().__init__(density)
        self.plain, self.spring, self.tolerance = plain, spring, plain.tolerance

    def value(self, x: np.ndarray) -> float:
        value = self.plain.value(x) + self.spring.energy(x)
        return value if math.isfinite(value) else math.inf

    def value_and_grad(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = self.plain.value_and_grad(x)
        if value == math.inf:
            return value, gradient
        return value + self.spring.energy(x), gradient + self.spring.gradient(x)

    def hessian(self, x: np.ndarray, free: np.ndarray) -> np.ndarray:
        return np.asarray(self.plain.hessian(x, free) + self.spring.hessian(x)[np.ix_(free, free)])

    def hessian_in(self, x: np.ndarray, basis: np.ndarray) -> np.ndarray:
        return np.asarray(self.plain.hessian_in(x, basis) + basis.T @ self.spring.hessian(x) @ basis)


class DensitySurface:
    def __init__(self, density: Density, has_gradient: bool, x: np.ndarray, root: np.ndarray | None) -> None:
        """`root` is that of the covariance at the peak `x`, if there is one."""
        self._covariance = root @ root.T if root is not None and len(x) > _MANY else None
        self.density, self.coordinates, self.x = density, density.coordinates, x
        self.objective = (Objective if has_gradient else DifferencedObjective)(density)

    def peak(self, element: int) -> Visit:
        return Visit(float(self.coordinates.to_user(self.x)[element]), self.objective.value(self.x), self.x)

    def visit(self, element: int, value: float, step: float, last: Visit, guess: np.ndarray) -> Visit | None:
        spring, objective = _Spring(self.coordinates, element, value, step), self.objective
        held = np.zeros(len(guess), bool)
        if spring.is_tied:
            objective = _SprungObjective(self.density, objective, spring)
        else:
            held[self.coordinates.names.index(self.coordinates.layout.variables.names[element])] = True
        start = min(spring.at_rest(guess), spring.at_rest(last.x), key=objective.probe)
        if objective.probe(start) == math.inf:
            return None
        if held.any() and (x := self._by_chords(start, int(held.argmax()))) is not None:
            return Visit(value, objective.value(x), x)
        try:
            best = refine(objective, start, held)
        except (ArithmeticError, ValueError):  # the user's own checks may object to points they never chose
            return None
        loss = self.objective.value(best.x)
        return Visit(spring.position(best.x), loss, best.x, best.distance < _SETTLED)

    def _by_chords(self, x: np.ndarray, held: int) -> np.ndarray | None:
        """Newton's steps with the peak's Hessian, for as long as they converge fast."""
        if (covariance := self._covariance) is None:
            return None
        previous = math.inf
        while self.objective.probe(x) < math.inf:
            gradient = self.objective.value_and_grad(x)[1] * (np.arange(len(x)) != held)
            step = covariance @ gradient
            step -= covariance[held] * (step[held] / covariance[held, held])
            step[held], distance = 0.0, float(step @ gradient)
            if not 0 < distance < previous / 4:
                break
            if distance < _ARRIVED:
                return x
            x, previous = x - step, distance
        return None


class _SprungMarginal(Marginal):
    def __init__(self, plain: Marginal, spring: _Spring) -> None:
        vars(self).update(vars(plain))
        self.spring = spring

    def at(self, x: np.ndarray, effects: np.ndarray) -> Point | None:
        point = super().at(x, effects)
        return point and point._replace(value=point.value + self.spring.energy(x))

    def slopes(self, point: Point) -> Slopes:
        slopes = super().slopes(point)
        return slopes._replace(gradient=slopes.gradient + self.spring.gradient(point.x))

    def response(self, point: Point) -> Response:
        plain, added = super().response(point), self.spring.hessian(point.x)
        # Where the spring acts, the curvature is its own, and there is nothing to guess.
        return plain._replace(exact=plain.exact + added, held=plain.held * (np.diag(added) == 0))


class MarginalSurface:
    """Of the parameters that are left when effects are integrated out."""

    def __init__(self, climber: Climber, coordinates: Coordinates, point: Point) -> None:
        self.climber, self.coordinates, self.point = climber, coordinates, point

    def peak(self, element: int) -> Visit:
        x = self.point.x
        return Visit(
            float(self.coordinates.to_user(x)[element]), self.point.value, x, True, self.point.effects
        )

    def visit(self, element: int, value: float, step: float, last: Visit, guess: np.ndarray) -> Visit | None:
        spring, climber = _Spring(self.coordinates, element, value, step), copy.copy(self.climber)
        climber.marginal = _SprungMarginal(self.climber.marginal, spring)
        # A scale that is all but zero runs off, in logs, much faster than the path goes.
        guess = np.where(climber.is_bent, np.clip(guess, last.x - 1, last.x + 1), guess)
        starts = (climber.marginal.at(spring.at_rest(x), last.effects) for x in (guess, last.x))
        if (start := next(filter(None, starts), None)) is None:
            return None
        peak = climber.search(start)
        x, loss = peak.point.x, peak.point.value - spring.energy(peak.point.x)
        return Visit(spring.position(x), loss, x, peak.distance < _SETTLED, peak.point.effects)
