"""A model's links, simulated outcomes and pointwise likelihoods, for many draws."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from cobnut.data.dataset import Dataset
from cobnut.data.readings import Column
from cobnut.data.table_kinds import Data
from cobnut.distributions.categories import Categorical, OrderedLogistic
from cobnut.model.density.target import ModelTarget
from cobnut.model.emit.likelihood import observe
from cobnut.model.emit.many_draws import ManyDraws
from cobnut.model.emit.whole import Emitted
from cobnut.model.errors import AbsentColumn, ModelError, at_line
from cobnut.model.prediction import predictors
from cobnut.model.prediction.censoring import censored_as_observed
from cobnut.model.prediction.drawing import Draws
from cobnut.model.prediction.new_data import supplied
from cobnut.model.prediction.predictor import Predictor, drawn_as
from cobnut.model.prediction.replicates import replicable_outcomes
from cobnut.model.prediction.simulation import Plan, can_simulate
from cobnut.model.tree.axes import Kind, Labels
from cobnut.model.tree.lines import Outcome, Tree
from cobnut.model.tree.terms import Coded, columns_in
from cobnut.support.text import Names, abridged, as_list, did_you_mean
from cobnut.target.model_protocol import AS_GIVEN, PredictorColumn, Regrouping

Arrays = dict[str, np.ndarray]
Rng = np.random.Generator
# From the parameters by name, with a row for each draw, and the number of draws.
Forecast = Callable[[Draws, int, Rng | None], Arrays]


def _chosen(names: Names, known: list[str], kind: str) -> list[str]:
    chosen = [] if names is None else as_list(names)
    for name in chosen:
        if name not in known:
            advice = did_you_mean(name, known) or f"The model has {abridged(known) or 'none'}."
            raise ModelError(f"{name!r} is not {kind} of the model.", advice=advice)
    return chosen


def _is_given(tree: Tree, data: Dataset | None, outcome: Outcome) -> bool:
    return data is not None and any(
        name in tree.columns and supplied(tree, data, name) for name in outcome.columns
    )


def _simulated_by_default(tree: Tree, data: Dataset | None) -> list[str]:
    """All outcomes that can be drawn, except predictors that the new data set."""
    if not tree.outcomes:
        raise ModelError("The model has no outcome to simulate.")
    lines = [line for outcome in tree.outcomes for line in outcome.lines]
    read = {
        column.name
        for line in lines
        for term in filter(None, (line.density, line.condition))
        for column in columns_in(term)
        if column.name not in line.statement.names
    }
    wanted = [
        o for o in tree.outcomes if can_simulate(o) and not (read & {*o.columns} and _is_given(tree, data, o))
    ]
    return [outcome.name for outcome in wanted or tree.outcomes]


class Forecasts:
    """It remembers what the last call of each kind built, since draws often come in blocks."""

    def __init__(self, target: ModelTarget) -> None:
        self.target, self.code = target, target.code
        self._last: dict[str, tuple[Hashable, Forecast]] = {}

    def _run(
        self,
        build: Callable[..., Forecast],
        options: tuple[Hashable, ...],
        draws: ArrayLike,
        data: Data | None,
        rng: Rng | None,
    ) -> Arrays:
        """`build(code, data, *options)` gives the forecast."""
        code, variables, flat = self.code, self.target.variables, np.asarray(draws, dtype=float)
        if flat.ndim != 2 or flat.shape[1] < variables.size:
            raise ValueError(
                f"draws must have a row of {variables.size} values each, not shape {flat.shape}."
            )
        table, contents = None, None
        if data is not None:
            with at_line(None):
                table = Dataset(data)
                table.looked_up = code.tree.looked_up
                used = filter(None, (supplied(code.tree, table, name) for name in code.tree.columns))
                used_too = (name for name in code.tree.order if name in table)
                contents = tuple(map(table.shape, table.names)), table.fingerprint([*used, *used_too])
        if self._last.get(build.__name__, (None,))[0] != (key := (options, contents)):
            self._last[build.__name__] = key, build(_for(self.target, table), table, *options)
        return self._last[build.__name__][1](variables.unpack(flat), len(flat), rng)

    def _outcome(self, name: str) -> str:
        return _chosen(name, [outcome.name for outcome in self.code.tree.outcomes], "an outcome")[0]

    def predictors(self, outcome: str) -> dict[str, PredictorColumn]:
        return predictors.predictors(self.code.emitter, _named(self.code, self._outcome(outcome)))

    def categories(self, outcome: str) -> Labels:
        return _categories(self.code, _named(self.code, self._outcome(outcome)))

    def pointwise(self, draws: ArrayLike, data: Data | None, rng: Rng | None) -> Arrays:
        if not self.code.observed:
            raise ModelError("The model has no observed values.")
        return self._run(_pointwise, (), draws, data, rng)

    def _rows(self, data: Data | None, regrouping: Regrouping) -> Data | None:
        """In other groups, the fitted rows are new ones."""
        return self.code.emitter.data if data is None and regrouping.columns else data

    def link(
        self,
        draws: ArrayLike,
        data: Data | None,
        names: Names,
        rng: Rng | None,
        regrouping: Regrouping,
        on_link_scale: bool,
    ) -> Arrays:
        known = list(dict.fromkeys([*self.code.tree.definitions, *_outcome_names(self.code)]))
        wanted = _chosen(names, known, "a defined quantity or an outcome") or self.target.model.links
        options = tuple(wanted), names is not None, regrouping, on_link_scale
        return self._run(_links, options, draws, self._rows(data, regrouping), rng) if wanted else {}

    def simulate(
        self, draws: ArrayLike, data: Data | None, names: Names, rng: Rng, regrouping: Regrouping
    ) -> Arrays:
        wanted = _chosen(names, _outcome_names(self.code), "an outcome")
        return self._run(_simulated, (tuple(wanted), regrouping), draws, self._rows(data, regrouping), rng)

    def simulate_with_mean(self, draws: ArrayLike, data: Data, outcome: str, rng: Rng) -> Arrays:
        return self._run(_with_mean, (self._outcome(outcome),), draws, data, rng)

    def simulate_as_observed(self, draws: ArrayLike, outcome: str, rng: Rng) -> np.ndarray:
        return self._run(_as_observed, (self._outcome(outcome),), draws, None, rng)[outcome]

    def without_observing(self, rows: np.ndarray) -> Dataset:
        data, blanked = self.code.emitter.data, {}
        for outcome in self.code.tree.outcomes:
            for term in columns_in(outcome.value):
                values = self.code.emitter.read(term)
                values = values.copy() if term.is_text else values.astype(float)
                values[rows] = "" if term.is_text else np.nan
                blanked[self.code.tree.columns[term.name]] = Column(
                    values, order=_categories(self.code, outcome)
                )
        return data.replacing(blanked)

    def replicate(self, draws: np.ndarray, rng: Rng) -> list[dict[str, object]]:
        """A category that does not come up in a replicate is still one of its categories."""
        columns = self._run(_replicated, (), draws, None, rng)
        orders = {
            self.code.tree.columns[o.name]: _categories(self.code, o)
            for o in self.code.tree.outcomes
            if o.name in self.code.tree.columns
        }
        return [
            {name: Column(values[k], order=orders.get(name, ())) for name, values in columns.items()}
            for k in range(len(draws))
        ]


def _for(target: ModelTarget, data: Dataset | None) -> Emitted:
    """A number is a constant column. Where new data vary one, the model is read with it as such."""
    tree, model = target.code.tree, target.model
    numbers = [name for name, axes in tree.axes.items() if not axes]
    columns = {name: supplied(tree, data, name) for name in numbers} if data is not None else {}
    with at_line(None):
        varied = [
            n for n, column in columns.items() if data and column and len(np.unique(data.values(column))) > 1
        ]
    if not varied:
        return target.code
    outcomes = [name for outcome in tree.outcomes for name in outcome.columns]
    count = next((outcome.value.shape[0] for outcome in tree.outcomes if outcome.value.axes), 1)
    spread = {
        tree.columns[n]: np.full(count, model.data[tree.columns[n]])
        for n in numbers
        if n in varied + outcomes
    }
    again = model.maker(model.dataset.replacing(spread)).target
    assert isinstance(again, ModelTarget)
    if again.variables != target.variables:
        raise ModelError(f"{abridged(varied)} was one number in the fit, and cannot differ between new rows.")
    return again.code


def _outcome_names(code: Emitted) -> list[str]:
    return list(dict.fromkeys(name for each in code.tree.outcomes for name in (each.name, *each.columns)))


def _named(code: Emitted, name: str) -> Outcome:
    return next(outcome for outcome in code.tree.outcomes if name in (outcome.name, *outcome.columns))


def _plan(
    code: Emitted,
    data: Dataset | None,
    regrouping: Regrouping = AS_GIVEN,
    feeds: bool = True,
    keeps: bool = True,
) -> Plan:
    """An outcome that the new data do not give is simulated for the lines that read it, wanted or not."""
    tree = code.tree
    drawn = [o for o in tree.outcomes if feeds and can_simulate(o) and not _is_given(tree, data, o)]
    feeding = [o for o in drawn if o.columns and tree.columns.keys() >= {*o.columns}]
    predictor = Predictor(tree, code.emitter, data, keeps)
    if predictor.new:
        predictor.new.regrouping = regrouping
    return Plan(predictor, feeding)


def _links(
    code: Emitted,
    data: Dataset | None,
    names: Sequence[str],
    all_needed: bool,
    regrouping: Regrouping,
    on_link_scale: bool,
) -> Forecast:
    definitions = code.tree.definitions
    outcomes = {
        name: _named(code, name)
        for name in names
        if name not in definitions or (not definitions[name].parameters and name in _outcome_names(code))
    }
    plan = None if data is None and not outcomes else _plan(code, data, regrouping, feeds=False)
    emitter = plan.predictor if plan else code.emitter
    terms = definitions | (code.tree.on_link_scale if on_link_scale else {})
    terms |= {name: outcome.value for name, outcome in outcomes.items()}
    found, absent = {}, []
    for name in names:
        try:
            value = (
                predictors.expected(emitter, outcomes[name])
                if name in outcomes
                else emitter.value(terms[name])
            )
            found[name] = value.checked() if plan else value
        except AbsentColumn as error:
            absent.append(error)
    if absent and (all_needed or not any(a.kind is Kind.ROWS for name in found for a in terms[name].axes)):
        raise absent[0]
    batch = ManyDraws(emitter.script, list(found.values()))

    def forecast(draws: Draws, count: int, rng: Rng | None) -> Arrays:
        return dict(zip(found, batch(plan.run(draws, count, rng)[0] if plan else draws, count), strict=True))

    if not (plan and (quadrature := plan.quadrature)):
        return forecast

    def averaged(draws: Draws, count: int, rng: Rng | None) -> Arrays:
        parts = [
            [quadrature.mean(x, terms[name].axes) for name, x in forecast(some, size, rng).items()]
            for some, size in batch.blocks(draws, count)
        ]
        return dict(zip(found, map(np.concatenate, zip(*parts, strict=True)), strict=True))

    return averaged


def _pointwise(code: Emitted, data: Dataset | None) -> Forecast:
    plan = None if data is None else _plan(code, data, feeds=False)
    observed = [observe(plan.predictor, outcome) for outcome in code.tree.outcomes] if plan else code.observed
    shares = [share.log_density for outcome in observed for share in outcome.scored]
    batch = ManyDraws((plan or code.emitter).script, shares)

    def forecast(draws: Draws, count: int, rng: Rng | None) -> Arrays:
        parts, result = iter(batch(plan.run(draws, count, rng)[0] if plan else draws, count)), {}
        for outcome in observed:
            terms = [next(parts).reshape(count, len(share.positions)) for share in outcome.scored]
            if len(terms) == 1:
                result[outcome.name] = terms[0]
                continue
            counted = outcome.counted
            total = result[outcome.name] = np.zeros((count, len(counted)))
            for share, values in zip(outcome.scored, terms, strict=True):
                total[:, np.searchsorted(counted, share.positions)] += values
        return result

    return forecast


def _simulated(code: Emitted, data: Dataset | None, names: Sequence[str], regrouping: Regrouping) -> Forecast:
    plan = _plan(code, data, regrouping)
    plan.allows_gaps = len(code.tree.outcomes) == 1  # so that no other line reads one
    wanted = {
        name: plan.add(_named(code, name)).outcome for name in names or _simulated_by_default(code.tree, data)
    }
    layouts = {outcome.name: outcome.values.shape for outcome in code.observed}

    def forecast(draws: Draws, count: int, rng: Rng | None) -> Arrays:
        drawn, result = plan.run(draws, count, rng)[1], {}
        for name, outcome in wanted.items():
            values = drawn[outcome.name]
            if name != outcome.name:
                result[name] = values[..., outcome.columns.index(name)]
            else:  # the fitted rows are laid out as `outcomes` is, but with none left out
                result[name] = values.reshape(
                    count, *(layouts[name] if data is None else values.shape[1:] or (1,))
                )
        return result

    return forecast


def _with_mean(code: Emitted, data: Dataset, name: str) -> Forecast:
    plan = _plan(code, data)
    (first, *others), batch = plan.add(_named(code, name)).parts, None
    plan.predictor.warnings.clear()  # a plot asks for new levels on purpose
    if not (others or first.rows or first.test) and (
        mean := predictors.mean_code(first.family.example, first.family.code)
    ):
        batch = ManyDraws(plan.script, [plan.script.derived(mean, first.line.statement.span, [first.family])])

    def forecast(draws: Draws, count: int, rng: Rng | None) -> Arrays:
        inputs, drawn = plan.run(draws, count, rng)
        means = (
            [np.broadcast_to(x.reshape(count, -1), drawn[name].shape) for x in batch(inputs, count)]
            if batch
            else []
        )
        return dict(zip(["draws", "mean"], [drawn[name], *means], strict=False))

    return forecast


def _as_observed(code: Emitted, _: None, name: str) -> Forecast:
    plan, observed = (
        _plan(code, None, feeds=False),
        next(each for each in code.observed if each.name == name),
    )
    outcome = plan.add(_named(code, name)).outcome

    def forecast(draws: Draws, count: int, rng: Rng | None) -> Arrays:
        assert rng is not None
        values = plan.run(draws, count, rng)[1][name].reshape(count, *observed.values.shape)
        values = censored_as_observed(code.emitter, outcome, observed.values, values, rng)
        return {name: np.where(np.isnan(observed.values), np.nan, values)[:, observed.counted]}

    return forecast


def _categories(code: Emitted, outcome: Outcome) -> Labels:
    if isinstance(outcome.value, Coded):
        return outcome.value.labels
    family = code.emitter.value(outcome.lines[0].density).example
    is_of_categories = isinstance(family, Categorical | OrderedLogistic)
    return tuple(range(int(family.lower), int(family.upper) + 1)) if is_of_categories else ()


def _replicated(code: Emitted, _: None) -> Forecast:
    """The model will be fitted to these, so what it computes from an outcome follows the simulated one."""
    replicable_outcomes(code.tree, code.observed)
    plan, columns = _plan(code, None, keeps=False), code.tree.columns
    names = [name for outcome in code.tree.outcomes for name in plan.add(outcome).feeds]

    def forecast(draws: Draws, count: int, rng: Rng | None) -> Arrays:
        inputs, data = plan.run(draws, count, rng)[0], code.emitter.data.arrays()
        return {columns[n]: inputs[drawn_as(n)].reshape(count, *data[columns[n]].shape) for n in names}

    return forecast
