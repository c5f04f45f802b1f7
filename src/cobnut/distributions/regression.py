"""Families that regressions need: hurdles, weighted rows, and a prior on all coefficients at once."""

import copy
from itertools import groupby
from typing import Self

import numpy as np

from cobnut.distributions.base import Distribution, Rng, Shape, check_length
from cobnut.distributions.compound import Modified, Truncated, univariate
from cobnut.distributions.links import Given, argument, real
from cobnut.distributions.numerics import Real, Truth, choose, log1m_exp, times
from cobnut.distributions.real_line import Normal


class Hurdle(Modified):
    """Zero with probability `p_zero`, and otherwise a draw from `base` that is above zero."""

    lower: Real = 0.0

    def __init__(self, p_zero: Given, base: Distribution) -> None:
        self.p_zero, self.base = argument("p_zero", p_zero), univariate(base, "A hurdle")

    def valid(self) -> Truth:
        return self.p_zero.is_probability() & self.base.valid() & (self.base.lower >= 0)

    def log_above_zero(self) -> Real:
        """The log of the factor by which `base` is scaled there."""
        return self.p_zero.log_complement - (log1m_exp(self.base.logpdf(0.0)) if self.discrete else 0.0)

    def _logpdf(self, x: Real) -> Real:
        # Any value that the base can give will do in the place of a zero.
        stand_in = 1.0 if self.discrete else np.minimum(1.0, 0.5 * self.base.upper)
        return choose(
            x == 0, self.p_zero.log, self.log_above_zero() + self.base.logpdf(choose(x == 0, stand_in, x))
        )

    def logsf(self, x: Given) -> Real:
        return choose(real(x) < 0, 0.0, self.log_above_zero() + self.base.logsf(x))

    def logcdf(self, x: Given) -> Real:
        return log1m_exp(self.logsf(x))

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        above = Truncated(self.base, lower=1.0) if self.discrete else self.base
        return np.where(rng.random(shape) < self.p_zero.value, 0, above._draw(rng, shape))


class Weighted(Modified):
    """`base`, with each value's log density counted `weight` times. Draws are those of `base`."""

    def __init__(self, base: Distribution, weight: Given = 1.0) -> None:
        self.base, self.weight = univariate(base, "A weight"), real(weight)

    def valid(self) -> Truth:
        return self.base.valid() & (self.weight >= 0)

    def excludes(self, x: Real) -> Truth:
        return self.base.excludes(x)

    def _logpdf(self, x: Real) -> Real:
        return times(self.weight, self.base._logpdf(x))

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        return self.base._draw(rng, shape)


def _in_runs(priors: tuple[Distribution, ...]) -> list[tuple[slice, Distribution]]:
    """Neighbouring normals as one, so that a thousand of them are one loop."""
    runs: list[tuple[slice, Distribution]] = []
    for is_normal, places in groupby(range(len(priors)), lambda k: type(priors[k]) is Normal):
        own = list(places)
        normals = [prior for k in own if isinstance(prior := priors[k], Normal)]
        if is_normal:
            merged = Normal(np.array([x.location for x in normals]), np.array([x.scale for x in normals]))
            runs.append((slice(own[0], own[-1] + 1), merged))
        else:
            runs += [(slice(k, k + 1), priors[k]) for k in own]
    return runs


def has_a_circle(leads_to: np.ndarray) -> bool:
    """Whether a matrix of truth values has a path from some element back to itself."""
    while len(leads_to) and not (goes_on := leads_to.any(axis=1)).all():
        leads_to = leads_to[np.ix_(goes_on, goes_on)]
    return bool(len(leads_to))


def _mixing(plus: np.ndarray, centres: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """From coefficients to what their priors are on. It keeps volumes, so it needs no Jacobian."""
    mixing = np.eye(len(ends))
    if plus.shape[1:] != (3,) or not np.isin(plus[:, :2], 1 + np.arange(len(ends))).all():
        raise ValueError("Each row of plus is two coefficients, by their places from 1, and a number.")
    rows, columns = plus[:, :2].T.astype(np.int64) - 1
    np.add.at(mixing, (rows, columns), plus[:, 2])
    if centres.ndim:
        mixing[0] += centres - np.eye(1, len(ends))[0]
    if has_a_circle(mixing != np.eye(len(ends))) or np.isfinite(ends[rows]).any():
        raise ValueError("plus cannot lead from a coefficient back to itself, or move one that has bounds.")
    return mixing


class Coefficients(Distribution):
    """A vector with a prior for each element. If `centres` is a vector, the first is on `sum(centres * b)`.

    With the means of a design's columns as `centres`, that is the intercept at an average row. Its prior then
    does not depend on where a predictor has its zero. `plus` does the same for the others: with a row
    (j, k, c), prior j is on `b[j] + c * b[k]`, counting from 1.
    """

    event_ndim = 1

    def __init__(self, centres: Given, *components: Distribution, plus: Given = None) -> None:
        priors = tuple([univariate(prior, "A coefficient") for prior in components])
        self.centres, self.runs = np.asarray(real(centres)), _in_runs(priors)
        if np.shape(self.centres) not in ((), (len(priors),)) or any(
            p.batch_shape or p.discrete for p in priors
        ):
            raise ValueError(
                "Each coefficient needs one continuous prior, whose arguments are single numbers."
            )
        if np.ndim(self.centres) and self.centres[0] != 1:
            raise ValueError("The first of the centres is the intercept's, so it must be 1.")
        self.ends = np.array([prior.support for prior in priors])
        if np.ndim(self.centres) and len(priors) > 1:  # its bounds are not on the intercept itself
            self.ends[0] = -np.inf, np.inf
        self.mixing = None if plus is None else _mixing(np.asarray(real(plus)), self.centres, self.ends)

    def about(self, centres: np.ndarray, mixing: np.ndarray | None) -> Self:
        """The same priors, at another design's average row."""
        other = copy.copy(self)
        other.centres, other.mixing = centres, mixing
        return other

    @property
    def lower(self) -> Real:
        return self.ends[:, 0]

    @property
    def upper(self) -> Real:
        return self.ends[:, 1]

    @property
    def batch_shape(self) -> Shape:
        return ()

    def excludes(self, x: Real) -> Truth:
        return False  # each prior sees to that

    def _logpdf(self, x: Real) -> Real:
        x = np.asarray(x)
        check_length(x, self.runs[-1][0].stop)
        if self.mixing is not None:
            x = np.sum(x[..., None, :] * self.mixing, axis=-1)
        elif np.ndim(self.centres):
            x = np.concatenate([np.sum(x * self.centres, axis=-1, keepdims=True), x[..., 1:]], axis=-1)
        return sum([np.sum(prior.logpdf(x[..., where]), axis=-1) for where, prior in self.runs])

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        parts = [prior.draw(rng, (*shape, where.stop - where.start)) for where, prior in self.runs]
        values = np.concatenate(parts, axis=-1, dtype=float)
        if self.mixing is not None:
            return np.linalg.solve(self.mixing, values[..., None])[..., 0]
        if np.ndim(self.centres):
            values[..., 0] -= values[..., 1:] @ self.centres[1:]
        return values
