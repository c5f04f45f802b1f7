"""Each family against SciPy, and its draws against its own distribution function."""

import subprocess
import sys

import numpy as np
import pytest
from distribution_cases import COV, MEAN, SHARES
from scipy import special, stats

import cobnut as cn
from cobnut.distributions.dist import FAMILIES

d = cn.dist
CUTS = np.array([-1.0, 0.5, 2.0])


def table(masses, first):
    return stats.rv_discrete(values=(first + np.arange(len(masses)), masses))


def zero_inflated(p, count):
    masses = (1 - p) * count.pmf(np.arange(60))
    masses[0] += p
    return table(masses, 0)


class TwoNormals(stats.rv_continuous):
    def _pdf(self, x):
        return 0.3 * stats.norm.pdf(x, -1, 0.5) + 0.7 * stats.norm.pdf(x, 2, 1)

    def _cdf(self, x):
        return 0.3 * stats.norm.cdf(x, -1, 0.5) + 0.7 * stats.norm.cdf(x, 2, 1)


poisson_to_3 = [*stats.poisson.pmf(np.arange(3), 2.5), stats.poisson.sf(2, 2.5)]
poisson_2_to_5 = stats.poisson.pmf(np.arange(2, 6), 2.5)
UNIVARIATE = [
    (d.dnorm(1, sd=2), stats.norm(1, 2)),
    (d.half_normal(2), stats.halfnorm(0, 2)),
    (d.half_normal(0, 2), stats.halfnorm(0, 2)),
    (d.half_normal(1, 2), stats.truncnorm(-0.5, np.inf, 1, 2)),
    (d.dlnorm(0.5, 0.7), stats.lognorm(0.7, scale=np.exp(0.5))),
    (d.dstudent(3, 1, 2), stats.t(3, 1, 2)),
    (d.dt(500), stats.t(500)),
    (d.dcauchy(1, 2), stats.cauchy(1, 2)),
    (d.half_cauchy(2), stats.halfcauchy(0, 2)),
    (d.double_exponential(1, 2), stats.laplace(1, 2)),
    (d.dlogis(1, 2), stats.logistic(1, 2)),
    (d.skew_normal(1, 2, -3), stats.skewnorm(-3, 1, 2)),
    (d.dexp(2), stats.expon(scale=0.5)),
    (d.dgamma(1, 1 / 100), stats.gamma(1, scale=100)),
    (d.gamma(shape=2, scale=3), stats.gamma(2, scale=3)),
    (d.dgamma2(6, 2), stats.gamma(3, scale=2)),
    (d.inv_gamma(3, 2), stats.invgamma(3, scale=2)),
    (d.dchisq(3), stats.chi2(3)),
    (d.dweibull(1.5, 2), stats.weibull_min(1.5, scale=2)),
    (d.gumbel(1, 2), stats.gumbel_r(1, 2)),
    (d.pareto(0.5, 3), stats.pareto(3, scale=0.5)),
    (d.inverse_gaussian(2, 3), stats.invgauss(2 / 3, scale=3)),
    (d.dgpareto(1, 0.3, 2), stats.genpareto(0.3, 1, 2)),
    (d.dgev(1, 2, 0), stats.gumbel_r(1, 2)),
    (d.dgev(1, 2, 0.3), stats.genextreme(-0.3, 1, 2)),
    (d.dbeta(2, 3), stats.beta(2, 3)),
    (d.dbeta2(0.4, 5), stats.beta(2, 3)),
    (d.dunif(-1, 3), stats.uniform(-1, 4)),
    (d.log_uniform(0.2, 3), stats.loguniform(0.2, 3)),
    (d.von_mises(1, 2), stats.vonmises_line(2, 1)),
    (d.dbern(0.3), stats.bernoulli(0.3)),
    (d.bernoulli_logit(-1), stats.bernoulli(special.expit(-1))),
    (d.dbinom(7, 0.3), stats.binom(7, 0.3)),
    (d.binomial_logit(7, 0.4), stats.binom(7, special.expit(0.4))),
    (d.dbetabinom(7, 0.4, 5), stats.betabinom(7, 2, 3)),
    (d.dpois(2.5), stats.poisson(2.5)),
    (d.poisson_log(1), stats.poisson(np.e)),
    (d.dgampois(3, 2), stats.nbinom(2, 0.4)),
    (d.dnbinom(2, 0.4), stats.nbinom(2, 0.4)),
    (d.dnbinom(size=2, mu=3), stats.nbinom(2, 0.4)),
    (d.neg_binomial(2, 2 / 3), stats.nbinom(2, 0.4)),
    (d.neg_binomial_2_log(np.log(3), 2), stats.nbinom(2, 0.4)),
    (d.dgeom(0.3), stats.geom(0.3, loc=-1)),
    (d.discrete_uniform(-1, 4), stats.randint(-1, 5)),
    (d.dcategorical(SHARES), table(SHARES, 1)),
    (d.categorical(logit=np.log(SHARES) + 3, first=0), table(SHARES, 0)),
    (d.dordlogit(0.7, CUTS), table(np.diff([0, *special.expit(CUTS - 0.7), 1]), 1)),
    (d.ordered_probit(0.7, CUTS), table(np.diff([0, *special.ndtr(CUTS - 0.7), 1]), 1)),
    (d.ordered_cloglog(0.7, CUTS), table(np.diff([0, *-np.expm1(-np.exp(CUTS - 0.7)), 1]), 1)),
    (d.dzipois(0.2, 2.5), zero_inflated(0.2, stats.poisson(2.5))),
    (d.dzibinom(0.2, 7, 0.3), zero_inflated(0.2, stats.binom(7, 0.3))),
    (d.truncated(d.normal(1, 2), 0, 3), stats.truncnorm(-0.5, 1, 1, 2)),
    (d.truncated(d.normal(), lower=12), stats.truncnorm(12, np.inf)),
    (d.truncated(d.poisson(2.5), 2, 5), table(poisson_2_to_5 / poisson_2_to_5.sum(), 2)),
    (d.censored(d.poisson(2.5), upper=3), table(poisson_to_3, 0)),
    (d.zero_inflated(0.2, d.geometric(0.6)), zero_inflated(0.2, stats.geom(0.6, loc=-1))),
    (d.hurdle(0.2, d.geometric(0.6)), zero_inflated(0.2, stats.geom(0.6))),
    (d.weighted(d.gamma(2, 3), 1), stats.gamma(2, scale=1 / 3)),
    (d.mixture(0.3, d.normal(-1, 0.5), d.normal(2, 1)), TwoNormals()),
    (d.mixture([0.3, 0.7], d.normal(-1, 0.5), d.normal(2, 1)), TwoNormals()),
    (d.mixture([0.3, 0.7], d.normal([-1, 2], [0.5, 1])), TwoNormals()),
]
univariate = pytest.mark.parametrize(
    ("ours", "theirs"), UNIVARIATE, ids=[repr(u)[:40] for u, _ in UNIVARIATE]
)


@univariate
def test_density_and_tails_equal_scipys(ours, theirs):
    x = np.array([-3, -1, 0, 0.3, 0.9, 1, 2, 2.5, 4, 7, 12.1])
    if isinstance(ours, d.von_mises):
        x = x[abs(x - 1) < np.pi]
    density = theirs.pmf if ours.discrete else theirs.pdf
    np.testing.assert_allclose(ours.pdf(x), density(x), rtol=1e-11)
    np.testing.assert_allclose(ours.cdf(x), theirs.cdf(x), rtol=1e-10, atol=1e-14)
    np.testing.assert_allclose(ours.sf(x), theirs.sf(x), rtol=1e-10, atol=1e-14)
    assert ours.logpdf(2) == pytest.approx(ours.logpdf([2, 1])[0])
    assert isinstance(ours.logsf(2), float)
    assert np.isnan([ours.logpdf(np.nan), ours.logcdf(np.nan), ours.logsf(np.nan)]).all()


def largest_gap(draws, distribution):
    grid = np.quantile(draws, np.linspace(0.01, 0.99, 40), method="nearest")
    return np.max(abs(np.mean(draws[:, None] <= grid, axis=0) - distribution.cdf(grid)))


# By the Dvoretzky-Kiefer-Wolfowitz inequality, a false alarm has probability 1e-6 for each family.
N_DRAWS = 5000
LARGEST_GAP = np.sqrt(np.log(2 / 1e-6) / (2 * N_DRAWS))


@univariate
def test_draws_follow_the_distribution_function(ours, theirs):
    draws = ours.draw(np.random.default_rng(0), N_DRAWS)
    assert np.isfinite(ours.logpdf(draws)).all()
    assert largest_gap(draws, ours) < LARGEST_GAP
    assert np.shape(ours.draw(0)) == ()


def test_the_check_of_draws_notices_a_scale_taken_for_a_rate():
    assert largest_gap(d.gamma(2, scale=1.1).draw(0, N_DRAWS), d.gamma(2, rate=1.1)) > LARGEST_GAP


def test_quantiles_invert_the_distribution_function():
    q = np.array([1e-12, 0.3, 0.9, 1])
    np.testing.assert_allclose(d.normal(1, 2).ppf(q), stats.norm.ppf(q, 1, 2), rtol=1e-12)
    np.testing.assert_array_equal(d.poisson(4).ppf(q), stats.poisson.ppf(q, 4))


@pytest.mark.parametrize(
    "invalid",
    [d.normal(0, -1), d.gamma(-1.5), d.poisson(-1), d.binomial(3, 1.2), d.binomial(2.5, 0.5), d.uniform(2, 1),
     d.categorical([0.5, 0.6]), d.ordered_logistic(0, [1, 0]), d.student_t(-1), d.negative_binomial(1, 0),
     d.truncated(d.normal(), 1, 1), d.truncated(d.poisson(2), 1.2, 1.8), d.censored(d.poisson(2), 1.5),
     d.censored(d.normal(), 2, 1), d.zero_inflated(0.2, d.discrete_uniform(-2, 2)),
     d.multinomial(2.5, [0.5, 0.5])],
    ids=repr,
)  # fmt: skip
def test_invalid_parameters_give_nan_and_no_draws(invalid):
    assert np.isnan(invalid.logpdf([0, 1])).all()
    assert invalid.event_ndim or np.isnan(invalid.logcdf(1))
    with pytest.raises(ValueError, match="outside its range"):
        invalid.draw(0)


def test_censored_values_count_the_mass_beyond_them():
    latent = stats.norm(1, 2)
    by_limits = d.censored(d.normal(1, 2), lower=0, upper=3)
    expected = [-np.inf, latent.logcdf(0), latent.logpdf(1), latent.logsf(3)]
    np.testing.assert_allclose(by_limits.logpdf([-1, 0, 1, 3]), expected)
    assert largest_gap(by_limits.draw(0, N_DRAWS), by_limits) < LARGEST_GAP
    by_flags = d.censored(d.normal(1, 2), left=[1, 0, 0], right=[0, 0, 1])
    np.testing.assert_allclose(by_flags.logpdf([0, 1, 3]), expected[1:])
    assert d.censored(d.poisson(2), upper=3).pmf(np.arange(4)).sum() == pytest.approx(1)


def test_a_mixture_of_angles_is_periodic():
    for angles in (d.von_mises([0, 1], 1),), (d.von_mises(0, 1), d.von_mises(1, 1)):
        mixture = d.mixture([0.5, 0.5], *angles)
        assert mixture.logpdf(5) == pytest.approx(mixture.logpdf(5 - 2 * np.pi))


@pytest.mark.parametrize(
    "family", [d.dirichlet([1, 2, 3]), d.multinomial(SHARES), d.dmvnorm(MEAN, COV)], ids=repr
)
def test_a_vector_of_the_wrong_length_is_not_broadcast(family):
    with pytest.raises(ValueError, match="must have 3 elements"):
        family.logpdf([1.0])


def test_categories_may_have_their_own_probabilities_in_each_row():
    rows = np.array([SHARES, SHARES[::-1]])
    np.testing.assert_allclose(d.categorical(rows).pmf([1, 1]), [0.2, 0.3])
    assert d.categorical(rows).draw(0).shape == (2,)


SD = np.sqrt(np.diag(COV))
CORR = COV / np.outer(SD, SD)
JOINT = [
    (d.dmvnorm(MEAN, COV), stats.multivariate_normal(MEAN, COV)),
    (d.multi_normal(MEAN, CORR, SD), stats.multivariate_normal(MEAN, COV)),
    (d.dmvnorm2(MEAN, SD, CORR), stats.multivariate_normal(MEAN, COV)),
    (d.multi_normal_cholesky(MEAN, np.linalg.cholesky(COV)), stats.multivariate_normal(MEAN, COV)),
    (d.multi_student_t(9, MEAN, COV), stats.multivariate_t(MEAN, COV, 9)),
    (
        d.coefficients([1, 2], d.normal(1, 3), d.normal(2, 1)),
        stats.multivariate_normal([-3, 2], [[13, -2], [-2, 1]]),
    ),
    (d.dirichlet([2, 0.7, 3]), stats.dirichlet([2, 0.7, 3])),
    (d.dmultinom(9, SHARES), stats.multinomial(9, SHARES)),
    (d.wishart(6, COV), stats.wishart(6, COV)),
    (d.inv_wishart(9, COV), stats.invwishart(9, COV)),
]


@pytest.mark.parametrize(("ours", "theirs"), JOINT, ids=[type(u).__name__ for u, _ in JOINT])
def test_joint_families_equal_scipys(ours, theirs):
    """At most nine two-sample tests at 1e-7 each, so a false alarm has probability 1e-6."""
    draws, reference = ours.draw(0, N_DRAWS), theirs.rvs(N_DRAWS, random_state=1)
    density = theirs.logpmf if ours.discrete else theirs.logpdf
    assert ours.logpdf(draws[0]) == pytest.approx(density(draws[0]), rel=1e-11)
    if ours.event_ndim == 1:
        np.testing.assert_allclose(ours.logpdf(draws[:4]), [density(x) for x in draws[:4]], rtol=1e-11)
    contrasts = np.random.default_rng(2).normal(size=(draws[0].size, 9))
    projected = [values.reshape(N_DRAWS, -1) @ contrasts for values in (draws, reference)]
    assert stats.ks_2samp(*projected, method="asymp").pvalue.min() > 1e-7


def test_lkj_has_beta_margins_and_the_right_constant():
    assert d.lkj(2).pdf([[1, 0.3], [0.3, 1]]) == pytest.approx(stats.beta.pdf(0.65, 2, 2) / 2)
    assert d.lkj(1).pdf(CORR) == pytest.approx(2 / np.pi**2)  # the volume of the 3 x 3 correlation matrices
    factor = np.linalg.cholesky(CORR)
    assert d.lkj_cholesky(3).logpdf(factor) == pytest.approx(d.lkj(3).logpdf(CORR) + np.log(factor[1, 1]))
    draws = d.lkj(2, order=4).draw(0, N_DRAWS)
    for row, column in ((1, 0), (3, 1), (3, 2)):
        assert largest_gap((draws[:, row, column] + 1) / 2, d.beta(3, 3)) < LARGEST_GAP


MATRICES = [d.lkj(2, order=4), d.lkj_cholesky(2, order=4)]


@pytest.mark.parametrize("family", MATRICES, ids=repr)
def test_lkj_draws_follow_their_density_in_all_elements_at_once(family):
    """Weighted by the ratio of the densities, draws must have another shape's total of one.

    Five standard errors give a false alarm about once in a million times.
    """

    def z_score(draws):
        other = type(family)(2.5)
        ratios = np.exp([other.logpdf(matrix) - family.logpdf(matrix) for matrix in draws])
        return abs(ratios.mean() - 1) / stats.sem(ratios)

    assert z_score(family.draw(0, 2000)) < 5 < z_score(type(family)(2.5, order=4).draw(0, 2000))


def test_every_family_has_its_draws_checked():
    checked = {type(ours) for ours, _ in UNIVARIATE + JOINT} | set(map(type, MATRICES))
    checked |= {
        d.random_walk,
        d.ar1,
        d.autoregression,
        d.icar,
        d.serial_normal,
    }  # in tests/model/test_neighbours.py
    assert {family for family in FAMILIES.values() if isinstance(family, type)} <= checked


def test_the_families_of_a_first_course_need_no_scipy():
    script = (
        "import sys, cobnut as cn; d = cn.dist\n"
        "d.normal().logpdf([1, 2]), d.dexp(1).logpdf(1)\n"
        "d.dgamma(2, 1).logpdf(1), d.dbern(0.2).logpdf([0, 1])\n"
        "assert 'scipy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
