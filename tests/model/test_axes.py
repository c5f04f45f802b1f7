"""Axes meet by what they are. Each case has as many rows as levels or columns, among other sizes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import cobnut as cn

norm, mvn = stats.norm.logpdf, stats.multivariate_normal.logpdf
B = np.array([0.5, -1.0, 2.0])


def columns(n):
    rng = np.random.default_rng(n)
    return {
        "y": rng.normal(size=n),
        "x": rng.normal(size=n),
        "w": rng.uniform(size=n),
        "X": rng.normal(size=(n, 3)),
    }


@pytest.mark.parametrize("n", [2, 3, 7])
@pytest.mark.parametrize(
    ("mean", "expected"),
    [
        ("sum(X[i, ] * b)", lambda X, x: X @ B),
        ("X[i, ] * b", lambda X, x: X @ B),
        ("X * b", lambda X, x: X @ B),
        ("dot_product(X[i, ], b)", lambda X, x: X @ B),
        ("sum(X[i, 1:3] * b[1:3])", lambda X, x: X @ B),
        ("max(b * X[i, ] + x[i])", lambda X, x: (X * B).max(axis=1) + x),
        ("log_sum_exp(X[i, ] * b)", lambda X, x: special.logsumexp(X * B, axis=1)),
        ("scale(X) %*% b", lambda X, x: stats.zscore(X, ddof=1) @ B),
        ("(X - colMeans(X)) %*% b", lambda X, x: (X - X.mean(axis=0)) @ B),
        ("(X .* x) %*% b", lambda X, x: x * (X @ B)),
        ("sum(t(X)[, i] * b)", lambda X, x: X @ B),
        ("sum(c(1, x[i], x[i]^2) * b)", lambda X, x: np.polyval(B[::-1], x)),
        ("sum(b) + x - mean(x[i])", lambda X, x: B.sum() + x - x.mean()),
    ],
)
def test_a_mean_is_the_same_for_any_number_of_rows(n, mean, expected):
    data = columns(n)
    model = cn.Model(f"y ~ dnorm(mu, 1); mu <- {mean}; vector[3]:b ~ dnorm(0, 1)", data)
    assert_allclose(model.link([B])["mu"][0], expected(data["X"], data["x"]))
    for rows in ([n - 1], [1, 0], [0, 1, 1]):
        some = {name: values[rows] for name, values in data.items()}
        assert_allclose(model.link([B], some)["mu"][0], expected(data["X"], data["x"])[rows])


@pytest.mark.parametrize("n", [1, 2, 5])
@pytest.mark.parametrize("weights", ["w", "c(w, 1 - w)", "inv_logit(logit(w))"])
def test_mixture_weights_by_row(n, weights):
    data = columns(n)
    model = cn.Model(f"y ~ mixture({weights}, dnorm(a, 1), dnorm(0, 3)); a ~ dnorm(0, 1)", data)
    y, w = data["y"], data["w"]
    assert model.log_likelihood([1]) == pytest.approx(
        np.log(w * stats.norm.pdf(y, 1) + (1 - w) * stats.norm.pdf(y, 0, 3)).sum()
    )


@pytest.mark.parametrize("n", [2, 5])
def test_mixture_weights_by_component(n):
    y = columns(n)["y"]
    expected = np.log(0.2 * stats.norm.pdf(y, 1) + 0.8 * stats.norm.pdf(y, 4)).sum()
    for line in ("mixture(p, dnorm(m[1], 1), dnorm(m[2], 1))", "mixture(p, dnorm(m, 1))"):
        model = cn.Model(f"y ~ {line}; simplex[2]:p ~ dirichlet(2); vector[2]:m ~ dnorm(0, 1)", {"y": y})
        assert model.log_likelihood({"p": [0.2, 0.8], "m": [1, 4]}) == pytest.approx(expected)


@pytest.mark.parametrize("n", [1, 3, 8])
def test_a_constant_column_ties_nothing_to_the_rows(n):
    data = pd.DataFrame({"y": columns(n)["y"], "x": columns(n)["x"], "K": 3, "s": 2.0})
    model = cn.Model("y ~ dnorm(mu, 1); mu <- sum(b * s) + b[1] * x; vector[K]:b ~ dnorm(0, s)", data)
    assert model.log_prior(B) == pytest.approx(norm(B, 0, 2).sum())
    assert_allclose(model.link([B], {"x": [0, 1, 2]})["mu"][0], [3, 3.5, 4])


@pytest.mark.parametrize("groups", [2, 3])
def test_a_vector_of_arguments_runs_along_each_groups_vector(groups):
    text = "y ~ dnorm(v[g, 1], 1); vector[2]:v[g] ~ dnorm(m, 1); vector[2]:m ~ dnorm(0, 1)"
    model, v = (
        cn.Model(text, {"y": np.zeros(groups), "g": np.arange(groups)}),
        np.arange(2.0 * groups).reshape(-1, 2),
    )
    assert model.log_prior({"v": v, "m": [0, 5]}) == pytest.approx(norm(v, [0, 5]).sum() + norm([0, 5]).sum())


def test_a_parameter_that_could_run_either_way_must_say_which():
    data = {"Y": np.arange(9.0).reshape(3, 3)}
    with pytest.raises(cn.ModelError, match="down the rows of Y or across"):
        cn.Model("Y ~ dnorm(m, 1); vector[3]:m ~ dnorm(0, 1)", data)
    for size, mean in (("ncol", B), ("nrow", B[:, None])):
        model = cn.Model(f"Y ~ dnorm(m, 1); vector[{size}(Y)]:m ~ dnorm(0, 1)", data)
        assert model.log_likelihood(B) == pytest.approx(norm(data["Y"], mean).sum())


SITES, PLACES = ["north", "east", "west", "centre"], np.array([0, 0.3, 1.1, 2])
K = pd.DataFrame(np.exp(-abs(PLACES[:, None] - PLACES)), SITES, SITES)
AT = {"north": 0.1, "east": -0.4, "west": 0.9}
PROCESS = "y ~ dnorm(k[site], 1); k[site] ~ multi_normal(0, K)"


@pytest.mark.parametrize("matrix", [K, K.iloc[::-1, ::-1], K.iloc[[1, 0, 2, 3], :], K.iloc[:3, :3]])
def test_a_labelled_matrix_may_be_in_any_order_and_have_more(matrix):
    model = cn.Model(PROCESS, {"y": np.zeros(3), "site": list(AT), "K": matrix})
    assert model.log_prior({"k": AT}) == pytest.approx(mvn(list(AT.values()), None, K.iloc[:3, :3]))


@pytest.mark.parametrize("text", [PROCESS, "y ~ dnorm(k[site], 1); k <- K * z; vector[4]:z ~ dnorm(0, 1)"])
def test_an_unlabelled_matrix_beside_text_needs_an_order(text):
    data = {"y": np.zeros(4), "site": SITES[::-1], "K": K.to_numpy()}
    with pytest.raises(cn.ModelError, match="K has no labels"):
        cn.Model(text, data)
    model, labelled = (
        cn.Model(text, data, levels={"site": SITES}),
        cn.Model(text, data | {"K": K}, levels={"site": SITES}),
    )
    assert model.target.value(PLACES) == pytest.approx(labelled.target.value(PLACES))


def test_labelled_vectors_and_columns_line_up_in_the_fit_and_on_new_data():
    data = {
        "y": np.zeros(3),
        "site": list(AT),
        "u": pd.Series(AT)[::-1],
        "X": K.iloc[:3].reset_index(drop=True),
    }
    model = cn.Model("y ~ dnorm(mu, 1); mu <- u[site] + X %*% b; b ~ dnorm(0, 1)", data)
    expected = np.array(list(AT.values())) + data["X"].to_numpy() @ PLACES
    assert model.target.names[0] == "b[1]"
    assert_allclose(model.link([PLACES])["mu"][0], expected)
    new = {"site": ["south", "east"], "u": pd.Series({"south": 10.1}), "X": data["X"].iloc[:2, ::-1]}
    assert_allclose(model.link([PLACES], new)["mu"][0], expected[:2] + np.array([10, 0]))


def test_what_cannot_be_lined_up_is_refused():
    data = {"y": np.zeros(4), "site": SITES, "K": K, "L": pd.DataFrame(np.linalg.cholesky(K), SITES, SITES)}
    with pytest.raises(cn.ModelError, match="cannot be paired"):
        cn.Model(PROCESS, data | {"site": [*SITES[:3], "south"]})
    with pytest.raises(cn.ModelError, match="cannot be reordered"):
        cn.Model(PROCESS.replace("normal(0, K", "normal_cholesky(0, L"), data)
    with pytest.raises(cn.ModelError, match="labels of the column 'site', but in another order"):
        cn.Model("y ~ multi_normal(a, K); a ~ dnorm(0, 1)", data | {"site": SITES[::-1]})
    with pytest.warns(cn.ModelWarning, match="u has no labels"):
        cn.Model("y ~ dnorm(a[g], 1); a[g] ~ dnorm(u, 1)", {"y": np.zeros(4), "g": list("baba"), "u": [1, 2]})


def test_a_declared_order_of_numbers_holds_for_levels_lookups_and_categories():
    data, levels = {"y": [3, 3, 1, 2], "g": [1, 2, 3, 1], "u": [10, 20, 30]}, {"g": [3, 1, 2], "y": [3, 2, 1]}
    text = "y ~ dcategorical(p); p ~ dirichlet(1); m <- a[g] + u[g]; vector[3]:a ~ dnorm(0, 1)"
    model = cn.Model(text, data, levels=levels)
    point = model.variables.pack({"p": [1 - 2e-12, 1e-12, 1e-12], "a": {1: 1, 2: 2, 3: 3}})
    assert model.variables["a"].coords == ((3, 1, 2),)
    assert model.link([point])["m"].tolist() == [[21, 32, 13, 21]]
    assert model.simulate([point], rng=np.random.default_rng(0))["y"].tolist() == [[3] * 4]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ dnorm(a + B * x, 1); B ~ dnorm(0, 1)", "'a' has no prior"),
        ("y ~ dnorm(B * x, sigma); B ~ dnorm(0, 1)", "'sigma' has no prior"),
        ("y ~ dnorm(B + a * x, 1); B ~ dnorm(0, 1)", "'a' has no prior"),
        ("y ~ dnorm(b[g], 1); b[1] <- 0; b[2] ~ dnorm(0, 1)", r"b <- c\(0, b_free\)"),
        ("y[-1] ~ dnorm(B, 1); B ~ dnorm(0, 1)", "negative index"),
        ("y ~ dnorm(u, 1); u[2:4] ~ dnorm(0, 1)", "random walk"),
        ("g ~ dpois(exp(B + offset(x))); B ~ dnorm(0, 1)", "Just add the term"),
        ("y ~ dnorm(sapply(1:4, function(i) B * x[i]), 1); B ~ dnorm(0, 1)", "sapply is not available"),
        ("model { for (i in 1:4) { y[i] ~ dnorm(B, 1) } }", "Leave out model"),
        ("g ~ dbin(p, 5); p ~ dunif(0, 1)", r"dbinom\(n, p\)"),
        ("g ~ dcat(p); p ~ dirichlet(1)", "dcategorical"),
        ("y ~ dnorm(0, tau); tau <- pow(s, -2); s ~ dunif(0, 9)", "precision"),
        ("y ~ dnorm(0, tau); tau <- 1 / (s * s); s ~ dunif(0, 9)", "precision"),
        ("y ~ dnorm(0, tau); s <- 1 / sqrt(tau); tau ~ dgamma(1, 1)", "precision"),
        ("y ~ dnorm(0, prec); prec ~ dgamma(1.0E-3, 1.0E-3)", "precision"),
        ("y ~ dlogis(0, tau[g]); tau[g] ~ dgamma(0.1, 0.1)", "precision.*takes a scale"),
        ("y ~ dt(B, 1, 4); B ~ dnorm(0, 1)", r"student_t\(k, mu"),
        ("y ~ dnorm(B, 1); B ~ dnorm(0, 1) T(0, )", "square brackets"),
        ("g ~ dgampois(lambda=m, 2); m ~ dexp(1)", "no argument 'lambda'"),
        ("g ~ dlnorm(mean=m, sd=1); m ~ dexp(1)", "no argument 'mean'"),
        ("y ~ dnorm(B * as.numeric(factor(g)), 1); B ~ dnorm(0, 1)", "is a factor"),
        ("y | g ~ dnorm(B, 1); B ~ dnorm(0, 1)", "true or false, but this is 2 in rows 2, 4"),
        ("y ~ dnorm(sum(t[i, ]), 1); t <- X[i, ] * b; vector[3]:b ~ dnorm(0, 1)", "cannot take 2 indices"),
        ("y ~ dnorm(sum(t), 1); t <- X[i, ] * b; vector[3]:b ~ dnorm(0, 1)", "within a row or over them all"),
    ],
)
def test_a_line_that_would_be_misread_says_why(text, message):
    with pytest.raises(cn.ModelError, match=message):
        cn.Model(text, columns(4) | {"g": [1, 2, 1, 2], "A": np.arange(4.0), "Sigma": np.arange(1.0, 5)})


@pytest.mark.parametrize(
    ("named", "plain"),
    [
        ("normal(sigma=2, mu=m)", "normal(m, 2)"),
        ("gamma(beta=2, alpha=m)", "gamma(m, 2)"),
        ("inv_gamma(beta=2, alpha=m)", "inv_gamma(m, 2)"),
        ("weibull(sigma=2, alpha=m)", "weibull(m, 2)"),
        ("exponential(beta=m)", "exponential(m)"),
        ("student_t(sigma=2, mu=m, nu=5)", "student_t(5, m, 2)"),
        ("lognormal(sigma=2, mu=m)", "lognormal(m, 2)"),
        ("neg_binomial_2(phi=2, mu=m)", "neg_binomial_2(m, 2)"),
        ("dgampois(phi=2, mu=m)", "dgampois(m, 2)"),
        ("dzipois(lambda=m, p=0.2)", "dzipois(0.2, m)"),
        ("beta_binomial(beta=2, alpha=m, N=9)", "beta_binomial(9, m, 2)"),
    ],
)
def test_stans_and_rethinkings_names_for_arguments(named, plain):
    first, second = (cn.Model(f"y ~ {right}; m ~ dexp(1)", {"y": [1, 3]}) for right in (named, plain))
    assert first.log_likelihood([0.7]) == second.log_likelihood([0.7])


def test_ulams_placeholder_is_the_outcome():
    model = cn.Model("days ~ custom(exponential_lccdf(!Y | rate)); rate ~ dexp(1)", {"days": [1, 2]})
    assert model.log_likelihood([2]) == pytest.approx(-6)


def test_a_latent_class_for_each_row_does_not_size_its_probabilities():
    text = "y ~ dnorm(k, 1); vector[8]:k ~ dcategorical(p); p ~ dirichlet(c(1, 1))"
    assert cn.Model(text, columns(8)).variables["p"].shape == (2,)


@pytest.mark.parametrize(
    ("text", "as_meant"),
    [
        ("y ~ dnorm(a, 1); a ~ dnorm(0, 1.0E-6)", "y ~ dnorm(a, 1); a ~ dnorm(0, sd=1.0E-6)"),
        ("y ~ dnorm(a, 1); a ~ dnorm(0, 0.01)", "y ~ dnorm(a, 1); a ~ dnorm(0, sd=0.01)"),
        ("y ~ dnorm(0, s); s ~ dgamma(0.01, 0.01)", "y ~ dnorm(0, sd=s); s ~ dgamma(0.01, 0.01)"),
        ("y ~ dnorm(0, tau); tau ~ dgamma(1, 1)", "y ~ dnorm(0, sd=tau); tau ~ dgamma(1, 1)"),
    ],
)
def test_what_looks_like_a_precision_from_jags_is_pointed_out(text, as_meant):
    with pytest.warns(cn.ModelWarning, match="a precision"):
        cn.Model(text, columns(3))
    assert not cn.Model(as_meant, columns(3)).notes


def test_default_categories_declare_no_order():
    data = {"y": np.zeros(4), "site": pd.Categorical(SITES), "K": K.to_numpy()}
    with pytest.raises(cn.ModelError, match="K has no labels"):
        cn.Model(PROCESS, data)


def test_a_prior_may_have_more_categories_than_the_data():
    assert cn.Model("o ~ dcategorical(p); p ~ dirichlet(c(1, 1, 1))", {"o": [1, 2]}).variables.size == 3


def test_a_monotonic_effect_of_ordered_text():
    data, text = (
        {"y": [0, 0, 0], "e": ["lo", "hi", "mid"]},
        "y ~ dnorm(m, 1); m <- sum(d[1:e]); vector[3]:d ~ dexp(1)",
    )
    assert cn.Model(text, data, levels={"e": ["lo", "mid", "hi"]}).link([[1, 1, 1]])["m"].tolist() == [
        [1, 3, 2]
    ]


def test_a_score_names_a_cell_of_a_matrix():
    Y = np.where(np.arange(120) == 91, 30, np.sin(np.arange(120))).reshape(40, 3)
    with pytest.warns(UserWarning, match=r"Y\[31,2\]"):
        cn.waic(cn.quap(cn.Model("Y ~ dnorm(a, s); a ~ dnorm(0, 1); s ~ dexp(1)", {"Y": Y})))


def test_arrays_that_could_be_by_row_or_by_component_must_say_which():
    data, w = {"z": np.zeros(3), "m": [0, 1, 2], "x": np.array([1, 2, 4])}, np.array([0.1, 0.2, 0.7])
    text = "z ~ mixture(w, dnorm(m, b * x{})); w ~ dirichlet(c(1, 1, 1)); b ~ dexp(1)"
    with pytest.raises(cn.ModelError, match="equally many components"):
        cn.Model(text.format(""), data)
    expected = np.log(stats.norm.pdf(0, data["m"], data["x"][:, None]) @ w).sum()
    assert_allclose(cn.Model(text.format("[i]"), data).log_likelihood({"w": w, "b": 1}), expected)
