"""The compiler against CPython, on programs that nobody chose."""

import itertools
import linecache
import os

import numpy as np
import pytest
from compiler.random_programs import DIM, random_program
from hypothesis import HealthCheck, given, note, seed, settings
from hypothesis import strategies as st
from oracle import points

from cobnut import CompileError
from cobnut.compiler.program import Program

pytestmark = pytest.mark.filterwarnings("ignore:An .n, 1. column")

ERRORS = (IndexError, KeyError, ZeroDivisionError, ValueError)
EXTREMES = np.array([[0, 0, 0, 0, 0], [1e100, -1e-300, 3, -0.0, 1e100], [-800, 800, -800, 800, -800]], float)
_serial = itertools.count()


def outcome(function, *arguments):
    try:
        with np.errstate(all="ignore"):
            return function(*arguments)
    except ERRORS as error:
        return type(error)


def is_steady(function, x, value):
    """Whether rounding could decide the result, as at a tie in a comparison or in a chaotic loop."""
    nudges = 1e-13 * points(DIM, 4) * (1 + np.abs(x))
    nearby = [outcome(function, x + nudge) for nudge in (*nudges, *-nudges)]
    if isinstance(value, type):
        return all(other is value for other in nearby)
    return all(
        not isinstance(other, type) and abs(other - value) < 1e-9 * (1 + abs(value)) for other in nearby
    )


def check_derivatives(function, program, x, value):
    (same, gradient), direction = program.value_and_grad(x), np.cos(np.arange(DIM) + 1)
    slope = gradient @ direction
    size = 1 + np.abs(gradient).sum()
    assert same == pytest.approx(value, rel=1e-8, abs=1e-8)
    assert abs(program.jvp(x, direction)[1] - slope) < 1e-8 * size
    ends = [[outcome(function, x + sign * step * direction) for sign in (1, -1)] for step in (1e-6, 3e-7)]
    if not any(isinstance(end, type) for pair in ends for end in pair):
        coarse, fine = (
            (ahead - behind) / (2 * step) for (ahead, behind), step in zip(ends, (1e-6, 3e-7), strict=True)
        )
        if abs(coarse - fine) < 1e-6 * size:  # no jump lies between
            assert abs(fine - slope) < 1e-5 * (size + abs(value))


def check_program(text):
    """Gives what became of it."""
    filename, namespace = f"<random {next(_serial)}>", {}
    linecache.cache[filename] = len(text), None, text.splitlines(keepends=True), filename
    exec(compile(text, filename, "exec"), namespace)
    function, xs = namespace["function"], points(DIM, 3, seed=7)
    try:
        program, plain = (outcome(Program, function, DIM, rewrite) for rewrite in (True, False))
        if isinstance(program, type):  # it raises at every point
            assert all(isinstance(outcome(function, x.copy()), type) for x in xs)
            return "raises"
        for k, x in enumerate((*xs, *EXTREMES)):
            expected = outcome(function, x.copy())
            if not is_steady(function, x, expected):
                continue
            for actual in (outcome(program.value, x), outcome(plain.value, x)):
                close = (
                    expected if isinstance(expected, type) else pytest.approx(expected, rel=1e-8, abs=1e-8)
                )
                assert actual == close, f"{actual} in place of {expected} at {x}"
            if k < len(xs) and not isinstance(expected, type):
                check_derivatives(function, program, x, expected)
    except CompileError as error:
        if "at every point" in error.reason:
            assert all(isinstance(outcome(function, x.copy()), type) for x in xs)
            return "raises"
        assert "may share memory" in error.reason or "writes to data" in error.reason
        return "refused"
    finally:
        del linecache.cache[filename]
    return "compared"


def explore(count, start):
    @seed(start)
    @settings(max_examples=count, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(st.randoms(use_true_random=False))
    def run(random):
        note(text := random_program(random))
        check_program(text)

    run()


def test_a_few_programs():
    explore(80, 0)


@pytest.mark.slow
def test_many_programs():
    explore(int(os.environ.get("PROGRAMS", 3000)), 1)
