"""`cn.calibrate` itself. Each check that a sound method passes has a false alarm rate of 1%."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import cobnut as cn
from cobnut.target.variables import Variable, Variables
from cobnut.workflow.calibration import Calibration

DATA = {
    "y": np.arange(1.0, 9),
    "w": np.ones(8),
    "flag": np.arange(8) % 2,
    "gappy": [1, None, 2, 3, 4, 5, 6, 7],
    "S": np.eye(2),
}


def test_calibration_passes_nuts_and_catches_a_poor_approximation():
    model = cn.Model(
        "y ~ dnorm(mu, sigma)\nmu ~ dnorm(0, 1)\nsigma ~ dlnorm(0, 0.5)", {"Y": [0.1, 0.5, -1, 2]}
    )
    sound = cn.calibrate(model, 100, seed=1, n_chains=1)
    assert sound.ok and sound.ranks.shape == (100, 3) and len(sound.plot(ax=Figure()).axes) == 3
    poor = cn.calibrate(model, 100, method="quap", seed=1)
    assert not poor.ok and poor.table["sigma", "finding"] == "estimates too low"


def test_the_verdicts_false_alarm_rate_and_power():
    """At the stated 1%, more than 12 alarms in 300 has a chance of one in 100,000."""
    rng = np.random.default_rng(0)
    variables = Variables([Variable.numbered("a", (5,))])
    alarms = sum(not Calibration(variables, rng.integers(100, size=(50, 5)), {}, rng).ok for _ in range(300))
    assert alarms <= 12
    narrow = (rng.normal(size=(200, 5, 99)) / 2 < rng.normal(size=(200, 5, 1))).sum(axis=2)
    assert set(Calibration(variables, narrow, {}, rng).table["finding"]) == {"intervals too narrow"}


def test_only_the_log_likelihood_exposes_a_fit_that_ignores_the_data():
    simulator = cn.Model("y ~ dnorm(m, 1); m ~ dnorm(0, 1)", DATA)
    deaf = cn.Model("y ~ dnorm(m, 1000); m ~ dnorm(0, 1)", DATA)
    result = cn.calibrate(deaf, 200, method="quap", simulator=simulator, seed=1)
    assert result.miscalibrated == ["log likelihood"]


def test_a_slow_chain_runs_until_its_ranked_draws_are_independent():
    model = cn.Model("y ~ dnorm(m, 1); m ~ dnorm(0, 1)", DATA)
    options = {"n_chains": 1, "n_samples": 1000, "proposals": cn.proposals.normal(0.2)}
    result = cn.calibrate(model, 20, method="metropolis", seed=1, **options)
    assert min(fit.convergence.ess_bulk[0] for fit in result.fits) >= 198


def test_joint_outcomes_are_all_replaced():
    model = cn.Model("c(y, w) ~ multi_normal(c(m, n), S); c(m, n) ~ dnorm(0, 1)", DATA)
    assert cn.calibrate(model, 40, method="quap", seed=1).ok


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ("log(y) ~ dnorm(m, 1)", "not a whole column"),
        ("y[2:8] ~ dnorm(m * y[1:7], 1)", "not a whole column"),
        ("y | flag == 1 ~ dnorm(m, 1)", "have no line"),
        ("y ~ dnorm(m * gappy, 1); gappy ~ dnorm(0, 1)", "are missing"),
        ("y ~ dbinom(y + w, inv_logit(m))", "its own outcome"),
        ("y ~ censored(dnorm(m, 1), right=flag)", "its flags"),
        ("w ~ dnorm(m, 1); y ~ custom(normal_lpdf(y | m, 1))", "cannot be simulated"),
        ("y ~ dnorm(m + a, 1); a ~ dnorm(mean(y), 1)", "depends on an outcome"),
    ],
)
def test_a_model_whose_draws_cannot_replace_its_data_is_refused(lines, reason):
    with pytest.raises(ValueError, match=reason):
        cn.calibrate(cn.Model(f"{lines}; m ~ dnorm(0, 1)", DATA))


def test_a_simulator_must_have_the_same_parameters():
    model, other = (cn.Model(f"y ~ dnorm({name}, 1); {name} ~ dnorm(0, 1)", DATA) for name in "ab")
    with pytest.raises(ValueError, match="simulator must have"):
        cn.calibrate(model, simulator=other)
