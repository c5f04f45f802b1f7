"""Parallel tempering against integrals that are known.

An evidence must be within 4.5 of its own errors: a false alarm in about 1 of 3,000 runs of this file.
"""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import integrate, special, stats

import cobnut as cn
from cobnut.inference.tempering import reference
from cobnut.inference.tempering.reference import Reference

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 3)) + 2
Y = X @ [1.0, -2, 0.5] + RNG.normal(size=30)
MARGINAL = stats.multivariate_normal(np.zeros(30), 9 * X @ X.T + np.eye(30)).logpdf(Y)
TAU = 2 * np.pi


def agrees(fit, truth):
    assert fit.diagnose().ok and fit.log_evidence_error < 0.06
    return abs(fit.log_evidence - truth) < 4.5 * fit.log_evidence_error


def likelihood(b):
    return stats.norm.logpdf(Y, X @ b).sum()


def prior(b):
    return stats.norm.logpdf(b, 0, 3).sum()


def eggbox(x):
    return (2 + np.cos(x[0] / 2) * np.cos(x[1] / 2)) ** 5


WAYS = {
    "function": lambda **k: cn.tempering(lambda b: likelihood(b) + prior(b), np.zeros(3), **k),
    "log_prior": lambda **k: cn.tempering(likelihood, np.zeros(3), log_prior=prior, **k),
    "transform": lambda **k: cn.tempering(
        likelihood, 3, prior_transform=lambda u: stats.norm.ppf(u, 0, 3), **k
    ),
    "model": lambda **k: cn.tempering(
        cn.Model("y ~ dnorm(X * b, 1); vector[3]:b ~ dnorm(0, 3)", {"y": Y, "X": X}), **k
    ),
}


@pytest.mark.parametrize("within", ["nuts", "metropolis"])
@pytest.mark.parametrize("way", WAYS)
def test_a_conjugate_regression_in_every_form(way, within):
    fit = WAYS[way](seed=1, within=within)
    covariance = np.linalg.inv(X.T @ X + np.eye(3) / 9)
    assert agrees(fit, MARGINAL) and cn.evidence(fit).value == fit.log_evidence
    assert np.all(abs(fit.flat.mean(axis=0) - covariance @ X.T @ Y) < 4.5 * fit.convergence.mcse_mean)
    assert np.allclose(fit.convergence.sd, np.sqrt(np.diag(covariance)), rtol=0.1)


def test_the_eggbox_with_an_even_ladder():
    fit = cn.tempering(eggbox, [12, 12], lower=0, upper=10 * np.pi, seed=1)
    assert agrees(fit, 235.856 + 2 * np.log(10 * np.pi)) and "log evidence" in str(fit)
    assert np.nanmax(fit.swap_rate) - np.nanmin(fit.swap_rate) < 0.25 and fit.round_trips.min() > 100
    # Along one axis the peaks at the two edges are halves.
    shares = np.bincount(np.round(fit.flat[:, 0] / TAU).astype(int)) / len(fit.flat)
    assert np.allclose(shares, [0.1, 0.2, 0.2, 0.2, 0.2, 0.1], atol=0.06)


def test_a_wrong_reference_is_caught(monkeypatch):
    monkeypatch.setattr(reference, "_HALF_LOG_2PI", 0.8)
    assert not agrees(WAYS["function"](seed=1), MARGINAL)


def test_unbounded_modes_of_unlike_widths():
    def f(x):
        return np.logaddexp(
            stats.norm.logpdf(x, 20, 0.3).sum(), np.log(3) + stats.norm.logpdf(x, -15, 2).sum()
        )

    fit = cn.tempering(f, [20.0, 20.0], seed=1)
    assert agrees(fit, np.log(4)) and abs(np.mean(fit.flat[:, 0] > 0) - 0.25) < 0.07


def test_every_labelling_of_a_mixture_counts():
    def f(mu):
        return np.logaddexp(
            stats.norm.logpdf(mu, [-5, 5], 0.2).sum(), stats.norm.logpdf(mu, [5, -5], 0.2).sum()
        )

    assert agrees(cn.tempering(f, [-5, 5], seed=1), np.log(2))


def test_a_prior_that_is_not_normalised_and_a_likelihood_with_a_wall():
    def flat(p):
        return 0.0 if 0 < p[0] < 5 and 0 < p[1] < 5 else -np.inf

    def f(p):
        return -3 * p[0] if p[0] + p[1] < 1 else -np.inf

    truth = np.log(integrate.quad(lambda a: np.exp(-3 * a) * (1 - a), 0, 1)[0])
    assert agrees(cn.tempering(f, [0.1, 0.1], log_prior=flat, seed=1), truth)


def test_an_improper_prior_is_not_made_a_station():
    fit = cn.tempering(lambda p: -p @ p / 2, [1, 1], log_prior=lambda p: -abs(p[0]) * 0.0, seed=1)
    assert agrees(fit, np.log(TAU))


def test_angles_and_other_constraints():
    def f(p):
        return 3 * np.cos(p["phi"]) + 2 * np.log(p["w"][0]) - p["s"]

    start = {
        "phi": cn.periodic(1),
        "free": cn.periodic(0, 0, 24),
        "w": cn.simplex([0.2, 0.3, 0.5]),
        "s": cn.positive(1),
    }
    assert agrees(cn.tempering(f, start, seed=1), np.log(TAU * special.i0(3) * 24 / 12))


def test_whole_numbers():
    def f(p):
        return stats.poisson.logpmf(p["n"], 30) + np.log(p["k"]) - (p["x"] - p["k"]) ** 2 / 2

    fit = cn.tempering(f, {"n": cn.integer(5, 0), "k": cn.integer(1, 1, 4), "x": 0.0}, seed=1)
    assert agrees(fit, np.log(10 * np.sqrt(TAU))) and fit.options["within"] == "metropolis"
    assert abs(fit["k"].mean() - 3) < 0.12


def test_a_hierarchy_and_a_prior_that_the_data_cut():
    y, error = np.array([9, -4, 14, 2, 21.0]), np.array([8, 12, 9, 15, 11.0])
    model = cn.Model(
        "y ~ dnorm(a[g], e); a[g] ~ dnorm(0, tau); tau ~ dexp(0.2)", {"y": y, "e": error, "g": range(1, 6)}
    )
    truth = integrate.quad(
        lambda t: stats.expon.pdf(t, 0, 5) * stats.norm.pdf(y, 0, np.hypot(t, error)).prod() * 1e9, 0, 200
    )[0]
    assert agrees(cn.tempering(model, seed=1), np.log(truth / 1e9))
    model = cn.Model("y ~ dunif(0, top); top ~ dunif(0, 10)", {"y": [1.0, 5.0]})
    assert agrees(cn.tempering(model, seed=1), np.log((1 / 5 - 1 / 10) / 10))


def test_a_function_that_cannot_be_compiled():
    def f(p):
        return float(stats.norm.logpdf(float(str(p[0]))))

    with pytest.warns(RuntimeWarning, match="plain Python"), warnings.catch_warnings():
        warnings.simplefilter("ignore", cn.SamplingWarning)
        fit = cn.tempering(f, [0.1], n_warmup=100, n_samples=100, n_chains=2, n_temperatures=3, seed=1)
    assert abs(fit.log_evidence) < 0.5 and fit.options["within"] == "metropolis"


def test_a_transform_gives_the_users_own_parameters():
    def transform(u):
        u[0], u[1] = TAU * u[0] - 1, 10 ** (2 * u[1] - 1)
        return u

    def f(p, kappa):
        return kappa * np.cos(p[0]) - p[1], 2 * p[1]

    names = ["phi", "rate"]
    fit = cn.tempering(f, prior_transform=transform, names=names, data=2.0, seed=1)
    assert agrees(fit, np.log(special.i0(2) * (special.exp1(0.1) - special.exp1(10)) / np.log(100)))
    assert fit.names == names and np.allclose(fit.periodic["phi"], (-1, TAU - 1))
    assert np.allclose(fit.derived, 2 * fit["rate"])
    assert np.allclose(np.ravel(fit.apply(lambda p: p[1] ** 2)), fit.flat[:, 1] ** 2)
    held = cn.tempering(f, 2, prior_transform=transform, names=names, data=2.0, fixed={"rate": 3}, seed=1)
    assert agrees(held, np.log(special.i0(2)) - 3) and np.all(held["rate"] == 3) and held.fixed == {"rate": 3}


def spike_and_slab(x):
    return np.logaddexp(stats.norm.logpdf(x, 0, 1).sum(), np.log(100) + stats.norm.logpdf(x, 0, 1e-3).sum())


@pytest.mark.parametrize(
    "options",
    [
        {"f": spike_and_slab, "theta0": np.zeros(8), "n_warmup": 1000},
        {"f": lambda x: -1e6 * x @ x, "theta0": np.zeros(8), "n_warmup": 500, "n_temperatures": 3},
    ],
)
def test_a_gap_that_cannot_be_closed_fails_the_check(options):
    with pytest.warns(cn.SamplingWarning):
        fit = cn.tempering(**options, lower=-5, upper=5, n_samples=100, seed=1)
    assert "ladder" in [finding.kind for finding in fit.diagnose().findings]


@pytest.mark.parametrize("within", ["nuts", "metropolis"])
def test_the_draws_repeat_for_any_threads_executor_or_checkpoint(within, tmp_path):
    target, options = cn.compile(eggbox, [12, 12], lower=0, upper=31), {"within": within, "seed": 2}
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(2) as executor:
        whole = cn.tempering(target, n_samples=90, n_threads=1, **options)
        first = cn.tempering(target, n_samples=40, n_threads=2, checkpoint=tmp_path / "run", **options)
        others = [first.extend(50), cn.tempering(target, n_samples=90, executor=executor, **options)]
        others.append(cn.tempering(target, n_samples=90, checkpoint=tmp_path / "run", **options))
    whole.save(tmp_path / "fit.nc")
    for other in (*others, cn.load(tmp_path / "run"), cn.load(tmp_path / "fit.nc")):
        assert np.array_equal(other.draws, whole.draws)
        assert (other.log_evidence, other.log_evidence_error) == (
            whole.log_evidence,
            whole.log_evidence_error,
        )


def test_the_functions_own_error_is_raised():
    def f(p):
        if p[0] > 0.9:
            raise KeyError("too far")
        return -p[0]

    with pytest.raises(KeyError, match="too far"):
        cn.tempering(f, [0.1], lower=0, upper=1, seed=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"theta0": 2, "prior_transform": np.sqrt, "log_prior": np.sum}, "not both"),
        ({"theta0": 2, "prior_transform": np.sqrt, "lower": 0}, "sets the ranges"),
        ({"prior_transform": np.sqrt}, "number of parameters"),
        ({"theta0": 2.5, "prior_transform": np.sqrt}, "number of parameters"),
        ({"theta0": 2, "prior_transform": lambda u: u[:1]}, "must return 2 numbers"),
        ({"theta0": 2, "prior_transform": lambda u: u * np.nan}, "each of 2,000 draws"),
        ({"theta0": 2, "prior_transform": np.cumsum, "fixed": {0: 0.5}}, "ties to other"),
        ({"theta0": [1, 1], "within": "gibbs"}, "within must be"),
        ({"theta0": [1, 1], "n_temperatures": 1}, "n_temperatures"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        cn.tempering(lambda p: -np.sum(p * p), **options)


def test_the_references_draws_follow_its_density():
    """A false alarm in 1 of 2,000 runs."""
    start = {
        "a": 0.0,
        "b": cn.bounded(0, -1, 3),
        "c": cn.periodic(0, 0, 5),
        "d": cn.integer(2, 2, 4),
        "e": cn.integer(0),
    }
    density = cn.compile(lambda p: p["a"] * 0.0, start).density()
    one = Reference.of(density, np.full(5, 2.0), np.full(5, 1.5))
    words, xs, out = np.arange(1, 5) * 0x1234567890ABCD, np.empty((1500, 5)), np.empty(6)
    for x in xs:
        one.draw(words, x)
    laws = [
        stats.norm(2, 1.5),
        stats.logistic(),
        stats.uniform(0, 5),
        stats.randint(2, 5),
        stats.dlaplace(1 / 1.5, 2),
    ]
    for column, law in zip(xs.T[:3], laws, strict=False):
        assert stats.kstest(column, law.cdf).pvalue > 1e-4
    for column, law in zip(xs.T[3:], laws[3:], strict=True):
        assert stats.binomtest(int(np.sum(column == 2)), len(xs), law.pmf(2)).pvalue > 1e-4
    one.evaluate(x := xs[0], out)
    logs = [(law.logpmf if k > 2 else law.logpdf)(x[k]) for k, law in enumerate(laws)]
    assert out[0] == pytest.approx(sum(logs)) and np.allclose(
        out[1:4], [(2 - x[0]) / 2.25, -np.tanh(x[1] / 2), 0]
    )


@pytest.mark.slow
@pytest.mark.parametrize(("dim", "truth"), [(2, -1.746), (10, -14.590), (30, -60.128)])
def test_two_shells(dim, truth):
    centre = 3.5 * np.eye(dim)[0]

    def f(x):
        return np.logaddexp(*(stats.norm.logpdf(np.linalg.norm(x - c), 2, 0.1) for c in (centre, -centre)))

    fit = cn.tempering(f, dim, prior_transform=lambda u: 12 * u - 6, seed=1)
    assert agrees(fit, truth) and abs(np.mean(fit.flat[:, 0] > 0) - 0.5) < 0.08
