"""A model's data: columns found by name, and read only when a line uses them."""

import datetime
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cobnut.model.errors import ModelError
from cobnut.model.syntax import Span
from cobnut.support.text import did_you_mean
from cobnut.target.data_copies import clean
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
    return isinstance(item, float | np.floating | np.datetime64 | np.timedelta64) and bool(np.isnan(item))


def _is_number(item: Any) -> bool:
    return (
        hasattr(item, "__float__")
        and np.ndim(item) == 0
        and not isinstance(item, str | np.datetime64 | np.timedelta64)
    )


def _as_label(item: Any) -> str:
    """One text for one moment or duration, whatever its type and resolution, so that new data match it."""
    if isinstance(item, np.datetime64 | np.timedelta64):
        item = item.astype(f"{item.dtype.kind}8[us]").item()
    if isinstance(item, datetime.datetime):
        return item.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(item, datetime.timedelta):
        return str(datetime.timedelta(seconds=item.total_seconds()))
    return "" if item is None else str(item)


def _as_array(column: Any) -> np.ndarray:
    """float64, int64 or str."""
    if isinstance(column, np.ma.MaskedArray):
        column = np.where(np.ma.getmaskarray(column), None, column.data.astype(object))  # type: ignore[call-overload]
    elif isinstance(column, list | tuple):
        column = np.array(column, dtype=object)
    values = np.asarray(column.to_numpy() if hasattr(column, "to_numpy") else column)
    if values.dtype.kind in "mM":
        moments, where = np.unique(values, return_inverse=True)
        values = np.array(list(map(_as_label, moments)), dtype=str)[where].reshape(values.shape)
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
            flat = np.array(list(map(_as_label, items)))
        values = flat.reshape(values.shape)
    if values.dtype.kind not in "fiubUS":
        raise ValueError(f"it holds {values.dtype} values")
    widened = {"b": np.int64, "S": str}.get(values.dtype.kind)
    return np.asarray(values.astype(widened) if widened else clean(values))


def _has_merged_values(column: Any, values: np.ndarray) -> bool:
    """Whether whole numbers that differ in the column became one float."""
    if values.dtype.kind != "f" or values.ndim != 1 or not (long := np.abs(values) >= 2.0**53).any():
        return False
    return len({item for item, is_long in zip(column, long, strict=True) if is_long}) > len(set(values[long]))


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
        # Columns of integers so long that reading them as floats made different ones equal.
        self.rounded: set[str] = set()
        self._row_labels: dict[str, Any] = {}
        self.orders: dict[str, list[Label]] = {}
        for name, order in (orders or {}).items():
            self.orders[name] = self._order(name, order)

    def _order(self, name: str, order: Sequence[Label]) -> list[Label]:
        if name not in self:
            raise ModelError(f"levels has {name!r}, which is not a column.{did_you_mean(name, self.names)}")
        if isinstance(order, str) or not np.iterable(order):
            raise TypeError(f"levels[{name!r}] must be a list of the column's values.")
        labels: list[Label] = _as_array(list(order)).tolist()
        # Values that are left out go last, and labels may go unused; but not both with nearly one spelling.
        values = set(self.read(name).ravel().tolist())
        unused = {folded(str(label)): label for label in labels if label not in values}
        for value in sorted(values - set(labels)):
            if (label := unused.get(folded(str(value)))) is not None:
                raise ModelError(f"levels[{name!r}] has {label!r}, but the column has {value!r}.")
        return labels

    def _check_row_order(self, name: str, column: Any, span: Span | None) -> None:
        """pandas pairs rows by label and we pair them by position, so the two must not disagree."""
        labels: Any = getattr(column, "index", None)
        if not hasattr(labels, "equals"):
            return
        for other, known in self._row_labels.items():
            if len(known) == len(labels) and not known.equals(labels) and set(known) == set(labels):
                raise ModelError(
                    f"The columns {other!r} and {name!r} have the same pandas index in different orders.",
                    span,
                    "To pair rows by label, pass pd.DataFrame(data); by position, use .to_numpy().",
                )
        self._row_labels[name] = labels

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
            self._check_row_order(name, column, span)
            if _has_merged_values(column, self.columns[name]):
                self.rounded.add(name)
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
