"""DATA, and the flags that change it."""

import csv
import json
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cobnut.cli import failures
from cobnut.data.columns import as_column, folded, is_like, is_text
from cobnut.data.contents import Contents, Entry
from cobnut.data.dataset import DataError, Dataset
from cobnut.data.files.cells import MISSING, convert
from cobnut.data.files.reading import ReadOptions, read_data
from cobnut.data.numbering import numbering_as
from cobnut.support.text import abridged, did_you_mean, unknown_name
from cobnut.target.model_protocol import GenerativeModel

_MAX_NOTES = 3


class DataSource(NamedTuple):
    path: Path | None
    options: ReadOptions
    settings: list[str] | None
    drop_missing: bool

    @contextmanager
    def opened(self) -> Iterator["OpenData"]:
        """A doubtful or infinite cell may be harmless, so it is named only beside an error."""
        data = OpenData(self)
        try:
            with data.numbering:
                yield data
        except Exception as error:
            for note in data.notes_on(str(error)):
                error.add_note(f"In {self.path}, {note}")
            raise


class FunctionData(dict[str, Entry]):
    """A function's `data`. A name that no column has exactly may match one in another case or spacing."""

    def __missing__(self, name: str) -> Entry:
        matches = [column for column in self if is_like(column, str(name))]
        if len(matches) != 1:
            raise KeyError(unknown_name("column", name, self))
        return self[matches[0]]


class OpenData:
    def __init__(self, source: DataSource) -> None:
        self._source = source
        self.numbering = ExitStack()  # holds the rows' own numbers for messages, once some are left out
        self._given = _read_settings(source.settings)
        self.settings = list(self._given.values)
        self.contents = read_data(source.path, source.options) if source.path else Contents(is_table=False)
        self._file = Dataset.of_file(self.contents)
        self.dataset = self._file.replacing(Dataset.of_file(self._given))
        for remark in self.contents.remarks:
            failures.say(f"In {source.path}, {remark}")

    def model(self, build: Callable[[Dataset], GenerativeModel]) -> GenerativeModel:
        if self._source.drop_missing:
            self._find_used_columns(build)
        model = build(self.complete_in(self.dataset.consulted))
        self.check_settings(model.dataset.names)
        for name, doubt in self.contents.doubts.items():
            if name in model.data and name not in self.settings:
                failures.say(f"Warning: the column {name!r} is used as labels, not numbers: {doubt}")
        return model

    def _find_used_columns(self, build: Callable[[Dataset], GenerativeModel]) -> None:
        """Only the model knows which they are, and it stops reading at the first gap that it cannot take."""
        used, n_known = self.dataset.consulted, -1
        while len(used) > n_known:
            n_known, attempt = len(used), self._without(self._gaps(used))
            try:
                with warnings.catch_warnings(action="ignore"):
                    build(attempt)
                return
            except ValueError:  # if no gap is its cause, it comes again
                continue

    def for_function(self) -> FunctionData:
        """Which columns a function uses cannot be known, so --drop-missing looks at all of them."""
        values = self.contents.values
        if self._source.drop_missing:
            new = self.complete_in(filter(self._is_readable, values))
            rows = new.source_rows(np.arange(max(map(new.length, values), default=0)))
            values = {name: v[rows] if isinstance(v, np.ndarray) else v for name, v in values.items()}
        return FunctionData(values | self._given.values)

    def _is_readable(self, name: str) -> bool:
        try:
            self._file.gaps([name])
        except DataError:
            return False
        return True

    def complete_in(self, names: Iterable[str]) -> Dataset:
        """The data, without the rows that --drop-missing takes out for these columns' sake."""
        names = sorted(set(names) - set(self.settings)) if self._source.drop_missing else []
        gaps = self._gaps(names)
        dataset = self._without(gaps)
        if gaps.size:
            n_rows = max(map(self._file.length, self._file.names))
            self.numbering.enter_context(numbering_as(np.delete(np.arange(n_rows), gaps)))
            lines = self.contents.lines
            places = abridged(gaps + 1 if lines is None else np.array(lines)[gaps])
            plural, columns = "s" * (len(gaps) > 1), [name for name in names if self._gaps([name]).size]
            failures.say(
                f"Left out {len(gaps):,} row{plural} with missing values of {abridged(columns)}: "
                f"{'row' if lines is None else 'line'}{plural} {places}."
            )
        return dataset

    def _gaps(self, names: Iterable[str]) -> np.ndarray:
        return self._file.gaps(set(names) - set(self.settings))

    def _without(self, gaps: np.ndarray) -> Dataset:
        if not gaps.size:
            return self.dataset
        n_rows, *others = set(map(self._file.length, self._file.names)) - {0}
        if others:
            raise ValueError(
                f"--drop-missing needs a table, but the arrays in {self._source.path} differ in length."
            )
        if len(gaps) == n_rows:
            empty = [
                name
                for name in filter(self._is_readable, self._file.names)
                if self._gaps([name]).size == n_rows
            ]
            raise ValueError(f"--drop-missing leaves no rows.{f' Empty: {abridged(empty)}.' * bool(empty)}")
        return self._file.taking(np.delete(np.arange(n_rows), gaps)).replacing(Dataset.of_file(self._given))

    def check_settings(self, used: list[str]) -> None:
        for name in self.settings:
            # Beside a column with just the name that the model has, one that is only like it is not read.
            if name not in used and not any(
                is_like(name, other) and other not in self._file for other in used
            ):
                raise ValueError(
                    f"--set has {name!r}, which the model does not use.{did_you_mean(name, used)}"
                )

    def notes_on(self, message: str) -> list[str]:
        first_line, doubts = folded(message.partition("\n")[0]), self.contents.doubts
        named = [n for n in doubts if re.search(rf"(?<![^\W_]){re.escape(folded(n))}(?![^\W_])", first_line)]
        doubted = named or (list(doubts)[:_MAX_NOTES] if failures.user_files else [])
        used = [n for n in self._file.names if failures.user_files or n in self.dataset.consulted]
        infinite = [note for name in used if name not in self.settings and (note := self._infinite(name))]
        return [f"column {name!r}: {doubts[name]}" for name in doubted] + infinite[:_MAX_NOTES]

    def _infinite(self, name: str) -> str:
        values = np.asarray(self.contents.values[name])
        if values.dtype.kind != "f" or not values.ndim or not len(rows := np.nonzero(np.isinf(values))[0]):
            return ""
        more = f", as are {len(rows) - 1:,} more of its cells" * (len(rows) > 1)
        return f"{self._file.where(name, rows[0])} is infinite{more}."


def assignments(flag: str, given: list[str] | None, example: str) -> dict[str, str]:
    """From the NAME=VALUE of a flag that may be repeated."""
    found: dict[str, str] = {}
    for text in given or ():
        name, _, value = map(str.strip, text.partition("="))
        if not name or not value:
            raise ValueError(f"--{flag} must look like {example}. It is {text!r}.")
        if name in found:
            raise ValueError(f"--{flag} has {name!r} twice.")
        found[name] = value
    return found


def items_in(text: str) -> list[str]:
    """As on a line of CSV, so that one with a comma in it can be quoted."""
    return [item.strip() for item in next(csv.reader([text], skipinitialspace=True))]


def _read_settings(given: list[str] | None) -> Contents:
    contents = Contents(is_table=False)
    for name, text in assignments("set", given, "N=20, site=north or alpha=1,1,2").items():
        if text.startswith("["):
            try:
                values = as_column(json.loads(text))
            except ValueError as error:
                raise ValueError(f"--set {name} is not a rectangular array in JSON: {error}.") from None
            contents.values[name] = values.astype(object) if is_text(values) else values
            continue
        read = convert({name: items_in(text)}, str, decimal=".", usual_decimal=".", missing=MISSING)
        values = np.asarray(read.values[name])
        contents.values[name] = values if len(values) > 1 else values.item()
        contents.cells |= read.cells
    return contents
