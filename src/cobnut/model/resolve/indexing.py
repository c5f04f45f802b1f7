"""What the indices in brackets pick: labels or positions, stretches, and rows one at a time."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from cobnut.model.emit.functions import positions_in
from cobnut.model.emit.indices import distinct
from cobnut.model.errors import ModelError, sized
from cobnut.model.languages.syntax import Node
from cobnut.model.resolve.alignment import Frame, fitted, frame_of, unlabelled, widest
from cobnut.model.resolve.joining import diagonal
from cobnut.model.tree.axes import Axes, Axis, Kind, has_text
from cobnut.model.tree.terms import Apply, Ids, Index, Literal, Pick, Range, Size, Term

if TYPE_CHECKING:
    from cobnut.model.resolve.resolver import Resolver

_TESTS = ("==", "!=", "<", ">", "<=", ">=", "&", "|", "!")


def _is_test(node: Node) -> bool:
    return node.is_call("is.na") or (node.kind in ("chain", "prefix") and node.value[0] in _TESTS)


def _labels_picked(r: Resolver, base: Term, axis: Axis, ids: Ids) -> Axis | None:
    """The axis whose labels these ids are, or None if they are positions."""
    if axis.levels:  # a number picks by position from a vector that was declared by its size
        return axis.levels if axis.ids or ids.axes or ids.is_text or not axis.holds_parameter else None
    if ids.parameters:
        return None
    values = distinct(r.emitter.value(ids).example)
    if (own := axis.labelled) and (ids.is_text or ids.axes):
        is_complete = np.all(positions_in(own.labels, np.array(values)) >= 0)
        are_row_numbers = r.may_be_rows(axis) and len(values) < axis.length and not has_text(own.labels)
        if (ids.is_text and has_text(own.labels)) or (is_complete and not are_row_numbers):
            return own
    if ids.is_order_meant and axis.kind is not Kind.ROWS:
        declared, present = tuple(dict.fromkeys([*ids.order, *values])), set(values)
        used = tuple(label for label in declared if label in present)
        for labels in (declared, used):
            if len(labels) == axis.length:
                return Axis(axis.length, labels=labels)
    if ids.is_text and ids.axes and axis.sources:
        raise unlabelled(axis.sources[0].name, ids, base.span)
    return None


def _follow_helpers(r: Resolver, axis: Axis, node: Node) -> None:
    """In f(a)[group], the result of the user's function runs along the levels that `a` does."""
    for helper in (each for each in r.helpers if each.has(axis) and axis.kind is Kind.DATA):
        for levels in (own.levels for part in helper.parts for own in part.axes):
            if levels and levels.length == axis.length and any(ids.key == r.key(node) for ids in levels.ids):
                axis.join(levels)


def _pick(r: Resolver, base: Term, position: int, node: Node) -> Pick:
    axis = base.axes[position]
    _follow_helpers(r, axis, node)
    if node.is_range:
        stretch = r.term(node)
        assert isinstance(stretch, Range)
        stretch.is_stretch = True
        for term in stretch.walk():
            if isinstance(term, Size):
                term.follows_data = True
        return Pick(stretch, axis.levels if axis.ids or not axis.holds_parameter else None)
    if _is_test(node) and not axis.levels and (mask := r.term(node)).axes and not mask.parameters:
        if mask.shape != (axis.length,):
            raise ModelError(
                f"This test is {sized(mask.shape)}, but {base.span} is {sized(base.shape)}.", node.span
            )
        mask.axes[0].join(axis)
        return Pick(mask, is_mask=True)
    ids = r.ids(node, has_text(axis.labelled.labels) if axis.levels and axis.labelled else None)
    if axis.labelled and has_text(axis.labelled.labels) and not ids.is_text:
        ids = r.ids(node, as_text=True)
    by = _labels_picked(r, base, axis, ids)
    if by is None and ids.is_text:
        ids = r.ids(node, as_text=False)
    if ids.axes:
        axis.is_looked_up, ids.axes[0].has_ids = True, True
    return Pick(ids, by)


def _along_one_axis(r: Resolver, base: Term, position: int, pick: Pick, node: Node) -> Term:
    """A stretch, a test or a list of indices picks along its own axis, whatever the other indices are."""
    own, chosen = pick.term.axes, r.emitter.value(pick.term)
    if pick.is_mask:
        own = (Axis(int(np.count_nonzero(chosen.checked().example)), Kind.DATA),)
    elif isinstance(pick.term, Range):
        labels = pick.by.labels if pick.by else range(1, base.shape[position] + 1)
        if np.array_equal(chosen.example, labels):  # all of it, as in JAGS's b[1:K]
            return base
    axes = (*base.axes[:position], *own, *base.axes[position + 1 :])
    return Index(node.span, base, [*[None] * position, pick], axes)


def index(r: Resolver, node: Node) -> Term:
    head, *indices = node.children
    base = r.term(head, as_matrix=len(indices) > 1)
    is_row = [r.names.takes_whole_axis(child) and child.kind == "name" for child in indices]
    if all(map(r.names.takes_whole_axis, indices)) and len(base.axes) < 2 and len(indices) == 1:
        return base.mentioned(node.span, base.each or any(is_row))
    if len(indices) > len(base.axes):
        reason = f"{head.span} is {sized(base.shape)}, so it cannot take {len(indices)} indices."
        raise ModelError(reason, node.span)
    rows = [axis for axis, is_i in zip(base.axes, is_row, strict=False) if is_i]
    picks: list[Pick | None] = []
    for position, child in enumerate(indices):
        pick = None if r.names.takes_whole_axis(child) else _pick(r, base, position, child)
        if pick and (pick.is_mask or child.is_range or (child.is_call("c") and len(pick.term.axes) == 1)):
            base, pick = _along_one_axis(r, base, position, pick, node), None
        picks.append(pick)
    arrays = [pick.term for pick in picks if pick and pick.term.axes]
    if rows and (arrays or len(rows) > 1):
        return _within_rows(r, base, is_row, picks, node)
    # As X[i, ] is, v[group, ] is one row at a time.
    leading = picks[0].term if picks[0] and len(base.axes) > len(list(filter(None, picks))) else None
    rows += [ids.axes[0] for ids in arrays if ids.each or (ids is leading and r.may_be_rows(ids.axes[0]))]
    result = _picked(r, base, picks, node) if any(picks) else base
    if rows and len(result.axes) == 2 and not (is_row[0] or picks[0]):
        result = Apply(node.span, "np.transpose({})", [result], result.axes[::-1])
    return result.mentioned(node.span, bool(rows) and rows[0].among(result.axes[:1]))


def _within_rows(r: Resolver, base: Term, is_row: list[bool], picks: list[Pick | None], node: Node) -> Term:
    """X[i, k] with a column k, or X[i, i], is one element of each row."""
    if len(base.axes) != 2:
        raise ModelError("The row index i goes with another column only in a matrix.", node.span)
    if all(is_row):
        return diagonal(r, base, node.span).mentioned(node.span, True)
    if is_row[1]:
        base = Apply(node.span, "np.transpose({})", [base], base.axes[::-1])
    (pick,) = filter(None, picks)
    chosen = fitted(r, pick.term, Frame(base.axes[:1], base.span))
    numbers = Range(node.span, base.axes[1:], [Literal(node.span, float(end)) for end in (1, base.shape[1])])
    place = Index(node.span, numbers, [pick._replace(term=chosen)], chosen.axes)
    template = (
        f"np.sum(np.where(fn.across({{1}}) == np.arange(1.0, {base.shape[1] + 1}.0), {{0}}, 0.0), axis=1)"
    )
    return Apply(node.span, template, [base, place], base.axes[:1], base.axes[1:]).mentioned(node.span, True)


def _picked(r: Resolver, base: Term, picks: list[Pick | None], node: Node) -> Term:
    frame = widest([frame_of(pick.term) for pick in picks if pick])
    picks = [pick and pick._replace(term=fitted(r, pick.term, frame)) for pick in picks]
    picked = [k for k, pick in enumerate(picks) if pick]
    kept: Axes = tuple(axis for k, axis in enumerate(base.axes) if k not in picked)
    # Where NumPy puts the axes of the indices: in their place if they are side by side, and else first.
    place = picked[0] if picked[-1] - picked[0] == len(picked) - 1 else 0
    return Index(node.span, base, picks, (*kept[:place], *frame.axes, *kept[place:]))
