"""The posteriors that defeat samplers.

python benchmarks/hard_posteriors.py [densities] [peers] [classics] [styles] [--only NAME ...] [--seeds 3]
    [--limit 900] [--cpu]

densities  whether the Stan programs have the functions' log densities, up to a constant
peers      effective draws per second on the suite's hard posteriors, measured as in suite.py. The rivals
           run a Stan program in the same parametrisation, and an expert's non-centred one where that exists
classics   the same on the ten posteriors of classics.py
styles     the posteriors of hierarchies.py with and without the hierarchy map, on one thread. The time is the
           processor's, and leaves out compiling and the pilot, which is shown apart

With --cpu, every tool is timed by the processor's time over all its threads, which suits a busy machine.
"""

import argparse
import os
import sys
import time
import warnings

import hierarchies
import numpy as np
import rivals
import suite
from harness import CLASSICS, CPU_CLOCK, HARD, ROOT, figure, geometric_mean, print_table, suite_target

import cobnut as cn


def densities(options):
    for name in options.only or HARD:
        target, model = suite_target(name), rivals.stanli_model(rivals.problem(name))
        points = np.random.default_rng(0).uniform(-0.5, 0.5, (5, target.dim))
        gaps = [model.log_prob_grad(x)[0] - target.value(x) for x in points]
        share = np.ptp(gaps) / np.ptp([target.value(x) for x in points])
        print(f"{name}: the gap varies by {share:.0e} of what the density does")


def peers(options, names=HARD):
    rows, ratios = [], []
    for name in options.only or names:
        results = suite.run_rivals(name, options)
        has_expert = (ROOT / "benchmarks" / "stan" / f"{name}_expert.stan").exists()
        expert = suite.run_rivals(f"{name}_expert", options) if has_expert else {}
        results["cobnut"] = own = suite.summary(suite.run_cobnut(name, range(1, options.seeds + 1)))
        best = max(results[rival][0] for rival in options.rivals) or np.nan
        best_expert = max((speed for speed, _ in expert.values()), default=0) or np.nan
        ratios.append(own[0] / best)
        cells = [figure(speed) + " \\*" * is_unmixed for speed, is_unmixed in results.values()]
        rows.append([name, *cells, ratios[-1], own[0] / best_expert])
        print(*rows[-1], file=sys.stderr, flush=True)
    print_table(["Posterior", *options.rivals, "cobnut", "Ratio", "Ratio to an expert's program"], rows)
    print(f"Geometric mean {geometric_mean(ratios):.1f}, least {min(ratios):.1f}\n")


def classics(options):
    peers(options, CLASSICS)


def _efficiency(target, seeds, **options):
    """Medians of the gradients for an effective draw, and of those draws per second."""
    cn.nuts(target, n_warmup=60, n_samples=4, **options)  # compiles
    found = []
    for seed in range(1, seeds + 1):
        began = time.process_time()
        fit = cn.nuts(target, seed=seed, n_threads=1, **options)
        ess = np.nanmin(fit.convergence.ess_bulk)
        found.append([fit.n_leapfrog.sum() / ess, ess / (time.process_time() - began)])
    return np.median(found, axis=0)


def styles(options):
    rows = []
    for name in options.only or hierarchies.CASES:
        target, began = cn.compile(*hierarchies.posterior(name)), time.process_time()
        choice = target.hierarchy.reason.splitlines()[0].partition(",")[0]
        pilot = time.process_time() - began
        without, mapped = (_efficiency(target, options.seeds, reparametrise=flag) for flag in (False, True))
        rows.append([name, choice, pilot, without[0], mapped[0], mapped[1] / without[1]])
    header = ["Posterior", "Map", "Pilot, s", "Gradients per ESS, without", "With", "Ratio of ESS/s"]
    print_table(header, rows)


PARTS = {part.__name__: part for part in (densities, peers, classics, styles)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--only", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rivals", nargs="*", default=["nutpie", "stanli"])
    parser.add_argument("--limit", type=float, default=900)
    parser.add_argument("--cpu", action="store_true")
    arguments = parser.parse_args()
    if arguments.cpu:
        os.environ[CPU_CLOCK] = "1"
    warnings.simplefilter("ignore", cn.SamplingWarning)
    for chosen in arguments.parts:
        PARTS[chosen](arguments)
