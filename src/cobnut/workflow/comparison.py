"""Several results side by side."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from cobnut.results.estimate import Estimate, EstimationWarning
from cobnut.results.fit import Fit
from cobnut.results.tables.precis import Result, precis
from cobnut.results.tables.table import Table, formats_for_spread
from cobnut.support.text import Names, as_list, listing
from cobnut.target.model_protocol import GenerativeModel
from cobnut.workflow.blocks import model_of
from cobnut.workflow.scores import Observed, Score, ScoreWarning, observed_in, psis, standard_error, waic

Results = Result | Sequence[Result] | Mapping[str, Result]
T = TypeVar("T")
_SAME_LIKELIHOOD = 1e-3


def _ten_folds(result: Result, *, outcomes: Names, n: int | None) -> Score:
    from cobnut.workflow.folds import kfold

    if outcomes is not None or n is not None:
        raise ValueError("method='kfold' takes neither outcomes= nor n=.")
    return kfold(result)


def _akaike(scores: Sequence[Score]) -> np.ndarray:
    shares = np.exp(-np.array([score.score - scores[0].score for score in scores]) / 2)
    return np.asarray(shares / shares.sum())


def _stacking(scores: Sequence[Score]) -> np.ndarray:
    """The mixture with the best left-out log score (Yao and others, 2018)."""
    from scipy.optimize import minimize

    logs = np.column_stack([score.pointwise for score in scores]) / -2
    densities = np.exp(logs - logs.max(axis=1, keepdims=True))

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        # With the sum in the loss, the best weights add up to 1 by themselves.
        mixed = densities @ weights
        return weights.sum() - np.log(mixed).mean(), 1 - (1 / mixed) @ densities / len(mixed)

    count, tight = len(scores), {"ftol": 1e-15, "gtol": 1e-10}
    found = minimize(loss, np.full(count, 1 / count), jac=True, bounds=[(1e-12, None)] * count, options=tight)
    return np.asarray(found.x / found.x.sum())


_SCORES: dict[str, Callable[..., Score]] = {"waic": waic, "psis": psis, "kfold": _ten_folds}
_WEIGHTS = {"akaike": _akaike, "stacking": _stacking}


def compare(
    *results: Results | Score,
    method: str = "waic",
    weights: Literal["akaike", "stacking"] = "akaike",
    outcomes: Names = None,
    n: int | None = None,
    **named: Result | Score,
) -> Table:
    """Rank fits to the same observations by "waic", "psis", "kfold" or "evidence", best first.

    Name the fits with keywords or a dict: `compare(linear=a, quadratic=b)`. `diff` is the distance
    from the best score, `diff_se` its standard error, and `weight` the Akaike weight, or with
    `weights="stacking"` the fit's share in the mixture that predicts best. A score may stand for its fit.

    By "evidence", `log_bayes_factor` is each model's against the best, and `probability` is its posterior
    probability if all were equally likely beforehand. Errors are Monte Carlo errors.
    """
    if not isinstance(method, str) or method.lower() not in (*_SCORES, "evidence"):
        raise ValueError(f"method must be 'waic', 'psis', 'kfold' or 'evidence', not {method!r}.")
    if not isinstance(weights, str) or weights not in _WEIGHTS:
        raise ValueError("weights must be 'akaike' or 'stacking'. To give a fit that name, pass a dict.")
    fits = by_name(results, named)
    if len(fits) < 2:
        raise ValueError("compare needs at least two fits.")
    if method.lower() == "evidence":
        if outcomes is not None or n is not None or weights != "akaike":
            raise ValueError("method='evidence' takes none of outcomes=, n= and weights=.")
        return _by_evidence(fits)
    outcomes = None if outcomes is None else as_list(outcomes)
    with warnings.catch_warnings(action="ignore", category=ScoreWarning):  # it does not say which fit
        scores = {
            name: fit if isinstance(fit, Score) else _SCORES[method.lower()](fit, outcomes=outcomes, n=n)
            for name, fit in fits.items()
        }
    if unlike := [name for name, score in scores.items() if score.method != method.lower()]:
        raise ValueError(f"{unlike[0]} is a score by {scores[unlike[0]].method}, but method is {method!r}.")
    _check_same_observations({name: score.observed for name, score in scores.items()}, " (see outcomes=)")

    ranked = dict(sorted(scores.items(), key=lambda item: item[1].score))
    best, *others = ranked.values()
    differences = np.array([score.score - best.score for score in ranked.values()])
    columns: dict[str, ArrayLike] = {
        "score": [score.score for score in ranked.values()],
        "se": [score.se for score in ranked.values()],
        "diff": differences,
        "diff_se": [np.nan, *(standard_error(score.pointwise - best.pointwise) for score in others)],
        "penalty": [score.penalty for score in ranked.values()],
        "weight": _WEIGHTS[weights](list(ranked.values())),
    }
    notes = [f"The score is {method.upper()}; smaller is better."]
    notes += [f"{name}: {problem}" for name, score in ranked.items() for problem in score.problems]
    for problem in notes[1:]:
        warnings.warn(problem, ScoreWarning, stacklevel=2)
    formats = dict.fromkeys(columns, ".1f") | {"weight": ".2f"}
    return Table(list(ranked), columns, corner="model", notes=notes, formats=formats)


def _by_evidence(results: Mapping[str, Result | Score]) -> Table:
    from cobnut.workflow.evidence import evidence

    models = {name: model for name, fit in results.items() if (model := getattr(fit, "model", None))}
    if models:
        _check_same_observations({name: observed_in(m, m.outcomes) for name, m in models.items()}, "")
    found = {}
    for name, fit in results.items():
        if not isinstance(fit, Fit):
            raise TypeError(f"The evidence needs a sampler's draws, and {name} has none. Use cn.nuts.")
        try:
            with warnings.catch_warnings(action="ignore", category=ScoreWarning):  # it does not say which fit
                found[name] = evidence(fit)
        except ValueError as error:
            raise ValueError(f"Cannot compare {name} by its evidence. {error}") from None
    ranked = dict(sorted(found.items(), key=lambda item: -item[1].value))
    values, errors = np.array([each[:2] for each in ranked.values()]).T
    odds = np.exp(values - values[0])
    columns = {
        "log_evidence": values,
        "error": errors,
        "log_bayes_factor": values - values[0],
        "factor_error": np.append(np.nan, np.hypot(errors[1:], errors[0])),
        "bayes_factor": odds,
        "probability": odds / odds.sum(),
    }
    notes = [f"{name}: {problem}" for name, each in ranked.items() for problem in each.problems]
    for problem in notes:
        warnings.warn(problem, ScoreWarning, stacklevel=3)
    if functions := [n for n, fit in results.items() if n not in models]:
        notes.append(
            f"For {listing(functions)}, the evidence is the integral of the function as written. It must "
            "have the same data, and keep every constant. If it holds a uniform prior, that is -log(width)."
        )
    formats = dict.fromkeys(columns, ".2f") | {"bayes_factor": ".3g", "probability": ".3f"}
    return Table(list(ranked), columns, corner="model", notes=notes, formats=formats)


def anova(*results: Estimate | Sequence[Estimate] | Mapping[str, Estimate], **named: Estimate) -> Table:
    """Likelihood-ratio tests of nested fits from `mle`, each against the next smaller.

    Name the fits as for `compare`. `chi_squared` is twice the gain in log likelihood, and `df` the number of
    parameters added. That the models are nested is for you to know.
    """
    from scipy.special import chdtrc

    fits: dict[str, Estimate] = {}
    for name, fit in by_name(results, named).items():
        if not isinstance(fit, Estimate) or fit.method != "mle":
            raise TypeError(
                f"anova takes fits from cn.mle, and {name} is not one. For others, use cn.compare."
            )
        fits[name] = fit
    if len(fits) < 2:
        raise ValueError("anova needs at least two fits.")
    models = {name: model_of(fit, "anova") for name, fit in fits.items()}
    _check_same_observations({name: observed_in(model, model.outcomes) for name, model in models.items()}, "")
    if any(fit.reml for fit in fits.values()):
        _check_same_restriction(fits, models)

    fits = dict(sorted(fits.items(), key=lambda item: item[1].n_parameters))
    names, fields = list(fits), ("n_parameters", "log_likelihood", "aic", "bic")
    columns = {field: np.array([getattr(fit, field) for fit in fits.values()], float) for field in fields}
    gains, df = (np.diff(columns[field], prepend=np.nan) for field in ("log_likelihood", "n_parameters"))
    is_tested = (df > 0) & (gains > -_SAME_LIKELIHOOD)
    statistics = np.where(is_tested, 2 * np.maximum(gains, 0), np.nan)
    columns |= {"chi_squared": statistics, "df": df, "p": chdtrc(df, statistics)}

    notes = [f"{name}: {problem}" for name, fit in fits.items() for problem in fit.problems]
    for k in np.flatnonzero(~is_tested)[1:]:
        reason = "has as many parameters as" if df[k] == 0 else "has more parameters but fits worse than"
        notes.append(f"{names[k]} {reason} {names[k - 1]}, so they are not nested. Compare them by aic.")
    for doubt in notes:
        warnings.warn(doubt, EstimationWarning, stacklevel=2)
    if len({sum(model.variables[name].size for name in model.effects) for model in models.values()}) > 1:
        notes.append("A variance of zero is at the edge of its range, so p is too large in a test of one.")
    formats = dict.fromkeys(columns, ".2f") | {"n_parameters": ".0f", "df": ".0f", "p": ".3g"}
    return Table(names, columns, corner="model", notes=notes, formats=formats)


def _check_same_restriction(fits: Mapping[str, Estimate], models: Mapping[str, GenerativeModel]) -> None:
    """A restricted likelihood is that of the residuals from one design, and depends on its units too."""
    if plain := [name for name, fit in fits.items() if not fit.reml]:
        raise ValueError(f"Cannot compare REML fits with {listing(plain)}. Fit all of them with reml=False.")
    (first, ours), *others = ((name, model.fixed_design()) for name, model in models.items())
    basis, triangle = np.linalg.qr(ours[:, 1:])
    for name, theirs in others:
        if theirs.shape == ours.shape:
            columns = np.column_stack([theirs[:, 0] - ours[:, 0], theirs[:, 1:]])
            within = basis.T @ columns
            left_over = np.linalg.norm(columns - basis @ within, axis=0)
            volume = np.linalg.slogdet(within[:, 1:])[1] - np.linalg.slogdet(triangle)[1]
            if np.all(left_over <= 1e-8 * np.linalg.norm(columns, axis=0)) and abs(volume) < 1e-6:
                continue
        raise ValueError(
            f"Cannot compare {first} with {name}: REML fits with different fixed effects have likelihoods of "
            "different data. Fit both with reml=False."
        )


def _check_same_observations(observed: Mapping[str, Observed], advice: str) -> None:
    (first, reference), *others = sorted(observed.items(), key=lambda item: not item[1].is_known)
    for name, other in others:
        ours, theirs = list(reference.values()), list(other.values())
        if not (reference.is_known and other.is_known):
            if len(counts := dict.fromkeys(sum(map(len, each)) for each in (ours, theirs))) == 1:
                continue
            reason = f"they have {' and '.join(f'{count:,}' for count in counts)} terms"
        elif len(ours) != len(theirs):
            reason = f"{listing(reference)} against {listing(other)}{advice}"
        elif [len(values) for values in ours] != [len(values) for values in theirs]:
            reason = f"they have {sum(map(len, ours)):,} and {sum(map(len, theirs)):,} rows"
        elif row := _row_of_one_only(reference, other):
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


def by_name(results: Sequence[Any], named: Mapping[str, T]) -> dict[str, T]:
    """Results given one by one, in a list, in a dict or as keywords. Those with no name are numbered."""
    if len(results) == 1 and isinstance(results[0], dict):
        return {str(name): result for name, result in results[0].items()} | dict(named)
    if len(results) == 1 and isinstance(results[0], list | tuple):
        results = results[0]
    if not results and not named:
        raise ValueError("No results were given.")
    return {f"model {number}": result for number, result in enumerate(results, 1)} | dict(named)
