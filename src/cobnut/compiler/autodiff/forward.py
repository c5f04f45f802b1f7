"""Forward mode: each active value is shadowed by its tangent."""

import math
from collections.abc import Sequence

from cobnut.compiler.autodiff.activity import find_active
from cobnut.compiler.autodiff.infinities import Infinities
from cobnut.compiler.ir import traits
from cobnut.compiler.ir.emit import apply, copy_elements, require, select
from cobnut.compiler.ir.nodes import BOOL, FLOAT, Block, Op, Value, constant
from cobnut.compiler.ir.operations import STACK, Custom, Push
from cobnut.compiler.ir.primitives import POW, Apply, partial
from cobnut.compiler.passes.shadowing import Shadowing


def push_forward(
    function: Block,
    arguments: Sequence[Value],
    tangents: Sequence[Value | None],
    generic: Sequence[Value] = (),
    rejects_kinks: bool = False,
) -> tuple[list[Value], list[Value]]:
    """Emit a call of a simplified function, and give its results and their tangents.

    The tangent of a result that is not active is the scalar zero, also for a buffer. `generic` is as for
    `Infinities`. Tangents that will be differentiated again need `rejects_kinks`.
    """
    seeds = {param: t for param, t in zip(function.params, tangents, strict=True) if t is not None}
    forward = _Forward(Infinities(function, find_active(function, seeds), generic), seeds, rejects_kinks)
    return forward.inline(function, arguments), [forward.shadow(value) for value in function.yields]


class _Forward(Shadowing):
    def __init__(self, infinities: Infinities, seeds: dict[Value, Value], rejects_kinks: bool) -> None:
        super().__init__(infinities.active, seeds)
        self.infinities, self.rejects_kinks = infinities, rejects_kinks

    def on_primitive(self, op: Apply) -> Sequence[Value]:
        (self.mapping[op.result],) = results = super().on_primitive(op)
        if op.result in self.followed:
            if self.rejects_kinks:
                require(self._is_smooth(op), None, "the chain rule gives no second derivative")
            total = constant(0.0)
            for position in range(len(op.operands)):
                tangent = self.shadow(op.operands[position])
                if tangent.constant != 0 and (slope := partial(op, position, self.__getitem__)) is not None:
                    total += self._times(op, tangent, slope)
            self.shadows[op.result] = total
        return results

    def _is_smooth(self, op: Op) -> Value:
        if op.has(traits.EXTREME):
            return apply("ne", *self.all(op.operands))
        if op.has(traits.CUSPED) and (op.kind is not POW or op.operands[0] in self.followed):
            return apply("ne", self[op.result], 0.0)
        return constant(True)

    def _times(self, op: Op, tangent: Value, slope: Value) -> Value:
        if slope.type == BOOL:
            return select(slope, tangent, 0.0)
        if op.has(traits.EXTREME):
            return apply("scale", slope, tangent)
        if self.infinities.ends(op) or self.infinities.ends_overflow(op):
            # Only a tangent that is not finite gives way, so that second derivatives see the product.
            tangent = select(apply("eq", slope, 0.0) & ~(abs(tangent) < math.inf), 0.0, tangent)
        return apply("scale", tangent, slope)

    def _stacked(self, values: Sequence[Value]) -> list[Value]:
        """Those that have a tangent beside them on the stack."""
        return [value for value in values if value.element == FLOAT and STACK in self.followed]

    def on_push(self, op: Op) -> Sequence[Value]:
        tangents = [
            self.builder.alloc(FLOAT, self.builder.shape(self[value]))
            if value.is_buffer and value not in self.shadows
            else self.shadow(value)
            for value in self._stacked(op.operands)
        ]
        self.builder.emit(Push([*self.all(op.operands), *tangents]))
        return ()

    def on_pop(self, op: Op) -> Sequence[Value]:
        results = list(self.copy(op))
        pop = results[0].op if results else None
        for value in self._stacked(op.results):
            assert pop is not None
            self.shadows[value] = pop.add_result(value.type)
        return results

    def on_add_at(self, op: Op) -> Sequence[Value]:
        buffer, *index, value = op.operands
        if buffer in self.followed:
            self.builder.add_at(self.shadows[buffer], self.all(index), self.shadow(value))
        return super().on_add_at(op)

    def on_custom(self, op: Custom) -> Sequence[Value]:
        self.copy(op)
        split = op.rule.n_inputs
        if any(buffer in self.followed for buffer in op.operands[:split]):
            given = [self.shadows.get(buffer) for buffer in op.operands[:split]]
            made = op.rule.push_forward(self.all(op.operands), given)
            for output, tangent in zip(op.operands[split:], made, strict=True):
                copy_elements(tangent, self.shadows[output])
        return ()
