"""The user's data, as private copies whose numbers are float64, int64 or bool.

Work on data alone runs as ordinary Python, in whatever type it is given. Widening once, here, is what makes
a float32 or int32 column give the same density as a float64 one. All else about the data stays as it is.
"""

import copy
import dataclasses
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from cobnut.compiler.frontend.values.number_lists import NumberList
from cobnut.data.ownership import WIDEST, promise_unchanging, root_of, widened
from cobnut.data.table_kinds import PANDAS, is_frame, library_of

_NUMBERS = (int, float, np.integer, np.floating, np.bool_)


def _array(array: np.ndarray) -> np.ndarray:
    if array.dtype == object and _holds_numbers(array.tolist()):
        return _numbers(array.tolist())
    if array.dtype.names:
        fields = [(name, array.dtype[name]) for name in array.dtype.names]
        return array.astype(
            [(name, WIDEST.get(kind.base.kind, kind.base), kind.shape) for name, kind in fields]
        )
    return widened(array)


def _holds_numbers(items: object) -> bool:
    """Whether this is a non-empty list of numbers, or a rectangular nest of such lists."""
    if not isinstance(items, list) or not items:
        return False
    if isinstance(items[0], list):
        return all(map(_holds_numbers, items)) and len({_outline(item) for item in items}) == 1
    return all(issubclass(kind, _NUMBERS) for kind in set(map(type, items)))


def _outline(items: object) -> tuple[int, ...]:
    return (len(items), *_outline(items[0])) if isinstance(items, list) else ()


def _numbers(items: list[object]) -> np.ndarray:
    array = np.array(items)
    return array.astype(float) if array.dtype == object else _array(array)  # integers beyond 64 bits


def _number_list(items: list[Any], array: np.ndarray) -> NumberList:
    if array.ndim > 1:
        return NumberList(map(_number_list, items, array), array)
    return NumberList(items if set(map(type, items)) <= {int, float, bool} else array.tolist(), array)


def _wider(column: Any) -> Any:
    """The type that a column of pandas is to have."""
    dtype = column.dtype
    if dtype.kind == "O" and _holds_numbers(column.tolist()):
        return _numbers(column.tolist()).dtype
    if dtype.kind not in "fiu" or hasattr(dtype, "fill_value"):  # a sparse one stays so
        return dtype
    is_real = dtype.kind == "f" or (dtype.kind == "u" and column.max() > np.iinfo(np.int64).max)
    name = "float64" if is_real else "int64"
    if isinstance(dtype, np.dtype):
        return name
    return f"{name}[pyarrow]" if hasattr(dtype, "pyarrow_dtype") else name.capitalize()


def _columns(table: Any) -> list[Any]:
    return [column for _, column in table.items()] if is_frame(table) else [table]


def _table(table: Any) -> object:
    if library_of(table) != PANDAS:
        from cobnut.target import polars_columns

        return polars_columns.widened(table)
    private = table.copy()
    for position, column in enumerate(_columns(table)):
        if (wider := _wider(column)) != column.dtype:
            if not is_frame(table):
                return _table(table.astype(wider))
            private.isetitem(position, column.astype(wider))
    for column in _columns(private):
        if isinstance(column.dtype, np.dtype):
            promise_unchanging(root_of(np.asarray(column)))
    return private


def _cleaned(value: Any) -> object:
    if type(value) in (np.ndarray, np.memmap):
        return _array(value)
    if isinstance(value, np.generic) and value.dtype.kind in WIDEST:
        return _array(np.asarray(value))[()]
    if library_of(value):
        return _table(value)
    return (
        _number_list(value, _numbers(value)) if isinstance(value, list) and _holds_numbers(value) else value
    )


def _rebuilt(value: Any, convert: Callable[[object], object]) -> Any:
    """A copy of a nest of containers, with `convert` applied to each array, table and list of numbers."""

    def inner(part: object) -> object:
        return _rebuilt(part, convert)

    if type(value) is list and not _holds_numbers(value):
        return [*map(inner, value)]
    if type(value) is tuple:
        return tuple(map(inner, value))
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(inner, value))
    if isinstance(value, dict):
        rebuilt = copy.copy(value)
        for key, item in value.items():
            rebuilt[key] = inner(item)
        return rebuilt
    if isinstance(value, SimpleNamespace):
        return SimpleNamespace(**{name: inner(part) for name, part in vars(value).items()})
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        record = copy.copy(value)
        for field in dataclasses.fields(value):
            if hasattr(value, field.name):
                object.__setattr__(record, field.name, inner(getattr(value, field.name)))
        return record
    return convert(value) if type(value) is list or not isinstance(value, list) else value


def clean(value: object) -> Any:
    """`value` with every array, list of numbers, column and frame in it replaced by a wide copy."""
    return _rebuilt(value, _cleaned)


def _is_narrow(value: Any) -> bool:
    if library_of(value) == PANDAS:
        return any(_wider(column) != column.dtype for column in _columns(value))
    if library_of(value):
        from cobnut.target import polars_columns

        return polars_columns.is_narrow(value)
    if isinstance(value, list):
        is_nested = isinstance(value[0], list)
        return any(map(_is_narrow, value if is_nested else {type(item): item for item in value}.values()))
    if not isinstance(value, (np.ndarray, np.generic)):
        return False
    dtypes = [field[0].base for field in (value.dtype.fields or {}).values()] or [value.dtype]
    return any(dtype.kind in WIDEST and dtype != WIDEST[dtype.kind] for dtype in dtypes)


def as_given(value: object) -> Any:
    """The caller's own objects, for the check against plain Python. Only narrow numbers are widened.

    Tables and lists are shallow copies, which spare the caller a helper that adds a column or sorts a list.
    """

    def kept(part: object) -> object:
        if _is_narrow(part):
            return _cleaned(part)
        return copy.copy(part) if library_of(part) or isinstance(part, list) else part

    return _rebuilt(value, kept)
