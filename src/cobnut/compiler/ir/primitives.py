"""The rows of the pure scalar operations. None traps, so any of them may be computed ahead of its branch."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from cobnut.compiler.ir import traits
from cobnut.compiler.ir.emit import apply, select
from cobnut.compiler.ir.nodes import DTYPES, FLOAT, INT, Op, Value, ValueLike, as_value
from cobnut.compiler.ir.table import Flows, Operation

# How a primitive's operands are converted, and what it gives.
REAL = "real"  # floats to a float
NUMBER = "number"  # both to int or float, giving the same
COMPARE = "compare"  # both to int or float, giving a bool
BITS = "bits"  # bools to a bool, or else ints to an int
CHOICE = "choice"  # a bool, then two values of one type
CONVERSIONS = (FLOAT, INT)  # anything to that type

# The derivative by one operand; None is a slope of zero. A function asks by name for what it needs: the
# operands `a` to `d` and the result `y`. Reverse mode keeps no more than that.
Partial = Callable[..., ValueLike] | float | None


class Primitive(Operation):
    """A library may define more, and pass them to `apply` in place of a name."""

    def __init__(
        self,
        name: str,
        typing: str,
        evaluate: Callable[..., object],  # on NumPy scalars and arrays alike
        *partials: Partial,
        cost: int = 1,
        symbol: str | None = None,  # the C function that computes it, if the back end has no rule
        in_lanes: Callable[..., Value] | None = None,  # arithmetic that stands for that function in vectors
        pole: int | None = None,  # the operand at which, though it is finite, the result can be infinite
        singular: int | None = None,  # the operand at whose zero it has a jump, a pole or an infinite slope
        more_traits: Iterable[traits.Trait] = (),
    ) -> None:
        super().__init__(name, _is_well_typed, flows=_flows)
        self.typing, self.evaluate, self.partials, self.cost = typing, evaluate, partials, cost
        self.symbol, self.in_lanes, self.pole, self.singular = symbol, in_lanes, pole, singular
        self.traits.update(more_traits, (traits.FUSES, traits.RUNS_IN_LANES))

    def evaluated(self, operands: Sequence[Value], numbers: Iterable[float]) -> float:
        """With these numbers in the place of the operands."""
        typed = [DTYPES[operand.element](n) for operand, n in zip(operands, numbers, strict=True)]
        with np.errstate(all="ignore"):
            result: float = np.asarray(self.evaluate(*typed)).item()
        return result

    def __reduce__(self) -> tuple[Callable[[str], "Primitive"], tuple[str]]:
        return _built_in, (self.name,)


def _built_in(name: str) -> Primitive:
    return PRIMITIVES[name]


class Apply(Op):
    """A primitive, applied."""

    kind: Primitive

    def __init__(self, kind: Primitive, operands: Sequence[Value], by_lane: bool = False) -> None:
        super().__init__(operands)
        self.kind = kind
        self.by_lane = by_lane  # the C function is called for each lane


def _is_well_typed(op: Apply) -> bool:
    typing = op.kind.typing
    types = {operand.type for operand in op.operands[typing == CHOICE :]}
    if typing in (*CONVERSIONS, COMPARE):
        return len(types) == 1
    return types == {op.result.type} and (typing != REAL or types == {FLOAT})


def _flows(op: Apply) -> Flows:
    return [(v, op.results[0]) for v, rule in zip(op.operands, op.kind.partials, strict=False) if rule]


def gap(a: Value, b: Value) -> Value:
    """a - b, or zero for two equal infinities."""
    return select(apply("eq", a - b, a - b), a - b, 0.0)


def _expit(x: np.ndarray) -> object:
    small = np.exp(-np.abs(x))
    return np.where(x >= 0, 1.0, small) / (1 + small)


def _to_int(x: np.ndarray) -> object:
    return np.clip(np.nan_to_num(x), -(2.0**63), 2.0**63 - 1024).astype(np.int64)


def _shift(direction: np.ufunc) -> Callable[..., object]:
    return lambda word, bits: direction(word.view(np.uint64), bits.view(np.uint64)).view(np.int64)


def _sign(a: Value) -> Value:
    return select(a > 0, 1.0, select(a < 0, -1.0, 0.0))


def _share(a: Value, b: Value) -> Value:
    """Half at a tie, as for `abs`, so that kinks which cancel do so there: max(x, 0) - abs(x) / 2."""
    return select(a > b, 1.0, select(apply("eq", a, b), 0.5, 0.0))


def _slope_by_base(a: Value, b: Value) -> Value:
    """Zero if either factor is: the exponent may be zero, or infinite."""
    lower = a ** (b - 1)
    if b.constant is not None:
        return apply("scale", b, lower)
    return select(apply("eq", lower, 0.0), 0.0, apply("scale", b, lower))


def _slope_by_exponent(a: Value, y: Value) -> Value:
    """0 ** b is flat in b. Keeping log(0) out of it keeps second derivatives finite too."""
    return apply("scale", y, apply("log", select(apply("eq", a, 0.0), 1.0, a)))


def _inverse_root(x: Value) -> Value:
    return 1 / apply("sqrt", x)


def _libm(
    name: str, evaluate: np.ufunc, *partials: Partial, pole: int | None = None, singular: int | None = None
) -> Primitive:
    return Primitive(name, REAL, evaluate, *partials, cost=20, symbol=name, pole=pole, singular=singular)


# Passes match formulas against these.
ADD = Primitive("add", NUMBER, np.add, 1.0, 1.0)
SUB = Primitive("sub", NUMBER, np.subtract, 1.0, -1.0)
NEG = Primitive("neg", NUMBER, np.negative, -1.0)
MUL = Primitive("mul", NUMBER, np.multiply, lambda b: b, lambda a: a)
DIV = Primitive(
    "div", REAL, np.divide, lambda b: 1 / b, lambda y, b: y * -(1 / b), cost=4, pole=1, singular=1
)
# A product that is zero when its first factor is, even against NaN: how a derivative passes through a
# branch not taken.
SCALE = Primitive("scale", REAL, lambda a, b: np.where(a == 0, 0.0, a * b), lambda b: b, lambda a: a, cost=2)
POW = _libm("pow", np.power, _slope_by_base, _slope_by_exponent, pole=0, singular=0)
EXP = _libm("exp", np.exp, lambda y: y)
LOG = _libm("log", np.log, lambda a: 1 / a, pole=0, singular=0)
LOG1P = _libm("log1p", np.log1p, lambda a: 1 / (1 + a), pole=0)
ABS = Primitive("abs", NUMBER, np.abs, _sign)
SQRT = Primitive("sqrt", REAL, np.sqrt, lambda y: 0.5 / y, cost=6, singular=0)
EXPIT = Primitive("expit", REAL, _expit, lambda a, y: y * apply("expit", -a), cost=24)
FLOOR, CEIL, TRUNC, RINT = (
    Primitive(f.__name__, REAL, f, None) for f in (np.floor, np.ceil, np.trunc, np.rint)
)
FMOD = _libm("fmod", np.fmod, 1.0, lambda a, b: -apply("trunc", a / b))
COPYSIGN = Primitive("copysign", REAL, np.copysign, lambda a, y: _sign(a) * _sign(y), None, singular=1)
ATAN2 = _libm(
    "atan2", np.arctan2, lambda a, b: apply("scale", b, 1 / (a * a + b * b)),
    lambda a, b: apply("scale", -a, 1 / (a * a + b * b)), singular=0,
)  # fmt: skip
LT = Primitive("lt", COMPARE, np.less)
EQ, NE = Primitive("eq", COMPARE, np.equal), Primitive("ne", COMPARE, np.not_equal)
TO_INT = Primitive("to_int", INT, _to_int)
NOT = Primitive("not", BITS, np.invert)
MAXIMUM = Primitive("maximum", NUMBER, np.maximum, _share, lambda a, b: _share(b, a))
MINIMUM = Primitive("minimum", NUMBER, np.minimum, lambda a, b: _share(b, a), _share)
AND, OR = Primitive("and", BITS, np.bitwise_and), Primitive("or", BITS, np.bitwise_or)
# A boolean partial lets the derivative through, or not.
SELECT = Primitive("select", CHOICE, np.where, None, lambda a: a, lambda a: ~a)
TO_FLOAT = Primitive("to_float", FLOAT, lambda x: x.astype(np.float64))
WATCHED = Primitive("watched", REAL, lambda x: x, 1.0, cost=0)  # a mark that `passes/modes.py` takes off
STOP_GRADIENT = Primitive("stop_gradient", REAL, lambda x: x, None, cost=0)

_ROWS = (
    ADD, SUB, NEG, MUL, DIV, SCALE, POW, EXP, LOG, LOG1P, MAXIMUM, MINIMUM, AND, OR, SELECT, TO_FLOAT,
    ABS, SQRT, EXPIT, FLOOR, CEIL, TRUNC, RINT, FMOD, COPYSIGN, ATAN2, LT, EQ, NE, TO_INT, NOT, WATCHED,
    STOP_GRADIENT,
    Primitive("floordiv", NUMBER, np.floor_divide, None, None, cost=10),
    Primitive("mod", NUMBER, np.mod, 1.0, lambda a, b: -(a // b), cost=10),
    Primitive("softplus", REAL, lambda x: np.logaddexp(0.0, x), lambda a: apply("expit", a), cost=40),
    Primitive(
        "logaddexp", REAL, np.logaddexp,
        lambda a, b: apply("expit", gap(a, b)), lambda a, b: apply("expit", -gap(a, b)), cost=44,
    ),
    Primitive("decay", REAL, lambda x: np.exp(-x), lambda y: -y, cost=16),  # for x that is not negative
    # The steps of a sum of logs, which the back end turns into the log of a product.
    Primitive("add_log", REAL, lambda total, x: total + np.log(x), 1.0, lambda b: 1 / b, cost=4),
    Primitive("add_log1p", REAL, lambda total, x: total + np.log1p(x), 1.0, lambda b: 1 / (1 + b), cost=4),
    # No rule touches these, so a zero keeps the sign that NumPy gives it.
    Primitive("strict_add", REAL, np.add, 1.0, 1.0),
    Primitive("strict_sub", REAL, np.subtract, 1.0, -1.0),
    Primitive("strict_mul", REAL, np.multiply, lambda b: b, lambda a: a),
    Primitive("le", COMPARE, np.less_equal),
    Primitive("xor", BITS, np.bitwise_xor),
    Primitive("shift_left", BITS, _shift(np.left_shift)),
    Primitive("shift_right", BITS, _shift(np.right_shift)),
    Primitive("float_bits", INT, lambda x: x.view(np.int64), cost=0),
    Primitive("from_bits", FLOAT, lambda x: x.view(np.float64), cost=0),
    _libm("cbrt", np.cbrt, lambda y: 1 / (3 * y * y), singular=0),
    _libm("expm1", np.expm1, lambda a: apply("exp", a)),
    _libm("log2", np.log2, lambda a: 1 / (a * math.log(2)), pole=0, singular=0),
    _libm("log10", np.log10, lambda a: 1 / (a * math.log(10)), pole=0, singular=0),
    _libm("sin", np.sin, lambda a: apply("cos", a)),
    _libm("cos", np.cos, lambda a: -apply("sin", a)),
    _libm("tan", np.tan, lambda y: 1 + y * y),
    _libm("asin", np.arcsin, lambda a: _inverse_root((1 - a) * (1 + a))),
    _libm("acos", np.arccos, lambda a: -_inverse_root((1 - a) * (1 + a))),
    _libm("atan", np.arctan, lambda a: 1 / (1 + a * a)),
    _libm("hypot", np.hypot, lambda a, y: apply("scale", a, 1 / y), lambda b, y: apply("scale", b, 1 / y)),
    _libm("sinh", np.sinh, lambda a: apply("cosh", a)),
    _libm("cosh", np.cosh, lambda a: apply("sinh", a)),
    _libm("tanh", np.tanh, lambda a: 4 * apply("expit", 2 * a) * apply("expit", -2 * a)),
    _libm("asinh", np.arcsinh, lambda a: 1 / apply("hypot", a, 1.0)),
    _libm("acosh", np.arccosh, lambda a: _inverse_root((a - 1) * (a + 1))),
    _libm("atanh", np.arctanh, lambda a: 1 / ((1 - a) * (1 + a)), pole=0),
)  # fmt: skip
PRIMITIVES = {row.name: row for row in _ROWS}


def partial(op: Apply, position: int, primal: Callable[[Value], Value]) -> Value | None:
    """The derivative of the result by one operand. `primal` makes a value of the operation available."""
    rule = op.kind.partials[position]
    if rule is None:
        return None
    if not callable(rule):
        return as_value(rule)
    named = dict(zip("abcd", op.operands, strict=False), y=op.result)
    wanted = rule.__code__.co_varnames[: rule.__code__.co_argcount]
    return as_value(rule(*(primal(named[name]) for name in wanted)))
