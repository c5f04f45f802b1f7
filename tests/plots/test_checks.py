"""Residuals, checks by group and means: what is drawn, read back from the figure."""

from functools import cache

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import cobnut as cn

G = np.array(["b", "a", "c"] * 100)
X = np.linspace(-1, 1, 300)
Y = np.where(np.arange(300) == 4, np.nan, np.random.default_rng(0).poisson(np.exp(X + (G == "b"))))


@cache
def fit():
    return cn.quap(cn.Model.from_formula("y ~ x + g", {"y": Y, "x": X, "g": G}, "poisson"))


def test_a_residual_lies_within_its_counts_step_of_the_distribution_function():
    """A share of 1,000 draws is within 0.1 of its mean, but for a chance of 4e-9: 1e-6 for all rows."""
    kept = ~np.isnan(Y)
    x, scores = cn.plots.residuals(fit(), "x", ax=Figure()).axes[0].lines[0].get_data()
    assert_allclose(x, X[kept])
    rates, shares = cn.link(fit()), stats.norm.cdf(scores)
    assert np.all(stats.poisson.cdf(Y[kept] - 1, rates).mean(axis=0) - 0.1 < shares)
    assert np.all(stats.poisson.cdf(Y[kept], rates).mean(axis=0) + 0.1 > shares)


def test_each_group_has_its_own_rows():
    axes = cn.plots.predictive_check(fit(), by="g", ax=Figure()).axes
    assert [ax.get_title("left") for ax in axes] == ["g = a", "g = b", "g = c"]
    assert axes[1].patches[0].get_height() == pytest.approx(np.mean(Y[G == "b"] == 0))
    residuals = cn.plots.residuals(fit(), "x", by="g", ax=Figure()).axes
    assert_allclose(residuals[2].lines[0].get_xdata(), X[G == "c"])
    with pytest.raises(ValueError, match="x has 299 values"):
        cn.plots.predictive_check(fit(), by="x", ax=Figure())


def test_a_table_of_means_is_drawn_as_it_reads():
    table = cn.means(fit(), "g", contrast="pairwise")
    (ax,) = cn.plots.means(table, ax=Figure()).axes
    assert [tick.get_text() for tick in ax.get_yticklabels()] == table.labels
    assert_allclose(ax.lines[0].get_xdata(), table["mean"])
    assert_allclose([line[0, 0] for line in ax.collections[0].get_segments()], table["5.5%"])
    with pytest.raises(TypeError, match=r"cn\.means"):
        cn.plots.means(fit())
