"""Columns of polars that NumPy can reduce. It passes `axis=` to their methods, so `np.sum(column)` fails."""

import functools
from collections.abc import Callable
from types import FunctionType

import numpy as np
import polars as pl

_REDUCTIONS = ("sum", "mean", "var", "std", "min", "max", "any", "all")
_UNWRAPPED = ("__init__", "__getattr__", "__getstate__", "__setstate__", "__iter__", "__len__")


class ReducibleSeries(pl.Series):
    """What its methods return is of these classes too."""


class ReducibleFrame(pl.DataFrame):
    """What its methods return is of these classes too."""


_OURS: dict[type, type] = {pl.Series: ReducibleSeries, pl.DataFrame: ReducibleFrame}


def _ours(result: object) -> object:
    if type(result) in _OURS:
        result.__class__ = _OURS[type(result)]
    return result


def _extended(name: str, original: Callable[..., object]) -> Callable[..., object]:
    @functools.wraps(original)
    def method(self: object, *args: object, **kwargs: object) -> object:
        if name in _REDUCTIONS and "axis" in kwargs:
            return getattr(np.asarray(self), name)(*args, **kwargs)
        return _ours(original(self, *args, **kwargs))

    return method


for _theirs, _kind in _OURS.items():
    _kind.__name__ = _theirs.__name__  # which polars prints
    for _name, _method in vars(_theirs).items():
        is_private = _name.startswith("_") and not _name.endswith("__")
        if isinstance(_method, FunctionType) and not is_private and _name not in _UNWRAPPED:
            setattr(_kind, _name, _extended(_name, _method))


def _widest(dtype: pl.DataType) -> pl.DataType:
    if dtype.is_float():
        return pl.Float64()
    return pl.Int64() if dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128) else dtype


def widened(table: pl.Series | pl.DataFrame) -> object:
    if isinstance(table, pl.Series):
        return _ours(table.cast(_widest(table.dtype)).clone())
    return _ours(table.cast({name: _widest(dtype) for name, dtype in table.schema.items()}))


def is_narrow(table: pl.Series | pl.DataFrame) -> bool:
    dtypes = [table.dtype] if isinstance(table, pl.Series) else table.dtypes
    return any(_widest(dtype) != dtype for dtype in dtypes)
