import warnings

import numpy as np
import pytest
from course import TOWNS, groups_fit, line_quap, made_up_fit
from matplotlib import pyplot as plt

import cobnut as cn
from cobnut.target.variables import Variable

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)
    import arviz as az


def test_groups_and_labels():
    fit = groups_fit()
    data = fit.to_arviz()
    assert all(group in data for group in ("posterior", "sample_stats", "log_likelihood", "observed_data"))
    assert data.posterior["a"].dims == ("chain", "draw", "town")
    assert data.posterior["town"].values.tolist() == TOWNS
    assert np.array_equal(data.posterior["a"].sel(town="Dol"), fit["a[Dol]"].T)
    assert np.array_equal(data.sample_stats["diverging"], fit.divergent.T)


def test_arviz_agrees_on_the_summary_and_on_loo():
    fit = groups_fit()
    data = fit.to_arviz()
    theirs, ours = az.summary(data, round_to="none"), cn.precis(fit, depth=2).to_pandas()
    for column in ("mean", "sd", "ess_bulk"):
        assert ours[column].to_numpy() == pytest.approx(theirs[column][ours.index].to_numpy(), rel=0.01)
    loo = az.loo(data, reff=1.0, pointwise=True)
    score = cn.psis(fit.sample())  # with no chains, the relative efficiency is 1
    elpd = loo.elpd_loo if az.__version__.startswith("0.") else loo.elpd
    assert score.score == pytest.approx(-2 * elpd, abs=0.02)
    assert score.pareto_k == pytest.approx(loo.pareto_k.values, abs=0.05)


def test_arviz_plots_it():
    data = groups_fit().to_arviz()
    az.plot_trace(data, var_names=["b", "tau"])
    assert {"b", "tau"} <= {text for axes in plt.gcf().axes for text in (axes.get_title(), axes.get_ylabel())}
    az.plot_energy(data)
    assert any(axes.lines for axes in plt.gcf().axes)
    plt.close("all")


def test_an_estimate_is_one_chain():
    assert line_quap().to_arviz().log_likelihood["y"].shape == (1, 4000, 200)


def test_names_that_clash_with_axes_are_kept_apart():
    square = Variable("R", (2, 2), ("g", "g"), (("x", "y"), ("x", "y")))
    other = Variable("a/b", (3,), ("g",), ((1, 2, 3),))
    posterior = made_up_fit([Variable("draw"), square, other]).to_arviz().posterior
    assert {name: values.dims[2:] for name, values in posterior.data_vars.items()} == {
        "draw_": (),
        "R": ("g", "g_"),
        "a_b": ("g__",),
    }


def test_to_pandas():
    fit = made_up_fit([Variable("mu"), Variable.numbered("a", (2,))])
    frame = fit.to_pandas()
    assert frame.shape == (2000, 3) and frame.loc[(3, 17), "a[1]"] == fit["a"][17, 3, 1]
