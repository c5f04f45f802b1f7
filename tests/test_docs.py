"""The manual's code runs, and its lists are whole."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import cobnut as cn

ROOT = Path(__file__).parents[1]
REFERENCE = runpy.run_path(str(ROOT / "docs" / "reference.py"))
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.slow
def test_the_code_of_a_page_runs(page, tmp_path):
    """In order, as one script, in a process of its own."""
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    (tmp_path / "page.py").write_text("\n".join(blocks), "utf-8")
    environment = os.environ | {"MPLBACKEND": "agg", "PYTHONUTF8": "1"}
    run = subprocess.run(
        [sys.executable, "page.py"], cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8"
    )
    assert run.returncode == 0, run.stderr


def test_the_api_page_lists_every_name():
    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs" / "api.md").read_text("utf-8")))
    assert set(cn.__all__) - listed == set()
    assert all(getattr(cn, name) is not None for name in cn.__all__)


def test_every_public_name_has_a_docstring():
    found = {name: value for name, value, _ in REFERENCE["public"](cn.__all__)}
    assert {"cn.dist.dnorm", "cn.plots.trace", "cn.Fit.save", "LeastSquares.predict"} <= found.keys()
    assert [name for name, value in found.items() if not value.__doc__] == []


def test_the_reference_has_signatures_and_docstrings():
    page = REFERENCE["with_reference"]((ROOT / "docs" / "api.md").read_text("utf-8"))
    assert all(f"## `cn.{name}`" in page and f"(#cn.{name})" in page for name in cn.__all__)
    assert "precis(result, prob=0.89, depth=1, *, pars=None" in page
    assert "- **prob**: The probability inside the interval." in page
