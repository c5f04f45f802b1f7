"""The corner plot, and angles in all plots, read back from what is drawn."""

import io

import numpy as np
import pytest
from course import made_up_fit
from matplotlib.figure import Figure

import cobnut as cn
from cobnut.plots.smoothing import heights_holding, smoothed
from cobnut.plots.triangle import _tick_texts, _ticks, quantile_text
from cobnut.target.variables import Variable

pytestmark = pytest.mark.filterwarnings("error")


def corner(*args, **options):
    return cn.plots.corner(*args, ax=Figure(), **options)


def truths_in(ax):
    return [line.get_xdata()[0] for line in ax.lines if line.get_gid() == "truth"]


@pytest.mark.parametrize("correlation", [0, 0.99])
def test_contours_of_a_normal_have_its_area(correlation):
    """The area's Monte Carlo error is about 1%, so 7% is never reached by chance."""
    cov = [[1, correlation], [correlation, 1]]
    points = np.random.default_rng(0).multivariate_normal([0, 0], cov, 20_000)
    (x, y), density, counts = smoothed(points, [(-4, 4)] * 2)
    for share, height in zip(
        (0.68, 0.95), heights_holding(density, counts, 20_000, (0.68, 0.95)), strict=True
    ):
        area = np.sum(density >= height) * (x[1] - x[0]) * (y[1] - y[0])
        assert area == pytest.approx(-2 * np.pi * np.log(1 - share) * np.linalg.det(cov) ** 0.5, rel=0.07)


def test_narrow_peaks_stay_sharp_and_a_bound_does_not_sag():
    rng = np.random.default_rng(0)
    peaks = rng.normal(rng.choice([-4, 4], 8000), 0.1)[:, None]
    assert smoothed(peaks, [(-5, 5)])[1].max() == pytest.approx(0.5 / 0.1 / np.sqrt(2 * np.pi), rel=0.25)
    assert smoothed(rng.random((8000, 1)), [(0, 1)])[1][0] == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize(
    ("figures", "text"),
    [
        ((0.884, 1.0, 1.234), "1.00^{+0.23}_{-0.12}"),
        ((2458123.4547, 2458123.4567, 2458123.4586), "2458123.4567^{+0.0019}_{-0.0020}"),
        ((1.5e-6, 2.1e-6, 5.7e-6), r"2.10^{+3.60}_{-0.60}\times10^{-6}"),
        ((1100, 1234, 1400), "1230^{+170}_{-130}"),
        ((3, 3, 3), "3"),
    ],
)
def test_titles_have_two_digits_of_the_interval(figures, text):
    assert quantile_text(*figures) == text


def test_truths_labels_and_overlays():
    one = made_up_fit([Variable("a"), Variable.numbered("b", (2,)), Variable("held")])
    one.draws[..., 3] = 2
    other = made_up_fit([Variable("a"), Variable("c")])
    figure = corner({"one": one, "other": other}, truths={"b": [9, None]}, labels={"a": r"$\alpha$"})
    assert [ax.get_xlabel() for ax in figure.axes[-4:]] == [r"$\alpha$", "b[0]", "b[1]", "c"]
    assert (
        truths_in(figure.axes[2]) == [9]
        and figure.axes[2].get_xlim()[1] > 9
        and not truths_in(figure.axes[5])
    )
    assert [text.get_text() for text in figure.legends[0].texts] == ["one", "other"]
    assert quantile_text(*np.quantile(one["a"], [0.16, 0.5, 0.84])) in figure.axes[0].texts[0].get_text()
    assert truths_in(corner(one, ["b[1]"], truths=[1, 2, 3, 4]).axes[0]) == [3]
    for options, message in [
        ({"truths": [1, 2]}, "has 2 values, but the plot has 3"),
        ({"labels": {"z": "z"}}, "labels: .*'z'"),
        ({"contours": [1, 2]}, "shares between 0 and 1"),
        ({"limits": {"a": (1, 0)}}, r"must be \(low, high\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            corner(one, **options)


def test_awkward_draws_and_many_effects():
    fit = made_up_fit([Variable(r"$\frac{$"), Variable("count"), Variable.numbered("r", (50,))], 50)
    fit.draws[..., 1], fit.draws[0, 0, 0] = np.round(fit.draws[..., 1]), np.nan
    figure = corner(fit)
    figure.savefig(io.BytesIO())
    assert len(figure.axes) == 3 and "2 of 52 parameters" in figure.legends[0].get_title().get_text()


def test_an_angle_on_its_seam_is_drawn_whole():
    def fitted(centre):
        start = {"phi": cn.periodic(1.0), "x": 0.0}
        return cn.nuts(lambda p: 50 * np.cos(p["phi"] - centre) - p["x"] ** 2, start, seed=1)

    fit, other = fitted(0.05), fitted(-0.05)
    for plot in (cn.plots.density, cn.plots.histogram, cn.plots.pairs):
        assert np.ptp(plot(fit, ax=Figure()).axes[0].get_xlim()) < 2
    assert np.ptp(cn.plots.trace(fit, ax=Figure()).axes[0].get_ylim()) < 2
    assert np.ptp(cn.plots.forest([fit, other], "phi", ax=Figure()).axes[0].get_xlim()) < 2
    first = corner([fit, other], truths={"phi": 6.2}).axes[0]
    assert np.ptp(first.get_xlim()) < 2 and truths_in(first) == [pytest.approx(6.2 - 2 * np.pi)]


@pytest.mark.parametrize("limits", [(1.95, 3.05), (1.99, 3.01), (0.19, 0.31), (-3.02, -1.97), (0, 1)])
def test_a_tick_reads_as_its_value(limits):
    texts = [text.replace("\N{MINUS SIGN}", "-") for text in _tick_texts(limits)]
    assert list(map(float, texts)) == pytest.approx(_ticks(limits))
