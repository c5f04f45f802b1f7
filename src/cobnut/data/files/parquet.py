"""Reading one Parquet file. Nothing is taken from its folder's name."""

from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cobnut.data.columns import EXACT_IN_FLOAT
from cobnut.data.contents import Contents
from cobnut.data.files.cells import REPEATED


def read_parquet(path: Path) -> Contents:
    with path.open("rb") as file:
        try:
            table = pq.ParquetFile(file).read()
        except (pa.ArrowException, OSError) as error:
            raise ValueError(
                f"it is not Parquet, or it is damaged ({str(error).splitlines()[0]})."
            ) from error
    contents, counts = Contents(), Counter(table.column_names)
    for field, column in zip(table.schema, table.columns, strict=True):
        name, kind = field.name, field.type
        if counts[name] > 1:
            contents.doubts[name] = REPEATED
            continue
        if pa.types.is_dictionary(kind):
            # polars' Categorical has its categories in the order in which it met them.
            if kind.ordered or not any(key.startswith(b"_PL_CATEGORICAL") for key in field.metadata or ()):
                levels = (level for chunk in column.chunks for level in chunk.dictionary.to_pylist())
                contents.orders[name] = list(dict.fromkeys(levels))
            column = column.cast(kind.value_type)
        if pa.types.is_timestamp(kind) and kind.tz:
            contents.in_utc.add(name)
        contents.values[name] = _array(column)
    return contents


def _array(column: pa.ChunkedArray) -> np.ndarray:
    kind = column.type
    if pa.types.is_decimal(kind):
        items = column.to_pylist()
        is_long = kind.scale == 0 and any(item and abs(item) > EXACT_IN_FLOAT for item in items)
        return np.array([item and int(item) for item in items], object) if is_long else np.array(items, float)
    if pa.types.is_null(kind) or (pa.types.is_boolean(kind) and column.null_count):
        column = column.cast(pa.float64())
    values = np.array(column.to_numpy())
    if pa.types.is_integer(kind) and column.null_count and (np.abs(values) >= EXACT_IN_FLOAT).any():
        return np.array(column.to_pylist(), dtype=object)  # as floats, different ids would become equal
    return values
