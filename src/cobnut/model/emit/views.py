"""A term at some elements of an axis: chosen rows, or one row of each group."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from cobnut.data.columns import missing_in
from cobnut.model.emit.functions import positions_in
from cobnut.model.emit.script import Expr
from cobnut.model.errors import MissingValues, ModelError, Varies, in_rows, missing_values, not_a_number
from cobnut.model.languages.syntax import Span
from cobnut.model.tree import terms
from cobnut.model.tree.axes import Axis
from cobnut.model.tree.lines import Rows
from cobnut.model.tree.terms import Term
from cobnut.support.text import listing

if TYPE_CHECKING:
    from cobnut.model.emit.emitter import Emitter


class Groups:
    """Rows seen as one for each level of some ids, or for each cell of a table of such levels."""

    def __init__(self, axis: Axis, levels: Sequence[Axis], shape: tuple[int, ...]) -> None:
        self.axis, self.levels, self.shape, self.count = axis, levels, shape, math.prod(shape)
        self.cells = np.indices(shape).reshape(len(shape), self.count)  # the levels of each


View = Rows | Groups


def row_numbers(view: View | None) -> np.ndarray | None:
    return view.positions if isinstance(view, Rows) else None


def passes_through(term: Term, axis: Axis) -> bool:
    """Whether some elements of a term can be had from the same elements of its parts."""
    if isinstance(term, terms.Family | terms.Repeated):
        return True
    return not term.is_opaque and not axis.among(term.across) and any(part.has(axis) for part in term.parts)


def at(emitter: Emitter, value: Expr, term: Term, axis: Axis, positions: np.ndarray) -> Expr:
    """Along each of a term's axes that is this one."""
    code = emitter.script.index("rows", positions)
    if value.link and value.link[0] == "Softmax" and axis.same(term.axes[-1]):
        value = value._replace(link=None)  # each share needs all of its scores
    for k, own in enumerate(term.axes):
        if own.same(axis):
            value = emitter.script.subscripted(value, ":, " * k + code, term.span)
    return value


def taken(emitter: Emitter, term: Term, view: View) -> Expr:
    """From the whole of a term."""
    if isinstance(view, Groups):
        return emitter.per_level(view, term)
    value = at(emitter, emitter.value(term), term, view.axis, view.positions)
    if not value.fault or value.inputs:
        return value
    if isinstance(value.fault, MissingValues):
        return value._replace(fault=missing_values(value.example, term.span, view.positions))
    return value._replace(fault=not_a_number(missing_in(value.example), term.span, view.positions))


def per_level(emitter: Emitter, term: terms.PerLevel, _: View | None) -> Expr:
    (part,) = term.parts
    groups = Groups(part.axes[0], term.levels, tuple(map(emitter.length, term.levels)))
    value = emitter.value(part, groups)
    if not term.levels:
        return emitter.script.subscripted(value, "0", term.span)
    cells = np.arange(groups.count).reshape(groups.shape)
    if cells.ndim == 1:
        return value
    return emitter.script.subscripted(value, emitter.script.index("cells", cells), term.span)


def own_labels(emitter: Emitter, groups: Groups, leaf: Term) -> Expr | None:
    """The ids of the groups are known even for a level or a cell that has no row."""
    for axis, cells in zip(groups.levels, groups.cells, strict=True):
        if isinstance(leaf, terms.Ids) and any(leaf.key == ids.key for ids in axis.ids):
            return emitter.script.known("levels", np.array(emitter.labels(axis))[cells])
    return None


def levels_of_rows(emitter: Emitter, groups: Groups) -> list[np.ndarray]:
    """For each axis of levels, the position of each row's, or -1 if it has none."""
    ids = (next(each for each in axis.ids if each.has(groups.axis)) for axis in groups.levels)
    return [
        positions_in(emitter.labels(axis), emitter.value(each).example)
        for axis, each in zip(groups.levels, ids, strict=True)
    ]


def one_for_each(emitter: Emitter, groups: Groups, leaf: Term) -> Expr:
    if known := own_labels(emitter, groups, leaf):
        return known
    return from_each_group(emitter, groups, leaf, emitter.value(leaf), levels_of_rows(emitter, groups))


def from_each_group(
    emitter: Emitter, groups: Groups, leaf: Term, whole: Expr, levels: list[np.ndarray], first_row: int = 0
) -> Expr:
    """`levels` are those of the rows of `whole`. Messages count rows from `first_row`."""
    if not groups.axis.same(leaf.axes[0]) or groups.axis.among(leaf.axes[1:]):
        raise Varies(f"{leaf.span} does not have one value for each row.", leaf.span)
    errors = []
    for of_rows, of_cells in _groupings(groups, levels, len(whole.example)):
        try:
            positions = _representatives(whole.example, of_rows, of_cells, groups, leaf.span, first_row)
        except Varies as error:
            errors.append(error)
            continue
        if whole.inputs:
            return at(emitter, whole, leaf, groups.axis, positions)
        values = whole.example[positions]
        fault = missing_values(values, leaf.span, positions - first_row)
        return emitter.script.known(f"{leaf.span}_by_level", values, fault)
    raise errors[-1]


def _groupings(groups: Groups, levels: list[np.ndarray], n_rows: int) -> Iterator[tuple[np.ndarray, ...]]:
    """The group of each row and of each cell: by each axis alone, which empty cells allow, and by all."""
    if len(levels) > 1:
        yield from zip(levels, groups.cells, strict=True)
    of_rows, is_known = np.zeros(n_rows, np.int64), np.ones(n_rows, bool)
    for positions, length in zip(levels, groups.shape, strict=True):
        of_rows, is_known = of_rows * length + positions, is_known & (positions >= 0)
    yield np.where(is_known, of_rows, -1), np.arange(groups.count)


def _representatives(
    values: np.ndarray, of_rows: np.ndarray, of_cells: np.ndarray, groups: Groups, span: Span, first_row: int
) -> np.ndarray:
    """A row for each cell. Where a group's value is written in only some of its rows, one of those."""
    flat = values.reshape(len(values), -1)
    holes = missing_in(flat)
    best_last = np.argsort(holes.any(axis=1), kind="stable")[::-1]
    chosen = np.full(max(of_cells.max(), of_rows.max()) + 2, -1)  # the last is for rows of no group
    chosen[of_rows[best_last]] = best_last
    name = listing(axis.ids[0].key for axis in groups.levels)
    if np.any(chosen[of_cells] < 0):
        raise Varies(f"{span} is needed for each level of {name}, but not every level has a row.", span)
    varies = ((flat != flat[chosen[of_rows]]) & ~holes).any(axis=1) & (of_rows >= 0)
    if varies.any():
        where = in_rows(varies[first_row:])
        if not groups.levels:
            raise Varies(f"{span} must be one number here, but differs{where}.", span)
        raise Varies(
            f"{span} must have one value for each level of {name}, but differs{where}.",
            span,
            "What has a value for each group can only be combined with what is constant within each. "
            f"For a value in each row, index it, as in a[{groups.levels[0].ids[0].key}].",
        )
    return np.asarray(chosen[of_cells])


def rows_meeting(emitter: Emitter, condition: Term, is_left_out: np.ndarray | bool = False) -> np.ndarray:
    """Whether each row meets a line's condition. In a row that is left out, that may be unknown."""
    test = emitter.value(condition)
    if test.fault:
        emitter.value(
            condition, Rows(condition.axes[0], np.flatnonzero(~(missing_in(test.example) & is_left_out)))
        ).checked()
        test = test._replace(example=np.nan_to_num(test.example))
    if test.inputs:
        raise ModelError("A condition cannot test a simulated outcome.", condition.span)
    if np.any(other := (test.example != 0) & (test.example != 1)):
        raise ModelError(
            f"A condition chooses rows, so it must be true or false, but this is {test.example[other][0]:g}"
            f"{in_rows(other)}.",
            condition.span,
            f"To choose rows, write a test such as {condition.span} > 0. "
            "To weight them, write y ~ weighted(dnorm(mu, sigma), w).",
        )
    return np.asarray(test.example == 1)
