"""Forward mode: each active value is shadowed by its tangent."""

from collections.abc import Sequence

from cobnut.compiler.autodiff.activity import require_smooth
from cobnut.compiler.autodiff.infinities import Infinities, gives_way
from cobnut.compiler.ir import traits
from cobnut.compiler.ir.emit import apply, copy_elements, select
from cobnut.compiler.ir.nodes import BOOL, FLOAT, Op, Value, constant
from cobnut.compiler.ir.operations import STACK, Custom, Push
from cobnut.compiler.ir.primitives import SCALE, Apply, partial
from cobnut.compiler.passes.shadowing import Shadowing


class Tangents(Shadowing):
    """Copies a function that has no builds. `again` is as in `transforms.py`."""

    def __init__(self, infinities: Infinities, seeds: dict[Value, Value], again: bool) -> None:
        super().__init__(infinities.active, seeds)
        self.infinities, self.again = infinities, again

    def on_primitive(self, op: Apply) -> Sequence[Value]:
        (self.mapping[op.result],) = results = super().on_primitive(op)
        if op.result in self.followed:
            if self.again:
                require_smooth(op, self.followed, self.__getitem__)
            total = constant(0.0)
            for position in range(len(op.operands)):
                tangent = self.shadow(op.operands[position])
                if tangent.constant != 0 and (slope := partial(op, position, self.__getitem__)) is not None:
                    total += self._times(op, tangent, slope)
            self.shadows[op.result] = total
        return results

    def _times(self, op: Op, tangent: Value, slope: Value) -> Value:
        if slope.type == BOOL:
            return select(slope, tangent, 0.0)
        if op.has(traits.EXTREME):
            return apply("scale", slope, tangent)
        if op.kind is SCALE or self.infinities.ends(op) or self.infinities.ends_overflow(op):
            tangent = select(gives_way(tangent, slope), 0.0, tangent)
        return apply("scale", tangent, slope)

    def _stacked(self, values: Sequence[Value]) -> list[Value]:
        """Those that have a tangent beside them on the stack."""
        return [value for value in values if value.element == FLOAT and STACK in self.followed]

    def on_push(self, op: Op) -> Sequence[Value]:
        self.builder.emit(Push([*self.all(op.operands), *map(self.shadow, self._stacked(op.operands))]))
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
        self.copy_unchanged(op)
        split = op.rule.n_inputs
        if any(buffer in self.followed for buffer in op.operands[:split]):
            given = [self.shadows.get(buffer) for buffer in op.operands[:split]]
            made = op.rule.push_forward(self.all(op.operands), given)
            for output, tangent in zip(op.operands[split:], made, strict=True):
                copy_elements(tangent, self.shadows[output])
        return ()
