"""Turning the files and flags that a user names into a model and its data."""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from cobnut.cli.data_source import OpenData, assignments, items_in
from cobnut.cli.user_code import function_in, helpers_in, run_file, split_reference
from cobnut.data.dataset import Dataset
from cobnut.model.model import Model
from cobnut.support.text import unknown_name
from cobnut.target.build import as_target
from cobnut.target.constraints import bounded
from cobnut.target.target import Target


class ModelSource(NamedTuple):
    model: str
    functions: Path | None
    start: str | None
    names: str | None
    lower: str | None
    upper: str | None
    negative: bool
    levels: list[str] | None
    constraints: list[str] | None
    family: str | None = None
    link: str | None = None
    priors: list[str] | None = None

    @property
    def path(self) -> Path:
        return split_reference(self.model)[0]

    @property
    def is_formula(self) -> bool:
        return "~" in self.model[1:] and not os.path.exists(self.path)

    def read(self) -> Callable[[OpenData | None], Target]:
        """Check what can be checked without data, and give what makes the target from them."""
        if not self.is_formula and (self.family or self.link or self.priors):
            raise ValueError("--family, --link and --prior go with a formula.")
        return (
            self._read_function() if self.path.suffix == ".py" and not self.is_formula else self._read_lines()
        )

    def _read_lines(self) -> Callable[[OpenData | None], Target]:
        for flag in ("names", "lower", "upper", "negative"):
            if getattr(self, flag):
                raise ValueError(f"--{flag} goes with a function, not with `~` lines.")
        try:
            text = self.model if self.is_formula else self.path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise ValueError(f"Cannot read {self.path}: it is not UTF-8 text.") from None
        if "~" not in text:
            raise ValueError(f"{self.path} has no `~` line. MODEL comes first, and then DATA.")
        start = parse_numbers("start", self.start)
        if isinstance(start, list):
            raise ValueError("For `~` lines, --start names each value, as in --start a=0,sigma=1.")
        levels = assignments("levels", self.levels, "rating=poor,fair,good")
        constraints = assignments("constraint", self.constraints, "sigma=lower=0 or cuts=ordered")
        priors, functions = assignments("prior", self.priors, "'b=normal(0, 1)'"), helpers_in(self.functions)
        if self.is_formula and (start or constraints):
            raise ValueError("--start and --constraint go with `~` lines, not with a formula.")

        def build(dataset: Dataset) -> Model:
            orders = {_column_for(name, dataset): items_in(order) for name, order in levels.items()}
            if self.is_formula:
                family = self.family or "gaussian"
                return Model.from_formula(
                    text, dataset, family, link=self.link, priors=priors, functions=functions, levels=orders
                )
            return Model(
                text, dataset, start=start, constraints=constraints, functions=functions, levels=orders
            )

        def target(data: OpenData | None) -> Target:
            if data is None:
                raise ValueError("A model needs a DATA file: cobnut fit MODEL DATA.")
            return data.model(build).target

        return target

    def _read_function(self) -> Callable[[OpenData | None], Target]:
        name = split_reference(self.model)[1]
        if not name or self.start is None:
            raise ValueError(
                f"A function is given as {self.path}:NAME, with starting values as in --start 0,0,1."
            )
        if self.functions:
            raise ValueError("--functions goes with `~` lines. A function's file imports its own helpers.")
        if self.levels or self.constraints:
            raise ValueError(
                "--levels and --constraint go with `~` lines. A function has --lower and --upper."
            )
        function = function_in(run_file(self.path), name)
        start, lower, upper = (
            parse_numbers(flag, getattr(self, flag)) for flag in ("start", "lower", "upper")
        )
        if isinstance(start, dict) and (lower or upper):
            start, lower, upper = _with_bounds(start, lower or {}, upper or {}), None, None
        names = self.names and [name.strip() for name in self.names.split(",")]
        return lambda data: as_target(
            function,
            start,
            data=data and data.for_function(),
            names=names,
            lower=lower,
            upper=upper,
            negative=self.negative,
        )


def _column_for(name: str, dataset: Dataset) -> str:
    """A flag may spell a column as the model does."""
    alike = dataset.alike(name)
    return alike[0] if name not in dataset and len(alike) == 1 else name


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


def parse_fixed(given: list[str]) -> dict[str, object]:
    values = {
        name: parse_numbers("fixed", text) for name, text in assignments("fixed", given, "sigma=1").items()
    }
    return {name: x[0] if isinstance(x, list) and len(x) == 1 else x for name, x in values.items()}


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
