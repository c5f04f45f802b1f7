import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from course import line_quap, made_up_fit

import cobnut as cn
from cobnut.target.variables import Variable

MIXED = [Variable("mu"), Variable.numbered("a", (3,)), Variable.numbered("R", (2, 2))]


def test_figures_match_numpy():
    fit = made_up_fit(MIXED)
    table = cn.precis(fit, depth=3)
    assert list(table.columns) == ["mean", "sd", "5.5%", "94.5%", "rhat", "ess_bulk", "ess_tail"]
    assert table["mean"] == pytest.approx(fit.flat.mean(axis=0))
    assert table["sd"] == pytest.approx(fit.flat.std(axis=0, ddof=1))
    assert table["94.5%"] == pytest.approx(np.quantile(fit.flat, 0.945, axis=0))
    assert np.array_equal(table["rhat"], fit.convergence.rhat)
    chosen = cn.precis(fit, pars=["a[1]", "mu"], quantiles=(0.05, 0.5, 0.95))
    assert chosen.labels == ["a[1]", "mu"] and chosen["mu", "50%"] == pytest.approx(np.median(fit["mu"]))


def test_hpdi_matches_arviz():
    from arviz_stats.base import array_stats

    skewed = np.random.default_rng(0).gamma(2, size=999)
    row = cn.precis({"x": skewed}, hpdi=True)["x"]
    assert [row["|0.89"], row["0.89|"]] == pytest.approx(array_stats.hdi(skewed, 0.89))


def test_depth_hides_and_says_so_but_never_hides_everything():
    fit = made_up_fit(MIXED)
    assert [len(cn.precis(fit, depth=depth)) for depth in (1, 2, 3, None)] == [1, 4, 8, 8]
    assert "Not shown: 7 values of a, R. Use depth=3" in str(cn.precis(fit))
    assert len(cn.precis(made_up_fit(MIXED[1:]))) == 3


def test_an_estimate_has_its_normal_interval():
    fit = line_quap()
    row = cn.precis(fit, 0.95)["b"]
    assert row["mean"] == fit["b"] and row["97.5%"] == pytest.approx(row["mean"] + 1.959964 * row["sd"])
    assert repr(fit).startswith("Quadratic approximation") and "<table" in fit._repr_html_()


@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame])
def test_a_data_frame(container):
    table = cn.precis(
        container({"h": [1.0, None, 3.0], "town": ["a", "b", "c"], "male": [True, False, True]})
    )
    assert table.labels == ["h", "male"] and table["mean"] == pytest.approx([2, 2 / 3])
    assert table.notes == ["h has 1 missing of 3, left out.", "Not numeric, so not shown: town."]


def test_columns_are_read_as_a_model_reads_them():
    data = {
        "masked": np.ma.masked_equal([1, -99, 3], -99),
        "price": [Decimal("1.5")],
        "ragged": [[1], [2, 3]],
    }
    assert cn.precis(data)["mean"].tolist() == [2, 1.5]
    assert cn.precis(pd.DataFrame(np.eye(2))).labels == ["0", "1"]


@pytest.mark.parametrize(
    "options", [{"prob": 89}, {"depth": 0}, {"quantiles": (5, 95)}, {"digits": -1}, {"pars": []}]
)
def test_a_wrong_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        cn.precis(made_up_fit(MIXED), **options)


def test_printing_a_fit_imports_nothing_heavy():
    script = """if True:
        import sys, numpy as np
        from cobnut.results.fit import Fit
        from cobnut.target.variables import Variable, Variables
        draws = np.sin(np.arange(400.0) ** 2).reshape(100, 4, 1)
        print(Fit(draws=draws, variables=Variables([Variable("a")]), method="nuts", seed=1, stats={}))
        assert not {"scipy", "pandas", "rich", "matplotlib", "xarray", "numpy.ma"} & set(sys.modules)
    """
    assert "ess_tail" in subprocess.check_output([sys.executable, "-c", script], text=True)


def test_a_correlation_matrix_is_shown_above_its_diagonal():
    draws = cn.prior(cn.Model("corr_matrix[3]:R ~ lkj(2)", {}), 50, seed=1)
    assert list(cn.precis(draws).labels) == ["R[1,2]", "R[1,3]", "R[2,3]"]
    assert list(cn.precis(draws, pars="R[2,1]").labels) == ["R[2,1]"]
