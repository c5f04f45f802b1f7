"""The negative log density that an optimiser minimises, with exact derivatives or with differences."""

import math

import numpy as np

from cobnut.support.differences import LineFunction, parabola_with_bend, second_differences
from cobnut.target.density import Density

_EPSILON = float(np.finfo(float).eps)


class Objective:
    """Derivatives come from the program. A point out of bounds, or with no finite density, is +inf."""

    # The squared distance to the mode, in standard deviations, that counts as having arrived.
    tolerance = 1e-6

    def __init__(self, density: Density) -> None:
        self.program, self._compiled = density.program, density.compiled
        self.lower, self.upper = density.lower, density.upper
        self.n_evaluations = 0

    @property
    def noise(self) -> float:
        """For the Hessian scaled to a unit diagonal: the rounding noise in an eigenvalue."""
        return 1e-14 if self._has_exact_hessian() else 1e-7

    @property
    def weak(self) -> float:
        """The size below which such an eigenvalue needs a second look."""
        return 1e-9 if self._has_exact_hessian() else 1e-5

    def _has_exact_hessian(self) -> bool:
        return self._compiled is not None and self._compiled.hessians.is_exact

    def value(self, x: np.ndarray) -> float:
        if not np.all((x >= self.lower) & (x <= self.upper)):
            return math.inf
        self.n_evaluations += 1
        value = -float(self.program.value(x))
        return value if math.isfinite(value) else math.inf

    def probe(self, x: np.ndarray) -> float:
        """The value at a point off the search's path, to which the user's own checks may well object."""
        try:
            return self.value(x)
        except Exception:
            return math.inf

    def value_and_grad(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        self.n_evaluations += 1
        value, gradient = self.program.value_and_grad(x)
        if math.isfinite(value) and np.isfinite(gradient).all():
            return -value, -gradient
        return math.inf, np.zeros_like(x)

    def hessian(self, x: np.ndarray, free: np.ndarray) -> np.ndarray:
        return np.asarray(-self.program.hessian(x)[np.ix_(free, free)])

    def hessian_in(self, x: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """basisᵀ H basis, without the cancellation that multiplying by H itself would bring."""
        products = np.array([self.program.hessian_vector(x, column.copy()) for column in basis.T])
        return np.asarray(-products @ basis)


class DifferencedObjective(Objective):
    """For plain Python. Each step is sized by the curvature, so that any units and offsets work."""

    tolerance = 1e-4

    def __init__(self, density: Density) -> None:
        super().__init__(density)
        self._steps = np.full(density.dim, 1e-4)

    def value_and_grad(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        value = self.value(x)
        if math.isfinite(value):
            gradient = np.array([self._slope(x, value, axis) for axis in range(len(x))])
            if np.isfinite(gradient).all():
                return value, gradient
        return math.inf, np.zeros_like(x)

    def _slope(self, x: np.ndarray, value: float, axis: int) -> float:
        line = LineFunction(self.value, x, np.eye(1, len(x), axis)[0], value)
        longest = min((self.upper[axis] - self.lower[axis]) / 8, 1e6 * line.reach)
        parabola = parabola_with_bend(line, _useful_difference(value), self._steps[axis], longest)
        self._steps[axis] = parabola.step
        return float(parabola.slope)

    def hessian(self, x: np.ndarray, free: np.ndarray) -> np.ndarray:
        centre = np.where(free, np.clip(x, self.lower + 2 * self._steps, self.upper - 2 * self._steps), x)
        steps = self._steps[free]
        return np.asarray(
            second_differences(self.value, centre, np.diag(self._steps)[free]) / np.outer(steps, steps)
        )

    def hessian_in(self, x: np.ndarray, basis: np.ndarray) -> np.ndarray:
        wanted = _useful_difference(self.value(x))
        return np.asarray(second_differences(self.value, x, math.sqrt(wanted) * basis.T) / wanted)


def _useful_difference(value: float) -> float:
    """A second difference this large balances rounding against the error of a long step."""
    return max(10 * math.sqrt(_EPSILON * max(abs(value), 10.0)), 1e6 * _EPSILON * abs(value))
