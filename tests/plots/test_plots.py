import io

import numpy as np
import pytest
from course import groups_fit, line_data, line_fit, line_quap, made_up_fit
from matplotlib import pyplot as plt
from matplotlib.figure import Figure
from scipy import special, stats

import cobnut as cn
from cobnut.plots.curves import smooth_density
from cobnut.target.variables import Variable

ANY_FIT = [
    cn.plots.trace,
    cn.plots.rank,
    cn.plots.density,
    cn.plots.histogram,
    cn.plots.pairs,
    cn.plots.forest,
]


def test_a_plot_returns_its_own_figure_or_the_one_given():
    fit = made_up_fit([Variable("a"), Variable("b")])
    assert fit.plot().number in plt.get_fignums()
    figure, axes = plt.subplots(2)
    assert cn.plots.density(fit, ax=axes) is figure and axes[1].get_xlabel() == "b"
    with pytest.raises(ValueError, match="2 panels, but ax has 1"):
        cn.plots.trace(fit, ax=axes[0])
    plt.close("all")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("plot", ANY_FIT)
def test_awkward_names_and_draws_are_drawn(plot):
    fit = made_up_fit([Variable(r"$\frac{$"), Variable("stuck\x1b"), Variable("count")], 50)
    fit.draws[..., 1], fit.draws[..., 2] = 0.1, np.round(fit.draws[..., 2])
    with plt.rc_context({"svg.fonttype": "none"}):
        plot(fit, ax=Figure()).savefig(image := io.StringIO(), format="svg")
    assert r"$\frac{$" in image.getvalue() and r"stuck\x1b" in image.getvalue()


def test_a_long_trace_is_reduced_but_keeps_a_single_spike():
    fit = made_up_fit([Variable("a")], 100_000, 1)
    fit.draws[54_321] = 40
    (band,) = cn.plots.trace(fit, ax=Figure()).axes[0].collections
    outline = band.get_paths()[0].vertices
    assert len(outline) < 2000 and outline[:, 1].max() == 40


def test_many_parameters_show_the_scalars_and_say_so():
    fit = made_up_fit([Variable.numbered("a", (100,)), Variable("tau")], 20)
    figure = cn.plots.density(fit, ax=Figure())
    assert figure.axes[0].get_xlabel() == "tau" and figure.get_supxlabel().startswith("12 of 101")


def test_the_density_estimate_is_right_up_to_a_bound():
    grid, heights = smooth_density(np.abs(stats.norm.ppf(np.linspace(0.0001, 0.9999, 20_000))))
    assert grid.min() > 0 and heights == pytest.approx(2 * stats.norm.pdf(grid), abs=0.01)


def test_a_rank_plot_shows_a_chain_that_stands_apart():
    fit = made_up_fit([Variable("a")])
    fit.draws[:, 2] += 10
    shares = [patch.get_data().values for patch in cn.plots.rank(fit, ax=Figure()).axes[0].patches]
    assert shares[2][:14].max() == 0 and shares[2][-4:].min() == 1


def test_pairs_marks_exactly_the_divergent_draws():
    divergent = np.zeros((500, 4), dtype=bool)
    divergent[17, 2] = True
    fit = made_up_fit([Variable("a"), Variable("b")], stats={"divergent": divergent})
    marks = cn.plots.pairs(fit, ax=Figure()).findobj(lambda artist: artist.get_gid() == "divergent")
    assert [mark.get_xydata().tolist() for mark in marks] == [[fit.draws[17, 2].tolist()]]


def test_a_forest_of_two_results():
    ax = cn.plots.forest({"quap": line_quap(), "groups": groups_fit()}, ["b", "tau"], ax=Figure()).axes[0]
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["b", "tau"]
    assert ax.lines[0].get_xdata().tolist() == [line_quap()["b"]]
    with pytest.raises(KeyError, match="nothing"):
        cn.plots.forest(line_quap(), "nothing", ax=Figure())


def test_the_fitted_line_is_the_mean_with_two_bands():
    fit = line_fit()
    ax = cn.plots.fitted_line(fit, ax=Figure()).axes[0]
    x, mean = ax.lines[0].get_data()
    assert mean == pytest.approx(fit["a"].mean() + fit["b"].mean() * x)
    assert len(ax.collections) == 2 and len(ax.lines[1].get_xdata()) == 200
    assert len(cn.plots.fitted_line(groups_fit(), by="town", ax=Figure()).axes[0].lines) == 16


def test_the_fitted_line_takes_names_from_the_text_or_the_columns():
    data = {"Bird Count": line_data()["y"], "Tree Age": line_data()["x"]}
    fit = cn.quap(cn.Model("bird_count ~ dnorm(mu, 1)\nmu <- b * tree_age\nb ~ dnorm(0, 5)", data))
    for names in [(), ("tree_age", "bird_count"), ("Tree Age", "Bird Count")]:
        x, mean = cn.plots.fitted_line(fit, *names, ax=Figure()).axes[0].lines[0].get_data()
        assert mean == pytest.approx(fit.draws.mean() * x)


def test_the_fitted_line_of_a_binomial_is_a_proportion():
    x = line_data()["x"]
    trials = 5 + np.arange(200) % 7
    data = {"x": x, "N": trials, "k": np.random.default_rng(0).binomial(trials, special.expit(x))}
    fit = cn.quap(cn.Model("k ~ dbinom(N, p)\nlogit(p) <- b * x\nb ~ dnorm(0, 2)", data))
    ax = cn.plots.fitted_line(fit, "x", ax=Figure()).axes[0]
    assert ax.get_ylabel() == "k / N"
    assert ax.lines[0].get_ydata() == pytest.approx(
        special.expit(fit["b"] * ax.lines[0].get_xdata()), abs=0.005
    )


def test_the_fitted_line_of_a_lognormal_is_not_its_log_mean():
    data = line_data() | {"y": np.exp(line_data()["y"] / 4)}
    fit = cn.quap(cn.Model("y ~ dlnorm(mu, 0.2)\nmu <- a + b * x\nc(a, b) ~ dnorm(0, 2)", data))
    x, mean = cn.plots.fitted_line(fit, ax=Figure()).axes[0].lines[0].get_data()
    assert mean == pytest.approx(np.exp(fit["a"] + fit["b"] * x + 0.02), rel=0.02)


def test_predictive_checks():
    ax = cn.plots.predictive_check(line_quap(), n=20, ax=Figure()).axes[0]
    assert len(ax.lines) == 21 and ax.get_xlabel() == "y"
    fit = cn.quap(cn.Model("k ~ dpois(rate)\nrate ~ dexp(1)", {"k": [0, 1, 1, 3] * 10}))
    bars = cn.plots.predictive_check(fit, ax=Figure()).axes[0].patches
    assert [bar.get_height() for bar in bars[:4]] == [0.25, 0.5, 0, 0.25]
    few = cn.quap(cn.Model("y ~ dnorm(a, 5)\na ~ dnorm(0, 10)", {"y": [28, 8, -3]}))
    assert cn.plots.predictive_check(few, ax=Figure()).axes[0].lines[-1].get_ydata().tolist() == [28, 8, -3]


def test_prior_against_posterior():
    ax = cn.plots.prior_posterior(line_quap(), "b", ax=Figure()).axes[0]
    assert np.interp(2, *ax.lines[1].get_data()) == pytest.approx(stats.norm.pdf(2, 0, 10), rel=0.2)
    fit = made_up_fit([Variable("a"), Variable("b")])
    (ax,) = cn.plots.prior_posterior(fit, prior={"b": cn.dist.normal(0, 3)}, ax=Figure()).axes
    assert ax.lines[1].get_ydata() == pytest.approx(stats.norm.pdf(ax.lines[1].get_xdata(), 0, 3))


def test_distributions():
    x, y = (
        cn.plots.distribution(cn.dist.gamma(1, 1 / 100), (0, 1000), ax=Figure()).axes[0].lines[0].get_data()
    )
    assert y == pytest.approx(stats.expon.pdf(x, scale=100)) and x.max() > 990
    k, p = cn.plots.distribution(cn.dist.poisson(3), ax=Figure()).axes[0].lines[0].get_data()
    assert k[:3].tolist() == [0, 1, 2] and p == pytest.approx(stats.poisson.pmf(k, 3))


def test_a_line_has_a_categorical_axis_whole_counts_and_panels():
    who = np.repeat(np.arange(12), 4)
    data = {
        "who": who,
        "arm": np.array(["old", "new"])[who % 2],
        "visits": np.arange(48) % 4,
        "age": who + 0.5,
    }
    y = np.where(np.arange(48) == 5, np.nan, 10 * (who % 2) + data["visits"] + np.sin(np.arange(48)) / 9)
    text = """y ~ dnorm(t[arm] + u[who] + b * visits, 0.1); u[who] ~ dnorm(k * age, 0.01)
    t[arm] ~ dnorm(0, 50); c(b, k) ~ dnorm(0, 5)"""
    fit = cn.quap(cn.Model(text, data | {"y": y}, levels={"arm": ["old", "new"]}))
    assert cn.plots.fitted_line(fit, ax=Figure()).axes[0].lines[0].get_xdata().tolist() == [0, 1, 2, 3]
    ax = cn.plots.fitted_line(fit, "arm", at={"visits": 0}, ax=Figure()).axes[0]
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["old", "new"]
    assert ax.lines[0].get_ydata() == pytest.approx([0, 10], abs=0.2)
    assert [len(points.get_xdata()) for points in ax.lines[1:]] == [4, 43]  # the held group's, and the rest
    axes = cn.plots.fitted_line(fit, by="who", ax=Figure()).axes
    assert [each.lines[0].get_ydata()[0] for each in axes] == pytest.approx([0, 10] * 6, abs=0.2)


def test_a_check_of_single_rows_numbers_them_as_the_data_do():
    fit = cn.quap(cn.Model("y ~ dnorm(a, 5)\na ~ dnorm(0, 10)", {"y": [np.nan, 8, np.nan, -3]}))
    assert cn.plots.predictive_check(fit, ax=Figure()).axes[0].lines[-1].get_xdata().tolist() == [2, 4]


def test_a_formulas_line_is_that_of_a_new_group_unless_one_is_asked_for():
    data = {"y": np.sin(np.arange(12.0)), "x": np.arange(12.0), "g": np.arange(12) % 4}
    draws = cn.prior(cn.Model.from_formula("y ~ x + (1 | g)", data), 20, seed=1)
    titles = [cn.plots.fitted_line(draws, "x", at=at).axes[0].get_title("left") for at in (None, {"g": 2})]
    assert titles == ["a new g", "g = 2"]


def _line_of(model, point, **options):
    draws = cn.Draws(np.tile(point, (200, 1)).astype(float), model.variables, model.target)
    (ax,) = cn.plots.fitted_line(draws, ax=Figure(), **options).axes
    return ax.lines


def test_a_line_follows_a_fast_wave_and_can_go_beyond_the_data():
    t = np.linspace(0, 100, 30)
    model = cn.Model("y ~ dnorm(a * sin(t), 0.1); a ~ dnorm(0, 1)", {"t": t, "y": np.sin(t)})
    between = np.linspace(0, 100, 999)
    drawn = np.interp(between, *_line_of(model, [1])[0].get_data())
    assert drawn == pytest.approx(np.sin(between), abs=0.02)
    x, y = _line_of(model, [1], at={"t": range(90, 120)})[0].get_data()
    assert x.tolist() == [*range(90, 120)] and y == pytest.approx(np.sin(x))


@pytest.mark.parametrize("first", [18_000, np.datetime64(18_000, "D")])
def test_a_series_of_effects_is_a_line_along_its_times(first):
    data = {"t": first + np.array([0, 1, 5]), "y": [1.0, 2.0, 3.0]}
    model = cn.Model("y ~ dnorm(u[t], 1); u[t] ~ random_walk(0, 0.001)", data)
    line, points = _line_of(model, [1, 2, 3], at={"t": first + np.array([9, 0, 3])})
    assert line.get_xydata() == pytest.approx(np.array([[18_000, 1], [18_003, 2.5], [18_009, 3]]), abs=0.01)
    assert points.get_xdata().tolist() == [18_000, 18_001, 18_005] and line.get_linestyle() == "-"


def test_the_rows_of_other_ids_are_told_apart():
    data = {"g": ["a", "b", "a", "b"], "x": [0.5, 1, 2, 3], "y": [1.0, 2.0, 3.0, 4.0]}
    model = cn.Model("y ~ dnorm(b[g] * x, 1); b[g] ~ dnorm(0, 1)", data)
    _, own, others = _line_of(model, [1, 2], at={"g": "b"})
    assert own.get_ydata().tolist() == [2, 4] and others.get_alpha() < own.get_alpha()
    with pytest.raises(ValueError, match="several values for 'g', but the axis is 'x'"):
        _line_of(model, [1, 2], x="x", at={"g": ["a", "b"]})


def test_by_default_neither_a_correlations_repeats_nor_many_effects_take_the_room():
    draws = cn.prior(cn.Model("corr_matrix[2]:R ~ lkj(2); s ~ dexp(1); vector[70]:u ~ dnorm(0, s)"), 50)
    panels = [ax.get_xlabel() for ax in cn.plots.histogram(draws, ax=Figure()).axes]
    assert panels[:3] == ["s", "R[1,2]", "u[1]"]
    (ax,) = cn.plots.forest(draws, ax=Figure()).axes
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["R[1,2]", "s"]


def test_a_figure_that_a_notebook_has_shown_is_not_left_open_to_be_shown_again(monkeypatch):
    from IPython.core.formatters import DisplayFormatter

    monkeypatch.setattr(plt, "get_backend", lambda: "module://matplotlib_inline.backend_inline")
    figure = cn.plots.distribution(cn.dist.normal(0, 1))
    assert plt.fignum_exists(figure.number)
    DisplayFormatter().format(figure)
    assert not plt.fignum_exists(figure.number)
