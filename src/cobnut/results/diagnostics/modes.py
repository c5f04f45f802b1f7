"""What the search for other modes found, and whether the chains moved between them."""

from collections.abc import Iterator, Sequence

import numpy as np

from cobnut.results.diagnostics.diagnosis import Finding
from cobnut.results.fit import Fit

_TEMPERING = "Use cn.tempering, which reaches the modes through flatter copies of the posterior."
# A mode that is expected to hold this share must be entered this often, on average, by each chain.
REAL_SHARE, _FEWEST_ARRIVALS = 0.02, 2
_SD_ERROR = 0.05  # relative; a little above that of a normal at the least ESS that passes
_MOST_LISTED = 6


def _places(fit: Fit) -> tuple[str, ...]:
    return tuple(fit.options["modes"]["differing"])


def _near(fit: Fit, peak: dict[str, float], names: Sequence[str] = ()) -> str:
    return ", ".join(f"{name} = {peak[name]:.4g}" for name in names or _places(fit))


def trapped(fit: Fit) -> Iterator[Finding]:
    if "mode_arrivals" not in fit.tuning:
        return
    found, arrivals = fit.options["modes"], fit.tuning["mode_arrivals"].mean(axis=1)
    shares = np.maximum(found["expected"], fit.tuning["mode_visits"].mean(axis=1) / max(fit.n_samples, 1) / 2)
    if (cut_off := (shares > REAL_SHARE) & (arrivals < _FEWEST_ARRIVALS)).any():
        summary = (
            f"The posterior has {len(arrivals)} modes, and the chains can hardly move between them, so their "
            f"weights are unknown. One lies near {_near(fit, found['peaks'][int(np.argmax(cut_off))])}."
        )
        yield Finding("modes", _places(fit), summary, _TEMPERING)


def remote(fit: Fit) -> Iterator[Finding]:
    """A far mode of little mass can make most of a variance, which then rests on the few visits to it."""
    if "mode_arrivals" not in fit.tuning:
        return
    found, arrivals = fit.options["modes"], fit.tuning["mode_arrivals"].sum(axis=1)
    shares = np.array(found["expected"])
    for name in (name for name in _places(fit) if name in fit.names and name not in fit.periodic):
        values = fit.flat[:, fit.names.index(name)]
        parts = shares * (np.array([peak[name] for peak in found["peaks"]]) - np.median(values)) ** 2
        errors = parts / max(values.var(), parts.sum()) / 2 / np.sqrt(np.maximum(arrivals, 1))
        errors[shares > REAL_SHARE] = 0
        if errors[k := int(errors.argmax())] > _SD_ERROR:
            summary = (
                f"The sd of {name} is imprecise. Much of it comes from about {shares[k]:.1%} of the mass "
                f"near {_near(fit, found['peaks'][k])}, which chains reached only {arrivals[k]:.0f} times."
            )
            advice = "Take more draws with fit.extend(n). If such values are absurd, use a firmer prior."
            yield Finding("remote mode", (name,), summary, advice)
            return


def too_many(fit: Fit) -> Iterator[Finding]:
    if fit.options.get("modes", {}).get("are_incomplete"):
        summary = "The search for modes was still finding new ones when it ended, so the draws may miss some."
        yield Finding("more modes", _places(fit), summary, _TEMPERING)


def described(fit: Fit) -> Iterator[Finding]:
    found = fit.options.get("modes", {})
    if modes := fit.modes:
        listed = "; ".join(f"{weight:.1%} near {_near(fit, peak)}" for weight, peak in modes[:_MOST_LISTED])
        summary = f"The posterior has {len(modes)} modes: {listed}{'; ...' * (len(modes) > _MOST_LISTED)}."
        advice = "A mean can lie between modes, where the posterior has no mass. fit.modes has each peak."
        yield Finding("several modes", _places(fit), summary, advice, serious=False)
    elif found.get("was_left"):
        summary = "The start led to a minor mode, so the chains began again at a far heavier one."
        yield Finding("minor mode", (), summary, "Nothing needs to be done.", serious=False)
    if light := found.get("left_out"):
        where, share = _near(fit, light["peaks"][1], light["differing"]), found["left_out_share"]
        summary = f"The draws leave out a light mode near {where}, with very roughly {share:.1%} of the mass."
        advice = "If such values are absurd, use a firmer prior. If they matter, use cn.tempering."
        yield Finding("light mode", tuple(light["differing"]), summary, advice, serious=False)
    if found.get("has_twins"):
        summary = "Swapping labels gives other modes that are just the same. The draws keep to one labelling."
        advice = "To choose the labelling yourself, put one of the parameters in order, as with cn.ordered."
        yield Finding("swapped labels", (), summary, advice, serious=False)
