"""A layout narrowed to the bounds that the compiler has proved."""

import copy
import math

import numpy as np

from cobnut.support.text import abridged
from cobnut.target.density import Density
from cobnut.target.layout import Coordinates, Layout
from cobnut.target.transforms import Box, Periodic, Transform

# A bound this many times the size of the start is not worth a transform.
_TOO_FAR = 1e9
_SCALE_AT_ZERO = 1e-3
# A start that lies on a bound moves inside by this share of the range, or of the bound.
_NUDGE = 1e-3

Bounds = dict[str, tuple[float, float]]


def narrowed(
    coordinates: Coordinates, starts: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> tuple[Layout, Bounds]:
    """The layout within bounds on its natural coordinates, and the range of each element that gained one."""
    old = coordinates.layout
    layout, blocks, starts = copy.copy(old), list(old.blocks), starts.copy()
    found: Bounds = {}
    for number, (where, user) in enumerate(zip(coordinates.slices, coordinates.positions, strict=True)):
        if type(blocks[number].transform) not in (Transform, Box):
            continue
        declared = coordinates.lower[where], coordinates.upper[where]
        low, high = _near(lower[where], upper[where], starts[:, user])
        low, high = np.maximum(low, declared[0]), np.minimum(high, declared[1])
        gained = ((low > declared[0]) | (high < declared[1])) & (low < high)
        if gained.any():
            low, high = np.where(gained, (low, high), declared) + 0.0  # no negative zeros
            variable, was, _ = blocks[number]
            ends = np.zeros((2, variable.size)) + np.broadcast_arrays(
                np.ravel(was.lower), np.ravel(was.upper)
            )
            ends[:, user - old.slices[number].start] = low, high
            blocks[number] = blocks[number]._replace(transform=Box(*ends.reshape(2, *variable.shape)))
            starts[:, user] = np.where(gained, _inside(starts[:, user], low, high), starts[:, user])
            names = coordinates.names[where]
            found |= {names[k]: (float(low[k]), float(high[k])) for k in np.flatnonzero(gained)}
    layout.blocks, layout.starts = tuple(blocks), starts
    return layout, found


def with_circles(natural: Density, may_wrap: np.ndarray | bool = True) -> Layout | None:
    """The layout in which each box that is proved to span whole periods goes round. None if there is none."""
    from cobnut.compiler.analyses.periods import repeating

    coordinates = natural.coordinates
    widths = np.where(may_wrap & ~coordinates.integer, coordinates.upper - coordinates.lower, math.inf)
    wraps = repeating(natural.traced.with_walls_as_checks, widths)
    layout, blocks = copy.copy(coordinates.layout), list(coordinates.layout.blocks)
    for number, (where, user) in enumerate(zip(coordinates.slices, coordinates.positions, strict=True)):
        if wraps[where].any():
            variable, box, _ = blocks[number]
            wrap = np.broadcast_to(box.period, variable.shape).ravel() > 0
            wrap[user - layout.slices[number].start] |= wraps[where]
            periodic = Periodic(box.lower, box.upper, wrap.reshape(variable.shape)[()])
            blocks[number] = blocks[number]._replace(transform=periodic)
    layout.blocks = tuple(blocks)
    return layout if wraps.any() else None


def _near(low: np.ndarray, high: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Without the bounds that are too far away. Those stay walls, which the chains never reach."""
    size = np.abs(starts).max(axis=0)
    reach = _TOO_FAR * np.where(size > 0, size, _SCALE_AT_ZERO)
    return np.where(np.abs(low) <= reach, low, -math.inf), np.where(np.abs(high) <= reach, high, math.inf)


def _inside(starts: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    step = _NUDGE * np.where(np.isfinite(high - low), high - low, np.where(starts == 0, 1.0, np.abs(starts)))
    return np.asarray(starts + step * (starts == low) - step * (starts == high))


def describe(bounds: Bounds) -> str:
    def inequality(name: str, low: float, high: float) -> str:
        if math.isinf(high):
            return f"{name} > {low:g}"
        return f"{name} < {high:g}" if math.isinf(low) else f"{low:g} < {name} < {high:g}"

    return (
        f"Bounds inferred from the function: {abridged(inequality(n, *ends) for n, ends in bounds.items())}."
    )
