"""The special functions that are operations of the IR, with their derivatives.

The common ones are written out, so that they vectorise. The rest call SciPy's own C functions.
"""

import math
from collections.abc import Callable
from importlib import import_module

import numpy as np

from cobnut.compiler.backend.elementary import polynomial, unless
from cobnut.compiler.ir import traits
from cobnut.compiler.ir.builder import current
from cobnut.compiler.ir.emit import branch, select
from cobnut.compiler.ir.nodes import Value, ValueLike
from cobnut.compiler.ir.primitives import REAL, Partial, Primitive
from cobnut.library.complexes.faddeeva import voigt_slopes
from cobnut.library.numpy.elementwise import is_finite, is_nan, real
from cobnut.library.scipy import gaussian

ROOT_TWO, TWO_BY_ROOT_PI, _LOG_ROOT_TAU = math.sqrt(2), 2 / math.sqrt(math.pi), 0.5 * math.log(math.tau)
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)  # B2, B4, ...
_SHIFT = 8.0  # from here on the asymptotic series are exact to rounding


def apply(name: str, *operands: ValueLike) -> Value:
    """One of the primitives of this module, or of the compiler."""
    return current().apply(_PRIMITIVES.get(name, name), *operands)


def exp(x: ValueLike) -> Value:
    return apply("exp", x)


def log(x: ValueLike) -> Value:
    return apply("log", x)


def _stirling_remainder(x: Value) -> Value:
    inverse = 1 / x
    coefficients = [b / ((2 * k + 2) * (2 * k + 1)) for k, b in enumerate(BERNOULLI)]
    return inverse * polynomial(inverse * inverse, coefficients)


def _gammaln_in_lanes(x: Value) -> Value:
    small, pair = x < _SHIFT, x * (x + 7)
    rising = select(small, pair * (pair + 6) * ((pair + 10) * (pair + 12)), 1.0)  # x (x + 1) ... (x + 7)
    z = select(small, x + _SHIFT, x)
    series = (z - 0.5) * log(z) - z + _LOG_ROOT_TAU + _stirling_remainder(z)
    exact = select(apply("eq", x, 1.0) | apply("eq", x, 2.0), 0.0, series - log(rising))
    return unless(~((x > 0.0) & (x < 1e300)), _PRIMITIVES["gammaln"], [x], exact)


def digamma(argument: Value) -> Value:
    negative = argument < 0
    x = select(negative, 1.0 - argument, real(argument))
    small, pair = x < _SHIFT, x * (x + 7)
    low, high = pair * (pair + 6), (pair + 10) * (pair + 12)
    # 1/x + ... + 1/(x + 7)
    reciprocals = (2 * x + 7) * ((2 * pair + 6) * high + (2 * pair + 22) * low) / (low * high)
    z = select(small, x + _SHIFT, x)
    inverse = 1 / z
    tail = polynomial(inverse * inverse, [b / (2 * k + 2) for k, b in enumerate(BERNOULLI)])
    value = log(z) - inverse * (0.5 + inverse * tail) - select(small, reciprocals, 0.0)
    return branch(negative, lambda: [value - math.pi * cot_pi(argument)], lambda: [value])[0]


def cot_pi(x: Value) -> Value:
    """NaN at the poles, which have no sign."""
    fraction = x - apply("rint", x)
    return select(apply("eq", fraction, 0), math.nan, 1 / apply("tan", math.pi * fraction))


def gammaln(x: ValueLike) -> Value:
    return apply("gammaln", x)


def betaln(a: Value, b: Value) -> Value:
    """With a large argument, the big terms of Stirling's series are cancelled by hand."""
    first = a < b
    small, large = real(select(first, a, b)), real(select(first, b, a))

    def lopsided() -> list[Value]:
        rest = _stirling_remainder(large) - _stirling_remainder(large + small)
        ratio = (0.5 - large) * apply("log1p", small / large) - small * log(large + small) + small + rest
        return [select(large < math.inf, gammaln(small) + ratio, small * -math.inf)]

    def plainly() -> list[Value]:
        return [gammaln(a) + gammaln(b) - gammaln(a + b)]

    return branch((large > 1e4) & (small > -0.5 * large) & (small < math.inf), lopsided, plainly)[0]


def _density(x: Value) -> Value:
    return exp(-0.5 * (x * x) - _LOG_ROOT_TAU)


def _by_differences(
    name: str, position: int = 0, arity: int = 2, is_shape: bool = True, has_poles: bool = False
) -> Partial:
    """For a distribution's shape or a Bessel function's order, whose derivatives have no closed form."""

    def slope(*operands: Value) -> Value:
        at = operands[position]
        step = 2.0**-10 * (apply("minimum", at, apply("sqrt", at)) if is_shape else 1.0)
        if has_poles:  # at zero and the negative integers
            step = step * apply("minimum", select(at > 0, at, abs(at - apply("rint", at))), 1.0)

        def across(k: int) -> Value:
            ends = [
                [*operands[:position], at + sign * k * step, *operands[position + 1 :]] for sign in (1, -1)
            ]
            return apply(name, *ends[0]) - apply(name, *ends[1])

        return (45 * across(1) - 9 * across(2) + across(3)) / (60 * step)

    by_arity: list[Partial] = [
        lambda a, b: slope(a, b),
        lambda a, b, c: slope(a, b, c),
        lambda a, b, c, d: slope(a, b, c, d),
    ]
    return by_arity[arity - 2]


def _by_parameters(name: str, arity: int) -> list[Partial]:
    """Of a hypergeometric function, whose last parameter is in the denominator."""
    return [_by_differences(name, k, arity, False, k == arity - 2) for k in range(arity - 1)]


def _voigt_slope(position: int) -> Partial:
    return lambda a, b, c, y: voigt_slopes(a, b, c, y)[position]


def _root_of_ellipse(angle: Value, m: Value) -> Value:
    return apply("sqrt", 1 - m * apply("sin", angle) ** 2)


def _by_modulus(angle: Value, m: Value, is_first_kind: bool) -> Value:
    """Of an incomplete elliptic integral. The formulas cancel where m is zero."""
    first, second, double = (
        apply("ellipkinc", angle, m),
        apply("ellipeinc", angle, m),
        apply("sin", 2 * angle),
    )
    slope, at_zero = (second - first) / (2 * m), (double / 2 - angle) / 4
    if is_first_kind:
        slope, at_zero = (
            slope + (second - double / (2 * _root_of_ellipse(angle, m))) / (2 * (1 - m)),
            -at_zero,
        )
    return select(abs(m) < 1e-8, at_zero, slope)


def _ellipkm1_slope(a: Value, y: Value) -> Value:
    near_one = -math.pi / 8 * apply("hyp2f1", 1.5, 1.5, 2.0, 1 - a)
    return select(a < 0.5, (a * y - apply("ellipe", 1 - a)) / (2 * a * (1 - a)), near_one)


def _by_both_shapes(name: str) -> tuple[Partial, Partial]:
    return _by_differences(name, 0, 3), _by_differences(name, 1, 3)


def _gamma_density(a: Value, x: Value) -> Value:
    return select(x < math.inf, exp(xlogy(a - 1, x) - x - gammaln(a)), 0.0)


def _beta_density(a: Value, b: Value, x: Value) -> Value:
    return exp(xlogy(a - 1, x) + xlog1py(b - 1, -x) - betaln(a, b))


def _times_log(x: Value, y: Value, logarithm: Value) -> Value:
    """Zero where x is zero and y is not NaN. The gate is inside, so that the slope by x survives."""
    return x * select(apply("eq", x, 0) & ~is_nan(y) & ~(abs(logarithm) < math.inf), 0.0, logarithm)


def xlogy(x: Value, y: Value) -> Value:
    return _times_log(x, y, log(y))


def xlog1py(x: Value, y: Value) -> Value:
    return _times_log(x, y, apply("log1p", y))


def _erfcx_slope(a: Value, y: Value) -> Value:
    inverse = 1 / (a * a)  # far out, the two terms of the formula cancel
    series = -0.5 * TWO_BY_ROOT_PI * inverse * polynomial(inverse, [1, -1.5, 3.75, -13.125, 59.0625])
    return select(a > 50, series, 2 * a * y - TWO_BY_ROOT_PI)


def _rgamma_slope(a: Value, y: Value) -> Value:
    at_a_zero = apply("cos", math.pi * a) * apply("gamma", 1 - a)
    return select(apply("eq", y, 0) & (a <= 0), at_a_zero, -y * digamma(a))


def _mills(x: Value) -> Value:
    """The normal density over its cdf."""
    return 0.5 * TWO_BY_ROOT_PI * ROOT_TWO / apply("erfcx", -x / ROOT_TWO)


def _bessel_slope(name: str, lower: int, upper: int) -> Partial:
    return lambda a, b: 0.5 * (lower * apply(name, a - 1, b) + upper * apply(name, a + 1, b))


def _over(x: Value, y: Value, at_zero: float) -> Value:
    return select(apply("eq", y, 0), at_zero, x / y)


_C_NAMES = {"gammaln": "lgamma", "gamma": "tgamma", "erf": "erf", "erfc": "erfc"}
_OF_DOUBLES = "__pyx_fuse_1"  # Cython's prefix for the real version of a function that also has a complex one
_FUSED = {
    "erfcx", "log_ndtr", "exp1", "expi", "rgamma", "wrightomega", "dawsn", "iv", "ive", "kv", "kve", "jv",
    "yv", "spence", "hyp2f1", "hyp1f1", "hyp0f1",
}  # fmt: skip

# Functions with code of their own, each with its partial derivatives.
PARTIALS: dict[str, tuple[Partial, ...]] = {
    "gammaln": (lambda a: digamma(a),),
    "gamma": (lambda a, y: y * digamma(a),),
    "rgamma": (_rgamma_slope,),
    "beta": (
        lambda a, b, y: y * (digamma(a) - digamma(a + b)),
        lambda a, b, y: y * (digamma(b) - digamma(a + b)),
    ),
    "poch": (lambda a, b, y: y * (digamma(a + b) - digamma(a)), lambda a, b, y: y * digamma(a + b)),
    "binom": (
        lambda a, b, y: y * (digamma(a + 1) - digamma(a - b + 1)),
        lambda a, b, y: y * (digamma(a - b + 1) - digamma(b + 1)),
    ),
    "erf": (lambda a: TWO_BY_ROOT_PI * exp(-(a * a)),),
    "erfc": (lambda a: -TWO_BY_ROOT_PI * exp(-(a * a)),),
    "erfcx": (_erfcx_slope,),
    "log_ndtr": (lambda a: _mills(a),),
    "ndtri": (lambda y: 1 / _density(y),),
    "ndtri_exp": (lambda y: 1 / _mills(y),),
    "erfcinv": (lambda y: exp(y * y) / -TWO_BY_ROOT_PI,),
    "gammainc": (_by_differences("gammainc"), lambda a, b: _gamma_density(a, b)),
    "gammaincc": (_by_differences("gammaincc"), lambda a, b: -_gamma_density(a, b)),
    "gammaincinv": (_by_differences("gammaincinv"), lambda a, y: 1 / _gamma_density(a, y)),
    "gammainccinv": (_by_differences("gammainccinv"), lambda a, y: -1 / _gamma_density(a, y)),
    "betainc": (*_by_both_shapes("betainc"), lambda a, b, c: _beta_density(a, b, c)),
    "betaincc": (*_by_both_shapes("betaincc"), lambda a, b, c: -_beta_density(a, b, c)),
    "betaincinv": (*_by_both_shapes("betaincinv"), lambda a, b, y: 1 / _beta_density(a, b, y)),
    "betainccinv": (*_by_both_shapes("betainccinv"), lambda a, b, y: -1 / _beta_density(a, b, y)),
    "owens_t": (
        lambda a, b: -0.5 * _density(a) * apply("erf", a * b / ROOT_TWO),
        lambda a, b: exp(-0.5 * a * a * (1 + b * b)) / (math.tau * (1 + b * b)),
    ),
    "i0e": (lambda a, y: apply("i1e", a) - apply("copysign", 1.0, a) * y,),
    "i1e": (lambda a, y: apply("i0e", a) - _over(y, a, 0.5) - apply("copysign", 1.0, a) * y,),
    "k0e": (lambda a, y: y - apply("k1e", a),),
    "k1e": (lambda a, y: y - apply("k0e", a) - y / a,),
    "j0": (lambda a: -apply("j1", a),),
    "j1": (lambda a, y: apply("j0", a) - _over(y, a, 0.5),),
    "iv": (_by_differences("iv", is_shape=False), _bessel_slope("iv", 1, 1)),
    "kv": (_by_differences("kv", is_shape=False), _bessel_slope("kv", -1, -1)),
    "jv": (_by_differences("jv", is_shape=False), _bessel_slope("jv", 1, -1)),
    "ive": (
        _by_differences("ive", is_shape=False),
        lambda a, b, y: (
            0.5 * (apply("ive", a - 1, b) + apply("ive", a + 1, b)) - apply("copysign", 1.0, b) * y
        ),
    ),
    "kve": (
        _by_differences("kve", is_shape=False),
        lambda a, b, y: y - 0.5 * (apply("kve", a - 1, b) + apply("kve", a + 1, b)),
    ),
    "exp1": (lambda a: -exp(-a) / a,),
    "expi": (lambda a: exp(a) / a,),
    "dawsn": (lambda a, y: 1 - 2 * a * y,),
    "wrightomega": (lambda y: y / (1 + y),),
    "y0": (lambda a: -apply("y1", a),),
    "y1": (lambda a, y: apply("y0", a) - y / a,),
    "yv": (_by_differences("yv", is_shape=False), _bessel_slope("yv", 1, -1)),
    "spence": (lambda a: select(apply("eq", a, 1.0), -1.0, log(a) / (1 - a)),),
    "gammasgn": (None,),
    "voigt_profile": (_voigt_slope(0), _voigt_slope(1), _voigt_slope(2)),
    "hyp2f1": (
        *_by_parameters("hyp2f1", 4),
        lambda a, b, c, d: apply("scale", a * b / c, apply("hyp2f1", a + 1, b + 1, c + 1, d)),
    ),
    "hyp1f1": (*_by_parameters("hyp1f1", 3), lambda a, b, c: a / b * apply("hyp1f1", a + 1, b + 1, c)),
    "hyp0f1": (*_by_parameters("hyp0f1", 2), lambda a, b: apply("hyp0f1", a + 1, b) / a),
    "ellipk": (lambda a, y: -_ellipkm1_slope(1 - a, y),),
    "ellipkm1": (_ellipkm1_slope,),
    "ellipe": (lambda a: -math.pi / 8 * apply("hyp2f1", 0.5, 1.5, 2.0, a),),
    "ellipkinc": (lambda a, b: 1 / _root_of_ellipse(a, b), lambda a, b: _by_modulus(a, b, True)),
    "ellipeinc": (lambda a, b: _root_of_ellipse(a, b), lambda a, b: _by_modulus(a, b, False)),
}


def _scipy(name: str) -> Callable[..., object]:
    return lambda *arrays: getattr(import_module("scipy.special"), name)(*arrays)


def _math_gammaln(x: np.ndarray) -> object:
    """Few distinct counts are the usual data, and for those SciPy need not be imported."""
    values, positions = np.unique(x, return_inverse=True)
    if len(values) > 5000 or not ((values > 0) & (values < 1e300)).all():
        return _scipy("gammaln")(x)
    return np.array([math.lgamma(value) for value in values.tolist()])[positions].reshape(np.shape(x))


def _symbol(name: str) -> str:
    prefix = "__pyx_fuse_0" if name.startswith("betainc") else _OF_DOUBLES if name in _FUSED else ""
    return _C_NAMES.get(name, f"scipy.special.cython_special:{prefix}{name}")


_STEEP = {"iv", "ive", "jv", *(name for name in PARTIALS if name.startswith(("gammainc", "betainc")))}
_TRAITS = {"gamma": [traits.OVERFLOWS], **{name: [traits.STEEP] for name in _STEEP}}
_POLES = dict.fromkeys(("y0", "y1", "ellipk", "ellipkm1"), 0) | {"yv": 1, "hyp2f1": 3}
_POLES |= dict.fromkeys(
    ("gammaln", "gamma", "ndtri", "ndtri_exp", "erfcinv", "exp1", "expi", "k0e", "k1e"), 0
)
_IN_LANES: dict[str, Callable[[Value], Value]] = {
    **gaussian.IN_LANES,
    "gammaln": _gammaln_in_lanes,
    "log_ndtr": lambda x: unless(~is_finite(x), _PRIMITIVES["log_ndtr"], [x], gaussian.finite_log_ndtr(x)),
}


def _new_primitive(name: str) -> Primitive:
    return _SpecialFunction(
        name,
        REAL,
        _math_gammaln if name == "gammaln" else _scipy(name),
        *PARTIALS[name],
        cost=60,
        symbol=_symbol(name),
        in_lanes=_IN_LANES.get(name),
        pole=_POLES.get(name),
        more_traits=_TRAITS.get(name, ()),
    )


class _SpecialFunction(Primitive):
    def __reduce__(self) -> tuple[Callable[[str], Primitive], tuple[str]]:
        return _primitive_named, (self.name,)


_PRIMITIVES: dict[str, Primitive] = {name: _new_primitive(name) for name in PARTIALS}


def _primitive_named(name: str) -> Primitive:
    return _PRIMITIVES[name]
