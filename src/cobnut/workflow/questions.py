"""What people ask of a fit: the mean at each level of a factor, and whether one quantity exceeds another."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from cobnut.results.draws import Seed, interval_ends, percent_label
from cobnut.results.tables.precis import Result, summarise
from cobnut.results.tables.table import Table, formats_for_spread
from cobnut.support.text import Names, as_list, listing, unknown_name
from cobnut.target.model_protocol import GenerativeModel, PredictorColumn
from cobnut.workflow.blocks import draw_blocks, draws_of, model_of, noise_stream
from cobnut.workflow.predictions import regrouping_for

MAX_CELLS = 100_000
MAX_CONTRASTS = 10_000


def _table(
    labels: Sequence[str],
    draws: np.ndarray,
    prob: float,
    corner: str,
    notes: list[str],
    chance: ArrayLike | None,
) -> Table:
    ends = interval_ends(prob)
    figures = summarise(draws, np.arange(len(labels)), ends)
    columns = dict(zip(["mean", "sd", *map(percent_label, ends)], figures, strict=True))
    formats: dict[str, str | list[str]] = dict.fromkeys(columns, formats_for_spread(figures[0], figures[1]))
    if chance is not None:
        columns["probability"], formats["probability"] = np.asarray(chance), ".3f"
    return Table(labels, columns, corner=corner, notes=notes, formats=formats)


def hypothesis(result: Result, expressions: Names, *, prob: float = 0.89, seed: Seed = None) -> Table:
    """The posterior of any expressions in the parameters, such as "a[u] - a[v] > 0" or "exp(b[x])".

    For a comparison the figures are of its left side less its right, and `probability` is the share of draws
    in which it holds. The functions are those of `~` lines.
    """
    from cobnut.model.formulas.expressions import sides

    draws, texts = draws_of(result, None, seed), as_list(expressions or [])
    if not texts:
        raise ValueError("hypothesis needs an expression, such as 'a > 0'.")
    found = [sides(text, draws.names, draws.__getitem__) for text in texts]
    values = np.column_stack([np.broadcast_to(each, len(draws.flat)) for each, _ in found])
    chances = [np.nan if holds is None else holds.mean() for _, holds in found]
    return _table(texts, values, prob, "", [], None if np.isnan(chances).all() else chances)


def _settings(column: PredictorColumn, rows: np.ndarray) -> np.ndarray:
    """A factor's levels, a truth value's two, and anything else at its mean in the fitted rows."""
    if column.levels or column.is_boolean:
        return np.array(column.levels or [0, 1])
    return np.asarray(np.nanmean(column.values[rows], axis=0))[None]


def _grid(
    model: GenerativeModel, shown: list[str], at: Mapping[str, ArrayLike]
) -> tuple[dict[str, np.ndarray], tuple[str, ...]]:
    """The values of each predictor, those that are shown first; and the groups whose effects are left out."""
    outcome = next(iter(model.outcomes))
    columns = model.predictors(outcome)
    for name in [*shown, *at]:
        if name not in columns:
            raise ValueError(unknown_name("predictor", name, columns))
    left_out = tuple(name for name in model.group_columns if name not in (*shown, *at))
    values = {
        n: _settings(columns[n], model.outcome_rows[outcome]) for n in [*shown, *columns] if n not in left_out
    }
    values |= {name: np.atleast_1d(given) for name, given in at.items()}
    for name in shown:
        if not (columns[name].levels or columns[name].is_boolean or name in at):
            raise ValueError(f"{name} is a number. Say where to compare it, as in at={{{name!r}: [0, 1]}}.")
    if np.prod([float(len(each)) for each in values.values()]) > MAX_CELLS:
        raise ValueError(f"The predictors' levels make more than {MAX_CELLS:,} cells. Fix some with at=.")
    return values, left_out


def _pairs(count: int, contrast: str) -> list[tuple[int, int]]:
    if contrast not in ("pairwise", "reference"):
        raise ValueError(f"contrast must be 'pairwise' or 'reference', not {contrast!r}.")
    if count < 2 or (contrast == "pairwise" and count * (count - 1) > 2 * MAX_CONTRASTS):
        raise ValueError(f"Contrasts need two levels or more, and at most {MAX_CONTRASTS:,} pairs.")
    if contrast == "reference":
        return [(k, 0) for k in range(1, count)]
    return list(itertools.combinations(range(count), 2))


def means(
    result: Result,
    factor: str,
    *,
    by: Names = None,
    at: Mapping[str, ArrayLike] | None = None,
    contrast: Literal["pairwise", "reference"] | None = None,
    scale: Literal["response", "link"] = "response",
    groups: Literal["none", "average"] = "none",
    name: str | None = None,
    prob: float = 0.89,
    seed: Seed = None,
) -> Table:
    """The marginal mean of the linear model at each level of `factor`, within each level of `by`.

    The levels of other factors are averaged with equal weights, numbers are at their means, and group effects
    are left out, or with `groups="average"` averaged over. `at` sets any predictor to one value or several.
    `contrast` gives the differences instead: each level less each later one, or each less the first. `name`
    picks another `<-` line, or an outcome for its expected value. For categories, the response scale
    gives their probabilities.
    """
    if scale not in ("response", "link"):
        raise ValueError(f"scale must be 'response' or 'link', not {scale!r}.")
    if groups not in ("none", "average"):
        raise ValueError(f"groups must be 'none' or 'average', not {groups!r}.")
    draws = draws_of(result, None, seed)
    model = model_of(draws, "means")
    if not (model.links and model.outcomes):
        raise ValueError("means needs a model with an outcome, and a `<-` line for its mean.")
    outcome, within = next(iter(model.outcomes)), as_list(by or [])
    name = name or (outcome if scale == "response" and model.categories(outcome) else model.links[0])
    categories = model.categories(name) if name in model.outcomes else ()
    if len(set(shown := [*within, factor])) < len(shown):
        raise ValueError("by must name other predictors than the factor, each once.")
    values, left_out = _grid(model, shown, at or {})
    cells = np.indices([len(each) for each in values.values()]).reshape(len(values), -1)
    data = {column: each[positions] for (column, each), positions in zip(values.items(), cells, strict=True)}
    settings = [[f"{column} = {value}" for value in values[column]] for column in within]
    settings = [[f"{name} = {label}" for label in categories]] * bool(categories) + settings
    heads = [", ".join(cell) for cell in itertools.product(*settings)]
    levels, rng = [str(level) for level in values[factor].tolist()], noise_stream(seed)

    def averaged(flat: np.ndarray) -> np.ndarray:
        regrouping = regrouping_for(left_out, groups)
        (found,) = model.link(
            flat, data, names=name, rng=rng, regrouping=regrouping, on_link_scale=scale == "link"
        ).values()
        if categories:
            return np.swapaxes(found, 1, -1).reshape(len(flat), -1)
        if found.shape not in ((len(flat),), (len(flat), cells.shape[1])):
            raise ValueError(f"{name} does not have one value for each row, so it has no means.")
        return np.broadcast_to(found.reshape(len(flat), -1), (len(flat), cells.shape[1]))

    blocks = draw_blocks(averaged, draws.flat)
    found = np.concatenate(
        [block.reshape(len(block), len(heads), len(levels), -1).mean(axis=3) for block in blocks]
    )
    if contrast:
        first, second = np.transpose(_pairs(len(levels), contrast))
        found = found[..., first] - found[..., second]
        levels = [f"{levels[a]} - {levels[b]}" for a, b in zip(first, second, strict=True)]
    found = found.reshape(len(found), -1)
    over = [column for column, each in values.items() if len(each) > 1 and column not in shown]
    of_groups = "without the effects of" if groups == "none" else "over the population of"
    clauses = {"averaged over": over, of_groups: left_out}
    said = "".join(f", {words} {listing(columns)}" for words, columns in clauses.items() if columns)
    notes = [f"The probabilities of {name}{said}." if categories else f"{name}, on the {scale} scale{said}."]
    if contrast:
        notes.append("probability is that of a difference above zero.")
    labels = [f"{level} | {head}" if head else level for head in heads for level in levels]
    return _table(labels, found, prob, factor, notes, (found > 0).mean(axis=0) if contrast else None)
