"""Finding a function's source wherever people define functions."""

import importlib
import os
import runpy
import subprocess
import sys

import pytest

from cobnut import CompileError
from cobnut.compiler.program import Program


def run_python(*arguments, **options):
    done = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, timeout=100, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_an_edited_file_is_refused_until_it_is_reloaded(tmp_path, monkeypatch):
    path = tmp_path / "edited_model.py"
    path.write_text("def f(x):\n    return 2 * x[0]\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    module = importlib.import_module("edited_model")
    path.write_text("def f(x):\n    return 30 * x[0]\n")
    with pytest.raises(CompileError, match=r"(?s)has changed since Python loaded it.*Reload"):
        Program(module.f, 1)
    assert Program(importlib.reload(module).f, 1).value([1.0]) == 30


@pytest.mark.parametrize(
    "edit", [("a - b", "b - a"), (" in ", " not in "), ("np.sin(np.cos", "np.cos(np.sin"), ("True", "False")]
)
def test_an_edit_that_keeps_every_name_is_noticed(edit, tmp_path):
    text = (
        "import numpy as np\ndef f(x):\n    a, b = x\n    return a - b + np.sin(np.cos(a in (1, 2))) * True\n"
    )
    (path := tmp_path / "edited.py").write_text(text)
    function = runpy.run_path(str(path))["f"]
    path.write_text(text.replace(*edit))
    with pytest.raises(CompileError, match="has changed since Python loaded it"):
        Program(function, 2)


def test_a_function_without_source_is_refused():
    namespace = {}
    exec("def f(x):\n    return x[0]", namespace)
    with pytest.raises(CompileError, match=r"(?s)no source for `f`.*in a file or a notebook"):
        Program(namespace["f"], 1)


def test_lambdas_on_one_line_are_told_apart():
    pair = (lambda x: 2 * x[0]), (lambda x: 3 * x[0])
    assert [Program(function, 1).value([1.0]) for function in pair] == [2, 3]


def test_python_dash_c():
    code = "import cobnut as cn\ndef f(x):\n    return -x[0] ** 2\nprint(cn.compile(f, [1.0]).value([3.0]))"
    assert run_python("-c", code, "an-argument").strip() == "-9.0"


NOTEBOOK = r"""
from IPython.core.interactiveshell import InteractiveShell

cells = [
    "import cobnut as cn, numpy as np\ndef helper(a):\n    return 2 * a",
    "%xmode Minimal\ndef f(x):\n    return helper(x[0])\nprint('first', cn.compile(f, [1.0]).value([3.0]))",
    "def helper(a):\n    return 5 * a",
    "print('second', cn.compile(f, [1.0]).value([3.0]))",
    "def g(x):\n    return x[0] + np.random.rand()\ncn.compile(g, [1.0])",
]
for cell in cells:
    InteractiveShell.instance().run_cell(cell, store_history=True)
"""


def test_notebook_cells_use_the_latest_definitions(tmp_path):
    pytest.importorskip("IPython")
    (tmp_path / "notebook.py").write_text(NOTEBOOK)
    output = run_python(tmp_path / "notebook.py", env=os.environ | {"IPYTHONDIR": str(tmp_path)})
    assert "first 6.0" in output and "second 15.0" in output
    assert "return x[0] + np.random.rand()" in output and "pass them in as data" in output
