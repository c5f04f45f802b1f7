"""`scipy.special`, and the special functions of `math`.

The common ones are written out, so that they vectorise. The rest call SciPy's own C functions.
"""

import math
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from cobnut.compiler.backend.elementary import polynomial, unless
from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.calling.calls import StandIn
from cobnut.compiler.frontend.registry import Overload, overload, register, substitute
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values.arrays import map_elements
from cobnut.compiler.ir import traits
from cobnut.compiler.ir.builder import current
from cobnut.compiler.ir.emit import branch, fold, require, select
from cobnut.compiler.ir.nodes import FLOAT, INT, Value, ValueLike
from cobnut.compiler.ir.primitives import REAL, Partial, Primitive
from cobnut.library.arguments import known
from cobnut.library.numpy.elementwise import OnScalars, is_finite, is_nan, mapped, real, register_math
from cobnut.library.scipy import gaussian

_ROOT_TWO, _TWO_BY_ROOT_PI, _LOG_ROOT_TAU = math.sqrt(2), 2 / math.sqrt(math.pi), 0.5 * math.log(math.tau)
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)  # B2, B4, ...
_SHIFT = 8.0  # from here on the asymptotic series are exact to rounding


def apply(name: str, *operands: ValueLike) -> Value:
    """One of the primitives of this module, or of the compiler."""
    return current().apply(_PRIMITIVES.get(name, name), *operands)


def exp(x: Any) -> Value:
    return apply("exp", x)


def log(x: Any) -> Value:
    return apply("log", x)


def _stirling_remainder(x: Value) -> Value:
    inverse = 1 / x
    return inverse * polynomial(
        inverse * inverse, [b / ((2 * k + 2) * (2 * k + 1)) for k, b in enumerate(_BERNOULLI)]
    )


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
    reciprocals = (
        (2 * x + 7) * ((2 * pair + 6) * high + (2 * pair + 22) * low) / (low * high)
    )  # 1/x + ... + 1/(x + 7)
    z = select(small, x + _SHIFT, x)
    inverse = 1 / z
    tail = polynomial(inverse * inverse, [b / (2 * k + 2) for k, b in enumerate(_BERNOULLI)])
    value = log(z) - inverse * (0.5 + inverse * tail) - select(small, reciprocals, 0.0)
    return branch(negative, lambda: [value - math.pi * _cot_pi(argument)], lambda: [value])[0]


def _cot_pi(x: Value) -> Value:
    """NaN at the poles, which have no sign."""
    fraction = x - apply("rint", x)
    return select(apply("eq", fraction, 0), math.nan, 1 / apply("tan", math.pi * fraction))


def gammaln(x: Any) -> Value:
    return apply("gammaln", x)


def _betaln(a: Value, b: Value) -> Value:
    """With a large argument, the big terms of Stirling's series are cancelled by hand."""
    first = a < b
    small, large = real(select(first, a, b)), real(select(first, b, a))

    def lopsided() -> list[Value]:
        remainders = _stirling_remainder(large) - _stirling_remainder(large + small)
        ratio = (
            (0.5 - large) * apply("log1p", small / large) - small * log(large + small) + small + remainders
        )
        return [select(large < math.inf, gammaln(small) + ratio, small * -math.inf)]

    def plainly() -> list[Value]:
        return [gammaln(a) + gammaln(b) - gammaln(a + b)]

    return branch((large > 1e4) & (small > -0.5 * large) & (small < math.inf), lopsided, plainly)[0]


def _is_pole(x: Value) -> Value:
    """Of the gamma function."""
    return (x <= 0) & apply("eq", apply("floor", x), x)


def _betaln_anywhere(a: Value, b: Value) -> Value:
    """Where the poles of Γ(a) and Γ(a + b) cancel, B(a, b) is ±B(1 - a - b, b)."""
    pole, other = real(select(_is_pole(a), a, b)), real(select(_is_pole(a), b, a))
    cancel = apply("eq", apply("floor", other), other) & (other > 0) & (pole + other < 1) & (pole >= -(2**31))
    value = _betaln(select(_is_pole(pole), 1 - pole - other, pole), other)
    return select(_is_pole(pole) & ~cancel, math.inf, value)


def _relative_entropy(x: Value, y: Value) -> Value:
    logarithm = select(abs(x - y) < 0.5 * y, apply("log1p", (x - y) / y), log(x) - log(y))
    inside = select((x > 0) & (y > 0), x * logarithm, select(apply("eq", x, 0) & (y >= 0), 0.0, math.inf))
    return select(is_nan(x) | is_nan(y), math.nan, inside)


def _density(x: Value) -> Value:
    return exp(-0.5 * (x * x) - _LOG_ROOT_TAU)


def _by_differences(name: str, position: int, arity: int, is_shape: bool = True) -> Partial:
    """For a distribution's shape or a Bessel function's order, whose derivatives have no closed form."""

    def slope(*operands: Value) -> Value:
        at = operands[position]
        step = 2.0**-10 * (apply("minimum", at, apply("sqrt", at)) if is_shape else 1.0)

        def across(k: int) -> Value:
            ends = [
                [*operands[:position], at + sign * k * step, *operands[position + 1 :]] for sign in (1, -1)
            ]
            return apply(name, *ends[0]) - apply(name, *ends[1])

        return (45 * across(1) - 9 * across(2) + across(3)) / (60 * step)

    return (lambda a, b: slope(a, b)) if arity == 2 else (lambda a, b, c: slope(a, b, c))


def _gamma_density(a: Value, x: Value) -> Value:
    return select(x < math.inf, exp(_xlogy(a - 1, x) - x - gammaln(a)), 0.0)


def _beta_density(a: Value, b: Value, x: Value) -> Value:
    return exp(_xlogy(a - 1, x) + _xlog1py(b - 1, -x) - _betaln(a, b))


def _times_log(x: Value, y: Value, logarithm: Value) -> Value:
    """Zero where x is zero and y is not NaN. The gate is inside, so that the slope by x survives."""
    return x * select(apply("eq", x, 0) & ~is_nan(y) & ~(abs(logarithm) < math.inf), 0.0, logarithm)


def _xlogy(x: Value, y: Value) -> Value:
    return _times_log(x, y, log(y))


def _xlog1py(x: Value, y: Value) -> Value:
    return _times_log(x, y, apply("log1p", y))


def _erfcx_slope(a: Value, y: Value) -> Value:
    inverse = 1 / (a * a)  # far out, the two terms of the formula cancel
    series = -0.5 * _TWO_BY_ROOT_PI * inverse * polynomial(inverse, [1, -1.5, 3.75, -13.125, 59.0625])
    return select(a > 50, series, 2 * a * y - _TWO_BY_ROOT_PI)


def _rgamma_slope(a: Value, y: Value) -> Value:
    at_a_zero = apply("cos", math.pi * a) * apply("gamma", 1 - a)
    return select(apply("eq", y, 0) & (a <= 0), at_a_zero, -y * digamma(a))


def _mills(x: Value) -> Value:
    """The normal density over its cdf."""
    return 0.5 * _TWO_BY_ROOT_PI * _ROOT_TWO / apply("erfcx", -x / _ROOT_TWO)


def _bessel_slope(name: str, lower: int, upper: int) -> Partial:
    return lambda a, b: 0.5 * (lower * apply(name, a - 1, b) + upper * apply(name, a + 1, b))


def _over(x: Value, y: Value, at_zero: float) -> Value:
    return select(apply("eq", y, 0), at_zero, x / y)


_C_NAMES = {"gammaln": "lgamma", "gamma": "tgamma", "erf": "erf", "erfc": "erfc"}
_OF_DOUBLES = "__pyx_fuse_1"  # Cython's prefix for the real version of a function that also has a complex one
_FUSED = {
    "erfcx",
    "log_ndtr",
    "exp1",
    "expi",
    "rgamma",
    "wrightomega",
    "dawsn",
    "iv",
    "ive",
    "kv",
    "kve",
    "jv",
}

# Functions with code of their own, each with its partial derivatives.
_PARTIALS: dict[str, tuple[Partial, ...]] = {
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
    "erf": (lambda a: _TWO_BY_ROOT_PI * exp(-(a * a)),),
    "erfc": (lambda a: -_TWO_BY_ROOT_PI * exp(-(a * a)),),
    "erfcx": (_erfcx_slope,),
    "log_ndtr": (lambda a: _mills(a),),
    "ndtri": (lambda y: 1 / _density(y),),
    "erfcinv": (lambda y: exp(y * y) / -_TWO_BY_ROOT_PI,),
    "gammainc": (_by_differences("gammainc", 0, 2), lambda a, b: _gamma_density(a, b)),
    "gammaincc": (_by_differences("gammaincc", 0, 2), lambda a, b: -_gamma_density(a, b)),
    "gammaincinv": (_by_differences("gammaincinv", 0, 2), lambda a, y: 1 / _gamma_density(a, y)),
    "betainc": (*(_by_differences("betainc", k, 3) for k in (0, 1)), lambda a, b, c: _beta_density(a, b, c)),
    "betaincc": (
        *(_by_differences("betaincc", k, 3) for k in (0, 1)),
        lambda a, b, c: -_beta_density(a, b, c),
    ),
    "betaincinv": (
        *(_by_differences("betaincinv", k, 3) for k in (0, 1)),
        lambda a, b, y: 1 / _beta_density(a, b, y),
    ),
    "owens_t": (
        lambda a, b: -0.5 * _density(a) * apply("erf", a * b / _ROOT_TWO),
        lambda a, b: exp(-0.5 * a * a * (1 + b * b)) / (math.tau * (1 + b * b)),
    ),
    "i0e": (lambda a, y: apply("i1e", a) - apply("copysign", 1.0, a) * y,),
    "i1e": (lambda a, y: apply("i0e", a) - _over(y, a, 0.5) - apply("copysign", 1.0, a) * y,),
    "k0e": (lambda a, y: y - apply("k1e", a),),
    "k1e": (lambda a, y: y - apply("k0e", a) - y / a,),
    "j0": (lambda a: -apply("j1", a),),
    "j1": (lambda a, y: apply("j0", a) - _over(y, a, 0.5),),
    "iv": (_by_differences("iv", 0, 2, is_shape=False), _bessel_slope("iv", 1, 1)),
    "kv": (_by_differences("kv", 0, 2, is_shape=False), _bessel_slope("kv", -1, -1)),
    "jv": (_by_differences("jv", 0, 2, is_shape=False), _bessel_slope("jv", 1, -1)),
    "ive": (
        _by_differences("ive", 0, 2, is_shape=False),
        lambda a, b, y: (
            0.5 * (apply("ive", a - 1, b) + apply("ive", a + 1, b)) - apply("copysign", 1.0, b) * y
        ),
    ),
    "kve": (
        _by_differences("kve", 0, 2, is_shape=False),
        lambda a, b, y: y - 0.5 * (apply("kve", a - 1, b) + apply("kve", a + 1, b)),
    ),
    "exp1": (lambda a: -exp(-a) / a,),
    "expi": (lambda a: exp(a) / a,),
    "dawsn": (lambda a, y: 1 - 2 * a * y,),
    "wrightomega": (lambda y: y / (1 + y),),
}


def _scipy(name: str) -> Callable[..., Any]:
    return lambda *arrays: getattr(import_module("scipy.special"), name)(*arrays)


def _math_gammaln(x: np.ndarray) -> Any:
    """Few distinct counts are the usual data, and for those SciPy need not be imported."""
    values, positions = np.unique(x, return_inverse=True)
    if len(values) > 5000 or not ((values > 0) & (values < 1e300)).all():
        return _scipy("gammaln")(x)
    return np.array([math.lgamma(value) for value in values.tolist()])[positions].reshape(np.shape(x))


def _of_arity(name: str, arity: int) -> OnScalars:
    return [lambda x: apply(name, x), lambda a, x: apply(name, a, x), lambda a, b, x: apply(name, a, b, x)][
        arity - 1
    ]  # type: ignore[return-value]


def _symbol(name: str) -> str:
    prefix = "__pyx_fuse_0" if name.startswith("betainc") else _OF_DOUBLES if name in _FUSED else ""
    return _C_NAMES.get(name, f"scipy.special.cython_special:{prefix}{name}")


_STEEP = {"gammainc", "gammaincc", "gammaincinv", "betainc", "betaincc", "betaincinv", "iv", "ive", "jv"}
_TRAITS = {"gamma": [traits.OVERFLOWS], **{name: [traits.STEEP] for name in _STEEP}}
_POLES = dict.fromkeys(("gammaln", "gamma", "ndtri", "erfcinv", "exp1", "expi", "k0e", "k1e"), 0)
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
        *_PARTIALS[name],
        cost=60,
        symbol=_symbol(name),
        in_lanes=_IN_LANES.get(name),
        pole=_POLES.get(name),
        more_traits=_TRAITS.get(name, ()),
    )


class _SpecialFunction(Primitive):
    def __reduce__(self) -> tuple[Callable[[str], Primitive], tuple[str]]:
        return _primitive_named, (self.name,)


_PRIMITIVES: dict[str, Primitive] = {name: _new_primitive(name) for name in _PARTIALS}


def _primitive_named(name: str) -> Primitive:
    return _PRIMITIVES[name]


def _student_cdf(df: Value, t: Value) -> Value:
    near = t * t < df  # each form loses digits where the other keeps them
    tail = (
        0.5
        * branch(
            near,
            lambda: [apply("betaincc", 0.5, df / 2, t * t / (df + t * t))],
            lambda: [apply("betainc", df / 2, 0.5, df / (df + t * t))],
        )[0]
    )
    at_zero = 0.5 + t * exp(-_betaln(df / 2, real(0.5))) / apply("sqrt", df)
    finite = select(abs(t) < 1e-8, at_zero, select(t < 0, tail, 1 - tail))
    return select(apply("eq", df, math.inf), _normal_cdf(t), select(df > 0, finite, math.nan))


def _normal_cdf(x: Value) -> Value:
    return 0.5 * apply("erfc", -x / _ROOT_TWO)


def _factorial(n: Value) -> Value:
    value = select(n < 0, 0.0, apply("gamma", n + 1))
    return value if n.type == FLOAT else apply("rint", value)


def _combinations(n: Value, k: Value) -> Value:
    value = select((k >= 0) & (k <= n), apply("binom", n, k), 0.0)
    return value if FLOAT in (n.type, k.type) else apply("rint", value)


def _choose(n: Value, k: Value) -> Value:
    """Exact below 2**51, which SciPy's `binom` is not. With more than 600 factors it overflows."""
    fewer = apply("minimum", k, n - k)
    factors = apply("maximum", apply("minimum", current().convert(fewer, INT), 600), 0)
    (value,) = fold(factors, lambda i, so_far: [apply("rint", so_far * ((n - i) / (i + 1)))], [1.0])
    return select(k <= n, value, 0.0)


def _of_counts(function: OnScalars) -> OnScalars:
    """The result is a float, since 21! is too big for an integer. `//` and `%` allow for that."""

    def checked(*counts: Value) -> Value:
        for count in counts:
            require(count >= 0, ValueError, "this is not defined for negative values")
        result: Value = function(*counts)
        tracer().has_float_counts = True
        with tracer().guarded_by(()):
            require(result < math.inf, OverflowError, "this is too large for a float; use math.lgamma")
        return result

    return checked


def _box_cox(x: Value, power: Value) -> Value:
    at_an_end = select(apply("eq", power, 0), log(x), apply("expm1", power * log(x)) / power)
    return select(is_finite(log(x)) & is_finite(power), log(x) * _exprel(power * log(x)), at_an_end)


def _inverse_box_cox(y: Value, power: Value) -> Value:
    product = apply("scale", power, y)
    logarithm = select(product < math.inf, apply("log1p", product), log(abs(power)) + log(abs(y)))
    return exp(select(abs(product) < 1e-8, y * (1 - product / 2), logarithm / power))


def _exprel(x: Value) -> Value:
    return select(
        abs(x) < 1e-4, 1 + x * (0.5 + x * (1 / 6 + x / 24)), apply("expm1", x) / apply("minimum", x, 1e300)
    )


SPECIAL: dict[str, OnScalars] = {
    **{name: _of_arity(name, len(partials)) for name, partials in _PARTIALS.items()},
    "gammaln": lambda x: select(x > -math.inf, gammaln(x), x),
    "expit": lambda x: apply("expit", x),
    "log_expit": lambda x: -apply("softplus", -x),
    "logit": lambda p: log(p) - apply("log1p", -p),
    "softplus": lambda x: apply("softplus", x),
    "log1p": lambda x: apply("log1p", x),
    "expm1": lambda x: apply("expm1", x),
    "exp10": lambda x: 10.0**x,
    "exprel": _exprel,
    "boxcox": _box_cox,
    "inv_boxcox": _inverse_box_cox,
    "xlogy": _xlogy,
    "xlog1py": _xlog1py,
    "entr": lambda x: select(x < 0, -math.inf, -_xlogy(x, x)),
    "rel_entr": _relative_entropy,
    "huber": lambda delta, r: select(
        delta < 0, math.inf, select(abs(r) <= delta, 0.5 * r * r, delta * (abs(r) - delta / 2))
    ),
    "digamma": digamma,
    "loggamma": lambda x: select(x >= 0, gammaln(x), math.nan),
    "factorial": _factorial,
    "betaln": _betaln_anywhere,
    "comb": _combinations,
    "ndtr": _normal_cdf,
    "erfinv": lambda y: select(
        abs(y) < 1e-4,
        y * (1 + y * y * (math.pi / 12)) / _TWO_BY_ROOT_PI,
        apply("copysign", apply("erfcinv", 1 - abs(y)), y),
    ),
    "stdtr": _student_cdf,
    "chdtr": lambda df, x: apply("gammainc", df / 2, x / 2),
    "chdtrc": lambda df, x: apply("gammaincc", df / 2, x / 2),
    "i0": lambda x: apply("i0e", x) * exp(abs(x)),
    "i1": lambda x: apply("i1e", x) * exp(abs(x)),
    "k0": lambda x: apply("k0e", x) * exp(-x),
    "k1": lambda x: apply("k1e", x) * exp(-x),
}

for _name, _function in SPECIAL.items():
    register(f"scipy.special.{_name}", Overload(mapped(_function)))
MATH: dict[str, OnScalars] = {
    **{name: SPECIAL[name] for name in ("gamma", "erf", "erfc")},
    "lgamma": gammaln,
    "factorial": _of_counts(_factorial),
    "comb": _of_counts(_choose),
}
for _name, _function in MATH.items():
    register_math(_name, _function)
register("numpy.i0", Overload(mapped(SPECIAL["i0"])))


@overload("scipy.special.multigammaln")
def _multigammaln(a: Any, d: int) -> Any:
    constant = known(d, "d") * (d - 1) / 4 * math.log(math.pi)

    def total(x: Value) -> Value:
        return select(x > (d - 1) / 2, sum((gammaln(x - j / 2) for j in range(d)), constant), math.nan)

    return map_elements(total, a)


def _hurwitz(s: Value, q: Value) -> Value:
    """Twelve terms, and the rest by Euler and Maclaurin's formula."""
    z = real(q) + 12
    tail, factor = z / (s - 1) + 0.5, s / z
    for k, bernoulli in enumerate(_BERNOULLI):
        tail += bernoulli / math.factorial(2 * k + 2) * factor
        factor *= (s + (2 * k + 1)) * (s + (2 * k + 2)) / (z * z)
    rest = select(apply("eq", z**-s, 0.0), 0.0, tail * z**-s)
    return select(_is_pole(q), math.inf, sum(((real(q) + k) ** -s for k in range(12)), rest))


def _riemann(s: Value) -> Value:
    series = _hurwitz(select(s < 0, 1.0 - s, real(s)), real(1.0))

    def reflected() -> list[Value]:
        return [series * math.tau**s / math.pi * apply("sin", math.pi / 2 * s) * apply("gamma", 1 - s)]

    return select(
        _is_pole(s / 2) & is_finite(s) & (s < 0), 0.0, branch(s < 0, reflected, lambda: [series])[0]
    )


@overload("scipy.special.zeta")
def _zeta(x: Any, q: Any = None) -> Any:
    if q is None:
        return map_elements(_riemann, x)
    return map_elements(lambda s, start: select(s < 1, math.nan, _hurwitz(s, start)), x, q)


@overload("scipy.special.polygamma")
def _polygamma(n: int, x: Any) -> Any:
    """Hurwitz's zeta function, reflected for negative x."""
    order = int(known(n, "n"))

    slope_of_cot = np.polynomial.Polynomial([0, 1])  # in powers of the cotangent
    for _ in range(order):
        slope_of_cot = slope_of_cot.deriv() * [-math.pi, 0, -math.pi]

    def anywhere(x: Value) -> Value:
        value = (
            -((-1) ** order) * math.factorial(order) * _hurwitz(real(order + 1), select(x < 0, 1.0 - x, x))
        )

        def reflected() -> list[Value]:
            return [
                (-1) ** order * value
                - math.pi * polynomial(_cot_pi(x), np.asarray(slope_of_cot.coef, float).tolist())
            ]

        return select(_is_pole(x), -((-1) ** order) * math.inf, branch(x < 0, reflected, lambda: [value])[0])

    return map_elements(anywhere if order else digamma, x)


class _Complex(StandIn):
    """A result that SciPy gives as complex, though it is real. Only `.real` can be read."""

    def __init__(self, real: Any) -> None:
        self.real = real


@substitute("scipy.special.lambertw")
def _lambertw(z: Any, k: int = 0) -> _Complex:
    """Newton steps on w + log(w) = log(z), which can be differentiated as they are."""
    z, is_lower = np.asarray(z, dtype=float), k == -1
    if k not in (0, -1):
        raise CompileError("`lambertw` is compiled only on its real branches, k=0 and k=-1.")
    if np.any((z < -math.exp(-1)) | (is_lower & (z >= 0))):
        raise ValueError("compiled code has Lambert's W only where it is real")
    p = np.sqrt(np.maximum(2 * (math.e * z + 1), 0.0)) * (-1 if is_lower else 1)
    near_the_fork = -1 + p * (1 + p * (p * (11 / 72) - 1 / 3))
    if is_lower:
        far = np.log(-z) - np.log(-np.log(-z))
    else:
        far = np.log1p(z) * (1 - np.log1p(np.log1p(z)) / (2 + np.log1p(z)))
    w = np.where(z < -0.25, near_the_fork, far)
    for _ in range(5):
        w = w / (1 + w) * (1 + np.log(z / w))
    w = np.where(z == np.inf, z, w)
    near_zero = (np.abs(z) < 1e-8) & (not is_lower)
    return _Complex(np.where(np.abs(p) < 1e-3, near_the_fork, np.where(near_zero, z * (1 - z), w)))
