"""A margin is negative exactly beyond a function's walls, however they are written."""

import math

import numpy as np
import pytest
from scipy import stats

from cobnut.compiler.analyses.margins import FAR
from cobnut.compiler.program import Program

LIMITS = np.random.default_rng(0).normal(size=(20, 6))


def chained(x):
    return -x @ x if 0 < x[0] < x[1] and not x[2] + x[3] >= 1 else -np.inf


def either(x):
    return -np.inf if x[0] < x[1] and np.exp(x[2]) > np.sum(np.sin(x)) else -x @ x


def polytope(x):
    return -x @ x if np.all(LIMITS @ x < 3) else -np.inf


def in_a_loop(x):
    for i in range(5):
        if x[i] - x[i + 1] > 1:
            return -1e300
    return -x @ x


def log_prior(x):
    return 0.0 if x[0] < x[1] else -np.inf


def undefined_beyond_the_first(x):
    prior = log_prior(x)
    if not np.isfinite(prior):
        return -np.inf
    return prior + stats.uniform.logpdf(math.sqrt(x[1] - x[0]), 0, 1 + x[2] ** 2)


@pytest.mark.parametrize("function", [chained, either, polytope, in_a_loop, undefined_beyond_the_first])
def test_the_sign_and_the_gradient(function):
    margin, sides = Program(function, 6, walls=True).entry("margin").run, set()
    for x in np.random.default_rng(1).normal(size=(200, 6)):
        out, is_outside = margin(x), function(x) < -1e100
        assert (out[0] < 0) == is_outside
        slopes = [(margin(x + h)[0] - margin(x - h)[0]) / 2e-7 for h in 1e-7 * np.eye(6)]
        np.testing.assert_allclose(out[1:], slopes, atol=1e-5 * abs(out).max())
        sides.add(bool(is_outside))
    assert sides == {False, True}


def test_a_wall_behind_a_loop_that_might_not_end_is_left_out():
    def function(x):
        if x[0] <= x[1]:
            return -np.inf
        total = 0.0
        while total < 1:
            total += x[0] - x[1]
        return -np.inf if total > 1.5 + x[1] else -x @ x

    margin = Program(function, 2, walls=True).entry("margin").run
    assert margin(np.array([0.0, 1.0]))[0] < 0 < margin(np.array([5.0, 0.0]))[0]


def test_a_wall_that_is_no_inequality_has_no_margin():
    program = Program(lambda x: -np.inf if np.isnan(np.log(x[0] - x[1])) else -x @ x, 2, walls=True)
    assert program.entry("margin").run(np.array([0.0, 1.0]))[0] >= FAR
