"""What the benchmarks share: the posterior suite, native timing loops and Markdown tables."""

import os
import sys
import time
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np

import cobnut as cn
from cobnut.compiler.runtime.intrinsics import call_native
from cobnut.compiler.runtime.kernel import kernel

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT.parent / "shared" / "suite"))

import classics  # noqa: E402
import hard  # noqa: E402
import programs  # noqa: E402
import wide  # noqa: E402

CPU_CLOCK = "BENCHMARK_CPU_CLOCK"  # in the environment, so that the rivals' processes see it
SUITE = [function.__name__ for function in programs.SIZES]
HARD, CLASSICS = list(hard.CASES), list(classics.CASES)
WIDE = [function.__name__ for function in wide.SIZES]


def __getattr__(name):
    """`peers`, the suite's own script, is imported on demand: it brings in ArviZ."""
    if name != "peers":
        raise AttributeError(name)
    return import_module(name)


def suite_target(name):
    if name in HARD + CLASSICS:
        return cn.compile(*(hard if name in HARD else classics).posterior(name))
    source = programs if name in SUITE else wide
    return cn.compile(getattr(source, name), source.start(name), data=source.load(name))


def logistic_data(rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 25))
    return {"X": X, "y": rng.binomial(1, 1 / (1 + np.exp(-(X @ rng.normal(0, 0.5, 25)))))}


def timed(action):
    clock = time.process_time if os.environ.get(CPU_CLOCK) else time.perf_counter
    start = clock()
    with warnings.catch_warnings(action="ignore"):
        result = action()
    return result, clock() - start


def best_time(action, calls=1, repeats=9):
    """Seconds for one of the `calls` that the action makes, at best."""
    return min(timed(action)[1] for _ in range(repeats)) / calls


@kernel
def _repeat(address, x, out, workspace, calls):
    for _ in range(calls):
        call_native(address, x, out, workspace)


def native_time(program, x, kind="gradient"):
    """Seconds for one evaluation, called in a native loop as a sampler calls it."""
    entry, x = program.entry(kind), np.ascontiguousarray(x, float)
    workspace, out = entry.workspace(), np.empty(len(x) + 1)

    def run(calls):
        _repeat(entry.address, x, out, workspace.address, calls)

    calls = max(int(0.02 / best_time(lambda: run(3), 3, 3)), 1)
    return best_time(lambda: run(calls), calls)


def figure(number):
    """Three significant digits."""
    return f"{float(f'{number:.3g}'):,.{max(0, 2 - int(np.floor(np.log10(number))))}f}" if number > 0 else "–"


def print_table(header, rows):
    print("| " + " | ".join(header) + " |\n|---|" + "--:|" * (len(header) - 1))
    for row in rows:
        print(
            "| " + " | ".join(cell if isinstance(cell, str) else figure(cell) for cell in row) + " |",
            flush=True,
        )
    print()


def geometric_mean(numbers):
    return float(np.exp(np.mean(np.log(list(numbers)))))
