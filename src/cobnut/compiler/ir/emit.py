"""Shorthand for building IR from Python functions, through the active builder."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from cobnut.compiler.ir.nodes import (
    BOOL,
    FLOAT,
    Block,
    BufferType,
    Failure,
    Value,
    ValueLike,
    active,
    as_value,
    common_type,
    constant,
)

if TYPE_CHECKING:
    from cobnut.compiler.ir.primitives import Primitive

Side = Callable[[], Sequence[ValueLike] | None]


def apply(primitive: "Primitive | str", *operands: ValueLike) -> Value:
    return active.builder.apply(primitive, *operands)


def select(condition: ValueLike, then: ValueLike, otherwise: ValueLike) -> Value:
    return active.builder.apply("select", condition, then, otherwise)


def without_gradient(value: Value) -> Value:
    return apply("stop_gradient", value) if value.type == FLOAT else value


def static(number: Any) -> Any:
    """A Python number where the value is a constant, and the value itself elsewhere."""
    return number.constant if type(number) is Value and number.constant is not None else number


def fold(
    trips: ValueLike, step: Callable[..., Sequence[ValueLike]], initial: Sequence[ValueLike]
) -> list[Value]:
    """Run `carried = step(i, *carried)` for i in range(trips). Types stay those of `initial`."""
    builder, start = active.builder, [as_value(value) for value in initial]
    body = builder.indexed_block([as_value(trips)])
    for value in start:
        body.add_param(value.type)
    with builder.inside(body):
        carried = [
            builder.convert(new, old.element) for new, old in zip(step(*body.params), start, strict=True)
        ]
        body.yields = [constant(True), *carried]
    return builder.loop(body, start)[1:]


def for_each(shape: Sequence[ValueLike], action: Callable[[tuple[Value, ...]], object]) -> None:
    """Run `action(index)` for every index of the shape, in row-major order."""

    def nest(index: tuple[Value, ...]) -> tuple[()]:
        if len(index) == len(shape):
            action(index)
        else:
            fold(shape[len(index)], lambda i: nest((*index, i)), ())
        return ()

    nest(())


def branch(condition: ValueLike, then: Side, otherwise: Side = tuple) -> list[Value]:
    """Run one of two functions, each of which gives a sequence of scalars or None."""
    builder = active.builder
    chosen = builder.convert(condition, BOOL)
    if chosen.constant is not None:
        return [as_value(value) for value in (then if chosen.constant else otherwise)() or ()]
    blocks = Block(builder.block), Block(builder.block)
    for block, action in zip(blocks, (then, otherwise), strict=True):
        with builder.inside(block):
            block.yields = [as_value(value) for value in action() or ()]
    types = [
        common_type(a.element, b.element) for a, b in zip(blocks[0].yields, blocks[1].yields, strict=True)
    ]
    for block in blocks:
        with builder.inside(block):
            block.yields = [builder.convert(v, type) for v, type in zip(block.yields, types, strict=True)]
    return builder.branch(chosen, *blocks)


def require(
    condition: ValueLike, exception: type[BaseException] | None, message: str, *values: ValueLike
) -> None:
    """Raise at run time unless the condition holds. With no exception, reject the point."""
    builder = active.builder
    builder.check(condition, Failure(exception, message, builder.location), *values)


def copy_elements(source: Value, target: Value, adding: bool = False, row: Sequence[ValueLike] = ()) -> None:
    """Write or add one buffer to another of its shape, or to one row of a larger one."""
    builder = active.builder
    write = builder.add_at if adding else builder.store
    for_each(builder.shape(source), lambda at: write(target, [*row, *at], builder.load(source, at)))


def vector_param(size: int, read_only: bool = True) -> Value:
    param = active.builder.root.add_param(BufferType(FLOAT, (size,)))
    param.read_only = read_only
    return param
