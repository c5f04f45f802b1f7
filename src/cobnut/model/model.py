"""`cn.Model`: a model written as `~` lines, with its data."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from cobnut.data.dataset import Dataset
from cobnut.model.density.target import ModelTarget
from cobnut.model.emit.many_draws import ManyDraws
from cobnut.model.emit.whole import Emitted
from cobnut.model.errors import ModelError, at_line, warn
from cobnut.model.languages.syntax import Statement
from cobnut.model.languages.tilde import parse
from cobnut.model.options import by_name, normalise
from cobnut.model.resolve.whole import resolve
from cobnut.target.model_protocol import AS_GIVEN
from cobnut.target.spaces import Part

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from cobnut.data.table_kinds import Data
    from cobnut.model.prediction.forecasts import Forecasts
    from cobnut.support.text import Names
    from cobnut.target.model_protocol import Joint, Point, PredictorColumn, Regrouping
    from cobnut.target.variables import Label

    Arrays = dict[str, np.ndarray]
    Rng = np.random.Generator


class Model:
    """Lines such as `weight ~ dnorm(mu, sd)` and `mu <- a + b * height`, in any order.

    `data` is a dict, or a pandas or polars frame. `start` gives starting values by name, and
    `constraints` text such as "lower=0". `functions` are Python helpers that the lines may call.
    `levels` gives the order of the values of a column of ids or categories.
    """

    def __init__(
        self,
        text: str | Sequence[Statement],
        data: Data | None = None,
        *,
        start: Mapping[str, object] | None = None,
        constraints: Mapping[str, object] | None = None,
        functions: Mapping[str, Callable[..., object]] | None = None,
        levels: Mapping[str, Sequence[Label]] | None = None,
    ) -> None:
        if isinstance(text, list | tuple) and text and all(isinstance(line, Statement) for line in text):
            from cobnut.model.languages.writing import written

            text = written(text)  # a program's statements are shown, saved and blamed as lines too
        if not isinstance(text, str):
            raise TypeError(f"text must be the model's lines in one string, not {type(text).__name__}.")
        self.text, self.functions = text, by_name(functions, "functions")
        for name, function in self.functions.items():
            if not callable(function):
                raise TypeError(f"functions[{name!r}] is not a function.")
        self._start, self._constraints = normalise(start, constraints)
        with at_line(None):
            table = Dataset(data, by_name(levels, "levels"))
        try:
            code = Emitted(*resolve(parse(text), table, self.functions, self._start, self._constraints))
        except RecursionError:
            raise ModelError("The model's definitions are chained too deeply. Join some of them.") from None
        self.dataset = code.emitter.data = table.kept()
        self.target = ModelTarget(self, code)
        self.notes = self.target.notes
        self.variables = self.target.variables
        self._forecasts: Forecasts | None = None
        for doubt in code.tree.doubts:
            warn(doubt)

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Data,
        family: str = "gaussian",
        *,
        link: str | None = None,
        priors: Mapping[str, str] | None = None,
        functions: Mapping[str, Callable[..., object]] | None = None,
        levels: Mapping[str, Sequence[Label]] | None = None,
    ) -> Model:
        """The model of a formula such as "y ~ x * f + (1 + x | g)". `print` shows the lines it stands for.

        Formulas for a family's other parameters follow after `;`, as in "y ~ x; sigma ~ x". `priors` gives
        text such as "normal(0, 1)" for a coefficient, a parameter, or a class: "b", "sd", "cor" or "sds".
        Rows with a missing value are left out and counted.
        """
        from cobnut.model.formulas.lines import lines_for

        if not isinstance(formula, str):
            raise TypeError(f"formula must be text such as 'y ~ x + (1 | g)', not {type(formula).__name__}.")
        with at_line(None):
            table = Dataset(data, by_name(levels, "levels"))
        functions = by_name(functions, "functions")
        text, table = lines_for(formula, table, family, link, by_name(priors, "priors"), functions)
        return cls(text, table, functions=functions)

    @property
    def _code(self) -> Emitted:
        return self.target.code

    @property
    def data(self) -> Arrays:
        """The columns that the model uses, read-only."""
        return self.dataset.arrays()

    @property
    def options(self) -> dict[str, Any]:
        """What it takes, beside the text, data and functions, to make this model again."""
        data = self.dataset
        orders = {
            name: data.order(name, values.dtype.kind == "U")
            for name, values in self.data.items()
            if not data.is_order_default(name)
        }
        options = {
            "start": {name: value.tolist() for name, value in self._start.items()},
            "constraints": dict(self._constraints),
            "levels": {name: order for name, order in orders.items() if order},
        }
        return {name: value for name, value in options.items() if value}

    @property
    def outcomes(self) -> Arrays:
        """The observed values: one for each term of the pointwise likelihood."""
        return {outcome.name: outcome.values[outcome.counted] for outcome in self._code.observed}

    @property
    def outcome_rows(self) -> Arrays:
        """The position in the data, from 0, of each value in `outcomes`."""
        return {outcome.name: outcome.rows for outcome in self._code.observed}

    @property
    def outcome_widths(self) -> dict[str, int]:
        """How many of those each row has: more than one for a matrix, whose cells are counted row by row."""
        return {outcome.name: outcome.width for outcome in self._code.observed}

    @property
    def links(self) -> tuple[str, ...]:
        """The defined quantities that depend on parameters. Those that an outcome's line names come first."""
        lines = [line.statement for outcome in self._code.tree.outcomes for line in outcome.lines]
        named = [node.value for line in lines for node in line.right.walk() if node.kind == "name"]
        defined = self._code.tree.definitions
        return tuple(n for n in dict.fromkeys([*named, *defined]) if n in defined and defined[n].parameters)

    @property
    def multilevel(self) -> tuple[str, ...]:
        """The parameters whose priors depend on other parameters."""
        return tuple(name for prior in self._code.tree.priors if prior.is_learnt for name in prior.names)

    @property
    def effects(self) -> tuple[str, ...]:
        """What `mle` and `quap` integrate out: `multilevel`, and effects that were non-centred by hand."""
        if not (self.multilevel or self._code.tree.scaled):
            return ()
        from cobnut.model.density.joint import effects_of

        return effects_of(self.target)

    def joint(self, priors: bool, held: Collection[str]) -> Joint:
        """The density from which `effects` are integrated out, with or without the other priors.

        `held` are the parameters that have an element fixed.
        """
        from cobnut.model.density.joint import joint_of

        return joint_of(self.target, priors, held)

    def fixed_design(self) -> np.ndarray:
        """Of a linear normal model: the outcomes' means with no coefficient, then a column for each one."""
        from cobnut.model.density.joint import fixed_design

        return fixed_design(self.target)

    def _evaluate(self, part: Part, point: Point) -> float:
        values = self.variables.unpack(self.target.flatten(point))
        try:
            with np.errstate(all="ignore"):
                return float(self.target.parts[part]({name: value[()] for name, value in values.items()}))
        except (ArithmeticError, np.linalg.LinAlgError):
            return -np.inf

    def log_likelihood(self, point: Point) -> float:
        """At a point on the user's scale: a dict of the parameters, or one vector of them all."""
        return self._evaluate(Part.LIKELIHOOD, point)

    def log_prior(self, point: Point) -> float:
        """At a point on the user's scale, with no Jacobian. It is -inf outside any constraint."""
        values = self.variables.unpack(self.target.flatten(point))
        if not all(
            self._code.emitter.placed[name].prior_range.contains(value) for name, value in values.items()
        ):
            return -np.inf
        return self._evaluate(Part.PRIOR, point)

    def log_densities(self, draws: np.ndarray) -> tuple[Arrays, np.ndarray]:
        """For each row of `draws`: each prior's log density, by its first name; and the log likelihood."""
        priors = self._code.prior_terms
        batch = ManyDraws(self._code.emitter.script, [*priors.values(), *self._code.likelihood_terms])
        totals = batch.totals(self.variables.unpack(draws), len(draws))
        return dict(zip(priors, totals, strict=False)), totals[len(priors) :].sum(axis=0)

    def prior_draws(self, n: int, rng: Rng) -> np.ndarray | None:
        """`n` rows of the parameters, or None if that takes a sampler. `cn.prior` gives them in any case."""
        from cobnut.model.prediction.drawing import joint_draws

        for prior in self._code.tree.priors:
            if prior.family is None and prior.names[0] in self._code.tree.imputed:
                reason = (
                    f"{prior.names[0]} has no prior apart from the observed values, so it cannot be drawn."
                )
                raise ModelError(reason, prior.statement.span)
        draws = joint_draws(self._code.emitter.script, self._code.emitter.blocks, n, rng)
        if draws is None:
            return None
        return np.concatenate([draws[v.name].reshape(n, v.size) for v in self.variables], axis=1)

    def log_prior_mass(self, held: np.ndarray, rng: Rng) -> tuple[float, float] | None:
        """The log of the priors' integral over what is NaN in `held`, and its error; or None if unknown."""
        from cobnut.model.prediction.prior_mass import log_prior_mass

        return log_prior_mass(self._code, self.variables.unpack(held), rng)

    def without_outcomes(self) -> Model:
        """The priors alone, with the constraints that their use sets."""
        model = copy.copy(self)
        model.target = ModelTarget(model, self.target.code.without_outcomes())
        return model

    @property
    def _predict(self) -> Forecasts:
        from cobnut.model.prediction.forecasts import Forecasts

        self._forecasts = self._forecasts or Forecasts(self.target)
        return self._forecasts

    def categories(self, outcome: str) -> tuple[Label, ...]:
        """An outcome's categories in order, if its family is of categories."""
        return self._predict.categories(outcome)

    def predictors(self, outcome: str) -> dict[str, PredictorColumn]:
        """The columns that an outcome depends on, by their names in the text."""
        return self._predict.predictors(outcome)

    def pointwise(self, draws: ArrayLike, data: Data | None = None, *, rng: Rng | None = None) -> Arrays:
        """The log likelihood of each observed value (columns) under each draw (rows)."""
        return self._predict.pointwise(draws, data, rng)

    def link(
        self,
        draws: ArrayLike,
        data: Data | None = None,
        *,
        names: Names = None,
        rng: Rng | None = None,
        regrouping: Regrouping = AS_GIVEN,
        on_link_scale: bool = False,
    ) -> Arrays:
        """The defined quantities under each draw. By default, all that the data suffice for."""
        return self._predict.link(draws, data, names, rng, regrouping, on_link_scale)

    def simulate(
        self,
        draws: ArrayLike,
        data: Data | None = None,
        *,
        names: Names = None,
        rng: Rng,
        regrouping: Regrouping = AS_GIVEN,
    ) -> Arrays:
        """A new value of each outcome under each draw. A simulated outcome feeds the lines that use it."""
        return self._predict.simulate(draws, data, names, rng, regrouping)

    def without_observing(self, rows: np.ndarray) -> Dataset:
        """The data, with the outcomes of these rows missing."""
        return self._predict.without_observing(rows)

    @property
    def group_columns(self) -> tuple[str, ...]:
        """Those that only name groups, whose effects come from a population."""
        from cobnut.model.prediction.groups import group_columns

        return group_columns(self._code.tree)

    def simulate_with_mean(self, draws: ArrayLike, data: Data, outcome: str, rng: Rng) -> Arrays:
        """One outcome's "draws" on new data and, if its family has a simple one, its "mean"."""
        return self._predict.simulate_with_mean(draws, data, outcome, rng)

    def simulate_as_observed(self, draws: ArrayLike, outcome: str, rng: Rng) -> np.ndarray:
        """Stand-ins for the values in `outcomes`: censored as they were, and given the other outcomes."""
        return self._predict.simulate_as_observed(draws, outcome, rng)

    def replicable_outcomes(self) -> set[str]:
        """The names of the outcomes. It raises if draws of them could not stand in for the data."""
        from cobnut.model.prediction.replicates import replicable_outcomes

        return replicable_outcomes(self._code.tree, self._code.observed)

    def replicate(self, draws: np.ndarray, rng: Rng) -> list[dict[str, object]]:
        """For each draw, simulated columns to take the place of the outcomes in `data`."""
        return self._predict.replicate(draws, rng)

    def __str__(self) -> str:
        from cobnut.model.printing import described

        return described(self.text, self.target)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        import html

        return f"<pre>{html.escape(str(self))}</pre>"

    @property
    def maker(self) -> Callable[..., Model]:
        """`maker(data)` is this model on other data. It can be pickled, and holds none of this one's."""
        return partial(Model, self.text, functions=self.functions, **self.options)

    def __reduce__(self) -> tuple[object, ...]:
        return self.maker, (self.dataset,)
