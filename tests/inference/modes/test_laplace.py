"""`mle` and `quap` with the effects integrated out, against closed forms, dense algebra and R."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse, special, stats
from shared_files import SHARED, needs_shared

import cobnut as cn
from cobnut.inference.methods import MethodName
from cobnut.inference.modes.laplace.factors import Factor, Structure
from cobnut.inference.modes.laplace.fitting import LaplaceFit
from cobnut.inference.modes.laplace.sparsity import find_passes

pytestmark = pytest.mark.filterwarnings("error::cobnut.EstimationWarning")

rng = np.random.default_rng(0)
GROUPS, EACH = 12, 5
N = GROUPS * EACH
g, h, x = np.repeat(np.arange(GROUPS), EACH), rng.integers(0, 5, N), rng.normal(size=N)
u = rng.normal(0, 1, (GROUPS, 2))
y = rng.normal(3 + x + 2 * u[g, 0] + u[g, 1] * x + rng.normal(0, 1, 5)[h], 0.7)
k = rng.poisson(np.exp(1 + 0.3 * x + 0.7 * u[g, 0] + rng.normal(0, 0.5, 5)[h]))
DATA = {"y": y, "k": k, "x": x, "g": g, "h": h, "w": rng.normal(size=N)}
X, SAME = np.column_stack([np.ones(N), x]), g[:, None] == g

PRIORS = "; a ~ dnorm(0, 5); s ~ dexp(1); sigma ~ dexp(1)"
ONE_WAY = "y ~ dnorm(mu, sigma); mu <- a + r[g]; r[g] ~ dnorm(0, s)" + PRIORS
MEANS = y.reshape(GROUPS, EACH).mean(axis=1)
WITHIN = np.sum((y - MEANS[g]) ** 2) / (N - GROUPS)


def formula(text, data=DATA, family="gaussian", **options):
    return cn.mle(cn.Model.from_formula(text, data, family), **options)


def error_of(fit, name):
    return fit.variables.select(fit.sd, name)[()]


@pytest.mark.parametrize("reml", [False, True])
@pytest.mark.parametrize("unit", [1, 1e-5, 1e6])
def test_a_balanced_design_has_the_estimates_of_the_analysis_of_variance(reml, unit):
    fit = cn.mle(cn.Model(ONE_WAY, DATA | {"y": y * unit}), reml=reml)
    of_means = np.var(MEANS, ddof=reml)
    between = of_means - WITHIN / EACH
    expected = np.array([y.mean(), between**0.5, WITHIN**0.5])
    assert_allclose([fit["a"], fit["s"], fit["sigma"]], expected * unit, rtol=1e-4)
    assert error_of(fit, "a") == pytest.approx(unit * (of_means / GROUPS) ** 0.5, rel=1e-4)
    assert error_of(fit, "sigma") == pytest.approx(unit * (WITHIN / 2 / (N - GROUPS)) ** 0.5, rel=1e-3)
    share = between / of_means
    assert_allclose(fit["r"] / unit, share * (MEANS - y.mean()), atol=1e-4)
    assert_allclose(error_of(fit, "r") / unit, (between * (1 - share + share / GROUPS)) ** 0.5, rtol=1e-4)
    expected = stats.multivariate_normal(np.full(N, y.mean()), between * SAME + WITHIN * np.eye(N)).logpdf(y)
    expected += reml * np.log(2 * np.pi * of_means / GROUPS) / 2 - (N - reml) * np.log(unit)
    assert fit.log_likelihood == pytest.approx(expected, abs=1e-6)
    assert [fit.aic, fit.bic] == pytest.approx([6 - 2 * expected, 3 * np.log(N) - 2 * expected])
    assert fit.converged and not fit.problems


@pytest.mark.parametrize(
    "lines",
    [
        "mu <- r[g]; r[g] ~ dnorm(a, s)",
        "mu <- a + s * z[g]; z[g] ~ dnorm(0, 1)",
        "r <- z * sqrt(s); mu <- a + r[g]; vector[g]:z ~ dnorm(0, 1)",
    ],
)
def test_each_spelling_of_a_hierarchy_has_the_same_likelihood(lines):
    fit = cn.mle(cn.Model(f"y ~ dnorm(mu, sigma); {lines}{PRIORS}", DATA))
    assert fit.log_likelihood == pytest.approx(cn.mle(cn.Model(ONE_WAY, DATA)).log_likelihood, abs=1e-6)
    assert fit.n_parameters == 3


def test_coefficients_that_the_likelihood_can_tell_from_their_multiplier_are_not_effects():
    text = "y ~ dnorm(a + z[g] * exp(-s * x), sigma); z[g] ~ dnorm(0, 1)" + PRIORS
    assert cn.Model(text, DATA).effects == ()


def test_a_variance_of_zero_is_reported_as_such_and_predicts():
    flat = y - 0.9 * MEANS[g]
    fit = cn.mle(cn.Model(ONE_WAY, DATA | {"y": flat}))
    assert fit["s"] == 0 and np.isnan(error_of(fit, "s")) and fit.converged and not fit.problems
    assert fit.log_likelihood == pytest.approx(
        stats.norm(flat.mean(), flat.std()).logpdf(flat).sum(), abs=1e-4
    )
    assert error_of(fit, "a") == pytest.approx(flat.std() / N**0.5, rel=1e-4)
    assert "s is 0" in str(fit)
    assert np.isfinite(cn.sim(fit)).all()


def test_a_bound_that_holds_a_variance_back_is_a_trouble():
    with pytest.warns(cn.EstimationWarning, match="on a bound, at s = 0.5"):
        cn.mle(cn.Model(ONE_WAY.replace("s ~ dexp(1)", "s ~ dunif(0, 0.5)"), DATA))


def profiled(factor, y, Z):
    """The log likelihood of correlated effects, by dense algebra."""
    loadings = Z @ np.array([[factor[0], 0], [factor[1], factor[2]]])
    lower = np.linalg.cholesky(np.eye(N) + loadings @ loadings.T * SAME)
    squares = np.linalg.lstsq(np.linalg.solve(lower, X), np.linalg.solve(lower, y))[1][0]
    return -np.log(np.diag(lower)).sum() - N / 2 * (1 + np.log(2 * np.pi * squares / N))


@pytest.mark.parametrize("is_singular", [False, True])
def test_correlated_effects_reach_the_best_covariance_even_at_its_edge(is_singular):
    noise = y - np.concatenate([X[g == j] @ np.linalg.lstsq(X[g == j], y[g == j])[0] for j in range(GROUPS)])
    outcome = noise + u[g, 0] * (1 - x) if is_singular else y
    fit = formula("y ~ x + (x | g)", DATA | {"y": outcome})
    best = optimize.minimize(lambda factor: -profiled(factor, outcome, X), [1, 0, 1])
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=1e-4)
    assert (fit["cor_g"][0, 1] == -1) == is_singular == ("cor_g is singular" in str(fit))
    assert fit.n_parameters == 6 and np.isfinite(cn.link(fit)).all()


def crossed_counts(point):
    """Laplace's approximation, by dense algebra."""
    Z = np.hstack([np.eye(GROUPS)[g] * point[2], np.eye(5)[h] * point[3]])
    z = np.zeros(Z.shape[1])
    for _ in range(30):
        rate = np.exp(X @ point[:2] + Z @ z)
        precision = np.eye(len(z)) + Z.T @ (rate[:, None] * Z)
        z = z + np.linalg.solve(precision, Z.T @ (k - rate) - z)
    return stats.poisson(rate).logpmf(k).sum() - z @ z / 2 - np.linalg.slogdet(precision)[1] / 2


def test_crossed_counts_have_the_value_the_gradient_and_the_errors_of_dense_algebra():
    model = cn.Model.from_formula("k ~ x + (1 | g) + (1 | h)", DATA, "poisson")
    laplace = LaplaceFit(model.target, model, MethodName.mle, False)
    at = laplace.marginal.at(np.array([0.5, 0.1, -1.0, 0.3]), np.zeros(GROUPS + 5))

    def in_logs(free):
        return -crossed_counts(np.r_[free[:2], np.exp(free[2:])])

    assert at.value == pytest.approx(in_logs(at.x), abs=1e-7)
    slopes = [(in_logs(at.x + step) - in_logs(at.x - step)) / 2e-5 for step in 1e-5 * np.eye(4)]
    assert_allclose(laplace.marginal.slopes(at).gradient, slopes, atol=1e-6)

    fit, steps = laplace.estimate(), 1e-3 * np.eye(4)
    peak = np.r_[fit["b"], fit["sd_g"], fit["sd_h"]]
    corners = [(p * q, p, q) for p in (1, -1) for q in (1, -1)]
    hessian = [
        [sum(sign * crossed_counts(peak + p * a + q * b) for sign, p, q in corners) / 4e-6 for a in steps]
        for b in steps
    ]
    assert_allclose(fit.vcov_of(["b", "sd_g", "sd_h"]), -np.linalg.inv(hessian), rtol=2e-3, atol=1e-6)


@pytest.mark.parametrize("spread", ["", "; sigma ~ x"])
def test_a_linear_model_has_the_gradient_and_the_hessian_of_its_differences(spread):
    model = cn.Model.from_formula("y ~ x * w + I(x^2) + (1 + x | g) + (1 | h)" + spread, DATA)
    marginal = LaplaceFit(model.target, model, MethodName.mle, False).marginal
    start, effects = np.cos(np.arange(marginal.dim)) / 2, np.zeros(marginal.n_effects)
    steps, at = 1e-5 * np.eye(marginal.dim), marginal.at(start, effects)
    pairs = [[marginal.at(start + sign * step, effects) for sign in (1, -1)] for step in steps]
    assert marginal.is_linear
    assert_allclose(marginal.slopes(at).gradient, [(a.value - b.value) / 2e-5 for a, b in pairs], atol=1e-5)
    bends = [(b.joint_gradient - a.joint_gradient)[: marginal.dim] / 2e-5 for a, b in pairs]
    assert_allclose(marginal.response(at).exact, bends, rtol=1e-6, atol=1e-5)


def test_two_categories_are_a_logistic_regression():
    data = DATA | {"side": np.where(k > 2, "up", "down")}
    fits = [formula("side ~ x + (1 | g)", data, family) for family in ("categorical", "bernoulli")]
    assert fits[0].log_likelihood == pytest.approx(fits[1].log_likelihood, abs=1e-6)


def test_a_predictor_far_from_zero_changes_nothing():
    near, far = (formula("k > 2 ~ x + (1 | g)", DATA | {"x": x + shift}, "bernoulli") for shift in (0, 2000))
    assert far.log_likelihood == pytest.approx(near.log_likelihood, abs=1e-6)
    assert [far["b[x]"], error_of(far, "b[x]")] == pytest.approx(
        [near["b[x]"], error_of(near, "b[x]")], rel=1e-3
    )


@pytest.mark.parametrize(
    ("text", "family"), [("y ~ t + (t | g)", "gaussian"), ("k ~ t + w + (t + w | g)", "poisson")]
)
def test_a_slope_whose_predictor_is_far_from_zero_changes_nothing(text, family):
    near, far = (formula(text, DATA | {"t": t}, family) for t in (x, 2000 + x))
    assert far.log_likelihood == pytest.approx(near.log_likelihood, abs=1e-5) and not far.problems
    for name in ("b[t]", "sd_g[t]", "r_g[3,t]"):
        assert (far[name], error_of(far, name)) == pytest.approx((near[name], error_of(near, name)), rel=5e-3)
    assert np.isfinite(cn.sim(far, groups="new", n=20)).all()


def test_a_factor_of_the_covariance_gives_the_errors_of_its_sds_and_correlations():
    lines = """y ~ dnorm(mu, sigma); mu <- a + b * x + v[g, 1] + v[g, 2] * x; c(a, b) ~ dnorm(0, 5)
        vector[2]:v[g] ~ multi_normal({}, Rho, s); Rho ~ lkj(2); s ~ dexp(1); sigma ~ dexp(1)"""
    factored, plain = (cn.mle(cn.Model(lines.format(mean), DATA)) for mean in ("0", "0 * sigma"))
    assert factored.integrated.factored and not plain.integrated.factored
    assert_allclose(factored.par, plain.par, atol=1e-3)
    assert_allclose(factored.sd, np.sqrt(np.diag(factored.vcov)), atol=1e-9)
    assert_allclose(
        factored.vcov_of(["a", "b", "s", "Rho"]), plain.vcov_of(["a", "b", "s", "Rho"]), atol=1e-3
    )


def test_effects_on_a_map_have_the_likelihood_of_their_covariance():
    W = np.eye(GROUPS, k=1) + np.eye(GROUPS, k=3)
    lines = ONE_WAY.replace("dnorm(0, s)", "icar(s, W)")
    fit = cn.mle(cn.Model(lines, DATA | {"W": (W := W + W.T)}))
    prior, Z = fit["s"] ** 2 * np.linalg.pinv(np.diag(W.sum(axis=0)) - W), np.eye(GROUPS)[g]
    covariance = Z @ prior @ Z.T + fit["sigma"] ** 2 * np.eye(N)
    assert fit.log_likelihood == pytest.approx(
        stats.multivariate_normal(None, covariance).logpdf(y - fit["a"])
    )
    gain = prior @ Z.T @ np.linalg.inv(covariance)
    assert_allclose(fit["r"], gain @ (y - fit["a"]), atol=1e-6)
    assert_allclose(fit.vcov_of("r"), prior - gain @ Z @ prior, atol=1e-6)
    assert_allclose(fit.sd, np.sqrt(np.diag(fit.vcov)))
    assert_allclose(fit.sample(5, seed=1)["r"].sum(axis=-1), 0, atol=1e-12)


def test_positive_effects_are_integrated_on_the_log_scale():
    text = "k ~ dpois(rate[g]); rate[g] ~ dgamma(shape, shape / m); c(shape, m) ~ dexp(1)"
    fit = cn.mle(cn.Model(text, DATA))
    a, b = fit["shape"], fit["shape"] / fit["m"]
    total = a + np.bincount(g, k)
    stirling = (total - 0.5) * np.log(total) - total + np.log(2 * np.pi) / 2
    each = stirling - total * np.log(b + EACH) + a * np.log(b) - special.gammaln(a)
    assert fit.log_likelihood == pytest.approx(each.sum() - special.gammaln(k + 1).sum(), abs=1e-6)
    assert_allclose(fit["rate"], total / (b + EACH))
    assert (fit.default_draws["rate"] > 0).all()


def test_missing_predictors_are_integrated_out():
    gaps = np.arange(N) % 6 == 0
    text = "y ~ dnorm(a + b * x, sigma); x ~ dnorm(m, s); c(b, m) ~ dnorm(0, 1)" + PRIORS
    fit = cn.mle(cn.Model(text, {"y": y, "x": np.where(gaps, np.nan, x)}))
    a, b, m, s, sigma = (fit[name] for name in ("a", "b", "m", "s", "sigma"))
    whole = stats.norm(a + b * x, sigma).logpdf(y) + stats.norm(m, s).logpdf(x)
    expected = np.where(gaps, stats.norm(a + b * m, np.hypot(sigma, b * s)).logpdf(y), whole).sum()
    assert fit.log_likelihood == pytest.approx(expected, abs=1e-6) and fit.n_parameters == 5


@pytest.mark.parametrize("reml", [False, True])
def test_a_series_of_effects_has_the_likelihood_of_its_covariance(reml):
    model = cn.Model("y ~ dnorm(r[g], sigma); r[g] ~ ar1(a, s, rho); rho ~ dunif(-1, 1)" + PRIORS, DATA)
    fit, lags = cn.mle(model, reml=reml), abs(g - g[:, None])
    covariance = fit["s"] ** 2 * fit["rho"] ** lags / (1 - fit["rho"] ** 2) + fit["sigma"] ** 2 * np.eye(N)
    expected = stats.multivariate_normal(np.full(N, fit["a"]), covariance).logpdf(y)
    expected += reml * np.log(2 * np.pi / np.linalg.inv(covariance).sum()) / 2
    assert fit.log_likelihood == pytest.approx(expected, abs=1e-6)
    assert_allclose(model.fixed_design(), np.column_stack([np.zeros(N), np.ones(N)]))
    assert cn.mle(model.maker(DATA | {"y": y - MEANS[g]}), reml=reml)["s"] == 0


def test_reml_without_groups_is_least_squares():
    fit, line = formula("y ~ x", reml=True), cn.lm("y ~ x", DATA)
    assert_allclose(
        [*fit["b"], fit["sigma"], *error_of(fit, "b")], [*line.par, line.sigma, *line.se], rtol=1e-4
    )


def test_known_variances_leave_nothing_to_search():
    fit = cn.mle(cn.Model("y ~ dnorm(r[g], 1); r[g] ~ dnorm(a, 2); a ~ dnorm(0, 1)", DATA), reml=True)
    assert [fit["a"], error_of(fit, "a")] == pytest.approx([y.mean(), ((4 + 1 / EACH) / GROUPS) ** 0.5])


def test_draws_have_the_covariance_and_a_file_keeps_all(tmp_path):
    """In units of the sds, each entry has an error of sd 0.01 at most: under 1 false alarm in 10⁶."""
    fit = formula("y ~ x + (1 | g) + (1 | h)")
    names = ["b", "r_g", "r_h"]
    draws = fit._sample(20_000, np.random.default_rng(0))
    sample, expected = np.cov(np.hstack([draws[name] for name in names]).T), fit.vcov_of(names)
    sizes = np.sqrt(np.diag(expected))
    assert_allclose((sample - expected) / sizes / sizes[:, None], 0, atol=0.06)
    assert_allclose(np.sqrt(np.diag(fit.vcov)), fit.sd)
    fit.save(tmp_path / "fit.nc")
    loaded = cn.load(tmp_path / "fit.nc")
    assert str(loaded) == str(fit) and loaded.bic == fit.bic
    assert_allclose(cn.link(loaded), cn.link(fit))
    assert_allclose(pickle.loads(pickle.dumps(fit)).vcov, fit.vcov)


def test_each_of_many_fits_has_its_own_data():
    tables = [DATA | {"y": y * scale} for scale in (1, 2, 3)]
    fits = cn.fit_many(cn.Model(ONE_WAY, DATA), tables, method="mle", reml=True)
    alone = cn.mle(cn.Model(ONE_WAY, DATA), reml=True)
    assert_allclose([fit["s"] for fit in fits], alone["s"] * np.arange(1, 4), rtol=1e-4)


def test_quap_finds_the_mode_of_the_marginal_posterior():
    def minus_log_posterior(point):
        a, s, sigma = np.abs(point)
        outcomes = stats.multivariate_normal(np.full(N, a), s**2 * SAME + sigma**2 * np.eye(N))
        return s + sigma - stats.norm(0, 5).logpdf(a) - outcomes.logpdf(y)

    fit, best = cn.quap(cn.Model(ONE_WAY, DATA)), optimize.minimize(minus_log_posterior, [3, 2, 1])
    assert_allclose([fit["a"], fit["s"], fit["sigma"], fit.value], [*abs(best.x), best.fun], rtol=1e-4)
    assert fit.pareto_k is not None
    with pytest.raises(cn.EstimationError, match="posterior mode"):
        _ = fit.aic


def test_quap_warns_of_a_posterior_that_peaks_at_zero():
    with pytest.warns(cn.EstimationWarning, match="on a bound, at s = 0"):
        cn.quap(cn.Model(ONE_WAY, DATA | {"y": y - 0.9 * MEANS[g]}))


@pytest.mark.parametrize(
    ("text", "family", "message"),
    [
        ("y ~ x + (I(g > 5) | g)", "gaussian", "not identified: cor_g"),
        ("y ~ x + (1 | w)", "gaussian", "not identified: sd_w, sigma"),
        ("some ~ big + (1 | g)", "bernoulli", r"no finite estimate of b\[big\]"),
    ],
)
def test_real_troubles_are_still_named(text, family, message):
    with pytest.warns(cn.EstimationWarning, match=message):
        fit = formula(text, DATA | {"some": 1 * (k > 2), "big": 1.0 * (k > 9)}, family)
    assert not fit.converged


@pytest.mark.parametrize(
    ("lines", "reml", "message"),
    [
        ("y ~ dnorm(a + r[g], sigma); r[g] ~ dunif(0, s)", False, "range of r depends"),
        ("y ~ dnorm(a + r[g], sigma); r[g] ~ dlaplace(0, s)", False, "has a kink"),
        ("y ~ dnorm(a + r[g], sigma); r[g] ~ dnorm(0, t); t ~ dexp(s)", False, "spread of r depends on t"),
        ("y ~ dstudent(4, a + r[g], sigma); r[g] ~ dnorm(0, s)", True, "other families"),
        ("y ~ dnorm(exp(a) + r[g], sigma); r[g] ~ dnorm(0, s)", True, "linear in r, a"),
    ],
)
def test_what_laplaces_method_cannot_do_is_refused(lines, reml, message):
    with pytest.raises(ValueError, match=message):
        cn.mle(cn.Model(lines + PRIORS, DATA), reml=reml)


def test_a_large_dense_prior_is_refused():
    places = np.linspace(0, 10, 240)
    text = (
        "y ~ dnorm(f, 1); vector[240]:f ~ multi_normal(0, cov_GPL2(D, s, rate, 0.01)); c(s, rate) ~ dexp(1)"
    )
    with pytest.raises(ValueError, match="240 effects all depend on each other"):
        cn.mle(cn.Model(text, {"y": np.sin(places), "D": abs(places - places[:, None])}))


def test_quap_says_when_it_keeps_the_joint_mode():
    model = cn.Model("y ~ dnorm(b * x, 2); b ~ dunif(-9, top); top ~ dnorm(9, 0.3)", DATA)
    fit = cn.quap(model)
    assert "joint mode" in str(fit)
    assert_allclose(fit.par, cn.map_estimate(model).par)


def test_plain_fits_have_criteria_too():
    fit, line = formula("y ~ x"), cn.lm("y ~ x", DATA)
    expected = stats.norm(line.fitted, line.residuals.std()).logpdf(y).sum()
    for each in (fit, line):
        criteria = [expected, 6 - 2 * expected, 3 * np.log(N) - 2 * expected]
        assert [each.log_likelihood, each.aic, each.bic] == pytest.approx(criteria)
    of_function = cn.mle(lambda theta: -np.sum((theta - 1) ** 2) - 5, [0.0, 0.0])
    assert of_function.aic == pytest.approx(14)
    with pytest.raises(cn.EstimationError, match="how many observations"):
        _ = of_function.bic


def test_anova_tests_each_fit_against_the_next_smaller():
    plain, small, large = formula("y ~ 1"), formula("y ~ 1 + (1 | g)"), formula("y ~ x + w + (1 | g)")
    table = cn.anova(large=large, plain=plain, small=small)
    statistic = 2 * (large.log_likelihood - small.log_likelihood)
    assert table.labels == ["plain", "small", "large"] and table["large", "df"] == 2
    assert [table["large", "chi_squared"], table["large", "p"]] == pytest.approx(
        [statistic, np.exp(-statistic / 2)]
    )
    with pytest.warns(cn.EstimationWarning, match="not nested"):
        assert np.isnan(cn.anova(small, formula("y ~ x"))["p"]).all()
    with pytest.raises(ValueError, match="60 and 59 rows"):
        cn.anova(small, formula("y ~ x + (1 | g)", DATA | {"x": np.r_[np.nan, x[1:]]}))
    with pytest.raises(TypeError, match="model 2 is not one"):
        cn.anova(small, cn.lm("y ~ x", DATA))


def test_anova_takes_reml_fits_only_with_one_design():
    small = formula("y ~ x + (1 | g)", reml=True)
    assert cn.anova(small, formula("y ~ x + (1 | g) + (1 | h)", reml=True))["df"][1] == 1
    for other in ("w", "x + w", "I(2 * x)", "x + offset(w)"):
        with pytest.raises(ValueError, match="different fixed effects"):
            cn.anova(small, formula(f"y ~ {other} + (1 | g) + (1 | h)", reml=True))
    with pytest.raises(ValueError, match="REML fits with model 2"):
        cn.anova(small, formula("y ~ x + (1 | g) + (1 | h)"))


@pytest.mark.parametrize(("band", "most"), [(0, 4), (1, 6), (200, 303)])
def test_a_few_products_give_a_whole_sparse_matrix(band, most):
    n = 303
    near = np.abs(np.subtract.outer(np.arange(n), np.arange(n))) <= band
    near[:3] = near[:, :3] = True
    matrix = np.random.default_rng(1).normal(size=(n, n)) * near
    matrix += matrix.T
    passes, rebuilt = find_passes(matrix.dot, [np.arange(3, n), np.arange(3)], n), np.zeros((n, n))
    for each in passes:
        rebuilt[each.rows, each.columns] += each.shares * matrix[:, each.moved].sum(axis=1)[each.rows]
    assert len(passes) <= most
    assert_allclose(rebuilt + rebuilt.T, matrix)


@pytest.mark.parametrize(("n_dense", "n_first"), [(10, 150), (10, 50), (80, 150), (80, 60), (150, 150)])
def test_a_factor_with_or_without_a_dense_tail_solves_and_inverts(n_dense, n_first):
    n, draws = 150, np.random.default_rng(2)
    present = np.tril(draws.random((n, n)) < 0.01) | np.eye(n, dtype=bool)
    present[-n_dense:, -n_dense:] = np.tri(n_dense)
    lower = draws.normal(size=(n, n)) * present + 20 * np.eye(n)
    matrix, (rows, columns) = lower + np.tril(lower, -1).T, np.nonzero(present)
    matrix += 20 * np.eye(n)
    structure = Structure(np.arange(n) < n_first, rows, columns)
    factor = Factor(structure, np.bincount(structure.places, matrix[rows, columns], structure.size))
    inverse = np.linalg.inv(matrix)
    assert factor.is_definite and bool(structure.n_tail) == (n_dense > 10)
    assert factor.half_log_determinant == pytest.approx(np.linalg.slogdet(matrix)[1] / 2)
    assert_allclose(factor.solve(np.eye(n)), inverse, atol=1e-14)
    assert_allclose(
        factor.slopes[structure.places] * (1 + (rows == columns)), inverse[rows, columns], atol=1e-14
    )
    root = sparse.csc_array((factor.lower, *structure.pattern[::-1])).toarray()
    assert_allclose(root @ root.T, matrix[np.ix_(structure.order, structure.order)], atol=1e-12)
    assert not Factor(structure, -factor.matrix).is_definite


R_CASES = (
    "dyestuff_reml dyestuff2_singular sleepstudy sleepstudy_uncorrelated_reml penicillin pastes insteval"
)
R_CASES += " cbpp verbagg grouseticks salamanders"


@needs_shared
@pytest.mark.parametrize("name", R_CASES.split())
def test_the_answers_are_those_of_lme4_and_glmmtmb(name):
    folder = SHARED / "mixed"
    case, answer = (json.loads((folder / f"{file}.json").read_text())[name] for file in ("cases", "answers"))
    data = pd.read_csv(folder / "data" / f"{case['data']}.csv")
    data = data.astype(dict.fromkeys(case.get("factors", []), "category"))
    text, family = case["formula"], case["family"]
    if "zi" in case:
        text, family = f"{text}; zi {case['zi']}", "zero_inflated_negbinomial"
    fit = formula(text, data, family, reml=case.get("reml", False))
    errors = np.array(list(answer["standard_errors"].values()))
    assert fit.log_likelihood == pytest.approx(answer["log_likelihood"], abs=0.002)
    assert np.all(abs(fit["b"] - list(answer["estimates"].values())) < 0.01 * errors)
    assert_allclose(error_of(fit, "b"), errors, rtol=0.02)
    sds = np.concatenate([np.ravel(fit[v.name]) for v in fit.variables if v.name.startswith("sd_")])
    expected = [sd for group in answer["group_sds"].values() for sd in group.values()]
    assert_allclose(np.sort(sds), np.sort(expected), rtol=1e-3)
