"""Draws from the prior, of the linear models, and of new outcomes."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, TypedDict, Unpack, overload

import numpy as np

from cobnut.data.table_kinds import Data
from cobnut.results.draws import Draws, Seed, check_count, interval_ends, percent_label
from cobnut.results.tables.precis import Result, summarise
from cobnut.results.tables.table import Table, formats_for_spread
from cobnut.support.text import Names, as_list
from cobnut.target.layout import Coordinates
from cobnut.target.model_protocol import GenerativeModel, Regrouping, is_model
from cobnut.target.variables import Variable
from cobnut.workflow.blocks import draws_of, model_of, noise_stream, row_blocks

N_PREDICTIVE_DRAWS = 1000
MAX_RETURNED_VALUES = 500_000_000
_N_NODES = 509  # of an average over groups; a prime


def prior(model: GenerativeModel | Result, n: int = 1000, seed: Seed = None) -> Draws:
    """`n` draws from the priors of a `Model`, or of a result's model. `link` and `sim` take them too."""
    fixed = model.fixed if isinstance(model, Result) else None
    if isinstance(model, Result):
        model = model.model or model_of(model, "prior")
    elif not is_model(model):
        raise TypeError(f"prior needs a cn.Model or a result from one, not {type(model).__name__}.")
    target = model.target.holding(fixed)
    flat = target.with_saved(prior_rows(model, check_count("n", n), np.random.default_rng(seed), fixed))
    return Draws(flat, target.outputs, target)


def prior_rows(
    model: GenerativeModel, n: int, rng: np.random.Generator, fixed: dict[str, float] | None = None
) -> np.ndarray:
    """Independent draws where they can be had, and otherwise a sampler's, thinned to be nearly so."""
    if not fixed and (rows := model.prior_draws(n, rng)) is not None:
        return rows
    from cobnut.inference.metropolis.sampler import metropolis
    from cobnut.inference.nuts.sampler import nuts

    target = model.without_outcomes().target.holding(fixed)
    sampler = metropolis if Coordinates(target.layout, free=True).integer.any() else nuts
    fit = sampler(target, n_samples=max(n, 1000), seed=int(rng.integers(2**32)), min_ess=n, progress=False)
    return rng.permutation(fit.sample(n).flat[:, : model.variables.size])


Groups = Literal["own", "none", "new", "average"]


class _Options(TypedDict, total=False):
    names: Names
    n: int | None
    seed: Seed
    prob: float
    groups: Groups


# A dict if the model has several lines, which a checker cannot know. This union demands no narrowing.
Predictions = np.ndarray | Any


@overload
def link(
    result: Result, data: Data | None = None, *, summary: Literal[True], **_: Unpack[_Options]
) -> Table: ...
@overload
def link(
    result: Result, data: Data | None = None, *, summary: bool = False, **_: Unpack[_Options]
) -> Predictions: ...
def link(
    result: Result,
    data: Data | None = None,
    *,
    names: Names = None,
    n: int | None = N_PREDICTIVE_DRAWS,
    seed: Seed = None,
    summary: bool = False,
    prob: float = 0.89,
    groups: Groups = "own",
) -> Predictions | Table:
    """The values of the model's `<-` lines, after any inverse link, as a (draws, rows) array.

    With several lines the result is a dict of them, unless `names` picks one. `data` gives new
    predictors; a group that the fit never saw is drawn from its population. `n=None` uses every draw.
    `summary=True` gives a table of each row's mean, sd and `prob` interval instead, in bounded memory.
    `groups="none"` leaves group effects out, `"new"` draws them anew for each row, and `"average"` gives
    the mean over all groups in each draw. An outcome's name in `names` gives its expected value, or for
    categories their probabilities, as (draws, rows, categories).
    """
    draws = draws_of(result, n, seed)
    model = model_of(draws, "link")
    if not (model.links or names):
        raise ValueError("The model has no `<-` line that depends on a parameter. Use cn.sim for outcomes.")
    return _predict(
        partial(model.link, regrouping=regrouping_for(model.group_columns, groups)),
        draws,
        data,
        names,
        seed,
        prob if summary else None,
    )


@overload
def sim(
    result: Result, data: Data | None = None, *, summary: Literal[True], **_: Unpack[_Options]
) -> Table: ...
@overload
def sim(
    result: Result, data: Data | None = None, *, summary: bool = False, **_: Unpack[_Options]
) -> Predictions: ...
def sim(
    result: Result,
    data: Data | None = None,
    *,
    names: Names = None,
    n: int | None = N_PREDICTIVE_DRAWS,
    seed: Seed = None,
    summary: bool = False,
    prob: float = 0.89,
    groups: Groups = "own",
) -> Predictions | Table:
    """Simulated outcomes, one for each draw and row. The arguments and result are as for `link`."""
    draws = draws_of(result, n, seed)
    model = model_of(draws, "sim")
    groups = "new" if groups == "average" else groups  # an outcome in a new group is one of all groups'
    return _predict(
        partial(model.simulate, regrouping=regrouping_for(model.group_columns, groups)),
        draws,
        data,
        names,
        seed,
        prob if summary else None,
        skips_gaps=True,
    )


def regrouping_for(columns: tuple[str, ...], groups: Groups) -> Regrouping:
    if groups not in ("own", "none", "new", "average"):
        raise ValueError(f"groups must be 'own', 'none', 'new' or 'average', not {groups!r}.")
    n_nodes = _N_NODES if groups == "average" and columns else 1
    return Regrouping(() if groups == "own" else columns, groups == "none", n_nodes)


def _predict(
    method: Callable[..., dict[str, np.ndarray]],
    draws: Draws,
    data: Data | None,
    names: Names,
    seed: Seed,
    prob: float | None,
    skips_gaps: bool = False,
) -> Predictions | Table:
    wanted = None if names is None else as_list(names)
    evaluate = partial(method, data=data, names=wanted, rng=noise_stream(seed))
    layout = [Variable.numbered(name, x.shape[1:], first=1) for name, x in evaluate(draws.flat[:1]).items()]
    if prob is not None:

        def side_by_side(some: np.ndarray) -> np.ndarray:
            return np.hstack([values.reshape(len(some), -1) for values in evaluate(some).values()])

        return summary_of(side_by_side, draws.flat, layout, interval_ends(prob), skips_gaps)
    check_size(len(draws.flat) * sum(variable.size for variable in layout))
    values = evaluate(draws.flat)
    return next(iter(values.values())) if len(values) == 1 else values


def check_size(size: int) -> None:
    if size > MAX_RETURNED_VALUES:
        raise ValueError(
            f"That would be {size * 8 / 1e9:.1f} GB of draws. Pass summary=True, or a smaller n."
        )


def summary_of(
    evaluate: Callable[[np.ndarray], np.ndarray],
    flat: np.ndarray,
    layout: list[Variable],
    ends: tuple[float, float],
    skips_gaps: bool = False,
) -> Table:
    def summarised(rows: np.ndarray) -> np.ndarray:
        figures, is_gap = np.array(summarise(rows.T, np.arange(len(rows)), ends)), np.isnan(rows)
        for k in np.flatnonzero(is_gap.any(axis=1) & ~is_gap.all(axis=1)) if skips_gaps else ():
            figures[:, k] = np.ravel(summarise(rows[k, ~is_gap[k], None], np.arange(1), ends))
        return figures

    figures = np.hstack(list(map(summarised, row_blocks(evaluate, flat))))
    headings = ["mean", "sd", *map(percent_label, ends)]
    return Table(
        [label for variable in layout for label in variable.labels],
        dict(zip(headings, figures, strict=True)),
        formats=dict.fromkeys(headings, formats_for_spread(figures[0], figures[1])),
    )
