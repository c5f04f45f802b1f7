"""A warm-up is a list of stages. The kernel runs a stage, and Python acts between two."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cobnut.inference.nuts.adaptation import step_size
from cobnut.inference.nuts.adaptation.warmup_draws import WarmupDraws
from cobnut.inference.nuts.metric import Metric

MAX_TREEDEPTH = 30
# The entries of `Tuning.standing`: the mean and sd of recent log densities, and the least mean that the
# chains agreed on, which is NaN until they have conferred. Then come the first of a `reach.Mixing`, and
# then the `SUMMARY_ROWS` rows of `reach.summary`.
LEVEL, SPREAD, FLOOR = range(3)
MIXING, SUMMARY_ROWS = slice(3, 7), 3


class Stage(NamedTuple):
    length: int
    # Shallow trees are enough to learn from, and deep ones are dear under a poor metric.
    max_depth: int = MAX_TREEDEPTH
    # Of the dual averaging; a damping of 0 leaves the step size alone.
    damping: float = 0.0
    optimism: float = 0.0
    # Whether draws go into the memory, and so whether the metric is refitted when the stage ends.
    remember: bool = False
    # If positive, the scales are refitted at each draw, from a memory that fades at this rate.
    fading: float = 0.0
    # The variance of fresh momenta. Above 1 the chain ranges further than the posterior does.
    temperature: float = 1.0
    # Whether the search for a step size leaves the point where it is, as Stan's does.
    searches_in_place: bool = False


class Tuning(NamedTuple):
    """The parts of a chain's state that a warm-up changes."""

    steps: np.ndarray
    metric: Metric
    draws: WarmupDraws
    standing: np.ndarray


class StageEnd(NamedTuple):
    n_iterations: int  # in the whole warm-up
    n_leapfrog: int  # in this stage
    # If the chain bounces off walls: how far inside them a point is, followed by the gradient of that.
    margin: Callable[[np.ndarray], np.ndarray] | None = None


class Warmup:
    """Tunes the step size through the given stages, and leaves the metric alone."""

    max_rank = 0
    capacity = 0
    # Whether the chains wait for each other at the end, and compare their standings.
    confers = False

    def __init__(self, stages: list[Stage]) -> None:
        self.stages = [stage for stage in stages if stage.length]

    @property
    def length(self) -> int:
        return sum(stage.length for stage in self.stages)

    def begin(self, tuning: Tuning, gradient: np.ndarray) -> None:
        step_size.begin_search(tuning.steps)

    def end_stage(self, tuning: Tuning, index: int, end: StageEnd) -> int:
        """Learn from the stage that has ended, and give the index of the next."""
        return index + 1

    def confer(self, tuning: Tuning, standings: Sequence[np.ndarray]) -> int:
        """Given how all the chains ended their warm-ups, the stage at which this one goes on."""
        return len(self.stages)
