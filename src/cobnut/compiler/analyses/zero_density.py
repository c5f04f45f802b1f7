"""Proofs that once a condition has gone one way, the function's result can only be -inf or NaN.

What is known is pushed forwards from the condition to the end of the function. A fact about a value
is the number that it equals, or a `Beyond`. None stands for no knowledge. A `Beyond` for a
vector speaks of one of its elements.

A huge stand-in for infinity stays huge only through terms whose range shows that they cannot cancel it.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from cobnut.compiler.analyses.ranges import Range, Ranges
from cobnut.compiler.ir.analysis import runs_to_end, sums
from cobnut.compiler.ir.nodes import Block, Op, Value
from cobnut.compiler.ir.operations import Check, If, Load, Loop, Store
from cobnut.compiler.ir.primitives import ADD, AND, DIV, MUL, OR, SELECT, SUB, Apply

_BUDGET = 1_000_000  # operations visited, over all proofs about one function
_SHRINKAGE = 1e-3  # of a stand-in, by factors and terms, after which it still counts


class Beyond(NamedTuple):
    """NaN, or an infinity of this sign. With a finite size: at least that far out, or not finite at all."""

    sign: float
    size: float


Fact = float | Beyond | None
Facts = dict[Value, Fact]


class _PathRejected(Exception):
    """The path being followed runs into a rejection."""


class Prover:
    """Numbers of size `huge` and more count as infinite, as in the idiom `return -1e300`."""

    def __init__(self, function: Block, huge: float, budget: int = _BUDGET) -> None:
        self.huge = huge
        self.budget = budget
        self._ranges = Ranges(function)
        self._inputs: dict[Op, set[Value]] = {}

    def beyond(self, fact: Fact) -> Beyond | None:
        if isinstance(fact, float):
            fact = Beyond(math.copysign(1, fact), abs(fact))
        return fact if isinstance(fact, Beyond) and fact.size >= self.huge * _SHRINKAGE else None

    def proves_zero(self, facts: Mapping[Value, Fact], block: Block, position: int) -> bool:
        """Whether the result is lost if the facts hold when `block` reaches that position."""
        try:
            return self.budget > 0 and self._ends_badly(dict(facts), block, position)
        except _PathRejected:
            return True

    def _ends_badly(self, facts: Facts, block: Block, position: int) -> bool:
        yields = self._run(block, facts, position, surely=True)
        while (owner := block.owner) is not None:
            facts = {value: fact for value, fact in facts.items() if not block.defines(value)}
            if isinstance(owner, Loop):
                yields = [
                    None,
                    *(yields[1:] if yields[0] is False else self._settle(block, yields[1:], facts)),
                ]
            _learn(facts, owner.results, yields)
            block = owner.block
            yields = self._run(block, facts, block.ops.index(owner) + 1, surely=True)
        result = self.beyond(yields[0])
        return result is not None and result.sign < 0

    def _run(self, block: Block, facts: Facts, start: int = 0, surely: bool = False) -> list[Fact]:
        """The facts about what the block yields. `surely` says that it does run."""
        self.budget -= len(block.ops) - start
        for op in block.ops[start:] if facts else ():
            if facts.keys().isdisjoint(self._inputs_of(op) if op.blocks else op.operands):
                continue
            given = [_fact(facts, operand) for operand in op.operands]
            if isinstance(op, Apply):
                _learn(facts, op.results, [self._primitive(op, given)])
            elif isinstance(op, Check) and surely and given[0] is False and op.failure.exception is None:
                raise _PathRejected
            elif isinstance(op, If):
                sides = op.blocks if given[0] is None else [op.blocks[not given[0]]] * 2
                ends = {side: self._run(side, facts) for side in dict.fromkeys(sides)}
                _learn(facts, op.results, [*map(self._join, ends[sides[0]], ends[sides[1]])])
            elif isinstance(op, Store) and surely and self.beyond(given[-1]) and self._is_final(op):
                facts[op.operands[0]] = self.beyond(given[-1])
            elif isinstance(op, Loop):
                carried = self._meeting_lost_element(op, facts) or given[1:]
                _learn(facts, op.results[1:], self._settle(op.body, carried, facts))
        return [_fact(facts, value) for value in block.yields]

    def _is_final(self, store: Op) -> bool:
        """Whether this writes an element of a vector that nothing will write again."""
        buffer, *index, _ = store.operands
        if buffer.block is None or len(index) != 1:
            return False
        writes = self._ranges.writers[buffer]
        later = writes[writes.index(store) + 1 :]
        loops = [
            block for block in store.block.ancestors() if block.repeats and block.depth > buffer.block.depth
        ]
        if loops:
            rivals = [op for op in writes if op in later or loops[0] in op.block.ancestors()]
            return rivals == [store] and [loop.params[0] for loop in loops] == index
        places = [
            writer.operands[1].constant if isinstance(writer, Store) else None for writer in (store, *later)
        ]
        return None not in places and places.count(places[0]) == 1

    def _meeting_lost_element(self, loop: Op, facts: Facts) -> list[Fact] | None:
        """If the loop reads all of a vector with a lost element: what it carries on from that iteration."""
        body = loop.body
        for op in body.ops if runs_to_end(loop) else ():
            is_read = isinstance(op, Load) and op.operands[0] in facts and op.operands[1:] == body.params[:1]
            if is_read and op.operands[0].shape[0] == (loop.operands[0].constant or -1):
                return self._run(body, facts | {op.result: facts[op.operands[0]]})[1:]
        return None

    def _inputs_of(self, op: Op) -> set[Value]:
        if op not in self._inputs:
            inputs = set(op.operands)
            for block in op.blocks:  # from those of the inner ones, since early returns nest deeply
                inner = (self._inputs_of(each) if each.blocks else each.operands for each in block.ops)
                own = (*block.params, *(result for each in block.ops for result in each.results))
                inputs |= set(block.yields).union(*inner).difference(own)
            self._inputs[op] = inputs
        return self._inputs[op]

    def _settle(self, body: Block, carried: list[Fact], facts: Facts) -> list[Fact]:
        """What stays true of the carried values through any number of further iterations."""
        assert body.owner is not None
        summed: dict[int, Fact] = {}
        for k, param in enumerate(body.params[1:]):
            lost = self.beyond(carried[k])
            if lost and lost.size < math.inf and param in sums(body.owner):
                summed[k] = self.beyond(_plus(lost, self._ranges.of_partial_sums(body.owner, param)))
        while any(fact is not None for fact in carried):
            inside = dict(facts)
            _learn(inside, body.params[1:], carried)
            before, carried = carried, [*map(self._join, carried, self._run(body, inside)[1:])]
            for k, (old, new) in enumerate(zip(before, carried, strict=True)):
                shrinks = isinstance(old, Beyond) and isinstance(new, Beyond) and new.size < old.size
                carried[k] = summed.get(k, None if shrinks else new)
            if repr(before) == repr(carried):  # unlike ==, this finds NaN equal to NaN
                break
        return carried

    def _join(self, a: Fact, b: Fact) -> Fact:
        """What is known of a value that is one of two."""
        if repr(a) == repr(b):
            return a
        if a != a or b != b:
            return self.beyond(b if a != a else a)
        first, second = self.beyond(a), self.beyond(b)
        if first and second and first.sign == second.sign:
            return Beyond(first.sign, min(first.size, second.size))
        return None

    def _primitive(self, op: Apply, given: list[Fact]) -> Fact:
        if op.kind is SELECT:
            return self._join(*given[1:]) if given[0] is None else given[1 if given[0] else 2]
        if len(numbers := [fact for fact in given if isinstance(fact, (int, float))]) == len(given):
            return op.kind.evaluated(op.operands, numbers)
        if op.kind in (AND, OR):
            deciding = op.kind is OR
            return deciding if any(fact is deciding for fact in given) else None
        if op.kind in (ADD, SUB):
            return self.beyond(self._sum(op, given))
        rule = _RULES.get(op.kind.name)
        result = rule and rule(*(f if op.kind in (MUL, DIV) else self.beyond(f) or f for f in given))
        return self.beyond(result) if isinstance(result, Beyond) else result

    def _sum(self, op: Op, given: list[Fact]) -> Beyond | None:
        signs = 1.0, 1.0 if op.kind is ADD else -1.0
        terms = [_scaled(self.beyond(fact), sign) for fact, sign in zip(given, signs, strict=True)]
        k = max((0, 1), key=lambda k: (terms[k] or _NOTHING).size)
        lost, other = terms[k], terms[1 - k]
        if lost is None or lost.size == math.inf or (other and other.sign == lost.sign):
            return lost
        fact = given[1 - k]
        ends = (fact, fact) if isinstance(fact, float) else self._ranges.of(op.operands[1 - k])
        return _plus(lost, ends if signs[1 - k] > 0 else (-ends[1], -ends[0]))


def _fact(facts: Facts, value: Value) -> Fact:
    return facts.get(value) if value.constant is None else value.constant


def _learn(facts: Facts, values: Sequence[Value], known: Sequence[Fact]) -> None:
    facts.update((value, fact) for value, fact in zip(values, known, strict=True) if fact is not None)


def _scaled(a: Fact, factor: Fact) -> Beyond | None:
    if not isinstance(a, Beyond) or not isinstance(factor, float):
        return None
    return Beyond(a.sign * math.copysign(1, factor), a.size * (abs(factor) if a.size < math.inf else 1))


def _plus(a: Beyond, term: Range) -> Beyond:
    return Beyond(a.sign, a.size + min(0.0, *(a.sign * end for end in term)))


_BOTTOM, _TOP, _NOTHING = Beyond(-1.0, math.inf), Beyond(1.0, math.inf), Beyond(1.0, 0.0)

# For operands of which at least one is not an exact number.
_RULES: dict[str, Callable[..., Fact]] = {
    "neg": lambda a: _scaled(a, -1.0),
    "abs": lambda a: a and Beyond(1.0, a.size),
    "mul": lambda a, b: _scaled(a, b) or _scaled(b, a),
    "div": lambda a, b: _scaled(a, 1 / b) if isinstance(b, float) and b else None,
    "lt": lambda a, b: False if a == _TOP or b == _BOTTOM else None,
}
