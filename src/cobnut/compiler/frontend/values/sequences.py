"""Sequences whose items can be reached by a run-time position."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.control import readable
from cobnut.compiler.frontend.state.objects import Storage, objects
from cobnut.compiler.frontend.state.signals import NeedsStatic, Restart
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values import arrays, broadcasting, complexes, indexing
from cobnut.compiler.frontend.values.arrays import NUMBERS, Array, Size, Traced, as_array, as_list, stand_in
from cobnut.compiler.frontend.values.labelled import MISSING_ITEM, Labelled, without_labels
from cobnut.compiler.frontend.values.merging import Conflict, Form, Leaf, form_of, is_visible, structure
from cobnut.compiler.frontend.values.number_lists import NumberList
from cobnut.compiler.frontend.values.on_data import is_concrete
from cobnut.compiler.ir.emit import static
from cobnut.compiler.ir.nodes import FLOAT, KINDS, Value
from cobnut.compiler.ir.operations import Grow
from cobnut.data.table_kinds import PANDAS, is_frame, library_of

MAX_UNROLLED = 2000  # iterations of one loop
_MAX_DRAINED = 5_000_000


class Indexed(Traced):
    """A range, zip, enumerate or the like. `unrolled` ones hold objects that no loop can carry."""

    def __init__(
        self, length: Size, item: Callable[[Any], Any], sources: Sequence[Any], unrolled: bool = False
    ) -> None:
        self.length, self.item, self.sources, self.unrolled = static(length), item, sources, unrolled
        self.block, self._first_sizes = tracer().block, self._sizes()

    def __iter__(self) -> Iterator[Any]:
        if not isinstance(self.length, int):
            raise NeedsStatic(
                "The length of this sequence is known only at run time.", "Use a `for` loop over it."
            )
        return (self.item(i) for i in range(self.length))

    def ingredients(self) -> Sequence[Any] | None:
        return [self.length, *self.sources]

    @property
    def holds_complex(self) -> bool:
        return any(map(complexes.is_complex, self.sources))

    def each(self, action: Callable[[Any], object]) -> Indexed:
        return Indexed(self.length, lambda i: action(self.item(i)), [self.length, Traced()], self.unrolled)

    def __len__(self) -> int:
        return self.length  # type: ignore[no-any-return]

    def require_same_length(self) -> None:
        """For after a loop over it, which has taken the length once. Python would look at each turn."""
        for source in self.sources:
            if isinstance(source, Indexed):
                source.require_same_length()
        if self._sizes() != self._first_sizes:
            raise CompileError(
                "This list changes its length while a loop runs over it.", "Use `while`, or loop over a copy."
            )

    def _sizes(self) -> list[Any]:
        lists = [source for source in map(stand_in, self.sources) if isinstance(source, (list, Rows))]
        return [len(items) if isinstance(items, list) else static(items.state["length"]) for items in lists]

    def items(self) -> list[Any]:
        """All the items, each traced on its own."""
        if isinstance(self.length, int) and self.length > MAX_UNROLLED:
            reason = (
                f"This would repeat code for each of {self.length} items, and the limit is {MAX_UNROLLED}."
            )
            raise NeedsStatic(reason, "Keep the values in a NumPy array, and index that.")
        return [*iter(self)]

    def to_array(self) -> Array:
        with tracer().inside(tracer().indexed_block([tracer().convert(self.length, "int")])) as discarded:
            shape = as_array(self.item(discarded.params[0])).shape
        if not is_visible(shape):
            raise ValueError("the items do not all have one shape")
        return arrays.build((self.length, *shape), lambda index: as_array(self.item(index[0])).at(index[1:]))


class Choice(Traced):
    """One of many objects of the data, all of one type, by a run-time position. See `choices.py`."""

    def __init__(self, options: Sequence[Any], position: Value) -> None:
        self.options, self.position, self.block = options, position, tracer().block

    def to_array(self) -> Array:
        columns = [np.asarray(without_labels(option)) for option in self.options]
        if not _are_alike(columns):
            raise TypeError(f"expected a number or an array, not {arrays.describe(self.options[0])}")
        return _pick_ragged(columns, self.position)


def indexed(value: Any) -> Indexed:
    value = stand_in(value)
    if isinstance(value, Indexed):
        return value
    if complexes.is_complex_array(value):
        return Indexed(value.shape[0], lambda i: _row(value, i), [value])
    if isinstance(value, Labelled) and value.ndim > 1:
        if value.library != PANDAS:
            raise NeedsStatic("A loop cannot run over this frame.", "Loop over the names of its columns.")
        return indexed(list(value.axes[1]))
    if isinstance(value, Labelled) and value.missing is not None:
        raise CompileError(MISSING_ITEM)
    if is_frame(value) and id(value) in objects().scratch:
        return indexed(column_names(value))
    if isinstance(value, Labelled) or (
        library_of(value) and not is_frame(value) and _iterates_as_array(value)
    ):
        column = without_labels(value)
        return Indexed(column.shape[0], lambda i: _as_pythons(_row(column, i)), [column])
    if isinstance(value, NumberList) and value.known is not None:
        return Indexed(len(value), lambda i: _item(value, i), [value])
    if isinstance(value, Rows):
        return Indexed(value.length, value.row, [value])
    if isinstance(value, Choice) and isinstance(value.options[0], Iterator):
        return _one_of_iterators(value)
    if isinstance(value, Choice) and not hasattr(value.options[0], "columns"):
        return indexed(
            pick([tuple(o) for o in value.options], value.position) if _is_record(value) else value.to_array()
        )
    if isinstance(value, arrays.Wrapper):
        raise NeedsStatic("A loop cannot run over a matrix or a masked array.", "Loop over its indices.")
    if isinstance(value, range):
        return Indexed(len(value), lambda i: value.start + value.step * i, [])
    if isinstance(value, (*NUMBERS, Traced)) and not getattr(value, "ndim", 0):
        raise TypeError(f"cannot iterate over {arrays.describe(value)}")
    if isinstance(value, Array) and value.stands_for_list:
        return Indexed(value.shape[0], lambda i: _as_pythons(as_list(_row(value, i))), [value])
    if isinstance(value, (Array, np.ndarray)) and value.dtype.kind in KINDS:
        return Indexed(value.shape[0], lambda i: _row(value, i), [value])
    items = value if isinstance(value, (list, tuple)) else _drain(value)
    tabular = len(items) > 16 and (
        items is not value or id(value) not in objects().births or _is_numeric(items) or is_concrete(value)
    )
    return Indexed(len(items), lambda i: _item(items, i), [items], not tabular)


def _one_of_iterators(choice: Choice) -> Indexed:
    """As a group's `itertuples()` is, in a loop over groups. Its items are a stretch of all the groups'."""
    parts = [_drain(option) for option in choice.options] if choice.block is tracer().block else []
    if not (items := [item for part in parts for item in part]):
        raise NeedsStatic("This iterator may have been used already.", "Make it in the `for` line itself.")
    kind = type(items[0])
    if issubclass(kind, tuple) and kind.__module__.startswith("pandas"):  # each call has made a new class
        items = [kind(*row) if row._fields == items[0]._fields else row for row in items]
    lengths = np.array([len(part) for part in parts])
    start, length = (as_array(each).at([choice.position]) for each in (lengths.cumsum() - lengths, lengths))
    return Indexed(length, lambda i: pick(items, start + i), [length, Traced()])


def column_names(frame: Any) -> list[Any]:
    """With the columns that depend on parameters."""
    added = objects().scratch.get(id(frame), {})
    for name, column in added.items():
        readable(column, f"the column {name!r}")
    return list(dict.fromkeys([*frame.columns, *added]))


def _as_pythons(item: Any) -> Any:
    """Lists and columns give Python's own numbers, which raise where NumPy's give infinity."""
    if isinstance(item, Value):
        tracer().python_floats.add(item)
    return item.item() if isinstance(item, np.generic) else item


def _iterates_as_array(column: Any) -> bool:
    """Nulls and `pd.NA` are NaN in an array, but not in a loop."""
    is_plain = isinstance(column.dtype, np.dtype) if library_of(column) == PANDAS else not column.null_count()
    return is_plain and np.asarray(column).dtype.kind in KINDS


def _item(items: Sequence[Any], position: Any) -> Any:
    """As it is now: the loop that asks may have written to the list."""
    if isinstance(rows := stand_in(items), Rows):
        return rows.row(position)
    return items[position] if isinstance(position, int) else pick(items, position)


def _is_record(choice: Choice) -> bool:
    return isinstance(choice.options[0], np.void)


def _drain(iterable: Any) -> list[Any]:
    items = list(itertools.islice(iterable, _MAX_DRAINED + 1))
    if len(items) > _MAX_DRAINED:
        raise CompileError(f"This iterator has more than {_MAX_DRAINED:,} items.", "Use `range` or `while`.")
    return items


def _is_numeric(items: Sequence[Any]) -> bool:
    return all(isinstance(item, NUMBERS) or (isinstance(item, tuple) and _is_numeric(item)) for item in items)


def _row(array: Any, position: Any) -> Any:
    array = stand_in(array)
    if isinstance(array, np.ndarray) and isinstance(position, int):
        return array[position]
    if complexes.is_complex(array):
        return complexes.on_parts(lambda part: _row(part, position), array)
    array = as_array(array)
    if array.ndim == 1:
        return array.at([position])
    return array.view(array.shape[1:], lambda index: [position, *index], array.contiguous)


def pick(items: Sequence[Any], position: Value, fresh: bool = False) -> Any:
    """`items[position]` for a position that is in range. Like parts of the items are tabulated.

    Arrays that the function made may be copied into a table only if they are `fresh`: known to nothing else.
    """
    if isinstance(items, NumberList) and items.known is not None:
        return _as_pythons(as_list(_row(items.known, position)))
    items = [stand_in(item) for item in items]
    first = items[0]
    if all(item is first for item in items):
        return first
    if all(isinstance(item, NUMBERS) for item in items):
        with tracer().inside(tracer().home([item for item in items if isinstance(item, Value)])):
            table = as_array(items)
        are_pythons = all(type(item) in (int, float) for item in items)
        return _as_pythons(table.at([position])) if are_pythons else table.at([position])
    if all(
        complexes.is_number_or_array(item) and not getattr(item, "ndim", 0) for item in items
    ) and complexes.is_complex(items):
        return complexes.on_parts(lambda part: pick(part, position), items)
    if type(first) is np.ndarray and _are_alike(items):
        if all(objects().birthplace(item) is None or (fresh and objects().is_local(item)) for item in items):
            return _pick_ragged(items, position)
    elif all(
        isinstance(item, list) and _is_numeric(item) and objects().birthplace(item) is None for item in items
    ):
        return as_list(_pick_ragged([np.array(item) for item in items], position))
    parts = [structure(item) for item in items]
    if parts[0] is not None and all(part is not None and part[0] == parts[0][0] for part in parts):
        columns = zip(*(part[1] for part in parts if part), strict=True)
        return parts[0][2]([pick(column, position, fresh) for column in columns])
    if all(type(item) is type(first) and _is_fixed(item) for item in items):
        return Choice(items, position)
    raise NeedsStatic(
        f"A run-time index cannot choose among items such as {arrays.describe(first)}.",
        "Choose it with `if`." if callable(first) else "Put the values in one NumPy array, and index that.",
    )


def _are_alike(items: Sequence[Any]) -> bool:
    """Whether they are arrays of numbers that differ in their length at most."""
    return all(
        isinstance(item, np.ndarray)
        and item.ndim
        and item.dtype.kind in KINDS
        and item.shape[1:] == items[0].shape[1:]
        for item in items
    )


def _is_fixed(item: Any) -> bool:
    """Whether it is an object that nothing traced can be inside, or can change unnoticed."""
    if isinstance(item, (Value, Traced, list, tuple, set, dict)) or id(item) in objects().scratch:
        return False
    is_from_library = type(item).__module__.partition(".")[0] in (
        "pandas",
        "polars",
        "numpy",
        "cobnut",
        "builtins",
    )
    return is_concrete(item) and (is_from_library or objects().birthplace(item) is None)


def _pick_ragged(items: Sequence[np.ndarray], position: Value) -> Array:
    lengths = np.array([len(item) for item in items])
    if len(set(lengths)) == 1:
        return _row(np.stack(items), position)  # type: ignore[no-any-return]
    start, length = as_array(lengths.cumsum() - lengths).at([position]), as_array(lengths).at([position])
    return as_array(np.concatenate(items)).view(
        (length, *items[0].shape[1:]), lambda i: [start + i[0], *i[1:]], True
    )


class Rows(Traced):
    """A list that run-time code changes. Each number or array in its items has a growable buffer."""

    def __init__(self, items: list[Any], form: Form) -> None:
        builder = tracer()
        self.block, self.form, self.site = builder.block, form, builder.location
        self.state = objects().own({"length": len(items)})
        self.columns = [
            Storage(builder.alloc(leaf.type, (len(items), *(leaf.shape or ())), growable=True))
            for leaf in form.leaves()
        ]
        if len(items) > 16 and isinstance(form, Leaf):
            broadcasting.assign(self._column(0), items)
        else:
            for position, item in enumerate(items):
                self.put(position, item)

    @property
    def length(self) -> Size:
        length = static(self.state["length"])
        return length if isinstance(length, int) else tracer().apply("maximum", length, 0)

    @property
    def holds_complex(self) -> bool:
        return self.form.holds_complex

    def each(self, action: Callable[[Any], object]) -> Indexed:
        return indexed(self).each(action)

    def _column(self, number: int) -> Array:
        return Array(
            self.columns[number], (self.length, *(self.form.leaves()[number].shape or ())), lambda i: i
        )

    def row(self, position: Any) -> Any:
        return self.form.join(_row(self._column(k), position) for k in range(len(self.columns)))

    def put(self, position: Any, item: Any) -> None:
        wider = form_of([self.form.join(_example(leaf) for leaf in self.form.leaves()), item], varying=True)
        if wider.key() != self.form.key():
            if self.site not in tracer().lessons.float_lists and len(wider.leaves()) == len(self.columns):
                tracer().lessons.float_lists.add(self.site)
                raise Restart
            raise _unlike_items()
        for number, part in enumerate(self.form.split(item)):
            target = self._column(number)
            row = target.view(target.shape[1:], lambda index: [position, *index])
            broadcasting.assign(Array(Storage(target.buffer), row.shape, row.locate), part)
            if row.ndim and arrays.storage_of(part) is not target.storage:
                target.storage.pair_with(arrays.storage_of(part))

    def append(self, item: Any) -> None:
        position = self.state["length"]
        for column in self.columns:
            assert column.buffer is not None
            tracer().emit(Grow([column.buffer, tracer().convert(position + 1, "int")]))
        objects().assign(self.state, "length", position + 1)
        self.put(position, item)

    def to_array(self) -> Array:
        if isinstance(self.form, Leaf):
            return arrays.copy(self._column(0))
        return indexed(self).to_array()

    def get(self, key: Any) -> Any:
        if not isinstance(key, slice):
            return self.row(indexing.position(key, self.length))
        start, step, length = indexing.slice_range(key, self.length)
        return Indexed(length, lambda i: self.row(start + step * i), [self])


def _example(leaf: Leaf) -> Any:
    return (
        Value(leaf.type)
        if leaf.shape is None
        else Array(Storage(tracer().alloc(leaf.type, leaf.shape)), leaf.shape)
    )


def _unlike_items() -> NeedsStatic:
    return NeedsStatic(
        "A list that grows in a run-time loop or branch must hold numbers or arrays of one shape.",
        "Keep values of different kinds in separate lists.",
    )


def as_rows(items: Any, newcomer: Any) -> Rows:
    """Promote a list that is about to be given a new item at run time."""
    if isinstance(items, Rows):
        return items
    form = form_of([*items, newcomer], varying=True)
    with objects().promoting(items):
        sizes = [size for leaf in form.leaves() for size in leaf.shape or ()]
        if form.key() in (Form, Conflict) or not is_visible(items) or not is_visible(tuple(sizes)):
            raise _unlike_items()
        if tracer().location in tracer().lessons.float_lists:
            for leaf in form.leaves():
                leaf.type = FLOAT
        objects().promoted[id(items)] = Rows(items, form)
    return objects().promoted[id(items)]  # type: ignore[no-any-return]
