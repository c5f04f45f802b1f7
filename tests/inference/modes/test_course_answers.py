"""R's answers, to the accuracy that R's own optimiser has: 0.01 sd in a mode, and 0.5% in an sd."""

import numpy as np
import pytest
from course import HOWELL_MODEL, adults, course_table
from scipy import stats
from shared_files import needs_shared

import cobnut as cn

pytestmark = [needs_shared, pytest.mark.filterwarnings("error")]

NOTES_START = {"theta0": [0.1, 0.1, 10], "lower": [-np.inf, -np.inf, 0.01], "negative": True}
HOWELL_MAP, HOWELL_SD = [-42.783297, 0.5680845, 4.2400813], [4.1765253, 0.0269796, 0.1611635]


def negative_log_likelihood(theta, weight, height):
    return -np.sum(stats.norm.logpdf(weight, theta[0] + theta[1] * height, theta[2]))


def log_prior(theta):
    return (
        stats.norm.logpdf(theta[0], 0, 10) + stats.norm.logpdf(theta[1], 0, 10) + stats.expon.logpdf(theta[2])
    )


def assert_matches(fit, names, mode, sd, value):
    order = [fit.names.index(name) for name in names]
    assert np.abs((fit.par[order] - mode) / sd).max() < 0.01
    assert fit.sd[order] == pytest.approx(sd, rel=0.005)
    assert fit.value == pytest.approx(value, abs=1e-4)


def test_mle_and_map_from_the_notes_start():
    args = (adults().weight, adults().height)
    fit = cn.mle(negative_log_likelihood, args=args, **NOTES_START)
    assert fit.par == pytest.approx([-51.629592, 0.6251449, 4.2428684], rel=1e-6)
    assert fit.value == pytest.approx(991.005620, abs=1e-6)
    fit = cn.map_estimate(negative_log_likelihood, args=args, log_prior=log_prior, **NOTES_START)
    assert_matches(fit, fit.names, HOWELL_MAP, HOWELL_SD, 1012.735095)


def test_howell():
    model = cn.Model(HOWELL_MODEL, adults())
    fit = cn.quap(model)
    assert_matches(fit, ["intercept", "beta", "sd"], HOWELL_MAP, HOWELL_SD, 1012.735095)
    i, j = fit.names.index("intercept"), fit.names.index("beta")
    assert fit.vcov[i, j] / fit.sd[i] / fit.sd[j] == pytest.approx(-0.99851, abs=1e-5)
    assert cn.waic(fit, n=20_000).score == pytest.approx(1991.7, abs=0.5)
    assert cn.mle(model).value == pytest.approx(991.005620, abs=1e-6)


def test_howell_by_least_squares():
    fit = cn.lm("weight ~ height", adults())
    assert fit.se == pytest.approx([4.56320, 0.02947], abs=5e-6)
    assert fit.t == pytest.approx([-11.31, 21.21], abs=0.005)
    assert (round(fit.sigma, 3), fit.df_residual, round(fit.f_statistic)) == (4.255, 344, 450)
    assert (round(fit.r_squared, 4), round(fit.adj_r_squared, 4)) == (0.5667, 0.5655)


def test_divorce():
    table = course_table("WaffleDivorce")
    columns = {"D": "Divorce", "M": "Marriage", "A": "MedianAgeMarriage"}
    lines = """
        D ~ dnorm(a + bM * M + bA * A, sigma)
        a ~ dnorm(0, 0.2)
        c(bM, bA) ~ dnorm(0, 0.5)
        sigma ~ dexp(1)
    """
    fit = cn.quap(cn.Model(lines, {name: cn.standardize(table[column]) for name, column in columns.items()}))
    mode, sd = [0, -0.0653807, -0.6135135, 0.7851182], [0.0970761, 0.1507731, 0.1509836, 0.0778435]
    assert_matches(fit, ["a", "bM", "bA", "sigma"], mode, sd, 60.550917)
    with pytest.warns(UserWarning, match=r"D\[13\]"):  # Idaho
        assert cn.waic(fit, n=20_000).score == pytest.approx(129.07, abs=0.5)


def test_chimpanzees():
    table = course_table("chimpanzees").eval("treatment = 1 + prosoc_left + 2 * condition")
    lines = """
        pulled_left ~ dbinom(1, p)
        logit(p) <- a[actor] + b[treatment]
        a[actor] ~ dnorm(0, 1.5)
        b[treatment] ~ dnorm(0, 0.5)
    """
    fit = cn.quap(cn.Model(lines, table))
    names = [f"a[{i}]" for i in range(1, 8)] + [f"b[{i}]" for i in range(1, 5)]
    a = [-0.439202, 3.706042, -0.732750, -0.732750, -0.439202, 0.468952, 1.905061]
    a_sd = [0.327602, 0.721745, 0.332976, 0.332976, 0.327602, 0.331775, 0.413643]
    b, b_sd = [-0.040662, 0.472139, -0.378360, 0.362011], [0.283732, 0.284216, 0.285244, 0.283833]
    assert_matches(fit, names, a + b, a_sd + b_sd, 272.939974)
    assert cn.waic(fit, n=20_000).score == pytest.approx(532.76, abs=0.5)
