"""The Laplace approximation to the density of the outer parameters, and its exact gradient.

With û the effects' mode and P minus their Hessian there, it is f(θ, û) - log det(P / 2π) / 2. The slope of
the determinant needs P⁻¹ only where P has entries, and one third derivative for each product that gave P.
"""

import math
from typing import NamedTuple

import numpy as np

from cobnut.compiler.analyses.agreement import require_agreement
from cobnut.inference.modes.laplace.factors import Factor, Structure
from cobnut.inference.modes.laplace.joint import JointDensity
from cobnut.inference.modes.laplace.sparsity import find_passes
from cobnut.target.model_protocol import NotIntegrable

_MOST_STEPS = 100
_MOST_HALVINGS = 40
_FEW_COEFFICIENTS = 3
# A dense prior is factorised once for each effect, so the time goes as the fourth power of their number.
_MANY_PASSES, _MOST_DENSE_COST = 200, 400_000_000
# Squared distances to the effects' mode, in standard deviations. The determinant's error is of first order.
_ARRIVED, _NEAR = 1e-17, 1e-6


class Point(NamedTuple):
    """Outer coordinates, with the effects at their mode. `value` is minus the log marginal density."""

    x: np.ndarray
    effects: np.ndarray
    value: float
    inputs: np.ndarray
    joint_gradient: np.ndarray
    factor: Factor


class Slopes(NamedTuple):
    gradient: np.ndarray  # of a point's value
    of_determinant: np.ndarray  # the determinant's share of that
    reaches: np.ndarray  # whether each coordinate moves the determinant at all


class Response(NamedTuple):
    moves: np.ndarray  # the slopes of the effects' mode
    exact: np.ndarray  # the Hessian of a point's value, without its determinant
    held: np.ndarray  # the diagonal of that, were the effects to stay where they are


class Marginal:
    def __init__(self, joint: JointDensity, around: np.ndarray) -> None:
        """The Hessian's pattern is that at the coordinates `around`."""
        self.joint, self.dim, self.n_effects = joint, joint.n_outer, joint.dim - joint.n_outer
        inputs, self.is_linear = around[joint.sources], joint.is_linear(around)
        self._third = None if self.is_linear else joint.third()
        self._passes = find_passes(lambda d: joint.second(inputs, d)[2], joint.arrays, joint.n_inputs)
        rows, columns, shares = (
            np.concatenate([np.empty(0, int), *(each[k] for each in self._passes)]) for k in (1, 2, 3)
        )
        rows, columns = joint.sources[rows] - self.dim, joint.sources[columns] - self.dim
        self.structure = Structure(joint.is_in_largest, rows, columns)
        self._of_coefficients: np.ndarray | None = None
        self._weights = -shares * (1.0 + (rows == columns))
        self._last: Factor | None = None
        self.n_evaluations = 0
        if len(self._passes) > max(_MANY_PASSES, self.n_effects // 2) and self.cost > _MOST_DENSE_COST:
            raise NotIntegrable(
                f"These {self.n_effects:,} effects all depend on each other, and are too many to integrate "
                "out. Use cn.nuts."
            )

    @property
    def cost(self) -> int:
        """A rough count of the operations in one Newton step."""
        return self.joint.program.plain_cost * len(self._passes) + self.structure.work

    def _indicator(self, chosen: np.ndarray, values: np.ndarray | float = 1.0) -> np.ndarray:
        direction = np.zeros(self.joint.n_inputs)
        direction[chosen] = values
        return direction

    def _expand(self, inputs: np.ndarray, floor: float) -> tuple[float, np.ndarray, np.ndarray] | None:
        """The joint's value, its gradient and the effects' precision, unless the value is below `floor`."""
        read = []
        for each in self._passes:
            value, gradient, product = self.joint.second(inputs, self._indicator(each.moved))
            if not floor < value < math.inf:
                return None
            read.append(product[each.rows])
        if not read:
            return None
        matrix = np.bincount(self.structure.places, self._weights * np.concatenate(read), self.structure.size)
        gradient = self.joint.summed(gradient)
        return (value, gradient, matrix) if np.isfinite(matrix.sum() + gradient.sum()) else None

    def _factor(self, matrix: np.ndarray) -> Factor:
        # Normal outcomes give the same matrix wherever the effects and the coefficients are.
        if self._last is None or not np.array_equal(matrix, self._last.matrix):
            self._last = Factor(self.structure, matrix)
        return self._last

    def _ascent(self, factor: Factor, gradient: np.ndarray) -> np.ndarray:
        for ridge in () if factor.is_definite else (1e-6, 1e-2, 0.3, 3.0, 100.0, 1e4):
            if (factor := Factor(self.structure, factor.matrix, ridge)).is_definite:
                break
        return factor.solve(gradient)

    def at(self, x: np.ndarray, effects: np.ndarray) -> Point | None:
        """By Newton's method from `effects`. None if that finds no peak."""
        self.n_evaluations += 1
        step, floor, previous = np.zeros_like(effects), -math.inf, math.inf
        for n_steps in range(_MOST_STEPS):
            for _ in range(_MOST_HALVINGS if n_steps else 1):
                inputs = np.concatenate([x, effects + step])[self.joint.sources]
                if found := self._expand(inputs, floor):
                    break
                step = step / 2
            else:
                return None
            effects, (value, gradient, matrix) = effects + step, found
            factor = self._factor(matrix)
            step = self._ascent(factor, gradient[self.dim :])
            distance = float(step @ gradient[self.dim :])
            rounding = 1e-13 * abs(value)
            if distance < _ARRIVED or previous / 4 < distance < _NEAR + rounding:
                if not factor.is_definite:
                    return None
                value += self.n_effects * math.log(2 * math.pi) / 2 - factor.half_log_determinant
                return Point(x, effects, -value, inputs, gradient, factor)
            floor, previous = value - rounding - _NEAR, distance
        return None

    def _third_of_parabola(self, point: Point, left: np.ndarray, moved: np.ndarray) -> np.ndarray:
        """A product is linear in the effects, so any difference is exact. That spares a compile."""
        joint, matrix = self.joint, point.factor.matrix
        reach = matrix[self.structure.diagonal[joint.sources[moved] - self.dim]].min() ** -0.5
        step = self._indicator(moved, reach)
        above, below = (
            joint.second(x, left)[2][: self.dim] for x in (point.inputs + step, point.inputs - step)
        )
        return np.where(joint.is_coefficient, 0.0, (above - below) / (2 * reach))

    def slopes(self, point: Point) -> Slopes:
        joint, dim = self.joint, self.dim
        weights = point.factor.slopes[self.structure.places] * self._weights
        direct, first = np.zeros(joint.n_inputs), 0
        for each in self._passes:
            left = self._indicator(each.rows, weights[first : first + len(each.rows)])
            if self._third:
                direct += self._third(point.inputs, left, self._indicator(each.moved))
            else:
                direct[:dim] += self._third_of_parabola(point, left, each.moved)
            first += len(each.rows)
        direct = joint.summed(direct)
        # The mode moves with the outer parameters, and takes the determinant with it.
        pull = point.factor.solve(direct[dim:] - point.joint_gradient[dim:])
        total = direct[:dim] + joint.times(point.inputs, np.concatenate([np.zeros(dim), pull]))[:dim]
        return Slopes(total - point.joint_gradient[:dim], total, (direct[:dim] != 0) | direct[dim:].any())

    def _rescaled_rows(self, point: Point) -> np.ndarray | None:
        """The coefficients' rows of the Hessian, if they are the last ones times a number.

        So they are with one residual variance, and one product shows it. Only their entries for coefficients
        and effects are right.
        """
        if (rows := self._of_coefficients) is None:
            return None
        fixed, direction = np.flatnonzero(self.joint.is_coefficient), np.zeros(self.joint.dim)
        sizes = np.sqrt(np.abs(rows[np.arange(len(fixed)), fixed]))
        direction[fixed] = (1.5 + np.cos(fixed**2.0)) / sizes
        before, after = direction[fixed] @ rows, self.joint.times(point.inputs, direction)
        ratio, read = (after @ direction) / (before @ direction), np.r_[fixed, self.dim : self.joint.dim]
        rounding = 1e-10 * ratio * (direction[fixed] @ np.abs(rows))
        return ratio * rows if np.all((np.abs(after - ratio * before) <= rounding)[read]) else None

    def response(self, point: Point) -> Response:
        dim, fixed = self.dim, self.joint.is_coefficient
        rows, known = np.empty((dim, self.joint.dim)), self._rescaled_rows(point)
        for k in np.flatnonzero(~fixed | (known is None)).tolist():
            rows[k] = self.joint.times(point.inputs, np.eye(1, self.joint.dim, k)[0])
        if known is not None:
            rows[fixed] = known
            rows[np.ix_(fixed, np.flatnonzero(~fixed))] = rows[~fixed, :dim].T[fixed]
        elif fixed.sum() > _FEW_COEFFICIENTS:
            self._of_coefficients = rows[fixed]
        hessian, coupling = rows[:, :dim], rows[:, dim:]
        moves = point.factor.solve(coupling)
        whole = -hessian - coupling @ moves.T
        return Response(moves.T, (whole + whole.T) / 2, -np.diag(hessian))

    def holds_at(self, point: Point) -> bool:
        """Where the pattern was found, an entry may have been zero by chance, or the density a parabola."""
        if self.is_linear and not self.joint.is_linear(np.concatenate([point.x, point.effects])):
            return False
        sizes = np.sqrt(point.factor.matrix[self.structure.diagonal])
        probe = np.cos(np.arange(self.n_effects) ** 2.0) / sizes
        product = -self.joint.times(point.inputs, np.concatenate([np.zeros(self.dim), probe]))[self.dim :]
        return bool(np.allclose(point.factor.times(probe) / sizes, product / sizes, rtol=0, atol=1e-6))

    def compare_with_python(self, point: Point) -> None:
        joint = self.joint
        value = joint.value(np.concatenate([point.x, point.effects]))
        require_agreement(
            joint.function, lambda _: value, point.inputs, joint.program.tolerance, True, joint.program.leeway
        )
