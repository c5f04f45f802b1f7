"""The default warm-up, which lasts as long as the posterior needs.

An opening stage rescales the coordinates at every draw. Then the whole metric is refitted after each
of a series of growing windows, until one has enough effective draws. The further the posterior is
from normal, the more that takes. A closing stage tunes the step size.

A short warm-up could end in a shallow minor mode that a long one would have left. So the first stages
run hot, and at the end the chains compare their log densities: one far below the best goes on.
"""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import accumulate

import numpy as np

from cobnut.inference.nuts.adaptation import fisher, reach, step_size
from cobnut.inference.nuts.adaptation.stages import (
    FLOOR,
    LEVEL,
    MAX_TREEDEPTH,
    MIXING,
    SPREAD,
    SUMMARY_ROWS,
    Stage,
    StageEnd,
    Tuning,
    Warmup,
)
from cobnut.support.parallel import one_at_a_time

_DAMPING, _LEAST_DAMPING = 0.3, 0.05
_OPENING = Stage(20, max_depth=4, damping=0.1, remember=True, fading=0.15)
_WINDOWS = (20, 30, 45, 65, 100, 150, 220, 300)
_FIRST_DEPTHS = (4, 5, 6)
_USUAL_LENGTH = 250
_SHORTEST_CLOSING = 25
_CLOSING_SHARE = 0.15
# Longer trajectories would say no more about the step size.
_CLOSING_DEPTH = 6
# A fit uses its own window, and this much of a window more from before it.
_OVERLAP = 0.5
# With a cheap gradient, a window of fewer operations than this would take far less time than its fit.
_LEAST_WINDOW_WORK, _USUAL_STEPS, _LONGEST_FIRST_WINDOW = 1_300_000, 7, 150

# A window is enough if its effective draws reach the first number, plus the others times the bend and the
# rest of the misfit.
_FEWEST_DRAWS, _DRAWS_PER_BEND, _DRAWS_PER_CORRELATION = 15, 300, 100
# The slow tail of one scale hides among many normal effects, except in a window long enough to time it. In a
# large hierarchy the scales are well known.
_FOR_HIERARCHY, _LARGE_HIERARCHY = 100, 1000

# The first iterations have twice the usual kinetic energy, but never more than this much extra.
_HOT_ITERATIONS, _MOST_HEAT = 70, 5
# A chain lags if its mean log density is below the best chain's by this many of that one's sds.
_LAG = 4
_CATCH_UP = Stage(50, damping=_DAMPING, remember=True)
# No stage is repeated after this many iterations.
_LONGEST = 2000

_SMALL_FIT = 32  # coordinates
_MOST_REMEMBERED_VALUES, _FEWEST_REMEMBERED_DRAWS = 4_000_000, 48
_MOST_METRIC_VALUES, _LEAST_MAX_RANK = 1_000_000, 16


class AutoWarmup(Warmup):
    """With `n_warmup` given, the windows simply fill it."""

    def __init__(
        self, n_warmup: int | None, dim: int, cost: float, target_accept: float, is_hierarchy: bool = False
    ) -> None:
        self._last_window = _FOR_HIERARCHY if is_hierarchy and dim <= _LARGE_HIERARCHY else 0
        self._costs = fisher.Costs(cost, dim)
        self._leapfrog_cost = float(self._costs.leapfrog(0))
        self.confers = n_warmup is None
        worthwhile = _LEAST_WINDOW_WORK / (_USUAL_STEPS * self._leapfrog_cost)
        shortest_window = min(
            worthwhile, _LONGEST_FIRST_WINDOW, math.inf if n_warmup is None else n_warmup / 5
        )
        learning = _learning_stages(shortest_window)
        if n_warmup is None:
            # Each stage has a closing stage of its own, since a longer warm-up earns a longer one.
            closing = [max(_SHORTEST_CLOSING, stage.length // 2) for stage in learning]
        else:
            closing = [max(int(_CLOSING_SHARE * n_warmup), min(_SHORTEST_CLOSING, n_warmup // 3))]
            learning = _filling(learning, n_warmup - closing[0])

        hot = 1 + min(1.0, 2 * _MOST_HEAT / dim)
        self._n_learning = len(learning)
        self._n_hot = sum(end <= _HOT_ITERATIONS for end in accumulate(s.length for s in learning[:-1]))
        learning[: self._n_hot] = [stage._replace(temperature=hot) for stage in learning[: self._n_hot]]
        stages = [*learning, *(Stage(length, _CLOSING_DEPTH, _DAMPING) for length in closing)]
        if self.confers:
            stages.append(_CATCH_UP._replace(temperature=hot))
        # Near an acceptance of 1 a shortfall is small however wrong the step, so it must count for more.
        boost = min(1.0, (1 - target_accept) / 0.2)
        super().__init__([s._replace(damping=max(boost * s.damping, _LEAST_DAMPING)) for s in stages])

        longest = int((1 + _OVERLAP) * max(stage.length for stage in learning))
        self.capacity = min(longest, max(_MOST_REMEMBERED_VALUES // dim, _FEWEST_REMEMBERED_DRAWS))
        self.max_rank = min(dim, max(_MOST_METRIC_VALUES // dim, _LEAST_MAX_RANK))

    @property
    def length(self) -> int:
        return _USUAL_LENGTH if self.confers else super().length

    def begin(self, tuning: Tuning, gradient: np.ndarray) -> None:
        # With no draws yet, a steep coordinate is taken to be a narrow one.
        tuning.metric.scale[:] = np.maximum(np.abs(gradient), 1) ** -0.5
        super().begin(tuning, gradient)

    def end_stage(self, tuning: Tuning, index: int, end: StageEnd) -> int:
        stage = self.stages[index]
        if not stage.remember:
            if not self.confers:
                _set_reach(tuning, [tuning.standing])
            return len(self.stages)
        step_size.settle(tuning.steps)
        step_size.begin_search(tuning.steps)
        if index == 0:
            tuning.draws.forget()
            return 1

        step_size.allow_halvings(tuning.steps)
        with np.errstate(all="ignore"), one_at_a_time() if self._costs.dim <= _SMALL_FIT else nullcontext():
            effective, wanted = self._refit(tuning, stage.length, end)
        if not self.confers:
            return index + 1
        may_repeat = end.n_iterations < _LONGEST
        if index == len(self.stages) - 1:
            return index if may_repeat and tuning.standing[LEVEL] < tuning.standing[FLOOR] else self._n_hot
        closing = index + self._n_learning
        if index == self._n_learning - 1:
            # The longest window is repeated only for a chain that may still be on its way.
            return index if may_repeat and effective < _FEWEST_DRAWS else closing
        # One slow parameter among thousands shows in its longer lags, where chance cannot account for it.
        effective = np.fmin(effective, (1 + _OVERLAP) * stage.length / tuning.standing[MIXING][0])
        is_enough = effective >= wanted and stage.length >= self._last_window
        return closing if is_enough and end.n_iterations >= _HOT_ITERATIONS else index + 1

    def _refit(self, tuning: Tuning, length: int, end: StageEnd) -> tuple[float, float]:
        """Fit the metric to the window that has ended. Returns its effective draws, and those wanted."""
        log_densities, pairs = tuning.draws.latest(int((1 + _OVERLAP) * length))
        recent = log_densities[-length:]
        tuning.standing[LEVEL] = level = recent.sum() / len(recent)
        tuning.standing[SPREAD] = math.sqrt((recent - level) @ (recent - level) / len(recent))
        if end.margin:
            from cobnut.inference.nuts.adaptation.wall_forces import wall_forces

            pairs[1] += wall_forces(pairs[0], end.margin)
        found = fisher.estimate(pairs, self._costs, end.n_leapfrog * self._leapfrog_cost)
        if found is None:
            return 0, _FEWEST_DRAWS
        tuning.metric.assign(found.scale, found.directions[: self.max_rank], found.variances[: self.max_rank])
        tuning.standing[MIXING] = math.nan, math.nan, end.n_leapfrog / length, found.bend
        tuning.standing[MIXING.stop :] = reach.summary(pairs[0, -length:]).ravel()
        if reach.is_worth_measuring(length, len(found.scale), found.misfit, found.autocorrelation):
            tuning.standing[MIXING][:2] = (
                reach.mixing_time(found.slowest[-length:]),
                reach.mixing_time(recent),
            )
        efficiency = (1 - found.autocorrelation) / (1 + found.autocorrelation)
        extra = _DRAWS_PER_BEND * found.bend + _DRAWS_PER_CORRELATION * (found.misfit - found.bend)
        return max(len(log_densities), length) * efficiency, _FEWEST_DRAWS + extra

    def confer(self, tuning: Tuning, standings: Sequence[np.ndarray]) -> int:
        best = max(standings, key=lambda standing: standing[LEVEL])
        floor = best[LEVEL] - _LAG * max(best[SPREAD], 1)
        tuning.standing[FLOOR] = -math.inf if math.isnan(floor) else floor
        if tuning.standing[LEVEL] < floor:
            step_size.begin_search(tuning.steps)
            return len(self.stages) - 1
        _set_reach(tuning, [standing for standing in standings if not standing[LEVEL] < floor])
        return len(self.stages)


def _set_reach(tuning: Tuning, standings: Sequence[np.ndarray]) -> None:
    rows = np.array(standings)
    mixing = reach.pooled(rows[:, MIXING], rows[:, MIXING.stop :].reshape(len(rows), SUMMARY_ROWS, -1))
    if mixing and math.isfinite(sum(mixing)):
        tuning.steps[step_size.OVERRUN], tuning.steps[step_size.TRANSITIONS] = reach.choose(mixing)


def _learning_stages(shortest_window: float) -> list[Stage]:
    """The opening, which takes over from any windows that are too short, and then the windows."""
    skipped = sum(length for length in _WINDOWS if length < shortest_window)
    lengths = [length for length in _WINDOWS if length >= shortest_window]
    depths = [*_FIRST_DEPTHS[bool(skipped) :], *[MAX_TREEDEPTH] * len(lengths)]
    windows = [
        Stage(length, depth, _DAMPING, remember=True) for length, depth in zip(lengths, depths, strict=False)
    ]
    return [_OPENING._replace(length=min(_OPENING.length + skipped, _HOT_ITERATIONS)), *windows]


def _filling(stages: list[Stage], n: int) -> list[Stage]:
    """As many stages as fit in `n` iterations, the last repeated if need be and then stretched."""
    chosen = stages[:1]
    n -= stages[0].length
    while n >= (stage := stages[min(len(chosen), len(stages) - 1)]).length:
        chosen.append(stage)
        n -= stage.length
    return [*chosen[:-1], chosen[-1]._replace(length=chosen[-1].length + n)]
