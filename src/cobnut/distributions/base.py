"""What all distributions share: guards for the support and the parameters, and derived functions."""

import math
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from cobnut.distributions.links import Argument, Given, real
from cobnut.distributions.numerics import Real, Truth, choose, log1m_exp, nan_unless, surely

Size = int | tuple[int, ...] | None
Shape = tuple[int, ...]
Rng: TypeAlias = "np.random.Generator"  # in quotes, as NumPy imports its module only on first use

_SIGN_BIT = np.int64(-(2**63))


class Distribution:
    """A family fills in the methods that start with an underscore, for valid values only.

    The public methods give -inf outside the support and NaN for invalid parameters. All but `draw`
    and `ppf` also work in compiled functions.
    """

    discrete = False
    # How many trailing axes make up one value.
    event_ndim = 0
    # The set that values lie in, where bounds on each element do not describe it.
    geometry = "box"
    is_circular = False  # whether its values are angles

    if TYPE_CHECKING:  # a family may compute its bounds

        @property
        def lower(self) -> Real: ...
        @property
        def upper(self) -> Real: ...

    else:
        lower, upper = -math.inf, math.inf

    def _logpdf(self, x: Real) -> Real:
        raise NotImplementedError

    def _logcdf(self, x: Real) -> Real:
        return log1m_exp(self._logsf(x))

    def _logsf(self, x: Real) -> Real:
        return log1m_exp(self._logcdf(x))

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        raise NotImplementedError

    def valid(self) -> Truth:
        """Whether the parameters are in their ranges."""
        return True

    @property
    def support(self) -> tuple[Real, Real]:
        """The lower and upper bounds of the values."""
        return self.lower, self.upper

    @property
    def batch_shape(self) -> Shape:
        """The shape of one draw, less its event axes."""
        parts = (part.given if isinstance(part, Argument) else part for part in vars(self).values())
        return np.broadcast_shapes(
            *(part.batch_shape if isinstance(part, Distribution) else np.shape(part) for part in parts)
        )

    def excludes(self, x: Real) -> Truth:
        """Whether x is outside the support."""
        if is_unbounded(self.lower) and is_unbounded(self.upper):
            return False
        outside = (x < self.lower) | (x > np.minimum(self.upper, sys.float_info.max))
        return outside | (x > np.floor(x)) if self.discrete else outside

    def logpdf(self, x: Given) -> Real:
        """The normalised log density, or for whole numbers the log probability."""
        x = real(x)
        with np.errstate(all="ignore"):
            value = choose(self.excludes(x), -np.inf, self._logpdf(x))
            return _plain(nan_unless(self.valid(), value))

    def logcdf(self, x: Given) -> Real:
        """The log of P(X <= x)."""
        return self._log_tail(x, self._logcdf, -np.inf, 0.0)

    def logsf(self, x: Given) -> Real:
        """The log of P(X > x)."""
        return self._log_tail(x, self._logsf, 0.0, -np.inf)

    def _log_tail(self, x: Given, tail: Callable[[Real], Real], at_bottom: float, at_top: float) -> Real:
        if self.event_ndim:
            raise TypeError("Only a univariate distribution has a distribution function.")
        x = np.floor(real(x)) if self.discrete else real(x)
        with np.errstate(all="ignore"):
            below = x < self.lower if self.discrete else x <= self.lower
            value = choose(below, at_bottom, choose(x >= self.upper, at_top, tail(x)))
            value = choose(np.isnan(x), np.nan, value)
            return _plain(nan_unless(self.valid(), value))

    def logpmf(self, x: Given) -> Real:
        """The same as `logpdf`."""
        return self.logpdf(x)

    def pdf(self, x: Given) -> Real:
        """The density, or for whole numbers the probability."""
        return np.exp(self.logpdf(x))

    def pmf(self, x: Given) -> Real:
        """The same as `pdf`."""
        return np.exp(self.logpdf(x))

    def cdf(self, x: Given) -> Real:
        """P(X <= x)."""
        return np.exp(self.logcdf(x))

    def sf(self, x: Given) -> Real:
        """P(X > x)."""
        return np.exp(self.logsf(x))

    def ppf(self, q: Given) -> Real:
        """The least x whose cdf reaches q, by bisection over all doubles."""
        q = real(q)
        shape = np.broadcast_shapes(np.shape(q), self.batch_shape)
        low, high = (_rank(np.full(shape, bound, dtype=float).view(np.int64)) for bound in self.support)
        low = low - 1
        with np.errstate(all="ignore"):
            log_q, log_rest = np.log(q), np.log1p(-q)
            for _ in range(64):
                middle = (low >> 1) + (high >> 1) + ((low | high) & 1)
                x = _rank(middle).view(float)
                reached = np.where(q < 0.5, self.logcdf(x) >= log_q, self.logsf(x) <= log_rest)
                low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        # Far enough out, the log of the tail is -inf too, so bisection stops short of the top.
        x = np.where(q == 1, self.upper, _rank(high).view(float))
        return _plain(nan_unless(self.valid() & (q >= 0) & (q <= 1), x))

    def draw(self, rng: "Rng | int | None" = None, size: Size = None) -> np.ndarray | np.number:
        """Random values, from a generator or a seed. `size` leaves out the event axes."""
        wanted = self.batch_shape if size is None else np.broadcast_shapes(size)
        if np.broadcast_shapes(wanted, self.batch_shape) != wanted:
            raise ValueError(f"size {size} does not hold parameters of shape {self.batch_shape}.")
        with np.errstate(all="ignore"):
            if not np.all(self.valid()):
                raise ValueError(f"Cannot draw from {self!r}: a parameter is outside its range.")
            values = self._draw(np.random.default_rng(rng), wanted)
        return np.asarray(values, dtype=np.int64 if self.discrete else float)[()]

    def __repr__(self) -> str:
        shown = (f"{name}={_brief(value)}" for name, value in vars(self).items() if value is not None)
        return f"{type(self).__name__}({', '.join(shown)})"


class LocationScale(Distribution):
    """A standard shape, shifted and stretched. A family fills in the methods of the standard shape."""

    def __init__(self, location: Given = 0.0, scale: Given = 1.0) -> None:
        self.location, self.scale = real(location), real(scale)

    def standard_logpdf(self, z: Real) -> Real:
        raise NotImplementedError

    def _standard_logcdf(self, z: Real) -> Real:
        raise NotImplementedError

    def _standard_logsf(self, z: Real) -> Real:
        """Right for a symmetric shape."""
        return self._standard_logcdf(-z)

    def _standard_draw(self, rng: Rng, shape: Shape) -> Real:
        raise NotImplementedError

    def valid(self) -> Truth:
        return self.scale > 0

    def _standardise(self, x: Real) -> Real:
        # One division, not one for each row.
        return (x - self.location) * (1.0 / self.scale)

    def _logpdf(self, x: Real) -> Real:
        return self.standard_logpdf(self._standardise(x)) - np.log(self.scale)

    def _logcdf(self, x: Real) -> Real:
        return self._standard_logcdf(self._standardise(x))

    def _logsf(self, x: Real) -> Real:
        return self._standard_logsf(self._standardise(x))

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        return self.location + self.scale * self._standard_draw(rng, shape)


def is_unbounded(bound: Real) -> bool:
    """Whether a bound of a support is the infinity that stands for none."""
    return surely(np.isinf(bound))


def check_length(x: Real, length: int) -> None:
    """Without this, a value of length one would be broadcast."""
    if np.shape(x)[-1:] != (length,):
        raise ValueError(f"The values must have {length} elements each, but their shape is {np.shape(x)}.")


def _plain(value: Real) -> Real:
    return value[()] if isinstance(value, np.ndarray) and value.ndim == 0 else value


def _rank(bits: np.ndarray) -> np.ndarray:
    """Swap between the bits of doubles and integers that sort as those doubles do."""
    return np.where(bits < 0, _SIGN_BIT - bits, bits)


def _brief(value: "Given | Distribution") -> str:
    if isinstance(value, Distribution | tuple):
        return repr(value)
    value = real(value)
    return (
        f"{value:g}" if np.ndim(value) == 0 else np.array2string(np.asarray(value), precision=3, threshold=6)
    )
