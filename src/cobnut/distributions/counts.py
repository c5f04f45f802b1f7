"""Families of counts. Each probability or rate may be given through its link, which keeps the tails exact."""

import math
from collections.abc import Callable

import numpy as np

from cobnut.distributions.base import Distribution, Rng, Shape
from cobnut.distributions.links import Argument, Given, Log, Logit, argument, real
from cobnut.distributions.numerics import (
    MODERATE,
    Floats,
    Real,
    Truth,
    across,
    choose,
    is_count,
    log_beta_tail,
    log_gamma_tail,
    log_multichoose,
    log_sum_exp,
    poisson_log_mass,
    surely,
    times,
)


class Count(Distribution):
    discrete = True
    lower: Real = 0.0


class Binomial(Count):
    """The successes in `size` trials."""

    def __init__(self, size: Given, prob: Given = None, *, logit: Given = None) -> None:
        self.size, self.prob = real(size), argument("prob or logit", prob, Logit, logit)

    @property
    def upper(self) -> Real:
        return self.size

    def valid(self) -> Truth:
        return is_count(self.size) & self.prob.is_probability()

    def _logpdf(self, k: Real) -> Real:
        n, p = self.size, self.prob
        if np.ndim(n) == 0 and surely(n == 1):
            return choose(np.isnan(k), np.nan, p.log_chance_of_one(k))
        if np.all(n < MODERATE):
            return log_multichoose(n - k + 1.0, k) + p.log_chance(k, n - k)
        # Two Poisson counts given their sum: each of these is accurate for huge counts.
        log_n = np.log(n)
        successes = poisson_log_mass(k, n * p.value, log_n + p.log)
        failures = poisson_log_mass(n - k, n * p.complement, log_n + p.log_complement)
        return successes + failures - poisson_log_mass(n, n, log_n)

    def _logcdf(self, k: Real) -> Real:
        return log_beta_tail(self.size - k, k + 1.0, self.prob.complement, self.prob.value)

    def _logsf(self, k: Real) -> Real:
        return log_beta_tail(k + 1.0, self.size - k, self.prob.value, self.prob.complement)

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        return rng.binomial(self.size.astype(np.int64), self.prob.value, shape)


class Bernoulli(Binomial):
    """1 with probability `prob`, and otherwise 0."""

    def __init__(self, prob: Given = None, *, logit: Given = None) -> None:
        super().__init__(1, prob, logit=logit)

    def _logcdf(self, k: Real) -> Real:
        return self.prob.log_complement + 0.0 * k

    def _logsf(self, k: Real) -> Real:
        return self.prob.log + 0.0 * k


class BetaBinomial(Count):
    """A binomial whose probability is drawn from a beta."""

    def __init__(self, size: Given, shape1: Given, shape2: Given) -> None:
        self.size, self.shape1, self.shape2 = real(size), real(shape1), real(shape2)

    @property
    def upper(self) -> Real:
        return self.size

    def valid(self) -> Truth:
        return is_count(self.size) & (self.shape1 > 0) & (self.shape2 > 0)

    def _logpdf(self, k: Real) -> Real:
        ways = log_multichoose(self.shape1, k) + log_multichoose(self.shape2, self.size - k)
        return ways - log_multichoose(self.shape1 + self.shape2, self.size)

    def _log_mass_where(self, includes: Callable[[Real], Real]) -> Real:
        counts = np.arange(np.max(self.size) + 1.0)
        each = BetaBinomial(across(self.size), across(self.shape1), across(self.shape2)).logpdf(counts)
        return log_sum_exp(np.where(includes(counts), each, -np.inf))

    def _logcdf(self, k: Real) -> Real:
        return self._log_mass_where(lambda counts: counts <= across(k))

    def _logsf(self, k: Real) -> Real:
        return self._log_mass_where(lambda counts: counts > across(k))

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        return rng.binomial(self.size.astype(np.int64), rng.beta(self.shape1, self.shape2, shape), shape)


class Poisson(Count):
    """Counts with mean `rate`."""

    def __init__(self, rate: Given = None, *, log_rate: Given = None) -> None:
        self.rate = argument("rate or log_rate", rate, Log, log_rate)

    def valid(self) -> Truth:
        return self.rate.is_rate()

    def _logpdf(self, k: Real) -> Real:
        return poisson_log_mass(k, self.rate.value, self.rate.log)

    def _logcdf(self, k: Real) -> Real:
        return log_gamma_tail(k + 1.0, self.rate.value, upper=True)

    def _logsf(self, k: Real) -> Real:
        return log_gamma_tail(k + 1.0, self.rate.value, upper=False)

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        return _poisson_draw(rng, self.rate.value, shape)


def _poisson_draw(rng: Rng, mean: Real, shape: Shape) -> Real:
    # Vague priors on a log scale reach means that no 64-bit count can hold. Those saturate.
    return rng.poisson(np.minimum(mean, 4e18), shape)


class _ChanceOfStopping(Argument):
    """dispersion / (mean + dispersion), which is nearly one for a nearly Poisson count."""

    def __init__(self, mean: Argument, dispersion: Floats) -> None:
        self.mean, self.dispersion = mean, dispersion

    @property
    def given(self) -> Floats:  # type: ignore[override]
        return self.dispersion / (self.mean.value + self.dispersion)

    @property
    def complement(self) -> Real:
        return self.mean.value / (self.mean.value + self.dispersion)

    def is_probability(self) -> Truth:
        return self.mean.is_rate()

    def log_chance(self, successes: Real, failures: Real) -> Real:
        if isinstance(self.mean, Log):
            return Logit(np.log(self.dispersion) - self.mean.log).log_chance(successes, failures)
        mean, size = self.mean.value, self.dispersion
        return -successes * np.log1p(mean / size) - times(failures, np.log1p(size / mean))


class FailuresBeforeSuccesses(Count):
    """The negative binomial as R and SciPy have it: failures before `size` successes."""

    def __init__(self, size: Given, prob: Given = None, *, logit: Given = None) -> None:
        self.size, self.prob = real(size), argument("prob or logit", prob, Logit, logit)

    def valid(self) -> Truth:
        possible = isinstance(self.prob, _ChanceOfStopping | Logit) or self.prob.value > 0
        return (self.size > 0) & self.prob.is_probability() & possible

    def _logpdf(self, k: Real) -> Real:
        return log_multichoose(self.size, k) + self.prob.log_chance(self.size, k)

    def _logcdf(self, k: Real) -> Real:
        return log_beta_tail(self.size, k + 1.0, self.prob.value, self.prob.complement)

    def _logsf(self, k: Real) -> Real:
        return log_beta_tail(k + 1.0, self.size, self.prob.complement, self.prob.value)

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        return _poisson_draw(rng, rng.gamma(self.size, self.prob.complement / self.prob.value, shape), shape)


class NegativeBinomial(FailuresBeforeSuccesses):
    """The variance is `mean + mean**2 / dispersion`."""

    def __init__(self, mean: Given = None, dispersion: Given = 1.0, *, log_mean: Given = None) -> None:
        size = real(dispersion)
        super().__init__(size, _ChanceOfStopping(argument("mean or log_mean", mean, Log, log_mean), size))


class Geometric(FailuresBeforeSuccesses):
    """Failures before the first success, as in R."""

    def __init__(self, prob: Given = None, *, logit: Given = None) -> None:
        super().__init__(1.0, prob, logit=logit)

    def _logpdf(self, k: Real) -> Real:
        return self.prob.log_chance(1.0, k)

    def _logcdf(self, k: Real) -> Real:
        return Distribution._logcdf(self, k)

    def _logsf(self, k: Real) -> Real:
        return (k + 1.0) * self.prob.log_complement


class DiscreteUniform(Count):
    """The whole numbers from `min` to `max`, both included."""

    lower: Floats
    upper: Floats

    def __init__(self, min: Given, max: Given) -> None:
        self.lower, self.upper = real(min), real(max)

    def valid(self) -> Truth:
        is_whole = is_count(self.upper - self.lower) & (self.lower == np.floor(self.lower))
        return is_whole & (self.upper < math.inf)

    def _log_share(self, count: Real) -> Real:
        return np.log(count / (self.upper - self.lower + 1.0))

    def _logpdf(self, k: Real) -> Real:
        return self._log_share(1.0) + 0.0 * k

    def _logcdf(self, k: Real) -> Real:
        return self._log_share(k - self.lower + 1.0)

    def _logsf(self, k: Real) -> Real:
        return self._log_share(self.upper - k)

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        return rng.integers(self.lower.astype(np.int64), self.upper.astype(np.int64), shape, endpoint=True)


class ZeroInflated(Count):
    """Zero with probability `p_zero`, and otherwise a draw from `count`."""

    def __init__(self, p_zero: Given, count: Distribution) -> None:
        if not (isinstance(count, Distribution) and count.discrete and count.event_ndim == 0):
            raise TypeError("Zero inflation needs a distribution of counts, such as poisson(rate).")
        self.p_zero, self.count = argument("p_zero", p_zero), count

    @property
    def upper(self) -> Real:
        return self.count.upper

    def valid(self) -> Truth:
        return self.p_zero.is_probability() & self.count.valid() & (self.count.lower >= 0)

    def _logpdf(self, k: Real) -> Real:
        counted = self.p_zero.log_complement + self.count.logpdf(k)
        return choose(k == 0, np.logaddexp(self.p_zero.log, counted), counted)

    def _logcdf(self, k: Real) -> Real:
        return np.logaddexp(self.p_zero.log, self.p_zero.log_complement + self.count.logcdf(k))

    def _logsf(self, k: Real) -> Real:
        return self.p_zero.log_complement + self.count.logsf(k)

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        return np.where(rng.random(shape) < self.p_zero.value, 0, self.count._draw(rng, shape))
