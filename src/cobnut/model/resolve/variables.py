"""The variables of a formula: numbers, factors and bases. Each learns its coding from the fitted rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cobnut.data import design_matrices as matrices
from cobnut.data.columns import missing_in
from cobnut.data.design_matrices import Coding, Encoding
from cobnut.model.emit.functions import positions_in
from cobnut.model.emit.indices import distinct
from cobnut.model.errors import ModelError, in_rows
from cobnut.model.languages.syntax import Node
from cobnut.model.tree.terms import Column, IsMissing, Term, Test
from cobnut.support.text import abridged, listing
from cobnut.target.variables import Label

if TYPE_CHECKING:
    from cobnut.model.resolve.resolver import Resolver

MAX_LEVELS = 10_000

# Functions that make a factor or a basis of their first argument -> the names of their others, in order.
_FACTORS = {
    **dict.fromkeys(["factor", "as.factor", "ordered", "as.ordered"], ("levels", "ordered")),
    "relevel": ("ref",),
    "C": ("contr", "levels"),
}
_BASES = {
    "poly": ("degree", "raw"),
    "wiggles": ("k",),
    "bs": ("df", "knots", "degree", "intercept", "Boundary.knots"),
    "ns": ("df", "knots", "intercept", "Boundary.knots"),
}
_CONTRASTS: dict[str, Callable[[list[Label]], Coding]] = {
    "contr.treatment": matrices.treatment,
    "contr.sum": matrices.sum_to_zero,
    "contr.helmert": matrices.helmert,
    "contr.poly": matrices.trends,
}


class Written(NamedTuple):
    """A variable: the expression that gives its values, and the calls around that with their options."""

    inner: Node
    calls: list[str]
    options: dict[str, Node]


def _options(call: Node) -> dict[str, Node]:
    known = (_FACTORS | _BASES)[call.value]
    pairs = list(zip(call.keywords, call.children, strict=True))[1:]
    options = {keyword: child for keyword, child in pairs if keyword}
    free = [name for name in known if name not in options]
    allowed = {*known, *["learnt"] * (call.value in ("poly", "bs", "ns"))}
    options |= zip(free, (child for keyword, child in pairs if not keyword), strict=False)
    if len(options) < len(pairs) or not options.keys() <= allowed:
        raise ModelError(f"This is written {call.value}(x, {', '.join(known)}).", call.span)
    return options


def unwrapped(node: Node, functions: Mapping[str, object]) -> Written:
    def is_one_of(names: Mapping[str, object]) -> bool:
        return node.is_call(*names) and node.value not in functions and bool(node.children)

    if is_one_of(_BASES):
        return Written(node.children[0], [node.value], _options(node))
    if not is_one_of(_FACTORS):
        return Written(node, [], {})
    inside = unwrapped(node.children[0], functions)
    if set(inside.calls) & _BASES.keys():
        raise ModelError("A basis has several columns, so it cannot be a factor.", node.span)
    return Written(inside.inner, [node.value, *inside.calls], inside.options | _options(node))


class Numbers:
    """A column, or a matrix."""

    def __init__(self, name: str, written: Written, term: Term) -> None:
        self.name, self.written, self.term = name, written, term

    def is_known(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(~missing_in(values).any(axis=tuple(range(1, values.ndim))))

    def learn(self, r: Resolver, values: np.ndarray, rows: np.ndarray) -> Encoding:
        """`values` are those of all rows, and `rows` those that are fitted."""
        if values.ndim == 1:
            return Encoding([""])
        return Encoding([f"[{label}]" for label in self.term.axes[1].labels or range(1, values.shape[1] + 1)])

    def encoded(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.asarray(values[rows] if values.ndim > 1 else values[rows, None])


class Curve(Numbers):
    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ModelError:
            raise
        except ValueError as error:
            raise ModelError(f"{self.name} cannot be made: {error}.", self.term.span) from None

    def learn(self, r: Resolver, values: np.ndarray, rows: np.ndarray) -> Encoding:
        with self._explained():
            if values.ndim > 1 or np.isinf(values).any():
                raise ValueError("it takes one column of finite numbers")
            self.basis = self._basis(r, values)
        return Encoding([f"[{k + 1}]" for k in range(self.basis(values[rows[:1]]).shape[1])])

    def _numbers(self, r: Resolver, key: str) -> np.ndarray | None:
        node = self.written.options.get(key)
        return np.ravel(r.emitter.value(r.number(node)).checked().example) if node else None

    def _setting(self, r: Resolver, key: str, default: int = 0) -> int:
        return r.whole_number(self.written.options[key]) if key in self.written.options else default

    def _degree(self, r: Resolver) -> int:
        return self._setting(r, "degree", 3 if self.written.calls == ["bs"] else 1)

    def learnt(self, r: Resolver, values: np.ndarray) -> np.ndarray:
        """What it takes from the values: the knots, or the polynomials' recurrence."""
        fitted, df, degree = values[~np.isnan(values)], self._setting(r, "df"), self._degree(r)
        with self._explained():
            if not 0 < degree <= 100 or df > min(len(fitted), MAX_LEVELS) or self._setting(r, "k") > 1000:
                raise ValueError("its degree must be from 1 to 100, k at most 1,000, and df at most the rows")
            if self._setting(r, "raw") or self.written.calls == ["wiggles"]:
                return np.empty(0)
            if (given := self._numbers(r, "learnt")) is not None:
                return given
            if self.written.calls == ["poly"]:
                return matrices.recurrence(fitted, degree)
            count = df - degree - bool(self._setting(r, "intercept")) if "df" in self.written.options else 0
            return matrices.knots_for(
                fitted, count, self._numbers(r, "knots"), self._numbers(r, "Boundary.knots")
            )

    def _basis(self, r: Resolver, values: np.ndarray) -> matrices.Basis:
        (kind,), learnt, degree = self.written.calls, self.learnt(r, values), self._degree(r)
        if self._setting(r, "raw"):
            return lambda x: np.asarray(x[:, None] ** np.arange(1, degree + 1))
        if kind == "wiggles":
            return matrices.wiggles(values[~np.isnan(values)], self._setting(r, "k", 10))
        if kind == "poly":
            return matrices.orthogonal_polynomials(learnt)
        intercept = bool(self._setting(r, "intercept"))
        return (
            matrices.b_splines(learnt, degree, intercept)
            if kind == "bs"
            else matrices.natural_splines(learnt, intercept)
        )

    def encoded(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self.basis(values[rows])


def written_labels(node: Node) -> list[Label]:
    items = node.children if node.is_call("c") else (node,)
    if not items or any(item.kind not in ("text", "number") for item in items):
        raise ModelError("Levels are written out, as in c('low', 'high').", node.span)
    return [item.value if item.kind == "text" else distinct(np.array(item.value))[0] for item in items]


class Factor(Numbers):
    levels: list[Label]

    def is_known(self, values: np.ndarray) -> np.ndarray:
        if values.ndim > 1:
            raise ModelError(f"{self.term.span} is a matrix, so it cannot be a factor.", self.term.span)
        given = self.written.options.get("levels")  # as in R, any other value is missing
        return positions_in(written_labels(given), values) >= 0 if given else super().is_known(values)

    def learn(self, r: Resolver, values: np.ndarray, rows: np.ndarray) -> Encoding:
        options, present = self.written.options, dict.fromkeys(distinct(values[rows]))
        if not 1 < len(present) <= MAX_LEVELS:
            count = (
                f"only the level {next(iter(present))!r}"
                if len(present) == 1
                else f"over {MAX_LEVELS:,} levels"
            )
            raise ModelError(f"{self.name} has {count} in the rows that are fitted.", self.term.span)
        declared = (
            written_labels(options["levels"]) if "levels" in options else r.ids(self.written.inner).order
        )
        self.levels = [label for label in dict.fromkeys([*declared, *present]) if label in present]
        contrasts, base = options.get("contr"), options.get("ref")
        if contrasts and (
            contrasts.value not in _CONTRASTS
            or len(contrasts.children) > (contrasts.value == "contr.treatment")
        ):
            raise ModelError(f"The contrasts are {listing(_CONTRASTS)}.", contrasts.span)
        if base := contrasts.children[0] if contrasts and contrasts.children else base:
            (position,) = positions_in(self.levels, np.array(written_labels(base)[:1]))
            if position < 0:
                raise ModelError(f"{self.name} has no such level.", base.span, self._its_levels())
            self.levels.insert(0, self.levels.pop(position))
        default = "contr.poly" if not base and self._is_ordered(r) else "contr.treatment"
        return Encoding([], self.levels, _CONTRASTS[contrasts.value if contrasts else default](self.levels))

    def _is_ordered(self, r: Resolver) -> bool:
        if flag := self.written.options.get("ordered"):
            return bool(r.whole_number(flag))
        column = r.names.columns.get(r.key(self.written.inner))
        return any("ordered" in call for call in self.written.calls) or bool(
            column and r.data.is_ordered(column)
        )

    def _its_levels(self) -> str:
        return f"Its levels are {abridged(map(repr, self.levels), 20)}."

    def encoded(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        positions = positions_in(self.levels, values[rows])
        if np.any(unseen := positions < 0):
            first = distinct(values[rows][unseen])[0]
            reason = f"The fit has no level {first!r} of {self.name}{in_rows(unseen, rows)}."
            raise ModelError(reason, advice=self._its_levels())
        return positions


class Logical(Factor):
    """It has both levels whichever occur, and its one contrast needs no label."""

    def learn(self, r: Resolver, values: np.ndarray, rows: np.ndarray) -> Encoding:
        self.levels = [False, True]
        return Encoding([], self.levels, Coding(np.array([[0.0], [1.0]]), [""]))


def variable(r: Resolver, name: str, written: Written) -> Numbers:
    term = r.term(written.inner)
    if set(written.calls) & _BASES.keys():
        return Curve(name, written, r.numeric(term))
    column = r.names.columns[term.name] if isinstance(term, Column) else ""
    if written.calls or term.is_text or (column and r.data.order(column)):
        return Factor(name, written, r.ids(written.inner))
    is_logical = r.data.is_boolean(column) if column else isinstance(term, Test | IsMissing)
    return (Logical if is_logical else Numbers)(name, written, term)
