"""Following the advice of a refusal gives a function that compiles, and that has the same values."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from cobnut.compiler.errors import CompileError
from cobnut.compiler.program import Program

CASES = [case.split("\n  ") for case in Path(__file__).with_name("advice.txt").read_text().split("\n\n")[1:]]
POINTS = np.array([[0.7, 0.2, -1.1], [-0.4, -2.0, 0.3]])
PREAMBLE = """
import math
import numpy as np
import pandas as pd
from scipy import integrate, interpolate, optimize, stats
from scipy.spatial import distance
import cobnut as cn

X, STATE = np.linspace(1, 2, 5), np.zeros(3)
FRAME = pd.DataFrame({"x": X})
class Outer: size = 2.0
def _twice(x): return 2 * x
def _gap(x, centre): return x - centre
def _mielke(x): return stats.mielke(2, np.exp(x)).logcdf(1.5)
def _halved(x): return _halved(x / 2) if abs(x) > 0.01 else x
def _halves(x):
    while abs(x) > 0.01:
        yield x
        x = x / 2
def _root_or(x, other):
    try: return math.sqrt(x)
    except ValueError: return other
"""


@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize(("advice", "before", "after"), CASES, ids=[case[0] for case in CASES])
def test_the_advice_works(tmp_path, advice, before, after):
    """Two semicolons stand for a line break."""
    bodies = {"refused": before, "mended": after.strip()}
    sources = (f"def {name}(p):;; {body}\n".replace(";; ", "\n    ") for name, body in bodies.items())
    (tmp_path / "case.py").write_text(PREAMBLE + "".join(sources))
    refused, mended = map(runpy.run_path(str(tmp_path / "case.py")).get, bodies)
    with pytest.raises(CompileError) as caught:
        Program(refused, 3, example=POINTS[0]).verify(POINTS)
    assert advice in caught.value.instead
    program = Program(mended, 3, example=POINTS[0])
    for x in POINTS:
        assert program.value(x) == pytest.approx(refused(x), abs=1e-9)
