"""Local rewrites, tried on every scalar operation as it is built.

A rule gives the replacement, or None where it does not apply. Apart from the stable forms, which
only remove overflow and cancellation, no rule changes where a result is NaN or infinite. The sign of a
zero is not kept through `x + 0` and `0 - x`.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

from cobnut.compiler.ir import integers
from cobnut.compiler.ir.nodes import BOOL, FLOAT, INT, Value, active, constant, identity

Rule = Callable[..., Any]
RULES: dict[str, list[Rule]] = {}


def _rule(*names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        for name in names:
            RULES.setdefault(name, []).append(function)
        return function

    return register


def _apply(name: str, *operands: Any) -> Value:
    return active.builder.apply(name, *operands)


def _inner(value: Value, name: str) -> Value | None:
    operands = value.made_by(name)
    return operands[0] if operands else None


# Identities. The builder puts the constant operand of a commutative operation last.


@_rule("add")
def _add(a: Value, b: Value) -> Any:
    if b.constant == 0:
        return a
    if negated := _inner(b, "neg"):
        return a - negated
    return b - negated if (negated := _inner(a, "neg")) else None


@_rule("sub")
def _subtract(a: Value, b: Value) -> Any:
    if b.constant == 0:
        return a
    if a.constant == 0:
        return -b
    return a + negated if (negated := _inner(b, "neg")) else None


@_rule("mul")
def _multiply(a: Value, b: Value) -> Any:
    if b.constant in (1, -1):
        return a if b.constant == 1 else -a
    if b.constant is None:
        return None
    if negated := _inner(a, "neg"):
        return negated * -b.constant
    inner = a.made_by("mul")
    if inner and inner[1].constant is not None and abs(inner[1].constant * b.constant) == 1:
        return inner[0] * (inner[1].constant * b.constant) if _is_power_of_two(b.constant) else None
    return None


def _is_power_of_two(number: float) -> bool:
    return abs(math.frexp(number)[0]) == 0.5 and 1e-300 < abs(number) < 1e300


@_rule("div")
def _divide_exactly(a: Value, b: Value) -> Any:
    return a * (1 / b.constant) if b.constant is not None and _is_power_of_two(b.constant) else None


@_rule("scale")
def _scale(a: Value, b: Value) -> Any:
    if a.constant == 0:
        return 0.0
    finite = b.constant is not None and math.isfinite(b.constant)
    return a * b if finite or a.constant is not None else None


@_rule("neg")
def _negate(a: Value) -> Any:
    return _inner(a, "neg")


@_rule("abs")
def _absolute(a: Value) -> Any:
    if a.type == INT and a.low >= 0:
        return a
    return abs(negated) if (negated := _inner(a, "neg")) else None


@_rule("not")
def _invert(a: Value) -> Any:
    return _inner(a, "not")


@_rule("and")
def _both(a: Value, b: Value) -> Any:
    if a.type == BOOL and b.constant is not None:
        return a if b.constant else False
    return a if a is b else None


@_rule("or")
def _either(a: Value, b: Value) -> Any:
    if a.type == BOOL and b.constant is not None:
        return True if b.constant else a
    return a if a is b else None


@_rule("select")
def _select(condition: Value, a: Value, b: Value) -> Any:
    if condition.constant is not None:
        return a if condition.constant else b
    if identity(a) == identity(b):
        return a
    if inverted := _inner(condition, "not"):
        return _apply("select", inverted, b, a)
    if a.type == BOOL and b.constant is not None:
        return ~condition | a if b.constant else condition & a
    if a.type == BOOL and a.constant is not None:
        return condition | b if a.constant else ~condition & b
    return None


@_rule("select")
def _choose_first(condition: Value, a: Value, b: Value) -> Any:
    """One costly function of a choice, in place of a choice between two."""
    if a.op is None or b.op is None or a.op.name != b.op.name or a.op.name not in ("neg", "log", "softplus"):
        return None
    return _apply(a.op.name, _apply("select", condition, a.op.operands[0], b.op.operands[0]))


@_rule("pow")
def _power(base: Value, exponent: Value) -> Any:
    power = exponent.constant
    if power == 0.5:
        return _apply("sqrt", base)
    if power is None or not power.is_integer() or abs(power) > 16:
        return None
    if power <= 0:
        return 1.0 / base**-power if power else 1.0
    if power == 1:
        return base
    root = base ** (power // 2)
    return root * root * base if power % 2 else root * root


@_rule("stop_gradient")
def _stop_once(a: Value) -> Any:
    return a if a.made_by("stop_gradient") else None


# Integers.


def _comparison(margin: int) -> Rule:
    def decide(a: Value, b: Value) -> Any:
        if a.type != INT:
            return None
        if integers.surely_at_most(a, b, margin):
            return True
        return False if integers.surely_at_most(b, a, 1 - margin) else None

    return decide


def _equality(equal: bool) -> Rule:
    def decide(a: Value, b: Value) -> Any:
        if a.type == INT and (a is b or a.high < b.low or b.high < a.low):
            return (a is b) == equal
        return None

    return decide


def _extreme(largest: bool) -> Rule:
    def decide(a: Value, b: Value) -> Any:
        if a.type == FLOAT:
            return a if b.constant == (-math.inf if largest else math.inf) else None
        for small, large in (a, b), (b, a):
            if integers.surely_at_most(small, large):
                return large if largest else small
        return None

    return decide


def _division(quotient: bool) -> Rule:
    def split(a: Value, b: Value) -> Any:
        """Undo a flattened index: (i * n + j) // n is i and (i * n + j) % n is j."""
        if a.type != INT or b.constant is None or b.constant <= 0 or not integers.is_exact(a):
            return None
        terms, offset = integers.affine(a)
        whole = {atom: c // b.constant for atom, c in terms.items() if c % b.constant == 0}
        rest = {atom: c for atom, c in terms.items() if atom not in whole}, offset % b.constant
        if integers.least(rest) < 0 or integers.least(integers.combine(({}, b.constant), rest, -1)) < 1:
            return None
        return active.builder.from_affine((whole, offset // b.constant) if quotient else rest)

    return split


_rule("lt")(_comparison(1))
_rule("le")(_comparison(0))
_rule("eq")(_equality(True))
_rule("ne")(_equality(False))
_rule("maximum")(_extreme(True))
_rule("minimum")(_extreme(False))
_rule("floordiv")(_division(True))
_rule("mod")(_division(False))


# Stable forms.


def exponent_of(value: Value) -> Value | None:
    """x, if the value is exp(x) or a power of a constant."""
    parts = value.made_by("pow")
    if (
        parts
        and parts[0].constant is not None
        and 0 < parts[0].constant < math.inf
        and parts[0].constant != 1
    ):
        return parts[1] * math.log(parts[0].constant)
    return _inner(value, "exp")


def _exponent_of_one_plus(value: Value) -> Value | None:
    """x, if the value is 1 + exp(x)."""
    terms = value.made_by("add")
    return exponent_of(terms[0]) if terms and terms[1].constant == 1 else None


@_rule("logaddexp")
def _softplus(a: Value, b: Value) -> Any:
    return _apply("softplus", b if a.constant == 0 else a) if 0 in (a.constant, b.constant) else None


@_rule("log")
def _log(a: Value) -> Any:
    if x := exponent_of(a):
        return x
    if x := _inner(a, "expit"):
        return -_apply("softplus", -x)
    if x := _exponent_of_one_plus(a):
        return _apply("softplus", x)
    if x := _inner(a, "sqrt"):
        return 0.5 * _apply("log", x)
    if (parts := a.made_by("div")) and (x := exponent_of(parts[1])):
        return _apply("log", parts[0]) - x
    for factor, other in itertools.permutations(a.made_by("mul") or (), 2):
        if x := exponent_of(factor):
            return _apply("log", other) + x
        if (parts := factor.made_by("div")) and parts[0].constant == 1 and (x := exponent_of(parts[1])):
            return _apply("log", other) - x
    terms = a.made_by("add")
    if terms and (x := exponent_of(terms[0])) and (y := exponent_of(terms[1])):
        return _apply("logaddexp", x, y)
    return None


@_rule("log1p")
def _log1p(a: Value) -> Any:
    if x := exponent_of(a):
        return _apply("softplus", x)
    negated = _inner(a, "neg")
    return -_apply("softplus", x) if negated and (x := _inner(negated, "expit")) else None


@_rule("div")
def _logistic(a: Value, b: Value) -> Any:
    x = _exponent_of_one_plus(b)
    if x is None:
        return None
    return _apply("expit", x) if exponent_of(a) is x else a * _apply("expit", -x)


@_rule("sub")
def _complement(a: Value, b: Value) -> Any:
    if a.constant == 1 and (x := _inner(b, "expit")):
        return _apply("expit", -x)
    return None


# The stable forms written out, around the one exponential that cannot overflow.


def gap(a: Value, b: Value) -> Value:
    """a - b, or zero for two equal infinities."""
    return _apply("select", _apply("eq", a - b, a - b), a - b, 0.0)


def softplus(x: Value) -> Value:
    return _apply("select", x > 0.0, x, 0.0) + _apply("log1p", _apply("decay", abs(x)))


def expit(x: Value) -> Value:
    small = _apply("decay", abs(x))
    return _apply("select", x >= 0.0, 1.0, small) * (1.0 / (small + 1.0))


def logaddexp(a: Value, b: Value) -> Value:
    return _apply("maximum", a, b) + _apply("log1p", _apply("decay", abs(gap(a, b))))


def as_value(operand: Any) -> Value:
    return operand if type(operand) is Value else constant(operand)
