"""Roots of a function of one variable, differentiated implicitly."""

from typing import Any

import numpy as np

from cobnut.compiler.frontend.registry import substitute
from cobnut.compiler.intrinsics import close_over, differs_from_python, reject, stop_gradient


def _brent(f: Any, low: Any, high: Any, xtol: Any, rtol: Any, maxiter: int) -> Any:
    """Secant or inverse quadratic steps where they make progress, and bisection where they do not."""
    old, best = low, high
    f_old, f_best = f(old), f(best)
    if not np.sign(f_old) * np.sign(f_best) <= 0:
        reject("a root is not bracketed")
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
        quadratic = (f_other * to_other - f_old * to_old) / (to_other * to_old * (f_other - f_old))
        guess = -f_best * (1 / to_old if old == other else quadratic)
        promising = abs(step_before) > resolution and abs(f_best) < abs(f_old)
        if promising and 2 * abs(guess) < min(abs(step_before), 3 * abs(halfway) - resolution):
            step_before, step = step, guess
        else:
            step_before = step = halfway
        old, f_old = best, f_best
        best += step if abs(step) > resolution else np.copysign(resolution, halfway)
        f_best = f(best)
    return reject("a root finder did not converge")


@substitute(
    "scipy.optimize.brentq", "scipy.optimize.brenth", "scipy.optimize.bisect", "scipy.optimize.ridder"
)
def _brentq(
    f: Any, a: Any, b: Any, args: Any = (), xtol: Any = 2e-12, rtol: Any = 8.9e-16, maxiter: int = 100
) -> Any:
    differs_from_python(100 * max(xtol, rtol))
    closed, (floats, others) = close_over(
        lambda x: f(x, *(args if isinstance(args, tuple) else (args,))), 0.0
    )
    frozen = stop_gradient(floats)
    root = _brent(
        lambda x: closed(x, frozen, others),
        stop_gradient(1.0 * a),
        stop_gradient(1.0 * b),
        xtol,
        rtol,
        maxiter,
    )
    return _differentiable(root, closed, floats, others)


@substitute("scipy.optimize.newton")
def _newton(
    func: Any, x0: Any, fprime: Any = None, args: Any = (), tol: Any = 1.48e-8, maxiter: int = 50
) -> Any:
    """For each element on its own. The derivative is the compiler's, whether or not one is given."""
    differs_from_python(100 * tol)
    root = stop_gradient(1.0 * np.asarray(x0))
    closed, (floats, others) = close_over(lambda x: func(x, *args), root)
    frozen = stop_gradient(floats)
    for _ in range(maxiter):
        step = closed(root, frozen, others) / closed.jvp((root, frozen, others), {0: np.ones_like(root)})
        root = root - step
        if np.all(np.abs(step) < tol):
            return _differentiable(root, closed, floats, others)
    return reject("a root finder did not converge")


def _differentiable(root: Any, closed: Any, floats: Any, others: Any) -> Any:
    slope = closed.jvp((root, stop_gradient(floats), others), {0: np.ones_like(root)})
    # Newton steps of length zero. Each makes one more order of derivative exact.
    for _ in range(2):
        value = closed(root, floats, others)
        root = root - np.where(slope != 0, (value - stop_gradient(value)) / slope, 0.0)
    return root
