"""The evidence against closed forms and quadrature.

A comparison at five reported errors fails by chance about once in 100,000 runs, as the errors are noisy too.
"""

import math

import numpy as np
import pytest
from scipy import integrate, special, stats

import cobnut as cn
from cobnut.workflow.scores import ScoreWarning

RNG = np.random.default_rng(5)
GROUP, X = np.arange(60) % 12, RNG.normal(size=60)
Y = 1 + 0.3 * X + RNG.normal(0, 0.8, 12)[GROUP] + RNG.normal(size=60)
DATA = {"g": GROUP + 1, "x": X, "y": Y, "k": RNG.poisson(3, 60), "c": RNG.integers(1, 4, 60)}
SAME_GROUP = GROUP[:, None] == GROUP


def check(lines, truth, worst=0.05, data=DATA, **options):
    model = cn.Model(lines, data, constraints=options.pop("constraints", None))
    found = cn.evidence(cn.nuts(model, seed=1, **options))
    assert abs(found.value - truth) < 5 * found.error + 1e-7 and found.error < worst


def log_integral(log_f, low, high):
    grid = np.linspace(low, high, 801)
    logs = np.array([log_f(x) for x in grid])
    return logs.max() + math.log(integrate.simpson(np.exp(logs - logs.max()), x=grid))


def marginal(cov):
    return stats.multivariate_normal.logpdf(Y, cov=cov)


def test_a_regression_whose_sums_the_compiler_reduces():
    lines = "y ~ dnorm(a + b * x, sqrt(v))\nc(a, b) ~ dnorm(0, 2 * sqrt(v))\nv ~ dinvgamma(3, 2)"
    shape = 2 / 3 * (np.eye(60) + 4 + 4 * np.outer(X, X))
    check(lines, stats.multivariate_t.logpdf(Y, shape=shape, df=6), 0.01)


def test_counts_keep_their_factorials():
    total = DATA["k"].sum()
    truth = special.gammaln(2 + total) + 2 * math.log(0.5) - (2 + total) * math.log(60.5)
    check("k ~ dpois(rate)\nrate ~ dgamma(2, 0.5)", truth - special.gammaln(DATA["k"] + 1).sum(), 0.01)


def test_a_simplex():
    counts = np.bincount(DATA["c"])[1:]
    truth = special.gammaln(counts + 2).sum() - special.gammaln(66) + special.gammaln(6)
    check("c ~ dcategorical(p)\nsimplex[3]:p ~ ddirichlet(2)", truth, 0.01)


HIERARCHY = "y ~ dnorm(a[g], 1)\na[g] ~ dnorm(mu, tau)\nmu ~ dnorm(0, 2)\ntau ~ dnorm(0, 1)"


def given_tau(tau):
    return marginal(np.eye(60) + tau**2 * SAME_GROUP + 4)


def test_a_hierarchy_whose_scale_has_half_a_normal():
    check(HIERARCHY, log_integral(lambda tau: given_tau(tau) + stats.halfnorm.logpdf(tau), 0, 5))


def test_a_held_parameter_loses_its_prior():
    check(HIERARCHY, given_tau(0.6), fixed={"tau": 0.6})
    cov = (
        np.eye(60)
        + 0.36 * (SAME_GROUP & (GROUP != 0))
        + (GROUP != 0) * (GROUP != 0)[:, None] / (1 / 4 + 1 / 0.36)
    )
    check(HIERARCHY, marginal(cov), fixed={"tau": 0.6, "a[1]": 0})


def test_a_function_is_integrated_as_written():
    def f(p):
        if not 0 < p[0] < 5:
            return -np.inf
        return np.sum(stats.norm.logpdf(p[1:], 0, p[0])) + np.sum(stats.norm.logpdf(Y, p[1:][GROUP]))

    truth = log_integral(lambda tau: marginal(np.eye(60) + tau**2 * SAME_GROUP), 0, 5)
    found = cn.evidence(cn.nuts(f, np.ones(13), seed=1))
    assert abs(float(found) - truth) < 5 * found.error < 0.15


@pytest.mark.filterwarnings("ignore:Compilation stopped")
def test_metropolis_on_plain_python_with_a_slanted_wall():
    def f(x):
        return -0.5 * np.ma.sum(np.ma.array(x) ** 2) if x[0] < x[1] else -np.inf

    found = cn.evidence(cn.metropolis(f, [0, 1], 500, 1500, seed=1))
    assert abs(found.value - math.log(math.pi)) < 5 * found.error < 0.2


@pytest.mark.parametrize(
    ("prior", "constraint"),
    [
        ("vector[3]:z ~ dnorm(0.5, 2)", "ordered,lower=-1"),
        ("vector[3]:z ~ dnorm(c(0, 1, 0), 2)", "ordered"),
        ("vector[2]:z ~ dnorm(m, 1)\nm ~ dnorm(0, 1)", "lower=0"),
        ("vector[3]:z ~ flat()", "lower=-1,upper=3"),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                ("vector[4]:z ~ dnorm(0, 1)", "sum_to_zero"),
                ("vector[2]:z ~ dunif(0, m)\nm ~ dgamma(5, 1)", ""),
                ("corr_matrix[3]:z ~ dlkjcorr(2)", ""),
                ("cholesky_factor_corr[3]:z ~ lkj_corr_cholesky(2)", ""),
                ("cov_matrix[2]:z ~ wishart(5, diag(c(1, 2)))", ""),
                ("vector[3]:z ~ icar(1.5, w)", ""),
                ("vector[2]:z ~ dmvnorm(c(0, 1), diag(c(1, 2)))", "lower=0"),
                ("z ~ custom(-z^2)", ""),
            ]
        ),
    ],
)
def test_a_prior_that_the_data_never_see_integrates_to_one(prior, constraint):
    data = DATA | {"w": np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]])}
    lines = f"y ~ dnorm(a, 1)\na ~ dnorm(0, 2)\n{prior}"
    check(lines, marginal(np.eye(60) + 4), data=data, constraints={"z": constraint})


def test_bayes_factors():
    level = cn.nuts(cn.Model("y ~ dnorm(a, 1)\na ~ dnorm(0, 2)", DATA), seed=1)
    line = cn.Model("y ~ dnorm(a + b * x, 1)\nc(a, b) ~ dnorm(0, 2)", DATA)
    table = cn.compare(level=level, line=cn.nuts(line, seed=2), method="evidence")
    odds = math.exp(marginal(np.eye(60) + 4 + 4 * np.outer(X, X)) - marginal(np.eye(60) + 4))
    assert table["line", "probability"] == pytest.approx(odds / (1 + odds), rel=1e-4)
    assert table["bayes_factor"][1] == pytest.approx(min(odds, 1 / odds), rel=1e-4)

    other = cn.nuts(line.maker(DATA | {"y": Y + 1}), seed=1)
    with pytest.raises(ValueError, match="fit different observations"):
        cn.compare(level, other, method="evidence")
    flat = cn.nuts(cn.Model("y ~ dnorm(a, 1)\na ~ flat()", DATA), seed=1)
    with pytest.raises(ValueError, match=r"Cannot compare flat by its evidence[\s\S]*a has a flat prior"):
        cn.compare(level=level, flat=flat, method="evidence")


@pytest.mark.filterwarnings("ignore::cobnut.SamplingWarning")
def test_draws_that_cannot_support_it():
    fit = cn.nuts(lambda x: -0.5 * x @ x, np.zeros(2), seed=1)
    apart = fit.replace(draws=fit.draws + 9 * np.arange(4)[:, None])
    with pytest.raises(ValueError, match="chains disagree"):
        cn.evidence(apart)
    with pytest.warns(ScoreWarning, match="divergent"):
        cn.evidence(fit.replace(stats=fit.stats | {"divergent": np.ones((1000, 4), bool)}))
    with pytest.raises(ValueError, match="loaded or copied without it"):
        cn.evidence(fit.replace(target=None))
    with pytest.raises(ValueError, match="at least 200 draws"):
        cn.evidence(fit.discard(990))
    with pytest.raises(TypeError, match="draws of a sampler"):
        cn.evidence(cn.quap(fit.target))
    with pytest.raises(ValueError, match="too far from a normal"):
        cn.evidence(cn.nuts(lambda x: np.sum(0.3 * x - np.exp(x)), np.zeros(300), n_samples=300, seed=1))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::cobnut.SamplingWarning", "ignore::cobnut.workflow.scores.ScoreWarning")
@pytest.mark.parametrize("method", [cn.nuts, cn.metropolis])
def test_the_error_is_the_real_spread(method):
    """Over 100 seeds the ratio has an sd of 7%, so it leaves these limits once in a million runs."""
    target = cn.compile(lambda x: np.sum(x - np.exp(x)), np.zeros(5))
    values, errors = np.transpose([cn.evidence(method(target, seed=seed))[:2] for seed in range(100)])
    assert 1 / 1.5 < np.sqrt(np.mean(values**2) / np.mean(errors**2)) < 1.5


def test_an_angle_counts_one_turn():
    def f(x):
        return 0.7 * np.cos(x[0]) - x[1] ** 2 if 0 < x[0] < 2 * np.pi else -np.inf

    found = cn.evidence(cn.nuts(f, [1.0, 0.0], seed=1))
    assert abs(found.value - math.log(2 * math.pi**1.5 * special.i0(0.7))) < 5 * found.error < 0.1
    check("y ~ dnorm(a, 1)\na ~ dnorm(0, 2)\nz ~ von_mises(1, 0.5)", marginal(np.eye(60) + 4))


def test_several_modes_and_swapped_labels_are_warned_of():
    with pytest.warns(ScoreWarning, match="has 2 modes"):
        found = cn.evidence(
            cn.nuts(lambda x: np.logaddexp(-((x[0] - 4) ** 2), -((x[0] + 3) ** 2)), [4.0], seed=1)
        )
    assert abs(found.value - math.log(2 * math.pi**0.5)) < 5 * found.error
    y = np.repeat([-3, 3], 30) + X
    with pytest.warns(ScoreWarning, match="one labelling"):
        cn.evidence(
            cn.nuts(
                lambda m: np.sum(np.logaddexp(-((y - m[0]) ** 2), -((y - m[1]) ** 2))) - m @ m,
                [-3, 3],
                seed=1,
            )
        )
