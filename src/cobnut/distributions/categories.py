"""Families over a finite set of categories. They count from one, as in R and Stan, unless `first=0`."""

import numpy as np

from cobnut.distributions.base import Distribution, Rng, Shape, check_length
from cobnut.distributions.links import Argument, ComplementaryLogLog, Given, Probit, Softmax, argument, real
from cobnut.distributions.numerics import (
    Real,
    Truth,
    across,
    choose,
    is_count,
    log1m_exp,
    log_gamma,
    log_sum_exp,
    softplus,
    times,
)

# How far from one the sum of probabilities may be.
SIMPLEX_SLACK = 1e-6
# Stands for the cutpoints at infinity, without the NaNs that arithmetic on those gives.
_FAR = 1e300


def probabilities(prob: Given, logit: Given) -> Argument:
    result = argument("prob or logit", prob, Softmax, logit)
    if np.ndim(result.given) == 0:
        raise ValueError("The probabilities of the categories must be a vector, or one row for each value.")
    return result


def is_simplex(prob: Argument) -> Truth:
    if isinstance(prob, Softmax):
        return True
    return np.all(prob.value >= 0, axis=-1) & (np.abs(np.sum(prob.value, axis=-1) - 1.0) < SIMPLEX_SLACK)


def _pick(values: Real, position: Real) -> Real:
    """From the last axis of `values`. Positions outside it give any value, and NaN gives NaN."""
    table = np.asarray(values)
    count = table.shape[-1]
    if table.ndim == 1:
        inside = (position >= 0) & (position < count)
        picked = table[np.where(inside, position, 0.0).astype(np.int64)]
    else:
        picked = np.sum(np.where(across(position) == np.arange(count), table, 0.0), axis=-1)
    return choose(np.isnan(position), np.nan, picked)


def draw_positions(rng: Rng, prob: Real, shape: Shape) -> np.ndarray:
    return np.sum(across(rng.random(shape)) >= np.cumsum(prob, axis=-1)[..., :-1], axis=-1)


class Categorical(Distribution):
    """One of the whole numbers from `first` on, with a `prob` or `logit` for each."""

    discrete = True
    lower: int
    upper: int

    def __init__(self, prob: Given = None, *, logit: Given = None, first: int = 1) -> None:
        self.prob = probabilities(prob, logit)
        self.lower, self.upper = first, first + self.prob.given.shape[-1] - 1

    @property
    def batch_shape(self) -> Shape:
        return np.shape(self.prob.given)[:-1]

    def valid(self) -> Truth:
        return is_simplex(self.prob)

    def _logpdf(self, k: Real) -> Real:
        if type(self.prob) is Argument:  # the log of a zero that no row picks would spoil the gradient
            return np.log(_pick(self.prob.value, k - self.lower))
        return _pick(self.prob.log, k - self.lower)

    def _log_total(self, included: Truth) -> Real:
        return log_sum_exp(np.where(included, self.prob.log, -np.inf))

    def _logcdf(self, k: Real) -> Real:
        return self._log_total(np.arange(self.lower, self.upper + 1) <= across(k))

    def _logsf(self, k: Real) -> Real:
        return self._log_total(np.arange(self.lower, self.upper + 1) > across(k))

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        return self.lower + draw_positions(rng, self.prob.value, shape)


class OrderedLogistic(Distribution):
    """`logit P(X <= k) = cutpoints[k] - phi`."""

    discrete = True
    lower: int
    upper: int

    def __init__(self, phi: Given, cutpoints: Given, *, first: int = 1) -> None:
        self.phi, self.cutpoints = real(phi), np.atleast_1d(real(cutpoints))
        self.lower, self.upper = first, first + self.cutpoints.shape[-1]

    @property
    def batch_shape(self) -> Shape:
        return np.broadcast_shapes(np.shape(self.phi), self.cutpoints.shape[:-1])

    def _edges(self) -> tuple[Real, Real]:
        """Where each category starts and ends."""
        far = np.full((*self.cutpoints.shape[:-1], 1), _FAR)
        return np.concatenate([-far, self.cutpoints], axis=-1), np.concatenate([self.cutpoints, far], axis=-1)

    def valid(self) -> Truth:
        starts, ends = self._edges()
        return np.all(starts <= ends, axis=-1)

    def _logpdf(self, k: Real) -> Real:
        # A difference of two logistic functions is a product of three terms, none of which cancels.
        starts, ends = self._edges()
        place = k - self.lower
        width = _pick(log1m_exp(starts - ends), place)
        return width - softplus(self.phi - _pick(ends, place)) - softplus(_pick(starts, place) - self.phi)

    def _logcdf(self, k: Real) -> Real:
        return -softplus(self.phi - _pick(self.cutpoints, k - self.lower))

    def _logsf(self, k: Real) -> Real:
        return -softplus(_pick(self.cutpoints, k - self.lower) - self.phi)

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        return self.lower + np.sum(across(self.phi + rng.logistic(size=shape)) > self.cutpoints, axis=-1)


class OrderedProbit(OrderedLogistic):
    """`probit P(X <= k) = cutpoints[k] - phi`."""

    link: type[Argument] = Probit

    def _logpdf(self, k: Real) -> Real:
        # The outer categories lack an edge. A finite stand-in keeps their derivatives finite too.
        cuts, place = self.cutpoints, k - self.lower
        edges = np.concatenate([cuts[..., :1] - 1.0, cuts, cuts[..., -1:] + 1.0], axis=-1)
        start, end = (self.link(_pick(edges, place + side) - self.phi).log_complement for side in (0.0, 1.0))
        start = choose(k == self.lower, 0.0, start)
        return choose(k == self.upper, start, start + log1m_exp(choose(k == self.upper, -1.0, end - start)))

    def _logcdf(self, k: Real) -> Real:
        return self.link(_pick(self.cutpoints, k - self.lower) - self.phi).log

    def _logsf(self, k: Real) -> Real:
        return self.link(_pick(self.cutpoints, k - self.lower) - self.phi).log_complement

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        below = self.link(self.cutpoints - across(self.phi)).value
        return self.lower + np.sum(across(rng.random(shape)) > below, axis=-1)


class OrderedCloglog(OrderedProbit):
    """`cloglog P(X <= k) = cutpoints[k] - phi`."""

    link = ComplementaryLogLog


class Multinomial(Distribution):
    """A vector of counts. With `size` None, their total is taken as given."""

    discrete = True
    event_ndim = 1
    lower: Real = 0.0

    def __init__(self, size: Given, prob: Given = None, *, logit: Given = None) -> None:
        self.size = None if size is None else real(size)
        self.prob = probabilities(prob, logit)

    @property
    def batch_shape(self) -> Shape:
        of_size = () if self.size is None else self.size.shape
        return np.broadcast_shapes(np.shape(self.prob.given)[:-1], of_size)

    def valid(self) -> Truth:
        return is_simplex(self.prob) & (True if self.size is None else is_count(self.size))

    def excludes(self, x: Real) -> Truth:
        outside = np.any(super().excludes(x), axis=-1)
        return outside if self.size is None else outside | (np.sum(x, axis=-1) != self.size)

    def _logpdf(self, x: Real) -> Real:
        check_length(x, self.prob.given.shape[-1])
        ways = log_gamma(np.sum(x, axis=-1) + 1.0) - np.sum(log_gamma(x + 1.0), axis=-1)
        return ways + np.sum(times(x, self.prob.log), axis=-1)

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        if self.size is None:
            raise ValueError("To draw from a multinomial, give its size: dmultinom(size, prob).")
        prob = self.prob.value / np.sum(self.prob.value, axis=-1, keepdims=True)
        return rng.multinomial(self.size.astype(np.int64), prob, shape)
