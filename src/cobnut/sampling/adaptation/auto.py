"""The default warm-up, which lasts as long as the posterior needs.

An opening stage rescales the coordinates at every draw. Then the whole metric is refitted after each
of a series of growing windows, until one has enough effective draws. The further the posterior is
from normal, the more that takes, and the more cautious is the step size that the closing stage tunes.

A short warm-up could end in a shallow minor mode that a long one would have left. So the first stages
run hot, and at the end the chains compare their log densities: one far below the best goes on.
"""

import math
from collections.abc import Sequence

import numpy as np

from cobnut.sampling.adaptation import fisher, step_size
from cobnut.sampling.adaptation.stages import (
    FLOOR,
    LEVEL,
    MAX_TREEDEPTH,
    SPREAD,
    Stage,
    Tuning,
    Warmup,
)

_OPENING = Stage(20, max_depth=4, damping=0.1, remember=True, fading=0.15)
# Each window's length and greatest tree depth.
_WINDOWS = ((20, 4), (30, 5), (45, 6), *((length, MAX_TREEDEPTH) for length in (65, 100, 150, 220, 300)))
_DAMPING, _LEAST_DAMPING = 0.3, 0.05
_SHORTEST_CLOSING = 25
_CLOSING_SHARE = 0.15
# A fit uses its own window, and this much of a window more from before it.
_OVERLAP = 0.5

# A window is enough if its effective draws reach the first number plus the second times the misfit.
_FEWEST_DRAWS, _DRAWS_PER_MISFIT = 15, 300
# From this misfit on, rejections are tuned to half of 1 - target_accept, as Stan's come out in practice.
_FAR_FROM_NORMAL = 0.06

# The hot stages have twice the usual kinetic energy, but never more than this much extra.
_N_HOT, _MOST_HEAT = 3, 5

# A chain lags if its mean log density is this many standard deviations below the best chain's.
_LAG = 4
_CATCH_UP = Stage(50, damping=_DAMPING, remember=True)
_LONGEST_CATCH_UP = 2000

_MOST_REMEMBERED_VALUES = 4_000_000
_MOST_METRIC_VALUES = 1_000_000


class AutoWarmup(Warmup):
    """With `n_warmup` given, the windows simply fill it."""

    def __init__(self, n_warmup: int | None, dim: int, cost: float, target_accept: float) -> None:
        self._costs = fisher.Costs(cost, dim)
        self.confers = n_warmup is None
        hot = 1 + min(1.0, 2 * _MOST_HEAT / dim)
        if n_warmup is None:
            learning = [_OPENING, *(_window(*window) for window in _WINDOWS)]
            # Each stage has a closing stage of its own, since a longer warm-up earns a longer one.
            closing = [Stage(max(_SHORTEST_CLOSING, s.length // 2), damping=_DAMPING) for s in learning]
            super().__init__([*learning, *closing, _CATCH_UP._replace(temperature=hot)])
        else:
            learning = _filling(
                n_warmup - max(int(_CLOSING_SHARE * n_warmup), min(_SHORTEST_CLOSING, n_warmup // 3))
            )
            super().__init__([*learning, Stage(n_warmup - sum(s.length for s in learning), damping=_DAMPING)])
        self._n_learning = len(learning)
        n_hot = min(_N_HOT, len(learning) - 1)
        self.stages[:n_hot] = [stage._replace(temperature=hot) for stage in self.stages[:n_hot]]
        # Near an acceptance of 1 a shortfall is small however wrong the step, so it must count for more.
        boost = min(1.0, (1 - target_accept) / 0.2)
        self.stages = [s._replace(damping=max(boost * s.damping, _LEAST_DAMPING)) for s in self.stages]
        longest = int((1 + _OVERLAP) * max(stage.length for stage in learning))
        self.capacity = min(longest, max(_MOST_REMEMBERED_VALUES // dim, 48))
        self.max_rank = min(dim, max(_MOST_METRIC_VALUES // dim, 16))

    @property
    def length(self) -> int:
        return sum(stage.length for stage in self.stages[:6]) if self.confers else super().length

    def begin(self, tuning: Tuning, gradient: np.ndarray) -> None:
        # With no draws yet, a steep coordinate is taken to be a narrow one.
        tuning.metric.scale[:] = np.maximum(np.abs(gradient), 1) ** -0.5
        super().begin(tuning, gradient)

    def end_stage(self, tuning: Tuning, index: int, n_iterations: int, n_leapfrog: int) -> int:
        stage = self.stages[index]
        if not stage.remember:
            return len(self.stages)
        step_size.settle(tuning.steps)
        step_size.begin_search(tuning.steps)
        if index == 0:
            tuning.memory.forget()
            return 1

        log_densities, positions, gradients = tuning.memory.latest(int((1 + _OVERLAP) * stage.length))
        with np.errstate(all="ignore"):
            recent = log_densities[-stage.length :]
            tuning.standing[LEVEL], tuning.standing[SPREAD] = recent.mean(), recent.std()
            budget = n_leapfrog * float(self._costs.leapfrog(0))
            found = fisher.estimate(positions, gradients, self._costs, budget)
        enough = False
        if found:
            kept = slice(self.max_rank)
            tuning.metric.assign(found.scale, found.directions[kept], found.variances[kept])
            step_size.set_caution(tuning.steps, 0.5 * min(found.misfit / _FAR_FROM_NORMAL, 1))
            n_draws = max(len(positions), stage.length)
            effective = n_draws * (1 - found.autocorrelation) / (1 + found.autocorrelation)
            enough = index > 1 and effective >= _FEWEST_DRAWS + _DRAWS_PER_MISFIT * found.misfit

        if not self.confers:
            return index + 1
        if index == len(self.stages) - 1:
            if tuning.standing[LEVEL] < tuning.standing[FLOOR] and n_iterations < _LONGEST_CATCH_UP:
                return index
            return 2
        return index + self._n_learning if enough or index == self._n_learning - 1 else index + 1

    def confer(self, tuning: Tuning, standings: Sequence[np.ndarray]) -> int:
        best, spread = (max(standing[field] for standing in standings) for field in (LEVEL, SPREAD))
        floor = best - _LAG * max(spread, 1)
        tuning.standing[FLOOR] = -math.inf if math.isnan(floor) else floor
        if tuning.standing[LEVEL] < floor:
            step_size.begin_search(tuning.steps)
            return len(self.stages) - 1
        return len(self.stages)


def _window(length: int, max_depth: int) -> Stage:
    return Stage(length, max_depth, _DAMPING, remember=True)


def _filling(n: int) -> list[Stage]:
    """The opening and as many windows as fit in `n` iterations. The last takes what is left over."""
    stages = [_OPENING]
    n -= _OPENING.length
    while n >= (window := _WINDOWS[min(len(stages), len(_WINDOWS)) - 1])[0]:
        stages.append(_window(*window))
        n -= window[0]
    return [*stages[:-1], stages[-1]._replace(length=stages[-1].length + n)]
