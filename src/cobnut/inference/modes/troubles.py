"""What can be wrong with the point where a search ended, by parameter."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from cobnut.inference.modes.curvature import Curvature
from cobnut.inference.modes.objective import Objective
from cobnut.inference.modes.search import Minimum, far_gone
from cobnut.support.text import listing


class Troubles(NamedTuple):
    """For each kind of trouble, a mask over the coordinates."""

    at_bound: np.ndarray
    runaway: np.ndarray
    unidentified: np.ndarray
    unsettled: np.ndarray
    undefined: np.ndarray

    @property
    def without_spread(self) -> np.ndarray:
        """The coordinates whose curvature says nothing about their uncertainty."""
        return np.asarray(self.at_bound | self.runaway | self.unidentified | self.undefined)

    def describe(self, names: Sequence[str], x: np.ndarray) -> list[str]:
        sentences = []
        for mask, message in zip(self, _MESSAGES, strict=True):
            if where := np.flatnonzero(mask).tolist():
                values = listing(f"{names[i]} = {x[i]:.6g}" for i in where)
                sentences.append(message.format(names=listing(names[i] for i in where), values=values))
        return sentences


_MESSAGES = (
    "The mode is on a bound, at {values}, where a normal approximation does not hold. "
    "Widen the bound, or use cn.nuts.",
    "There is no finite estimate of {names}: the fit keeps improving towards infinity, or the edge of the "
    "range. In a logistic regression this is separation. A prior gives a finite answer. (A function "
    "that is to be minimised needs negative=True.)",
    "The Hessian is singular. These parameters are not identified: {names}. They can move together "
    "without changing the fit. Remove one, or give them priors.",
    "The optimiser did not converge; it stopped at {values}. Try another start. If the density has a kink "
    "or a spike there, use cn.nuts.",
    "The optimiser did not converge; it stopped at {values}, where the density has no second derivative, as "
    "at a kink or a cusp. A normal approximation does not hold there. Use cn.nuts.",
)


def find_troubles(objective: Objective, minimum: Minimum, start: np.ndarray) -> tuple[Troubles, np.ndarray]:
    """The troubles, and a root of the covariance over the directions that can be trusted."""
    curvature = minimum.curvature
    nothing = np.zeros(len(start), dtype=bool)
    if curvature is None:
        unsettled = _leading(minimum.step) if minimum.distance >= objective.tolerance else nothing
        no_root = np.zeros((len(start), 0))
        return Troubles(minimum.at_bound, minimum.held, nothing, unsettled, nothing), no_root

    flat = curvature.weak.copy()
    for k in np.flatnonzero(flat & (curvature.signs > 0)):
        flat[k] = not _is_quadratic(objective, minimum, curvature.basis[:, k])
    root = curvature.basis[:, ~flat & (curvature.signs > 0)]
    # The axes of the flat subspace, in units that give every coordinate the same weight.
    flat_axes = np.linalg.qr(curvature.basis[:, flat] / curvature.scale[:, None]).Q

    runaway = minimum.held | _runaways(objective, minimum, curvature, root, flat_axes, start)
    unidentified = (np.linalg.norm(flat_axes, axis=1) > 1e-3) & ~runaway & ~curvature.undefined
    unsettled = nothing
    if minimum.distance >= objective.tolerance and not (runaway.any() or unidentified.any()):
        unsettled = _leading(minimum.step / curvature.scale)
    return Troubles(minimum.at_bound, runaway, unidentified, unsettled, curvature.undefined & ~runaway), root


def _leading(sizes: np.ndarray) -> np.ndarray:
    return np.asarray(~(np.abs(sizes) < 0.1 * np.abs(sizes).max()))


def _is_quadratic(objective: Objective, minimum: Minimum, direction: np.ndarray) -> bool:
    """Whether the density falls off as the Hessian says. Along a ridge, straight or bent, it does not."""
    for length in (0.03, 0.3):
        rise = sum(objective.probe(minimum.x + side * length * direction) - minimum.value for side in (-1, 1))
        if not 1 / 4 < rise / length**2 < 4:
            return False
    return True


def _runaways(
    objective: Objective,
    minimum: Minimum,
    curvature: Curvature,
    root: np.ndarray,
    flat_axes: np.ndarray,
    start: np.ndarray,
) -> np.ndarray:
    """The coordinates of any direction in which going on costs nothing, while going back does."""
    x, travelled = minimum.x, minimum.x - start
    reach = np.abs(x) + np.abs(travelled)
    sd = np.linalg.norm(root, axis=1)
    in_flat = np.linalg.norm(flat_axes, axis=1) > 1e-3
    # A runaway stops only when its curvature has all but vanished, which leaves its sd far beyond its size.
    directions = chain(
        (np.arange(len(x)) == k for k in range(len(x))),
        (root @ root[k] for k in np.flatnonzero(sd > reach)),
        [minimum.step, travelled, travelled * (in_flat | (sd > reach))],
        [curvature.scale * (flat_axes @ (flat_axes.T @ (travelled / curvature.scale)))],
    )
    found = far_gone(objective, minimum, start, in_flat)
    for direction in () if found.any() else directions:
        shares = np.abs(direction) / np.where(reach > 0, reach, curvature.scale)
        if 0 < shares.max() < np.inf:
            step = direction / shares.max()
            # Two points on each side, since one alone might happen to be a second mode.
            rises = np.array(
                [[objective.probe(x + t * side * step) - minimum.value for t in (0.5, 1)] for side in (-1, 1)]
            )
            sizes, leading = np.abs(rises).max(axis=1), shares > 0.1 * shares.max()
            if sizes.min() < 1e-3 and sizes.max() > 0.1:
                found |= leading
            elif np.any(np.all(rises < [-0.1, -0.2], axis=1)):  # a straight slope has no curvature either
                found |= leading & in_flat
    return np.asarray(found)
