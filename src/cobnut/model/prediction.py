"""A fitted model's lines on other data, or with its outcomes simulated."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from cobnut.distributions.base import Distribution
from cobnut.distributions.categories import Multinomial
from cobnut.model import outcomes, parameters
from cobnut.model.densities import distribution
from cobnut.model.drawing import Draws, draw_each, draw_prior
from cobnut.model.errors import ModelError
from cobnut.model.expressions import Located, Subset, derived
from cobnut.model.graph import Graph
from cobnut.model.indexing import AbsentColumn, rows_for_levels, with_new_levels
from cobnut.model.parameters import Prior, event_shape
from cobnut.model.script import Axis, Expr
from cobnut.model.syntax import Node, Span, Statement
from cobnut.model.table import ModelData
from cobnut.support.text import abridged, did_you_mean


class Simulation(NamedTuple):
    """How to draw one outcome: a distribution for each of its lines, and the rows that each is about."""

    name: str
    shape: tuple[int, ...]
    lines: list[tuple[Statement, Expr, Subset | None]]


class NewDataGraph(Graph):
    """Parameters are inputs with the axes that they had in the fit, extended by any new levels."""

    fitted: Graph

    def __init__(self, fitted: Graph, data: object, simulated: Collection[str] = ()) -> None:
        self.fitted, self.simulated = fitted, simulated
        self.is_new = data is not None
        table = ModelData(data) if self.is_new else fitted.table
        super().__init__(fitted.survey, table, fitted.functions, {}, {})
        self.imputed = {} if self.is_new else fitted.imputed
        # Priors with new levels to draw, and outcomes to simulate, each after all that it needs.
        self.to_draw: list[Prior | Simulation] = []
        self._inputs: dict[str, Expr] = {}
        self._drawing: list[str] = []
        supplied = filter(None, map(self.supplies, filter(self._is_by_row, self.survey.columns)))
        self.n_rows = (
            max(map(table.length, supplied), default=0) or max(map(table.length, table.names), default=0) or 1
        )

    def supplies(self, name: str) -> str | None:
        column = self.survey.columns[name]
        exact = next((key for key in (column, name) if key in self.table), None)
        similar = None if exact else self.table.alike(name, Span(name, 0, len(name)))
        return exact or (None if similar in self.survey.columns.values() else similar)

    def _is_by_row(self, name: str) -> bool:
        shape = self.fitted.table.columns.get(self.survey.columns[name], np.empty(())).shape
        return bool(shape) and self.fitted.is_row_count(shape[0]) and shape != (shape[0], shape[0])

    def read(self, name: str, span: Span | None) -> np.ndarray:
        column = self.supplies(name)
        if column is not None:
            values = self.table.read(column, span)
            is_one_value = values.shape in ((), (1,)) and self._is_by_row(name)
            return np.full(self.n_rows, values.flat[0]) if is_one_value else values
        if self._is_by_row(name):
            raise AbsentColumn(
                f"The new data have no column {name!r}.", span, did_you_mean(name, self.table.names)
            )
        return self.fitted.read(name, span)

    def declared_axes(self, statement: Statement) -> list[Axis]:
        return [with_new_levels(self, axis) for axis in self.fitted.declared_axes(statement)]

    def prior(self, node: Node) -> Prior:
        original = next(prior for prior in self.fitted.priors if node.value in prior.names)
        old = original.parameters[0].axes
        axes = tuple(with_new_levels(self, axis) for axis in old)
        grown = [k for k, axis in enumerate(axes) if len(axis.labels) > len(old[k].labels)]
        family = None
        if grown:
            self._check_population(original, axes, grown[-1])
            rows = rows_for_levels(self, axes)
            family = parameters.prior_of(self, original.statement, list(axes), rows, node.value)
        members = []
        for parameter in original.parameters:
            padding = [(0, len(new.labels) - len(axis.labels)) for new, axis in zip(axes, old, strict=True)]
            example = np.pad(parameter.value.example, padding, "edge") if grown else parameter.value.example
            value = self.script.input(parameter.name, example)
            members.append(
                parameter._replace(value=value._replace(axes=axes, by_row=parameter.value.by_row), axes=axes)
            )
        prior = Prior(original.statement, tuple(members), family)
        if family is not None:
            parameters.check_fits(family.example, prior.shape, node.value, prior.statement)
            self.to_draw.append(prior)
        return prior

    def _check_population(self, prior: Prior, axes: tuple[Axis, ...], position: int) -> None:
        name, family, known = prior.names[0], prior.distribution, prior.parameters[0].axes[position].labels
        tied = max(prior.parameters[0].transform.event_ndim, family.example.event_ndim if family else 0)
        if family is None or not (family.inputs or self.survey.is_scaled(name)):
            reason = "its levels have no common population"
        elif position >= len(prior.shape) - tied:
            reason = "its prior ties all its levels together"
        else:
            return
        new = abridged(map(repr, axes[position].labels[len(known) :]))
        raise ModelError(
            f"The fit has no {name} for the level {new}, and none can be drawn, because {reason}.",
            prior.statement.span,
            f"Its levels are {abridged(map(repr, known), 20)}.",
        )

    def column(self, node: Node, as_matrix: bool) -> Expr:
        # On the way to its own distribution, as in W ~ dbinom(W + L, p), an outcome is the observed one.
        if node.value not in self.simulated or node.value in self._drawing[-1:]:
            return super().column(node, as_matrix)
        if node.value not in self._inputs:
            self.simulate(next(s for s in self.survey.observations if node.value in s.names))
        return self._inputs[node.value]

    def simulate(self, first: Statement) -> None:
        """Plan the draws of the outcome that this line is about."""
        name = outcomes.name_of(first)
        if any(isinstance(step, Simulation) and step.name == name for step in self.to_draw):
            return
        with self.working_on(Node("name", name, first.targets[0].span)):
            self._drawing.append(name)
            lines = [self._line(statement) for statement in self.lines_about[name]]
            self._drawing.pop()
        family, rows = lines[0][1].example, lines[0][2]
        event = event_shape(family) or self._fitted_shape(first)[-1:] * family.event_ndim
        if not self.is_new or (
            not family.batch_shape and family.event_ndim == len(self._fitted_shape(first)) > 0
        ):
            shape = self._fitted_shape(first)
        else:
            shape = (*((rows.count,) if rows else family.batch_shape or (self.n_rows,)), *event)
        self.to_draw.append(Simulation(name, shape, lines))
        for member in first.names if first.is_plain else []:
            example = np.ones(shape if len(first.names) == 1 else shape[:-1])
            self._inputs[member] = self.script.input(member, example)._replace(by_row=bool(shape))

    def _fitted_shape(self, statement: Statement) -> tuple[int, ...]:
        return self.fitted.translate(outcomes.left_side(statement), None).shape

    def _line(self, statement: Statement) -> tuple[Statement, Expr, Subset | None]:
        if reason := why_not_simulated(self, statement):
            advice = "For censored, truncated or mixed outcomes, use censored(), truncated() or mixture()."
            raise ModelError(f"This line cannot be simulated, because {reason}.", statement.span, advice)
        rows = outcomes.rows_of(self, statement)
        # Against a matrix of outcomes, a vector runs down the rows, as it did in the fit.
        shape = () if self.is_new or rows else self._fitted_shape(statement)
        matrix = Located(Expr("", np.broadcast_to(1.0, shape)), statement.span) if len(shape) > 1 else None
        family = distribution(self, statement.right, rows, matrix).checked()
        if isinstance(family.example, Multinomial) and family.example.size is None:
            # Stan's form takes the total of each row from the counts themselves.
            columns = [self.as_given(target) for target in statement.targets]
            counts = np.stack([c.example for c in columns], -1) if len(columns) > 1 else columns[0].example
            totals = self.constant("totals", counts.sum(axis=-1)[rows.positions if rows else ()])
            family = derived(self, f"dist.dmultinom({totals}, {family.code}.prob)", statement.span, [family])
        return statement, family, rows

    def complete(self, draws: Draws, count: int, rng: np.random.Generator | None) -> dict[str, np.ndarray]:
        """The draws, with new levels and simulated outcomes added."""
        draws = dict(draws)
        for step in self.to_draw:
            if rng is None:
                raise ModelError(
                    "The data have groups that the fit does not, and drawing their effects needs rng=."
                )
            if isinstance(step, Simulation):
                values = draws[step.name] = self._outcome(step, draws, count, rng)
                first = step.lines[0][0]
                if len(first.names) > 1:
                    draws |= {member: values[..., k] for k, member in enumerate(first.names)}
            else:
                for name, values in draw_prior(self.script, step, draws, count, rng).items():
                    values[tuple(map(slice, draws[name].shape))] = draws[name]
                    draws[name] = values
        return draws

    def _outcome(self, plan: Simulation, draws: Draws, count: int, rng: np.random.Generator) -> np.ndarray:
        result = np.full((count, *plan.shape), np.nan)
        for statement, family, rows in plan.lines:
            shape = (len(rows.positions), *plan.shape[1:]) if rows else plan.shape
            size = shape[: len(shape) - family.example.event_ndim]

            def draw(at: Distribution, lead: tuple[int, ...], size: tuple[int, ...] = size) -> np.ndarray:
                return np.asarray(at.draw(rng, (*lead, *size)))

            values = draw_each(self.script, family, statement, draws, count, draw)
            if rows is None:
                return values.astype(float)
            result[:, rows.positions] = values
        return result


def why_not_simulated(graph: Graph, statement: Statement) -> str:
    if statement.right.is_call("custom"):
        return "custom() gives a density but no way to draw"
    if statement.condition and set(statement.names) & statement.condition.names():
        is_about_holes = any(node.is_call("is.na") for node in statement.condition.walk())
        return "" if is_about_holes else "its condition is on the outcome itself"
    return ""
