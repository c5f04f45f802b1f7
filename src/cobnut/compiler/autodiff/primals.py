"""How the reverse sweep gets at the values of the forward one: by recomputing, or by keeping them."""

from collections.abc import Callable, Sequence

from cobnut.compiler.ir import traits
from cobnut.compiler.ir.analysis import Timeline
from cobnut.compiler.ir.builder import appending_to, current
from cobnut.compiler.ir.nodes import FLOAT, Block, BufferType, Op, Value, constant
from cobnut.compiler.ir.operations import Alloc, Check, Load, Pop, Push, Size
from cobnut.compiler.ir.primitives import Apply, partial
from cobnut.compiler.passes.rewriter import Rewriter

_CHEAP = 2  # the cost up to which recomputing beats keeping
_MAX_CHAIN = 8


class PlainFrame:
    """A forward block while its reverse is being emitted. This kind has its values in scope."""

    def __init__(self, forward: Block, reverse: Block) -> None:
        self.forward = forward
        self.reverse = reverse
        self.known: dict[Value, Value] = {}

    def fetch(self, value: Value, primals: "Primals") -> Value:
        return value

    def close(self) -> None:
        pass


class ReplayedFrame(PlainFrame):
    """The block is run again, without its effects, at the top of its reverse."""

    def replay(self, primals: "Primals", arguments: Sequence[Value], checks: bool = False) -> list[Value]:
        return _Replay(self.forward, primals.get, self.known, checks).inline(self.forward, arguments)

    def fetch(self, value: Value, primals: "Primals") -> Value:
        return self.known[value]


class KeptFrame(PlainFrame):
    """Cheap values are recomputed from those at hand, and the rest are kept by the forward sweep."""

    def fetch(self, value: Value, primals: "Primals") -> Value:
        if value in self.known:
            return self.known[value]
        if value.op is not None and self._is_cheap(value, primals.timeline, _MAX_CHAIN):
            return _Replay(self.forward, primals.get, {}).rewrite(value.op)[0]
        self.known[value] = self.keep(value, primals)
        return self.known[value]

    def keep(self, value: Value, primals: "Primals") -> Value:
        raise NotImplementedError

    def _is_cheap(self, value: Value, timeline: Timeline, chain: int) -> bool:
        op = value.op
        if value.block is not self.forward or value in self.known:
            return True
        if op is None or not chain or op not in timeline.start:
            return False
        if isinstance(op, Load):
            operands, cheap = op.operands[1:], timeline.is_settled(op.operands[0], op)
        else:
            operands, cheap = op.operands, isinstance(op, Apply) and op.kind.cost <= _CHEAP
        return cheap and all(self._is_cheap(operand, timeline, chain - 1) for operand in operands)


class StackFrame(KeptFrame):
    """Pushes what is needed at the end of each run of the block."""

    def __init__(self, forward: Block, reverse: Block) -> None:
        super().__init__(forward, reverse)
        self.push = Push().within(forward)
        self.pop = Pop().within(reverse)

    def keep(self, value: Value, primals: "Primals") -> Value:
        self.push.operands.append(value)
        return self.pop.add_result(BufferType(*value.type[:2]) if value.is_buffer else value.type)

    def close(self) -> None:
        if self.push.operands:
            self.forward.ops.append(self.push)
            self.reverse.ops.insert(0, self.pop)


class BranchFrame(KeptFrame):
    """One side of an `if`, which hands what is needed out as further results."""

    def keep(self, value: Value, primals: "Primals") -> Value:
        op = self.forward.owner
        assert op is not None
        for block in op.blocks:
            block.yields.append(value if block is self.forward else _placeholder(value, block))
        return primals.get(op.add_result(value.type))


def _placeholder(like: Value, block: Block) -> Value:
    if not like.is_buffer:
        return constant(0, like.element)
    return block.append(Alloc([constant(size or 0) for size in like.shape], False)).add_result(like.type)


class Primals:
    """The frames of the forward blocks whose reverse is open."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.frames: dict[Block | None, PlainFrame] = {}

    def get(self, value: Value) -> Value:
        frame = self.frames.get(value.block)
        return frame.fetch(value, self) if frame else value

    def slope(self, op: Apply, position: int) -> Value | None:
        if not op.has(traits.CHEAP_SLOPE) or not isinstance(self.frames.get(op.block), StackFrame):
            return partial(op, position, self.get)
        with appending_to(op.block):
            slope = partial(op, position, lambda value: value)
        return slope and self.get(slope)

    def final_shape(self, buffer: Value) -> list[Value]:
        if buffer.op is None or buffer.block is None:
            return current().shape(buffer)
        sizes = list(buffer.op.operands)
        if buffer.is_growable:
            sizes[0] = buffer.block.append(Size(buffer, 0)).add_result(sizes[0].type)
        return [self.get(size) for size in sizes]

    def zeros_like(self, buffer: Value) -> Value:
        return current().alloc(FLOAT, self.final_shape(buffer))


class _Replay(Rewriter):
    def __init__(
        self, block: Block, outer: Callable[[Value], Value], known: dict[Value, Value], checks: bool = False
    ) -> None:
        super().__init__(known)
        self.block, self.outer, self.checks = block, outer, checks

    def __getitem__(self, value: Value) -> Value:
        return self.mapping.get(value) or self.outer(value)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if (isinstance(op, Check) and not self.checks) or not all(map(self.block.defines, op.written)):
            return ()
        return super().rewrite(op)

    def clobbers(self, old: Block) -> None:
        return None
