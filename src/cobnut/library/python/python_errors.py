"""Where Python's own numbers raise, and NumPy's give NaN or infinity.

With no handler around it, such a result is left to reject the point. With one, it is an error as in Python.
"""

import math
import sys
from collections.abc import Callable, Sequence

import numpy as np

from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.ir import traits
from cobnut.compiler.ir.emit import apply, require, without_gradient
from cobnut.compiler.ir.nodes import FLOAT, Value, as_value
from cobnut.compiler.ir.primitives import SELECT

Test = Callable[..., Value]

_LARGEST_LOG = math.log(sys.float_info.max)


def _is_infinite(x: Value) -> Value:
    return apply("eq", abs(x * 1.0), math.inf)


def is_pole(x: Value) -> Value:
    """Of the gamma function."""
    return (x <= 0) & apply("eq", x, apply("floor", x))


def _is_complex_power(base: Value, exponent: Value) -> Value:
    return (base < 0) & ~_is_infinite(base) & (abs(exponent - apply("floor", exponent)) > 0)


def _is_pole_of_power(base: Value, exponent: Value) -> Value:
    return apply("eq", base, 0) & (exponent < 0)


_OUTSIDE_DOMAIN: dict[str, Test] = {
    **dict.fromkeys(("log2", "log10"), lambda x: x <= 0),
    **dict.fromkeys(("asin", "acos"), lambda x: abs(x) > 1),
    **dict.fromkeys(("sin", "cos", "tan"), _is_infinite),
    **dict.fromkeys(("gamma", "lgamma"), is_pole),
    **dict.fromkeys(("factorial", "comb"), lambda *counts: apply("minimum", counts[0], counts[-1]) < 0),
    "log": lambda x, base=math.e: (x <= 0) | (base <= 0),
    "log1p": lambda x: x <= -1,
    "sqrt": lambda x: x < 0,
    "acosh": lambda x: x < 1,
    "atanh": lambda x: abs(x) >= 1,
    "fmod": lambda x, y: _is_infinite(x) | apply("eq", y, 0),
    "pow": lambda x, y: _is_complex_power(x, y) | _is_pole_of_power(x, y),
}
_MAY_OVERFLOW = ("exp", "expm1", "exp2", "sinh", "cosh", "pow", "gamma", "lgamma")


def _is_caught(kind: type[Exception]) -> bool:
    return tracer().handler_of(kind) is not None and not tracer().in_own_code


def raise_if(kind: type[Exception], test: Test, *operands: object) -> None:
    if _is_caught(kind):
        tracer().in_own_code = True  # a test that rounds is no jump in the user's function
        fails, tracer().in_own_code = test(*operands), False
        require(~fails, kind, "an error that is caught")


def _overflows(function: Test, *operands: Value) -> Value:
    # The test comes first, and its value stays apart, so that no gradient passes through an infinity.
    result = _is_infinite(function(*map(without_gradient, operands)))
    for operand in operands:
        result &= ~_is_infinite(operand)
    return result


def check_math(name: str, function: Test, operands: Sequence[Value]) -> None:
    if name in _OUTSIDE_DOMAIN:
        raise_if(ValueError, _OUTSIDE_DOMAIN[name], *operands)
    if name == "exp":  # common enough to spare it a second exponential
        raise_if(OverflowError, lambda x: (x > _LARGEST_LOG) & (x < math.inf), *operands)
    elif name in _MAY_OVERFLOW:
        raise_if(OverflowError, _overflows, function, *operands)


def check_conversion(x: Value) -> None:
    raise_if(ValueError, apply, "ne", x, x)
    raise_if(OverflowError, _is_infinite, x)


def check_operator(name: str, operands: Sequence[object]) -> None:
    if name not in ("truediv", "floordiv", "mod", "pow") or not tracer().guards or _any_is_numpys(operands):
        return
    left, right = map(as_value, operands)
    if name != "pow":
        raise_if(ZeroDivisionError, apply, "eq", right, 0)
    elif FLOAT in (left.type, right.type):
        raise_if(ZeroDivisionError, _is_pole_of_power, left, right)
        raise_if(OverflowError, _overflows, Value.__pow__, left, right)


def as_python(value: Value) -> Value:
    """Note that in plain Python this is a `float`, and not one of NumPy's."""
    tracer().python_floats.add(value)
    return value


def _any_is_numpys(numbers: Sequence[object]) -> bool:
    """NumPy's numbers come from arrays and from its functions, and arithmetic passes them on."""
    pending, seen = list(numbers), set(tracer().python_floats)
    while pending:
        number = pending.pop()
        if isinstance(number, np.generic):
            return True
        if not isinstance(number, Value) or number.op is None or number in seen:
            continue
        seen.add(number)
        op = number.op
        if op.blocks:
            pending += [block.yields[op.results.index(number)] for block in op.blocks]
        elif op.has(traits.PYTHON_OPERATOR):
            pending += op.operands[op.kind is SELECT :]
        else:
            return True
    return False
