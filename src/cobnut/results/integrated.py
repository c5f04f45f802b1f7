"""The effects that an estimate integrated out, as a normal distribution that follows the other parameters."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Integrated(NamedTuple):
    """In free coordinates the effects are `mode + shared @ scores`, plus noise whose precision is sparse.

    The scores are those of the other parameters' normal approximation. The precision is L Lᵀ, for the effects
    taken in `order`, with L given by columns.
    """

    names: Sequence[str]
    mode: np.ndarray
    shared: np.ndarray
    order: np.ndarray
    starts: np.ndarray
    rows: np.ndarray
    entries: np.ndarray
    # The rest have a row for every parameter, on the user's scale.
    places: np.ndarray  # among the effects, or -1
    root: np.ndarray  # the slopes in the scores, which are NaN where there is no standard error
    stretch: np.ndarray  # the slopes in an effect's own free coordinate
    sd: np.ndarray

    def _solve(self, right: np.ndarray, transposed: bool) -> np.ndarray:
        from scipy.sparse import csc_array
        from scipy.sparse.linalg import spsolve_triangular

        rows, starts = self.rows.astype(np.int32), self.starts.astype(np.int32)
        factor = csc_array((self.entries, rows, starts), shape=(len(self.mode),) * 2)
        return np.asarray(spsolve_triangular(factor.T if transposed else factor, right, lower=not transposed))

    def draw(self, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A row of free coordinates for each row of scores."""
        draws = self.mode + scores @ self.shared.T
        draws[:, self.order] += self._solve(rng.standard_normal(draws.shape).T, transposed=True).T
        return np.asarray(draws)

    def covariance(self, chosen: np.ndarray) -> np.ndarray:
        """Of the parameters at these positions, on the user's scale."""
        covariance = self.root[chosen] @ self.root[chosen].T
        if len(own := np.flatnonzero(self.places[chosen] >= 0)):
            picks = np.zeros((len(self.mode), len(own)))
            picks[self.places[chosen[own]], np.arange(len(own))] = self.stretch[chosen[own]]
            whitened = self._solve(picks[self.order], transposed=False)
            covariance[np.ix_(own, own)] += whitened.T @ whitened
        is_unknown = np.isnan(self.sd[chosen])
        return np.where(is_unknown | is_unknown[:, None], np.nan, covariance)
