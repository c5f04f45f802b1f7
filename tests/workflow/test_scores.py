import numpy as np
import pytest
from course import LINE_MODEL, line_data, line_fit, line_quap
from scipy import special, stats

import cobnut as cn
from cobnut.workflow import blocks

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


def test_coeftab():
    table = cn.coeftab({"line": line_quap(), "level": cn.quap(cn.Model(LEVEL_MODEL, line_data()))}, se=True)
    assert list(table.columns) == ["line", "line sd", "level", "level sd"]
    assert table["b", "line"] == line_quap()["b"] and np.isnan(table["b", "level"])
