"""LLVM code for buffers: placing them, reading and writing them, and the stack of reverse mode."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cobnut.compiler.backend.assembly import POINTER, SINGLE, Assembler, Operand, literal, suffix
from cobnut.compiler.ir.nodes import BOOL, FLOAT, INT, BufferType, Failure
from cobnut.compiler.runtime.workspace import (
    HEADER_WORDS,
    LINE_WORDS,
    MAX_BYTES,
    MAX_GROWN_BYTES,
    WorkspaceLayout,
)

WORKSPACE = Operand("%workspace", POINTER)
_BYTE = "i8"
_STORED = {"float64": FLOAT, "int64": INT, "bool": _BYTE, "float32": SINGLE, "int8": _BYTE}
_BYTES = {FLOAT: 8, INT: 8, _BYTE: 1, SINGLE: 4}
_AHEAD = 8192  # bytes
_OUT_OF_MEMORY = Failure(
    MemoryError,
    f"An array sized at run time, or a loop's record for its gradient, passed {MAX_GROWN_BYTES >> 30} GiB "
    "or found no memory. Does a loop fail to end at some parameters?",
)


class PlacedBuffer(NamedTuple):
    pointer: Operand  # to the elements; for a growable buffer, to its slot
    shape: tuple[Operand, ...]
    element: str
    stored: str  # the type in memory, which may be narrower
    growable: bool = False


class Allocator:
    """Hands out the words of the workspace."""

    def __init__(self) -> None:
        self.words = HEADER_WORDS
        self.arrays: list[np.ndarray] = []
        self._data: dict[int, int] = {}
        self._places: list[int] = []  # of the arrays' addresses
        self._slots: list[int] = []
        self.handles: list[tuple[slice, Callable[[np.ndarray], None]]] = []
        self.stack = self.slot()
        self.stack_top = self.take(1)

    def take(self, words: int) -> int:
        start = self.words + (-self.words % LINE_WORDS if words >= LINE_WORDS else 0)
        self.words = start + words
        return start

    def slot(self) -> int:
        self._slots.append(self.take(2))
        return self._slots[-1]

    def bind(self, array: np.ndarray) -> int:
        if id(array) not in self._data:
            self._data[id(array)] = self.take(1)
            self.arrays.append(array)
            self._places.append(self._data[id(array)])
        return self._data[id(array)]

    def embed(self, layout: WorkspaceLayout, arrays: Sequence[np.ndarray]) -> int:
        """Make room for a callee's whole workspace, and give its start."""
        start = self.take(layout.words)
        self.arrays += arrays
        self._places += [start + word for word in layout.data]
        self._slots += [start + word for word in layout.slots]
        self.handles += [
            (slice(start + words.start, start + words.stop), free) for words, free in layout.handles
        ]
        return start

    def layout(self) -> WorkspaceLayout:
        return WorkspaceLayout(self.words, self._places, self._slots, self.handles)


class Addressing:
    def __init__(
        self, asm: Assembler, allocator: Allocator, fail_if: Callable[[Operand, Failure], None]
    ) -> None:
        self.asm = asm
        self.allocator = allocator
        self.fail_if = fail_if
        self.is_shared = False  # several threads may run the function in one workspace

    def word(self, number: int) -> Operand:
        return self.asm.offset(WORKSPACE, number)

    def scratch(self, words: int) -> Operand:
        if self.is_shared:
            return self.asm.once(POINTER, f"alloca i64, i64 {words}, align 64")
        return self.word(self.allocator.take(words))

    def bind(self, array: np.ndarray, element: str) -> PlacedBuffer:
        place = self.asm.once(POINTER, f"getelementptr i64, {WORKSPACE}, i64 {self.allocator.bind(array)}")
        pointer = self.asm.once(POINTER, f"load ptr, {place}")
        return PlacedBuffer(pointer, tuple(map(literal, array.shape)), element, _STORED[array.dtype.name])

    def wrap(self, pointer: Operand, type: BufferType, shape: Sequence[Operand]) -> PlacedBuffer:
        return PlacedBuffer(
            pointer,
            tuple(shape),
            type.element,
            _BYTE if type.element == BOOL else type.element,
            type.growable,
        )

    def allocate(self, type: BufferType, shape: Sequence[Operand], zeroed: bool) -> PlacedBuffer:
        asm = self.asm
        if type.growable:
            # The word after the slot holds the number of rows.
            buffer = self.wrap(self.word(self.allocator.slot()), type, shape)
            self.allocator.take(1)
            asm.store(asm.offset(buffer.pointer, 2), literal(0))
            self.grow(buffer, shape[0])
            return buffer
        if None in type.shape:
            buffer = self.wrap(self.word(self.allocator.slot()), type, shape)
            buffer = buffer._replace(pointer=self._reserve(buffer.pointer, self._checked_bytes(buffer)))
        else:
            words = math.prod(size or 0 for size in type.shape)
            if 8 * words > MAX_BYTES:
                raise MemoryError(
                    f"An array of shape {type.shape} is past the limit of {MAX_BYTES >> 30} GiB."
                )
            buffer = self.wrap(self.scratch(words), type, shape)
        if zeroed:
            self._zero(buffer.pointer, self._bytes(buffer))
        return buffer

    def _zero(self, pointer: Operand, size: Operand) -> None:
        self.asm.call(
            "void", 1, "llvm.memset.p0.i64", pointer, Operand("0", _BYTE), size, literal(False, BOOL)
        )

    def _copy(self, target: Operand, source: Operand, size: Operand) -> None:
        self.asm.call("void", 1, "llvm.memcpy.p0.p0.i64", target, source, size, literal(False, BOOL))

    def _bytes(self, buffer: PlacedBuffer) -> Operand:
        if not any(size.text.startswith("%") for size in buffer.shape):
            return literal(_BYTES[buffer.stored] * math.prod(int(size.text) for size in buffer.shape))
        total = literal(_BYTES[buffer.stored])
        for size in buffer.shape:
            total = self.asm.binary("mul", total, size)
        return total

    def _checked_bytes(self, buffer: PlacedBuffer) -> Operand:
        total = literal(_BYTES[buffer.stored], FLOAT)  # floats, because the product may overflow
        for size in buffer.shape:
            total = self.asm.binary("fmul", total, self.asm.cast("uitofp", size, FLOAT))
        self.fail_if(self.asm.binary("fcmp ogt", total, literal(MAX_GROWN_BYTES, FLOAT)), _OUT_OF_MEMORY)
        return self._bytes(buffer)

    def _reserve(self, slot: Operand, size: Operand) -> Operand:
        asm = self.asm
        capacity = asm.offset(slot, 1)
        with asm.only_if(asm.binary("icmp sgt", size, asm.load(capacity, INT)), rare=True):
            self.fail_if(asm.binary("icmp sgt", size, MAX_GROWN_BYTES), _OUT_OF_MEMORY)
            roomy = asm.binary("add", size, asm.binary("lshr", size, 1))
            moved = asm.call(POINTER, 1, "PyMem_RawRealloc", asm.load(slot, POINTER), roomy)
            self.fail_if(asm.binary("icmp eq", moved, Operand("null", POINTER)), _OUT_OF_MEMORY)
            asm.store(slot, moved)
            asm.store(capacity, roomy)
        return asm.load(slot, POINTER)

    def grow(self, buffer: PlacedBuffer, rows: Operand) -> None:
        asm, now = self.asm, self.snapshot(buffer)
        with asm.only_if(asm.binary("icmp sgt", rows, now.shape[0])):
            old, new = self._bytes(now), self._checked_bytes(now._replace(shape=(rows, *now.shape[1:])))
            self._zero(
                asm.offset(self._reserve(buffer.pointer, new), old, _BYTE), asm.binary("sub", new, old)
            )
            asm.store(asm.offset(buffer.pointer, 2), rows)

    def snapshot(self, buffer: PlacedBuffer) -> PlacedBuffer:
        """Where a growable buffer is now, and how long."""
        if not buffer.growable:
            return buffer
        rows = self.asm.load(self.asm.offset(buffer.pointer, 2), INT)
        return PlacedBuffer(
            self.asm.load(buffer.pointer, POINTER), (rows, *buffer.shape[1:]), buffer.element, buffer.stored
        )

    # Elements

    def flat_index(self, buffer: PlacedBuffer, index: Sequence[Operand], width: int) -> Operand:
        asm = self.asm
        flat = index[0] if index else literal(0)
        for i, size in zip(index[1:], buffer.shape[1:], strict=True):
            lanes = width if flat.varies or i.width > 1 else 1
            rows = asm.binary("mul", asm.widen(flat, lanes), asm.widen(size, lanes))
            flat = asm.binary("add", rows, asm.widen(i, lanes))._replace(stride=0 if lanes > 1 else i.stride)
        return flat

    def _locate(self, buffer: PlacedBuffer, flat: Operand, width: int) -> Operand:
        """One pointer for all lanes or for adjacent ones, and otherwise a vector of pointers."""
        if flat.stride == -1:
            flat = self.asm.binary("sub", flat, width - 1)
        elif flat.stride not in (0, 1):
            flat = self.asm.widen(flat, width)
        return self.asm.offset(self.snapshot(buffer).pointer, flat, buffer.stored)

    def _in_memory_order(self, flat: Operand, vector: Operand) -> Operand:
        return self.asm.shuffle(vector, range(vector.width)[::-1]) if flat.stride == -1 else vector

    def load(self, buffer: PlacedBuffer, flat: Operand, width: int, mask: Operand | None) -> Operand:
        asm, stored = self.asm, buffer.stored
        pointer, width = self._locate(buffer, flat, width), width if flat.varies else 1
        if width > 1 and (mask or pointer.width > 1):
            lanes = self._in_memory_order(flat, mask or asm.widen(literal(True, BOOL), width))
            kind = "gather" if pointer.width > 1 else "load"
            name = f"llvm.masked.{kind}.{suffix(stored, width)}.{suffix(POINTER, pointer.width)}"
            zeros = Operand("zeroinitializer", stored, width)
            value = asm.call(stored, width, name, pointer, Operand("1", "i32"), lanes, zeros)
        else:
            value = asm.load(pointer, stored, width)
        value = self._in_memory_order(flat, value)
        if buffer.stored == buffer.element:
            return value
        widening = {BOOL: "trunc", INT: "sext", FLOAT: "sitofp" if buffer.stored == _BYTE else "fpext"}
        return asm.cast(widening[buffer.element], value, buffer.element)

    def prefetch(self, buffer: PlacedBuffer, flat: Operand, width: int) -> None:
        """Ask for what lies further on. The processor's own guesses pause while a loop computes."""
        pointer, flags = self._locate(buffer, flat, width), [Operand(n, "i32") for n in ("0", "3", "1")]
        for line in range(0, width * _BYTES[buffer.stored], 8 * LINE_WORDS):
            self.asm.call(
                "void", 1, "llvm.prefetch.p0", self.asm.offset(pointer, _AHEAD + line, _BYTE), *flags
            )

    def store(self, buffer: PlacedBuffer, flat: Operand, value: Operand, mask: Operand | None) -> None:
        asm, width = self.asm, value.width
        pointer = self._locate(buffer, flat, width)
        value = self._in_memory_order(flat, asm.cast("zext", value, _BYTE) if value.type == BOOL else value)
        if mask or pointer.width > 1:
            lanes = self._in_memory_order(flat, mask or asm.widen(literal(True, BOOL), width))
            kind = "scatter" if pointer.width > 1 else "store"
            name = f"llvm.masked.{kind}.{suffix(value.type, width)}.{suffix(POINTER, pointer.width)}"
            asm.call("void", 1, name, value, pointer, Operand("1", "i32"), lanes)
        else:
            asm.store(pointer, value)

    def add_at(self, buffer: PlacedBuffer, flat: Operand, value: Operand, mask: Operand | None) -> None:
        asm, add = self.asm, "fadd contract" if value.type == FLOAT else "add"
        if value.width == 1 or flat.stride in (1, -1):
            self.store(buffer, flat, asm.binary(add, self.load(buffer, flat, value.width, mask), value), mask)
            return
        # Lanes may share an index, so they take turns. Idle ones add to a word that nothing reads.
        flat, base = asm.widen(flat, value.width), self.snapshot(buffer).pointer
        spare = self.scratch(1) if mask else base
        for lane in map(literal, range(value.width)):
            pointer = asm.offset(base, asm.lane(flat, lane))
            pointer = asm.select(asm.lane(mask, lane), pointer, spare) if mask else pointer
            asm.store(pointer, asm.binary(add, asm.load(pointer, value.type), asm.lane(value, lane)))

    # The stack

    def stack_top(self) -> Operand:
        return self.word(self.allocator.stack_top)

    def clear_stack(self) -> None:
        self.asm.store(self.stack_top(), literal(0))

    def _claim(self, size: Operand) -> Operand:
        top = self.asm.load(self.stack_top(), INT)
        end = self.asm.binary("add", top, size)
        self.asm.store(self.stack_top(), end)
        return self.asm.offset(self._reserve(self.word(self.allocator.stack), end), top, _BYTE)

    def _give_back(self, size: Operand) -> Operand:
        top = self.asm.binary("sub", self.asm.load(self.stack_top(), INT), size)
        self.asm.store(self.stack_top(), top)
        return self.asm.offset(self.asm.load(self.word(self.allocator.stack), POINTER), top, _BYTE)

    def push(self, scalars: Sequence[Operand]) -> None:
        record = self._claim(literal(8 * len(scalars)))
        for position, scalar in enumerate(scalars):
            self.asm.store(self.asm.offset(record, position), scalar)

    def pop(self, types: Sequence[str]) -> list[Operand]:
        record = self._give_back(literal(8 * len(types)))
        return [self.asm.load(self.asm.offset(record, position), type) for position, type in enumerate(types)]

    def push_buffer(self, buffer: PlacedBuffer) -> None:
        buffer = self.snapshot(buffer)
        size = self._bytes(buffer)
        self._copy(self._claim(size), buffer.pointer, size)
        self.push(buffer.shape)

    def pop_buffer(self, type: BufferType) -> PlacedBuffer:
        popped = self.pop([INT] * len(type.shape))
        shape = [
            size if known is None else literal(known) for size, known in zip(popped, type.shape, strict=True)
        ]
        buffer = self.allocate(type, shape, zeroed=False)
        size = self._bytes(buffer)
        self._copy(buffer.pointer, self._give_back(size), size)
        return buffer
