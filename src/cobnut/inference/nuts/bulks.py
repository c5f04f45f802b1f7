"""Modes that are weighed by the draws of a warm-up, since the normal at their peak misses most of their mass.

Importance sampling can fall short by any amount, but seldom overshoots. A warm-up gives the mass as its mean
log density plus an entropy. Taking that from the metric tends to overshoot, as a normal has the most entropy
for its covariance. So the two bracket the mass, and a mode is given up only if it is light at both ends.
"""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from cobnut.inference.nuts.adaptation.auto import AutoWarmup
from cobnut.inference.nuts.chain import NutsChain, Outlook
from cobnut.inference.peaks.summits import LEAST_SHARE, Peak, Surveyor

_COVERED = 3.0  # widths
_MOST_IN_VAIN = 2  # trials that find no new mode with real mass
_TRIAL_LENGTH, _TRIAL_DEPTH, _TRIAL_BLOCK = 300, 6, 10
_SLIGHT = 0.5  # in log mass
# The same, for each coordinate: the most that a peak may hide, and the doubt past which a warm-up has stuck.
_UNSEEN, _STUCK = 2.0, 10.0
_LATEST = 100  # draws


def with_bulks(
    surveyor: Surveyor, peaks: list[Peak], outlooks: Sequence[Outlook], rng: np.random.Generator
) -> list[Peak]:
    """The chains that their peaks do not account for make one mode, as wide as their metric.

    It takes in the peaks that they climbed to, or that lie among them. Other peaks that may have been
    underweighed get a warm-up too.
    """
    own = [_bulk(outlook, [row]) for row, outlook in enumerate(outlooks)]
    near = [[peak for peak in peaks if _is_among(surveyor, peak, bulk)] for bulk in own]
    modes = list(peaks)
    if members := _unaccounted(own, near):
        typical = sorted(members, key=lambda k: own[k].log_mass)[len(members) // 2]
        taken = [peak for peak in peaks if any(peak in near[k] for k in members)]
        rows = members + [row for peak in taken for row in peak.rows + peak.twins]
        modes = [_weighed(surveyor, outlooks[typical], rows, rng), *(p for p in peaks if p not in taken)]

    visited = [(mode, chain) for row, chain in enumerate(outlooks) for mode in modes if row in mode.rows]
    least, n_in_vain = max(mode.log_mass for mode in modes) + math.log(LEAST_SHARE), 0
    for peak in [mode for mode in modes if min(mode.rows) >= len(outlooks)]:
        if n_in_vain == _MOST_IN_VAIN or not _is_worth_a_trial(surveyor, peak, least, own[0].height):
            continue
        n_in_vain += 1
        trial = _warm_up_at(peak.point, outlooks[0], rng)
        if trial and not any(_overlap(surveyor, trial, chain) for _, chain in visited):
            trial = _warm_up_at(trial.position, trial, rng)  # the first may still have been on its way
        if trial is None:
            continue
        if same := next((mode for mode, chain in visited if _overlap(surveyor, trial, chain)), None):
            # Beside a normal peak it is a shelf, which chains leave sooner than they find it.
            if same.doubt:
                modes.remove(peak)
                same.rows += peak.rows
        elif (bulk := _weighed(surveyor, trial, peak.rows, rng)).doubt < _STUCK * len(peak.point):
            modes[modes.index(peak)], bulk.twins = bulk, peak.twins
            visited.append((bulk, trial))
            n_in_vain -= bulk.log_mass + bulk.doubt > least
    return modes


def _is_worth_a_trial(surveyor: Surveyor, peak: Peak, least: float, usual_height: float) -> bool:
    dim, excess = len(peak.point), peak.log_mass - peak.laplace
    if peak.is_near_normal and abs(excess) < _SLIGHT:
        return False
    # The curvature at a cusp, or within heavy tails, is no guide to the width.
    if peak.laplace + _UNSEEN * dim < least and peak.height < usual_height:
        return False
    # On the way up a funnel's neck, a warm-up would only stick.
    slopes = surveyor.evaluate(peak.point)[1] @ peak.factor
    return bool(peak.height < usual_height + _chance(dim) or slopes @ slopes < 1)


def _chance(dim: int) -> float:
    """How far a log density may lie from its mean: four of a normal's sds, and a little."""
    return 4 * math.sqrt(dim / 2) + 2


def _bulk(chain: Outlook, rows: list[int]) -> Peak:
    bulk = Peak(chain.position, chain.level + len(chain.position) / 2, chain.metric.cholesky(), rows)
    bulk.log_mass = bulk.laplace
    return bulk


def _weighed(surveyor: Surveyor, chain: Outlook, rows: list[int], rng: np.random.Generator) -> Peak:
    """About the draws' mean, unless that lies off a bent ridge."""
    bulk, mean = _bulk(chain, rows), _latest(chain).mean(axis=0)
    if surveyor.evaluate(mean)[0] > chain.level:
        bulk.point = mean
    surveyor.weigh([bulk], rng)
    bulk.doubt = max(bulk.laplace - bulk.log_mass, _SLIGHT)
    return bulk


def _latest(chain: Outlook) -> np.ndarray:
    return np.asarray(chain.draws.latest(_LATEST)[1][0])


def _is_among(surveyor: Surveyor, peak: Peak, bulk: Peak) -> bool:
    widths = np.linalg.norm(bulk.factor, axis=1)
    is_covered = np.all(abs(surveyor.way(bulk.point, peak.point)) < _COVERED * widths)
    return bool(is_covered or bulk.rows[0] in peak.rows + peak.twins)


def _unaccounted(own: Sequence[Peak], near: Sequence[Sequence[Peak]]) -> list[int]:
    """The chains whose peak is far above them, as a funnel's neck is, or too light, or was not measured."""
    chance, low = _chance(len(own[0].point)), []
    for row, (bulk, peaks) in enumerate(zip(own, near, strict=True)):
        top = next((peak.height for peak in peaks if row in peak.rows + peak.twins), math.inf)
        if top > bulk.height + chance or bulk.log_mass > max(p.log_mass for p in peaks) + 2 + chance / 8:
            low.append(row)
    if not low:
        return []
    # The others that keep the same company, whose climbs only happened to stop lower down.
    best = max(own[k].height for k in low)
    return [k for k, bulk in enumerate(own) if k in low or abs(bulk.height - best) < chance]


def _warm_up_at(start: np.ndarray, like: Outlook, rng: np.random.Generator) -> Outlook | None:
    warmup = AutoWarmup(_TRIAL_LENGTH, len(start), like.program.cost, 0.8)
    warmup.stages = [stage._replace(temperature=1.0) for stage in warmup.stages]  # it is meant to stay
    with suppress(Exception):  # the user's own checks may object to a place that they never chose
        chain = NutsChain(
            like.program,
            start,
            np.random.SeedSequence(rng.integers(2**63)),
            warmup=warmup,
            max_treedepth=_TRIAL_DEPTH,
            target_accept=0.8,
            initial_step=1.0,
        )
        while chain.warming_up:
            chain.advance(_TRIAL_BLOCK)
        return chain.outlook(0)
    return None


def _overlap(surveyor: Surveyor, one: Outlook, other: Outlook) -> bool:
    ours, theirs = _latest(one), _latest(other)
    gaps = surveyor.way(ours.mean(axis=0), theirs.mean(axis=0))
    return bool(np.all(abs(gaps) < _COVERED * (ours.std(axis=0) + theirs.std(axis=0)) / 2))
