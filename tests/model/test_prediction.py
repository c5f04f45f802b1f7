"""Links, simulated outcomes and prior draws. Each check of a mean or a spread allows five standard errors."""

import numpy as np
import pandas as pd
import pytest
from model_gallery import DATA, GALLERY, N
from scipy import special, stats

import cobnut as cn

COUNT = 800
MEAN_SLACK, SD_SLACK = 5 / np.sqrt(COUNT), 5 / np.sqrt(2 * COUNT)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def repeated(model, **point):
    return np.tile(model.variables.pack(point), (COUNT, 1))


def assert_normal(values, mean, sd):
    assert np.all(abs(values.mean(axis=0) - mean) < MEAN_SLACK * sd)
    assert np.all(abs(values.std(axis=0) / sd - 1) < SD_SLACK)


DRAWABLE = [name for name in GALLERY if name not in ("joint imputation", "conditions and custom terms")]


@pytest.mark.parametrize("name", DRAWABLE)
def test_prior_draws_and_simulations_are_possible_values(name, rng):
    model = GALLERY[name].model()
    draws = model.prior_draws(3, rng)
    assert all(model.log_prior(draw) > -np.inf for draw in draws)
    simulated = model.simulate(draws, rng=rng)
    shapes = {k: (3, *v.shape) for k, v in model.outcomes.items()} | (
        {"holed": (3, N)} if name == "imputation" else {}
    )
    assert {k: v.shape for k, v in simulated.items()} == shapes
    assert all(np.isfinite(values).all() for values in simulated.values())


# In new rows, nothing is imputed, and a parameter for each row is drawn anew.
BY_ROW = ("imputation", "joint imputation", "measurement error", "a matrix outcome")


@pytest.mark.parametrize("name", [name for name in GALLERY if name not in BY_ROW])
def test_the_fitted_data_given_again_change_nothing(name, rng):
    model = GALLERY[name].model()
    draws = model.target.layout.starts
    for key, values in model.pointwise(draws).items():
        np.testing.assert_allclose(model.pointwise(draws, DATA)[key], values, rtol=1e-13)


def test_prior_draws_follow_the_hierarchy_and_the_constraints(rng):
    model = cn.Model(
        "y ~ dnorm(a[group] + m[1], s); a[group] ~ dnorm(top, 1); top ~ dnorm(5, 2); s ~ dnorm(0, 1)\n"
        "ordered[2]:m ~ dnorm(0, 1)",
        DATA,
    )
    draws = model.variables.unpack(model.prior_draws(COUNT, rng))
    assert_normal(draws["a"] - draws["top"][:, None], 0, 1)
    assert_normal(draws["top"], 5, 2)
    assert_normal(stats.norm.ppf(stats.halfnorm.cdf(draws["s"])), 0, 1)
    assert_normal(stats.norm.ppf(stats.norm.cdf(draws["m"][:, 1]) ** 2), 0, 1)


def test_a_flat_prior_cannot_be_drawn(rng):
    model = cn.Model("y ~ dnorm(a, 1)", DATA, start={"a": 0})
    assert "a has a flat prior" in model.notes[0]
    with pytest.raises(cn.ModelError, match="a has no proper prior"):
        model.prior_draws(1, rng)


REGRESSION = """binary ~ dbern(p); logit(p) <- a[colour] + shift; shift <- k * (x - mean(x))
a[colour] ~ dnorm(0, 2); k ~ dnorm(0, 1)"""


def test_links_on_new_data_keep_the_fitted_levels_and_summaries():
    model = cn.Model(REGRESSION, DATA)
    draws = np.array([[1.0, 2, 3, 0.5]])
    assert model.links == ("p", "shift")
    assert model.link(draws)["p"].shape == (1, N)
    new = pd.DataFrame({"colour": ["red", "blue"], "x": [10, 20]})
    expected = special.expit([3, 1] + 0.5 * (new["x"].to_numpy() - DATA["x"].mean()))
    np.testing.assert_allclose(model.link(draws, new)["p"][0], expected)
    np.testing.assert_allclose(model.link(draws, {"colour": "red", "x": [10, 10]})["p"], expected[0])
    assert list(model.link(draws, {"x": [1, 2]})) == ["shift"]


def test_new_data_that_were_changed_in_place_are_read_again():
    model, new = cn.Model(REGRESSION, DATA), {"x": np.zeros(2)}
    before = model.link(np.ones((1, 4)), new, names=["shift"])["shift"]
    new["x"] += 1
    np.testing.assert_allclose(model.link(np.ones((1, 4)), new, names=["shift"])["shift"], before + 1)


@pytest.mark.parametrize(
    ("data", "names", "message"),
    [
        ({"colour": ["Red"], "x": 0}, None, "no a for the level 'Red'.* no common population"),
        ({"colour": [1], "x": 0}, None, "in the fit they were like 'blue'"),
        ({"colour": ["red"]}, None, "no column 'x'"),
        ({"colour": ["red"] * 3, "x": [1, 2]}, None, "length 2"),
        ({"colour": ["red"] * 2, "x": [1, np.nan]}, None, "missing values in row 2"),
        (None, ["shfit"], "Did you mean 'shift'"),
    ],
)
def test_bad_new_data_are_refused(data, names, message, rng):
    with pytest.raises(cn.ModelError, match=message):
        cn.Model(REGRESSION, DATA).link(np.zeros((1, 4)), data, names=names, rng=rng)


def test_new_groups_are_drawn_from_their_population(rng):
    model = cn.Model(
        "y ~ dnorm(mu, 1); mu <- a[group]; a[group] ~ dnorm(d[district] + u_row, 0.5)\n"
        "d[district] ~ dnorm(top, 2); top ~ dnorm(0, 1)",
        DATA,
    )
    draws = repeated(model, a=np.arange(6), d=[10, 20, 30], top=100)
    new = {"group": [2, 77, 77, 88], "district": [1, 3, 3, 9], "u_row": [0, 5, 5, 0]}
    mu = model.link(draws, new, rng=rng)["mu"]
    assert np.all(mu[:, 0] == 1)
    assert np.all(mu[:, 1] == mu[:, 2])
    assert_normal(mu[:, 1], 35, 0.5)
    assert_normal(mu[:, 3], 100, np.hypot(2, 0.5))


def test_new_groups_get_correlated_effects_in_either_notation(rng):
    new = {"group": [99, 99], "x": [0, 1]}
    centred, by_hand = GALLERY["varying slopes"].model(), GALLERY["non-centred by hand"].model()
    for model, point in (
        (centred, {"a": 0, "b": 0, "ma": 0, "mb": 0, "s": [3, 4], "Rho": [[1, 0.6], [0.6, 1]]}),
        (by_hand, {"z": 0, "s": [3, 4], "L": [[1, 0], [0.6, 0.8]]}),
    ):
        y = model.simulate(repeated(model, **point), new, rng=rng)["y"]
        assert_normal(y, 0, np.sqrt([9 + 1, 9 + 16 + 2 * 0.6 * 12 + 1]))


def test_a_simulated_outcome_feeds_the_next_unless_it_is_given(rng):
    model = cn.Model("y ~ dnorm(k * w, 1); w ~ dnorm(k * x, 1); k ~ dnorm(0, 1)", DATA)
    draws = repeated(model, k=2)
    both = model.simulate(draws, {"x": [0, 1]}, rng=rng)
    assert_normal(both["y"] - 2 * both["w"], 0, 1)
    assert_normal(model.simulate(draws, {"x": [0, 1]}, names=["y"], rng=rng)["y"], [0, 4], np.sqrt(5))
    fixed = model.simulate(draws, {"w": [0, 5]}, rng=rng)
    assert list(fixed) == ["y"]
    assert_normal(fixed["y"], [0, 10], 1)


def test_conditional_lines_fill_their_own_rows_and_custom_ones_are_refused(rng):
    model = cn.Model("y | x > 0 ~ dnorm(k, 1); y | x <= 0 ~ dnorm(-k, 1); k ~ dnorm(0, 1)", DATA)
    assert_normal(model.simulate(repeated(model, k=9), {"x": [1, -1, 1]}, rng=rng)["y"], [9, -9, 9], 1)
    custom = GALLERY["conditions and custom terms"].model()
    with pytest.raises(cn.ModelError, match="no way to draw"):
        custom.simulate(custom.target.layout.starts, rng=rng)


def test_an_outcome_on_the_right_of_its_own_line_is_the_observed_one(rng):
    model = cn.Model("W ~ dbinom(W + L, p); p ~ dunif(0, 1)", {"W": 6, "L": 3})
    assert model.simulate([[1.0]], rng=rng)["W"].tolist() == [[9]]


@pytest.mark.parametrize("columns", [2, 3])
def test_a_matrix_outcome_is_simulated_with_its_mean_down_the_rows(columns):
    data = {"y": np.zeros((3, columns)), "x": [0.0, 10.0, 20.0]}
    model = cn.Model("y ~ dnorm(b * x, 0.001)\nb ~ dnorm(0, 1)", data)
    simulated = model.simulate([[1.0]], rng=np.random.default_rng(0))["y"]
    np.testing.assert_allclose(simulated.ravel(), np.repeat(data["x"], columns), atol=0.1)
