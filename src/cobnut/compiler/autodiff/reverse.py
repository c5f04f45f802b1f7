"""Reverse mode.

A loop is reversed in one of three ways. One that only sums gets its adjoint in the same pass as its
value. One whose iterations are independent is replayed, with nothing stored. Any other keeps what
its adjoint needs on a stack.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from cobnut.compiler.autodiff.activity import NotDifferentiable, require_smooth
from cobnut.compiler.autodiff.infinities import Infinities, gives_way
from cobnut.compiler.autodiff.primals import BranchFrame, PlainFrame, Primals, ReplayedFrame, StackFrame
from cobnut.compiler.ir import traits
from cobnut.compiler.ir.analysis import Timeline, captures, op_work, reductions, runs_to_end, sums, writes
from cobnut.compiler.ir.builder import current, inserting_before
from cobnut.compiler.ir.emit import apply, for_each, select
from cobnut.compiler.ir.nodes import BOOL, FLOAT, Block, Op, Value, constant, static_size
from cobnut.compiler.ir.operations import Alloc, Custom, If, Load, Loop, Store
from cobnut.compiler.ir.primitives import ADD, SCALE, Apply
from cobnut.compiler.ir.table import ORDERED

_WORTH_KEEPING = 4  # the cost above which a stored result is loaded rather than replayed


class Cotangent(NamedTuple):
    value: Value
    gated: bool = True  # may be the zero of a branch not taken, which must win over NaN
    steep: bool = False  # may be infinite although the density is finite


Cotangents = dict[Value, Cotangent]


def pull_back(function: Block, inputs: Sequence[Value], infinities: Infinities, again: bool) -> list[Value]:
    """Extend a simplified function, the root of the active builder, with the gradient of its last result."""
    reverser, result = _Reverser(infinities, Timeline(function), again), function.yields[-1]
    cotangents = {result: Cotangent(constant(1.0), gated=False)}
    with reverser.entering(PlainFrame(function, function)):
        reverser.reverse(function, cotangents)
        return [reverser.adjoint(v) if v.is_buffer else _value_of(cotangents, v) for v in inputs]


def _value_of(cotangents: Cotangents, value: Value) -> Value:
    return cotangents[value].value if value in cotangents else constant(0.0)


def _drop_infinite_at_zeros(output: Value, adjoint: Value) -> None:
    """A rule cannot let its own zeros win. An exact zero, as of a state before its dose, is taken to stay."""
    builder = current()

    def drop(index: Sequence[Value]) -> None:
        slope = builder.load(adjoint, index)
        stays = gives_way(slope, builder.load(output, index))
        builder.store(adjoint, index, select(stays, 0.0, slope))

    for_each(builder.shape(adjoint), drop)


class _Reverser:
    def __init__(self, infinities: Infinities, timeline: Timeline, again: bool) -> None:
        self.infinities, self.active = infinities, infinities.active
        self.timeline, self.again = timeline, again
        self.primals = Primals(timeline)
        self.adjoints: dict[Value, Value] = {}
        self.steep_buffers: set[Value] = set()

    @contextmanager
    def entering(self, frame: PlainFrame) -> Iterator[None]:
        self.primals.frames[frame.forward] = frame
        with current().inside(frame.reverse):
            yield
        frame.close()
        del self.primals.frames[frame.forward]

    def adjoint(self, buffer: Value) -> Value:
        if buffer not in self.adjoints:
            with current().inside(self.primals.frames[buffer.block].reverse):
                self.adjoints[buffer] = self.primals.zeros_like(buffer)
        return self.adjoints[buffer]

    def add(self, cotangents: Cotangents, value: Value, term: Cotangent) -> None:
        if value in self.active and term.value.constant != 0:
            if old := cotangents.get(value):
                term = Cotangent(old.value + term.value, old.gated and term.gated, old.steep or term.steep)
            cotangents[value] = term

    def reverse(self, block: Block, cotangents: Cotangents) -> None:
        for op in block.ops[::-1]:
            current().location = op.location
            handler = getattr(self, "on_primitive" if isinstance(op, Apply) else op.kind.handler, None)
            if handler:
                handler(op, cotangents)

    def _times(self, cotangent: Cotangent, slope: Value) -> Value:
        if slope.type == BOOL:
            return select(slope, cotangent.value, 0.0)
        if cotangent.steep and self.again:
            return apply("scale", select(gives_way(cotangent.value, slope), 0.0, cotangent.value), slope)
        product = apply("scale", cotangent.value, slope) if cotangent.gated else cotangent.value * slope
        return select(apply("eq", slope, 0.0), 0.0, product) if cotangent.steep else product

    def on_primitive(self, op: Apply, cotangents: Cotangents) -> None:
        cotangent = cotangents.get(op.result)
        if cotangent is None:
            return
        if self.again:
            require_smooth(op, self.active, self.primals.get)
        through = cotangent._replace(gated=cotangent.gated or op.result in self.infinities.ended_overflows)
        if self.again and op.kind is SCALE:  # the zero of an earlier derivative wins over NaN here too
            through = through._replace(steep=True)
        for position, operand in enumerate(op.operands):
            if operand in self.active and (slope := self.primals.slope(op, position)) is not None:
                gated = cotangent.gated or op.has(traits.GATES) or self.infinities.ends(op)
                steep = cotangent.steep or op.has(traits.STEEP)
                term = (
                    apply("scale", slope, through.value)
                    if op.has(traits.EXTREME)
                    else self._times(through, slope)
                )
                self.add(cotangents, operand, Cotangent(term, gated, steep))

    def on_load(self, op: Load, cotangents: Cotangents) -> None:
        if cotangent := cotangents.get(op.result):
            buffer, *index = op.operands
            if cotangent.steep:
                self.steep_buffers.add(buffer)
            current().add_at(self.adjoint(buffer), [*map(self.primals.get, index)], cotangent.value)

    def on_store(self, op: Op, cotangents: Cotangents) -> None:
        buffer, *index, value = op.operands
        if buffer in self.active:
            adjoint, at = self.adjoint(buffer), [*map(self.primals.get, index)]
            self.add(
                cotangents, value, Cotangent(current().load(adjoint, at), True, buffer in self.steep_buffers)
            )
            if isinstance(op, Store) and not self._writes_once(op):
                current().store(adjoint, at, 0.0)

    on_add_at = on_store

    def _writes_once(self, store: Op) -> bool:
        """Whether this is the buffer's only write, and each run of it fills another element."""
        buffer, *index, _ = store.operands
        if not isinstance(buffer.op, Alloc) or buffer.op.zeroed or self.timeline.writers[buffer] != [store]:
            return False
        return all(
            i in index for block in store.block.ancestors() if block.depth > buffer.depth for i in block.trips
        )

    def on_custom(self, op: Custom, cotangents: Cotangents) -> None:
        if any(buffer in self.active for buffer in op.operands):
            adjoints = [self.adjoint(buffer) if buffer in self.active else None for buffer in op.operands]
            buffers, split = [*map(self.primals.get, op.operands)], op.rule.n_inputs
            for old, output, adjoint in list(zip(op.operands, buffers, adjoints, strict=True))[split:]:
                if old in self.steep_buffers and adjoint is not None:
                    _drop_infinite_at_zeros(output, adjoint)
            op.rule.pull_back(buffers, adjoints)

    def _outer_scalars(self, op: Op) -> list[Value]:
        found = dict.fromkeys(value for block in op.blocks for value in captures(block))
        return [value for value in found if value in self.active and not value.is_buffer]

    def _matters(self, op: Op, cotangents: Cotangents) -> bool:
        written = (buffer for block in op.blocks for buffer in writes(block) if not block.defines(buffer))
        return any(result in cotangents for result in op.results) or any(b in self.active for b in written)

    def on_if(self, op: If, cotangents: Cotangents) -> None:
        if any(result.is_buffer and result in self.active for result in op.results):
            raise NotDifferentiable("This derivative was not made to be differentiated again.")
        if not self._matters(op, cotangents):
            return
        builder, outer = current(), self._outer_scalars(op)
        condition, steep = self.primals.get(op.operands[0]), False
        replayed = isinstance(self.primals.frames[op.block], ReplayedFrame)
        blocks = [Block(builder.block) for _ in op.blocks]
        for forward, reverse in zip(op.blocks, blocks, strict=True):
            frame = (ReplayedFrame if replayed else StackFrame if self.again else BranchFrame)(
                forward, reverse
            )
            with self.entering(frame):
                if isinstance(frame, ReplayedFrame):
                    frame.replay(self.primals, ())
                inner: Cotangents = {}
                for result, yielded in zip(op.results, forward.yields, strict=True):
                    if result in cotangents:
                        self.add(inner, yielded, cotangents[result])
                self.reverse(forward, inner)
                reverse.yields = [_value_of(inner, value) for value in outer]
                steep = steep or any(cotangent.steep for cotangent in inner.values())
        for value, total in zip(outer, builder.branch(condition, *blocks), strict=True):
            self.add(cotangents, value, Cotangent(total, True, steep))

    def _is_replayable(self, loop: Op, timeline: Timeline) -> bool:
        """Whether iterations can be run again later, in any order, with nothing kept."""
        for op in (loop, *loop.body.walk()):
            if op.kind.effect == ORDERED or (
                isinstance(op, Load) and not timeline.is_settled(op.operands[0], op)
            ):
                return False
            if isinstance(op, Loop) and (op is loop or self._is_active_loop(op)):
                kinds = {param: kind for param, (kind, _) in reductions(op).items()}
                for param in op.body.params[1:]:
                    if param not in kinds or (param in self.active and kinds[param] is not ADD):
                        return False
        return True

    def _is_active_loop(self, loop: Op) -> bool:
        return any(value in self.active for value in (*loop.results, *writes(loop.body)))

    def on_loop(self, op: Loop, cotangents: Cotangents) -> None:
        if not self._matters(op, cotangents):
            return
        seeded = [result for result in op.results if result in cotangents]
        if len(seeded) == 1 and self._suits_one_pass(op):
            self._scale_one_pass(op, seeded[0], cotangents)
        else:
            replayed = isinstance(self.primals.frames[op.block], ReplayedFrame)
            self._reverse_loop(op, cotangents, replayed or self._is_replayable(op, self.timeline))

    def _reverse_loop(
        self, op: Op, cotangents: Cotangents, replayed: bool, with_value: bool = False
    ) -> list[Value]:
        """Emit the reverse of a loop. `with_value` also gives the loop's own results, computed alongside."""
        builder, forward, outer = current(), op.body, self._outer_scalars(op)
        terms = sums(op)
        slots = list(zip(forward.params, forward.yields, op.operands, op.results, strict=True))[1:]
        chained = [slot for slot in slots if slot[0] in self.active and slot[0] not in terms]
        trips = self.primals.get(op.operands[0] if runs_to_end(op) else op.results[0])
        initial = [
            *(op.operands[1:] if with_value else ()),
            *(_value_of(cotangents, slot[3]) for slot in chained),
        ]
        own = len(initial) - len(chained)
        initial += [constant(0.0) for _ in outer]
        body = builder.indexed_block([trips])
        params = [body.add_param(value.type) for value in initial]
        frame = (ReplayedFrame if replayed else StackFrame)(forward, body)
        with self.entering(frame):
            stores = forward.find(Store)
            any_order = replayed and all(
                self._writes_once(s) or forward.defines(s.operands[0]) for s in stores
            )
            index = frame.known[forward.params[0]] = (
                body.params[0] if any_order else trips - 1 - body.params[0]
            )
            values: list[Value] = []
            if isinstance(frame, ReplayedFrame):
                carried = params[:own] if with_value else [constant(0, slot[0].element) for slot in slots]
                values = frame.replay(self.primals, [index, *carried], checks=with_value)[1 : 1 + own]
                self._reuse_stored(frame)
            inner: Cotangents = {}
            steep = any(cotangents[slot[3]].steep for slot in chained if slot[3] in cotangents) or any(
                each.has(traits.STEEP) and each.result in self.active for each in forward.walk()
            )
            for slot, param in zip(chained, params[own:], strict=False):
                self.add(inner, slot[1], Cotangent(param, True, steep))
            for param, _, _, result in slots:
                if param in terms and result in cotangents:
                    self.add(inner, terms[param], cotangents[result])
            self.reverse(forward, inner)
            totals = [
                p + _value_of(inner, v) for p, v in zip(params[own + len(chained) :], outer, strict=True)
            ]
            body.yields = [constant(True), *values, *(_value_of(inner, slot[0]) for slot in chained), *totals]
        builder.location = op.location
        results = builder.loop(body, initial)[1:]
        for param, _, start, result in slots:
            if param in terms and result in cotangents:
                self.add(cotangents, start, cotangents[result])
        for value, total in zip([*(slot[2] for slot in chained), *outer], results[own:], strict=True):
            found = inner.get(value, Cotangent(total, True, steep and bool(chained)))
            self.add(cotangents, value, Cotangent(total, found.gated or trips.low <= 0, found.steep))
        return results[:own]

    def _reuse_stored(self, frame: ReplayedFrame) -> None:
        for op in frame.forward.ops:
            if isinstance(op, Store) and self._writes_once(op) and not frame.forward.defines(op.operands[0]):
                buffer, *index, value = op.operands
                source = value.op if value.block is frame.forward else None
                if isinstance(source, Apply) and source.kind.cost >= _WORTH_KEEPING:
                    frame.known[value] = current().load(
                        self.primals.get(buffer), [*map(self.primals.get, index)]
                    )

    # One pass: the loop computes its sum and that sum's own gradient, to be scaled afterwards.

    def _outer_buffers(self, loop: Op) -> list[Value]:
        return [value for value in captures(loop.body) if value.is_buffer and value in self.active]

    def _suits_one_pass(self, loop: Op) -> bool:
        body, sizes = loop.body, [static_size(buffer) for buffer in self._outer_buffers(loop)]
        if any(block.repeats for block in loop.block.ancestors()) or not all(map(body.defines, writes(body))):
            return False
        if None in sizes or sum(filter(None, sizes)) > op_work(loop) / 8:
            return False
        return runs_to_end(loop) and self._is_replayable(loop, Timeline(body))

    def _scale_one_pass(self, loop: Op, result: Value, cotangents: Cotangents) -> None:
        unit, buffers = self._replace_with_one_pass(loop, result)
        outer, builder = cotangents[result], current()
        for value, slope in unit.items():
            term = self._times(outer, self.primals.get(slope.value))
            self.add(
                cotangents, value, Cotangent(term, outer.gated or slope.gated, outer.steep or slope.steep)
            )
        for buffer, slopes in buffers.items():
            target, source = self.adjoint(buffer), self.primals.get(slopes)

            def add_scaled(index: Sequence[Value], target: Value = target, source: Value = source) -> None:
                builder.add_at(target, index, self._times(outer, builder.load(source, index)))

            for_each(buffer.static_shape, add_scaled)

    def _replace_with_one_pass(self, loop: Op, result: Value) -> tuple[Cotangents, dict[Value, Value]]:
        inner = _Reverser(self.infinities, self.timeline, self.again)
        inner.steep_buffers = self.steep_buffers
        unit = {result: Cotangent(constant(1.0), gated=False)}
        with inserting_before(loop) as builder:
            buffers = {
                buffer: builder.alloc(FLOAT, buffer.static_shape) for buffer in self._outer_buffers(loop)
            }
            inner.adjoints.update(buffers)
            values = inner._reverse_loop(loop, unit, replayed=True, with_value=True)
            combined = next(op for op in reversed(loop.block.ops) if isinstance(op, Loop))
        loop.block.ops.remove(loop)
        # The code that follows holds the old results, so those become the new loop's.
        for position, old in enumerate(loop.results[: len(values) + 1]):
            old.op, combined.results[position] = combined, old
        del unit[result]
        return unit, buffers
