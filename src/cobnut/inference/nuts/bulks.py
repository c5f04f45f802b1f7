"""Modes that are weighed by the draws of a warm-up, since the normal at their peak misses most of their mass.

Importance sampling about a peak can fall short by any amount, but seldom overshoots. A warm-up gives the mass
as its mean log density plus an entropy. The draws' covariance bounds that from above, and the gradients' from
below. The metric lies halfway between them.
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
    modes, shortfall = list(peaks), 0.0
    if members := _unaccounted(own, near):
        typical = sorted(members, key=lambda k: own[k].log_mass)[len(members) // 2]
        taken = [peak for peak in peaks if any(peak in near[k] for k in members)]
        rows = members + [row for peak in taken for row in peak.rows + peak.twins]
        bulk = _centred(surveyor, outlooks[typical], rows, rng)
        bulk.log_mass = own[typical].log_mass
        shortfall = max(bulk.log_mass - max((peak.log_mass for peak in taken), default=-math.inf), 0)
        modes = [bulk, *(peak for peak in peaks if peak not in taken)]

    least = max(mode.log_mass for mode in modes) + math.log(LEAST_SHARE)
    doubtful = [
        peak
        for peak in modes
        if (members or not peak.is_near_normal)
        and min(peak.rows) >= len(outlooks)
        and max(peak.laplace, peak.log_mass + 2 * shortfall) > least
        and _is_level(surveyor, peak)
    ]
    return _after_trials(surveyor, modes, doubtful, outlooks, rng)


def _after_trials(
    surveyor: Surveyor,
    modes: list[Peak],
    doubtful: Sequence[Peak],
    outlooks: Sequence[Outlook],
    rng: np.random.Generator,
) -> list[Peak]:
    """Each doubtful peak joins a mode that a chain has visited, or makes way for its own bulk."""
    visited = [(mode, chain) for row, chain in enumerate(outlooks) for mode in modes if row in mode.rows]
    least, n_in_vain = max(mode.log_mass for mode in modes) + math.log(LEAST_SHARE), 0
    for peak in doubtful:
        if n_in_vain == _MOST_IN_VAIN or (trial := _warm_up_at(peak, outlooks[0], rng)) is None:
            break
        modes.remove(peak)
        if same := next((mode for mode, chain in visited if _overlap(surveyor, trial, chain)), None):
            same.rows += peak.rows
            n_in_vain += 1
            continue
        bulk = _centred(surveyor, trial, peak.rows, rng)
        # A stuck warm-up has any metric at all, and then points drawn from it have next to no density.
        bulk.log_mass = min(_bulk(trial, []).log_mass, bulk.log_mass + _chance(len(peak.point)))
        bulk.twins = peak.twins
        modes.append(bulk)
        visited.append((bulk, trial))
        n_in_vain += bulk.log_mass < least
    if len(visited) > len(outlooks):  # so that like is compared with like
        for mode in {mode for mode, _ in visited[: len(outlooks)]}:
            masses = [_bulk(chain, []).log_mass for other, chain in visited if other is mode]
            mode.log_mass = max(mode.log_mass, float(np.median(masses)))
    return modes


def _chance(dim: int) -> float:
    """How far a log density may lie from its mean: four of a normal's sds, and a little."""
    return 4 * math.sqrt(dim / 2) + 2


def _bulk(chain: Outlook, rows: list[int]) -> Peak:
    bulk = Peak(chain.position, chain.level + len(chain.position) / 2, chain.metric.cholesky(), rows)
    bulk.log_mass = bulk.laplace
    return bulk


def _centred(surveyor: Surveyor, chain: Outlook, rows: list[int], rng: np.random.Generator) -> Peak:
    """About the draws' mean, unless that lies off a bent ridge; and weighed by importance sampling."""
    bulk, mean = _bulk(chain, rows), _latest(chain).mean(axis=0)
    if surveyor.evaluate(mean)[0] > chain.level:
        bulk.point = mean
    surveyor.weigh([bulk], rng)
    return bulk


def _latest(chain: Outlook) -> np.ndarray:
    return np.asarray(chain.draws.latest(_LATEST)[1][0])


def _is_level(surveyor: Surveyor, peak: Peak) -> bool:
    """Unlike a point on the way up a funnel's neck, where a warm-up would only stick."""
    return bool(np.mean((surveyor.evaluate(peak.point)[1] @ peak.factor) ** 2) < 1)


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


def _warm_up_at(peak: Peak, like: Outlook, rng: np.random.Generator) -> Outlook | None:
    with suppress(Exception):  # the user's own checks may object to a place that they never chose
        chain = NutsChain(
            like.program,
            peak.point,
            np.random.SeedSequence(rng.integers(2**63)),
            warmup=AutoWarmup(_TRIAL_LENGTH, len(peak.point), like.program.cost, 0.8),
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
