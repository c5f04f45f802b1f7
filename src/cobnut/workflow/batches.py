"""One model fitted to many data sets."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from copy import deepcopy
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from cobnut.inference.by_name import doubts_unannounced, function_of, takes
from cobnut.inference.methods import METHODS, FittingMethod, MethodName
from cobnut.inference.options import MethodOptions
from cobnut.results.diagnostics.verdict import verdict_of
from cobnut.results.estimate import Estimate
from cobnut.results.fit import Fit
from cobnut.results.tables.precis import precis
from cobnut.results.tables.table import Table, formats_for_spread
from cobnut.support.arguments import whole
from cobnut.support.machine import usable_cores
from cobnut.support.text import listing, printable, unknown_name
from cobnut.target.model_protocol import GenerativeModel, is_model
from cobnut.target.options import TargetOptions
from cobnut.workflow.shared_code import FunctionRecipe, ModelRecipe, Recipe, forget_templates
from cobnut.workflow.workers import here_or_on_processes, on_executor

if TYPE_CHECKING:
    from concurrent.futures import Executor

Result = Fit | Estimate
_FUNCTION_OPTIONS = {"theta0", *TargetOptions.__annotations__} - {"data"}
_MAX_FAILURES_SHOWN = 5


class Batch(list[Any]):
    """A result for each data set, in order. Where a fit raised, it is None and `failures` has the message."""

    def __init__(self, labels: list[Any], outcomes: list[Result | str], seed: int) -> None:
        super().__init__(None if isinstance(outcome, str) else outcome for outcome in outcomes)
        self.labels = labels
        self.seed = seed
        self.failures = {
            label: text for label, text in zip(labels, outcomes, strict=True) if isinstance(text, str)
        }

    def _fitted(self) -> dict[object, Result]:
        return {label: result for label, result in zip(self.labels, self, strict=True) if result is not None}

    @property
    def doubtful(self) -> list[object]:
        """The labels of the fits that finished but failed their checks."""
        return [label for label, result in self._fitted().items() if not verdict_of(result).ok]

    def table(self, name: str, prob: float = 0.89) -> Table:
        """The `precis` row of one parameter, for each data set that was fitted."""
        rows = {label: precis(result, prob, pars=name) for label, result in self._fitted().items()}
        if not rows or any(len(row) != 1 for row in rows.values()):
            raise ValueError(f"There is no single value called {name!r} in these fits.")
        first = next(iter(rows.values()))
        columns = {heading: [row[heading][0] for row in rows.values()] for heading in first.columns}
        spread = formats_for_spread(columns["mean"], columns["sd"])
        formats = {
            heading: spec if isinstance(spec, str) else spread for heading, spec in first.formats.items()
        }
        return Table(list(rows), columns, corner="data set", formats=formats)

    def __repr__(self) -> str:
        lines = [f"{len(self) - len(self.failures):,} of {len(self):,} data sets were fitted."]
        if doubtful := self.doubtful:
            lines.append(f"Failed their checks: {listing(doubtful)}.")
        for label, message in islice(self.failures.items(), _MAX_FAILURES_SHOWN):
            lines.append(printable(f"{label}: {message.splitlines()[0]}"))
        return "\n".join(lines)


def fit_many(
    model: GenerativeModel | Callable[..., object],
    datasets: Iterable[object],
    *,
    method: str = "nuts",
    seed: int | None = None,
    n_threads: int | None = None,
    executor: Executor | None = None,
    **options: Unpack[MethodOptions],
) -> Batch:
    """Fit a `Model`, or a function with `theta0=`, to each data set of a list or dict.

    A failure costs only its own data set. `options` go to the method. Each fit has a random stream of its
    own, so the results are the same for any `n_threads` (the cores to use) and any `executor`.
    """
    if method not in MethodName.__members__:
        raise ValueError(unknown_name("method", method, [name.name for name in METHODS]))
    if hasattr(datasets, "columns"):
        raise TypeError("datasets must be a list or dict of data sets, not one data frame.")
    cores = usable_cores() if n_threads is None else whole("n_threads", n_threads, 1)
    work = _Work(model, MethodName[method], {**options}, n_threads)
    named = dict(datasets) if isinstance(datasets, Mapping) else dict(enumerate(datasets))
    seed = int(np.random.default_rng().integers(2**32)) if seed is None else whole("seed", seed, 0)
    seeds = np.random.SeedSequence(seed).generate_state(len(named), np.uint64).tolist()
    jobs = list(zip(named.values(), seeds, strict=True))

    if executor is not None:
        arriving = on_executor(work, jobs, executor)
    else:  # the user's own Python may print, or hold what cannot travel, so it stays in this process
        is_text_alone = is_model(model) and not model.functions and "proposals" not in options
        arriving = here_or_on_processes(work, jobs, cores if is_text_alone else 1)
    outcomes = []
    try:
        with closing(arriving):
            for result, (data, _) in zip(arriving, jobs, strict=True):
                if not isinstance(result, str) and result.target is None:  # it came from another process
                    result.target = partial(work.recipe.target, deepcopy(data))
                outcomes.append(result)
    finally:
        forget_templates()

    batch = Batch(list(named), outcomes, seed)
    if batch.failures:
        label, message = next(iter(batch.failures.items()))
        if len(batch.failures) == len(batch):
            raise ValueError(f"No data set could be fitted. For {label!r}: {message}")
        warnings.warn(f"Could not fit the data sets {listing(batch.failures)}; see .failures.", stacklevel=2)
    return batch


def _recipe(model: object, method: FittingMethod, options: dict[str, Any]) -> Recipe:
    """Takes out of `options` those that go with a function."""
    densities = method.densities(options.get("proposals") is not None)
    if is_model(model):
        return ModelRecipe(model, options.pop("fixed", None), densities, method.evaluations)
    if not callable(model):
        raise TypeError(f"model must be a cn.Model or a function, not {type(model).__name__}.")
    if "args" in options:
        raise TypeError(
            "Each data set is the function's second argument. Give any others in kwargs=, not args=."
        )
    own = {name: options.pop(name) for name in _FUNCTION_OPTIONS if name in options}
    return FunctionRecipe(model, own, densities, method.evaluations)


class _Work:
    """Gives a result, or an error's message, for each data set and seed."""

    def __init__(
        self, model: object, method: MethodName, options: dict[str, object], n_threads: int | None
    ) -> None:
        self.recipe = _recipe(model, METHODS[method], options)
        self.method, self.options, self.n_threads = method, options, n_threads
        self.supplied = [name for name in ("seed", "progress", "n_threads") if takes(method, name)]

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"n_threads": 1}  # other workers have the other cores

    @doubts_unannounced()  # Batch.doubtful has them, once
    def __call__(self, jobs: Sequence[tuple[object, int]]) -> list[Result | str]:
        outcomes: list[Result | str] = []
        for data, seed in jobs:
            try:
                with self.recipe.with_idle_templates():
                    outcomes.append(self._fit(data, seed))
            except Exception as error:
                outcomes.append(f"{type(error).__name__}: {error}")
        return outcomes

    def _fit(self, data: object, seed: int) -> Result:
        ours = {"seed": seed, "progress": False, "n_threads": self.n_threads}
        options = {name: ours[name] for name in self.supplied} | self.options
        target = self.recipe.target(data)
        result = function_of(self.method)(self.recipe.stand_in(target, data), **options)
        # The shared code goes on to other data, so nothing that runs it may stay with the result.
        if isinstance(result, Fit):
            warmup = result.warmup and result.warmup.replace(target=target)
            figures, result = result.convergence, result.replace(continuation=None, warmup=warmup)
            result.convergence = figures
        result.target = target
        return result
