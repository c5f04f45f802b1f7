"""Values, operations and blocks."""

from __future__ import annotations

import itertools
import math
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, Self, TypeAlias, TypeVar, Union, cast

import numpy as np

from cobnut.compiler.errors import FailureKind

if TYPE_CHECKING:
    from cobnut.compiler.errors import Location
    from cobnut.compiler.ir.builder import Builder
    from cobnut.compiler.ir.table import Operation
    from cobnut.compiler.ir.traits import Trait

FLOAT, INT, BOOL = "float", "int", "bool"
DTYPES: dict[str, type[np.float64 | np.int64 | np.bool_]] = {FLOAT: np.float64, INT: np.int64, BOOL: np.bool_}
_RANK = {BOOL: 0, INT: 1, FLOAT: 2}
KINDS = {"f": FLOAT, "i": INT, "u": INT, "b": BOOL}
INT_MIN, INT_MAX = -(1 << 63), (1 << 63) - 1
MAX_SIZE = 1 << 48

Number: TypeAlias = float | np.floating | np.integer | np.bool_
ValueLike: TypeAlias = Union["Value", Number]  # a number becomes a constant


class BufferType(NamedTuple):
    element: str
    shape: tuple[int | None, ...]
    growable: bool = False


class Failure(NamedTuple):
    """Why a check stops an evaluation. With no exception, the point is only rejected."""

    exception: type[BaseException] | None
    message: str  # a format string for the check's values
    location: Location | None = None
    detail: str = ""  # the same, shown only when a single rejection is explained
    kind: FailureKind = FailureKind.OTHER


class _Active(threading.local):
    """`a + b` on values has no other way to find its builder, as constants belong to none."""

    builder: Builder


active = _Active()
_serial = itertools.count()


def _operator(name: str, reflected: bool = False) -> Callable[[Value, object], Value]:
    def method(self: Value, other: object) -> Value:
        if not isinstance(other, (Value, int, float, np.number, np.bool_)):
            return NotImplemented  # type: ignore[no-any-return]
        return active.builder.apply(name, *((other, self) if reflected else (self, other)))

    return method


class Value:
    """A scalar or a buffer. Arithmetic on it emits operations through the active builder."""

    __slots__ = ("affine", "array", "block", "constant", "high", "low", "op", "read_only", "serial", "type")
    __array_ufunc__ = None

    def __init__(self, type: str | BufferType, block: Block | None = None, op: Op | None = None) -> None:
        self.type = type
        self.block = block
        self.op = op
        self.serial = next(_serial)
        self.constant: float | None = None  # an int or a bool, for those types
        self.array: np.ndarray | None = None  # what a buffer is bound to
        self.read_only = False
        # For integers, and buffers of them: bounds that hold wherever the value exists.
        self.low, self.high = INT_MIN, INT_MAX
        self.affine: tuple[dict[Value, int], int] | None = None

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __floordiv__, __rfloordiv__ = _operator("floordiv"), _operator("floordiv", True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", True)
    __and__, __rand__ = _operator("and"), _operator("and", True)
    __or__, __ror__ = _operator("or"), _operator("or", True)
    __lt__, __gt__ = _operator("lt"), _operator("lt", True)
    __le__, __ge__ = _operator("le"), _operator("le", True)

    def __neg__(self) -> Value:
        return active.builder.apply("neg", self)

    def __abs__(self) -> Value:
        return active.builder.apply("abs", self)

    def __invert__(self) -> Value:
        return active.builder.apply("not", self)

    def __repr__(self) -> str:
        return f"%{self.serial}" if self.constant is None else repr(self.constant)

    @property
    def is_buffer(self) -> bool:
        return type(self.type) is BufferType

    @property
    def element(self) -> str:
        return self.type if isinstance(self.type, str) else self.type.element

    @property
    def shape(self) -> tuple[int | None, ...]:
        """None stands for a size that is known only at run time."""
        return () if isinstance(self.type, str) else self.type.shape

    @property
    def static_shape(self) -> tuple[int, ...]:
        assert None not in self.shape
        return tuple(size or 0 for size in self.shape)

    @property
    def buffer_type(self) -> BufferType:
        assert isinstance(self.type, BufferType)
        return self.type

    @property
    def is_growable(self) -> bool:
        return not isinstance(self.type, str) and self.type.growable

    @property
    def integer(self) -> int | None:
        """The constant of an integer."""
        return None if self.constant is None else int(self.constant)

    @property
    def given(self) -> float | np.ndarray | None:
        """The constant, or the bound array, of a value that no code computes."""
        return self.constant if self.array is None else self.array

    @property
    def data(self) -> np.ndarray | None:
        """The contents of a buffer, if they are fixed."""
        return self.array if self.read_only else None

    @property
    def depth(self) -> int:
        return self.block.depth if self.block else 0

    @property
    def definer(self) -> Op | None:
        """The operation that gives this value, or of whose block it is a parameter."""
        return self.op or (self.block.owner if self.block else None)

    def made_by(self, kind: Operation) -> list[Value] | None:
        """The operands of the operation that made this value, if it is of that kind."""
        return self.op.operands if self.op is not None and self.op.kind is kind else None


class Op:
    """One use of an operation. Each subclass adds that operation's attributes, which are its `vars`."""

    __slots__ = ("block", "blocks", "location", "operands", "results")
    kind: Operation
    block: Block
    location: Location | None

    def __init__(self, operands: Sequence[Value] = (), blocks: Sequence[Block] = ()) -> None:
        self.operands = list(operands)
        self.blocks = list(blocks)
        self.results: list[Value] = []
        for inner in blocks:
            inner.owner = self

    @classmethod
    def with_attributes(
        cls, attributes: dict[str, object], operands: Sequence[Value], blocks: Sequence[Block]
    ) -> Self:
        op = cls.__new__(cls)
        Op.__init__(op, operands, blocks)
        vars(op).update(attributes)
        return op

    def within(self, block: Block, location: Location | None = None) -> Self:
        """Say where it belongs. The caller puts it among the block's operations."""
        self.block, self.location = block, location
        return self

    def has(self, trait: Trait) -> bool:
        return trait in self.kind.traits

    @property
    def result(self) -> Value:
        return self.results[0]

    @property
    def body(self) -> Block:
        return self.blocks[0]

    @property
    def yielded(self) -> list[Value]:
        return [value for block in self.blocks for value in block.yields]

    @property
    def written(self) -> list[Value]:
        """The buffers that the operation itself may write."""
        return self.kind.writes(self) if self.kind.writes else []

    def arms(self, result: Value) -> list[Value]:
        """Of an `if` or a `select`: the two values of which a result is one."""
        return [side.yields[self.results.index(result)] for side in self.blocks] or self.operands[1:]

    def add_result(self, type: str | BufferType) -> Value:
        self.results.append(Value(type, self.block, self))
        return self.results[-1]


AnOp = TypeVar("AnOp", bound=Op)


class Block:
    """A list of operations that runs from top to bottom."""

    __slots__ = ("clobbers", "depth", "ops", "owner", "params", "parent", "repeats", "trips", "yields")

    def __init__(self, parent: Block | None, repeats: bool = False) -> None:
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.repeats = repeats
        self.owner: Op | None = None
        self.params: list[Value] = []
        self.ops: list[Op] = []
        self.yields: list[Value] = []
        self.trips: dict[Value, Value] = {}  # index parameter -> the bound it stays below
        self.clobbers: set[Value] | None = None  # buffers written by any iteration; None if unknown

    def add_param(self, type: str | BufferType) -> Value:
        self.params.append(Value(type, self))
        return self.params[-1]

    def append(self, op: Op, location: Location | None = None) -> Op:
        op.block, op.location = self, location
        self.ops.append(op)
        return op

    def walk(self) -> Iterator[Op]:
        """Every operation inside, each before those nested in it."""
        pending = [iter(self.ops)]  # nested generators would take time for each level, at each operation
        while pending:
            for op in pending[-1]:
                yield op
                if op.blocks:
                    pending += [iter(inner.ops) for inner in reversed(op.blocks)]
                    break
            else:
                pending.pop()

    def find(self, kind: type[AnOp]) -> list[AnOp]:
        """The operations of one class, in the order of `walk`."""
        return [op for op in self.walk() if isinstance(op, kind)]

    def ancestors(self) -> Iterator[Block]:
        """This block, then those around it."""
        block: Block | None = self
        while block is not None:
            yield block
            block = block.parent

    def defines(self, value: Value) -> bool:
        """Whether the value belongs to this block or to one inside it."""
        block = value.block
        while block is not None and block.depth > self.depth:
            block = block.parent
        return block is self


def constant(number: Number | np.ndarray, type: str | None = None) -> Value:
    if type is None:
        type = BOOL if isinstance(number, (bool, np.bool_)) else FLOAT
        if type == FLOAT and isinstance(number, (int, np.integer)) and INT_MIN <= number <= INT_MAX:
            type = INT
    value = Value(type)
    if type == INT:
        value.constant = value.low = value.high = (int(number) - INT_MIN) % (1 << 64) + INT_MIN
    else:
        value.constant = float(number) if type == FLOAT else bool(number)
    return value


def as_value(operand: object) -> Value:
    return operand if type(operand) is Value else constant(cast(Number, operand))


def data(array: np.ndarray, fixed: bool = True) -> Value:
    """A buffer bound from outside. Passes may look at its contents only if it is `fixed`."""
    value = Value(BufferType(KINDS[array.dtype.kind], array.shape))
    value.array = np.require(array, DTYPES[value.element], ["C", "A"])
    value.read_only = fixed
    if fixed and value.element == INT and array.size:
        value.low, value.high = int(value.array.min()), int(value.array.max())
    return value


def is_data(value: Value) -> bool:
    return value.data is not None


def identity(value: Value) -> Hashable:
    """A dictionary key under which equal scalar constants are one."""
    if value.constant is None:
        return value
    return (value.type, value.constant or repr(value.constant))  # repr tells -0.0 from 0.0


def common_type(*types: str) -> str:
    return max(types, key=_RANK.__getitem__)


def either_type(a: str | BufferType, b: str | BufferType) -> str | BufferType:
    """Of a value that is one of two. Buffers whose sizes differ have a size known only at run time."""
    if isinstance(a, str) or isinstance(b, str):
        return a
    return a._replace(shape=tuple(m if m == n else None for m, n in zip(a.shape, b.shape, strict=True)))


def static_size(buffer: Value) -> int | None:
    return None if None in buffer.shape else math.prod(buffer.static_shape)


def length_of(value: Value) -> int:
    """How many numbers it holds."""
    return math.prod(value.static_shape)
