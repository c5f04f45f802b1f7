"""Tracing a solver's function to find the decisions at which it can jump or bend."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cobnut.compiler.autodiff.activity import find_active
from cobnut.compiler.autodiff.forward import push_forward
from cobnut.compiler.decisions import COMPARISONS, KINKS
from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend import arrays, calls
from cobnut.compiler.frontend.arrays import as_array, wrap
from cobnut.compiler.frontend.closed import lower
from cobnut.compiler.frontend.heap import heap
from cobnut.compiler.frontend.templates import can_carry_on, trace_apart
from cobnut.compiler.ir.analysis import captures, runs_to_end, users
from cobnut.compiler.ir.builder import Builder
from cobnut.compiler.ir.emit import apply, select
from cobnut.compiler.ir.nodes import FLOAT, INT, MAX_SIZE, Block, Op, Value, identity
from cobnut.compiler.ir.rules import as_value
from cobnut.compiler.passes.dead_code import remove_dead_code
from cobnut.compiler.passes.modes import Slots, WithoutChecks, is_marked
from cobnut.compiler.passes.pipeline import optimise
from cobnut.compiler.passes.rewriter import Rewriter, copy_param

# With only these, a function that is locked in one mode has a value wherever the function itself has.
_DEFINED_EVERYWHERE = frozenset({
    "add", "sub", "mul", "div", "neg", "exp", "expm1", "sin", "cos", "tanh", "expit", "softplus", "watched",
    "stop_gradient", "select", "to_float", "load", "floor", "ceil", "mod", "floordiv", "if", "loop", *KINKS,
})  # fmt: skip
_SHORT = 100  # operations
_NEVER = -1.2345e307


class Switches(NamedTuple):
    """A function in the forms that `passes/modes.py` gives it. Each takes a mode, then the arguments."""

    size: int  # of a mode
    value: Any
    margins: Any
    outcomes: Any  # also takes `flipped=`
    slopes: Any  # of the margins; takes a tuple of arguments, one of tangents, and `shaken=`
    follows_state: np.ndarray  # for each slot, whether its margin depends on an argument after the first
    jump_with: tuple[bool, ...]  # for each argument, whether more than a kink depends on it
    is_short: bool  # enough for each stage of a step to get a copy
    has_edges: bool  # whether it may have no value past the end of a mode, as `sqrt(max(y, 0))`


class _Inlined(calls.Traceable):
    def __init__(self, function: Block, captured: list[Value]) -> None:
        self.function, self.captured = function, captured

    def _given(self, mode: Any, flipped: Any, arguments: Sequence[Any]) -> list[Value]:
        array = as_array(mode)
        buffer = (array if array.is_whole else arrays.copy(array)).buffer
        return [buffer, as_value(flipped), *map(lower, arguments), *self.captured]

    def __call__(self, mode: Any, *arguments: Any, flipped: Any = -1) -> Any:
        location = heap().location
        (result,) = Rewriter().inline(self.function, self._given(mode, flipped, arguments))
        heap().location = location
        return arrays.copy(wrap(result)) if result.is_buffer else result


class _Slopes(_Inlined):
    def __call__(self, mode: Any, *arguments: Any, flipped: Any = -1, shaken: bool = False) -> Any:
        """If `shaken`, the captured values move too, each at a pace of its own."""
        (point, tangents), location = arguments, heap().location
        others = [_pace(k, v) if shaken and v.element == FLOAT else None for k, v in enumerate(self.captured)]
        (margins,), (slopes,) = push_forward(
            self.function, self._given(mode, flipped, point), [None, None, *map(lower, tangents), *others]
        )
        heap().location = location
        return arrays.copy(wrap(slopes)) if slopes.is_buffer else arrays.empty(FLOAT, margins.type.shape)


def _pace(position: int, value: Value) -> Value:
    shape = wrap(value).shape if value.is_buffer else ()
    return lower(
        arrays.build_or_scalar(
            shape, lambda at: apply("sin", math.sqrt(position + 2) * (1 + arrays.flatten_index(at, shape)))
        )
    )


class _Marking(Rewriter):
    def __init__(self, decisions: set[Value]) -> None:
        super().__init__()
        self.decisions = decisions

    def on_primitive(self, op: Op) -> Sequence[Value]:
        operands = self.all(op.operands)
        if op.result in self.decisions:
            operands = [apply("watched", operand) for operand in operands]
        return [self.builder.apply(op.name, *operands)]


def _can_switch(op: Op) -> bool:
    """Not on integers, which follow from other decisions, nor a test for NaN or infinity."""
    if op.operands[0].type != FLOAT:
        return False
    a, b = op.operands[0], op.operands[-1]
    return op.name not in COMPARISONS or not (a is b or math.inf in (abs(v.constant or 0) for v in (a, b)))


def _moved_by(function: Block, params: Sequence[Value]) -> set[Op]:
    moving = find_active(function, [param for param in params if param.element == FLOAT])
    return {op for op in function.walk() if is_marked(op) and not moving.isdisjoint(op.operands)}


def _kinks(function: Block) -> set[Op]:
    """The decisions across which the result is continuous, as for `a if a > b else b`."""
    uses = users(function)

    def picks_an_operand(op: Op, user: Op) -> bool:
        compared = {identity((operand.made_by("watched") or [operand])[0]) for operand in op.operands}
        return user.name == "select" and {*map(identity, user.operands[1:])} == compared

    return {
        op
        for op in filter(is_marked, function.walk())
        if op.name in KINKS or all(picks_an_operand(op, user) for user in uses.get(op.result, ()))
    }


def _sizes_of_corrections(function: Block) -> set[Op]:
    """Kinks that only tell an iteration when to stop, as in `abs(step) < 1e-12`. Their signs are noise."""
    found = set()
    for loop in function.walk():
        if loop.name == "loop" and not runs_to_end(loop):
            body = loop.blocks[0]
            iterated = _moved_by(function, body.params).intersection(body.walk()) & _kinks(function)
            found |= {
                op
                for op in iterated
                if op.name in KINKS and find_active(function, op.results).isdisjoint(function.yields)
            }
    return found


def bending_with(value: Any, function: Callable[..., Any], points: Callable[[], Any]) -> Any:
    """The compiled meaning of the intrinsic of this name."""
    notes = heap().decisions
    for point in calls.call(points) if notes.watchers else ():
        with notes.of_the_user():
            probe = lower(calls.call(function, point))
        value = select(apply("eq", probe, _NEVER), probe, value)  # which keeps the probe's decisions alive
    return value


def find_switches(function: Callable[..., Any], *examples: Any, kinks_in_state: bool = True) -> Any:
    """The compiled meaning of the intrinsic of this name."""
    notes = heap().decisions
    notes.watchers += 1
    try:
        with notes.of_the_user(), heap().guarded_by(()):
            traced, journal, _ = trace_apart(function, examples)
    finally:
        notes.watchers -= 1
    made = notes.made
    decisions = {op.result for op in traced.walk() if op.results and op.result in made and _can_switch(op)}
    if not decisions:
        return None
    captured = [value for value in captures(traced) if value.constant is None]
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
    heap().roundings -= {
        op.location for op in watched
    }  # their jumps are seen, so there is nothing to warn of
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
            op.name not in _DEFINED_EVERYWHERE
            for op in marked.walk()
            if op.name == "custom" or (op.results and op.result.type == FLOAT)
        ),
    )
