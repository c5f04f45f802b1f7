"""A model's data: columns found by name, and read only when a line uses them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cobnut.model.syntax import ModelError, Span
from cobnut.target.data import clean
from cobnut.target.variables import Label

_PLAIN = {int, float, bool}


def folded(name: str) -> str:
    return re.sub(r"[\s._]+", "_", name.strip().casefold())


def is_like(column: str, name: str) -> bool:
    """Whether two names differ only in letter case, or in spaces, dots and underscores."""
    return folded(column) == folded(name)


def is_text(values: Any) -> bool:
    return np.asarray(values).dtype.kind == "U"


def missing_in(values: Any) -> Any:
    """Missing numbers are NaN, and missing text is empty."""
    return np.asarray(values) == "" if is_text(values) else np.isnan(values)


def _is_null(item: Any) -> bool:
    if item is None or type(item).__name__ in ("NAType", "NaTType"):
        return True
    return isinstance(item, float | np.floating) and bool(np.isnan(item))


def _is_number(item: Any) -> bool:
    return hasattr(item, "__float__") and np.ndim(item) == 0 and not isinstance(item, str)


def _as_array(column: Any) -> np.ndarray:
    """float64, int64 or str."""
    if isinstance(column, np.ma.MaskedArray):
        column = np.where(np.ma.getmaskarray(column), None, column.data.astype(object))  # type: ignore[call-overload]
    elif isinstance(column, list | tuple):
        column = np.array(column, dtype=object)
    values = np.asarray(column.to_numpy() if hasattr(column, "to_numpy") else column)
    if values.dtype.kind in "mM":
        values = np.where(np.isnat(values), "", values.astype(str))
    elif (
        values.dtype == object
        and (kinds := set(map(type, values.flat)))
        and (kinds == {str} or kinds <= _PLAIN)
    ):
        values = clean(values.astype(str) if str in kinds else values)  # without a Python call for each row
    elif values.dtype.kind in "OT":
        items = [None if _is_null(item) else item for item in values.ravel().tolist()]
        if any(isinstance(item, list | tuple | dict | set | np.ndarray) for item in items):
            raise ValueError("its rows are not all of one length")
        if all(item is None or _is_number(item) for item in items):
            flat = np.array([np.nan if item is None else item for item in items])
            flat = flat.astype(float) if flat.dtype == object else flat
        else:
            flat = np.array(["" if item is None else str(item) for item in items])
        values = flat.reshape(values.shape)
    if values.dtype.kind not in "fiubUS":
        raise ValueError(f"it holds {values.dtype} values")
    widened = {"b": np.int64, "S": str}.get(values.dtype.kind)
    return np.asarray(values.astype(widened) if widened else clean(values))


class Table:
    """`columns` holds those read so far, and `orders` the order of the levels of any that has one."""

    def __init__(self, data: Any, orders: Mapping[str, Sequence[Label]] | None = None) -> None:
        data = {} if data is None else data
        if isinstance(data, Mapping):
            keys = list(data)
        elif isinstance(data, np.ndarray) and data.dtype.names:
            keys = list(data.dtype.names)
        elif hasattr(type(data), "columns") and not hasattr(type(data), "collect"):
            keys = list(data.columns)
        else:
            raise TypeError(f"data must be a dict, or a pandas or polars frame, not {type(data).__name__}.")
        self._data: Any = data
        self._keys = [key for key in keys if isinstance(key, str)]
        self.names = list(dict.fromkeys(self._keys))
        self.columns: dict[str, np.ndarray] = {}
        self.orders = {name: list(order) for name, order in (orders or {}).items()}

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def alike(self, name: str, span: Span) -> str | None:
        matches = [column for column in self.names if is_like(column, name)]
        if len(matches) > 1:
            raise ModelError(f"{name!r} could be the column {' or '.join(map(repr, matches))}.", span)
        return matches[0] if matches else None

    def read(self, name: str, span: Span | None = None) -> np.ndarray:
        if name not in self.columns:
            if self._keys.count(name) > 1:
                raise ModelError(f"The data have more than one column {name!r}.", span)
            column = self._data[name]
            try:
                self.columns[name] = _as_array(column)
            except (TypeError, ValueError) as error:
                raise ModelError(f"The column {name!r} is not numbers or text: {error}.", span) from None
            kind = getattr(column, "dtype", None)
            if kind is not None and type(kind).__name__ in ("CategoricalDtype", "Enum"):
                self.orders.setdefault(name, _as_array(kind.categories).tolist())
        return self.columns[name]

    def length(self, name: str) -> int:
        """How many rows a column has, without reading it. A single value has none."""
        column = self._data[name]
        is_single = isinstance(column, str | bytes) or getattr(column, "ndim", 1) == 0
        return len(column) if hasattr(column, "__len__") and not is_single else 0

    def release(self) -> None:
        """Keep only the copies made so far, so that later changes to the caller's data change nothing."""
        self._data = self.columns
        self.names = self._keys = list(self.columns)
