"""Far tails and extreme parameters, against mpmath."""

import mpmath as mp
import numpy as np
import pytest

import cobnut as cn
from cobnut.distributions.links import ComplementaryLogLog, Probit

d = cn.dist


@pytest.fixture(autouse=True)
def precision():
    with mp.workdps(60):
        yield


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (d.dgampois(np.exp(4), 6e16).logpmf(39), -5.229910),
        (d.neg_binomial_2_log(4, 6e16).logpmf(39), -5.229910),
        (d.beta_binomial(1000, 5e18, 5e18).logpmf(500), -3.679919),
        (d.binomial(1, logit=1221.56).logpmf(1), 0),
        (d.binomial([1, 1], logit=820.362).logpmf(0)[0], -820.362),
        (d.bernoulli(logit=820.362).logpmf(0), -820.362),
        (d.normal().logcdf(-40), -804.608442),
        (d.poisson(0).logpmf(0), 0),
        (d.negative_binomial(0, 2).logpmf(0), 0),
        (d.neg_binomial_2_log(-np.inf, 2).logpmf(0), 0),
        (d.binomial(4, 1).logpmf(4), 0),
        (d.bernoulli(Probit(40)).logpmf(0), -804.608442),
        (d.bernoulli(ComplementaryLogLog(-900)).logpmf(1), -900),
        (d.ordered_logistic(900, [0, 1]).logpmf(2), -899 + np.log1p(-np.exp(-1))),
        (d.mixture(0.5, d.uniform(0, 1), d.uniform(2, 3)).logpdf(1.5), -np.inf),
        (d.student_t(np.inf).logpdf(3), -4.5 - 0.5 * np.log(2 * np.pi)),
    ],
)
def test_known_values(value, expected):
    assert value == pytest.approx(expected, abs=1e-6)


def test_counts_of_billions_keep_their_digits():
    k = 3_000_000_000
    mean, n, lg = mp.mpf(k + 70_000), 4 * k, mp.loggamma
    assert d.poisson(float(mean)).logpmf(k) == pytest.approx(k * mp.log(mean) - mean - lg(k + 1), abs=1e-9)
    binomial = lg(n + 1) - lg(k + 1) - lg(n - k + 1) + k * mp.log(0.25) + (n - k) * mp.log(0.75)
    assert d.binomial(n, 0.25).logpmf(k) == pytest.approx(binomial, abs=1e-9)
    spread = lg(k + 2.5) - lg(2.5) - lg(k + 1) - 2.5 * mp.log1p(mean / 2.5) - k * mp.log1p(2.5 / mean)
    assert d.negative_binomial(float(mean), 2.5).logpmf(k) == pytest.approx(spread, abs=1e-9)


def gamma_tail(a, start, end):
    return mp.gammainc(a, start, end, regularized=True)


def beta_tail(a, b, x):
    return mp.betainc(a, b, 0, x, regularized=True)


def falling_integral(density, start, step, steps=60):
    """With the density scaled to one at the start, as mpmath's error control is absolute."""
    top = density(mp.mpf(start))
    with mp.workdps(20):
        area = mp.quad(lambda t: density(start + t * step) / top, [0, 1, 3, 8, 20, steps])
    return top * abs(step) * area


def skew(alpha):
    return lambda z: 2 * mp.npdf(z) * mp.ncdf(alpha * z)


def von_mises(z):
    return mp.exp(500 * mp.cos(z)) / (2 * mp.pi * mp.besseli(0, 500))


# A distribution, a point, whether it lies in the upper tail, and the mass of that tail.
TAILS = [
    (d.normal(), 30, True, lambda: mp.ncdf(-30)),
    (d.half_normal(), 30, True, lambda: 2 * mp.ncdf(-30)),
    (d.half_normal(), 1e-20, False, lambda: mp.erf(mp.mpf(1e-20) / mp.sqrt(2))),
    (d.lognormal(), 1e-30, False, lambda: mp.ncdf(mp.log(1e-30))),
    (d.student_t(4), -1e9, False, lambda: beta_tail(2, 0.5, 4 / (4 + mp.mpf(1e18))) / 2),
    (d.student_t(900), 150, True, lambda: beta_tail(450, 0.5, mp.mpf(900) / 23400) / 2),
    (d.student_t(1e17), -3, False, lambda: mp.ncdf(-3)),
    (d.student_t(1e17), -10, False, lambda: mp.ncdf(-10)),
    (d.student_t(np.inf), -50, False, lambda: mp.ncdf(-50)),
    (d.cauchy(), -1e20, False, lambda: mp.acot(1e20) / mp.pi),
    (d.half_cauchy(), 1e20, True, lambda: 2 * mp.acot(1e20) / mp.pi),
    (d.laplace(), 900, True, lambda: mp.exp(-900) / 2),
    (d.logistic(), -900, False, lambda: 1 / (1 + mp.exp(900))),
    (d.gumbel(), 900, True, lambda: -mp.expm1(-mp.exp(-900))),
    (d.skew_normal(0, 1, 4), -0.75, False, lambda: falling_integral(skew(4), -0.75, -0.08)),
    (d.skew_normal(0, 1, 4), -12, False, lambda: falling_integral(skew(4), -12, -0.005)),
    (d.skew_normal(0, 1, 0.3), 45, True, lambda: falling_integral(skew(0.3), 45, 0.02)),
    (d.exponential(2), 1e-30, False, lambda: -mp.expm1(-2e-30)),
    (d.gamma(2.5), 60, True, lambda: gamma_tail(2.5, 60, mp.inf)),
    (d.gamma(2.5), 2000, True, lambda: gamma_tail(2.5, 2000, mp.inf)),
    (d.gamma(4000), 1900, False, lambda: gamma_tail(4000, 0, 1900)),
    (d.inverse_gamma(3), 1e-3, False, lambda: gamma_tail(3, 1 / mp.mpf(1e-3), mp.inf)),
    (d.weibull(40), 1e-10, False, lambda: -mp.expm1(-(mp.mpf(1e-10) ** 40))),
    (d.beta(900, 30), 0.2, False, lambda: beta_tail(900, 30, 0.2)),
    (d.beta(2, 3), 1e-9, False, lambda: beta_tail(2, 3, 1e-9)),
    (d.von_mises(0, 500), 2, True, lambda: falling_integral(von_mises, 2, 0.0022)),
    (d.poisson(3), 400, True, lambda: gamma_tail(401, 0, 3)),
    (d.poisson(2000), 5, False, lambda: gamma_tail(6, 2000, mp.inf)),
    (
        d.binomial(3000, 0.5),
        10,
        False,
        lambda: sum(mp.binomial(3000, k) for k in range(11)) / mp.mpf(2) ** 3000,
    ),
    (d.negative_binomial(3, 2), 3000, True, lambda: beta_tail(3001, 2, mp.mpf(3) / 5)),
    (d.negative_binomial(50, 6e16), 5, False, lambda: gamma_tail(6, 50, mp.inf)),
    (d.truncated(d.normal(), 40, 50), 41, True, lambda: mp.ncdf(-41) / mp.ncdf(-40)),
]


@pytest.mark.parametrize(("family", "x", "upper", "mass"), TAILS, ids=[f"{t[0]!r:.30} {t[1]}" for t in TAILS])
def test_both_tails_keep_their_relative_accuracy(family, x, upper, mass):
    small, large = (family.logsf(x), family.logcdf(x)) if upper else (family.logcdf(x), family.logsf(x))
    exact = mass()
    assert small == pytest.approx(float(mp.log(exact)), rel=1e-11)
    assert large == pytest.approx(float(mp.log1p(-exact)), rel=1e-9, abs=1e-16)
