"""Coordinates for group effects that lie between the centred and the non-centred form.

Suppose the data alone would put an effect at `guess`, with precision `information`. Together with
a normal prior that gives a normal posterior, whose mean and scale follow the prior's location and
scale. The coordinate is the effect standardised by that mean and scale. With no information this
is the non-centred form; with much, a rescaled centred form. The map is exact whatever the guess
and information are, so they affect only speed.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from cobnut.compiler.intrinsics import runtime_input
from cobnut.distributions.base import Distribution, LocationScale
from cobnut.distributions.bounded import Beta
from cobnut.distributions.half_line import Gamma, LogNormal
from cobnut.distributions.multivariate import MultivariateNormal, solve_lower
from cobnut.distributions.numerics import Real, across
from cobnut.model.parameters import Prior
from cobnut.target.transforms import Transform


def _variance_of_log_gamma(shape: Real) -> Real:
    return (1.0 + 0.5 / shape) / shape


def _of_beta(prior: Any) -> tuple[Real, Real]:
    variance = _variance_of_log_gamma(prior.shape1) + _variance_of_log_gamma(prior.shape2)
    return np.log(prior.shape1 / prior.shape2), np.sqrt(variance)


def _of_gamma(prior: Any) -> tuple[Real, Real]:
    return np.log(prior.shape / prior.rate), np.sqrt(_variance_of_log_gamma(prior.shape))


def _of_lognormal(prior: Any) -> tuple[Real, Real]:
    return prior.of_log.location, prior.of_log.scale


def _of_location_scale(prior: Any) -> tuple[Real, Real]:
    return prior.location, prior.scale


# A family -> the set that its values range over, and its rough location and scale in free coordinates.
_FAMILIES: dict[type[Distribution], tuple[str, Callable[[Any], tuple[Real, Real]]]] = {
    LocationScale: ("real", _of_location_scale),
    LogNormal: ("positive", _of_lognormal),
    Gamma: ("positive", _of_gamma),
    Beta: ("between 0 and 1", _of_beta),
}


class Effect:
    """`information` and `guess` are read at run time, so tuning them needs no new compile."""

    def __init__(self, prior: Prior) -> None:
        self.prior, self.shape = prior, prior.shape
        self.information = np.zeros(int(np.prod(self.shape)))
        self.guess = np.zeros(self.information.size)

    def _tuned(self) -> tuple[Real, Real]:
        information, guess = runtime_input(self.information), runtime_input(self.guess)
        if not self.shape:
            return information[0], guess[0]
        return information.reshape(self.shape), guess.reshape(self.shape)

    def place(self, z: Real, family: Any) -> tuple[Real, Real]:
        """The effects, and the terms of their log prior density in the coordinates `z`."""
        raise NotImplementedError

    def standardise(self, value: Real, family: Any) -> tuple[Real, Real, Real]:
        """The effects on the real line, their standardised innovations, and the scale of each."""
        raise NotImplementedError

    def to_innovations(self, change: Real, family: Any) -> Real:
        """The change in the innovations that moves the effects by `change`."""
        raise NotImplementedError

    def to_effects(self, gradient: Real, family: Any) -> Real:
        """A gradient in the innovations, as one in the effects."""
        raise NotImplementedError

    def prior_gradient(self, u: Real, family: Any) -> Real:
        raise NotImplementedError

    def invert(self, value: Real, family: Any) -> Real:
        information, guess = self._tuned()
        line, u, scale = self.standardise(value, family)
        pull, shrink = _weights(information, scale)
        return (u - pull * (guess - (line - scale * u))) / shrink


def _weights(information: Real, scale: Real) -> tuple[Real, Real]:
    """How far a standardised effect moves towards the guess, and by how much its spread shrinks."""
    shrink = 1.0 / np.sqrt(1.0 + information * scale**2)
    return information * scale * shrink**2, shrink


class IndependentEffects(Effect):
    def __init__(self, prior: Prior, locate: Callable[[Any], tuple[Real, Real]]) -> None:
        super().__init__(prior)
        self.locate = locate
        self.transform = prior.parameters[0].transform

    def _at(self, u: Real, family: Any) -> tuple[Real, Real]:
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

    def place(self, z: Real, family: Any) -> tuple[Real, Real]:
        information, guess = self._tuned()
        location, scale = self.locate(family)
        pull, shrink = _weights(information, scale)
        value, log_density = self._at(pull * (guess - location) + shrink * z, family)
        return value, np.sum(log_density + np.log(shrink))

    def standardise(self, value: Real, family: Any) -> tuple[Real, Real, Real]:
        location, scale = self.locate(family)
        line = self.transform.unconstrain(value)
        return line, (line - location) / scale, scale

    def to_innovations(self, change: Real, family: Any) -> Real:
        return change / self.locate(family)[1]

    def to_effects(self, gradient: Real, family: Any) -> Real:
        return gradient / self.locate(family)[1]

    def prior_gradient(self, u: Real, family: Any) -> Real:
        return (self._at(u + 1e-4, family)[1] - self._at(u - 1e-4, family)[1]) / 2e-4


class CorrelatedEffects(Effect):
    """Each element is an independent effect, given those before it along the last axis."""

    def place(self, z: Real, family: Any) -> tuple[Real, Real]:
        information, guess = self._tuned()
        factor, order = family.factor, self.shape[-1]
        pull, shrink = _weights(information, np.diag(factor))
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
        return value, np.sum(family.standard_logpdf(squared_length)) + np.sum(np.log(shrink)) + invalid

    def standardise(self, value: Real, family: Any) -> tuple[Real, Real, Real]:
        return value, self.to_innovations(value - family.location, family), np.diag(family.factor)

    def to_innovations(self, change: Real, family: Any) -> Real:
        return np.linalg.solve(family.factor, change.reshape(-1, self.shape[-1]).T).T.reshape(self.shape)

    def to_effects(self, gradient: Real, family: Any) -> Real:
        return np.linalg.solve(family.factor.T, gradient.reshape(-1, self.shape[-1]).T).T.reshape(self.shape)

    def prior_gradient(self, u: Real, family: Any) -> Real:
        length = np.sum(u**2, axis=-1, keepdims=True)
        step = 1e-4 * (1.0 + length)
        return u * (family.standard_logpdf(length + step) - family.standard_logpdf(length - step)) / step


# Substitution is unrolled, so its code grows with the square of the number of correlated columns.
_MOST_COLUMNS = 12


def effect_for(prior: Prior) -> Effect | None:
    """The coordinates for a prior whose scale is itself being fitted, which is what makes a funnel."""
    if prior.distribution is None or any(parameter.moves for parameter in prior.parameters):
        return None
    family = prior.distribution.example
    if isinstance(family, MultivariateNormal):
        is_free = all(type(parameter.transform) is Transform for parameter in prior.parameters)
        is_small = len(prior.shape) == 1 or prior.shape[-1] <= _MOST_COLUMNS
        varies = not np.array_equal(family.factor, prior.distribution.blind.factor)
        return CorrelatedEffects(prior) if is_free and is_small and varies else None
    for kind, (description, locate) in _FAMILIES.items():
        if isinstance(family, kind) and prior.parameters[0].transform.description == description:
            with np.errstate(all="ignore"):
                varies = np.isnan(locate(prior.distribution.blind)[1]).any()
            return IndependentEffects(prior, locate) if varies else None
    return None
