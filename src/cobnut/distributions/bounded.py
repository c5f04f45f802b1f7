"""Continuous families on an interval."""

import math
from functools import cache

import numpy as np

from cobnut.compiler.runtime.intrinsics import stop_gradient
from cobnut.distributions.base import Distribution, Rng, Shape
from cobnut.distributions.links import Given, real
from cobnut.distributions.numerics import (
    Floats,
    Real,
    Truth,
    across,
    log1m_exp,
    log_beta,
    log_beta_tail,
    times,
)


class Uniform(Distribution):
    """Flat from `min` to `max`."""

    lower: Floats
    upper: Floats

    def __init__(self, min: Given = 0.0, max: Given = 1.0) -> None:
        self.lower, self.upper = real(min), real(max)

    def valid(self) -> Truth:
        return (self.lower < self.upper) & np.isfinite(self.upper - self.lower)

    def _logpdf(self, x: Real) -> Real:
        # The zero gives the result the shape of x, and passes on a NaN.
        return 0.0 * x - np.log(self.upper - self.lower)

    def _logcdf(self, x: Real) -> Real:
        return np.log((x - self.lower) / (self.upper - self.lower))

    def _logsf(self, x: Real) -> Real:
        return np.log((self.upper - x) / (self.upper - self.lower))

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        return rng.uniform(self.lower, self.upper, shape)


class LogUniform(Uniform):
    """A value from `min` to `max` whose log is uniform."""

    def __init__(self, min: Given, max: Given) -> None:
        super().__init__(min, max)

    def valid(self) -> Truth:
        return super().valid() & (self.lower > 0)

    def _of_log(self) -> Uniform:
        return Uniform(np.log(self.lower), np.log(self.upper))

    def _logpdf(self, x: Real) -> Real:
        return self._of_log()._logpdf(0.0) - np.log(x)

    def _logcdf(self, x: Real) -> Real:
        return self._of_log()._logcdf(np.log(x))

    def _logsf(self, x: Real) -> Real:
        return self._of_log()._logsf(np.log(x))

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        return np.exp(self._of_log()._draw(rng, shape))


class Beta(Distribution):
    """On (0, 1), with mean shape1 / (shape1 + shape2)."""

    lower: Real = 0.0
    upper: Real = 1.0

    def __init__(self, shape1: Given, shape2: Given) -> None:
        self.shape1, self.shape2 = real(shape1), real(shape2)

    def valid(self) -> Truth:
        return (self.shape1 > 0) & (self.shape2 > 0)

    def _logpdf(self, x: Real) -> Real:
        kernel = times(self.shape1 - 1.0, np.log(x)) + times(self.shape2 - 1.0, np.log1p(-x))
        return kernel - log_beta(self.shape1, self.shape2)

    def _logcdf(self, x: Real) -> Real:
        return log_beta_tail(self.shape1, self.shape2, x, 1.0 - x)

    def _logsf(self, x: Real) -> Real:
        return log_beta_tail(self.shape2, self.shape1, 1.0 - x, x)

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        return rng.beta(self.shape1, self.shape2, shape)


@cache
def _legendre_rule() -> tuple[np.ndarray, np.ndarray]:
    nodes, weights = np.polynomial.legendre.leggauss(48)
    return (nodes + 1) / 2, weights / 2


class VonMises(Distribution):
    """Angles in radians. The density is periodic; the cdf and the draws are on the turn centred on `mu`."""

    is_circular = True

    def __init__(self, mu: Given, kappa: Given) -> None:
        self.mu, self.kappa = real(mu), real(kappa)

    @property
    def lower(self) -> Real:
        return self.mu - math.pi

    @property
    def upper(self) -> Real:
        return self.mu + math.pi

    def valid(self) -> Truth:
        return self.kappa >= 0

    def excludes(self, x: Real) -> Truth:
        return False

    def _log_normaliser(self) -> Real:
        from scipy.special import i0e

        return np.log(math.tau * i0e(self.kappa))

    def _logpdf(self, x: Real) -> Real:
        return -2.0 * self.kappa * np.sin(0.5 * (x - self.mu)) ** 2 - self._log_normaliser()

    def _log_mass_beyond(self, angle: Real) -> Real:
        """By quadrature from `angle` to where the density has fallen by e^40, or to pi."""
        nodes, weights = _legendre_rule()
        height = np.sin(0.5 * angle) ** 2
        end = stop_gradient(2.0 * np.arcsin(np.sqrt(np.minimum(height + 20.0 / self.kappa, 1.0))))
        drop = np.sin(0.5 * (across(angle) + across(end - angle) * nodes)) ** 2 - across(height)
        area = (end - angle) * np.sum(weights * np.exp(-2.0 * across(self.kappa) * drop), axis=-1)
        return np.log(area) - 2.0 * self.kappa * height - self._log_normaliser()

    def _log_mass_below(self, angle: Real) -> Real:
        tail = self._log_mass_beyond(np.where(angle < 0, -angle, angle))
        return np.where(angle < 0, tail, log1m_exp(tail))

    def _logcdf(self, x: Real) -> Real:
        return self._log_mass_below(x - self.mu)

    def _logsf(self, x: Real) -> Real:
        return self._log_mass_below(self.mu - x)

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        return self.mu + rng.vonmises(0.0, self.kappa, shape)
