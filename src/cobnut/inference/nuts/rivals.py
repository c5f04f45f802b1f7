"""Given the peaks that a search has found, where the chains should be."""

from collections.abc import Sequence

import numpy as np

from cobnut.inference.nuts.bulks import with_bulks
from cobnut.inference.nuts.chain import Outlook
from cobnut.inference.peaks.summits import LEAST_SHARE, Peak, Surveyor
from cobnut.inference.runner.chain import Findings
from cobnut.results.diagnostics.modes import REAL_SHARE

_MOST_UNSEEN = 0.05  # of the mass: that of the modes found just once estimates that of those not found
_FEWEST_TO_TELL = 3  # modes
_MOST_NAMED = 3


def judge(
    surveyor: Surveyor,
    peaks: list[Peak],
    outlooks: Sequence[Outlook],
    names: Sequence[str],
    rng: np.random.Generator,
) -> Findings:
    """The first climbs were from the chains' own positions."""
    chains = set(range(len(outlooks)))
    if len(peaks) == 1 and not peaks[0].twins and chains <= set(peaks[0].rows):
        return Findings()
    peaks = with_bulks(surveyor, peaks, outlooks, rng)
    ends = np.array([(peak.log_mass, peak.log_mass + peak.doubt) for peak in peaks])
    at_most, guesses = np.exp(ends - np.logaddexp.reduce(ends)).max(axis=1), ends.mean(axis=1)
    if not (ranked := [k for k in np.argsort(-guesses, kind="stable") if at_most[k] >= LEAST_SHARE]):
        return Findings()
    # Jumps between modes that are far from normal seldom succeed, and a chain would be caught in a light one.
    light = [k for k in ranked if at_most[k] < REAL_SHARE and peaks[ranked[0]].doubt]
    order = [k for k in ranked if k not in light]
    masses = np.maximum(np.exp(guesses[order] - guesses.max()), LEAST_SHARE)
    modes, shares = [peaks[k] for k in order], masses / masses.sum()
    is_lone = np.array([len(mode.rows + mode.twins) == 1 for mode in modes])
    are_incomplete = len(modes) >= _FEWEST_TO_TELL and (
        surveyor.has_left_some or shares[is_lone].sum() > _MOST_UNSEEN
    )
    strays = chains - {row for mode in modes for row in mode.rows}
    # A climb from within a wide mode may end on a far spike, which does not make its chain a stray.
    for peak in peaks:
        strays -= {
            k for k in strays & {*peak.rows} if _nearest(surveyor, outlooks[k], [peak, *modes]) != peak
        }
    report: dict[str, object] = {
        "has_twins": any(mode.twins for mode in modes),
        "was_left": bool(strays - {row for mode in modes for row in mode.twins}),
        "are_incomplete": bool(are_incomplete),
    }
    if light:
        report["left_out"] = _places(surveyor, [modes[0], peaks[light[0]]], names)
        report["left_out_share"] = float(at_most[light].sum())
    facts = {"modes": report | _places(surveyor, modes, names) | {"expected": shares.tolist()}}
    if len(modes) == 1 and not strays:
        return Findings(facts if report["has_twins"] or light else {})
    start = [
        (mode.point.tolist(), mode.factor.tolist(), share)
        for mode, share in zip(modes, shares.tolist(), strict=True)
    ]
    return Findings(facts, start)


def _nearest(surveyor: Surveyor, chain: Outlook, peaks: list[Peak]) -> Peak:
    widths = np.sqrt(chain.metric.inverse_mass_diagonal())
    return min(peaks, key=lambda peak: np.max(abs(surveyor.way(chain.position, peak.point)) / widths))


def _places(surveyor: Surveyor, modes: list[Peak], names: Sequence[str]) -> dict[str, object]:
    """The peaks on the user's scale, and the parameters that tell them apart best."""
    peaks = surveyor.to_user(np.array([mode.point for mode in modes]))
    gaps = np.nan_to_num(np.ptp(peaks, axis=0) / surveyor.on_user_scale(modes[0])[1])
    return {
        "peaks": [dict(zip(names, peak, strict=True)) for peak in peaks.tolist()],
        "differing": [names[k] for k in np.argsort(-gaps)[:_MOST_NAMED] if gaps[k] >= gaps.max() / 4],
    }
