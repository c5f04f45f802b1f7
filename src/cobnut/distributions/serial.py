"""Observed series: rows whose errors are correlated in time."""

import copy
from typing import Self

import numpy as np

from cobnut.distributions.base import Distribution, Rng, Shape
from cobnut.distributions.links import Given, real
from cobnut.distributions.neighbours import Autoregressive, RandomWalk
from cobnut.distributions.numerics import Real, Truth
from cobnut.distributions.real_line import Normal


def _ordered(time: np.ndarray, series: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows by series and time. In that order: whether each starts a series, and the gap before it."""
    order = np.lexsort([time, series])
    is_first = np.append(True, series[order][1:] != series[order][:-1])
    return order, is_first, np.where(is_first, 1.0, np.diff(time[order], prepend=0.0))


def _earlier(time: np.ndarray, series: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row: the one before it, whether there is none, and the gap."""
    order, is_first, gaps = _ordered(time, series)
    if not gaps.all():
        raise ValueError(
            f"A series has two rows at the time {time[order][gaps == 0][0]:g}. Give its groups too."
        )
    place = np.argsort(order)
    return np.roll(order, 1)[place], is_first[place], gaps[place]


def _ids(series: object, time: np.ndarray) -> np.ndarray:
    return np.broadcast_to(np.asarray(0 if series is None else series), time.shape)


class SerialNormal(Distribution):
    """Values whose errors, in units of `sd`, are an `ar1` in each `series`; with no `rho`, a random walk.

    A row's density is that given the earlier rows of its series, so it takes all the rows together.
    """

    def __init__(
        self, mean: Given, sd: Given, rho: Given = None, *, time: Given = None, series: object = None
    ) -> None:
        if np.ndim(time) != 1 or np.ndim(rho):  # type: ignore[arg-type]
            raise ValueError("A series needs a time for each row, and one rho for all.")
        self.location, self.scale, self.time = real(mean), real(sd), np.asarray(real(time))
        self.series = _ids(series, self.time)
        self.errors = RandomWalk(0.0, 1.0) if rho is None else Autoregressive(0.0, 1.0, rho)
        self.known: tuple[SerialNormal, np.ndarray] | None = None

    @property
    def batch_shape(self) -> Shape:
        return np.broadcast_shapes(np.shape(self.location), np.shape(self.scale), self.time.shape)

    def valid(self) -> Truth:
        return (self.scale > 0) & self.errors.valid()

    def _steps(self, gaps: np.ndarray, is_first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(self.errors, Autoregressive) and np.any(gaps % 1 != 0):
            raise ValueError("The times of an AR(1) series must be whole steps apart.")
        kept, spread, first = self.errors._steps(gaps)
        return np.where(is_first, 0.0, kept), np.where(is_first, first, spread)

    def _errors_at(self, x: Real) -> np.ndarray:
        return np.asarray((x - self.location) / self.scale)

    def _given_earlier(self, x: Real) -> Normal:
        earlier, is_first, gaps = _earlier(self.time, self.series)
        kept, spread = self._steps(gaps, is_first)
        return Normal(
            self.location + self.scale * kept * self._errors_at(x)[..., earlier], self.scale * spread
        )

    def _logpdf(self, x: Real) -> Real:
        return self._given_earlier(x)._logpdf(x)

    def _logcdf(self, x: Real) -> Real:
        return self._given_earlier(x).logcdf(x)

    def given(self, others: "SerialNormal", values: np.ndarray) -> Self:
        """The same, but draws at other times than those rows have are conditional on their values."""
        conditional = copy.copy(self)
        conditional.known = others, others._errors_at(values)
        return conditional

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        time, series, known = self.time, self.series, np.full(len(self.time), np.nan)
        if self.known:
            others, errors = self.known
            pairs = (others.time, time), (others.series, series), (errors, known)
            time, series, known = map(np.concatenate, pairs)
        order, is_first, gaps = _ordered(time, series)
        kept, spread = self._steps(gaps, is_first)
        path = spread * rng.standard_normal((*shape[:-1], len(order)))
        for lag in 2 ** np.arange(
            len(order).bit_length()
        ):  # each round doubles the steps that a row has summed
            path[..., lag:] += kept[lag:] * path[..., :-lag]
            kept[lag:] = kept[lag:] * kept[:-lag]
        if self.known:
            path = path + self._pulled(time[order], is_first.cumsum(), known[order], path)
        return self.location + self.scale * path[..., np.argsort(order)[-len(self.time) :]]

    def _pulled(
        self, time: np.ndarray, series: np.ndarray, known: np.ndarray, path: np.ndarray
    ) -> np.ndarray:
        """What the nearest known rows, on either side, add to a free path. All of these are in order."""
        seen = np.flatnonzero(~np.isnan(known))
        after = np.searchsorted(seen, np.arange(len(time)), "right")
        gaps, misses = [], []
        for place in (after - 1, after):
            row = seen[place.clip(0, len(seen) - 1)]
            is_there = (place >= 0) & (place < len(seen)) & (series[row] == series)
            gaps.append(np.where(is_there, np.abs(time[row] - time), np.inf))
            misses.append(known[row] - path[..., row])
        left, right = map(np.nan_to_num, self.errors._pulls(*gaps))
        return np.asarray((gaps[0] > 0) * (left * misses[0] + right * misses[1]))
