"""Values that a prior finds plausible: where lines are checked, and around which chains start."""

from typing import Any, NamedTuple

import numpy as np

from cobnut.distributions.base import Distribution
from cobnut.target.transforms import Ordered, Transform

_DRAWS = 41


class Typical(NamedTuple):
    """In free coordinates."""

    centre: np.ndarray
    spread: np.ndarray

    def near(self, transform: Transform, reach: float, rng: np.random.Generator) -> np.ndarray:
        moved = self.centre + reach * self.spread * rng.uniform(-1, 1, self.centre.shape)
        return np.asarray(
            np.clip(np.round(moved), transform.lower, transform.upper) if transform.integer else moved
        )


def _draws(
    family: Distribution, transform: Transform, shape: tuple[int, ...], rng: np.random.Generator
) -> Any:
    batch = shape[: len(shape) - family.event_ndim]
    # Elements with one prior share their draws, unless those are to be sorted.
    is_shared = family.batch_shape == () and transform.elementwise
    return family.draw(rng, (_DRAWS, *([1] * len(batch) if is_shared else batch))).astype(float)


def typical_of(
    family: Distribution | None,
    transform: Transform,
    shape: tuple[int, ...],
    member: tuple[int, int],
    rng: np.random.Generator,
) -> Typical:
    """Zero if the prior covers it, and otherwise the prior's median; with a spread of at most one.

    `member` says which of how many columns of the family's values this parameter is.
    """
    free, (position, count) = transform.free_shape(shape), member
    origin = Typical(np.zeros(free), np.ones(free))
    if family is None or not (transform.elementwise or isinstance(transform, Ordered)):
        return origin
    try:
        draws = _draws(family, transform, shape if count == 1 else (*shape, count), rng)
    except ValueError:  # its arguments are invalid here, which the search for a start will report
        return origin
    draws = draws if count == 1 else draws[..., position]
    with np.errstate(all="ignore"):
        xs = np.sort(transform.unconstrain(draws if transform.elementwise else np.sort(draws)), axis=0)
        # Draws outside a constraint have become NaN, which sorts last.
        last = np.sum(~np.isnan(xs), axis=0, keepdims=True) - 1
        low, middle, high = (
            np.take_along_axis(xs, (share * last).astype(int), 0)[0] for share in (0.1, 0.5, 0.9)
        )
        if transform.integer:
            centre, spread = middle, np.maximum((high - low) / 2, 1.0)
        else:
            is_off_centre = ((low > 0) | (high < 0)) & np.isfinite(high - low)
            centre, spread = np.where(is_off_centre, middle, 0.0), np.fmin((high - low) / 2, 1.0)
    return Typical(np.asarray(origin.centre + centre), np.asarray(origin.centre + spread))
