"""The columns of a dict or a data frame, read as a model reads them."""

from collections.abc import Mapping
from typing import Any

from cobnut.model.table import Table as Columns


def columns_of(data: Any) -> Columns:
    """Names that are not text, such as the numbers that pandas gives by default, count as their text."""
    names = data if isinstance(data, Mapping) else getattr(data, "columns", ())
    if all(isinstance(name, str) for name in names):
        return Columns(data)
    return Columns({str(name): data[name] for name in names})
