import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from course import LINE_MODEL, line_data, line_fit, made_up_fit
from matplotlib.image import imread

import cobnut as cn
from cobnut.target.variables import Variable

CHROMIUM = shutil.which("chromium")
HOSTILE = "<img src=x onerror=alert(1)><script>alert(1)</script>{{7*7}}"


def headings(page):
    return re.findall(r"<h2>(.*?)</h2>", page)


@pytest.fixture(scope="module")
def crowded_report(tmp_path_factory):
    """1,000 parameters with hostile labels, of which one has a chain that stands apart."""
    labels = (HOSTILE, *(f"site {number}" for number in range(998)))
    fit = made_up_fit([Variable("a", (999,), ("site",), (labels,)), Variable("sigma")], 250)
    fit.draws[:, 0, 700] += 5
    path = tmp_path_factory.mktemp("report") / "report.html"
    fit.report(path, title=HOSTILE)
    return path


def test_the_page_of_a_sound_fit(tmp_path):
    line_fit().report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert page.index('id="verdict" class="passed"') < page.index("<h2>")
    assert headings(page) == [
        "Model",
        "Estimates",
        "Traces",
        "Posterior",
        "Predictive check",
        "Repeating this run",
    ]
    assert "mu &lt;- a + b * x" in page and "<dt>seed</dt><dd>1</dd>" in page
    assert [link[:10] for link in re.findall(r'(?:src|href)="(.*?)"', page)] == ["data:image"] * 3


def test_the_page_of_an_estimate_with_no_draws(tmp_path):
    with pytest.warns(cn.EstimationWarning):
        fit = cn.quap(cn.Model(LINE_MODEL.replace("b ~ dnorm(0, 10)", "b ~ dunif(0, 1)"), line_data()))
    fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert 'class="failed"' in page and "on a bound, at b = 1" in page and "Traces" not in headings(page)


def test_the_page_of_a_function_shows_its_source(tmp_path):
    def bowl(theta):
        return -(theta[0] ** 2)

    cn.mle(bowl, [1.0]).report(tmp_path / "report.html")
    assert "<pre>def bowl(theta):\n    return -(theta[0] ** 2)" in (tmp_path / "report.html").read_text()


def test_a_crowded_page_leads_with_what_matters(crowded_report):
    page = crowded_report.read_text()
    shown, folded = page.split("<details>")
    assert shown.count("<tr>") == 13 and "a[site 699]</th>" in shown and "sigma</th>" in shown
    assert folded.count("<tr>") == 1001 and len(page) < 3e6
    assert "<script" not in page and "<img src=x" not in page and "{{7*7}}" in page


@pytest.mark.skipif(CHROMIUM is None, reason="chromium is not installed")
def test_in_a_browser(crowded_report, tmp_path):
    screenshot = tmp_path / "page.png"
    # Chromium cannot start its sandbox as root, which is how containers tend to run.
    flags = ["--headless", "--disable-background-networking", *["--no-sandbox"] * (os.geteuid() == 0)]
    flags += [
        f"--user-data-dir={tmp_path}",
        f"--screenshot={screenshot}",
        "--window-size=1100,4000",
        "--dump-dom",
    ]
    dom = subprocess.run(
        [CHROMIUM, *flags, crowded_report.as_uri()], capture_output=True, text=True, timeout=120, check=True
    ).stdout
    assert "<h1>&lt;img src=x" in dom and "<script" not in dom
    pixels = imread(screenshot)[..., :3]
    is_warning_box = np.abs(pixels - np.array([0xFD, 0xF1, 0xE8]) / 255).max(axis=2) < 0.005
    is_plot_blue = np.abs(pixels - np.array([0x00, 0x72, 0xB2]) / 255).max(axis=2) < 0.1
    assert is_warning_box[:600].mean() > 0.1 and is_plot_blue[1000:].sum() > 1000
    assert (pixels[:, :30] == 1).all() and (pixels[:, -60:-30] == 1).all()  # nothing spills into the margins
