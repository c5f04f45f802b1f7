"""Whether compiled code gives what plain Python gives, to rounding."""

import math
import warnings
from collections.abc import Callable

import numpy as np

from cobnut.compiler.errors import AS_GOOD_AS_INFINITE, CompileError
from cobnut.compiler.runtime.intrinsics import Rejected

Function = Callable[[np.ndarray], object]
Compiled = Callable[[np.ndarray], np.ndarray | float]

# Relative steps around a point. The first shows cancellation among large terms. The others show
# the staircase of a formula such as 1 - exp(-1e-11). The last is for log(1 - expit(30)) and its
# kin, whose compiled forms are exact.
_FINE_STEPS, _COARSE_STEPS = (1e-13,), (1e-9, 1e-6, 1e-4, 1e-2)
_OFFSETS = np.arange(-4, 5)


def in_python(function: Function, point: np.ndarray) -> np.ndarray:
    """NaN where Python itself gives up, which says nothing about the compiled code."""
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return np.asarray(function(point.copy()), np.float64)
    except (ArithmeticError, ValueError, IndexError, AssertionError, Rejected):
        return np.asarray(math.nan)


def require_agreement(
    function: Function,
    compiled: Compiled,
    point: np.ndarray,
    tolerance: float,
    has_stable_forms: bool,
    leeway: Compiled = lambda point: 0.0,
) -> np.ndarray:
    """Gives what Python gives. A point at which that is not finite says nothing."""
    expected = in_python(function, point)
    if not np.isfinite(expected).all():
        return expected
    actual = compiled(point)
    expected = expected.reshape(np.shape(actual))
    if np.all((expected <= -AS_GOOD_AS_INFINITE) & (actual == -math.inf)):  # a handler's stand-in for -inf
        return expected
    excess = np.abs(actual - expected) - tolerance * (1 + np.abs(expected))
    if (excess <= 0).all():
        return expected
    if not np.array_equal(again := in_python(function, point).reshape(-1), expected.reshape(-1)):
        raise CompileError(
            f"In plain Python the function gives {expected} and then {again.squeeze()}, both at {point}.",
            "A log density may not draw random numbers or keep state. Pass what it needs as data.",
        )
    if (np.isinf(allowed := leeway(point)) | (excess <= allowed)).all():
        return expected
    steps = _FINE_STEPS + (_COARSE_STEPS if has_stable_forms else _COARSE_STEPS[:-1])
    if not any((excess <= _noise(function, compiled, point, step)).all() for step in steps):
        raise _mismatch(actual, f"gives {expected}", point)
    return expected


def require_numerical_trouble(function: Function, compiled: Compiled, point: np.ndarray) -> None:
    """Where only the compiled value is finite, Python must have overflowed or the like, not met a wall."""
    troubles: list[str] = []
    try:
        noting = np.errstate(all="call", call=lambda kind, _: troubles.append(kind))
        with noting, warnings.catch_warnings(action="ignore"):
            outcome = f"gives {function(point.copy())}"
    except (ArithmeticError, ValueError):
        return
    except (IndexError, AssertionError) as error:
        outcome = f"raises {error!r}"
    if not troubles:
        raise _mismatch(compiled(point), outcome, point)


def _mismatch(actual: object, outcome: str, point: np.ndarray) -> CompileError:
    return CompileError(
        f"The compiled function gives {actual} where plain Python {outcome}, at {point}.",
        "Does it draw random numbers, or keep state? If not, this is a fault in cobnut.",
    )


def _noise(function: Function, compiled: Compiled, point: np.ndarray, step: float) -> np.ndarray:
    """How far rounding may separate the two. A mistake differs smoothly along a line; rounding jumps."""
    nearby = point + np.outer(step * _OFFSETS, point + np.copysign(_FINE_STEPS[0] / step, point))
    expected = [in_python(function, x) for x in nearby]
    with np.errstate(all="ignore"):
        gaps = np.array(
            [e - compiled(x) for e, x in zip(expected, nearby, strict=True) if np.isfinite(e).all()]
        )
        if step in _FINE_STEPS and len(gaps):
            return np.asarray(30 * np.ptp(gaps, axis=0))
        # A staircase excuses a gap only if it is Python's.
        own = np.array([e for e in expected if np.isfinite(e).all()])
        return np.asarray(np.minimum(_roughness(gaps), 4 * _roughness(own)))


def _roughness(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.abs(np.diff(values, 4, axis=0)).max(axis=0, initial=0.0))
