"""The compiler against CPython, on programs that nobody chose."""

import itertools
import linecache
import os
import zlib
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from compiler.random_programs import DIM, random_program
from hypothesis import HealthCheck, given, note, seed, settings
from hypothesis import strategies as st
from oracle import points

from cobnut import CompileError
from cobnut.compiler.program import Program

pytestmark = pytest.mark.filterwarnings("ignore:An .n, 1. column")

ERRORS = (LookupError, ZeroDivisionError, ValueError)
ORDINARY = points(DIM, 4, seed=7)
EXTREMES = np.array([[0, 0, 0, 0, 0], [1e100, -1e-300, 3, -0.0, 1e100], [-800, 800, -800, 800, -800]], float)
DIRECTION = np.cos(np.arange(DIM) + 1)
FAIR_REFUSALS = ("may share memory", "writes to data")
_serial = itertools.count()


def outcome(function, *arguments):
    try:
        with np.errstate(all="ignore"):
            return function(*(a.copy() if isinstance(a, np.ndarray) else a for a in arguments))
    except ERRORS as error:
        return -np.inf if "NaN to integer" in str(error) else type(error)  # a domain error rejects the point


def agrees(actual, expected, tolerance=1e-8):
    if isinstance(actual, type) or isinstance(expected, type):
        return actual is expected
    return actual == expected or abs(actual - expected) < tolerance * (1 + abs(expected))


def is_steady(function, x, value, tries=3):
    """Whether rounding cannot decide the result, as it does at a tie in a comparison or in a chaotic loop."""
    nudges = 1e-13 * points(DIM, tries) * (1 + np.abs(x))
    return all(agrees(outcome(function, x + nudge), value, 1e-9) for nudge in (*nudges, *-nudges))


def is_chaotic(function, x, value):
    """A closer look, after a mismatch. It also finds chaos that does not depend on x."""
    rougher = {
        name: lambda *a, name=name, **k: getattr(np, name)(*a, **k) * (1 + 1e-15) for name in ("sin", "cos")
    }
    with mock.patch.dict(function.__globals__, np=SimpleNamespace(**vars(np) | rougher)):
        if not agrees(outcome(function, x), value, 1e-9):
            return True
    return not is_steady(function, x, value, 50)


def difference(function, x):
    """The slope along the direction, or None if a jump or a kink is near."""
    steps = 1e-6, -1e-6, 3e-7, -3e-7
    here, *nearby = [outcome(function, x + step * DIRECTION) for step in (0, *steps)]
    if any(isinstance(end, type) or not np.isfinite(end).all() for end in nearby):
        return None
    slopes = np.array([(end - here) / step for end, step in zip(nearby, steps, strict=True)])
    coarse, fine = slopes[:2].mean(axis=0), slopes[2:].mean(axis=0)
    size = 1 + np.abs(fine).max()
    is_smooth = np.abs(coarse - fine).max() < 1e-6 * size and np.ptp(slopes, axis=0).max() < 1e-3 * size
    return fine if is_smooth else None


def first(method):
    return lambda x: method(x)[0]


def check_derivatives(function, fast, plain, x, second_order):
    value, gradient = fast.value_and_grad(x)
    slope, size = gradient @ DIRECTION, 1 + np.abs(gradient).sum()
    if (expected := difference(function, x)) is None:
        return
    assert abs(slope - expected) < 1e-5 * (size + abs(value)), f"reverse mode at {x}"
    assert abs(plain.jvp(x, DIRECTION)[1] - slope) < 1e-8 * size, f"forward mode at {x}"
    if second_order and (expected := difference(lambda at: fast.value_and_grad(at)[1], x)) is not None:
        error = np.abs(fast.hessian_vector(x, DIRECTION) - expected).max()
        assert error < 1e-5 * (size + np.abs(expected).max()), f"the Hessian at {x}"


def compare(function, extra):
    """Optimised code in reverse mode, and unoptimised code in forward mode, against Python."""
    fast = outcome(lambda: Program(function, DIM, walls=True))
    if isinstance(fast, type):
        return "raises"
    plain, (lower, upper) = Program(function, DIM, rewrite=False), fast.bounds()
    unoptimised = first(lambda x: plain.jvp(x, DIRECTION))
    values = [first(fast.value_and_grad), unoptimised]
    if extra == "value":
        values.append(lambda x: fast.values([x])[0])
    for k, x in enumerate((*ORDINARY, *EXTREMES)):
        expected = outcome(function, x)
        if not is_steady(function, x, expected):
            continue
        for value in values:
            actual = outcome(value, x)
            # A wall ends the evaluation, perhaps ahead of an error on the way to `return -np.inf`.
            is_wall = actual == -np.inf and isinstance(expected, type) and value is not unoptimised
            if not is_wall and not agrees(actual, expected):
                assert is_chaotic(function, x, expected), f"{actual} in place of {expected} at {x}"
        if not isinstance(expected, type) and expected > -np.inf:
            assert ((lower <= x) & (x <= upper)).all(), f"{x} is outside the bounds {lower} and {upper}"
            if k < len(ORDINARY):
                check_derivatives(function, fast, plain, x, extra == "hessian")
    return "compared"


def check_program(text):
    """Gives what became of it."""
    filename, namespace = f"<random {next(_serial)}>", {}
    linecache.cache[filename] = len(text), None, text.splitlines(keepends=True), filename
    exec(compile(text, filename, "exec"), namespace)
    function = namespace["function"]
    extra = {0: "value", 1: "hessian"}.get(zlib.crc32(text.encode()) % 8)  # each costs one more compile
    try:
        result = compare(function, extra)
    except CompileError as error:
        result = "raises" if "at every point" in error.reason else "refused"
        if result == "refused" and not any(reason in error.reason for reason in FAIR_REFUSALS):
            raise
    finally:
        del linecache.cache[filename]
    if result == "raises":
        assert all(isinstance(outcome(function, x), type) for x in ORDINARY)
    return result


def explore(count, start):
    @seed(start)
    @settings(max_examples=count, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(st.randoms(use_true_random=False))
    def run(random):
        note(text := random_program(random))
        check_program(text)

    run()


def test_a_few_programs():
    explore(120, 0)


@pytest.mark.slow
def test_many_programs():
    explore(int(os.environ.get("PROGRAMS", 3000)), 1)
