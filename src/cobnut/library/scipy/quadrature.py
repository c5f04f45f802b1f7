"""`scipy.integrate.quad` and its kin. The range is cut wherever the integrand switches."""

import numpy as np
from numpy.typing import ArrayLike

from cobnut.compiler.frontend.registry import substitute
from cobnut.compiler.runtime.intrinsics import (
    bending_with,
    differs_from_python,
    find_switches,
    reject,
    stop_gradient,
    traced_once,
)
from cobnut.library.arguments import as_tuple
from cobnut.library.scipy.crossings import CrossingSearch, free_mode, newton_step, next_mode
from cobnut.library.scipy.integration import Accuracy, Integrand, Subtotal, first_rule, integral
from cobnut.library.scipy.outcomes import loosened, shaken
from cobnut.library.signatures import Args, Function, Matrix, Numeric, Switches, Vector

_MOST_PIECES = 20_000
_TURNING_POINTS = 2
_QUIET_PIECES = 8  # negligible ones in a row, before the rest of an infinite range is tried as one


def _stretches(a: float, b: float, points: ArrayLike | None) -> Matrix:
    """Rows of (sign, low, high, is_tail), each of which covers x = sign * s for s from low to high.

    They lead outwards from a finite limit, or from zero. A tail runs from -1 to 0 in v = -1 / (s - origin).
    """
    if points is not None:
        if np.isinf(a) | np.isinf(b):
            raise ValueError("Infinity inputs cannot be used with break points.")
        edges = np.concatenate([[a], np.sort(np.clip(np.ravel(points), a, b)), [b]])
        return np.column_stack([np.ones(len(edges) - 1), edges[:-1], edges[1:], np.zeros(len(edges) - 1)])
    origin = _origin(a, b)
    up, down = 1.0 * (b == np.inf), 1.0 * (a == -np.inf)
    return np.array([
        [1.0, origin, origin + 1 if up else origin if down else b, 0.0], [1.0, -up, 0.0, 1.0],
        [-1.0, -origin, down - origin, 0.0], [-1.0, -down, 0.0, 1.0],
    ])  # fmt: skip


def _origin(a: float, b: float) -> float:
    return a if np.isfinite(a) else b if np.isfinite(b) else 0.0


def _position(v: Numeric, sign: float, is_tail: float, origin: float) -> Numeric:
    return np.where(is_tail > 0, origin - sign / v, sign * v)[()]


def _over_stretch(f: Integrand, sign: float, is_tail: float, origin: float) -> Integrand:
    def integrand(v: Numeric) -> Numeric:
        value = f(_position(v, sign, is_tail, origin))
        return np.where(is_tail > 0, value / v / v, value)[()]

    return integrand


class _RunningIntegral:
    def __init__(self, accuracy: Accuracy) -> None:
        self.accuracy = accuracy
        self.total = self.error = self.missed = self.mass = 0.0
        self.switches = 0

    def add(self, total: float, error: float, missed: float, mass: float) -> None:
        self.total, self.error = self.total + total, self.error + error
        self.missed, self.mass = self.missed + missed, max(mass, stop_gradient(abs(self.total)))

    def result(self) -> tuple[float, float]:
        if self.missed > self.accuracy.allowed(self.mass):
            reject("an integral did not converge")
        # SciPy's rule can miss a step that is near the end of an interval, and a pulse altogether.
        steps = self.mass * (1.0 if self.switches > 1 else 0.01 * self.switches)
        total = shaken(self.total, lambda: loosened(self.accuracy.allowed(self.mass)) + steps)
        return total, stop_gradient(self.error)


def _smoothly(
    f: Integrand, a: float, b: float, points: ArrayLike | None, accuracy: Accuracy
) -> _RunningIntegral:
    f, found = traced_once(f, 0.0), _RunningIntegral(accuracy)
    if points is None and np.isfinite(b - a):
        is_enough, part = first_rule(f, a, b, accuracy)
        if is_enough:
            found.add(*part)
            return found
    stretches, origin, row = _stretches(a, b, points), _origin(a, b), 0
    while row < len(stretches):  # a `for` this short would be unrolled
        sign, low, high, is_tail = stretches[row]
        if low != high or row == 0:
            found.add(
                *integral(
                    _over_stretch(f, sign, is_tail, origin), low, high, 0.0, is_tail > 0, found.mass, accuracy
                )
            )
        row += 1
    return found


def _in_pieces(switches: Switches, stretches: Matrix, origin: float, accuracy: Accuracy) -> _RunningIntegral:
    """Each piece is integrated in one mode, between limits that have the derivatives of the switches."""

    def piece(
        mode: Vector, sign: float, low: float, high: float, is_tail: float, grain: float, mass: float
    ) -> Subtotal:
        integrand = _over_stretch(lambda x: switches.value(mode, x), sign, is_tail, origin)
        return integral(integrand, low, high, grain, is_tail > 0, mass, accuracy)

    def next_switch(
        mode: Vector, sign: float, low: float, high: float, is_tail: float, span: float
    ) -> tuple[object, float, float, Vector]:
        def margins_at(v: float) -> Vector:
            return switches.margins(mode, _position(v, sign, is_tail, origin))

        end = high - 1e-15 * is_tail
        is_found, before, after, crossed = CrossingSearch(span).first_crossing(
            lambda v: stop_gradient(margins_at(v)), low, end
        )
        delay, following = 0.0, mode.copy()
        if is_found:
            x, first = stop_gradient(_position(after, sign, is_tail, origin)), np.argmax(crossed)
            speeds = stop_gradient(switches.slopes(mode, (x,), (sign / after**2 if is_tail else sign,)))
            for _ in (1, 2):  # each makes one more order of derivative exact
                delay += newton_step(margins_at(after + delay)[first], speeds[first])
            following[:] = next_mode(switches, mode, (x,), speeds, crossed)[0]
        return is_found, before + delay if is_found else high, after + delay, following

    # Not at the limit itself, where a margin may have no value.
    inside = origin + 1e-14 * np.sum(
        (stretches[:, 2] - stretches[:, 1]) * stretches[:, 0] * (1 - stretches[:, 3])
    )
    first_mode = switches.outcomes(free_mode(switches), inside)
    mode, found = first_mode.copy(), _RunningIntegral(accuracy)
    integrate, search = traced_once(piece, mode, *[0.0] * 6), traced_once(next_switch, mode, *[0.0] * 5)
    row, low, grain, count, quiet = 0, stretches[0, 1], 0.0, 0, 0
    while row < len(stretches):
        sign, start, high, is_tail = stretches[row]
        is_found, stop, after, following = search(mode, sign, low, high, is_tail, high - start)
        tries_rest = (is_tail > 0) & (quiet == _QUIET_PIECES)  # as one piece, which ends a periodic search
        if is_found:
            grain = 1e-16 * max(abs(start), abs(high))
        is_negligible = True
        if start != high or row == 0:
            used = np.where(tries_rest, free_mode(switches), mode)
            part = integrate(used, sign, low, high if tries_rest else stop, is_tail, grain, found.mass)
            is_negligible = abs(part[0]) + part[1] < accuracy.sought(found.mass) / 100
            if is_negligible or not tries_rest:
                found.add(*part)
        quiet, count = quiet + 1 if is_negligible or quiet >= _QUIET_PIECES else 0, count + 1
        if count > _MOST_PIECES:
            reject(f"an integrand switched more than {_MOST_PIECES} times")
        if is_negligible if tries_rest else not is_found:
            row, grain, quiet = row + 1, 0.0, 0
            low = stretches[min(row, len(stretches) - 1), 1]
            mode[:] = np.where(stretches[min(row, len(stretches) - 1), 0] != sign, first_mode, mode)
        elif not tries_rest:
            low, mode[:], found.switches = after, following, found.switches + 1
    return found


def _telling_points(switches: Switches, a: float, b: float) -> tuple[float, ...]:
    """An integral bends where a switch leaves its range, and where two meet at a margin's turning point."""
    low, high = max(a, -1e15), min(b, 1e15)
    low, high = low + 1e-13 * min(high - low, 1.0), high - 1e-13 * min(high - low, 1.0)
    mode = switches.outcomes(free_mode(switches), low)

    def slopes_at(x: float) -> Vector:
        return stop_gradient(switches.slopes(mode, (x,), (1.0,)))

    turns = np.zeros(_TURNING_POINTS) + stop_gradient(low)
    k = 0
    while k < len(turns):  # a `for` this short would be unrolled
        start = np.max(turns)
        signs = np.sign(slopes_at(start))
        search = CrossingSearch(high - low)
        turns[k] = search.first_crossing(lambda x: signs * slopes_at(x), start, high).after  # noqa: B023
        k += 1
    return low, high, *turns


@substitute("scipy.integrate.quad")
def _quad(
    func: Function,
    a: float,
    b: float,
    args: Args = (),
    *,
    epsabs: float = 1.49e-8,
    epsrel: float = 1.49e-8,
    limit: int = 50,
    points: ArrayLike | None = None,
) -> tuple[float, float]:
    differs_from_python(max(epsabs, epsrel) ** 0.5)
    extra, accuracy = as_tuple(args), Accuracy(epsabs, epsrel, limit)

    def f(x: Numeric) -> Numeric:
        return 1.0 * np.reshape(func(x, *extra), ())[()]

    a, b, sign = (1.0 * b, 1.0 * a, -1.0) if b < a else (1.0 * a, 1.0 * b, 1.0)
    if np.isnan(a) | np.isnan(b):
        reject("a limit of an integral is NaN")
    if a == b and np.isinf(a):
        a = b = 0.0
    if switches := find_switches(f, 0.0):
        total, error = _in_pieces(switches, _stretches(a, b, points), _origin(a, b), accuracy).result()
        total = bending_with(total, f, lambda: _telling_points(switches, a, b))
    else:
        total, error = _smoothly(f, a, b, points, accuracy).result()
    return sign * total, error


@substitute("scipy.integrate.dblquad")
def _dblquad(
    func: Function,
    a: float,
    b: float,
    gfun: Function | float,
    hfun: Function | float,
    args: Args = (),
    epsabs: float = 1.49e-8,
    epsrel: float = 1.49e-8,
) -> tuple[float, float]:
    def across(x: float) -> float:
        low, high = gfun(x) if callable(gfun) else gfun, hfun(x) if callable(hfun) else hfun
        return _quad(func, low, high, (x, *args), epsabs=epsabs, epsrel=epsrel)[0]

    return _quad(across, a, b, epsabs=epsabs, epsrel=epsrel)


@substitute("scipy.integrate.fixed_quad")
def _fixed_quad(func: Function, a: float, b: float, args: Args = (), n: int = 5) -> tuple[float, None]:
    nodes, weights = np.polynomial.legendre.leggauss(n)
    return (b - a) / 2 * np.sum(weights * func((b - a) * (nodes + 1) / 2 + a, *args), axis=-1), None
