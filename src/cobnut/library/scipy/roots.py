"""Roots of equations, differentiated implicitly. A search that fails rejects the point."""

from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.calling.calls import StandIn
from cobnut.compiler.frontend.registry import substitute
from cobnut.compiler.runtime.intrinsics import close_over, differs_from_python, reject, stop_gradient
from cobnut.library.arguments import as_tuple

_MAX_STEPS = 200


def _brent(f: Any, low: Any, high: Any, xtol: Any, rtol: Any, maxiter: int) -> Any:
    """Secant or inverse quadratic steps where they make progress, and bisection where they do not."""
    old, best = low, high
    f_old, f_best = f(old), f(best)
    if not np.sign(f_old) * np.sign(f_best) <= 0:
        reject("a root is not bracketed", raises=ValueError)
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
    return reject("a root finder did not converge", raises=RuntimeError)


@substitute(
    "scipy.optimize.brentq", "scipy.optimize.brenth", "scipy.optimize.bisect", "scipy.optimize.ridder"
)
def _brentq(
    f: Any, a: Any, b: Any, args: Any = (), xtol: Any = 2e-12, rtol: Any = 2.0**-50, maxiter: int = 100
) -> Any:
    differs_from_python(100 * max(xtol, rtol))
    closed, (floats, others) = close_over(lambda x: f(x, *as_tuple(args)), 0.0)
    frozen = stop_gradient(floats)
    root = _brent(
        lambda x: closed(x, frozen, others),
        stop_gradient(1.0 * a),
        stop_gradient(1.0 * b),
        xtol,
        rtol,
        maxiter,
    )
    return _each_differentiable(root, closed, floats, others)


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
        value, slope = (
            closed(root, frozen, others),
            closed.jvp((root, frozen, others), {0: np.ones_like(root)}),
        )
        off_the_flat = np.where(value == 0, 0.0, -1e-4 * (1 + np.abs(root)))  # where SciPy's secant looks
        step = np.where(slope == 0, off_the_flat, value / slope)
        root = root - step
        if np.all(np.abs(step) < tol):
            return _each_differentiable(root, closed, floats, others)
    return reject("a root finder did not converge", raises=RuntimeError)


def _differentiable(root: Any, residual: Any, over_slope: Any) -> Any:
    """Newton steps of length zero. Each makes one more order of derivative exact."""
    for _ in range(2):
        value = residual(root)
        root = root - over_slope(value - stop_gradient(value))
    return root


def _each_differentiable(root: Any, closed: Any, floats: Any, others: Any) -> Any:
    slope = closed.jvp((root, stop_gradient(floats), others), {0: np.ones_like(root)})
    return _differentiable(
        root, lambda x: closed(x, floats, others), lambda y: np.where(slope != 0, y / slope, 0.0)
    )


@substitute("scipy.optimize.root_scalar")
def _root_scalar(
    f: Any, args: Any = (), method: Any = None, bracket: Any = None, *, x0: Any = None, xtol: Any = None
) -> Any:
    extra = as_tuple(args)
    if bracket is not None and method in (None, "brentq", "brenth", "bisect", "ridder", "toms748"):
        return _ScalarRoot(_brentq(f, bracket[0], bracket[1], extra, 2e-12 if xtol is None else xtol))
    if x0 is None or method not in (None, "newton", "secant"):
        raise CompileError("`root_scalar` needs `bracket` or `x0`, and a method that suits it.")
    return _ScalarRoot(_newton(f, x0, None, extra, 1.48e-8 if xtol is None else xtol))


class _ScalarRoot(StandIn):
    converged, flag = True, "converged"

    def __init__(self, root: Any) -> None:
        self.root = root


# Systems


def _dogleg(jacobian: Any, value: Any, newton: Any, radius: Any) -> Any:
    """The point within the radius on Powell's path: downhill for the squared residual, then to `newton`."""
    if np.linalg.norm(newton) <= radius:
        return newton
    downhill = -(value @ jacobian)
    cauchy = downhill * (downhill @ downhill) / np.sum((jacobian @ downhill) ** 2)
    if np.linalg.norm(cauchy) >= radius:
        return cauchy * radius / np.linalg.norm(cauchy)
    leg, room = newton - cauchy, radius**2 - cauchy @ cauchy
    return cauchy + leg * room / (cauchy @ leg + np.sqrt((cauchy @ leg) ** 2 + (leg @ leg) * room))


def _trust_region(residual: Any, jacobian_at: Any, x: Any, xtol: Any) -> Any:
    """Each unknown is measured by the longest that its column of the Jacobian has been, as in MINPACK."""
    value, scale, radius = residual(x), np.zeros(len(x)), 0.0
    for count in range(_MAX_STEPS):
        jacobian = jacobian_at(x)
        scale = np.maximum(scale, np.linalg.norm(jacobian, axis=0))
        scale = np.where(scale == 0, 1.0, scale)
        jacobian, size = jacobian / scale, np.linalg.norm(x * scale)
        if np.isfinite(np.linalg.slogdet(jacobian)[1]):
            newton = -np.linalg.solve(jacobian, value)
            if np.linalg.norm(newton) <= xtol * size:
                return x + newton / scale
        else:
            newton = -np.linalg.pinv(jacobian) @ value
        radius = radius if count else 100 * (size or 1.0)
        step = _dogleg(jacobian, value, newton, radius)
        trial, length = residual(x + step / scale), np.linalg.norm(step)
        gain = (value @ value - trial @ trial) / (value @ value - np.sum((value + jacobian @ step) ** 2))
        radius = max(radius, 2 * length) if gain > 0.5 else radius if gain > 0.1 else length / 2
        if gain > 1e-4:
            x, value = x + step / scale, trial
        if not np.any(value):
            return x
        if not radius > 1e-15 * size:
            break
    return reject("a root finder did not converge")


def _solve_system(func: Any, x0: Any, args: Any, xtol: Any) -> Any:
    differs_from_python(100 * xtol)
    start = stop_gradient(np.array(x0, dtype=float).ravel())

    def equations(x: Any) -> Any:
        value = np.ravel(np.array(func(x, *as_tuple(args)), dtype=float))
        if len(value) != len(x):
            raise TypeError(f"there are {len(value)} equations for {len(x)} unknowns")
        return value

    closed, (floats, others) = close_over(equations, start)
    frozen = stop_gradient(floats)

    def jacobian_at(x: Any) -> Any:
        return np.array([closed.jvp((x, frozen, others), {0: unit}) for unit in np.eye(len(x))]).T

    root = _trust_region(lambda x: closed(x, frozen, others), jacobian_at, start, xtol)
    inverse = np.linalg.inv(jacobian_at(root))
    return _differentiable(root, lambda x: closed(x, floats, others), lambda y: inverse @ y)


@substitute("scipy.optimize.fsolve")
def _fsolve(func: Any, x0: Any, args: Any = (), fprime: Any = None, *, xtol: Any = 1.49012e-8) -> Any:
    """The Jacobian is the compiler's, whether or not one is given."""
    return _solve_system(func, x0, args, xtol)


class _Root(StandIn):
    success, status, message = True, 1, "The solution converged."

    def __init__(self, x: Any) -> None:
        self.x = x

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)


@substitute("scipy.optimize.root")
def _root(fun: Any, x0: Any, args: Any = (), method: str = "hybr", jac: Any = None, tol: Any = None) -> _Root:
    if method != "hybr":
        raise CompileError(
            f"`root` cannot be compiled with the method {method!r}.", "Leave that argument out."
        )
    equations = (lambda *given: fun(*given)[0]) if jac is True else fun
    return _Root(_solve_system(equations, x0, args, 1.49012e-8 if tol is None else tol))
