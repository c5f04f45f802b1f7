"""A model's names, each translated when something first needs it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from cobnut.data.columns import is_text
from cobnut.model import calls, expressions, families, indexing, outcomes, parameters, shapes
from cobnut.model.errors import ModelError, sized
from cobnut.model.expressions import Subset, derived, missing_values, restricted
from cobnut.model.parameters import Parameter, Prior
from cobnut.model.script import Axis, Expr, Script
from cobnut.model.survey import CONSTANTS, SPECIAL, Survey
from cobnut.model.syntax import Node, Span, Statement
from cobnut.model.table import ModelData
from cobnut.support.text import did_you_mean
from cobnut.target.variables import Label

_COMPOUND = {
    "call": calls.call,
    "index": indexing.index,
    "prefix": expressions.prefix,
    "chain": expressions.chain,
}


class Graph:
    """The model on the data that it is fitted to. `NewDataGraph` is the same model on other data."""

    fitted: "Graph | None" = None
    simulated: Collection[str] = ()

    def __init__(
        self,
        survey: Survey,
        table: ModelData,
        functions: Mapping[str, Callable[..., object]],
        start: Mapping[str, np.ndarray],
        constraints: Mapping[str, str],
    ) -> None:
        self.survey, self.table, self.functions = survey, table, functions
        self.start, self.constraints = start, constraints
        self.script = Script()
        # Only for typical values, which must not differ from one run to the next.
        self.rng = np.random.default_rng(0)
        # In an order in which each can be drawn given those before it.
        self.priors: list[Prior] = []
        self.parameters: dict[str, Parameter] = {}
        self.declared: dict[str, list[Axis]] = {}
        self.summaries: dict[tuple[str, Node], Any] = {}
        self.lines_about: dict[str, list[Statement]] = defaultdict(list)
        for statement in survey.observations:
            self.lines_about[outcomes.name_of(statement)].append(statement)
        self._values: dict[tuple[object, ...], Expr] = {}
        self._constants: dict[int, str] = {}
        self._in_progress: list[str] = []
        # The name of each parameter that holds missing values -> the name of their column.
        self.imputed: dict[str, str] = {}
        if self.fitted is None:
            self._find_missing_values()

    def _find_missing_values(self) -> None:
        candidates = dict(self.survey.merged)
        for statement in self.survey.observations:
            if statement.is_plain and not (statement.condition or statement.right.is_call(*SPECIAL)):
                candidates = {name: f"{name}_impute" for name in statement.names} | candidates
        for name, parameter in candidates.items():
            if name in self.survey.columns:
                values = self.read(name, None)
                if values.dtype.kind == "f" and np.isnan(values).any():
                    if parameter in self.survey.priors or parameter in self.survey.definitions:
                        raise ModelError(
                            f"The name {parameter!r} is needed for the missing values of {name}."
                        )
                    self.imputed[parameter] = name

    def imputes_alone(self, statement: Statement) -> bool:
        """Whether this line is the prior of its own missing values, and the likelihood of the rest."""
        name = statement.names[0]
        if len(statement.targets) > 1 or name not in self.imputed.values() or statement.condition:
            return False
        roles = [role for _, role, _ in families.arguments_of(statement.right)]
        return self.as_given(statement.targets[0]).example.ndim == 1 and "mean" not in roles

    def constant(self, name: str, value: object) -> str:
        if id(value) not in self._constants:
            self._constants[id(value)] = self.script.constant(name, value)
        return self._constants[id(value)]

    def read(self, name: str, span: Span | None) -> np.ndarray:
        return self.table.read(self.survey.columns[name], span)

    def is_row_count(self, length: int) -> bool:
        columns = [self.survey.columns.get(name) for s in self.survey.observations for name in s.names]
        return any(
            column in self.table and self.table.length(column) == length for column in columns if column
        )

    def translate(self, node: Node, rows: Subset | None, as_matrix: bool = False) -> Expr:
        """`as_matrix` keeps a matrix of one column from being read as a vector."""
        if node.kind == "number":
            return expressions.number(node.value)
        if node.kind == "text":
            return self.script.step("text", Expr("", np.str_(node.value)))
        if node.kind == "name":
            return self._name(node, rows, as_matrix)
        if node.kind == "blank":
            raise ModelError("A value is missing here.", node.span)
        key = (node, rows)
        if key not in self._values:
            self._values[key] = _COMPOUND[node.kind](self, node, rows)
        return self._values[key]

    def number(self, node: Node, rows: Subset | None, as_matrix: bool = False) -> Expr:
        return expressions.numeric(self.translate(node, rows, as_matrix), node.span)

    def whole_number(self, node: Node) -> int:
        value = self.number(node, None)
        if (
            value.inputs
            or value.shape not in ((), (1,))
            or not float(np.ravel(value.example)[0]).is_integer()
        ):
            raise ModelError(f"{node.span} must be one whole number, known from the data.", node.span)
        return int(np.ravel(value.example)[0])

    def ids(self, node: Node, rows: Subset | None) -> Expr:
        """An index. A column of integers stays one, since long ids do not fit in a float."""
        if rows and str(node.span) in rows.crossed:
            labels = rows.crossed[str(node.span)]
            return Expr(self.constant("levels", labels), labels)
        if node.kind == "name" and node.value in self.survey.columns and node.value not in self.simulated:
            return restricted(self, self.as_given(node, exact=True), rows, node.span)
        return self.translate(node, rows)

    def categories(self, node: Node, ordered: bool = False) -> tuple[Label, ...]:
        """The labels of an outcome that is text, in the order of their numbers."""
        if self.fitted:
            return self.fitted.categories(node)
        order = self.table.order(self.survey.columns.get(node.value, ""))
        if ordered and not order:
            raise ModelError(
                f"{node.span} is text, so the order of its categories is not known.",
                node.span,
                f"Give it as levels={{{node.value!r}: [...]}}, or use a categorical column.",
            )
        return tuple(order) if order else indexing.levels_of(self, [node]).labels

    def custom(self, node: Node, rows: Subset | None) -> Expr:
        if len(node.children) != 1:
            raise ModelError("custom takes one argument: the log density.", node.span)
        return self.number(node.children[0], rows).checked()

    def as_given(self, node: Node, as_matrix: bool = False, exact: bool = False) -> Expr:
        """A column with its missing values still missing; or any other name's value."""
        if node.value not in self.survey.columns:
            return self.translate(node, None)
        values = self.read(node.value, node.span)
        as_matrix, exact = as_matrix and values.shape[1:] == (1,), exact and values.dtype.kind == "i"
        key = ("column", node.value, as_matrix, exact)
        if key not in self._values:
            values = values[:, 0] if values.shape[1:] == (1,) and not as_matrix else values
            values = (values if exact or is_text(values) else values.astype(float, copy=False))[()]
            code = self.script.constant(f"{node.value}_id" if exact else node.value, values)
            self._values[key] = Expr(code, values, by_row=values.ndim > 0)
        value = self._values[key]
        return value._replace(fault=missing_values(value.example, node.span))

    def _name(self, node: Node, rows: Subset | None, as_matrix: bool) -> Expr:
        name = node.value
        if name in self.survey.definitions:
            return self._definition(node, rows)
        if name in self.survey.columns:
            value = self.column(node, as_matrix)
        elif name in self.survey.priors or name in self.imputed:
            value = self.parameter(node).value
        elif name in CONSTANTS:
            return expressions.number(CONSTANTS[name])
        else:
            raise self.survey.unknown(node)
        return restricted(self, value, rows, node.span)

    @contextmanager
    def working_on(self, node: Node) -> Iterator[None]:
        if node.value in self._in_progress:
            cycle = [*self._in_progress[self._in_progress.index(node.value) :], node.value]
            raise ModelError(f"{node.value} depends on itself: {' needs '.join(cycle)}.", node.span)
        self._in_progress.append(node.value)
        try:
            yield
        finally:
            self._in_progress.pop()

    def column(self, node: Node, as_matrix: bool) -> Expr:
        """With its missing values filled by their parameters, if it has any."""
        given = self.as_given(node, as_matrix)
        holder = next((parameter for parameter, name in self.imputed.items() if name == node.value), None)
        if holder is None:
            return given
        key = ("merged", node.value)
        if key not in self._values:
            imputed = self.parameter(Node("name", holder, node.span)).value
            merged = derived(
                self, f"fn.fill_in({given.code}, {imputed.code})", node.span, [imputed], by_row=True
            )
            self._values[key] = self.script.step(f"{node.value}_merged", merged)
        return self._values[key]

    def parameter(self, node: Node) -> Parameter:
        if node.value not in self.parameters:
            with self.working_on(node):
                prior = self.prior(node)
            self.priors.append(prior)
            self.parameters |= {parameter.name: parameter for parameter in prior.parameters}
        return self.parameters[node.value]

    def prior(self, node: Node) -> Prior:
        if node.value in self.imputed:
            return self._imputation(node)
        return parameters.translate(self, self.survey.priors[node.value])

    def _imputation(self, node: Node) -> Prior:
        name = self.imputed[node.value]
        given = self.as_given(Node("name", name, node.span))
        holes = np.flatnonzero(np.isnan(given.example))
        lines = [statement for statement in self.survey.observations if name in statement.names]
        statement = (
            lines[0] if lines else Statement(node.span, (node,), Node("call", "flat", node.span), True)
        )
        prior = None
        if lines and self.imputes_alone(statement):
            prior = parameters.prior_of(self, statement, [], Subset(len(given.example), holes), node.value)
        elif lines:  # the joint line covers the missing values too
            if "mean" not in [role for _, role, _ in families.arguments_of(statement.right)]:
                given.checked()
            statement = statement._replace(right=Node("call", "flat", statement.right.span))
        if prior is not None and prior.example.discrete:
            raise ModelError(
                str(given.fault and given.fault.reason),
                statement.targets[0].span,
                "Only a continuous variable can be imputed. Drop those rows, or leave them out with "
                f"{name} | !is.na({name}) ~ ...",
            )
        axis = Axis(tuple((holes + 1).tolist()), f"{name}_missing_row")
        return parameters.declare(self, statement._replace(targets=(node,)), [axis], prior)

    def declared_axes(self, statement: Statement) -> list[Axis]:
        name = statement.names[0]
        if name not in self.declared:
            self.declared[name] = shapes.declared_axes(self, name, statement)
        return self.declared[name]

    def _definition(self, node: Node, rows: Subset | None) -> Expr:
        statement = self.survey.definitions[node.value]
        # One that has a size of its own is computed whole. Any other is computed for just the rows asked for.
        if rows and (statement.indices or statement.sizes):
            return restricted(self, self._definition(node, None), rows, node.span)
        key = ("definition", node.value, rows)
        if key not in self._values:
            with self.working_on(node):
                self._values[key] = self.script.step(node.value, self._defined(statement, rows))
        return self._values[key]

    def _defined(self, statement: Statement, rows: Subset | None) -> Expr:
        right, name = statement.right, statement.names[0]
        if statement.link:
            if statement.link not in calls.LINKS:
                advice = f"The links are {', '.join(calls.LINKS)}.{did_you_mean(statement.link, calls.LINKS)}"
                raise ModelError(f"There is no link {statement.link!r}.", statement.span, advice)
            right = Node("call", calls.LINKS[statement.link], right.span, (right,))
        axes = self.declared_axes(statement)
        if statement.indices and axes:
            rows = indexing.rows_for_levels(self, axes)
        value = self.translate(right, rows)
        shape = tuple(len(axis.labels) for axis in axes)
        if not axes or (self.fitted and value.shape != shape):
            return value
        if not value.shape:
            value = derived(self, f"np.full({shape}, {value.code})", right.span, [value])
        if value.shape != shape:
            raise ModelError(
                f"{name} is declared to be {sized(shape)}, but this is {sized(value.shape)}.", right.span
            )
        merged = tuple(axis if axis.sources else value.axis(k) or axis for k, axis in enumerate(axes))
        return value._replace(axes=merged, by_row=value.by_row and not statement.indices)
