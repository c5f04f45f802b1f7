"""Arrays, items and globals from outside that the function writes to.

Compiled code works on its own copy of each. That is faithful only if no evaluation can see what an earlier
one wrote. For an item or a global, tracing shows it: the place starts with a value that cannot be read. For
an array, a `Ledger` checks each access at run time.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from types import CellType
from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.state.reachable import note_reachable
from cobnut.compiler.ir.builder import Builder, current
from cobnut.compiler.ir.emit import apply
from cobnut.compiler.ir.nodes import Failure, Value, as_value
from cobnut.compiler.ir.operations import Load
from cobnut.compiler.ir.primitives import Apply
from cobnut.data.ownership import withdraw_promise

CHANGES = "This uses what an earlier call wrote, so the plain function changes between calls."
USE_A_COPY = "Write to a copy, such as `x = x.copy()`, or make a new value with `x = x + y`."
_MOST_POSITIONS = 20_000_000
_ABSENT = object()


class ChangesBetweenCalls(CompileError):
    def __init__(self, reason: str = CHANGES) -> None:
        super().__init__(reason, USE_A_COPY)


class ArrayLoan:
    """At first it is taken as scratch space: whatever may be written must be, before it is read.

    If that fails, it may still be *steady*: once the function has run, each write leaves it as it is.
    """

    def __init__(self, root: np.ndarray) -> None:
        self.root = root
        self.scratch: np.ndarray | None = None  # the elements that some evaluation may write
        self.steady: np.ndarray | None = None  # its contents after one call
        self.failures: set[Failure] = set()
        withdraw_promise(root)

    def require(self, condition: Value) -> None:
        self.failures.add(failure := Failure(ChangesBetweenCalls, CHANGES, current().location))
        Builder.check(current(), condition, failure)  # no handler of the user's may catch it


class Ledger:
    """Follows one trace's use of a borrowed array. `usable` flags what this evaluation may read."""

    def __init__(self, loan: ArrayLoan, buffer: Value, usable: Value | None) -> None:
        self.loan, self.buffer, self.usable = loan, buffer, usable
        self.written = np.zeros(buffer.static_shape, bool)

    def read(self, index: list[Value]) -> None:
        if self.usable is not None:
            self.loan.require(current().load(self.usable, index))

    def write(self, index: list[Value], value: Value) -> None:
        builder = current()
        if self.usable is None:
            old, new = builder.load(self.buffer, index), builder.convert(value, self.buffer.element)
            self.loan.require(apply("eq", old, new) | (apply("ne", old, old) & apply("ne", new, new)))
        else:
            self.written[_positions(index, self.written.shape)] = True
            builder.store(self.usable, index, as_value(True))
            builder.store(self.buffer, index, value)


def _positions(index: list[Value], shape: tuple[int, ...]) -> tuple[np.ndarray | slice, ...]:
    """All that the index may be: exactly, as far as it follows from data and the counters of loops."""
    free: dict[Value, np.ndarray] = {}

    def options(value: Value) -> np.ndarray:
        op = value.op
        if value.constant is not None:
            return np.asarray(value.constant)
        if isinstance(op, Apply):
            with suppress(OverflowError), np.errstate(all="ignore"):
                return np.asarray(op.kind.evaluate(*map(options, op.operands)))
        if isinstance(op, Load) and (table := op.operands[0].data) is not None and table.size:
            return np.asarray(table[within(op.operands[1:], table.shape)])
        if value not in free:
            count = value.high - value.low + 1
            if value.type != "int" or count * np.prod([*map(len, free.values())]) > _MOST_POSITIONS:
                raise OverflowError
            free[value] = np.arange(value.low, value.high + 1).reshape(-1, *[1] * len(free))
        return free[value]

    def within(parts: list[Value], sizes: tuple[int, ...]) -> tuple[np.ndarray, ...]:
        return tuple(np.clip(options(part), 0, n - 1) for part, n in zip(parts, sizes, strict=True))

    with suppress(OverflowError):
        if all(shape):
            return within(index, shape)
    return tuple(slice(max(part.low, 0), part.high + 1) for part in index)


class CellPlace:
    """A variable of an enclosing function, as a container with one item."""

    def __init__(self, cell: CellType) -> None:
        self.cell = cell

    def __getitem__(self, name: str) -> object:
        return self.cell.cell_contents

    def __setitem__(self, name: str, value: object) -> None:
        self.cell.cell_contents = value


def _item(container: Any, key: object) -> object:
    return container.get(key, _ABSENT) if isinstance(container, dict) else container[key]


class Loans:
    """What the attempts at one function have found it to write to."""

    def __init__(self, function: object) -> None:
        self.function = function
        self.arrays: dict[int, ArrayLoan] = {}  # by the id of the array that owns the memory
        self.places: dict[tuple[int, Any], Any] = {}  # the container, by its id and a key
        self.histories: dict[int, list[object]] = {}  # lists that it adds to, by their ids
        self.attributes: dict[tuple[int, str], object] = {}  # that it reads and then sets, and their owners
        self._originals: Callable[[], None] | None = None

    def __bool__(self) -> bool:
        return bool(self.arrays or self.places or self.histories)

    @cached_property
    def lasting(self) -> dict[int, object]:
        """The objects that the next attempt will meet again."""
        found: dict[int, object] = {}
        note_reachable([self.function], found, ())
        return found

    def restorer(self) -> Callable[[], None]:
        """Gives a function that puts back what they all hold now."""
        contents = [(loan.root, loan.root.copy()) for loan in self.arrays.values()]
        items = [(held, key, _item(held, key)) for (_, key), held in self.places.items()]

        lengths = [(history, len(history)) for history in self.histories.values()]

        def restore() -> None:
            for history, length in lengths:
                del history[length:]
            for root, before in contents:
                root[...] = before
            for held, key, value in items:
                held.pop(key, None) if value is _ABSENT else held.__setitem__(key, value)

        return restore

    @contextmanager
    def lent(self, unreadable: Callable[[object], object]) -> Iterator[None]:
        """The objects themselves are changed for one attempt, so that all their names agree."""
        self._originals = restore = self.restorer()
        try:
            for (_, key), held in self.places.items():
                held[key] = unreadable(_item(held, key))
            for loan in self.arrays.values():
                if loan.steady is not None:
                    loan.root[...] = loan.steady
            yield
        finally:
            restore()
            self._originals = None

    @contextmanager
    def returned(self) -> Iterator[None]:
        """For a run in plain Python, which finds them as the user left them, and leaves no mark."""
        restore = self.restorer()
        try:
            if self._originals:
                self._originals()
            yield
        finally:
            restore()
