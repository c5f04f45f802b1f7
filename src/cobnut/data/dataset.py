"""The user's data, from a dict, a frame or a file. A column is converted only when its use is known."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cobnut.data.columns import as_column, folded, in_utc, is_like, is_text, missing_in
from cobnut.data.numbering import among
from cobnut.data.readings import Column, Label, Labels, as_numbers, column_from, joined, labels_from
from cobnut.support.text import did_you_mean, unknown_name

if TYPE_CHECKING:
    from cobnut.data.contents import Contents


class DataError(ValueError):
    def __init__(self, reason: str, advice: str = "") -> None:
        super().__init__(reason, advice)
        self.reason, self.advice = reason, advice

    def __str__(self) -> str:
        return f"{self.reason}\n{self.advice}".rstrip()


class Dataset:
    """Columns by name. `levels` gives the order of a column's values.

    `is_frame` says that the columns are known to share their rows. Beside them it may hold single values.
    One made from another starts with none of its columns used.
    """

    def __init__(self, data: object = None, levels: Mapping[str, Iterable[Label]] | None = None) -> None:
        self._sources: dict[str, object]
        self._repeated: set[str] = set()
        self._in_dict: set[str] = set()  # the columns that have axes of their own
        self._columns: dict[str, Column] = {}
        self._orders: dict[str, Labels] = {}
        self._row_indexes: dict[str, Any] = {}
        self._lines: np.ndarray | None = None  # of a file, for each row that it had
        self._rows: np.ndarray | None = None  # where some were dropped, the position of each that is left
        # The names whose contents have been asked for, here or in any Dataset made from this one.
        self.consulted: set[str] = set()
        self.looked_up: set[str] = set()  # the arrays that are only picked from by label, and so are no rows
        if isinstance(data, Dataset):
            vars(self).update({key: copy.copy(value) for key, value in vars(data).items()})
            self.consulted = data.consulted
        else:
            self._open({} if data is None else data)
        self._used: dict[str, np.ndarray] = {}
        self._ids: dict[tuple[str, bool | None], np.ndarray] = {}
        for name, order in (levels or {}).items():
            self._declare(name, order)

    def _open(self, data: Any) -> None:
        if isinstance(data, Mapping):
            keys = list(data)
        elif isinstance(data, np.ndarray) and data.dtype.names:
            keys = list(data.dtype.names)
        elif hasattr(type(data), "columns") and not hasattr(type(data), "collect"):
            keys = list(data.columns)
        else:
            raise TypeError(f"data must be a dict, or a pandas or polars frame, not {type(data).__name__}.")
        self.is_frame = not isinstance(data, Mapping)
        self._sources = {}
        for key in keys:  # names that are not text, such as pandas' default numbers, count as their text
            if str(key) in self._sources:
                self._repeated.add(str(key))
            self._sources[str(key)] = _Unread(data, key)
        self._in_dict = set() if self.is_frame else set(self._sources)

    @staticmethod
    def of_file(contents: Contents) -> Dataset:
        """What a reader found, with the line that each row was on."""
        zoned = {name: in_utc(np.asarray(contents.values[name])) for name in contents.in_utc}
        dataset = Dataset(contents.values | zoned)
        for name, cells in contents.cells.items():
            dataset._sources[name] = _Unread(contents.values, name, cells)
        dataset._orders = {name: labels_from(list(order)) for name, order in contents.orders.items()}
        dataset._lines = None if contents.lines is None else np.array(contents.lines)
        dataset.is_frame = contents.is_table
        return dataset

    def _declare(self, name: str, order: Iterable[Label]) -> None:
        if name not in self:
            raise DataError(f"levels has {name!r}, which is not a column.{did_you_mean(name, self.names)}")
        if isinstance(order, str | set | frozenset) or not np.iterable(order):
            raise TypeError(f"levels[{name!r}] must be a list of the column's values.")
        given, column = list(order), self._column(name)
        declared = labels_from(given)
        # What is spelt just as in the column needs no other spelling.
        present = set(column.values.ravel().tolist()) if is_text(column.values) else set()
        declared = tuple(
            a if isinstance(a, str) and a in present else b for a, b in zip(given, declared, strict=True)
        )
        self._orders[name] = declared
        column = self._columns[name] = column._replace(order=declared, is_order_default=False)
        ids, labels = column.ids(None), column.ordered(None)
        values = set(ids[~missing_in(ids)].tolist())
        if not is_text(ids) and len(labels) < len(set(declared)) and not values & set(labels):
            raise DataError(f"levels[{name!r}] has {declared[0]!r}, but the column has numbers.")
        # Values that are left out go last, and labels may go unused; but not both with nearly one spelling.
        unused = {folded(str(label)): label for label in labels if label not in values}
        for value in sorted(values - set(labels)):
            if (label := unused.get(folded(str(value)))) is not None:
                raise DataError(f"levels[{name!r}] has {label!r}, but the column has {value!r}.")

    # Without converting anything

    @property
    def names(self) -> list[str]:
        """The names of the columns."""
        return list(self._sources)

    def __contains__(self, name: object) -> bool:
        return name in self._sources

    def __repr__(self) -> str:
        return f"Dataset({', '.join(f'{name} {self.shape(name)}' for name in self.names)})"

    def alike(self, name: str) -> list[str]:
        """The columns with this name but for letter case, spaces, dots and underscores."""
        return [column for column in self._sources if is_like(column, name)]

    def shape(self, name: str) -> tuple[int, ...]:
        """() for a single value. That of a column that cannot be read is of no use, but is no error."""
        source = self._columns.get(name, self._sources[name])
        source = source.get() if isinstance(source, _Unread) else source
        return source.values.shape if isinstance(source, Column) else _shape_of(source)

    def length(self, name: str) -> int:
        """How many rows a column has. A single value has none."""
        return next(iter(self.shape(name)), 0)

    def source_rows(self, rows: np.ndarray) -> np.ndarray:
        """The positions that these rows had before any were dropped. Messages and tables number them so."""
        return among(self._rows, rows)

    def where(self, name: str, row: int) -> str:
        """A cell's place, for a message: by its line if it came from a file that has lines."""
        row = int(self.source_rows(np.array(row)))
        return f"{f'row {row + 1}' if self._lines is None else f'line {self._lines[row]}'}, column {name!r}"

    # Reading

    def _column(self, name: str) -> Column:
        if name not in self._columns:
            if name not in self:
                raise DataError(unknown_name("column", name, self.names))
            if name in self._repeated:
                raise DataError(f"The data have more than one column {name!r}.")
            entry = self._sources[name]
            source = entry.get() if isinstance(entry, _Unread) else entry
            try:
                is_read = isinstance(source, Column)
                column = source if is_read else column_from(source, has_own_axes=name in self._in_dict)
            except (TypeError, ValueError) as error:
                raise DataError(f"The column {name!r} is not numbers or text: {error}.") from None
            assert isinstance(column, Column)
            self._check_row_order(name, source, column)
            if isinstance(entry, _Unread) and entry.cells is not None:
                column = column._replace(cells=joined(entry.cells))
            self._columns[name] = column._replace(order=self._orders.get(name, column.order))
        return self._columns[name]

    def _check_row_order(self, name: str, source: object, column: Column) -> None:
        """pandas pairs rows by label and we pair them by position, so the two must not disagree."""
        index: Any = getattr(source, "index", None)
        if name not in self._in_dict - self.looked_up or not hasattr(index, "equals"):
            return
        if (
            len(column.axes) == 2
            and all(column.axes)
            and set(column.axes[0] or ()) == set(column.axes[1] or ())
        ):
            return  # a matrix over levels, which the model lines up by its labels
        for other, known in self._row_indexes.items():
            if len(known) == len(index) and not known.equals(index) and set(known) == set(index):
                raise DataError(
                    f"The columns {other!r} and {name!r} have the same pandas index in different orders.",
                    "To pair rows by label, pass pd.DataFrame(data); by position, use .to_numpy().",
                )
        self._row_indexes[name] = index

    def values(self, name: str) -> np.ndarray:
        """The column as a value: float64 or int64, or str if it is text. Missing is NaN or empty."""
        self._used[name] = self._column(name).values
        self.consulted.add(name)
        return self._used[name]

    def ids(self, name: str, as_text: bool | None = None) -> np.ndarray:
        """The column as labels.

        By default a file's cells are numbers unless their spelling says more, as with 01, or with 1.1 beside
        1.10; and text in a frame or a dict is text. `as_text=True` gives the text wherever the source had
        text. `as_text=False` gives numbers if every cell is one, as positions in a vector must be.
        """
        column = self._column(name)
        if column.has_merged_ids:
            raise DataError(f"{name} has ids too long to tell apart as numbers.", "Pass them as text.")
        if (name, as_text) not in self._ids:
            self._ids[name, as_text] = column.ids(as_text)
        ids = self._ids[name, as_text]
        if name not in self._used or (as_text and not self.is_used_as_value(name)):
            self._used[name] = ids.view()  # a view, to tell it from a use as a value
        self.consulted.add(name)
        return ids

    def is_used_as_value(self, name: str) -> bool:
        """Whether it was last read by `values`, rather than as ids."""
        return name in self._used and self._used[name] is self._columns[name].values

    def gaps(self, names: Iterable[str]) -> np.ndarray:
        """The rows in which any of these columns has a missing value."""
        holes = (missing_in(self._column(name).values) for name in names if self.shape(name))
        return np.unique(np.concatenate([np.empty(0, int), *(np.nonzero(column)[0] for column in holes)]))

    def written(self, name: str) -> np.ndarray:
        """The cells as a file had them, to show them again. It does not count as a use."""
        return self._column(name).written()

    def order(self, name: str, as_text: bool | None = None) -> list[Label]:
        """The declared order of the values, in the form that `ids(name, as_text)` has. Empty if none."""
        return self._column(name).ordered(as_text)

    def is_boolean(self, name: str) -> bool:
        """Whether it was given as truth values."""
        return self._column(name).is_boolean

    def is_order_default(self, name: str) -> bool:
        """Whether its order is only the sorted one that a categorical type starts with."""
        return self._column(name).is_order_default

    def is_ordered(self, name: str) -> bool:
        """Whether its categories are ranked, as an ordered factor's are."""
        return self._column(name).is_ordered

    def labels(self, name: str, as_text: bool | None = None) -> tuple[Labels | None, ...]:
        """For each axis of a labelled array in a dict, its labels if they tell its entries apart.

        `as_text=False` turns labels such as "1" and "2" into numbers.
        """
        column = self._column(name)
        axes = column.axes or (None,) * column.values.ndim
        return tuple(as_numbers(labels) if labels and as_text is False else labels for labels in axes)

    def arrays(self) -> dict[str, np.ndarray]:
        """Read-only views of the columns used so far, each as it was used: as a value, if in both ways."""
        views = {name: values.view() for name, values in self._used.items()}
        for view in views.values():
            view.flags.writeable = False
        return views

    def fingerprint(self, names: Iterable[str]) -> Hashable:
        """Equal for two only if these columns read alike in every way."""
        columns = {name: self._column(name) for name in names}
        return tuple(
            (n, c.values.dtype.str, c.values.shape, c.values.tobytes(), *c[1:]) for n, c in columns.items()
        )

    # Other data sets

    def _with(self, columns: Mapping[str, Column]) -> Dataset:
        dataset = Dataset()
        dataset._sources, dataset._columns = dict(columns), dict(columns)
        dataset.is_frame, dataset._lines, dataset._rows = self.is_frame, self._lines, self._rows
        return dataset

    def kept(self) -> Dataset:
        """Just the columns used so far. It can be pickled, and no change to the user's data reaches it."""
        dataset = self._with({name: self._columns[name] for name in self._used})
        dataset._used, dataset._ids = dict(self._used), dict(self._ids)
        return dataset

    def replacing(self, columns: Mapping[str, object] | Dataset) -> Dataset:
        """With these columns added, or in the place of those with their names, whose orders they inherit."""
        dataset, added = Dataset(self), Dataset(columns)
        n_rows = max(map(self.length, self.names), default=0)
        for name in added.names:
            column = added._column(name)
            if (old := self._columns.get(name)) is not None:
                axes = old.axes if old.values.shape == column.values.shape else ()
                column = column._replace(order=column.order or old.order, axes=column.axes or axes)
            column = column._replace(order=column.order or self._orders.get(name, ()))
            dataset._sources[name] = dataset._columns[name] = column
            dataset._repeated.discard(name)
            dataset._row_indexes.pop(name, None)
            dataset.is_frame &= column.values.shape[:1] in ((), (n_rows,))
        return dataset

    def taking(self, rows: np.ndarray) -> Dataset:
        """These rows of a frame. Columns that cannot be read stay as they are."""
        dataset = Dataset(self)
        dataset._rows = self.source_rows(rows)
        for name in filter(self.shape, self.names):
            try:
                dataset._sources[name] = dataset._columns[name] = self._column(name).taking(rows)
            except DataError:
                continue
        return dataset

    def to_record(self) -> dict[str, object]:
        """The columns used so far, as arrays and what JSON can hold."""
        columns = {name: self._columns[name]._asdict() for name in self._used}
        return {"columns": columns, "is_frame": self.is_frame, "lines": self._lines, "rows": self._rows}

    @staticmethod
    def from_record(record: Mapping[str, Any]) -> Dataset:
        """The reverse of `to_record`."""

        def column(values: object, order: list[Label], axes: list[list[Label] | None], **rest: Any) -> Column:
            labels = tuple(None if axis is None else tuple(axis) for axis in axes)
            return Column(as_column(values), order=tuple(order), axes=labels, **rest)

        dataset = Dataset({name: column(**fields) for name, fields in record["columns"].items()})
        dataset.is_frame, dataset._lines, dataset._rows = record["is_frame"], record["lines"], record["rows"]
        return dataset


class _Unread:
    """A column still in its table, since taking each of a wide frame's would be slow."""

    def __init__(self, table: Any, key: object, cells: Sequence[str] | None = None) -> None:
        self.table, self.key, self.cells = table, key, cells

    def get(self) -> object:
        return self.table[self.key]


def _shape_of(source: object) -> tuple[int, ...]:
    if isinstance(shape := getattr(source, "shape", None), tuple):
        within = getattr(getattr(source, "dtype", None), "shape", ())  # polars' Array
        return (*shape, *within) if isinstance(within, tuple) else shape
    if isinstance(source, str | bytes | Mapping) or not hasattr(source, "__len__"):
        return ()
    is_nested = isinstance(source, list | tuple) and source and source[0] is not source
    return (len(source), *(_shape_of(source[0]) if is_nested else ()))  # type: ignore[index]
