"""`lm` reads a formula as R does."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import interpolate

import cobnut as cn

rng = np.random.default_rng(1)
x, z = rng.normal(50, 10, (2, 80))
table = pd.DataFrame({"x": x, "z": z, "y": rng.normal(0.3 * x)})


def test_arithmetic_on_the_left_of_a_formula():
    assert_allclose(cn.lm("y - z ~ x", table).par[::-1], np.polyfit(x, table.y - z, 1))


def test_a_formula_keeps_its_fitted_summaries():
    line = cn.lm("y ~ I(x - mean(x))", table)
    assert_allclose(line.predict({"x": [70.0, 80.0]}), np.polyval(np.polyfit(x, table.y, 1), [70, 80]))


def test_a_boolean_is_a_factor():
    assert len(cn.lm("y ~ 0 + high", table.assign(high=x > 50)).par) == 2


def test_a_reference_level_that_is_only_in_dropped_rows():
    data = pd.DataFrame({"g": pd.Categorical(list("aabbcc")), "y": [np.nan, np.nan, 1, 2, 5, 6]})
    assert_allclose(cn.lm("y ~ g", data).par, [1.5, 4])


def test_a_formula_is_text_not_code(tmp_path):
    with pytest.raises(ValueError):
        cn.lm(f"y ~ I(x + open('{tmp_path / 'made'}', 'w').write('a'))", table)
    assert not (tmp_path / "made").exists()


FACTORS = table.assign(g=np.resize(list("abc"), 80), h=np.resize(list("uv"), 80), high=x > 50)


@pytest.mark.parametrize(
    ("right", "names"),
    [
        ("0 + g * h", "g[a] g[b] g[c] h[T.v] g[T.b]:h[T.v] g[T.c]:h[T.v]"),
        ("g / x", "Intercept g[T.b] g[T.c] g[a]:x g[b]:x g[c]:x"),
        ("x:h + h", "Intercept h[T.v] x:h[u] x:h[v]"),
        ("(x + z + h)^2 - x:z - 1", "x z h[u] h[v] x:h[T.v] z:h[T.v]"),
        ("h + x %in% h", "Intercept h[T.v] h[u]:x h[v]:x"),
        ("high + I(z > 50)", "Intercept|high|I(z > 50)"),
        ("x:high", "Intercept x:high[False] x:high[True]"),
        ("relevel(g, 'c')", "Intercept|relevel(g, 'c')[T.a]|relevel(g, 'c')[T.b]"),
        ("np.log(x) + I(x^2) + poly(z, 2)", "Intercept|np.log(x)|I(x ** 2)|poly(z, 2)[1]|poly(z, 2)[2]"),
    ],
)
def test_terms_and_their_order(right, names):
    assert cn.lm(f"y ~ {right}", FACTORS).names == names.split("|" if "|" in names else " ")


def test_an_ordered_factor_has_polynomial_contrasts():
    dose = pd.Categorical(["low", "mid", "high"] * 2, ["low", "unused", "mid", "high"], ordered=True)
    fit = cn.lm("y ~ dose", {"dose": dose, "y": [1.0, 2, 7, 3, 4, 9]})
    assert fit.names == ["Intercept", "dose[.L]", "dose[.Q]"]
    assert_allclose(fit.par, [13 / 3, 6 / 2**0.5, 4 / 6**0.5])


def test_a_dotted_name_an_offset_and_a_function():
    data = table.rename(columns={"x": "body.mass"})
    fit = cn.lm("y ~ half(body.mass) + offset(z)", data, functions={"half": lambda v: v / 2})
    assert_allclose(fit.par[::-1], np.polyfit(x / 2, table.y - z, 1))
    assert_allclose(fit.predict(data[:3]), fit.fitted[:3])
    assert fit.r_squared == pytest.approx(cn.lm("y - z ~ x", table).r_squared)


def test_bases_span_what_they_should_and_stay_as_fitted():
    new, order = np.array([0.0, 45, 100]), np.argsort(x)
    cubic = pickle.loads(pickle.dumps(cn.lm("y ~ poly(x, 3)", table)))
    assert_allclose(cubic.predict({"x": new}), np.polyval(np.polyfit(x, table.y, 3), new))
    knots = np.r_[[x.min()] * 4, np.quantile(x, [1 / 3, 2 / 3]), [x.max()] * 4]
    spline = interpolate.make_lsq_spline(x[order], table.y.to_numpy()[order], knots)
    assert_allclose(cn.lm("y ~ bs(x, df=5)", table).predict({"x": new}), spline(new))
    beyond = cn.lm("y ~ ns(x, 3)", table).predict({"x": x.max() + np.array([-1e-4, 0, 10, 20])})
    assert_allclose(np.diff(beyond) / [1e-4, 10, 10], (beyond[3] - beyond[2]) / 10, rtol=1e-6)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ f(x)", "functions="),
        ("y ~ {x + 1}", "never run as code"),
        ("y ~ x + 2", "I\\(...\\)"),
        ("y ~ x^z", "highest order"),
        ("y ~ poly(high, 2)", "degree must be"),
        ("y ~ relevel(g, 'd')", "no such level"),
        ("y ~ factor(x > 0)", "only the level"),
    ],
)
def test_what_is_no_formula_is_named(formula, message):
    with pytest.raises(ValueError, match=message):
        cn.lm(formula, FACTORS)
