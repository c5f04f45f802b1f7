"""The effects that an estimate integrated out, as a normal distribution that follows the other parameters."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cobnut.target.layout import Layout
from cobnut.target.split_layout import Factored, SplitLayout


class Integrated(NamedTuple):
    """In free coordinates the effects are `mode + shared @ scores`, plus noise whose precision is sparse.

    The scores are those of the other parameters' normal approximation. The precision is L Lᵀ, for the effects
    taken in `order`, with L given by columns.
    """

    names: Sequence[str]
    factored: Sequence[Factored]
    mode: np.ndarray
    shared: np.ndarray
    order: np.ndarray
    starts: np.ndarray
    rows: np.ndarray
    entries: np.ndarray
    # The slopes of some elements, on the user's scale, in some of the effects' coordinates.
    elements: np.ndarray
    coordinates: np.ndarray
    slopes: np.ndarray
    # These have a row for every element.
    root: np.ndarray  # the slopes in the scores
    sd: np.ndarray  # NaN where there is no standard error

    def split(self, layout: Layout) -> SplitLayout:
        return SplitLayout(layout, self.names, [Factored(*each) for each in self.factored])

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
        if len(own := np.flatnonzero(np.isin(chosen, self.elements))):
            from scipy.sparse import csr_array

            slopes = csr_array(
                (self.slopes, (self.elements, self.coordinates)), (len(self.sd), len(self.mode))
            )
            whitened = self._solve(slopes[chosen[own]].toarray().T[self.order], transposed=False)
            covariance[np.ix_(own, own)] += whitened.T @ whitened
        is_unknown = np.isnan(self.sd[chosen])
        return np.where(is_unknown | is_unknown[:, None], np.nan, covariance)
