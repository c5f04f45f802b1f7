"""`cn.Model`: a model written as `~` lines, with its data."""

import html
import textwrap
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from cobnut.data.columns import is_like, is_text
from cobnut.data.dataset import Dataset
from cobnut.data.table_kinds import Data
from cobnut.model import outcomes, parameters
from cobnut.model.drawing import draw_prior
from cobnut.model.errors import ModelError, in_rows
from cobnut.model.graph import Graph
from cobnut.model.indexing import AbsentColumn
from cobnut.model.many_draws import ManyDraws
from cobnut.model.options import by_name, normalise
from cobnut.model.outcomes import Outcome
from cobnut.model.parser import parse
from cobnut.model.prediction import NewDataGraph, why_not_simulated
from cobnut.model.script import Expr, summing
from cobnut.model.survey import Survey
from cobnut.model.syntax import Node, Statement
from cobnut.model.table import ModelData
from cobnut.model.target import ModelTarget
from cobnut.support.text import Names, abridged, as_list, did_you_mean
from cobnut.target.model_protocol import Point
from cobnut.target.spaces import Part
from cobnut.target.variables import Label

T = TypeVar("T")


class Model:
    """Lines such as `weight ~ dnorm(mu, sd)` and `mu <- a + b * height`, in any order.

    `data` is a dict, or a pandas or polars frame. `start` gives starting values by name, and
    `constraints` text such as "lower=0". `functions` are Python helpers that the lines may call.
    `levels` gives the order of the values of a column of text.
    """

    def __init__(
        self,
        text: str,
        data: Data | None = None,
        *,
        start: Mapping[str, object] | None = None,
        constraints: Mapping[str, object] | None = None,
        functions: Mapping[str, Callable[..., object]] | None = None,
        levels: Mapping[str, Sequence[Label]] | None = None,
    ) -> None:
        if not isinstance(text, str):
            raise TypeError(f"text must be the model's lines in one string, not {type(text).__name__}.")
        self.text, self.functions = text, by_name(functions, "functions")
        for name, function in self.functions.items():
            if not callable(function):
                raise TypeError(f"functions[{name!r}] is not a function.")
        starts, limits = normalise(start, constraints)
        table = ModelData(data, by_name(levels, "levels"))
        try:
            survey = Survey(parse(text), table, starts.keys())
            self.graph: Graph = Graph(survey, table, self.functions, starts, limits)
            self._check_names({"start": starts, "constraints": limits})
            self._translate()
        except RecursionError:
            raise ModelError("The model's definitions are chained too deeply. Join some of them.") from None
        table.release()
        self.target = ModelTarget(self)
        self.variables = self.target.variables
        self._last: dict[str, tuple[object, Any]] = {}

    def _check_names(self, options: Mapping[str, Mapping[str, object]]) -> None:
        known = [*self.graph.survey.priors, *self.graph.imputed]
        for argument, given in options.items():
            for name in given.keys() - set(known):
                raise ModelError(
                    f"{argument} has {name!r}, which is not a parameter.{did_you_mean(name, known)}"
                )

    def _translate(self) -> None:
        graph, survey = self.graph, self.graph.survey
        for name, statement in survey.priors.items():
            graph.parameter(Node("name", name, statement.span))
        self._outcomes = [outcomes.translate(graph, lines) for lines in graph.lines_about.values()]
        defined = {name: graph.translate(s.targets[0], None) for name, s in survey.definitions.items()}
        self._defined = {name: value for name, value in defined.items() if not is_text(value.example)}
        self.saved = {n: value.checked() for n, value in self._defined.items() if survey.definitions[n].saved}
        self.prior_terms: dict[str, Expr] = {}
        self.terms: list[tuple[Statement, Expr]] = []
        for prior in graph.priors:
            if term := parameters.log_prior(graph, prior):
                self.prior_terms[prior.names[0]] = term
                self.terms.append((prior.statement, term))
        observed = [
            (term.statement, term.log_density) for outcome in self._outcomes for term in outcome.terms
        ]
        self.likelihood_terms = [term for _, term in observed]
        self.terms += observed
        if not graph.parameters:
            raise ModelError("The model has no parameters.", survey.statements[0].span)

    @property
    def data(self) -> dict[str, np.ndarray]:
        """The columns that the model uses, read-only."""
        return self.dataset.arrays()

    @property
    def dataset(self) -> Dataset:
        """Those columns with their cells' text, their orders and their labels."""
        return self.graph.table.dataset

    @property
    def outcome_rows(self) -> dict[str, np.ndarray]:
        """The position in the data, from 0, of each value in `outcomes`."""
        return {outcome.name: outcome.counted for outcome in self._outcomes}

    @property
    def named_data(self) -> dict[str, np.ndarray]:
        """`data` by the names in the text, which may differ from the columns' in case or spacing."""
        data = self.data
        return {name: data[column] for name, column in self.graph.survey.columns.items() if column in data}

    @property
    def options(self) -> dict[str, Any]:
        """What it takes, beside the text, data and functions, to make this model again."""
        table = self.graph.table
        options = {
            "start": {name: value.tolist() for name, value in self.graph.start.items()},
            "constraints": dict(self.graph.constraints),
            "levels": {name: order for name in table.names if (order := table.order(name))},
        }
        return {name: value for name, value in options.items() if value}

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What was assumed without being written, such as imputed values and flat priors."""
        graph, notes = self.graph, []
        for parameter, name in graph.imputed.items():
            holes = np.isnan(graph.read(name, None))
            count = (
                f"{holes.sum()} missing values of {name} are"
                if holes.sum() > 1
                else f"1 missing value of {name} is"
            )
            notes.append(f"{count} imputed as {parameter},{in_rows(holes)}.")
        for name, lines in graph.lines_about.items():
            if name in graph.survey.columns and is_text(graph.read(name, None)):
                numbered = (
                    f"{k} = {label!r}" for k, label in enumerate(graph.categories(lines[0].targets[0]), 1)
                )
                notes.append(f"The categories of {name} are numbered {abridged(numbered)}.")
        flat = [name for name, s in graph.survey.priors.items() if s not in graph.survey.statements]
        return (*notes, f"With no ~ line, {abridged(flat)} has a flat prior.") if flat else tuple(notes)

    @property
    def outcomes(self) -> dict[str, np.ndarray]:
        """The observed values: one for each term of the pointwise likelihood."""
        return {outcome.name: outcome.values[outcome.counted] for outcome in self._outcomes}

    @property
    def predictors(self) -> tuple[str, ...]:
        """The columns that the model uses and does not explain."""
        survey = self.graph.survey
        observed = {name for statement in survey.observations for name in statement.names}
        return tuple(column for name, column in survey.columns.items() if name not in observed)

    @property
    def links(self) -> tuple[str, ...]:
        """The defined quantities that depend on parameters. Those that an outcome's line names come first."""
        nodes = [
            node for s in self.graph.survey.observations for node in s.right.walk() if node.kind == "name"
        ]
        names = dict.fromkeys([*(node.value for node in nodes), *self._defined])
        return tuple(name for name in names if name in self._defined and self._defined[name].inputs)

    @property
    def multilevel(self) -> tuple[str, ...]:
        """The parameters whose priors depend on other parameters."""
        nested = [p for p in self.graph.priors if p.distribution is not None and p.distribution.inputs]
        return tuple(name for prior in nested for name in prior.names)

    def _evaluate(self, function: Callable[[Mapping[str, object]], float], point: Point) -> float:
        values = self.variables.unpack(self.target.flatten(point))
        try:
            with np.errstate(all="ignore"):
                return float(function({name: value[()] for name, value in values.items()}))
        except (ArithmeticError, np.linalg.LinAlgError):
            return -np.inf

    def log_likelihood(self, point: Point) -> float:
        """At a point on the user's scale: a dict of the parameters, or one vector of them all."""
        return self._evaluate(self.target.parts[Part.LIKELIHOOD], point)

    def log_prior(self, point: Point) -> float:
        """At a point on the user's scale, with no Jacobian. It is -inf outside any constraint."""
        values = self.variables.unpack(self.target.flatten(point))
        if not all(self.graph.parameters[name].prior_range.contains(value) for name, value in values.items()):
            return -np.inf
        return self._evaluate(self.target.parts[Part.PRIOR], point)

    def prior_draws(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """`n` rows of the parameters. `cn.prior` gives them by name."""
        draws: dict[str, np.ndarray] = {}
        for prior in self.graph.priors:
            draws |= draw_prior(self.graph.script, prior, draws, n, rng)
        return np.concatenate([draws[v.name].reshape(n, v.size) for v in self.variables], axis=1)

    def _by_name(self, draws: ArrayLike) -> tuple[dict[str, np.ndarray], int]:
        draws = np.asarray(draws, dtype=float)
        if draws.ndim != 2 or draws.shape[1] < self.variables.size:
            raise ValueError(
                f"draws must have a row of {self.variables.size} values each, not shape {draws.shape}."
            )
        return self.variables.unpack(draws), len(draws)

    def _remembered(self, use: str, names: Sequence[str], data: Data | None, build: Callable[[], T]) -> T:
        """What the last call built, if that had the same names and data, as when draws come in blocks."""
        key: list[object] = [tuple(names), data is None]
        if data is not None:
            table = ModelData(data)
            used = {c for name in self.graph.survey.columns for c in table.names if is_like(c, name)}
            key += [(name, table.length(name)) for name in table.names]
            key += [
                (values.dtype, values.shape, values.tobytes()) for values in map(table.read, sorted(used))
            ]
        if use not in self._last or self._last[use][0] != key:
            self._last[use] = key, build()
        built: T = self._last[use][1]
        return built

    def pointwise(
        self, draws: ArrayLike, data: Data | None = None, *, rng: np.random.Generator | None = None
    ) -> dict[str, np.ndarray]:
        """The log likelihood of each observed value (columns) under each draw (rows)."""

        def build() -> tuple[NewDataGraph | None, list[Outcome], ManyDraws]:
            new = None if data is None else NewDataGraph(self.graph, data)
            found = (
                [outcomes.translate(new, lines) for lines in new.lines_about.values()]
                if new
                else self._outcomes
            )
            terms = [term.log_density for outcome in found for term in outcome.terms]
            return new, found, ManyDraws((new or self.graph).script, terms)

        if not self._outcomes:
            raise ModelError("The model has no observed values.")
        new, found, batch = self._remembered("pointwise", (), data, build)
        values, count = self._by_name(draws)
        parts = iter(batch(new.complete(values, count, rng) if new else values, count))
        result = {}
        for outcome in found:
            if len(outcome.terms) == 1:
                result[outcome.name] = next(parts).reshape(count, len(outcome.terms[0].positions))
                continue
            counted = outcome.counted
            total = result[outcome.name] = np.zeros((count, len(counted)))
            for term in outcome.terms:
                total[:, np.searchsorted(counted, term.positions)] += next(parts).reshape(
                    count, len(term.positions)
                )
        return result

    def link(
        self,
        draws: ArrayLike,
        data: Data | None = None,
        *,
        names: Names = None,
        rng: np.random.Generator | None = None,
    ) -> dict[str, np.ndarray]:
        """The defined quantities under each draw. By default, all that the data suffice for."""
        wanted = _chosen(names, list(self._defined), "a defined quantity") or self.links

        def build() -> tuple[NewDataGraph | None, list[str], ManyDraws]:
            new = None if data is None else NewDataGraph(self.graph, data)
            graph, found, errors = new or self.graph, {}, []
            for name in wanted:
                try:
                    value = graph.translate(graph.survey.definitions[name].targets[0], None)
                    found[name] = value.checked() if new else value
                except ModelError as error:
                    errors.append(error)
                    if names is not None or not isinstance(error, AbsentColumn):
                        raise
            if errors and not any(value.by_row for value in found.values()):
                raise errors[0]
            return new, list(found), ManyDraws(graph.script, list(found.values()))

        if not wanted:
            return {}
        new, found, batch = self._remembered("link", [*wanted, str(names is None)], data, build)
        values, count = self._by_name(draws)
        return dict(
            zip(found, batch(new.complete(values, count, rng) if new else values, count), strict=True)
        )

    def simulate(
        self,
        draws: ArrayLike,
        data: Data | None = None,
        *,
        names: Names = None,
        rng: np.random.Generator,
    ) -> dict[str, np.ndarray]:
        """A new value of each outcome under each draw. A simulated outcome feeds the lines that use it."""
        lines_about = self.graph.lines_about
        members = {name: name for name in lines_about}
        members |= {m: name for name, (line, *_) in lines_about.items() if line.is_plain for m in line.names}
        wanted = _chosen(names, list(members), "an outcome") or self._to_simulate(data)

        def build() -> NewDataGraph:
            probe = NewDataGraph(self.graph, data)
            absent = [n for n in members if n in self.graph.survey.columns and not probe.supplies(n)]
            firsts = [lines_about[members[name]][0] for name in [*wanted, *absent]]
            simulated = {name for line in firsts if line.is_plain for name in line.names}
            new = NewDataGraph(self.graph, data, simulated)
            for name in wanted:
                new.simulate(lines_about[members[name]][0])
            return new

        new = self._remembered("simulate", wanted, data, build)
        simulated = new.complete(*self._by_name(draws), rng)
        result = {name: simulated[name] for name in wanted}
        for outcome in self._outcomes if data is None else ():
            if outcome.name in result:  # in the layout of `outcomes`
                values = result[outcome.name]
                values = values.reshape(len(values), *outcome.values.shape)
                result[outcome.name] = (
                    values if len(outcome.counted) == len(outcome.values) else values[:, outcome.counted]
                )
        return result

    def replicable_outcomes(self) -> set[str]:
        """The names of the outcomes. It raises if draws of them could not stand in for the data."""
        from cobnut.model.replicates import replicable_outcomes

        return replicable_outcomes(self)

    def replicate(self, draws: np.ndarray, rng: np.random.Generator) -> list[dict[str, np.ndarray]]:
        """For each draw, simulated columns to take the place of the outcomes in `data`."""
        simulated = self.simulate(draws, names=sorted(self.replicable_outcomes()), rng=rng)
        columns, data = self.graph.survey.columns, self.named_data
        return [
            {columns[name]: values[k].reshape(data[name].shape) for name, values in simulated.items()}
            for k in range(len(draws))
        ]

    def _to_simulate(self, data: Data | None) -> Sequence[str]:
        """All outcomes that can be drawn, except predictors that the new data set."""
        graph = self.graph
        if not graph.lines_about:
            raise ModelError("The model has no outcome to simulate.")
        possible = [
            n for n, lines in graph.lines_about.items() if not any(why_not_simulated(graph, s) for s in lines)
        ]
        if data is not None:
            new, survey = NewDataGraph(graph, data), graph.survey
            predicts = {n for s in survey.observations for n in survey.reads(s.right) - set(s.names)}
            possible = [
                n for n in possible if not (n in predicts and n in survey.columns and new.supplies(n))
            ]
        return possible or list(graph.lines_about)

    def __str__(self) -> str:
        effects = self.target.untuned.effects
        rows = [("parameter", "shape", "support", "levels")]
        for variable in self.variables:
            parameter = self.graph.parameters[variable.name]
            support = "within its prior's bounds" if parameter.moves else parameter.transform.description
            support += ", non-centred as far as the data need" * (variable.name in effects)
            levels = "; ".join(abridged(map(repr, axis.labels), 4) for axis in parameter.axes if axis.sources)
            rows.append((variable.name, " x ".join(map(str, variable.shape)) or "1", support, levels))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = [
            "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
            for row in (rows if any(row[3] for row in rows[1:]) else [(*rows[0][:3], ""), *rows[1:]])
        ]
        observed = ", ".join(f"{name} ({len(values)})" for name, values in self.outcomes.items()) or "nothing"
        source = self.graph.script.source("log_posterior", summing(term for _, term in self.terms))
        once = "\n".join(self.graph.script.computed_once)
        summary = "\n".join([f"observed: {observed}", *self.notes])
        parts = [textwrap.dedent(self.text).strip(), "\n".join(table), summary, once, source.rstrip()]
        return "".join(c if c.isprintable() or c == "\n" else " " for c in "\n\n".join(filter(None, parts)))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"

    @property
    def maker(self) -> "Callable[..., Model]":
        """`maker(data)` is this model on other data. It can be pickled, and holds none of this one's."""
        return partial(Model, self.text, functions=self.functions, **self.options)

    def __reduce__(self) -> tuple[object, ...]:
        return self.maker, (self.dataset,)


def _chosen(names: Names, known: list[str], kind: str) -> Sequence[str]:
    chosen = [] if names is None else as_list(names)
    for name in chosen:
        if name not in known:
            advice = did_you_mean(name, known) or f"The model has {abridged(known) or 'none'}."
            raise ModelError(f"{name!r} is not {kind} of the model.", advice=advice)
    return chosen
