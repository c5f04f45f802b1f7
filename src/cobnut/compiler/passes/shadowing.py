"""Copying a function so that chosen floats are each followed by a second float, their shadow."""

from collections.abc import Sequence

from cobnut.compiler.ir.nodes import FLOAT, Block, Op, Value, constant
from cobnut.compiler.ir.operations import Alloc, Custom, Grow, If, Load, Loop
from cobnut.compiler.passes.rewriter import Rewriter


class Shadowing(Rewriter):
    """Carries shadows through memory and control flow. A subclass says what arithmetic does to them."""

    on_callback = Rewriter.copy_unchanged

    def __init__(self, followed: set[Value], shadows: dict[Value, Value]) -> None:
        super().__init__()
        self.followed = followed
        self.shadows = shadows

    def shadow(self, value: Value) -> Value:
        if value.is_buffer and value not in self.shadows:
            return self.builder.alloc(FLOAT, self.builder.shape(self[value]))
        return self.shadows.get(value) or constant(0.0)

    def on_alloc(self, op: Alloc) -> Sequence[Value]:
        if op.result in self.followed:
            (self.shadows[op.result],) = super().on_alloc(op)
        return super().on_alloc(op)

    def on_load(self, op: Load) -> Sequence[Value]:
        buffer, *index = op.operands
        if buffer in self.shadows:
            self.shadows[op.result] = self.builder.load(self.shadows[buffer], self.all(index))
        return super().on_load(op)

    def on_store(self, op: Op) -> Sequence[Value]:
        buffer, *index, value = op.operands
        if buffer in self.shadows:
            self.builder.store(self.shadows[buffer], self.all(index), self.shadow(value))
        return super().on_store(op)

    def on_grow(self, op: Op) -> Sequence[Value]:
        buffer, rows = op.operands
        if buffer in self.shadows:
            self.builder.emit(Grow([self.shadows[buffer], self[rows]]))
        return self.copy(op)

    def on_custom(self, op: Custom) -> Sequence[Value]:
        return self.copy_unchanged(op)

    def _with_shadows(self, values: Sequence[Value], like: Sequence[Value]) -> list[Value]:
        chosen = [value for value, model in zip(values, like, strict=True) if model in self.followed]
        return [*self.all(values), *map(self.shadow, chosen)]

    def _split(self, new: Sequence[Value], old: Sequence[Value]) -> Sequence[Value]:
        self.shadows.update(
            zip([value for value in old if value in self.followed], new[len(old) :], strict=True)
        )
        return new[: len(old)]

    def clobbers(self, old: Block) -> None:
        return None

    def branch_body(self, block: Block) -> list[Value]:
        assert block.owner is not None
        self.inline(block)
        self.builder.location = block.owner.location
        return self._with_shadows(block.yields, block.owner.results)

    def on_if(self, op: If) -> Sequence[Value]:
        return self._split(super().on_if(op), op.results)

    def on_loop(self, op: Loop) -> Sequence[Value]:
        old = op.body
        trips, *initial = self._with_shadows(op.operands, old.params)
        with self.builder.inside(self.open_loop(old, trips, initial)) as body:
            self.inline(old, self._split(body.params, old.params))
            body.yields = self._with_shadows(old.yields, old.params)
        self.builder.location = op.location
        return self._split(self.builder.loop(body, initial), op.results)
