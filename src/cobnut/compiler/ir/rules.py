"""Local rewrites, tried on every scalar operation as it is built.

A rule gives the replacement, or None where it does not apply. Apart from the stable forms, which
only remove overflow and cancellation, no rule changes where a result is NaN or infinite. The sign of a
zero is not kept through `x + 0` and `0 - x`.
"""

import itertools
import math
from collections.abc import Callable

from cobnut.compiler.ir import integers, traits
from cobnut.compiler.ir.emit import apply, select
from cobnut.compiler.ir.nodes import BOOL, FLOAT, INT, Value, active, identity
from cobnut.compiler.ir.primitives import (
    ADD,
    DIV,
    EXP,
    EXPIT,
    MUL,
    NEG,
    NOT,
    POW,
    SQRT,
    STOP_GRADIENT,
    Apply,
    Primitive,
    gap,
)

Replacement = Value | float | None
Rule = Callable[..., Replacement]
RULES: dict[str, list[Rule]] = {}


def _rule(*names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        for name in names:
            RULES.setdefault(name, []).append(function)
        return function

    return register


def _inner(value: Value, kind: Primitive) -> Value | None:
    operands = value.made_by(kind)
    return operands[0] if operands else None


# Identities. The builder puts the constant operand of a commutative operation last.


@_rule("add")
def _add(a: Value, b: Value) -> Replacement:
    if b.constant == 0:
        return a
    if negated := _inner(b, NEG):
        return a - negated
    return b - negated if (negated := _inner(a, NEG)) else None


@_rule("sub")
def _subtract(a: Value, b: Value) -> Replacement:
    if b.constant == 0:
        return a
    if a.constant == 0:
        return -b
    return a + negated if (negated := _inner(b, NEG)) else None


@_rule("mul")
def _multiply(a: Value, b: Value) -> Replacement:
    if b.constant in (1, -1):
        return a if b.constant == 1 else -a
    if b.constant is None:
        return None
    if negated := _inner(a, NEG):
        return negated * -b
    inner = a.made_by(MUL)
    if inner and inner[1].constant is not None and abs(inner[1].constant * b.constant) == 1:
        return inner[0] * (inner[1] * b) if _is_power_of_two(b.constant) else None
    return None


def _is_power_of_two(number: float) -> bool:
    return abs(math.frexp(number)[0]) == 0.5 and 1e-300 < abs(number) < 1e300


@_rule("div")
def _divide_exactly(a: Value, b: Value) -> Replacement:
    return a * (1 / b.constant) if b.constant is not None and _is_power_of_two(b.constant) else None


@_rule("scale")
def _scale(a: Value, b: Value) -> Replacement:
    if a.constant == 0:
        return 0.0
    finite = b.constant is not None and math.isfinite(b.constant)
    return a * b if finite or a.constant is not None else None


@_rule("neg")
def _negate(a: Value) -> Replacement:
    return _inner(a, NEG)


@_rule("abs")
def _absolute(a: Value) -> Replacement:
    if a.type == INT and a.low >= 0:
        return a
    return abs(negated) if (negated := _inner(a, NEG)) else None


@_rule("not")
def _invert(a: Value) -> Replacement:
    return _inner(a, NOT)


@_rule("and")
def _both(a: Value, b: Value) -> Replacement:
    if a.type == BOOL and b.constant is not None:
        return a if b.constant else False
    return a if a is b else None


@_rule("or")
def _either(a: Value, b: Value) -> Replacement:
    if a.type == BOOL and b.constant is not None:
        return True if b.constant else a
    return a if a is b else None


@_rule("select")
def _select(condition: Value, a: Value, b: Value) -> Replacement:
    if condition.constant is not None:
        return a if condition.constant else b
    if identity(a) == identity(b):
        return a
    if inverted := _inner(condition, NOT):
        return select(inverted, b, a)
    if a.type == BOOL and b.constant is not None:
        return ~condition | a if b.constant else condition & a
    if a.type == BOOL and a.constant is not None:
        return condition | b if a.constant else ~condition & b
    return None


@_rule("select")
def _choose_first(condition: Value, a: Value, b: Value) -> Replacement:
    """One costly function of a choice, in place of a choice between two."""
    if (
        not isinstance(a.op, Apply)
        or not b.op
        or a.op.kind is not b.op.kind
        or not a.op.has(traits.CHOSEN_FIRST)
    ):
        return None
    return apply(a.op.kind, select(condition, a.op.operands[0], b.op.operands[0]))


@_rule("pow")
def _power(base: Value, exponent: Value) -> Replacement:
    power = exponent.constant
    if power == 0.5:
        return apply("sqrt", base)
    if power is None or power % 1 != 0 or abs(power) > 16:
        return None
    if power <= 0:
        return 1.0 / base**-exponent if power else 1.0
    if power == 1:
        return base
    root = base ** int(power // 2)
    return root * root * base if power % 2 else root * root


@_rule("stop_gradient")
def _stop_once(a: Value) -> Replacement:
    return a if a.made_by(STOP_GRADIENT) else None


# Integers.


def _comparison(margin: int) -> Rule:
    def decide(a: Value, b: Value) -> Replacement:
        if a.type != INT:
            return None
        if integers.surely_at_most(a, b, margin):
            return True
        return False if integers.surely_at_most(b, a, 1 - margin) else None

    return decide


def _equality(equal: bool) -> Rule:
    def decide(a: Value, b: Value) -> Replacement:
        if a.type == INT and (a is b or a.high < b.low or b.high < a.low):
            return (a is b) == equal
        return None

    return decide


def _extreme(largest: bool) -> Rule:
    def decide(a: Value, b: Value) -> Replacement:
        if a.type == FLOAT:
            return a if b.constant == (-math.inf if largest else math.inf) else None
        for small, large in (a, b), (b, a):
            if integers.surely_at_most(small, large):
                return large if largest else small
        return None

    return decide


def _division(quotient: bool) -> Rule:
    def split(a: Value, b: Value) -> Replacement:
        """Undo a flattened index: (i * n + j) // n is i and (i * n + j) % n is j."""
        n = b.integer if a.type == INT else None
        if n in (1, -1):  # as in the length of most ranges
            return a * n if quotient else 0
        if n is None or n <= 0 or not integers.is_exact(a):
            return None
        terms, offset = integers.affine(a)
        whole = {atom: c // n for atom, c in terms.items() if c % n == 0}
        rest = {atom: c for atom, c in terms.items() if atom not in whole}, offset % n
        if integers.least(rest) < 0 or integers.least(integers.combine(({}, n), rest, -1)) < 1:
            return None
        return active.builder.from_affine((whole, offset // n) if quotient else rest)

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
    parts = value.made_by(POW)
    if (
        parts
        and parts[0].constant is not None
        and 0 < parts[0].constant < math.inf
        and parts[0].constant != 1
    ):
        return parts[1] * math.log(parts[0].constant)
    return _inner(value, EXP)


def _exponent_of_one_plus(value: Value) -> Value | None:
    """x, if the value is 1 + exp(x)."""
    terms = value.made_by(ADD)
    return exponent_of(terms[0]) if terms and terms[1].constant == 1 else None


@_rule("logaddexp")
def _softplus(a: Value, b: Value) -> Replacement:
    return apply("softplus", b if a.constant == 0 else a) if 0 in (a.constant, b.constant) else None


@_rule("log")
def _log(a: Value) -> Replacement:
    if x := exponent_of(a):
        return x
    if x := _inner(a, EXPIT):
        return -apply("softplus", -x)
    if x := _exponent_of_one_plus(a):
        return apply("softplus", x)
    if x := _inner(a, SQRT):
        return 0.5 * apply("log", x)
    if (parts := a.made_by(DIV)) and (x := exponent_of(parts[1])):
        return apply("log", parts[0]) - x
    for factor, other in itertools.permutations(a.made_by(MUL) or (), 2):
        if x := exponent_of(factor):
            return apply("log", other) + x
        if (parts := factor.made_by(DIV)) and parts[0].constant == 1 and (x := exponent_of(parts[1])):
            return apply("log", other) - x
    terms = a.made_by(ADD)
    if terms and (x := exponent_of(terms[0])) and (y := exponent_of(terms[1])):
        return apply("logaddexp", x, y)
    return None


@_rule("log1p")
def _log1p(a: Value) -> Replacement:
    if x := exponent_of(a):
        return apply("softplus", x)
    negated = _inner(a, NEG)
    return -apply("softplus", x) if negated and (x := _inner(negated, EXPIT)) else None


@_rule("div")
def _logistic(a: Value, b: Value) -> Replacement:
    x = _exponent_of_one_plus(b)
    if x is None:
        return None
    return apply("expit", x) if exponent_of(a) is x else a * apply("expit", -x)


@_rule("sub")
def _complement(a: Value, b: Value) -> Replacement:
    if a.constant == 1 and (x := _inner(b, EXPIT)):
        return apply("expit", -x)
    return None


# The stable forms written out, around the one exponential that cannot overflow.


def softplus(x: Value) -> Value:
    return select(x > 0.0, x, 0.0) + apply("log1p", apply("decay", abs(x)))


def expit(x: Value) -> Value:
    small = apply("decay", abs(x))
    return select(x >= 0.0, 1.0, small) * (1.0 / (small + 1.0))


def logaddexp(a: Value, b: Value) -> Value:
    return apply("maximum", a, b) + apply("log1p", apply("decay", abs(gap(a, b))))
