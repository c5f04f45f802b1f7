"""The native loop that advances a NUTS chain by a block of iterations."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cobnut.compiler.runtime.intrinsics import call_native
from cobnut.compiler.runtime.kernel import unchecked_kernel
from cobnut.inference.nuts.adaptation import step_size
from cobnut.inference.nuts.adaptation.stages import Stage, Tuning
from cobnut.inference.nuts.integrator import GRADIENT, POSITION, Integrator, has_no_density, log_density_of
from cobnut.inference.nuts.tree import Pace, Trajectory

if TYPE_CHECKING:
    from cobnut.inference.nuts.reflection import Walls

STAT_TYPES: dict[str, type] = {
    "lp": np.float64,
    "accept_stat": np.float64,
    "treedepth": np.int64,
    "n_leapfrog": np.int64,
    "divergent": np.bool_,
    "energy": np.float64,
}
LP, ACCEPT_STAT, TREEDEPTH, N_LEAPFROG, DIVERGENT, ENERGY = range(len(STAT_TYPES))
STEP_OUT_OF_RANGE = 1


class NutsState(NamedTuple):
    point: np.ndarray
    words: np.ndarray
    rejected: np.ndarray
    # For each status: whether it is a wall, where a trajectory ends without having diverged.
    is_wall: np.ndarray
    # One flag: the metric has changed, so the point's force is out of date.
    stale: np.ndarray
    # The trajectories that have ended at a point with no density in this stage of warm-up.
    wall_hits: np.ndarray


class Interlude(NamedTuple):
    """A function like a density, which may move the point after each transition. Address 0 is none.

    It leaves the log density and the position that are to be recorded in `shown`.
    """

    address: int = 0
    environment: int = 0
    shown: np.ndarray = np.empty(0)


@unchecked_kernel
def advance(
    walker: NutsState,
    tuning: Tuning,
    target_accept: float,
    address: int,
    workspace: int,
    interlude: Interlude,
    walls: "Walls | tuple[()]",
    stage: Stage,
    positions: np.ndarray,
    stats: np.ndarray,
) -> int:
    """Fill each row of `positions` and `stats`. Returns 0, the density's error, or STEP_OUT_OF_RANGE.

    With `walls` it is another piece of machine code, which only chains that meet walls have compiled.
    """
    point, steps, dim = walker.point, tuning.steps, positions.shape[1]
    integrator = Integrator(tuning.metric, address, workspace, walls.mirror(tuning.metric) if walls else None)
    tree = Trajectory(integrator, stage.max_depth)
    row = made = failure = 0
    origin = np.empty_like(point)
    while row < len(positions) and not failure:
        if walker.stale[0]:
            integrator.refresh_force(point)
            walker.stale[0] = 0
        # The search for a step size tries single leapfrog steps, which are transitions of depth one.
        searching = step_size.searching(steps)
        depth = 1 if searching else stage.max_depth
        # A hot chain leaves a minor mode sooner with whole steps, which can leap a barrier.
        halvings = 0 if searching or stage.temperature > 1 else int(steps[step_size.HALVINGS])
        pace = Pace(steps[step_size.STEP], depth, halvings, int(steps[step_size.OVERRUN]))
        if searching and stage.searches_in_place:
            origin[:] = point
        facts = tree.transition(point, pace, stage.temperature, walker.words)
        if facts.status < 0:
            failure = facts.status
            continue
        if searching:
            if stage.searches_in_place:
                point[:] = origin
            step_size.continue_search(steps, facts.accept_stat)
            if not step_size.SMALLEST_STEP < steps[step_size.STEP] < step_size.LARGEST_STEP:
                failure = STEP_OUT_OF_RANGE
            continue

        if made == 0:
            stats[row] = 0.0
        if interlude.address:
            failure = call_native(
                interlude.address, point[POSITION, 1:], point[GRADIENT], interlude.environment
            )
            stats[row, LP], positions[row], walker.stale[0] = interlude.shown[0], interlude.shown[1:], 1
        else:
            stats[row, LP] = log_density_of(point)
            for i in range(dim):
                positions[row, i] = point[POSITION, 1 + i]
        stats[row, ACCEPT_STAT] += facts.accept_stat / steps[step_size.TRANSITIONS]
        stats[row, TREEDEPTH] = max(stats[row, TREEDEPTH], facts.depth)
        stats[row, N_LEAPFROG] += facts.n_leapfrog
        stats[row, DIVERGENT] = max(
            stats[row, DIVERGENT], facts.divergent and not walker.is_wall[facts.status]
        )
        stats[row, ENERGY] = facts.energy
        made = made + 1 if made + 1 < steps[step_size.TRANSITIONS] else 0
        row += int(made == 0)

        if stage.damping > 0:
            step_size.learn(steps, facts.accept_stat, target_accept, stage.damping, stage.optimism)
            step_size.ration_halvings(steps, facts.n_leapfrog, facts.n_wasted)
            walker.wall_hits[0] += has_no_density(facts.status, facts.log_density)
        elif facts.divergent and (facts.status > 0 or not math.isfinite(facts.log_density)):
            walker.rejected[facts.status] += 1
        if stage.remember:
            tuning.draws.add(point, stage.fading)
            if stage.fading > 0 and tuning.draws.seen[0] > 2:
                tuning.draws.fit_scale(tuning.metric.scale)
                walker.stale[0] = 1
    return failure
