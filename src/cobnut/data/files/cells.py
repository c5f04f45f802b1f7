"""Turning a table's cells from text into numbers, without ever guessing what a number means."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from cobnut.data.columns import EXACT_IN_FLOAT, plain
from cobnut.data.contents import Contents

MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")
_TRUTH = {"true": 1, "false": 0}
_OTHER_MARK = {".": ",", ",": "."}
_GROUP_SPACES = " \u00a0\u202f'’"
REPEATED = "more than one column has this name."


def _number_pattern(mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{_OTHER_MARK[mark]}{_GROUP_SPACES}]\d{{3}})+"
    return rf"[-+−]?(?:(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?|inf(?:inity)?)"


_NUMBER = {mark: re.compile(_number_pattern(mark), re.IGNORECASE) for mark in _OTHER_MARK}
_TO_PYTHON = {
    mark: str.maketrans({mark: ".", "−": "-"} | dict.fromkeys(other + _GROUP_SPACES))
    for mark, other in _OTHER_MARK.items()
}


class TrueNumber(str):
    """The text of a cell that its file stores as a float, so that there is no doubt what its point means."""

    def spelt_with(self, mark: str) -> str:
        # An exponent keeps 1.234 from looking like a number with a thousands separator.
        return np.format_float_scientific(float(self)).replace(".", mark)


def is_number(cell: str) -> bool:
    cell = cell if cell.isascii() else plain(cell)
    return any(pattern.fullmatch(cell) for pattern in _NUMBER.values())


def convert(
    cells: Mapping[str, Sequence[str]],
    place: Callable[[int], str],
    *,
    decimal: str | None,
    usual_decimal: str | None,
    missing: Collection[str],
) -> Contents:
    """Each column as integers, floats or text. `place` says where a row is in the file.

    1.234 and 1,234 can each be read in two ways. Such a column follows the other numbers in the file.
    Failing that it follows `usual_decimal`, if that needs no thousands separator.
    """
    absent, written = {"", *missing}, cells
    cells = {name: _to_parse(column, decimal or ".") for name, column in written.items()}
    present = {name: [cell for cell in column if cell not in absent] for name, column in cells.items()}
    allowed = [decimal] if decimal else list(_NUMBER)
    marks = {
        name: [mark for mark in allowed if all(map(_NUMBER[mark].fullmatch, set(column)))]
        for name, column in present.items()
    }
    proven = {fitting[0] for fitting in marks.values() if len(fitting) == 1}

    columns = Contents()
    for name, column in cells.items():
        fitting = marks[name]
        if len(fitting) == 2 and (example := _first_with_mark(present[name])):
            if len(proven) == 1:
                fitting = list(proven)
            elif proven or usual_decimal is None or usual_decimal not in example:
                fitting = []
                columns.doubts[name] = (
                    f"{place(column.index(example))} has {example!r}, which may have a decimal mark "
                    "or a thousands separator. Say which with --decimal . or --decimal ,"
                )
            else:
                fitting = [usual_decimal]
        elif not fitting and (doubt := _stray_cell(column, present[name], place, allowed)):
            columns.doubts[name] = doubt
        shown = written[name]
        if len(present[name]) < len(column):
            shown = ["" if cell in absent else own for cell, own in zip(column, shown, strict=True)]
        columns.values[name] = _typed(shown, present[name], fitting[0] if fitting else None)
        columns.cells[name] = shown
    return columns


def _to_parse(column: Sequence[str], mark: str) -> Sequence[str]:
    if "".join(column).isascii() and TrueNumber not in set(map(type, column)):
        return column
    return [cell.spelt_with(mark) if isinstance(cell, TrueNumber) else plain(cell) for cell in column]


def _first_with_mark(cells: Sequence[str]) -> str | None:
    return next((cell for cell in cells if "." in cell or "," in cell), None)


def _stray_cell(
    column: Sequence[str], present: Sequence[str], place: Callable[[int], str], marks: list[str]
) -> str:
    """What keeps a column that has numbers in it from being numeric, or nothing if it has no numbers."""
    if not any(map(is_number, set(present))):
        return ""
    strays = min(([cell for cell in present if not _NUMBER[mark].fullmatch(cell)] for mark in marks), key=len)
    cause = "whose decimal mark differs from the others'" if is_number(strays[0]) else "which is not a number"
    return f"{place(column.index(strays[0]))} has {strays[0]!r}, {cause}."


def _typed(column: Sequence[str], present: Sequence[str], mark: str | None) -> np.ndarray:
    if mark is not None:
        spelt = "\n".join(present).translate(_TO_PYTHON[mark]).split()
        numbers = np.array(list(map(float, spelt)))
        whole = all(cell.lstrip("+-").isdecimal() for cell in spelt)
        if not whole or np.all(np.abs(numbers) < EXACT_IN_FLOAT):
            return _with_gaps(numbers.astype(np.int64) if whole else numbers, column, np.nan)
        # Identifiers too long for a float would be merged by rounding, so they stay text.
    elif all(cell.lower() in _TRUTH for cell in present):
        return _with_gaps(np.array([_TRUTH[cell.lower()] for cell in present]), column, np.nan)
    spellings = {cell: plain(str(cell)) for cell in set(column)}
    text = np.array([spellings[cell] for cell in column if cell], dtype=object)
    return _with_gaps(text, column, None)


def _with_gaps(values: np.ndarray, column: Sequence[str], gap: object) -> np.ndarray:
    if len(values) == len(column):
        return values
    filled = np.full(len(column), gap)
    filled[list(map(bool, column))] = values
    return filled
