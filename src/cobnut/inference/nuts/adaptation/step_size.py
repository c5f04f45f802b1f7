"""Finding a step size, and tuning it by Nesterov's dual averaging. Both run inside the kernel."""

import math

import numpy as np

from cobnut.inference.nuts.halving import AT_A_TIME

# The entries of a chain's `steps` array.
STEP, _CENTRE, _SHORTFALL, _LOG_AVERAGE, _COUNT, _SEARCH = range(6)
HALVINGS, _ALLOWANCE, OVERRUN, TRANSITIONS = range(6, 10)
# `_SEARCH` is 0 when there is no search, and otherwise this or the factor for the next step.
_UNDECIDED = 1.0

SMALLEST_STEP, LARGEST_STEP = 1e-300, 1e30
_SEARCH_ACCEPTANCE = 0.8
_SLOW_START = 10
_DECAY = 0.75
_MOST_HALVINGS, _HALVINGS_REGAINED = 10, 2 * AT_A_TIME
# Of all leapfrog steps, the share that may go on halving that does not help.
_WASTE = 0.2


def new_steps(step_size: float) -> np.ndarray:
    return np.array([step_size, *[0] * (TRANSITIONS - 1), 1], dtype=np.float64)


def begin_search(steps: np.ndarray) -> None:
    steps[_SEARCH] = _UNDECIDED


def searching(steps: np.ndarray) -> bool:
    return bool(steps[_SEARCH] != 0)


def continue_search(steps: np.ndarray, accept_stat: float) -> None:
    """Double or halve the step, until the acceptance of a single leapfrog step crosses 0.8."""
    factor = 2.0 if accept_stat > _SEARCH_ACCEPTANCE else 0.5
    if steps[_SEARCH] == _UNDECIDED or steps[_SEARCH] == factor:
        steps[STEP] *= factor
        steps[_SEARCH] = factor
    else:
        steps[_SEARCH] = 0.0
        restart(steps)


def restart(steps: np.ndarray) -> None:
    steps[_CENTRE] = math.log(steps[STEP])
    steps[_LOG_AVERAGE] = steps[_CENTRE]
    steps[_SHORTFALL] = 0.0
    steps[_COUNT] = 0.0


def learn(steps: np.ndarray, accept_stat: float, target: float, damping: float, optimism: float) -> None:
    """Update the step from one iteration's acceptance.

    `damping` is Hoffman and Gelman's γ, and their μ is `optimism` above the log of the first step.
    """
    shortfall = target - accept_stat
    count = steps[_COUNT] + 1
    steps[_COUNT] = count
    steps[_SHORTFALL] += (shortfall - steps[_SHORTFALL]) / (count + _SLOW_START)
    log_step = steps[_CENTRE] + optimism - steps[_SHORTFALL] * math.sqrt(count) / damping
    steps[_LOG_AVERAGE] += (log_step - steps[_LOG_AVERAGE]) * count**-_DECAY
    steps[STEP] = math.exp(min(log_step, 700.0))


def allow_halvings(steps: np.ndarray) -> None:
    """Let a step be halved more often than so far."""
    steps[HALVINGS] = min(steps[HALVINGS] + _HALVINGS_REGAINED, _MOST_HALVINGS)


def ration_halvings(steps: np.ndarray, n_leapfrog: int, n_wasted: int) -> None:
    """Allow fewer halvings while they are often in vain, as at a jump or at the edge of the density."""
    steps[_ALLOWANCE] += _WASTE * n_leapfrog - n_wasted
    if steps[_ALLOWANCE] < 0:
        steps[HALVINGS], steps[_ALLOWANCE] = max(steps[HALVINGS] - AT_A_TIME, 0.0), 0.0


def settle(steps: np.ndarray) -> None:
    """Take the average of the steps tried, which is far less noisy than the last."""
    steps[STEP] = math.exp(min(steps[_LOG_AVERAGE], 700.0))
