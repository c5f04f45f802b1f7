"""Terms to Python, on the data that a model is fitted to."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cobnut.data.columns import missing_in
from cobnut.data.dataset import Dataset
from cobnut.data.ownership import promise_unchanging
from cobnut.model.emit import families, indices, parameters, products, times, views
from cobnut.model.emit.functions import positions_in
from cobnut.model.emit.parameters import Block, Placed
from cobnut.model.emit.script import Expr, Script, from_link
from cobnut.model.emit.views import View
from cobnut.model.errors import MissingValues, ModelError, at_line, in_rows, missing_values, not_a_number
from cobnut.model.tree import terms
from cobnut.model.tree.axes import Axis, Labels
from cobnut.model.tree.terms import Column, Term

MAX_ELEMENTS = 10**8


class Emitter:
    """Each term is emitted once, with its value at a typical point, so a mistake shows at its own line.

    A `view` asks for a term at just some elements of an axis. It is passed down to the data, so that
    what is missing in the other rows cannot spoil a gradient.
    """

    def __init__(self, data: Dataset, columns: dict[str, str], script: Script | None = None) -> None:
        self.data, self.columns, self.script = data, columns, script or Script()
        self.blocks: list[Block] = []
        self.placed: dict[str, Placed] = {}
        self.are_rows_apart = False  # whether the compiler will find none of them to merge
        # Only for typical values, which must not differ from one run to the next.
        self.rng = np.random.default_rng(0)
        self._values: dict[tuple[Term, View | None], Expr] = {}
        self._arrays: dict[tuple[object, ...], Expr] = {}
        self._functions: dict[str, str] = {}

    def value(self, term: Term, view: View | None = None) -> Expr:
        view = view if view and term.has(view.axis) else None
        key = term.origin, view
        if key not in self._values:
            self._values[key] = self.emit(term, view)
        return self._values[key]

    def emit(self, term: Term, view: View | None) -> Expr:
        if view and not views.passes_through(term, view.axis):
            return views.taken(self, term, view)
        return _RULES[type(term)](self, term, view)

    # What other data change.

    def length(self, axis: Axis) -> int:
        return axis.length

    def labels(self, axis: Axis) -> Labels:
        return axis.labels

    def read(self, term: Column) -> np.ndarray:
        return read(self.data, self.columns[term.name], term).reshape(term.shape)

    def parameter(self, term: terms.Parameter) -> Expr:
        if term.name not in self.placed:
            block = parameters.block_of(self, term.prior)
            self.blocks.append(block)
            self.placed |= {placed.name: placed for placed in block.parameters}
        return self.placed[term.name].value

    def per_level(self, groups: views.Groups, leaf: Term) -> Expr:
        return views.one_for_each(self, groups, leaf)

    # The rules.

    def column(self, term: Column, _: View | None = None) -> Expr:
        key = term.name, len(term.axes), term.as_ids, term.is_text
        if key not in self._arrays:
            values = self.read(term)
            values = (values if term.as_ids or term.is_text else values.astype(float, copy=False))[()]
            self._arrays[key] = self.script.known(f"{term.name}_id" if term.as_ids else term.name, values)
        return self._arrays[key]._replace(fault=missing_values(self._arrays[key].example, term.span))

    def literal(self, term: terms.Literal, _: View | None) -> Expr:
        if isinstance(term.value, str):
            return self.script.known("text", np.str_(term.value))
        return Expr("np.inf" if term.value == np.inf else repr(term.value), np.float64(term.value))

    def filled(self, term: terms.Filled, _: View | None) -> Expr:
        column, imputed = map(self.value, term.parts)
        merged = self.script.derived(f"fn.fill_in({column.code}, {imputed.code})", term.span, [imputed])
        return self.script.step(f"{term.name}_merged", merged)

    def apply(self, term: terms.Apply, view: View | None) -> Expr:
        return self._applied(term, [self.value(part, view) for part in term.parts])

    def _applied(self, term: terms.Apply, values: list[Expr]) -> Expr:
        codes = (value.within(level) for value, level in zip(values, term.part_levels, strict=True))
        return self.script.derived(term.template.format(*codes), term.span, values, level=term.level)

    def elementwise(self, term: terms.Elementwise, view: View | None) -> Expr:
        values = [self.value(part, view) for part in term.parts]
        if term.of_link and (link := values[0].link):
            return self.script.derived(
                f"links.{link[0]}({link[1].code}).{term.of_link}", term.span, [link[1]]
            )
        result = self._applied(term, values)
        if term.needs_first and values[0].fault and not result.inputs:
            known = np.where(missing_in(values[0].example), np.nan, result.example)[()]
            return self.script.known("chosen", known, values[0].fault)
        # What has no value although its data are there must not pass for missing.
        if result.fault and not result.inputs and np.any(new := missing_in(result.example) & ~_holes(values)):
            inner = next(
                (v.fault for v in values if v.fault and not isinstance(v.fault, MissingValues)), None
            )
            return result._replace(fault=inner or not_a_number(new, term.span, views.row_numbers(view)))
        return result

    def test(self, term: terms.Test, view: View | None) -> Expr:
        values = [self.value(part, view) for part in term.parts]
        result, fault = self._applied(term, values), next((v.fault for v in values if v.fault), None)
        if result.inputs or not fault:
            return result
        holes = _holes(values)
        for value in values if term.settled_by is not None else ():
            holes = holes & (missing_in(value.example) | ((value.example != 0) != term.settled_by))
        known = np.where(holes, np.nan, result.example)[()]
        return self.script.known("test", known, fault if holes.any() else None)

    def is_missing(self, term: terms.IsMissing, view: View | None) -> Expr:
        holes = missing_in(self.value(term.parts[0], view).example)
        return self.script.known("is_missing", holes.astype(float)[()])

    def inverse_link(self, term: terms.InverseLink, view: View | None) -> Expr:
        scaled = self.value(term.parts[0], view)
        return self.script.derived(
            from_link(term.link, scaled.code), term.span, [scaled], (term.link, scaled)
        )

    def repeated(self, term: terms.Repeated, view: View | None) -> Expr:
        value = self.value(term.parts[0], view)
        shape = tuple(view.count if view and view.axis.same(a) else self.length(a) for a in term.axes)
        code = f"np.broadcast_to({value.code}, {shape})" if value.shape else f"np.full({shape}, {value.code})"
        return self.script.derived(code, term.span, [value])

    def size(self, term: terms.Size, _: View | None) -> Expr:
        lengths = (self.length(axis) if term.follows_data else axis.length for axis in term.measured)
        return Expr(repr(size := float(math.prod(lengths))), np.float64(size))

    def range(self, term: terms.Range, _: View | None) -> Expr:
        start, end = map(self.whole_number, term.parts)
        if not 0 <= end - start < MAX_ELEMENTS:
            raise ModelError(f"The range {start}:{end} runs backwards or is too long.", term.span)
        return self.script.derived(f"np.arange({start}.0, {end + 1}.0)", term.span, [])

    def whole_number(self, term: Term) -> int:
        value = None if term.parameters or term.axes else self.value(term)
        if value is None or value.shape or not float(value.example).is_integer():
            raise ModelError(f"{term.span} must be one whole number, known from the data.", term.span)
        return int(value.example)

    def coded(self, term: terms.Coded, _: View | None) -> Expr:
        value = self.value(term.parts[0])
        positions, holes = positions_in(term.labels, value.example), missing_in(value.example)
        if np.any(unknown := (positions < 0) & ~holes):
            raise ModelError(f"{term.span} has a category that the fit did not{in_rows(unknown)}.", term.span)
        codes = np.where(holes, np.nan, positions + float(term.first))[()]
        return self.script.known(str(term.span), codes, value.fault)

    def from_data(self, term: terms.FromData, view: View | None) -> Expr:
        values = [self.value(part, view) for part in term.parts]
        if any(value.inputs for value in values):
            raise ModelError(
                "This is computed from the data, so it cannot read a simulated outcome.", term.span
            )
        result = term.compute(
            [value.example for value in values], view.count if view else self.length(term.axes[0])
        )
        promise_unchanging(result)  # it is the model's own, so compiled code needs no copy
        fault = next((value.fault for value in values if value.fault), None)
        return self.script.known(
            "design", result, fault or missing_values(result, term.span, views.row_numbers(view))
        )

    def helper(self, term: terms.Helper, _: View | None = None) -> Expr:
        return self.call_helper(term, [self.value(part) for part in term.parts])

    def call_helper(self, term: terms.Helper, values: Sequence[Expr]) -> Expr:
        if term.name not in self._functions:
            self._functions[term.name] = self.script.constant(term.name, term.function)
            self.script.has_helpers = True
        pairs = sorted(zip(term.keywords, values, strict=True), key=lambda pair: bool(pair[0]))
        passed = ", ".join(f"{name}={v.code}" if name else v.code for name, v in pairs)
        code = f"np.asarray({self._functions[term.name]}({passed}), dtype=float)[()]"
        # A helper may be slow, and each use of unnamed code would call it again.
        return self.script.step(f"{term.name}_result", self.script.derived(code, term.span, values))


def read(data: Dataset, column: str, term: Column) -> np.ndarray:
    with at_line(term.span):
        return data.ids(column, as_text=term.is_text) if term.as_ids else data.values(column)


def _holes(values: Sequence[Expr]) -> np.ndarray:
    holes = np.zeros((), bool)
    for value in values:
        holes = holes | missing_in(value.example) if isinstance(value.fault, MissingValues) else holes
    return holes


_RULES: dict[type[Term], Callable[[Emitter, Any, View | None], Expr]] = {
    terms.Literal: Emitter.literal,
    terms.Column: Emitter.column,
    terms.Parameter: lambda emitter, term, _: emitter.parameter(term),
    terms.Filled: Emitter.filled,
    terms.Named: lambda emitter, term, view: emitter.script.step(
        term.name, emitter.value(term.parts[0], view)
    ),
    terms.Ids: lambda emitter, term, _: emitter.value(term.parts[0]),
    terms.Apply: Emitter.apply,
    terms.MatrixProduct: products.product,
    terms.Elementwise: Emitter.elementwise,
    terms.Test: Emitter.test,
    terms.IsMissing: Emitter.is_missing,
    terms.InverseLink: Emitter.inverse_link,
    terms.Spread: lambda emitter, term, view: emitter.script.subscripted(
        emitter.value(term.parts[0], view), term.subscript, term.span
    ),
    terms.Repeated: Emitter.repeated,
    terms.Size: Emitter.size,
    terms.Range: Emitter.range,
    terms.Times: times.times,
    terms.Coded: Emitter.coded,
    terms.FromData: Emitter.from_data,
    terms.Helper: Emitter.helper,
    terms.Index: indices.index,
    terms.Relabelled: indices.relabelled,
    terms.PerLevel: views.per_level,
    terms.Family: families.family,
}
