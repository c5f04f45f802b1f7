"""One ladder, as a chain whose draws are those of its coldest rung.

Warm-up is in rounds that grow. After each, the rungs are respaced and retuned, and the reference is refitted.
It ends once the ladder is even and its replicas have been through it.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cobnut.compiler.runtime.closure import Closure
from cobnut.inference.runner.chain import Chain, Iterations
from cobnut.inference.runner.stream import seed_words
from cobnut.inference.tempering import kernel, schedule
from cobnut.inference.tempering.explorers import Explorer
from cobnut.inference.tempering.kernel import N_RUNGS, SWEEPS, SWEEPS_PER_DRAW, TRIPS, Ladder
from cobnut.inference.tempering.path import Path, tempered
from cobnut.inference.tempering.reference import Reference
from cobnut.target.evaluator import Evaluator

MOST_RUNGS = 160
_ROUNDS = (16, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 2048, 4096, 8192)
_SHORTEST_LAST_ROUND, _CLOSING = 128, 64
_UNEVEN = 0.3  # how far a pair's rejections may lie above the mean
_LEAST_TRIPS = 8
# What the default four chains of 1,000 draws aim for, and the operations that a chain may spend on that.
_ERROR_WANTED, _USUAL_DRAWS, _USUAL_CHAINS = 0.02, 1000, 4
_TRIPS_WANTED = 700  # only a trip changes the mode, and about three make an effective draw
_MOST_SWEEPS_PER_DRAW, _AFFORDABLE, _WARMUP_SHARE = 200, 8e10, 0.3
_CHEAP = 1.5e9
_ROUND, _LENGTH, _IS_CLOSING, _N_WARMUP, _WORK, _CHOSEN_SWEEPS = range(6)


class LadderPlan(NamedTuple):
    """All that the ladders share. `programs` are the stations after the reference."""

    programs: Sequence[Evaluator]
    kind: str  # of their entry points
    reference: Reference
    bounds: tuple[np.ndarray, np.ndarray]
    new_explorer: Callable[[int], Explorer]
    n_stats: int
    cost: float  # of one evaluation
    peaks: np.ndarray  # with real mass, the heaviest first
    first_leg: int  # of those that make up the evidence
    n_warmup: int | None
    n_rungs: int | None


class TemperingChain(Chain):
    def __init__(self, plan: LadderPlan, start: np.ndarray, seed: np.random.SeedSequence) -> None:
        self._entries = [program.entry(plan.kind) for program in plan.programs]
        super().__init__(self._entries[-1])
        self._workspaces = [*(entry.workspace() for entry in self._entries[:-1]), self.workspace]
        self._plan, dim, n_legs = plan, len(start), len(plan.programs)
        room, width = plan.n_rungs or MOST_RUNGS, 1 + dim * (plan.kind == "gradient")
        natives = [(e.address, w.address) for e, w in zip(self._entries, self._workspaces, strict=True)]
        reference = Reference(*(array.copy() for array in plan.reference))
        self._path = Path(
            reference, np.array(natives), *plan.bounds, np.zeros(1 + n_legs), np.zeros(1, np.int64)
        )
        self._density = Closure(tempered, dim, width, self._path, np.zeros((1 + n_legs, width)))
        self._explorer = plan.new_explorer(room)
        self._ladder = ladder = Ladder(
            counts=np.zeros(kernel.N_COUNTS, np.int64),
            legs=np.zeros(room, np.int64),
            betas=np.zeros(room),
            replicas=np.arange(room),
            points=np.tile(start, (room, 1)),
            parts=np.zeros((room, 1 + n_legs, width)),
            is_rising=np.zeros(room, np.int64),
            pairs=np.zeros((room, kernel.N_COLUMNS)),
            batches=np.zeros((n_legs, kernel.N_BATCHES)),
            moments=np.zeros((2, dim)),
            words=seed_words(seed),
        )
        self._clock = np.array([0, self._length_of(0, 0), 0, 0, 0, 1], float)
        first = schedule.first_schedule(n_legs, plan.n_rungs)
        if len(plan.peaks):  # a ladder that cannot move such a replica then shows it, by making no trips
            ladder.points[len(first.betas) - 1] = plan.peaks[seed.spawn_key[-1] % len(plan.peaks)]
        self._follow(first)
        density = self._density.address, self._density.environment
        self._sweeps = kernel.sweeps.bind(ladder, self._explorer, self._path, density)

    @property
    def state(self) -> dict[str, np.ndarray]:
        tuned = {name: x for name, x in self._explorer._asdict().items() if isinstance(x, np.ndarray)}
        fitted = {f"reference_{name}": x for name, x in self._path.reference._asdict().items()}
        return self._ladder._asdict() | tuned | fitted | {"clock": self._clock}

    @property
    def current(self) -> tuple[np.ndarray, float]:
        coldest = self._ladder.replicas[self._ladder.counts[N_RUNGS] - 1]
        return self._ladder.points[coldest], float(self._ladder.parts[coldest, -1, 0])

    @property
    def warming_up(self) -> bool:
        return bool(self._clock[_LENGTH] > 0)

    def advance(self, n: int) -> Iterations:
        counts, is_tuning = self._ladder.counts, self.warming_up
        n = min(n, int(self._clock[_LENGTH]) - counts[SWEEPS]) if is_tuning else n
        block = Iterations(np.empty((n, self._ladder.points.shape[1])), np.empty((n, self._plan.n_stats)))
        self.check(self._sweeps(is_tuning, *block))
        if is_tuning and counts[SWEEPS] == self._clock[_LENGTH]:
            self._end_round()
        return block

    def check(self, status: int) -> None:
        if status < 0:
            station = self._path.failure[0] - 1
            raise self._entries[station].error(status, self._workspaces[station])

    def cancel(self) -> None:
        for workspace in self._workspaces:
            workspace.cancel()

    def _length_of(self, number: int, n_done: int) -> int:
        """With `n_warmup` given, the last round before the closing one takes all that is left."""
        length = _ROUNDS[min(number, len(_ROUNDS) - 1)]
        if (total := self._plan.n_warmup) is None:
            return length
        left = total - self._closing_length - n_done
        return length if left >= 2.5 * length else left

    @property
    def _closing_length(self) -> int:
        return _CLOSING if self._plan.n_warmup is None else min(_CLOSING, self._plan.n_warmup // 4)

    def _end_round(self) -> None:
        ladder, clock, plan = self._ladder, self._clock, self._plan
        n_rungs, n_sweeps = ladder.counts[[N_RUNGS, SWEEPS]].tolist()
        work = ladder.counts[kernel.EVALUATIONS] * plan.cost
        clock[[_ROUND, _N_WARMUP, _WORK]] += 1, n_sweeps, work
        if clock[_IS_CLOSING]:
            self._explorer.retune(np.arange(n_rungs), n_rungs, n_sweeps, refits=False)
            self._start_counting()
            clock[_LENGTH], ladder.counts[SWEEPS_PER_DRAW] = 0, clock[_CHOSEN_SWEEPS]
            return
        clock[_LENGTH] = self._length_of(int(clock[_ROUND]), int(clock[_N_WARMUP]))
        centres, scales, is_fitted = self._fitted_reference(n_sweeps)
        if plan.n_warmup is None:
            rates = schedule.rejections(ladder)
            is_even = rates.max() < rates.mean() + _UNEVEN and is_fitted
            is_through = ladder.counts[TRIPS] >= max(_LEAST_TRIPS, n_rungs / 2)
            is_spent = clock[_ROUND] == len(_ROUNDS) or clock[_WORK] + 2 * work > _WARMUP_SHARE * _AFFORDABLE
            clock[_IS_CLOSING] = n_sweeps >= _SHORTEST_LAST_ROUND and ((is_even and is_through) or is_spent)
        else:
            clock[_IS_CLOSING] = clock[_LENGTH] <= 0
        if clock[_IS_CLOSING]:
            clock[_LENGTH], clock[_CHOSEN_SWEEPS] = (
                self._closing_length,
                self._sweeps_per_draw(work / n_sweeps),
            )
        elif not is_fitted:
            self._path.reference.refit(centres, scales)
        following = schedule.next_schedule(ladder, plan.n_rungs)
        self._explorer.retune(following.origins, n_rungs, n_sweeps, refits=True)
        self._follow(following)

    def _fitted_reference(self, n_sweeps: int) -> tuple[np.ndarray, np.ndarray, bool]:
        """Centres and scales for the draws at the end of the first leg, and whether it has them already.

        With no prior it is the only guide to other modes, so it is widened, and covers the peaks.
        """
        reference, peaks = self._path.reference, self._plan.peaks
        offsets, squares = self._ladder.moments / n_sweeps
        centres, scales = reference.centres + offsets, np.sqrt(np.maximum(squares - offsets**2, 0))
        if len(self._plan.programs) == 1:
            scales *= 1 + min(1, 2 / math.sqrt(len(centres)))
            if len(peaks) > 1:
                centres = (
                    np.maximum(peaks.max(axis=0), centres) + np.minimum(peaks.min(axis=0), centres)
                ) / 2
                scales = np.maximum(scales, np.abs(peaks - centres).max(axis=0))
        # A short round may have hardly moved.
        scales = np.maximum(scales, reference.scales / 8)
        is_close = (abs(centres - reference.centres) < 0.5 * scales) & (
            abs(np.log(scales / reference.scales)) < 0.4
        )
        is_close = is_close[reference.is_fitted()]
        return centres, scales, bool(is_close.size == 0 or is_close.mean() > 0.9)

    def _sweeps_per_draw(self, work_per_sweep: float) -> int:
        counts = self._ladder.counts
        variance = schedule.log_ratio(self._ladder, self._plan.first_leg)[1] ** 2 * counts[SWEEPS]
        for_error = variance / (_USUAL_CHAINS * _ERROR_WANTED**2)
        for_trips = _TRIPS_WANTED * counts[SWEEPS] / max(counts[TRIPS], 0.5)
        # With one mode the coldest rung mixes by itself. With unlike ones, even more trips can be too few.
        for_trips = for_trips / 10 if len(self._plan.peaks) == 1 else max(for_trips, _CHEAP / work_per_sweep)
        wanted = min(max(for_error, for_trips), _AFFORDABLE / work_per_sweep) / _USUAL_DRAWS
        return min(max(math.ceil(wanted), 1), _MOST_SWEEPS_PER_DRAW)

    def _follow(self, new: schedule.Schedule) -> None:
        ladder, n_rungs = self._ladder, len(new.betas)
        sources = ladder.replicas[new.origins]
        ladder.points[:n_rungs], ladder.is_rising[:n_rungs] = (
            ladder.points[sources],
            ladder.is_rising[sources],
        )
        ladder.legs[:n_rungs], ladder.betas[:n_rungs] = new.legs, new.betas
        ladder.replicas[:] = np.arange(len(ladder.replicas))
        ladder.counts[[N_RUNGS, SWEEPS_PER_DRAW]] = n_rungs, 1
        self.check(kernel.evaluate_replicas(ladder, self._path))
        self._start_counting()

    def _start_counting(self) -> None:
        ladder = self._ladder
        ladder.counts[SWEEPS:], ladder.counts[kernel.BATCH_LENGTH] = 0, 1
        ladder.pairs[:], ladder.batches[:], ladder.moments[:] = 0, 0, 0
        ladder.pairs[:, [kernel.UP_SHIFT, kernel.DOWN_SHIFT]] = -1e300

    def tuning(self) -> dict[str, np.ndarray]:
        ladder, n_rungs = self._ladder, self._ladder.counts[N_RUNGS]
        betas, rates = np.full((2, len(ladder.betas)), np.nan)
        # Along the way to a prior the likelihood has no weight.
        betas[:n_rungs] = np.where(ladder.legs == len(ladder.batches) - 1, ladder.betas, 0)[:n_rungs]
        rates[: n_rungs - 1] = 1 - schedule.rejections(ladder)
        value, error = schedule.log_ratio(ladder, self._plan.first_leg)
        return {
            "betas": betas,
            "swap_rate": rates,
            "round_trips": ladder.counts[TRIPS],
            "sweeps_per_draw": ladder.counts[SWEEPS_PER_DRAW],
            "ladder_log_ratio": np.asarray(value),
            "ladder_error": np.asarray(error),
        }
