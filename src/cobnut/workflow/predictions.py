"""Draws from the prior, of the linear models, and of new outcomes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from cobnut.results.draws import Draws, check_count, interval_ends, percent_label
from cobnut.results.tables.precis import summarise
from cobnut.results.tables.table import Table, formats_for_spread
from cobnut.target.variables import Variable
from cobnut.workflow.blocks import draws_of, model_of, row_blocks

if TYPE_CHECKING:
    from cobnut.results.draws import Seed

N_PREDICTIVE_DRAWS = 1000
MAX_RETURNED_VALUES = 500_000_000


def prior(model: Any, n: int = 1000, seed: Seed = None) -> Draws:
    """Draws from the priors of a `Model`, or of a result's model. `link` and `sim` take them too."""
    if not hasattr(model, "prior_draws"):
        if not hasattr(model, "model"):
            raise TypeError(f"prior needs a cn.Model or a result from one, not {type(model).__name__}.")
        model = model.model or model_of(model, "prior")
    target = model.target
    flat = target.with_saved(model.prior_draws(check_count("n", n), np.random.default_rng(seed)))
    return Draws(flat, target.outputs, target)


def link(
    result: Any,
    data: Any = None,
    *,
    names: str | Iterable[str] | None = None,
    n: int | None = N_PREDICTIVE_DRAWS,
    seed: Seed = None,
    summary: bool = False,
    prob: float = 0.89,
) -> Any:
    """The values of the model's `<-` lines, after any inverse link, as a (draws, rows) array.

    With several lines the result is a dict of them, unless `names` picks one. `data` gives new
    predictors; a group that the fit never saw is drawn from its population. `n=None` uses every draw.
    `summary=True` gives a table of each row's mean, sd and `prob` interval instead, in bounded memory.
    """
    draws = draws_of(result, n, seed)
    model = model_of(draws, "link")
    if not model.links:
        raise ValueError("The model has no `<-` line that depends on a parameter. Use cn.sim for outcomes.")
    return _predict(model.link, draws, data, names, seed, prob if summary else None)


def sim(
    result: Any,
    data: Any = None,
    *,
    names: str | Iterable[str] | None = None,
    n: int | None = N_PREDICTIVE_DRAWS,
    seed: Seed = None,
    summary: bool = False,
    prob: float = 0.89,
) -> Any:
    """Simulated outcomes, one for each draw and row. The arguments and result are as for `link`."""
    draws = draws_of(result, n, seed)
    return _predict(model_of(draws, "sim").simulate, draws, data, names, seed, prob if summary else None)


def _predict(
    method: Callable[..., dict[str, np.ndarray]],
    draws: Draws,
    data: Any,
    names: Any,
    seed: Seed,
    prob: float | None,
) -> Any:
    wanted = None if names is None else [names] if isinstance(names, str) else list(names)
    # A stream of its own: one that repeated the estimate's would tie the noise to the parameters.
    rng = np.random.default_rng(seed).spawn(1)[0]

    def evaluate(flat: np.ndarray) -> dict[str, np.ndarray]:
        return method(flat, data, names=wanted, rng=rng)

    layout = [Variable.numbered(name, x.shape[1:], first=1) for name, x in evaluate(draws.flat[:1]).items()]
    if prob is not None:
        return _summary(evaluate, draws.flat, layout, interval_ends(prob))
    if (size := len(draws.flat) * sum(variable.size for variable in layout)) > MAX_RETURNED_VALUES:
        raise ValueError(
            f"That would be {size * 8 / 1e9:.1f} GB of draws. Pass summary=True, or a smaller n."
        )
    values = evaluate(draws.flat)
    return next(iter(values.values())) if len(values) == 1 else values


def _summary(
    evaluate: Callable[[np.ndarray], dict[str, np.ndarray]],
    flat: np.ndarray,
    layout: list[Variable],
    ends: tuple[float, float],
) -> Table:
    def side_by_side(some: np.ndarray) -> np.ndarray:
        return np.hstack([values.reshape(len(some), -1) for values in evaluate(some).values()])

    figures = np.hstack(
        [summarise(rows.T, np.arange(len(rows)), ends) for rows in row_blocks(side_by_side, flat)]
    )
    headings = ["mean", "sd", *map(percent_label, ends)]
    return Table(
        [label for variable in layout for label in variable.labels],
        dict(zip(headings, figures, strict=True)),
        formats=dict.fromkeys(headings, formats_for_spread(figures[0], figures[1])),
    )
