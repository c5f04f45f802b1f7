"""A function traced once, apart from the code around it, and then copied to wherever it is called."""

import functools
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cobnut.compiler.frontend.calling import calls
from cobnut.compiler.frontend.registry import Overload
from cobnut.compiler.frontend.state.objects import Journal, objects
from cobnut.compiler.frontend.state.signals import Retrace
from cobnut.compiler.frontend.state.tracer import Tracer, tracer
from cobnut.compiler.frontend.trace import trace
from cobnut.compiler.frontend.values import arrays
from cobnut.compiler.frontend.values.arrays import as_array, lifted, lowered
from cobnut.compiler.frontend.values.merging import structure
from cobnut.compiler.frontend.values.on_data import outer_parts_of
from cobnut.compiler.ir.analysis import writes
from cobnut.compiler.ir.emit import apply
from cobnut.compiler.ir.nodes import Block, BufferType, Op, Value
from cobnut.compiler.ir.primitives import WATCHED
from cobnut.compiler.passes.dead_code import remove_dead_code
from cobnut.compiler.passes.rewriter import Rewriter, inlined


class Template(NamedTuple):
    block: Block
    journal: Journal  # what the function assigns outside itself, which the block does not
    gives_tuple: bool


def trace_apart(function: Callable[..., object], examples: Sequence[object]) -> Template:
    """What does not depend on the arguments is moved out, as from a loop."""
    builder, writes_outside = tracer(), False
    while True:
        block = Block(builder.block, repeats=True)
        block.clobbers = None if writes_outside else set()
        for array in map(as_array, examples):
            shape = tuple(size if isinstance(size, int) else None for size in array.shape)
            block.add_param(BufferType(array.type, shape) if shape else array.type)
        try:
            with objects().tentatively(block) as journal:
                result = calls.call(function, *map(lifted, block.params))
                block.yields = [lowered(r, None) for r in (result if isinstance(result, tuple) else [result])]
            if writes_outside or all(map(block.defines, writes(block))):
                return Template(block, journal, isinstance(result, tuple))
            writes_outside = True
        except Retrace as signal:
            if signal.block is not block:
                raise


def can_carry_on() -> bool:
    """Whether a handler around this point does more after an error than reject the point."""
    return any(not handler.rejects for guard in tracer().guards for handler in guard.handlers)


class _Copies(calls.Traceable):
    def __init__(self, template: Template) -> None:
        self.template, self.block = template, tracer().block

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        block = self.template.block
        given = [lowered(value, param.element) for value, param in zip(args, block.params, strict=True)]
        results = tuple(map(lifted, inlined(block, given)))
        return results if self.template.gives_tuple else results[0]


def traced_once(function: Callable[..., object], *examples: object) -> Any:
    """The compiled meaning of the intrinsic of this name."""
    if can_carry_on():
        return function
    template = trace_apart(function, examples)
    return function if template.journal else _Copies(template)


@functools.cache
def _with_hole(function: Callable[..., Any], kinds: tuple[str, ...]) -> Block:
    """`watched` stands for the function of one number that comes first among the arguments."""

    def body(builder: Tracer) -> None:
        hole = calls.Method(Overload(lambda _, x: apply("watched", lowered(x, None))), "part", None)
        results = calls.call(function, hole, *map(builder.root.add_param, kinds))
        builder.root.yields = [lowered(result, None) for result in results]

    return remove_dead_code(trace(body).root)


class _Filling(Rewriter):
    def __init__(self, part: _Copies) -> None:
        super().__init__()
        self.part, self.location = part, tracer().location

    def rewrite(self, op: Op) -> Sequence[Value]:
        self.builder.location = self.location
        return [self.part(self[op.operands[0]])] if op.kind is WATCHED else super().rewrite(op)


def call_traced(function: Callable[..., Any], part: Callable[[Any], Any], *numbers: Any) -> Any:
    """The compiled meaning of the intrinsic of this name."""
    copies = traced_once(part, 0.0)
    if not isinstance(copies, _Copies):
        return calls.call(function, part, *numbers)
    given = [lowered(number, None) for number in numbers]
    with tracer().decisions.within(function):
        return tuple(_Filling(copies).inline(_with_hole(function, tuple(v.type for v in given)), given))


def fingerprint(function: Any) -> int:
    """The compiled meaning of the intrinsic of this name."""
    marks, seen, pending = [], set(), [function]
    while pending:
        value = pending.pop()
        if isinstance(value, (int, float, np.number)):
            marks.append(hash(repr(value)))
        elif isinstance(value, Value):
            marks.append(value.serial)
        elif isinstance(value, (np.ndarray, arrays.Array)):
            marks += [id(value), arrays.storage_of(value).writes]
        elif id(value) not in seen:
            seen.add(id(value))
            if isinstance(value, (types.MethodType, functools.partial)):
                pending += (
                    [value.__self__] if isinstance(value, types.MethodType) else [value.func, *value.args]
                )
            elif isinstance(value, arrays.Traced):
                pending += value.ingredients() or ()
            elif isinstance(value, tuple) or objects().birthplace(value):
                pending += (structure(value) or ((), ()))[1]
            elif tracer().lessons.loans and not isinstance(value, (type, types.ModuleType)):
                pending += outer_parts_of(value)
    return hash(tuple(marks))
