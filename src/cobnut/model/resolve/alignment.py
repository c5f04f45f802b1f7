"""Which axes meet when values are combined element by element.

Axes meet by what they are: the same identity, the same labels, or the rows of a group and its level.
Lengths only rule readings out. Where they leave two, and nothing else decides, the line is refused.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cobnut.model.emit.functions import positions_in
from cobnut.model.errors import ModelError, Varies, sized
from cobnut.model.languages.syntax import Span
from cobnut.model.tree.axes import Axes, Axis, Kind, are_dates, has_text, shape_of
from cobnut.model.tree.terms import Ids, Index, PerLevel, Pick, Relabelled, Spread, Term
from cobnut.support.text import abridged

if TYPE_CHECKING:
    from cobnut.model.resolve.resolver import Resolver


class Frame(NamedTuple):
    """The axes that operands are to fit, and what they are the axes of."""

    axes: Axes
    span: Span
    each: bool = False  # one row at a time, so a vector runs across it
    has_columns: bool = False  # unless it may be a column


def _preference(axes: Axes) -> tuple[object, ...]:
    size = math.prod(shape_of(axes))
    kinds = [axis.kind for axis in axes]
    return len(axes), size > 1, Kind.LEVELS in kinds, Kind.FREE in kinds and Kind.ROWS not in kinds, size


def widest(frames: Sequence[Frame]) -> Frame:
    """Levels come before rows and so does a declared vector, since rows can be seen by level or as one."""
    best = max(frames, key=lambda frame: _preference(frame.axes))
    return best._replace(each=any(f.each and len(f.axes) == len(best.axes) for f in frames))


def frame_of(term: Term, own_axes: int = 0) -> Frame:
    return Frame(term.axes[: max(len(term.axes) - own_axes, 0)], term.span, term.each)


def aligned(r: Resolver, operands: Sequence[Term]) -> tuple[list[Term], Axes]:
    """Operands that NumPy will combine as they are meant, and the axes of the result."""
    frames = [frame_of(operand) for operand in operands]
    frame = widest(frames)
    if len(frame.axes) == 1 and frame.axes[0].kind is Kind.FREE:
        # Rows that vary cannot be seen as one, so it is the declared vector that must fit them.
        rows = [
            f
            for f, x in zip(frames, operands, strict=True)
            if f.axes and r.may_be_rows(f.axes[0]) and not single(r, x)
        ]
        frame = rows[0] if rows else frame
    return [fitted(r, operand, frame) for operand in operands], frame.axes


def fitted(r: Resolver, term: Term, frame: Frame, own_axes: int = 0) -> Term:
    """A term that broadcasts over a frame. Its last `own_axes` take no part."""
    rank = len(term.axes) - own_axes
    if rank <= 0:
        return term
    if rank > len(frame.axes):
        if smaller := single(r, term):
            return fitted(r, smaller, frame, own_axes)
        raise mismatch(term, frame)
    places = _places(r, term, rank, frame)
    for k, place in enumerate(places):
        before, term = term, meet(r, term, k, frame.axes[place], frame)
        if len(term.axes) < len(before.axes):
            return fitted(r, term, frame, own_axes)
    wanted = range(places[0], len(frame.axes))
    if len(wanted) == rank:
        return term
    return Spread(term, ", ".join(":" if place in places else "None" for place in wanted))


def _places(r: Resolver, term: Term, rank: int, frame: Frame) -> list[int]:
    """Which of a frame's axes a term's own run along."""
    if rank == len(frame.axes):
        return list(range(rank))
    if rank > 1:
        last = list(range(len(frame.axes) - rank, len(frame.axes)))
        return (
            last
            if all(own.same(frame.axes[k]) for own, k in zip(term.axes, last, strict=False))
            else list(range(rank))
        )
    own, axes = term.axes[0], dict(enumerate(frame.axes))
    for is_it in (
        own.same,
        lambda axis: shares_labels(own, axis),
        lambda axis: bool(axis.levels and rows_of(axis.levels, own)),
        lambda axis: bool(own.size) and own.size == axis.size,
    ):
        if found := [k for k, axis in axes.items() if is_it(axis)]:
            return found[-1:] if frame.each and not term.each else found[:1]
    fits = [k for k, axis in axes.items() if axis.length == own.length]
    is_column = any(member.has_ids for member in own.members) or frame.has_columns
    if len(fits) < 2 or term.each or own.kind is Kind.ROWS or (is_column and r.may_be_rows(own)):
        return fits[:1] or [0]
    first, is_declared = frame.axes[fits[0]], own.kind is Kind.FREE
    if frame.each or (
        first.kind >= Kind.ROWS and (own.kind is Kind.LEVELS or not (own.sources or own.is_pinned))
    ):
        return fits[-1:]
    if is_declared and first.kind is not Kind.FREE:
        raise ModelError(
            f"{term.span} could run down the rows of {frame.span} or across its equally many columns.",
            term.span,
            "Say which, by declaring its size with nrow() or ncol(), as in vector[ncol(Y)]:m.",
        )
    return fits[:1]  # down the rows, as in R


def single(r: Resolver, term: Term) -> Term | None:
    """Without its first axis, if that has one element, or is rows that all have the same data."""
    if not term.axes or not (term.shape[0] == 1 or r.may_be_rows(term.axes[0])):
        return None
    once = PerLevel(term, ())
    try:
        r.emitter.value(once)
    except Varies:
        return None
    return once


def shares_labels(one: Axis, other: Axis) -> bool:
    """Whether the labels of one axis include all of another's, and are not just leftover row numbers."""
    if not (one.labelled and other.labelled):
        return False
    own, wanted = one.labelled.labels, other.labelled.labels
    may_have_more = has_text(own) or any(source.position for source in one.sources) or other.levels
    return bool(len(own) == len(wanted) or may_have_more) and bool(
        np.all(positions_in(own, np.array(wanted)) >= 0)
    )


def rows_of(levels: Axis, axis: Axis) -> Ids | None:
    """The ids of these levels that run along an axis. An array of data as long as they are is taken to."""
    vectors = [ids for ids in levels.ids if len(ids.axes) == 1]
    if known := next((ids for ids in vectors if ids.has(axis)), None):
        return known
    if axis.kind not in (Kind.DATA, Kind.ROWS) or any(source.position for source in axis.sources):
        return None
    is_by_level = axis.kind is Kind.DATA and shares_labels(axis, levels) and axis.length == levels.length
    for ids in vectors:
        own = ids.axes[0].labelled
        has_their_index = own and axis.labelled and own.labels == axis.labelled.labels
        if ids.shape == (axis.length,) and (has_their_index or not is_by_level):
            return ids
    return None


def meet(r: Resolver, term: Term, position: int, target: Axis, frame: Frame) -> Term:
    """A term with one of its axes made the same as another; or without it, if it is constant there."""
    own = term.axes[position]
    if own.same(target):
        return term
    if position == 0 and target.levels and (ids := rows_of(target.levels, own)):
        join(r, own, ids.axes[0], term.span)
        return PerLevel(term, [target])
    if own.levels and (ids := rows_of(own.levels, target)):
        return _by_row(r, term, position, own.levels, ids, target, frame)
    is_unlabelled = not shares_labels(own, target)
    if position == 0 and is_unlabelled and (own.length != target.length or target.kind is Kind.FREE):
        is_recycled = own.length > 1 and r.may_be_rows(target)
        if not is_recycled and (own.length != 1 or target.length != 1) and (once := single(r, term)):
            return once
    return paired(r, term, position, target, frame)


def paired(r: Resolver, term: Term, position: int, target: Axis, frame: Frame) -> Term:
    """Element with element: by label if both have labels, and otherwise by position."""
    own = term.axes[position]
    declared = target.levels.order if target.levels and _is_declared(target.levels) else ()
    if own.sources and not own.labelled and len(declared) == own.length:
        own.join(Axis(own.length, Kind.DATA, labels=declared))
    if relabelled := _by_label(term, position, target):
        return relabelled
    if own.length != target.length:
        raise mismatch(term, frame)
    join(r, own, target, term.span)
    return term


def _indexed(span: Span, ids: Ids) -> str:
    return f"{span}[{ids.key}]" if re.fullmatch(r"[\w.]+", str(span)) else f"({span})[{ids.key}]"


def mismatch(term: Term, frame: Frame) -> ModelError:
    reason = f"{term.span} is {sized(term.shape)}, but {frame.span} is {sized(shape_of(frame.axes))}."
    for axes, span in ((term.axes, term.span), (frame.axes, frame.span)):
        if len(axes) == 1 and (levels := axes[0].levels):
            return ModelError(
                reason, term.span, f"For one value in each row, write {_indexed(span, levels.ids[0])}."
            )
    return ModelError(reason, term.span)


def _by_row(r: Resolver, term: Term, position: int, levels: Axis, ids: Ids, rows: Axis, frame: Frame) -> Term:
    """Where each level has one row, and they are in order, the index may be left out."""
    if levels.length != rows.length:
        raise mismatch(term, frame)
    if r.emitter.value(ids).example.tolist() != list(levels.labels):
        raise ModelError(
            f"{term.span} is in the order of its levels, and the rows are not.",
            term.span,
            f"For one value in each row, write {_indexed(term.span, ids)}.",
        )
    join(r, ids.axes[0], rows, term.span)
    axes = (*term.axes[:position], rows, *term.axes[position + 1 :])
    return Index(term.span, term, [*[None] * position, Pick(ids, levels)], axes)


def _by_label(term: Term, position: int, target: Axis) -> Term | None:
    own = term.axes[position]
    if not (own.labelled and target.labelled) or own.same(target):
        return None
    labels, wanted, are_levels = own.labelled.labels, target.labelled.labels, own.levels and target.levels
    if labels == wanted and not are_levels:
        return None
    if shares_labels(own, target) and not (are_levels and len(labels) > len(wanted)):
        return Relabelled(term, position, target)
    data = target if own.levels else own
    is_labelled = has_text(labels) or has_text(wanted) or any(source.position for source in data.sources)
    if are_levels or (
        (own.levels or target.levels) and is_labelled and _are_comparable(data, labels, wanted)
    ):
        raise ModelError(
            f"{term.span} has the {'levels' if own.levels else 'labels'} {abridged(map(repr, labels))}, "
            f"and cannot be paired with {abridged(map(repr, wanted))}.",
            term.span,
        )
    return None


def _are_comparable(data: Axis, one: Sequence[object], other: Sequence[object]) -> bool:
    """Numbers on a pandas column, beside ids that are text, are row numbers and no labels."""
    return bool(data.labelled and has_text(data.labelled.labels)) or isinstance(one[0], str) == isinstance(
        other[0], str
    )


def unlabelled(name: str, ids: Ids, span: Span) -> ModelError:
    return ModelError(
        f"{name} has no labels, so it is not known which of its entries belongs to which {ids.key}.",
        span,
        f"Pass it as a pandas object with those labels, or give its order as levels={{{ids.key!r}: [...]}}.",
    )


def join(r: Resolver, one: Axis, other: Axis, span: Span) -> None:
    """By position. The alphabetical order of text is nothing to rely on for that."""
    for axis, levels in ((one, other.levels), (other, one.levels)):
        is_bare = not axis.levels and not (axis.labelled and has_text(axis.labelled.labels))
        if (
            not (levels and is_bare and has_text(levels.labels))
            or _is_declared(levels)
            or are_dates(levels.labels)
        ):
            continue
        for source in axis.sources:
            if source.rank > 1:
                raise unlabelled(source.name, levels.ids[0], span)
            r.doubts.append(
                f"{source.name} has no labels, so it is taken in the order of {levels.ids[0].key}: "
                f"{abridged(map(repr, levels.labels))}. Give levels= to confirm or change that."
            )
    _check_against_row_names(r, one, other, span)
    one.join(other)


def _is_declared(levels: Axis) -> bool:
    return any(ids.is_order_meant for ids in levels.ids)


def _check_against_row_names(r: Resolver, one: Axis, other: Axis, span: Span) -> None:
    """A matrix over species, say, where a column that no line mentions names the rows in another order."""
    for axis, rows in ((one, other), (other, one)):
        labels = axis.labelled.labels if axis.labelled else ()
        if rows.kind is not Kind.ROWS or rows.labelled or not has_text(labels):
            continue
        for name in r.data.names:
            ids = r.glance(name) if r.data.shape(name) == (rows.length,) else []
            if ids != list(labels) and sorted(map(str, ids)) == sorted(map(str, labels)):
                raise ModelError(
                    f"{span} has the labels of the column {name!r}, but in another order.",
                    span,
                    f"Put it in the order of the rows, or pass the outcome as a Series indexed by {name}.",
                )
