"""Copying IR through the builder, which is how passes change it."""

from collections.abc import Callable, Sequence

from cobnut.compiler.ir.analysis import writes
from cobnut.compiler.ir.builder import Builder, current
from cobnut.compiler.ir.nodes import Block, Op, Value
from cobnut.compiler.ir.operations import Alloc, Check, If, Load, Loop, Size, Symbol
from cobnut.compiler.ir.primitives import Apply


class Rewriter:
    """Copies operations into the active builder. A subclass overrides `on_<name>` to change some.

    Each handler returns the new values that stand for the operation's results.
    """

    def __init__(self, mapping: dict[Value, Value] | None = None) -> None:
        self.mapping = {} if mapping is None else mapping

    @property
    def builder(self) -> Builder:
        return current()

    def __getitem__(self, value: Value) -> Value:
        return self.mapping.get(value, value)

    def all(self, values: Sequence[Value]) -> list[Value]:
        return [self[value] for value in values]

    def run(self, function: Block) -> Block:
        with Builder() as builder:
            params = [copy_param(builder.root, param) for param in function.params]
            builder.root.yields = self.inline(function, params)
        return builder.root

    def inline(self, block: Block, arguments: Sequence[Value] = ()) -> list[Value]:
        self.mapping.update(zip(block.params, arguments, strict=True))
        self.emit(block.ops)
        return self.all(block.yields)

    def emit(self, ops: Sequence[Op]) -> None:
        builder = self.builder
        for op in ops:
            builder.location = op.location
            self.mapping.update(zip(op.results, self.rewrite(op), strict=True))

    def rewrite(self, op: Op) -> Sequence[Value]:
        default: Callable[..., Sequence[Value]] = self.on_primitive if isinstance(op, Apply) else self.copy
        return getattr(self, op.kind.handler, default)(op)

    def copy(self, op: Op) -> Sequence[Value]:
        blocks = []
        for block in op.blocks:
            blocks.append(Block(self.builder.block, block.repeats))
            with self.builder.inside(blocks[-1]) as new:
                new.yields = self.inline(block, [copy_param(new, param) for param in block.params])
        copied = self.builder.emit(op.with_attributes(vars(op), self.all(op.operands), blocks))
        for buffer in copied.written:
            self.builder.touch(buffer)
        return [copied.add_result(result.type) for result in op.results]

    def copy_unchanged(self, op: Op) -> Sequence[Value]:
        """No handler of a subclass sees what is inside it."""
        return Rewriter(self.mapping).copy(op)

    def on_primitive(self, op: Apply) -> Sequence[Value]:
        return [self.builder.apply(op.kind, *self.all(op.operands))]

    def on_symbol(self, op: Symbol) -> Sequence[Value]:
        return [self.builder.symbol(op.symbol)]

    def on_alloc(self, op: Alloc) -> Sequence[Value]:
        type = op.result.buffer_type
        return [self.builder.alloc(type.element, self.all(op.operands), op.zeroed, type.growable)]

    def on_size(self, op: Size) -> Sequence[Value]:
        return [self.builder.size(self[op.operands[0]], op.axis)]

    def on_load(self, op: Load) -> Sequence[Value]:
        buffer, *index = self.all(op.operands)
        return [self.builder.load(buffer, index)]

    def on_store(self, op: Op) -> Sequence[Value]:
        buffer, *index, value = self.all(op.operands)
        self.builder.store(buffer, index, value)
        return ()

    def on_add_at(self, op: Op) -> Sequence[Value]:
        buffer, *index, value = self.all(op.operands)
        self.builder.add_at(buffer, index, value)
        return ()

    def on_check(self, op: Check) -> Sequence[Value]:
        condition, *values = self.all(op.operands)
        self.builder.check(condition, op.failure, *values)
        return ()

    def on_if(self, op: If) -> Sequence[Value]:
        condition = self[op.operands[0]]
        if condition.constant is not None:
            return self.branch_body(op.blocks[not condition.constant])
        blocks = [Block(self.builder.block) for _ in op.blocks]
        for old, new in zip(op.blocks, blocks, strict=True):
            with self.builder.inside(new):
                new.yields = self.branch_body(old)
        return self.builder.branch(condition, *blocks)

    def branch_body(self, block: Block) -> list[Value]:
        return self.inline(block)

    def clobbers(self, old: Block) -> set[Value] | None:
        """The buffers that the copy of a loop body will write."""
        return {self[buffer] for buffer in writes(old)}

    def open_loop(self, old: Block, trips: Value, carried: Sequence[Value]) -> Block:
        body = self.builder.indexed_block([trips])
        body.clobbers = self.clobbers(old)
        for value in carried:
            body.add_param(value.type)
        return body

    def on_loop(self, op: Loop) -> Sequence[Value]:
        trips, *initial = self.all(op.operands)
        with self.builder.inside(self.open_loop(op.body, trips, initial)) as body:
            body.yields = self.inline(op.body, body.params)
        self.builder.location = op.location
        return self.builder.loop(body, initial, op.is_shared)

    def on_build(self, op: Op) -> Sequence[Value]:
        with self.builder.inside(self.builder.indexed_block(self.all(op.operands))) as body:
            body.yields = self.inline(op.body, body.params)
        return [self.builder.build(body)]


def copy_param(block: Block, param: Value) -> Value:
    copied = block.add_param(param.type)
    copied.read_only = param.read_only
    return copied


def inlined(function: Block, arguments: Sequence[Value]) -> list[Value]:
    """The results of a copy. What follows it keeps its own place in the source."""
    location = current().location
    results = Rewriter().inline(function, arguments)
    current().location = location
    return results
