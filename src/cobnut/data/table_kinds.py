"""Telling the columns and frames of pandas and polars, without importing either."""

import sys
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol, TypeGuard, Union

import numpy as np

if TYPE_CHECKING:
    from cobnut.data.dataset import Dataset

PANDAS, POLARS = "pandas", "polars"


class HasColumns(Protocol):
    @property
    def columns(self) -> object: ...


Data = Union[Mapping[str, object], HasColumns, "Dataset", np.ndarray]  # the last with named fields


@cache
def _library_of(kind: type) -> str | None:
    named = ((base.__module__.partition(".")[0], base.__name__) for base in kind.__mro__)
    found = (root for root, name in named if root in (PANDAS, POLARS) and name in ("Series", "DataFrame"))
    return next(found, None)


def library_of(value: object) -> str | None:
    """Of a column or a frame; None for anything else."""
    return _library_of(type(value))  # type: ignore[arg-type]


def is_frame(value: object) -> bool:
    return library_of(value) is not None and hasattr(type(value), "columns")


def numbers_in(table: Any) -> np.ndarray:
    """Its values, with NaN for missing ones. What is not a number stays as it is."""
    values = np.asarray(table)
    if values.dtype == object and library_of(table) == PANDAS:  # as for nullable types, or a mixture
        kinds = {dtype.kind for dtype in (table.dtypes if is_frame(table) else [table.dtype])}
        if kinds <= set("fiub"):
            return np.asarray(table.to_numpy(dtype=float, na_value=np.nan))
    return values


def table_like(example: Any, values: np.ndarray) -> object:
    """The values with the example's labels, if that is a column or a frame."""
    if library_of(example) == PANDAS:
        return type(example)(values, *example.axes)
    if is_frame(example):
        return type(example)(values, example.columns, orient="row")
    return type(example)(values=values) if library_of(example) else values


def is_masked_array(value: object) -> "TypeGuard[np.ma.MaskedArray]":
    """The first use of `np.ma` imports it, which takes a twentieth of a small fit."""
    return "numpy.ma" in sys.modules and isinstance(value, np.ma.MaskedArray)
