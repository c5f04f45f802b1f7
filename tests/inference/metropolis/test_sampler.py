"""`cn.metropolis`. Each comparison of moments gives a false alarm about once in 100,000."""

import math
import re
from functools import cache

import numpy as np
import pytest
from posteriors import COVARIANCE, MEAN, Z_LIMIT, correlated, gaussian, largest_z, unconverged
from scipy import stats
from shared_files import needs_shared, suite_programs

import cobnut as cn
from cobnut.inference.metropolis import chain, kernel

proposals = cn.proposals


@cache
def gamma():
    return cn.compile(lambda x: 2 * np.log(x[0]) - x[0], [1.0], names=["x"])


@cache
def poisson():
    return cn.compile(lambda p: p["k"] * math.log(3) - math.lgamma(p["k"] + 1), {"k": cn.integer(2, 0)})


def drift(current, rng):
    return current + rng.normal(0.8, 1.5)


def drift_density(proposed, current):
    return -0.5 * ((proposed - current - 0.8) / 1.5) ** 2


# Both targets have mean 3 and variance 3.
SYMMETRIC = {
    "normal": (gamma, proposals.normal(3)),
    "block": (gamma, proposals.block([[9.0]])),
    "custom, symmetric": (gamma, proposals.custom(lambda x, rng: x + rng.uniform(-4, 4), None)),
    "tuned": (gamma, None),
    "integer": (poisson, proposals.integer(3)),
    "integer, tuned": (poisson, None),
}
ASYMMETRIC = {
    "lognormal": (gamma, proposals.lognormal(1)),
    "independent": (gamma, proposals.independent(cn.dist.exponential(0.3))),
    "independent, scipy": (gamma, proposals.independent(stats.gamma(1.5, scale=2))),
    "independent, discrete": (poisson, proposals.independent(stats.geom(0.25, loc=-1))),
    "custom": (gamma, proposals.custom(drift, drift_density)),
}


@pytest.mark.parametrize("case", SYMMETRIC | ASYMMETRIC)
def test_each_proposal_gives_the_targets_distribution(case):
    target, proposal = (SYMMETRIC | ASYMMETRIC)[case]
    n_samples = 4000 if "custom" in case else 100_000
    fit = cn.metropolis(target(), n_samples=n_samples, n_chains=2, n_warmup=500, proposals=proposal, seed=1)
    assert largest_z(fit.draws, 3, math.sqrt(3)) < Z_LIMIT
    exact, edges = stats.gamma(3) if target is gamma else stats.poisson(3), np.array([1, 2, 4, 6])
    shares = exact.cdf(edges)
    assert largest_z(1.0 * (fit.draws <= edges), shares, np.sqrt(shares * (1 - shares))) < Z_LIMIT


@unconverged
@pytest.mark.parametrize("case", ASYMMETRIC)
def test_the_same_check_fails_without_the_hastings_correction(case, monkeypatch):
    propose = kernel._Proposer.propose
    monkeypatch.setattr(kernel._Proposer, "propose", lambda *args: (propose(*args)[0], 0.0, 0.0))
    monkeypatch.setattr(chain, "sweep", chain.sweep.python)
    monkeypatch.setattr(chain, "_proposal_densities_at", lambda start, plan: np.zeros(1))
    target, proposal = ASYMMETRIC[case]
    fit = cn.metropolis(target(), n_samples=4000, n_chains=2, n_warmup=100, proposals=proposal, seed=1)
    assert largest_z(fit.draws, 3, math.sqrt(3)) > Z_LIMIT


SD = np.sqrt(COVARIANCE.diagonal())


@pytest.mark.parametrize(
    "given",
    [
        proposals.block(2 * COVARIANCE),
        [proposals.block(2 * COVARIANCE[:2, :2]), None],
        {("theta[2]", "theta[0]"): proposals.block(np.diag([1e-4, 1]))},
        {"theta": [proposals.normal(1), proposals.normal(10), proposals.normal(0.02)]},
    ],
    ids=["whole", "list", "tuple", "vector"],
)
def test_blocks_lists_and_dicts_of_proposals(given):
    fit = cn.metropolis(correlated(), n_samples=30_000, proposals=given, seed=2)
    assert largest_z(fit.draws, MEAN, SD) < Z_LIMIT


def test_a_given_step_is_not_tuned():
    """A walk of sd s on a standard normal accepts (2 / π) atan(2 / s) of its proposals."""
    fit = cn.metropolis(gaussian(np.eye(2)), n_samples=50_000, proposals=[proposals.normal(8), None], seed=3)
    assert fit.accept_rate.shape == (2, 4)
    assert fit.accept_rate[0].mean() == pytest.approx(2 / math.pi * math.atan(2 / 8), abs=0.005)
    assert fit.accept_rate[1].mean() == pytest.approx(0.44, abs=0.06)


def test_self_tuning_copes_with_a_strong_correlation_from_afar():
    covariance = np.array([[20, -0.1205], [-0.1205, 0.000728]])
    fit = cn.metropolis(gaussian(covariance, [-45, 0.6]), seed=4)
    assert fit.convergence.ess_bulk.min() > 2000
    assert largest_z(fit.draws, [-45, 0.6], np.sqrt(covariance.diagonal())) < Z_LIMIT


@pytest.mark.parametrize("given", [None, {"rate": proposals.lognormal(1)}])
def test_constraints_get_their_jacobian_exactly_once(given):
    def log_post(p):
        return 2 * np.log(p["rate"]) - p["rate"] + np.log(p["shares"][1]) + 2 * np.log(p["shares"][2])

    theta0 = {"rate": cn.positive(1.0), "shares": cn.simplex([0.3, 0.3, 0.4])}
    fit = cn.metropolis(log_post, theta0, n_samples=20_000, proposals=given, seed=5)
    shares = stats.dirichlet([1, 2, 3])
    assert largest_z(fit.draws, [3, *shares.mean()], np.sqrt([3, *shares.var()])) < Z_LIMIT
    with pytest.raises(ValueError, match="tied by a constraint"):
        cn.metropolis(log_post, theta0, proposals=proposals.normal(1))


def test_a_change_point_matches_its_enumerated_posterior():
    y = np.random.default_rng(0).normal(np.arange(40) >= 25, 1.0)

    def log_post(p, y):
        return -0.5 * np.sum(y[: p["change"]] ** 2) - 0.5 * np.sum((y[p["change"] :] - 1) ** 2)

    fit = cn.metropolis(log_post, {"change": cn.integer(5, 1, 39)}, n_samples=50_000, data=y, seed=6)
    places = np.arange(1, 40)
    weights = np.exp([log_post({"change": k}, y) for k in places])
    exact = stats.rv_discrete(values=(places, weights / weights.sum()))
    assert largest_z(fit.draws, exact.mean(), exact.std()) < Z_LIMIT


def test_nan_rejects_the_proposal_and_is_counted():
    fit = cn.metropolis(gamma(), proposals=proposals.normal(4), seed=7)
    assert fit.draws.min() > 0
    assert 0.2 < sum(fit.rejections.values()) / fit.lp.size < 0.3


@needs_shared
@unconverged
def test_the_course_notes_acceptance_rates():
    def log_post(theta, data):
        b0, b1, sd = theta
        if sd <= 0:
            return math.nan
        prior = (
            stats.norm.logpdf(b0, 0, 100) + stats.norm.logpdf(b1, 0, 100) + stats.expon.logpdf(sd, scale=100)
        )
        return np.sum(stats.norm.logpdf(data["y"], b0 + b1 * data["x"], sd)) + prior

    given = [proposals.normal(0.5), proposals.normal(0.5), proposals.independent(cn.dist.gamma(shape=2))]
    data = suite_programs().load("seed_linear")
    fit = cn.metropolis(log_post, [5.5, 2, 5], 5000, 200_000, 2, 8, data=data, proposals=given)
    # R's figures have two or three digits, and the rarest is seen some 800 times here: 3.5% of noise.
    errors = fit.accept_rate.mean(axis=1) / [0.116, 0.0020, 0.035] - 1
    assert (np.abs(errors) < [0.03, 0.17, 0.06]).all()


@unconverged
def test_debug_prints_the_figures_of_each_decision(capsys):
    fit = cn.metropolis(gamma(), None, 0, 50, 2, 9, proposals=proposals.lognormal(0.7), debug=20)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 20
    for line, draw in zip(lines, fit["x"][:, 0], strict=False):
        numbers = map(float, re.findall(r"-?\d[\d.]*(?:e[+-]\d+)?", line))
        _, current, density, proposed, new_density, forward, backward, ratio = numbers
        assert forward == pytest.approx(stats.lognorm.logpdf(proposed, 0.7, scale=current), abs=1e-4)
        assert backward == pytest.approx(stats.lognorm.logpdf(current, 0.7, scale=proposed), abs=1e-4)
        assert ratio == pytest.approx(math.exp(new_density - density + backward - forward), rel=1e-3)
        assert draw == pytest.approx(proposed if line.endswith("accepted") else current)


@pytest.mark.parametrize(("sd", "advice"), [(200, "steps smaller"), (0.02, "steps larger")])
def test_the_warning_says_which_way_to_change_a_poor_proposal(sd, advice):
    with pytest.warns(cn.SamplingWarning, match=advice):
        cn.metropolis(gamma(), proposals=proposals.normal(sd), seed=10)


def test_a_component_that_never_moves_is_reported():
    with pytest.warns(cn.SamplingWarning, match=r"theta\[2\] never moved"):
        fit = cn.metropolis(
            correlated(), n_samples=300, proposals=[None, None, proposals.normal(1e9)], seed=11
        )
    assert np.isnan(fit.convergence.ess_bulk).tolist() == [False, False, True]


def test_a_function_that_does_not_compile_runs_as_plain_python():
    def log_post(x):
        return 2 * math.log(float(f"{x[0]:.12f}")) - x[0]

    with pytest.warns(RuntimeWarning, match=r"test_sampler.py, line \d+.*plain Python") as caught:
        fit = cn.metropolis(log_post, [1.0], 300, 4000, 2, 12, proposals=proposals.normal(3))
    assert "\n" not in str(caught[0].message)
    assert largest_z(fit.draws, 3, math.sqrt(3)) < Z_LIMIT


def test_an_error_in_a_custom_proposal_stops_the_run():
    with pytest.raises(ZeroDivisionError):
        cn.metropolis(gamma(), proposals=proposals.custom(lambda x, rng: x / 0, None))


@pytest.mark.parametrize(
    ("target", "given", "message"),
    [
        (correlated, [proposals.normal(1)] * 2, "covers 2 components, but there are 3"),
        (correlated, {"thete": proposals.normal(1)}, "Did you mean 'theta'"),
        (
            correlated,
            {"theta": proposals.normal(1), "theta[1]": proposals.normal(2)},
            r"more than one for theta\[1\]",
        ),
        (correlated, [0.5, 0.5, 0.5], "cn.proposals.normal"),
        (correlated, proposals.lognormal(1), r"theta\[0\] starts at 0"),
        (gamma, proposals.independent(stats.uniform(2, 3)), "x starts at 1"),
        (gamma, proposals.custom(lambda x, rng: [x, x], None), "must return 1 number"),
        (poisson, proposals.normal(1), "whole numbers"),
        (poisson, proposals.custom(lambda k, rng: k + 0.5, None), "1 whole number"),
    ],
)
def test_proposals_that_do_not_fit_are_refused(target, given, message):
    with pytest.raises((TypeError, ValueError), match=message):
        cn.metropolis(target(), proposals=given)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: proposals.normal(0), "sd"),
        (lambda: proposals.integer(0.5), "width"),
        (lambda: proposals.block([[1, 2], [2, 1]]), "positive definite"),
        (lambda: proposals.block([[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: proposals.independent(cn.dist.gamma), "distribution"),
        (lambda: proposals.custom(lambda x: x, None), r"draw\(current, rng\)"),
    ],
)
def test_a_bad_proposal_is_refused_when_it_is_made(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
