"""Taking terms out of a loop's sum, in place."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from cobnut.compiler.ir.analysis import runs_to_end, sums
from cobnut.compiler.ir.nodes import FLOAT, Op, Value, constant
from cobnut.compiler.ir.operations import If, Loop
from cobnut.compiler.ir.primitives import ADD, DIV, MUL, NEG, SELECT, SUB


class Context(NamedTuple):
    """How a term enters the sum."""

    loops: tuple[Op, ...]  # the loop whose sum it is, then any nested ones around the term
    sign: int = 1
    factors: tuple[tuple[Value, int], ...] = ()  # each with its power, 1 or -1
    conditions: tuple[tuple[Value, bool], ...] = ()  # each with the truth that it must have


def float_sums(loop: Op) -> Iterator[tuple[int, Op]]:
    """The position of each sum among the loop's results, and the addition that ends its iteration."""
    body, found = loop.body, sums(loop)
    for position, param in enumerate(body.params):
        addition = body.yields[position].op
        if param.type == FLOAT and param in found and addition and runs_to_end(loop):
            yield position, addition


class Extractor:
    """Walks down through additions, simple factors and conditions, and offers each term to `take`.

    A term that is taken is replaced by zero. Only operations that nothing else uses are entered.
    """

    def __init__(
        self,
        uses: Counter[Value],
        is_simple: Callable[[Value], bool],
        take: Callable[[Value, Context], bool],
        nests: bool,
    ) -> None:
        self.uses, self.is_simple, self.take, self.nests = uses, is_simple, take, nests

    def from_sum(self, loop: Op, position: int, context: Context) -> bool:
        """Gives whether nothing is left of the sum."""
        addition = loop.body.yields[position].op
        assert addition is not None
        return self._empty(addition.operands, addition.operands[0] is loop.body.params[position], context)

    def _empty(self, holder: list[Value], slot: int, context: Context) -> bool:
        value = holder[slot]
        emptied = value.constant == 0 or self.take(value, context)
        if not emptied and value.op and self.uses[value] == 1 and context.loops[0].blocks[0].defines(value):
            emptied = self._enter(value, value.op, context)
        if emptied:
            holder[slot] = constant(0.0)
        return emptied

    def _enter(self, value: Value, op: Op, context: Context) -> bool:
        operands, negated = op.operands, context._replace(sign=-context.sign)
        ways: list[tuple[list[Value], int, Context]] = []
        if op.kind in (ADD, SUB):
            ways = [(operands, 0, context), (operands, 1, negated if op.kind is SUB else context)]
        elif op.kind is NEG:
            ways = [(operands, 0, negated)]
        elif op.kind in (MUL, DIV):
            for slot in (1, 0) if op.kind is MUL else (1,):
                if not ways and self.is_simple(operands[slot]):
                    factor = operands[slot], 1 if op.kind is MUL else -1
                    ways = [(operands, 1 - slot, context._replace(factors=(*context.factors, factor)))]
        elif (
            (op.kind is SELECT or isinstance(op, If))
            and self.is_simple(operands[0])
            and (self.nests or not op.blocks)
        ):
            sides = [(b.yields, op.results.index(value)) for b in op.blocks] or [(operands, 1), (operands, 2)]
            for (holder, slot), truth in zip(sides, (True, False), strict=True):
                ways.append(
                    (holder, slot, context._replace(conditions=(*context.conditions, (operands[0], truth))))
                )
        elif isinstance(op, Loop) and self.nests and operands[0].constant:
            position = op.results.index(value)
            if position in dict(float_sums(op)) and operands[position].constant == 0:
                return self.from_sum(op, position, context._replace(loops=(*context.loops, op)))
        return bool(ways) and all([self._empty(*way) for way in ways])  # noqa: C419 - every way must be tried
