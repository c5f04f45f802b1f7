"""Shorthand for building IR from Python functions, through the active builder."""

from collections.abc import Callable, Sequence
from typing import Any

from cobnut.compiler.ir.builder import common_type, current
from cobnut.compiler.ir.nodes import BOOL, Block, Failure, Value, constant
from cobnut.compiler.ir.rules import as_value


def apply(name: str, *operands: Any) -> Value:
    return current().apply(name, *operands)


def select(condition: Any, then: Any, otherwise: Any) -> Value:
    return apply("select", condition, then, otherwise)


def static(number: Any) -> Any:
    """A Python number where the value is a constant, and the value itself elsewhere."""
    return number.constant if type(number) is Value and number.constant is not None else number


def fold(trips: Any, step: Callable[..., Sequence[Any]], initial: Sequence[Any]) -> list[Value]:
    """Run `carried = step(i, *carried)` for i in range(trips). Types stay those of `initial`."""
    builder, start = current(), [as_value(value) for value in initial]
    body = builder.indexed_block([as_value(trips)])
    for value in start:
        body.add_param(value.type)
    with builder.inside(body):
        carried = [builder.convert(new, old.type) for new, old in zip(step(*body.params), start, strict=True)]
        body.yields = [constant(True), *carried]
    return builder.loop(body, start)[1:]


def for_each(shape: Sequence[Any], action: Callable[[tuple[Value, ...]], object]) -> None:
    """Run `action(index)` for every index of the shape, in row-major order."""

    def nest(index: tuple[Value, ...]) -> tuple[()]:
        if len(index) == len(shape):
            action(index)
        else:
            fold(shape[len(index)], lambda i: nest((*index, i)), ())
        return ()

    nest(())


def branch(condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any] = tuple) -> list[Value]:
    """Run one of two functions, each of which gives a sequence of scalars or None."""
    builder = current()
    chosen = builder.convert(condition, BOOL)
    if chosen.constant is not None:
        return [as_value(value) for value in (then if chosen.constant else otherwise)() or ()]
    blocks = Block(builder.block), Block(builder.block)
    for block, action in zip(blocks, (then, otherwise), strict=True):
        with builder.inside(block):
            block.yields = [as_value(value) for value in action() or ()]
    types = [common_type(a.type, b.type) for a, b in zip(blocks[0].yields, blocks[1].yields, strict=True)]
    for block in blocks:
        with builder.inside(block):
            block.yields = [builder.convert(v, type) for v, type in zip(block.yields, types, strict=True)]
    return builder.branch(chosen, *blocks)


def require(condition: Any, exception: type[BaseException] | None, message: str, *values: Any) -> None:
    """Raise at run time unless the condition holds. With no exception, reject the point."""
    builder = current()
    builder.check(condition, Failure(exception, message, builder.location), *values)


def copy_elements(source: Value, target: Value, adding: bool = False, row: Sequence[Any] = ()) -> None:
    """Write or add one buffer to another of its shape, or to one row of a larger one."""
    builder = current()
    write = builder.add_at if adding else builder.store
    for_each(builder.shape(source), lambda at: write(target, [*row, *at], builder.load(source, at)))
