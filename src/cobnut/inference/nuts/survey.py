"""The search for other modes, between the warm-up and the draws. It works in the chains' own coordinates."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from cobnut.inference.nuts.chain import Outlook
from cobnut.inference.peaks.climbs import Climbs, Terrain, lowest_that_matters
from cobnut.inference.peaks.scatter import MOST_COORDINATES, prior_points, reach_around, scattered
from cobnut.inference.runner.chain import Findings
from cobnut.target.density import Density
from cobnut.target.target import Target

if TYPE_CHECKING:
    from cobnut.target.hierarchy.program import HierarchyMap

_SHARE = 0.1  # of the run's gradients
# Of those, what climbs may use until they meet a rival, and then in all. The rest measure the peaks.
_AT_FIRST, _FOR_CLIMBS = 0.3, 0.7
_RUGGED = 5  # peaks, however low, that make more climbs worth while
_FIRST_CLIMBS, _FURTHER_CLIMBS = 24, 480


def survey(
    target: Target,
    density: Density,
    hierarchy: "HierarchyMap | None",
    outlooks: Sequence[Outlook],
    rng: np.random.Generator,
) -> Findings:
    # A warm-up too short for any window has no level to weigh other modes against.
    if density.dim > MOST_COORDINATES or any(math.isnan(outlook.level) for outlook in outlooks):
        return Findings()
    program, centre, _, metric, *_ = max(outlooks, key=lambda outlook: outlook.level)
    widths = np.sqrt(metric.inverse_mass_diagonal())
    terrain = Terrain(widths, reach_around(centre, widths) / 2, density.coordinates.periods)
    budget = _SHARE * sum(outlook.n_gradients for outlook in outlooks)
    if density.compiled and density.compiled.has_solvers:  # which take far more steps at wild points
        budget /= 2
    with np.errstate(all="ignore"):
        from_prior = prior_points(target, density)
        from_prior = hierarchy.inverse(from_prior) if hierarchy and len(from_prior) else from_prior
        starts = scattered(density, centre, widths, from_prior, _FIRST_CLIMBS, rng)
        climbs = Climbs.starting_at(np.concatenate([[outlook.position for outlook in outlooks], starts]))
        used = climbs.run(program, metric, terrain, int(_AT_FIRST * budget))
        has_rivals = _rivals(climbs).sum() > 1
        if has_rivals or len(climbs.peaks) > _RUGGED:
            climbs = climbs.followed_by(scattered(density, centre, widths, from_prior, _FURTHER_CLIMBS, rng))
            share = _FOR_CLIMBS if has_rivals else _AT_FIRST
            used += climbs.run(program, metric, terrain, int(share * budget) - used)
        is_everywhere = np.all(climbs.ends[: len(outlooks)] == climbs.ends[0]) and climbs.ends[0] == 0
        if not math.isfinite(climbs.heights.max()) or (is_everywhere and not _rivals(climbs)[1:].any()):
            return Findings()

        from cobnut.inference.nuts.rivals import judge
        from cobnut.inference.peaks.summits import Surveyor

        def to_user(xs: np.ndarray) -> np.ndarray:
            return density.to_user(hierarchy.forward(xs)[0] if hierarchy else xs)

        surveyor = Surveyor(program, terrain, to_user)
        return judge(surveyor, surveyor.weighed(climbs, budget - used, rng), outlooks, target.names, rng)


def _rivals(climbs: Climbs) -> np.ndarray:
    """Which of the peaks are high enough to matter."""
    floor = lowest_that_matters(climbs.heights.max(), climbs.points.shape[1])
    return np.asarray(climbs.heights[climbs.peaks] >= floor)
