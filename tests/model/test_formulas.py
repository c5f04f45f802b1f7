"""What a formula stands for, against SciPy's densities."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from shared_files import SHARED, needs_shared

import cobnut as cn
from cobnut.data.ownership import may_change

rng = np.random.default_rng(0)
N = 36
x, g, h = rng.normal(3, 2, N), np.arange(N) % 4, np.arange(N) % 3
k, share, w = rng.integers(0, 5, N), rng.uniform(0.1, 0.9, N), rng.uniform(0.5, 2, N)
y, side = rng.gamma(3, 1, N), np.arange(N) % 3 - 1
DATA = pd.DataFrame({"x": x, "g": g, "h": h, "k": k, "n": 6, "y": y, "share": share, "w": w, "side": side})
DATA = DATA.assign(
    f=np.array(list("abc"))[h], some=y * (k > 0), part=share * (k > 0), yes=np.where(k > 1, "yes", "no")
)
ETA = 0.4 - 0.1 * x
RATE, P = np.exp(ETA), special.expit(ETA)
POINT = {"b": [0.4, -0.1], "sigma": 1.3, "nu": 5, "shape": 2.5, "phi": 4, "zi": 0.2, "hu": 0.2}
POINT |= {"b_sigma": [0.1, 0.2], "b_zi": [0.4, -0.1], "b_b": [0.4, -0.1], "b_c": [1, 0]}
NEGATIVE_BINOMIAL = stats.nbinom(2.5, 2.5 / (2.5 + RATE))


def hurdle(values, log_density):
    return np.where(values == 0, np.log(0.2), np.log(0.8) + log_density)


@pytest.mark.parametrize(
    ("formula", "family", "link", "expected"),
    [
        ("y ~ x", "gaussian", None, stats.norm.logpdf(y, ETA, 1.3)),
        ("log(y) ~ x + offset(w)", "student", None, stats.t.logpdf(np.log(y), 5, ETA + w, 1.3)),
        ("y / w ~ x", "gaussian", "log", stats.norm.logpdf(y / w, RATE, 1.3)),
        ("y ~ x; sigma ~ x", "gaussian", None, stats.norm.logpdf(y, ETA, np.exp(0.1 + 0.2 * x))),
        ("y | se(w) ~ x", "gaussian", None, stats.norm.logpdf(y, ETA, w)),
        ("y | se(w, sigma=TRUE) ~ x", "gaussian", None, stats.norm.logpdf(y, ETA, np.hypot(w, 1.3))),
        ("yes ~ x", "binomial", "probit", stats.bernoulli.logpmf(k > 1, special.ndtr(ETA))),
        ("k > 1 ~ x", "bernoulli", None, stats.bernoulli.logpmf(k > 1, P)),
        ("cbind(k, n - k) ~ x", "binomial", None, stats.binom.logpmf(k, 6, P)),
        ("cbind(k, h) ~ x", "binomial", None, stats.binom.logpmf(k, k + h, P)),
        (
            "k | trials(n) + weights(w) ~ x",
            "beta_binomial",
            None,
            w * stats.betabinom.logpmf(k, 6, 4 * P, 4 - 4 * P),
        ),
        ("k ~ x", "poisson", "sqrt", stats.poisson.logpmf(k, ETA**2)),
        ("k ~ x", "nbinom2", None, NEGATIVE_BINOMIAL.logpmf(k)),
        ("y ~ x", "Gamma", None, stats.gamma.logpdf(y, 2.5, scale=RATE / 2.5)),
        ("y ~ x", "lognormal", None, stats.lognorm.logpdf(y, 1.3, scale=RATE)),
        ("y ~ x", "weibull", None, stats.weibull_min.logpdf(y, 2.5, scale=RATE / special.gamma(1.4))),
        ("share ~ x", "beta", None, stats.beta.logpdf(share, 4 * P, 4 - 4 * P)),
        (
            "y | cens(side) ~ x",
            "exponential",
            None,
            np.choose(side + 1, [np.log(-np.expm1(-y / RATE)), -ETA - y / RATE, -y / RATE]),
        ),
        (
            "k ~ x; zi ~ x",
            "zero_inflated_poisson",
            None,
            np.log(P * (k == 0) + (1 - P) * stats.poisson.pmf(k, RATE)),
        ),
        ("part ~ x", "zero_inflated_beta", None, hurdle(k, stats.beta.logpdf(share, 4 * P, 4 - 4 * P))),
        (
            "k ~ x",
            "hurdle_negbinomial",
            None,
            hurdle(k, NEGATIVE_BINOMIAL.logpmf(k) - NEGATIVE_BINOMIAL.logsf(0)),
        ),
        ("some ~ x", "hurdle_gamma", None, hurdle(k, stats.gamma.logpdf(y, 2.5, scale=RATE / 2.5))),
        (
            "f ~ x",
            "categorical",
            None,
            special.log_softmax(np.c_[0 * x, ETA, 1 + 0 * x], axis=1)[np.arange(N), h],
        ),
    ],
)
def test_each_family_and_addition(formula, family, link, expected):
    model = cn.Model.from_formula(formula, DATA, family, link=link)
    point = model.variables.pack({v.name: POINT[v.name] for v in model.variables})
    assert_allclose(*model.pointwise([point]).values(), [expected], rtol=1e-9)
    pasted, free = cn.Model(model.text, DATA), model.target.unconstrain(point)
    value, gradient = model.target.value_and_grad(free)
    assert value == pytest.approx(pasted.target.density().function(free)) and np.isfinite(gradient).all()
    assert np.isfinite(*model.simulate([point], rng=np.random.default_rng(0)).values()).all()


def test_cutpoints_take_the_place_of_the_intercept():
    model = cn.Model.from_formula("side ~ f", DATA, "cumulative")
    assert model.target.names == ["b[f[T.b]]", "b[f[T.c]]", "cutpoints[1]", "cutpoints[2]"]
    eta, edges = np.array([0, 1, 3])[h], np.array([-np.inf, -1, 2, np.inf])
    expected = np.log(special.expit(edges[side + 2] - eta) - special.expit(edges[side + 1] - eta))
    assert model.log_likelihood([1, 3, -1, 2]) == pytest.approx(expected.sum())


@pytest.mark.parametrize(
    ("term", "effects", "correlated"),
    [
        ("(x | g)", lambda p: p["r_g"][g, 0] + p["r_g"][g, 1] * x, True),
        ("(1 + x || g)", lambda p: p["r_g"][g, 0] + p["r_g"][g, 1] * x, False),
        ("(0 + f | g)", lambda p: p["r_g"][g, h], True),
        ("(1 | g) + (0 + x | g)", lambda p: p["r_g"][g] + p["r_g_"][g, 0] * x, False),
        ("(1 | g/h)", lambda p: p["r_g"][g] + p["r_g:h"][3 * g + h], False),
        ("(1 | g) + (1 | f)", lambda p: p["r_g"][g] + p["r_f"][h], False),
    ],
)
def test_group_terms(term, effects, correlated):
    model = cn.Model.from_formula(f"y ~ 0 + {term}", DATA)
    draw = model.prior_draws(1, np.random.default_rng(0))
    expected = effects(model.variables.unpack(draw[0]))
    assert ("cor_g" in model.variables) == correlated
    assert_allclose(model.link(draw)["mu"][0], expected)
    assert_allclose(model.link(draw, DATA.iloc[[7, 2]])["mu"][0], expected[[7, 2]])


def test_a_smooth_follows_a_curve_and_goes_straight_on():
    t = np.linspace(0, 6, 120)
    data = {"t": t, "f": np.resize(["u", "v"], 120)}
    data["y"] = np.where(data["f"] == "u", np.sin(t), t / 3) + np.random.default_rng(0).normal(0, 0.02, 120)
    fit = cn.nuts(cn.Model.from_formula("y ~ f + s(t, by=f)", data), n_samples=200, seed=1)
    assert_allclose(
        cn.link(fit, {"t": [1, 4.5, 3], "f": list("uuv")}).mean(axis=0),
        [np.sin(1), np.sin(4.5), 1],
        atol=0.04,
    )
    assert_allclose(np.diff(cn.link(fit, {"t": [6, 8, 10], "f": "u"}), 2), 0, atol=1e-9)


@pytest.mark.parametrize("right", ["x + f + s(w)", "0 + x + (x | g)"])
def test_a_change_of_units_changes_no_prediction(right):
    moves = "0 +" not in right
    other = DATA.assign(x=1e6 * (x + 40 * moves), y=1e-5 * y + 1e3 * moves, w=w / 7)
    first, second = (
        cn.link(cn.prior(cn.Model.from_formula(f"y ~ {right}", d), 20, seed=1)) for d in (DATA, other)
    )
    assert_allclose((second - 1e3 * moves) * 1e5, first, atol=0.005 * first.std())


def test_priors_by_name_and_by_class():
    priors = {"b": "normal(0, 2)", "x": "lognormal(0, 1)", "Intercept": "student_t(3, 1, 2)", "sd": "dexp(2)"}
    model = cn.Model.from_formula("y ~ x + w + (1 | g)", DATA, priors=priors | {"sigma": "normal(0, 1)"})
    centred = 0.5 + 0.3 * x.mean() - w.mean()
    expected = stats.t.logpdf(centred, 3, 1, 2) + stats.lognorm.logpdf(0.3, 1) + stats.norm.logpdf(-1, 0, 2)
    expected += np.log(2) - 2 + 4 * stats.norm.logpdf(0) + stats.norm.logpdf(2)
    assert model.log_prior({"b": [0.5, 0.3, -1], "r_g": 0, "sd_g": 1, "sigma": 2}) == pytest.approx(expected)
    assert cn.prior(model, 50, seed=1)["b[x]"].min() > 0


def test_incomplete_rows_are_counted_and_the_rest_keep_their_numbers(tmp_path):
    data = DATA.assign(
        x=np.where(np.arange(N) == 1, np.nan, x), f=DATA.f.mask(np.arange(N) == 2), junk=np.nan
    )
    estimate = cn.quap(cn.Model.from_formula("y ~ x * f", data))
    assert "Rows left out for missing values: 2" in estimate.model.text
    estimate.save(tmp_path / "fit.nc")
    loaded = cn.load(tmp_path / "fit.nc")
    assert_allclose(cn.link(loaded, DATA[:2]), cn.link(estimate, DATA[:2]))
    assert list(cn.psis(loaded).to_pandas().index[:2]) == ["y[1]", "y[4]"]


def test_columns_may_have_the_names_that_the_lines_would_use():
    data = {"mu": y, "b": x, "X": w, "sigma": g}
    model = cn.Model.from_formula("mu ~ .", data)
    assert_allclose(cn.mle(model)["b_"], cn.lm("mu ~ .", data).par, atol=1e-6)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ xx", {}, "no column 'xx'. Did you mean 'x'"),
        ("y ~ x", {"family": "poison"}, "Did you mean 'poisson'"),
        ("y ~ x", {"link": "logit"}, "gaussian has no link 'logit'"),
        ("y ~ x; zi ~ x", {}, "no 'zi' to give a formula to"),
        ("y ~ x * (1 | g)", {}, "a term of its own"),
        ("y | mi() ~ x", {}, "not known on the left"),
        ("y | cens(k) ~ x", {}, "Its codes are"),
        ("f ~ x", {}, "f is text"),
        ("f ~ x", {"family": "bernoulli"}, "must have two values"),
        ("k ~ x", {"family": "binomial"}, "needs its trials"),
        ("y ~ x", {"priors": {"sd": "dexp(1)"}}, "priors has 'sd'"),
        ("y ~ x", {"priors": {"b": "dnorm(0, 1); z ~ dexp(1)"}}, "one distribution"),
        ("y ~ x + ar(h, g, p=2)", {}, "Its order is 1"),
        ("k ~ x + ar(h, g)", {"family": "poisson"}, "plain gaussian"),
        ("y ~ x + ar1(h | g)", {}, "is written ar1"),
        ("y ~ log(k)", {}, "infinite in row"),
    ],
)
def test_mistakes_are_named(formula, options, message):
    with pytest.raises(cn.ModelError, match=message):
        cn.Model.from_formula(formula, DATA, **options)


SAMPLED = """dyestuff_reml dyestuff2_singular sleepstudy sleepstudy_uncorrelated_reml penicillin pastes
insteval cbpp verbagg grouseticks salamanders insurance mcycle_spline housing"""


def model_of_case(name):
    case = json.loads((SHARED / "mixed" / "cases.json").read_text())[name]
    data = pd.read_csv(SHARED / "mixed" / "data" / f"{case['data']}.csv")
    further = (f"; {own} {case[key]}" for key, own in (("dispersion", "sigma"), ("zi", "zi")) if key in case)
    data = data.astype(dict.fromkeys(case.get("factors", []), "category"))
    return cn.Model.from_formula(case["formula"] + "".join(further), data, case["family"])


@needs_shared
@pytest.mark.parametrize("name", ["insurance", "mcycle_spline", "housing"])
def test_a_model_without_groups_has_the_likelihood_that_r_finds(name):
    model, answer = model_of_case(name), json.loads((SHARED / "mixed" / "answers.json").read_text())[name]
    estimate, errors = cn.mle(model), np.array(list(answer["standard_errors"].values()))
    assert model.log_likelihood(estimate.par) == pytest.approx(answer["log_likelihood"], abs=0.002)
    assert np.all(abs(estimate["b"] - list(answer["estimates"].values())) < 0.01 * errors)
    assert_allclose(estimate.sd[: len(errors)], errors, rtol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "family"),
    [("y ~ x + (x | g)", "gaussian"), ("k | trials(n) ~ x + (1 | g)", "binomial"), ("y ~ s(x)", "gaussian")],
)
def test_formulas_are_calibrated_under_their_default_priors(formula, family):
    """Each has a false alarm rate of 1%."""
    data = {"y": np.sin(x) + g, "x": x, "g": np.arange(N) % 6, "k": h, "n": np.full(N, 5)}
    found = cn.calibrate(cn.Model.from_formula(formula, data, family), 100, seed=1, n_chains=1)
    assert found.ok, found


def test_the_default_table_has_the_coefficients_and_not_the_group_effects():
    draws = cn.prior(cn.Model.from_formula("y ~ x + (x | g)", {"y": np.sin(x), "x": x, "g": g}), 20, seed=1)
    assert {label.split("[")[0] for label in cn.precis(draws)} == {"b", "sd_g", "cor_g", "sigma"}
    assert len(cn.precis(draws, depth=2)) == len(cn.precis(draws)) + 8


@pytest.mark.parametrize("gap", [False, True])
def test_a_design_with_few_distinct_rows_is_looked_up_beside_crossed_groups(gap):
    rng, n = np.random.default_rng(0), 2400
    data = {name: rng.integers(0, size, n) for name, size in {"f": 6, "k": 2, "s": 200, "d": 50}.items()}
    data["y"] = np.where(gap * (np.arange(n) == 5), np.nan, rng.normal(size=n))
    text = cn.Model.from_formula("y ~ factor(f) * k + (1 | s) + (1 | d)", data).text
    model = cn.Model(text, data)
    assert "row_kind" in model.target.code.emitter.script.constants
    point = model.variables.unpack(model.prior_draws(1, rng)[0])
    own = np.eye(6)[data["f"], 1:]
    design = np.column_stack([np.ones(n), own, data["k"], own * data["k"][:, None]])
    mu = design @ point["b"] + point["r_s"][data["s"]] + point["r_d"][data["d"]]
    expected = np.nansum(stats.norm.logpdf(data["y"], mu, point["sigma"]))
    assert model.log_likelihood(point) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("term", ["ar(t, g)", "ar(gr=g, time=t, p=1)", "ar1(0 + factor(t) | g)"])
def test_errors_or_effects_in_a_series_have_the_likelihood_of_their_covariance(term):
    t = np.arange(N) // 4
    data = {"y": np.sin(t / 2 + g) + 0.3 * np.cos(np.arange(N) ** 2), "x": x, "t": t, "g": g}
    fit = cn.mle(cn.Model.from_formula(f"y ~ x + {term}", data))
    rho, sd, noise = (
        (fit["ar_g_t"], fit["sd_g_t"], fit["sigma"]) if "|" in term else (fit["ar"], fit["sigma"], 0)
    )
    cov = np.equal.outer(g, g) * sd**2 * rho ** abs(t[:, None] - t) + noise**2 * np.eye(N)
    expected = stats.multivariate_normal(fit["b"][0] + fit["b"][1] * x, cov).logpdf(data["y"])
    assert fit.log_likelihood == pytest.approx(expected, abs=1e-4)
    assert fit.model.group_columns == ("g",)


@pytest.mark.parametrize(
    ("left", "theirs", "ours"),
    [("k", "truncated_nbinom2", "hurdle_negbinomial"), ("some", "ziGamma", "hurdle_gamma")],
)
def test_zeros_beside_a_family_that_has_none_are_a_hurdle(left, theirs, ours):
    spelt = ((f"{left} ~ x; zi ~ x", theirs), (f"{left} ~ x; hu ~ x", ours))
    first, second = (
        cn.Model.from_formula(text, DATA, family).text.splitlines()[1:] for text, family in spelt
    )
    assert first == second


@pytest.mark.parametrize(
    "right",
    [
        "t * f",
        "0 + f + f:t",
        "I(t^2) + t + log(w)",
        "t * x * f",
        "poly(t, 2, raw=TRUE) * f",
        "f + s(t, by=f)",
    ],
)
def test_the_priors_of_coefficients_do_not_follow_a_distant_zero(right):
    t = np.arange(N) // 4 - 4.0
    near, far = (cn.Model.from_formula(f"y ~ {right}", DATA.assign(t=own)) for own in (t, t + 2010))
    draws = [model.prior_draws(5, np.random.default_rng(0)) for model in (near, far)]
    assert_allclose(far.link(draws[1])["mu"], near.link(draws[0])["mu"], atol=1e-4)
    assert far.log_prior(draws[1][0]) == pytest.approx(near.log_prior(draws[0][0]), abs=1e-4)


def test_a_given_prior_is_on_the_coefficient_itself_beside_a_distant_zero():
    model = cn.Model.from_formula("y ~ t * f", DATA.assign(t=2000 + g), priors={"f[T.b]": "dunif(0, 1)"})
    draws = cn.prior(model, 50, seed=1)
    assert np.ptp(draws["b[f[T.b]]"]) < 1 and np.ptp(draws["b[f[T.c]]"]) > 1000
    with pytest.raises(cn.ModelError, match="back to itself"):
        cn.Model(model.text.replace("rbind(", "rbind(c(6, 4, 1), "), model.dataset)


def test_the_priors_of_group_effects_do_not_follow_a_distant_zero():
    t = np.arange(N) // 4 - 4.0
    near, far = (
        cn.prior(cn.Model.from_formula("y ~ t + (t | g)", {"y": y, "t": own, "g": g}), 20, seed=1)
        for own in (t, t + 2010)
    )
    assert_allclose(
        cn.link(far, {"t": [2003, 2020], "g": 1}), cn.link(near, {"t": [-7, 10], "g": 1}), atol=1e-8
    )
    assert_allclose(far["sd_g[Intercept at t=2010]"], near["sd_g[Intercept]"])
    with pytest.raises(cn.ModelError, match="a 0 for the intercept"):
        cn.Model(far.model.text.replace("c(0, 2010)", "c(1, 2010)"), far.model.data)


@needs_shared
def test_a_smooth_of_the_default_size_follows_a_sharp_curve_as_mgcv_does():
    """From gam(accel ~ s(times), method = "REML"), whose standard errors are about 6."""
    model = cn.Model.from_formula("accel ~ s(times)", pd.read_csv(SHARED / "mixed" / "data" / "mcycle.csv"))
    found = cn.link(cn.mle(model, reml=True), {"times": [10, 20, 30, 40]}, seed=1).mean(axis=0)
    assert_allclose(found, [2.04, -115.73, 29.35, 3.42], atol=1.5)


@needs_shared
@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLED.split())
def test_each_of_rs_cases_samples_with_no_failed_check(name):
    """No check failed in 78 runs of the small cases, so the false-alarm rate of each is under 4%."""
    assert (found := cn.nuts(model_of_case(name), seed=1).diagnose()).ok, found


def test_dates_are_a_trend_or_a_factor_only_when_that_is_said():
    days = np.array([0, 1, 5, 31, 60, 61, 400])
    y = 0.5 * days + np.random.default_rng(0).normal(size=7)
    data = {"y": y, "when": np.datetime64("2020-01-01") + days}
    with pytest.raises(cn.ModelError, match=r"as.numeric\(when\) to count days"):
        cn.Model.from_formula("y ~ when", data)
    fit = cn.mle(cn.Model.from_formula("y ~ as.numeric(when)", data))
    later = fit.model.link(fit.par[None], {"when": ["2022-01-01"]}, names="mu")["mu"]
    assert later.item() == pytest.approx(np.polyval(np.polyfit(days, y, 1), 731))
    with pytest.raises(cn.ModelError, match="'soon' is not a date"):
        cn.link(fit, {"when": ["soon"]})
    assert cn.Model.from_formula("y ~ factor(when)", data).variables["b"].shape == (7,)


def test_compiled_code_needs_no_copy_of_a_design():
    model = cn.Model.from_formula("y ~ x", {"y": [1.0, 3.0, 2.0], "x": [0.0, 1.0, 2.0]})
    assert not may_change(model.target.code.emitter.script.constants["X"])
