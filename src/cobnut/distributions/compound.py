"""Truncation, censoring and finite mixtures of any univariate family."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from cobnut.distributions.base import Distribution, Rng, Shape
from cobnut.distributions.categories import draw_positions, is_simplex
from cobnut.distributions.links import Argument, Given, Softmax, argument, real
from cobnut.distributions.numerics import (
    LOG_2,
    Floats,
    Real,
    Truth,
    across,
    choose,
    log_diff_exp,
    log_sum_exp,
    nan_unless,
)

# Rounds of rejection before the remaining draws of a truncated family are made by inversion.
_REJECTION_ROUNDS = 30
T = TypeVar("T", bound=Real | Truth)


def univariate(distribution: object, use: str) -> Distribution:
    if not isinstance(distribution, Distribution) or distribution.event_ndim:
        raise TypeError(f"{use} needs a univariate distribution, such as normal(0, 1).")
    return distribution


def _optional(x: Given) -> Floats | None:
    return None if x is None else real(x)


def _log_mass_between(base: Distribution, start: Real | None, end: Real | None) -> Real:
    """The log of P(start < X <= end), from whichever tail is the smaller. None is no limit."""
    if start is None:
        return 0.0 if end is None else base.logcdf(end)
    if end is None:
        return base.logsf(start)
    below = base.logcdf(start)
    from_above = log_diff_exp(base.logsf(start), base.logsf(end))
    return np.where(below < -LOG_2, log_diff_exp(base.logcdf(end), below), from_above)


class Modified(Distribution):
    """A family that is like its `base` in whatever it does not define."""

    base: Distribution

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return self.base.discrete

    @property
    def lower(self) -> Real:
        return self.base.lower

    @property
    def upper(self) -> Real:
        return self.base.upper

    def _logcdf(self, x: Real) -> Real:
        return self.base.logcdf(x)

    def _logsf(self, x: Real) -> Real:
        return self.base.logsf(x)


class _Limited(Modified):
    """With limits that are both included and both optional."""

    def __init__(self, base: Distribution, lower: Given, upper: Given) -> None:
        self.base, self.least, self.most = base, _optional(lower), _optional(upper)

    @property
    def lower(self) -> Real:
        return self.base.lower if self.least is None else np.maximum(self.base.lower, self.least)

    @property
    def upper(self) -> Real:
        return self.base.upper if self.most is None else np.minimum(self.base.upper, self.most)

    def excludes(self, x: Real) -> Truth:
        outside = self.base.excludes(x)
        outside = outside if self.least is None else outside | (x < self.least)
        return outside if self.most is None else outside | (x > self.most)

    def _just_below(self, x: Real | None) -> Real | None:
        return np.ceil(x) - 1.0 if self.discrete and x is not None else x


class Truncated(_Limited):
    """`base`, given that the value lies between the limits."""

    def __init__(self, base: Distribution, lower: Given = None, upper: Given = None) -> None:
        super().__init__(univariate(base, "Truncation"), lower, upper)

    def valid(self) -> Truth:
        has_room = np.ceil(self.lower) <= self.upper if self.discrete else self.lower < self.upper
        return self.base.valid() & has_room

    def log_kept(self) -> Real:
        return _log_mass_between(self.base, self._just_below(self.least), self.most)

    def _logpdf(self, x: Real) -> Real:
        return self.base._logpdf(x) - self.log_kept()

    def _logcdf(self, x: Real) -> Real:
        return _log_mass_between(self.base, self._just_below(self.least), x) - self.log_kept()

    def _logsf(self, x: Real) -> Real:
        return _log_mass_between(self.base, x, self.most) - self.log_kept()

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        values = self.base._draw(rng, shape)
        for _ in range(_REJECTION_ROUNDS):
            outside = self.excludes(values)
            if not np.any(outside):
                return values
            values = np.where(outside, self.base._draw(rng, shape), values)
        return np.where(self.excludes(values), self.ppf(rng.random(shape)), values)


class Censored(_Limited):
    """`base`, with some values known only as bounds.

    Either give limits, and a value at a limit means "this far or further"; or give flags, and a
    value with `right` set means "more than this", one with `left` set "this or less". Draws are
    clipped to the limits. They ignore the flags, which describe the observed values only.
    """

    def __init__(
        self,
        base: Distribution,
        lower: Given = None,
        upper: Given = None,
        *,
        left: Given = None,
        right: Given = None,
    ) -> None:
        super().__init__(univariate(base, "Censoring"), lower, upper)
        self.left, self.right = _optional(left), _optional(right)

    def valid(self) -> Truth:
        valid = self.base.valid() & (self.lower <= self.upper)
        if self.discrete:  # the mass beyond a limit must land on a value that can occur
            valid = valid & (self.lower == np.floor(self.lower)) & (self.upper == np.floor(self.upper))
        for flag in (self.left, self.right):
            valid = valid if flag is None else valid & ((flag == 0) | (flag == 1))
        return valid if self.left is None or self.right is None else valid & (self.left + self.right < 2)

    def _logpdf(self, x: Real) -> Real:
        value = self.base._logpdf(x)
        if self.least is not None:
            value = choose(x == self.least, self.base.logcdf(self.least), value)
        if self.most is not None:
            value = choose(x == self.most, self.base.logsf(self._just_below(self.most)), value)
        if self.left is not None:
            value = np.where(self.left == 1, self.base.logcdf(x), value)
        if self.right is not None:
            value = np.where(self.right == 1, self.base.logsf(x), value)
        return value

    def _log_tail(self, x: Given, tail: Callable[[Real], Real], at_bottom: float, at_top: float) -> Real:
        # Unlike any other continuous family, this one has mass at its lower limit itself.
        x = real(x)
        value = np.where(x < self.lower, at_bottom, np.where(x >= self.upper, at_top, tail(x)))
        return nan_unless(self.valid(), value[()])

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        return np.clip(self.base._draw(rng, shape), self.lower, self.upper)


class Mixture(Distribution):
    """`mixture(weights, first, second, ...)`.

    For two components, `weights` may be just the first one's. A single component whose parameters
    are vectors stands for one component per element: `mixture(w, normal(means, sds))`.
    """

    def __init__(self, weights: Given, *components: Distribution | Sequence[Distribution]) -> None:
        if len(components) == 1 and isinstance(components[0], list | tuple):
            components = tuple(components[0])
        self.weights = argument("weights", weights)
        self.components = tuple([univariate(component, "A mixture") for component in components])
        count, given = len(components), np.shape(self.weights.given)[-1:]
        is_vector = type(self.weights) in (Argument, Softmax) and given != () and count in (1, given[0])
        self.first_weight_only = count == 2 and not is_vector
        if not (is_vector or self.first_weight_only):
            raise ValueError(
                f"A mixture needs one weight for each of its components, of which it has {count}."
            )
        if len({component.discrete for component in self.components}) > 1:
            raise TypeError("The components of a mixture must be all continuous or all discrete.")

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return self.components[0].discrete

    @property
    def batch_shape(self) -> Shape:
        weights = np.shape(self.weights.given)
        shapes = [c.batch_shape if len(self.components) > 1 else c.batch_shape[:-1] for c in self.components]
        return np.broadcast_shapes(weights if self.first_weight_only else weights[:-1], *shapes)

    def _combined(self, values: list[T], pair: Callable[..., T], along: Callable[..., T]) -> T:
        if len(values) == 1:
            return along(values[0], axis=-1) if np.ndim(values[0]) else values[0]
        result = values[0]
        for value in values[1:]:
            result = pair(result, value)
        return result

    @property
    def lower(self) -> Real:
        return self._combined([component.lower for component in self.components], np.minimum, np.min)

    @property
    def upper(self) -> Real:
        return self._combined([component.upper for component in self.components], np.maximum, np.max)

    def valid(self) -> Truth:
        # An invalid component makes the density NaN by itself.
        return self.weights.is_probability() if self.first_weight_only else is_simplex(self.weights)

    def excludes(self, x: Real) -> Truth:
        # Not by the bounds: a periodic component has a density beyond its own.
        if len(self.components) > 1:
            return self._combined([each.excludes(x) for each in self.components], np.logical_and, np.all)
        return self._combined([self.components[0].excludes(across(x))], np.logical_and, np.all)

    def _mixed(self, x: Real, function: Callable[[Distribution, Real], Real]) -> Real:
        if len(self.components) == 1:
            return log_sum_exp(self.weights.log + function(self.components[0], across(x)))
        if self.first_weight_only:
            log_weights = [self.weights.log, self.weights.log_complement]
        else:
            log_weights = [np.asarray(self.weights.log)[..., k] for k in range(len(self.components))]
        terms = [w + function(c, x) for w, c in zip(log_weights, self.components, strict=True)]
        return self._combined(terms, np.logaddexp, log_sum_exp)

    def _logpdf(self, x: Real) -> Real:
        return self._mixed(x, lambda component, value: component.logpdf(value))

    def _logcdf(self, x: Real) -> Real:
        return self._mixed(x, lambda component, value: component.logcdf(value))

    def _logsf(self, x: Real) -> Real:
        return self._mixed(x, lambda component, value: component.logsf(value))

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        weights = self.weights.value
        if self.first_weight_only:
            weights = np.stack([weights, self.weights.complement], axis=-1)
        if len(self.components) == 1:
            candidates = np.asarray(self.components[0].draw(rng, (*shape, weights.shape[-1])))
        else:
            candidates = np.stack([component.draw(rng, shape) for component in self.components], axis=-1)
        return np.take_along_axis(candidates, across(draw_positions(rng, weights, shape)), axis=-1)[..., 0]
