"""The peak of a Laplace marginal, which often lies at an edge: a variance of zero, a correlation of one.

Newton's method, with the joint's share of the Hessian exact. The determinant's share is learnt from the
steps, and measured by differences of the exact gradient at the end. An edge is at infinity in free
coordinates, so one that is near enough to cost nothing is held there.
"""

import math
from typing import NamedTuple

import numpy as np

from cobnut.inference.modes.laplace.geometry import Geometry
from cobnut.inference.modes.laplace.marginal import Marginal, Point, Slopes

TOLERANCE = 1e-7  # the squared distance to the peak, in standard errors
_MOST_STEPS = 150
_MOST_RESTARTS = 4
_LONGEST = 2.0  # step in the coordinate of a constrained parameter, such as a log
_LEVEL_SLOPE, _LEVEL_BEND = 2e-5, 1e-3  # below these, such a coordinate no longer matters
_EXTREME = 3.0  # the coordinate of a correlation of 0.995
_NOISY, _SINGULAR = 1e-5, 1e-11  # shares of a variance that correlations leave unexplained
_FAR = 1.0  # a squared distance beyond which the last steps say little about the next
_NOTICED = 1e-3  # a change in the log density
_STRIDE, _MOST_STRIDES = 1.5, 30


class Peak(NamedTuple):
    """`level` marks coordinates that no longer matter. `sides` is -1 or 1 for those at an edge, else 0."""

    point: Point
    gradient: np.ndarray
    hessian: np.ndarray
    moves: np.ndarray  # the slopes of the effects' mode
    level: np.ndarray
    sides: np.ndarray
    distance: float
    n_steps: int


def _made_positive(hessian: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The scale of each coordinate, and in those units the sizes of the eigenvalues and their vectors."""
    diagonal = np.abs(np.diag(hessian))
    scale = np.where(diagonal > 1e-290, diagonal, 1.0) ** -0.5
    values, vectors = np.linalg.eigh(hessian * scale * scale[:, None])
    return scale, np.maximum(np.abs(values), 1e-13), vectors


def _newton_step(hessian: np.ndarray, gradient: np.ndarray, is_bent: np.ndarray) -> tuple[np.ndarray, float]:
    """Damped in the constrained coordinates, with the squared length of the step that is not."""
    scale, values, vectors = _made_positive(hessian)
    step = -vectors @ ((gradient * scale) @ vectors / values)
    distance, ridge = float(-step @ (gradient * scale)), 1e-7
    positive = (vectors * values) @ vectors.T
    while np.abs(step * scale)[is_bent].max(initial=0.0) > _LONGEST and ridge < 1e300:
        step = -np.linalg.solve(positive + np.diag(ridge * is_bent * scale**2), gradient * scale)
        ridge = max(3 * ridge, np.abs(gradient[is_bent]).min() / 100)
    return step * scale, distance


class Climber:
    def __init__(self, marginal: Marginal, geometry: Geometry) -> None:
        self.marginal, self.geometry = marginal, geometry
        self.is_bent, self.is_correlation = geometry.is_bent, geometry.is_correlation

    def _at(self, x: np.ndarray, effects: np.ndarray) -> Point | None:
        is_sound = not self.is_correlation.any() or self.geometry.unexplained(x).min() > _SINGULAR
        return self.marginal.at(x, effects) if is_sound else None

    def moved(self, point: Point, moves: np.ndarray, step: np.ndarray) -> Point | None:
        # The slopes of the mode in a log scale say little about a long step.
        is_short = np.abs(step[self.is_bent]).max(initial=0.0) < 0.5
        guess = point.effects + moves @ (step if is_short else step * ~self.is_bent)
        return self._at(point.x + step, guess) or self._at(point.x + step, point.effects)

    def _line_search(self, here: Point, moves: np.ndarray, step: np.ndarray, slope: float) -> Point | None:
        length = min(
            1.0, 100 * (abs(here.value) + 100) / max(abs(slope), 1.0)
        )  # a saturated link has no curvature
        for _ in range(30):
            best = self.moved(here, moves, length * step)
            if best and best.value < here.value + 1e-4 * length * slope + 1e-14 * abs(here.value):
                break
            length /= 2 if best and best.value < here.value - slope else 4
        else:
            return None
        # Along an exponential, as towards an edge, Newton's steps are all of one length and too short.
        if length == 1 and here.value - best.value > -0.58 * slope:
            while 2 * length * np.abs(step[self.is_bent]).max(initial=0.0) <= _LONGEST and length < 16:
                length *= 2
                further = self.moved(here, moves, length * step)
                if further is None or further.value >= best.value:
                    break
                best = further
        return best

    def _measured(
        self,
        point: Point,
        slopes: Slopes,
        moves: np.ndarray,
        exact: np.ndarray,
        wanted: np.ndarray | bool = True,
    ) -> np.ndarray:
        """The determinant's share of the Hessian, for the coordinates that are `wanted`."""
        dim, bends = len(exact), np.zeros_like(exact)
        # Steps are a small share of a standard error, taken along axes that the exact share makes unrelated.
        chosen = np.flatnonzero(slopes.reaches & wanted)
        if not len(chosen):
            return bends
        least = np.where(self.geometry.is_factor, 2 * np.abs(np.diag(exact)), 0.0)
        least += self.geometry.is_scale / self.geometry.units(point.x) ** 2
        scale, values, vectors = _made_positive((exact + np.diag(least))[np.ix_(chosen, chosen)])
        axes = np.zeros((len(chosen), dim))
        axes[:, chosen] = 1e-4 * (vectors / np.sqrt(np.maximum(values, 1e-10))).T * scale
        changes = np.zeros((len(chosen), dim))
        # If the effects' precision is in proportion to all the scales together, that direction has no bend.
        is_linear = self.marginal.is_linear and self.geometry.is_log[chosen].all()
        is_homogeneous = (
            is_linear and abs(slopes.of_determinant[chosen].sum() / self.marginal.n_effects + 1) < 1e-10
        )
        known = (
            np.abs(np.linalg.solve(axes[:, chosen].T, np.ones(len(chosen)))).argmax()
            if is_homogeneous
            else -1
        )
        for k, axis in enumerate(axes):
            if k == known:
                axis[chosen] = np.abs(axis).max()
            elif near := self.moved(point, moves, axis):
                changes[k] = self.marginal.slopes(near).of_determinant - slopes.of_determinant
        block = np.linalg.solve(axes[:, chosen], changes[:, chosen])
        bends[np.ix_(chosen, chosen)] = (block + block.T) / 2
        return bends

    def _guessed(
        self, bends: np.ndarray, exact: np.ndarray, held: np.ndarray, gradient: np.ndarray
    ) -> np.ndarray:
        """The determinant's share for the logs of scales, by REML's average information.

        A scale's slope is what is expected of a sum of squares, less that sum. The sum changes exponentially,
        so the curvature is taken at the logarithmic mean of the two.
        """
        chosen = np.flatnonzero(self.geometry.is_log & (held > 0) & (held + 2 * gradient > 0))
        block, excess = np.ix_(chosen, chosen), 2 * gradient[chosen] / held[chosen]
        stretch = np.sqrt(np.divide(excess, np.log1p(excess), out=np.ones(len(chosen)), where=excess != 0))
        guess = bends.copy()
        guess[block] = (exact[block] + np.diag(held[chosen])) / 2 * np.outer(stretch, stretch) - exact[block]
        return guess

    def is_extreme(self, x: np.ndarray) -> np.ndarray:
        """The correlations that are all but one."""
        return np.asarray(self.is_correlation & (np.abs(x) > _EXTREME))

    def _level(self, x: np.ndarray, gradient: np.ndarray, bends: np.ndarray) -> np.ndarray:
        # The inverse of a nearly singular correlation matrix puts noise into the curvature.
        is_flat = (np.abs(bends) < _LEVEL_BEND) | (self.is_extreme(x) & (bends < 10 * _LEVEL_BEND))
        is_flat |= (self.geometry.unexplained(x) < _NOISY) & (bends < 0.3)
        return np.asarray(self.is_bent & is_flat & (np.abs(gradient) < _LEVEL_SLOPE))

    def _with_best_coefficients(self, point: Point) -> Point | None:
        """In a linear model they leave the determinant alone, so this step needs no inverse."""
        marginal, free = self.marginal, ~self.geometry.is_scale
        if not (marginal.is_linear and marginal.joint.is_coefficient[free].all()):
            return None
        (moves, exact, _), step = marginal.response(point), np.zeros(len(free))
        if not np.isfinite(exact.sum()):
            return None
        gradient = -point.joint_gradient[: len(free)]
        step[free] = _newton_step(exact[np.ix_(free, free)], gradient[free], self.is_bent[free])[0]
        better = self.moved(point, moves, step)
        return better if better and better.value <= point.value else None

    def climb(self, point: Point) -> Peak:
        marginal, is_bent, dim = self.marginal, self.is_bent, len(point.x)
        # Scales that first met coefficients far from the data would grow to cover the gap.
        holds_scales = not self.geometry.is_scale.all()
        if holds_scales and (fitted := self._with_best_coefficients(point)):
            point, holds_scales = fitted, False
        bends, is_measuring, slopes = np.zeros((dim, dim)), False, marginal.slopes(point)
        level, previous = np.zeros(dim, bool), math.inf
        for n_steps in range(_MOST_STEPS + 1):
            moves, exact, held = marginal.response(point)
            gradient = slopes.gradient
            if not np.isfinite(exact.sum() + gradient.sum()):
                return Peak(point, gradient, exact, moves, level, np.zeros(dim), math.inf, n_steps)
            is_measuring |= n_steps >= 30
            is_scale, units = self.geometry.is_scale, self.geometry.units(point.x)
            if self.geometry.is_factor.any() and not is_measuring:
                # A factor's curvature is mostly the determinant's, and changes too fast to be learnt.
                if n_steps or not holds_scales:
                    own = self._measured(point, slopes, moves, exact, is_scale)
                    bends = np.where(is_scale & is_scale[:, None], own, bends)
            elif previous > _FAR and not is_measuring:
                bends = self._guessed(bends, exact, held, gradient)
            for measure in (False, True):
                if measure:
                    is_measuring, bends = True, self._measured(point, slopes, moves, exact)
                hessian = exact + bends
                level = self._level(point.x, gradient, np.diag(hessian))
                free = ~is_scale if n_steps == 0 and holds_scales and not measure else ~level
                step = np.zeros(dim)
                in_units = (hessian * np.outer(units, units))[np.ix_(free, free)], (gradient * units)[free]
                step[free], distance = _newton_step(*in_units, is_scale[free])
                step *= units
                if not is_measuring and distance > TOLERANCE / 10:
                    break
            is_done = distance < TOLERANCE / 10 or previous / 2 < distance < TOLERANCE
            if (is_measuring and is_done) or n_steps == _MOST_STEPS:
                break
            if (better := self._line_search(point, moves, step, float(gradient @ step))) is None:
                if is_measuring:
                    break
                is_measuring = True
                continue
            new, step = marginal.slopes(better), better.x - point.x
            # A symmetric update of rank one, which may be of either sign.
            miss = (new.of_determinant - slopes.of_determinant - bends @ step) * new.reaches
            if np.abs(step[is_bent]).max(initial=0.0) > 1:
                bends = np.zeros_like(bends)
            elif abs(miss @ step) > 0.01 * np.abs(miss) @ np.abs(step):
                bends = bends + np.outer(miss, miss) / (miss @ step)
            point, slopes, previous = better, new, distance
        return Peak(point, gradient, hessian, moves, level, np.zeros(dim), distance, n_steps)

    def _walk(self, point: Point, axis: int, side: float) -> tuple[Point, bool]:
        """The best point along a coordinate, and whether the density falls away beyond it."""
        best, stride = point, side * _STRIDE * np.eye(1, len(point.x), axis)[0]
        for _ in range(_MOST_STRIDES):
            if (further := self._at(point.x + stride, point.effects)) is None:
                break
            point, best = further, further if further.value < best.value else best
            if point.value > best.value + _NOTICED:
                return best, True
        return best, False

    def _explored(self, peak: Peak) -> tuple[Peak, Point | None]:
        """The peak with its edges named, and any better point that lies across the level ground."""
        sides = np.zeros(len(peak.level))
        for axis in np.flatnonzero(peak.level).tolist():
            is_correlation = self.is_correlation[axis]
            if is_correlation and not self.is_extreme(peak.point.x)[axis]:
                continue
            inwards = (
                -np.sign(peak.point.x[axis]) if is_correlation else np.copysign(1.0, peak.gradient[axis])
            )
            for side in (inwards,) if is_correlation else (inwards, -inwards):
                best, falls = self._walk(peak.point, axis, side)
                if best.value < peak.point.value - _NOTICED / 10:
                    return peak, best
                if falls:
                    sides[axis] = -side
                    break
        return peak._replace(sides=sides), None

    def search(self, start: Point) -> Peak:
        peak, n_steps = self.climb(start), 0
        for _ in range(_MOST_RESTARTS):
            peak, better = self._explored(peak)
            if better is None:
                break
            n_steps, peak = n_steps + peak.n_steps, self.climb(better)
        else:
            peak = self._explored(peak)[0]
        return self._turned(peak._replace(n_steps=n_steps + peak.n_steps))

    def _turned(self, peak: Peak) -> Peak:
        """A scale or a partial correlation may be at an edge only because a correlation had the wrong sign.

        There the sign hardly matters, so no slope leads to the other one.
        """
        is_correlation = self.is_correlation
        is_lost = peak.level & ~is_correlation
        if not (is_correlation.any() and peak.level.any() and is_lost.any() + is_correlation.sum() > 1):
            return peak
        x = np.where(is_lost, peak.point.x - 4 * peak.sides, peak.point.x)
        signs, best = np.sign(x), peak
        for turned in (2.0, -2.0, np.where(peak.level, -0.7, 0.7) * signs):
            if start := self._at(np.where(is_correlation, turned, x), peak.point.effects):
                other = self.climb(start)
                if other.distance < TOLERANCE and other.point.value < best.point.value - _NOTICED / 10:
                    best = other
        return peak if best is peak else self._explored(best)[0]
