"""`cn.external`: one call in Python, with the rest compiled."""

import pickle

import numpy as np
import pytest
from oracle import differences
from scipy import special

import cobnut as cn

GRID = np.linspace(-2, 2, 7)
X = np.array([0.4, 0.9, 1.3])


def simulate(rates, scale, *, label="plain"):
    assert isinstance(rates, np.ndarray) and label == "run"
    return {"curve": special.voigt_profile(GRID, rates[0], rates[1]) * scale, "peak": (rates.max(), "text")}


def structured(x):
    result = cn.external(simulate)(x[:2], np.exp(x[2]), label="run")
    return np.sum(np.log(result["curve"]) * GRID**2) + result["peak"][0] ** 2


def in_a_loop(x):
    return sum(np.log(cn.external(special.voigt_profile)(at, x[0], x[1] * x[2])) for at in GRID)


@pytest.mark.parametrize("function", [structured, in_a_loop])
def test_value_gradient_and_hessian_by_differences(function):
    target = cn.compile(function, X)
    value, gradient = target.value_and_grad(1.1 * X)
    assert value == pytest.approx(function(1.1 * X), rel=1e-12)
    np.testing.assert_allclose(gradient, differences(function, 1.1 * X), rtol=1e-6)
    curvature = differences(lambda x: differences(function, x), X)
    np.testing.assert_allclose(target.hessian(X), curvature, rtol=1e-3, atol=1e-3)


def test_a_given_derivative_is_used():
    one = cn.external(np.sinc, lambda x: 7 * np.eye(3))
    two = cn.external(special.agm, lambda a, b: (2.0, 5.0))
    gradient = cn.compile(lambda x: one(x).sum() + two(x[0], x[2]), X).value_and_grad(X)[1]
    np.testing.assert_allclose(gradient, [9, 7, 12])


def test_a_derivative_of_the_wrong_shape_is_an_error():
    wrong = cn.external(np.sinc, np.cos)
    with pytest.raises(ValueError, match="3 by 3 numbers"):
        cn.compile(lambda x: wrong(x).sum(), X)


@pytest.mark.parametrize(("at", "slope"), [(2e-9, 5e8), (1e12, 1e-12)])
def test_differences_follow_the_scale_of_the_argument(at, slope):
    logarithm = cn.external(np.log)
    assert cn.compile(lambda x: logarithm(x[0]), [at]).value_and_grad([at])[1] == pytest.approx(
        slope, rel=1e-7
    )


class SimulatorError(Exception):
    pass


@cn.external
def fragile(a):
    if a > 2:
        raise SimulatorError("too large")
    return -0.5 * a * a


def test_an_exception_reaches_the_user_with_the_line():
    target = cn.compile(lambda x: fragile(x[0]), [0.5])
    with pytest.raises(SimulatorError, match="too large") as caught:
        target.value([3.0])
    assert "fragile(x[0])" in caught.value.__notes__[0]


@pytest.mark.filterwarnings("ignore::cobnut.SamplingWarning")
def test_a_caught_exception_rejects_the_point():
    def function(x):
        try:
            return fragile(x[0])
        except SimulatorError:
            return -np.inf

    fit = cn.nuts(function, [0.5], n_chains=2, n_samples=500, seed=1)
    assert fit.draws.max() < 2 and any("fragile" in cause for cause in fit.rejections)
    # The mean of a normal cut off at 2. Five standard errors: a false alarm in a million runs.
    assert abs(fit.draws.mean() + 0.05525) < 5 * fit.convergence.mcse_mean[0]


def test_a_call_that_the_start_does_not_reach_needs_its_shape():
    def maker(wrapped):
        return lambda x: wrapped(x).sum() if x[0] > 1 else 0.0

    with pytest.raises(cn.CompileError, match=r"(?s)not called at the starting point.*shape="):
        cn.compile(maker(cn.external(np.sinc)), X)
    assert cn.compile(maker(cn.external(np.sinc, shape=3)), X).value(X + 1) == np.sinc(X + 1).sum()


def test_a_program_with_an_external_call_can_be_pickled():
    stored = pickle.dumps(cn.compile(structured, X).density().program)
    np.testing.assert_allclose(
        pickle.loads(stored).value_and_grad(X)[1], differences(structured, X), rtol=1e-6
    )


def test_a_julian_date_gets_a_short_step_and_two_calls():
    days, calls = 2459000 + np.linspace(-0.3, 0.3, 200), []

    def dip(middle):
        return np.exp(-(((days - middle) / 0.05) ** 2))

    seen, outside = dip(2459000.0), cn.external(lambda middle: calls.append(middle) or dip(middle))
    native = cn.compile(lambda p: -np.sum((seen - dip(p[0])) ** 2), [2459000.03])
    wrapped = cn.compile(lambda p: -np.sum((seen - outside(p[0])) ** 2), [2459000.03])
    calls.clear()
    gradients = [target.value_and_grad([2458999.98])[1] for target in (wrapped, native)]
    np.testing.assert_allclose(*gradients, rtol=1e-6)
    assert len(calls) == 1 + 2


def test_a_column_keeps_its_labels_on_the_way_out_and_back():
    import pandas as pd

    column = pd.Series([1.0, np.nan, 4.0, 2.0], index=list("dcba"))
    smoothed = cn.external(lambda series: series.rolling(2, min_periods=1).mean())

    def function(x):
        smooth = smoothed(column * x[0])
        return smooth.var() + smooth["b"] + (smooth - column).sum()

    assert cn.compile(function, [1.0]).value([2.0]) == pytest.approx(function([2.0]), rel=1e-12)


def test_complex_results_with_a_given_derivative():
    wave = cn.external(lambda a: np.exp(1j * a * np.arange(3)), lambda a: 1j * np.arange(3) * wave(a))
    value, gradient = cn.compile(lambda p: np.sum(wave(p[0]) * (1 + 2j)).real, [0.3]).value_and_grad([2.0])
    k = np.arange(3)
    assert value == pytest.approx(np.sum(np.cos(2 * k) - 2 * np.sin(2 * k)))
    assert gradient[0] == pytest.approx(-k @ (np.sin(2 * k) + 2 * np.cos(2 * k)), rel=1e-12)


def test_a_result_that_turns_complex_is_not_cut_to_its_real_part():
    root = cn.external(np.emath.sqrt)
    with pytest.raises(TypeError, match="gave complex numbers"):
        cn.compile(lambda p: np.abs(root(p[0])), [4.0]).value([-1.0])
