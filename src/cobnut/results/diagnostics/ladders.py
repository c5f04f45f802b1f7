"""Whether the ladders of parallel tempering have joined the posterior to their reference."""

from collections.abc import Iterator

import numpy as np

from cobnut.results.diagnostics.diagnosis import Finding
from cobnut.results.fit import Fit

_FEWEST_TRIPS = 5  # of a ladder, on average
_GAP = 0.05  # a rate of swaps
_APART, _NEGLIGIBLE = 4.0, 0.1  # errors; and a difference of log evidences
_LOST_MASS = 1.5  # a peak's own estimate is rough


def gaps(fit: Fit) -> Iterator[Finding]:
    if "round_trips" not in fit.tuning or not fit.n_samples:
        return
    trips, rates, betas = (fit.tuning[name] for name in ("round_trips", "swap_rate", "betas"))
    pair, chain = np.unravel_index(np.nanargmin(rates), rates.shape)
    if rates[pair, chain] < _GAP:
        summary = (
            f"The ladder has a gap that it could not close: only {rates[pair, chain]:.1%} of swaps are "
            f"accepted between the powers {betas[pair, chain]:.3g} and {betas[pair + 1, chain]:.3g} of the "
            "likelihood."
        )
        yield Finding("ladder", (), summary, "Raise n_temperatures and n_warmup, or use firmer priors.")
    elif trips.mean() < _FEWEST_TRIPS or trips.min() == 0:
        summary = (
            f"The ladders made only {', '.join(map(str, trips[:8]))} round trips between the reference "
            "and the posterior, so the modes' weights and the evidence are unreliable."
        )
        advice = (
            "Run longer. If the trips stay few, the posterior changes abruptly at one temperature, as where "
            "a narrow peak sits in a wide prior: narrow the priors."
        )
        yield Finding("ladder", (), summary, advice)


def evidences(fit: Fit) -> Iterator[Finding]:
    if fit.log_evidence is None or not fit.n_samples:
        return
    values, errors = fit.tuning["ladder_log_ratio"], fit.tuning["ladder_error"]
    if not np.isfinite(values).all() or np.std(values) > _APART * np.sqrt(np.mean(errors**2)) + _NEGLIGIBLE:
        summary = (
            f"The ladders disagree about the log evidence, from {values.min():.2f} to {values.max():.2f}."
        )
        yield Finding("evidence", (), summary, "Some have not met every mode. Raise n_warmup and n_samples.")
    elif (
        lost := fit.options.get("log_mass_of_peaks", -np.inf) - values.mean()
    ) > _LOST_MASS + 3 * errors.mean():
        summary = (
            "The ladder has a gap that it could not close: a narrow peak that the draws do not reach holds "
            f"about e^{lost:.0f} times their mass."
        )
        yield Finding("ladder", (), summary, "Narrow the priors around the peak that cn.nuts finds.")
