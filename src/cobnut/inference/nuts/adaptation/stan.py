"""Stan's warm-up: a diagonal metric from the variances of draws, in windows that double."""

import math

import numpy as np

from cobnut.inference.nuts.adaptation import step_size
from cobnut.inference.nuts.adaptation.stages import Stage, StageEnd, Tuning, Warmup

DEFAULT_LENGTH = 1000
_OPENING, _FIRST_WINDOW, _CLOSING = 75, 25, 50
# A shorter warm-up tunes the step size alone.
SHORTEST = 20

_FAST = Stage(0, damping=0.05, optimism=math.log(10), searches_in_place=True)


def step_size_only(n_warmup: int) -> Warmup:
    return Warmup([_FAST._replace(length=n_warmup)])


class StanWarmup(Warmup):
    def __init__(self, n_warmup: int) -> None:
        opening, window, closing = _OPENING, _FIRST_WINDOW, _CLOSING
        if opening + window + closing > n_warmup:
            opening, closing = int(0.15 * n_warmup), int(0.1 * n_warmup)
            window = n_warmup - opening - closing
        stages = [_FAST._replace(length=opening)]
        left = n_warmup - opening - closing
        while left:
            # A window takes the rest if the next one would not fit.
            length = window if 3 * window <= left or len(stages) == 1 else left
            stages.append(_FAST._replace(length=length, remember=True))
            left, window = left - length, 2 * window
        super().__init__([*stages, _FAST._replace(length=closing)])

    def end_stage(self, tuning: Tuning, index: int, end: StageEnd) -> int:
        n = self.stages[index].length
        if self.stages[index].remember and n > 1:
            # Shrunk towards 0.001, with the weight of five draws.
            tuning.metric.scale[:] = np.sqrt((n * tuning.draws.variance() + 5e-3) / (n + 5))
            tuning.draws.forget()
            step_size.begin_search(tuning.steps)
        return index + 1
