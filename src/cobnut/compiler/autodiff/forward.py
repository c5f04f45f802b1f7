"""Forward mode: each active value is shadowed by its tangent."""

from collections.abc import Sequence

from cobnut.compiler.autodiff.activity import find_active
from cobnut.compiler.autodiff.partials import PARTIALS, partial
from cobnut.compiler.ir.emit import apply, copy_elements, select
from cobnut.compiler.ir.nodes import BOOL, Block, Op, Value, constant
from cobnut.compiler.passes.shadowing import Shadowing


def push_forward(
    function: Block, arguments: Sequence[Value], tangents: Sequence[Value | None]
) -> tuple[list[Value], list[Value]]:
    """Emit a call of a simplified function, and give its results and their tangents.

    The tangent of a result that is not active is the scalar zero, also for a buffer.
    """
    seeds = {param: t for param, t in zip(function.params, tangents, strict=True) if t is not None}
    forward = _Forward(find_active(function, seeds), seeds)
    return forward.inline(function, arguments), [forward.shadow(value) for value in function.yields]


class _Forward(Shadowing):
    def on_primitive(self, op: Op) -> Sequence[Value]:
        (self.mapping[op.result],) = results = super().on_primitive(op)
        if op.result in self.followed:
            total = constant(0.0)
            for position in range(len(PARTIALS[op.name])):
                tangent = self.shadow(op.operands[position])
                if tangent.constant != 0 and (slope := partial(op, position, self.__getitem__)) is not None:
                    total += (
                        select(slope, tangent, 0.0) if slope.type == BOOL else apply("scale", tangent, slope)
                    )
            self.shadows[op.result] = total
        return results

    def on_add_at(self, op: Op) -> Sequence[Value]:
        buffer, *index, value = op.operands
        if buffer in self.followed:
            self.builder.add_at(self.shadows[buffer], self.all(index), self.shadow(value))
        return super().on_add_at(op)

    def on_custom(self, op: Op) -> Sequence[Value]:
        self.copy(op)
        split = op.attribute.n_inputs
        if any(buffer in self.followed for buffer in op.operands[:split]):
            given = [self.shadows.get(buffer) for buffer in op.operands[:split]]
            made = op.attribute.push_forward(self.all(op.operands), given)
            for output, tangent in zip(op.operands[split:], made, strict=True):
                copy_elements(tangent, self.shadows[output])
        return ()
