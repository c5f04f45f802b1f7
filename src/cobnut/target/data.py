"""The user's data, as private arrays of float64, int64 or bool.

Work on data alone runs as ordinary NumPy, in whatever type it is given. Widening once, here, is
what makes a float32 or int32 column give the same density as a float64 one.
"""

import copy
import dataclasses
from types import SimpleNamespace
from typing import Any

import numpy as np

from cobnut.compiler.ownership import promise_unchanging

_WIDEST = {"f": np.float64, "i": np.int64, "u": np.int64, "b": np.bool_}
_NUMBERS = (int, float, np.integer, np.floating, np.bool_)


class Column(np.ndarray):
    """A data frame's column as a NumPy array. What an array lacks is left to the column's library."""

    _kind: Any = None
    _original: Any = None

    def __array_finalize__(self, parent: Any) -> None:
        self._kind = getattr(parent, "_kind", None)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if array.ndim == 0 else super().__array_wrap__(array, context, False)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self._kind, name):
            raise AttributeError(f"This column has no attribute {name!r}.")
        return getattr(self._kind(np.asarray(self)) if self._original is None else self._original, name)

    @property
    def values(self) -> np.ndarray:
        return np.asarray(self)

    iloc = values

    def to_numpy(self, dtype: Any = None, copy: bool = False) -> np.ndarray:
        return np.array(self, dtype=dtype, copy=copy or None)

    # pandas and polars divide by n - 1, and the user's function was written for them.
    def var(self, *args: Any, ddof: Any = 1, **options: Any) -> Any:
        return np.asarray(self).var(*args, ddof=ddof, **options)

    def std(self, *args: Any, ddof: Any = 1, **options: Any) -> Any:
        return np.asarray(self).std(*args, ddof=ddof, **options)


class Frame:
    """A data frame whose columns come out as clean arrays. Anything else is left to the frame's library."""

    def __init__(self, original: Any) -> None:
        self._original = original
        self._columns = {name: _column(original[name]) for name in original.columns}

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str | int) and key in self._columns:
            return self._columns[key]
        return clean(self._original[key])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in self._columns and not hasattr(type(self._original), name):
            return self._columns[name]
        return clean(getattr(self._original, name))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(np.column_stack(list(self._columns.values())), dtype=dtype)

    def to_numpy(self, dtype: Any = None) -> np.ndarray:
        return np.asarray(self, dtype=dtype)

    def __len__(self) -> int:
        return len(self._original)

    def __iter__(self) -> Any:
        return iter(self._columns)

    def __contains__(self, name: object) -> bool:
        return name in self._columns


def is_tabular(value: Any) -> bool:
    """Whether this is a frame or a column of pandas or polars, decided without importing either."""
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(value).__mro__}
    return any(library in ("pandas", "polars") and name in ("Series", "DataFrame") for library, name in kinds)


def _column(series: Any) -> Any:
    column = _array(np.asarray(series.to_numpy())).view(Column)
    column._kind, column._original = type(series), series
    return column


def _array(array: np.ndarray) -> np.ndarray:
    if array.dtype == object and _holds_numbers(array.tolist()):
        return _numbers(array.tolist())
    if array.dtype.names:
        fields = [(name, array.dtype[name]) for name in array.dtype.names]
        return array.astype(
            [(name, _WIDEST.get(kind.base.kind, kind.base), kind.shape) for name, kind in fields]
        )
    if array.dtype.kind not in _WIDEST:
        return array
    too_big = array.dtype == np.uint64 and array.size and array.max() > np.iinfo(np.int64).max
    # A file mapped for reading cannot be changed through this array, and may not fit in memory.
    share = isinstance(array, np.memmap) and not array.flags.writeable
    kind = np.float64 if too_big else _WIDEST[array.dtype.kind]
    return promise_unchanging(np.array(array, dtype=kind, order="C", copy=None if share else True))


def _holds_numbers(items: Any) -> bool:
    """Whether this is a non-empty list of numbers, or a rectangular nest of such lists."""
    if not isinstance(items, list) or not items:
        return False
    if isinstance(items[0], list):
        return all(map(_holds_numbers, items)) and len({_outline(item) for item in items}) == 1
    return all(issubclass(kind, _NUMBERS) for kind in set(map(type, items)))


def _outline(items: Any) -> tuple[int, ...]:
    return (len(items), *_outline(items[0])) if isinstance(items, list) else ()


def _numbers(items: list[Any]) -> np.ndarray:
    array = np.array(items)
    return array.astype(float) if array.dtype == object else _array(array)  # integers beyond 64 bits


def clean(value: Any) -> Any:
    """`value` with every array, list of numbers and column in it replaced by a clean copy."""
    if type(value) in (np.ndarray, np.memmap):
        return _array(value)
    if isinstance(value, np.generic) and value.dtype.kind in _WIDEST:
        return _array(np.asarray(value))[()]
    if is_tabular(value):
        return Frame(value) if hasattr(type(value), "columns") else _column(value)
    if type(value) is list:
        return _numbers(value) if _holds_numbers(value) else [clean(item) for item in value]
    if type(value) is tuple:
        return tuple(map(clean, value))
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(clean, value))
    if isinstance(value, dict):
        cleaned = copy.copy(value)
        cleaned.update({key: clean(item) for key, item in value.items()})
        return cleaned
    if isinstance(value, SimpleNamespace):
        return SimpleNamespace(**clean(vars(value)))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        record = copy.copy(value)
        for field in dataclasses.fields(value):
            if hasattr(value, field.name):
                object.__setattr__(record, field.name, clean(getattr(value, field.name)))
        return record
    return value
