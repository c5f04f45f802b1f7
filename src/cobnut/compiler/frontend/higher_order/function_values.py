"""Functions as values, with what they capture made explicit, so that compiled code can differentiate them."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from cobnut.compiler.autodiff import transforms
from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.calling import calls
from cobnut.compiler.frontend.registry import Overload
from cobnut.compiler.frontend.state.objects import objects
from cobnut.compiler.frontend.state.signals import Retrace
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values import arrays, broadcasting
from cobnut.compiler.frontend.values.arrays import Array, as_array, lifted, lowered, wrap
from cobnut.compiler.ir.analysis import captures
from cobnut.compiler.ir.builder import Builder, current
from cobnut.compiler.ir.nodes import FLOAT, Block, BufferType, Value
from cobnut.compiler.ir.operations import AddAt, Grow, NativeCallback, Store
from cobnut.compiler.ir.serial import Portable
from cobnut.compiler.passes.dead_code import remove_dead_code
from cobnut.compiler.passes.pipeline import optimise
from cobnut.compiler.passes.rewriter import Rewriter


class Closed(calls.Traceable, Portable):
    """`function(*arguments, floats, others)`, where the last two are the vectors of captured values."""

    @property
    def jvp(self) -> calls.Method:
        return calls.Method(Overload(Closed._jvp), "jvp", self)

    @property
    def vjp(self) -> calls.Method:
        return calls.Method(Overload(Closed._vjp), "vjp", self)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return lifted(Rewriter().inline(self.function, [*map(lowered, args)])[0])

    def _jvp(self, arguments: Sequence[object], tangents: dict[int, object]) -> Any:
        """The derivative along the tangents of the arguments at the given positions."""
        wrt = tuple(sorted(tangents))
        seeds = [lowered(tangents[k]) for k in wrt]
        return lifted(
            Rewriter().inline(self._derived(transforms.jvp, wrt), [*map(lowered, arguments), *seeds])[1]
        )

    def _vjp(
        self, arguments: Sequence[object], cotangent: object, positions: Sequence[int]
    ) -> tuple[Any, ...]:
        """The cotangents of the arguments at the given positions."""
        given = [*map(lowered, (*arguments, cotangent))]
        return tuple(map(lifted, Rewriter().inline(self._derived(transforms.vjp, tuple(positions)), given)))

    def _derived(self, transform: Callable[..., Block], wrt: tuple[int, ...]) -> Block:
        if (transform, wrt) not in self._made:
            self._made[transform, wrt] = optimise(transform(self.function, wrt, again=False))
        return self._made[transform, wrt]

    @cached_property
    def _made(self) -> dict[object, Block]:
        return {}


@contextmanager
def _self_contained() -> Iterator[Block]:
    """A block that will run at other times, and so may change nothing outside itself."""
    block = Block(tracer().block, repeats=True)
    try:
        with objects().tentatively(block) as journal:
            yield block
        stored = [op.operands[0] for op in block.walk() if isinstance(op, (Store, AddAt, Grow))]
        changes = bool(journal) or not all(map(block.defines, stored))
    except Retrace as signal:
        if signal.block is not block:
            raise
        changes = True
    if changes:
        raise CompileError(
            "A function that a solver calls must not change anything outside itself.",
            "Make a new array for the result.",
        )


def close_over(function: Callable[..., object], *examples: object) -> tuple[Closed, tuple[Array, Array]]:
    """Trace a function of floats and float arrays shaped like the examples."""
    builder, shapes = tracer(), [as_array(example).shape for example in examples]
    with _self_contained() as traced, builder.decisions.of_the_user():
        params = [traced.add_param(BufferType(FLOAT, _static(shape)) if shape else FLOAT) for shape in shapes]
        traced.yields = [lowered(calls.call(function, *map(lifted, params)))]
    _static(traced.yields[0].shape)
    # Copying it as a loop body moves out whatever does not depend on the arguments.
    with builder.inside(Block(builder.block, repeats=True)) as body:
        body.clobbers = set()
        body.yields = Rewriter().inline(
            remove_dead_code(traced), [body.add_param(param.type) for param in params]
        )
    outer = [value for value in captures(body) if value.array is None]
    groups = (
        [value for value in outer if value.element == FLOAT],
        [value for value in outer if value.element != FLOAT],
    )
    packed = _pack(groups[0]), _pack(groups[1])
    with Builder() as closed:
        arguments, unpacker = [closed.root.add_param(param.type) for param in params], Rewriter()
        for group, vector in zip(groups, packed, strict=True):
            unpacker.mapping |= _unpack(group, closed.root.add_param(vector.buffer.type))
        closed.root.yields = unpacker.inline(body, arguments)
    return Closed(optimise(closed.root)), packed


def _static(shape: Sequence[Any]) -> tuple[int, ...]:
    problem = "The arrays that a solver's function takes, captures and returns must have fixed sizes."
    return arrays.fixed_shape(shape, problem)


def _size(value: Value) -> int:
    return math.prod(_static(value.shape))


def _section(vector: Array, start: int, shape: arrays.Shape) -> Array:
    return vector.view(shape, lambda index: [start + arrays.flatten_index(index, shape)])


def _pack(values: list[Value]) -> Array:
    vector, start = arrays.empty(FLOAT, (sum(map(_size, values)),)), 0
    for value in values:
        array = wrap(value) if value.is_buffer else as_array(value)
        broadcasting.assign(_section(vector, start, array.shape), array)
        start += _size(value)
    return vector


def _unpack(values: list[Value], vector: Value) -> dict[Value, Value]:
    builder, mapping, start = current(), {}, 0
    for value in values:
        part = _section(wrap(vector), start, value.static_shape)
        mapping[value] = (
            arrays.copy(part, value.element).buffer
            if value.is_buffer
            else builder.convert(part.at(()), value.element)
        )
        start += _size(value)
    return mapping


def as_callback(function: Callable[..., object], *types: type) -> tuple[Value, Value]:
    with _self_contained() as block:
        calls.call(function, *(block.add_param(FLOAT if type is float else "int") for type in types))
    op = tracer().emit(NativeCallback([], [block]))
    return op.add_result("int"), op.add_result("int")
