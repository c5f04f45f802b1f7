"""The table of operations is whole, and a library's own rows need no entry in it."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import special

from cobnut.compiler.ir import operations, traits
from cobnut.compiler.ir.nodes import Op
from cobnut.compiler.ir.primitives import NUMBER, PRIMITIVES, REAL
from cobnut.compiler.program import Program


def test_traits_name_only_real_operations():
    classes = [c for c in vars(operations).values() if isinstance(c, type) and issubclass(c, Op)]
    names = {c.kind.name for c in classes if hasattr(c, "kind")} | set(PRIMITIVES)
    assert set(traits.OF_BUILT_INS) <= names


@pytest.mark.parametrize("name", [name for name, row in PRIMITIVES.items() if row.typing in (REAL, NUMBER)])
def test_each_real_primitive_has_a_partial_for_each_operand(name):
    row = PRIMITIVES[name]
    arity = row.evaluate.nin if isinstance(row.evaluate, np.ufunc) else None
    assert len(row.partials) == (arity or row.evaluate.__code__.co_argcount)


def test_a_library_s_primitive_travels_to_a_fresh_process():
    program = Program(lambda x: special.dawsn(x[0]), 1)
    assert "dawsn" not in PRIMITIVES
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).value_and_grad([0.5])[1][0])"
    done = subprocess.run([sys.executable, "-c", script], input=pickle.dumps(program), capture_output=True)
    assert float(done.stdout) == pytest.approx(1 - special.dawsn(0.5)), done.stderr
