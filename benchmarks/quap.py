"""How long a course-sized quap takes: parsing, compiling, optimising and checking, but not imports.

Each run is a new process that has never seen its model. Only cobnut's own kernels, which are compiled
once on a machine, are in the cache.

    python benchmarks/quap.py
"""

import importlib
import os
import pkgutil
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np

import cobnut as cn

N_RUNS = 5
LIMIT_SECONDS = 0.3


def heights(rng):
    height = rng.normal(155, 8, 346)
    lines = """
        weight ~ dnorm(mu, sd)
        mu <- intercept + beta * height
        c(intercept, beta) ~ dnorm(0, 10)
        sd ~ dexp(1)
    """
    return lines, {"height": height, "weight": rng.normal(-50 + 0.6 * height, 4.2)}


def two_predictors(rng):
    m, a = rng.normal(size=(2, 50))
    lines = """
        D ~ dnorm(a + bM * M + bA * A, sigma)
        a ~ dnorm(0, 0.2)
        c(bM, bA) ~ dnorm(0, 0.5)
        sigma ~ dexp(1)
    """
    return lines, {"M": m, "A": a, "D": rng.normal(-0.6 * a, 0.8)}


def indexed_logistic(rng):
    actor, treatment = np.arange(504) % 7 + 1, np.arange(504) % 4 + 1
    lines = """
        pulled ~ dbinom(1, p)
        logit(p) <- a[actor] + b[treatment]
        a[actor] ~ dnorm(0, 1.5)
        b[treatment] ~ dnorm(0, 0.5)
    """
    return lines, {"actor": actor, "treatment": treatment, "pulled": rng.binomial(1, actor / 8)}


CASES = {case.__name__: case for case in (heights, two_predictors, indexed_logistic)}


def time_one(name):
    lines, data = CASES[name](np.random.default_rng(0))
    for package in ("compiler", "library", "distributions", "model", "estimation"):
        path = importlib.import_module(f"cobnut.{package}").__path__
        for module in pkgutil.walk_packages(path, f"cobnut.{package}."):
            importlib.import_module(module.name)
    started = time.perf_counter()
    assert cn.quap(cn.Model(lines, data)).converged
    return time.perf_counter() - started


def in_new_process(name):
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"COBNUT_CACHE": cache}
        subprocess.run([sys.executable, __file__, "kernels"], env=environment, check=True)
        return float(subprocess.check_output([sys.executable, __file__, name], env=environment))


if __name__ == "__main__":
    if sys.argv[1:] == ["kernels"]:
        cn.quap(lambda theta: -theta @ theta, [1.0])
    elif len(sys.argv) > 1:
        print(time_one(sys.argv[1]))
    else:
        print(f"median of {N_RUNS} new processes; the aim is under {LIMIT_SECONDS} s")
        for case in CASES:
            print(f"{case:20}{statistics.median(in_new_process(case) for _ in range(N_RUNS)):6.3f} s")
