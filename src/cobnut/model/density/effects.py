"""Coordinates for group effects that lie between the centred and the non-centred form.

Suppose the data alone would put an effect at `guess`, with some variance. Together with a normal
prior that gives a normal posterior, whose mean and scale follow the prior's location and scale.
The coordinate is the effect less that mean, over that scale. With no information in the data this
is the non-centred form; with much, a shifted centred form. The map is exact whatever the guess and
its variance are, so they affect only speed.

Effects with one prior scale share one divisor, that of a typical group. A sampler's metric absorbs
the difference, and a gradient is spared a square root and a log for each group.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from cobnut.compiler.runtime.intrinsics import runtime_input
from cobnut.distributions.base import Distribution, LocationScale
from cobnut.distributions.bounded import Beta
from cobnut.distributions.half_line import Gamma, LogNormal
from cobnut.distributions.multivariate import MultivariateNormal, solve_lower
from cobnut.distributions.numerics import Real, across
from cobnut.model.emit.parameters import Block
from cobnut.target.transforms import POSITIVE, REAL, UNIT, Transform


def _variance_of_log_gamma(shape: Real) -> Real:
    return (1.0 + 0.5 / shape) / shape


def _of_beta(prior: Beta) -> tuple[Real, Real]:
    variance = _variance_of_log_gamma(prior.shape1) + _variance_of_log_gamma(prior.shape2)
    return np.log(prior.shape1 / prior.shape2), np.sqrt(variance)


def _of_gamma(prior: Gamma) -> tuple[Real, Real]:
    return np.log(prior.shape / prior.rate), np.sqrt(_variance_of_log_gamma(prior.shape))


def _of_lognormal(prior: LogNormal) -> tuple[Real, Real]:
    return prior.of_log.location, prior.of_log.scale


def _of_location_scale(prior: LocationScale) -> tuple[Real, Real]:
    return prior.location, prior.scale


# A family -> the set that its values range over, and its rough location and scale in free coordinates.
_FAMILIES: dict[type[Distribution], tuple[tuple[float, float], Callable[[Any], tuple[Real, Real]]]] = {
    LocationScale: (REAL, _of_location_scale),
    LogNormal: (POSITIVE, _of_lognormal),
    Gamma: (POSITIVE, _of_gamma),
    Beta: (UNIT, _of_beta),
}


# The variance of a guess about which the data say nothing. Finite, so that no arithmetic on it gives NaN.
_UNINFORMED = 1e150


class Effect:
    """What is tuned is read at run time, so tuning needs no new compile."""

    def __init__(self, prior: Block, scale_shape: tuple[int, ...]) -> None:
        self.prior, self.shape, self.scale_shape = prior, prior.shape, scale_shape
        self._guess, self._variance = np.zeros(math.prod(self.shape)), np.zeros(math.prod(self.shape))
        self._typical_information = np.zeros(math.prod(scale_shape))
        # The posterior scale expected of each coordinate.
        self.width = np.ones(self.shape)
        self.tune(0.0, 0.0, 1.0)

    def tune(self, information: Real, guess: Real, scale: Real) -> None:
        """From the precision and mean of each effect under the data alone, and a typical prior scale."""
        self.information = np.broadcast_to(information, self.shape)
        self.guess = np.broadcast_to(guess, self.shape)
        self._guess[:] = self.guess.ravel()
        self._variance[:] = 1.0 / np.maximum(self.information.ravel(), 1.0 / _UNINFORMED)
        prior_share = 1.0 / (1.0 + self.information * scale**2)
        padded = (1,) * (len(self.shape) - len(self.scale_shape)) + self.scale_shape
        typical = prior_share.mean(axis=tuple(k for k, n in enumerate(padded) if n == 1), keepdims=True)
        self._typical_information[:] = np.ravel((1.0 / typical - 1.0) / scale**2)
        self.width = np.sqrt(prior_share / typical)

    def _weights(self, scale: Real) -> tuple[Real, np.ndarray, Real]:
        """The guess, the pull towards it in units of the scale, and how far the spread shrinks."""
        guess, variance = _read(self._guess, self.shape), _read(self._variance, self.shape)
        shrink = 1.0 / np.sqrt(1.0 + _read(self._typical_information, self.scale_shape) * scale**2)
        return guess, scale / (scale**2 + variance), shrink

    def _log_shrinkage(self, shrink: Real) -> Real:
        return math.prod(self.shape) // math.prod(self.scale_shape) * np.sum(np.log(shrink))

    def place(self, z: np.ndarray, family: Any) -> tuple[Real, Real]:
        """The effects, and the terms of their log prior density in the coordinates `z`."""
        raise NotImplementedError

    def standardise(self, value: np.ndarray, family: Any) -> tuple[Real, Real, Real]:
        """The effects on the real line, their standardised innovations, and the scale of each."""
        raise NotImplementedError

    def to_innovations(self, change: np.ndarray, family: Any) -> Real:
        """The change in the innovations that moves the effects by `change`."""
        raise NotImplementedError

    def to_effects(self, gradient: np.ndarray, family: Any) -> Real:
        """A gradient in the innovations, as one in the effects."""
        raise NotImplementedError

    def prior_gradient(self, u: np.ndarray, family: Any) -> Real:
        raise NotImplementedError

    def invert(self, value: np.ndarray, family: Any) -> Real:
        line, u, scale = self.standardise(value, family)
        guess, pull, shrink = self._weights(scale)
        return (u - pull * (guess - (line - scale * u))) / shrink


def _read(tuned: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return runtime_input(tuned).reshape(shape) if shape else runtime_input(tuned)[0]


class IndependentEffects(Effect):
    def __init__(
        self, prior: Block, locate: Callable[[Any], tuple[Real, Real]], scale_shape: tuple[int, ...]
    ) -> None:
        super().__init__(prior, scale_shape)
        self.locate = locate
        self.transform = prior.parameters[0].transform

    def _at(self, u: np.ndarray, family: Any) -> tuple[Real, Real]:
        """The effects, and the log density of `u`."""
        location, scale = self.locate(family)
        line = location + scale * u
        if isinstance(family, LocationScale):
            return line, family.standard_logpdf(u) + np.where(family.valid(), 0.0, np.nan)
        if isinstance(family, LogNormal):
            return np.exp(line), family.of_log.standard_logpdf(u) + np.where(family.valid(), 0.0, np.nan)
        value = self.transform.constrain(line)[0]
        log_slope = line - 2.0 * np.logaddexp(0.0, line) if isinstance(family, Beta) else line
        return value, family.logpdf(value) + log_slope + np.log(scale)

    def place(self, z: np.ndarray, family: Any) -> tuple[Real, Real]:
        location, scale = self.locate(family)
        guess, pull, shrink = self._weights(scale)
        value, log_density = self._at(pull * (guess - location) + shrink * z, family)
        return value, np.sum(log_density) + self._log_shrinkage(shrink)

    def standardise(self, value: np.ndarray, family: Any) -> tuple[Real, Real, Real]:
        location, scale = self.locate(family)
        line = self.transform.unconstrain(value)
        return line, (line - location) / scale, scale

    def to_innovations(self, change: np.ndarray, family: Any) -> Real:
        return change / self.locate(family)[1]

    def to_effects(self, gradient: np.ndarray, family: Any) -> Real:
        return gradient / self.locate(family)[1]

    def prior_gradient(self, u: np.ndarray, family: Any) -> Real:
        return (self._at(u + 1e-4, family)[1] - self._at(u - 1e-4, family)[1]) / 2e-4


class CorrelatedEffects(Effect):
    """Each element is an independent effect, given those before it along the last axis."""

    def place(self, z: np.ndarray, family: Any) -> tuple[Real, Real]:
        factor, order = family.factor, self.shape[-1]
        guess, pull, shrink = self._weights(np.diag(factor))
        right = pull * (guess - family.location) + shrink * z
        if len(self.shape) == 1:
            u = solve_lower(np.eye(order) + across(pull) * np.tril(factor, -1), right)
            value, squared_length = family.location + factor @ u, np.sum(u**2)
        else:
            # Each group has a system of its own, of a few columns, so substitute through all groups at once.
            columns: list[Real] = []
            offsets: list[Real] = []
            for k in range(order):
                earlier = sum([factor[k, j] * columns[j] for j in range(k)])
                columns.append(right[..., k] - pull[..., k] * earlier)
                offsets.append(earlier + factor[k, k] * columns[k])
            value = family.location + np.stack(offsets, axis=-1)
            squared_length = sum([column**2 for column in columns])
        invalid = np.where(family.valid(), 0.0, np.nan)
        return value, np.sum(family.standard_logpdf(squared_length)) + self._log_shrinkage(shrink) + invalid

    def standardise(self, value: np.ndarray, family: Any) -> tuple[Real, Real, Real]:
        return value, self.to_innovations(value - family.location, family), np.diag(family.factor)

    def to_innovations(self, change: np.ndarray, family: Any) -> Real:
        return np.linalg.solve(family.factor, change.reshape(-1, self.shape[-1]).T).T.reshape(self.shape)

    def to_effects(self, gradient: np.ndarray, family: Any) -> Real:
        return np.linalg.solve(family.factor.T, gradient.reshape(-1, self.shape[-1]).T).T.reshape(self.shape)

    def prior_gradient(self, u: np.ndarray, family: Any) -> Real:
        length = np.sum(u**2, axis=-1, keepdims=True)
        step = 1e-4 * (1.0 + length)
        return u * (family.standard_logpdf(length + step) - family.standard_logpdf(length - step)) / step


# Substitution is unrolled, so its code grows with the square of the number of correlated columns.
_MOST_COLUMNS = 12


def effect_for(prior: Block) -> Effect | None:
    """The coordinates for a prior whose scale is itself being fitted, which is what makes a funnel."""
    if prior.distribution is None or any(parameter.moves for parameter in prior.parameters):
        return None
    family = prior.distribution.example
    if isinstance(family, MultivariateNormal):
        is_free = all(type(parameter.transform) is Transform for parameter in prior.parameters)
        is_small = len(prior.shape) == 1 or prior.shape[-1] <= _MOST_COLUMNS
        varies = not np.array_equal(family.factor, prior.distribution.blind.factor)
        return CorrelatedEffects(prior, prior.shape[-1:]) if is_free and is_small and varies else None
    for kind, (interval, locate) in _FAMILIES.items():
        if isinstance(family, kind) and prior.parameters[0].transform.interval == interval:
            with np.errstate(all="ignore"):
                scale = locate(prior.distribution.blind)[1]
            return IndependentEffects(prior, locate, np.shape(scale)) if np.isnan(scale).any() else None
    return None
