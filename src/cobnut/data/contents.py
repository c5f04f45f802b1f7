"""What a reader makes of a file."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

Entry = np.ndarray | float | str | None  # JSON can hold single values


@dataclass
class Contents:
    """A file's columns."""

    values: dict[str, Entry] = field(default_factory=dict)
    # Why a column that looks numeric was left as text, or left out.
    doubts: dict[str, str] = field(default_factory=dict)
    # The cells as they were written, where the file has text. A missing one is empty.
    cells: dict[str, Sequence[str]] = field(default_factory=dict)
    orders: dict[str, Sequence[object]] = field(default_factory=dict)
    in_utc: set[str] = field(default_factory=set)  # the columns of moments that had a time zone
    remarks: list[str] = field(default_factory=list)  # on what was left out
    lines: Sequence[int] | None = None  # of each row
    is_table: bool = True
