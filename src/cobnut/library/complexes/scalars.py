"""Arithmetic and the elementary functions of one complex number.

The sign of a zero chooses the side of a branch cut, as in `sqrt(1 - z**2)` for a real z. So the arithmetic
is made of operations that no pass may rearrange, in the order in which NumPy does them. Where a formula
needs |x|, it takes x times a constant sign, which keeps its derivative right on the axes.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from cobnut.compiler.ir.emit import apply, fold, select, without_gradient
from cobnut.compiler.ir.nodes import Value, ValueLike, constant

_MULTIPLIED = 100  # NumPy and Python take smaller whole powers by multiplying


class Pair(NamedTuple):
    real: Value
    imag: Value


def number(real: float, imag: float = 0.0) -> Pair:
    return Pair(constant(float(real)), constant(float(imag)))


ONE = number(1)


def plus(a: ValueLike, b: ValueLike) -> Value:
    return apply("strict_add", a, b)


def minus(a: ValueLike, b: ValueLike) -> Value:
    return apply("strict_sub", a, b)


def _times(a: ValueLike, b: ValueLike) -> Value:
    return apply("strict_mul", a, b)


def _negated(x: Value) -> Value:
    return _times(x, -1.0)


def _sign(x: Value) -> Value:
    return apply("copysign", 1.0, without_gradient(x))


def is_zero(z: Pair) -> Value:
    return apply("eq", z.real, 0.0) & apply("eq", z.imag, 0.0)


def choose(condition: Value, z: Pair, w: Pair) -> Pair:
    return Pair(select(condition, z.real, w.real), select(condition, z.imag, w.imag))


def add(z: Pair, w: Pair) -> Pair:
    return Pair(plus(z.real, w.real), plus(z.imag, w.imag))


def subtract(z: Pair, w: Pair) -> Pair:
    return Pair(minus(z.real, w.real), minus(z.imag, w.imag))


def multiply(z: Pair, w: Pair) -> Pair:
    (a, b), (c, d) = z, w
    return Pair(minus(_times(a, c), _times(b, d)), plus(_times(a, d), _times(b, c)))


def divide(z: Pair, w: Pair) -> Pair:
    """Smith's method, which squares nothing."""
    (a, b), (c, d) = z, w
    is_wide = abs(c) >= abs(d)
    larger, smaller = select(is_wide, c, d), select(is_wide, d, c)
    ratio = smaller / larger
    scale, by_a, by_b = 1 / plus(larger, _times(smaller, ratio)), _times(a, ratio), _times(b, ratio)
    turned = choose(is_wide, Pair(plus(a, by_b), minus(b, by_a)), Pair(plus(by_a, b), minus(by_b, a)))
    return scaled(turned, scale)


def scaled(z: Pair, factor: ValueLike) -> Pair:
    return Pair(_times(z.real, factor), _times(z.imag, factor))


def negative(z: Pair) -> Pair:
    return scaled(z, -1.0)


def conjugate(z: Pair) -> Pair:
    return Pair(z.real, _negated(z.imag))


def absolute(z: Pair) -> Value:
    return apply("hypot", *z)


def angle(z: Pair) -> Value:
    """Scaled, since the derivative squares the parts."""
    size = without_gradient(apply("maximum", abs(z.real), abs(z.imag)))
    x, y = scaled(z, select(size < 1e-100, 2.0**500, select(size > 1e100, 2.0**-500, 1.0)))
    return apply("atan2", y, x)


def _turned(function: Callable[[Pair], Pair]) -> Callable[[Pair], Pair]:
    """-i f(iz), which makes a circular function of a hyperbolic one, and the other way."""

    def turned(z: Pair) -> Pair:
        w = function(Pair(_negated(z.imag), z.real))
        return Pair(w.imag, _negated(w.real))

    return turned


def polar(radius: Value, phase: Value) -> Pair:
    return Pair(_times(apply("cos", phase), radius), apply("scale", apply("sin", phase), radius))


def exp(z: Pair) -> Pair:
    return polar(apply("exp", z.real), z.imag)


def expm1(z: Pair) -> Pair:
    x, y = z
    return Pair(apply("expm1", x) * apply("cos", y) - 2 * apply("sin", y / 2) ** 2, exp(z).imag)


def log(z: Pair) -> Pair:
    return Pair(apply("log", absolute(z)), angle(z))


def sqrt(z: Pair) -> Pair:
    x, y = z
    larger = apply("sqrt", 0.5 * x * _sign(x) + 0.5 * absolute(z))
    smaller, side = y / (2 * larger), _sign(y)
    root = choose(_sign(x) > 0, Pair(larger, smaller), Pair(_times(smaller, side), _times(larger, side)))
    return choose(is_zero(z), Pair(constant(0.0), without_gradient(y)), root)


def sinh(z: Pair) -> Pair:
    x, y = z
    return Pair(_times(apply("sinh", x), apply("cos", y)), apply("scale", apply("sin", y), apply("cosh", x)))


def cosh(z: Pair) -> Pair:
    x, y = z
    return Pair(_times(apply("cosh", x), apply("cos", y)), _times(apply("sinh", x), apply("sin", y)))


def tanh(z: Pair) -> Pair:
    """In powers of exp(-2|x|), so that a thick layer does not overflow."""
    x, y = z
    exponent, cosine = _times(x, -2 * _sign(x)), apply("cos", y)
    small, short = apply("exp", exponent), _negated(apply("expm1", exponent))
    below = short * short + 4 * small * cosine * cosine
    real, imag = _times(_times(short, _sign(x)), 1 + small), _times(apply("sin", y), 4 * small * cosine)
    return Pair(real / below, imag / below)


def _roots_beside_one(z: Pair) -> tuple[Pair, Pair]:
    """Kahan's formulas for the inverse functions start from these, whose cuts are theirs."""
    return sqrt(Pair(minus(1.0, z.real), _negated(z.imag))), sqrt(Pair(plus(1.0, z.real), z.imag))


def arcsin(z: Pair) -> Pair:
    below, above = _roots_beside_one(z)
    real = apply("atan2", z.real, multiply(below, above).real)
    return Pair(real, apply("asinh", multiply(conjugate(below), above).imag))


def arccos(z: Pair) -> Pair:
    below, above = _roots_beside_one(z)
    imag = apply("asinh", multiply(conjugate(above), below).imag)
    return Pair(2 * apply("atan2", below.real, above.real), imag)


def arccosh(z: Pair) -> Pair:
    below, above = (sqrt(Pair(plus(z.real, shift), z.imag)) for shift in (-1.0, 1.0))
    real = apply("asinh", multiply(conjugate(below), above).real)
    return Pair(real, _times(apply("atan2", below.imag, above.real), 2.0))


def arctanh(z: Pair) -> Pair:
    side = _sign(z.real)
    x, y = _times(z.real, side), z.imag
    distance = apply("hypot", 1 - x, y)
    real = _times(apply("log1p", 4 * x / distance / distance), side / 4)
    return Pair(real, _times(apply("atan2", _times(y, 2.0), (1 - x) * (1 + x) - y * y), 0.5))


def _whole_power(z: Pair, n: int) -> Pair:
    if n <= 0:
        return divide(ONE, _whole_power(z, -n)) if n else ONE
    if n == 1:
        return z
    half = _whole_power(multiply(z, z), n // 2)
    return multiply(z, half) if n % 2 else half


def counted_power(z: Pair, n: Value) -> Pair:
    """For an integer that is known only at run time."""

    def step(bit: Value, *carried: Value) -> list[Value]:
        so_far, square = Pair(*carried[:2]), Pair(*carried[2:])
        remaining = apply("shift_right", abs(n), bit)
        following = choose(remaining > 1, multiply(square, square), square)
        return [*choose(remaining % 2 > 0, multiply(so_far, square), so_far), *following]

    product = Pair(*fold(select(abs(n) < 128, 7, 63), step, [*ONE, *z])[:2])
    return choose(n < 0, divide(ONE, product), product)


def power(z: Pair, w: Pair) -> Pair:
    n = w.real.constant if w.imag.constant == 0 else None
    if n is not None and abs(n) < _MULTIPLIED and n == int(n):
        return _whole_power(z, int(n))
    at_zero = select(is_zero(w), 1.0, select(w.real > 0, 0.0, math.nan))
    return choose(is_zero(z), Pair(at_zero, constant(0.0)), exp(multiply(w, log(z))))


def _is_any(test: Callable[[Value], Value]) -> Callable[[Pair], Value]:
    return lambda z: test(z.real) | test(z.imag)


def equal(z: Pair, w: Pair) -> Value:
    return apply("eq", z.real, w.real) & apply("eq", z.imag, w.imag)


is_infinite = _is_any(lambda x: apply("eq", abs(x), math.inf))

# By NumPy's names.
FUNCTIONS: dict[str, Callable[..., Pair | Value]] = {
    **{f.__name__: f for f in (add, subtract, multiply, divide, power, equal)},
    **{f.__name__: f for f in (negative, conjugate, absolute, exp, expm1, log, sqrt)},
    **{f.__name__: f for f in (sinh, cosh, tanh, arcsin, arccos, arccosh, arctanh)},
    "float_power": power,
    "not_equal": lambda z, w: ~equal(z, w),
    "positive": lambda z: z,
    "square": lambda z: multiply(z, z),
    "reciprocal": lambda z: divide(ONE, z),
    "sign": lambda z: choose(is_zero(z), number(0), scaled(z, 1 / absolute(z))),
    "exp2": lambda z: exp(scaled(z, math.log(2))),
    "log2": lambda z: scaled(log(z), 1 / math.log(2)),
    "log10": lambda z: scaled(log(z), 1 / math.log(10)),
    "log1p": lambda z: log(Pair(plus(z.real, 1.0), z.imag)),
    "sin": _turned(sinh),
    "cos": lambda z: cosh(Pair(_negated(z.imag), z.real)),
    "tan": _turned(tanh),
    "arcsinh": _turned(arcsin),
    "arctan": _turned(arctanh),
    "isnan": _is_any(lambda x: apply("ne", x, x)),
    "isinf": is_infinite,
    "isfinite": lambda z: (abs(z.real) < math.inf) & (abs(z.imag) < math.inf),
}
