"""`minimize_scalar` finds the minimum that SciPy finds, and has the derivatives of the exact one."""

import numpy as np
import pytest
from oracle import differences
from scipy.optimize import minimize_scalar

from cobnut.compiler.program import Program

Y = np.array([0.3, -1.2, 2.0, 0.7, 1.1])
POINT = np.array([0.8, 0.4])


def _check(function, exact):
    program = Program(function, 2)
    value, gradient = program.value_and_grad(POINT)
    assert value == pytest.approx(function(POINT), abs=1e-7)
    np.testing.assert_allclose(gradient, differences(exact, POINT, 1e-4), atol=1e-5)
    return program


@pytest.mark.parametrize(
    "options", [{"bounds": (-3, 4)}, pytest.param({"bracket": (-3, 0, 4)}, marks=pytest.mark.slow), {}]
)
def test_a_smooth_minimum(options):
    def function(p):
        found = minimize_scalar(lambda x, rate: np.exp(rate * x) - p[1] * x, args=(p[0],), **options)
        return found.x + 2 * found["fun"] if found.success else -np.inf

    def exact(p):
        x = np.log(p[1] / p[0]) / p[0]
        return x + 2 * (p[1] / p[0] - p[1] * x)

    _check(function, exact)


def test_a_minimum_at_a_kink():
    def function(p):
        found = minimize_scalar(lambda x: np.abs(Y * p[0] + p[1] ** 2 - x).sum(), bounds=(-3, 4))
        return found.x + found.fun

    _check(function, lambda p: 0.7 * p[0] + p[1] ** 2 + np.abs(Y - 0.7).sum() * p[0])


@pytest.mark.slow
def test_a_minimum_at_a_bound_moves_with_it():
    def function(p):
        return minimize_scalar(lambda x: (x + p[1]) ** 2, bounds=(p[0], 4), method="Bounded").fun

    _check(function, lambda p: (p[0] + p[1]) ** 2)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"bounds": (-9, 14)}, {"bracket": (2, 2.1)}, {}])
def test_among_several_minima_it_is_scipys(options):
    def function(p):
        return minimize_scalar(lambda x: np.sin(3 * p[0] * x + p[1]) + (x - 5 * p[1]) ** 2 / 30, **options).x

    program = Program(function, 2)
    for point in np.random.default_rng(1).normal(size=(200, 2)):
        assert program.value(point) == pytest.approx(function(point), abs=3e-5)
