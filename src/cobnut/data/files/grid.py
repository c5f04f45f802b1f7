"""Finding the table in rows of cells as people save them: under a title, with blank rows, with row names."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from cobnut.data.columns import plain
from cobnut.data.files.cells import MISSING, is_number

PREVIEW_ROWS = 60
_TOTAL_LABELS = {"total", "totals", "grand total"}
_BRACKETED = re.compile(r"\(.*\)|\[.*\]")
# Such as kg, m/s2, % or 1/s. Not a number with something beside it, nor a spreadsheet's error.
_UNIT = re.compile(r"(1/)?[^\d\s#<>=~?*.,+][^\d]*(?:(?<![\s.])\d[^\d]*)*|.* per .*")


class Row(NamedTuple):
    line: int
    cells: list[str]


class CellGrid(NamedTuple):
    """Cells by column name, the line of each row, and the names that head more than one column."""

    cells: dict[str, Sequence[str]]
    lines: list[int]
    repeated: list[str]
    units: Row | None


def usual_width(rows: Sequence[Row]) -> int:
    """The most common number of cells. Later rows win a tie, since titles come first."""
    return Counter(len(row.cells) for row in reversed(rows[:PREVIEW_ROWS])).most_common(1)[0][0]


def header_position(rows: Sequence[Row]) -> int:
    """The first of the rows that best looks like names. A wrong pick is loud: the model finds no column."""
    width = usual_width(rows)

    def likeness(position: int) -> tuple[bool, int, int, bool]:
        line, cells = rows[position]
        # The first column is left out, because R leaves its row names without a heading.
        filled = [cell for cell in cells[len(cells) - width + 1 :] if cell and cell not in MISSING]
        fits = len(cells) >= width or len(cells) == width - 1 > 1
        blank_follows = position + 1 < len(rows) and rows[position + 1].line > line + 1
        return fits, sum(not is_number(cell) for cell in filled), len(filled), not blank_follows

    # A row of data ends the search, so that text further down is never taken for the header.
    candidates = []
    for position, row in enumerate(rows[:PREVIEW_ROWS]):
        candidates.append(position)
        if len(row.cells) == width and 2 * sum(map(is_number, row.cells)) > width:
            break
    return max(candidates, key=likeness)


def find_table(rows: Sequence[Row]) -> CellGrid:
    """The table in these rows, none of which is blank."""
    if not rows:
        raise ValueError("it is empty.")
    position = header_position(rows)
    header, body = rows[position], rows[position + 1 :]
    names = list(map(plain, header.cells))
    if all(is_number(name) for name in names if name):
        raise ValueError(f"line {header.line} has numbers where the column names should be.")
    if not body:
        raise ValueError(f"it has column names on line {header.line}, but no rows of data.")
    if _has_row_names(names, body):
        names.insert(0, "")
    for row in body:
        _check_width(row, names, header.line)
    if next(filter(None, body[-1].cells)).lower().rstrip(":") in _TOTAL_LABELS and len(body) > 1:
        _check_not_totals(body)

    units = None
    if _is_units(body[0], body[1:PREVIEW_ROWS]):
        units, *body = body

    counts = Counter(filter(None, names))
    columns = zip(names, zip(*(row.cells for row in body), strict=False), strict=False)
    return CellGrid(
        {name: cells for name, cells in columns if counts[name] == 1},
        [row.line for row in body],
        [name for name, count in counts.items() if count > 1],
        units,
    )


def _is_units(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row has a unit over the columns of numbers, and nothing that could be data over any column.

    A word over just one of them may as well be an id, or a note on a missing value, unless it is in brackets.
    """
    units, n_numeric = [], 0
    for cell, *column in zip(row.cells, *(other.cells for other in below), strict=False):
        filled = [other for other in column if other and other not in MISSING]
        is_numeric = bool(filled) and all(map(is_number, filled))
        n_numeric += is_numeric
        if not cell.strip("-–"):
            units += [cell] * (is_numeric and bool(cell))
        elif cell in column or cell in MISSING or is_number(cell.strip("()[]")):
            return False
        elif _BRACKETED.fullmatch(cell) or (is_numeric and _UNIT.fullmatch(cell)):
            units += [cell] * is_numeric
        else:
            return False
    return len(units) >= max(1, min(n_numeric, 2)) or any(map(_BRACKETED.fullmatch, units))


def _has_row_names(names: list[str], body: Sequence[Row]) -> bool:
    """R's write.table starts each row with its name, and leaves that column out of the header."""
    if any(len(row.cells) != len(names) + 1 for row in body) or not any(row.cells[-1] for row in body):
        return False
    first = [row.cells[0] for row in body]
    counts_rows = first == [str(number) for number in range(1, len(body) + 1)]
    return counts_rows or (len(set(first)) == len(first) and not any(map(is_number, first)))


def _check_width(row: Row, names: list[str], header_line: int) -> None:
    count = len(row.cells)
    if count != len(names) and (any(row.cells[len(names) :]) or any(names[count:])):
        hint = " A cell that contains the separator needs quotes." if count > len(names) else ""
        raise ValueError(
            f"line {row.line} has {count} cell{'s' * (count != 1)}, but the header on line {header_line} "
            f"has {len(names)}.{hint}"
        )


def _check_not_totals(body: Sequence[Row]) -> None:
    """A group may be called Total, but then it is not the only row of that name."""
    line, cells = body[-1]
    position, label = next((position, cell) for position, cell in enumerate(cells) if cell)
    if all(row.cells[position] != label for row in body[:-1]):
        raise ValueError(
            f"line {line} ({label!r}) looks like a row of totals, not data. Delete or rename it."
        )
