"""The manual's pages on functions: their code runs, and their list is the registry's."""

import re
import runpy
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


def test_the_list_of_functions_is_current():
    script = runpy.run_path(str(DOCS / "list_functions.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["updated_page"](), (
        "run docs/list_functions.py"
    )


@pytest.mark.parametrize(("page", "shown"), [("functions.md", "theta[1]"), ("emcee.md", "'b': (0.0, 10.0)")])
def test_the_code_runs(page, shown, tmp_path, capsys):
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)
    (tmp_path / "page.py").write_text("\n".join(blocks), encoding="utf-8")
    runpy.run_path(str(tmp_path / "page.py"))
    assert shown in capsys.readouterr().out
