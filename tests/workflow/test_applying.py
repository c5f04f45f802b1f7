"""`fit.apply`, and scores from a plain function's own terms, against loops in NumPy."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import special, stats

import cobnut as cn
from cobnut.target import applied
from cobnut.workflow import leave_one_out

RNG = np.random.default_rng(2)
X = np.linspace(0, 4, 250)
Y = 2 * np.exp(-0.7 * X) + RNG.normal(0, 0.2, 250)
GRID = np.linspace(0, 5, 7)


def decay(theta, x):
    height, rate, _ = theta
    return height * np.exp(-rate * x)


def terms(theta):
    return stats.norm.logpdf(Y, decay(theta, X), theta[2])


def named(theta):
    return np.sum(terms(theta)), {"log_lik": terms(theta), "fitted": decay(theta, X)}


def fitted(f, method=cn.nuts, **options):
    return method(f, [1, 1, 1], names=["height", "rate", "sd"], lower=0, seed=1, **options)


@pytest.fixture(scope="module")
def fit():
    return fitted(named, n_samples=500)


def test_a_curve_is_compiled_and_summarised(fit, monkeypatch):
    expected = np.array([decay(theta, GRID) for theta in fit.flat])
    monkeypatch.setattr(applied, "in_python", lambda function: None)
    np.testing.assert_allclose(fit.apply(decay, GRID), expected, rtol=1e-12)
    table = fit.apply(decay, GRID, summary=True, prob=0.5)
    np.testing.assert_allclose(table["75%"], np.quantile(expected, 0.75, axis=0))
    assert table.labels[1] == "decay[1]"


class Life(NamedTuple):
    half: float
    ends: list


def test_nests_keep_their_form(fit):
    def f(theta):
        return {"life": Life(np.log(2) / theta[1], [theta[0], 0]), "unit": "s", "is_fast": theta[1] > 0.7}

    found = fit.apply(f)
    np.testing.assert_allclose(found["life"].half, np.log(2) / fit.flat[:, 1])
    assert found["life"].ends.shape == (2000, 2) and found["unit"] == "s"
    assert fit.apply(f, summary=True)["is_fast", "mean"] == pytest.approx(np.mean(fit.flat[:, 1] > 0.7))


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_noise_is_drawn_anew_for_each_draw(fit, make):
    rng = make(0)
    for noise in (
        fit.apply(lambda theta, r: r.normal(size=2), rng),
        fit.apply(lambda theta: rng.normal(size=2)),
    ):
        assert len(np.unique(noise)) == 4000


def test_a_function_may_write_to_theta_and_need_not_compile(fit):
    def f(theta):
        theta[0] = np.ma.sum(np.ma.array(theta[1:]))
        return theta[0]

    before = fit.flat.copy()
    np.testing.assert_allclose(fit.apply(f), before[:, 1:].sum(axis=1))
    np.testing.assert_array_equal(fit.flat, before)


def test_mistakes_in_the_function(fit):
    with pytest.raises(TypeError, match="must return real numbers"):
        fit.apply(lambda theta: None)
    with pytest.raises(TypeError, match="at one draw"):
        fit.apply(lambda theta: np.ones(1 + int(theta[1] > 0.7)), n=100)
    with pytest.raises(IndexError):
        fit.apply(lambda theta: theta[3])


def test_a_loaded_fit_an_estimate_and_a_model(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = cn.load(tmp_path / "fit.nc")
    np.testing.assert_allclose(loaded.apply(decay, GRID), fit.apply(decay, GRID))
    np.testing.assert_array_equal(loaded.apply(lambda theta: theta["rate"]), fit.flat[:, 1])
    assert cn.waic(loaded).score == cn.waic(fit).score
    estimate = cn.quap(cn.Model("y ~ dnorm(mu, 1)\nmu <- a + b * x\nc(a, b) ~ dnorm(0, 5)", {"x": X, "y": Y}))
    line = estimate.apply(lambda p, x: p["a"] + p["b"] * x, GRID)
    np.testing.assert_allclose(line, cn.link(estimate, {"x": GRID}, n=None))


def test_what_keep_left_out():
    def f(p):
        return -(p["a"] ** 2) - np.sum(p["b"] ** 2)

    kept = cn.nuts(f, {"a": 0, "b": np.zeros(2)}, keep="b", seed=1)
    np.testing.assert_array_equal(kept.apply(lambda p: p["b"]), kept.flat)
    with pytest.raises(ValueError, match="keep= left out height, sd"):
        fitted(named, keep="rate").apply(decay, GRID)


def test_the_plot_has_the_bands_of_the_draws(fit):
    (axes,) = cn.plots.curve(fit, decay, GRID[::-1], data=(X, Y, 0.2), lines=3, n=None).axes
    (median,) = (line for line in axes.lines if line.get_gid() == "median")
    np.testing.assert_allclose(median.get_ydata(), np.median(fit.apply(decay, GRID), axis=0))
    with pytest.raises(ValueError, match="one value for each"):
        cn.plots.curve(fit, lambda theta, x: theta, GRID)


def test_scores_from_returned_terms(fit, monkeypatch):
    matrix = fit.derived["log_lik"].reshape(2000, -1)
    lppd = np.sum(special.logsumexp(matrix, axis=0, b=1 / 2000))
    assert cn.waic(fit).score == pytest.approx(-2 * (lppd - matrix.var(axis=0, ddof=1).sum()))
    score = cn.psis(fit)
    np.testing.assert_array_equal(fit.to_arviz()["log_likelihood"]["terms"][1, 0], matrix[1])
    # No ratio here is extreme, so smoothing changes next to nothing.
    assert score.score == pytest.approx(2 * np.sum(special.logsumexp(-matrix, axis=0, b=1 / 2000)), abs=0.05)
    for source in ("log_lik", terms):
        np.testing.assert_allclose(
            cn.psis(fit, log_likelihood=source, n=999).pointwise, cn.psis(fit, n=999).pointwise
        )
    monkeypatch.setattr(leave_one_out, "_FEW_ROWS", 1000)
    np.testing.assert_allclose(cn.psis(fit).pareto_k, score.pareto_k, atol=1e-8)


def test_the_kernel_treats_ties_as_python_does(monkeypatch):
    rows = np.log(RNG.integers(1, [[2], [3], [40], [9999]], (4, 1000)))
    plain = leave_one_out.leave_one_out(rows, 4)
    monkeypatch.setattr(leave_one_out, "_FEW_ROWS", 0)
    np.testing.assert_allclose(leave_one_out.leave_one_out(rows, 4), plain, atol=1e-9)


@pytest.mark.filterwarnings("ignore::cobnut.workflow.scores.ScoreWarning")
@pytest.mark.parametrize("method", [cn.nuts, cn.quap])
def test_an_array_with_no_name_is_taken_only_if_the_density_follows_it(fit, method):
    bare = fitted(lambda theta: (np.sum(terms(theta)), terms(theta)), method)
    assert cn.waic(bare).score == pytest.approx(cn.waic(fit).score, abs=1.5)  # over ten Monte Carlo errors
    with pytest.raises(ValueError, match="cannot tell"):
        cn.waic(fitted(lambda theta: (np.sum(terms(theta)), decay(theta, X)), method))
    with pytest.raises(ValueError, match="not their sum"):
        cn.psis(fitted(lambda theta: (np.sum(terms(theta)),) * 2, method))


@pytest.mark.filterwarnings("ignore::cobnut.workflow.scores.ScoreWarning")
def test_a_function_is_compared_with_a_model(fit):
    lines = "y ~ dnorm(a, s)\na ~ dnorm(0, 5)\ns ~ dexp(1)"
    level = cn.quap(cn.Model(lines, {"y": Y}))
    table = cn.compare(level=level, decay=fit, again=cn.waic(fit, log_likelihood=terms))
    assert table.labels[-1] == "level" and table["diff"][1] == pytest.approx(0, abs=1e-8)
    with pytest.raises(ValueError, match="249 and 250 terms"):
        cn.compare(fit, cn.quap(cn.Model(lines, {"y": Y[1:]})))
    with pytest.raises(ValueError, match="is a score by psis"):
        cn.compare(fit, cn.psis(fit))
