"""Arguments that remember the scale they were computed on.

`Logit(eta)` stands for the probability `1 / (1 + exp(-eta))`. A family that needs its log gets that
from `eta`, with no rounding to 0 or 1 on the way. Any other family just reads `.value`.
"""

import numpy as np
from numpy.typing import ArrayLike

from cobnut.distributions.numerics import (
    Floats,
    Real,
    Truth,
    across,
    log1m_exp,
    log_ndtr,
    log_sum_exp,
    softplus,
    times,
)


class Argument:
    """A number on its own scale: a rate, a mean or a probability."""

    def __init__(self, given: "Given") -> None:
        self.given = real(given)

    @property
    def value(self) -> Floats:
        return self.given

    @property
    def log(self) -> Floats:
        return np.log(self.value)

    @property
    def complement(self) -> Real:
        return 1.0 - self.value

    @property
    def log_complement(self) -> Real:
        return np.log1p(-self.value)

    def is_rate(self) -> Truth:
        return self.value >= 0

    def is_probability(self) -> Truth:
        return (self.value >= 0) & (self.value <= 1)

    def log_chance(self, successes: Real, failures: Real) -> Real:
        """The log probability of one particular sequence of trials."""
        return times(successes, self.log) + times(failures, self.log_complement)

    def log_chance_of_one(self, success: Real) -> Real:
        return np.where(success == 1, self.log, self.log_complement)


class Log(Argument):
    @property
    def value(self) -> Floats:
        return np.exp(self.given)

    @property
    def log(self) -> Floats:
        return self.given

    def is_rate(self) -> Truth:
        return True


class Symmetric(Argument):
    """A link under which the complement of eta's probability is that of -eta."""

    def log_of(self, eta: Real) -> Floats:
        raise NotImplementedError

    @property
    def value(self) -> Floats:
        return np.exp(self.log)

    @property
    def log(self) -> Floats:
        return self.log_of(self.given)

    @property
    def complement(self) -> Real:
        return np.exp(self.log_complement)

    @property
    def log_complement(self) -> Real:
        return self.log_of(-self.given)

    def is_probability(self) -> Truth:
        return True

    def log_chance_of_one(self, success: Real) -> Real:
        return self.log_of((2.0 * success - 1.0) * self.given)


class Logit(Symmetric):
    def log_of(self, eta: Real) -> Floats:
        return -softplus(-eta)

    def log_chance(self, successes: Real, failures: Real) -> Real:
        # Both logs share one exp and one log1p.
        above = self.given > 0
        distance = np.where(above, self.given, -self.given)
        against = np.where(above, failures, successes)
        return -times(against, distance) - (successes + failures) * np.log1p(np.exp(-distance))


class Probit(Symmetric):
    def log_of(self, eta: Real) -> Floats:
        return log_ndtr(eta)


class ComplementaryLogLog(Argument):
    @property
    def value(self) -> Floats:
        return -np.expm1(self.log_complement)

    @property
    def log(self) -> Floats:
        return np.where(self.given < -40, self.given, log1m_exp(self.log_complement))

    @property
    def complement(self) -> Real:
        return np.exp(self.log_complement)

    @property
    def log_complement(self) -> Real:
        return -np.exp(self.given)

    def is_probability(self) -> Truth:
        return True


class Softmax(Argument):
    """Probabilities along the last axis, from scores."""

    @property
    def value(self) -> Floats:
        return np.exp(self.log)

    @property
    def log(self) -> Floats:
        return self.given - across(log_sum_exp(self.given))


Given = Argument | ArrayLike | None  # what a caller passes; None for an argument that is left out


def real(x: Given) -> Floats:
    """Anything numeric, as a float64 number or array."""
    if isinstance(x, Argument):
        return x.value
    array = np.asarray(x, dtype=np.float64)
    return array[()] if array.ndim == 0 else array


def argument(name: str, plain: Given, link: type[Argument] = Argument, linked: Given = None) -> Argument:
    """The one of two alternative arguments that was given. `name` says what they are."""
    if (plain is None) == (linked is None):
        raise TypeError(f"Give {name}, and only one of them.")
    if linked is not None:
        return link(linked)
    return plain if isinstance(plain, Argument) else Argument(plain)
