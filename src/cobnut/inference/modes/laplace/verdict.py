"""What the peak of a Laplace marginal says of each coordinate: its spread, an edge, or a trouble."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from cobnut.inference.modes.curvature import curvature_at
from cobnut.inference.modes.laplace.climbing import TOLERANCE, Climber, Peak
from cobnut.inference.modes.laplace.geometry import coordinates_named
from cobnut.inference.modes.objective import Objective
from cobnut.inference.modes.search import Minimum
from cobnut.inference.modes.troubles import Troubles, find_troubles
from cobnut.target.layout import Coordinates

_FAR = 800.0  # a free coordinate at which every transform has reached its limit
_SUSPICIOUS = 100  # a standard error this many times an estimate's size may be that of a runaway


class _AroundPeak(Objective):
    """The marginal, as the checks of any other mode see it."""

    tolerance = 10 * TOLERANCE
    noise = 1e-14
    weak = 1e-3  # the Hessian is partly from differences, so more directions are tried against the density

    def __init__(self, climber: Climber, peak: Peak) -> None:
        self.climber, self.peak = climber, peak

    def value(self, x: np.ndarray) -> float:
        point = self.climber.moved(self.peak.point, self.peak.moves, x - self.peak.point.x)
        return point.value if point else math.inf

    def hessian(self, x: np.ndarray, free: np.ndarray) -> np.ndarray:
        return np.asarray(self.peak.hessian[np.ix_(free, free)])

    def hessian_in(self, x: np.ndarray, basis: np.ndarray) -> np.ndarray:
        return np.asarray(basis.T @ self.peak.hessian @ basis)


class Verdict(NamedTuple):
    limit: np.ndarray  # the peak, with each coordinate at an edge taken all the way
    root: np.ndarray  # of the covariance in free coordinates
    troubles: Troubles
    is_singular: np.ndarray  # at an edge that only says that some effects do not vary


def _of_the_rest(climber: Climber, peak: Peak, start: np.ndarray) -> tuple[Troubles, np.ndarray]:
    objective, x, free = _AroundPeak(climber, peak), peak.point.x, ~peak.level
    curvature = curvature_at(objective, x, free)
    sd = np.linalg.norm(curvature.basis, axis=1)
    is_clear = (curvature.signs > 0).all() and not (curvature.weak.any() or curvature.undefined.any())
    if (
        is_clear
        and peak.distance < objective.tolerance
        and np.all(sd < _SUSPICIOUS * (abs(x) + abs(x - start)))
    ):
        return Troubles(*[np.zeros(len(x), bool)] * len(Troubles._fields)), curvature.basis
    step = -curvature.basis @ (peak.gradient @ curvature.basis * np.abs(curvature.signs))
    saddle = curvature.basis @ ((curvature.signs < 0) & ~curvature.weak)
    distance = max(peak.distance, float(saddle.any()))
    minimum = Minimum(x, peak.point.value, peak.gradient, peak.level, curvature, step + saddle, distance)
    troubles, root = find_troubles(objective, minimum, np.where(free, start, x))
    return Troubles(*(mask & free for mask in troubles)), root


def judge(
    climber: Climber, peak: Peak, start: np.ndarray, outer: Coordinates, spreads: Collection[str]
) -> Verdict:
    """`spreads` are the parameters that may lie at an edge without that being a trouble."""
    troubles, root = _of_the_rest(climber, peak, start)
    is_spread, (is_endless, is_users) = coordinates_named(spreads, outer), np.zeros((2, outer.dim), bool)
    for where, transform in zip(outer.slices, outer.transforms, strict=True):
        if transform.elementwise:
            bounds = np.where(peak.sides[where] < 0, np.ravel(transform.lower), np.ravel(transform.upper))
            is_endless[where], is_users[where] = np.isinf(bounds), np.isfinite(bounds) & (bounds != 0)
        else:
            is_endless[where] = (peak.sides[where] > 0) & ~climber.is_correlation[where]
    at_edge = peak.sides != 0
    is_singular = at_edge & is_spread & ~is_users
    # Effects that do not vary have no correlations or ranges, which is no fault of the model.
    is_degenerate = (at_edge & ~is_endless & ~is_users).any() or climber.is_extreme(peak.point.x).any()
    is_excused = peak.level & ~is_singular & is_degenerate & (is_spread | (climber.is_correlation & ~at_edge))
    at_edge &= ~is_excused
    is_zero = peak.level & climber.geometry.is_factor
    is_moot, is_singular = peak.level & ~at_edge & ~is_excused & ~is_zero, is_singular | is_zero
    limit = np.where(at_edge, _FAR * peak.sides, peak.point.x * ~is_zero)
    troubles = troubles._replace(
        at_bound=at_edge & ~is_singular & ~is_endless,
        runaway=troubles.runaway | (at_edge & ~is_singular & is_endless),
        unidentified=(troubles.unidentified & ~climber.geometry.beside(is_zero)) | is_moot,
    )
    return Verdict(np.where(troubles.runaway, peak.point.x, limit), root, troubles, is_singular)
