"""Means, hypotheses and folds, against sums by hand. A check of a mean allows five standard errors."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import cobnut as cn

rng = np.random.default_rng(0)
N = 120
DATA = {
    "f": rng.choice(list("uvw"), N, p=[0.6, 0.3, 0.1]),
    "hot": rng.random(N) < 0.2,
    "x": rng.normal(2, 1, N),
}
DATA |= {"g": np.arange(N) % 6, "h": np.arange(N) % 4, "k": rng.poisson(3, N)}


@cache
def draws():
    model = cn.Model.from_formula(
        "k ~ f + hot + x + (1 | g/h)", DATA, "poisson", priors={"b": "dnorm(0, 0.3)", "sd": "dunif(0.3, 0.4)"}
    )
    return cn.prior(model, 2000, seed=1)


def eta(f, hot, x):
    return draws()["b"] @ [1, f == "v", f == "w", hot, x]


def test_means_average_other_factors_equally_and_leave_groups_out():
    cells = np.array([[eta(f, hot, DATA["x"].mean()) for hot in (0, 1)] for f in "uvw"])
    assert_allclose(cn.means(draws(), "f")["mean"], np.exp(cells).mean(axis=(1, 2)))
    assert_allclose(cn.means(draws(), "f", scale="link")["sd"], cells.mean(axis=1).std(axis=1, ddof=1))
    table = cn.means(draws(), "f", by="hot", at={"x": 5}, contrast="pairwise")
    gap = np.exp(eta("u", 1, 5)) - np.exp(eta("w", 1, 5))
    assert table.labels[:4] == ["u - v | hot = 0", "u - w | hot = 0", "v - w | hot = 0", "u - v | hot = 1"]
    assert_allclose(
        [table["u - w | hot = 1", key] for key in ("mean", "probability")], [gap.mean(), np.mean(gap > 0)]
    )
    with pytest.raises(ValueError, match="x is a number"):
        cn.means(draws(), "x")


def test_group_effects_can_be_left_out_or_drawn_anew():
    new, plain = {"f": "v", "hot": False, "x": [0, 1]}, np.c_[eta("v", 0, 0), eta("v", 0, 1)]
    assert_allclose(np.log(cn.link(draws(), new, n=None, groups="none")), plain)
    assert_allclose(
        np.log(cn.link(draws(), n=None, groups="none")[:, 0]), eta(*(DATA[c][0] for c in ("f", "hot", "x")))
    )
    effects = np.log(cn.link(draws(), new | {"g": 0, "h": 0}, n=None, groups="new", seed=1)) - plain
    z = effects / np.hypot(draws()["sd_g"], draws()["sd_g:h"])[:, None]
    assert_allclose(np.cov(z.T), np.eye(2), atol=5 * (2 / 2000) ** 0.5)


def test_a_hypothesis_is_any_expression_in_the_labels():
    v, w, sd = draws()["b[f[T.v]]"], draws()["b[f[T.w]]"], draws()["sd_g:h"]
    table = cn.hypothesis(
        draws(), ["b[f[T.v]] > 2 * b[f[T.w]]", "exp(sd_g:h)", "sd_g < 0.35 & sd_g:h < 0.35"]
    )
    assert_allclose(table["mean"][:2], [np.mean(v - 2 * w), np.exp(sd).mean()])
    assert_allclose(
        table["probability"], [np.mean(v > 2 * w), np.nan, np.mean((draws()["sd_g"] < 0.35) & (sd < 0.35))]
    )
    for text, message in [
        ("b[xx] > 0", r"Did you mean 'b\[x\]'"),
        ("sd_g == 0", "never exactly"),
        ("1 > 0", "no parameter"),
    ]:
        with pytest.raises(ValueError, match=message):
            cn.hypothesis(draws(), text)


@pytest.mark.parametrize("by", [None, "g"])
def test_folds_give_the_exact_predictive_density(by):
    """With as many folds as rows or groups, there is only one way to make them."""
    y, g = np.array([0.3, 1.1, -0.9, -0.2, 0.8, np.nan]), np.array([1, 1, 2, 2, 3, 3])
    fit = cn.quap(cn.Model("y ~ dnorm(a + u[g], 1); a ~ dnorm(0, 1); u[g] ~ dnorm(0, 0.5)", {"y": y, "g": g}))
    cov, expected = (1 + 0.25 * (g[:, None] == g) + np.eye(6))[:5, :5], []
    for row in range(5):
        rest = np.flatnonzero(g[:5] != g[row]) if by else np.delete(np.arange(5), row)
        weights = np.linalg.solve(cov[np.ix_(rest, rest)], cov[rest, row])
        expected.append(
            stats.norm.logpdf(y[row], weights @ y[rest], (cov[row, row] - weights @ cov[rest, row]) ** 0.5)
        )
    # A mean of 4,000 densities, whose relative sd is below 1: three standard errors or more.
    assert_allclose(cn.kfold(fit, by=by).pointwise / -2, expected, atol=5 / 100)


def located(prior, y):
    return cn.quap(cn.Model(f"y ~ dnorm(a, 1); a ~ {prior}", {"y": y}))


@pytest.mark.parametrize(
    ("prior", "diagnosis"),
    [
        ("dnorm(0, 100)", ""),
        ("dunif(-50, 50)", ""),
        ("dnorm(3, 0.3)", "prior-data conflict"),
        ("dnorm(0, sd=0.01)", "strong prior, weak likelihood"),
    ],
)
def test_sensitivity_tells_a_conflict_from_a_strong_prior(prior, diagnosis):
    assert list(cn.sensitivity(located(prior, np.linspace(-1, 1, 10)))["diagnosis"]) == [diagnosis]


def test_sensitivity_scales_the_top_priors_and_the_whole_likelihood():
    y, g = np.array([0.3, 1.1, -0.9, -0.2]), np.array([1, 1, 2, 2])
    model = cn.Model("y ~ dnorm(u[g], 1); u[g] ~ dnorm(a, 1); a ~ dnorm(0, 2)", {"y": y, "g": g})
    fit = cn.quap(model)
    draws = fit.sample(5)
    priors, likelihood = model.log_densities(draws.flat)
    assert_allclose(priors["a"], stats.norm.logpdf(draws["a"], 0, 2))
    assert_allclose(likelihood, stats.norm.logpdf(y, draws["u"][:, g - 1]).sum(axis=1))
    assert cn.sensitivity(fit).notes[-1] == "The priors of a were scaled."
    with pytest.raises(ValueError, match="prior 'b'"):
        cn.sensitivity(fit, priors="b")


def test_stacking_finds_the_best_mixture():
    y = np.r_[np.linspace(-3, -1, 6), np.linspace(1, 3, 14)]
    fits = {str(m): located(f"dnorm({m}, 0.01)", y) for m in (2, -2, 40)}
    densities = [np.exp(cn.psis(fit).pointwise / -2) for fit in fits.values()]
    grid = np.linspace(0, 1, 10_001)[:, None]
    best = grid[np.argmax(np.log(grid * densities[0] + (1 - grid) * densities[1]).sum(axis=1)), 0]
    table = cn.compare(fits, method="psis", weights="stacking")
    assert_allclose(table["weight"], [best, 1 - best, 0], atol=1e-4)


def test_compare_by_folds():
    fits = {str(m): located(f"dnorm({m}, 0.5)", np.array([0.1, 0.5, -0.3])) for m in (0, 2)}
    assert_allclose(cn.compare(fits, method="kfold")["score"], [cn.kfold(fit).score for fit in fits.values()])


def test_a_row_with_a_high_pareto_k_is_scored_by_a_fit_without_it():
    """The last row all but fixes b. Left out, its density is a mean of 4,000 with a relative sd of 3.8."""
    x, y = np.r_[np.full(9, 0.1), 22], np.r_[np.linspace(-1, 1, 9), 0.5]
    fit = cn.quap(cn.Model("y ~ dnorm(b * x, 1); b ~ dnorm(0, 1)", {"x": x, "y": y}))
    with pytest.warns(UserWarning, match=r"y\[10\]"):
        smoothed = cn.psis(fit)
    exact = cn.psis(fit, refit=True)
    assert not exact.problems and exact.pareto_k[9] == 0
    assert_allclose(exact.pointwise[:9], smoothed.pointwise[:9])
    expected = stats.norm.logpdf(0.5, 0, (1 + 22**2 / 1.09) ** 0.5)
    assert_allclose(exact.pointwise[9] / -2, expected, atol=5 * 3.8 / 4000**0.5)


@pytest.mark.parametrize(
    ("lines", "variance"),
    [
        ("a[g]; a[g] ~ dnorm(0, s)", lambda x: 1.0),
        ("s * z[g]; z[g] ~ dnorm(0, 1)", lambda x: 1.0),
        ("a[g] + c[h]; a[g] ~ dnorm(0, s); c[h] ~ dnorm(0, s / 2)", lambda x: 1.25),
        ("a[gh]; gh <- interaction(g, h); a[gh] ~ dnorm(0, s)", lambda x: 1.0),
        ("log(a[g]); a[g] ~ dlnorm(0, s)", lambda x: 1.0),
        (
            "a[g] + c[g] * x; c(a, c)[g] ~ multi_normal(0, s^2 * cbind(c(1, -0.3), c(-0.3, 0.25)))",
            lambda x: 1 - 0.6 * x + 0.25 * x**2,
        ),
    ],
)
def test_an_average_over_groups_is_the_lognormal_mean_at_each_draw(lines, variance):
    data = {"y": np.arange(12) % 3, "g": list("abc") * 4, "h": np.arange(12) // 3, "x": np.arange(12) / 6}
    text = f"y ~ dpois(mu); log(mu) <- b * x + {lines}; s ~ dunif(0.2, 1.2); b ~ dnorm(0, 1)"
    prior, x = cn.prior(cn.Model(text, data), 20, seed=1), np.array([0.0, 1.0, 2.0])
    expected = np.exp(prior["b"][:, None] * x + prior["s"][:, None] ** 2 * variance(x) / 2)
    assert_allclose(cn.link(prior, {"x": x}, groups="average"), expected, rtol=0.003)
    table = cn.means(prior, "x", at={"x": x}, groups="average")
    assert_allclose(table["mean"], expected.mean(axis=0), rtol=0.003)


def test_sensitivity_leaves_out_a_correlations_diagonal_and_mirror_image():
    model = cn.Model.from_formula("x ~ (hot | g)", DATA)
    labels = cn.sensitivity(cn.prior(model, 200, seed=1)).labels
    assert sum(label.startswith("cor_g") for label in labels) == 1


@pytest.mark.parametrize("family", ["cumulative", "categorical"])
def test_categories_have_the_probabilities_that_their_likelihood_gives(family):
    data = {"y": list("abcabcab"), "f": list("uuuvvvvv"), "g": [0, 1] * 4}
    model = cn.Model.from_formula("y ~ f + (1 | g)", data, family, levels={"y": list("cab")})
    prior = cn.prior(model, 10, seed=1)
    found = cn.link(prior, names="y")
    own = found[:, np.arange(8), ["cab".index(y) for y in data["y"]]]
    assert_allclose(own, np.exp(model.pointwise(prior.flat)["y"]), rtol=1e-9)
    table, averaged = (
        cn.means(prior, "f", groups="average"),
        cn.link(prior, {"f": ["u", "v"]}, names="y", groups="average"),
    )
    assert table.labels[:3] == ["u | y = c", "v | y = c", "u | y = a"]
    assert_allclose(table["mean"], averaged.mean(axis=0).T.ravel())
    assert_allclose(averaged.sum(axis=2), 1)


@pytest.mark.parametrize(
    ("left", "family", "mean"),
    [
        ("k", "zero_inflated_poisson", lambda p, mu: (1 - p["zi"]) * mu),
        ("k", "hurdle_poisson", lambda p, mu: (1 - p["hu"]) * mu / -np.expm1(-mu)),
        ("n | cens(c) + weights(n)", "weibull", lambda p, mu: mu),
        ("k | trials(n)", "binomial", lambda p, mu: 4 * mu),
    ],
)
def test_an_outcomes_name_gives_its_expected_value(left, family, mean):
    data = {"k": [0, 1, 3], "n": [3, 4, 5], "c": [0, 1, 0], "x": [0.0, 1, 2]}
    prior, new = (
        cn.prior(cn.Model.from_formula(f"{left} ~ x", data, family), 10, seed=1),
        {"x": [0.5], "n": [4]},
    )
    assert_allclose(cn.link(prior, new, names=left[0])[:, 0], mean(prior, cn.link(prior, new)[:, 0]))
