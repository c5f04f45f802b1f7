"""Several results side by side."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cobnut.results.tables.precis import Result, precis
from cobnut.results.tables.table import Table, formats_for_spread
from cobnut.support.text import Names, as_list, listing
from cobnut.workflow.scores import Observed, Score, ScoreWarning, psis, standard_error, waic

Results = Result | Sequence[Result] | Mapping[str, Result]
_SCORES = {"waic": waic, "psis": psis}


def compare(
    *results: Results,
    method: str = "waic",
    outcomes: Names = None,
    n: int | None = None,
    **named: Result,
) -> Table:
    """Rank fits to the same observations by "waic" or "psis", best first.

    Name the fits with keywords or a dict: `compare(linear=a, quadratic=b)`. `diff` is the distance
    from the best score, `diff_se` its standard error, and `weight` the Akaike weight.
    """
    if not isinstance(method, str) or method.lower() not in _SCORES:
        raise ValueError(f"method must be 'waic' or 'psis', not {method!r}.")
    fits = by_name(results, named)
    if len(fits) < 2:
        raise ValueError("compare needs at least two fits.")
    outcomes = None if outcomes is None else as_list(outcomes)
    with warnings.catch_warnings(action="ignore", category=ScoreWarning):  # it does not say which fit
        scores = {name: _SCORES[method.lower()](fit, outcomes=outcomes, n=n) for name, fit in fits.items()}
    _check_same_observations(scores)

    ranked = dict(sorted(scores.items(), key=lambda item: item[1].score))
    best, *others = ranked.values()
    differences = np.array([score.score - best.score for score in ranked.values()])
    columns = {
        "score": [score.score for score in ranked.values()],
        "se": [score.se for score in ranked.values()],
        "diff": differences,
        "diff_se": [np.nan, *(standard_error(score.pointwise - best.pointwise) for score in others)],
        "penalty": [score.penalty for score in ranked.values()],
        "weight": np.exp(-differences / 2) / np.exp(-differences / 2).sum(),
    }
    notes = [f"The score is {method.upper()}; smaller is better."]
    notes += [f"{name}: {problem}" for name, score in ranked.items() for problem in score.problems]
    for problem in notes[1:]:
        warnings.warn(problem, ScoreWarning, stacklevel=2)
    formats = dict.fromkeys(columns, ".1f") | {"weight": ".2f"}
    return Table(list(ranked), columns, corner="model", notes=notes, formats=formats)


def _check_same_observations(scores: Mapping[str, Score]) -> None:
    (first, reference), *others = scores.items()
    for name, score in others:
        ours, theirs = list(reference.observed.values()), list(score.observed.values())
        if len(ours) != len(theirs):
            reason = f"{listing(reference.observed)} against {listing(score.observed)} (see outcomes=)"
        elif [len(values) for values in ours] != [len(values) for values in theirs]:
            reason = f"they have {len(reference.pointwise):,} and {len(score.pointwise):,} rows"
        elif row := _row_of_one_only(reference.observed, score.observed):
            reason = f"only one of them scores row {row}"
        elif not all(map(_same_values, ours, theirs)):
            reason = "the outcome's values differ, or are in another order"
        else:
            continue
        raise ValueError(f"Cannot compare {first} with {name}, as they fit different observations: {reason}.")


def _row_of_one_only(ours: Observed, theirs: Observed) -> int | None:
    """A fit to every row of its data may have had the other's gaps taken out, so its numbers say nothing."""
    if ours.is_every_row or theirs.is_every_row:
        return None
    differing = map(np.setxor1d, ours.rows.values(), theirs.rows.values())
    return next((int(rows[0]) for rows in differing if len(rows)), None)


def _same_values(ours: np.ndarray, theirs: np.ndarray) -> bool:
    if ours.shape != theirs.shape or "f" not in ours.dtype.kind + theirs.dtype.kind:
        return np.array_equal(ours, theirs)
    return bool(np.allclose(ours, theirs, rtol=1e-12, atol=0, equal_nan=True))


def coeftab(*results: Results, se: bool = False, depth: int | None = None, **named: Result) -> Table:
    """The estimates of several results, one column each. `se=True` adds their standard deviations."""
    tables = {name: precis(result, depth=depth) for name, result in by_name(results, named).items()}
    labels = list(dict.fromkeys(label for table in tables.values() for label in table.labels))

    def aligned(table: Table, column: str) -> np.ndarray:
        values = dict(zip(table.labels, table[column], strict=True))
        return np.array([values.get(label, np.nan) for label in labels])

    columns, formats = dict[str, np.ndarray](), dict[str, list[str]]()
    for name, table in tables.items():
        mean, sd = aligned(table, "mean"), aligned(table, "sd")
        shown = {name: mean, f"{name} sd": sd} if se else {name: mean}
        columns |= shown
        formats |= dict.fromkeys(shown, formats_for_spread(mean, sd))
    return Table(labels, columns, formats=formats)


def by_name(results: Sequence[Any], named: Mapping[str, Result]) -> dict[str, Result]:
    """Results given one by one, in a list, in a dict or as keywords. Those with no name are numbered."""
    if len(results) == 1 and isinstance(results[0], dict):
        return {str(name): result for name, result in results[0].items()} | dict(named)
    if len(results) == 1 and isinstance(results[0], list | tuple):
        results = results[0]
    if not results and not named:
        raise ValueError("No results were given.")
    return {f"model {number}": result for number, result in enumerate(results, 1)} | dict(named)
