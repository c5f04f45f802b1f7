"""Tracing a solver's function to find the decisions at which it can jump or bend."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cobnut.compiler.autodiff.activity import find_active
from cobnut.compiler.autodiff.transforms import jvp
from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.calling import calls
from cobnut.compiler.frontend.higher_order.templates import can_carry_on, trace_apart
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values import arrays
from cobnut.compiler.frontend.values.arrays import as_array, lifted, lowered, wrap
from cobnut.compiler.ir import traits
from cobnut.compiler.ir.analysis import captures, runs_to_end, users
from cobnut.compiler.ir.builder import Builder
from cobnut.compiler.ir.emit import apply, select
from cobnut.compiler.ir.nodes import FLOAT, INT, MAX_SIZE, Block, Op, Value, as_value, identity
from cobnut.compiler.ir.operations import Custom, Loop
from cobnut.compiler.ir.primitives import SELECT, WATCHED, Apply
from cobnut.compiler.passes.dead_code import remove_dead_code
from cobnut.compiler.passes.modes import Slots, WithoutChecks, is_marked
from cobnut.compiler.passes.pipeline import optimise
from cobnut.compiler.passes.rewriter import Rewriter, copy_param, inlined

_SHORT = 100  # operations
_NEVER = -1.2345e307


class Switches(NamedTuple):
    """A function in the forms that `passes/modes.py` gives it. Each takes a mode, then the arguments."""

    size: int  # of a mode
    value: Callable[..., np.ndarray]
    margins: Callable[..., np.ndarray]
    outcomes: Callable[..., np.ndarray]  # also takes `flipped=`
    # Of the margins. It takes a tuple of arguments, one of tangents, and `shaken=`.
    slopes: Callable[..., np.ndarray]
    follows_state: np.ndarray  # for each slot, whether its margin depends on an argument after the first
    jump_with: tuple[bool, ...]  # for each argument, whether more than a kink depends on it
    is_short: bool  # enough for each stage of a step to get a copy
    has_edges: bool  # whether it may have no value past the end of a mode, as `sqrt(max(y, 0))`


class _Inlined(calls.Traceable):
    def __init__(self, function: Block, captured: list[Value]) -> None:
        self.function, self.captured = function, captured

    def _given(self, mode: object, flipped: object, arguments: Sequence[object]) -> list[Value]:
        array = as_array(mode)
        buffer = (array if array.is_whole else arrays.copy(array)).buffer
        return [buffer, as_value(flipped), *map(lowered, arguments), *self.captured]

    def __call__(self, mode: Any, *arguments: Any, flipped: Any = -1) -> Any:
        return lifted(inlined(self.function, self._given(mode, flipped, arguments))[0])


class _Slopes(_Inlined):
    def __call__(self, mode: Any, *arguments: Any, flipped: Any = -1, shaken: bool = False) -> Any:
        """If `shaken`, the captured values move too, each at a pace of its own."""
        point, tangents = arguments
        others = [_pace(k, v) if shaken and v.element == FLOAT else None for k, v in enumerate(self.captured)]
        given, seeds = self._given(mode, flipped, point), [None, None, *map(lowered, tangents), *others]
        forward = jvp(self.function, [k for k, seed in enumerate(seeds) if seed], again=False)
        return lifted(inlined(forward, [*given, *filter(None, seeds)])[1])


def _pace(position: int, value: Value) -> Value:
    shape = wrap(value).shape if value.is_buffer else ()
    return lowered(
        arrays.build_or_scalar(
            shape, lambda at: apply("sin", math.sqrt(position + 2) * (1 + arrays.flatten_index(at, shape)))
        )
    )


class _Marking(Rewriter):
    def __init__(self, decisions: set[Value]) -> None:
        super().__init__()
        self.decisions = decisions

    def on_primitive(self, op: Apply) -> Sequence[Value]:
        operands = self.all(op.operands)
        if op.result in self.decisions:
            operands = [apply("watched", operand) for operand in operands]
        return [self.builder.apply(op.kind, *operands)]


def _can_switch(op: Op) -> bool:
    """Not on integers, which follow from other decisions, nor a test for NaN or infinity."""
    if op.operands[0].type != FLOAT:
        return False
    a, b = op.operands[0], op.operands[-1]
    return not op.has(traits.COMPARES) or not (a is b or math.inf in (abs(v.constant or 0) for v in (a, b)))


def _moved_by(function: Block, params: Sequence[Value]) -> set[Op]:
    moving = find_active(function, [param for param in params if param.element == FLOAT])
    return {op for op in function.walk() if is_marked(op) and not moving.isdisjoint(op.operands)}


def _kinks(function: Block) -> set[Op]:
    """The decisions across which the result is continuous, as for `a if a > b else b`."""
    uses = users(function)

    def picks_an_operand(op: Op, user: Op) -> bool:
        compared = {identity((operand.made_by(WATCHED) or [operand])[0]) for operand in op.operands}
        return user.kind is SELECT and {*map(identity, user.operands[1:])} == compared

    return {
        op
        for op in filter(is_marked, function.walk())
        if op.has(traits.BENDS) or all(picks_an_operand(op, user) for user in uses.get(op.result, ()))
    }


def _sizes_of_corrections(function: Block) -> set[Op]:
    """Kinks that only tell an iteration when to stop, as in `abs(step) < 1e-12`. Their signs are noise."""
    found = set()
    for loop in function.find(Loop):
        if not runs_to_end(loop):
            body = loop.body
            iterated = _moved_by(function, body.params).intersection(body.walk()) & _kinks(function)
            found |= {
                op
                for op in iterated
                if op.has(traits.BENDS) and find_active(function, op.results).isdisjoint(function.yields)
            }
    return found


def bending_with(value: object, function: Callable[..., object], points: Callable[[], object]) -> Any:
    """The compiled meaning of the intrinsic of this name."""
    notes = tracer().decisions
    for point in calls.call(points) if notes.watchers else ():
        with notes.of_the_user():
            probe = lowered(calls.call(function, point))
        value = select(
            apply("eq", probe, _NEVER), probe, as_value(value)
        )  # which keeps the probe's decisions alive
    return value


def find_switches(function: Callable[..., object], *examples: object, kinks_in_state: bool = True) -> Any:
    """The compiled meaning of the intrinsic of this name."""
    notes = tracer().decisions
    notes.watchers += 1
    try:
        with notes.of_the_user(), tracer().guarded_by(()):
            traced, journal, _ = trace_apart(function, examples)
    finally:
        notes.watchers -= 1
    made = notes.made
    decisions = {op.result for op in traced.walk() if op.results and op.result in made and _can_switch(op)}
    if not decisions:
        return None
    captured = [value for value in captures(traced) if value.array is None]
    with Builder() as builder:
        marking = _Marking(decisions)
        arguments = [copy_param(builder.root, param) for param in traced.params]
        for value in captured:
            param = marking.mapping[value] = copy_param(builder.root, value)
            if value.type == INT and value.high < MAX_SIZE:  # the length of a loop, perhaps
                marking.mapping[value] = apply("minimum", param, value.high)
        builder.root.yields = marking.inline(traced, arguments)
    marked = optimise(builder.root)

    def chosen(function: Block) -> set[Op]:
        time, *states = function.params[: len(examples)]
        ignored = () if kinks_in_state else _moved_by(function, states) & _kinks(function)
        return _moved_by(function, [time, *states]).difference(ignored, _sizes_of_corrections(function))

    if not chosen(remove_dead_code(WithoutChecks().run(marked))):
        return None
    if can_carry_on():  # this refuses a function whose errors a handler would have to catch
        journal = trace_apart(function, examples).journal
    if journal:
        raise CompileError(
            "A function that a solver calls must not both switch and keep a variable between calls.",
            "A solver also calls it at points that it then discards. End the solve with `events=` instead.",
        )
    watched, kinks = chosen(marked), _kinks(marked)
    tracer().cautions.excuse_roundings(op.location for op in watched)
    slots = Slots(marked, watched)
    by_argument = [watched & _moved_by(marked, [param]) for param in marked.params[: len(examples)]]
    margins = slots.locked("margins")
    return Switches(
        slots.count,
        _Inlined(slots.locked("value"), captured),
        _Inlined(margins, captured),
        _Inlined(slots.locked("outcomes"), captured),
        _Slopes(margins, captured),
        slots.of(set().union(*by_argument[1:])),
        tuple(bool(ops - kinks) for ops in by_argument),
        sum(1 for _ in marked.walk()) <= _SHORT,
        any(
            not op.has(traits.DEFINED_EVERYWHERE)
            for op in marked.walk()
            if isinstance(op, Custom) or (op.results and op.result.type == FLOAT)
        ),
    )
