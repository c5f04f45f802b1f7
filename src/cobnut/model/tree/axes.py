"""Axes, and which of them are one and the same.

Each array starts with axes of its own. Where a line pairs two element by element, they are joined, so
that the rows of an outcome come to include every column that runs along them, and nothing that merely
has their length.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

from cobnut.target.variables import Label, Variable

if TYPE_CHECKING:
    from cobnut.model.tree.terms import Ids

Labels = tuple[Label, ...]


class Kind(IntEnum):
    """What an axis runs over. Joined axes have the last of their kinds in this list."""

    FREE = 0  # the elements of a declared or a literal vector
    DATA = 1  # those of an array of data, such as the columns of a matrix
    ROWS = 2
    LEVELS = 3


class Source(NamedTuple):
    """The array of data that an axis comes from, and which of its axes it is."""

    name: str
    position: int
    rank: int


class _Identity:
    def __init__(self, axis: Axis, kind: Kind) -> None:
        self.members, self.kind = [axis], kind
        self.labelled = axis if axis.labels and kind is not Kind.FREE else None


class Axis:
    """`labels`, `ids` and the rest describe this axis as it was made; the properties, all joined to it."""

    def __init__(
        self,
        length: int,
        kind: Kind = Kind.FREE,
        *,
        name: str = "",
        labels: Labels = (),
        ids: Sequence[Ids] = (),
        order: Labels = (),
        source: Source | None = None,
    ) -> None:
        self.length, self.name, self.labels, self.source = length, name, labels, source
        self.ids = tuple(ids)  # of levels: the indices whose values they are
        self.order = order  # of levels: all that were declared, used or not
        self.size = ""  # the name that its length was declared by, as in vector[K]
        self.holds_parameter = False
        self.labels_parameters = False  # whether a vector of its size takes its labels, as a design's do
        self.is_of_one_value = False  # whether it runs within one value of an argument, as cutpoints do
        self.has_ids = False  # whether ids run along it
        self.is_looked_up = False  # whether ids pick from it
        self._identity = _Identity(self, kind)

    def same(self, other: Axis) -> bool:
        return self._identity is other._identity

    def among(self, others: Iterable[Axis]) -> bool:
        return any(self._identity is other._identity for other in others)

    def join(self, other: Axis) -> None:
        if self.same(other):
            return
        labelled = self.levels or other.levels or self.labelled or other.labelled
        small, large = sorted((self._identity, other._identity), key=lambda each: len(each.members))
        large.kind, large.labelled = max(small.kind, large.kind), labelled
        large.members += small.members
        for member in small.members:
            member._identity = large

    def make_rows(self) -> None:
        self._identity.kind = max(self.kind, Kind.ROWS)

    @property
    def kind(self) -> Kind:
        return self._identity.kind

    @property
    def members(self) -> list[Axis]:
        return self._identity.members

    @property
    def labelled(self) -> Axis | None:
        """The one whose labels they all go by."""
        return self._identity.labelled

    @property
    def levels(self) -> Axis | None:
        return self.labelled if self.kind is Kind.LEVELS else None

    @property
    def sources(self) -> list[Source]:
        return [member.source for member in self.members if member.source]

    @property
    def is_of_terms(self) -> bool:
        """Whether it runs over the named columns of a design."""
        return any(member.labels_parameters and member.labels for member in self.members)

    @property
    def is_pinned(self) -> bool:
        """Whether a parameter runs along it, so that other data cannot change its length."""
        return any(member.holds_parameter for member in self.members)

    def __repr__(self) -> str:
        return f"<{self.kind.name.lower()} {self.name} of {self.length}>"


Axes = tuple[Axis, ...]


def shape_of(axes: Iterable[Axis]) -> tuple[int, ...]:
    return tuple(axis.length for axis in axes)


def has_text(labels: Sequence[Label]) -> bool:
    return bool(labels) and isinstance(labels[0], str)


def are_dates(labels: Sequence[Label]) -> bool:
    return all(re.match(r"\d{4}-\d\d-\d\d", str(label)) for label in labels)


def variable(name: str, axes: Axes) -> Variable:
    """With each axis under its own labels, if it has any, and otherwise numbered from 1."""
    plain = Variable.numbered(name, shape_of(axes), first=1)
    dims, coords = list(plain.dims), list(plain.coords)
    for k, axis in enumerate(axes):
        if axis.labels:
            dims[k] = axis.name if axis.name and axis.name not in (*dims, name) else dims[k]
            coords[k] = axis.labels
    return Variable(name, plain.shape, tuple(dims), tuple(coords))


def as_shown(axis: Axis) -> Axis:
    """What a defined quantity is labelled by: levels, or labels that ids pick by, and otherwise numbers."""
    is_picked = axis.kind is Kind.DATA and any(member.is_looked_up for member in axis.members)
    return axis.levels or (is_picked and axis.labelled) or Axis(axis.length)
