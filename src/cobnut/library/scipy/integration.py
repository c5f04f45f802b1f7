"""The integral of a function that is smooth between its limits, though it may be singular at them.

Gauss-Legendre rules of two orders are compared, on intervals halved until they agree. Their nodes crowd
towards the limits. Where that is not enough, the rest is cut into panels that halve towards the limit,
and Wynn's epsilon algorithm finds what their sum tends to, as in QUADPACK.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cobnut.compiler.runtime.intrinsics import call_traced, stop_gradient, writable_copy
from cobnut.library.signatures import Numeric, Vector

Integrand = Callable[[Numeric], Numeric]

_COARSE, _FINE = np.polynomial.legendre.leggauss(11), np.polynomial.legendre.leggauss(21)
_NODES = (np.concatenate([_FINE[0], _COARSE[0]]) + 1) / 2
_WEIGHTS = np.concatenate([_FINE[1], np.zeros(11)]) / 2
_ERROR_WEIGHTS = np.concatenate([_FINE[1], -_COARSE[1]]) / 2
_INTERVALS_PER_LIMIT = 20.0
_NARROWEST = 1e-13
_END_WIDTH = 1 / 16  # an interval at a limit that still fails at this width is left to the panels
_END_SHARE = _END_WIDTH**2 * (3 - 2 * _END_WIDTH)
_COLUMNS, _MOST_PANELS = 13, 150


class Accuracy(NamedTuple):
    absolute: float
    relative: float
    limit: int

    def allowed(self, mass: float) -> float:
        return max(self.absolute, max(self.relative, 2e-14) * mass)

    def sought(self, mass: float) -> float:
        """A tiny integral is usually about to be logged, so its digits matter more than `absolute` says."""
        return max(max(self.relative, 2e-14) * mass, 1e-6 * self.absolute * min(mass, 1.0))


class Subtotal(NamedTuple):
    total: float
    error: float
    missed: float  # the part of the error that could not be brought within the tolerance
    mass: float  # a lower bound on the integral of the absolute value


class _PanelSum:
    """The sum of the panels at one limit. `best` is its estimate, which is off by about `error`."""

    def __init__(self) -> None:
        self.diagonals = writable_copy(
            np.full((3, _COLUMNS), np.nan)
        )  # of the epsilon table, the latest first
        self.count, self.sum, self.term, self.best, self.error = 0, 0.0, np.inf, 0.0, np.inf

    def restart(self) -> None:
        self.diagonals[:] = np.nan
        self.count, self.sum, self.term, self.best, self.error = 0, 0.0, np.inf, 0.0, np.inf

    def add(self, term: float, sought: float) -> bool:
        """Gives whether the newest estimate confirms the best."""
        table, shrinks = self.diagonals, abs(term) < abs(self.term)
        self.count, self.sum, self.term = self.count + 1, self.sum + term, term
        table[2], table[1] = table[1], table[0].copy()
        table[0], table[0, 0] = np.nan, self.sum
        for k in range(_COLUMNS - 1):
            gap = table[0, k] - table[1, k]
            if not abs(gap) > 1e-15 * abs(table[0, k]):
                break
            table[0, k + 1] = (table[1, k - 1] if k else 0.0) + 1 / gap
        estimates = stop_gradient(table[:, ::2])
        errors = np.abs(estimates[0] - estimates[1]) + np.abs(estimates[0] - estimates[2])
        # A divergent series has a limit too, in the eyes of the table.
        errors = np.where(np.isnan(errors) | ~(shrinks | (term == 0)), np.inf, errors)
        column = np.argmin(np.maximum(errors, sought / 100))  # past the first that will do, there is noise
        distance = abs(estimates[0, column] - self.best)
        if self.error == np.inf and errors[column] == np.inf:
            self.best = self.sum
        elif errors[column] < self.error or distance > 10 * (errors[column] + self.error):
            self.best, self.error, distance = table[0, 2 * column], errors[column], 0.0
        return (self.error <= sought) & (distance <= 100 * sought)


def _is_rough(values: Vector, at_low: bool, at_high: bool, sought: float) -> bool:
    """Whether it grows towards a limit, where a finite function would give a fifth of the next value.

    The rule can then be exact by chance, as for x ** -0.5, but it is not for the derivatives.
    """
    sizes = np.abs(values)
    return at_low & (sizes[0] > max(0.4 * sizes[1], sought)) | at_high & (
        sizes[20] > max(0.4 * sizes[19], sought)
    )


def _crowded(near: Vector) -> Vector:
    """The share of the length between a node and the nearer limit, which is `near` before crowding."""
    return near * near * (3 - 2 * near)


def first_rule(f: Integrand, low: float, high: float, accuracy: Accuracy) -> tuple[bool, Subtotal]:
    """Whether one interval is enough, as it often is, and what that gives."""
    points = np.where(_NODES > 0.5, high, low) + (high - low) * (
        np.where(_NODES > 0.5, -1, 1) * _crowded(np.minimum(_NODES, 1 - _NODES))
    )
    values = np.vectorize(f, otypes=[float])(points) * ((high - low) * (6 * _NODES * (1 - _NODES)))
    fixed = stop_gradient(values)
    doubt, mass = abs(fixed @ _ERROR_WEIGHTS), np.abs(fixed) @ _WEIGHTS
    is_enough = (doubt <= accuracy.sought(mass)) & ~_is_rough(fixed, True, True, accuracy.sought(mass))
    return is_enough, Subtotal(values @ _WEIGHTS, doubt, 0.0, mass)


def _has_faded(values: Vector, side: float, negligible: float) -> bool:
    """Far out, a product such as exp(x / 10) * exp(-x) overflows, but only long after it has vanished."""
    sizes = np.abs(stop_gradient(values[:21]))
    outwards = np.where(side > 0, sizes[::-1], sizes)
    is_finite = np.isfinite(outwards)
    count = np.sum(is_finite)
    limit = max(negligible, 1e-10 * np.sum(np.where(is_finite, outwards, 0.0)))
    return np.all(is_finite == (np.arange(21) < count)) & (
        (count == 0) & (negligible > 0) | (outwards[count - 1] <= limit)
    )


def integral(
    f: Integrand, low: float, high: float, grain: float, is_tail: bool, mass: float, accuracy: Accuracy
) -> Subtotal:
    """`grain` is how far the limits may be from a singularity, and `mass` that of the parts before.

    In a tail, `high` stands for infinity.
    """
    return Subtotal(*call_traced(_adaptively, f, low, high, grain, is_tail, mass, *accuracy))


def _adaptively(
    f: Integrand,
    low: float,
    high: float,
    grain: float,
    is_tail: bool,
    mass: float,
    absolute: float,
    relative: float,
    limit: int,
) -> Subtotal:
    accuracy = Accuracy(absolute, relative, limit)
    length, series = high - low, _PanelSum()
    is_sliver = abs(length) <= max(_NARROWEST * max(abs(low), abs(high)), 1e5 * grain)
    pending, budget = [(0.0, 1.0)], _INTERVALS_PER_LIMIT * accuracy.limit
    total = error = missed = panel = 0.0
    side, needs_low, needs_high = 0, False, False  # `side` is -1 or 1 while the panels at a limit are summed

    def mapped(u: float, side: float) -> Numeric:
        from_high = (side > 0) | ((side == 0) & (u > 0.5))
        near = np.where(from_high & (side == 0), 1 - u, u)[()]
        share = np.where(side == 0, _crowded(near), u)[()]
        x = np.where(from_high, high - length * share, low + length * share)[()]
        return f(x) * np.where(side == 0, 6 * u * (1 - u), 1.0)

    while pending:
        start, width = pending.pop()
        values = np.vectorize(mapped, otypes=[float])(start + width * _NODES, side)
        if is_sliver | is_tail:
            is_lost = ~np.isfinite(values)
            negligible = accuracy.sought(mass) if width < 1 else 0.0
            if np.any(is_lost) and (is_sliver or _has_faded(width * length * values, side, negligible)):
                values[:] = np.where(is_lost, 0.0, values)
        estimate, values = width * length * (values @ _WEIGHTS), stop_gradient(width * length * values)
        doubt, mass = abs(values @ _ERROR_WEIGHTS), max(mass, np.abs(values) @ _WEIGHTS)
        sought, budget = accuracy.sought(mass), budget - 1
        at_low, at_high = (side == 0) & (start == 0), (side == 0) & (start + width == 1)
        fails = ((doubt > sought) | _is_rough(values, at_low, at_high, sought)) & ~is_sliver
        if fails & (at_low | at_high) & (width <= _END_WIDTH):
            needs_low, needs_high = needs_low | at_low, needs_high | at_high
        elif fails & (width > _NARROWEST * start) & (budget > 0):
            pending.append((start + width / 2, width / 2))
            pending.append((start, width / 2))
        else:
            panel, error, missed = panel + estimate, error + doubt, missed + (doubt if fails else 0.0)
        if not pending:
            is_done, reach = side == 0, _END_SHARE * 0.5 ** (series.count + 1)
            if side != 0:
                rounding = max(grain, 1e-16 * abs(high if side > 0 else low)) / abs(length)
                is_confirmed = series.add(panel, sought)
                has_vanished = (abs(panel) < 1e-17 * abs(series.sum)) & (series.error <= sought)
                # Deep enough to see a pole that lies just outside, unless rounding would blur it.
                is_done = has_vanished | (is_confirmed & (reach < max(1e-12, 1e10 * rounding)))
                is_done |= (reach < 1e3 * rounding) | (series.count >= _MOST_PANELS) | ~np.isfinite(panel)
                panel, reach = series.best if is_done else 0.0, reach / 2
                mass = max(mass, stop_gradient(abs(series.sum)))
                if is_done:
                    doubt = min(series.error, 1e3 * stop_gradient(abs(series.sum)))
                    error, missed = error + doubt, missed + doubt
            total, panel = total + panel, 0.0
            if is_done:
                side, reach = -1 if needs_low else 1 if needs_high else 0, _END_SHARE / 2
                needs_low, needs_high = False, needs_high & needs_low
                series.restart()
            if side != 0:
                pending.append((reach, reach))
    return Subtotal(total, error, missed, mass)
