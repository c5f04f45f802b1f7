"""Where the time of a default run goes, in milliseconds on one thread.

python benchmarks/phases.py POSTERIOR ...
"""

import sys
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial
from unittest import mock

import numpy as np
from harness import native_time, print_table, suite_target, timed

import cobnut as cn
from cobnut.inference.nuts import survey
from cobnut.inference.nuts.adaptation.auto import AutoWarmup
from cobnut.inference.nuts.chain import NutsChain
from cobnut.inference.runner import run

PHASES = {
    "kernel": [(NutsChain, "_run")],
    "Fitting metrics": [(AutoWarmup, "end_stage")],
    "Search for modes": [(survey, "survey")],
    "Checks": [(run, "convergence"), (run.Run, "_checked")],
}
HEADER = [
    "Posterior",
    "Gradients",
    "Rest of NUTS",
    *list(PHASES)[1:],
    "Other Python",
    "Gradients for an ESS of 1",
]
SEEDS = 20


def clocked(function, seconds, phase):
    def call(*args, **kwargs):
        began = time.perf_counter()
        result = function(*args, **kwargs)
        seconds[phase] += time.perf_counter() - began
        return result

    return call


def profile(name):
    target, seconds, steps, ess = suite_target(name), Counter(), 0, 0
    fit = timed(lambda: cn.nuts(target, progress=False))[0]
    gradient = native_time(target.density().program, target.unconstrain(fit.draws[-1, 0]))
    with ExitStack() as patches:
        for phase, places in PHASES.items():
            for owner, method in places:
                patches.enter_context(
                    mock.patch.object(owner, method, clocked(getattr(owner, method), seconds, phase))
                )
        for seed in range(SEEDS):
            fit, whole = timed(
                partial(cn.nuts, target, seed=seed, n_threads=1, progress=False, save_warmup=True)
            )
            seconds["whole"] += whole
            steps += fit.n_leapfrog.sum() + np.nansum(fit.warmup.n_leapfrog)
            ess += fit.convergence.ess_bulk.min()
    kernel, *others = (seconds[phase] for phase in PHASES)
    parts = [steps * gradient, kernel - steps * gradient, *others, seconds["whole"] - kernel - sum(others)]
    return [name, *(1000 * part / SEEDS for part in parts), steps / ess]


def print_profiles(names):
    print_table(HEADER, [profile(name) for name in names])


if __name__ == "__main__":
    print_profiles(sys.argv[1:])
