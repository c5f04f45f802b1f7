"""Matches the user's proposals to the components, and lays them out for the kernel."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cobnut.inference.metropolis.kernel import INTEGER_WALK, PREDRAWN, WALK, Moves
from cobnut.inference.metropolis.proposals import Proposal, Proposals
from cobnut.support.text import abridged, did_you_mean
from cobnut.target.density import Density

# Up to this many self-tuned components learn to move together. More would need a very long warm-up.
_MOST_COUPLED = 50


class Move(NamedTuple):
    """`proposal` is None where the sampler tunes its own."""

    components: list[int]
    proposal: Proposal | None


class SweepPlan:
    """The moves of one sweep. Each component has exactly one."""

    def __init__(self, proposals: Proposals, density: Density) -> None:
        self.names = density.names
        self.lower, self.upper, self.integer = density.lower, density.upper, density.integer
        periods = density.coordinates.periods
        self._longest = np.where(periods > 0, periods / 2, np.inf)
        given = _given_moves(proposals, density)
        taken = [component for move in given for component in move.components]
        if len(set(taken)) < len(taken):
            twice = np.flatnonzero(np.bincount(taken) > 1)
            raise ValueError(f"proposals has more than one for {self.label(twice.tolist())}")
        for move in given:
            self._check(move, density)
        tuned = sorted(set(range(density.dim)) - set(taken))
        self.moves = sorted(
            given + [Move([component], None) for component in tuned], key=lambda m: m.components
        )
        coupled = [component for component in tuned if not density.integer[component]]
        self.coupled = coupled if 1 < len(coupled) <= _MOST_COUPLED else []
        # The move of each component.
        self.owners = np.empty(density.dim, dtype=np.int64)
        for index, move in enumerate(self.moves):
            self.owners[move.components] = index

    def label(self, components: Sequence[int]) -> str:
        return abridged(self.names[component] for component in components)

    def _check(self, move: Move, density: Density) -> None:
        assert move.proposal is not None
        if not density.is_user_scale[move.components].all():
            raise ValueError(
                f"{move.proposal} cannot move {self.label(move.components)}, whose elements are tied by a "
                "constraint. Give proposals as a dict without it, and its steps are tuned for you."
            )
        if density.integer[move.components].any() and not move.proposal.discrete:
            raise ValueError(
                f"{self.label(move.components)} takes whole numbers, which {move.proposal} does not propose. "
                "Use cn.proposals.integer(), or independent() with a discrete distribution."
            )

    def members(self, move: Move) -> list[int]:
        """What a move changes: a coupled component takes the later ones along."""
        if move.proposal is None and move.components[0] in self.coupled:
            return self.coupled[self.coupled.index(move.components[0]) :]
        return move.components

    def for_kernel(self) -> Moves:
        table: list[tuple[int, ...]] = []
        members: list[int] = []
        shapes: list[float] = []
        n_predrawn = 0
        for move in self.moves:
            changed, proposal = self.members(move), move.proposal
            shape = proposal.shape if proposal else np.eye(len(changed), 1)
            kind = proposal.kind if proposal else INTEGER_WALK if self.integer[changed[0]] else WALK
            offset = n_predrawn if kind == PREDRAWN else len(shapes)
            table.append((kind, len(members), len(changed), shape.shape[1], offset, proposal is None))
            members += changed
            shapes += shape.ravel().tolist()
            n_predrawn += kind == PREDRAWN
        scales = np.array([move.proposal.scale if move.proposal else 1 for move in self.moves], dtype=float)
        integers = np.array(table, dtype=np.int64), np.array(members, dtype=np.int64)
        return Moves(*integers, np.array(shapes), scales, self.lower, self.upper, self._longest)


def _given_moves(proposals: Proposals, density: Density) -> list[Move]:
    if proposals is None:
        return []
    if isinstance(proposals, Mapping):
        return [
            move
            for key, proposal in proposals.items()
            for move in _cover(_named(key, density), proposal, key)
        ]
    if not isinstance(proposals, Proposal | list | tuple):
        raise TypeError(
            f"proposals must be one of cn.proposals, or a list or dict of them, not {proposals!r}"
        )
    return _cover(list(range(density.dim)), proposals, "the parameters")


def _cover(components: list[int], proposals: object, what: object) -> list[Move]:
    """Share out components: a list takes them in order, and a proposal for one component is repeated."""
    if not isinstance(proposals, list | tuple):
        proposals = [proposals] * (
            1 if isinstance(proposals, Proposal) and proposals.size > 1 else len(components)
        )
    moves, n_covered = [], 0
    for proposal in proposals:
        if proposal is not None and not isinstance(proposal, Proposal):
            raise TypeError(f"proposals has {proposal!r}, where one such as cn.proposals.normal(0.5) belongs")
        if proposal:
            moves.append(Move(components[n_covered : n_covered + proposal.size], proposal))
        n_covered += proposal.size if proposal else 1
    if n_covered != len(components):
        raise ValueError(
            f"proposals covers {n_covered} components, but there are {len(components)} in {what}"
        )
    return moves


def _named(key: object, density: Density) -> list[int]:
    """The components of a parameter, of one element, or of a tuple of either."""
    if isinstance(key, tuple):
        return [component for part in key for component in _named(part, density)]
    if isinstance(key, str) and key in density.names:
        return [density.names.index(key)]
    layout = density.coordinates.layout
    for block, where in zip(layout.blocks, density.coordinates.slices, strict=True):
        if key == block.variable.name or (key not in layout.variables and key in block.variable.labels):
            return list(range(where.start, where.stop))
    known = [variable.name for variable in layout.variables]
    raise ValueError(f"proposals names {key!r}, which is not a parameter.{did_you_mean(str(key), known)}")
