"""Simulation-based calibration of every sampler on every model, with broken controls that it must catch.

A sound case fails by chance once in 10,000 times, so the whole file does less than once in 200.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from transitions import fresh_advance, never_looking_back

import cobnut as cn
from cobnut.inference.nuts import chain, halving, tree
from cobnut.inference.nuts.adaptation import fisher, step_size
from cobnut.inference.nuts.adaptation.stages import Stage
from cobnut.inference.runner.run import Run
from cobnut.model.density import effects
from cobnut.target import transforms

FALSE_ALARM_RATE = 1e-4
N_SIMULATIONS = 300

_rng = np.random.default_rng(0)
_x = _rng.normal(size=24)
DATA = {
    "x": _x,
    "z": 0.9 * _x + 0.3 * _rng.normal(size=24),
    # Groups from one row to twelve, so that one fit has effects that are nearly centred and nearly not.
    "g": np.repeat(np.arange(5), [1, 2, 3, 6, 12]),
    "y": np.arange(24.0) % 2,
    "level": np.arange(24) % 4 + 1,
    "rating": np.arange(24) % 4 + 1,
    "share": np.linspace(0.1, 0.9, 24),
}


class Case(NamedTuple):
    lines: str
    # The control fits the lines with the first of these replaced by the second.
    mistake: tuple[str, str]

    def model(self):
        return cn.Model(self.lines, DATA)

    def mistaken_model(self):
        assert self.lines.count(self.mistake[0]) == 1
        return cn.Model(self.lines.replace(*self.mistake), DATA)


MODELS = {
    "collinear regression": Case(
        "y ~ dnorm(a + b * x + c * z, sigma); c(a, b, c) ~ dnorm(0, 1); sigma ~ dlnorm(0, 0.5)",
        ("dnorm(0, 1)", "dnorm(0, 0.5)"),
    ),
    "logistic": Case(
        "y ~ dbern(p); logit(p) <- a + b * x + c * z; c(a, b, c) ~ dnorm(0, 1)", ("logit", "probit")
    ),
    "negative binomial": Case(
        "y ~ dgampois(exp(a + b * x), phi); a ~ dnorm(1, 0.5); b ~ dnorm(0, 0.5); phi ~ dgamma(4, 2)",
        ("dgampois(exp(a + b * x), phi)", "dpois(exp(a + b * x))"),
    ),
    "varying intercepts": Case(
        "y ~ dnorm(a[g], 1); a[g] ~ dnorm(mu, tau); mu ~ dnorm(0, 1); tau ~ dexp(1)",
        ("tau ~ dexp(1)", "tau ~ dgamma(2, 1)"),
    ),
    "correlated slopes": Case(
        """y ~ dnorm(a[g] + b[g] * x, 1); c(a, b)[g] ~ multi_normal(c(ma, mb), Rho, tau)
        c(ma, mb) ~ dnorm(0, 1); Rho ~ lkj_corr(2); tau ~ dexp(1)""",
        ("lkj_corr(2)", "lkj_corr(12)"),
    ),
    "ordered with a simplex": Case(
        """rating ~ dordlogit(b * sum(steps[1:level]), cuts); simplex[4]:steps ~ ddirichlet(2)
        ordered[3]:cuts ~ dnorm(0, 1.5); b ~ dnorm(0, 2)""",
        ("ddirichlet(2)", "ddirichlet(0.7)"),
    ),
    "bounded": Case(
        "share ~ dbeta2(low + (high - low) * (x > 0), k); low ~ dunif(0.2, 0.6); high ~ dunif(low, 0.8)\n"
        "k ~ dunif(5, 15)",
        ("k ~ dunif(5, 15)", "k ~ dgamma(40, 5)"),
    ),
}
MULTILEVEL = ("varying intercepts", "correlated slopes")


class Sampler(NamedTuple):
    options: dict
    # Warm-up chooses the metric, so a test of one kind fixes how many directions it keeps.
    n_directions: int | None = None
    # What `metric_rank` must then be, given the dimension.
    rank: Callable[[int], int] | None = None


SAMPLERS = {
    "automatic metric": Sampler({}),
    "diagonal metric": Sampler({}, 0, lambda dim: 0),
    "low-rank metric": Sampler({}, 1, lambda dim: 1),
    "dense metric": Sampler({}, 1000, lambda dim: dim),
    "stan warm-up": Sampler({"adaptation": "stan"}, None, lambda dim: 0),
    "metropolis": Sampler({"method": "metropolis", "n_warmup": 1000, "n_samples": 3000}),
}


def calibrate(monkeypatch, case, sampler, mistaken=False, n_simulations=N_SIMULATIONS):
    options, n_directions, rank = sampler
    if n_directions is not None:
        monkeypatch.setattr(
            fisher, "_worth_keeping", lambda variances, _: np.argsort(-abs(np.log(variances)))[:n_directions]
        )
    model = case.mistaken_model() if mistaken else case.model()
    options = options | {"n_chains": 1, "n_threads": 1}  # other processes would not see what is patched
    result = cn.calibrate(model, n_simulations, simulator=case.model(), seed=1, **options)
    print(result, f"p = {result.p_value:.2g}", sep="\n")
    assert not result.failures
    if rank is not None:
        assert {int(fit.metric_rank[0]) for fit in result.fits} == {rank(model.target.dim)}
    return result


def is_caught(result):
    return result.p_value < FALSE_ALARM_RATE


@pytest.mark.parametrize("mistaken", [False, True])
def test_nuts_passes_and_a_wrong_prior_does_not(monkeypatch, mistaken):
    case = MODELS["collinear regression"]
    assert is_caught(calibrate(monkeypatch, case, SAMPLERS["dense metric"], mistaken, 100)) == mistaken


@pytest.mark.slow
@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("name", MODELS)
def test_the_true_values_have_uniform_ranks(monkeypatch, name, sampler):
    measured, complete = [], Run.complete

    def complete_and_record(run):
        fit = complete(run)
        if effect := run.sampler.density.coordinates.effects.get("a"):
            measured.append(effect.information.reshape(5, -1)[:, 0].copy())
        return fit

    monkeypatch.setattr(Run, "complete", complete_and_record)
    assert not is_caught(calibrate(monkeypatch, MODELS[name], SAMPLERS[sampler]))
    if name in MULTILEVEL:
        # Each effect is centred as far as its data inform it, which for an intercept is one for each row.
        expected = np.tile(np.bincount(DATA["g"]), (N_SIMULATIONS, 1))
        np.testing.assert_allclose(measured, expected, rtol=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "sampler"), list(zip(MODELS, [*SAMPLERS, "metropolis"], strict=True)))
def test_a_wrong_prior_or_likelihood_is_caught(monkeypatch, name, sampler):
    assert is_caught(calibrate(monkeypatch, MODELS[name], SAMPLERS[sampler], mistaken=True))


@pytest.mark.slow
@pytest.mark.parametrize("corrected", [True, False])
def test_a_lopsided_proposal_needs_its_hastings_correction(monkeypatch, corrected):
    uncorrected = cn.proposals.custom(lambda current, rng: current * rng.lognormal(0, 0.8), None)
    proposals = {"phi": cn.proposals.lognormal(0.8) if corrected else uncorrected}
    sampler = Sampler({"method": "metropolis", "n_warmup": 500, "n_samples": 2000, "proposals": proposals})
    assert is_caught(calibrate(monkeypatch, MODELS["negative binomial"], sampler)) != corrected


@pytest.mark.slow
@pytest.mark.parametrize("broken", [False, True])
def test_halved_steps_need_their_way_back(monkeypatch, broken):
    """The step is made just too long, where the number of halvings changes most often from leaf to leaf."""

    def settle_too_long(steps, settle=step_size.settle):
        settle(steps)
        steps[step_size.STEP] *= 1.7

    monkeypatch.setattr(step_size, "settle", settle_too_long)
    monkeypatch.setattr(tree, "next_leaf", never_looking_back if broken else halving.next_leaf)
    monkeypatch.setattr(chain, "advance", fresh_advance())
    assert (
        is_caught(
            calibrate(monkeypatch, MODELS["negative binomial"], SAMPLERS["automatic metric"], False, 3000)
        )
        == broken
    )


# A model, and what to replace in cobnut to break it.
SABOTAGE = {
    "momenta too hot": ("logistic", chain, "Stage", lambda length: Stage(length, temperature=2.0)),
    "no Jacobian for a scale": ("negative binomial", transforms, "above", lambda x, _: (np.exp(x), 0.0)),
    "no Jacobian for non-centring": ("varying intercepts", effects.Effect, "_log_shrinkage", lambda *_: 0.0),
}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "owner", "attribute", "broken"), SABOTAGE.values(), ids=SABOTAGE)
def test_a_broken_sampler_is_caught(monkeypatch, name, owner, attribute, broken):
    monkeypatch.setattr(owner, attribute, broken)
    assert is_caught(calibrate(monkeypatch, MODELS[name], SAMPLERS["automatic metric"]))
