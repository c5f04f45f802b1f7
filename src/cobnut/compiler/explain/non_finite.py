"""Finding the source line at which an infinity or a NaN begins.

Every float is shadowed by a label: the number of the operation that first made it not finite, or
zero. A branch that is not taken passes on no label.
"""

import math
from collections.abc import Sequence

from cobnut.compiler.errors import Location
from cobnut.compiler.ir.builder import Builder
from cobnut.compiler.ir.emit import select, vector_param
from cobnut.compiler.ir.nodes import FLOAT, Block, Op, Value, constant
from cobnut.compiler.ir.operations import Alloc
from cobnut.compiler.ir.primitives import SELECT, Apply
from cobnut.compiler.passes.shadowing import Shadowing


def with_labels(function: Block) -> tuple[Block, list[Location | None]]:
    """From a function `(x, out)`, one that writes labels to `out`; and what each label stands for."""
    x, out = function.params
    with Builder() as builder:
        point, labels = vector_param(x.static_shape[0]), vector_param(out.static_shape[0], read_only=False)
        labeller = _Labeller(function, {out: labels})
        labeller.inline(function, [point, builder.alloc(FLOAT, out.static_shape)])
    return builder.root, labeller.locations


class _Labeller(Shadowing):
    def __init__(self, function: Block, shadows: dict[Value, Value]) -> None:
        made = [v for op in function.walk() for v in (*op.results, *(p for b in op.blocks for p in b.params))]
        followed = {
            v for v in made if v.element == FLOAT and (not v.is_buffer or v.made_by(Alloc.kind) is not None)
        }
        super().__init__(followed, shadows)
        self.locations: list[Location | None] = [None]

    def _new_label(self) -> Value:
        self.locations.append(self.builder.location)
        return constant(len(self.locations) - 1.0)

    def shadow(self, value: Value) -> Value:
        written_out = value.constant is not None and not math.isfinite(value.constant)
        return self._new_label() if written_out else super().shadow(value)

    def on_primitive(self, op: Apply) -> Sequence[Value]:
        (result,) = super().on_primitive(op)
        if result.type == FLOAT:
            label, labels = self._new_label(), [self.shadow(operand) for operand in op.operands]
            for inherited in (
                [select(self[op.operands[0]], *labels[1:])] if op.kind is SELECT else labels[::-1]
            ):
                label = select(inherited > 0, inherited, label)
            self.shadows[op.result] = select(abs(result) < math.inf, 0.0, label)
        return [result]

    def on_add_at(self, op: Op) -> Sequence[Value]:
        buffer, *index, value = op.operands
        if buffer in self.shadows:
            old = self.builder.load(self.shadows[buffer], self.all(index))
            self.builder.store(
                self.shadows[buffer], self.all(index), select(old > 0, old, self.shadow(value))
            )
        return super().on_add_at(op)
