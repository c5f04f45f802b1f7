"""The one way to make IR.

As it goes, the builder folds constants, applies the local rules, reuses equal expressions and
places each pure one outside the loops that it does not depend on.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from cobnut.compiler.errors import Location
from cobnut.compiler.ir import integers, traits
from cobnut.compiler.ir.nodes import (
    BOOL,
    FLOAT,
    INT,
    MAX_SIZE,
    Block,
    BufferType,
    Failure,
    Op,
    Value,
    ValueLike,
    active,
    as_value,
    common_type,
    constant,
    either_type,
    identity,
)
from cobnut.compiler.ir.operations import (
    AddAt,
    Alloc,
    Build,
    Call,
    Check,
    Foreign,
    If,
    Load,
    Loop,
    Size,
    Store,
    Symbol,
)
from cobnut.compiler.ir.primitives import (
    ADD,
    BITS,
    CHOICE,
    COMPARE,
    CONVERSIONS,
    MUL,
    NEG,
    PRIMITIVES,
    REAL,
    SUB,
    Apply,
    Primitive,
)
from cobnut.compiler.ir.rules import RULES


def current() -> Builder:
    return active.builder


class Builder:
    """Builds one function, whose body is `root`. Entering it makes it the active builder."""

    def __init__(self, root: Block | None = None) -> None:
        self.root = root or Block(None)
        self.open = [self.root]
        self.ceiling = 0  # the depth above which blocks are finished
        self.location: Location | None = None
        self._known: dict[Hashable, tuple[Value, Block]] = {}
        self._versions: dict[Value, int] = {}

    def __enter__(self) -> Self:
        self._outer = getattr(active, "builder", self)
        active.builder = self
        return self

    def __exit__(self, *exception: object) -> None:
        if self._outer is self:
            del active.builder
        else:
            active.builder = self._outer

    @property
    def block(self) -> Block:
        return self.open[-1]

    def is_open(self, block: Block | None) -> bool:
        return block is None or (block.depth < len(self.open) and self.open[block.depth] is block)

    def emit(self, op: Op) -> Op:
        return self.open[-1].append(op, self.location)

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        """Emit at the end of `block`: a child of the current block, or one that is already open."""
        before = self.open
        self.open = [*before[: block.depth], block]
        try:
            yield block
        finally:
            self.open = before

    def home(self, operands: Sequence[Value], floor: int = 0) -> Block:
        """Just outside the outermost loop that none of the operands depends on."""
        for operand in operands:
            if operand.block is not None and operand.block.depth > floor:
                floor = operand.block.depth
        for depth in range(max(floor, self.ceiling) + 1, len(self.open)):
            if self.open[depth].repeats:
                return self.open[depth - 1]
        return self.open[-1]

    # Scalars

    def convert(self, operand: ValueLike, type: str) -> Value:
        value = as_value(operand)
        if value.type == type:
            return value
        if type == BOOL:
            return self.apply("ne", value, 0)
        return self.apply("to_float" if type == FLOAT else "to_int", value)

    def apply(self, primitive: Primitive | str, *arguments: ValueLike) -> Value:
        """A primitive on values or Python numbers, converted as its typing asks."""
        kind = PRIMITIVES[primitive] if isinstance(primitive, str) else primitive
        operands, type = self._typed(kind.typing, [as_value(a) for a in arguments])
        if len(known := [o.constant for o in operands if o.constant is not None]) == len(operands):
            return constant(kind.evaluated(operands, known), type)
        if traits.COMMUTES in kind.traits and _order(operands[0]) < _order(operands[1]):
            operands.reverse()
        if (
            type == INT
            and traits.AFFINE in kind.traits
            and (kind is not MUL or operands[1].constant is not None)
        ):
            return self.from_affine(_affine_result(kind, operands))
        for rule in RULES.get(kind.name, ()):
            if (replacement := rule(*operands)) is not None:
                return self.convert(replacement, type)
        return self.pure(kind, operands, type)

    def _typed(self, typing: str, operands: list[Value]) -> tuple[list[Value], str]:
        if typing in CONVERSIONS:
            return operands, typing
        fixed = [self.convert(operands.pop(0), BOOL)] if typing == CHOICE else []
        type = FLOAT if typing == REAL else common_type(*[operand.element for operand in operands])
        if type == BOOL and typing not in (BITS, CHOICE):
            type = INT
        converted = [operand if operand.type == type else self.convert(operand, type) for operand in operands]
        return fixed + converted, BOOL if typing == COMPARE else type

    def pure(self, kind: Primitive, operands: Sequence[Value], type: str, by_lane: bool = False) -> Value:
        """A primitive just as it is given, with no rule applied."""
        key = (kind, by_lane, *map(identity, operands))
        if (result := self.recall(key)) is None:
            result = self._place(Apply(kind, operands, by_lane), type, key, self.home(operands))
            if type == INT:
                result.low, result.high = integers.bounds(kind.name, operands)
        return result

    def _place(self, op: Op, type: str, key: Hashable, home: Block) -> Value:
        result = home.append(op, self.location).add_result(type)
        self._known[key] = result, home
        return result

    def recall(self, key: Hashable) -> Value | None:
        known = self._known.get(key)
        return known[0] if known is not None and self.is_open(known[1]) else None

    def remember(self, key: Hashable, value: Value) -> None:
        self._known[key] = value, self.block

    def from_affine(self, form: integers.Affine) -> Value:
        """Sum the terms outermost first, so that equal forms are one value and invariant parts hoist."""
        total = constant(form[1], INT)
        for atom in sorted(form[0], key=_order):
            term, coefficient = atom, constant(form[0][atom], INT)
            if coefficient.constant != 1:
                term = self.pure(MUL, [atom, coefficient], INT)
                term.affine = {atom: coefficient.low}, 0
            if total.constant != 0:
                partial = integers.combine(integers.affine(total), integers.affine(term), 1)
                term = self.pure(ADD, [term, total], INT)
                term.affine = partial
            total = term
        return total

    def symbol(self, name: str) -> Value:
        return self.recall((Symbol, name)) or self._place(Symbol(name), INT, (Symbol, name), self.home([]))

    # Buffers

    def alloc(
        self, element: str, shape: Sequence[ValueLike], zeroed: bool = True, growable: bool = False
    ) -> Value:
        sizes = [as_value(size) for size in shape]
        return self.emit(Alloc(sizes, zeroed)).add_result(_buffer_type(element, sizes, growable))

    def size(self, buffer: Value, axis: int) -> Value:
        if (known := buffer.shape[axis]) is not None:
            return constant(known)
        if buffer.is_growable and axis == 0:
            size = self.emit(Size(buffer, axis)).add_result(INT)
        elif isinstance(buffer.op, (Alloc, Build)):
            return buffer.op.operands[axis]
        elif isinstance(buffer.op, Foreign):
            return buffer.op.operands[1]
        else:
            key = Size, buffer, axis
            size = self.recall(key) or self._place(Size(buffer, axis), INT, key, self.home([buffer]))
        size.low, size.high = 0, MAX_SIZE
        return size

    def shape(self, buffer: Value) -> list[Value]:
        return [self.size(buffer, axis) for axis in range(len(buffer.shape))]

    def is_in_bounds(self, index: Sequence[Value], shape: Sequence[Value]) -> bool:
        return all(i.low >= 0 and integers.surely_at_most(i, n, 1) for i, n in zip(index, shape, strict=True))

    def stable_depth(self, buffer: Value) -> int:
        """The depth of the innermost open loop that may write the buffer, or 0."""
        if not buffer.read_only:
            for block in reversed(self.open):
                if block.repeats and (block.clobbers is None or buffer in block.clobbers):
                    return block.depth
        return 0

    def _cell(self, buffer: Value, index: Sequence[Value]) -> Hashable:
        return buffer, self.version(buffer), self.open[self.stable_depth(buffer)], *map(identity, index)

    def load(self, buffer: Value, index: Sequence[ValueLike]) -> Value:
        at = [as_value(i) for i in index]
        key = self._cell(buffer, at)
        if (known := self.recall(key)) is not None:
            return known
        # A load that relies on an earlier check must stay behind it.
        movable = not buffer.is_growable and self.is_in_bounds(at, self.shape(buffer))
        if movable and buffer.data is not None and all(i.constant is not None for i in at):
            return constant(buffer.data[tuple(i.integer for i in at)], buffer.element)
        home = self.home([buffer, *at], self.stable_depth(buffer)) if movable else self.block
        result = self._place(Load([buffer, *at]), buffer.element, key, home)
        result.low, result.high = buffer.low, buffer.high
        return result

    def version(self, buffer: Value) -> int:
        """A number that changes with each write to the buffer that is emitted."""
        return self._versions.get(buffer, 0)

    def touch(self, buffer: Value) -> None:
        """Forget what was loaded from a buffer that has just been written."""
        self._versions[buffer] = self.version(buffer) + 1

    def store(self, buffer: Value, index: Sequence[ValueLike], value: ValueLike) -> None:
        at, stored = [as_value(i) for i in index], self.convert(value, buffer.element)
        self.emit(Store([buffer, *at, stored]))
        self.touch(buffer)
        self.remember(self._cell(buffer, at), stored)

    def add_at(self, buffer: Value, index: Sequence[ValueLike], value: ValueLike) -> None:
        added = self.convert(value, buffer.element)
        if added.constant != 0:
            self.emit(AddAt([buffer, *map(as_value, index), added]))
            self.touch(buffer)

    def check(self, condition: ValueLike, failure: Failure, *values: ValueLike) -> None:
        holds = as_value(condition)
        if holds.constant is not True and self.recall(("check", holds)) is None:
            self.emit(Check([holds, *map(as_value, values)], failure))
            self.remember(("check", holds), holds)

    def call(
        self,
        address: ValueLike,
        arguments: Sequence[ValueLike],
        touched: Sequence[Value],
        kernel: object = None,
    ) -> Value:
        op = self.emit(Call([as_value(address), *map(as_value, arguments), *touched], kernel))
        for buffer in touched:
            self.touch(buffer)
        return op.add_result(INT)

    # Control flow

    def indexed_block(self, sizes: Sequence[Value]) -> Block:
        """The body of a loop or a build, with one index parameter for each size."""
        block = Block(self.block, repeats=True)
        for size in sizes:
            index = block.add_param(INT)
            index.low, index.high = 0, max(size.high - 1, 0)
            block.trips[index] = size
        return block

    def loop(self, body: Block, initial: Sequence[Value], is_shared: bool = False) -> list[Value]:
        """Close a loop over `body`. Gives the number of iterations, then the carried values."""
        trips = body.trips[body.params[0]]
        op = self.emit(Loop([trips, *initial], body, is_shared))
        count, *carried = [op.add_result(param.type) for param in body.params]
        count.low, count.high = 0, max(trips.high, 0)
        return [self.apply("maximum", trips, 0) if body.yields[0].constant else count, *carried]

    def build(self, body: Block) -> Value:
        sizes = list(body.trips.values())
        op = self.emit(Build(sizes, [body]))
        return op.add_result(_buffer_type(body.yields[0].element, sizes, False))

    def branch(self, condition: Value, then: Block, otherwise: Block) -> list[Value]:
        """Close an `if`, whose blocks yield values of matching types."""
        op = self.emit(If(condition, [then, otherwise]))
        results, pairs = [], []
        for a, b in zip(then.yields, otherwise.yields, strict=True):
            if self.is_open(a.block) and self.is_open(b.block) and not a.is_buffer:
                results.append(self.apply("select", condition, a, b))
                continue
            results.append(op.add_result(either_type(a.type, b.type)))
            results[-1].low, results[-1].high = min(a.low, b.low), max(a.high, b.high)
            pairs.append((a, b))
        then.yields, otherwise.yields = [a for a, _ in pairs], [b for _, b in pairs]
        return results


def appending_to(block: Block) -> Builder:
    """A builder that adds to a finished block. Nothing is hoisted out of it."""
    builder = Builder()
    builder.open, builder.ceiling = list(block.ancestors())[::-1], block.depth
    builder.location = getattr(active, "builder", builder).location
    return builder


@contextmanager
def inserting_before(op: Op) -> Iterator[Builder]:
    block, position = op.block, op.block.ops.index(op)
    block.ops, rest = block.ops[:position], block.ops[position:]
    with appending_to(block) as builder:
        builder.location = op.location
        yield builder
    block.ops += rest


def _order(value: Value) -> tuple[int, int]:
    return (-1, 0) if value.constant is not None else (value.depth, value.serial)


def _affine_result(kind: Primitive, operands: list[Value]) -> integers.Affine:
    first, last = integers.affine(operands[0]), integers.affine(operands[-1])
    if kind in (ADD, SUB):
        return integers.combine(first, last, 1 if kind is ADD else -1)
    return integers.combine(({}, 0), first, -1 if kind is NEG else last[1])


def _buffer_type(element: str, sizes: list[Value], growable: bool) -> BufferType:
    shape = [size.integer for size in sizes]
    return BufferType(element, (None, *shape[1:]) if growable else tuple(shape), growable)
