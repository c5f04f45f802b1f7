"""Continuous families that are bounded below. Rates are rates, as in R."""

import math

import numpy as np

from cobnut.distributions.base import Distribution, Rng, Shape
from cobnut.distributions.links import Given, real
from cobnut.distributions.numerics import (
    LOG_2,
    LOG_ROOT_TAU,
    Real,
    Truth,
    log1m_exp,
    log_diff_exp,
    log_gamma,
    log_gamma_tail,
    log_ndtr,
    times,
)
from cobnut.distributions.real_line import Cauchy, Normal


class Positive(Distribution):
    lower: Real = 0.0


class StrictlyPositive(Positive):
    """The density vanishes at zero, where its formula has no value."""

    def excludes(self, x: Real) -> Truth:
        return (x <= 0) | (x == np.inf)


def _rate(rate: Given, scale: Given) -> Real:
    if rate is not None and scale is not None:
        raise TypeError("Give rate or scale, not both.")
    return 1.0 / real(scale) if scale is not None else real(1.0 if rate is None else rate)


class HalfNormal(Positive):
    def __init__(self, sd: Given = 1.0) -> None:
        self.scale = real(sd)

    def valid(self) -> Truth:
        return self.scale > 0

    def _logpdf(self, x: Real) -> Real:
        return LOG_2 + Normal(0.0, self.scale).logpdf(x)

    def _logcdf(self, x: Real) -> Real:
        from scipy.special import erf, erfc

        z = x / (self.scale * math.sqrt(2))
        return np.where(z < 1, np.log(erf(z)), np.log1p(-erfc(z)))

    def _logsf(self, x: Real) -> Real:
        from scipy.special import erf

        z = x / self.scale
        return np.where(z < 1, np.log1p(-erf(z / math.sqrt(2))), LOG_2 + log_ndtr(-z))

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        return self.scale * np.abs(rng.standard_normal(shape))


class HalfCauchy(Positive):
    def __init__(self, scale: Given = 1.0) -> None:
        self.scale = real(scale)

    def valid(self) -> Truth:
        return self.scale > 0

    def _logpdf(self, x: Real) -> Real:
        return LOG_2 + Cauchy(0.0, self.scale)._logpdf(x)

    def _logcdf(self, x: Real) -> Real:
        return _log_share_of_right_angle(x, self.scale)

    def _logsf(self, x: Real) -> Real:
        return _log_share_of_right_angle(self.scale, x)

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        return self.scale * np.abs(rng.standard_cauchy(shape))


def _log_share_of_right_angle(rise: Real, run: Real) -> Real:
    share, rest = np.arctan2(rise, run) * (2 / math.pi), np.arctan2(run, rise) * (2 / math.pi)
    return np.where(rise < run, np.log(share), np.log1p(-rest))


class LogNormal(StrictlyPositive):
    """A value whose log is normal."""

    def __init__(self, meanlog: Given = 0.0, sdlog: Given = 1.0) -> None:
        self.of_log = Normal(meanlog, sdlog)

    def valid(self) -> Truth:
        return self.of_log.scale > 0

    def _logpdf(self, x: Real) -> Real:
        return self.of_log.logpdf(np.log(x)) - np.log(x)

    def _logcdf(self, x: Real) -> Real:
        return self.of_log._logcdf(np.log(x))

    def _logsf(self, x: Real) -> Real:
        return self.of_log._logsf(np.log(x))

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        return np.exp(self.of_log._draw(rng, shape))


class Exponential(Positive):
    """With mean 1 / rate, or `scale`."""

    def __init__(self, rate: Given = None, *, scale: Given = None) -> None:
        self.rate = _rate(rate, scale)

    def valid(self) -> Truth:
        return self.rate > 0

    def _logpdf(self, x: Real) -> Real:
        return np.log(self.rate) - self.rate * x

    def _logsf(self, x: Real) -> Real:
        return -self.rate * x

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        return rng.standard_exponential(shape) / self.rate


class Gamma(Positive):
    """With mean shape / rate, or shape * scale."""

    def __init__(self, shape: Given, rate: Given = None, *, scale: Given = None) -> None:
        self.shape, self.rate = real(shape), _rate(rate, scale)

    def valid(self) -> Truth:
        return (self.shape > 0) & (self.rate > 0)

    def _logpdf(self, x: Real) -> Real:
        constant = self.shape * np.log(self.rate) - log_gamma(self.shape)
        return times(self.shape - 1.0, np.log(x)) - self.rate * x + constant

    def _logcdf(self, x: Real) -> Real:
        return log_gamma_tail(self.shape, self.rate * x, upper=False)

    def _logsf(self, x: Real) -> Real:
        return log_gamma_tail(self.shape, self.rate * x, upper=True)

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        return rng.standard_gamma(self.shape, shape) / self.rate


class ChiSquare(Gamma):
    """The sum of `df` squared standard normals."""

    def __init__(self, df: Given) -> None:
        super().__init__(0.5 * real(df), 0.5)


class InverseGamma(StrictlyPositive):
    """The reciprocal of a gamma whose rate is `scale`."""

    def __init__(self, shape: Given, scale: Given = 1.0) -> None:
        self.shape, self.scale = real(shape), real(scale)

    def valid(self) -> Truth:
        return (self.shape > 0) & (self.scale > 0)

    def _logpdf(self, x: Real) -> Real:
        constant = self.shape * np.log(self.scale) - log_gamma(self.shape)
        return constant - (self.shape + 1.0) * np.log(x) - self.scale / x

    def _logcdf(self, x: Real) -> Real:
        return log_gamma_tail(self.shape, self.scale / x, upper=True)

    def _logsf(self, x: Real) -> Real:
        return log_gamma_tail(self.shape, self.scale / x, upper=False)

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        return self.scale / rng.standard_gamma(self.shape, shape)


class Weibull(Positive):
    """P(X > x) is exp(-(x / scale)**shape)."""

    def __init__(self, shape: Given, scale: Given = 1.0) -> None:
        self.shape, self.scale = real(shape), real(scale)

    def valid(self) -> Truth:
        return (self.shape > 0) & (self.scale > 0)

    def _log_ratio(self, x: Real) -> Real:
        return np.log(x) - np.log(self.scale)

    def _logpdf(self, x: Real) -> Real:
        log_hazard = np.log(self.shape) - np.log(self.scale) + times(self.shape - 1.0, self._log_ratio(x))
        return log_hazard + self._logsf(x)

    def _logcdf(self, x: Real) -> Real:
        exponent = self.shape * self._log_ratio(x)
        return np.where(exponent < -40, exponent, log1m_exp(-np.exp(exponent)))

    def _logsf(self, x: Real) -> Real:
        return -np.exp(self.shape * self._log_ratio(x))

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        return self.scale * rng.weibull(self.shape, shape)


class Pareto(Positive):
    """P(X > x) is (xmin / x)**alpha."""

    def __init__(self, xmin: Given, alpha: Given) -> None:
        self.lower, self.alpha = real(xmin), real(alpha)

    def valid(self) -> Truth:
        return (self.lower > 0) & (self.alpha > 0)

    def _logpdf(self, x: Real) -> Real:
        return np.log(self.alpha) - np.log(x) + self._logsf(x)

    def _logsf(self, x: Real) -> Real:
        return self.alpha * (np.log(self.lower) - np.log(x))

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        return self.lower * (1.0 + rng.pareto(self.alpha, shape))


class InverseGaussian(StrictlyPositive):
    """With variance mean**3 / shape."""

    def __init__(self, mean: Given, shape: Given = 1.0) -> None:
        self.mean, self.shape = real(mean), real(shape)

    def valid(self) -> Truth:
        return (self.mean > 0) & (self.shape > 0)

    def _logpdf(self, x: Real) -> Real:
        distance = self.shape * (x / self.mean - 1.0) ** 2 / x
        return 0.5 * (np.log(self.shape) - 3.0 * np.log(x) - distance) - LOG_ROOT_TAU

    def _parts(self, x: Real) -> tuple[Real, Real]:
        root = np.sqrt(self.shape / x)
        reflection = 2.0 * self.shape / self.mean + log_ndtr(-root * (x / self.mean + 1.0))
        return root * (x / self.mean - 1.0), reflection

    def _logcdf(self, x: Real) -> Real:
        z, reflection = self._parts(x)
        return np.logaddexp(log_ndtr(z), reflection)

    def _logsf(self, x: Real) -> Real:
        z, reflection = self._parts(x)
        return log_diff_exp(log_ndtr(-z), reflection)

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        return rng.wald(self.mean, self.shape, shape)
