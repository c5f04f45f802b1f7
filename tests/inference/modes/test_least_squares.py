from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from course import groups_data, line_data
from scipy import stats

import cobnut as cn


def test_a_line_matches_scipy():
    data = line_data(30)
    fit, expected = cn.lm("y ~ x", data), stats.linregress(data["x"], data["y"])
    assert [fit["(Intercept)"], fit["x"]] == pytest.approx([expected.intercept, expected.slope])
    assert fit.se == pytest.approx([expected.intercept_stderr, expected.stderr])
    assert (fit.p[1], fit.f_p_value) == pytest.approx((expected.pvalue,) * 2, rel=1e-8, abs=0)
    assert fit.r_squared == pytest.approx(expected.rvalue**2)
    assert cn.precis(fit, 0.95)["x", "97.5%"] == pytest.approx(fit["x"] + stats.t.ppf(0.975, 28) * fit.se[1])
    assert "on 28 degrees of freedom" in str(fit)


@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame])
def test_a_factor_is_an_analysis_of_variance(container):
    data = groups_data()
    fit = cn.lm("y ~ town", container(data))
    expected = stats.f_oneway(*(data["y"][data["town"] == town] for town in set(data["town"])))
    assert (fit.f_statistic, fit.df_model) == (pytest.approx(expected.statistic), 7)


def test_an_interaction_gives_each_group_its_own_line():
    data = groups_data()
    fit = cn.lm("y ~ x * town", data)
    bryn = stats.linregress(*(data[name][data["town"] == "Bryn"] for name in "xy"))
    assert fit["x"] + fit["x:town[T.Bryn]"] == pytest.approx(bryn.slope)
    predicted = fit.predict({"x": [2.0, np.nan], "town": ["Bryn", "Aber"]})
    assert predicted == pytest.approx([bryn.intercept + 2 * bryn.slope, np.nan], nan_ok=True)
    with pytest.raises(ValueError, match="Nowhere"):
        fit.predict({"x": [2.0], "town": ["Nowhere"]})


def test_the_later_of_aliased_columns_is_named():
    data = line_data() | {"z": np.arange(200.0), "same": np.full(200, 0.1)}
    fit = cn.lm("y ~ x + z + twice + same", data | {"twice": 2 * data["x"] - data["z"] + 1})
    assert fit.aliased == ["twice", "same"] and "twice, same" in str(fit)
    assert fit.par[:3] == pytest.approx(cn.lm("y ~ x + z", data).par)
    assert fit.df_residual == 197


def test_without_an_intercept_r_squared_is_about_zero_as_in_r():
    data = line_data()
    fit = cn.lm("y ~ x - 1", data)
    assert fit.r_squared == pytest.approx(1 - fit.residuals @ fit.residuals / (data["y"] @ data["y"]))
    assert fit.adj_r_squared == pytest.approx(1 - (1 - fit.r_squared) * 200 / 199)


def test_a_caret_is_a_power_and_factor_makes_levels():
    x = np.arange(12)
    y = 3 * x**2 + np.sin(x) / 100
    assert cn.lm("y ~ I(x^2)", {"x": x, "y": y}).par[1] == pytest.approx(3, abs=1e-3)
    by_level = cn.lm("y ~ factor(g)", {"g": x % 3, "y": y})
    assert by_level.names == ["Intercept", "factor(g)[T.1]", "factor(g)[T.2]"]
    assert by_level.predict({"g": [2, np.nan]}) == pytest.approx([y[2::3].mean(), np.nan], nan_ok=True)


Y, X, SIDES = np.array([1.0, 2, 4, 3, 5, 7]), np.arange(20, 26), ["low", "high"] * 3


@pytest.mark.parametrize(
    "x",
    [X, X.astype(np.int8), pd.Series(X, dtype=object), [Decimal(int(value)) for value in X]],
    ids=["int64", "int8", "objects", "decimals"],
)
def test_any_kind_of_number_is_a_float(x):
    formula = "y ~ I(x^15)"
    found, expected = cn.lm(formula, pd.DataFrame({"y": Y, "x": x})), cn.lm(formula, {"y": Y, "x": X * 1.0})
    assert found.t == pytest.approx(expected.t)


@pytest.mark.parametrize(
    "data",
    [
        pd.DataFrame({"y": Y, "side": pd.Categorical(SIDES, ["unused", "low", "high"])}),
        pl.DataFrame({"y": Y, "side": pl.Series(SIDES, dtype=pl.Enum(["low", "high"]))}),
        {"y": Y, "side": pd.Categorical(SIDES, ["low", "high"]), "unused": [[1], [2, 3]]},
    ],
    ids=["pandas", "polars", "dict"],
)
def test_the_first_category_that_occurs_is_the_reference(data):
    fit = cn.lm("y ~ side", data)
    assert fit.names == ["Intercept", "side[T.high]"]
    new = pd.DataFrame({"side": pd.Categorical(["high", "low"])})
    assert fit.predict(new) == pytest.approx([4, 10 / 3]) and fit.predict(new[:1]) == pytest.approx([4])


def test_new_data_may_be_single_values_and_give_categories_as_numbers():
    fit = cn.lm("y ~ x + k", {"y": Y, "x": X, "k": pd.Categorical([2, 1] * 3)})
    assert fit.predict({"x": [20, 22], "k": 2}) == pytest.approx(fit.fitted[[0, 2]])
    assert fit.predict({"x": 21, "k": 1}) == pytest.approx(fit.fitted[[1]])
    with pytest.raises(ValueError, match="3"):
        fit.predict({"x": 21, "k": 3})


def test_masked_values_are_missing_and_rows_are_never_paired_wrongly():
    assert cn.lm("y ~ 1", {"y": np.ma.masked_equal([1, 2, -99, 3], -99)}).par == pytest.approx([2])
    assert cn.lm("y ~ .", {"y": Y, "x": X, "side": SIDES}).names == ["Intercept", "x", "side[T.low]"]
    with pytest.raises(ValueError, match="in different orders"):
        cn.lm("y ~ x", {"y": pd.Series(Y), "x": pd.Series(X)[::-1]})
    with pytest.raises(ValueError, match="y has 6, x has 4"):
        cn.lm("y ~ x", {"y": Y, "x": X[:4]})


def test_a_huge_offset_costs_no_accuracy():
    data = line_data()
    moved = cn.lm("y ~ x", data | {"x": data["x"] + 1e9})
    assert moved.t[1] == pytest.approx(cn.lm("y ~ x", data).t[1], rel=1e-6)


def test_rows_with_gaps_are_dropped_and_counted():
    data = line_data()
    data["x"][:2], data["y"][2] = np.nan, np.nan
    fit = cn.lm("y ~ x", data)
    assert fit.n == 197 and "missing values: 3" in str(fit)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ twon", "no column 'twon'. Did you mean 'town'"),
        ("town ~ x", "one numeric column"),
        ("y + x", "formula must be"),
        ("y ~ I(x / 0)", "infinite in row 1"),
        ("y ~ 0", "no coefficient"),
        ("y ~ x | town", "use cn.Model"),
    ],
)
def test_mistakes_are_named(formula, message):
    with pytest.raises(ValueError, match=message):
        cn.lm(formula, groups_data())
