"""The partial derivatives of every primitive, one per operand. `None` is a slope of zero.

A rule asks by name for what it needs: the operands `a`, `b`, `c` and the result `y`. Reverse mode
keeps no more than that.
"""

import math
from collections.abc import Callable
from typing import Any

from cobnut.compiler.ir.emit import apply, select
from cobnut.compiler.ir.nodes import Op, Value
from cobnut.compiler.ir.rules import as_value, gap

Partial = Callable[..., Any] | float | None


def _sign(x: Value) -> Value:
    return select(x > 0, 1.0, select(x < 0, -1.0, 0.0))


def _share(a: Value, b: Value) -> Value:
    """Half at a tie, as for `abs`, so that kinks which cancel do so there: max(x, 0) - abs(x) / 2."""
    return select(a > b, 1.0, select(apply("eq", a, b), 0.5, 0.0))


def _power_slope(a: Value, b: Value) -> Value:
    """Zero if either factor is: the exponent may be zero, or infinite."""
    lower = a ** (b - 1)
    return select(apply("eq", lower, 0.0), 0.0, apply("scale", b, lower))


def _inverse_root(x: Value) -> Value:
    return 1 / apply("sqrt", x)


PARTIALS: dict[str, tuple[Partial, ...]] = {
    "add": (1.0, 1.0),
    "sub": (1.0, -1.0),
    "neg": (-1.0,),
    "watched": (1.0,),
    "mul": (lambda b: b, lambda a: a),
    "scale": (lambda b: b, lambda a: a),
    "div": (lambda b: 1 / b, lambda y, b: y * -(1 / b)),
    "select": (None, lambda a: a, lambda a: ~a),  # a boolean partial lets the derivative through or not
    "maximum": (lambda a, b: _share(a, b), lambda a, b: _share(b, a)),
    "minimum": (lambda a, b: _share(b, a), lambda a, b: _share(a, b)),
    "abs": (lambda a: _sign(a),),
    "copysign": (lambda a, y: _sign(a) * _sign(y), None),
    "mod": (1.0, lambda a, b: -(a // b)),
    "fmod": (1.0, lambda a, b: -apply("trunc", a / b)),
    "sqrt": (lambda y: 0.5 / y,),
    "cbrt": (lambda y: 1 / (3 * y * y),),
    "pow": (
        lambda a, b: apply("scale", b, a ** (b - 1)) if b.constant is not None else _power_slope(a, b),
        # 0 ** b is flat in b. Keeping log(0) out of it keeps second derivatives finite too.
        lambda a, y: apply("scale", y, apply("log", select(apply("eq", a, 0.0), 1.0, a))),
    ),
    "exp": (lambda y: y,),
    "expm1": (lambda a: apply("exp", a),),
    "log": (lambda a: 1 / a,),
    "log2": (lambda a: 1 / (a * math.log(2)),),
    "log10": (lambda a: 1 / (a * math.log(10)),),
    "log1p": (lambda a: 1 / (1 + a),),
    "softplus": (lambda a: apply("expit", a),),
    "logaddexp": (lambda a, b: apply("expit", gap(a, b)), lambda a, b: apply("expit", -gap(a, b))),
    "decay": (lambda y: -y,),
    "add_log": (1.0, lambda b: 1 / b),
    **dict.fromkeys(("floor", "ceil", "trunc", "rint", "stop_gradient"), (None,)),
    "floordiv": (None, None),
    "expit": (lambda a, y: y * apply("expit", -a),),
    "sin": (lambda a: apply("cos", a),),
    "cos": (lambda a: -apply("sin", a),),
    "tan": (lambda y: 1 + y * y,),
    "asin": (lambda a: _inverse_root((1 - a) * (1 + a)),),
    "acos": (lambda a: -_inverse_root((1 - a) * (1 + a)),),
    "atan": (lambda a: 1 / (1 + a * a),),
    "atan2": (
        lambda a, b: apply("scale", b, 1 / (a * a + b * b)),
        lambda a, b: apply("scale", -a, 1 / (a * a + b * b)),
    ),
    "hypot": (lambda a, y: apply("scale", a, 1 / y), lambda b, y: apply("scale", b, 1 / y)),
    "sinh": (lambda a: apply("cosh", a),),
    "cosh": (lambda a: apply("sinh", a),),
    "tanh": (lambda a: 4 * apply("expit", 2 * a) * apply("expit", -2 * a),),
    "asinh": (lambda a: 1 / apply("hypot", a, 1.0),),
    "acosh": (lambda a: _inverse_root((a - 1) * (a + 1)),),
    "atanh": (lambda a: 1 / ((1 - a) * (1 + a)),),
}

# Finite functions with an infinite slope. In sqrt(0 * x), as in the distance from a point to
# itself, that slope meets a factor of exactly zero, and the zero must win.
STEEP = {"sqrt", "cbrt", "pow", "asin", "acos", "acosh"}
# Functions that are infinite for a finite operand, with its position.
POLES = {"div": 1, **dict.fromkeys(("log", "log2", "log10", "log1p", "pow", "atanh"), 0)}
# Functions with a kink or a cusp where they are zero, which what follows may smooth out.
KINKS = {"abs", "sqrt", "cbrt", "pow", "copysign", "hypot"}
# Functions that choose an operand. Their slope of zero wins over anything.
EXTREMES = ("maximum", "minimum")
# Functions that can ignore an operand altogether, so that its own slope may be NaN and not matter.
GATES = ("select", "maximum", "minimum", "scale", "logaddexp")
# Functions whose derivatives cost next to nothing when computed beside them.
SHARING = ("softplus", "expit", "logaddexp")


def partial(op: Op, position: int, primal: Callable[[Value], Value]) -> Value | None:
    """The derivative of the result by one operand. `primal` makes a value of the operation available."""
    rule = PARTIALS[op.name][position]
    if rule is None:
        return None
    if not callable(rule):
        return as_value(rule)
    named = dict(zip("abc", op.operands, strict=False), y=op.result)
    wanted = rule.__code__.co_varnames[: rule.__code__.co_argcount]
    return as_value(rule(*(primal(named[name]) for name in wanted)))
