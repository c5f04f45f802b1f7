"""What can be learnt of a density before its ladders are built. It reads no seed."""

import math
from typing import NamedTuple

import numpy as np

from cobnut.inference.peaks.climbs import Climbs, Terrain, Widths
from cobnut.inference.peaks.scatter import MOST_COORDINATES, prior_points, reach_around, scattered
from cobnut.inference.peaks.summits import LEAST_SHARE, Surveyor
from cobnut.target.density import Density
from cobnut.target.hierarchy.climbing import tolerant
from cobnut.target.target import Target

_CLIMBS, _MOST_GRADIENTS, _AFFORDABLE = 200, 30_000, 3e9
_WIDTH = 0.02  # a guess at a peak's sd, as a share of its coordinate's size
_FAR, _FALL = 1e12, 15.0


class Landmarks(NamedTuple):
    """The peaks with real mass, the heaviest first, and the log of that mass together."""

    points: np.ndarray
    log_mass: float

    @classmethod
    def none(cls, dim: int) -> "Landmarks":
        return cls(np.empty((0, dim)), -math.inf)


def landmarks(target: Target, density: Density, start: np.ndarray) -> Landmarks:
    if density.dim > MOST_COORDINATES:
        return Landmarks.none(density.dim)
    program, rng, sizes = density.program, np.random.default_rng(0), np.maximum(np.abs(start), 1)
    terrain = Terrain(_WIDTH * sizes, reach_around(start, _WIDTH * sizes) / 2, density.coordinates.periods)
    budget = int(min(_MOST_GRADIENTS, _AFFORDABLE / (program.cost + 1)))
    with np.errstate(all="ignore"):
        starts = scattered(density, start, terrain.widths, prior_points(target, density), _CLIMBS, rng)
        climbs = Climbs.starting_at(np.vstack([start, starts]))
        climbs.run(program, Widths(sizes), terrain, budget)
        surveyor = Surveyor(program, terrain, density.to_user)
        surveyor.folds_labels = False  # every copy counts towards the evidence
        peaks = sorted(surveyor.weighed(climbs, budget / 20, rng), key=lambda peak: -peak.log_mass)
    if not peaks or not math.isfinite(heaviest := peaks[0].log_mass):
        return Landmarks.none(density.dim)
    points = np.array([peak.point for peak in peaks if peak.log_mass > heaviest + math.log(LEAST_SHARE)])
    return Landmarks(points, heaviest + density.dim / 2 * math.log(math.tau))


def falls_away(prior: Density, start: np.ndarray) -> bool:
    """Whether a prior is far lower far out along each unbounded coordinate, as a proper one is."""
    evaluate = tolerant(lambda x: (float(prior.program.value(x)), x))
    is_open = (prior.coordinates.periods == 0) & ~np.isfinite(prior.upper - prior.lower)
    # Both a parameter's own scale, and that of its log.
    steps = [sign * far for sign in (1, -1) for far in (_FAR, 500.0)]
    with np.errstate(all="ignore"):
        floor = evaluate(start)[0] - _FALL
        return not any(
            evaluate(start + step * np.eye(1, prior.dim, k)[0])[0] > floor
            for k in np.flatnonzero(is_open).tolist()
            for step in steps
            if abs(step) == _FAR or not prior.is_user_scale[k]
        )
