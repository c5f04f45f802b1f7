import arviz
import numpy as np
import pytest
from arviz_stats.base import array_stats
from course import LINE_MODEL, line_data, line_fit, line_quap
from scipy import special, stats

import cobnut as cn
from cobnut.workflow import blocks
from cobnut.workflow.leave_one_out import leave_one_out
from cobnut.workflow.scores import ScoreWarning

LEVEL_MODEL = "y ~ dnorm(a, sigma)\na ~ dnorm(0, 10)\nsigma ~ dexp(1)"


def test_waic_in_blocks_is_its_definition(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 7000)
    draws, data = line_fit().sample(), line_data()
    mu = draws["a"][:, None] + np.outer(draws["b"], data["x"])
    terms = stats.norm.logpdf(data["y"], mu, draws["sigma"][:, None])
    pointwise = -2 * (special.logsumexp(terms, axis=0, b=1 / 4000) - terms.var(axis=0, ddof=1))
    score = cn.waic(line_fit())
    assert score.pointwise == pytest.approx(pointwise)
    assert (float(score), score.se) == pytest.approx((pointwise.sum(), np.sqrt(200) * pointwise.std(ddof=1)))
    assert score.to_pandas().index[0] == "y[1]" and "WAIC" in repr(score)


def test_psis_matches_exact_leave_one_out():
    """A normal mean has closed forms. The tolerance is over five Monte Carlo standard errors."""
    y = line_data(20)["y"] / 2
    precision = 19 + 1 / 100
    exact = stats.norm.logpdf(y, (y.sum() - y) / precision, np.sqrt(1 + 1 / precision))
    score = cn.psis(cn.quap(cn.Model("y ~ dnorm(a, 1)\na ~ dnorm(0, 10)", {"y": y})), n=40_000)
    assert score.pointwise == pytest.approx(-2 * exact, abs=0.04) and score.pareto_k.max() < 0.5


def test_psis_names_an_outlier():
    y = np.append(line_data(15)["y"] / 10, 12.0)
    with pytest.warns(UserWarning, match=r"Pareto k is above 0\.70 for y\[16\],"):
        cn.psis(cn.nuts(cn.Model(LEVEL_MODEL, {"y": y}), seed=1))


def test_psis_takes_rows_that_no_parameter_affects():
    data = line_data(30)
    data["x"][0] = 0
    score = cn.psis(cn.quap(cn.Model("y ~ dnorm(b * x, 2)\nb ~ dnorm(0, 5)", data)))
    assert score.pointwise[0] == pytest.approx(-2 * stats.norm.logpdf(data["y"][0], 0, 2))


@pytest.mark.parametrize("method", ["waic", "psis"])
def test_compare(method):
    level = cn.quap(cn.Model(LEVEL_MODEL, line_data()))
    table = cn.compare(level=level, line=line_fit(), method=method)
    best, worst = (getattr(cn, method)(fit) for fit in (line_fit(), level))
    assert table.labels == ["line", "level"] and table["weight"] == pytest.approx([1, 0])
    assert table["level", "diff"] == pytest.approx(worst.score - best.score)
    assert table["level", "diff_se"] == pytest.approx(
        np.sqrt(200 * np.var(worst.pointwise - best.pointwise, ddof=1))
    )
    assert table["line", "penalty"] == pytest.approx(3, abs=0.7)
    assert cn.compare(level, level)["weight"] == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize(
    ("data", "reason"),
    [(line_data(199), "200 and 199 rows"), ({k: v[::-1] for k, v in line_data().items()}, "values differ")],
)
def test_compare_refuses_different_observations(data, reason):
    with pytest.raises(ValueError, match=f"different observations: .*{reason}"):
        cn.compare(line_quap(), cn.quap(cn.Model(LINE_MODEL, data)))


def test_psis_uses_the_relative_efficiency_as_arviz_does():
    fit = cn.metropolis(cn.Model(LEVEL_MODEL, line_data(12)), seed=1)
    terms, score = fit.to_arviz().log_likelihood["y"].values, cn.psis(fit)
    for row in range(12):
        r_eff = arviz.ess(np.exp(terms[..., row]), method="mean", relative=True)
        log_weights, k = array_stats.psislw(terms[..., row].ravel(), r_eff=r_eff)
        elpd = special.logsumexp(log_weights + terms[..., row].ravel())
        # ArviZ rounds the tail's length down, where the loo package and cobnut round it up.
        assert r_eff < 0.5 and (score.pareto_k[row], score.pointwise[row]) == pytest.approx(
            (float(k), -2 * elpd), abs=0.01
        )
    assert cn.psis(fit, n=1001).score == pytest.approx(score.score, abs=1)


def test_psis_with_tied_draws():
    """Against exact leave-one-out. Between seeds the score has an sd of about 0.03."""
    k, N = np.array([9, 11, 10, 12, 8, 10]), np.arange(12, 80)[:, None]
    score = cn.psis(cn.metropolis(cn.Model("k ~ dbinom(N, 0.5); N ~ dpois(20)", {"k": k}), seed=1))
    terms = stats.binom.logpmf(k, N, 0.5)
    joint = stats.poisson.logpmf(N, 20) + terms.sum(axis=1, keepdims=True)
    exact = -2 * np.sum(special.logsumexp(joint) - special.logsumexp(joint - terms, axis=0))
    assert score.score == pytest.approx(exact, abs=0.2) and not score.problems


@pytest.mark.parametrize("shape", [0.2, 1.2])
def test_ties_do_not_hide_a_heavy_tail(shape):
    """The median of 100 estimates has a standard error of 0.02."""
    steps = np.floor(shape * np.random.default_rng(1).exponential(size=(100, 4000)) / 0.3) * 0.3
    assert np.median(leave_one_out(-steps, None)[2]) == pytest.approx(shape, abs=0.2)


def test_waic_says_when_it_is_unreliable():
    y = np.append(line_data(15)["y"] / 10, 12.0)
    fit = cn.nuts(cn.Model(LEVEL_MODEL, {"y": y}), seed=1)
    with pytest.warns(ScoreWarning, match=r"penalty is above 0\.40 for y\[16\],"):
        assert cn.waic(fit).problems
    with pytest.warns(ScoreWarning, match="^(one|two): WAIC's penalty"):
        assert "one: WAIC's penalty" in str(cn.compare(one=fit, two=fit))
    assert not cn.waic(cn.quap(cn.Model(LEVEL_MODEL, {"y": np.linspace(-1, 1, 50)}))).problems


def test_rows_keep_their_numbers_and_decide_what_can_be_compared():
    def fitted(y):
        return cn.quap(cn.Model("y ~ dbern(inv_logit(a)); a ~ dnorm(0, 0.3)", data={"y": y}))

    def scored(rows):
        text = "y | use == 1 ~ dbern(inv_logit(a)); a ~ dnorm(0, 0.3)"
        return cn.quap(cn.Model(text, {"y": [1, 1, 0, 0], "use": np.isin([1, 2, 3, 4], rows)}))

    first = scored([2, 4])
    assert list(cn.psis(first).to_pandas().index) == ["y[2]", "y[4]"]
    assert first.to_arviz().log_likelihood["y_dim_0"].values.tolist() == [2, 4]
    with pytest.raises(ValueError, match="only one of them scores row 1"):
        cn.compare(first, scored([1, 4]))
    assert len(cn.compare(first, fitted([1, 0]))) == 2


def test_coeftab():
    table = cn.coeftab({"line": line_quap(), "level": cn.quap(cn.Model(LEVEL_MODEL, line_data()))}, se=True)
    assert list(table.columns) == ["line", "line sd", "level", "level sd"]
    assert table["b", "line"] == line_quap()["b"] and np.isnan(table["b", "level"])
