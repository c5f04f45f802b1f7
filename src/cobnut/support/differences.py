"""Finite differences, with steps chosen from how the function responds.

The size of an argument says little about its scale: a Julian date is large and matters to the second. So it
gives only the first guess. Two steps that are short enough, and yet rise above the function's noise, see the
same parabola; steps are tried until two neighbours do.

A function may return a number or an array. Where it raises, or stops being finite, there is a wall.
"""

import math
from collections.abc import Callable
from itertools import combinations, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

Function = Callable[[np.ndarray], Any]

_EPSILON = float(np.finfo(float).eps)
FIRST_STEP: float = _EPSILON ** (1 / 3)
_ACCURACY = 1e-7
_RATIO = math.e**2  # irrational, as is its square, so that rounded values do not agree by accident
_MOST_STEPS = 30  # each way from the first
_SMOOTH = 0.1  # a roughness above this says nothing about the slope


class Parabola(NamedTuple):
    """Through three values a step apart. `rise` is the slope times the step; `bend` the second difference."""

    step: float
    rise: np.ndarray
    bend: np.ndarray

    @property
    def slope(self) -> np.ndarray:
        return np.asarray(self.rise / self.step)

    @property
    def response(self) -> np.ndarray:
        return np.asarray(np.abs(self.rise) + np.abs(self.bend))


class LineFunction:
    """A function along `x + t * direction`. Elements that are not finite at x count as constant."""

    def __init__(
        self, function: Function, x: np.ndarray, direction: np.ndarray, value: ArrayLike | None = None
    ) -> None:
        self.function, self.x, self.direction = function, x, direction
        self.value = np.asarray(function(x.copy()) if value is None else value, float)
        self._is_finite = np.isfinite(self.value)
        self.rounding = 4 * _EPSILON * np.where(self._is_finite, np.abs(self.value), 0.0)
        self.has_met_wall = False
        length = float(np.abs(direction).max(initial=0.0)) or 1.0
        # How far t must go to change x by its own size, and by that or 1.
        self.size = float(np.abs(x[direction != 0]).max(initial=0.0)) / length
        self.reach = max(self.size, 1 / length)

    def _change(self, t: float) -> np.ndarray | None:
        try:
            with np.errstate(all="ignore"):
                change = np.where(self._is_finite, self.function(self.x + t * self.direction) - self.value, 0)
            if np.isfinite(change).all():
                return change
        except Exception:  # the user never asked for this point
            pass
        self.has_met_wall = True
        return None

    def parabola(self, step: float) -> Parabola:
        """Centred on x; to one side of it next to a wall; NaN between two walls."""
        step = max((self.size + step) - self.size, 2 * _EPSILON * self.size)  # so that x + step is exact
        ahead, behind = self._change(step), self._change(-step)
        if ahead is not None and behind is not None:
            return Parabola(step, (ahead - behind) / 2, ahead + behind)
        side, near = (1, ahead) if behind is None else (-1, behind)
        if near is not None and (far := self._change(2 * side * step)) is not None:
            return Parabola(step, side * (2 * near - far / 2), far - 2 * near)
        return Parabola(step, self.value * math.nan, self.value * math.nan)


class Slope(NamedTuple):
    """What two parabolas say together. `roughness` is the error as a share of the function's response."""

    value: np.ndarray
    error: np.ndarray
    roughness: np.ndarray
    step: float


def _compare(line: LineFunction, short: Parabola, long: Parabola, least_misfit: ArrayLike = 0.0) -> Slope:
    ratio = long.step / short.step
    misfit = np.abs(short.rise - long.rise / ratio) + np.abs(short.bend - long.bend / ratio / ratio)
    misfit = np.maximum(misfit + line.rounding, least_misfit)
    with np.errstate(all="ignore"):
        roughness = np.fmin(misfit / short.response, 1.0)
        value = short.slope + (short.slope - long.slope) / max(ratio * ratio - 1, 1.0)
    return Slope(value, misfit / short.step, roughness, short.step)


class _StepSearch:
    """Parabolas at steps of `first * _RATIO**k`, and the slopes that neighbours give."""

    def __init__(self, line: LineFunction, first: Parabola, accuracy: float) -> None:
        self.line, self.accuracy = line, accuracy
        self.parabolas = [first, line.parabola(first.step * _RATIO)]
        self.slopes = [_compare(line, first, self.parabolas[1])]
        self.first = self.slopes[0]

    def run(self) -> Slope:
        # A narrow feature and noise look alike from afar. Shorter steps tell them apart, so they come first.
        self._shorten()
        self._lengthen()
        return self._best()

    def _shorten(self) -> None:
        line, settled = self.line, np.zeros(self.line.value.shape, bool)
        for _ in range(_MOST_STEPS):
            slope = self.slopes[0]
            is_rounding = slope.error * slope.step <= 16 * line.rounding
            settled = settled | (slope.roughness < self.accuracy) | is_rounding
            if settled.all() or slope.step < 16 * _RATIO * _EPSILON * line.size:
                return
            self.parabolas.insert(0, line.parabola(slope.step / _RATIO))
            self.slopes.insert(0, _compare(line, self.parabolas[0], self.parabolas[1]))
            self.slopes[1] = self._confirmed(1)

    def _lengthen(self) -> None:
        line = self.line
        is_still = not any(parabola.response.any() for parabola in self.parabolas)
        if is_still and not line.parabola(line.reach / 10).response.any():
            return
        for _ in range(_MOST_STEPS):
            overall = [self._overall(k) for k in range(len(self.slopes))]
            best, longest = min(overall), self.parabolas[-1]
            is_past_best = best < _SMOOTH and overall[-1] > 3 * best
            is_too_far = longest.step * _RATIO > line.reach * (1e6 if overall[-1] < _SMOOTH else 1)
            if best < self.accuracy or is_past_best or is_too_far:
                return
            is_lost = longest.response.max() <= line.rounding.max()  # then there is no need to creep
            leap = max(line.reach * 1e-12 / longest.step, 1) if is_lost else 1
            self.parabolas.append(line.parabola(longest.step * _RATIO * leap))
            self.slopes.append(self._confirmed(len(self.slopes)))

    def _confirmed(self, k: int) -> Slope:
        """A misfit below that of the shorter step is luck, for noise does not shrink as the step grows."""
        before, short, long = self.parabolas[k - 1 : k + 2]
        shorter = _compare(self.line, before, short)
        return _compare(self.line, short, long, np.nan_to_num(shorter.error * shorter.step))

    def _overall(self, k: int) -> float:
        """The roughness of all elements together."""
        slope, response = self.slopes[k], self.parabolas[:-1][k].response.max(initial=0)
        return min(float(slope.error.max() * slope.step / response), 1.0) if response > 0 else 1.0

    def _best(self) -> Slope:
        """Each element at its own best step. One that is nowhere smooth has the short step of least error."""
        overall = np.nan_to_num([self._overall(k) for k in range(len(self.slopes))], nan=1.0)
        common = self.slopes[int(overall.argmin())] if overall.min() < _SMOOTH else self.first
        value, error, step = common.value, common.error, common.step
        if overall.min() >= _SMOOTH and not self.parabolas[0].response.any():
            step = FIRST_STEP * self.line.reach
        roughness = np.minimum(common.roughness, _SMOOTH)
        for slope in self.slopes[::-1]:
            is_smoother = (slope.roughness < roughness / 3) & (roughness >= self.accuracy)
            is_closer = (roughness == _SMOOTH) & (slope.step < common.step) & ~(slope.error >= error)
            if np.any(is_smoother & (slope.roughness < 1e-5) & (common.roughness > 1e-3)):
                step = min(step, slope.step)
            is_better = is_smoother | is_closer
            value, error = np.where(is_better, slope.value, value), np.where(is_better, slope.error, error)
            roughness = np.where(is_smoother, slope.roughness, roughness)
        return Slope(value, error, np.asarray(overall.min()), step)


def derivative(
    function: Function,
    x: np.ndarray,
    direction: np.ndarray,
    value: ArrayLike | None = None,
    accuracy: float = _ACCURACY,
) -> Slope:
    """The derivative along a direction of any length. `value` is `function(x)`, if that is at hand."""
    line = LineFunction(function, x, direction, value)
    return _StepSearch(line, line.parabola(_first_step(line, accuracy)), accuracy).run()


def _first_step(line: LineFunction, accuracy: float) -> float:
    return math.sqrt(accuracy / _ACCURACY) * FIRST_STEP * (line.size or line.reach)


def is_too_steep(
    function: Function, x: np.ndarray, direction: np.ndarray, value: ArrayLike | None, step: float
) -> np.ndarray:
    """Which elements jump at x, or have an infinite slope, well within `step`. Noise would look the same."""
    line = LineFunction(function, x, direction, value)
    far, near = (line.parabola(share * min(step, _first_step(line, 1e-4))) for share in (1e-2, 1e-5))
    floor = np.maximum(1e-8, 1e6 * line.rounding)
    return np.asarray(near.response > np.maximum(10 * far.response * near.step / far.step, floor))


def directional(
    function: Function, x: np.ndarray, direction: np.ndarray, value: float | None = None
) -> tuple[float, float]:
    """The derivative of a number along a direction about as long as its features, and a bound on the error.

    It takes six calls, and one more without `value`. The bound is large at a kink, at a jump and in noise.
    It is infinite next to a wall, and where the function does not respond.
    """
    line = LineFunction(function, np.asarray(x, float), np.asarray(direction, float), value)
    parabolas = [line.parabola(1e-3 * math.exp(k / 2)) for k in range(3)]
    slopes = [_compare(line, *pair) for pair in pairwise(parabolas)]
    is_blind = line.has_met_wall or not parabolas[0].response.any()
    return float(slopes[0].value), math.inf if is_blind else 20 * float(sum(s.error for s in slopes))


class Jacobian:
    """Derivatives along the axes, at many points, for two calls each where the steps of the first still suit.

    Only the first point's steps are remembered. So results do not depend on the order in which threads
    arrive, and a seeded run repeats.
    """

    def __init__(self, relative_step: float | None = None, accuracy: float = _ACCURACY) -> None:
        self.relative_step, self.accuracy = relative_step, accuracy
        self._known: dict[int, tuple[float, float]] = {}

    def __call__(self, function: Function, x: np.ndarray, value: ArrayLike | None = None) -> np.ndarray:
        """One row for each element of x."""
        value = function(x.copy()) if value is None else value
        return np.array([self.along(axis, function, x, value) for axis in range(len(x))])

    def along(self, axis: int, function: Function, x: np.ndarray, value: ArrayLike | None) -> np.ndarray:
        line = LineFunction(function, x, np.eye(1, len(x), axis)[0], value)
        if axis not in self._known:
            step = (self.relative_step or 0) * (line.size or line.reach) or _first_step(line, self.accuracy)
            found = _StepSearch(line, line.parabola(step), self.accuracy).run()
            roughness = float(found.roughness) if found.roughness < _SMOOTH else 0.0
            if np.isfinite(found.value).all():
                self._known[axis] = found.step, min(max(10 * roughness, 10 * self.accuracy), 1e-2)
            return found.value
        step, tolerance = self._known[axis]
        parabola = line.parabola(step)
        rise, bend, rounding = (np.abs(v).max(initial=0) for v in (*parabola[1:], line.rounding))
        # The relative error of a central difference is about (bend / rise)² / 6.
        if bend < math.sqrt(6 * tolerance) * rise and rounding < tolerance * rise:
            return parabola.slope
        return _StepSearch(line, parabola, tolerance).run().value


def parabola_with_bend(line: LineFunction, bend: float, step: float, longest: float) -> Parabola:
    """The parabola whose second difference is about `bend`: for a log density, whose unit is known."""
    found = Parabola(step, np.asarray(math.nan), np.asarray(math.nan))
    for _ in range(8):
        step = min(max(step, 64 * _EPSILON * line.size), longest)
        parabola = line.parabola(step)
        if not np.isfinite(parabola.bend):
            step = longest = step / 30
            continue
        found = parabola
        factor = min(math.sqrt(bend / abs(float(found.bend))), 100.0) if found.bend else 100.0
        if 1 / 3 < factor < 3 or (factor > 1 and step == longest):
            break
        step *= max(factor, 0.01)
    return found


def second_differences(function: Function, x: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """`steps @ H @ steps.T`, for the Hessian H of a number."""
    centre = function(x)

    def bend(step: np.ndarray) -> float:
        return float(function(x + step) + function(x - step) - 2 * centre)

    matrix = np.diag([bend(step) for step in steps])
    for i, j in combinations(range(len(steps)), 2):
        matrix[i, j] = matrix[j, i] = (bend(steps[i] + steps[j]) - matrix[i, i] - matrix[j, j]) / 2
    return matrix
