"""Finding a typical point of the posterior, and the maps about it.

The joint mode of a hierarchy lies in the neck of its funnel. In a map's coordinates the funnel is gone, so
climbing there leads to the mode of the hyperparameters' own posterior. The point and the map improve each
other, and a few rounds settle both. No clock and no seed is read, so every run gets the same map.
"""

from typing import NamedTuple

import numpy as np

from cobnut.compiler.structure.expansion import Quadratic, expand
from cobnut.compiler.structure.logs import with_logs_split
from cobnut.compiler.structure.scales import find_scales
from cobnut.compiler.structure.tape import Recorder, Tape
from cobnut.target.evaluator import Evaluator
from cobnut.target.hierarchy.choice import FEWEST_WITHOUT_SCALES, NO_SCALES
from cobnut.target.hierarchy.climbing import ValueAndGradient, along, climb, tolerant
from cobnut.target.hierarchy.continuation import Continued
from cobnut.target.hierarchy.planning import Bounds, Planner, thinned
from cobnut.target.hierarchy.program import HierarchyMap

_MOST_ROUNDS, _STEPS, _LEAST_GAIN = 15, 8, 0.025
_DEAREST, _DEAREST_ROUGH = 1000, 20  # map, in steps without one
_CLEARLY = 3.0  # a difference in log density that the one pair of points in a blur does not make by chance
_SETTLED = 0.25  # a gain in log density that is not worth another round
_NEAR = 0.1  # a gain for each effect, below which the quadratic holds well enough to move the hyperparameters
_FEWEST_TIED, _MOST_MEANS = 6, 12
# What a sampler adds to each gradient, in the units of `Program.cost`.
_PER_STEP, _PER_COORDINATE = 1000, 25
# For each unit in the cost of a step: the multiplications in a factorisation that the pilot repeats, and the
# terms that it adds up for one. These keep it below the cost of a plain fit.
_MOST_WORK, _TERMS, _FREE_TERMS = 50, 6, 1_000_000


class Unmappable(Exception):
    """Its message says why, as the end of a sentence."""


class Reference(NamedTuple):
    """The quadratic about a point, with the best map of it that the pilot can afford."""

    quadratic: Quadratic
    map: HierarchyMap
    is_whole: bool  # or else thin


class Pilot:
    def __init__(
        self, program: Evaluator, recorder: Recorder, start: np.ndarray, is_angle: np.ndarray | bool = False
    ) -> None:
        """A map must leave an angle's coordinate as it is, so that counts as a hyperparameter."""
        self.program, self._recorder, self._start = program, recorder, start
        if (tape := self._record(start)) is None:
            raise Unmappable("one evaluation has too many operations to record")
        self.is_hyper = find_scales(tape, len(recorder.sites)) | is_angle
        if self.is_hyper.all():
            raise Unmappable("every parameter is a scale")
        if not self.is_hyper.any() and len(start) < FEWEST_WITHOUT_SCALES:
            raise Unmappable(NO_SCALES)
        self._is_rough = False
        self.unbounded = Bounds(np.zeros(len(start), np.int64))
        self.step_cost = program.cost + _PER_STEP + _PER_COORDINATE * len(start)
        self.planner = Planner(recorder.sites, self.is_hyper)
        self._thin_planner = Planner(recorder.sites, self.is_hyper)

    def _record(self, point: np.ndarray) -> Tape | None:
        tape = self._recorder.record(point)
        return tape and with_logs_split(tape, self._recorder.sites)

    def thin_map(self, quadratic: Quadratic, bounds: Bounds) -> HierarchyMap | None:
        """One whose factor leaves out the links between crossed groups."""
        thin = thinned(quadratic)
        return thin and (self._thin_planner.plan(thin, bounds) or self.thin_map(thin, bounds))

    def given_means(self, reference: Reference) -> HierarchyMap | None:
        """One in which the few effects that very many others bear on, as on their mean, count as θ.

        That can leave a diagonal factor, which is far cheaper than one with a single full row.
        """
        rows, columns, dim = reference.quadratic.rows, reference.quadratic.columns, len(self._start)
        keys = np.sort((rows * dim + columns)[(columns >= 0) & (rows != columns)])
        ends = np.array(np.divmod(keys[np.diff(keys, prepend=-1) > 0], dim))
        degrees = np.bincount(ends.ravel(), minlength=dim)
        is_mean = degrees >= max(
            _FEWEST_TIED, 3 * np.sort(degrees[~self.is_hyper])[np.sum(~self.is_hyper) // 2]
        )
        if self._is_rough or not 0 < is_mean.sum() <= _MOST_MEANS:
            return None
        is_hyper, tape = self.is_hyper | is_mean, self._record(reference.map.reference)
        quadratic = tape and expand(tape, is_hyper, _FREE_TERMS + _TERMS * self.step_cost)
        return quadratic and Planner(self._recorder.sites, is_hyper).plan(quadratic, self.unbounded)

    def _about(self, point: np.ndarray) -> Reference:
        tape = self._record(point)
        most_terms = _FREE_TERMS + _TERMS * self.step_cost
        if (quadratic := tape and expand(tape, self.is_hyper, most_terms, self._is_rough)) is None:
            if self._is_rough or not self.is_hyper.any():
                raise Unmappable("too many of the effects bear on each other")
            self._is_rough = True
            return self._about(point)
        elimination = self.planner.elimination(quadratic)
        is_whole = elimination is not None and elimination.work <= _MOST_WORK * self.step_cost
        if (found := (self.planner.plan if is_whole else self.thin_map)(quadratic, self.unbounded)) is None:
            raise Unmappable("the curvature in the effects is not finite")
        if found.cost > (_DEAREST_ROUGH if self._is_rough else _DEAREST) * self.step_cost:
            raise Unmappable(f"a map would cost {found.cost // self.step_cost:,} times what a step does")
        return Reference(quadratic, found, is_whole)

    def run(self) -> Reference:
        reference, hyper, effects = self._about(self._start), self.is_hyper, ~self.is_hyper
        is_near = False
        for _ in range(_MOST_ROUNDS):
            x, gain = reference.map.inverse(reference.map.reference), 0.0
            if not is_near:
                gain = _climb_along(Continued(self.program, reference.map), x, effects)
                is_near = gain < _SETTLED + _NEAR * effects.sum()
            if is_near:
                point = self._point(reference.map, x)
                reference = self._closest(reference, point)
                x, level = reference.map.inverse(point), _blurred(self.program, reference.map)
                gain += _climb_along(level, x, hyper, longest=1) + _climb_along(level, x, effects)
            point = self._point(reference.map, x)
            if gain < _SETTLED or not np.isfinite(tolerant(self.program.value_and_grad)(point)[0]):
                break
            reference = self._about(point)
        return reference

    def _point(self, hierarchy: HierarchyMap, x: np.ndarray) -> np.ndarray:
        return np.asarray(hierarchy.forward(Continued(self.program, hierarchy).inside(x)[None])[0][0])

    def _closest(self, reference: Reference, point: np.ndarray) -> Reference:
        """Where effects multiply each other, the whole factor follows ridges that bend."""

        def level(hierarchy: HierarchyMap) -> float:
            return float(
                np.nan_to_num(_blurred(self.program, hierarchy)(hierarchy.inverse(point))[0], nan=-np.inf)
            )

        thin = self.thin_map(reference.quadratic, self.unbounded) if reference.is_whole else None
        if thin and level(thin) > level(reference.map) + _CLEARLY:
            return Reference(reference.quadratic, thin, is_whole=False)
        return reference


def _blurred(program: Evaluator, hierarchy: HierarchyMap) -> ValueAndGradient:
    """Averaged over the spread of the effects. Their mode would favour places with next to no volume."""
    evaluate, spread = (
        Continued(program, hierarchy),
        np.random.default_rng(0).choice([-1.0, 1.0], hierarchy.dim),
    )
    spread[hierarchy.plan.hyper] = 0

    def average(x: np.ndarray) -> tuple[float, np.ndarray]:
        (one, slope), (other, other_slope) = evaluate(x + spread), evaluate(x - spread)
        return (one + other) / 2, (slope + other_slope) / 2

    return average


def _climb_along(
    evaluate: ValueAndGradient, x: np.ndarray, chosen: np.ndarray, longest: float = np.inf
) -> float:
    """In place. Gives the gain."""
    x[chosen], gain = climb(along(evaluate, x, chosen), x[chosen], _STEPS, _LEAST_GAIN, longest)
    return gain
