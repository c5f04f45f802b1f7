"""The Python objects that a traced function can reach, and what may be done to them.

Objects that the function did not make are data and are never written. One that it made is changed
on the spot while that is safe: in the block where it was made. From inside a run-time branch or
loop, a variable, item or attribute is changed through a journal, so that the branch can undo and
merge it, and an array or list is first promoted to a run-time buffer.
"""

import ast
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from cobnut.compiler.cautions import ROUNDING
from cobnut.compiler.decisions import Decisions
from cobnut.compiler.errors import CAUGHT, CompileError, Location
from cobnut.compiler.frontend.guards import HANDLER, LEAVING, Guard, Handler, innermost
from cobnut.compiler.ir.builder import Builder, current
from cobnut.compiler.ir.nodes import Block, Failure, Value
from cobnut.compiler.ir.rules import as_value
from cobnut.compiler.ownership import root_of

if TYPE_CHECKING:
    from cobnut.compiler.frontend.control import Stretch
    from cobnut.compiler.frontend.scope import Scope


class NeedsStatic(CompileError):
    """Something is known only at run time that has to be known now. Unrolling a loop may help."""


class Signal(BaseException):
    """Steers the tracer. It is no error, so `except Exception` lets it through."""


class Retrace(Signal):
    """A loop has read an object that it turns out to write, and must be traced again."""

    def __init__(self, block: Block) -> None:
        self.block = block


class Restart(Signal):
    """Tracing has added to its `Lessons`, and starts again."""


class Lessons:
    """What earlier attempts at one function found out too late, about places in its source."""

    def __init__(self, run_plainly: Callable[[], Any] | None = None, shake: np.ndarray | None = None) -> None:
        self.run_plainly = run_plainly  # the function, at its starting point
        self.visits: dict[ast.AST, list[dict[str, Any]]] = {}  # what such runs showed; see `effects.py`
        self.float_lists: set[Location | None] = set()  # appends to lists that start with integers
        self.promoting_writes: set[Location | None] = set()  # writes to lists that are promoted later
        self.live_views: set[Location | None] = set()  # uses of arrays, where a `Snapshot` will not do
        self.wide_integers: set[Location | None] = set()  # arithmetic that has outgrown 64 bits
        self.shake = shake  # see `leeway.py`
        # Whether each handler makes the density zero. None if nobody will look into that.
        self.fatal_handlers: dict[Location, bool] | None = None


class Marker:
    def __init__(self, name: str) -> None:
        self.name = name


UNBOUND = Marker("a variable without a value")
UNUSED = Marker("a value that nothing will read")

Place = tuple[int, Any]  # the id of a dict or list, and a key
Journal = dict[Place, tuple[Any, Any]]  # the container and the old value


def write_to_data() -> CompileError:
    return CompileError(
        "This writes to data, or to an object from outside the function.",
        "Write to a copy, such as `x = x.copy()`, or make a new value with `x = x + y`.",
    )


class Storage:
    """The memory behind an array and its views.

    Where control flow merges arrays it copies them, though in Python they would still be one. Such
    copies are twins: a write to one makes the others stale, and reading a stale one is refused.
    """

    def __init__(self, buffer: Value | None, is_data: bool = False) -> None:
        self.buffer = buffer
        self.is_data = is_data
        self.twins: set[Storage] = set()
        self.stale = False
        self.writes = 0

    def pair_with(self, other: "Storage") -> None:
        for twin in {other, *other.twins} - {self}:
            self.twins.add(twin)
            twin.twins.add(self)

    def unpair(self) -> None:
        while self.twins:
            self.twins.pop().twins.discard(self)

    def before_read(self) -> None:
        if self.stale:
            raise NeedsStatic(
                "This array may share memory with one that was written, depending on a branch or a loop.",
                "Call `.copy()` where one array is given a second name.",
            )
        if self.twins:
            heap().twins_read.add(self)

    def before_write(self) -> None:
        if self.is_data or any(twin.is_data for twin in self.twins):
            raise write_to_data()
        self.writes += 1
        for twin in self.twins:
            twin.stale = True
            heap().made_stale.append(twin)


class Snapshot(Storage):
    """An array that the function made from data alone, read as data. A view of it may outlive that state."""

    def __init__(self, buffer: Value | None, original: Storage) -> None:
        super().__init__(buffer, is_data=True)
        self.original, self.writes, self.site = original, original.writes, heap().location

    def before_read(self) -> None:
        if self.writes != self.original.writes:
            self.before_write()
        super().before_read()

    def before_write(self) -> None:
        if self.site not in heap().lessons.live_views:
            heap().lessons.live_views.add(self.site)
            raise Restart
        super().before_write()


def _references(container: Any, key: Any) -> int:
    return sys.getrefcount(container[key])


_SOLE_OWNER = _references([object()], 0)
_IMMUTABLE = (int, float, complex, str, bytes, np.generic, type(None), range, type, Value)


class Heap(Builder):
    """The builder of a function that is being traced, with its record of Python objects."""

    def __init__(self, lessons: Lessons) -> None:
        super().__init__()
        self.lessons = lessons
        self.births: dict[int, tuple[Any, Block]] = {}
        self.storages: dict[int, Storage] = {}  # by the id of a NumPy array that the function made
        self.promoted: dict[int, Any] = {}  # lists and columns
        self.merged: set[int] = set()  # containers that control flow rebuilt, and so no longer alias
        self.iterators: dict[int, Any] = {}  # sequences that stand for what Python can run through once
        self.generators: dict[int, tuple[Any, Any]] = {}  # their items, and the state that those came from
        self.axisless: set[Value] = set()  # numbers that are arrays with no axes in Python
        self.guards: tuple[Guard, ...] = ()
        self.stretch: Stretch | None = None
        self.unwinding = self.own({LEAVING: False, HANDLER: UNUSED})
        self.trials: list[Location] = []  # of handlers; see `walls/handlers.py`
        self.failure_trials: set[Location] = set()  # those among them of code that asks if a solver failed
        self.python_floats: set[Value] = set()  # results of `math` and `float`, which are not NumPy's
        self.widened: set[Value] = set()  # floats that stand for an integer, where paths differ in type
        self.has_float_counts = False  # integers too large for 64 bits, held as floats
        self.in_tables: set[int] = set()  # the ids of arrays behind columns and frames that may yet change
        self.attributes_read: set[tuple[int, str]] = set()
        self.counters: set[tuple[int, str]] = set()  # attributes whose `+= 1` was skipped
        self.scratch: dict[int, dict[str, Any]] = {}  # attributes written to objects from outside
        self.bound: dict[Any, tuple[np.ndarray, Value]] = {}
        self.journals: list[tuple[Block, Journal]] = []
        self.call_depth = 0
        self.trusts_indices = False  # to be in range and not negative; see `unchecked_kernel`
        self.tolerance = 0.0  # of the solvers that were traced, for the comparison with plain Python
        self.twins_read: set[Storage] = set()
        self.made_stale: list[Storage] = []
        self.square_broadcasts: list[Location | None] = []
        self.roundings: set[Location | None] = set()  # that the user's own code asks for
        self.decisions = Decisions()
        self.in_own_code = True  # whether the syntax being traced is cobnut's
        self.site: tuple[Scope, ast.stmt | ast.expr] | None = None  # the syntax at `location`
        self.may_have_stopped = False  # at a check
        self.steps = 0  # nodes of syntax traced, counting every attempt
        self.first_unrolled: CompileError | None = None  # why a loop could not stay a loop
        self.converting: tuple[Any, Any] = None, None  # a function about to be called, and its converter
        self.unmerged: dict[int, set[Location | None]] = {}  # by list: writes that a branch may yet undo

    @property
    def is_conditional(self) -> bool:
        """Whether some evaluations may not get to the code being traced."""
        return len(self.open) > 1 or self.may_have_stopped

    def note_broadcast(self, shapes: list[tuple[Any, ...]]) -> None:
        """Remember where a column met a vector of its own length, which is seldom meant."""
        if any(len(shape) == 2 and shape[1] == 1 != shape[0] and shape[:1] in shapes for shape in shapes):
            self.square_broadcasts.append(self.location)

    def pure(self, name: str, operands: Sequence[Value], type: str, attribute: Any = None) -> Value:
        if name in ROUNDING and not self.in_own_code:
            self.roundings.add(self.location)
        return self.decisions.note(name, super().pure(name, operands, type, attribute))

    def widen(self, value: Value, type: str) -> Value:
        """`value`, in the type that it shares with the other paths."""
        converted = self.convert(value, type)
        if converted is not value:
            self.widened.add(converted)
        return converted

    def check(
        self, condition: Any, failure: Failure, *values: Any, raises: type[BaseException] | None = None
    ) -> None:
        """For a rejection, `raises` is the exception that plain Python would raise there, if any."""
        if failure.exception is OverflowError and failure.location in self.lessons.wide_integers:
            raise NeedsStatic("This integer needs more than 64 bits.", "Compute it as a float.")
        self.may_have_stopped |= as_value(condition).constant is not True
        handler = self.handler_of(failure.exception or raises)
        if handler and not handler.rejects:
            assert self.stretch
            self.stretch.leave_unless(condition, handler)
        elif handler and failure.exception:
            super().check(condition, Failure(None, failure.exception.__name__ + CAUGHT, failure.location))
        else:
            super().check(condition, failure, *values)

    def handler_of(self, kind: type[BaseException] | None) -> Handler | None:
        return innermost(self.guards, lambda handler: issubclass(kind, handler.kinds)) if kind else None

    @contextmanager
    def guarded_by(self, guards: Sequence[Guard]) -> Iterator[None]:
        """No guards suit a limit of the compiler's own, where plain Python raises nothing."""
        outer, self.guards = self.guards, tuple(guards)
        try:
            yield
        finally:
            self.guards = outer

    def require_writable(self, container: Any) -> None:
        if id(container) not in self.births:
            raise write_to_data()
        if id(container) in self.merged:
            reason = f"Which {type(container).__name__} this changes depends on a run-time branch or loop."
            raise NeedsStatic(reason, "Change a copy of it.")

    def own(self, made: Any) -> Any:
        self.births[id(made)] = made, self.block
        return made

    def as_iterator(self, made: Any) -> Any:
        self.iterators[id(made)] = made
        return made

    def is_iterator(self, value: Any) -> bool:
        return any(value is made or value is self.promoted.get(key) for key, made in self.iterators.items())

    def adopt(self, container: Any, key: Any, depth: int = 3) -> None:
        """Own the result of a native call, unless something else holds it too."""
        if isinstance(container[key], _IMMUTABLE) or _references(container, key) > _SOLE_OWNER:
            return
        made = container[key]
        if isinstance(made, np.ndarray):
            if made.base is None or (
                made.base is root_of(made) and sys.getrefcount(made.base) <= _SOLE_OWNER
            ):
                self.storages.setdefault(id(self.own(root_of(made))), Storage(None))
            return
        parts: Any = made if isinstance(made, (dict, list, tuple)) else getattr(made, "__dict__", ())
        self.own(made), self.own(parts)
        if depth and len(parts) <= 256:
            for part in parts if isinstance(parts, dict) else range(len(parts)):
                self.adopt(parts, part, depth - 1)

    def birthplace(self, made: Any) -> Block | None:
        """The innermost open block around where the function made the object, or None for data."""
        _, block = self.births.get(id(root_of(made) if isinstance(made, np.ndarray) else made), (None, None))
        return block and next(outer for outer in block.ancestors() if self.is_open(outer))

    def is_local(self, made: Any) -> bool:
        return self.birthplace(made) is self.block

    def changed_natively(self) -> None:
        changing = self.storages.keys() | self.in_tables
        self.bound = {key: entry for key, entry in self.bound.items() if key[0] not in changing}

    @contextmanager
    def promoting(self, made: Any) -> Iterator[None]:
        """Emit where the object was made; then trace again any loop that has since begun."""
        home = self.birthplace(made)
        if home is None:
            raise write_to_data()
        if sites := self.unmerged.get(id(made), set()) - self.lessons.promoting_writes:
            self.lessons.promoting_writes |= sites
            raise Restart
        with self.inside(home):
            yield
        if loop := next((block for block in self.open[home.depth + 1 :] if block.repeats), None):
            raise Retrace(loop)

    def assign(self, container: Any, key: Any, value: Any) -> None:
        if isinstance(container, list):
            sites = self.unmerged.setdefault(id(container), set())
            sites.clear() if self.is_local(container) else sites.add(self.location)
        if self.journals:
            block, journal = self.journals[-1]
            place = id(container), key
            if place not in journal and self.births[id(container)][1].depth < block.depth:
                journal[place] = container, peek(container, key)
        _poke(container, key, value)

    @contextmanager
    def tentatively(self, block: Block) -> Iterator[Journal]:
        """Trace into a block. At its end all writes are undone, and the journal holds the new values."""
        journal: Journal = {}
        self.journals.append((block, journal))
        try:
            with self.inside(block):
                yield journal
        finally:
            self.journals.pop()
            for place, (container, old) in journal.items():
                journal[place] = container, peek(container, place[1])
                _poke(container, place[1], old)


def peek(container: Any, key: Any) -> Any:
    return container.get(key, UNBOUND) if isinstance(container, dict) else container[key]


def _poke(container: Any, key: Any, value: Any) -> None:
    if value is UNBOUND:
        container.pop(key, None)
    else:
        container[key] = value


def heap() -> Heap:
    builder = current()
    assert isinstance(builder, Heap)
    return builder
