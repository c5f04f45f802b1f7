"""Which built arrays need never exist, because each element can be computed where it is read."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

from cobnut.compiler.ir import traits
from cobnut.compiler.ir.analysis import Timeline, by_value, is_rare, reachable, read_by, work
from cobnut.compiler.ir.nodes import Block, Op, Value, identity
from cobnut.compiler.ir.operations import Build, Load
from cobnut.compiler.ir.primitives import Apply

_TRIVIAL_WORK = 2  # cheaper to repeat than to store
_MAX_READS = 64
_MAX_CHAIN = 60  # builds inlined into one another, bounded for the sake of Python's stack

# Where a load will finally run, and what the indices of the inlined builds around it then are.
Site = tuple[Op, dict[Value, Any], int]


def plan_fusion(function: Block) -> set[Op]:
    """The builds to inline: those whose sources stay unchanged and whose work would not repeat."""
    timeline, readers = Timeline(function), by_value(function.walk(), read_by)
    kept = {*timeline.writers, *function.yields}
    sites: dict[Op, list[Site]] = {}
    for build in reversed(function.find(Build)):
        loads = readers.get(build.result, [])
        body = build.body
        inner = list(body.walk())
        if build.result in kept or any(not isinstance(load, Load) for load in loads):
            continue
        if not all(op.has(traits.FUSES) for op in inner):
            continue
        reads = _distinct_reads(build, loads, sites)
        sources = {buffer for op in inner for buffer in read_by(op)}
        if any(chain > _MAX_CHAIN for _, _, chain in reads):
            continue
        if any(timeline.changes_between(source, build, at) for source in sources for at, _, _ in reads):
            continue
        copies = all(isinstance(op, Load) or op.results[0].type != "float" for op in inner if op.results)
        trivial = work(body) <= _TRIVIAL_WORK and copies and not any(source.op for source in sources)
        if trivial or (len(reads) <= _MAX_READS and _runs_once(build, reads)):
            sites[build] = reads
    return set(sites)


def _distinct_reads(build: Op, loads: list[Op], sites: dict[Op, list[Site]]) -> list[Site]:
    reads: dict[Hashable, Site] = {}
    for load in loads:
        around = next((b.owner for b in load.block.ancestors() if b.owner in sites), None)
        for at, outer, chain in sites[around] if around else [(load, {}, 0)]:
            index = tuple(_expression(i, outer) for i in load.operands[1:])
            # Loops inside an inlined build repeat the load as well.
            if around:
                nested = [block for block in load.block.ancestors() if block.depth > around.body.depth]
                blocks = (*outer[around.result], *nested[::-1])
            else:
                blocks = (*at.block.ancestors(),)[::-1]
            bound = dict(zip(build.body.params, index, strict=True))
            bound[build.result] = _up_to_hoisting(blocks, index) if _is_static(build) else blocks
            previous = reads.get(index)
            if previous is None or previous[0].block is not at.block:
                reads[index if previous is None else (index, at)] = at, bound, chain + 1
    return list(reads.values())


def _expression(value: Value, bound: Mapping[Value, Hashable]) -> Hashable:
    """A key that is equal for indices that will be one value after inlining."""
    if value in bound:
        return bound[value]
    op = value.op
    if bound and isinstance(op, (Apply, Load)):
        return (op.kind, *(_expression(operand, bound) for operand in op.operands))
    return identity(value)


def _up_to_hoisting(blocks: tuple[Block, ...], index: Hashable) -> tuple[Block, ...]:
    """Without the innermost blocks, on which the index does not depend."""
    parts = reachable([index], lambda part: part if isinstance(part, tuple) else ())
    homes = {part.block for part in parts if isinstance(part, Value)}
    return blocks[: max((k + 1 for k, block in enumerate(blocks) if block in homes), default=0)]


def _runs_once(build: Op, reads: list[Site]) -> bool:
    """Whether all the reads together compute no more elements than the build would."""
    body = build.body
    shared = set(build.block.ancestors())
    reads = [read for read in reads if not any(map(is_rare, set(read[0].block.ancestors()) - shared))]
    total = 0
    for _, bound, _ in reads:
        index = [bound[param] for param in body.params]
        blocks = [block for block in bound[build.result] if block not in shared]
        trips = [size for block in blocks for size in block.trips.values()]
        if any(block.repeats and not block.trips for block in blocks):
            return False
        if not _is_static(build) or any(size.constant is None for size in trips):
            return len(reads) == 1 and all(i in index for block in blocks for i in block.trips)
        total += _product(trips)
    return not reads or total <= _product(build.operands) * 1.25


def _is_static(build: Op) -> bool:
    return all(size.constant is not None for size in build.operands)


def _product(sizes: list[Value]) -> int:
    return math.prod(max(size.high, 0) for size in sizes)
