"""Which values have a derivative at all."""

from collections.abc import Callable, Iterable
from itertools import chain

from cobnut.compiler.errors import CompileError
from cobnut.compiler.ir import traits
from cobnut.compiler.ir.analysis import captures, reachable
from cobnut.compiler.ir.emit import apply, require
from cobnut.compiler.ir.nodes import FLOAT, Block, Op, Value
from cobnut.compiler.ir.operations import If, Loop
from cobnut.compiler.ir.primitives import POW, Apply


class NotDifferentiable(CompileError):
    """An operation has no rule for the mode that was asked for."""


def find_active(function: Block, inputs: Iterable[Value]) -> set[Value]:
    """The float scalars and buffers that depend smoothly on the inputs."""
    influences: dict[Value, list[Value]] = {}
    for op in differentiated(function):
        for source, target in flows(op):
            if target.element == FLOAT:
                influences.setdefault(source, []).append(target)
    active = reachable(inputs, lambda value: influences.get(value, ()))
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


def require_smooth(op: Apply, active: set[Value], primal: Callable[[Value], Value]) -> None:
    """Reject a point at which the operation has a kink. `primal` makes one of its values available."""
    if op.has(traits.EXTREME):
        is_smooth = apply("ne", *map(primal, op.operands))
    elif op.has(traits.CUSPED) and (op.kind is not POW or op.operands[0] in active):
        is_smooth = apply("ne", primal(op.result), 0.0)
    else:
        return
    require(is_smooth, None, "the chain rule gives no second derivative")
