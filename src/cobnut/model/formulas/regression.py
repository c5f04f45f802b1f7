"""A formula's response and design matrix, on the fitted data and on new data."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from cobnut.data.dataset import Dataset
from cobnut.data.design_matrices import Design
from cobnut.model.emit.emitter import Emitter
from cobnut.model.errors import ModelError, at_line, sized
from cobnut.model.languages.formula import name_of, read_formula
from cobnut.model.languages.syntax import Node, Statement
from cobnut.model.resolve.names import CONSTANTS, Names, is_contrast
from cobnut.model.resolve.resolver import Resolver
from cobnut.model.resolve.variables import unwrapped, variable
from cobnut.model.resolve.whole import settle_rows
from cobnut.model.tree.axes import Axis
from cobnut.model.tree.lines import Tree
from cobnut.model.tree.terms import Term
from cobnut.support.text import listing, unknown_name

Functions = Mapping[str, Callable[..., object]]


def columns_named(nodes: Sequence[Node], table: Dataset) -> dict[str, Node]:
    """In a formula every name is a column, and all columns have one length."""
    mentions = {each.value: each for node in nodes for each in node.walk() if each.kind == "name"}
    for name, node in mentions.items():
        if name not in table and name not in (*CONSTANTS, ".") and not is_contrast(name):
            raise ModelError(unknown_name("column", name, table.names), node.span)
    lengths = {name: table.length(name) for name in mentions if name in table and table.length(name)}
    if len(set(lengths.values())) > 1:
        raise ModelError(
            f"The columns differ in length: {listing(f'{k} has {n}' for k, n in lengths.items())}."
        )
    return {name: node for name, node in mentions.items() if name in table}


def resolver_for(nodes: Sequence[Node], table: Dataset, functions: Functions, n_rows: int = 0) -> Resolver:
    """For these expressions, whose columns share their rows."""
    columns = {name: node for name, node in columns_named(nodes, table).items() if table.length(name)}
    # No column can have a line break in its name.
    lines = [Statement(x.span, (Node("name", f"\n{k}", x.span),), x, False) for k, x in enumerate(nodes)]
    r = Resolver(Names(lines, table, ()), functions, {}, {})
    r.has_rows(rows := Axis(max(map(table.length, columns), default=n_rows)))
    for node in columns.values():
        rows.join(r.column(node).axes[0])
    return r


class Regression:
    """As in R, each variable is computed on all rows, and then the rows with a gap are left out."""

    def __init__(self, text: str, data: object, functions: Functions) -> None:
        with at_line(None):
            table = Dataset(data)
        formula = read_formula(text, table.names)
        written = {name: unwrapped(node, functions) for name, node in formula.right.variables.items()}
        r = resolver_for(
            [formula.response, *formula.right.offsets, *(w.inner for w in written.values())], table, functions
        )
        response = r.term(formula.response)
        if response.is_text or response.is_factor or len(response.axes) != 1:
            raise ModelError("The left side must be one numeric column.", response.span)
        self._offsets = [r.number(node) for node in formula.right.offsets]
        self._variables = [variable(r, name, each) for name, each in written.items()]
        self._settle(r, response)

        y, (values, offset, is_complete) = self._values(r.emitter, response), self._evaluated(r.emitter)
        self.n_rows, rows = len(y), np.flatnonzero(is_complete & ~np.isnan(y))
        if not len(rows):
            raise ModelError("There is no row without a missing value.")
        encodings = {each.name: each.learn(r, values[each.name], rows) for each in self._variables}
        self.design = Design(formula.right.terms, formula.right.has_intercept, encodings)
        self.response, self.offset, self.matrix = y[rows], offset[rows], self._matrix(values, rows)
        names = [name_of(formula.response), "The offset", *self.design.names]
        for name, column in zip(names, [self.response, self.offset, *self.matrix.T], strict=True):
            if np.any(infinite := ~np.isfinite(column)):
                raise ModelError(f"{name} is infinite in row {rows[infinite][0] + 1}.")
        r.emitter.data = table.kept()
        self._made_from = text, r.emitter.data, functions

    def __reduce__(self) -> tuple[object, ...]:
        return Regression, self._made_from

    def _settle(self, r: Resolver, response: Term) -> None:
        """Every variable runs along the rows."""
        self._rows, self._emitter, self._tree = r.rows[0], r.emitter, Tree()
        for term in (response, *self._offsets, *(each.term for each in self._variables)):
            if term.shape[:1] not in ((), (self._rows.length,)) or len(term.axes) > 2:
                reason = f"{term.span} is {sized(term.shape)}, but there are {self._rows.length} rows."
                raise ModelError(reason, term.span)
            self._rows.join(term.axes[0] if term.axes else self._rows)
        settle_rows(r, self._tree)
        self._tree.definitions = {each.name: each.term for each in self._variables}

    def _values(self, emitter: Emitter, term: Term) -> np.ndarray:
        values = np.asarray(emitter.value(term).example)
        return np.broadcast_to(values, (emitter.length(self._rows), *values.shape[1:]))

    def _evaluated(self, emitter: Emitter) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]:
        """Each variable's values, the offset, and whether each row has them all."""
        values = {each.name: self._values(emitter, each.term) for each in self._variables}
        offset = np.zeros(emitter.length(self._rows))
        for term in self._offsets:
            offset = offset + self._values(emitter, term)
        is_complete = np.all(
            [~np.isnan(offset), *(x.is_known(values[x.name]) for x in self._variables)], axis=0
        )
        return values, offset, np.asarray(is_complete)

    def _matrix(self, values: dict[str, np.ndarray], rows: np.ndarray) -> np.ndarray:
        return self.design.matrix(
            {x.name: x.encoded(values[x.name], rows) for x in self._variables}, len(rows)
        )

    def on(self, data: object) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """At new data: whether each row is complete, and the design and the offset of those that are."""
        from cobnut.model.prediction.predictor import Predictor

        with at_line(None):
            predictor = Predictor(self._tree, self._emitter, Dataset(data))
        values, offset, is_complete = self._evaluated(predictor)
        predictor.give_warnings()
        return is_complete, self._matrix(values, np.flatnonzero(is_complete)), offset[is_complete]
