"""Facts about existing IR that several passes need."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from typing import TypeVar

from cobnut.compiler.ir import traits
from cobnut.compiler.ir.nodes import AnOp, Block, Op, Value
from cobnut.compiler.ir.operations import Access, AddAt, Grow, If, Store
from cobnut.compiler.ir.primitives import ADD, NE, Apply, Primitive

T = TypeVar("T")
_UNKNOWN_TRIPS = 32


def read_by(op: Op) -> list[Value]:
    return [] if isinstance(op, (Store, AddAt, Grow)) else [v for v in op.operands if v.is_buffer]


def writes(block: Block) -> set[Value]:
    return {buffer for op in block.walk() for buffer in op.written}


def used_in(block: Block) -> Iterator[Value]:
    """Every use of a value in the block, nested blocks included."""
    for op in block.ops:
        yield from used_by(op) if op.blocks else op.operands
    yield from block.yields


def used_by(op: Op) -> Iterator[Value]:
    yield from op.operands
    for inner in op.blocks:
        yield from used_in(inner)


def reachable(starts: Iterable[T], following: Callable[[T], Iterable[T]]) -> set[T]:
    """The starts, and all that follows from them in any number of steps."""
    found, pending = set(), list(starts)
    while pending:
        if (item := pending.pop()) not in found:
            found.add(item)
            pending += following(item)
    return found


def steps_to(value: Value, within: Container[Value] | None = None) -> set[Op]:
    """The operations that go into a value, or those of them that make the values `within`."""

    def makers(values: Iterable[Value]) -> list[Op]:
        return [v.op for v in values if v.op and (within is None or v in within)]

    return reachable(makers([value]), lambda op: makers(op.operands))


def by_value(ops: Iterable[AnOp], values_of: Callable[[AnOp], Iterable[Value]]) -> dict[Value, list[AnOp]]:
    """For each value, the operations for which `values_of` gives it."""
    found: dict[Value, list[AnOp]] = {}
    for op in ops:
        for value in values_of(op):
            found.setdefault(value, []).append(op)
    return found


def users(function: Block) -> dict[Value, list[Op]]:
    """For each value, the operations that take it, or whose blocks yield it."""
    return by_value(function.walk(), lambda op: (*op.operands, *op.yielded))


def writers(ops: Iterable[Op]) -> dict[Value, list[Op]]:
    return by_value(ops, lambda op: op.written)


def is_in_bounds(access: Access) -> bool:
    """Whether it may run ahead of any check of its index."""
    buffer, index = access.operands[0], access.index
    return all(0 <= i.low <= i.high < (size or 0) for i, size in zip(index, buffer.shape, strict=True))


def captures(block: Block) -> list[Value]:
    """The values from outside, scalar constants apart, that the block uses."""
    used = dict.fromkeys(used_in(block))
    return [v for v in used if v.constant is None and not block.defines(v)]


def runs_to_end(loop: Op) -> bool:
    return loop.body.yields[0].constant is True


def reductions(loop: Op) -> dict[Value, tuple[Primitive, Value]]:
    """The carried parameters used only as `param = reducer(param, term)`, with reducer and term."""
    body = loop.body
    uses = Counter(used_in(body))
    found = {}
    for param, result in zip(body.params[1:], body.yields[1:], strict=True):
        op = result.op
        if (
            isinstance(op, Apply)
            and op.has(traits.REDUCES)
            and param in op.operands
            and uses[param] == uses[result] == 1
        ):
            found[param] = op.kind, op.operands[op.operands[0] is param]
    return found


def sums(loop: Op) -> dict[Value, Value]:
    """The carried parameters that are only added to, each with its term."""
    return {param: term for param, (reducer, term) in reductions(loop).items() if reducer is ADD}


def expected_trips(trips: Value) -> int:
    return max(trips.high, 0) if trips.high < 1 << 40 else _UNKNOWN_TRIPS


def work(block: Block) -> int:
    """A rough count of the cycles that one run of the block takes."""
    return sum(map(op_work, block.ops))


def op_work(op: Op) -> int:
    if not op.blocks:
        return op.kind.cost
    repeats = 1
    for trips in op.body.trips.values():
        repeats *= expected_trips(trips)
    return repeats * max(work(block) for block in op.blocks if not is_rare(block))


def is_rare(block: Block) -> bool:
    """Whether it runs only where some number is NaN, so that its speed hardly matters."""
    branch = block.owner
    if not isinstance(branch, If) or block is not branch.blocks[0]:
        return False
    compared = branch.operands[0].made_by(NE)
    return bool(compared and compared[0] is compared[1])


class Timeline:
    """Program order, for asking whether a buffer can change between two operations."""

    def __init__(self, block: Block) -> None:
        self.start: dict[Op, int] = {}
        self.end: dict[Op, int] = {}
        self._number(block)
        self.writers = writers(self.start)

    def _number(self, block: Block) -> None:
        for op in block.ops:
            self.start[op] = len(self.start)
            for inner in op.blocks:
                self._number(inner)
            self.end[op] = len(self.start)

    def span(self, op: Op, scope: Block | None) -> Op:
        """The outermost loop around the operation that lies within `scope`, or else the operation."""
        for block in op.block.ancestors():
            if block is scope or block.owner not in self.start:
                break
            if block.repeats:
                op = block.owner
        return op

    def is_settled(self, buffer: Value, reader: Op) -> bool:
        """Whether the buffer holds its final contents by the time the reader runs."""
        moment = self.start[self.span(reader, buffer.block)]
        return all(self.start[writer] < moment for writer in self.writers.get(buffer, ()))

    def changes_between(self, buffer: Value, first: Op, last: Op) -> bool:
        """Whether the buffer may be written after `first` and before some run of `last`."""
        until = self.end[self.span(last, first.block)]
        return any(self.start[first] < self.start[writer] < until for writer in self.writers.get(buffer, ()))
