"""The operations on buffers, blocks and the world outside: a class for each, with its row of the table.

Scalars are immutable; arrays are n-dimensional buffers. The rows of scalar operations are in `primitives.py`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from typing import Protocol

import numpy as np

from cobnut.compiler.ir.nodes import BOOL, FLOAT, INT, Block, BufferType, Failure, Op, Value, either_type
from cobnut.compiler.ir.table import ALLOCATES, FAILS, ORDERED, WRITES, Flows, Operation

# Stands for all that is on the stack: a derivative that is pushed may come back with any pop.
STACK = Value(FLOAT)


def _types(values: Sequence[Value]) -> list[str | BufferType]:
    return [value.type for value in values]


def _addresses(buffer: Value, index: Sequence[Value]) -> bool:
    return buffer.is_buffer and _types(index) == [INT] * len(buffer.shape)


def _pairs(*steps: tuple[list[Value], list[Value]]) -> Flows:
    return [pair for sources, targets in steps for pair in zip(sources, targets, strict=True)]


def _only_looks(op: Op) -> Flows:
    return ()


class Alloc(Op):
    """alloc(*sizes): a new buffer."""

    kind = Operation("alloc", lambda op: _addresses(op.result, op.operands), ALLOCATES)

    def __init__(self, sizes: Sequence[Value], zeroed: bool) -> None:
        super().__init__(sizes)
        self.zeroed = zeroed


class Build(Op):
    """build(*sizes) {*index -> element}: a new buffer. `simplify` fuses it, or makes it a loop."""

    kind = Operation(
        "build",
        lambda op: _addresses(op.result, op.operands) and _types(op.body.yields) == [op.result.element],
    )


class Size(Op):
    """size(buffer)"""

    kind = Operation("size", lambda op: op.operands[0].is_buffer, flows=_only_looks)

    def __init__(self, buffer: Value, axis: int) -> None:
        super().__init__([buffer])
        self.axis = axis


class Grow(Op):
    """grow(buffer, n): make room for n rows, which start as zeros."""

    kind = Operation(
        "grow", lambda op: op.operands[0].is_growable, ORDERED, lambda op: op.operands[:1], _only_looks
    )


class Access(Op):
    """Of one element."""

    @property
    def buffer(self) -> Value:
        return self.operands[0]

    @property
    def index(self) -> list[Value]:
        return self.operands[1 : 1 + len(self.operands[0].shape)]


class Load(Access):
    """load(buffer, *index)"""

    kind = Operation(
        "load",
        lambda op: _addresses(op.buffer, op.operands[1:]) and op.result.type == op.buffer.element,
        flows=lambda op: [(op.buffer, op.result)],
    )


def _write(name: str) -> Operation:
    def is_well_typed(op: Op) -> bool:
        buffer, *index, value = op.operands
        return _addresses(buffer, index) and value.type == buffer.element and not buffer.read_only

    return Operation(
        name, is_well_typed, WRITES, lambda op: op.operands[:1], lambda op: [(op.operands[-1], op.buffer)]
    )


class Store(Access):
    """store(buffer, *index, value)"""

    kind = _write("store")


class AddAt(Access):
    """add_at(buffer, *index, value)"""

    kind = _write("add_at")


def _is_loop(op: Op) -> bool:
    types = _types(op.operands)
    same = types == _types(op.body.params) == _types(op.results)
    return same and types[0] == INT and _types(op.body.yields) == [BOOL, *types[1:]]


def _through_loop(op: Op) -> Flows:
    params = op.body.params
    return _pairs((op.operands, params), (op.body.yields, params), (params, op.results))


class Loop(Op):
    """loop(n, *initial) {i, *carried -> go_on, *carried}: gives the iterations done, then the carried."""

    kind = Operation("loop", _is_loop, flows=_through_loop)

    def __init__(self, operands: Sequence[Value], body: Block, is_shared: bool) -> None:
        super().__init__(operands, [body])
        self.is_shared = is_shared  # its iterations may run on different threads

    def position(self, value: Value) -> int:
        """Of a result, or of a parameter of the body."""
        return (self.results if value.op else self.body.params).index(value)


def _is_branch(op: Op) -> bool:
    sides = [_types(block.yields) for block in op.blocks]
    joined = [[*map(either_type, *order)] for order in (sides, sides[::-1])]
    return op.operands[0].type == BOOL and joined[0] == joined[1] == _types(op.results)


class If(Op):
    """if(condition) {-> *values} {-> *values}"""

    kind = Operation("if", _is_branch, flows=lambda op: _pairs(*((b.yields, op.results) for b in op.blocks)))

    def __init__(self, condition: Value, sides: Sequence[Block], is_rare: bool = False) -> None:
        super().__init__([condition], sides)
        self.is_rare = is_rare  # all lanes take the first side together, and seldom


class AnyLane(Op):
    """any_lane(condition), in the back end's own vector forms."""

    kind = Operation("any_lane")


class Check(Op):
    """check(condition, *values): leave the function unless the condition holds."""

    kind = Operation("check", lambda op: op.operands[0].type == BOOL, FAILS, flows=_only_looks)

    def __init__(self, operands: Sequence[Value], failure: Failure) -> None:
        super().__init__(operands)
        self.failure = failure


class Push(Op):
    """push(*values), onto the stack on which reverse mode keeps what it cannot recompute."""

    kind = Operation("push", effect=ORDERED, flows=lambda op: product(op.operands, [STACK]))


class Pop(Op):
    """pop(): the values of the latest push."""

    kind = Operation("pop", effect=ORDERED, flows=lambda op: product([STACK], op.results))


class Symbol(Op):
    """symbol(): the address of a C function, named as in `runtime/symbols.py`."""

    kind = Operation("symbol")

    def __init__(self, symbol: str) -> None:
        super().__init__()
        self.symbol = symbol


class Address(Op):
    """address(buffer, *index). The call that takes it lists the buffer too."""

    kind = Operation("address", lambda op: op.operands[0].is_buffer, flows=_only_looks)


class Call(Op):
    """call(address, *arguments, *buffers touched): gives a status."""

    kind = Operation(
        "call", effect=ORDERED, writes=lambda op: [v for v in op.operands if v.is_buffer and not v.read_only]
    )

    def __init__(self, operands: Sequence[Value], kernel: object) -> None:
        super().__init__(operands)
        self.kernel = kernel  # for the back end to link to; None for a C function


class Derivatives(Protocol):
    """Each method is given all the operands of a `Custom`."""

    n_inputs: int
    has_blind_spots: bool

    def push_forward(self, buffers: Sequence[Value], tangents: Sequence[Value | None]) -> list[Value]:
        """Emit the tangents of the outputs, given those of the inputs."""

    def pull_back(self, buffers: Sequence[Value], adjoints: Sequence[Value | None]) -> None:
        """Add to the adjoints of the inputs, given all adjoints."""


class Custom(Op):
    """custom(*inputs, *outputs) {}: the block fills the outputs, and the rule differentiates it."""

    kind = Operation(
        "custom",
        effect=ORDERED,
        writes=lambda op: op.operands[op.rule.n_inputs :],
        flows=lambda op: product(op.operands[: op.rule.n_inputs], op.written),
    )

    def __init__(self, buffers: Sequence[Value], body: Block, rule: Derivatives) -> None:
        super().__init__(buffers, [body])
        self.rule = rule


class NativeCallback(Op):
    """callback() {*arguments}: the block as a C function. Gives its address and its environment."""

    kind = Operation("callback", effect=ORDERED)


class Foreign(Op):
    """foreign(address, size): a vector that a C library owns."""

    kind = Operation("foreign")


class Persistent(Op):
    """persistent(): integers that last from one evaluation to the next."""

    kind = Operation("persistent")

    def __init__(self, release: Callable[[np.ndarray], None]) -> None:
        super().__init__()
        self.release = release


class Unknown(Op):
    """unknown(): stands in for code that does not compile, while more such code is looked for."""

    kind = Operation("unknown")
