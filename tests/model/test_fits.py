"""Whole fits. An error of five Monte Carlo errors is a false alarm about once in 100,000 comparisons."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from posteriors import Z_LIMIT, largest_z
from shared_files import SHARED, needs_shared, suite_programs
from suite_models import SUITE_MODELS

import cobnut as cn

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("name", ["varying_slopes", "ordered_outcome", "censored_survival"])
def test_an_example_recovers_its_simulated_truth(name, capsys):
    """Fifteen values within four posterior standard deviations: a false alarm in about 1,000 data sets."""
    script = runpy.run_path(str(EXAMPLES / f"{name}.py"))
    fit, printed = script["fit"], capsys.readouterr().out
    for label, value in script["truth"].items():
        assert abs(fit[label].mean() - value) < 4 * fit[label].std() < 1.2
        assert label in printed
    assert not fit.divergent.any()


@needs_shared
@pytest.mark.parametrize("name", SUITE_MODELS)
def test_a_suite_model_is_its_function_up_to_a_constant(name):
    """Each term of the Jacobian between the two is a coordinate of the function, times a count."""
    case, programs = SUITE_MODELS[name], suite_programs()
    data, gaps = programs.load(name), []
    model = case.model(data)
    free = model.target.untuned
    density = free.log_density(model.target.code.likelihood_terms, model.target.code.prior_terms)
    for x in np.random.default_rng(0).uniform(-1, 1, (3, free.dim)):
        theta = case.coordinates(model.variables.unpack(free.to_user(x)))
        jacobian = theta[-3:] @ [100, 20, 20] if name == "irt_2pl" else 0  # only that function is centred
        gaps.append(getattr(programs, name)(theta, data) + jacobian - density(x))
    assert np.ptp(gaps) < 1e-11 * abs(density(x))


@needs_shared
def test_centred_eight_schools_gives_the_reference_posterior():
    case = SUITE_MODELS["eight_schools"]
    model = case.model(suite_programs().load("eight_schools"))
    fit = cn.nuts(model, n_samples=5000, seed=0)
    reference = json.loads((SHARED / "suite" / "reference.json").read_text())["eight_schools"]
    draws = case.coordinates(model.variables.unpack(fit.draws))
    assert largest_z(draws, reference["mean"], reference["sd"], reference["draws"]) < Z_LIMIT
    assert fit.divergent.mean() <= 0.001


def test_a_funnel_is_sampled_to_its_tip():
    fit = cn.nuts(cn.Model("v ~ normal(0, 3); vector[5]:x ~ normal(0, exp(v / 2))"), seed=0)
    v = fit["v"][..., None]
    assert largest_z(np.concatenate([v / 3, fit["x"] / np.exp(v / 2)], axis=-1), 0, 1) < Z_LIMIT


def test_groups_of_any_size_have_their_exact_posterior():
    """With known noise the effects integrate out, which leaves a density in one dimension."""
    sizes = np.array([1, 2, 5, 20, 100, 1000, 3000])
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(len(sizes)), sizes)
    y = rng.normal(rng.normal(0, 0.4, len(sizes))[group])
    fit = cn.nuts(
        cn.Model("y ~ dnorm(a[g], 1); a[g] ~ dnorm(0, s); s ~ dexp(1)", {"y": y, "g": group}), seed=0
    )

    means, s = np.bincount(group, y) / sizes, np.linspace(0, 10, 20_001)[1:, None]
    weights = np.exp(cn.dist.normal(0, np.sqrt(s**2 + 1 / sizes)).logpdf(means).sum(axis=1) - s[:, 0])
    variance = 1 / (sizes + s**-2)
    given_s = np.hstack([variance * sizes * means, s])
    mean = np.average(given_s, 0, weights)
    sd = np.sqrt(np.average((given_s - mean) ** 2 + np.hstack([variance, 0 * s]), 0, weights))
    assert largest_z(fit.draws, mean, sd) < Z_LIMIT
    assert largest_z(fit.draws, mean, 1.2 * sd) > Z_LIMIT


def test_a_bound_that_moves_keeps_the_prior():
    fit = cn.nuts(cn.Model("top ~ dgamma(2, 1); x ~ dunif(0, top)"), seed=0)
    assert largest_z(fit.draws, [2, 1], [np.sqrt(2), 1]) < Z_LIMIT


def test_imputed_values_are_drawn_and_the_table_says_so():
    data = {"y": [0.0, 4.0, -2.0], "x": [0.0, None, -1.0]}
    fit = cn.nuts(cn.Model("y ~ dnorm(2 * x + a, 1); x ~ dnorm(a, 1); a ~ dnorm(0, sd=0.001)", data), seed=0)
    assert largest_z(fit["x_impute"], 1.6, np.sqrt(0.2)) < Z_LIMIT
    assert "1 missing value of x is imputed as x_impute, in row 2." in str(cn.precis(fit))


def test_metropolis_finds_a_discrete_change_point():
    data = {"count": [9, 11, 10, 8, 2, 4, 1, 2], "year": np.arange(1, 9)}
    model = cn.Model("count ~ dpois(ifelse(year <= last, 9, 3)); last ~ discrete_uniform(1, 8)", data)
    weights = np.exp([model.log_likelihood([k]) for k in data["year"]])
    mean = np.average(data["year"], weights=weights)
    sd = np.sqrt(np.average((data["year"] - mean) ** 2, weights=weights))
    assert largest_z(cn.metropolis(model, n_samples=20_000, seed=0).draws, mean, sd) < Z_LIMIT


def test_a_start_is_found_in_the_tail_of_a_wide_prior():
    model = cn.Model("y ~ dpareto(low, 2)\nlow ~ dexp(0.01)", {"y": [0.0005, 0.07, 2.0]})
    assert np.all(cn.metropolis(model, n_samples=10_000, seed=1).sample()["low"] <= 0.0005)


def test_observed_values_bound_the_ends_of_their_range():
    """The posterior is Pareto. Five Monte Carlo errors are a false alarm about once in a million times."""
    y = np.array([3.0, 9.5, 7.0, 1.0, 8.0, 2.5])
    model = cn.Model("y ~ dunif(0, top)\ntop ~ dpareto(2, 3)", {"y": y})
    fit = cn.nuts(model, seed=1)
    assert abs(fit["top"].mean() - 9.5 * 9 / 8) < 5 * fit.convergence.mcse_mean[0]
    assert fit.rejections == {} and cn.prior(model, seed=1)["top"].min() < 2.1
    both = cn.Model("y ~ dunif(max=b, min=a)\nc(a, b) ~ dnorm(5, 5)", {"y": y})
    assert "below 1" in str(both) and "above 9.5" in str(both)
    with pytest.raises(cn.ModelError, match="prior of top allows no value"):
        cn.Model("y ~ dunif(0, top)\ntop ~ dunif(0, 9)", {"y": y})
