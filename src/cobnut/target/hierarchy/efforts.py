"""What an effective draw would cost in each system of coordinates, judged at points about the reference.

For a standard normal, the variance of a coordinate times that of its gradient is one. Beyond that, the
product is the square of how much wider the coordinate is than the steps along it can be. A correlation then
costs leapfrog steps in proportion to its root. A funnel costs them in proportion to the product itself,
since a hyperparameter crosses it by a random walk.
"""

import math
from typing import NamedTuple

import numpy as np

from cobnut.target.evaluator import Evaluator
from cobnut.target.hierarchy.climbing import ValueAndGradient, along, tolerant
from cobnut.target.hierarchy.continuation import Continued
from cobnut.target.hierarchy.program import HierarchyMap

_N_PAIRS, _MOST_TRIED = 16, 64
_MOST_DIFFERENCED = 64  # hyperparameters. Of more, only the curvature in each one alone is estimated
_STEP = 1e-3
_WIDEST = 1.5  # sd of a hyperparameter. A posterior that is flat at its mode is seldom so further out
_TAIL, _MOST_TAILS = 2.5, 8  # how many sds out a neck is looked for, and along how many axes
_ROUGH = 3.0  # steps, from which the map's normal is not trusted to give typical points
_SETTLING_STEPS, _FRICTION, _LONGEST_DRIFT = 12, 0.1, 0.5
_STRETCHES = 3
_WORST_NECK = 2.0
_FOLLOWED = 0.9  # of its limit, where a sliding factor has half its slope
_CHANCE = 1.5  # the steepest of the probes, over a usual one, on a normal


class Mismatch(NamedTuple):
    """Each is one at best."""

    funnel: float
    correlation: float
    neck: float  # how much steeper the density is in a hyperparameter's tail, which shortens every step

    @property
    def steps(self) -> float:
        """As a multiple of a normal's. The constants are chosen to suit `benchmarks/hierarchies.py`."""
        walk = 1 + 2.5 * (self.funnel - 1)
        divergences = min(self.neck, _WORST_NECK)  # they cost more than time
        return float(np.float64(walk * self.correlation) ** 1.2 * np.float64(self.neck) ** 1.5 * divergences)


class Probes:
    """Points from the approximation that a map makes to the posterior, in pairs that share their θ."""

    def __init__(self, program: Evaluator, hierarchy: HierarchyMap) -> None:
        self._program, self.map, self._rng = program, hierarchy, np.random.default_rng(0)
        self._hyper, self._effects = hierarchy.plan.hyper, hierarchy.plan.effects
        self._plain = tolerant(program.value_and_grad)
        self._centre = hierarchy.inverse(hierarchy.reference)
        self._density, self._n_settling = Continued(program, hierarchy), 0
        marginal = along(self._density, self._centre, self._hyper)
        mode = self._centre[self._hyper]
        axes = _axes(marginal, mode, self._rng)
        up, down = (_reaching(marginal, mode, side * axes, 1) for side in (1, -1))
        self._root = (up - down) / 2
        widest = axes[np.argsort(-np.sum(axes**2, axis=1))[:_MOST_TAILS]]
        tails = _reaching(marginal, mode, np.concatenate([widest, -widest]), _TAIL)
        self._draw(up, down, tails)
        if self.are_enough and self.own.steps > _ROUGH:
            self._n_settling = _SETTLING_STEPS
            self._draw(up, down, tails)

    def _draw(self, up: np.ndarray, down: np.ndarray, tails: np.ndarray) -> None:
        self._points: list[np.ndarray] = []
        n_tried = n_inside = 0
        while len(self._points) < 2 * _N_PAIRS and n_tried < _MOST_TRIED:
            pair = self._pair(np.where(self._rng.random((len(up), 1)) < 0.5, up, down).sum(axis=0))
            self._points += pair if len(pair) == 2 else []
            n_tried, n_inside = n_tried + 1, n_inside + len(pair)
        self.share_inside, self.are_enough = n_inside / (2 * n_tried), len(self._points) >= _N_PAIRS
        self._tails = [point for tail in tails for point in self._pair(tail)]
        self.own = self.mismatch(self.map)

    def _pair(self, offset: np.ndarray) -> list[np.ndarray]:
        """Those of two points, with this offset in θ, that have a density."""
        xs = np.array([self._centre] * 2)
        xs[:, self._effects] += self._rng.standard_normal((2, len(self._effects)))
        xs[:, self._hyper] += offset
        points, log_jacobians = self.map.forward(
            np.array([self._density.inside(self._settled(x)) for x in xs])
        )
        return [point for point in points[np.isfinite(log_jacobians)] if math.isfinite(self._plain(point)[0])]

    def _settled(self, x: np.ndarray) -> np.ndarray:
        """After some steps of Langevin's dynamics in the effects, which are exact on a standard normal.

        A normal puts points far up the steep side of a skewed effect, where no chain would ever go.
        """
        for _ in range(self._n_settling):
            z, noise = x[self._effects], self._rng.standard_normal(len(self._effects))
            excess = np.nan_to_num(self._density(x)[1][self._effects] + z)
            drift = np.clip(_FRICTION * excess, -_LONGEST_DRIFT, _LONGEST_DRIFT)
            x[self._effects] = (1 - _FRICTION) * z + drift + math.sqrt(_FRICTION * (2 - _FRICTION)) * noise
        return x

    def are_followed(self, sliding: HierarchyMap) -> bool:
        """Whether the tails lie short of where a sliding factor levels off, and leaves a funnel."""
        slide = sliding.plan.slide
        return all(
            np.all(np.abs(x[self._hyper] - slide.origin) < _FOLLOWED * slide.limits) for x in self._tails
        )

    def mismatch(self, hierarchy: HierarchyMap | None) -> Mismatch:
        if not self.are_enough:
            return Mismatch(math.inf, math.inf, math.inf)
        evaluate = tolerant(hierarchy.around(self._program).value_and_grad) if hierarchy else self._plain
        xs = np.array(self._points + self._tails)
        xs = hierarchy.inverse(xs) if hierarchy else xs
        gradients, n = np.array([evaluate(x)[1] for x in xs]), len(self._points)
        noise = (gradients[:n:2] - gradients[1:n:2])[:, self._hyper] @ self._root.T
        funnel = 1 + np.mean(noise**2, axis=0).max(initial=0.0) / 2
        squares = gradients[:, self._effects] ** 2
        usual = squares[:n].mean(axis=0)
        correlation = np.mean((xs[:n, self._effects].var(axis=0) * usual) ** 2) ** 0.25
        steepness = np.mean((squares / np.maximum(usual, 1e-300)) ** 2, axis=1) ** 0.25
        neck = steepness.max() / np.median(steepness[:n]) / _CHANCE
        found = np.nan_to_num([funnel, correlation, neck], nan=math.inf, posinf=math.inf)
        return Mismatch(*np.maximum(found, 1.0).tolist())


def _axes(marginal: ValueAndGradient, mode: np.ndarray, rng: "np.random.Generator") -> np.ndarray:
    """The hyperparameters' principal axes, as rows that are one sd long."""
    n, slope = len(mode), marginal(mode)[1]
    directions = np.eye(n) if n <= _MOST_DIFFERENCED else rng.choice([-1.0, 1.0], (2 * _N_PAIRS, n))
    changes = [(slope - marginal(mode + _STEP * direction)[1]) / _STEP for direction in directions]
    curvature = np.nan_to_num(np.reshape(changes, directions.shape), posinf=0.0, neginf=0.0)
    if n > _MOST_DIFFERENCED:
        return np.diag(np.maximum((curvature * directions).mean(axis=0), _WIDEST**-2) ** -0.5)
    precisions, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
    return np.asarray((vectors / np.sqrt(np.maximum(np.abs(precisions), _WIDEST**-2))).T)


def _reaching(marginal: ValueAndGradient, mode: np.ndarray, axes: np.ndarray, sds: float) -> np.ndarray:
    """The axes, made so long that the density falls as a normal's does in that many sds."""
    top, offsets = marginal(mode)[0], sds * axes
    for offset in offsets if len(axes) <= _MOST_DIFFERENCED else ():
        for _ in range(_STRETCHES):
            drop = np.nan_to_num(top - marginal(mode + offset)[0], nan=math.inf)
            offset *= np.clip(sds**2 / 2 / max(drop, 1e-3), 0.25, 1.5) ** 0.5
    return np.asarray(offsets)
