"""Arithmetic, tests and products."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from cobnut.model.errors import ModelError, sized
from cobnut.model.languages.syntax import Node, Span
from cobnut.model.resolve.alignment import Frame, aligned, frame_of, mismatch, paired
from cobnut.model.tree.axes import Axis, Kind
from cobnut.model.tree.terms import (
    Elementwise,
    Index,
    Literal,
    MatrixProduct,
    Named,
    Pick,
    Range,
    Term,
    Test,
)
from cobnut.support.text import abridged

if TYPE_CHECKING:
    from cobnut.model.resolve.resolver import Resolver

# Our operator -> Python's, and how tightly that binds.
_ARITHMETIC = {
    "+": ("+", 1), "-": ("-", 1), "*": ("*", 2), ".*": ("*", 2), "/": ("/", 2),
    "%%": ("%", 2), "%/%": ("//", 2),
}  # fmt: skip
_NEGATION, _POWER = 3, 4
# Longer chains are broken into steps, which keeps every tree shallow.
_LONGEST_CHAIN = 24

E = TypeVar("E", bound=Elementwise)


def elementwise(
    r: Resolver, kind: type[E], template: str, operands: Sequence[Term], span: Span, *levels: int
) -> E:
    """`levels` says how tightly the template binds, and then how tightly each operand must."""
    parts, axes = aligned(r, operands)
    return kind(span, template, parts, axes, (), levels[0] if levels else 9, levels[1:])


def test(r: Resolver, template: str, operands: Sequence[Term], span: Span) -> Test:
    return elementwise(r, Test, f"fn.indicator({template})", operands, span)


def _negated(r: Resolver, operand: Term, span: Span) -> Term:
    return elementwise(r, Elementwise, "-{}", [operand], span, _NEGATION, _NEGATION)


def prefix(r: Resolver, node: Node) -> Term:
    if node.value == "~":
        raise ModelError("A formula goes inside model.matrix(...), or to cn.Model.from_formula.", node.span)
    operand = r.number(node.children[0])
    return test(r, "{} == 0", [operand], node.span) if node.value == "!" else _negated(r, operand, node.span)


def chain(r: Resolver, node: Node) -> Term:
    if node.value[0] == ":" and not node.is_range:
        raise ModelError("These operators do not chain.", node.span)
    if "%in%" in node.value:
        return _membership(r, node)
    if node.is_range:
        ends = Range(node.span, (), [r.one(r.number(child)) for child in node.children])
        ends.axes = (Axis(len(r.emitter.value(ends).example)),)
        return ends
    if node.value[0] in ("==", "!="):
        return _equality(r, node)
    operands = [r.number(child, as_matrix=node.value[0] == "%*%") for child in node.children]
    return _folded(r, node.value, operands, node)


def _folded(r: Resolver, operators: Sequence[str], operands: list[Term], node: Node) -> Term:
    if operators[0] in "+-" and len(operands) > _LONGEST_CHAIN:
        signs, sums = ["+", *operators], list[Term]()
        for k in range(0, len(operands), _LONGEST_CHAIN):
            first, *rest = operands[k : k + _LONGEST_CHAIN]
            first = first if signs[k] == "+" else _negated(r, first, first.span)
            part = _folded(r, signs[k + 1 : k + _LONGEST_CHAIN], [first, *rest], node) if rest else first
            sums.append(Named("partial", part))
        return _folded(r, ["+"] * (len(sums) - 1), sums, node)
    left = operands[0]
    for count, (operator, right) in enumerate(zip(operators, operands[1:], strict=True), 1):
        span = node.span.to(right.span) if count < len(operators) else node.span
        left = binary(r, operator, left, right, span, is_reduced=node in r.reduced)
        left = Named("partial", left) if count % _LONGEST_CHAIN == 0 else left
    return left


def binary(r: Resolver, operator: str, left: Term, right: Term, span: Span, is_reduced: bool = False) -> Term:
    if operator == "%*%" or (operator == "*" and _is_product(left, right, span, is_reduced)):
        return product(r, left, right, span)
    if operator in ("&", "|"):
        result = test(r, f"({{}} != 0) {operator} ({{}} != 0)", [left, right], span)
        result.settled_by = operator == "|"
        return result
    if operator == "^":
        # A whole exponent is cheaper, and np.power gives NaN where Python's ** gives a complex number.
        if left.parameters and isinstance(right, Literal) and right.value in range(2**20):
            return elementwise(r, Elementwise, f"{{}} ** {int(right.value)}", [left], span, _POWER, 9)
        return elementwise(r, Elementwise, "np.power({}, {})", [left, right], span)
    if operator not in _ARITHMETIC:
        return test(r, f"{{}} {operator} {{}}", [left, right], span)
    symbol, level = _ARITHMETIC[operator]
    return elementwise(r, Elementwise, f"{{}} {symbol} {{}}", [left, right], span, level, level, level + 1)


def _equality(r: Resolver, node: Node) -> Term:
    operands = [r.term(child) for child in node.children]
    if operands[0].is_text != operands[1].is_text:  # cells that look like numbers may be compared as text
        operands = [
            x if x.is_text else r.label(n, as_text=True) for x, n in zip(operands, node.children, strict=True)
        ]
    if operands[0].is_text != operands[1].is_text:
        raise ModelError("This compares text with a number.", node.span)
    for literal, other in (operands, operands[::-1]):
        if isinstance(literal, Literal) and literal.is_text:
            levels = np.unique(r.emitter.value(other).example).tolist()
            if literal.value not in levels:
                advice = f"Its values are {abridged(map(repr, levels))}."
                raise ModelError(f"{other.span} is never {literal.value!r}.", literal.span, advice)
    return test(r, f"{{}} {node.value[0]} {{}}", operands, node.span)


def _membership(r: Resolver, node: Node) -> Term:
    value, options = node.children[0], node.children[-1]
    if len(node.children) > 2 or not options.is_call("c") or not options.children:
        raise ModelError("This is written x %in% c('north', 'east').", node.span)
    tests = [r.term(Node("chain", ("==",), node.span, (value, option))) for option in options.children]
    return test(
        r, "{} > 0", [_folded(r, ["+"] * (len(tests) - 1), tests, node) if tests[1:] else tests[0]], node.span
    )


def _is_product(left: Term, right: Term, span: Span, is_reduced: bool) -> bool:
    """In `ulam`, as in Stan, a matrix times a vector is their product.

    Inside a function that works within each row, as in sum(X[i, ] * b), a row times a vector is R's.
    """
    if len(left.axes) != 2 or len(right.axes) not in (1, 2) or right.each:
        return False
    if len(right.axes) == 1:
        return not (left.each and is_reduced)
    if left.shape != right.shape or left.shape[0] != left.shape[1]:
        return left.shape[1] == right.shape[0]
    is_square = [term.axes[0].same(term.axes[1]) for term in (left, right)]
    has_rows = [term.axes[0].kind >= Kind.ROWS for term in (left, right)]
    if is_square[0] != is_square[1]:
        return True
    if has_rows[0] and not is_square[0] and (has_rows[1] or right.axes[0].kind is Kind.FREE):
        return not has_rows[1]
    advice = "Write %*% for their product, or .* to multiply element by element."
    raise ModelError("Between square matrices, * is ambiguous.", span, advice)


def preferred(axes: Sequence[Axis]) -> int:
    """Which of these the others are to be lined up with."""
    return max(range(len(axes)), key=lambda k: axes[k].kind is Kind.LEVELS)


def along(r: Resolver, term: Term, position: int, axis: Axis, owner: Frame, is_mixed: bool) -> Term:
    """A term with this axis of another. If the result mixes along it, no label may be left out."""
    met = paired(r, term, position, axis, owner)
    if is_mixed and met.shape != term.shape:
        raise mismatch(term, owner)
    return met


def product(r: Resolver, left: Term, right: Term, span: Span) -> Term:
    if not 0 < len(left.axes) < 3 or not 0 < len(right.axes) < 3 or left.shape[-1] != right.shape[0]:
        if len(left.axes) == 1 and right.shape in ((), (1,)):  # a matrix of one column, read as a vector
            return binary(r, ".*", left, right, span)
        raise ModelError(
            f"These cannot be multiplied as matrices: {left.span} is {sized(left.shape)}, "
            f"and {right.span} is {sized(right.shape)}.",
            span,
            "To multiply element by element, write .* instead.",
        )
    owner, inner = [(frame_of(left), left.axes[-1]), (frame_of(right), right.axes[0])][
        preferred([left.axes[-1], right.axes[0]])
    ]
    left, right = (
        along(r, left, len(left.axes) - 1, inner, owner, True),
        along(r, right, 0, inner, owner, True),
    )
    axes = (*left.axes[:-1], *right.axes[1:])
    result = MatrixProduct(span, "{} @ {}", [left, right], axes, right.axes[:1], 2, (2, 3))
    if result.shape[1:] == (1,) and axes[1].kind is not Kind.ROWS:
        return Index(span, result, [None, Pick(Literal(span, 1.0))], axes[:1])
    return result
