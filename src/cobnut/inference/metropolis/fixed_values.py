"""Telling an integer that the data fix, as a sighting fixes that a site is occupied, from one that is stuck.

It is fixed if no other value has any density: not alone, not with the parameters that do move somewhere
else, and not together with another integer that never moved, as when two must add up to one.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from cobnut.target.density import Density

_DISTANCES = (*range(1, 13), *(2**power for power in range(4, 11)))
_N_SCATTERED = 60
_MOST_PARTNERS = 32


def fixed_by_density(density: Density, positions: Sequence[np.ndarray], still: np.ndarray) -> np.ndarray:
    """Which of the components `still` have no other possible value. `positions` are where the chains are."""
    rng, here = np.random.default_rng(0), positions[0]
    bases = [*positions, *(_scattered(density, here, still, rng) for _ in range(_N_SCATTERED))]
    others = {k: _other_values(density, here[k], k) for k in still.tolist()}

    def is_possible(base: np.ndarray, changes: dict[int, float]) -> bool:
        point = base.copy()
        point[list(changes)] = list(changes.values())
        with suppress(Exception):  # far from the draws, the user's function may fail in any way
            return bool(density.program.value(point) > -math.inf)
        return False

    def trials(position: int, k: int) -> Iterator[tuple[np.ndarray, dict[int, float]]]:
        yield from ((here, {k: value}) for value in others[k])
        nearest = others[k][:2]
        yield from ((base, {k: value}) for base in bases[1:] for value in nearest)
        # Integers that are tied are mostly declared together, so the partners are the next ones.
        for partner in np.roll(still, -position)[1 : _MOST_PARTNERS + 1].tolist():
            yield from ((here, {k: a, partner: b}) for a in nearest for b in others[partner][:2])

    movable: set[int] = set()
    with np.errstate(all="ignore"):
        for side in (0, 1):
            together = {k: values[side] for k, values in others.items() if len(values) > side}
            if together and is_possible(here, together):
                movable.update(together)
        for position, k in enumerate(others):
            movable.update(next((trial[1] for trial in trials(position, k) if is_possible(*trial)), ()))
    return still[~np.isin(still, list(movable))]


def _other_values(density: Density, value: float, k: int) -> list[float]:
    """Nearest first."""
    around = (value + sign * distance for distance in _DISTANCES for sign in (1, -1))
    return [other for other in around if density.lower[k] <= other <= density.upper[k]]


def _scattered(density: Density, x: np.ndarray, still: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    moved = x + 2 * rng.standard_normal(len(x)) * np.maximum(np.abs(x), 1)
    moved = np.where(density.integer, np.round(moved), moved)
    moved[still] = x[still]
    return np.where((density.lower <= moved) & (moved <= density.upper), moved, x)
