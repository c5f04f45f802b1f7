"""What a prediction has to draw, in order: new levels, values in new rows, and outcomes."""

from collections.abc import Callable, Collection
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cobnut.data.columns import missing_in
from cobnut.distributions.base import Distribution
from cobnut.distributions.categories import Multinomial
from cobnut.distributions.serial import SerialNormal
from cobnut.model.emit.parameters import Block
from cobnut.model.emit.script import Expr
from cobnut.model.emit.views import rows_meeting
from cobnut.model.errors import ModelError, warn
from cobnut.model.prediction.arguments import ByArguments
from cobnut.model.prediction.drawing import Draws, draw_each, draw_prior, series_continued
from cobnut.model.prediction.predictor import Predictor, drawn_as
from cobnut.model.prediction.recursion import Recursion, recursion_in
from cobnut.model.tree.axes import Kind
from cobnut.model.tree.lines import Line, Outcome, Rows
from cobnut.model.tree.terms import Coded, Column, Family, Filled, Index, IsMissing

if TYPE_CHECKING:
    from cobnut.model.prediction.averaging import Quadrature


class Part(NamedTuple):
    """How to draw the values that one line is about. `test` chooses among `rows` anew in each draw."""

    line: Line
    family: Expr
    rows: Rows | None
    test: Expr | None
    by_arguments: Callable[[], ByArguments] | None = None


class Simulation(NamedTuple):
    outcome: Outcome
    shape: tuple[int, ...]
    parts: list[Part]
    feeds: dict[str, np.ndarray]  # the columns that its draws stand in for, with their observed values
    recursion: Recursion | None


def why_not_simulated(line: Line) -> str:
    if not isinstance(line.density, Family):
        return "custom() gives a density but no way to draw"
    tested = line.condition.walk(lambda term: not isinstance(term, IsMissing)) if line.condition else ()
    if any(isinstance(term, Column) and term.name in line.statement.names for term in tested):
        return "its condition is on the outcome itself"
    return ""


def can_simulate(outcome: Outcome) -> bool:
    return not any(map(why_not_simulated, outcome.lines))


class Plan:
    """`feeding` are the outcomes whose draws the other lines read, in place of their observed values."""

    def __init__(self, predictor: Predictor, feeding: Collection[Outcome] = ()) -> None:
        self.predictor, self.script = predictor, predictor.script
        self.steps: list[Block | Simulation] = []
        self.planned: dict[str, Simulation] = {}
        self._feeding = {outcome.name for outcome in feeding}
        self._inputs: dict[str, Expr] = {}
        self._drawing: list[Outcome] = []
        self.allows_gaps = False  # whether an outcome may be NaN at a draw where its family is not defined
        predictor.on_draw = self.steps.append
        predictor.simulated = {name: partial(self._drawn, o, name) for o in feeding for name in o.columns}

    def _drawn(self, outcome: Outcome, name: str) -> Expr | None:
        # On the way to its own distribution, as in W ~ dbinom(W + L, p), an outcome is the observed one.
        if outcome in self._drawing[-1:]:
            return None
        self.add(outcome)
        return self._inputs[name]

    def add(self, outcome: Outcome) -> Simulation:
        if outcome.name in self.planned:
            return self.planned[outcome.name]
        if outcome in self._drawing:
            cycle = " needs ".join(
                each.name for each in [*self._drawing[self._drawing.index(outcome) :], outcome]
            )
            raise ModelError(f"{outcome.name} cannot be simulated: {cycle}.", outcome.lines[0].statement.span)
        if recursion := recursion_in(self.predictor, outcome):
            series = self.script.input(drawn_as(recursion.column), recursion.given)
            self.predictor.simulated = {**self.predictor.simulated, recursion.column: lambda: series}
        self._drawing.append(outcome)
        parts = [self._part(outcome, line) for line in outcome.lines]
        self._drawing.pop()
        simulation = self.planned[outcome.name] = Simulation(
            outcome, self._shape(outcome), parts, {}, recursion
        )
        self.steps.append(simulation)
        for column in outcome.value.walk() if outcome.name in self._feeding else ():
            if isinstance(column, Column) and column.name in outcome.columns:
                observed = simulation.feeds[column.name] = self.predictor.kept.read(column)
                shape = simulation.shape if len(outcome.columns) == 1 else simulation.shape[:-1]
                example = np.resize(observed[~missing_in(observed)], shape)
                example = example if column.is_text else example.astype(float)
                self._inputs[column.name] = self.script.input(drawn_as(column.name), example[()])
        return simulation

    def _shape(self, outcome: Outcome) -> tuple[int, ...]:
        predictor, value = self.predictor, outcome.value
        shape = list(map(predictor.length, value.axes))
        if predictor.new and isinstance(value, Index):  # a stretch is as long as its range
            picks = (pick.term for pick in value.picks if pick and pick.term.axes)
            lengths = {pick.axes[0]: len(predictor.value(pick).example) for pick in picks}
            shape = [lengths.get(axis, length) for axis, length in zip(value.axes, shape, strict=True)]
        return tuple(shape)

    def _usable_rows(self, family: Family) -> np.ndarray:
        """A fitted row whose outcome is missing may lack a predictor too."""
        usable, kept = np.ones((), bool), self.predictor.kept
        if not self.predictor.new and family.axes and kept.value(family).fault:
            for term in family.walk(lambda term: not isinstance(term, Filled | IsMissing)):
                if isinstance(term, Column) and family.axes[0].among(term.axes[:1]):
                    usable = usable & ~missing_in(kept.read(term)).reshape(term.shape[0], -1).any(axis=1)
        return usable

    def _part(self, outcome: Outcome, line: Line) -> Part:
        predictor, span = self.predictor, line.statement.span
        if reason := why_not_simulated(line):
            advice = "For censored, truncated or mixed outcomes, use censored(), truncated() or mixture()."
            raise ModelError(f"This line cannot be simulated, because {reason}.", span, advice)
        assert isinstance(line.density, Family)
        term = line.density.as_drawn()
        chosen, test = self._usable_rows(term), None
        if line.condition and predictor.value(line.condition).inputs:
            test = predictor.value(line.condition)
        elif line.condition:
            chosen = chosen & rows_meeting(predictor, line.condition, not predictor.new)
        rows = None if np.all(chosen) else Rows(term.axes[0], np.flatnonzero(chosen))
        family = predictor.value(term, rows).checked()
        if isinstance(family.example, Multinomial) and family.example.size is None:
            # Stan's form takes the total of each row from the counts themselves.
            totals = np.sum(predictor.value(outcome.value, rows).checked().example, axis=-1)
            code = f"dist.dmultinom({self.script.constant('totals', totals)}, {family.code}.prob)"
            family = self.script.derived(code, span, [family])
        if isinstance(family.example, SerialNormal):
            return Part(line, self._given_the_observed(outcome, line, family), rows, test)
        if rows or term.event_rank or not family.inputs:
            return Part(line, family, rows, test)
        return Part(line, family, rows, test, cache(partial(ByArguments, predictor, term)))

    def _given_the_observed(self, outcome: Outcome, line: Line, family: Expr) -> Expr:
        """A series goes on from its fitted rows, and fills their gaps."""
        kept = self.predictor.kept
        is_gap = missing_in(kept.value(outcome.value).example)
        is_seen = ~is_gap & (rows_meeting(kept, line.condition, is_gap) if line.condition else True)
        seen = None if is_seen.all() else Rows(outcome.value.axes[0], np.flatnonzero(is_seen))
        fitted, values = kept.value(line.density, seen).checked(), kept.value(outcome.value, seen)
        code = f"{family.code}.given({fitted.code}, {values.code})"
        return self.script.derived(code, line.statement.span, [family, fitted, values])

    @cached_property
    def quadrature(self) -> "Quadrature | None":
        """For an average over groups, once all has been planned."""
        if not (new := self.predictor.new) or new.regrouping.n_nodes == 1:
            return None
        from cobnut.model.prediction.averaging import Quadrature

        return Quadrature(new, [step for step in self.steps if isinstance(step, Block)])

    def run(self, draws: Draws, count: int, rng: np.random.Generator | None) -> tuple[Draws, Draws]:
        """The draws with all that was planned added, and the simulated outcomes by name."""
        self.predictor.give_warnings()
        if self.steps and rng is None:
            raise ModelError(
                "These data have groups or rows whose parameters must be drawn, which needs rng=."
            )
        tree, inputs, outcomes = self.predictor.tree, dict(draws), {}
        # Each line has a stream of its own, so that its draws do not depend on which others are wanted.
        lines = [*(prior.names[0] for prior in tree.priors), *(outcome.name for outcome in tree.outcomes)]
        streams = dict(zip(lines, rng.spawn(len(lines)), strict=True)) if rng and self.steps else {}
        for step in self.steps:
            if isinstance(step, Simulation):
                draw: Callable[[], np.ndarray] = partial(
                    self._outcome, step, inputs, count, streams[step.outcome.name]
                )
                if recursion := step.recursion:
                    series = inputs[drawn_as(recursion.column)] = np.tile(recursion.given, (count, 1))
                    draw = partial(recursion.continued, series, draw)
                values = draw()
                outcomes[step.outcome.name] = self._pass_on(step, values, inputs)
                continue
            is_by_row = any(axis.kind is Kind.ROWS for axis in step.prior.axes)
            at_centre = self.predictor.new and self.predictor.new.regrouping.at_centre and not is_by_row
            if step.prior.family and step.prior.family.is_series:
                (name,) = step.names
                has_new_groups = inputs[name].shape[1:-1] != step.shape[:-1]
                stream = None if at_centre and has_new_groups else streams[name]
                inputs[drawn_as(name)] = series_continued(self.script, step, inputs, count, stream)
                continue
            stream = None if at_centre else streams[step.names[0]]
            placed = self.quadrature and self.quadrature.effects(step, inputs, count)
            for name, values in (placed or draw_prior(self.script, step, inputs, count, stream)).items():
                if not is_by_row:
                    values[tuple(map(slice, inputs[name].shape))] = inputs[name]
                inputs[drawn_as(name)] = values
        return inputs, outcomes

    def _pass_on(self, step: Simulation, values: np.ndarray, inputs: dict[str, np.ndarray]) -> np.ndarray:
        """Categories that are numbers come out as those numbers. Those that are text stay numbered."""
        coded, holes, fed = step.outcome.value, np.isnan(values), values
        if isinstance(coded, Coded):
            fed = np.array(coded.labels)[np.where(holes, 0, values - coded.first).astype(np.int64)]
            values = values if coded.parts[0].is_text else np.where(holes, np.nan, fed)
        for name, observed in step.feeds.items():
            member = (
                np.s_[..., step.outcome.columns.index(name)] if len(step.outcome.columns) > 1 else np.s_[...]
            )
            # A fitted row that no line is about keeps its observed value.
            stand_in = np.nan if self.predictor.new else observed
            inputs[drawn_as(name)] = (
                np.where(holes[member], stand_in, fed[member]) if holes.any() else fed[member]
            )
        return values

    def _values(
        self, part: Part, shape: tuple[int, ...], inputs: Draws, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        statement, size = part.line.statement, shape[: len(shape) - part.family.example.event_ndim]

        def draw(at: Distribution, lead: tuple[int, ...]) -> np.ndarray:
            return np.asarray(at.draw(rng, (*lead, *size)))

        values = None
        if part.by_arguments and self.script.has_helpers:
            values = part.by_arguments().draw(inputs, count, size, rng)
            if not np.isnan(values).any():
                return values
        try:
            return draw_each(self.script, part.family, statement, inputs, count, draw)
        except ModelError:
            if not (self.allows_gaps and part.by_arguments):
                raise
            values = part.by_arguments().draw(inputs, count, size, rng) if values is None else values
            if count > 1 and np.isnan(values).all():
                raise
        warn(
            f"Some simulated values of {statement.names[0]} are NaN: at those draws and rows, an argument of "
            f"{statement.right.span} is outside its range. Use a link or a prior that keeps it inside."
        )
        return values

    def _outcome(self, plan: Simulation, inputs: Draws, count: int, rng: np.random.Generator) -> np.ndarray:
        result = np.full((count, *plan.shape), np.nan)
        for part in plan.parts:
            line, _, rows, test, _ = part
            if rows and not rows.count:
                continue
            values = self._values(
                part, (rows.count, *plan.shape[1:]) if rows else plan.shape, inputs, count, rng
            )
            where = np.s_[:, rows.positions] if rows else np.s_[:]
            if test:
                holds = draw_each(
                    self.script, test, line.statement, inputs, count, lambda x, _: np.asarray(x)
                )[where]
                values = np.where(
                    np.expand_dims(holds == 1, tuple(range(2, values.ndim))), values, result[where]
                )
            result[where] = values
        return result
