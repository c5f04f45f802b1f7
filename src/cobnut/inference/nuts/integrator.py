"""The leapfrog step.

A point is a table of three rows: the position, the gradient, and the force, which is the gradient in
the metric's coordinates. Each starts at entry 1. Entry 0 of the gradient's row holds the log density,
so that the density writes both at once.
"""

from typing import TYPE_CHECKING

import numpy as np

from cobnut.compiler.runtime.intrinsics import call_native
from cobnut.inference.nuts.metric import Metric, padded
from cobnut.target.evaluator import STAND_IN

if TYPE_CHECKING:
    from cobnut.inference.nuts.reflection import Mirror

POSITION, GRADIENT, FORCE = range(3)


def row_length(dim: int) -> int:
    """Rows are padded to whole vector registers, since partial stores make copies slow."""
    return (dim + 8) // 8 * 8


def new_point(position: np.ndarray, log_density: float, gradient: np.ndarray) -> np.ndarray:
    dim = len(position)
    point = np.zeros((3, row_length(dim)))
    point[POSITION, 1 : 1 + dim], point[GRADIENT, : 1 + dim] = position, np.append(log_density, gradient)
    return point


def log_density_of(point: np.ndarray) -> float:
    return float(point[GRADIENT, 0])


def has_no_density(status: int, log_density: float) -> bool:
    return status > 0 or (status == 0 and not log_density > STAND_IN)


class Integrator:
    """Hamiltonian dynamics of the density at `address`, under `metric`. A `mirror` bounces it off walls."""

    def __init__(self, metric: Metric, address: int, workspace: int, mirror: "Mirror | None" = None) -> None:
        self.mirror = mirror
        self.metric = metric
        self.dim = len(metric.scale)
        self.address = address
        self.workspace = workspace
        self.scaled, self.mapped = np.empty(self.dim), np.empty(padded(self.dim))

    def refresh_force(self, point: np.ndarray) -> None:
        self._pull_back_gradient(point)
        for i in range(self.dim):
            point[FORCE, 1 + i] = self.mapped[i]

    def _pull_back_gradient(self, point: np.ndarray) -> None:
        for i in range(self.dim):
            self.scaled[i] = self.metric.scale[i] * point[GRADIENT, 1 + i]
        self.metric.apply_transpose(self.scaled, self.mapped)

    def leapfrog(
        self, start: np.ndarray, point: np.ndarray, before: np.ndarray, after: np.ndarray, step: float
    ) -> tuple[int, float]:
        """Step from `start` and `before` to `point` and `after`, or in place. Returns status and energy."""
        dim, scale, half = self.dim, self.metric.scale, 0.5 * step
        position, gradient, force = point[POSITION, 1:], point[GRADIENT, 1:], point[FORCE, 1:]
        diagonal = self.metric.rank[0] == 0

        # With a diagonal metric each half of the step is a single pass.
        if diagonal:
            for i in range(dim):
                momentum = before[i] + half * start[FORCE, 1 + i]
                after[i] = momentum
                position[i] = start[POSITION, 1 + i] + step * scale[i] * momentum
        else:
            for i in range(dim):
                after[i] = before[i] + half * start[FORCE, 1 + i]
            self.metric.apply(after, self.mapped)
            for i in range(dim):
                position[i] = start[POSITION, 1 + i] + step * scale[i] * self.mapped[i]

        status = call_native(self.address, position, point[GRADIENT], self.workspace)
        if (
            self.mirror is not None
            and has_no_density(status, log_density_of(point))
            and self.mirror.redirect(position, after, step)
        ):
            status = call_native(self.address, position, point[GRADIENT], self.workspace)

        squares = 0.0
        if diagonal:
            for i in range(dim):
                pull = scale[i] * gradient[i]
                momentum = after[i] + half * pull
                force[i] = pull
                after[i] = momentum
                squares += momentum * momentum
        else:
            self._pull_back_gradient(point)
            for i in range(dim):
                momentum = after[i] + half * self.mapped[i]
                force[i] = self.mapped[i]
                after[i] = momentum
                squares += momentum * momentum
        return status, 0.5 * squares - log_density_of(point)
