"""One model fitted to many data sets."""

from __future__ import annotations

import time
import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

import cobnut
from cobnut.results.fit import Fit
from cobnut.results.precis import precis
from cobnut.results.table import Table, formats_for_spread
from cobnut.results.text import listing, printable, unknown_name
from cobnut.results.verdict import verdict_of
from cobnut.sampling.options import usable_cores
from cobnut.workflow.shared_code import shared_code

if TYPE_CHECKING:
    from concurrent.futures import Executor

# method -> the density of a Target that it uses
_METHODS = {
    "nuts": "unconstrained",
    "metropolis": "unconstrained",
    "quap": "natural",
    "map_estimate": "natural",
    "mle": "likelihood",
}
_SAMPLERS = ("nuts", "metropolis")
_SHORT_FIT_SECONDS = 0.05
_MAX_TASKS = 64
_MIN_SETS_PER_TASK = 8
_MAX_FAILURES_SHOWN = 5


class Batch(list[Any]):
    """A result for each data set, in order. Where a fit raised, it is None and `failures` has the message."""

    def __init__(self, labels: list[Any], outcomes: list[Any], seed: int) -> None:
        super().__init__(None if isinstance(outcome, str) else outcome for outcome in outcomes)
        self.labels = labels
        self.seed = seed
        self.failures = {
            label: text for label, text in zip(labels, outcomes, strict=True) if isinstance(text, str)
        }

    def _fitted(self) -> dict[Any, Any]:
        return {label: result for label, result in zip(self.labels, self, strict=True) if result is not None}

    @property
    def doubtful(self) -> list[Any]:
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
    model: Any,
    datasets: Iterable[Any] | Mapping[Any, Any],
    *,
    method: str = "nuts",
    seed: int | None = None,
    executor: Executor | None = None,
    **options: Any,
) -> Batch:
    """Fit a `Model`, or a function with `theta0=`, to each data set of a list or dict.

    A failure costs only its own data set. `options` go to the method. Each fit has a random stream of its
    own, so the results are the same with or without an `executor`.
    """
    if method not in _METHODS:
        raise ValueError(unknown_name("method", method, _METHODS))
    if not callable(model) and not hasattr(model, "prior_draws"):
        raise TypeError(f"model must be a cn.Model or a function, not {type(model).__name__}.")
    if hasattr(datasets, "columns"):
        raise TypeError("datasets must be a list or dict of data sets, not one data frame.")
    named = dict(datasets) if isinstance(datasets, Mapping) else dict(enumerate(datasets))
    seed = int(np.random.default_rng().integers(2**32)) if seed is None else seed
    jobs = list(
        zip(
            named.values(),
            np.random.SeedSequence(seed).generate_state(len(named), np.uint64).tolist(),
            strict=True,
        )
    )

    # A Model travels as its lines, without the data that it was first given.
    build = (
        None
        if callable(model)
        else partial(cobnut.Model, model.text, functions=model.functions, **model.options)
    )
    work = partial(_fit_each, model if build is None else None, build, method, options)
    if executor is not None:
        outcomes = _on_executor(executor, work, jobs)
    elif build is not None and method in _SAMPLERS and not model.functions and "n_threads" not in options:
        outcomes = _side_by_side(
            work, partial(_fit_each, None, build, method, options | {"n_threads": 1}), jobs
        )
    else:
        outcomes = work(jobs)
    for (data, _), result in zip(jobs, outcomes, strict=True):
        if build is not None and not isinstance(result, str) and result.target is None:
            result.target = build(data).target

    batch = Batch(list(named), outcomes, seed)
    if batch.failures:
        label, message = next(iter(batch.failures.items()))
        if len(batch.failures) == len(batch):
            raise ValueError(f"No data set could be fitted. For {label!r}: {message}")
        warnings.warn(f"Could not fit the data sets {listing(batch.failures)}; see .failures.", stacklevel=2)
    return batch


def _fit_each(
    function: Any, build: Any, method: str, options: dict[str, Any], jobs: list[tuple[Any, int]]
) -> list[Any]:
    """A result, or an error's message, for each data set and seed."""
    fit = getattr(cobnut, method)
    quiet = {"progress": False} if method in _SAMPLERS else {}
    outcomes: list[Any] = []
    with warnings.catch_warnings():
        # Batch.doubtful has these, once.
        warnings.simplefilter("ignore", cobnut.SamplingWarning)
        warnings.simplefilter("ignore", cobnut.EstimationWarning)
        for data, seed in jobs:
            given = quiet | options | ({"seed": seed} if method not in ("map_estimate", "mle") else {})
            try:
                if build is None:
                    result = fit(function, data=data, **given)
                else:
                    with shared_code(model := build(data), _METHODS[method]):
                        result = fit(model, **given)
                # Its chains would go on with whichever data the shared code held by then.
                outcomes.append(result.replace(continuation=None) if isinstance(result, Fit) else result)
            except Exception as error:
                outcomes.append(f"{type(error).__name__}: {error}")
    return outcomes


def _side_by_side(work: Any, on_one_thread: Any, jobs: list[tuple[Any, int]]) -> list[Any]:
    """Short fits are half Python, so one's set-up overlaps another's sampling. The draws are the same."""
    from concurrent.futures import ThreadPoolExecutor

    outcomes = work(jobs[:1])  # compiles
    began = time.perf_counter()
    outcomes += work(jobs[1:2])
    if time.perf_counter() - began > _SHORT_FIT_SECONDS or len(jobs) < _MAX_TASKS:
        return outcomes + work(jobs[2:])  # type: ignore[no-any-return]
    # The threads share the warning filters, so what they leave behind is put right here.
    with warnings.catch_warnings(), ThreadPoolExecutor(min(usable_cores(), 2) + 1) as pool:
        for kind in (cobnut.SamplingWarning, cobnut.EstimationWarning):
            warnings.simplefilter("ignore", kind)
        return [*outcomes, *(done[0] for done in pool.map(on_one_thread, ([job] for job in jobs[2:])))]


def _on_executor(executor: Executor, work: Any, jobs: list[tuple[Any, int]]) -> list[Any]:
    import cloudpickle

    payload = cloudpickle.dumps(work)  # so that functions from a notebook travel to any executor
    size = max(_MIN_SETS_PER_TASK, len(jobs) // _MAX_TASKS)
    starts = range(0, len(jobs), size)
    futures = [executor.submit(_unpack_and_run, payload, jobs[start : start + size]) for start in starts]
    try:
        return [outcome for future in futures for outcome in future.result()]
    finally:
        for future in futures:
            future.cancel()


def _unpack_and_run(payload: bytes, jobs: list[tuple[Any, int]]) -> Any:
    import cloudpickle

    return cloudpickle.loads(payload)(jobs)
