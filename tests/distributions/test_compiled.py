"""Distributions inside compiled functions, with every argument depending on the parameters."""

import numpy as np
import pytest
from distribution_cases import COV, MEAN, SCIPY_SHAPES, SHARES
from oracle import differences
from scipy import special, stats

import cobnut as cn

d = cn.dist


def assert_compiles(function, x, atol=1e-6):
    x = np.asarray(x, dtype=float)
    value, gradient = cn.compile(function, x).value_and_grad(x)
    assert np.isfinite(value)
    assert value == pytest.approx(function(x), rel=1e-9)
    np.testing.assert_allclose(gradient, differences(function, x, 1e-4), rtol=1e-5, atol=atol)


QUICK = ("norm", "t", "gamma", "beta", "uniform", "lognorm", "truncnorm", "binom", "poisson", "nbinom")


@pytest.mark.filterwarnings("ignore:The shape parameter of the erlang")
@pytest.mark.parametrize(
    "name", [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in SCIPY_SHAPES]
)
def test_scipy_families(name):
    family, shapes = getattr(stats, name), SCIPY_SHAPES[name]
    discrete = isinstance(family, stats.rv_discrete)
    values = family.ppf([0.2, 0.45, 0.6], *shapes)
    values = np.zeros(2) if name == "bernoulli" else values

    def log_density(theta):
        moved = [s if isinstance(s, int) else s * theta[k] for k, s in enumerate(shapes)]
        if discrete:
            return np.sum(
                family.logpmf(values, *moved) + family(*moved).logcdf(values) + 2 * family.sf(values, *moved)
            )
        frozen = family(*moved, loc=theta[3] - 1, scale=theta[4])
        return np.sum(
            family.logpdf(values * theta[5], *moved) + frozen.logcdf(values) + 2 * frozen.logsf(values)
        )

    assert_compiles(log_density, np.full(6, 1.01))


def test_frozen_and_joint_scipy_families():
    prior, joint, shares = (
        stats.gamma(2, scale=3),
        stats.multivariate_normal(MEAN, COV),
        stats.dirichlet([1, 2, 3]),
    )
    rows = np.arange(6.0).reshape(2, 3)

    def log_density(theta):
        p = special.softmax(theta)
        total = prior.logpdf(theta[0]) + stats.norm(0, 2).pdf(x=theta[1]) + stats.norm.ppf(p[0], 1, 2)
        total += joint.logpdf(theta) + stats.multivariate_normal.logpdf(rows, theta, cov=COV * theta[0]).sum()
        total += stats.multivariate_t(theta, COV, df=theta[1]).logpdf(MEAN) + shares.logpdf(p)
        total += stats.dirichlet.logpdf(SHARES, theta) + stats.multinomial.logpmf([1, 0, 4], 5, p)
        return total + stats.invwishart.logpdf(COV * theta[2], 5, COV)

    assert_compiles(log_density, [1.2, 2.5, 0.7])


def test_scipy_outside_the_support_and_with_bad_parameters():
    target = cn.compile(lambda x: stats.uniform.logpdf(x[0], 1, 2) + stats.gamma.logpdf(2, x[1]), [2, 2])
    assert target.value([3.5, 2]) == -np.inf
    assert np.isfinite(target.value([3, 2]))
    assert np.isnan(target.value([2, -1]))


def test_an_unsupported_family_stays_in_python_with_a_warning():
    with pytest.warns(Warning, match=r"mielke.*stays in Python"):
        target = cn.compile(lambda x: stats.mielke(x[0], 2).logpdf(1.0), [1.0])
    assert target.value([1.7]) == pytest.approx(stats.mielke(1.7, 2).logpdf(1.0))


@pytest.mark.parametrize(
    ("function", "x", "value", "slope"),
    [
        (lambda x: d.dgampois(np.exp(x[0]), 6e16).logpmf(39), 4, -5.229910, 39 - np.exp(4)),
        (lambda x: d.dgampois(np.exp(4), np.exp(x[0])).logpmf(39), np.log(6e16), -5.229910, 0),
        (lambda x: d.beta_binomial(1000, np.exp(x[0]), 5e18).logpmf(500), np.log(5e18), -3.679919, 0),
        (lambda x: d.binomial(1, logit=x[0]).logpmf(1), 1221.56, 0, 0),
        (lambda x: d.binomial(1, logit=x[0]).logpmf(0), 820.362, -820.362, -1),
        (lambda x: stats.binom.logpmf(0, 1, special.expit(x[0])), 820.362, -820.362, -1),
        (lambda x: stats.binom.logpmf(3, 3, special.expit(x[0])), 1221.56, 0, 0),
        (lambda x: d.binomial(4, logit=x[0]).logpmf(1), 0, np.log(0.25), -1),
        (lambda x: d.normal().logcdf(x[0]), -40, -804.608442, 40.024969),
        (lambda x: stats.norm.logcdf(x[0]), np.inf, 0, 0),
        (lambda x: d.poisson(x[0]).logpmf(0), 0, 0, -1),
        (lambda x: d.negative_binomial(x[0], 2).logpmf(0), 0, 0, -1),
        (lambda x: d.gamma(x[0]).logpdf(2), 1, -2, np.log(2) + np.euler_gamma),
        (lambda x: d.gamma(3).logsf(x[0]), 2000, -2000 + np.log(2002001), -2e6 / 2002001),
        (lambda x: d.student_t(1).logcdf(x[0]), 0, -np.log(2), 2 / np.pi),
    ],
)
def test_hard_points(function, x, value, slope):
    found, gradient = cn.compile(function, [1.0]).value_and_grad([x])
    assert (found, gradient[0]) == pytest.approx((value, slope), abs=1e-6)
