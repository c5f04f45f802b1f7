"""The posteriors of `benchmarks/hierarchies.py`, and a few that reach the corners of the hierarchy map."""

import runpy
from functools import cache
from pathlib import Path

import numpy as np
from scipy.stats import norm

import cobnut as cn

BENCHMARKS = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "hierarchies.py"))["CASES"]
EFFECT, ERROR = np.array([9.0, -4, 14, 2, 21, -7, 5]), np.array([8.0, 12, 9, 15, 11, 10, 13])


def trials(rng):
    def f(p):
        prior = norm.logpdf(p["mu"], 0, 5) + norm.logpdf(p["tau"], 0, 5)
        return prior + norm.logpdf(p["a"], p["mu"], p["tau"]).sum() + norm.logpdf(EFFECT, p["a"], ERROR).sum()

    return f, {"a": np.zeros(len(EFFECT)), "mu": 0.0, "tau": cn.positive(1.0)}


def boxed_level(rng):
    """A random walk whose level is so uncertain that its bounds hold it in."""
    x = rng.normal(5, 0.1, 40)
    y = rng.normal(0.2 * x + np.cumsum(rng.normal(0, 0.03, 40)), 0.1)

    def f(p):
        walk = norm.logpdf(np.diff(p["level"]), 0, p["sd"]).sum() - 10 * p["sd"]
        return walk + norm.logpdf(y, p["level"] + p["slope"] * x, 0.1).sum()

    return f, {"level": cn.bounded(np.zeros(40), -1, 1), "slope": 0.0, "sd": cn.positive(0.1)}


def two_rings(rng, n=130):
    """Each has a soft constraint on its sum, which would fill the factor in."""
    y = rng.normal(np.sin(np.arange(n) * 2 * np.pi / n), 1, (2, n))

    def f(p):
        total = -p["sd"] - p["mean"] ** 2 / 2 + norm.logpdf(y, p["mean"] + p["ring"]).sum()
        for ring in p["ring"]:
            total += norm.logpdf(ring, np.roll(ring, 1), p["sd"]).sum() + norm.logpdf(ring.sum(), 0, 0.1)
        return total + 2 * np.log(p["sd"])

    return f, {"ring": np.zeros((2, n)), "mean": 0.0, "sd": cn.positive(1.0)}


CASES = BENCHMARKS | {case.__name__: case for case in (trials, boxed_level, two_rings)}


def posterior(name):
    return CASES[name](np.random.default_rng(0))


@cache
def target(name):
    return cn.compile(*posterior(name))
