"""Reading the columns of a dict or of any data frame."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from cobnut.results.text import unknown_name


def columns_of(data: Any) -> dict[str, np.ndarray]:
    """Each column as an array. A missing number is NaN."""
    if isinstance(data, Mapping):
        return {str(name): _as_array(values) for name, values in data.items()}
    import narwhals as nw

    if not nw.dependencies.is_into_dataframe(data):
        raise TypeError(f"data must be a dict of columns or a data frame, not {type(data).__name__}.")
    frame = nw.from_native(data, eager_only=True)
    return {str(column.name): _as_array(column.to_numpy()) for column in frame.iter_columns()}


def _as_array(values: Any) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype == object and all(cell is None or isinstance(cell, int | float) for cell in array.flat):
        return array.astype(float)
    return array


def pick(columns: Mapping[str, np.ndarray], names: str | Iterable[str] | None) -> dict[str, np.ndarray]:
    """The named columns, or all of them."""
    wanted = list(columns) if names is None else [names] if isinstance(names, str) else list(names)
    for name in wanted:
        if name not in columns:
            raise KeyError(unknown_name("column", name, columns))
    return {name: columns[name] for name in wanted}
