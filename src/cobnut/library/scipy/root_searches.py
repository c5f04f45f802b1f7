"""Searches for a root. Each takes the steps that SciPy's does, and so picks the same root among several."""

from typing import Any

import numpy as np

from cobnut.compiler.runtime.intrinsics import reject
from cobnut.library.signatures import Function, Matrix, Numeric, Vector

_EPSILON = float(np.finfo(float).eps)
_NOT_CONVERGED = "a root finder did not converge"


def _bracketing(f: Function, low: float, high: float) -> tuple[float, float]:
    f_low, f_high = f(low), f(high)
    if not np.sign(f_low) * np.sign(f_high) <= 0:
        reject("a root is not bracketed", raises=ValueError)
    return f_low, f_high


def brent(
    f: Function, low: float, high: float, xtol: float, rtol: float, maxiter: int, hyperbolic: bool = False
) -> float:
    """Secant, inverse quadratic or hyperbolic steps where they make progress, and else bisection."""
    old, best = low, high
    f_old, f_best = _bracketing(f, low, high)
    other, f_other = old, f_old
    step = step_before = best - old
    for _ in range(maxiter):
        if np.sign(f_old) * np.sign(f_best) < 0:
            other, f_other = old, f_old
            step = step_before = best - old
        if abs(f_other) < abs(f_best):
            old, best, other, f_old, f_best, f_other = best, other, best, f_best, f_other, f_best
        resolution, halfway = (xtol + rtol * abs(best)) / 2, (other - best) / 2
        if f_best == 0 or abs(halfway) < resolution:
            return best
        to_old, to_other = (f_old - f_best) / (old - best), (f_other - f_best) / (other - best)
        if hyperbolic:
            curved = (f_other - f_old) / (f_other * to_old - f_old * to_other)
        else:
            curved = (f_other * to_other - f_old * to_old) / (to_other * to_old * (f_other - f_old))
        guess = -f_best * (1 / to_old if old == other else curved)
        promising = abs(step_before) > resolution and abs(f_best) < abs(f_old)
        if promising and 2 * abs(guess) < min(abs(step_before), 3 * abs(halfway) - resolution):
            step_before, step = step, guess
        else:
            step_before = step = halfway
        old, f_old = best, f_best
        best += step if abs(step) > resolution else np.copysign(resolution, halfway)
        f_best = f(best)
    return reject(_NOT_CONVERGED, raises=RuntimeError)


def bisection(f: Function, low: float, high: float, xtol: float, rtol: float, maxiter: int) -> float:
    (f_low, f_high), width = _bracketing(f, low, high), high - low
    if f_low == 0 or f_high == 0:
        return low if f_low == 0 else high
    for _ in range(maxiter):
        width /= 2
        middle = low + width
        value = f(middle)
        if value == 0 or abs(width) < xtol + rtol * abs(middle):
            return middle
        low = middle if (value < 0) == (f_low < 0) else low
    return reject(_NOT_CONVERGED, raises=RuntimeError)


def ridders(f: Function, low: float, high: float, xtol: float, rtol: float, maxiter: int) -> float:
    """The secant of the function times the exponential that puts three of its values in line."""
    (f_low, f_high), resolution = _bracketing(f, low, high), xtol + rtol * min(abs(low), abs(high))
    if f_low == 0 or f_high == 0:
        return low if f_low == 0 else high
    for _ in range(maxiter):
        half = (high - low) / 2
        middle = low + half
        f_middle = f(middle)
        shift = np.sign(f_high - f_low) * f_middle * half / np.sqrt(f_middle**2 - f_low * f_high)
        guess = middle - np.sign(shift) * min(abs(shift), abs(half) - resolution / 2)
        value, resolution = f(guess), xtol + rtol * abs(guess)
        if (value < 0) != (f_middle < 0):
            low, f_low, high, f_high = guess, value, middle, f_middle
        elif (value < 0) != (f_low < 0):
            high, f_high = guess, value
        else:
            low, f_low = guess, value
        if value == 0 or abs(high - low) < resolution:
            return guess
    return reject(_NOT_CONVERGED, raises=RuntimeError)


def newton(
    f: Function, slope: Function, x: Numeric, tol: float, maxiter: int, raises: type[Exception] | None
) -> Numeric:
    """For each element on its own."""
    for _ in range(maxiter):
        value = f(x)
        step = np.where(value == 0, 0.0, value / slope(x))
        x = x - step
        if np.all(np.abs(step) <= tol):
            return x
    return reject(_NOT_CONVERGED, raises=raises)


def guessed_slope(f: Function) -> Function:
    """SciPy's forward difference, which unlike the derivative leads away from a turning point."""

    def slope(x: Numeric) -> Numeric:
        ahead = x + np.sqrt(_EPSILON) * np.where(x < 0, -1.0, 1.0) * np.maximum(1.0, np.abs(x))
        return (f(ahead) - f(x)) / (ahead - x)

    return slope


def secant(f: Function, old: Numeric, tol: float, maxiter: int, raises: type[Exception] | None) -> Numeric:
    """For each element on its own."""
    nudge = 1e-4 if np.size(old) == 1 else _EPSILON**0.33
    new = old * (1 + nudge) + np.where(old >= 0, nudge, -nudge)
    f_old, f_new = f(old), f(new)
    if np.size(old) == 1 and abs(f_new) < abs(f_old):
        old, new, f_old, f_new = new, old, f_new, f_old
    for _ in range(maxiter):
        has_arrived = (f_new == f_old) & (np.abs(new - old) <= tol)
        step = np.where(has_arrived, 0.0, f_new * (new - old) / (f_new - f_old))
        old, f_old, new = new, f_new, new - step
        if np.all(np.abs(step) <= tol):
            return new
        f_new = f(new)
    return reject(_NOT_CONVERGED, raises=raises)


def _dogleg(jacobian: Matrix, value: Vector, radius: float) -> Vector:
    """The point within the radius on Powell's path: downhill for the squared residual, then Newton's."""
    regular, size = jacobian.copy(), np.max(np.abs(jacobian))
    if not np.isfinite(np.linalg.slogdet(regular)[1]):
        regular += (4 * _EPSILON * size or _EPSILON) * np.eye(len(value))
        if not np.isfinite(np.linalg.slogdet(regular)[1]):
            reject(_NOT_CONVERGED)
    full, downhill = -np.linalg.solve(regular, value), -(value @ jacobian)
    if np.linalg.norm(full) <= radius or not np.any(downhill):
        return full * min(1.0, radius / np.linalg.norm(full))
    cauchy = downhill * (downhill @ downhill) / np.sum((jacobian @ downhill) ** 2)
    if np.linalg.norm(cauchy) >= radius:
        return cauchy * radius / np.linalg.norm(cauchy)
    leg, room = full - cauchy, radius**2 - cauchy @ cauchy
    return cauchy + leg * room / (cauchy @ leg + np.sqrt((cauchy @ leg) ** 2 + (leg @ leg) * room))


def hybrid(f: Function, x: Vector, xtol: float) -> Vector:
    """Powell's method as MINPACK has it, with Broyden's updates. Gives its last point, root or not."""
    n, x = len(x), x.copy()
    radius: Any
    value, jacobian, scale, radius = f(x), np.zeros((n, n)), np.zeros(n), 0.0
    failures, successes, slow_steps, slow_jacobians, has_moved = 2, 0, 0, 0, False
    for count in range(200 * (n + 1)):
        is_fresh = failures == 2
        if is_fresh:
            for k in range(n):
                nudge = _EPSILON**0.5 * (abs(x[k]) or 1.0)
                jacobian[:, k] = (f(x + nudge * (np.arange(n) == k)) - value) / nudge
            lengths = np.linalg.norm(jacobian, axis=0)
            scale[:] = np.maximum(scale, lengths) if has_moved else np.where(lengths == 0, 1.0, lengths)
            radius = radius if has_moved else 100 * (np.linalg.norm(x * scale) or 1.0)
            failures = failures if count else 0
        step = _dogleg(jacobian / scale, value, radius) / scale
        length, trial, expected = np.linalg.norm(step * scale), f(x + step), value + jacobian @ step
        radius = radius if has_moved else min(radius, length)
        gained, promised = 1 - (trial @ trial) / (value @ value), 1 - (expected @ expected) / (value @ value)
        gained = gained if gained > 0 else -1.0
        ratio = gained / promised if promised > 0 else 0.0
        failures, successes = (failures + 1, 0) if ratio < 0.1 else (0, successes + 1)
        if ratio < 0.1:
            radius /= 2
        elif ratio >= 0.5 or successes > 1:
            radius = 2 * length if abs(ratio - 1) <= 0.1 else max(radius, 2 * length)
        jacobian += np.outer(trial - expected, scale**2 * step / length**2)
        if ratio >= 1e-4:
            x[:], value[:], has_moved = x + step, trial, True
        slow_steps = 0 if gained >= 0.001 else slow_steps + 1
        slow_jacobians = 0 if gained >= 0.1 else slow_jacobians + is_fresh
        has_stalled = (slow_steps == 10) | (slow_jacobians == 5)
        if has_stalled or radius <= max(xtol, 10 * _EPSILON) * np.linalg.norm(x * scale) or not np.any(value):
            break
    return x
