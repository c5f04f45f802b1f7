"""A generator is run to its end where it is made. That is refused if Python's laziness would show."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.state.objects import UNUSED, objects
from cobnut.compiler.frontend.values.arrays import Array, Traced, storage_of
from cobnut.compiler.frontend.values.merging import are_same, structure
from cobnut.compiler.frontend.values.sequences import Indexed, Rows


def _marks(value: object, depth: int = 4) -> Iterator[Any]:
    """What differs after the value, or anything in it, has been changed."""
    value = objects().promoted.get(id(value), value)
    parts: Iterable[Any] = ()
    if isinstance(value, (Array, np.ndarray)):
        yield from (
            (id(value.storage), value.storage.writes)
            if isinstance(value, Array)
            else [storage_of(value).writes]
        )
    elif isinstance(value, Rows):
        yield from (value.state["length"], *(column.writes for column in value.columns))
    elif isinstance(value, Traced):
        parts = value.ingredients() or () if callable(value) else ()
    elif isinstance(value, tuple) or id(value) in objects().births:
        parts = (structure(value) or ((), ()))[1]
    else:
        yield value
    for part in parts if depth else ():
        yield from _marks(part, depth - 1)


class State:
    """Of some values, to compare with later. `read` gives them as they then are."""

    def __init__(self, read: Callable[[], Iterable[object]]) -> None:
        self.read, self.values = read, list(read())
        self.marks = [list(_marks(value)) for value in self.values]

    def has_changed(self) -> bool:
        for before, first, value in zip(self.marks, self.values, self.read(), strict=True):
            now = list(_marks(first if value is UNUSED else value))  # its function has returned
            if len(now) != len(before) or not all(map(are_same, before, now)):
                return True
        return False


def eagerly(run: Callable[[], object], read: Callable[[], Iterable[object]]) -> Any:
    """The items that `run` gives, as an iterator. `read` gives what they depend on."""
    state = State(read)
    items = run()
    objects().generators[id(items)] = items, state
    return objects().as_iterator(items)


def require_undisturbed(iterator: object) -> None:
    """For where Python would take its items one by one, between other work or only in part."""
    for key, (items, state) in objects().generators.items():
        if (iterator is items or iterator is objects().promoted.get(key)) and state.has_changed():
            raise CompileError(
                "What this generator reads is changed before Python would have finished with it.",
                "Make a list of its items first, or write it as a plain loop.",
            )
    for source in iterator.sources if isinstance(iterator, Indexed) else ():
        require_undisturbed(source)


def require_unchanged_items(yielded: Iterable[State]) -> None:
    if any(state.has_changed() for state in yielded):
        raise CompileError("This generator changes an object after it has yielded it.", "Yield a copy.")
