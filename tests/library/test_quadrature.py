"""`quad` at singular ends, in slow tails and across switches, against closed forms."""

import numpy as np
import pytest
from oracle import differences
from scipy import special
from scipy.integrate import dblquad, quad

from cobnut.compiler.program import Program

# The integral, its closed form, and the points at which they are compared.
CASES = {
    "both ends": (
        lambda p: quad(lambda t: t ** (p[0] - 1) * (1 - t) ** (p[1] - 1), 0, 1)[0],
        lambda p: special.beta(*p),
        [[0.02, 1.3], [1.3, 0.05], [0.3, 0.2], [0.5, 0.5], [50, 80]],
    ),
    "a log at a moving end": (
        lambda p: quad(lambda t: np.log(p[1] - t) * (p[1] - t) ** (p[0] - 1), p[1], p[1] - 1)[0],
        lambda p: 1 / p[0] ** 2,
        [[1.0, 2.0], [0.3, 1.5]],
    ),
    "slow tails": (
        lambda p: quad(lambda t: (1 + (t - p[1]) ** 2) ** -p[0], -np.inf, np.inf)[0],
        lambda p: special.beta(0.5, p[0] - 0.5),
        [[0.55, -20], [0.75, 1]],
    ),
    "any scale, with overflow far out": (
        lambda p: quad(lambda t: t ** (p[0] - 1) * np.exp(t / p[1] / 9) * np.exp(-t / p[1]), 0, np.inf)[0],
        lambda p: special.gamma(p[0]) * (p[1] * 9 / 8) ** p[0],
        [[0.1, 1], [3, 1e3], [3, 1e-3]],
    ),
    "a pole just outside": (
        lambda p: quad(lambda t: (t + np.exp(p[0])) ** -0.7, 0, 1)[0],
        lambda p: ((1 + np.exp(p[0])) ** 0.3 - np.exp(0.3 * p[0])) / 0.3,
        [[-14.0], [-20.0]],
    ),
    "a pole inside, and a step on a point": (
        lambda p: quad(lambda t: abs(t - p[0]) ** -0.5 + t * (t < p[1]), 0, 1, points=[0.5])[0],
        lambda p: 2 * np.sqrt(p[0]) + 2 * np.sqrt(1 - p[0]) + p[1] ** 2 / 2,
        [[0.3, 0.5], [0.8, 0.2]],
    ),
    "steps without end": (
        lambda p: quad(lambda t: np.floor(-t / p[0]) * np.exp(t), -np.inf, 0)[0],
        lambda p: 1 / np.expm1(p[0]),
        [[0.3], [1.0]],
    ),
}


def assert_exact(function, exact, points):
    program = Program(function, len(points[0]))
    for x in np.array(points, float):

        def slopes(point, x=x):  # by the logs, so that the step suits any size
            return differences(lambda z: exact(point * np.exp(z)), np.zeros(len(x)), 3e-4) / point

        value, gradient = program.value_and_grad(x)
        size = np.abs(slopes(x) * x).max()
        assert value == pytest.approx(exact(x), rel=1e-8)
        np.testing.assert_allclose(gradient * x, slopes(x) * x, atol=1e-6 * size)
        second = differences(lambda z, x=x: slopes(x * np.exp(z)), np.zeros(len(x)), 3e-4) * x
        np.testing.assert_allclose(program.hessian(x) * np.outer(x, x), second, atol=1e-5 * size, rtol=1e-5)


SLOW = ("a log at a moving end", "a pole just outside", "steps without end")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in CASES]
)
@pytest.mark.slow
def test_values_and_two_derivatives(name):
    assert_exact(*CASES[name])


@pytest.mark.slow
def test_a_double_integral_over_a_moving_region():
    assert_exact(
        lambda p: dblquad(lambda y, x: 1.0 * (x + y < p[0]) + (x < p[1]), 0, 1, 0, 1)[0],
        lambda p: p[1] + (p[0] ** 2 / 2 if p[0] < 1 else 1 - (2 - p[0]) ** 2 / 2),
        [[0.3, 0.6], [1.4, 0.2]],
    )


@pytest.mark.slow
def test_a_double_integral_over_a_disc():
    assert_exact(
        lambda p: dblquad(lambda y, x: (1 + y) * (x**2 + (y - p[1]) ** 2 < p[0] ** 2), -1, 1, -1, 1)[0],
        lambda p: np.pi * p[0] ** 2 * (1 + p[1]),
        [[0.6, 0.1]],
    )


def test_an_integral_that_misses_its_tolerance_rejects_the_point():
    program = Program(lambda p: quad(lambda t: t ** p[0] * np.cos(p[1] * t), 0, p[2])[0], 3)
    assert program.value([-0.5, 0, 4]) == pytest.approx(4)
    for point in [-1, 0, 1], [-1.5, 0, 1], [0, 1, np.inf], [0, 1e6, 1]:
        assert "did not converge" in program.why_rejected(point)
