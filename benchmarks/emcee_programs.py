"""Effective draws per second against emcee, on the twelve programs written for it, on one core.

    python benchmarks/emcee_programs.py [--steps N] [name ...]

Both are scored by their worst parameter. emcee's walkers start at draws from the posterior, so it pays
for no burn-in. cobnut starts at the program's own point, and always pays for its warm-up.

emcee is timed on the plain function. Its autocorrelation time needs a run that would take minutes that
way, so it comes from the same sampler on the compiled function, which has the same values.
"""

import argparse
import sys

import numpy as np
from harness import ROOT, figure, print_table, timed

import cobnut as cn
from cobnut.target.spaces import Space

sys.path.insert(0, str(ROOT / "tests"))
import emcee_runs

TIMED_STEPS = 30


def compare(name, n_steps):
    log_prob, p0, args = emcee_runs.load(name)
    first, whole = timed(lambda: cn.nuts(log_prob, p0, args=args, seed=1, n_threads=1))
    again, sampling = timed(lambda: cn.nuts(first.target, seed=2, n_threads=1))
    walkers = first.flat[:: len(first.flat) // 32][:32]
    compiled = first.target.density(Space.NATURAL).program
    tau = emcee_runs.run_emcee(compiled.value, (), walkers, n_steps, seed=1)[1].max()
    seconds = timed(lambda: emcee_runs.run_emcee(log_prob, args, walkers, TIMED_STEPS, seed=1))[1]
    theirs = len(walkers) * TIMED_STEPS / tau / seconds
    ours, cold = again.convergence.ess_bulk.min() / sampling, first.convergence.ess_bulk.min() / whole
    return theirs, ours, ours / theirs, cold / theirs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=emcee_runs.NAMES)
    parser.add_argument("--steps", type=int, default=3000, help="of emcee's 32 walkers; few flatter emcee")
    options = parser.parse_args()
    timed(lambda: cn.nuts(lambda x: -x @ x, [0.0]))  # loads the sampler, which is compiled once per machine
    results = {name: compare(name, options.steps) for name in options.names}
    ratios = np.exp(np.log(list(results.values())).mean(axis=0))[2:]
    rows = [[name, *map(figure, figures)] for name, figures in results.items()]
    header = ["Program", "emcee, ESS/s", "cobnut, ESS/s", "Ratio", "Ratio with compiling"]
    print_table(header, [*rows, ["geometric mean", "", "", *map(figure, ratios)]])


if __name__ == "__main__":
    main()
