"""Columns of polars that NumPy can reduce. It passes `axis=` to their methods, so `np.sum(column)` fails."""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np
import polars as pl

_REDUCTIONS = ("sum", "mean", "var", "std", "min", "max", "any", "all")
_UNWRAPPED = ("__init__", "__getattr__", "__getstate__", "__setstate__", "__iter__", "__len__")


class Series(pl.Series):
    """What its methods return is of these classes too."""


class DataFrame(pl.DataFrame):
    """What its methods return is of these classes too."""


_OURS = {pl.Series: Series, pl.DataFrame: DataFrame}


def _ours(result: Any) -> Any:
    if type(result) in _OURS:
        result.__class__ = _OURS[type(result)]
    return result


def _extended(name: str, original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        if name in _REDUCTIONS and "axis" in kwargs:
            return getattr(np.asarray(self), name)(*args, **kwargs)
        return _ours(original(self, *args, **kwargs))

    return method


for _theirs, _kind in _OURS.items():
    for _name, _method in vars(_theirs).items():
        is_private = _name.startswith("_") and not _name.endswith("__")
        if isinstance(_method, FunctionType) and not is_private and _name not in _UNWRAPPED:
            setattr(_kind, _name, _extended(_name, _method))


def _widest(dtype: Any) -> Any:
    if dtype.is_float():
        return pl.Float64
    return pl.Int64 if dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128) else dtype


def widened(table: pl.Series | pl.DataFrame) -> Any:
    if isinstance(table, pl.Series):
        return _ours(table.cast(_widest(table.dtype)).clone())
    return _ours(table.cast({name: _widest(dtype) for name, dtype in table.schema.items()}))


def is_narrow(table: pl.Series | pl.DataFrame) -> bool:
    dtypes = [table.dtype] if isinstance(table, pl.Series) else table.dtypes
    return any(_widest(dtype) != dtype for dtype in dtypes)
