"""Finite differences find their own step, and know their error."""

import math

import numpy as np
import pytest

from cobnut.support.differences import Jacobian, derivative, directional

DATE = 2459000.0


def hiss(t):
    return np.random.default_rng(np.float64(t).view(np.uint64)).normal()


CASES = {
    "a dip at a Julian date": (
        lambda t: np.exp(-(((t - DATE) / 0.05) ** 2)),
        DATE + 0.0625,
        -50 / math.e**1.5625,
    ),
    "the middle of a rise at one": (lambda t: np.tanh((t - DATE) * 100), DATE, 100),
    "a wave on a trend": (lambda t: t + np.sin(50 * (t - DATE)), DATE, 51),
    "a Unix time": (lambda t: np.sin(t - 1.7e9), 1.7e9 + 1, math.cos(1)),
    "a tiny scale": (np.log, 1e-12, 1e12),
    "a tiny value on a scale of one": (np.exp, 1e-12, 1),
    "a far tinier one": (np.exp, 1e-200, 1),
    "zero on a tiny scale": (lambda t: np.exp(1e12 * t), 0, 1e12),
    "zero on a huge scale": (lambda t: np.exp(1e-12 * t), 0, 1e-12),
    "a large offset": (lambda t: 1e8 + np.sin(t), 1, math.cos(1)),
    "a pole nearby": (lambda t: math.log(t - 1), 1 + 2**-30, 2**30),
    "on a wall": (lambda t: np.exp(t) if t >= 1 else -np.inf, 1, math.e),
    "between walls": (lambda t: 3 * t if abs(t - 1) < 1e-7 else np.nan, 1, 3),
    "a kink nearby": (lambda t: abs(t - 1), 1 + 1e-8, 1),
    "flat beside a kink": (lambda t: max(t - 1, 0), 1 - 1e-8, 0),
    "flat": (lambda t: 2.0, 1, 0),
    "a point of inflection": (lambda t: t**3 + 1e-4 * t, 0, 1e-4),
    "unlike outputs": (lambda t: [1e6 * t, 1e-15 * np.sin(50 * (t - DATE))], DATE, [1e6, 5e-14]),
    "an output that rounding hides": (lambda t: [t, 1 + t], 1e-20, [1, 1]),
    "an infinite output": (lambda t: [t, -np.inf], 1, [1, 0]),
}


@pytest.mark.parametrize("case", CASES)
def test_the_step_follows_the_response(case):
    function, at, slope = CASES[case]
    jacobian, x = Jacobian(), np.array([float(at)])
    for _ in range(2):  # the second time, with the remembered step
        np.testing.assert_allclose(jacobian(lambda x: function(x[0]), x)[0], slope, rtol=2e-5, atol=1e-25)


@pytest.mark.parametrize(
    ("function", "rtol"),
    [
        (lambda t: np.float32(np.exp(t)), 1e-3),
        (lambda t: np.round(np.exp(t), 4), 3e-2),
        (lambda t: np.exp(t) + 1e-8 * hiss(t), 1e-3),
    ],
)
def test_noise_gets_a_longer_step(function, rtol):
    jacobian = Jacobian()
    for x in np.linspace(0.5, 1.5, 20)[:, None]:
        assert jacobian(lambda x: function(x[0]), x)[0] == pytest.approx(np.exp(x[0]), rel=rtol)


def test_later_points_take_two_calls_an_axis_and_do_not_affect_each_other():
    calls, days = [], DATE + np.linspace(-0.3, 0.3, 50)

    def transit(x):
        calls.append(x)
        return 1 - x[1] * np.exp(-(((days - x[0]) / 0.05) ** 2))

    jacobian, x = Jacobian(), np.array([DATE + 0.01, 0.02])
    jacobian(transit, np.array([DATE, 0.01]))
    calls.clear()
    before = jacobian(transit, x)
    assert len(calls) == 1 + 2 * 2
    jacobian(transit, np.array([DATE, 1e-9]))
    assert np.array_equal(jacobian(transit, x), before)


def test_a_direction_may_mix_scales():
    found = derivative(lambda x: np.sin(50 * (x[0] - DATE)) + x[1], np.array([DATE, 0.0]), np.ones(2))
    assert found.value == pytest.approx(51, rel=1e-4)


def test_a_directional_derivative_is_sharp_where_the_function_is_smooth():
    slope, error = directional(lambda x: np.sum(np.sin(x)) - 1e4, [0.3, 0.4], [1.0, -0.5])
    assert abs(slope - (np.cos(0.3) - np.cos(0.4) / 2)) < error < 1e-4


@pytest.mark.parametrize(
    "blemish",
    [
        lambda t: max(t, 0),
        lambda t: 1e-3 * (t > 0),
        lambda t: 1e-6 * hiss(t),
        lambda t: 0 if t < 0 else -np.inf,
    ],
)
def test_a_directional_error_covers_kinks_jumps_noise_and_walls(blemish):
    """In noise a point exceeds its bound less than once in 100,000 tries."""
    for at in np.linspace(-4e-3, 0, 41)[:-1]:
        slope, error = directional(lambda x: np.sin(x[0]) + blemish(x[0]), [at], [1.0])
        assert abs(slope - np.cos(at)) <= error
