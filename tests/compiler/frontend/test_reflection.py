"""`eval`, `locals` and `globals` see the user's variables, and caches are not the function's own."""

import functools
import inspect
import math

import numpy as np
import pandas as pd
import pytest
from oracle import check_scalar, points

from cobnut import CompileError
from cobnut.compiler.program import Program

FORMULAS = ["a * np.sin(b)", "a + SCALE"]
SCALE = 3.0


def evaluates(x):
    a, b = x[0], 0.0
    for k in range(40):  # only the text reads what this loop leaves
        b = x[1] * k  # noqa: F841
    total = 0.0
    for formula in FORMULAS:
        total += eval(formula)
    return total + eval("u * v", {"u": a}, {"v": 2.0})


@pytest.mark.parametrize("function", [evaluates, lambda x: x[0] * globals()["SCALE"] + ("x" in locals())])
def test_it_agrees_with_python(function):
    check_scalar(function, points(2))


def test_exec_is_refused():
    with pytest.raises(CompileError, match="`exec`"):
        Program(lambda x: exec("y = 1") or x[0], 1)


def remembering(function):
    made = {}

    def wrapper(n):
        if n not in made:
            made[n] = function(n)
        return made[n]

    return wrapper


@pytest.mark.parametrize("cache", [functools.cache, functools.lru_cache(5), remembering])
def test_an_array_that_a_cache_keeps_is_not_taken_for_new(cache):
    zeros = cache(lambda n: np.zeros(n))

    def function(x):
        first, second = zeros(2), zeros(3)
        second += x[0]
        return first.sum() + second.sum()

    with pytest.raises(CompileError, match="between calls"):
        Program(function, 1)


def test_a_result_that_is_cached_by_a_parameter_cannot_be_written():
    powers = functools.cache(lambda a: a ** np.arange(3))

    def function(x):
        powers(x[0])[0] = 5.0
        return powers(x[0]).sum()

    check_scalar(lambda x: powers(x[0]).sum(), points(1))
    with pytest.raises(CompileError, match="between calls"):
        Program(function, 1)


def test_a_formula_that_was_compiled_for_eval():
    formula = compile("-a[0] * np.exp(-2 * a[1]) ** 2 / (1 + math.hypot(a[0], 3))", "<formula>", "eval")
    check_scalar(lambda x: eval(formula, {"np": np, "math": math}, {"a": x}), points(2))
    branching = compile("a[0] if a[1] > 0 else 0", "<formula>", "eval")
    with pytest.raises(CompileError, match="no source"):
        Program(lambda a: eval(branching), 2)


def sets_globals(x):
    for name, value in zip(("first", "second"), x, strict=True):
        globals()[name] = value
    return first * np.sin(second)  # noqa: F821


def test_globals_are_set_by_name():
    check_scalar(sets_globals, points(2))


def test_any_mapping_is_unpacked():
    frame = pd.DataFrame({"a": np.arange(9.0), "b": np.sin(np.arange(9))})

    def product(a, b, c=1.0):
        return a * b * c

    def function(x):
        rows = sum(np.sin(product(**{**row, "c": x[0]})) for _, row in frame.iterrows())
        return rows + product(**pd.Series(x, ["b", "a"]))

    check_scalar(function, points(2))


def test_a_library_that_needs_a_real_function_is_refused_rather_than_blamed():
    def inspects(x):
        return x[0] * len(inspect.getfile(lambda: 1.0))

    with pytest.raises(CompileError, match="needs a real function"):
        Program(inspects, 1)
