"""Priors under which each element is like its neighbours, in time or on a map."""

import math
from typing import Any, NamedTuple

import numpy as np

from cobnut.distributions.base import Distribution, Rng, Shape, check_length
from cobnut.distributions.links import Given, real
from cobnut.distributions.numerics import LOG_ROOT_TAU, Real, Truth, across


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

    def _logpdf(self, x: Real) -> Real:
        x = np.asarray(x) - across(self.mean)
        times = np.arange(float(x.shape[-1])) if self.times is None else self.times
        check_length(x, len(times))
        if np.any(np.diff(times) < 0):
            x = x[..., np.argsort(times)]
        kept, spread, first = self._steps(np.diff(np.sort(times)))
        steps = (x[..., 1:] - kept * x[..., :-1]) / spread
        squares = np.sum(steps**2, axis=-1) + (x[..., 0] / first) ** 2
        log_spreads = np.sum(np.log(spread), axis=-1) + np.log(first) + len(times) * np.log(self.sd)
        return -0.5 * squares / self.sd**2 - log_spreads - len(times) * LOG_ROOT_TAU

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
