"""Findings that explain a slow fit or qualify a sound one. None of them makes a fit fail."""

from collections.abc import Iterator

import numpy as np

from cobnut.compiler.errors import AtWall
from cobnut.results.diagnostics import modes
from cobnut.results.diagnostics.checks import Check, free_columns
from cobnut.results.diagnostics.diagnosis import Finding
from cobnut.results.diagnostics.pareto import pareto_k
from cobnut.results.fit import Fit
from cobnut.support.text import abridged

LOW_ACCEPTANCE, HIGH_ACCEPTANCE = 0.15, 0.7
# The Monte Carlo error of a mean or a standard deviation, as a share of that standard deviation.
MAX_RELATIVE_ERROR = 0.1
# A direction with this share of the variance that uncorrelated parameters would have is a ridge.
_RIDGE_VARIANCE = 0.001
_MOST_COLUMNS = 300

# By kind of proposal: what to do when it is seldom accepted, and when it is nearly always accepted.
_WALK_ADVICE = ("Make its steps smaller.", "Make its steps larger.")
_PROPOSAL_ADVICE = {
    "independent": ("Move the proposal's distribution closer to the posterior, or use a walk.", None),
    "tuned": ("A longer warm-up would tune it better.", "A longer warm-up would tune it better."),
    "integer": (
        "Make its width smaller; a width of 1 is seldom accepted if one value dominates.",
        _WALK_ADVICE[1],
    ),
    "custom": ("Make it propose values closer to the current one.", None),
}


def _acceptance(fit: Fit) -> Iterator[Finding]:
    if "accept_rate" not in fit.tuning or "proposals" not in fit.options:
        return
    groups: dict[str, dict[str, float]] = {}
    rates, fixed = fit.accept_rate.mean(axis=1), set(fit.options.get("fixed_by_data", ()))
    for name, proposal, rate in zip(fit.options["components"], fit.options["proposals"], rates, strict=True):
        if name not in fixed and (rate < LOW_ACCEPTANCE or rate > HIGH_ACCEPTANCE):
            advice = _PROPOSAL_ADVICE.get(proposal.partition("(")[0], _WALK_ADVICE)[
                int(rate > HIGH_ACCEPTANCE)
            ]
            if advice:
                groups.setdefault(advice, {})[name] = rate
    for advice, group in groups.items():
        listed = abridged(f"{100 * rate:.3g}% for {name}" for name, rate in group.items())
        summary = f"The share of proposals accepted is {listed}; a walk mixes best near 44%."
        yield Finding("acceptance", tuple(group), summary, advice, serious=False)


def _fixed(fit: Fit) -> Iterator[Finding]:
    if names := tuple(fit.options.get("fixed_by_data", ())):
        summary = f"The data leave one possible value for {abridged(names)}, so R-hat and ESS are NaN."
        yield Finding("fixed", (), summary, "Nothing needs to be done.", serious=False)


def _wall(count: int, n_draws: int, where: str) -> Finding:
    summary = f"{count} trajectories for {n_draws} draws ended at a wall, where the density is -inf{where}."
    advice = (
        "They are not divergences and do not bias the draws, but they slow the chains. Build the limit into "
        "the parameters: cn.simplex for a + b < 1, cn.ordered for a < b, or a share of the room that is left."
    )
    return Finding("wall", (), summary, advice, serious=False)


def _rejections(fit: Fit) -> Iterator[Finding]:
    for cause, count in sorted(fit.rejections.items(), key=lambda item: -item[1]):
        if isinstance(cause, AtWall) and fit.method == "nuts":
            yield _wall(count, fit.n_samples * fit.n_chains, cause.where)
            continue
        summary = f"{count} point{'s were' if count > 1 else ' was'} rejected after warm-up: {cause}."
        advice = (
            "That is harmless if the posterior is truly zero there. If not, the draws leave that region out."
        )
        yield Finding("rejections", (), summary, advice, serious=False)


def _monte_carlo_error(fit: Fit) -> Iterator[Finding]:
    figures = fit.convergence
    with np.errstate(all="ignore"):
        errors = np.fmax(figures.mcse_mean, figures.mcse_sd) / figures.sd
    columns = [column for column in np.argsort(-errors) if errors[column] > MAX_RELATIVE_ERROR]
    if not columns:
        return
    names = tuple(fit.names[column] for column in columns)
    summary = (
        f"The Monte Carlo error of the mean or sd of {abridged(names)} is over "
        f"{MAX_RELATIVE_ERROR:.0%} of the sd (up to {errors[columns[0]]:.0%})."
    )
    worst = fit.draws[:, :, columns[0]]
    with np.errstate(divide="ignore"):
        shape = pareto_k(np.log(np.abs(worst - np.median(worst))))
    advice = "Four times the draws would halve it."
    if shape > 0.35:
        advice = f"{names[0]} has a heavy tail (Pareto k {shape:.2f}), so report its median and an interval."
    yield Finding("monte carlo error", names, summary, advice, serious=False)


def _ridge(fit: Fit) -> Iterator[Finding]:
    """Parameters that the data pin down only in combination."""
    columns = np.flatnonzero(free_columns(fit) & ~np.isnan(fit.convergence.rhat))
    slowest = np.argsort(fit.convergence.ess_bulk[columns])[: min(_MOST_COLUMNS, len(fit.flat) // 5)]
    columns = np.sort(columns[slowest])
    if len(columns) < 2 or len(fit.flat) < 100:
        return
    sd = fit.convergence.sd[columns]
    correlation = np.corrcoef(fit.flat[:, columns], rowvar=False)
    # A pair is the plainest explanation, so a ridge through more parameters is sought only if there is none.
    pair = np.unravel_index(np.abs(np.triu(correlation, 1)).argmax(), correlation.shape)
    involved = np.array(pair) if abs(correlation[pair]) > 1 - _RIDGE_VARIANCE else np.arange(len(columns))
    variances, directions = np.linalg.eigh(correlation[np.ix_(involved, involved)])
    if variances[0] > _RIDGE_VARIANCE:
        return
    large = np.abs(directions[:, 0]) > 0.1 * np.abs(directions[:, 0]).max()
    involved = involved[large]
    names = tuple(fit.names[column] for column in columns[involved])
    weights = directions[large, 0] / sd[involved]
    listed = " and ".join(names) if len(names) == 2 else abridged(names)
    summary = f"{listed} are identified only as {_combination(names, weights / weights[0])}."
    advice = "Each alone is far less certain. Drop one, centre the predictors, or give them firmer priors."
    yield Finding("ridge", names, summary, advice, serious=False)


def _combination(names: tuple[str, ...], weights: np.ndarray) -> str:
    unit = np.abs(np.abs(weights) - 1) < 0.05
    terms = [
        f"{'-' if weight < 0 else '+'} {'' if is_unit else f'{abs(weight):.3g} '}{name}"
        for name, weight, is_unit in zip(names, weights, unit, strict=True)
    ]
    kind = "a combination" if not unit.all() else "a sum" if (weights > 0).all() else "a difference"
    return f"{kind}, {' '.join(terms[:8])[2:]}{' ...' if len(terms) > 8 else ''}"


NOTES: tuple[Check, ...] = (modes.described, _acceptance, _fixed, _ridge, _monte_carlo_error, _rejections)
