"""Subscripts of columns and frames, where the table or the key depends on parameters or on a loop.

Where the labels and the key are known, pandas itself does the work: on a table of positions, from which
the values are then gathered.
"""

import math
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.state.objects import objects
from cobnut.compiler.frontend.state.signals import NeedsStatic, Raised
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values import arrays, broadcasting, choices, indexing
from cobnut.compiler.frontend.values.arrays import Array, Traced, as_array, fixed_shape, stand_in
from cobnut.compiler.frontend.values.broadcasting import map_elements
from cobnut.compiler.frontend.values.labelled import (
    MISSING_ITEM,
    Labelled,
    Selected,
    as_labelled,
    filled,
    is_labelled,
    require_same_labels,
    selection,
    without_labels,
)
from cobnut.compiler.frontend.values.on_data import is_concrete, run_now
from cobnut.compiler.frontend.values.sequences import Choice
from cobnut.compiler.ir.emit import require, select
from cobnut.compiler.ir.nodes import BOOL, FLOAT, INT, Value, as_value, identity
from cobnut.data.table_kinds import PANDAS, POLARS, library_of

INDEXERS = ("iloc", "iat", "loc", "at")
_WIDEST_LABELS = 10_000_000  # from the least to the greatest


class Indexer(Traced):
    """`table.iloc` and its like, under the names that pandas gives the parts of its own."""

    def __init__(self, table: Any, name: str) -> None:
        self.obj, self.name, self.block = table, name, tracer().block


def subscripted(owner: Any) -> tuple[Any, str] | None:
    """If `owner[key]` reaches into a table: that table, and the indexer's name or ""."""
    if isinstance(owner, Indexer) or type(owner).__module__ == "pandas.core.indexing":
        return stand_in(owner.obj), owner.name
    return (owner, "") if is_labelled(owner) else None


def _known_axes(table: Labelled) -> tuple[Any, ...]:
    if table.library != PANDAS or any(isinstance(labels, Selected) for labels in table.axes):
        raise NeedsStatic(
            "This needs labels that are known before the run.", "Use `.to_numpy()`, and go by position."
        )
    return table.axes


def table_of_positions(table: Labelled) -> Any:
    """A table with the same labels, which holds the place of each element."""
    axes, shape = _known_axes(table), fixed_shape(table.shape)
    return table.kind(np.arange(math.prod(shape)).reshape(shape), *axes)


def rearranged(table: Labelled, action: Callable[[Any], Any]) -> Any:
    """What an action of pandas gives that only moves elements about, with NaN where it finds none."""
    found = run_now(action, table_of_positions(table))
    places, shape = np.asarray(found, float), fixed_shape(table.shape)
    if not places.ndim:
        return table.at([*map(int, np.unravel_index(int(places), shape))])
    is_found = ~np.isnan(places)
    known = np.where(is_found, places, 0).astype(int)
    where = [_as_formula(part, is_found) for part in np.unravel_index(known, shape)]
    values = arrays.build(places.shape, lambda index: table.at([along(index) for along in where]))
    if is_found.all():
        return table.holding(values, found.axes)
    gapped = table.holding(map_elements(select, is_found, values, np.nan), found.axes)
    gapped.expects_gaps = True
    return gapped


def _as_formula(positions: np.ndarray, matters: np.ndarray) -> Callable[[Any], Any]:
    """Positions that go in even steps, as a slice's do, need no table."""
    first, grid = int(positions.flat[0]) if positions.size else 0, np.indices(positions.shape)
    steps = (
        [int(np.diff(positions, axis=k).flat[0]) if n > 1 else 0 for k, n in enumerate(positions.shape)]
        if positions.size
        else [0] * positions.ndim
    )
    if matters.all() and np.array_equal(positions, first + np.tensordot(steps, grid, 1)):
        return lambda index: sum((step * i for step, i in zip(steps, index, strict=True)), first)
    return as_array(np.ascontiguousarray(positions)).at


def is_mask(key: Any) -> bool:
    if isinstance(key, np.ndarray) or library_of(key):  # these may hold text or dates
        is_nullable_mask = getattr(getattr(key, "dtype", None), "kind", "") == "b"
        return is_nullable_mask or np.asarray(key).dtype == bool
    return (isinstance(key, Array) or is_labelled(key)) and as_array(key).type == BOOL


def _token(key: Any) -> Any:
    if isinstance(key, slice):
        return tuple(
            identity(end) if isinstance(end, Value) else end for end in (key.start, key.stop, key.step)
        )
    array = as_array(key)
    return (array.buffer, tracer().version(array.buffer)) if array.is_whole else object()


def _rows(table: Labelled, key: Any) -> Any:
    """By position, along the first axis."""
    values, labels = indexing.get_item(table.values, key), table.axes[0]
    if not isinstance(values, Array):
        if table.missing is not None:
            with tracer().guarded_by(()):
                require(~as_value(indexing.get_item(table.missing, key)), CompileError, MISSING_ITEM)
        return values
    if isinstance(key, slice):
        values = arrays.copy(values)  # neither library shares what is written
    if values.ndim < table.ndim:
        return table.holding(arrays.copy(values), table.axes[1:])
    if labels is not None and not isinstance(labels, Selected) and is_concrete(key):
        labels = labels[key]
    elif labels is not None:
        before = selection(labels)
        labels = Selected(before.among, indexing.get_item(before.positions, key), (before.token, _token(key)))
    missing = table.missing and indexing.get_item(table.missing, key)
    return Labelled(values, table.library, [labels, *table.axes[1:]], missing, table.is_table).after(table)


def _position_of_label(table: Labelled, key: Any) -> Any:
    index = _known_axes(table)[0]
    if isinstance(key, Choice):
        return choices.tabulate(lambda label: run_now(index.get_loc, label), key)
    labels = np.asarray(index)
    is_simple = labels.dtype.kind == "i" and index.is_unique and len(labels) > 0
    if not is_simple or as_array(key).type != INT or np.ptp(labels) > _WIDEST_LABELS:
        raise NeedsStatic(
            "A label that is known only at run time must be one of distinct integers.",
            "Use `.iloc`, or take a NumPy array out of the column first.",
        )
    low, lookup = int(labels.min()), np.full(np.ptp(labels) + 1, -1)
    lookup[labels - low] = np.arange(len(labels))
    is_in_order = np.array_equal(lookup, np.arange(len(lookup)))

    def find(label: Value) -> Value:
        require((label >= low) & (label < low + len(lookup)), KeyError, "{}", label)
        position = label - low if is_in_order else as_array(lookup).at([label - low])
        require(position >= 0, KeyError, "{}", label)
        return position

    return map_elements(find, key)


def _by_position(table: Labelled, how: str, key: Any) -> Any:
    """The key that picks the same rows from a plain array."""
    if is_mask(key) and is_labelled(key) and not how.startswith("i"):
        require_same_labels(as_labelled(key).axes[0], table.axes[0])
    key = _plain_mask(key) if is_mask(key) else without_labels(key)
    if table.library == POLARS or how.startswith("i") or is_mask(key) or (_counts_rows(key) and not how):
        return key
    if table.is_table is not True and not table.axes[0].equals(
        sys.modules[PANDAS].RangeIndex(len(table.axes[0]))
    ):
        raise NeedsStatic(
            "This is a column on some paths and an array on others.", "Use `.to_numpy()` on all."
        )
    if is_concrete(key):
        found = run_now(_subscript(how, key), table_of_positions(table))
        return np.asarray(found) if library_of(found) else int(found)
    if isinstance(key, slice):
        raise NeedsStatic("A slice by labels must be known before the run.", "Use `.iloc`.")
    return _position_of_label(table, key)


def _plain_mask(mask: Any) -> Any:
    """What is missing is not picked."""
    if library_of(mask) == PANDAS:
        return mask.to_numpy(dtype=bool, na_value=False)
    return filled(mask, False)


def _counts_rows(key: Any) -> bool:
    """Whether it is a slice by position. One between dates or names goes by label."""
    ends = (key.start, key.stop) if isinstance(key, slice) else ("",)
    return all(end is None or isinstance(end, (int, np.integer, Value)) for end in ends)


def _subscript(how: str, key: Any) -> Callable[[Any], Any]:
    return lambda table: (getattr(table, how) if how else table)[key]


def get_item(owner: Any, how: str, key: Any) -> Any:
    table = as_labelled(owner)
    if table.ndim == 1:
        if isinstance(key, tuple) and table.is_table is not True:
            return indexing.get_item(table.values, key)
        return _rows(table, _by_position(table, how, key))
    if isinstance(key, str) and not how and key in table.axes[1]:
        column = slice(None), list(table.axes[1]).index(key)
        missing = table.missing and indexing.get_item(table.missing, column)
        values = arrays.copy(indexing.get_item(table.values, column))
        return Labelled(values, table.library, table.axes[:1], missing).after(table)
    if is_concrete(key) and not isinstance(table.axes[0], Selected):
        return rearranged(table, _subscript(how, key))
    if how == "iloc" and isinstance(key, tuple) and isinstance(key[1], (int, Value)):
        return _rows(
            table.holding(indexing.get_item(table.values, (slice(None), key[1])), table.axes[:1]), key[0]
        )
    if (
        isinstance(key, tuple)
        or not (how or isinstance(key, slice) or is_mask(key))
        or getattr(key, "ndim", 0) > 1
    ):
        raise NeedsStatic(
            "This subscript of a frame must be known before the run.",
            "Take a NumPy array of numbers out of it first, and index that.",
        )
    return _rows(table, _by_position(table, how, key))


def writable(column: Any) -> Labelled:
    """The column as a target of run-time writes. Every name for it then stands for the same buffer."""
    if not isinstance(column, Labelled):
        with objects().promoting(column):
            table = as_labelled(column)
            objects().promoted[id(column)] = table.holding(arrays.copy(table.values))
    return as_labelled(column)


def set_item(owner: Any, how: str, key: Any, value: Any) -> None:
    if as_labelled(owner).ndim > 1 or as_labelled(owner).missing is not None:
        raise NeedsStatic("This write to a table is not supported.", "Write to a NumPy array instead.")
    table = writable(owner)
    if table.is_read_only or (as_array(value).type == FLOAT and table.type != FLOAT):
        raise CompileError("This column cannot take the write.", "Write to `column.astype(float)`, a copy.")
    try:
        with tracer().guarded_by(()):  # pandas raises no KeyError here
            place = _by_position(table, how, key)
    except Raised as raised:
        if isinstance(raised.exception, KeyError):
            raise CompileError(
                "A write cannot add a row in compiled code.", "Start with all the labels."
            ) from None
        raise
    if is_labelled(value) and not how.startswith("i"):
        given = as_labelled(value)
        if is_mask(key) and given.shape == table.shape:  # pandas picks the same labels from it
            given = get_item(given, "", key)
        require_same_labels(given.axes[0], _rows(table, place).axes[0])
        value = given.values
    indexing.set_item(table.values, place, without_labels(value))


def new_column(frame: Any, value: Any) -> Labelled:
    """What `frame[name] = value` stores."""
    labels = frame.index
    if library_of(value) and is_concrete(value):
        value = (
            run_now(operator.methodcaller("reindex", labels), value)
            if not value.index.equals(labels)
            else value
        )
    elif is_labelled(value):
        require_same_labels(as_labelled(value).axes[0], labels)
    values = arrays.copy(broadcasting.broadcast_to(as_array(value), (len(frame),)))
    column = Labelled(arrays.read_only(values), PANDAS, [labels])
    if is_labelled(value):
        column.after(as_labelled(value)).missing = as_labelled(value).missing
    return column
