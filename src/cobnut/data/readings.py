"""One column, and the ways to read it: as numbers, as ids, and in a declared order."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cobnut.data.columns import EXACT_IN_FLOAT, all_plain, as_column, is_text, missing_in
from cobnut.data.ownership import widened

Label = int | float | str
Labels = tuple[Label, ...]

_BETWEEN_CELLS = "\0"
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
# No program writes a number so: 007 and 12E3 are codes.
_CODE = re.compile(r"[-+]?0\d|\d+e\d+$", re.IGNORECASE)
_DECIMALS = re.compile(r"[.,](\d+)$")


class Column(NamedTuple):
    """It shares no memory with the user's data, and is never changed."""

    values: np.ndarray  # float64, int64 or str
    cells: str | None = None  # as written, in one string, which takes a fraction of the room of an array
    order: Labels = ()
    axes: tuple[Labels | None, ...] = ()  # empty if none has labels
    has_merged_ids: bool = False  # integers so long that reading them as floats made different ones equal
    is_order_default: bool = False  # whether it is only the sorted order that pandas gives any categories
    is_boolean: bool = False
    is_ordered: bool = False  # whether its order is a ranking, as that of an ordered factor is

    def written(self) -> np.ndarray:
        """The cells as the source had them."""
        if self.cells is None:
            return self.values
        cells = np.array(self.cells.split(_BETWEEN_CELLS)[: self.values.size], dtype=str)
        return np.where(missing_in(self.values), "", cells.reshape(self.values.shape))

    def ids(self, as_text: bool | None) -> np.ndarray:
        if is_text(self.values):
            numbers = numbers_from(self.values) if as_text is False else None
            return self.values if numbers is None else numbers
        if self.cells is None or as_text is False:
            return self.values
        text = all_plain(self.written())
        return text if as_text or self._needs_text(text) else self.values

    def _needs_text(self, text: np.ndarray) -> bool:
        """Whether the cells say more than their numbers do."""
        spelt = self._numbers_by_spelling(text)
        if any(isinstance(n, str) and n not in spelt and not _NUMBER.fullmatch(n) for n in self.order):
            return True  # the levels 1, 2 and "3+", of which the last does not occur
        if not any(map(str.isdigit, "".join(spelt))):
            return False  # TRUE and true
        if len(set(spelt.values())) < len(spelt) or any(map(_CODE.match, spelt)):
            return True
        # 1.10 is a number among 1.25 and 2.00, but not among 1.9 and 2.
        decimals = [found[1] if (found := _DECIMALS.search(cell)) else "" for cell in spelt]
        is_padded = any(digits.endswith("0") and digits not in ("0", "000") for digits in decimals)
        return is_padded and self.values.dtype.kind == "f" and len(set(map(len, decimals))) > 1

    def _numbers_by_spelling(self, text: np.ndarray) -> dict[str, Label]:
        spelt = dict(zip(text.ravel().tolist(), self.values.ravel().tolist(), strict=True))
        spelt.pop("", None)
        return spelt

    def ordered(self, as_text: bool | None) -> list[Label]:
        """The declared order, in the form of the ids. Text that is no number cannot be among numbers."""
        if not self.order:
            return []
        has_spellings = self.cells is not None and not is_text(self.values)
        spelt = self._numbers_by_spelling(all_plain(self.written())) if has_spellings else {}
        if is_text(self.ids(as_text)):
            present = set(self.values.ravel().tolist()) if is_text(self.values) else set()
            spelt |= {cell: float(cell) for cell in sorted(present) if _NUMBER.fullmatch(cell)}
            labels: list[Label] = [text for label in self.order for text in _spellings_of(label, spelt)]
        else:
            numbers = (spelt.get(n, _number(n)) if isinstance(n, str) else n for n in self.order)
            labels = [_tidy(number) for number in numbers if number is not None]
        return list(dict.fromkeys(labels))

    def taking(self, rows: np.ndarray) -> "Column":
        cells = None if self.cells is None else joined(self.written()[rows].ravel().tolist())
        axes = self.axes
        if axes and (first := axes[0]) is not None:
            axes = (tuple(first[row] for row in rows), *axes[1:])
        return self._replace(values=widened(self.values[rows]), cells=cells, axes=axes)


def joined(cells: Iterable[str]) -> str:
    return _BETWEEN_CELLS.join(cells)


def _spellings_of(label: Label, spelt: dict[str, Label]) -> list[str]:
    if isinstance(label, str):
        return [label]
    return [cell for cell, number in spelt.items() if number == label] or [str(label)]


def _number(text: str) -> int | float | None:
    if not _NUMBER.fullmatch(text):
        return None
    return int(text) if text.lstrip("+-").isdecimal() else float(text)


def _tidy(label: Label) -> Label:
    return int(label) if isinstance(label, float) and label.is_integer() else label


def numbers_from(text: np.ndarray) -> np.ndarray | None:
    """None unless every cell is missing or a number that the array holds exactly."""
    cells, where = np.unique(text, return_inverse=True)
    numbers = [_number(cell) if cell else np.nan for cell in cells.tolist()]
    if None in numbers:
        return None
    values = as_column(numbers)
    is_rounded = values.dtype.kind == "f" and any(
        isinstance(number, int) and abs(number) > EXACT_IN_FLOAT for number in numbers
    )
    return None if is_rounded else widened(values[where].reshape(text.shape))


def labels_from(items: object) -> Labels:
    """Spelt as the values of a column of them would be."""
    values = as_column(items)
    return tuple(map(_tidy, (all_plain(values) if is_text(values) else values).tolist()))


def as_numbers(labels: Labels) -> Labels:
    """Or as they are, if any is no number or two are the same one."""
    numbers = [_number(label) if isinstance(label, str) else label for label in labels]
    distinct = dict.fromkeys(_tidy(number) for number in numbers if number is not None)
    return tuple(distinct) if len(distinct) == len(labels) else labels


def column_from(source: object, *, has_own_axes: bool) -> Column:
    values = as_column(source)
    kind: Any = getattr(source, "dtype", None)
    has_categories = type(kind).__name__ in ("CategoricalDtype", "Enum")
    order = labels_from(kind.categories) if has_categories else ()
    return Column(
        all_plain(values) if is_text(values) else values,
        order=order,
        is_order_default=bool(order)
        and order == tuple(sorted(order))
        and getattr(kind, "ordered", None) is False,
        axes=_axes_of(source, values.shape) if has_own_axes else (),
        has_merged_ids=_has_merged_values(source, values),
        is_boolean=_is_boolean(source, values),
        is_ordered=getattr(kind, "ordered", False) is True,
    )


def _is_boolean(source: Any, values: np.ndarray) -> bool:
    kind = str(getattr(source, "dtype", "object")).lower()
    if kind != "object" or is_text(values) or not np.isin(known := values[~np.isnan(values)], (0, 1)).all():
        return kind.startswith("bool")
    cells = np.asarray(source, object)[~np.isnan(values)]
    return bool(known.size) and all(isinstance(cell, bool | np.bool_) for cell in cells)


def _has_merged_values(source: Any, values: np.ndarray) -> bool:
    if values.dtype.kind != "f" or values.ndim != 1 or not (long := np.abs(values) >= EXACT_IN_FLOAT).any():
        return False
    items = np.asarray(source) if hasattr(source, "dims") else source  # xarray's items cannot be hashed
    return len({item for item, is_long in zip(items, long, strict=True) if is_long}) > len(set(values[long]))


def _axes_of(source: Any, shape: Sequence[int]) -> tuple[Labels | None, ...]:
    if hasattr(source, "dims") and hasattr(source, "indexes"):  # xarray
        indexes = [source.indexes.get(dim) for dim in source.dims]
    elif hasattr(source, "axes"):  # pandas
        indexes = list(source.axes)
    elif hasattr(type(source), "columns"):  # polars, which numbers columns that were given no names
        names = list(source.columns)
        indexes = [None, None if names == [f"column_{k}" for k in range(len(names))] else names]
    else:
        return ()
    axes = [_axis_labels(index) for index in indexes]
    # A matrix read from a file has text along the top, where it has the same numbers down the side.
    if len(axes) == 2 and axes[1] and shape[0] == shape[1]:
        side, top = axes[0] or tuple(range(shape[0])), as_numbers(axes[1])
        if set(side) == set(top):
            axes = [side, top]
    return tuple(axes) if any(axes) else ()


def _axis_labels(index: Any) -> Labels | None:
    if index is None or getattr(index, "nlevels", 1) > 1:
        return None
    try:
        values = as_column(index)
    except (TypeError, ValueError):
        return None
    if values.ndim != 1 or missing_in(values).any():
        return None
    if type(index).__name__ == "RangeIndex" and index.name is None and (index.start, index.step) == (0, 1):
        return None  # pandas' default
    labels = labels_from(values)
    return labels if len(set(labels)) == len(labels) else None
