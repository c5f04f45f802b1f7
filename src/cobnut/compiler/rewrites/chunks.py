"""A very long loop is cut into chunks that threads can share.

The cuts depend on the loop alone, and the chunks' totals are added in order. So the result is the
same to the last digit for any number of threads.
"""

from collections.abc import Sequence

from cobnut.compiler.backend.vector_plan import independent_accesses
from cobnut.compiler.ir.analysis import op_work, sums
from cobnut.compiler.ir.emit import apply, copy_elements, fold, for_each
from cobnut.compiler.ir.nodes import Block, Op, Value, constant, static_size
from cobnut.compiler.ir.operations import Loop
from cobnut.compiler.rewrites.rewrite import Fired, Rewrite

LEAST_WORK = 12_000_000  # a third of a millisecond or so; waking a thread takes a tenth of that
_CHUNKS, _ALIGNMENT = 32, 32
_MAX_COPIED = 1 << 14  # elements of the buffers that each chunk adds to in a copy of its own


def split_long_loops(function: Block, fired: Fired) -> Block:
    if all(op_work(op) < LEAST_WORK for op in function.ops):
        return function
    return _Chunker.of(function, fired)


class _Chunker(Rewrite):
    def _copied_buffers(self, loop: Op) -> list[Value] | None:
        """Those that different iterations may add to at one index; None if the loop cannot be shared."""
        if any(block.repeats for block in loop.block.ancestors()) or op_work(loop) < LEAST_WORK:
            return None
        accesses = independent_accesses(loop)
        if accesses is None or (loop.operands[0].constant or 0) < _CHUNKS * _ALIGNMENT:
            return None
        if len(sums(loop)) < len(loop.results) - 1:
            return None
        copied = [buffer for buffer, may_collide in accesses.items() if may_collide]
        sizes = [static_size(buffer) for buffer in copied]
        return None if None in sizes or sum(filter(None, sizes)) > _MAX_COPIED else copied

    def _rows(self, loop: Op, first: Value, count: int, totals: Sequence[Value]) -> list[Value]:
        def step(i: Value, *so_far: Value) -> list[Value]:
            following = self.inline(loop.body, [first + i, *so_far])[1:]
            self.builder.location = loop.location
            return following

        return fold(count, step, totals)

    def on_loop(self, op: Loop) -> Sequence[Value]:
        copied = self._copied_buffers(op)
        if copied is None:
            return super().on_loop(op)
        builder, trips = self.builder, op.operands[0].high
        self.fired.append((f"{trips:,} iterations are cut into chunks for threads to share", op.location))
        length, targets = trips // (_CHUNKS * _ALIGNMENT) * _ALIGNMENT, self.all(copied)
        subtotals = [builder.alloc(result.element, [_CHUNKS], zeroed=False) for result in op.results[1:]]
        copies = [builder.alloc(b.element, [_CHUNKS, *b.static_shape], zeroed=False) for b in copied]
        with builder.inside(builder.indexed_block([constant(_CHUNKS)])) as body:
            chunk = body.params[0]
            own = [builder.alloc(buffer.element, buffer.static_shape) for buffer in copied]
            self.mapping.update(zip(copied, own, strict=True))
            totals = self._rows(op, chunk * length, length, [constant(0, s.element) for s in subtotals])
            for buffer, total in zip(subtotals, totals, strict=True):
                builder.store(buffer, [chunk], total)
            for buffer, mine in zip(copies, own, strict=True):
                copy_elements(mine, buffer, row=[chunk])
            body.yields = [constant(True)]
        builder.loop(body, [], is_shared=True)
        self.mapping.update(zip(copied, targets, strict=True))
        for buffer, target in zip(copies, targets, strict=True):
            for_each(buffer.static_shape, lambda at: builder.add_at(target, at[1:], builder.load(buffer, at)))  # noqa: B023
        totals = fold(
            _CHUNKS,
            lambda c, *so_far: [
                apply("add", t, builder.load(s, [c])) for t, s in zip(so_far, subtotals, strict=True)
            ],
            self.all(op.operands[1:]),
        )
        left = trips - _CHUNKS * length
        return [op.operands[0], *(self._rows(op, constant(trips - left), left, totals) if left else totals)]
