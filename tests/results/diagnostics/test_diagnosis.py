import pickle

import numpy as np
import pytest
from posteriors import correlated, unconverged

import cobnut as cn
from cobnut.target.variables import Variable, Variables

pytestmark = unconverged


def fit_of(draws, names=None, **stats):
    names = names or [f"x{k}" for k in range(draws.shape[2])]
    stats = {"lp": -0.5 * np.sum(draws**2, axis=2)} | stats
    return cn.Fit(draws=draws, variables=Variables(map(Variable, names)), method="nuts", seed=0, stats=stats)


def findings(fit):
    return {finding.kind: finding for finding in fit.diagnose().findings}


def noise(dim):
    return np.random.default_rng(0).normal(size=(1000, 4, dim))


def test_a_healthy_fit_has_no_findings():
    diagnosis = cn.nuts(correlated(), seed=1).diagnose()
    assert diagnosis.ok
    assert not diagnosis.findings


def test_a_healthy_fit_with_thousands_of_parameters_is_quiet():
    """benchmarks/false_alarms.py measures how often this fails by chance."""
    assert cn.nuts(lambda x: -0.5 * x @ x, np.ones(2000), seed=1).diagnose().ok


def test_divergences_in_a_funnel_are_traced_to_its_scale():
    def log_post(p, y, sigma):
        effects = -0.5 * np.sum(((p["theta"] - p["mu"]) / p["tau"]) ** 2) - 8 * np.log(p["tau"])
        return effects - 0.5 * np.sum(((y - p["theta"]) / sigma) ** 2) - (p["mu"] ** 2 + p["tau"] ** 2) / 50

    theta0 = {"mu": 0.0, "tau": cn.positive(1.0), "theta": np.linspace(-1, 1, 8)}
    with pytest.warns(cn.SamplingWarning, match="gather where tau is small"):
        data = np.linspace(-5, 20, 8), 12.0
        fit = cn.nuts(
            log_post, theta0, n_samples=4000, args=data, seed=1, reparametrise=False, adaptation="stan"
        )
    assert "non-centred" in findings(fit)["divergences"].advice


def test_divergences_at_random_are_traced_to_nothing():
    """False alarms: 1 in 100."""
    divergent = np.random.default_rng(1).random((1000, 4)) < 0.01
    assert findings(fit_of(noise(30), divergent=divergent))["divergences"].parameters == ()


@pytest.mark.parametrize(
    ("weights", "wording"),
    [
        ([1.0, 1, 0], "a and b are identified only as a sum, a + b."),
        ([1.0, 0, -1], "a and c are identified only as a difference, a - c."),
        ([1.0, 1, 1], "a, b, c are identified only as a sum, a + b + c."),
    ],
)
def test_a_ridge_is_named(weights, wording):
    def log_post(x, weights):
        return -50 * (x @ weights - 3) ** 2 - x @ x / 200

    fit = cn.nuts(log_post, np.zeros(3), data=np.array(weights), names=["a", "b", "c"], seed=1)
    assert findings(fit)["ridge"].summary == wording


def test_the_warning_for_an_improper_ridge_names_it():
    with pytest.warns(cn.SamplingWarning, match="a and b are identified only as a sum"):
        fit = cn.nuts(lambda x: -0.5 * (x[0] + x[1]) ** 2, [0, 0], n_samples=200, names=["a", "b"], seed=1)
    assert "proper prior" in findings(fit)["rhat"].advice


def test_constant_and_tied_elements_of_constrained_parameters_are_no_fault():
    theta0 = {"R": cn.correlation(np.eye(2)), "p": cn.simplex([0.5, 0.5])}
    fit = cn.nuts(lambda p: 3 * np.log(1 - p["R"][0, 1] ** 2) + 3 * np.sum(np.log(p["p"])), theta0, seed=1)
    assert not fit.diagnose().findings


def test_chains_in_separate_modes():
    draws = noise(2)
    draws[:, 0, 1] += 10
    finding = findings(fit_of(draws))["rhat"]
    assert finding.parameters == ("x1",)
    assert "separate modes" in finding.advice


def test_slow_mixing_fails_on_ess_and_monte_carlo_error():
    draws = noise(2)
    draws[:, :, 0] = draws[:, :, 0].cumsum(axis=0)
    found = findings(fit_of(draws))
    assert [found[kind].parameters for kind in ("bulk ess", "tail ess", "monte carlo error")] == [("x0",)] * 3
    assert "Run longer" in found["rhat"].advice


def test_a_heavy_tail_is_a_note():
    fit = fit_of(np.random.default_rng(0).standard_cauchy((1000, 4, 1)))
    assert "heavy tail" in findings(fit)["monte carlo error"].advice
    assert fit.diagnose().ok


def test_low_bfmi_names_the_parameter_that_follows_the_energy():
    draws = noise(3)
    for t in range(1, 1000):
        draws[t, :, 2] += 0.95 * draws[t - 1, :, 2]
    assert findings(fit_of(draws, energy=draws[:, :, 2] + 0.1 * draws[:, :, 0]))["energy"].parameters == (
        "x2",
    )
    assert "energy" not in findings(fit_of(draws, energy=draws[:, :, 0]))


def test_saturated_trees():
    fit = cn.nuts(correlated(), seed=1, adapt_mass=False, max_treedepth=3)
    assert "max_treedepth=3" in findings(fit)["tree depth"].summary


def test_one_stuck_chain_is_named():
    draws = noise(2)
    draws[:, 2] = 0.5
    assert "never moved in chain 2" in findings(fit_of(draws))["stuck"].summary


def test_too_few_draws_and_draws_that_are_not_finite():
    assert list(findings(fit_of(noise(1)[:3]))) == ["too short"]
    draws = noise(2)
    draws[5, 0, 1] = np.inf
    assert findings(fit_of(draws))["not finite"].parameters == ("x1",)


def test_names_stay_text():
    diagnosis = fit_of(noise(1).cumsum(axis=0), ["<b>\x1b[2J"]).diagnose()
    assert "\x1b" not in str(diagnosis) + diagnosis.brief()
    assert "&lt;b&gt;" in diagnosis._repr_html_()


def test_discarding_leaves_the_original_and_refreshes_the_diagnostics():
    draws = noise(1)
    draws[:200] += 50
    fit = fit_of(draws)
    assert not fit.diagnose().ok
    assert fit.discard(200).diagnose().ok
    assert (fit.n_samples, fit.discard(200).lp.shape) == (1000, (800, 4))
    with pytest.raises(ValueError, match="from 0 to 999"):
        fit.discard(1000)


def test_a_fit_can_be_pickled():
    fit = cn.nuts(correlated(), seed=1)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).energy, fit.energy)
