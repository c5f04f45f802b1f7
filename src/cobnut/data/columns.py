"""The columns of a dict or a data frame, found by name and read only when they are used."""

import datetime
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from cobnut.data.ownership import widened
from cobnut.data.table_kinds import is_masked_array

_PLAIN = {int, float, bool}


def folded(name: str) -> str:
    return re.sub(r"[\s._]+", "_", name.strip().casefold())


def is_like(column: str, name: str) -> bool:
    """Whether two names differ only in letter case, or in spaces, dots and underscores."""
    return folded(column) == folded(name)


def is_text(values: object) -> bool:
    return np.asarray(values).dtype.kind == "U"


def missing_in(values: np.ndarray | np.generic | float) -> np.ndarray:
    """Missing numbers are NaN, and missing text is empty."""
    return np.asarray(values == "" if is_text(values) else np.isnan(values))


def _is_null(item: object) -> bool:
    if item is None or type(item).__name__ in ("NAType", "NaTType"):
        return True
    return isinstance(item, float | np.floating | np.datetime64 | np.timedelta64) and bool(np.isnan(item))


def _is_number(item: object) -> bool:
    return (
        hasattr(item, "__float__")
        and np.asarray(item).ndim == 0
        and not isinstance(item, str | np.datetime64 | np.timedelta64)
    )


def _as_label(item: object) -> str:
    """One text for one moment or duration, whatever its type and resolution, so that new data match it."""
    if isinstance(item, np.datetime64 | np.timedelta64):
        item = item.astype(f"{item.dtype.kind}8[us]").item()
    if isinstance(item, datetime.datetime):
        return item.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(item, datetime.timedelta):
        return str(datetime.timedelta(seconds=item.total_seconds()))
    return "" if item is None else str(item)


def as_column(column: object) -> np.ndarray:
    """float64, int64 or str."""
    if is_masked_array(column):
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
        values = np.array(values.tolist())  # without a Python call for each row
        values = values.astype(float) if values.dtype == object else values  # integers beyond 64 bits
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
    other = {"b": np.int64, "S": str}.get(values.dtype.kind)
    return values.astype(other) if other else widened(values)


def _has_merged_values(column: Iterable[object], values: np.ndarray) -> bool:
    """Whether whole numbers that differ in the column became one float."""
    if values.dtype.kind != "f" or values.ndim != 1 or not (long := np.abs(values) >= 2.0**53).any():
        return False
    return len({item for item, is_long in zip(column, long, strict=True) if is_long}) > len(set(values[long]))


class DataColumns:
    """`columns` holds those read so far, and `orders` the order of the levels of any that has one."""

    def __init__(self, data: Any) -> None:
        self._data = data = {} if data is None else data
        if isinstance(data, Mapping):
            keys = list(data)
        elif isinstance(data, np.ndarray) and data.dtype.names:
            keys = list(data.dtype.names)
        elif hasattr(type(data), "columns") and not hasattr(type(data), "collect"):
            keys = list(data.columns)
        else:
            raise TypeError(f"data must be a dict, or a pandas or polars frame, not {type(data).__name__}.")
        self._keys = [key for key in keys if isinstance(key, str)]
        self.names = list(dict.fromkeys(self._keys))
        self.columns: dict[str, np.ndarray] = {}
        # Columns of integers so long that reading them as floats made different ones equal.
        self.rounded: set[str] = set()
        self._row_labels: dict[str, Any] = {}
        self.orders: dict[str, list[int | float | str]] = {}

    @staticmethod
    def of_any_names(data: Any) -> "DataColumns":
        """Names that are not text, such as the numbers that pandas gives by default, count as their text."""
        names = data if isinstance(data, Mapping) else getattr(data, "columns", ())
        is_named = all(isinstance(name, str) for name in names)
        return DataColumns(data if is_named else {str(name): data[name] for name in names})

    def _check_row_order(self, name: str, column: object) -> None:
        """pandas pairs rows by label and we pair them by position, so the two must not disagree."""
        labels: Any = getattr(column, "index", None)
        if not hasattr(labels, "equals"):
            return
        for other, known in self._row_labels.items():
            if len(known) == len(labels) and not known.equals(labels) and set(known) == set(labels):
                raise ValueError(
                    f"The columns {other!r} and {name!r} have the same pandas index in different orders.\n"
                    "To pair rows by label, pass pd.DataFrame(data); by position, use .to_numpy().",
                )
        self._row_labels[name] = labels

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def read(self, name: str) -> np.ndarray:
        if name not in self.columns:
            if self._keys.count(name) > 1:
                raise ValueError(f"The data have more than one column {name!r}.")
            column = self._data[name]
            try:
                self.columns[name] = as_column(column)
            except (TypeError, ValueError) as error:
                raise ValueError(f"The column {name!r} is not numbers or text: {error}.") from None
            self._check_row_order(name, column)
            if _has_merged_values(column, self.columns[name]):
                self.rounded.add(name)
            kind = getattr(column, "dtype", None)
            if kind is not None and type(kind).__name__ in ("CategoricalDtype", "Enum"):
                self.orders.setdefault(name, as_column(kind.categories).tolist())
        return self.columns[name]

    def length(self, name: str) -> int:
        """How many rows a column has, without reading it. A single value has none."""
        column = self._data[name]
        is_single = isinstance(column, str | bytes) or getattr(column, "ndim", 1) == 0
        return len(column) if hasattr(column, "__len__") and not is_single else 0
