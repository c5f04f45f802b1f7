"""Functions that put values together: `c`, `cbind`, `rbind`, `rep` and `diag`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cobnut.model.emit.emitter import MAX_ELEMENTS
from cobnut.model.errors import ModelError, sized
from cobnut.model.languages.syntax import Node, Span
from cobnut.model.resolve.alignment import Frame, aligned, fitted, frame_of, meet, widest
from cobnut.model.tree.axes import Axis, Kind
from cobnut.model.tree.terms import Apply, Repeated, Term

if TYPE_CHECKING:
    from cobnut.model.resolve.resolver import Resolver


def _places(parts: Sequence[Term]) -> str:
    return ", ".join(["{}"] * len(parts))


def _at_most(rank: int, parts: Sequence[Term], name: str) -> None:
    for part in parts:
        if len(part.axes) > rank:
            raise ModelError(f"{part.span} is {sized(part.shape)}, which {name} cannot join.", part.span)


def side_by_side(r: Resolver, operands: Sequence[Term], span: Span) -> Term:
    parts, axes = aligned(r, operands)
    return Apply(span, f"fn.side_by_side({_places(parts)})", parts, (*axes, Axis(len(parts))))


def _end_to_end(parts: Sequence[Term], span: Span) -> Term:
    has_vectors = any(part.axes for part in parts)
    template = f"fn.end_to_end({_places(parts)})" if has_vectors else f"np.array([{_places(parts)}])"
    length = sum(math.prod(part.shape) for part in parts)
    return Apply(span, template, parts, [Axis(length)], [axis for part in parts for axis in part.axes])


def combine(r: Resolver, node: Node) -> Term:
    """`c(...)` joins end to end; but of things that have a value in each row, it makes a row for each."""
    parts = list(map(r.number, node.children))
    by_row = [
        p for p in parts if p.axes and (p.each or p.axes[0].kind is Kind.LEVELS or r.may_be_rows(p.axes[0]))
    ]
    if node in r.widths:  # the distribution says how many elements a value has
        is_stacked = r.widths[node] == len(parts) and any(
            math.prod(part.shape) > 1 or part in by_row for part in parts
        )
    else:
        varying = [p for p in by_row if p.each or (p.parameters and p.axes[0].kind is not Kind.LEVELS)]
        is_stacked = len(by_row) > 1 or bool(varying)
    if len(parts) > 1 and is_stacked:
        return side_by_side(r, parts, node.span)
    _at_most(1, parts, "c")
    return parts[0] if len(parts) == 1 and parts[0].axes else _end_to_end(parts, node.span)


def columns(r: Resolver, node: Node) -> Term:
    parts = list(map(r.number, node.children))
    _at_most(2, parts, node.value)
    frame = widest(
        [frame_of(part, len(part.axes) - 1) for part in parts if part.axes] or [Frame((Axis(1),), node.span)]
    )
    parts = [fitted(r, part, frame, max(len(part.axes) - 1, 0)) for part in parts]
    width = sum(part.shape[1] if part.axes[1:] else 1 for part in parts)
    joined = [axis for part in parts for axis in part.axes[1:]]
    return Apply(node.span, f"fn.append_col({_places(parts)})", parts, (*frame.axes, Axis(width)), joined)


def rows(r: Resolver, node: Node) -> Term:
    parts = list(map(r.number, node.children))
    _at_most(2, parts, node.value)
    if node.value == "append_row" and all(len(part.axes) < 2 for part in parts):
        return _end_to_end(parts, node.span)
    frame = widest(
        [Frame(part.axes[-1:], part.span) for part in parts if part.axes] or [Frame((Axis(1),), node.span)]
    )
    parts = [meet(r, part, len(part.axes) - 1, frame.axes[0], frame) if part.axes else part for part in parts]
    parts = [part if part.axes else Repeated(part.span, frame.axes, [part]) for part in parts]
    height = sum(part.shape[0] if part.axes[1:] else 1 for part in parts)
    joined = [axis for part in parts for axis in part.axes[:-1]]
    return Apply(node.span, f"np.vstack([{_places(parts)}])", parts, (Axis(height), *frame.axes), joined)


def _check_size(size: int, span: Span) -> None:
    if not 0 < size <= MAX_ELEMENTS:
        raise ModelError(f"This must have from 1 to {MAX_ELEMENTS:,} elements.", span)


def repeat(r: Resolver, node: Node) -> Term:
    given = {name: child for name, child in zip(node.keywords, node.children, strict=True) if name}
    unnamed = [child for name, child in zip(node.keywords, node.children, strict=True) if not name]
    free = [name for name in ("x", "times", "each") if name not in given]
    given |= dict(zip(free, unnamed, strict=False))
    if "x" not in given or len(unnamed) > len(free) or not given.keys() <= {"x", "times", "each"}:
        raise ModelError("This is written rep(x, times) or rep(x, each=n).", node.span)
    value = r.number(given.pop("x"))
    _at_most(1, [value], node.value)
    counts = {name: r.whole_number(child) for name, child in given.items()}
    length = math.prod(value.shape) * math.prod(max(count, 0) for count in counts.values())
    _check_size(length, node.span)
    if not value.axes:
        return Repeated(
            node.span, [r.axis_of_size(*given.values()) if len(given) == 1 else Axis(length)], [value]
        )
    settings = "".join(f", {name}={count}" for name, count in counts.items())
    return Apply(node.span, f"fn.rep({{}}{settings})", [value], [Axis(length)], value.axes)


def diagonal(r: Resolver, operand: Term, span: Span) -> Term:
    """The identity of a size, a matrix from its diagonal, or the diagonal of a matrix."""
    _at_most(2, [operand], "diag")
    if not operand.axes:
        order = r.emitter.whole_number(operand)
        _check_size(order * abs(order), span)
        operand = Repeated(span, [Axis(order)], [Apply(span, "1.0", (), ())])
    if len(operand.axes) == 1:
        return Apply(span, "np.diag({})", [operand], operand.axes * 2)
    square = meet(r, operand, 1, operand.axes[0], Frame(operand.axes[:1], span))
    return Apply(span, "np.diag({})", [square], square.axes[:1])
