"""An array that a loop nest fills, one element an iteration, is a `build`, and so can be fused."""

from cobnut.compiler.ir.analysis import Timeline, by_value, read_by, runs_to_end
from cobnut.compiler.ir.nodes import Block, Op, Value, identity
from cobnut.compiler.ir.operations import AddAt, Alloc, Build, Loop, Store


def recognise_builds(function: Block) -> Block:
    """Changes the function in place."""
    timeline = Timeline(function)
    readers = by_value(function.walk(), lambda op: (*read_by(op), *op.yielded))
    for buffer, writers in timeline.writers.items():
        loops = _filling_loops(buffer, writers[0]) if len(writers) == 1 else None
        if loops and buffer in readers and timeline.start[readers[buffer][0]] >= timeline.end[loops[0]]:
            _replace(buffer, writers[0], loops)
    return function


def _filling_loops(buffer: Value, write: Op) -> list[Op] | None:
    alloc = buffer.op
    if not isinstance(alloc, Alloc) or not isinstance(write, (Store, AddAt) if alloc.zeroed else Store):
        return None
    blocks = [block for block in write.block.ancestors() if block.depth > buffer.depth][::-1]
    loops: list[Op] = [block.owner for block in blocks if isinstance(block.owner, Loop)]
    if not len(loops) == len(blocks) == len(alloc.operands) or buffer.is_growable:
        return None
    for loop, index, size in zip(loops, write.operands[1:], alloc.operands, strict=False):
        body = loop.body
        covers = index is body.params[0] and identity(loop.operands[0]) == identity(size)
        if not covers or len(body.params) > 1 or not runs_to_end(loop) or body.ops[-1] not in (write, *loops):
            return None
    others = (op for op in loops[0].blocks[0].walk() if op is not write) if loops else ()
    if any(op.kind.effect for op in others):
        return None
    # Work in an outer body would be repeated for each element.
    return None if any(len(loop.body.ops) > 4 for loop in loops[:-1]) else loops


def _replace(buffer: Value, write: Op, loops: list[Op]) -> None:
    assert buffer.op is not None
    buffer.op.block.ops.remove(buffer.op)
    home, body = loops[0].block, loops[0].body
    for inner in (loop.body for loop in loops[1:]):
        body.ops[-1:] = inner.ops
        body.params += inner.params
        body.trips |= inner.trips
    body.ops.pop()
    body.yields = write.operands[-1:]
    _adopt(body)
    buffer.op = home.ops[home.ops.index(loops[0])] = Build(buffer.op.operands, [body])
    buffer.op.within(home, loops[0].location).results.append(buffer)


def _adopt(block: Block) -> None:
    for param in block.params:
        param.block = block
    for op in block.ops:
        op.block = block
        for result in op.results:
            result.block = block
        for inner in op.blocks:
            inner.parent, inner.depth = block, block.depth + 1
            _adopt(inner)
