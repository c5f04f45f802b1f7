"""The compiler against CPython, on programs that nobody chose. Program k is made from the seed k."""

import gc
import linecache
import os
import random
import re
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from unittest import mock

import numpy as np
import pytest
from compiler.random_programs import random_case
from compiler.random_templates import DIM, HEADER, SOLVERS, THEMES, users_data
from compiler.rough_python import rough_versions
from oracle import points

from cobnut import CompileError
from cobnut.compiler.program import Program
from cobnut.target.build import as_target
from cobnut.target.spaces import Space

pytestmark = pytest.mark.filterwarnings("ignore")

ERRORS = (LookupError, ArithmeticError, ValueError, AssertionError)
# With no handler for these, compiled code goes on with NaN or an infinity, or rejects the point.
UNDEFINED = "math domain|expected a|math range|float division|to integer|positive definite"
FAIR_REFUSALS = "may share memory|writes to data|label|is a column .* differs from path to path"
NO_MASS = -1e17
ORDINARY = points(DIM, 3, seed=7)
DIRECTION = np.cos(np.arange(DIM) + 1)
BATCH = 500

# Lowered for some programs, so that what is meant for large data meets small ones.
THRESHOLDS = {
    "rewrites.chunks.LEAST_WORK": 2000,
    "rewrites.chunks._CHUNKS": 4,
    "rewrites.chunks._ALIGNMENT": 8,
    "rewrites.rows.LARGE": 100,
    "backend.vector_plan.LARGE": 100,
    "backend.packing._NARROW_FROM": 30,
    "rewrites.rows._ROWS_PER_GROUP": 4,
}
REWRITES = (
    *("done once", "squares is one of", "distinct ones", "sorted by group", "narrowest exact types"),
    *("outside a recurrence", "log of a product", "cut into chunks", "latest values at hand"),
)


def outcome(function, x):
    """A number, the type of an error, or None where the result is undefined."""
    try:
        with np.errstate(all="ignore"):
            return function(x.copy())
    except ERRORS as error:
        return None if re.search(UNDEFINED, str(error)) else type(error)


def is_finite(result):
    return result is not None and not isinstance(result, type) and np.isfinite(result).all()


def agrees(actual, expected, slack=0.0):
    if isinstance(actual, type) or isinstance(expected, type) or actual is None or expected is None:
        return actual is expected
    if is_finite(actual) and is_finite(expected):
        return abs(actual - expected) <= 1e-12 * abs(expected) + slack
    return not (
        is_finite(actual) or is_finite(expected) or actual == -expected
    )  # NaN for an infinity is fair


class Trial:
    def __init__(self, case, filename):
        self.case, self.data = case, users_data(case.length) if "d['" in case.text else None
        namespace = {}
        exec(compile(case.text, filename, "exec"), namespace)
        self.function = namespace["function"]

    def python(self, x):
        return self.function(x, self.data)

    def compile(self, **options):
        if self.data is None or options:
            return Program(lambda x: self.function(x, self.data), DIM, **options or {"walls": True})
        return as_target(self.function, ORDINARY[0], data=self.data).density(Space.NATURAL).traced

    @cached_property
    def rough(self):
        return [lambda x, f=f: f(x, self.data) for f in rough_versions(self.case.text, 24)]

    def leaves_the_range(self, x):
        seen = []
        with (
            np.errstate(all="ignore", over="call", under="call", call=lambda *_: seen.append(1)),
            suppress(*ERRORS),
        ):
            self.python(x.copy())
        return bool(seen)

    def check_value(self, actual, expected, x):
        if expected is None or agrees(actual, expected):
            return
        # Then the order of a sum decides between inf and NaN, and a stable form may still have a result.
        if (
            actual != actual or (isinstance(expected, float) and not is_finite(expected))
        ) and self.leaves_the_range(x):
            return
        for rough in self.rough:
            other = outcome(rough, x)
            if not agrees(other, expected, np.inf):  # rounding decides whether there is a result at all
                return
            # A sum in another order can be off by more than the steps, and chaos by anything.
            if is_finite(expected) and agrees(actual, expected, 50 * abs(other - expected)):
                return
        raise AssertionError(f"{actual} in place of {expected} at {x.tolist()}")

    def check_values(self, method, has_walls):
        for x in (*ORDINARY, *self.case.far_points):
            actual, expected = outcome(method, x), outcome(self.python, x)
            # A wall ends the evaluation, perhaps ahead of an error, and a handler's stand-in is a wall.
            is_lost = isinstance(expected, type) or (is_finite(expected) and expected < NO_MASS)
            if not (actual == -np.inf and is_lost and (has_walls or "try" in self.case.text)):
                self.check_value(actual, expected, x)

    def check_bounds(self, lower, upper):
        """Python has no mass anywhere outside them, be it a hair or a long way."""
        trials = [*ORDINARY, *self.case.far_points]
        for side, ends in (-1, lower), (1, upper):
            for k in np.flatnonzero(np.isfinite(ends)):
                distances = np.array([1e-12, 1e-3, 0.7, 3, 1e3, 1e30]) * (1 + abs(ends[k]))
                for x, distance in zip(trials, [*distances, *distances[:4]], strict=False):
                    trials.append(np.where(np.arange(DIM) == k, ends[k] + side * distance, x))
        for x in trials:
            if (np.maximum(lower - x, x - upper) > 1e-13 * (1 + np.abs(x))).any():
                value = outcome(self.python, x)
                assert not is_finite(value) or value < NO_MASS, f"{x.tolist()} is outside {lower} and {upper}"

    def check_derivatives(self, fast, plain, second_order):
        for x in ORDINARY[:2]:
            if (expected := difference(self.python, x)) is None or self.python(x.copy()) < NO_MASS:
                continue
            value, gradient = fast.value_and_grad(x)
            slope, size = gradient @ DIRECTION, 1 + np.abs(gradient).sum()
            if not abs(slope - expected) < 1e-5 * (size + abs(value)):
                # Differences see no slope on the steps of a staircase that rounding has made.
                noise = np.ptp([value, *(outcome(rough, x) for rough in self.rough)])
                assert not noise < 1e-11 * (1 + abs(expected) + abs(value)), f"reverse mode at {x.tolist()}"
                continue
            if plain:
                assert abs(plain.jvp(x, DIRECTION)[1] - slope) < 1e-8 * size, f"forward mode at {x.tolist()}"
            if (
                second_order
                and (expected := difference(lambda at: fast.value_and_grad(at)[1], x)) is not None
            ):
                error = np.abs(fast.hessian_vector(x, DIRECTION) - expected).max()
                assert error < 1e-5 * (size + np.abs(expected).max()), f"the Hessian at {x.tolist()}"

    def compare(self, fast, extra):
        self.check_values(lambda x: fast.value_and_grad(x)[0], has_walls=True)
        lower, upper = fast.bounds()
        self.check_bounds(lower, upper)
        plain = self.compile(rewrite=False) if extra == "forward" else None
        if plain:
            self.check_values(lambda x: plain.jvp(x, DIRECTION)[0], has_walls=False)
        if extra == "value":
            self.check_values(lambda x: fast.values([x])[0], has_walls=True)
        self.check_derivatives(fast, plain, extra == "hessian")
        fired = [name for name in REWRITES if any(name in message for message, _ in fast.stages.fired)]
        return ["compared", *fired, *["bounded"] * bool(np.isfinite([lower, upper]).any())]

    def run(self, extra):
        """Gives what became of the program, and the rewrites that fired."""
        try:
            fast = self.compile()
        except (CompileError, *ERRORS) as error:
            if isinstance(error, CompileError) and re.search(FAIR_REFUSALS, error.reason):
                return ["refused"]
            is_expected = not isinstance(error, CompileError) or "at every point" in error.reason
            outcomes = [outcome(self.python, x) for x in ORDINARY]
            if is_expected and not any(map(is_finite, outcomes)) and outcomes.count(-np.inf) < len(outcomes):
                return ["raises"]
            raise
        return self.compare(fast, extra)


def difference(function, x):
    """The slope along the direction, or None if a jump or a kink is near."""
    steps = 1e-6, -1e-6, 3e-7, -3e-7
    here, *nearby = ends = [outcome(function, x + step * DIRECTION) for step in (0, *steps)]
    if not all(map(is_finite, ends)):
        return None
    slopes = np.array([(end - here) / step for end, step in zip(nearby, steps, strict=True)])
    coarse, fine = slopes[:2].mean(axis=0), slopes[2:].mean(axis=0)
    size = 1 + np.abs(fine).max()
    is_smooth = np.abs(coarse - fine).max() < 1e-6 * size and np.ptp(slopes, axis=0).max() < 1e-3 * size
    return fine if is_smooth else None


@contextmanager
def surroundings(text, seed):
    filename = f"<random {seed} {hash(text)}>"
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, COBNUT_VERIFY="1" * (seed % 7 == 0)))
        for name, value in THRESHOLDS.items() if seed // 20 % 2 else ():
            stack.enter_context(mock.patch(f"cobnut.compiler.{name}", value))
        gc.disable()  # one collection after each program saves a sixth of the time
        stack.callback(gc.enable)
        linecache.cache[filename] = len(text), None, text.splitlines(keepends=True), filename
        stack.callback(linecache.cache.pop, filename, None)
        yield filename


def check_case(case, seed):
    extra = {0: "value", 1: "hessian", 2: "forward", 3: "forward"}.get(seed % 20)  # each costs a compile
    with surroundings(case.text, seed) as filename:
        return Trial(case, filename).run(extra)


def explore(seeds, themes):
    tally, failures = Counter(), []
    for seed in seeds:
        case = random_case(random.Random(seed), themes)
        try:
            tally.update(check_case(case, seed))
        except Exception as error:
            failures.append(f"Program {seed}: {error!r}\n{case.text.removeprefix(HEADER)}")
    assert not failures, "\n".join(failures)
    assert tally["compared"] > 0.8 * len(seeds)
    assert not [name for name in (*REWRITES, "bounded") if not tally[name]]


def test_a_few_programs():
    explore(range(200), THEMES)  # solvers take seconds to compile


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, int(os.environ.get("PROGRAMS", 3000)), BATCH))
def test_many_programs(first):
    explore(range(first, first + BATCH), [*THEMES, SOLVERS])
