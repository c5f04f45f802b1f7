"""Reading a data file: delimited text, a spreadsheet, Parquet, or Stan's JSON."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cobnut.data.columns import as_label
from cobnut.data.contents import Contents, Entry
from cobnut.data.files.cells import MISSING, REPEATED, TrueNumber, convert, is_number
from cobnut.data.files.grid import PREVIEW_ROWS, Row, find_table, header_position, usual_width
from cobnut.data.files.json_files import read_json
from cobnut.support.garbage import seldom_collected
from cobnut.support.text import listing, unknown_name

_SEPARATORS = (",", ";", "\t", "|")
_PREVIEW_CHARACTERS = 1_000_000


class ReadOptions(NamedTuple):
    """What a user may say about a file. None leaves it to be found from the file."""

    separator: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    missing: Sequence[str] | None = None


@seldom_collected()
def read_data(path: Path, options: ReadOptions = ReadOptions()) -> Contents:  # noqa: B008
    """The file's columns as arrays. A missing number is NaN, and missing text is None."""
    if options.decimal not in (None, ".", ","):
        raise ValueError(f"--decimal must be . or , and not {options.decimal!r}.")
    try:
        contents = _READERS.get(path.suffix.lower(), _read_delimited)(path, options)
    except UnicodeDecodeError as error:
        raise ValueError(f"Cannot read {path}: it is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except ValueError as error:
        raise ValueError(f"Cannot read {path}: {error}") from error
    if options.missing:
        for name, column in contents.values.items():
            contents.values[name] = _without_codes(column, options.missing)
    return contents


def _without_codes(column: Entry, codes: Sequence[str]) -> Entry:
    """A code such as -99 is missing however the file spells or stores that number."""
    if not isinstance(column, np.ndarray):
        return column
    if column.dtype.kind == "O":
        coded = np.array([isinstance(cell, str) and cell in codes for cell in column.flat], dtype=bool)
        return np.where(coded.reshape(column.shape), np.array(None), column)
    for code in codes if column.dtype.kind in "iuf" else ():
        with suppress(ValueError):
            if (coded := column == float(code.replace(",", "."))).any():
                column = np.where(coded, np.nan, column)
    return column


def _columns(rows: list[Row], options: ReadOptions, usual_decimal: str | None) -> Contents:
    grid = find_table(rows)
    columns = convert(
        grid.cells,
        lambda row: f"line {grid.lines[row]}",
        decimal=options.decimal,
        usual_decimal=usual_decimal,
        missing=options.missing or MISSING,
    )
    columns.doubts.update(dict.fromkeys(grid.repeated, REPEATED))
    columns.lines = grid.lines
    if grid.units:
        columns.remarks.append(f"line {grid.units.line} is taken for units, and left out.")
    return columns


def _read_delimited(path: Path, options: ReadOptions) -> Contents:
    text = path.read_bytes().decode("utf-8-sig")  # once, since it may be a pipe
    separator = options.separator or max(_SEPARATORS, key=lambda choice: _separator_score(text, choice))
    separator = "\t" if separator in ("tab", "\\t") else separator
    if len(separator) != 1:
        raise ValueError(f"--sep must be one character, or 'tab', and not {separator!r}.")
    return _columns(list(_delimited_rows(text, separator)), options, "." if separator == "," else None)


def _delimited_rows(text: str, separator: str, strict: bool = True) -> Iterator[Row]:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            if any(cells := list(map(str.strip, cells))):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise ValueError(f"line {line} has a stray or unclosed quote ({error}).") from error


def _separator_score(text: str, separator: str) -> tuple[int, int, int]:
    """The right separator leaves the most digits inside whole numbers, and names rather than numbers on top.

    DuckDB's and the csv module's own sniffers go by cell counts, which decimal commas defeat.
    """
    rows = list(islice(_delimited_rows(text[:_PREVIEW_CHARACTERS], separator, strict=False), PREVIEW_ROWS))
    if not rows:
        return 0, 0, 0
    digits = sum(sum(map(str.isdigit, cell)) for row in rows for cell in row.cells if is_number(cell))
    return digits, -sum(map(is_number, rows[header_position(rows)].cells)), usual_width(rows)


def _read_spreadsheet(path: Path, options: ReadOptions) -> Contents:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        if options.sheet is not None and options.sheet not in book.sheet_names:
            raise ValueError(unknown_name("sheet", options.sheet, book.sheet_names))
        names = [options.sheet] if options.sheet else book.sheet_names
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            for name in names
        }
    except CalamineError as error:
        raise ValueError(f"it is not a spreadsheet, or it is damaged ({error}).") from error
    # Sheets of notes have no numbers, and need not be chosen between.
    tables = [
        name for name in names if any(type(cell) in (int, float) for row in sheets[name] for cell in row)
    ]
    tables = tables or [name for name in names if sheets[name]]
    if len(tables) > 1:
        raise ValueError(f"it has the sheets {listing(tables)}. Pick one with --sheet.")
    grid = sheets[tables[0]] if tables else []
    rows = [Row(line, list(map(_cell_text, cells))) for line, cells in enumerate(grid, 1)]
    return _columns([row for row in rows if any(row.cells)], options, None)


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else TrueNumber(cell)
    return as_label(cell).strip()


def _read_parquet(path: Path, options: ReadOptions) -> Contents:
    from cobnut.data.files.parquet import read_parquet

    return read_parquet(path)


def _read_json(path: Path, options: ReadOptions) -> Contents:
    return read_json(path, options.missing or MISSING)


_READERS: dict[str, Callable[[Path, ReadOptions], Contents]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), _read_spreadsheet),
    **dict.fromkeys((".parquet", ".pq"), _read_parquet),
    ".json": _read_json,
}
