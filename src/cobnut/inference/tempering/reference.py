"""The hottest distribution: one with a known integral and exact draws, independent in each coordinate."""

import math
from typing import NamedTuple

import numpy as np

from cobnut.inference.peaks.scatter import boxed_coordinates
from cobnut.inference.runner.stream import fill_normal, uniform
from cobnut.target.density import Density

# BOXED is uniform between a parameter's bounds. FLAT is uniform in the coordinate itself, as for an angle.
NORMAL, BOXED, FLAT, WHOLE_FLAT, WHOLE_LAPLACE = range(5)
_FACTORS = 512  # of at most 2, that share one log
_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


class Reference(NamedTuple):
    """A flat coordinate starts at its centre, and its scale is its range. Only whole numbers have bounds."""

    kinds: np.ndarray
    centres: np.ndarray
    scales: np.ndarray
    log_constant: np.ndarray  # one number

    @classmethod
    def of(cls, density: Density, centres: np.ndarray, scales: np.ndarray) -> "Reference":
        """These centres and scales are for the coordinates that have no finite range."""
        periods, is_boxed = density.coordinates.periods, boxed_coordinates(density)
        counts = density.upper - density.lower + 1
        choices = [periods > 0, is_boxed, density.integer & np.isfinite(counts), density.integer]
        reference = cls(
            np.select(choices, [FLAT, BOXED, WHOLE_FLAT, WHOLE_LAPLACE], NORMAL),
            np.select(choices, [0.0, 0.0, density.lower, np.round(centres)], centres),
            np.select(choices[:3], [periods, 1.0, counts], scales),
            np.zeros(1),
        )
        reference.refit(reference.centres, reference.scales)
        return reference

    def is_fitted(self) -> np.ndarray:
        return np.asarray((self.kinds == NORMAL) | (self.kinds == WHOLE_LAPLACE))

    def refit(self, centres: np.ndarray, scales: np.ndarray) -> None:
        is_whole = self.kinds == WHOLE_LAPLACE
        np.copyto(self.centres, np.where(is_whole, np.round(centres), centres), where=self.is_fitted())
        np.copyto(self.scales, np.where(is_whole, np.maximum(scales, 1), scales), where=self.is_fitted())
        logs = np.where(is_whole, -np.log(np.tanh(0.5 / self.scales)), np.log(self.scales))
        self.log_constant[0] = -logs.sum() - _HALF_LOG_2PI * np.sum(self.kinds == NORMAL)

    def evaluate(self, x: np.ndarray, out: np.ndarray) -> None:
        """The log density, and then its gradient if there is room for that."""
        total, slopes = self.log_constant[0], np.empty(len(x))
        for first in range(0, len(x), _FACTORS):
            product = 1.0
            for i in range(first, min(first + _FACTORS, len(x))):
                kind, score = self.kinds[i], (x[i] - self.centres[i]) / self.scales[i]
                # With no branch, the loop is vectorised.
                normal, boxed, whole = (
                    1.0 * (kind == NORMAL),
                    1.0 * (kind == BOXED),
                    1.0 * (kind == WHOLE_LAPLACE),
                )
                decay = boxed * np.exp(-abs(score))
                total -= normal * 0.5 * score * score + (boxed + whole) * abs(score)
                product *= 1 + decay
                slopes[i] = (
                    np.copysign((boxed - decay) / (1 + decay), -score) - normal * score / self.scales[i]
                )
            total -= 2 * math.log(product)
        out[0] = total
        for i in range(len(out) - 1):
            out[1 + i] = slopes[i]

    def draw(self, words: np.ndarray, x: np.ndarray) -> None:
        fill_normal(words, x, len(x))
        for i in range(len(x)):
            kind, share, score = self.kinds[i], uniform(words) + 2.0**-54, x[i]
            step = self.scales[i] * (score if kind == NORMAL else share)
            if kind == BOXED:
                step = math.log(share / (1 - share + 2.0**-54))
            elif kind == WHOLE_FLAT:
                step = min(np.floor(step), self.scales[i] - 1)
            elif kind == WHOLE_LAPLACE:  # the difference of two geometric counts
                other = 1 - uniform(words)
                step = np.floor(-self.scales[i] * math.log(share)) - np.floor(
                    -self.scales[i] * math.log(other)
                )
            x[i] = self.centres[i] + step
