"""Every entry of the library's tables against the real function, in value and in gradient."""

import copy
import dataclasses
import functools
import itertools
import math
import operator
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
import scipy.ndimage
import scipy.optimize
import scipy.signal
import scipy.sparse
import scipy.spatial
from oracle import check_array, check_scalar
from scipy import special

from cobnut import CompileError
from cobnut.compiler.frontend import registry
from cobnut.compiler.program import Program
from cobnut.library import elementwise
from cobnut.library import special as special_library

X = np.random.default_rng(5).uniform(0.1, 0.9, 24)
NAMESPACE = {
    **{
        module.__name__: module for module in (math, copy, dataclasses, functools, itertools, operator, scipy)
    },
    "np": np,
    "special": special,
    "sl": scipy.linalg,
    "D": np.random.default_rng(6).normal(size=(4, 6)),
    "IDS": np.array([3, 0, 3, -1, 2]),
    "Box": dataclasses.make_dataclass("Box", ["low", "high"]),
}
PREAMBLE = """
def function(x):
    v, w, m, t = x[:6], x[6:12], x.reshape(4, 6), x.reshape(2, 3, 4)
    s = m[:, :4] + 2 * np.eye(4)
    p = m.T @ m + np.eye(6)
"""

# Each line is compiled on its own, after the preamble. Statements before the last `;` run first.
EXAMPLES = Path(__file__).with_name("examples.txt").read_text().splitlines()


def compiled_from(example, tmp_path):
    *statements, result = example.split("; ")
    path = tmp_path / "example.py"
    path.write_text(PREAMBLE + "".join(f"    {line}\n" for line in (*statements, f"return {result}")))
    namespace = dict(NAMESPACE)
    exec(compile(path.read_text(), str(path), "exec"), namespace)
    return namespace["function"]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example[:40])
def test_example(example, tmp_path):
    check_array(compiled_from(example, tmp_path), X, rtol=1e-9)


def test_every_entry_has_an_example():
    registry.named("numpy.sum")
    tabulated = {
        *elementwise.UFUNCS,
        *elementwise._MATH,
        *elementwise._OPERATORS,
        *special_library.SPECIAL,
        "lgamma",
    }
    elsewhere = " ".join(EXAMPLES) + "".join(
        path.read_text() for path in Path(__file__).parents[1].rglob("test_*.py")
    )
    names = (
        {
            name.rpartition(".")[2]
            for name in registry.BY_NAME
            if not name.startswith(("cobnut.", "scipy.stats."))
        }
        - tabulated
        - {"trapz"}
    )  # gone from NumPy 2.4
    assert [name for name in sorted(names) if not re.search(rf"\b{name}\b", elsewhere)] == []


def _operands(name, function):
    """Points inside the function's domain, as slices of one vector."""
    arity = getattr(function, "nin", None) or {"comb": 2}.get(name, 1)
    if name.startswith(("bitwise", "invert")) or name.endswith("shift"):
        return lambda x: function(
            *((x[8 * k : 8 * k + 8] * (20 - 7 * k) - 3 + 3 * k).astype(int) for k in range(arity))
        )
    shift = 1.0 if name in ("arccosh", "comb", "binom") else 0.0
    return lambda x: function(x[:8] + shift, *(x[8 * k : 8 * k + 8] for k in range(1, arity)))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", elementwise.UFUNCS)
def test_ufunc(name):
    check_array(_operands(name, getattr(np, name)), X)


@pytest.mark.parametrize("name", special_library.SPECIAL)
def test_special_function(name):
    function = _operands(name, getattr(special, name))
    check_array(function, X, rtol=1e-12)


@pytest.mark.parametrize("name", [*elementwise._MATH, "lgamma", "gamma", "erf", "erfc"])
def test_math_function(name):
    function, arity = (
        getattr(math, name),
        2 if name in ("copysign", "atan2", "pow", "fmod", "hypot", "log") else 1,
    )
    check_scalar(lambda x: function(*(x[:arity] + (name == "acosh"))) * 1.0, X[:2], hessian=True)


@pytest.mark.parametrize("n", [3, 12, 70, 130])
def test_factorisations_at_each_size_to_second_order(n):
    rng = np.random.default_rng(n)
    base, wobble, y = rng.normal(size=(n, n)), rng.normal(size=(n, n)) / n, rng.normal(size=(n, 13))

    def function(x):
        general = base + x[0] * wobble
        positive = general @ general.T / n + np.exp(x[1]) * np.eye(n)
        factor = np.linalg.cholesky(positive)
        sign, logarithm = np.linalg.slogdet(general)
        solved = scipy.linalg.cho_solve((factor, True), y * x[2]) + np.linalg.solve(
            positive + wobble, y + x[0]
        )
        return (
            np.sum(solved * y)
            + sign * logarithm
            + np.sum(np.log(np.diag(factor)))
            + np.linalg.eigvalsh(positive)[-1]
        )

    assert check_scalar(function, [0.3, -0.2, 0.8], hessian=True).uses_blas


@pytest.mark.parametrize(
    "example",
    [
        "np.sum(m, spam=1)",
        "np.sort(v, order='a')",
        "np.interp(v, w, w, period=1)",
        "m.astype(np.float32)",
        "np.median(v, keepdims=True)",
    ],
)
def test_an_unsupported_option_is_refused(example, tmp_path):
    with pytest.raises(CompileError, match="line 6"):
        Program(compiled_from(example, tmp_path), len(X))
