"""Which values have a derivative at all."""

from collections.abc import Iterable
from itertools import chain

from cobnut.compiler.errors import CompileError
from cobnut.compiler.ir.analysis import captures
from cobnut.compiler.ir.nodes import FLOAT, Block, Op, Value
from cobnut.compiler.ir.operations import If, Loop


class NotDifferentiable(CompileError):
    """An operation has no rule for the mode that was asked for."""


def find_active(function: Block, inputs: Iterable[Value]) -> set[Value]:
    """The float scalars and buffers that depend smoothly on the inputs."""
    influences: dict[Value, list[Value]] = {}
    for op in differentiated(function):
        for source, target in flows(op):
            if target.element == FLOAT:
                influences.setdefault(source, []).append(target)
    active, pending = set(), list(inputs)
    while pending:
        value = pending.pop()
        if value not in active:
            active.add(value)
            pending += influences.get(value, ())
    for op in differentiated(function):
        if not op.kind.flows and not active.isdisjoint(chain(op.operands, *map(captures, op.blocks))):
            raise NotDifferentiable(
                f"The operation `{op.kind.name}` has no derivative.", location=op.location
            )
    return active


def differentiated(block: Block) -> Iterable[Op]:
    for op in block.ops:
        yield op
        if isinstance(op, (Loop, If)):
            for inner in op.blocks:
                yield from differentiated(inner)


def flows(op: Op) -> Iterable[tuple[Value, Value]]:
    return op.kind.flows(op) if op.kind.flows else ()
