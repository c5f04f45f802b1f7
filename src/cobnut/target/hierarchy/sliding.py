"""A factor and a mean that follow θ along their tangents, in the compiled subset.

Where much data pin the hyperparameters down, that is as good as a new factorisation, at a tenth of its cost.
A fixed factor is one with no tangents.
"""

from typing import NamedTuple

import numpy as np


class Slide(NamedTuple):
    """Each table has the values at `origin`, and then a row of slopes for each hyperparameter."""

    origin: np.ndarray
    limits: np.ndarray  # of how far each is followed, which keep the factor's diagonal positive
    factor: np.ndarray  # its entries, with the diagonal as it is
    solved: np.ndarray  # as in `Scratch`

    @staticmethod
    def unused() -> "Slide":
        return Slide(np.zeros(0), np.zeros(0), np.zeros((0, 0)), np.zeros((0, 0, 0)))

    def _followed(self, k: int, value: float) -> tuple[float, float]:
        """An offset that levels off at its limit, and its slope."""
        offset = value - self.origin[k]
        share = 1.0 / np.sqrt(np.sqrt(1.0 + (offset / self.limits[k]) ** 4))
        return offset * share, share**5

    def place(self, x: np.ndarray, hyper: np.ndarray, entries: np.ndarray, solved: np.ndarray) -> None:
        """A fixed factor's entries are left as they are."""
        for q in range(self.factor.shape[1] if len(self.factor) > 1 else 0):
            entries[q] = self.factor[0, q]
        for row in range(len(solved)):
            for i in range(solved.shape[1]):
                solved[row, i] = self.solved[0, row, i]
        for k in range(len(hyper)):
            offset = self._followed(k, x[hyper[k]])[0]
            for q in range(self.factor.shape[1] if len(self.factor) > 1 else 0):
                entries[q] += offset * self.factor[k + 1, q]
            for row in range(len(solved)):
                for i in range(solved.shape[1]):
                    solved[row, i] += offset * self.solved[k + 1, row, i]

    def pull_back(
        self, x: np.ndarray, hyper: np.ndarray, by_entries: np.ndarray, by_solved: np.ndarray, out: np.ndarray
    ) -> None:
        """Adds to a gradient that starts at `out[1]`."""
        for k in range(len(hyper)):
            total = 0.0
            for q in range(self.factor.shape[1] if len(self.factor) > 1 else 0):
                total += by_entries[q] * self.factor[k + 1, q]
            for row in range(len(by_solved)):
                for i in range(by_solved.shape[1]):
                    total += by_solved[row, i] * self.solved[k + 1, row, i]
            out[1 + hyper[k]] += total * self._followed(k, x[hyper[k]])[1]
