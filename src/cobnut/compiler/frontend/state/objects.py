"""The Python objects that a traced function can reach, and what may be done to them.

Objects that the function did not make are data and are never written. One that it made is changed
on the spot while that is safe: in the block where it was made. From inside a run-time branch or
loop, a variable, item or attribute is changed through a journal, so that the branch can undo and
merge it, and an array or list is first promoted to a run-time buffer.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar, cast

import numpy as np

from cobnut.compiler.errors import CompileError, Location
from cobnut.compiler.frontend.state.loans import USE_A_COPY, ArrayLoan, Ledger
from cobnut.compiler.frontend.state.reachable import ATOMS, SHARED, Caches, may_remember, note_reachable
from cobnut.compiler.frontend.state.signals import Lessons, NeedsStatic, Restart, Retrace
from cobnut.compiler.ir.builder import Builder, current
from cobnut.compiler.ir.nodes import DTYPES, Block, Value
from cobnut.data.ownership import root_of
from cobnut.data.table_kinds import library_of

T = TypeVar("T")


class Marker:
    def __init__(self, name: str) -> None:
        self.name = name


UNBOUND = Marker("a variable without a value")
UNUSED = Marker("a value that nothing will read")

Place = tuple[int, Any]  # the id of a dict or list, and a key
Journal = dict[Place, tuple[Any, Any]]  # the container and the old value


class WritesToData(NeedsStatic):
    pass


def write_to_data() -> CompileError:
    """In an unrolled loop the object may be one that can be borrowed."""
    return WritesToData(
        "This writes to data, or to an object from outside, so the plain function may change between calls.",
        USE_A_COPY,
    )


class Storage:
    """The memory behind an array and its views.

    Where control flow merges arrays it copies them, though in Python they would still be one. Such
    copies are twins: a write to one makes the others stale, and reading a stale one is refused.
    """

    ledger: Ledger | None = None  # of an array from outside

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

    @property
    def has_twins(self) -> bool:
        return bool(self.twins)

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
            objects().twins_read.add(self)

    def before_write(self) -> None:
        if self.is_data or any(twin.is_data or twin.ledger for twin in self.twins):
            raise write_to_data()
        self.writes += 1
        for twin in self.twins:
            twin.stale = True
            objects().made_stale.append(twin)


class Planes(Storage):
    """Behind a complex array that the function made: a storage for each of its two parts."""

    def __init__(self) -> None:
        super().__init__(None)
        self.planes = Storage(None), Storage(None)

    def before_read(self) -> None:
        for plane in self.planes:
            plane.before_read()

    def before_write(self) -> None:
        for plane in self.planes:
            plane.before_write()

    @property
    def has_twins(self) -> bool:
        return any(plane.twins for plane in self.planes)


class Snapshot(Storage):
    """An array that the function made from data alone, read as data. A view of it may outlive that state."""

    def __init__(self, buffer: Value | None, original: Storage) -> None:
        super().__init__(buffer, is_data=True)
        self.original, self.writes, self.site = original, original.writes, current().location

    def before_read(self) -> None:
        if self.writes != self.original.writes:
            self.before_write()
        super().before_read()

    def before_write(self) -> None:
        if self.site not in objects().lessons.live_views:
            objects().lessons.live_views.add(self.site)
            raise Restart
        super().before_write()


class Objects:
    """Which objects the function has made and where, which share memory, and what stands in for them."""

    def __init__(self, builder: Builder, lessons: Lessons) -> None:
        self.builder, self.lessons = builder, lessons
        self.births: dict[int, tuple[object, Block]] = {}
        self._outside: dict[int, object] = {}
        self._caches = Caches(self._outside)
        self.storages: dict[int, Storage] = {}  # by the id of a NumPy array that the function made
        self.promoted: dict[int, Any] = {}  # lists and columns
        self.merged: set[int] = set()  # containers that control flow rebuilt, and so no longer alias
        self.iterators: dict[int, Any] = {}  # sequences that stand for what Python can run through once
        self.generators: dict[int, tuple[Any, Any]] = {}  # their items, and the state that those came from
        self.in_tables: set[int] = set()  # the ids of arrays behind columns and frames that may yet change
        self.attributes_read: set[tuple[int, str]] = set()
        self.counters: set[tuple[int, str]] = set()  # attributes whose `+= 1` was skipped
        self.scratch: dict[int, dict[str, Any]] = {}  # attributes written to objects from outside
        self.lent: set[int] = set()  # containers from outside, of which only some items may be set
        self.seeded: dict[int | str, object] = {}  # generators of random numbers; see `seeded_draws.py`
        self.bound: dict[Any, tuple[np.ndarray, Value]] = {}
        self.journals: list[tuple[Block, Journal]] = []
        self.twins_read: set[Storage] = set()
        self.made_stale: list[Storage] = []
        self.unmerged: dict[int, set[Location | None]] = {}  # by list: writes that a branch may yet undo

    def require_writable(self, container: object) -> None:
        if id(container) not in self.births or id(container) in self.lent:
            raise write_to_data()
        if id(container) in self.merged:
            reason = f"Which {type(container).__name__} this changes depends on a run-time branch or loop."
            raise NeedsStatic(reason, "Change a copy of it.")

    def loan_of(self, root: np.ndarray) -> ArrayLoan:
        """For an array from outside that is about to be written."""
        loans = self.lessons.loans
        if loans is None or id(root) not in loans.lasting or root.base is not None:
            raise write_to_data()
        if root.dtype not in DTYPES.values() or not root.flags.writeable or not root.ndim:
            raise write_to_data()
        if id(root) not in loans.arrays:
            loans.arrays[id(root)] = ArrayLoan(root)
            raise Restart
        return loans.arrays[id(root)]

    def own(self, made: T) -> T:
        self.births[id(made)] = made, self.builder.block
        return made

    def as_iterator(self, made: T) -> T:
        self.iterators[id(made)] = made
        return made

    def is_iterator(self, value: object) -> bool:
        return any(value is made or value is self.promoted.get(key) for key, made in self.iterators.items())

    def adopt(self, result: object, sources: Sequence[object]) -> None:
        """Own what a call on data has made: the parts of its result that its sources do not lead to."""
        if not isinstance(result, ATOMS):
            note_reachable(sources, self._outside, self.births)
            if any(map(may_remember, sources)):
                self._caches.note_growth(self.births)
            self._caches.note_new()
            self._adopt(result, depth=3)

    def _adopt(self, made: object, depth: int) -> None:
        made = root_of(made) if isinstance(made, np.ndarray) else made
        if isinstance(made, (*ATOMS, *SHARED, Value)) or id(made) in self._outside or id(made) in self.births:
            return
        if isinstance(made, np.ndarray):
            if made.base is None:
                self.storages[id(self.own(made))] = Planes() if made.dtype == complex else Storage(None)
            return
        parts = made if isinstance(made, (dict, list, tuple)) else getattr(made, "__dict__", ())
        self.own(made), self.own(parts)
        if depth and len(parts) <= 256 and not library_of(made):
            for part in parts.values() if isinstance(parts, dict) else parts:
                self._adopt(part, depth - 1)

    def birthplace(self, made: object) -> Block | None:
        """The innermost open block around where the function made the object, or None for data."""
        _, block = self.births.get(id(root_of(made) if isinstance(made, np.ndarray) else made), (None, None))
        return block and next(outer for outer in block.ancestors() if self.builder.is_open(outer))

    def is_local(self, made: object) -> bool:
        return self.birthplace(made) is self.builder.block

    def note_changed_data(self) -> None:
        changing = self.storages.keys() | self.in_tables
        self.bound = {key: entry for key, entry in self.bound.items() if key[0] not in changing}

    @contextmanager
    def promoting(self, made: object) -> Iterator[None]:
        """Emit where the object was made; then trace again any loop that has since begun."""
        home = self.birthplace(made)
        if home is None or id(made) in self.lent:
            raise write_to_data()
        if sites := self.unmerged.get(id(made), set()) - self.lessons.promoting_writes:
            self.lessons.promoting_writes |= sites
            raise Restart
        with self.builder.inside(home):
            yield
        if loop := next((block for block in self.builder.open[home.depth + 1 :] if block.repeats), None):
            raise Retrace(loop)

    def assign(self, container: object, key: object, value: object) -> None:
        if isinstance(container, list):
            sites = self.unmerged.setdefault(id(container), set())
            sites.clear() if self.is_local(container) else sites.add(self.builder.location)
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
            with self.builder.inside(block):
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


class _HasObjects(Protocol):
    objects: Objects


def objects() -> Objects:
    return cast(_HasObjects, current()).objects
