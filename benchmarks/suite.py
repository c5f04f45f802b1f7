"""Effective draws per second, beside the best of the other samplers.

python benchmarks/suite.py [POSTERIOR ... | suite | wide] [--seeds 3] [--rivals ...] [--chart FILE]

The measure is the smallest bulk ESS over the wall time of the sampling call: 4 chains of 1,000 draws on
2 threads, each tool's default warm-up timed and compiling not, as the median of the seeds. A star marks
R-hat above 1.05; a starred run of cobnut is a miss. A rival's run is cut off, and shown as a dash, once it
could not catch the best rival even with an ESS of 2.5 times its draws, or passes --limit seconds. One
that is less than half as fast as the best so far gets no further seeds.
"""

import argparse
import sys
from unittest import mock

import numpy as np
import rivals
from harness import SUITE, WIDE, figure, geometric_mean, peers, print_table, suite_target, timed
from phases import print_profiles

import cobnut as cn
from cobnut.compiler.rewrites import pipeline

FLOOR = 4


def run_cobnut(name, seeds):
    task, target = rivals.problem(name), suite_target(name)
    timed(lambda: cn.nuts(target, n_warmup=60, n_samples=4, n_threads=rivals.THREADS))  # compiles
    for seed in seeds:
        options = {
            "n_warmup": task.warmup,
            "n_samples": task.draws,
            "n_threads": rivals.THREADS,
            "seed": seed,
        }
        fit, seconds = timed(lambda: cn.nuts(target, progress=False, **options))  # noqa: B023
        yield peers.score(fit.draws.swapaxes(0, 1), seconds)


def run_without_reduction(name, seeds):
    with mock.patch.object(pipeline, "SHRINKING_DATA", []):
        yield from run_cobnut(name, seeds)


def summary(runs):
    runs = list(runs)
    return (
        (float(np.median([run["ess_per_s"] for run in runs])), max(run["rhat"] for run in runs) > 1.05)
        if runs
        else (0.0, False)
    )


def run_rivals(name, options):
    seeds, results = range(1, options.seeds + 1), {}
    most_ess = 2.5 * rivals.CHAINS * rivals.problem(name).draws
    for rival in options.rivals:
        best = max([speed for speed, _ in results.values()], default=0)
        results[rival] = summary(
            rivals.run_apart(name, rival, seeds, min(most_ess / max(best, 1e-9) + 2, options.limit), best)
        )
    return results


def compare(name, options):
    seeds, results = range(1, options.seeds + 1), run_rivals(name, options)
    results["cobnut"] = summary(run_cobnut(name, seeds))
    if any("squares" in line or "distinct" in line for line in suite_target(name).explain().splitlines()):
        results["unreduced"] = summary(run_without_reduction(name, seeds))
    print(name, results, file=sys.stderr, flush=True)
    return results


def draw_chart(ratios, path):
    import matplotlib.pyplot as plt

    names = sorted(ratios, key=ratios.get)
    figure, axes = plt.subplots(figsize=(7, 1 + 0.22 * len(names)), layout="constrained")
    bars = axes.barh(
        names,
        [ratios[name] - 1 for name in names],
        left=1,
        color=["#8a5a2b" if n in SUITE else "#c9a36a" for n in names],
    )
    axes.bar_label(bars, [f"{ratios[name]:.1f}×" for name in names], padding=3, fontsize=8)
    axes.axvline(FLOOR, color="black", linewidth=0.8, linestyle=":")
    axes.set(
        xscale="log",
        xlabel="effective draws per second, over the best other sampler's",
        xlim=(0.9, 2 * max(ratios.values())),
        ymargin=0.01,
    )
    axes.set_xticks(ticks := [1, 2, 5, 10, 20, 50, 100, 200], [f"{tick}×" for tick in ticks])
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("posteriors", nargs="*", default=["suite", "wide"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rivals", nargs="*", default=rivals.AVAILABLE)
    parser.add_argument("--limit", type=float, default=120)
    parser.add_argument("--chart")
    options, ratios = parser.parse_args(), {}
    for group in options.posteriors:
        names, rows = {"suite": SUITE, "wide": WIDE}.get(group, [group]), []
        for name in names:
            results = compare(name, options)
            best = max([results[rival][0] for rival in options.rivals], default=0) or np.nan
            ratios[name] = results["cobnut"][0] / best
            cells = [
                figure(results[tool][0]) + " \\*" * results[tool][1] for tool in (*options.rivals, "cobnut")
            ]
            rows.append(
                [name, *cells, ratios[name], results["unreduced"][0] / best if "unreduced" in results else ""]
            )
        print_table(["Posterior", *options.rivals, "cobnut", "Ratio", "Ratio, no data reduction"], rows)
        found = [ratios[name] for name in names if np.isfinite(ratios[name])] or [np.nan]
        print(f"Geometric mean {geometric_mean(found):.1f}, least {min(found):.1f}\n")
    if misses := [name for name, ratio in ratios.items() if ratio < FLOOR]:
        print(f"Under {FLOOR} times the best rival, with the milliseconds of a run on one thread:")
        print_profiles(misses)
    if options.chart:
        draw_chart(ratios, options.chart)


if __name__ == "__main__":
    main()
