"""The quantiles of SciPy's standard forms, in the compiled subset.

Each function takes a `Tail` and the family's shapes, and works from whichever side keeps the digits.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from cobnut.compiler.runtime.intrinsics import stop_gradient
from cobnut.distributions.base import Distribution
from cobnut.distributions.numerics import Real

_MOST_STEPS = 200
_MOST_DOUBLINGS = 62
_TIE = 1e-14  # a distribution function this close to a probability has reached it


class Tail:
    """The probability below a point, or above it."""

    def __init__(self, mass: Real, is_upper: bool) -> None:
        self.mass, self.is_upper = mass, is_upper

    @property
    def mirrored(self) -> "Tail":
        return Tail(self.mass, not self.is_upper)

    @property
    def sign(self) -> float:
        return -1.0 if self.is_upper else 1.0

    @property
    def below(self) -> Real:
        return 1.0 - self.mass if self.is_upper else self.mass

    @property
    def above(self) -> Real:
        return self.mirrored.below

    @property
    def log_below(self) -> Real:
        return np.log1p(-self.mass) if self.is_upper else np.log(self.mass)

    @property
    def log_above(self) -> Real:
        return self.mirrored.log_below


def normal(tail: Tail) -> Real:
    return tail.sign * np.asarray(special.ndtri(tail.mass))


def student(tail: Tail, df: Real) -> Real:
    return tail.sign * np.asarray(special.stdtrit(df, tail.mass))


def cauchy(tail: Tail) -> Real:
    return np.sin(math.pi * tail.sign * (tail.mass - 0.5)) / np.sin(math.pi * _smaller(tail))


def _smaller(tail: Tail) -> Real:
    return np.where(tail.below < 0.5, tail.below, tail.above)


def laplace(tail: Tail) -> Real:
    return np.where(tail.below < 0.5, 1.0, -1.0) * np.log(2.0 * _smaller(tail))


def half_normal(tail: Tail) -> Real:
    return math.sqrt(2) * np.asarray((special.erfcinv if tail.is_upper else special.erfinv)(tail.mass))


def half_cauchy(tail: Tail) -> Real:
    return np.sin(math.pi / 2 * tail.below) / np.sin(math.pi / 2 * tail.above)


def gamma(tail: Tail, a: Real) -> Real:
    return np.asarray((special.gammainccinv if tail.is_upper else special.gammaincinv)(a, tail.mass))


def chi(tail: Tail, df: Real) -> Real:
    return np.sqrt(2.0 * gamma(tail, 0.5 * df))


def beta(tail: Tail, a: Real, b: Real) -> Real:
    return np.asarray((special.betainccinv if tail.is_upper else special.betaincinv)(a, b, tail.mass))


def warped(w: Real, shape: Real) -> Real:
    """(exp(shape * w) - 1) / shape, which is w itself at shape zero."""
    return w * np.asarray(special.exprel(shape * w))


def triangular(tail: Tail, c: Real) -> Real:
    is_left = tail.above > 1.0 - c if tail.is_upper else tail.below < c
    root = np.sqrt(np.where(is_left, c * tail.below, (1.0 - c) * tail.above))
    return np.where(is_left, root, (c + (1.0 - c) * tail.below) / (1.0 + root))


def truncated_normal(tail: Tail, a: Real, b: Real) -> Real:
    """The normal's mass on either side of the point is a weighted mean of that at the two ends."""
    below = np.logaddexp(tail.log_above + special.log_ndtr(a), tail.log_below + special.log_ndtr(b))
    above = np.logaddexp(tail.log_above + special.log_ndtr(-a), tail.log_below + special.log_ndtr(-b))
    is_low = below < above
    x = np.where(is_low, 1.0, -1.0) * special.ndtri_exp(np.where(is_low, below, above))
    # That has lost the digits of a small step from an end at zero, where the density is level.
    mass = math.sqrt(math.pi / 2) * (special.erf(b / math.sqrt(2)) - special.erf(a / math.sqrt(2)))
    step = np.where(a == 0, tail.below, -tail.above) * mass
    is_near = ((a == 0) | (b == 0)) & (np.abs(step) < 1e-5)
    return np.where(is_near, np.where(a == 0, a * tail.above, b * tail.below) + step, x)


def truncated_exponential(tail: Tail, b: Real) -> Real:
    lost = -tail.below * np.expm1(-b)
    return -np.where(lost < 0.5, np.log1p(-lost), np.logaddexp(tail.log_above, tail.log_below - b))


def whole_uniform(tail: Tail, low: Real, high: Real) -> Real:
    return np.ceil(tail.below * (high - low) + low) - 1.0


def by_newton(tail: Tail, family: Distribution, reach: float, in_logs: bool = False) -> Real:
    """For a family with no inverse in closed form. The point, or its log, is within `reach` of zero."""
    is_low = tail.below < 0.5
    wanted = np.log(_smaller(tail))

    def step(t: Real) -> Real:
        x = np.exp(t) if in_logs else t
        found = np.where(is_low, family.logcdf(x), family.logsf(x))
        slope = np.exp(family.logpdf(x) - found + (t if in_logs else 0.0))
        return np.where(is_low, wanted - found, found - wanted) / slope

    t = np.zeros(np.shape(wanted + family.logpdf(1.0)))[()]
    low, high = t - reach, t + reach
    for _ in range(_MOST_STEPS):
        move = stop_gradient(step(t))
        if not np.any(np.isfinite(wanted) & ~(np.minimum(np.abs(move), high - low) < 1e-9)):
            break
        # Where the tail has underflowed, the point is too far out in it.
        is_short = np.where(np.isnan(move), is_low, move > 0)
        low, high = np.where(is_short, t, low)[()], np.where(is_short, high, t)[()]
        is_inside = (low <= t + move) & (t + move <= high)
        t = np.where(is_inside, t + np.clip(move, -1.0 - np.abs(t), 1.0 + np.abs(t)), (low + high) / 2)[()]
    for _ in range(2):  # steps of next to no length, which give the first and second derivatives
        t = t + step(t)
    return np.exp(t) if in_logs else t


def by_counting(tail: Tail, family: Distribution) -> Real:
    """The least whole number whose distribution function reaches the probability."""
    wanted = np.log(_smaller(tail))
    is_low = tail.below < 0.5

    def falls_short(k: Real) -> Real:
        short = np.where(is_low, family.logcdf(k) < wanted - _TIE, family.logsf(k) > wanted + _TIE)
        return np.where(short & np.isfinite(wanted), 1.0, 0.0)[()]

    low = np.zeros(np.shape(wanted + family.logpdf(1.0)))[()] + family.lower - 1.0
    high = low + 1.0
    for _ in range(_MOST_DOUBLINGS):
        short = falls_short(high)
        if not np.any(short):
            break
        high = high + short * (high - low)
    for _ in range(_MOST_DOUBLINGS):
        if not np.any(high - low > 1):
            break
        middle = np.ceil((low + high) / 2)
        short = falls_short(middle)
        low, high = low + short * (middle - low), middle + short * (high - middle)
    return stop_gradient(high)


CLOSED_FORMS: dict[str, Callable[..., Real]] = {
    "norm": normal,
    "t": student,
    "cauchy": cauchy,
    "laplace": laplace,
    "logistic": lambda tail: tail.log_below - tail.log_above,
    "gumbel_r": lambda tail: -np.log(-tail.log_below),
    "gumbel_l": lambda tail: np.log(-tail.log_above),
    "halfnorm": half_normal,
    "halfcauchy": half_cauchy,
    "lognorm": lambda tail, s: np.exp(s * normal(tail)),
    "expon": lambda tail: -tail.log_above,
    "gamma": gamma,
    "erlang": gamma,
    "invgamma": lambda tail, a: 1.0 / gamma(tail.mirrored, a),
    "chi2": lambda tail, df: 2.0 * gamma(tail, 0.5 * df),
    "chi": chi,
    "maxwell": lambda tail: chi(tail, 3.0),
    "weibull_min": lambda tail, c: (-tail.log_above) ** (1.0 / c),
    "rayleigh": lambda tail: np.sqrt(-2.0 * tail.log_above),
    "pareto": lambda tail, b: np.exp(-tail.log_above / b),
    "lomax": lambda tail, c: np.expm1(-tail.log_above / c),
    "genpareto": lambda tail, c: warped(-tail.log_above, c),
    "genextreme": lambda tail, c: warped(-np.log(-tail.log_below), -c),
    "beta": beta,
    "arcsine": lambda tail: np.sin(math.pi / 2 * tail.below) ** 2,
    "powerlaw": lambda tail, a: np.exp(tail.log_below / a),
    "triang": triangular,
    "uniform": lambda tail: tail.below,
    "loguniform": lambda tail, a, b: np.exp(tail.above * np.log(a) + tail.below * np.log(b)),
    "truncnorm": truncated_normal,
    "truncexpon": truncated_exponential,
    "truncpareto": lambda tail, b, c: np.exp(truncated_exponential(tail, b * np.log(c)) / b),
    "randint": whole_uniform,
}
CLOSED_FORMS["reciprocal"] = CLOSED_FORMS["loguniform"]
# The others: how far from zero their quantiles lie, and whether that is said of their logs.
SOLVED = {
    "skewnorm": (40.0, False),
    "vonmises": (math.pi, False),
    "invgauss": (100.0, True),
    "wald": (100.0, True),
    "exponnorm": (1e12, False),
}


def quantile(name: str, family: Distribution, shapes: list[Real], tail: Tail) -> Real:
    """With SciPy's values at probabilities of 0 and 1, and NaN beyond them."""
    lower, upper = (-math.inf, math.inf) if name == "vonmises" else (family.lower, family.upper)
    if name in CLOSED_FORMS:
        x = CLOSED_FORMS[name](tail, *shapes)
    elif hasattr(family, "quantile"):
        x = family.quantile(tail)
    else:
        x = by_counting(tail, family) if family.discrete else by_newton(tail, family, *SOLVED[name])
    x = np.where(x < lower, lower, np.where(x > upper, upper, x))
    x = np.where(tail.below == 0, lower - family.discrete, np.where(tail.above == 0, upper, x))
    return np.where(family.valid() & (tail.mass >= 0) & (tail.mass <= 1), x, np.nan)[()]
