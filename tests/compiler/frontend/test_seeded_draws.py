"""Draws from a generator that the function seeds itself are data."""

import numpy as np
import pytest
from oracle import check_scalar, points

from cobnut import CompileError
from cobnut.compiler.program import Program

OUTSIDE = np.random.default_rng(0)


def simulates(x):
    rng, level = np.random.default_rng(seed=5), 0.0
    for _ in range(6):
        level = np.tanh(x[0]) * level + rng.normal(x[1], np.exp(x[0])) + rng.uniform()
    return level + rng.lognormal(x, sigma=0.3) @ rng.exponential(np.exp(x[0]), 2) + rng.integers(9)


def noise(n):
    return np.random.randn(n)


def seeds_the_global_one(x):
    np.random.seed(3)
    first = noise(4) @ np.random.normal([0, 1, 2, 3], np.exp(x[0]), size=4)
    return first + np.random.rand() * x[1] + np.random.RandomState(2).normal(scale=x[0] ** 2)


@pytest.mark.parametrize("function", [simulates, seeds_the_global_one])
def test_it_agrees_with_python(function):
    check_scalar(function, points(2))


def draws_on_one_path(x):
    rng = np.random.default_rng(1)
    if x[0] > 0:
        rng.normal()
    return rng.normal() * x[0]


def seeds_on_one_path(x):
    if x[0] > 0:
        np.random.seed(1)
    return np.random.normal() * x[0]


@pytest.mark.parametrize(
    "function",
    [
        *(draws_on_one_path, seeds_on_one_path),
        lambda x: np.random.default_rng().normal() * x[0],
        lambda x: np.random.default_rng(1).normal() * OUTSIDE.normal() * x[0],
        lambda x: np.random.default_rng(1).poisson(x[0] ** 2),
    ],
)
def test_draws_that_may_differ_are_refused(function):
    with pytest.raises(CompileError):
        Program(function, 1)
