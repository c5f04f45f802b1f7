"""Profile-likelihood intervals against closed forms, and against `confint` in R with lme4."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import cobnut as cn
from cobnut.compiler.program import Program

CUTOFF = stats.chi2.ppf(0.95, 1)
ROW, GROUP = np.arange(1, 41), np.repeat(np.arange(1, 9), 5)
X, NOISE = np.cos(ROW), np.sin(ROW**2)
DATA = {
    "g": GROUP,
    "x": X,
    "y": np.round(X + np.sin(GROUP**2) + 0.5 * X * np.cos(3 * GROUP) + 0.6 * NOISE, 3),
    "k": (X + 1.3 * NOISE > 0.2) * 1,
}


def ends(estimate, pars=None):
    table = estimate.profile(pars, prob=0.95)
    return np.column_stack([table["2.5%"], table["97.5%"]])


def crossings(deviance, low, centre, high):
    return [optimize.brentq(lambda v: deviance(v) - CUTOFF, *sorted((centre, end))) for end in (low, high)]


def test_a_regression_with_an_unknown_sd_on_one_compile(monkeypatch):
    design, y = np.column_stack([np.cos(k * ROW) for k in range(12)]), DATA["y"]

    def log_likelihood(p):
        return np.sum(stats.norm.logpdf(y, design @ p["b"], p["sd"]))

    estimate = cn.mle(log_likelihood, {"b": np.zeros(12), "sd": cn.positive()})
    monkeypatch.delattr(Program, "__init__")
    b, (squares,), *_ = np.linalg.lstsq(design, y)
    reach = np.sqrt(np.expm1(CUTOFF / 40) * squares * np.diag(np.linalg.inv(design.T @ design)))
    ratio = crossings(lambda r: 40 * (2 * np.log(r) + r**-2 - 1), 0.1, 1, 10)
    expected = np.vstack([np.column_stack([b - reach, b + reach]), np.multiply(ratio, np.sqrt(squares / 40))])
    np.testing.assert_allclose(ends(estimate), expected, atol=1e-5)


def test_logistic_regression_as_in_r():
    estimate = cn.mle(cn.Model.from_formula("k ~ x", DATA, "bernoulli"))
    # R reads its ends off a spline, which is good to about four decimals.
    np.testing.assert_allclose(ends(estimate), [[-1.295468, 0.098126], [0.052248, 2.100138]], atol=2e-4)


def test_correlated_effects_as_in_lme4(tmp_path):
    estimate = cn.mle(cn.Model.from_formula("y ~ x + (x | g)", DATA))
    profile = estimate.profile(prob=0.95)
    in_r = [
        [-0.791703, 0.442961], [0.580505, 1.364744], [0.467156, 1.395004],
        [0.052053, 0.836992], [-1, 0.213429], [0.364695, 0.636771],
    ]  # fmt: skip
    # For the correlation, lme4 warns that it fell back on straight lines.
    np.testing.assert_allclose(np.column_stack([profile["2.5%"], profile["97.5%"]]), in_r, atol=1e-3)
    assert "edge of the range for cor_g[Intercept,x]" in profile.notes[0]
    assert len(profile.plot(["b", "sigma"]).axes) == 3
    estimate.save(tmp_path / "fit.nc")
    np.testing.assert_allclose(ends(cn.load(tmp_path / "fit.nc"), "sigma"), in_r[-1:], atol=1e-5)
    with pytest.raises(ValueError, match="integrated out: r_g"):
        estimate.profile("r_g")


def test_a_variance_estimated_as_zero():
    y = (NOISE.reshape(8, 5) - 0.6 * NOISE.reshape(8, 5).mean(axis=1, keepdims=True)).ravel()
    estimate = cn.mle(cn.Model.from_formula("y ~ 1 + (1 | g)", {"g": GROUP, "y": y}))

    def loss(sd):
        def given(sigma):
            cov = sigma**2 * np.eye(40) + sd**2 * (GROUP[:, None] == GROUP)
            return -2 * stats.multivariate_normal.logpdf(y - y.mean(), cov=cov)

        return optimize.minimize_scalar(given, bounds=(0.1, 3), options={"xatol": 1e-8}).fun

    upper = optimize.brentq(lambda sd: loss(sd) - loss(0) - CUTOFF, 0, 3)
    np.testing.assert_allclose(ends(estimate, "sd_g"), [[0, upper]], atol=1e-4)


def test_the_elements_of_a_simplex():
    counts = np.array([3, 1, 12])
    estimate = cn.mle(lambda p: np.sum(counts * np.log(p["w"])), {"w": cn.simplex([0.3, 0.3, 0.4])})

    def binomial(k):
        return crossings(
            lambda p: 2 * np.sum(special.rel_entr([k, 16 - k], [16 * p, 16 - 16 * p])), 1e-9, k / 16, 0.999
        )

    np.testing.assert_allclose(ends(estimate), [binomial(k) for k in counts], atol=1e-5)


@pytest.mark.filterwarnings("ignore::cobnut.EstimationWarning")
def test_separation_leaves_one_side_open():
    estimate = cn.mle(lambda b: -np.sum(np.logaddexp(0, -b[0] * np.abs(X))), [0.0])
    lower = optimize.brentq(lambda b: 2 * np.sum(np.logaddexp(0, -b * np.abs(X))) - CUTOFF, 0, 99)
    np.testing.assert_allclose(ends(estimate), [[lower, np.inf]], rtol=1e-4)


def test_a_wall_that_is_no_bound_and_a_held_element():
    def f(x):
        return -np.inf if x[0] * x[1] > 1 else -0.5 * x[0] ** 2

    estimate = cn.mle(f, [0.1, 1.0], fixed={1: 2})
    np.testing.assert_allclose(ends(estimate), [[-np.sqrt(CUTOFF), 0.5]], atol=1e-4)
    with pytest.raises(ValueError, match="of a constant"):
        estimate.profile("theta[1]")


@pytest.mark.filterwarnings("ignore:Compilation stopped")
def test_a_function_that_does_not_compile():
    estimate = cn.mle(lambda x: -0.5 * np.ma.sum(np.ma.array([x[0] - 1, (x[1] - x[0]) / 2]) ** 2), [0, 0])
    reach = np.sqrt(CUTOFF * np.array([[1], [5]]))
    np.testing.assert_allclose(ends(estimate), 1 + reach * [-1, 1], atol=1e-4)


def test_it_says_when_it_finds_a_higher_point():
    estimate = cn.mle(lambda x: -0.5 * x[0] ** 2, [0.1])
    estimate.optim["x"], estimate.par = np.ones(1), np.ones(1)
    with pytest.warns(cn.EstimationWarning, match="The log density is higher by"):
        estimate.profile()


@pytest.mark.parametrize(("height", "reach"), [(9, np.arccos(1 - CUTOFF / 18)), (0.5, np.pi)])
def test_an_angle_goes_through_its_seam(height, reach):
    start = {"phi": cn.periodic(1.0), "x": 0.0}
    estimate = cn.mle(lambda p: height * np.cos(p["phi"] - 0.1) - (p["x"] - np.sin(p["phi"])) ** 2, start)
    np.testing.assert_allclose(ends(estimate, "phi"), [[0.1 - reach, 0.1 + reach]], atol=1e-4)
