"""Names to terms, each when something first needs it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

import numpy as np

from cobnut.data.columns import is_text
from cobnut.data.dataset import DataError
from cobnut.model.emit.emitter import Emitter
from cobnut.model.errors import ModelError, at_line, sized
from cobnut.model.languages.syntax import Node, Statement
from cobnut.model.resolve import builtins, calls, indexing, operators, outcomes, priors, shapes
from cobnut.model.resolve.alignment import Frame, fitted, single
from cobnut.model.resolve.distributions import by_level
from cobnut.model.resolve.names import CONSTANTS, Names
from cobnut.model.tree import terms
from cobnut.model.tree.axes import Axes, Axis, Kind, Labels, Source, shape_of
from cobnut.model.tree.lines import Prior
from cobnut.model.tree.terms import Column, Ids, Term
from cobnut.support.text import did_you_mean

_COMPOUND = {
    "call": calls.call,
    "index": indexing.index,
    "prefix": operators.prefix,
    "chain": operators.chain,
}


class Resolver:
    """It asks `emitter` for values of the data, such as levels and sizes."""

    def __init__(
        self,
        names: Names,
        functions: Mapping[str, Callable[..., object]],
        start: Mapping[str, np.ndarray],
        constraints: Mapping[str, str],
    ) -> None:
        self.names, self.data, self.functions = names, names.table, functions
        self.start, self.constraints = start, constraints
        self.data.looked_up = names.looked_up
        self.emitter = Emitter(self.data, names.columns)
        self.priors: list[Prior] = []  # each after those that it depends on
        self.imputed: dict[str, str] = {}  # each parameter that holds missing values -> their column's name
        self.levels: dict[frozenset[str], Axis] = {}
        self.helpers: list[terms.Helper] = []
        self.doubts: list[str] = []
        self.rows: list[Axis] = []  # of the outcomes
        self.axes: dict[str, Axes] = {}  # of each column
        self.widths: dict[Node, int] = {}  # the length that a distribution needs of a c(...)
        within_rows = (node for node in names.nodes if node.is_call(*builtins.WITHIN_ROWS))
        self.reduced = {inner for node in within_rows for inner in node.walk()}
        self.lines_about: dict[str, list[Statement]] = defaultdict(list)
        for statement in names.observations:
            self.lines_about[outcomes.name_of(statement)].append(statement)
        self._terms: dict[object, Term] = {}
        self._frame_rows: Axis | None = None
        self._in_progress: list[str] = []

    def _once(self, key: object, make: Callable[[], Term]) -> Term:
        if key not in self._terms:
            self._terms[key] = make()
        return self._terms[key]

    def term(self, node: Node, as_matrix: bool = False) -> Term:
        """`as_matrix` keeps a matrix of one column from being read as a vector."""
        if node.kind in ("number", "text"):
            return terms.Literal(node.span, node.value)
        if node.kind == "name":
            return self._name(node, as_matrix)
        if node.kind == "blank":
            raise ModelError("A value is missing here.", node.span)
        if node not in self._terms:
            self._terms[node] = _COMPOUND[node.kind](self, node)
        return self._terms[node]

    def number(self, node: Node, as_matrix: bool = False) -> Term:
        return self.numeric(self.term(node, as_matrix))

    def numeric(self, term: Term) -> Term:
        if term.is_factor:
            raise ModelError(
                f"{term.span} is a factor, where a number is needed.",
                term.span,
                "For an effect of each level, use it as an index, as in a[group].",
            )
        if term.is_text:
            texts = np.ravel(self.emitter.value(term).example).tolist()
            words = [text for text in texts if text.strip("0123456789.+-eE ")] or texts or [""]
            raise ModelError(
                f"{term.span} is text, such as {words[0]!r}, where a number is needed.",
                term.span,
                "Text can be an index, as in a[group], or be compared, as in group == 'north'. "
                "So can dates and durations. For arithmetic, as.numeric(date) counts days.",
            )
        return term

    def one(self, term: Term) -> Term:
        """Where a single number is needed, a column that has the same one in each row will do."""
        return (len(term.axes) == 1 and single(self, term)) or term

    def whole_number(self, node: Node) -> int:
        return self.emitter.whole_number(self.one(self.number(node)))

    def axis_of_size(self, size: Node) -> Axis:
        """A size such as nrow(X) names the very axis."""
        axis, term = Axis(self.whole_number(size)), self.term(size)
        while isinstance(term, terms.Named):
            (term,) = term.parts
        if isinstance(term, terms.Size) and len(term.measured) == 1:
            axis.join(term.measured[0])
            axis.labels = term.measured[0].labels if term.measured[0].labels_parameters else ()
        axis.size = size.value if size.kind == "name" else ""
        return axis

    def expect_width(self, node: Node, width: int) -> None:
        for _ in self.names.definitions:
            if node.kind == "name" and node.value in self.names.definitions:
                node = self.names.definitions[node.value].right
        self.widths.setdefault(node, width)

    # Data

    def _axes_of(self, name: str, shape: tuple[int, ...]) -> Axes:
        column = self.names.columns[name]
        if column not in self.axes:
            labels = self.data.labels(column)
            own = enumerate(zip(shape, labels, strict=True))
            axes = tuple(
                Axis(length, Kind.DATA, labels=given or (), source=Source(name, k, len(shape)))
                for k, (length, given) in own
            )
            if self.data.is_frame and axes:
                self._frame_rows = self._frame_rows or axes[0]
                axes[0].join(self._frame_rows)
                self.has_rows(axes[0])
            self.axes[column] = axes
        return self.axes[column]

    def column(
        self, node: Node, as_matrix: bool = False, as_ids: bool = False, as_text: bool | None = None
    ) -> Column:
        column = self.names.columns[node.value]
        with at_line(node.span):
            values = self.data.ids(column, as_text) if as_ids else self.data.values(column)
        axes = self._axes_of(node.value, values.shape)
        axes = axes[:1] if values.shape[1:] == (1,) and not as_matrix else axes
        return Column(node.span, node.value, axes, is_text(values), as_ids)

    def as_given(self, node: Node) -> Term:
        """A column with its missing values still missing; or any other name's value."""
        return self.column(node) if node.value in self.names.columns else self.term(node)

    def glance(self, column: str) -> list[object]:
        """The cells of a column that the model may not use, and so must not keep."""
        with suppress(DataError):
            return list(self.data.written(column).tolist())
        return []

    def has_rows(self, axis: Axis) -> None:
        axis.make_rows()
        self.rows += [] if axis.among(self.rows) else [axis]

    def may_be_rows(self, axis: Axis) -> bool:
        """In a dict, an array as long as an outcome is one of its columns, unless its use says otherwise."""
        if axis.kind is not Kind.DATA:
            return axis.kind is Kind.ROWS
        is_first = not any(m.is_of_one_value or (m.source and m.source.position) for m in axis.members)
        return is_first and any(axis.length == rows.length for rows in self.rows)

    def bare(self, node: Node) -> Node:
        """An index without factor() or [i], which change none of its values."""
        is_whole = node.kind == "index" and all(map(self.names.takes_whole_axis, node.children[1:]))
        is_wrapped = node.is_call("factor", "as.factor", "I") and len(node.children) == 1
        return (
            self.bare(node.children[0])
            if is_whole or (is_wrapped and node.value not in self.functions)
            else node
        )

    def key(self, node: Node) -> str:
        bare = self.bare(node)
        return str(bare.value if bare.kind == "name" else bare.span)

    def label(self, node: Node, as_text: bool | None = None) -> Term:
        """A value that is used as labels. Integers stay so, since long ids do not fit in a float."""
        bare = self.bare(node)
        if bare.kind != "name" or bare.value not in self.names.columns or bare.value in self.imputed.values():
            return self.term(bare).mentioned(node.span, "i" in node.names() or None)
        return self.column(bare, as_ids=True, as_text=as_text).mentioned(
            node.span, "i" in node.names() - {bare.value}
        )

    def ids(self, node: Node, as_text: bool | None = None) -> Ids:
        value = self.label(node, as_text)
        column = self.names.columns[value.name] if isinstance(value, Column) else None
        order = self.data.order(column, value.is_text) if column else ()
        ids = Ids(value, self.key(node), tuple(order))
        ids.is_order_meant = bool(column and order and not self.data.is_order_default(column))
        return ids

    # Names

    @contextmanager
    def _working_on(self, node: Node) -> Iterator[None]:
        if node.value in self._in_progress:
            cycle = [*self._in_progress[self._in_progress.index(node.value) :], node.value]
            raise ModelError(f"{node.value} depends on itself: {' needs '.join(cycle)}.", node.span)
        self._in_progress.append(node.value)
        try:
            yield
        finally:
            self._in_progress.pop()

    def _name(self, node: Node, as_matrix: bool) -> Term:
        name, names = node.value, self.names
        if name in names.columns and name not in self.imputed.values():
            return self.column(node, as_matrix)
        if name not in self._terms:
            with self._working_on(node):
                self._resolve(node)
        return self._terms[name].mentioned(node.span)

    def _resolve(self, node: Node) -> None:
        name, names = node.value, self.names
        if name in names.definitions:
            self._terms[name] = self._definition(names.definitions[name])
        elif name in names.columns:
            holder = next(parameter for parameter, column in self.imputed.items() if column == name)
            self._terms[name] = terms.Filled(self.column(node), self.term(Node("name", holder, node.span)))
        elif name in names.priors or name in self.imputed:
            prior = (
                priors.imputation(self, node)
                if name in self.imputed
                else priors.prior(self, names.priors[name])
            )
            self.priors.append(prior)
            self._terms.update({member.term.name: member.term for member in prior.members})
        elif name in CONSTANTS:
            self._terms[name] = terms.Literal(node.span, CONSTANTS[name])
        else:
            raise names.unknown(node)

    def _definition(self, statement: Statement) -> Term:
        right, target = statement.right, statement.targets[0]
        if statement.link:
            if statement.link not in builtins.LINKS:
                links = builtins.LINKS
                advice = f"The links are {', '.join(links)}.{did_you_mean(statement.link, links)}"
                raise ModelError(f"There is no link {statement.link!r}.", statement.span, advice)
            right = Node("call", builtins.LINKS[statement.link], right.span, (right,))
        axes, value = tuple(shapes.declared_axes(self, statement)), self.term(right)
        if not axes:
            named = terms.Named(target.value, value)
            return named.mentioned(target.span, named.each and not self.names.is_by_row(statement))
        value = by_level(self, value, axes, bool(statement.indices))
        if 0 < len(value.axes) != len(axes) and not statement.indices and not single(self, value):
            reason = (
                f"{target.value} is declared to be {sized(shape_of(axes))}, but this is {sized(value.shape)}."
            )
            raise ModelError(reason, right.span)
        # A size alone says less about an axis than the value does.
        own = value.axes if len(value.axes) == len(axes) else axes
        axes = tuple(
            a if a.levels or a.length != b.length else _both(a, b) for a, b in zip(axes, own, strict=True)
        )
        value = fitted(self, value, Frame(axes, target.span))
        value = value if len(value.axes) == len(axes) else terms.Repeated(value.span, axes, [value])
        return terms.Named(target.value, value, axes).mentioned(target.span, False)

    def custom(self, node: Node) -> Term:
        if len(node.children) != 1:
            raise ModelError("custom takes one argument: the log density.", node.span)
        return self.number(node.children[0])

    # Outcomes, which the sizes and the missing values of parameters may need before their turn

    def observed(self, statement: Statement) -> Term:
        first = self.lines_about[outcomes.name_of(statement)][0]
        return self._once(("observed", outcomes.name_of(first)), lambda: outcomes.observed(self, first))

    def density_of(self, statement: Statement) -> Term:
        key = "density", statement.span, *statement.names
        return self._once(key, lambda: outcomes.density_of(self, statement, self.observed(statement)))

    def categories(self, statement: Statement) -> Labels:
        return outcomes.categories(self, statement)

    def shape_on_the_left(self, statement: Statement) -> tuple[int, ...]:
        left = outcomes.left_side(statement)
        return (self.as_given(left) if left.kind == "name" else self.term(left)).shape


def _both(declared: Axis, own: Axis) -> Axis:
    declared.join(own)
    return own
