"""Reading and writing `owner[key]`, on any mixture of data and traced values."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from cobnut.compiler.frontend import registry
from cobnut.compiler.frontend.calling import calls, table_moves
from cobnut.compiler.frontend.calling.operators import may_change_now, special_method
from cobnut.compiler.frontend.control import fork, readable
from cobnut.compiler.frontend.state.objects import objects
from cobnut.compiler.frontend.state.signals import NeedsStatic
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values import (
    arrays,
    borrowing,
    choices,
    complexes,
    indexing,
    labelled,
    table_items,
)
from cobnut.compiler.frontend.values.arrays import NUMBERS, Array, as_array, describe, stand_in
from cobnut.compiler.frontend.values.labelled import Labelled
from cobnut.compiler.frontend.values.merging import left_over
from cobnut.compiler.frontend.values.on_data import is_concrete, run_now
from cobnut.compiler.frontend.values.sequences import (
    Choice,
    Indexed,
    Rows,
    as_rows,
    column_names,
    indexed,
    pick,
)
from cobnut.compiler.ir.emit import apply
from cobnut.compiler.ir.nodes import KINDS, Value
from cobnut.data.table_kinds import is_frame, library_of

_MOST_LISTS = 32


def get_item(owner: object, key: object) -> Any:
    if (reached := table_items.subscripted(owner)) and has_added_columns(reached[0]):
        return _item_of_frame(*reached, key)
    if reached and _needs_traced_table(reached[0], key):
        return table_items.get_item(*reached, key)
    if isinstance(owner, Choice) or isinstance(key, Choice):
        if choices.can_tabulate(owner, key) or isinstance(owner, dict):
            return choices.tabulate(get_item, owner, key)
        if isinstance(owner, Choice) and not _are_positional(owner.options):
            raise _needs_known_key(owner.options[0])
        owner = as_array(owner) if isinstance(owner, Choice) else owner
    if isinstance(owner, arrays.Complex) or (complexes.is_complex_array(owner) and not is_concrete(key)):
        return complexes.on_parts(lambda part: _item_of_array(part, key), owner)
    if isinstance(owner, (Array, Value, int)):
        return _item_of_array(owner, key)
    if isinstance(owner, Rows):
        return owner.get(key)
    if isinstance(owner, Indexed):
        return owner.item(indexing.position(key, owner.length))
    method = (
        special_method(owner, "__getitem__")
        if not isinstance(owner, (dict, tuple, list, np.ndarray))
        else None
    )
    if method:
        return calls.call(method, key)
    if is_concrete(key):
        return readable(run_now(operator.getitem, owner, key), "this item")
    if isinstance(owner, (list, tuple, range)) and isinstance(key, Value):
        return (
            pick(owner, tracer().convert(indexing.position(key, len(owner)), "int"))
            if owner
            else run_now(owner.__getitem__, 0)
        )
    if entry := registry.find_method(owner, "__getitem__"):
        return calls.use(entry, "[]", (owner, key), {})
    if _is_indexed_like_array(owner):
        return _item_of_array(owner, key)
    if keys := choices.among_values(key):
        return choices.tabulate(get_item, owner, keys)
    raise _needs_known_key(owner)


class _OneOfLists(calls.Traceable):
    """A method of the list at a run-time position. Each list gets a branch of its own."""

    def __init__(self, lists: list[Any], position: Value, name: str) -> None:
        self.lists, self.position, self.name = lists, position, name

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        for k, items in enumerate(self.lists):
            method = functools.partial(calls.list_method(items, self.name), *args, **kwargs)
            fork(apply("eq", self.position, k), method, lambda: None)


def adding_to_item(owner: object, key: object, name: str) -> calls.Traceable | None:
    """`owner[key].append` or `.extend`, if that chooses among a few lists at run time."""
    if not isinstance(owner, (list, tuple, dict)) or not isinstance(key, (Value, Choice)):
        return None
    lists = list(owner.values() if isinstance(owner, dict) else owner)
    if len(lists) > _MOST_LISTS or not all(
        type(item) is list and objects().birthplace(item) for item in lists
    ):
        return None
    if isinstance(owner, dict):
        position = get_item({name: k for k, name in enumerate(owner)}, key)
    else:
        position = indexing.position(key, len(lists))
    return _OneOfLists(lists, position, name) if isinstance(position, Value) else None


def has_added_columns(value: object) -> bool:
    """Whether it is a frame of data with columns that depend on parameters, which are kept beside it."""
    return id(value) in objects().scratch and is_frame(value)


def with_added_columns(made: object, frame: object, convert: Callable[[Any], Any]) -> Any:
    """`made` comes from the frame's data. Give it the frame's other columns, converted in the same way."""
    for name in objects().scratch.get(id(frame), ()):
        write_scratch(made, name, convert(get_item(frame, name)))
    return made


def _is_cell_key(how: str, key: object) -> bool:
    return how in ("loc", "at") and isinstance(key, tuple) and len(key) == 2 and isinstance(key[1], str)


def _item_of_frame(frame: Any, how: str, key: Any) -> Any:
    added = objects().scratch[id(frame)]
    if isinstance(key, str) and not how:
        return readable(added[key], f"`.{key}`") if key in added else run_now(operator.getitem, frame, key)
    if _is_cell_key(how, key):
        return get_item(_indexer(get_item(frame, key[1]), how), key[0])
    if is_concrete(key) and (isinstance(key, slice) or table_items.is_mask(key)) and np.ndim(key) < 2:
        rows = run_now(operator.getitem, _indexer(frame, how), key)
        return with_added_columns(rows, frame, lambda column: get_item(_indexer(column, how), key))
    if is_concrete(key):
        return table_moves.moved(lambda table: _indexer(table, how)[key], frame)
    return table_items.get_item(frame, how, key)


def _indexer(table: object, how: str) -> Any:
    if not how:
        return table
    return table_items.Indexer(table, how) if isinstance(table, Labelled) else getattr(table, how)


def _needs_traced_table(table: object, key: object) -> bool:
    """Otherwise its library picks the item now: once, or for each value that the key may have."""
    if isinstance(table, Labelled):
        return True
    if isinstance(table, Choice):
        return not choices.can_tabulate(table, key)
    if is_concrete(key) or isinstance(key, Choice):
        return False
    holds_numbers = labelled.without_labels(table).dtype.kind in KINDS
    return holds_numbers and (not is_frame(table) or isinstance(key, (Array, slice)))


def _item_of_array(owner: object, key: object) -> Any:
    item = indexing.get_item(as_array(owner), key)
    is_list = isinstance(owner, (list, tuple)) or getattr(owner, "stands_for_list", False)
    return arrays.as_list(item) if is_list and isinstance(key, (slice, *NUMBERS)) else item


def _needs_known_key(owner: object) -> NeedsStatic:
    return NeedsStatic(
        f"A {type(owner).__name__} needs a key that is known before the run.",
        "Take a NumPy array of numbers out of it first, and index that.",
    )


def _is_indexed_like_array(owner: object) -> bool:
    if isinstance(owner, np.ndarray):
        return owner.dtype.kind in KINDS
    if library_of(owner) or not hasattr(owner, "__array__"):
        return isinstance(owner, (list, tuple))
    return isinstance(owner, list) or (np.ndim(owner) == 1 and np.asarray(owner).dtype.kind in KINDS)


def _are_positional(columns: Any) -> bool:
    return all(map(_is_indexed_like_array, columns))


def _must_promote(items: list[Any], key: object) -> bool:
    is_promoted_later = tracer().location in tracer().lessons.promoting_writes and not objects().is_local(
        items
    )
    return isinstance(key, Value) or is_promoted_later


def _writes_nothing(owner: object, key: object, value: object) -> bool:
    """Such as a repair of the gaps in data that have none. The array then stays known."""
    if not (isinstance(owner, np.ndarray) and isinstance(key, np.ndarray) and key.dtype == bool):
        return False
    return is_concrete(owner, key, value) and not key.any()


def set_item(owner: object, key: object, value: object) -> None:
    owner = stand_in(owner)  # working out the key may have promoted it
    refuse_write_to_choice(owner)
    if may_change_now(owner, key, value):
        run_now(operator.setitem, owner, key, value)
    elif _writes_nothing(owner, key, value):
        run_now(operator.setitem, owner, key, value)  # which may still raise
    elif reached := table_items.subscripted(owner):
        _set_in_table(owner, *reached, key, value)
    elif complexes.is_complex_array(owner):
        complexes.write(owner, value, lambda part, new: indexing.set_item(part, key, stand_in(new)))
    elif isinstance(owner, (Array, np.ndarray)):
        indexing.set_item(arrays.writable(owner), key, stand_in(arrays.unwrapped(value)))
    elif borrowing.is_from_outside(owner) and not special_method(owner, "__setitem__"):
        borrowing.write_outside(owner, key, value)
    elif isinstance(owner, Rows) or (isinstance(owner, list) and _must_promote(owner, key)):
        rows = as_rows(owner, value)
        rows.put(indexing.position(key, rows.length), value)
    elif method := special_method(owner, "__setitem__"):
        calls.call(method, key, value)
    else:
        objects().require_writable(owner)
        if (
            not is_concrete(key)
            or not isinstance(owner, (list, dict))
            or (isinstance(key, slice) and not objects().is_local(owner))
        ):
            raise NeedsStatic(
                f"This write to {describe(owner)} is not supported.", "Write to a NumPy array instead."
            )
        if isinstance(key, slice):
            owner[key] = indexed(value).items()
        else:
            objects().assign(
                owner, indexing.position(key, len(owner)) if isinstance(owner, list) else key, value
            )


def delete_item(owner: object, key: object) -> None:
    if not (isinstance(owner, dict) and is_concrete(key)):
        raise NeedsStatic("`del` can only take a known key out of a dict.", "Make a new value without it.")
    calls.call(owner.pop, key)


def _set_in_table(owner: object, table: Any, how: str, key: Any, value: Any) -> None:
    if library_of(table):
        objects().require_writable(table)
    if objects().is_local(table) and is_concrete(table, key, value):
        objects().note_changed_data()
        run_now(operator.setitem, owner, key, value)
    elif is_frame(table) and not how and isinstance(key, str) and not hasattr(type(table), key):
        write_scratch(table, key, table_items.new_column(table, value))
    elif is_frame(table) and _is_cell_key(how, key) and not hasattr(type(table), key[1]):
        column = table_items.new_column(
            table, get_item(table, key[1]) if key[1] in column_names(table) else np.nan
        )
        column = column.holding(arrays.copy(column.values))
        table_items.set_item(column, how, key[0], value)
        write_scratch(table, key[1], column.holding(arrays.read_only(column.values)))
    else:
        table_items.set_item(table, how, key, value)


def write_scratch(owner: Any, name: str, value: object) -> None:
    """Keep an attribute or a column beside its object, which never sees it."""
    builder = tracer()
    scratch = objects().scratch.setdefault(id(owner), {})
    objects().births[id(scratch)] = scratch, objects().birthplace(owner) or builder.root
    if is_frame(owner) and name in owner.columns:
        scratch.setdefault(name, owner[name])
    elif hasattr(owner, name):
        old = getattr(owner, name)
        scratch.setdefault(name, old if objects().birthplace(owner) else left_over(old))
    objects().assign(scratch, name, value)


def refuse_write_to_choice(owner: object) -> None:
    if isinstance(owner, Choice):
        raise NeedsStatic("Which object this changes is known only at run time.", "Use a local variable.")
