"""Copying IR through the builder, which is how passes change it."""

from collections.abc import Sequence
from typing import Any

from cobnut.compiler.ir.analysis import writes, written_by
from cobnut.compiler.ir.builder import Builder, current
from cobnut.compiler.ir.nodes import Block, Op, Value
from cobnut.compiler.ir.primitives import PRIMITIVES


class Rewriter:
    """Copies operations into the active builder. A subclass overrides `on_<name>` to change some.

    Each handler returns the new values that stand for the operation's results.
    """

    def __init__(self) -> None:
        self.mapping: dict[Value, Value] = {}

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
        builder = self.builder
        for op in block.ops:
            builder.location = op.location
            self.mapping.update(zip(op.results, self.rewrite(op), strict=True))
        return self.all(block.yields)

    def rewrite(self, op: Op) -> Sequence[Value]:
        default = self.on_primitive if op.name in PRIMITIVES else self.copy
        return getattr(self, "on_" + op.name, default)(op)

    def copy(self, op: Op) -> Sequence[Value]:
        blocks = []
        for block in op.blocks:
            blocks.append(Block(self.builder.block, block.repeats))
            with self.builder.inside(blocks[-1]) as new:
                new.yields = self.inline(block, [copy_param(new, param) for param in block.params])
        copied = self.builder.emit(op.name, self.all(op.operands), op.attribute, blocks)
        for buffer in written_by(copied):
            self.builder.touch(buffer)
        return [copied.add_result(result.type) for result in op.results]

    def on_primitive(self, op: Op) -> Sequence[Value]:
        return [self.builder.apply(op.name, *self.all(op.operands))]

    def on_symbol(self, op: Op) -> Sequence[Value]:
        return [self.builder.symbol(op.attribute)]

    def on_alloc(self, op: Op) -> Sequence[Value]:
        type = op.result.type
        return [self.builder.alloc(type.element, self.all(op.operands), op.attribute, type.growable)]

    def on_size(self, op: Op) -> Sequence[Value]:
        return [self.builder.size(self[op.operands[0]], op.attribute)]

    def on_load(self, op: Op) -> Sequence[Value]:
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

    def on_check(self, op: Op) -> Sequence[Value]:
        condition, *values = self.all(op.operands)
        self.builder.check(condition, op.attribute, *values)
        return ()

    def on_if(self, op: Op) -> Sequence[Value]:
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

    def on_loop(self, op: Op) -> Sequence[Value]:
        trips, *initial = self.all(op.operands)
        with self.builder.inside(self.open_loop(op.blocks[0], trips, initial)) as body:
            body.yields = self.inline(op.blocks[0], body.params)
        self.builder.location = op.location
        return self.builder.loop(body, initial, op.attribute)

    def on_build(self, op: Op) -> Sequence[Value]:
        with self.builder.inside(self.builder.indexed_block(self.all(op.operands))) as body:
            body.yields = self.inline(op.blocks[0], body.params)
        return [self.builder.build(body)]


def copy_param(block: Block, param: Value, type: Any = None) -> Value:
    copied = block.add_param(type or param.type)
    copied.read_only = param.read_only
    return copied
