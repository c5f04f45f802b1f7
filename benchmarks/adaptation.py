"""What the warm-up buys: effective draws per gradient and per second, "auto" beside "stan".

python benchmarks/adaptation.py [--seeds 5] [--adaptations auto stan] [POSTERIOR ...]

The ESS is the smallest bulk ESS of 4 x 1,000 draws on two threads. Gradients and time include the
warm-up, but not compiling. Each figure is a median over the seeds; R-hat is the worst of them.
"""

import argparse
import sys
import time
import warnings
from pathlib import Path

import numpy as np

import cobnut as cn

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "shared" / "suite"))
import programs

FORMATS = {
    "ESS/1000 grad": ".1f",
    "ESS/s": ",.0f",
    "ESS": ",.0f",
    "ms": ",.1f",
    "warm-up": ".0f",
    "steps/draw": ".1f",
    "ns/step": ",.0f",
    "rank": ".0f",
    "divergent": ".0f",
    "R-hat": ".3f",
}


def measure(target, adaptation, seed):
    began = time.perf_counter()
    fit = cn.nuts(target, seed=seed, adaptation=adaptation, n_threads=2, save_warmup=True, progress=False)
    seconds = time.perf_counter() - began
    ess, gradients = fit.convergence.ess_bulk.min(), fit.n_leapfrog.sum() + fit.warmup.n_leapfrog.sum()
    return [
        1000 * ess / gradients,
        ess / seconds,
        ess,
        1000 * seconds,
        np.mean(fit.options["n_warmup_used"]),
        fit.n_leapfrog.mean(),
        2e9 * seconds / gradients,
        fit.metric_rank.mean(),
        fit.divergent.sum(),
        fit.convergence.rhat.max(),
    ]


def report(targets, adaptations, n_seeds):
    print(f"{'':21}" + "".join(f"{name:>{len(name) + 5}}" for name in FORMATS))
    for name, target in targets:
        for adaptation in adaptations:
            cn.nuts(target, n_warmup=20, n_samples=10, seed=0)
            runs = np.array([measure(target, adaptation, seed) for seed in range(1, n_seeds + 1)])
            figures = zip(FORMATS.items(), [*np.median(runs[:, :-1], axis=0), runs[:, -1].max()], strict=True)
            cells = "".join(f"{value:{len(title) + 5}{form}}" for (title, form), value in figures)
            print(f"{name:16}{adaptation:5}{cells}", flush=True)


def suite_target(name):
    return name, cn.compile(getattr(programs, name), programs.start(name), data=programs.load(name))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("posteriors", nargs="*", default=[f.__name__ for f in programs.SIZES])
    parser.add_argument("--adaptations", nargs="+", default=["auto", "stan"])
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", cn.SamplingWarning)
    report(map(suite_target, arguments.posteriors), arguments.adaptations, arguments.seeds)
