"""Continuous families on the whole real line."""

import math
from functools import cache

import numpy as np

from cobnut.distributions.base import LocationScale, Rng, Shape
from cobnut.distributions.links import Given, real
from cobnut.distributions.numerics import (
    LOG_2,
    LOG_ROOT_TAU,
    Real,
    Truth,
    across,
    log1m_exp,
    log_beta,
    log_beta_tail,
    log_ndtr,
    softplus,
)


class Normal(LocationScale):
    """With standard deviation `sd`."""

    def __init__(self, mean: Given = 0.0, sd: Given = 1.0) -> None:
        super().__init__(mean, sd)

    def logpdf(self, x: Given) -> Real:
        # The log of a bad scale is NaN already, and a bare sum of squares is what the compiler reduces best.
        with np.errstate(all="ignore"):
            return self._logpdf(real(x))

    def standard_logpdf(self, z: Real) -> Real:
        return -0.5 * z**2 - LOG_ROOT_TAU

    def _standard_logcdf(self, z: Real) -> Real:
        return log_ndtr(z)

    def _standard_draw(self, rng: Rng, shape: Shape) -> Real:
        return rng.standard_normal(shape)


class StudentT(LocationScale):
    """Student's t with `df` degrees of freedom, shifted and stretched."""

    def __init__(self, df: Given, location: Given = 0.0, scale: Given = 1.0) -> None:
        # Long before this bound, the family is the normal to every digit.
        self.df = np.minimum(real(df), 1e100)
        super().__init__(location, scale)

    def valid(self) -> Truth:
        return (self.df > 0) & (self.scale > 0)

    def standard_logpdf(self, z: Real) -> Real:
        constant = log_beta(0.5 * self.df, 0.5) + 0.5 * np.log(self.df)
        return -0.5 * (self.df + 1.0) * np.log1p(z**2 * (1.0 / self.df)) - constant

    def _standard_logcdf(self, z: Real) -> Real:
        total = self.df + z**2
        beyond = log_beta_tail(0.5 * self.df, 0.5, self.df / total, z**2 / total) - LOG_2
        # The form above is in z squared, which has lost the slope at zero.
        near_zero = np.log(0.5 + z * np.exp(self.standard_logpdf(0.0)))
        return np.where(np.abs(z) < 1e-8, near_zero, np.where(z < 0, beyond, log1m_exp(beyond)))

    def _standard_draw(self, rng: Rng, shape: Shape) -> Real:
        return rng.standard_t(self.df, shape)


class Cauchy(LocationScale):
    """Student's t with one degree of freedom."""

    def standard_logpdf(self, z: Real) -> Real:
        return -np.log1p(z**2) - math.log(math.pi)

    def _standard_logcdf(self, z: Real) -> Real:
        return np.where(z < 0, np.log(np.arctan2(1.0, -z) / math.pi), np.log1p(-np.arctan2(1.0, z) / math.pi))

    def _standard_draw(self, rng: Rng, shape: Shape) -> Real:
        return rng.standard_cauchy(shape)


class Laplace(LocationScale):
    """The double exponential, with variance 2 * scale**2."""

    def standard_logpdf(self, z: Real) -> Real:
        return -np.abs(z) - LOG_2

    def _standard_logcdf(self, z: Real) -> Real:
        return np.where(z < 0, z - LOG_2, np.log1p(-0.5 * np.exp(-z)))

    def _standard_draw(self, rng: Rng, shape: Shape) -> Real:
        return rng.laplace(size=shape)


class Logistic(LocationScale):
    """Its standard cdf is the inverse logit."""

    def standard_logpdf(self, z: Real) -> Real:
        distance = np.abs(z)
        return -distance - 2.0 * np.log1p(np.exp(-distance))

    def _standard_logcdf(self, z: Real) -> Real:
        return -softplus(-z)

    def _standard_draw(self, rng: Rng, shape: Shape) -> Real:
        return rng.logistic(size=shape)


class Gumbel(LocationScale):
    """The distribution of a maximum."""

    def standard_logpdf(self, z: Real) -> Real:
        return -z - np.exp(-z)

    def _standard_logcdf(self, z: Real) -> Real:
        return -np.exp(-z)

    def _standard_logsf(self, z: Real) -> Real:
        return np.where(z > 40, -z, log1m_exp(-np.exp(-z)))

    def _standard_draw(self, rng: Rng, shape: Shape) -> Real:
        return rng.gumbel(size=shape)


class SkewNormal(LocationScale):
    """Skewed to the right if `alpha` is positive, and normal if it is 0."""

    def __init__(self, location: Given = 0.0, scale: Given = 1.0, alpha: Given = 0.0) -> None:
        super().__init__(location, scale)
        self.alpha = real(alpha)

    def standard_logpdf(self, z: Real) -> Real:
        return _skew_logpdf(z, self.alpha)

    def _standard_logcdf(self, z: Real) -> Real:
        return _skew_logcdf(z, self.alpha)

    def _standard_logsf(self, z: Real) -> Real:
        return _skew_logcdf(-z, -self.alpha)

    def _standard_draw(self, rng: Rng, shape: Shape) -> Real:
        folded, plain = np.abs(rng.standard_normal(shape)), rng.standard_normal(shape)
        return (self.alpha * folded + plain) / np.hypot(1.0, self.alpha)


def _skew_logpdf(z: Real, alpha: Real) -> Real:
    return LOG_2 - LOG_ROOT_TAU - 0.5 * z**2 + log_ndtr(alpha * z)


def _skew_logcdf(z: Real, alpha: Real) -> Real:
    """Always from the tail on z's side of zero, which is the one that can be tiny."""
    side = np.where(z < 0, 1.0, -1.0)
    tail = _skew_left_tail(side * z, side * alpha)
    return np.where(z < 0, tail, log1m_exp(tail))


@cache
def _laguerre_rule() -> tuple[np.ndarray, np.ndarray]:
    nodes, weights = np.polynomial.laguerre.laggauss(32)
    return nodes, weights * np.exp(nodes)


def _skew_left_tail(z: Real, alpha: Real) -> Real:
    from scipy.special import ndtr, owens_t

    result = np.log(ndtr(z) - 2.0 * owens_t(z, alpha))
    curvature = 1.0 + np.maximum(alpha, 0.0) ** 2
    far = z * np.sqrt(curvature) < -3
    if np.any(far):
        # That difference cancels or underflows. The density falls about exponentially, so integrate it.
        nodes, weights = _laguerre_rule()
        z = np.where(far, z, -3.0)
        rate, peak = -z * curvature, _skew_logpdf(z, alpha)
        along = _skew_logpdf(across(z) - nodes / across(rate), across(alpha)) - across(peak)
        result = np.where(far, peak + np.log(np.sum(weights * np.exp(along), axis=-1) / rate), result)
    return result
