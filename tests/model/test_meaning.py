"""A `~` line means one thing, whatever the lengths of the data, in the fit and on new rows."""

import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import cobnut as cn


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def fit(text, data=None, **options):
    return cn.nuts(cn.Model(text, data, **options), seed=1)


# Meaning guessed from lengths or names


def test_a_sum_over_one_row(rng):
    X = rng.normal(size=(50, 2))
    text = "y ~ dnorm(mu, 0.1); mu[i] <- sum(X[i, ] * b); vector[2]:b ~ dnorm(0, 5)"
    assert_allclose(cn.mle(cn.Model(text, {"X": X, "y": X @ [1, -2]}))["b"], [1, -2], atol=1e-5)


def test_a_matrix_times_a_vector_as_long_as_the_data():
    text = "y ~ dnorm(k, 1); vector[3]:k <- L * z; vector[3]:z ~ dnorm(0, 1)"
    model = cn.Model(text, {"y": np.zeros(3), "L": np.tril(np.ones((3, 3)))})
    assert_allclose(model.log_likelihood({"z": [1, 1, 1]}), stats.norm.logpdf([1, 2, 3]).sum())


def test_mixture_weights_on_two_new_rows(rng):
    w = rng.uniform(size=200)
    data = {"w": w, "y": rng.normal(np.where(rng.random(200) < w, 0, 10))}
    result = fit("y ~ mixture(w, dnorm(a, 1), dnorm(b, 1)); a ~ dnorm(0, 1); b ~ dnorm(10, 1)", data)
    assert_allclose(cn.sim(result, {"w": [0.9, 0.1]}, seed=1).mean(0), [1, 9], atol=0.5)


def test_a_constant_column_is_one_number(rng):
    data = pd.DataFrame({"y": rng.normal(size=8), "prior_sd": 10.0, "N": 8})
    assert len(fit("y ~ dnorm(mu, 1); mu ~ dnorm(0, prior_sd)", data).names) == 1
    assert len(fit("y ~ dnorm(u, 1); vector[N]:u ~ dnorm(0, 10)", data).names) == 8


def test_a_forgotten_prior_is_not_a_column(rng):
    with pytest.raises(cn.ModelError):
        cn.Model(
            "D ~ dnorm(a + b * A, 1); b ~ dnorm(0, 1)", {"A": rng.normal(size=9), "D": rng.normal(size=9)}
        )


def test_a_labelled_matrix_is_matched_by_its_labels():
    site, x = ["north", "east", "west", "centre"], np.array([0, 0.1, 5, 5.1])
    data = {"y": np.zeros(4), "site": site, "D": pd.DataFrame(abs(x[:, None] - x), site, site)}
    result = fit("y ~ dnorm(k[site], 100); k[site] ~ multi_normal(0, cov_GPL2(D, 1, 1, 0.01))", data)
    assert np.corrcoef(result["k[north]"].ravel(), result["k[east]"].ravel())[0, 1] > 0.9


@pytest.mark.parametrize(
    "text",
    [
        "y | w ~ dnorm(a, 1); a ~ dnorm(0, 10)",  # weights are no condition
        "y ~ dnorm(a * factor(w), 1); a ~ dnorm(0, 10)",  # a factor is no number
        "y ~ dgamma(a, sd = 2); a ~ dexp(1)",  # gamma has no argument sd
    ],
)
def test_lines_that_would_be_misread_are_refused(text):
    with pytest.raises(cn.ModelError):
        cn.Model(text, {"y": [1.0, 2, 3, 4], "w": [1, 9, 9, 2]})


def test_ordered_numbers_keep_their_declared_order():
    y = pd.Categorical(np.repeat([3, 2, 1], [70, 20, 10]), [3, 2, 1], ordered=True)
    estimate = cn.mle(cn.Model("y ~ dordlogit(0, cut); cut ~ dnorm(0, 1.5)", {"y": y}))
    assert_allclose(estimate["cut"], special.logit([0.7, 0.9]), rtol=1e-4)


# Predictions


def test_a_summary_keeps_its_fitted_value_when_it_holds_a_parameter(rng):
    x = rng.normal(50, 10, 80)
    data = {"y": rng.normal(0.3 * x), "x": np.where(np.arange(80) == 4, np.nan, x)}
    text = "y ~ dnorm(mu, 1); mu <- a + b * (x - mean(x)); x ~ dnorm(50, 10); c(a, b) ~ dnorm(0, 20)"
    assert_allclose(cn.link(fit(text, data), {"x": [70.0, 80.0]}).mean(0), [21, 24], atol=1)


def test_a_latent_value_for_each_row_is_drawn_anew(rng):
    x = rng.normal(size=50)
    text = "y ~ dnorm(u, 0.1); vector[50]:u ~ dnorm(b * x, 0.3); b ~ dnorm(0, 5)"
    result = fit(text, {"x": x, "y": rng.normal(2 * x, 0.3)})
    assert_allclose(cn.sim(result, {"x": [10.0, 10.0]}, seed=1).mean(0), [20, 20], atol=2)


def test_a_running_sum_does_not_restart(rng):
    data = {"t": np.arange(1, 41), "y": np.cumsum(rng.normal(0.5, 0.5, 40))}
    result = fit("y ~ dnorm(x, 0.3); x <- cumsum(e[t]); e[t] ~ dnorm(0, 1)", data)
    assert_allclose(cn.link(result, {"t": [40]}).mean(), cn.link(result).mean(0)[-1], rtol=0.01)


def test_picking_an_outcome_does_not_change_it(rng):
    x, m = rng.normal(size=(2, 100))
    text = "y ~ dnorm(b * m, 0.1); m ~ dnorm(g * x, 1); c(b, g) ~ dnorm(0, 5)"
    result = fit(text, {"x": x, "m": m, "y": rng.normal(3 * m, 0.1)})
    assert_allclose(cn.sim(result, names="y", seed=1).std(0), cn.sim(result, seed=1)["y"].std(0), rtol=0.2)


def test_a_mistyped_level_is_noticed(rng):
    data = {"g": np.repeat(["north", "south", "east"], 10), "y": rng.normal(np.repeat([-9, 3, 3], 10))}
    result = fit("y ~ dnorm(mu, 1); mu <- a[g]; a[g] ~ dnorm(0, s); s ~ dexp(0.2)", data)
    with warnings.catch_warnings(action="error"), pytest.raises((Warning, cn.ModelError), match="north"):
        cn.link(result, {"g": ["North"]})


def test_prior_draws_follow_the_density_that_is_sampled():
    model = cn.Model("m ~ dnorm(0, 1); s ~ dnorm(m, 1)", constraints={"s": "lower=0"})
    assert_allclose(cn.prior(model, 4000, seed=1)["m"].mean(), cn.nuts(model, seed=1)["m"].mean(), atol=0.1)


# Missing values and scores


def test_missing_censored_outcomes_say_nothing(rng):
    y, text = np.maximum(rng.normal(size=40), 0), "y ~ censored(dnorm(mu, 1), lower=0); mu ~ dnorm(0, 1)"
    with_gaps = fit(text, {"y": np.r_[y, np.full(30, np.nan)]})
    assert_allclose(with_gaps["mu"].mean(), fit(text, {"y": y})["mu"].mean(), atol=0.03)


def test_imputed_values_are_not_scored(rng):
    S = np.array([[1, 0.9], [0.9, 1]])
    u, v = rng.multivariate_normal([0, 0], S, 40).T
    v[:15] = np.nan
    result = fit("c(u, v) ~ multi_normal(c(a, b), S); c(a, b) ~ dnorm(0, 5)", {"u": u, "v": v, "S": S})
    a, b = (result[name].reshape(-1, 1) for name in "ab")
    terms = stats.norm.logpdf(u, a) + np.nan_to_num(stats.norm.logpdf(v, b + 0.9 * (u - a), 0.19**0.5))
    with suppress(ValueError):  # a refusal will do
        assert_allclose(
            cn.waic(result).score, -2 * np.sum(np.log(np.exp(terms).mean(0)) - terms.var(0)), rtol=0.02
        )


def test_waic_says_when_it_is_unreliable(rng):
    assert cn.waic(fit("y ~ dnorm(u, 0.3); vector[30]:u ~ dnorm(0, 1)", {"y": rng.normal(size=30)})).problems


def test_psis_with_tied_draws():
    result = cn.metropolis(
        cn.Model("k ~ dbinom(N, 0.5); N ~ dpois(20)", {"k": [9, 11, 10, 12, 8, 10]}), seed=1
    )
    score = cn.psis(result)
    assert abs(score.score - cn.waic(result).score) < 0.5 and not score.problems


def test_rows_keep_their_numbers_beside_missing_ones(rng):
    y = np.r_[np.full(10, np.nan), rng.normal(size=30)]
    y[30] = 12
    assert "y[31]" in str(cn.psis(fit("y ~ dnorm(a, s); a ~ dnorm(0, 5); s ~ dexp(1)", {"y": y})))


# Tables and plots


def test_a_contrast_is_one_row(rng):
    result = fit("y ~ dnorm(a[g], 1); a[g] ~ dnorm(0, 5)", {"y": rng.normal(size=20), "g": list("uv") * 10})
    assert len(cn.precis({"gap": result["a[u]"] - result["a[v]"]}).to_records()) == 1


def test_an_id_is_no_axis_for_a_line(rng):
    data = {
        "who": np.repeat(np.arange(301, 313), 10),
        "day": np.tile(np.arange(10), 12),
        "y": rng.normal(size=120),
    }
    result = fit(
        "y ~ dnorm(mu, 1); mu <- a[who] + b * day; a[who] ~ dnorm(0, s); b ~ dnorm(0, 5); s ~ dexp(1)", data
    )
    assert cn.plots.fitted_line(result).axes[0].get_xlabel() == "day"


def test_a_line_along_a_group_level_predictor(rng):
    x = np.linspace(0, 10, 20)
    data = {"study": [f"s{k}" for k in range(20)], "x": x, "y": rng.normal(x, 0.5)}
    result = fit(
        "y ~ dnorm(u[study], 0.3); u[study] ~ dnorm(b * x, tau); b ~ dnorm(0, 5); tau ~ dexp(1)", data
    )
    assert np.ptp(cn.plots.fitted_line(result, "x").axes[0].lines[0].get_ydata()) > 8


@pytest.mark.parametrize("use", ["theta[i] * t[i]", "theta * t"])
def test_a_prior_with_the_row_index_is_one_parameter_for_each_row(use):
    lines = f"theta[i] ~ dgamma(2, b); rate[i] <- {use}; x[i] ~ dpois(rate[i]); b ~ dexp(1)"
    model = cn.Model(lines, {"t": [1.0, 2, 4], "x": [0, 1, 1]})
    assert model.log_likelihood({"theta": [1, 0.5, 0.25], "b": 1}) == pytest.approx(-3)
    with pytest.raises(cn.ModelError, match="how many rows"):
        cn.Model(f"{lines}; w ~ dnorm(b, 1)", model.data | {"w": [0.0, 1]})


def test_a_loops_indices_on_a_matrix_outcome_are_answered():
    with pytest.raises(cn.ModelError, match="all the cells of Y"):
        cn.Model("Y[i, j] ~ dnorm(a[i], 1); a[i] ~ dnorm(0, 1)", {"Y": np.ones((2, 3))})
