"""Where the last digit of a value decides a result, so that it must be rounded as Python rounds it.

That is so ahead of a rounding, and at a tie: `s * x[i] - s * x[j]` is exactly zero for equal data at
every `s`, and a comparison or a square root of it would show anything else.
"""

import math
from collections.abc import Iterable
from functools import cached_property

from cobnut.compiler.ir import traits
from cobnut.compiler.ir.analysis import reachable
from cobnut.compiler.ir.nodes import FLOAT, Block, Op, Value
from cobnut.compiler.ir.operations import Build, If, Load, Loop, Store
from cobnut.compiler.ir.primitives import DIV, EXP, STOP_GRADIENT, SUB, Apply

_DEEPEST, _WIDEST = 8, 40  # levels of two formulas that are compared, and values on each


class Ties:
    def __init__(self, function: Block) -> None:
        self._copies: dict[Value, list[Value]] = {}  # the values that one may simply be
        rounded: list[Value] = []
        singular: list[Value] = []
        self._exponents: list[Value] = []  # `exp(u - max(u))` overflows unless huge terms cancel exactly
        self._edged: list[Value] = []
        self._comparisons: list[Op] = []
        for op in function.walk():
            self._note_copies(op)
            if op.has(traits.ROUNDS) or op.has(traits.REMAINDER):
                rounded += op.operands
            elif isinstance(op, Apply) and op.kind.singular is not None:
                singular.append(op.operands[op.kind.singular])
            elif op.kind is EXP:
                self._exponents += op.operands
            elif op.has(traits.EDGED):
                self._edged += op.operands
            elif op.has(traits.COMPARES) and _may_tie(*op.operands):
                self._comparisons.append(op)
        self.rounded = self._feeding(rounded)
        self._edged += [operand for op in self._comparisons for operand in op.operands]
        self._differences = self._differences_in([*singular, *self._edged])

    @cached_property
    def decisive(self) -> set[Value]:
        """The values that may be tied with something, be it a constant as in `x / radius < 1`."""
        subtracted = [operand for op in self._differences for operand in op.operands]
        quotients = {op.result for op in self.twins if op.kind is DIV}
        return self.rounded | quotients | self._feeding([*self._edged, *subtracted])

    @cached_property
    def twins(self) -> dict[Op, set[Op]]:
        """Operations that stand at the same place in formulas which may be tied, each with all its like."""
        found: dict[Op, set[Op]] = {}
        for op in (*self._comparisons, *self._differences, *self._differences_in(self._exponents)):
            left, right = {op.operands[0]}, {op.operands[1]}
            for _ in range(_DEEPEST):
                sides = self._makers(left - right), self._makers(right - left)
                kinds = {maker.kind for maker in sides[0]} & {maker.kind for maker in sides[1]}
                if not kinds or sides[0] == sides[1]:  # two elements of one array are rounded alike
                    break
                for kind in kinds:
                    _join(found, [maker for side in sides for maker in side if maker.kind is kind])
                left, right = (
                    {operand for maker in side if maker.kind in kinds for operand in maker.operands}
                    for side in sides
                )
        return found

    def _note_copies(self, op: Op) -> None:
        if op.has(traits.CHOOSES) or op.kind is STOP_GRADIENT or isinstance(op, Load):
            self._copies[op.result] = op.operands
        elif isinstance(op, Store):
            self._copies.setdefault(op.operands[0], []).append(op.operands[-1])
        elif isinstance(op, (If, Build)):
            for k, result in enumerate(op.results):
                self._copies.setdefault(result, []).extend(block.yields[k] for block in op.blocks)
        elif isinstance(op, Loop):  # a largest term has a last digit to keep; a sum or a recurrence has none
            for result, last in zip(op.results[1:], op.body.yields[1:], strict=True):
                if last.op and (last.op.has(traits.CHOOSES) or last.op.kind is STOP_GRADIENT):
                    self._copies[result] = [last]

    def _sources(self, value: Value, through: traits.Trait) -> list[Value]:
        return value.op.operands if value.op and value.op.has(through) else self._copies.get(value, [])

    def _feeding(self, ends: Iterable[Value]) -> set[Value]:
        found = reachable(
            ends, lambda v: self._sources(v, traits.EXACTLY_ROUNDED) if v.element == FLOAT else ()
        )
        return {value for value in found if value.element == FLOAT}

    def _differences_in(self, ends: list[Value]) -> list[Op]:
        return [value.op for value in self._feeding(ends) if value.op and value.op.kind is SUB]

    def _makers(self, values: set[Value]) -> set[Op]:
        """Of their terms, so that `x * x + y * y` and `2 * x * y` count as alike."""
        nearest = sorted(values, key=lambda value: -value.serial)[:_WIDEST]
        for value in nearest:  # it grows on the way
            nearest += (
                self._sources(value, traits.SUMS)[: _WIDEST - len(nearest)] if value.element == FLOAT else ()
            )
        makers = (value.op for value in nearest if value.type == FLOAT and value not in self._copies)
        return {op for op in makers if isinstance(op, Apply) and not op.has(traits.SUMS)}


def _join(sets: dict[Op, set[Op]], members: list[Op]) -> None:
    largest = max((sets.setdefault(op, {op}) for op in members), key=len)
    for op in members:
        if (other := sets[op]) is not largest:
            largest |= other
            sets.update(dict.fromkeys(other, largest))


def _may_tie(a: Value, b: Value) -> bool:
    """Not so in a test for NaN or infinity."""
    return a.type == FLOAT and a is not b and not any(math.isinf(v.constant or 0) for v in (a, b))
