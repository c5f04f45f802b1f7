"""What the IR alone says about whether a function is worth recording. Nothing is compiled here."""

from collections import Counter
from collections.abc import Callable, Iterable

from cobnut.compiler.autodiff.activity import flows
from cobnut.compiler.ir import traits
from cobnut.compiler.ir.nodes import FLOAT, Block, Op, Value
from cobnut.compiler.ir.operations import Call, Load, Loop, NativeCallback, Push
from cobnut.compiler.ir.primitives import DIV, MUL, SCALE, SELECT, Apply

PRODUCTS = (MUL, SCALE, DIV)
_FEWEST_SCALED = 3

Passes = Callable[[Op, Value], bool]  # whether a property passes through an operation to this value


class Screen:
    def __init__(self, function: Block) -> None:
        self._ops = list(function.walk())
        self._edges: dict[Value, list[tuple[Op, Value]]] = {}
        for op in self._ops:
            for source, target in flows(op):
                if target.element == FLOAT:
                    self._edges.setdefault(source, []).append((op, target))
        self._input = function.params[0]
        self.active = self._reached([self._input])

    def _reached(self, sources: Iterable[Value], passes: Passes = lambda op, value: True) -> set[Value]:
        found, pending = set(), list(sources)
        while pending:
            if (value := pending.pop()) not in found:
                found.add(value)
                pending += [target for op, target in self._edges.get(value, ()) if passes(op, target)]
        return found

    def _n_active(self, op: Op) -> int:
        return sum(operand in self.active for operand in op.operands)

    @property
    def opaque(self) -> Op | None:
        """The first operation that a tape cannot see through."""
        for op in self._ops:
            if isinstance(op, (Call, NativeCallback, Push)):
                return op
            if (
                isinstance(op, Apply)
                and op.kind is not SELECT
                and len(op.operands) > 2
                and self._n_active(op)
            ):
                return op
        return None

    @property
    def has_scales(self) -> bool:
        """Whether something computed from inputs multiplies other inputs.

        A scale on a residual, which is data less a sum over the inputs, does not count: every row bears on
        the same few inputs, which are then well determined.
        """
        products = [op for op in self._ops if op.kind in PRODUCTS and self._n_active(op) == 2]
        products = [op for op in products if len({*map(self._unscaled, op.operands)}) == 2]
        if not products:
            return False
        local, residual = self._local(), self._reached(op.result for op in self._ops if self._adds_data(op))
        polynomial = self._reached([self._input], lambda op, _: _is_polynomial(op))
        pure = [op for op in products if residual.isdisjoint(op.operands)]
        uses = Counter(operand for op in pure for operand in op.operands)
        return (
            any(operand in local for op in products for operand in op.operands)
            or not polynomial.isdisjoint(uses)
            or max(uses.values(), default=0) >= _FEWEST_SCALED
        )

    def _unscaled(self, value: Value) -> Value:
        """Without any factors that are data."""
        while (op := value.op) and op.kind in PRODUCTS and self._n_active(op) == 1:
            value = op.operands[op.operands[1] in self.active]
        return value

    def _adds_data(self, op: Op) -> bool:
        if not op.has(traits.SUMS) or op.result not in self.active:
            return False
        return any(operand not in self.active and operand.constant is None for operand in op.operands)

    def _local(self) -> set[Value]:
        """Values whose inputs differ from one iteration of a loop to the next."""

        def passes(op: Op, value: Value) -> bool:
            if isinstance(op, Load):
                return any(i.high - i.low >= _FEWEST_SCALED - 1 for i in op.index)
            return not (isinstance(op, Loop) and value.op is op)

        return self._reached([self._input], passes)


def _is_polynomial(op: Op) -> bool:
    return (
        not isinstance(op, Apply)
        or op.has(traits.SUMS)
        or op.has(traits.BENDS)
        or op.kind in (*PRODUCTS, SELECT)
    )
