"""Functions written out as arithmetic, so that they run in vector lanes.

They are accurate to a few units in the last place, and right at zero, infinity and NaN. Outside
vectorised loops the C library is as fast, so it is called instead. The polynomials are Chebyshev fits.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache

from cobnut.compiler.ir.builder import Builder, current
from cobnut.compiler.ir.emit import apply, select
from cobnut.compiler.ir.nodes import BOOL, FLOAT, INT, Block, Value, constant
from cobnut.compiler.ir.operations import AnyLane, If
from cobnut.compiler.ir.primitives import POW, PRIMITIVES, SUB, Primitive
from cobnut.compiler.ir.rules import expit, logaddexp, softplus

Form = Callable[..., Value | list[Value]]

_ROUNDER = 1.5 * 2.0**52  # adding it rounds to an integer, which then stands in the low bits
_ROUNDER_BITS = 0x4338000000000000
_LN2 = 0.6931471803691238, 1.9082149292705877e-10
_PI = 3.1415926534682512, 1.21542009963449e-10, 1.6667485837041758e-19
_EXPM1 = (
    0.5000000000000001, 0.16666666666666669, 0.041666666666623824, 0.008333333333330039,
    0.0013888888917367081, 0.00019841269863171557, 2.4801521057868204e-05, 2.7557268276905696e-06,
    2.7620201591031547e-07, 2.5100472505694996e-08,
)  # fmt: skip
_ATANH = (
    0.666666666666667, 0.3999999999989889, 0.28571428626253836, 0.22222211089379496,
    0.1818289243253687, 0.15331611722055008, 0.14617807153417325,
)  # fmt: skip
_ATAN = (
    -0.3333333333333333, 0.1999999999999548, -0.14285714284657894, 0.11111111014561013,
    -0.09090904549884611, 0.07692182535116648, -0.06664502215671447, 0.058580687568615106,
    -0.05085030492810941, 0.03921955253255129, -0.019162068915902577,
)  # fmt: skip
_SINE = (
    -0.16666666666666666, 0.008333333333333316, -0.00019841269841254885, 2.7557319219139183e-06,
    -2.505210761393476e-08, 1.6058977114074673e-10, -7.643963965925357e-13, 2.731365867494017e-15,
)  # fmt: skip


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Even and odd powers form two chains, which the processor overlaps."""
    square = x * x
    halves: list[Value | float] = []
    for part in coefficients[::2], coefficients[1::2]:
        total: Value | float = part[-1]
        for coefficient in part[-2::-1]:
            total = total * square + coefficient
        halves.append(total)
    return halves[1] * x + halves[0]


def rarely(condition: Value, slow: Callable[[], Sequence[Value]], usual: Sequence[Value]) -> list[Value]:
    """`slow()` in all lanes if the condition holds in any, and otherwise `usual`."""
    builder = current()
    blocks = Block(builder.block), Block(builder.block)
    needed = builder.emit(AnyLane([condition])).add_result(BOOL)
    with builder.inside(blocks[0]):
        blocks[0].yields = list(slow())
    blocks[1].yields = list(usual)
    op = builder.emit(If(needed, blocks, is_rare=True))
    return [op.add_result(value.type) for value in usual]


def unless(unusual: Value, kind: Primitive, operands: Sequence[Value], usual: Value) -> Value:
    """Leave the unusual lanes to the C function."""

    def slow() -> list[Value]:
        return [select(unusual, current().pure(kind, operands, FLOAT, by_lane=True), usual)]

    return rarely(unusual, slow, [usual])[0]


def _power_of_two(biased_exponent: Value) -> Value:
    return apply("from_bits", apply("shift_left", biased_exponent, 52))


def _small_expm1(r: Value) -> Value:
    return r * r * polynomial(r, _EXPM1) + r


def _reduced_exp(x: Value) -> tuple[Value, Value]:
    """exp(x) as a number near one, and the bits of the power of two that goes with it, plus the rounder's."""
    shifted = x * (1 / math.log(2)) + _ROUNDER
    k = shifted - _ROUNDER
    return _small_expm1(k * -_LN2[1] + (k * -_LN2[0] + x)) + 1.0, apply("float_bits", shifted)


def _exp(x: Value) -> Value:
    x = select(x < -746.0, -746.0, x)
    near_one, bits = _reduced_exp(select(x > 710.0, 710.0, x))
    # Two factors of half the exponent each, so that overflow and gradual underflow come out right.
    doubly_biased = bits + (2046 - _ROUNDER_BITS)
    half = apply("shift_right", doubly_biased, 1)
    return near_one * _power_of_two(half) * _power_of_two(current().pure(SUB, [doubly_biased, half], INT))


def _decay(x: Value) -> Value:
    near_one, bits = _reduced_exp(-select(x > 746.0, 746.0, x))
    return near_one * _power_of_two(bits + (1023 + 64)) * 2.0**-64


def _expm1(x: Value) -> Value:
    return select(abs(x) < 0.3465, _small_expm1(x), _exp(x) - 1.0)


def _log_of_normal(x: Value) -> Value:
    """x = 2**k * (1 + f) with 1 + f between sqrt(1/2) and sqrt(2); log(1 + f) = 2 atanh(f / (2 + f))."""
    root_half = 0x3FE6A09E667F3BCD
    bits = apply("float_bits", x) + (0x3FF0000000000000 - root_half)
    k = apply("from_bits", apply("shift_right", bits, 52) | 0x4330000000000000) - (2.0**52 + 1023)
    f = apply("from_bits", (bits & (1 << 52) - 1) + root_half) - 1.0
    s = f / (f + 2.0)
    z = s * s
    return k * _LN2[0] + (k * _LN2[1] + s * (z * polynomial(z, _ATANH) - f) + f)


def _is_normal(x: Value) -> Value:
    return (x >= 2.0**-1022) & (x < math.inf)


def _log(x: Value) -> Value:
    def slow() -> list[Value]:
        subnormal = _log_of_normal(x * 2.0**54) - 54 * math.log(2)
        special = select(x > 1.0, x, select(x > 0.0, subnormal, select(x >= 0.0, -math.inf, math.nan)))
        return [select(_is_normal(x), usual, special)]

    usual = _log_of_normal(x)
    return rarely(~_is_normal(x), slow, [usual])[0]


def _log1p(x: Value) -> Value:
    rounded = x + 1.0
    return _log(rounded) + select(_is_normal(rounded), (x - (rounded - 1.0)) / rounded, 0.0)


def _log_to_base(name: str, base: float) -> Callable[[Value], Value]:
    def form(x: Value) -> Value:
        usual = _log_of_normal(x) * (1 / math.log(base))
        is_whole = abs(usual - ((usual + _ROUNDER) - _ROUNDER)) < 1e-12  # then it must be exactly so
        return unless(is_whole | ~_is_normal(x), PRIMITIVES[name], [x], usual)

    return form


def _pow(base: Value, exponent: Value) -> Value:
    power = exponent * _log_of_normal(base)
    # The error grows with the size of the power.
    return unless(~(_is_normal(base) & (abs(power) < 32.0)), POW, [base, exponent], _exp(power))


def _sine(name: str, quarter_turns: int) -> Callable[[Value], Value]:
    def form(x: Value) -> Value:
        shifted = (x * (1 / math.pi) + quarter_turns / 2) + _ROUNDER
        half_turns = (shifted - _ROUNDER) - quarter_turns / 2
        r = x
        for part in _PI:
            r = half_turns * -part + r
        sine = r * (r * r) * polynomial(r * r, _SINE) + r
        sine = select(sine > 1.0, 1.0, sine)  # a last digit too many would make NaN of `arccos`
        sine = select(sine < -1.0, -1.0, sine)
        sign = apply("shift_left", apply("float_bits", shifted), 63)
        return unless(
            ~(abs(x) < 1e5),
            PRIMITIVES[name],
            [x],
            apply("from_bits", apply("xor", apply("float_bits", sine), sign)),
        )

    return form


def _atan2(y: Value, x: Value) -> Value:
    steep = abs(y) > abs(x)
    small, large = select(steep, abs(x), abs(y)), select(steep, abs(y), abs(x))
    turned = small > large * math.tan(math.pi / 8)  # then measure from the diagonal
    t = select(turned, small - large, small) / select(turned, small + large, large)
    angle = t * (t * t) * polynomial(t * t, _ATAN) + t + select(turned, math.pi / 4, 0.0)
    angle = select(steep, math.pi / 2 - angle, angle)
    usual = apply("copysign", select(x < 0.0, math.pi - angle, angle), y)
    return unless(~((large > 0.0) & (abs(x) + abs(y) < 1e308)), PRIMITIVES["atan2"], [y, x], usual)


def _tanh(x: Value) -> Value:
    shortfall = _expm1(abs(x) * -2.0)
    return apply("copysign", shortfall / (shortfall + 2.0), x)


def _falls_short(rest: Value, divisor: Value) -> Value:
    """Whether C's remainder has the other sign than Python's."""
    return apply("ne", rest, 0.0) & apply("xor", rest < 0.0, divisor < 0.0)


def _mod(a: Value, b: Value) -> Value:
    rest = apply("fmod", a, b)
    return apply("copysign", select(_falls_short(rest, b), rest + b, rest), b)


def _floordiv(a: Value, b: Value) -> Value:
    rest = apply("fmod", a, b)
    return select(apply("eq", b, 0.0), a / b, apply("rint", (a - rest) / b) - _falls_short(rest, b))


def _log_sum_step(total: Value, product: Value, factor: Value) -> list[Value]:
    """Multiply while the product is far from the ends of the range; a negative or NaN factor is not."""
    grown = product * factor

    def flush() -> list[Value]:
        return [total + (apply("log", product) + apply("log", factor)), apply("to_float", 1)]

    return rarely(~((grown > 1e-300) & (grown < 1e300)), flush, [total, grown])


def _log1p_sum_step(total: Value, excess: Value, term: Value) -> list[Value]:
    """The same with the product's excess over one, which loses digits only as it nears -1."""
    grown = excess * (term + 1.0) + term

    def flush() -> list[Value]:
        return [total + (apply("log1p", excess) + apply("log1p", term)), constant(0.0)]

    return rarely(~((grown > 2.0**-8 - 1) & (grown < 1e300)), flush, [total, grown])


# Used in vectorised loops, in place of the C function.
_VECTOR_FORMS: dict[str, Form] = {
    "exp": _exp,
    "expm1": _expm1,
    "log": _log,
    "log1p": _log1p,
    "log2": _log_to_base("log2", 2),
    "log10": _log_to_base("log10", 10),
    "pow": _pow,
    "sin": _sine("sin", 0),
    "cos": _sine("cos", 1),
    "tanh": _tanh,
    "atan2": _atan2,
    "atan": lambda y: _atan2(y, constant(1.0)),
}
# Used everywhere: these have no C function.
COMPOSITES: dict[str, Form] = {
    "softplus": softplus,
    "expit": expit,
    "logaddexp": logaddexp,
    "decay": _decay,
    "mod": _mod,
    "floordiv": _floordiv,
    "add_log": lambda total, x: total + apply("log", x),
    "add_log1p": lambda total, x: total + apply("log1p", x),
    "add_log_step": _log_sum_step,
    "add_log1p_step": _log1p_sum_step,
}


def vector_form(kind: Primitive) -> Form | None:
    return kind.in_lanes or _VECTOR_FORMS.get(kind.name)


@cache
def traced(function: Form) -> Block:
    with Builder() as builder:
        results = function(*(builder.root.add_param(FLOAT) for _ in range(function.__code__.co_argcount)))
        builder.root.yields = results if isinstance(results, list) else [results]
    return builder.root
