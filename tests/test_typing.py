"""A type checker sees the public names, and their arguments and results."""

import os
import subprocess
import sys
from importlib import resources
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_mypy_passes_right_calls_and_refuses_wrong_ones():
    # From the root, which has the cache of `make lint`. The settings there are strict.
    run = subprocess.run(
        [sys.executable, "-m", "mypy", "--follow-imports=silent", "tests/typed_script.py"],
        cwd=ROOT,
        env=os.environ | {"MYPYPATH": "src"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr


def test_the_package_is_marked_as_typed():
    assert all(resources.files("cobnut").joinpath(name).is_file() for name in ("py.typed", "__init__.pyi"))
