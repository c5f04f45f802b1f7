"""Which values have a derivative at all."""

from collections.abc import Iterable
from itertools import chain

from cobnut.compiler.autodiff.partials import PARTIALS
from cobnut.compiler.errors import CompileError
from cobnut.compiler.ir.analysis import captures
from cobnut.compiler.ir.nodes import FLOAT, Block, Op, Value
from cobnut.compiler.ir.primitives import PRIMITIVES

# Stands for all that is on the stack: once an active value is pushed, any that is popped may be it.
STACK = Value(FLOAT)
_FOLLOWED = ("load", "store", "add_at", "if", "loop", "custom", "push")
_ONLY_LOOKING = ("check", "size", "grow", "address")  # a call lists the buffers whose addresses it takes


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
        if not _has_rule(op) and not active.isdisjoint(chain(op.operands, *map(captures, op.blocks))):
            raise NotDifferentiable(f"The operation `{op.name}` has no derivative.", location=op.location)
    return active


def _has_rule(op: Op) -> bool:
    if op.name in PRIMITIVES:
        return op.name in PARTIALS or op.result.type != FLOAT
    return op.name in _FOLLOWED or op.name in _ONLY_LOOKING


def differentiated(block: Block) -> Iterable[Op]:
    for op in block.ops:
        yield op
        if op.name in ("loop", "if"):
            for inner in op.blocks:
                yield from differentiated(inner)


def flows(op: Op) -> Iterable[tuple[Value, Value]]:
    if op.name in PARTIALS:
        return [(v, op.result) for v, rule in zip(op.operands, PARTIALS[op.name], strict=True) if rule]
    if op.name == "load":
        return [(op.operands[0], op.result)]
    if op.name in ("store", "add_at"):
        return [(op.operands[-1], op.operands[0])]
    if op.name == "if":
        return [pair for block in op.blocks for pair in zip(block.yields, op.results, strict=True)]
    if op.name == "loop":
        body = op.blocks[0]
        steps = (op.operands, body.params), (body.yields, body.params), (body.params, op.results)
        return [pair for sources, targets in steps for pair in zip(sources, targets, strict=True)]
    if op.name in ("push", "pop"):
        return [*((value, STACK) for value in op.operands), *((STACK, value) for value in op.results)]
    if op.name == "custom":
        split = op.attribute.n_inputs
        return [(source, target) for source in op.operands[:split] for target in op.operands[split:]]
    return ()
