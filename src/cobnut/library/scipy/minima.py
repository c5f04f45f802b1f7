"""`minimize_scalar`. It takes the steps that SciPy's does, and so picks the same minimum among several."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.calling.calls import StandIn
from cobnut.compiler.frontend.registry import substitute
from cobnut.compiler.runtime.intrinsics import close_over, differs_from_python, reject, stop_gradient
from cobnut.library.arguments import as_tuple
from cobnut.library.scipy.outcomes import loosened, shaken
from cobnut.library.scipy.roots import differentiable
from cobnut.library.signatures import Args, Function, Numeric

_GROWTH = 1.618034
_GOLDEN = (3 - 5**0.5) / 2


def _vertex(x: float, fx: float, a: float, fa: float, b: float, fb: float) -> tuple[float, float]:
    """The step from `x` to the vertex of the parabola, as a fraction whose denominator is not negative."""
    first, second = (x - a) * (fx - fb), (x - b) * (fx - fa)
    above, below = (x - b) * second - (x - a) * first, 2 * (second - first)
    return -above if below > 0 else above, abs(below)


def _downhill(f: Function, a: float, b: float) -> tuple[float, float, float]:
    """Three points, of which the middle one is the lowest."""
    fa, fb = f(a), f(b)
    if fa < fb:
        a, b, fa, fb = b, a, fb, fa
    c = b + _GROWTH * (b - a)
    fc = f(c)
    for _ in range(1002):
        if not fc < fb:
            break
        above, below = _vertex(b, fb, a, fa, c, fc)
        new, limit, beyond = b + above / max(below, 2e-21), b + 110 * (c - b), c + _GROWTH * (c - b)
        is_inside, is_too_far = (new - c) * (b - new) > 0, (new - limit) * (limit - c) >= 0
        is_ahead = (new - limit) * (c - new) > 0
        new = new if is_inside or is_ahead else limit if is_too_far else beyond
        value = f(new)
        if is_inside and value < fc:
            return b, new, c
        if is_inside and value > fb:
            return a, b, new
        if is_inside or (is_ahead and value < fc):
            if is_ahead:
                b, fb, c, fc = c, fc, new, value
            new = c + _GROWTH * (c - b)
            value = f(new)
        a, fa, b, fb, c, fc = b, fb, c, fc, new, value
    if not (fb <= min(fa, fc) and fb < max(fa, fc) and np.isfinite(c)):
        reject("a minimum is not bracketed")
    return a, b, c


def _brent(
    f: Function, low: float, x: float, high: float, rtol: float, atol: float, most: int, golden: float
) -> tuple[float, float, float, bool]:
    """Parabolas or golden sections. Gives the best point, the interval around it, and if that is narrow."""
    fx = f(x)
    second, f_second, third, f_third, step, step_before = x, fx, x, fx, 0.0, 0.0
    for _ in range(most):
        middle, resolution = (low + high) / 2, rtol * abs(x) + atol
        if abs(x - middle) <= 2 * resolution - (high - low) / 2:
            return x, low, high, not np.isnan(fx)
        above, below = _vertex(x, fx, second, f_second, third, f_third)
        is_shrinking = abs(step_before) > resolution and abs(above) < abs(below * step_before / 2)
        if is_shrinking and below * (low - x) < above < below * (high - x):
            step_before, step = step, above / below
            if min(x + step - low, high - (x + step)) < 2 * resolution:
                step = resolution if middle >= x else -resolution
        else:
            step_before = (low if x >= middle else high) - x
            step = golden * step_before
        new = x + max(abs(step), resolution) * (1 if step >= 0 else -1)
        value = f(new)
        # Only the bounded search takes NaN for worse.
        if value <= fx or (golden != _GOLDEN and not value > fx):
            low, high = (x, high) if new >= x else (low, x)
            third, f_third, second, f_second, x, fx = second, f_second, x, fx, new, value
            continue
        low, high = (new, high) if new < x else (low, new)
        if value <= f_second or second == x:
            third, f_third, second, f_second = second, f_second, new, value
        elif value <= f_third or third in (x, second):
            third, f_third = new, value
    return x, low, high, False


def _around(f: Function, bracket: Sequence[float]) -> tuple[float, float, float]:
    points = stop_gradient(np.array(bracket, dtype=float))
    a, b, c = _downhill(f, *points) if len(points) == 2 else points
    if len(points) == 3 and not (min(a, c) < b < max(a, c) and f(b) < f(a) and f(b) < f(c)):
        reject("a minimum is not bracketed", raises=ValueError)
    return min(a, c), b, max(a, c)


class _Minimum(StandIn):
    def __init__(self, x: Numeric, fun: Numeric, success: bool) -> None:
        self.x, self.fun, self.success = x, fun, success

    def __getitem__(self, name: str) -> object:
        return getattr(self, name)


@substitute("scipy.optimize.minimize_scalar")
def _minimize_scalar(
    fun: Function,
    bracket: Sequence[float] | None = None,
    bounds: Sequence[float] | None = None,
    args: Args = (),
    method: str | None = None,
    tol: float | None = None,
    options: dict[str, Any] | None = None,
) -> _Minimum:
    suited, tolerance, default = ("brent", "xtol", 1.48e-8) if bounds is None else ("bounded", "xatol", 1e-5)
    settings: dict[str, Any] = {tolerance: default if tol is None else tol, "maxiter": 500, "disp": 0} | (
        options or {}
    )
    if (method or suited).lower() != suited or len(settings) > 3:
        raise CompileError(
            "`minimize_scalar` compiles as `brent`, or with `bounds` as `bounded`.",
            "Of the options, give only the tolerance and `maxiter`.",
        )
    closed, (floats, others) = close_over(lambda x: np.sum(fun(x, *as_tuple(args))) * 1.0, 0.0)
    frozen = stop_gradient(floats)

    def f(x: float) -> Any:
        return closed(x, frozen, others)

    x: Any
    if bounds is None:
        lowest, highest, rtol, atol = -np.inf, np.inf, settings[tolerance], 1e-11
        start = _around(f, (0, 1) if bracket is None else bracket)
        x, low, high, success = _brent(f, *start, rtol, atol, settings["maxiter"], 0.381966)
    else:
        lowest, highest = np.array(bounds, dtype=float)
        if not -np.inf < lowest <= highest < np.inf:
            reject("a minimum is not bracketed", raises=ValueError)
        low, high = stop_gradient(lowest), stop_gradient(highest)
        rtol, atol, start = 2.2e-16**0.5, settings[tolerance] / 3, (low, low + _GOLDEN * (high - low), high)
        x, low, high, success = _brent(f, *start, rtol, atol, max(settings["maxiter"] - 1, 1), _GOLDEN)
    differs_from_python(100 * max(rtol, atol))
    resolution = rtol * abs(x) + atol
    if low == lowest or high == highest:
        bound = lowest if low == lowest else highest
        x = x + (bound - stop_gradient(bound))
    else:
        # The function is level across a minimum. Unlike a slope of zero, that also holds at a kink.
        reach = 4 * resolution + 1e-6 * abs(x) + 1e-8 * min(start[2] - start[0], 1.0)
        back = stop_gradient(min(reach, x - (low + lowest) / 2))
        on = stop_gradient(min(reach, (high + highest) / 2 - x))
        slopes = [closed.jvp((at, frozen, others), {0: 1.0}) for at in (x - back, x + on)]
        bend = slopes[1] - slopes[0]
        x = differentiable(
            x,
            lambda at: closed(at + on, floats, others) - closed(at - back, floats, others),
            lambda y: np.where(bend > 0, y / bend, 0.0),
        )
    x = shaken(x, lambda: loosened(resolution))
    value = np.asarray(fun(x, *as_tuple(args)))[()]
    return _Minimum(np.reshape(x, np.shape(value))[()], value, success)
