"""`fixed=` against closed forms, and against the same model with the value written in."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from typer.testing import CliRunner

import cobnut as cn
from cobnut.cli.main import app

COV = np.array([[1.0, 0.6, 0.3], [0.6, 2.0, -0.5], [0.3, -0.5, 1.5]])
PRECISION = np.linalg.inv(COV)
# Given that the middle element is 2.
MEAN = COV[[0, 2], 1] / COV[1, 1] * 2
SPREAD = np.linalg.inv(PRECISION[np.ix_([0, 2], [0, 2])])

RNG = np.random.default_rng(3)
GROUP, X = np.arange(60) % 6, RNG.normal(size=60)
DATA = {
    "g": np.array(list("abcdef"))[GROUP],
    "x": X,
    "y": RNG.normal(size=6)[GROUP] + X + RNG.normal(size=60),
}
LINES = """y ~ dnorm(a[g] + b * x, sigma)
a[g] ~ dnorm(mu, tau)
mu ~ dnorm(0, 5)
b ~ dnorm(0, 5)
sigma ~ dexp(1)
tau ~ dexp(1)"""


def normal(theta):
    return -0.5 * theta @ PRECISION @ theta, {"total": np.sum(theta)}


def assert_near(fit, columns, mean):
    """At five Monte Carlo errors, each comparison fails by chance once in a million runs."""
    figures = fit.convergence
    assert np.all(
        np.abs(fit.flat.mean(axis=0)[columns] - mean) < 5 * (figures.sd / figures.ess_bulk**0.5)[columns]
    )


@pytest.mark.parametrize("method", [cn.nuts, cn.metropolis])
def test_a_sampler_draws_from_the_conditional(method, tmp_path):
    fit = method(normal, np.zeros(3), names=["a", "b", "c"], fixed={"b": 2}, seed=1)
    assert np.all(fit["b"] == 2) and "Held fixed: b." in str(fit)
    assert_near(fit, [0, 2], MEAN)
    np.testing.assert_allclose(fit.derived["total"], fit.draws.sum(axis=2))
    fit.save(tmp_path / "fit.nc")
    loaded = cn.load(tmp_path / "fit.nc")
    assert loaded.fixed == {"b": 2} and loaded.diagnose().ok


@pytest.mark.parametrize("fixed", [{1: 2}, {"theta[1]": 2}, {"theta": {1: 2}}])
def test_an_estimate_has_the_conditional_covariance(fixed, tmp_path):
    estimate = cn.quap(normal, np.zeros(3), fixed=fixed)
    np.testing.assert_allclose(estimate.par, [MEAN[0], 2, MEAN[1]], atol=1e-9)
    np.testing.assert_allclose(estimate.vcov[::2, ::2], SPREAD)
    assert not estimate.vcov[1].any() and estimate.n_parameters == 2
    estimate.save(tmp_path / "fit.nc")
    for copy in (estimate, cn.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(estimate))):
        assert copy.derived["total"] == pytest.approx(2 + MEAN.sum())
        np.testing.assert_allclose(copy.sample(5, seed=1).flat, estimate.sample(5, seed=1).flat)


def test_a_dict_with_a_held_integer_simplex_and_bound():
    def f(p):
        p["w"][0] += 0.0
        return -np.sum((p["s"][: p["k"]] - p["w"][: p["k"]]) ** 2) - (p["s"][2] - 3) ** 2 - p["in"]["z"] ** 2

    start = {"k": cn.integer(1, 0, 3), "w": cn.simplex([0.2, 0.3, 0.5]), "s": cn.positive(np.ones(3))}
    fixed = {"k": 2, "w": [0.6, 0.3, 0.1], "s[0]": 0, "in": {"z": 1}}
    estimate = cn.mle(f, start | {"in": {"z": 0.0}}, fixed=fixed)
    np.testing.assert_allclose(estimate["s"], [0, 0.3, 3], atol=1e-7)
    assert estimate.value == pytest.approx(1.36)


def test_walls_are_found_around_what_is_held():
    def f(theta):
        return -theta[0] - theta[2] ** 2 if 0 < theta[0] < theta[1] else -np.inf

    fit = cn.nuts(f, [0.5, 1.0, 0.0], fixed={1: 2}, seed=2)
    assert fit.inferred_bounds == {"theta[0]": (0, 2)}
    assert_near(fit, [0], 1 - 2 / np.expm1(2))


def test_a_foreign_gradient():
    target = cn.Target.from_callable(lambda x: (normal(x)[0], -PRECISION @ x), np.zeros(3))
    np.testing.assert_allclose(cn.mle(target, fixed={1: 2}).par[::2], MEAN, atol=1e-6)


def test_a_checkpoint_and_an_executor(tmp_path):
    def run(**options):
        return cn.nuts(normal, np.zeros(3), seed=1, checkpoint=tmp_path / "run", **options)

    first = run(fixed={1: 2})
    with ThreadPoolExecutor(1) as pool:
        remote = cn.nuts(normal, np.zeros(3), seed=1, fixed={1: 2}, executor=pool)
    np.testing.assert_array_equal(remote.draws, first.draws)
    np.testing.assert_array_equal(run(fixed={1: 2}, n_samples=1100).draws[:1000], first.draws)
    assert cn.load(tmp_path / "run").fixed == first.fixed
    for other in ({1: 3}, None):
        with pytest.raises(ValueError, match="is of a run with fixed="):
            run(fixed=other)


def test_a_model_with_scales_and_an_effect_held(tmp_path):
    fit = cn.nuts(cn.Model(LINES, DATA), fixed={"sigma": 1, "tau": 0.7, "a[b]": 0.5}, seed=1)
    design = np.column_stack([np.eye(6)[GROUP], np.zeros(60), X])
    prior = np.column_stack([np.eye(6), -np.ones(6), np.zeros(6)]) / 0.7
    precision = design.T @ design + prior.T @ prior + np.diag([0] * 6 + [1 / 25] * 2)
    free = np.arange(8) != 1
    pull = design.T @ DATA["y"] - 0.5 * precision[1]
    assert_near(fit, np.flatnonzero(free), np.linalg.solve(precision[np.ix_(free, free)], pull[free]))
    fit.save(tmp_path / "fit.nc")
    assert cn.load(tmp_path / "fit.nc").diagnose().ok and np.isfinite(cn.sim(fit)).all()


@pytest.mark.parametrize("method", [cn.mle, cn.quap])
@pytest.mark.filterwarnings("ignore:The normal approximation is poor")
def test_laplace_is_as_if_the_value_were_written_in(method):
    held = method(cn.Model(LINES, DATA), fixed={"tau": 0.7, "b": 1.2})
    text = LINES.replace("b ~ dnorm(0, 5)\n", "").replace("\ntau ~ dexp(1)", "")
    written = method(cn.Model(text.replace("tau", "0.7").replace("b *", "1.2 *"), DATA))
    kept = np.isin(held.names, written.names)
    np.testing.assert_allclose(held.par[kept], written.par, atol=1e-4)
    np.testing.assert_allclose(held.sd[kept], written.sd, rtol=1e-3)
    assert held.n_parameters == 2 and not held.sd[~kept].any() and np.all(held.sample(9)["tau"] == 0.7)


def test_a_coefficient_of_a_formula_held_at_zero_drops_its_term():
    held = cn.mle(cn.Model.from_formula("y ~ x + (1 | g)", DATA), fixed={"b[x]": 0})
    assert held.aic == pytest.approx(cn.mle(cn.Model.from_formula("y ~ 1 + (1 | g)", DATA)).aic, abs=1e-5)


def test_a_correlation_held_at_zero_by_its_name_in_the_table():
    held = cn.mle(cn.Model.from_formula("y ~ x + (x | g)", DATA), fixed={"cor_g[Intercept,x]": 0})
    assert held.aic == pytest.approx(cn.mle(cn.Model.from_formula("y ~ x + (x || g)", DATA)).aic, abs=1e-3)
    assert "Held fixed: cor_g." in str(held)


def test_a_results_prior_is_given_what_was_held():
    model = cn.Model(LINES, DATA)
    draws = cn.prior(cn.map_estimate(model, fixed={"tau": 0.7, "mu": 3}), 500, seed=1)
    assert np.all(draws["mu"] == 3) and draws["a"].std() == pytest.approx(0.7, rel=0.1)  # seven errors
    with pytest.raises(ValueError, match="Write fixed values into the model"):
        cn.calibrate(model, fixed={"mu": 3})
    with pytest.raises(ValueError, match="fixed= is to blame: sigma = 0"):
        cn.nuts(model, fixed={"sigma": 0})


def test_fit_many():
    sets = [{"y": RNG.normal(k, 1, 20)} for k in range(3)]
    model = cn.Model("y ~ dnorm(mu, sigma)\nmu ~ dnorm(0, 9)\nsigma ~ dexp(1)", sets[0])

    def f(p, data):
        return -np.sum(np.log(p[1]) + 0.5 * ((data["y"] - p[0]) / p[1]) ** 2)

    of_model = cn.fit_many(model, sets, method="mle", fixed={"mu": 0})
    of_function = cn.fit_many(f, sets, method="mle", theta0=[1, 1], lower=[None, 0], fixed={0: 0})
    for data, *estimates in zip(sets, of_model, of_function, strict=True):
        for estimate in estimates:
            np.testing.assert_allclose(estimate.par, [0, np.mean(data["y"] ** 2) ** 0.5], atol=1e-6)


def test_the_command(tmp_path):
    (tmp_path / "d.csv").write_text("x,y\n1,2\n2,3\n3,7\n")
    arguments = ["fit", "y ~ x", str(tmp_path / "d.csv"), "--method", "mle", "--out", str(tmp_path / "f.nc")]
    assert CliRunner().invoke(app, [*arguments, "--fixed", "b[x]=1", "--fixed", "sigma=2"]).exit_code == 0
    np.testing.assert_allclose(cn.load(tmp_path / "f.nc").par, [2, 1, 2])


@pytest.mark.parametrize(
    ("fixed", "message"),
    [
        ({"sigm": 1}, "'sigm', which is not one of the parameters.*sigma"),
        ({"sigma": -1}, "fixed has sigma = -1, but must be positive"),
        ({"sigma": np.nan}, "must be finite"),
        ({"w": [0.5, 0.5, 0]}, r"has shape \(3,\)"),
        ({"w[0]": 0.5}, "a part of w, whose elements are tied"),
        ({"w": [0.5, 0.5], "w[0]": 0.5}, r"w\[0\] more than once"),
        ({"w": [0.5, 0.5], "sigma": 1}, "nothing to fit"),
        (["sigma"], "must be a dict"),
    ],
)
def test_bad_values_are_named(fixed, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cn.mle(lambda p: -p["sigma"], {"sigma": cn.positive(), "w": cn.simplex([0.4, 0.6])}, fixed=fixed)
