"""A formula on data: its response and its design matrix, computed by the same tree as `~` lines."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from cobnut.data import design_matrices as matrices
from cobnut.data.columns import missing_in
from cobnut.data.dataset import Dataset
from cobnut.data.design_matrices import Basis, Coding, Design, Encoding
from cobnut.model.emit.emitter import Emitter
from cobnut.model.emit.functions import positions_in
from cobnut.model.emit.indices import distinct
from cobnut.model.errors import ModelError, at_line, in_rows, sized
from cobnut.model.languages.formula import name_of, read_formula
from cobnut.model.languages.syntax import Node, Statement
from cobnut.model.prediction.predictor import Predictor
from cobnut.model.resolve.names import CONSTANTS, Names
from cobnut.model.resolve.resolver import Resolver
from cobnut.model.resolve.whole import settle_rows
from cobnut.model.tree.axes import Axis, Kind
from cobnut.model.tree.lines import Tree
from cobnut.model.tree.terms import Column, IsMissing, Term, Test
from cobnut.support.text import abridged, listing, unknown_name
from cobnut.target.variables import Label

# Functions that make a factor or a basis of their first argument -> the names of their others, in order.
_FACTORS = {
    **dict.fromkeys(["factor", "as.factor", "ordered", "as.ordered"], ("levels", "ordered")),
    "relevel": ("ref",),
    "C": ("contr", "levels"),
}
_BASES = {
    "poly": ("degree", "raw"),
    "bs": ("df", "knots", "degree", "intercept", "Boundary.knots"),
    "ns": ("df", "knots", "intercept", "Boundary.knots"),
}
_CONTRASTS: dict[str, Callable[[list[Label]], Coding]] = {
    "treatment": matrices.treatment,
    "sum": matrices.sum_to_zero,
    "helmert": matrices.helmert,
    "poly": matrices.trends,
}


class Written(NamedTuple):
    """A variable: the expression that gives its values, and the calls around that, outermost first."""

    inner: Node
    calls: list[tuple[str, dict[str, Node]]]

    def option(self, name: str) -> Node | None:
        return next((options[name] for _, options in self.calls if name in options), None)


def _unwrapped(node: Node, functions: Mapping[str, object]) -> Written:
    calls: list[tuple[str, dict[str, Node]]] = []
    while node.is_call(*_FACTORS, *_BASES) and node.value not in functions and node.children:
        known = (_FACTORS | _BASES)[node.value]
        pairs = list(zip(node.keywords, node.children, strict=True))[1:]
        options = {keyword: child for keyword, child in pairs if keyword}
        options |= zip((k for k in known if k not in options), (x for k, x in pairs if not k), strict=False)
        if len(options) < len(pairs) or not options.keys() <= set(known):
            raise ModelError(f"This is written {node.value}(x, {', '.join(known)}).", node.span)
        calls.append((node.value, options))
        node = node.children[0]
        if calls[-1][0] in _BASES:
            break
    return Written(node, calls)


def _labels(node: Node) -> list[Label]:
    items = node.children if node.is_call("c") else (node,)
    if any(item.kind not in ("text", "number") for item in items):
        raise ModelError("Levels are written out, as in c('low', 'high').", node.span)
    return [item.value if item.kind == "text" else distinct(np.array(item.value))[0] for item in items]


class Regression:
    """As in R, each variable is computed on all rows, and then the rows with a gap are left out."""

    def __init__(self, text: str, data: object, functions: Mapping[str, Callable[..., object]]) -> None:
        with at_line(None):
            table = Dataset(data)
        formula = read_formula(text, table.names)
        self._written = {name: _unwrapped(node, functions) for name, node in formula.variables.items()}
        nodes = [formula.response, *formula.offsets, *(each.inner for each in self._written.values())]
        r = self._resolver(nodes, table, functions)
        response, self._offsets = r.term(formula.response), [r.number(node) for node in formula.offsets]
        if response.is_text or response.is_factor or len(response.axes) != 1:
            raise ModelError("The left side must be one numeric column.", formula.response.span)
        self._terms = {name: self._term(r, written) for name, written in self._written.items()}
        for term in (response, *self._offsets, *self._terms.values()):
            if (term.axes and term.shape[0] != self._rows.length) or len(term.axes) > 2:
                raise ModelError(
                    f"{term.span} is {sized(term.shape)}, but there are {self._rows.length} rows.", term.span
                )
            self._rows.join(term.axes[0] if term.axes else self._rows)
        settle_rows(r)
        self._tree, self._emitter = Tree(), r.emitter
        self._tree.columns, self._tree.definitions = r.names.columns, self._terms
        self._tree.axes = {
            name: r.axes[column] for name, column in r.names.columns.items() if column in r.axes
        }

        self.n_rows, y = self._rows.length, self._values(r.emitter, response)
        values, offset, is_complete = self._columns(r.emitter)
        self.rows = np.flatnonzero(is_complete & ~np.isnan(y))
        if not len(self.rows):
            raise ModelError("There is no row without a missing value.")
        self._bases = {n: basis for n, w in self._written.items() if (basis := _basis(r, w, values[n]))}
        self._encodings = {name: self._encoding(r, name, values[name]) for name in self._terms}
        self.design = Design(formula.terms, formula.has_intercept, self._encodings)
        self.response, self.offset = y[self.rows], offset[self.rows]
        self.matrix = self._matrix(values, self.rows)
        for names, block in (
            ([name_of(formula.response), "The offset"], np.c_[self.response, self.offset]),
            (self.design.names, self.matrix),
        ):
            for row, column in np.argwhere(~np.isfinite(block))[:1]:
                raise ModelError(f"{names[column]} is infinite in row {self.rows[row] + 1}.")
        r.emitter.data = table.kept()
        self._made_from = text, r.emitter.data, functions

    def __reduce__(self) -> tuple[object, ...]:
        return Regression, self._made_from

    def _resolver(
        self, nodes: list[Node], table: Dataset, functions: Mapping[str, Callable[..., object]]
    ) -> Resolver:
        mentions = {n.value: n for node in nodes for n in node.walk() if n.kind == "name"}
        for name, node in mentions.items():
            if name not in table and name not in CONSTANTS:
                raise ModelError(unknown_name("column", name, table.names), node.span)
        lines = [
            Statement(node.span, (Node("name", f"\n{k}", node.span),), node, False)
            for k, node in enumerate(nodes)
        ]
        r = Resolver(Names(lines, table, ()), functions, {}, {})
        lengths = {name: table.length(name) for name in mentions if name in table and table.length(name)}
        if len(set(lengths.values())) > 1:
            raise ModelError(
                f"The columns differ in length: {listing(f'{k} has {n}' for k, n in lengths.items())}."
            )
        self._rows = Axis(max(lengths.values(), default=0), Kind.ROWS)
        r.has_rows(self._rows)
        for name in lengths:
            self._rows.join(r.column(mentions[name]).axes[0])
        return r

    def _term(self, r: Resolver, written: Written) -> Term:
        term, calls = r.term(written.inner), [name for name, _ in written.calls]
        if calls and calls[-1] in _BASES:
            return r.numeric(term)
        column = r.names.columns[term.name] if isinstance(term, Column) else None
        is_test = isinstance(term, Test | IsMissing)
        if (
            calls
            or term.is_text
            or is_test
            or (column and (r.data.order(column) or r.data.is_boolean(column)))
        ):
            term = r.ids(written.inner)
            term.is_factor = True
        return term

    def _values(self, emitter: Emitter, term: Term) -> np.ndarray:
        values = np.asarray(emitter.value(term).example)
        return np.broadcast_to(values, (emitter.length(self._rows), *values.shape[1:]))

    def _columns(self, emitter: Emitter) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]:
        """Each variable's values, the offset, and whether each row has them all."""
        values = {name: self._values(emitter, term) for name, term in self._terms.items()}
        offset = sum(
            (self._values(emitter, term) for term in self._offsets), np.zeros(emitter.length(self._rows))
        )
        is_complete = ~np.isnan(offset)
        for name, own in values.items():
            is_complete &= ~missing_in(own).any(axis=tuple(range(1, own.ndim)))
            if levels := self._written[name].option("levels"):  # as in R, any other value is missing
                is_complete &= positions_in(_labels(levels), own) >= 0
        return values, offset, is_complete

    def _encoding(self, r: Resolver, name: str, values: np.ndarray) -> Encoding:
        written, term = self._written[name], self._terms[name]
        column = r.names.columns.get(r.key(written.inner))
        if not term.is_factor:
            width = (
                self._bases[name](values[self.rows[:1]]).shape[1] if name in self._bases else term.shape[1:]
            )
            labels = term.axes[1].labels if term.axes[1:] else ()
            return Encoding(
                [f"[{k}]" for k in labels or range(1, int(np.prod(width)) + 1)] if width else [""]
            )
        if values.ndim > 1:
            raise ModelError(f"{term.span} is a matrix, so it cannot be a factor.", term.span)
        present, given = distinct(values[self.rows]), written.option("levels")
        declared = _labels(given) if given else r.ids(written.inner).order
        levels = [label for label in dict.fromkeys([*declared, *present]) if label in set(present)]
        is_logical = not written.calls and (
            r.data.is_boolean(column) if column else isinstance(term.parts[0], Test | IsMissing)
        )
        if is_logical:  # it has both levels whichever occur, and its one contrast needs no label
            return Encoding([], [False, True], Coding(np.array([[0.0], [1.0]]), [""]))
        if len(levels) < 2:
            raise ModelError(
                f"{name} has only the level {levels[0]!r} in the rows that are fitted.", term.span
            )
        contrasts, base = written.option("contr"), written.option("ref")
        if contrasts and contrasts.is_call("contr.treatment") and len(contrasts.children) == 1:
            base = contrasts.children[0]
        if base:
            (position,) = positions_in(levels, np.array(_labels(base)[:1]))
            if position < 0:
                raise ModelError(
                    f"{name} has no such level.", base.span, f"It has {abridged(map(repr, levels))}."
                )
            levels.insert(0, levels.pop(position))
        flag = written.option("ordered")
        is_ordered = any("ordered" in call for call, _ in written.calls) or bool(
            column and r.data.is_ordered(column)
        )
        kind = "poly" if (r.whole_number(flag) if flag else is_ordered and not base) else "treatment"
        kind = str(contrasts.value).removeprefix("contr.") if contrasts else kind
        if contrasts and kind not in _CONTRASTS:
            raise ModelError(
                f"The contrasts are {listing(f'contr.{k}' for k in _CONTRASTS)}.", contrasts.span
            )
        return Encoding([], levels, _CONTRASTS[kind](levels))

    def _matrix(self, values: dict[str, np.ndarray], rows: np.ndarray) -> np.ndarray:
        encoded = {}
        for name, encoding in self._encodings.items():
            own = values[name][rows]
            if encoding.contrasts:
                encoded[name] = positions_in(encoding.levels, own)
                if np.any(unseen := encoded[name] < 0):
                    reason = (
                        f"The fit has no level {distinct(own[unseen])[0]!r} of {name}{in_rows(unseen, rows)}."
                    )
                    raise ModelError(
                        reason, advice=f"Its levels are {abridged(map(repr, encoding.levels), 20)}."
                    )
            else:
                encoded[name] = (
                    self._bases[name](own)
                    if name in self._bases
                    else own.reshape(len(own), len(encoding.suffixes))
                )
        return self.design.matrix(encoded, len(rows))

    def on(self, data: object) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """At new data: whether each row is complete, and the design and the offset of those that are."""
        with at_line(None):
            predictor = Predictor(self._tree, self._emitter, Dataset(data))
        values, offset, is_complete = self._columns(predictor)
        predictor.give_warnings()
        return is_complete, self._matrix(values, np.flatnonzero(is_complete)), offset[is_complete]


def _basis(r: Resolver, written: Written, values: np.ndarray) -> Basis | None:
    name, options = written.calls[-1] if written.calls else ("", {})
    if name not in _BASES:
        return None
    vectors = {
        key: np.ravel(r.emitter.value(r.number(options[key])).checked().example)
        for key in options.keys() & {"knots", "Boundary.knots"}
    }
    numbers = {key: r.whole_number(node) for key, node in options.items() if key not in vectors}
    fitted, degree = values[~np.isnan(values)], numbers.get("degree", 1 if name == "poly" else 3)
    df, intercept, knots, ends = (
        numbers.get("df"),
        bool(numbers.get("intercept")),
        vectors.get("knots"),
        vectors.get("Boundary.knots"),
    )
    try:
        if values.ndim > 1 or len(written.calls) > 1 or not np.isfinite(fitted).all():
            raise ValueError("it takes one column of finite numbers, and is no factor")
        if not 0 < degree <= 100 or (df or 0) > len(fitted):
            raise ValueError("its degree must be from 1 to 100, and its df no more than the rows")
        if numbers.get("raw"):
            return lambda x: np.asarray(x[:, None] ** np.arange(1, degree + 1))
        if name == "poly":
            return matrices.orthogonal_polynomials(fitted, degree)
        if name == "bs":
            return matrices.b_splines(fitted, df, knots, degree, intercept, ends)
        return matrices.natural_splines(fitted, df, knots, intercept, ends)
    except ValueError as error:
        raise ModelError(
            f"{name}({written.inner.span}) cannot be made: {error}.", written.inner.span
        ) from None
