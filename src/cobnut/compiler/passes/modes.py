"""A function whose comparisons and roundings take their outcomes from a vector, its mode.

In one mode the function is smooth, also past the point where an outcome should have changed. Each
decision has a slot in the mode, and a margin, which turns negative at that point. The front end marks
the decisions by passing an operand through `watched`.
"""

import functools
import math
from collections.abc import Callable, Collection, Sequence

import numpy as np

from cobnut.compiler.ir import traits
from cobnut.compiler.ir.analysis import used_in
from cobnut.compiler.ir.builder import Builder
from cobnut.compiler.ir.emit import apply, for_each, require, select
from cobnut.compiler.ir.nodes import FLOAT, INT, Block, BufferType, Op, Value, constant
from cobnut.compiler.ir.operations import Check, If, Load, Loop, Size
from cobnut.compiler.ir.primitives import (
    ABS,
    ATAN2,
    CEIL,
    COPYSIGN,
    EQ,
    FLOOR,
    FMOD,
    LT,
    MAXIMUM,
    NE,
    RINT,
    TO_INT,
    TRUNC,
    WATCHED,
    Apply,
    Primitive,
)
from cobnut.compiler.passes.dead_code import remove_dead_code
from cobnut.compiler.passes.pipeline import optimise
from cobnut.compiler.passes.rewriter import Rewriter, copy_param

FREE = -(1 << 53)  # in a mode: this decision is made afresh
_MOST_SLOTS = 1 << 17  # for a loop of known length
_POOL = 1024
_POOL_IS_EMPTY = (
    f"In a function given to a solver, a loop of unknown length made more than {_POOL} comparisons. "
    "Loop over a `range` of fixed length."
)
_HUGE = 1e150

# How far below and above a whole number the values lie that round to it.
_REACHES: dict[Primitive, Callable[[Value], tuple[Value | float, Value | float]]] = {
    FLOOR: lambda whole: (0.0, 1.0),
    CEIL: lambda whole: (1.0, 0.0),
    RINT: lambda whole: (0.5, 0.5),
    TRUNC: lambda whole: (select(whole > 0, 0.0, 1.0), select(whole < 0, 0.0, 1.0)),
}


def is_marked(op: Op) -> bool:
    return op.has(traits.DECIDES) and any(operand.made_by(WATCHED) for operand in op.operands)


class Slots:
    """Each turn of a loop has slots of its own, and so has each side of a branch.

    A loop of unknown length has a pool of them instead, which its decisions take in turn.
    """

    def __init__(self, function: Block, decisions: Collection[Op]) -> None:
        self.function, self.decisions = function, decisions
        self.offsets: dict[Op, int] = {}  # from the start of the innermost loop's turn
        self.widths: dict[Op, int] = {}  # the slots in each turn of a loop
        self.pools: set[Op] = set()
        self.count = self._place(function, 0)

    def _place(self, block: Block, offset: int) -> int:
        for op in block.ops:
            self.offsets[op] = offset
            if op in self.decisions:
                offset += 1
            elif isinstance(op, If):
                offset = self._place(op.blocks[1], self._place(op.blocks[0], offset))
            elif isinstance(op, Loop) and (width := self._place(op.blocks[0], 0)):
                self.widths[op], needed = width, width * max(op.operands[0].high, 0)
                if needed > _MOST_SLOTS:
                    self.pools.add(op)
                offset += _POOL if op in self.pools else needed
        return offset

    def path(self, op: Op) -> tuple[list[Op], Op]:
        """The loops with slots for each turn around a decision; and its outermost pool, or else itself."""
        loops = [block.owner for block in op.block.ancestors() if block.owner and block.owner in self.widths]
        last = max((k for k, loop in enumerate(loops) if loop in self.pools), default=-1)
        return loops[last + 1 :], loops[last] if last >= 0 else op

    def of(self, decisions: Collection[Op]) -> np.ndarray:
        """For each slot, whether it may belong to one of these."""
        mask = np.zeros(self.count, dtype=bool)
        for op in decisions:
            loops, holder = self.path(op)
            slots = self.offsets[holder] + np.arange(1 if holder is op else _POOL)
            for loop in loops:
                turns = np.arange(loop.operands[0].high)
                slots = np.add.outer(slots, self.offsets[loop] + self.widths[loop] * turns)
            mask[slots] = True
        return mask

    def locked(self, result: str) -> Block:
        """`f(mode, flipped, *arguments)`, which gives its "value", its "margins" or its "outcomes".

        The decision in the slot `flipped` takes the outcome that lies beyond its margin.
        """
        with Builder() as builder:
            root = builder.root
            mode, flipped = root.add_param(BufferType(INT, (self.count,))), root.add_param(INT)
            mode.read_only = True
            locking = _Locking(self, mode, flipped if result == "outcomes" else constant(-1))
            (value,) = locking.inline(self.function, [copy_param(root, p) for p in self.function.params])
            root.yields = [{"value": value, "margins": locking.margins, "outcomes": locking.outcomes}[result]]
        return optimise(root if result == "value" else _without_idle_checks(root))


class WithoutChecks(Rewriter):
    def on_check(self, op: Check) -> Sequence[Value]:
        return ()


def _without_idle_checks(function: Block) -> Block:
    """Keeps the checks that may guard a needed load. The others would keep whole solves alive."""
    copier = WithoutChecks()
    needed = {*used_in(remove_dead_code(copier.run(function)))}

    def is_at_hand(value: Value) -> bool:
        if value.op is None or copier[value] in needed:
            return value.given is not None or copier[value] in needed or value.block is function
        return isinstance(value.op, (Apply, Size)) and all(map(at_hand, value.op.operands))

    at_hand = functools.cache(is_at_hand)
    for block in [function, *(block for op in function.walk() for block in op.blocks)]:
        in_use = any(isinstance(op, Load) and copier[op.result] in needed for op in block.walk())
        block.ops = [
            op
            for op in block.ops
            if not isinstance(op, Check) or (in_use and (op.failure.exception or at_hand(op.operands[0])))
        ]
    return function


class _Locking(Rewriter):
    def __init__(self, slots: Slots, mode: Value, flipped: Value) -> None:
        super().__init__()
        self.slots, self.mode, self.flipped = slots, mode, flipped
        self.taken: dict[Op, Value] = {}  # how many slots of each pool
        self.margins = self.builder.alloc(FLOAT, [slots.count])
        self.outcomes = self.builder.alloc(INT, [slots.count], zeroed=False)
        for_each([slots.count], lambda index: self.builder.store(self.outcomes, index, FREE))

    def on_watched(self, op: Op) -> Sequence[Value]:
        return self.all(op.operands)

    def on_primitive(self, op: Apply) -> Sequence[Value]:
        if op not in self.slots.decisions:
            return super().on_primitive(op)
        return [self._decide(op, self._slot(op), *self.all(op.operands))]

    def on_loop(self, op: Loop) -> Sequence[Value]:
        if op in self.slots.pools and self.slots.path(op)[1] is op:
            self.taken[op] = self.builder.alloc(INT, [1])
        return super().on_loop(op)

    def clobbers(self, old: Block) -> set[Value] | None:
        written = super().clobbers(old)
        return None if written is None else written | {*self.taken.values()}

    def _slot(self, op: Op) -> Value:
        loops, holder = self.slots.path(op)
        slot = constant(self.slots.offsets[holder])
        if holder is not op:
            taken = self.builder.load(self.taken[holder], [0])
            require(taken < _POOL, ValueError, _POOL_IS_EMPTY)
            self.builder.store(self.taken[holder], [0], taken + 1)
            slot += apply("minimum", taken, _POOL - 1)
        for loop in loops:
            slot += self.slots.offsets[loop] + self.slots.widths[loop] * self[loop.blocks[0].params[0]]
        return slot

    def _decide(self, op: Apply, slot: Value, *operands: Value) -> Value:
        kind, a, b = op.kind, operands[0], operands[-1]
        if op.has(traits.COMPARES):
            return self._compare(kind, slot, a, b)
        if op.has(traits.EXTREME):
            takes_b = self._compare(LT, slot, *((a, b) if kind is MAXIMUM else (b, a)))
            return select(takes_b | apply(NE, b, b), b, a)
        if kind is ABS:
            return select(self._compare(LT, slot, a, constant(0.0)), -a, a)
        if kind is COPYSIGN:
            return select(self._compare(LT, slot, b, constant(0.0)), -abs(a), abs(a))
        if kind is ATAN2:  # it goes on past its cut
            angle, is_below = apply(kind, a, b), self._compare(LT, slot, a, constant(0.0))
            is_past = (b < 0) & apply("xor", is_below, a < 0)
            return select(is_past, angle - apply(COPYSIGN, 2 * math.pi, angle), angle)
        if kind in _REACHES:
            return self._round(kind, slot, a)
        if kind is TO_INT:
            return apply(TO_INT, self._round(TRUNC, slot, a))
        if kind is FMOD:
            return a - b * self._round(TRUNC, slot, a / b)
        whole = self._round(FLOOR, slot, a / b, a // b)
        return whole if op.has(traits.ROUNDS) else select(apply(EQ, whole, 0.0), a, a - b * whole)

    def _compare(self, kind: Primitive, slot: Value, a: Value, b: Value) -> Value:
        kept = self.builder.load(self.mode, [slot])
        holds = select(apply("eq", kept, FREE), apply(kind, a, b), kept > 0)
        if kind in (EQ, NE):  # equality lasts for no time, so only leaving it counts
            margin = select(holds if kind is EQ else ~holds, -abs(a - b), 0.0)
        else:
            margin = select(holds, b - a, a - b)
        holds = select(apply("eq", slot, self.flipped), ~holds, holds)
        self._record(slot, margin, apply("to_int", holds))
        return holds

    def _round(self, kind: Primitive, slot: Value, x: Value, actual: Value | None = None) -> Value:
        kept = self.builder.load(self.mode, [slot])
        whole = select(apply("eq", kept, FREE), actual or apply(kind, x), apply("to_float", kept))
        below, above = _REACHES[kind](whole)
        from_below, to_above = x - (whole - below), whole + above - x
        beyond = select(from_below < to_above, whole - 1, whole + 1)
        whole = select(apply("eq", slot, self.flipped), beyond, whole)
        outcome = select(abs(whole) < 2.0**52, apply("to_int", whole), FREE)
        self._record(slot, apply("minimum", from_below, to_above), outcome)
        return whole

    def _record(self, slot: Value, margin: Value, outcome: Value) -> None:
        bounded = select(margin > 0, _HUGE, select(margin < 0, -_HUGE, 0.0))
        self.builder.store(self.margins, [slot], select(abs(margin) < _HUGE, margin, bounded))
        self.builder.store(self.outcomes, [slot], outcome)
