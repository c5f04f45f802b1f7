"""A small labelled table that prints well in a terminal and a notebook, without importing pandas."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from cobnut.support.text import display_width, for_output, printable, spreadsheet_text, unknown_name

if TYPE_CHECKING:
    import pandas as pd

MAX_SHOWN_ROWS = 2000
_DEFAULT_FORMAT = ".4g"


class Table:
    """Columns of numbers or text, with a label for each row.

    `table["mean"]` is a column, `table["sigma"]` a row as a dict, and `table["sigma", "mean"]` one cell.
    `formats` gives a column's format specification, or one for each of its rows. Formats affect only
    what is printed.
    """

    def __init__(
        self,
        labels: Sequence[object],
        columns: Mapping[str, ArrayLike],
        *,
        corner: str = "",
        notes: Sequence[str] = (),
        formats: Mapping[str, str | Sequence[str]] | None = None,
    ) -> None:
        self.labels = [str(label) for label in labels]
        self.columns: dict[str, np.ndarray] = {name: np.asarray(values) for name, values in columns.items()}
        self.corner = corner
        self.notes = list(notes)
        self.formats = dict(formats or {})

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[str]:
        return iter(self.labels)

    def __getitem__(self, key: str | tuple[str, str]) -> Any:
        if isinstance(key, tuple):
            row, column = key
            if column not in self.columns:
                raise KeyError(unknown_name("column", column, self.columns))
            return self._row(row)[column]
        if key in self.columns:
            return self.columns[key]
        if key in self.labels:
            return self._row(key)
        raise KeyError(unknown_name("column or row", key, [*self.columns, *self.labels]))

    def _row(self, label: str) -> dict[str, object]:
        if label not in self.labels:
            raise KeyError(unknown_name("row", label, self.labels))
        index = self.labels.index(label)
        return {name: values.item(index) for name, values in self.columns.items()}

    def to_pandas(self) -> pd.DataFrame:
        """Every row, unrounded and indexed by its label."""
        import pandas as pd

        return pd.DataFrame(self.columns, index=pd.Index(self.labels, name=self.corner or None))

    def to_records(self) -> list[dict[str, float | str | None]]:
        """One dict a row, fit for JSON: a number that is not finite becomes None, and a date its text."""
        names = [self.corner or "name", *self.columns]
        return [dict(zip(names, map(_exported, row), strict=True)) for row in self._rows()]

    def to_csv(self) -> str:
        """Every row at full precision. Text that a spreadsheet would run gets a leading apostrophe."""
        import csv
        import io

        buffer = io.StringIO()
        csv.writer(buffer).writerows(
            [spreadsheet_text(cell) if isinstance(cell, str) else _exported(cell) for cell in row]
            for row in [(self.corner or "name", *self.columns), *self._rows()]
        )
        return buffer.getvalue()

    def _rows(self) -> Iterator[tuple[object, ...]]:
        return zip(self.labels, *(values.tolist() for values in self.columns.values()), strict=True)

    def _shown(self, name: str) -> list[str]:
        values = self.columns[name][:MAX_SHOWN_ROWS].tolist()
        specs = self.formats.get(name, _DEFAULT_FORMAT)
        each = [specs] * len(values) if isinstance(specs, str) else specs
        return [_format_cell(value, spec) for value, spec in zip(values, each, strict=False)]

    def _shown_notes(self) -> list[str]:
        hidden = len(self) - MAX_SHOWN_ROWS
        cut = [f"{hidden:,} more rows are not shown; .to_pandas() has them all."] if hidden > 0 else []
        return [printable(note) for note in cut + self.notes]

    def __str__(self) -> str:
        columns = [_pad([printable(label) for label in [self.corner, *self.labels[:MAX_SHOWN_ROWS]]], "left")]
        for name, values in self.columns.items():
            numeric = values.dtype.kind in "fiu"
            cells = _align_points(self._shown(name)) if numeric else self._shown(name)
            columns.append(_pad([printable(name), *cells], "right" if numeric else "left"))
        lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
        return for_output("\n".join(lines + self._shown_notes()))

    __repr__ = __str__

    def _html_under(self, title: str) -> str:
        from html import escape

        return f"<p><b>{escape(title)}</b></p>{self._repr_html_()}"

    def _repr_html_(self) -> str:
        from html import escape

        def row(label: str, cells: Sequence[str], tag: str) -> str:
            head = f'<th style="text-align:left">{escape(printable(label))}</th>'
            return f"<tr>{head}{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

        columns = [self._shown(name) for name in self.columns]
        header = row(self.corner, [printable(name) for name in self.columns], "th")
        body = "\n".join(
            row(label, cells, "td") for label, *cells in zip(self.labels, *columns, strict=False)
        )
        notes = "".join(f"<p><small>{escape(note)}</small></p>" for note in self._shown_notes())
        # The classes stop Jupyter and MathJax from typesetting dollar signs in labels.
        return (
            '<div class="tex2jax_ignore mathjax_ignore"><table class="dataframe">'
            f"<thead>{header}</thead><tbody>\n{body}\n</tbody></table>{notes}</div>"
        )


def formats_for_spread(centre: ArrayLike, spread: ArrayLike) -> list[str]:
    """A format for each row that shows three digits of its spread, so that no effect prints as 0.00."""
    formats = []
    shown_centres, shown_spreads = (np.ravel(values)[:MAX_SHOWN_ROWS].tolist() for values in (centre, spread))
    for middle, width in zip(shown_centres, shown_spreads, strict=True):
        if not (0 < width < math.inf and math.isfinite(middle)):
            formats.append(".6g")
            continue
        decimals = max(0, 2 - math.floor(math.log10(width)))
        size = max(abs(middle), width)
        if 1e-4 <= size < 1e12 and decimals <= 10:
            formats.append(f".{decimals}f")
        else:
            formats.append(f".{min(15, 2 + math.floor(math.log10(size) - math.log10(width)))}e")
    return formats


def _exported(value: object) -> float | str | None:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


def _format_cell(value: object, spec: str) -> str:
    if isinstance(value, float):
        return "NA" if math.isnan(value) else format(value, "z" + spec)
    return "" if value is None else printable(value)


def _align_points(cells: list[str]) -> list[str]:
    """Pad numbers on the right so that their decimal points line up."""
    tails = [len(cell) - cell.index(".") if "." in cell else 0 for cell in cells]
    longest = max(tails, default=0)
    return [cell + " " * (longest - tail) for cell, tail in zip(cells, tails, strict=True)]


def _pad(cells: list[str], side: str) -> list[str]:
    widths = [display_width(cell) for cell in cells]
    widest = max(widths)
    gaps = [" " * (widest - width) for width in widths]
    return [cell + gap if side == "left" else gap + cell for cell, gap in zip(cells, gaps, strict=True)]
