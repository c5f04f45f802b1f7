"""Standard forms that only `scipy.stats` spells, each with its quantiles."""

import math
from collections.abc import Callable

import numpy as np

from cobnut.distributions import quantiles
from cobnut.distributions.base import Distribution
from cobnut.distributions.links import Given, real
from cobnut.distributions.numerics import (
    LOG_2,
    LOG_ROOT_TAU,
    Real,
    Truth,
    log1m_exp,
    log_beta,
    log_beta_tail,
    log_diff_exp,
    log_gamma,
    log_gamma_tail,
    log_ndtr,
    softplus,
    times,
)
from cobnut.distributions.quantiles import Tail


class _Shaped(Distribution):
    """With up to two shapes, which must be positive."""

    def __init__(self, a: Given = 1.0, b: Given = 1.0) -> None:
        self.a, self.b = real(a), real(b)

    def valid(self) -> Truth:
        return (self.a > 0) & (self.b > 0)


class _Positive(_Shaped):
    lower: Real = 0.0


class _StrictlyPositive(_Positive):
    def excludes(self, x: Real) -> Truth:
        return (x <= 0) | (x == math.inf)


class _WholeLine(_Shaped):
    def excludes(self, x: Real) -> Truth:
        return np.isinf(x)


class ExponentialNormal(_Shaped):
    """A standard normal plus an exponential with the mean `a`."""

    def _delayed(self, x: Real) -> Real:
        return (0.5 / self.a - x) / self.a + log_ndtr(x - 1.0 / self.a)

    def _logpdf(self, x: Real) -> Real:
        return self._delayed(x) - np.log(self.a)

    def _logcdf(self, x: Real) -> Real:
        return log_diff_exp(log_ndtr(x), self._delayed(x))

    def _logsf(self, x: Real) -> Real:
        return np.logaddexp(log_ndtr(-x), self._delayed(x))


class GeneralisedNormal(_WholeLine):
    def _logpdf(self, x: Real) -> Real:
        return np.log(0.5 * self.a) - log_gamma(1.0 / self.a) - np.abs(x) ** self.a

    def _logcdf(self, x: Real) -> Real:
        beyond = log_gamma_tail(1.0 / self.a, np.abs(x) ** self.a, upper=True) - LOG_2
        at_centre = np.log(0.5 + x * np.exp(self._logpdf(0.0)))  # where the power has lost its slope
        return np.where(x == 0, at_centre, np.where(x < 0, beyond, log1m_exp(beyond)))

    def _logsf(self, x: Real) -> Real:
        return self._logcdf(-x)

    def quantile(self, tail: Tail) -> Real:
        is_low = tail.below < 0.5
        both = Tail(2.0 * np.where(is_low, tail.below, tail.above), is_upper=True)
        x = np.where(is_low, -1.0, 1.0) * quantiles.gamma(both, 1.0 / self.a) ** (1.0 / self.a)
        return np.where(tail.mass == 0.5, (tail.below - 0.5) * np.exp(-self._logpdf(0.0)), x)


class AsymmetricLaplace(_WholeLine):
    def _logpdf(self, x: Real) -> Real:
        return x * np.where(x < 0, 1.0 / self.a, -self.a) - np.log(self.a + 1.0 / self.a)

    def _beyond(self, x: Real) -> Real:
        return np.where(x < 0, x / self.a - np.log1p(self.a**-2), -x * self.a - np.log1p(self.a**2))

    def _logcdf(self, x: Real) -> Real:
        return np.where(x < 0, self._beyond(x), log1m_exp(self._beyond(x)))

    def _logsf(self, x: Real) -> Real:
        return np.where(x < 0, log1m_exp(self._beyond(x)), self._beyond(x))

    def quantile(self, tail: Tail) -> Real:
        left = self.a * (tail.log_below + np.log1p(self.a**-2))
        return np.where(left < 0, left, -(tail.log_above + np.log1p(self.a**2)) / self.a)


class JohnsonSU(_WholeLine):
    def valid(self) -> Truth:
        return (self.a == self.a) & (self.b > 0)

    def _normal(self, x: Real) -> Real:
        return self.a + self.b * np.arcsinh(x)

    def _logpdf(self, x: Real) -> Real:
        return np.log(self.b / np.hypot(x, 1.0)) - 0.5 * self._normal(x) ** 2 - LOG_ROOT_TAU

    def _logcdf(self, x: Real) -> Real:
        return log_ndtr(self._normal(x))

    def _logsf(self, x: Real) -> Real:
        return log_ndtr(-self._normal(x))

    def quantile(self, tail: Tail) -> Real:
        return np.sinh((quantiles.normal(tail) - self.a) / self.b)


class Moyal(_Shaped):
    def _logpdf(self, x: Real) -> Real:
        return -0.5 * (x + np.exp(-x)) - LOG_ROOT_TAU

    def _logcdf(self, x: Real) -> Real:
        return LOG_2 + log_ndtr(-np.exp(-0.5 * x))

    def _logsf(self, x: Real) -> Real:
        far = LOG_2 - LOG_ROOT_TAU - 0.5 * x
        return np.where(x > 40, far, log_gamma_tail(0.5, 0.5 * np.exp(-x), upper=False))

    def quantile(self, tail: Tail) -> Real:
        return -2.0 * np.log(quantiles.half_normal(tail.mirrored))


class Burr(_Positive):
    """Of type XII. With b = 1 it is the log-logistic."""

    def _logpdf(self, x: Real) -> Real:
        power = times(self.a - 1.0, np.log(x))
        return np.log(self.a * self.b) + power - (self.b + 1.0) * softplus(self.a * np.log(x))

    def _logsf(self, x: Real) -> Real:
        return -self.b * softplus(self.a * np.log(x))

    def quantile(self, tail: Tail) -> Real:
        return np.expm1(-tail.log_above / self.b) ** (1.0 / self.a)


class Frechet(_StrictlyPositive):
    def _logpdf(self, x: Real) -> Real:
        return np.log(self.a) - (self.a + 1.0) * np.log(x) - x**-self.a

    def _logcdf(self, x: Real) -> Real:
        return -(x**-self.a)

    def quantile(self, tail: Tail) -> Real:
        return (-tail.log_below) ** (-1.0 / self.a)


class Gompertz(_Positive):
    def _logpdf(self, x: Real) -> Real:
        return np.log(self.a) + x + self._logsf(x)

    def _logsf(self, x: Real) -> Real:
        return -self.a * np.expm1(x)

    def quantile(self, tail: Tail) -> Real:
        return np.log1p(-tail.log_above / self.a)


class Nakagami(_Positive):
    def _logpdf(self, x: Real) -> Real:
        constant = LOG_2 + self.a * np.log(self.a) - log_gamma(self.a)
        return constant + times(2.0 * self.a - 1.0, np.log(x)) - self.a * x**2

    def _logcdf(self, x: Real) -> Real:
        return log_gamma_tail(self.a, self.a * x**2, upper=False)

    def _logsf(self, x: Real) -> Real:
        return log_gamma_tail(self.a, self.a * x**2, upper=True)

    def quantile(self, tail: Tail) -> Real:
        return np.sqrt(quantiles.gamma(tail, self.a) / self.a)


class BetaPrime(_StrictlyPositive):
    """The odds of a beta variable, times `stretch`."""

    def __init__(self, a: Given, b: Given, stretch: Given = 1.0) -> None:
        self.a, self.b, self.stretch = real(a), real(b), real(stretch)

    def _logpdf(self, x: Real) -> Real:
        odds, constant = x / self.stretch, log_beta(self.a, self.b) + np.log(self.stretch)
        return (self.a - 1.0) * np.log(odds) - (self.a + self.b) * np.log1p(odds) - constant

    def _logcdf(self, x: Real) -> Real:
        return log_beta_tail(self.a, self.b, x / (self.stretch + x), self.stretch / (self.stretch + x))

    def _logsf(self, x: Real) -> Real:
        return log_beta_tail(self.b, self.a, self.stretch / (self.stretch + x), x / (self.stretch + x))

    def quantile(self, tail: Tail) -> Real:
        rest = quantiles.beta(tail.mirrored, self.b, self.a)
        return self.stretch * quantiles.beta(tail, self.a, self.b) / rest


class VarianceRatio(BetaPrime):
    def __init__(self, dfn: Given, dfd: Given) -> None:
        super().__init__(0.5 * real(dfn), 0.5 * real(dfd), real(dfd) / real(dfn))

    def excludes(self, x: Real) -> Truth:
        return (x < 0) | (x == math.inf)

    def _logpdf(self, x: Real) -> Real:
        return np.where((x == 0) & (self.a == 1), 0.0, super()._logpdf(x))


# As in `scipy_stats.UNIVARIATE`.
FAMILIES: dict[str, tuple[str, Callable[..., Distribution]]] = {
    "exponnorm": ("K", ExponentialNormal),
    "gennorm": ("beta", GeneralisedNormal),
    "laplace_asymmetric": ("kappa", AsymmetricLaplace),
    "johnsonsu": ("a b", JohnsonSU),
    "moyal": ("", Moyal),
    "burr12": ("c d", Burr),
    "fisk": ("c", Burr),
    "invweibull": ("c", Frechet),
    "gompertz": ("c", Gompertz),
    "nakagami": ("nu", Nakagami),
    "betaprime": ("a b", BetaPrime),
    "f": ("dfn dfd", VarianceRatio),
}
