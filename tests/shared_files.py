"""The posterior suite and the course data, read in place from a `shared` folder beside the checkout."""

import importlib.util
import sys
from functools import cache
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="there is no shared folder beside the checkout")


@cache
def suite_programs(name="programs"):
    spec = importlib.util.spec_from_file_location(name, SHARED / "suite" / f"{name}.py")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
