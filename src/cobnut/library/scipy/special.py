"""`scipy.special`, and the special functions of `math`."""

import math

import numpy as np

from cobnut.compiler.backend.elementary import polynomial
from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.registry import Overload, overload, register, substitute
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values.broadcasting import map_elements
from cobnut.compiler.ir.builder import current
from cobnut.compiler.ir.emit import branch, fold, require, select
from cobnut.compiler.ir.nodes import FLOAT, INT, Value
from cobnut.library.arguments import known
from cobnut.library.numpy.elementwise import OnScalars, is_finite, is_nan, mapped, real, register_math
from cobnut.library.python.python_errors import is_pole
from cobnut.library.scipy.special_primitives import (
    BERNOULLI,
    PARTIALS,
    ROOT_TWO,
    TWO_BY_ROOT_PI,
    apply,
    betaln,
    cot_pi,
    digamma,
    exp,
    gammaln,
    log,
    xlog1py,
    xlogy,
)
from cobnut.library.signatures import Computed, Numeric, Operand


def _betaln_anywhere(a: Value, b: Value) -> Value:
    """Where the poles of Γ(a) and Γ(a + b) cancel, B(a, b) is ±B(1 - a - b, b)."""
    pole, other = real(select(is_pole(a), a, b)), real(select(is_pole(a), b, a))
    cancel = apply("eq", apply("floor", other), other) & (other > 0) & (pole + other < 1) & (pole >= -(2**31))
    value = betaln(select(is_pole(pole), 1 - pole - other, pole), other)
    return select(is_pole(pole) & ~cancel, math.inf, value)


def _relative_entropy(x: Value, y: Value) -> Value:
    logarithm = select(abs(x - y) < 0.5 * y, apply("log1p", (x - y) / y), log(x) - log(y))
    inside = select((x > 0) & (y > 0), x * logarithm, select(apply("eq", x, 0) & (y >= 0), 0.0, math.inf))
    return select(is_nan(x) | is_nan(y), math.nan, inside)


def _student_cdf(df: Value, t: Value) -> Value:
    near = t * t < df  # each form loses digits where the other keeps them
    (both_tails,) = branch(
        near,
        lambda: [apply("betaincc", 0.5, df / 2, t * t / (df + t * t))],
        lambda: [apply("betainc", df / 2, 0.5, df / (df + t * t))],
    )
    tail = 0.5 * both_tails
    at_zero = 0.5 + t * exp(-betaln(df / 2, real(0.5))) / apply("sqrt", df)
    finite = select(abs(t) < 1e-8, at_zero, select(t < 0, tail, 1 - tail))
    return select(apply("eq", df, math.inf), _normal_cdf(t), select(df > 0, finite, math.nan))


def _student_quantile(df: Value, p: Value) -> Value:
    """From t² / (df + t²), or from its complement where that is the smaller."""
    df, both_tails = real(df), 2 * select(p < 0.5, real(p), 1.0 - p)

    def squared() -> list[Value]:
        share = apply("betainccinv", 0.5, df / 2, both_tails)

        def far() -> list[Value]:
            return [df * (1 / apply("betaincinv", df / 2, 0.5, both_tails) - 1)]

        return list(branch(share < 0.5, lambda: [df * share / (1 - share)], far))

    def finite() -> list[Value]:
        # The square has lost the slope at zero.
        (t,) = branch(
            abs(p - 0.5) < 1e-8 * apply("minimum", df, 1.0),
            lambda: [(p - 0.5) * apply("sqrt", df) * exp(betaln(df / 2, real(0.5)))],
            lambda: [select(p < 0.5, -1.0, 1.0) * apply("sqrt", squared()[0])],
        )
        return [select(df > 0, t, math.nan)]

    return branch(df > 1e20, lambda: [apply("ndtri", p)], finite)[0]


def _normal_cdf(x: Value) -> Value:
    return 0.5 * apply("erfc", -x / ROOT_TWO)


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


def _of_arity(name: str, arity: int) -> OnScalars:
    if arity == 4:
        return lambda a, b, c, x: apply(name, a, b, c, x)
    if arity == 3:
        return lambda a, b, x: apply(name, a, b, x)
    return (lambda x: apply(name, x)) if arity == 1 else (lambda a, x: apply(name, a, x))


SPECIAL: dict[str, OnScalars] = {
    **{name: _of_arity(name, len(partials)) for name, partials in PARTIALS.items()},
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
    "xlogy": xlogy,
    "xlog1py": xlog1py,
    "entr": lambda x: select(x < 0, -math.inf, -xlogy(x, x)),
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
        y * (1 + y * y * (math.pi / 12)) / TWO_BY_ROOT_PI,
        apply("copysign", apply("erfcinv", 1 - abs(y)), y),
    ),
    "stdtr": _student_cdf,
    "stdtrit": _student_quantile,
    "chdtri": lambda df, p: 2 * apply("gammainccinv", df / 2, p),
    "chdtr": lambda df, x: apply("gammainc", df / 2, x / 2),
    "chdtrc": lambda df, x: apply("gammaincc", df / 2, x / 2),
    # SciPy takes time in proportion to x, long after the result has overflowed.
    "hyp1f1": lambda a, b, x: apply(
        "hyp1f1", a, b, select(is_pole(a), x, apply("minimum", x, 1e4 + 1e3 * abs(b)))
    ),
    "erfi": lambda x: select(is_finite(x), TWO_BY_ROOT_PI * exp(x * x) * apply("dawsn", x), x),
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
def _multigammaln(a: Operand, d: int) -> Computed:
    constant = known(d, "d") * (d - 1) / 4 * math.log(math.pi)

    def total(x: Value) -> Value:
        return select(x > (d - 1) / 2, sum((gammaln(x - j / 2) for j in range(d)), constant), math.nan)

    return map_elements(total, a)


def _hurwitz(s: Value, q: Value) -> Value:
    """Twelve terms, and the rest by Euler and Maclaurin's formula."""
    z = real(q) + 12
    tail, factor = z / (s - 1) + 0.5, s / z
    for k, bernoulli in enumerate(BERNOULLI):
        tail += bernoulli / math.factorial(2 * k + 2) * factor
        factor *= (s + (2 * k + 1)) * (s + (2 * k + 2)) / (z * z)
    rest = select(apply("eq", z**-s, 0.0), 0.0, tail * z**-s)
    return select(is_pole(q), math.inf, sum(((real(q) + k) ** -s for k in range(12)), rest))


def _riemann(s: Value) -> Value:
    series = _hurwitz(select(s < 0, 1.0 - s, real(s)), real(1.0))

    def reflected() -> list[Value]:
        return [series * math.tau**s / math.pi * apply("sin", math.pi / 2 * s) * apply("gamma", 1 - s)]

    return select(is_pole(s / 2) & is_finite(s) & (s < 0), 0.0, branch(s < 0, reflected, lambda: [series])[0])


@overload("scipy.special.zeta")
def _zeta(x: Operand, q: Operand = None) -> Computed:
    if q is None:
        return map_elements(_riemann, x)
    return map_elements(lambda s, start: select(s < 1, math.nan, _hurwitz(s, start)), x, q)


@overload("scipy.special.polygamma")
def _polygamma(n: int, x: Operand) -> Computed:
    """Hurwitz's zeta function, reflected for negative x."""
    order = int(known(n, "n"))
    sign, slope_of_cot = (-1) ** order, np.polynomial.Polynomial([0, 1])  # in powers of the cotangent
    for _ in range(order):
        slope_of_cot = slope_of_cot.deriv() * [-math.pi, 0, -math.pi]

    def anywhere(x: Value) -> Value:
        value = -sign * math.factorial(order) * _hurwitz(real(order + 1), select(x < 0, 1.0 - x, x))
        coefficients = np.asarray(slope_of_cot.coef, float).tolist()

        def reflected() -> list[Value]:
            return [sign * value - math.pi * polynomial(cot_pi(x), coefficients)]

        return select(is_pole(x), -sign * math.inf, branch(x < 0, reflected, lambda: [value])[0])

    return map_elements(anywhere if order else digamma, x)


@substitute("scipy.special.lambertw")
def _lambertw(z: Numeric, k: int = 0) -> np.ndarray:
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
    return np.where(np.abs(p) < 1e-3, near_the_fork, np.where(near_zero, z * (1 - z), w)) + 0j
