"""What `debug=` prints: every figure that goes into each decision."""

import numpy as np

from cobnut.inference.metropolis.kernel import LOG_FIELDS
from cobnut.inference.metropolis.plan import SweepPlan
from cobnut.support.text import printable


def print_sweeps(log: np.ndarray, plan: SweepPlan, n_before: int) -> None:
    for sweep, entries in enumerate(log, n_before + 1):
        for move, entry in zip(plan.moves, entries, strict=True):
            members = plan.members(move)
            density, new_density, forward, backward, log_ratio, accepted = entry[: len(LOG_FIELDS)]
            current, proposed = entry[len(LOG_FIELDS) :][: 2 * len(members)].reshape(2, -1)
            with np.errstate(over="ignore"):
                ratio = np.exp(log_ratio)
            print(
                f"sweep {sweep}, {printable(plan.label(members))}: "
                f"current {_values(current)} (log posterior {density:.8g}), "
                f"proposed {_values(proposed)} (log posterior {new_density:.8g}), "
                f"log g(proposed | current) {forward:.6g}, log g(current | proposed) {backward:.6g}, "
                f"ratio {ratio:.6g}, {'accepted' if accepted else 'rejected'}"
            )


def _values(values: np.ndarray) -> str:
    return " ".join(f"{value:.8g}" for value in values)
