"""Priors under which each element is like its neighbours, in time or on a map."""

import math
from typing import Any, NamedTuple

import numpy as np

from cobnut.distributions.base import Distribution, Rng, Shape, check_length
from cobnut.distributions.links import Given, real
from cobnut.distributions.numerics import LOG_ROOT_TAU, Real, Truth, across
from cobnut.distributions.real_line import Normal

_LONGEST_GAP = 1000


class Series(Distribution):
    """Each value is normal, about a share of the one before it in time. `times` may be in any order."""

    event_ndim = 1

    def __init__(self, mean: Given, sd: Given, *, times: Given = None) -> None:
        self.mean, self.sd = real(mean), real(sd)
        self.times = None if times is None else np.asarray(real(times))
        if self.times is not None and not (self.times.ndim == 1 and np.all(np.diff(np.sort(self.times)) > 0)):
            raise ValueError("times must be a vector of different numbers.")

    @property
    def batch_shape(self) -> Shape:
        return np.broadcast_shapes(np.shape(self.mean), np.shape(self.sd))

    def valid(self) -> Truth:
        return self.sd > 0

    def _steps(self, gaps: np.ndarray) -> tuple[Real, Real, Real]:
        """The share kept across each gap; and in units of `sd`, each step's spread and the first value's."""
        raise NotImplementedError

    def _pulls(self, before: np.ndarray, after: np.ndarray) -> tuple[Real, Real]:
        """A value's regression on the nearest known ones, at these distances. For none, that is infinite."""
        raise NotImplementedError

    def _in_order(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values by time, and the gaps between them."""
        times = np.arange(float(x.shape[-1])) if self.times is None else self.times
        check_length(x, len(times))
        return x[..., np.argsort(times)] if np.any(np.diff(times) < 0) else x, np.diff(np.sort(times))

    def _logpdf(self, x: Real) -> Real:
        x, gaps = self._in_order(np.asarray(x) - across(self.mean))
        count, (kept, spread, first) = x.shape[-1], self._steps(gaps)
        steps = (x[..., 1:] - kept * x[..., :-1]) / spread
        squares = np.sum(steps**2, axis=-1) + (x[..., 0] / first) ** 2
        log_spreads = np.sum(np.log(spread), axis=-1) + np.log(first) + count * np.log(self.sd)
        return -0.5 * squares / self.sd**2 - log_spreads - count * LOG_ROOT_TAU

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        if self.times is None:
            raise ValueError("Draws of a series need times=, such as np.arange(10).")
        order = np.argsort(self.times)
        kept, spread, first = self._steps(np.diff(self.times[order]))
        path = rng.standard_normal((*shape, len(order)))
        path[..., 0] *= first
        path[..., 1:] *= spread
        kept = np.broadcast_to(kept, path[..., 1:].shape)
        for k in range(1, len(order)):
            path[..., k] += kept[..., k - 1] * path[..., k - 1]
        return across(self.mean) + across(self.sd) * path[..., np.argsort(order)]

    def path(self, rng: "Rng | None", shape: Shape) -> np.ndarray:
        """One to be moved through known values: a draw, or with no `rng` the mean."""
        return np.asarray(self.draw(rng, shape[:-1]) if rng else np.zeros(shape) + across(self.mean))

    def moved_through(self, path: np.ndarray, known: np.ndarray) -> np.ndarray:
        """A draw, changed into one that is conditional on its first values along each axis being `known`."""
        assert self.times is not None
        count, corner = known.shape[-1], tuple(map(slice, known.shape))
        misses = np.zeros((*path.shape[:-1], count))
        misses[corner] = known - path[corner]
        order, new = np.argsort(self.times[:count]), self.times[count:]
        fence = np.concatenate([[-np.inf], self.times[order], [np.inf]])
        place = np.searchsorted(fence, new)
        pulls = self._pulls(new - fence[place - 1], fence[place] - new)
        for pull, neighbour in zip(pulls, (place - 2, place - 1), strict=True):
            path[..., count:] += pull * misses[..., order[np.clip(neighbour, 0, count - 1)]]
        path[corner] = known
        return path


class RandomWalk(Series):
    """It leaves `mean` one unit of time before its first value. Each unit adds `sd**2` of variance."""

    def _steps(self, gaps: np.ndarray) -> tuple[Real, Real, Real]:
        return 1.0, np.sqrt(gaps), 1.0

    def _pulls(self, before: np.ndarray, after: np.ndarray) -> tuple[Real, Real]:
        return 1.0 / (1.0 + before / after), 1.0 / (1.0 + after / before)


class Autoregressive(Series):
    """Stationary about `mean`. Each unit of time keeps `rho` of the distance, and adds noise of size `sd`."""

    def __init__(self, mean: Given, sd: Given, rho: Given, *, times: Given = None) -> None:
        super().__init__(mean, sd, times=times)
        self.rho = real(rho)
        if self.times is not None and np.any(np.diff(self.times) % 1 != 0):
            raise ValueError("The times of an AR(1) series must be whole steps apart.")

    @property
    def batch_shape(self) -> Shape:
        return np.broadcast_shapes(np.shape(self.mean), np.shape(self.sd), np.shape(self.rho))

    def valid(self) -> Truth:
        return (self.sd > 0) & (np.abs(self.rho) < 1)

    def _steps(self, gaps: np.ndarray) -> tuple[Real, Real, Real]:
        rho, first = across(self.rho), 1.0 / np.sqrt(1.0 - self.rho**2)
        if np.all(gaps == 1):
            return rho, gaps, first
        kept = rho**gaps
        return kept, np.sqrt(1.0 - kept**2) * across(first), first

    def _pulls(self, before: np.ndarray, after: np.ndarray) -> tuple[Real, Real]:
        left, right = across(self.rho) ** before, across(self.rho) ** after
        shared = 1.0 - (left * right) ** 2
        return left * (1.0 - right**2) / shared, right * (1.0 - left**2) / shared


def _geometric(ratio: Real, counts: np.ndarray) -> Real:
    """1 + ratio + ratio² + ..., to each of these numbers of terms."""
    if np.all(counts == 1):
        return counts
    totals = [np.ones(np.shape(ratio))]
    for _ in range(int(counts.max()) - 1):
        totals.append(1.0 + ratio * totals[-1])
    return np.stack(totals, axis=-1)[..., counts.astype(np.int64) - 1]


class Autoregression(Series):
    """Each unit of time, the value becomes `shift + slope * value`, plus noise of size `sd`.

    The first value is normal, or has a flat prior if `first_mean` and `first_sd` are left out.
    """

    def __init__(
        self,
        shift: Given,
        slope: Given,
        sd: Given,
        first_mean: Given = None,
        first_sd: Given = None,
        *,
        times: Given = None,
    ) -> None:
        super().__init__(shift, sd, times=times)
        self.slope = real(slope)
        if (first_mean is None) != (first_sd is None):
            raise TypeError("Give both first_mean and first_sd, or neither.")
        self.first = None if first_mean is None else Normal(first_mean, first_sd)
        gaps = np.diff(np.sort(() if self.times is None else self.times))
        if np.any(gaps % 1 != 0) or np.any(gaps > _LONGEST_GAP):
            raise ValueError(
                f"The times must be whole steps apart, and at most {_LONGEST_GAP}. Or use random_walk."
            )

    @property
    def batch_shape(self) -> Shape:
        first = self.first.batch_shape if self.first else ()
        return np.broadcast_shapes(np.shape(self.mean), np.shape(self.sd), np.shape(self.slope), first)

    def valid(self) -> Truth:
        return (self.sd > 0) & (self.first.valid() if self.first else True)

    def _steps(self, gaps: np.ndarray) -> tuple[Real, Real, Real]:
        """The last is in units of `shift`: what is added across each gap."""
        added = _geometric(self.slope, gaps)
        kept = 1.0 + (across(self.slope) - 1.0) * added
        return kept, np.sqrt(_geometric(self.slope**2, gaps)), added

    def _logpdf(self, x: Real) -> Real:
        x, gaps = self._in_order(np.asarray(x))
        kept, spread, added = self._steps(gaps)
        step = Normal(kept * x[..., :-1] + added * across(self.mean), spread * across(self.sd))
        return np.sum(step._logpdf(x[..., 1:]), axis=-1) + (
            self.first._logpdf(x[..., 0]) if self.first else 0.0
        )

    def _from(self, start: Real, noise: np.ndarray) -> np.ndarray:
        assert self.times is not None
        order = np.argsort(self.times)
        kept, spread, added = self._steps(np.diff(self.times[order]))
        path, kept = np.empty(noise.shape), np.broadcast_to(kept, noise[..., 1:].shape)
        path[..., 0], path[..., 1:] = (
            start,
            noise[..., 1:] * spread * across(self.sd) + added * across(self.mean),
        )
        for k in range(1, len(order)):
            path[..., k] += kept[..., k - 1] * path[..., k - 1]
        return path[..., np.argsort(order)]

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        if self.times is None or self.first is None:
            raise ValueError("Draws of a series need its times, and a prior on its first value.")
        return self._from(
            np.asarray(self.first.draw(rng, shape)), rng.standard_normal((*shape, len(self.times)))
        )

    def path(self, rng: "Rng | None", shape: Shape) -> np.ndarray:
        if self.first and rng:
            return super().path(rng, shape)
        start = self.first.location if self.first else 0.0
        return self._from(start, rng.standard_normal(shape) if rng else np.zeros(shape))

    def moved_through(self, path: np.ndarray, known: np.ndarray) -> np.ndarray:
        assert self.times is not None
        if self.times.argmin() >= known.shape[-1]:
            raise ValueError("It says nothing of times before its first.")
        if self.first is None and path.shape[:-1] != known.shape[:-1]:
            raise ValueError("A new group needs a prior on its first value.")
        return super().moved_through(path, known)

    def _pulls(self, before: np.ndarray, after: np.ndarray) -> tuple[Real, Real]:
        is_last, slope = np.isinf(after), across(self.slope)
        after = np.where(is_last, 1.0, after)
        if not len(before):
            return before, after
        left, right, whole = (_geometric(self.slope**2, gaps) for gaps in (before, after, before + after))
        return slope**before * np.where(is_last, 1.0, right / whole), slope**after * left / whole * ~is_last


class _Map(NamedTuple):
    size: int
    one: np.ndarray  # the two ends of each border
    other: np.ndarray
    weights: np.ndarray

    def laplacian(self) -> tuple[Any, Any]:
        """Its square root, with a row for each border, and its factors; both without the last region."""
        from scipy.sparse import csc_array
        from scipy.sparse.linalg import splu

        roots, rows = np.sqrt(self.weights), np.arange(len(self.weights))
        places = np.r_[rows, rows], np.r_[self.one, self.other]
        root = csc_array((np.r_[roots, -roots], places), (len(rows), self.size))[:, :-1]
        return root, splu(csc_array(root.T @ root))


def _map_of(matrix: np.ndarray) -> tuple[_Map, float]:
    """The borders, and the log of the normalising constant at an sd of 1."""
    from scipy.sparse.csgraph import connected_components

    if matrix.ndim != 2 or len(matrix) < 2 or not np.array_equal(matrix, matrix.T) or not np.all(matrix >= 0):
        raise ValueError(
            "neighbours must be a symmetric matrix: 1, or a weight, for a border and 0 for none."
        )
    pieces, piece_of = connected_components(matrix > 0, directed=False)
    if pieces > 1:
        apart = np.argmax(piece_of == np.argmin(np.bincount(piece_of))) + 1
        raise ValueError(f"The map is in {pieces} pieces, and row {apart} is in the least. Link them up.")
    one, other = np.nonzero(np.triu(matrix, 1))
    found = _Map(len(matrix), one, other, matrix[one, other])
    log_determinant = np.sum(np.log(abs(found.laplacian()[1].U.diagonal())))
    return found, 0.5 * log_determinant + math.log(found.size) - (found.size - 1) * LOG_ROOT_TAU


class ICAR(Distribution):
    """Values that sum to zero. Each is about its neighbours' mean, with variance `sd**2` over their count.

    The density is that of all values but the last.
    """

    event_ndim = 1
    geometry = "sum to zero"

    def __init__(self, sd: Given, neighbours: Given) -> None:
        self.sd = real(sd)
        self.map, self.log_constant = _map_of(np.asarray(real(neighbours)))

    @property
    def batch_shape(self) -> Shape:
        return np.shape(self.sd)

    def valid(self) -> Truth:
        return self.sd > 0

    def _logpdf(self, x: Real) -> Real:
        x, (count, one, other, weights) = np.asarray(x), self.map
        check_length(x, count)
        squares = np.sum(weights * (x[..., one] - x[..., other]) ** 2, axis=-1)
        return self.log_constant - (count - 1) * np.log(self.sd) - 0.5 * squares / self.sd**2

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        root, factors = self.map.laplacian()
        free = factors.solve(root.T @ rng.standard_normal((root.shape[0], math.prod(shape)))).T
        values = np.pad(free, ((0, 0), (0, 1))).reshape(*shape, self.map.size)
        return across(self.sd) * (values - values.mean(axis=-1, keepdims=True))
