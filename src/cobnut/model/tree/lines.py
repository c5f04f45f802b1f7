"""A whole model as terms: its priors, its outcomes and its definitions."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cobnut.model.languages.syntax import Statement
from cobnut.model.options import Demand
from cobnut.model.tree.axes import Axes, Axis
from cobnut.model.tree.terms import Family, Parameter, Term


class Rows:
    """Some of the elements along an axis."""

    def __init__(self, axis: Axis, positions: np.ndarray) -> None:
        self.axis, self.positions, self.count = axis, positions, len(positions)


class Member(NamedTuple):
    """A parameter, and what is asked of it beside its prior."""

    term: Parameter
    demands: list[Demand]
    holds: Demand  # the range that lets it hold the observed values, as the top of a uniform must
    start: np.ndarray | None


class Prior:
    """A ~ line on one parameter, or on several that are the columns of a joint value.

    For the missing values of a column, `family` is that of the whole column, and `rows` are theirs.
    """

    custom: Term | None = None

    def __init__(
        self, statement: Statement, members: list[Member], family: Family | None, rows: Rows | None = None
    ) -> None:
        self.statement, self.members, self.family, self.rows = statement, members, family, rows
        for member in members:
            member.term.prior = self

    @property
    def names(self) -> list[str]:
        return [member.term.name for member in self.members]

    @property
    def is_learnt(self) -> bool:
        """Whether it depends on other parameters. A custom density may be a joint prior of single numbers."""
        if self.custom:
            return bool(self.axes and self.custom.parameters - {*self.names})
        return bool(self.family and self.family.parameters)

    @property
    def axes(self) -> Axes:
        return self.members[0].term.axes


class Line(NamedTuple):
    """A ~ line on an outcome. `density` is a distribution, or a custom log density."""

    statement: Statement
    density: Term
    condition: Term | None


class Outcome(NamedTuple):
    name: str
    value: Term
    lines: list[Line]

    @property
    def columns(self) -> list[str]:
        """The names on the left, if they stand there as they are."""
        first = self.lines[0].statement
        return first.names if first.is_plain else []


class Tree:
    def __init__(self) -> None:
        self.priors: list[Prior] = []  # in an order in which each can be drawn given those before it
        self.outcomes: list[Outcome] = []
        self.definitions: dict[str, Term] = {}
        self.on_link_scale: dict[str, Term] = {}  # the right side of each that has a link
        self.imputed: set[str] = set()  # the parameters that hold missing values
        self.looked_up: set[str] = set()  # the columns that are only picked from
        self.saved: list[str] = []
        self.columns: dict[str, str] = {}  # each name that stands for data -> its column
        self.order: list[str] = []  # the parameters, as in the text and with imputed values last
        self.notes: list[str] = []  # what was assumed without being written
        self.doubts: list[str] = []  # those of the notes that may well be wrong
        self.scaled: set[str] = set()  # the parameters that another multiplies, as a standardised effect
        self.axes: dict[str, Axes] = {}  # of each name that stands for data

    @property
    def members(self) -> dict[str, Member]:
        return {member.term.name: member for prior in self.priors for member in prior.members}

    def has_population(self, name: str) -> bool:
        """Whether a parameter's prior is learnt, so that it says what a new level's would be."""
        family = self.members[name].term.prior.family
        return family is not None and (bool(family.parameters) or name in self.scaled)

    def terms(self) -> list[Term]:
        """Those that all others are parts of."""
        lines = [line for outcome in self.outcomes for line in outcome.lines]
        roots = [outcome.value for outcome in self.outcomes] + list(self.definitions.values())
        others = [x for line in lines for x in (line.density, line.condition)]
        return roots + [x for x in others + [p.family or p.custom for p in self.priors] if x]
