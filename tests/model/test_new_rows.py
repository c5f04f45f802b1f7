"""What predictions keep from the fit, and what they draw. A check of a mean allows five standard errors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.integrate import odeint, solve_ivp

import cobnut as cn

T = np.arange(1.0, 7)
DATA = {"y": np.sin(T), "t": T, "x": T**2 % 5, "g": list("aabbcc"), "u": [1, 1, 2, 2, 7, 7]}
COUNT = 900


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def model_of(mean, priors="b ~ dnorm(0, 1)", data=DATA, **options):
    return cn.Model(f"y ~ dnorm(mu, 1); mu <- {mean}; {priors}", data, **options)


def rows(*positions):
    return {name: np.asarray(values)[list(positions)] for name, values in DATA.items() if name != "y"}


@pytest.mark.parametrize(
    "mean",
    [
        "exp(b * t) / sum(exp(b * t))",
        "b * sum(x) / length(x) + t",
        "b * (t - t[1]) + max(b * x)",
        "b * (t - mean(t[1:2]))",
        "b * x[t]",
        "cumsum(b * x) + t",
        "b * c(0, diff(t * x))",
        "softmax(b * t)",
        "b * (1:length(t)) + t",
        "rep(b, length(t)) + t",
        "b * centre(t)",
        "running(b * x) + t",
    ],
)
def test_some_of_the_fitted_rows_have_their_fitted_values(mean):
    model = model_of(mean, functions={"centre": lambda v: v - v.mean(), "running": np.cumsum})
    for some in ([4], [5, 0, 5], [5, 4, 3, 2, 1, 0]):
        assert_allclose(model.link([[0.3]], rows(*some))["mu"], model.link([[0.3]])["mu"][:, some])


@pytest.mark.parametrize(
    ("mean", "priors", "new", "message"),
    [
        ("cumsum(b * t)", "b ~ dnorm(0, 1)", {"t": [9]}, "no single fitted row has the same t in row 1"),
        ("cumsum(e)[t]", "e[t] ~ dnorm(0, s); s ~ dexp(1)", {"t": [9]}, "has no value for 9"),
        ("b * centre(t)", "b ~ dnorm(0, 1)", {"t": [9]}, "depends on all the others"),
        (
            "k",
            "k ~ multi_normal(t, s * diag(6)); s ~ dexp(1)",
            {"t": T + 1},
            "no single fitted row has the same t in row 6",
        ),
    ],
)
def test_other_rows_are_refused_where_they_have_no_value(mean, priors, new, message, rng):
    model = model_of(mean, priors, functions={"centre": lambda v: v - v.mean()})
    with pytest.raises(cn.ModelError, match=message):
        model.link(np.ones((1, model.variables.size)), new, rng=rng)


def test_an_ode_starts_where_it_did_in_the_fit():
    def decay(t, rate):
        return odeint(lambda y, _: -rate * y, [1.0], t)[:, 0]

    model = model_of("decay(t, b)", "b ~ dexp(1)", functions={"decay": decay})
    new = np.array([8.0, 2.5, 3])
    assert_allclose(model.link([[0.3]], {"t": new})["mu"][0], np.exp(-0.3 * (new - 1)), rtol=1e-5)
    with pytest.raises(cn.ModelError, match="no value for row 2, which comes before"):
        model.link([[0.3]], {"t": [3, 0.5]})


def test_a_solver_gets_new_times_in_order():
    def decay(t, rate):
        return solve_ivp(lambda _, y: -rate * y, (0, t.max()), [1.0], t_eval=t, rtol=1e-8).y[0]

    model, new = model_of("decay(t, b)", "b ~ dexp(1)", functions={"decay": decay}), np.array([9, 0.5, 0.5])
    assert_allclose(model.link([[0.3]], {"t": new})["mu"][0], np.exp(-0.3 * new), rtol=1e-4)


def test_a_helper_of_group_effects_keeps_their_levels(rng):
    functions, draws = {"twice": lambda a: 2 * a, "centre": lambda a: a - a.mean()}, [[1, 2, 6, 1e-9]]
    twice, centred = (
        model_of(f"{f}(a)[g]", "a[g] ~ dnorm(0, s); s ~ dexp(1)", functions=functions) for f in functions
    )
    assert centred.link(draws, {"g": ["c"]})["mu"].item() == 3
    with pytest.warns(cn.ModelWarning):
        assert_allclose(twice.link(draws, {"g": ["z", "c"]}, rng=rng)["mu"], [[0, 12]], atol=1e-6)
    with pytest.raises(cn.ModelError, match="no value for 'z'"):
        centred.link(draws, {"g": ["z", "c"]}, rng=rng)


def test_a_summary_of_levels_leaves_new_ones_out(rng):
    model = model_of("(a - mean(a))[g]", "a[g] ~ dnorm(0, s); s ~ dexp(1)")
    with pytest.warns(cn.ModelWarning, match=r"'B' \(nearest 'b'\)"):
        mu = model.link([[1, 2, 6, 1e-9]], {"g": ["c", "B"]}, rng=rng)["mu"]
    assert_allclose(mu, [[3, -3]], atol=1e-6)


def test_a_line_about_groups_reads_each_new_rows_own_value():
    model = model_of("m[g]", "m[g] <- a + b * u; a[g] ~ dnorm(0, 1); b ~ dnorm(0, 1)")
    draws = [[10, 20, 30, 1]]
    assert model.link(draws, {"g": list("aac"), "u": [0, 5, 5]}, names="mu")["mu"].tolist() == [[10, 15, 35]]
    assert model.link(draws, {"g": list("ca")}, names="mu")["mu"].tolist() == [[37, 11]]


def test_a_number_may_become_a_column(rng):
    model = cn.Model("k ~ dbinom(n, p); p ~ dunif(0, 1)", {"k": 6, "n": 9})
    assert model.simulate([[1.0]], {"n": [3, 50]}, rng=rng)["k"].tolist() == [[3, 50]]
    assert model_of("b * d + t", data=DATA | {"d": 2}).link([[1]], {"t": 0, "d": [5, 6]})["mu"].tolist() == [
        [5, 6]
    ]


def test_a_parameter_for_each_row_is_drawn_anew_unless_it_is_given(rng):
    model = model_of("b * z", "x ~ dnorm(z, 1); vector[6]:z ~ dnorm(5, 1); b ~ dnorm(0, 1)")
    draws = np.tile([*T, 2], (COUNT, 1))
    with pytest.warns(cn.ModelWarning, match="the new x does not inform"):
        mu = model.link(draws, {"x": DATA["x"]}, rng=rng)["mu"]
    assert np.all(abs(mu.mean(axis=0) - 10) < 5 * 2 / COUNT**0.5)
    assert model.link(draws[:1], {"z": [1, 4]})["mu"].tolist() == [[2, 8]]


def test_picking_an_outcome_changes_no_draw():
    text = "y | on == 1 ~ dnorm(a[g], 1); on ~ dbern(0.5 * p); g ~ dcategorical(q); p ~ dunif(0, 1)"
    model = cn.Model(f"{text}; q ~ dirichlet(1); a[g] ~ dnorm(0, 1)", DATA | {"on": [1, 0, 1, 1, 0, 1]})
    draws = np.tile(model.variables.pack({"p": 1, "q": 1 / 3, "a": [0, 100, 200]}), (50, 1))
    every = model.simulate(draws, rng=np.random.default_rng(1))
    assert_array_equal(model.simulate(draws, names="y", rng=np.random.default_rng(1))["y"], every["y"])
    assert_array_equal(np.round(every["y"], -2), np.where(every["on"] == 1, 100 * (every["g"] - 1), np.nan))


@pytest.mark.parametrize("size", [1, 12])
@pytest.mark.slow
def test_prior_draws_weigh_what_a_constraint_cuts_off(size):
    """One element is drawn by rejection, and twelve by a sampler."""
    model = cn.Model(f"m ~ dnorm(-1, 1); vector[{size}]:s ~ dnorm(m, 1)", constraints={"s": "lower=0"})
    assert (model.prior_draws(10, np.random.default_rng(0)) is None) == (size == 12)
    grid = np.linspace(-7, 7, 2001)
    weights = stats.norm.pdf(grid, -1) * stats.norm.cdf(grid) ** size
    m = cn.prior(model, COUNT, seed=1)["m"]
    assert m.shape == (COUNT,)
    assert abs(m.mean() - np.average(grid, weights=weights)) < 5 * m.std() * (2 / COUNT) ** 0.5


@pytest.mark.parametrize(
    ("text", "limits", "sd"),
    [
        ("a ~ custom(-a^2 / 8)", None, 2),
        ("a ~ flat()", {"a": (-3, 3)}, 3**0.5),
        ("sum_to_zero[2]:a ~ dnorm(0, c(1, 3))", None, 0.9**0.5),
    ],
)
def test_a_prior_that_has_no_draws_of_its_own_is_sampled(text, limits, sd):
    a = cn.prior(cn.Model(text, constraints=limits), COUNT, seed=1)["a"].reshape(COUNT, -1)[:, 0]
    assert abs(a.mean()) < 5 * sd * (2 / COUNT) ** 0.5 and abs(a.std() / sd - 1) < 5 * (2 / COUNT) ** 0.5


GAPS = np.array([1, np.nan, 3, np.nan, 2, 1])


@pytest.mark.parametrize(
    "line",
    [
        "y ~ dpois(b * x)",
        "log(y) ~ dnorm(b * x, 1)",
        "y ~ censored(dexp(b * x), upper=3)",
        "y | t > 1 ~ dnorm(b * x, 1)",
        "y | x > 2 ~ dnorm(b, 1); y | x <= 2 ~ dexp(b)",
        "y ~ custom(-(y - b * x)^2)",
        "y ~ dordlogit(b * x, c(0, 1))",
    ],
)
def test_a_missing_outcome_that_nothing_needs_is_left_out(line):
    data, text = {"y": GAPS, "t": T, "x": np.where(T == 2, np.nan, T)}, f"{line}; b ~ dexp(1)"
    model, clean = cn.Model(text, data), cn.Model(text, {k: v[~np.isnan(GAPS)] for k, v in data.items()})
    assert_allclose(
        np.hstack(model.target.value_and_grad([0.3])), np.hstack(clean.target.value_and_grad([0.3]))
    )
    assert next(iter(model.outcome_rows.values()))[-3:].tolist() == [2, 4, 5]


def test_missing_rows_are_simulated_and_missing_cells_left_out(rng):
    model = cn.Model("y ~ dnorm(b * x, 1e-6); b ~ dexp(1)", {"y": GAPS, "x": np.where(T == 2, np.nan, T)})
    assert_allclose(model.simulate([[1]], rng=rng)["y"][0], [1, np.nan, 3, 4, 5, 6], atol=1e-4)
    counts = cn.Model("Y ~ dbinom(n, p); p ~ dunif(0, 1)", {"Y": GAPS.reshape(3, 2), "n": [1, 3, 2]})
    assert counts.log_likelihood([0.4]) == pytest.approx(
        stats.binom.logpmf([1, 3, 2, 1], [1, 3, 2, 2], 0.4).sum()
    )
    with pytest.raises(cn.ModelError, match="not a number in row 1"):
        cn.Model("log(y) ~ dnorm(b, 1); b ~ dexp(1)", {"y": [-1, np.nan, 2]})


def test_a_joint_row_is_scored_by_its_observed_part():
    S, data = np.array([[1, 0.9], [0.9, 4]]), {"u": [1, np.nan, np.nan, 2], "v": [0, 3, np.nan, np.nan]}
    model = cn.Model("c(u, v) ~ multi_normal(c(a, 0), S); a ~ dnorm(0, 1)", data | {"S": S})
    expected = [
        stats.multivariate_normal.logpdf([1, 0], [1, 0], S),
        stats.norm.logpdf(3, 0, 2),
        stats.norm.logpdf(2, 1),
    ]
    assert_allclose(model.pointwise([[1, 9, 9, 9, 9]])["u,v"][0], expected)
    assert model.outcome_rows["u,v"].tolist() == [0, 1, 3]


def test_a_check_censors_its_draws_as_the_data_were(rng):
    data = {"y": [1, 2, 5, 5, 3, 4], "lost": [0, 1, 1, 1, 0, 0]}
    model = cn.Model("y ~ censored(dnorm(m, 1), right=lost); m ~ dnorm(0, 1)", data)
    draws = model.simulate_as_observed(np.full((COUNT, 1), 99), "y", rng)
    assert np.all(draws[:, 1:] == [2, 5, 5, 5, 5]) and set(draws[:, 0]) == {2, 5}
    assert abs(np.mean(draws[:, 0] == 2) - 0.2) < 5 * 0.4 / COUNT**0.5


@pytest.mark.parametrize(
    "lines",
    ["y ~ dbinom(5, z[site] * p); z[site] ~ dbern(0.5)", "y ~ dbinom(z[site], p); z[site] ~ dpois(2)"],
)
def test_discrete_latents_start_where_the_data_are_possible(lines, rng):
    model = cn.Model(f"{lines}; p ~ dunif(0, 1)", {"y": np.arange(120) % 6, "site": np.arange(120)})
    density = model.target.density()
    assert np.isfinite(
        [density.program.value(x) for x in model.target.starts.checked(density, 4, rng, False)]
    ).all()


def test_a_lag_follows_the_new_rows_only_with_their_own_end():
    model = cn.Model("y[2:N] ~ dnorm(mu, 1); mu <- b * y[1:(N - 1)]; b ~ dnorm(0, 1)", {"y": T, "N": 6})
    assert model.link([[2]], {"y": [5, 6, 7], "N": 3})["mu"].tolist() == [[10, 12]]
    assert model.outcome_rows["y[2:N]"].tolist() == [1, 2, 3, 4, 5]
    with pytest.raises(cn.ModelError, match="stretch of 6 fitted rows, and the new data have 9"):
        model.link([[2]], {"y": np.ones(9)})


def test_a_gap_in_an_imputed_column_is_drawn_from_its_line(rng):
    model = model_of("b * m", "m ~ dnorm(k * t, 1e-9); c(b, k) ~ dnorm(0, 1)", DATA | {"m": GAPS})
    assert_allclose(model.link([[2, 10, 0, 0]], {"m": [np.nan, 7], "t": [3, 3]}, rng=rng)["mu"], [[60, 14]])


def test_what_ties_the_rows_together_is_found_by_their_predictors():
    model = model_of("k + W %*% x + t", "k ~ multi_normal(0, W)", DATA | {"W": np.eye(6) + 1})
    assert_allclose(model.link([T], rows(4, 1))["mu"], model.link([T])["mu"][:, [4, 1]])


def test_mistyped_text_in_a_comparison_is_pointed_out():
    with pytest.warns(cn.ModelWarning, match=r"no g 'B' \(nearest 'b'\)"):
        model_of("b * (g == 'b')").link([[1]], {"g": ["B"]})


def test_arguments_of_one_value_are_no_columns(rng):
    data = {"k": [1, 2, 4], "x": [0, 1, 2], "cut": [-1, 0, 1], "z": [0, 10, 20], "m": [0, 10, 20]}
    model = cn.Model(
        "k ~ dordlogit(b * x, cut); z ~ mixture(w, dnorm(m, 1e-9)); b ~ dexp(1); simplex[3]:w ~ dirichlet(1)",
        data,
    )
    drawn = model.simulate([[1, 0, 1, 0]], {"x": [-99, 99]}, rng=rng)
    assert drawn["k"].tolist() == [[1, 4]] and drawn["z"].round().tolist() == [[10, 10]]


def test_a_running_sum_of_a_simulated_outcome_follows_it(rng):
    drawn = cn.Model("y ~ dnorm(cumsum(x), s); x ~ dnorm(t, s); s ~ dexp(1)", DATA).simulate(
        [[1e-9]], rng=rng
    )
    assert_allclose(drawn["y"][0], np.cumsum(T))


@pytest.mark.parametrize("categories", [list("abc"), [1, 2, 3]])
def test_a_replicate_keeps_the_categories_that_it_lacks(categories, rng):
    model = cn.Model("o ~ dcategorical(p); p ~ dirichlet(1)", {"o": categories})
    (columns,) = model.replicate(np.array([[0, 1.0, 0]]), rng)
    again = model.maker(model.dataset.replacing(columns))
    assert again.variables == model.variables and again.outcomes["o"].tolist() == [2, 2, 2]
