import datetime

import numpy as np
import pandas as pd
import pytest

import cobnut as cn

GROUPS = "y ~ dnorm(mu, 1)\nmu <- a[g]\na[g] ~ dnorm(0, s)\ns ~ dexp(1)"
Y = [0.1, 0.5, 0.2, 0.9]
DAYS = ["2020-01-01", "2020-01-02"]


@pytest.mark.parametrize(
    "day",
    [
        [DAYS[1]],
        [datetime.date(2020, 1, 2)],
        [datetime.datetime(2020, 1, 2)],
        [pd.Timestamp(DAYS[1])],
        [np.datetime64(DAYS[1])],
        np.array(DAYS[1:], "M8[D]"),
        np.array(DAYS[1:], "M8[ns]"),
        pd.Categorical(pd.to_datetime(DAYS[1:])),
    ],
)
def test_a_date_is_the_same_level_in_any_type(day):
    model = cn.Model(GROUPS, {"y": Y, "g": pd.to_datetime(DAYS * 2)})
    assert "'2020-01-01', '2020-01-02'" in str(model)
    assert model.link([[3.0, 7.0, 1.0]], {"g": day})["mu"].tolist() == [[7.0]]


def test_a_duration_is_the_same_level_in_any_unit():
    model = cn.Model(GROUPS, {"y": Y, "g": np.array([1, 2, 1, 2], "m8[h]")})
    for wait in ([pd.Timedelta(minutes=120)], np.array([7200], "m8[s]")):
        assert model.link([[3.0, 7.0, 1.0]], {"g": wait})["mu"].tolist() == [[7.0]]


def test_a_missing_date_is_missing():
    with pytest.raises(cn.ModelError, match="missing values in row 3"):
        cn.Model(GROUPS, {"y": Y, "g": pd.to_datetime([*DAYS, None, DAYS[0]])})


@pytest.mark.parametrize("ids", [np.array([2**63 + 1, 2**63 + 2] * 2, np.uint64), [10**20, 10**20 + 1] * 2])
def test_long_ids_are_never_merged(ids):
    with pytest.raises(cn.ModelError, match="too long to tell apart"):
        cn.Model(GROUPS, {"y": Y, "g": ids})


def test_series_in_different_orders_are_refused():
    y, g = pd.Series(Y), pd.Series([1, 1, 2, 2])
    with pytest.raises(cn.ModelError, match="different orders"):
        cn.Model(GROUPS, {"y": y, "g": g[::-1]})
    cn.Model(GROUPS, {"y": y[::-1], "g": g[::-1]})


@pytest.mark.parametrize(
    ("levels", "message"),
    [({"gg": ["u", "v"]}, "not a column"), ({"g": ["v", "U"]}, "has 'U', but the column has 'u'")],
)
def test_misspelt_levels_are_refused(levels, message):
    with pytest.raises(cn.ModelError, match=message):
        cn.Model(GROUPS, {"y": Y, "g": list("uvuv")}, levels=levels)


@pytest.mark.parametrize("line", ["y ~ dnorm(a + b * x, 1)\na ~ dnorm(0, 1)", "y ~ dnorm(b, 1)"])
def test_a_column_is_not_taken_for_a_parameter_with_a_multilevel_prior(line):
    with pytest.raises(cn.ModelError, match="gives 'b' a prior"):
        cn.Model(f"{line}\nb ~ dnorm(0, s)\ns ~ dexp(1)", {"y": Y, "x": Y, "b": Y})


@pytest.mark.parametrize(("test", "mean"), [("x > 0", 3.75), ("x > 2", 6.0), ("!(x > 2)", 1.5)])
def test_a_test_as_an_index_chooses_elements(test, mean):
    model = cn.Model(
        f"y ~ dnorm(mu, 1)\nmu <- a * mean(x[{test}])\na ~ dnorm(0, 1)", {"y": Y, "x": [1, 2, 4, 8]}
    )
    assert model.link([[1.0]])["mu"].item() == mean
