"""The checks that a fit can fail, causes before symptoms. They run after every fit, so they are cheap."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from cobnut.compiler.errors import AtWall
from cobnut.results.diagnostics import ladders, modes
from cobnut.results.diagnostics.convergence import MIN_DRAWS
from cobnut.results.diagnostics.diagnosis import Diagnosis, Finding
from cobnut.results.fit import Fit
from cobnut.support.text import abridged
from cobnut.target.spaces import Space

MAX_RHAT = 1.01
_FAR_APART = 1.5
MIN_ESS_PER_CHAIN = 100
MIN_BFMI = 0.3
MAX_SATURATED_SHARE = 0.01

Check = Callable[[Fit], Iterator[Finding]]


def rhat_limit(dim: int) -> float:
    """1.01, and a little more past 50 parameters, since the largest of many exceeds it by chance.

    The excess of a sound R-hat over 1 has an exponential tail, so the limit grows with log(dim).
    """
    return MAX_RHAT + 0.002 * math.log(max(dim / 50, 1))


def free_columns(fit: Fit) -> np.ndarray:
    """Which columns no constraint or formula ties to others, as far as the fit can tell."""
    if fit.target is None:
        names = fit.options.get("components", [v.name for v in fit.variables])
        return np.isin(fit.names, names) & ~np.isin(fit.names, list(fit.fixed))
    density = fit.target.density(Space.NATURAL)
    return np.isin(fit.names, np.array(density.names)[density.is_user_scale])


def _worst_first(fit: Fit, failed: np.ndarray, badness: np.ndarray) -> tuple[str, ...]:
    columns = np.flatnonzero(failed)
    return tuple(fit.names[column] for column in columns[np.argsort(-badness[columns], kind="stable")])


def _too_short(fit: Fit) -> Iterator[Finding]:
    if fit.n_samples < MIN_DRAWS:
        summary = f"With {fit.n_samples} draws per chain, convergence cannot be checked."
        yield Finding("too short", (), summary, "Raise n_samples.")


def _stuck(fit: Fit) -> Iterator[Finding]:
    unknown = np.isnan(fit.convergence.rhat)
    if fit.n_samples < MIN_DRAWS or not unknown.any():
        return
    broken = unknown & ~np.isfinite(fit.convergence.sd)
    if broken.any():
        names = _worst_first(fit, broken, broken * 1)
        advice = "A saved quantity may be undefined at some draws, or the posterior may be improper."
        yield Finding("not finite", names, f"Some draws of {abridged(names)} are huge or not finite.", advice)

    still = np.zeros((fit.n_chains, fit.dim), dtype=bool)
    still[:, unknown] = (fit.draws[:, :, unknown] == fit.draws[:1, :, unknown]).all(axis=0)
    # Other columns can be constant by construction, like the diagonal of a correlation matrix.
    is_fixed = np.isin(fit.names, [*fit.options.get("fixed_by_data", []), *fit.fixed])
    none_moves = still.all(axis=1, keepdims=True) & ~is_fixed.any()
    stuck = still & (free_columns(fit) | none_moves) & ~is_fixed
    advice = "Look for a spike or an edge of the density at its position, or start elsewhere."
    if "accept_rate" in fit.tuning:
        advice = "Use a proposal with smaller steps, or leave the tuning to the sampler."
    elif fit.options.get("n_warmup") == 0:
        advice = "Lower step_size, or allow a warm-up."
    if stuck.any():
        names, chains = (
            _worst_first(fit, stuck.any(axis=0), stuck.sum(axis=0)),
            np.flatnonzero(stuck.any(axis=1)),
        )
        summary = (
            f"{abridged(names)} never moved in chain{'s' * (len(chains) > 1)} {abridged(chains)}, "
            "so R-hat and ESS are NaN."
        )
        yield Finding("stuck", names, summary, advice)


def _divergences(fit: Fit) -> Iterator[Finding]:
    if "divergent" not in fit.stats or not fit.divergent.any():
        return
    count = int(fit.divergent.sum())
    summary = f"{count} of {fit.divergent.size} transitions were divergent, so the draws may be biased."
    places = _where_they_gather(fit, count)
    if places:
        summary += f" They gather where {' and '.join(f'{name} is {side}' for name, side in places.items())}."

    target_accept = fit.options.get("target_accept", 0.8)
    advice = f"Try target_accept={0.95 if target_accept < 0.9 else 0.99}. " if target_accept < 0.99 else ""
    scales = [name for name, side in places.items() if side == "small"]
    if 2 * sum(n for cause, n in fit.rejections.items() if not isinstance(cause, AtWall)) > count:
        advice = (
            "Most ran into points where the density has no value. Declare the parameters' ranges "
            "(lower=, upper=, cn.positive), or keep them from there with firmer priors."
        )
    elif scales:
        advice += (
            f"If {scales[0]} is the scale of other parameters, write those as {scales[0]} times a "
            "standard normal (non-centred)."
        )
    else:
        advice += "If they persist, reparametrise, or use firmer priors."
    yield Finding("divergences", tuple(places), summary, advice)


def _where_they_gather(fit: Fit, count: int) -> dict[str, str]:
    """Up to two parameters in whose tails the divergent draws lie, more than chance would have it."""
    below = fit.draws <= np.median(fit.draws[fit.divergent], axis=0)
    offset = np.where(np.isnan(fit.convergence.rhat), 0, below.mean(axis=(0, 1)) - 0.5)
    # The quantile of the median of `count` random draws has a standard error of 1 / (2 √(count + 2)).
    chance = math.sqrt(2 * math.log(20 * fit.dim)) / (2 * math.sqrt(count + 2))
    columns = [column for column in np.argsort(-abs(offset))[:2] if abs(offset[column]) > max(chance, 0.25)]
    return {fit.names[column]: "small" if offset[column] < 0 else "large" for column in columns}


def _tree_depth(fit: Fit) -> Iterator[Finding]:
    if "treedepth" not in fit.stats:
        return
    limit = fit.options.get("max_treedepth", math.inf)
    share = np.count_nonzero(fit.treedepth >= limit) / max(fit.treedepth.size, 1)
    if share > MAX_SATURATED_SHARE:
        ess = fit.convergence.ess_bulk
        names = _worst_first(fit, ~np.isnan(ess), -ess)[:3]
        summary = f"{share:.0%} of the trajectories reached max_treedepth={limit}"
        summary += f"; the slowest to mix: {abridged(names)}." if names else "."
        advice = (
            "Raise max_treedepth, or look for parameters that are very correlated or have no proper prior."
        )
        yield Finding("tree depth", names, summary, advice)


def _energy(fit: Fit) -> Iterator[Finding]:
    # The estimate is too noisy in a shorter chain.
    if "energy" not in fit.stats or "betas" in fit.tuning or fit.n_samples < 50:
        return
    energy = np.ascontiguousarray(fit.energy.T)
    centred = energy - energy.mean(axis=1, keepdims=True)
    steps = energy[:, 1:] - energy[:, :-1]
    with np.errstate(all="ignore"):
        bfmi = np.vecdot(steps, steps) / np.vecdot(centred, centred)
        if not (bfmi < MIN_BFMI).any():
            return
        strength = np.abs(np.einsum("cn,ncd->d", centred, fit.draws)) / fit.convergence.sd
        strength = np.where(np.isnan(fit.convergence.rhat), 0, strength)
    names = _worst_first(fit, strength > 0.8 * strength.max(), strength)[:3]
    summary = (
        f"E-BFMI is {np.nanmin(bfmi):.2f} (it should be above {MIN_BFMI}): the energy changes too slowly"
    )
    summary += f", most of all along {abridged(names)}." if names else "."
    advice = (
        "This is typical of a hierarchical scale or a heavy tail. Try a non-centred form, or a firmer prior."
    )
    yield Finding("energy", names, summary, advice)


def _rhat(fit: Fit) -> Iterator[Finding]:
    rhat, limit = fit.convergence.rhat, rhat_limit(fit.dim)
    if not (rhat > limit).any():
        return
    names, worst = _worst_first(fit, rhat > limit, rhat), np.nanargmax(rhat)
    summary = (
        f"R-hat is above {limit:.4g} for {abridged(names)} (up to {rhat[worst]:.3f}): the chains disagree."
    )
    advice = "Run longer, with a larger n_warmup and n_samples."
    if rhat[worst] > _FAR_APART:
        advice += f" If the chains only drift further apart, {names[0]} may need a proper prior."
    # Chains that each mix well but stay apart will not be brought together by a longer run.
    column = fit.unrolled[:, :, worst]
    if (
        np.ptp(column.mean(axis=0)) > 4 * column.std(axis=0).max()
        and (np.diff(column, axis=0).std(axis=0) > 0.3 * column.std(axis=0)).all()
    ):
        advice = (
            "The chains seem to sit in separate modes. Use cn.tempering, which moves between modes, "
            "or remove a symmetry with a constraint such as cn.ordered."
        )
    elif "mode_arrivals" in fit.tuning:
        advice += " If the jumps between modes are still not enough, use cn.tempering."
    yield Finding("rhat", names, summary, advice)


def _effective_sizes(fit: Fit) -> Iterator[Finding]:
    figures, wanted = fit.convergence, fit.options.get("min_ess")
    limit = wanted or MIN_ESS_PER_CHAIN * fit.n_chains
    for part, ess, affected in (("bulk", figures.ess_bulk, "means"), ("tail", figures.ess_tail, "intervals")):
        if (ess < limit).any():
            names = _worst_first(fit, ess < limit, -ess)
            summary = (
                f"The {part} ESS is below {limit:g} for {abridged(names)} (down to {np.nanmin(ess):.0f}), "
                f"so {affected} are imprecise."
            )
            advice = (
                f"Run longer: fit.extend(n) adds draws, and min_ess={limit:g} samples until there are enough."
            )
            if wanted:
                advice = (
                    f"min_ess was not reached by max_samples={fit.options['max_samples']}. Raise that cap."
                )
            yield Finding(f"{part} ess", names, summary, advice)


FAULTS: tuple[Check, ...] = (
    _too_short,
    _stuck,
    modes.trapped,
    modes.remote,
    modes.too_many,
    ladders.gaps,
    ladders.evidences,
    _divergences,
    _tree_depth,
    _energy,
    _rhat,
    _effective_sizes,
)


def diagnose(fit: Fit, only_if_faulty: bool = False) -> Diagnosis:
    """Run every check. With `only_if_faulty`, a sound fit is spared the search for explanations."""
    findings = [finding for check in FAULTS for finding in check(fit)]
    if findings or not only_if_faulty:
        from cobnut.results.diagnostics import notes

        findings += [finding for note in notes.NOTES for finding in note(fit)]
    return Diagnosis(findings)
