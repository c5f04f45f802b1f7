"""Turning the files and flags that a user names into a model and its data."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from cobnut.cli import failures
from cobnut.cli.user_code import function_in, helpers_in, run_file, split_reference
from cobnut.data.columns import folded, is_like
from cobnut.data.dataset import Dataset
from cobnut.data.files.cells import Entry
from cobnut.data.files.reading import ReadOptions, read_data
from cobnut.model.model import Model
from cobnut.support.text import unknown_name
from cobnut.target.build import as_target
from cobnut.target.constraints import bounded
from cobnut.target.target import Target


class FileColumns(dict[str, Entry]):
    """A function's `data`. A name that no column has exactly may match one in another case or spacing."""

    doubts: Mapping[str, str]
    dataset: Dataset

    def __missing__(self, name: str) -> Entry:
        matches = [column for column in self if is_like(column, str(name))]
        if len(matches) != 1:
            raise KeyError(unknown_name("column", name, self))
        return self[matches[0]]


class DataSource(NamedTuple):
    path: Path
    separator: str | None
    decimal: str | None
    sheet: str | None
    missing: list[str] | None

    @contextmanager
    def opened(self) -> Iterator[FileColumns]:
        """The columns. A doubtful one is harmless unless used, so its doubt is added to errors about it."""
        options = ReadOptions(self.separator, self.decimal, self.sheet, self.missing)
        contents = read_data(self.path, options)
        columns, doubts = FileColumns(contents.values), contents.doubts
        columns.doubts, columns.dataset = doubts, Dataset.of_file(contents)
        try:
            yield columns
        except Exception as error:
            message = folded(str(error).partition("\n")[0])
            named = [
                name
                for name in doubts
                if re.search(rf"(?<![^\W_]){re.escape(folded(name))}(?![^\W_])", message)
            ]
            for name in named or (list(doubts)[:3] if failures.user_files else []):
                error.add_note(f"In {self.path}, column {name!r}: {doubts[name]}")
            raise


class ModelSource(NamedTuple):
    model: str
    functions: Path | None
    start: str | None
    names: str | None
    lower: str | None
    upper: str | None
    negative: bool

    @property
    def path(self) -> Path:
        return split_reference(self.model)[0]

    def read(self) -> Callable[[FileColumns | None], Target]:
        """Check what can be checked without data, and give what makes the target from them."""
        return self._read_function() if self.path.suffix == ".py" else self._read_lines()

    def _read_lines(self) -> Callable[[FileColumns | None], Target]:
        for flag in ("names", "lower", "upper", "negative"):
            if getattr(self, flag):
                raise ValueError(f"--{flag} goes with a function, not with `~` lines.")
        try:
            text = self.path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise ValueError(f"Cannot read {self.path}: it is not UTF-8 text.") from None
        if "~" not in text:
            raise ValueError(f"{self.path} has no `~` line. MODEL comes first, and then DATA.")
        start = parse_numbers("start", self.start)
        if isinstance(start, list):
            raise ValueError("For `~` lines, --start names each value, as in --start a=0,sigma=1.")
        functions = helpers_in(self.functions)

        def target(data: FileColumns | None) -> Target:
            if data is None:
                raise ValueError("A model needs a DATA file: cobnut fit MODEL DATA.")
            model = Model(text, data.dataset, start=start, functions=functions)
            for name in sorted(data.doubts.keys() & model.data.keys()):
                failures.say(
                    f"Warning: the column {name!r} is used as labels, not numbers: {data.doubts[name]}"
                )
            return model.target

        return target

    def _read_function(self) -> Callable[[FileColumns | None], Target]:
        name = split_reference(self.model)[1]
        if not name or self.start is None:
            raise ValueError(
                f"A function is given as {self.path}:NAME, with starting values as in --start 0,0,1."
            )
        if self.functions:
            raise ValueError("--functions goes with `~` lines. A function's file imports its own helpers.")
        function = function_in(run_file(self.path), name)
        start, lower, upper = (
            parse_numbers(flag, getattr(self, flag)) for flag in ("start", "lower", "upper")
        )
        if isinstance(start, dict) and (lower or upper):
            start, lower, upper = _with_bounds(start, lower or {}, upper or {}), None, None
        names = self.names and [name.strip() for name in self.names.split(",")]
        return lambda data: as_target(
            function, start, data=data, names=names, lower=lower, upper=upper, negative=self.negative
        )


def _with_bounds(start: Mapping[str, float], lower: object, upper: object) -> dict[str, object]:
    if not isinstance(lower, dict) or not isinstance(upper, dict):
        raise ValueError("With a named --start, name the bounds too, as in --lower sigma=0.")
    for name in lower | upper:
        if name not in start:
            raise ValueError(unknown_name("parameter", name, start))
    infinity = float("inf")
    return dict(start) | {
        name: bounded(start[name], lower.get(name, -infinity), upper.get(name, infinity))
        for name in lower | upper
    }


def parse_numbers(flag: str, text: str | None) -> Any:
    """A list from "0,1", a dict from "a=0,b=1", or whatever JSON says."""
    if text is None:
        return None
    try:
        if text.lstrip().startswith(("[", "{")):
            return json.loads(text)
        if "=" in text:
            pairs = (item.split("=") for item in text.split(","))
            return {name.strip(): float(value) for name, value in pairs}
        return [float(item) for item in text.replace(",", " ").split()]
    except ValueError:
        raise ValueError(
            f"--{flag} must look like 0,0,1 or mu=0,sigma=1, or be JSON. It is {text!r}."
        ) from None
