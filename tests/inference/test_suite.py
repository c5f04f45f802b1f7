"""Draws of the suite's posteriors against reference draws, or a long run of Stan's sampler.

Each comparison allows five Monte Carlo errors. Over the suite's 1,300 means and standard deviations,
that is a false alarm about one time in a hundred.
"""

import json
import sys

import numpy as np
import pytest
from posteriors import Z_LIMIT, largest_z, unconverged
from shared_files import SHARED, needs_shared, suite_programs

import cobnut as cn
from cobnut.results.diagnostics.convergence import convergence

pytestmark = [needs_shared, unconverged]

QUICK = ["eight_schools", "diamonds", "garch", "ar_k", "gauss_mix", "hmm", "gp_poisson"]
SLOW = [pytest.param(name, marks=pytest.mark.slow) for name in ("lotka_volterra", "one_compartment")]


def sample(name, **options):
    programs = suite_programs()
    return cn.nuts(getattr(programs, name), programs.start(name), data=programs.load(name), seed=1, **options)


@pytest.mark.parametrize("adaptation", ["auto", pytest.param("stan", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", QUICK + SLOW)
def test_draws_match_the_reference(name, adaptation):
    reference = json.loads((SHARED / "suite" / "reference.json").read_text())[name]
    fit = sample(name, n_samples=2000, adaptation=adaptation)
    assert fit.convergence.rhat.max() < 1.05
    assert largest_z(fit.draws, reference["mean"], np.array(reference["sd"]), reference["draws"]) < Z_LIMIT


@pytest.mark.slow
@pytest.mark.parametrize("name", ["seed_linear", "seed_logistic", "logistic_10k", "radon", "irt_2pl"])
def test_draws_match_a_peers(name, monkeypatch):
    stanli = pytest.importorskip("stanli")
    pytest.importorskip("bridgestan")
    suite_programs()
    monkeypatch.syspath_prepend(SHARED / "suite")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    import peers

    path, data = peers.stan_inputs(name)
    constrained = stanli.Model(stan_file=str(path), data=data).sample(seed=1, samples=3000, refresh=0).draws()
    model = stanli.bridgestan_model(stan_file=path, data=data)
    size = model.param_num()
    theirs = convergence(
        np.apply_along_axis(lambda row: model.param_unconstrain(row[:size].copy()), 2, constrained).swapaxes(
            0, 1
        )
    )
    ours = sample(name, n_samples=3000).convergence
    assert ours.rhat.max() < 1.05
    assert np.max(np.abs(ours.mean - theirs.mean) / np.hypot(ours.mcse_mean, theirs.mcse_mean)) < Z_LIMIT
    assert np.max(np.abs(ours.sd - theirs.sd) / np.hypot(ours.mcse_sd, theirs.mcse_sd)) < Z_LIMIT
