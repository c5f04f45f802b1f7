"""The limits of maxima and of excesses over a threshold. A positive `shape` is a heavy upper tail."""

import numpy as np

from cobnut.distributions.base import LocationScale, Rng, Shape
from cobnut.distributions.links import Given, real
from cobnut.distributions.numerics import Real, Truth, log1m_exp, times


class _Warped(LocationScale):
    """Families that are simple in `log(1 + shape * z) / shape`, which is z itself at shape zero."""

    def __init__(self, location: Given = 0.0, scale: Given = 1.0, shape: Given = 0.0) -> None:
        super().__init__(location, scale)
        self.shape = real(shape)

    def _end(self, is_end: Truth, otherwise: float) -> Real:
        return np.where(is_end, self.location - self.scale / np.where(is_end, self.shape, 1.0), otherwise)

    @property
    def upper(self) -> Real:
        return self._end(self.shape < 0, np.inf)

    def _warp(self, z: Real) -> Real:
        u = self.shape * z
        return np.where(np.abs(u) < 1e-5, z * (1.0 - u / 2 + u**2 / 3), np.log1p(u) / self.shape)

    def _unwarp(self, w: Real) -> Real:
        return np.where(self.shape == 0, w, np.expm1(self.shape * w) / self.shape)


class GeneralisedPareto(_Warped):
    """For values above the threshold `location`. A positive `shape` gives a heavy tail."""

    @property
    def lower(self) -> Real:
        return self.location

    def standard_logpdf(self, z: Real) -> Real:
        return -times(1.0 + self.shape, self._warp(z))

    def _standard_logcdf(self, z: Real) -> Real:
        return log1m_exp(-self._warp(z))

    def _standard_logsf(self, z: Real) -> Real:
        return -self._warp(z)

    def _standard_draw(self, rng: Rng, shape: Shape) -> Real:
        return self._unwarp(rng.standard_exponential(shape))


class GeneralisedExtremeValue(_Warped):
    """For maxima. A positive `shape` gives a heavy tail: SciPy's `c` is its negative."""

    @property
    def lower(self) -> Real:
        return self._end(self.shape > 0, -np.inf)

    def excludes(self, x: Real) -> Truth:
        return (x <= self.lower) | (x > self.upper)

    def standard_logpdf(self, z: Real) -> Real:
        w = self._warp(z)
        return -times(1.0 + self.shape, w) - np.exp(-w)

    def _standard_logcdf(self, z: Real) -> Real:
        return -np.exp(-self._warp(z))

    def _standard_logsf(self, z: Real) -> Real:
        w = self._warp(z)
        return np.where(w > 40, -w, log1m_exp(-np.exp(-w)))

    def _standard_draw(self, rng: Rng, shape: Shape) -> Real:
        return self._unwarp(rng.gumbel(size=shape))
