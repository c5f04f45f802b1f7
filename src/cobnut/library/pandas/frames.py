"""Making columns of pandas from parameters, adding them to frames, and summarising them by group."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.calling import attributes, calls, subscripts, table_moves
from cobnut.compiler.frontend.registry import overload, substitute_method
from cobnut.compiler.frontend.state.objects import objects
from cobnut.compiler.frontend.values import arrays, broadcasting, table_items
from cobnut.compiler.frontend.values.arrays import as_array, fixed_shape
from cobnut.compiler.frontend.values.labelled import Labelled, as_labelled, is_labelled
from cobnut.compiler.frontend.values.on_data import is_concrete, run_now
from cobnut.data.table_kinds import PANDAS
from cobnut.library.arguments import known, only_default
from cobnut.library.pandas.methods import method
from cobnut.library.signatures import Function, Operand, Vector

_UNKNOWN_LENGTH = "The length of a column must be known before the run."
_SUMMARIES = ("sum", "mean", "min", "max", "count", "var", "std")


@overload("pandas.Series")
def _column(data: Any, index: object = None, *, name: object = None) -> Operand:
    known(index, "index")
    known(name, "name")
    if isinstance(data, dict):
        data = _column(list(data.values()), list(data))
    if is_labelled(data) and as_labelled(data).library == PANDAS:
        return data if index is None else calls.call(attributes.get_attribute(data, "reindex"), index)
    values = as_array(data)
    if values.ndim > 1:
        raise CompileError("A column needs numbers in one dimension.")
    shape = fixed_shape(values.shape, _UNKNOWN_LENGTH)
    labels = run_now(pd.Series, np.zeros(shape)[()], index).index
    return Labelled(arrays.copy(broadcasting.broadcast_to(values, (len(labels),))), PANDAS, [labels])


@overload("pandas.DataFrame")
def _frame(data: Any = None, index: object = None, columns: Any = None) -> object:
    """A frame of the data, with the other columns beside it; one without names is a table of numbers."""
    known((index, columns), "index and columns")
    if isinstance(data, list) and data and all(isinstance(row, dict) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        data = {name: objects().own([row.get(name, np.nan) for row in data]) for name in names}
    elif (
        isinstance(data, list) and columns is not None and all(isinstance(row, list | tuple) for row in data)
    ):
        data = {name: objects().own([*cells]) for name, *cells in zip(columns, *data, strict=True)}
    if not isinstance(data, dict):
        return _frame_of_array(data, index, columns)
    if not all(isinstance(name, str) for name in data):
        raise CompileError("A column that depends on parameters needs a text for its name.")
    outlines = {name: value if is_concrete(value) else _outline(value) for name, value in data.items()}
    frame = run_now(pd.DataFrame, outlines, index, columns)
    for name, value in data.items():
        if name in frame.columns and not is_concrete(value):
            aligned = _column(value, frame.index) if is_labelled(value) else value
            subscripts.write_scratch(frame, name, table_items.new_column(frame, aligned))
    return frame


def _outline(column: object) -> object:
    if is_labelled(column):
        return table_items.table_of_positions(as_labelled(column))
    return np.zeros(fixed_shape(as_array(column).shape, _UNKNOWN_LENGTH))[()]


def _frame_of_array(data: Operand, index: object, columns: Any) -> object:
    if is_labelled(data) or (isinstance(data, list) and any(map(is_labelled, data))):
        raise CompileError("A frame cannot be made from this.", "Give a dict of columns, or an array.")
    labels = run_now(pd.DataFrame, _outline(data), index, columns)
    values = as_array(calls.call(np.reshape, arrays.copy(as_array(data)), labels.shape))
    if labels.columns.is_unique and all(isinstance(name, str) for name in labels.columns):
        by_name = {name: subscripts.get_item(values, (slice(None), k)) for k, name in enumerate(labels)}
        return _frame(by_name, labels.index)
    return Labelled(values, PANDAS, labels.axes)


@overload("pandas.concat")
def _concat(objs: Sequence[object], *, axis: int | str = 0, ignore_index: bool = False) -> object:
    if axis not in (0, "index") and any(isinstance(part, Labelled) for part in objs):
        raise CompileError("A column's name is not kept in compiled code.", "Use `pd.DataFrame` on a dict.")
    return table_moves.moved(pd.concat, objs, axis=axis, ignore_index=ignore_index)


@overload("pandas.merge")
def _merge(
    left: object,
    right: object,
    how: str = "inner",
    on: object = None,
    left_on: object = None,
    right_on: object = None,
    left_index: bool = False,
    right_index: bool = False,
) -> object:
    return table_moves.moved(pd.merge, left, right, how, on, left_on, right_on, left_index, right_index)


for _name in "merge", "join":  # of data, with a frame that depends on parameters
    substitute_method("pandas.DataFrame", _name, interpreted=False)(
        partial(table_moves.moved, getattr(pd.DataFrame, _name))
    )


@overload("pandas.isna")  # `isnull` is the same function
def _is_missing(obj: object) -> Operand:
    if is_labelled(obj):
        return calls.call(attributes.get_attribute(obj, "isna"))
    return calls.call(np.isnan, obj)


overload("pandas.notna")(lambda obj: calls.call(np.logical_not, _is_missing(obj)))


@substitute_method("pandas.DataFrame", "copy", interpreted=False)
def _copy(frame: pd.DataFrame, deep: bool = True) -> pd.DataFrame:
    only_default(deep=(deep, True))
    return subscripts.with_added_columns(run_now(frame.copy), frame, lambda column: column)


@substitute_method("pandas.DataFrame", "assign")
def _assign(frame: pd.DataFrame, /, **columns: Any) -> pd.DataFrame:
    frame = frame.copy()
    for name in list(columns):
        frame[name] = columns[name](frame) if callable(columns[name]) else columns[name]
    return frame


@substitute_method("pandas.DataFrame", "apply")
def _apply(
    frame: pd.DataFrame, func: Function, axis: int | str = 0, *, args: Sequence[object] = (), **kwargs: object
) -> pd.Series:
    if any(option in kwargs for option in ("raw", "result_type", "by_row", "engine")):
        raise CompileError("`apply` takes no options but `axis` and `args` in compiled code.")
    if axis in (1, "columns"):
        return pd.Series([func(row, *args, **kwargs) for _, row in frame.iterrows()], frame.index)
    return pd.Series([func(column, *args, **kwargs) for _, column in frame.items()], frame.columns)


class Groups(calls.StandIn):
    """A grouped column, in the compiled subset. `codes` has each row's place among the `keys`."""

    def __init__(self, column: pd.Series, codes: np.ndarray, keys: pd.Index) -> None:
        self._column, self._codes, self._keys = column, codes, keys

    def __len__(self) -> int:
        return len(self._keys)

    def _filled(self, filler: float) -> Vector:
        return np.where(self._column.isna(), filler, self._column)

    def _total(self, terms: Vector) -> pd.Series:
        totals = np.zeros(len(self._keys))
        np.add.at(totals, self._codes, terms)
        return pd.Series(totals, self._keys)

    def _extreme(self, ufunc: np.ufunc, start: float) -> pd.Series:
        extremes = np.full(len(self._keys), start)
        ufunc.at(extremes, self._codes, self._filled(start))
        return pd.Series(extremes, self._keys).where(self.count() > 0)

    def sum(self) -> pd.Series:
        return self._total(self._filled(0.0))

    def count(self) -> pd.Series:
        return self._total(self._column.notna()).astype(int)

    def mean(self) -> pd.Series:
        return self.sum() / self.count()

    def min(self) -> pd.Series:
        return self._extreme(np.minimum, np.inf)

    def max(self) -> pd.Series:
        return self._extreme(np.maximum, -np.inf)

    def var(self, ddof: int = 1) -> pd.Series:
        squares = np.where(self._column.isna(), 0.0, (self._column - self.transform("mean")) ** 2)
        freedom = self.count() - ddof
        return (self._total(squares) / np.maximum(freedom, 1)).where(freedom > 0)

    def std(self, ddof: int = 1) -> pd.Series:
        return np.sqrt(self.var(ddof))

    def agg(self, func: str) -> pd.Series:
        if func not in _SUMMARIES:
            raise CompileError(f"A group's summary must be one of {_SUMMARIES} in compiled code.")
        return getattr(self, func)()

    def transform(self, func: str) -> pd.Series:
        return pd.Series(self.agg(func).to_numpy()[self._codes], self._column.index)


@method("groupby")
def _grouped(table: Labelled, by: object = None, *, level: object = None, sort: bool = True) -> Groups:
    if table.ndim > 1 or table.missing is not None or not is_concrete(by, level, sort):
        raise CompileError("Only a column can be grouped in compiled code, and only by data.")
    groups = run_now(table_items.table_of_positions(table).groupby, by, level=level, sort=sort, observed=True)
    codes = groups.ngroup().to_numpy()
    if pd.isna(codes).any():
        raise CompileError("Some rows have no group.", "Drop them first.")
    return calls.call(Groups, table, codes, groups.size().index)


class GroupedFrame(calls.StandIn):
    """A frame with added columns, grouped by some of its data. In the compiled subset."""

    def __init__(self, frame: pd.DataFrame, keys: object, sort: bool) -> None:
        self._frame, self._keys, self._sort = frame, keys, sort

    def __getitem__(self, name: str) -> Groups:
        return self._frame[name].groupby(self._keys, sort=self._sort)

    def __iter__(self) -> Iterator[tuple[object, object]]:
        """The tracer calls this itself."""
        places = pd.Series(np.arange(len(self._frame)), self._frame.index)
        for key, rows in places.groupby(known(self._keys, "by"), sort=self._sort, observed=True):
            yield key, subscripts.get_item(self._frame, places.isin(rows).to_numpy())


@substitute_method("pandas.DataFrame", "groupby")
def _grouped_frame(frame: pd.DataFrame, by: object, *, sort: bool = True) -> GroupedFrame:
    if isinstance(by, list):
        return GroupedFrame(frame, [frame[key] if isinstance(key, str) else key for key in by], sort)
    return GroupedFrame(frame, frame[by] if isinstance(by, str) else by, sort)
