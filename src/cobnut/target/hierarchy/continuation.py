"""A density in a map's coordinates, carried on beyond its walls.

A pilot that met a wall would stop there, and most of its probes would have no density. Beyond a wall, the
effects are taken to be standard normal, as the map expects them to be.
"""

import math

import numpy as np

from cobnut.target.evaluator import STAND_IN, Evaluator
from cobnut.target.hierarchy.climbing import tolerant
from cobnut.target.hierarchy.program import HierarchyMap

_MOST_WALLS = 24  # that are crossed on the way in
_CLEARANCE = 0.1  # in sds


class Continued:
    def __init__(self, program: Evaluator, hierarchy: HierarchyMap) -> None:
        self._mapped, self._hyper = hierarchy.around(program), hierarchy.plan.hyper
        self._evaluate = tolerant(self._mapped.value_and_grad)

    def inside(self, x: np.ndarray) -> np.ndarray:
        """x, or a point near it with the same hyperparameters that lies within the walls."""
        for _ in range(_MOST_WALLS if self._mapped.is_beyond_a_wall(x) else 0):
            margin, normal = tolerant(self._mapped.margin)(x)
            normal[self._hyper] = 0
            length = math.sqrt(normal @ normal)
            if not (margin <= 0 and 0 < length < math.inf):
                break
            x = x + (_CLEARANCE - margin / length) * normal / length
        return x

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = self._evaluate(x)
        if value > STAND_IN or not (way := x - self.inside(x)).any():
            return value, gradient
        value, gradient = self._evaluate(x - way)
        return value + (gradient - way / 2) @ way, gradient - way
