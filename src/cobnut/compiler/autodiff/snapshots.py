"""A loop that reads an array which is overwritten later reads a copy instead.

Reverse mode can then keep the copy in one piece and replay the loop, in vector lanes, where it would
otherwise keep each element as it is read.
"""

from cobnut.compiler.backend.vector_plan import independent_accesses
from cobnut.compiler.ir.analysis import Timeline, by_value, op_work
from cobnut.compiler.ir.builder import inserting_before
from cobnut.compiler.ir.emit import copy_elements
from cobnut.compiler.ir.nodes import Block, Op, Value, static_size
from cobnut.compiler.ir.operations import If, Load, Loop

_FEWEST_TRIPS = 8
_WORK_PER_ELEMENT = 6  # below this, the loop is little more than a copy itself


def take_snapshots(function: Block) -> Block:
    """Changes the function in place."""
    _visit(function, Timeline(function))
    return function


def _visit(block: Block, timeline: Timeline) -> None:
    for op in [*block.ops]:
        loads = _unsettled_loads(op, timeline) if isinstance(op, Loop) else None
        if loads:
            _copy_before(op, loads)
        elif isinstance(op, (Loop, If)):
            for inner in op.blocks:
                _visit(inner, timeline)


def _unsettled_loads(loop: Op, timeline: Timeline) -> dict[Value, list[Load]] | None:
    """By buffer, if all of them see what it held before the loop and copies are worth their cost."""
    if loop.operands[0].high < _FEWEST_TRIPS or (collisions := independent_accesses(loop)) is None:
        return None
    loads = by_value(
        loop.body.find(Load), lambda op: () if timeline.is_settled(op.buffer, op) else [op.buffer]
    )
    for buffer, readers in loads.items():
        size = static_size(buffer)
        if size is None or collisions[buffer] or size * _WORK_PER_ELEMENT > op_work(loop):
            return None

        last_read = max(timeline.end[timeline.span(reader, loop.body)] for reader in readers)
        if any(
            timeline.start[loop] < timeline.start[writer] < last_read for writer in timeline.writers[buffer]
        ):
            return None
    return loads


def _copy_before(loop: Op, loads: dict[Value, list[Load]]) -> None:
    with inserting_before(loop) as builder:
        for buffer, readers in loads.items():
            copy = builder.alloc(buffer.element, buffer.static_shape, zeroed=False)
            copy_elements(buffer, copy)
            for reader in readers:
                reader.operands[0] = copy
