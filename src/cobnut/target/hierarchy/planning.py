"""From the quadratic that a density is near at a point, to the plan of a map."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cobnut.compiler.ir.primitives import Primitive
from cobnut.compiler.structure.expansion import Quadratic
from cobnut.compiler.structure.replay import Replay, replay_of
from cobnut.compiler.structure.tape import VALUE
from cobnut.target.hierarchy import mapping
from cobnut.target.hierarchy.bounds import Straightened
from cobnut.target.hierarchy.cholesky import OVERRUN
from cobnut.target.hierarchy.ordering import Elimination, eliminate
from cobnut.target.hierarchy.program import HierarchyMap
from cobnut.target.hierarchy.sliding import Slide

_RIDGES = (0.0, 1e-9, 1e-6, 1e-3, 1.0, 1e3)  # as shares of the diagonal
_STEP = 1e-6
_LONGEST_GAP, _SHORTEST_RUN = 4, 12  # between places; and in terms
_MOST_SLIDING, _MOST_SLOPES = 64, 10_000_000  # hyperparameters; and those times entries


class Bounds(NamedTuple):
    """Which coordinates to straighten: logs, which have a count of 1, and logits, which have 2."""

    counts: np.ndarray
    are_squeezed: bool = False


class Planner:
    """Makes maps with one set of hyperparameters. It keeps its last ordering for the next."""

    def __init__(self, sites: Sequence[Primitive], is_hyper: np.ndarray) -> None:
        self._sites, self.hyper, self._effects = sites, np.flatnonzero(is_hyper), np.flatnonzero(~is_hyper)
        self._numbers = np.cumsum(~is_hyper) - 1  # of each effect among the effects
        self._last: tuple[np.ndarray, Elimination | None] | None = None

    def elimination(self, quadratic: Quadratic) -> Elimination | None:
        n, below = len(self._effects), (quadratic.columns >= 0) & (quadratic.rows != quadratic.columns)
        keys = np.sort(self._numbers[quadratic.rows[below]] * n + self._numbers[quadratic.columns[below]])
        keys = keys[np.diff(keys, prepend=-1) > 0]  # np.unique would import numpy.ma
        if self._last is None or not np.array_equal(keys, self._last[0]):
            self._last = keys, eliminate(n, *np.divmod(keys, n))
        return self._last[1]

    def plan(self, quadratic: Quadratic, bounds: Bounds) -> HierarchyMap | None:
        """None if the factor is too large, or the quadratic is not finite."""
        tape, rows, columns, atoms, coefficients, wide = quadratic
        if (elimination := self.elimination(quadratic)) is None:
            return None
        order, pattern = elimination
        effects, n_entries, in_matrix = self._effects[order], len(pattern.rows), columns >= 0
        places = n_entries + np.argsort(order)[self._numbers[rows]]
        places[in_matrix] = elimination.places(*self._numbers[[rows[in_matrix], columns[in_matrix]]])

        def summed(weights: np.ndarray) -> np.ndarray:
            return np.bincount(places, weights, n_entries + len(effects)).astype(float)

        recorded, wide = summed(coefficients * tape.numbers[atoms, VALUE]), wide[:, effects]
        constants, diagonal = summed(coefficients * (atoms == 0)), pattern.starts[:-1]
        centre, straightened = tape.numbers[1 + effects, VALUE], np.flatnonzero(bounds.counts[effects])
        logits = np.where(bounds.counts[effects] == 2, centre, -np.inf)[straightened]
        nearness = np.exp(-np.logaddexp(0.0, np.column_stack([logits, -logits])))
        for entries in (recorded, constants):  # straightening cancels the transform's Jacobian
            entries[diagonal[straightened]] -= 2 * nearness[:, 0] * nearness[:, 1]
            entries[n_entries + straightened] -= nearness[:, 0] - nearness[:, 1]
        if not (np.isfinite(recorded).all() and np.isfinite(wide).all()):
            return None
        # An effect with no curvature gets a unit scale, and H a little of each wide term, which it may need.
        least = np.where(recorded[diagonal] > 0, 0.0, 1.0 - recorded[diagonal])
        least += (wide**2).sum(axis=0) / len(effects) ** 2
        for ridge in _RIDGES:
            factor, added = (
                np.append(recorded[:n_entries], np.zeros(OVERRUN)),
                least + ridge * np.abs(recorded[diagonal]),
            )
            factor[diagonal] += added
            if not mapping.factorise(pattern, factor):
                break
        else:
            return None

        constants[diagonal] += added
        terms = _grouped(*(part[atoms != 0] for part in (atoms, places, coefficients)))
        replay, primitives, atom_places = replay_of(tape, self._sites, self.hyper, terms.atoms)
        plan = mapping.Plan(
            self.hyper,
            effects,
            centre,
            pattern,
            np.ascontiguousarray(wide),
            replay,
            constants,
            terms.n_runs,
            atom_places,
            terms.starts,
            terms.places,
            terms.coefficients,
            Straightened(straightened, nearness, int(bounds.are_squeezed and not len(wide))),
            Slide.unused(),
        )
        return HierarchyMap(plan, primitives, tape.numbers[1 : 1 + tape.dim, VALUE].copy())


class _Terms(NamedTuple):
    """As in a `Plan`."""

    n_runs: int
    atoms: np.ndarray
    starts: np.ndarray
    places: np.ndarray
    coefficients: np.ndarray


def _grouped(atoms: np.ndarray, places: np.ndarray, coefficients: np.ndarray) -> _Terms:
    """Where many places of one atom lie close together, the gaps are filled with zeros to make a run."""
    order = np.lexsort((places, atoms))
    atoms, places, coefficients = atoms[order], places[order], coefficients[order]
    is_first = (np.diff(atoms, prepend=-1) != 0) | (np.diff(places, prepend=0) > _LONGEST_GAP)
    bounds = np.append(np.flatnonzero(is_first), len(atoms))
    is_run = np.diff(bounds) >= _SHORTEST_RUN
    firsts, lasts, in_run = bounds[:-1][is_run], bounds[1:][is_run] - 1, np.repeat(is_run, np.diff(bounds))
    lengths = places[lasts] - places[firsts] + 1
    starts, size = np.cumsum(lengths) - lengths, int(lengths.sum())
    shifts = starts - places[firsts]
    filled = np.bincount(places[in_run] + np.repeat(shifts, lasts - firsts + 1), coefficients[in_run], size)
    others = np.flatnonzero(np.diff(atoms[~in_run], prepend=-1))
    return _Terms(
        len(firsts),
        np.concatenate([atoms[firsts], atoms[~in_run][others]]),
        np.concatenate([starts, size + others, [size + np.count_nonzero(~in_run)]]),
        np.concatenate([np.arange(size) - np.repeat(shifts, lengths), places[~in_run]]),
        np.concatenate([filled, coefficients[~in_run]]),
    )


def tangents(moving: HierarchyMap) -> tuple[HierarchyMap, HierarchyMap] | None:
    """The maps that follow a moving one to first order: with a fixed factor, and with a sliding one.

    None if there are too many hyperparameters for that.
    """
    plan, here = moving.plan, moving.reference
    if len(plan.hyper) > _MOST_SLIDING or len(plan.hyper) * len(plan.constant_entries) > _MOST_SLOPES:
        return None
    factors, solved = (np.repeat(part[None], 1 + len(plan.hyper), 0) for part in moving.factor_at(here))
    constants, diagonal = factors[0].copy(), plan.pattern.starts[:-1]
    for k, position in enumerate(plan.hyper, 1):
        moved = here.copy()
        moved[position] += _STEP * max(1.0, abs(here[position]))
        factors[k], solved[k] = moving.factor_at(moved)
    factors[:, diagonal] = 1 / factors[:, diagonal]
    for table in (factors, solved):
        table[1:] = ((table[1:] - table[0]).T / (_STEP * np.maximum(1.0, abs(here[plan.hyper])))).T
    growth = abs(factors[1:, diagonal] / factors[0, diagonal])
    share = growth / np.maximum(growth.max(axis=1, keepdims=True), 1e-300)
    limits = 0.9 / np.maximum(growth.max(axis=1) * share.sum(axis=0).max(), 1e-300)
    steady = solved.copy()
    steady[1:, :-1] = 0
    nothing = np.zeros(0, np.int64)
    bare = plan._replace(
        replay=Replay(nothing.reshape(0, 3), np.zeros(0)),
        constant_entries=constants,
        n_runs=0,
        atoms=nothing,
        term_places=nothing,
        term_coefficients=np.zeros(0),
    )
    fixed = Slide(here[plan.hyper], np.full(len(plan.hyper), np.inf), factors[:1], steady)
    sliding = Slide(here[plan.hyper], limits, factors, solved)
    return HierarchyMap(bare._replace(slide=fixed), (), here), HierarchyMap(
        bare._replace(slide=sliding), (), here
    )


def thinned(quadratic: Quadratic) -> Quadratic | None:
    """Without the terms off the diagonal of the atom that has most, which in crossed designs is the data's.

    None if there are none.
    """
    tape, rows, columns, atoms, coefficients, wide = quadratic
    below = (columns >= 0) & (rows != columns)
    if not below.any():
        return None
    counts = np.bincount(atoms[below])
    kept = ~below | (2 * counts[atoms * below] < counts.max())
    return Quadratic(tape, rows[kept], columns[kept], atoms[kept], coefficients[kept], wide)
