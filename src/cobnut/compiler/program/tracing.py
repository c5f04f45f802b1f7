"""Tracing a Python function of one vector, for as many times as it takes."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from cobnut.compiler.analyses.agreement import in_python
from cobnut.compiler.analyses.handlers import WithoutTrials, fatal_handlers
from cobnut.compiler.errors import CompileError
from cobnut.compiler.explain.cautions import Cautions
from cobnut.compiler.frontend.calling import calls
from cobnut.compiler.frontend.state.loans import CHANGES, USE_A_COPY, ChangesBetweenCalls, Loans
from cobnut.compiler.frontend.state.signals import CallWatcher, Lessons
from cobnut.compiler.frontend.state.tracer import Tracer
from cobnut.compiler.frontend.trace import trace
from cobnut.compiler.frontend.values import arrays
from cobnut.compiler.ir.emit import vector_param
from cobnut.compiler.ir.nodes import Block
from cobnut.compiler.ir.operations import Check
from cobnut.compiler.passes.pipeline import optimise
from cobnut.compiler.program.entry_points import ENTRY_POINTS
from cobnut.compiler.program.running import VectorFunction
from cobnut.compiler.runtime.external import Site

OfVector = Callable[[np.ndarray], object]


class TracedFunction(NamedTuple):
    function: Block
    tolerance: float  # of the solvers in it
    sites: list[Site]  # its calls of Python
    cautions: Cautions


def traced(
    function: OfVector,
    dim: int,
    example: np.ndarray | None,
    shake: np.ndarray | None,
    in_loops: bool,
    watcher: CallWatcher | None,
) -> TracedFunction:
    lessons = Lessons(None if example is None else lambda: function(example.copy()), shake, Loans(function))
    lessons.fatal_handlers, lessons.in_loops, lessons.watcher = {}, in_loops, watcher
    try:
        while True:
            tracer = trace(partial(_call, function, dim), lessons)
            if not _teaches(tracer, lessons, example) and not _steadies(tracer, function, dim, example):
                break
    except CompileError as error:  # the compiler's own frames and subclasses mean nothing to the user
        raise CompileError(error.reason, error.instead, error.location) from None
    return TracedFunction(optimise(tracer.root), tracer.tolerance, lessons.example_run.sites, tracer.cautions)


def _teaches(attempt: Tracer, lessons: Lessons, example: np.ndarray | None) -> bool:
    """Whether the attempt shows something new: which handlers make the density zero, or which loops have
    integers that outgrow 64 bits. Those are unrolled, which leaves the integers to Python.
    """
    if attempt.trials:
        assert lessons.fatal_handlers is not None
        tried = optimise(attempt.root)
        lessons.fatal_handlers |= (verdicts := fatal_handlers(tried, attempt.trials))
        if not all(verdicts.values()) or not attempt.failure_trials.issuperset(verdicts):
            return True
        attempt.root = WithoutTrials().run(tried)  # the usual case, which is spared a second trace
    if example is None or OverflowError not in (op.failure.exception for op in attempt.root.find(Check)):
        return False
    _, failure, _ = VectorFunction(optimise(ENTRY_POINTS["value"](attempt.root))).attempt(example)
    if not failure or failure.exception is not OverflowError or failure.location in lessons.wide_integers:
        return False
    lessons.wide_integers.add(failure.location)
    return True


def _steadies(attempt: Tracer, function: OfVector, dim: int, example: np.ndarray | None) -> bool:
    """Whether an array from outside turns out to be no scratch space, and is to be tried as steady.

    This is found out before plain Python runs, so that a refusal leaves the user's data as they were.
    """
    loans = attempt.lessons.loans
    if not loans or not loans.arrays:
        return False
    value = VectorFunction(optimise(ENTRY_POINTS["value"](attempt.root)))
    start = np.full(dim, 0.5) if example is None else example
    for point in start, start + 1e-4 * (1e-3 + abs(start)) * np.cos(np.arange(dim)):
        failure = value.attempt(point)[1]
        if failure is None or failure.exception is not ChangesBetweenCalls:
            continue
        suspects = [loan for loan in loans.arrays.values() if failure in loan.failures]
        with loans.returned():
            first = in_python(function, point)
            for loan in (untried := [loan for loan in suspects if loan.steady is None]):
                loan.steady = loan.root.copy()
            if untried and np.array_equal(first, in_python(function, point), equal_nan=True):
                return True
        raise CompileError(CHANGES, USE_A_COPY, failure.location)
    return False


def _call(function: OfVector, dim: int, builder: Tracer) -> None:
    returned = calls.call(function, arrays.copy(arrays.wrap(vector_param(dim))))
    try:
        result = arrays.as_array(returned)
    except (TypeError, ValueError):
        raise CompileError(f"The function must return a number, not {arrays.describe(returned)}.") from None
    if not all(isinstance(size, int) for size in result.shape):
        raise CompileError("The shape of the result must not depend on parameters.")
    builder.root.yields = [arrays.lowered(result)]
