"""A NUTS chain: the kernel, taken through the stages of a warm-up and beyond."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cobnut.compiler.errors import AtWall
from cobnut.inference.nuts.adaptation import step_size
from cobnut.inference.nuts.adaptation.stages import (
    FLOOR,
    LEVEL,
    MIXING,
    SUMMARY_ROWS,
    Stage,
    StageEnd,
    Tuning,
    Warmup,
)
from cobnut.inference.nuts.adaptation.warmup_draws import WarmupDraws, no_draws
from cobnut.inference.nuts.integrator import GRADIENT, POSITION, log_density_of, new_point
from cobnut.inference.nuts.kernel import (
    N_LEAPFROG,
    STAT_TYPES,
    STEP_OUT_OF_RANGE,
    Interlude,
    NutsState,
    advance,
)
from cobnut.inference.nuts.metric import Metric, unit_metric
from cobnut.inference.runner.chain import Chain, Iterations
from cobnut.inference.runner.stream import seed_words
from cobnut.target.evaluator import Gradients

if TYPE_CHECKING:
    from cobnut.inference.nuts.reflection import Margin

# A chain bounces off walls once they have ended this share of a window's trajectories. The opening's wild
# steps also reach walls that the posterior is far from.
_OFTEN, _OFTEN_AT_FIRST = 0.08, 0.3


class Outlook(NamedTuple):
    """What a warm-up has learnt, in the coordinates that the chain moves in."""

    program: Gradients
    position: np.ndarray
    level: float  # the mean log density
    metric: Metric
    n_gradients: float  # that the whole run will take
    draws: WarmupDraws


class NutsChain(Chain):
    def __init__(
        self,
        program: Gradients,
        start: np.ndarray,
        seed: np.random.SeedSequence,
        *,
        warmup: Warmup,
        max_treedepth: int,
        target_accept: float,
        initial_step: float,
        may_reflect: bool = False,
    ) -> None:
        super().__init__(program.entry("gradient"))
        self._dim = dim = len(start)
        self._warmup = warmup
        self._max_treedepth = max_treedepth
        self._program, self._may_reflect, self._reflects = program, may_reflect, np.zeros(1, dtype=bool)
        point, density = self._connect(start)
        is_wall = np.array(
            [k > 0 and isinstance(self.entry.cause(k), AtWall) for k in range(len(self.rejected))]
        )
        self._walker = NutsState(
            point,
            seed_words(seed),
            self.rejected,
            is_wall.astype(np.int64),
            np.ones(1, np.int64),
            np.zeros(1, np.int64),
        )
        self._tuning = Tuning(
            step_size.new_steps(initial_step),
            unit_metric(dim, warmup.max_rank),
            no_draws(dim, warmup.capacity),
            np.full(MIXING.stop + SUMMARY_ROWS * dim, np.nan),
        )
        # The current stage, the iterations and leapfrog steps so far in it, and the iterations in all.
        self._clock = np.zeros(4, dtype=np.int64)
        # The standing at the end of the chain's own warm-up, which is all that the others learn of it.
        self._report = self._tuning.standing.copy()
        # The gradients of the warm-up so far, and those of an iteration in its latest stage.
        self._work = np.zeros(2)
        self._advance = advance.bind(self._walker, self._tuning, target_accept, *density)
        if self.warming_up:
            warmup.begin(self._tuning, point[GRADIENT, 1 : 1 + dim])

    def _connect(self, start: np.ndarray) -> tuple[np.ndarray, tuple[int, int, Interlude]]:
        """The first point, and the native code that the kernel is to call."""
        point = new_point(start, *self._program.value_and_grad(start))
        return point, (self.entry.address, self.workspace.address, Interlude())

    def outlook(self, n_iterations: int) -> Outlook:
        """At the end of the warm-up, for a chain that has this many iterations to go."""
        position, level = self._walker.point[POSITION, 1 : 1 + self._dim], self._tuning.standing[LEVEL]
        n_gradients = self._work[0] + n_iterations * self._work[1]
        return Outlook(
            self._program, position.copy(), level, self._tuning.metric, n_gradients, self._tuning.draws
        )

    @property
    def state(self) -> dict[str, np.ndarray]:
        steps, metric, draws, standing = self._tuning
        loose = {"clock": self._clock, "steps": steps, "standing": standing, "report": self._report}
        loose |= {"reflects": self._reflects, "work": self._work}
        return loose | self._walker._asdict() | metric._asdict() | draws._asdict()

    @property
    def current(self) -> tuple[np.ndarray, float]:
        return self._walker.point[POSITION, 1 : 1 + self._dim], log_density_of(self._walker.point)

    @property
    def warming_up(self) -> bool:
        return bool(self._clock[0] < len(self._warmup.stages))

    @property
    def waiting(self) -> bool:
        return self._warmup.confers and not self.warming_up and math.isnan(self._tuning.standing[FLOOR])

    def confer(self, states: Sequence[Mapping[str, np.ndarray]]) -> None:
        self._clock[0] = self._warmup.confer(self._tuning, [state["report"] for state in states])

    def advance(self, n: int) -> Iterations:
        if not self.warming_up:
            return self._run(Stage(n), n)
        index, in_stage, n_leapfrog, in_all = self._clock.tolist()
        stage = self._warmup.stages[index]
        n = min(n, stage.length - in_stage)
        block = self._run(stage, n)
        in_stage, in_all = in_stage + n, in_all + n
        n_leapfrog += int(block.stats[:, N_LEAPFROG].sum())
        if in_stage == stage.length:
            self._work[:] = self._work[0] + n_leapfrog, n_leapfrog / in_stage
            self._heed_walls(stage)
            index = self._warmup.end_stage(self._tuning, index, StageEnd(in_all, n_leapfrog, self._mirrored))
            in_stage = n_leapfrog = 0
            self._walker.stale[0] = 1
        self._clock[:] = index, in_stage, n_leapfrog, in_all
        if not self.warming_up:
            step_size.settle(self._tuning.steps)
        if self.waiting:
            self._report[:] = self._tuning.standing
        return block

    def _heed_walls(self, stage: Stage) -> None:
        often = _OFTEN_AT_FIRST if stage.fading else _OFTEN
        if self._may_reflect and stage.remember and self._walker.wall_hits[0] > often * stage.length:
            self._reflects |= self._margin is not None and self._margin.has_walls_at(self.current[0])
        self._walker.wall_hits[0] = 0

    @cached_property
    def _margin(self) -> "Margin | None":
        from cobnut.inference.nuts.reflection import margin_of

        return margin_of(self._program)

    @property
    def _mirrored(self) -> "Margin | None":
        return self._margin if self._reflects[0] else None

    def _run(self, stage: Stage, n: int) -> Iterations:
        block = Iterations(np.empty((n, self._dim)), np.empty((n, len(STAT_TYPES))))
        stage = stage._replace(max_depth=min(stage.max_depth, self._max_treedepth))
        status = self._advance(margin.walls if (margin := self._mirrored) else (), stage, *block)
        self.check(status)
        if status == STEP_OUT_OF_RANGE:
            raise ValueError(
                "No step is too long for this posterior, so it is flat or improper. "
                "Give every parameter a proper prior."
                if self._tuning.steps[step_size.STEP] > 1
                else "No step is short enough for this posterior. The log density may jump at the "
                "chain's position, or its gradient may be wrong there."
            )
        return block

    def tuning(self) -> dict[str, np.ndarray]:
        return {
            "step_size": self._tuning.steps[step_size.STEP],
            "inv_metric": self._tuning.metric.inverse_mass_diagonal(),
            "metric_rank": self._tuning.metric.rank[0],
            "transitions_per_draw": np.asarray(self._tuning.steps[step_size.TRANSITIONS], np.int64),
        }
