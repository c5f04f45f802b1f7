"""Given the peaks that a search has found, where the chains should be."""

import math
from collections.abc import Sequence

import numpy as np

from cobnut.inference.nuts.chain import Outlook
from cobnut.inference.peaks.summits import LEAST_SHARE, Peak, Surveyor
from cobnut.inference.runner.chain import Findings

_MOST_UNSEEN = 0.05  # of the mass: that of the modes found just once estimates that of those not found
_FEWEST_TO_TELL = 3  # modes
_COVERED = 3.0  # widths
_MOST_NAMED = 3


def judge(
    surveyor: Surveyor,
    peaks: list[Peak],
    outlooks: Sequence[Outlook],
    names: Sequence[str],
) -> Findings:
    """The first climbs were from the chains' own positions."""
    chains = set(range(len(outlooks)))
    if len(peaks) == 1 and not peaks[0].twins and chains <= set(peaks[0].rows):
        return Findings()
    peaks = _with_bulk(surveyor, peaks, outlooks)
    masses = np.exp([peak.log_mass - max(peak.log_mass for peak in peaks) for peak in peaks])
    order = [k for k in np.argsort(-masses, kind="stable") if masses[k] >= LEAST_SHARE * masses.sum()]
    if not order:
        return Findings()
    modes, shares = [peaks[k] for k in order], masses[order] / masses[order].sum()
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
    report = {
        "has_twins": any(mode.twins for mode in modes),
        "was_left": bool(strays - {row for mode in modes for row in mode.twins}),
        "are_incomplete": bool(are_incomplete),
    }
    facts = {"modes": report | _places(surveyor, modes, names) | {"expected": shares.tolist()}}
    if len(modes) == 1 and not strays:
        return Findings(facts if report["has_twins"] else {})
    start = [
        (mode.point.tolist(), mode.factor.tolist(), share)
        for mode, share in zip(modes, shares.tolist(), strict=True)
    ]
    return Findings(facts, start)


def _nearest(surveyor: Surveyor, chain: Outlook, peaks: list[Peak]) -> Peak:
    widths = np.sqrt(chain.metric.inverse_mass_diagonal())
    return min(peaks, key=lambda peak: np.max(abs(surveyor.way(chain.position, peak.point)) / widths))


def _with_bulk(surveyor: Surveyor, peaks: list[Peak], outlooks: Sequence[Outlook]) -> list[Peak]:
    """Above a funnel a climb ends in the neck, which says nothing of where the mass is.

    So chains that lie far lower than a normal around their peak would make one mode by themselves, as wide as
    their metric. It takes in the peaks that they climbed to, or that lie among them. So do chains whose peak
    was not measured: none leaves a place that has not been weighed.
    """
    dim = len(outlooks[0].position)
    drop = dim / 2 + 4 * math.sqrt(dim / 2) + 2
    tops = {row: peak.height for peak in peaks for row in peak.rows + peak.twins}
    levels = np.array([outlook.level for outlook in outlooks])
    low = [k for k, level in enumerate(levels) if not level > tops.get(k, math.inf) - drop]
    if not low:
        return peaks
    # The others that keep the same company, whose climbs only happened to stop lower down.
    low += [
        k
        for k, level in enumerate(levels)
        if k not in low and abs(level - levels[low].max()) < drop - dim / 2
    ]
    best = outlooks[max(low, key=lambda k: levels[k])]
    widths = np.sqrt(best.metric.inverse_mass_diagonal())
    bulk = Peak(best.position, best.level + dim / 2, np.diag(widths), low)
    bulk.log_mass, others = bulk.laplace, []
    for peak in peaks:
        ways = [surveyor.way(outlooks[k].position, peak.point) for k in low]
        if set(low) & {*peak.rows, *peak.twins} or any(np.all(abs(way) < _COVERED * widths) for way in ways):
            bulk.rows = bulk.rows + peak.rows + peak.twins
        else:
            others.append(peak)
    return [bulk, *others]


def _places(surveyor: Surveyor, modes: list[Peak], names: Sequence[str]) -> dict[str, object]:
    """The peaks on the user's scale, and the parameters that tell them apart best."""
    peaks = surveyor.to_user(np.array([mode.point for mode in modes]))
    gaps = np.nan_to_num(np.ptp(peaks, axis=0) / surveyor.on_user_scale(modes[0])[1])
    return {
        "peaks": [dict(zip(names, peak, strict=True)) for peak in peaks.tolist()],
        "differing": [names[k] for k in np.argsort(-gaps)[:_MOST_NAMED] if gaps[k] >= gaps.max() / 4],
    }
