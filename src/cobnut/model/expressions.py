"""Operators, and the rules by which shapes combine."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cobnut.data.columns import is_text, missing_in
from cobnut.model.errors import ModelError, in_rows, sized
from cobnut.model.script import Axis, Expr
from cobnut.model.syntax import Node, Span
from cobnut.support.text import abridged

if TYPE_CHECKING:
    from cobnut.model.graph import Graph

# Our operator -> Python's, and how tightly that binds.
_ARITHMETIC = {
    "+": ("+", 1), "-": ("-", 1), "*": ("*", 2), ".*": ("*", 2), "/": ("/", 2),
    "%%": ("%", 2), "%/%": ("//", 2),
}  # fmt: skip
_NEGATION, _POWER = 3, 4
# Longer chains are broken into steps, which keeps every syntax tree shallow.
_LONGEST_CHAIN = 24
MAX_ELEMENTS = 10**8


class Subset:
    """Some of the `count` rows of the data, to which an expression is restricted.

    For a line about the levels of a group, `positions` has one row of each level, and `groups`
    has the level of every row. If the line has further indices, `crossed` has their labels in each cell.
    """

    def __init__(
        self, count: int, positions: np.ndarray, groups: np.ndarray | None = None, name: str = ""
    ) -> None:
        self.count, self.positions, self.groups, self.name = count, positions, groups, name
        self.crossed: dict[str, np.ndarray] = {}


class Located(NamedTuple):
    value: Expr
    span: Span


def number(x: float) -> Expr:
    code = "np.inf" if x == np.inf else repr(float(x))
    return Expr(code, np.float64(x))


def numeric(value: Expr, span: Span) -> Expr:
    if is_text(value.example):
        texts = np.ravel(value.example).tolist()
        words = [text for text in texts if text.strip("0123456789.+-eE ")] or texts or [""]
        raise ModelError(
            f"{span} is text, such as {words[0]!r}, where a number is needed.",
            span,
            "Text can be an index, as in a[group], or be compared, as in group == 'north'. "
            "So can dates and durations; for arithmetic, convert them to numbers in a unit of your choice.",
        )
    return value


def derived(graph: "Graph", code: str, span: Span, operands: Sequence[Expr], **known: Any) -> Expr:
    """The value of some code that reads these operands."""
    example = graph.script.evaluate(code, span)
    example = np.float64(example) if isinstance(example, float) else example
    inputs = frozenset[str]().union(*(operand.inputs for operand in operands))
    fault = next((operand.fault for operand in operands if operand.fault), None)
    if not inputs and isinstance(example, np.ndarray | np.generic | float):
        holes = missing_in(example)
        if not np.any(holes):
            fault = None
        elif fault is None:
            fault = ModelError(f"This is not a number{in_rows(holes)}.", span)
    if "by_row" not in known and isinstance(example, np.ndarray):
        known["by_row"] = any(
            operand.by_row and operand.shape[:1] == example.shape[:1] for operand in operands
        )
    return Expr(code, example, inputs, fault=fault, **known)


def follow(graph: "Graph", value: Expr, suffix: str, span: Span, **known: Any) -> Expr:
    """`value[...]`, keeping its link."""
    link = value.link and (value.link[0], follow(graph, value.link[1], suffix, span, **known))
    return derived(graph, value.within(9) + suffix, span, [value], link=link, **known)


def restricted(graph: "Graph", value: Expr, rows: Subset | None, span: Span) -> Expr:
    """The chosen rows of a value, if it has one element for each row."""
    axis = value.axis(0)
    if rows is None or value.shape[:1] != (rows.count,) or (axis and axis.sources):
        return value
    if rows.groups is not None:
        varies = (value.example != value.example[rows.positions][rows.groups]) & ~missing_in(value.example)
        varies[rows.groups < 0] = False
        if varies.any():
            raise ModelError(
                f"{span} must have one value for each level of {rows.name}, but differs{in_rows(varies)}.",
                span,
                "A line about groups can only use what is constant within each group.",
            )
    axes = (None, *value.axes[1:]) if value.axes else ()
    chosen = follow(graph, value, f"[{graph.constant('rows', rows.positions)}]", span, axes=axes, by_row=True)
    if chosen.fault and not chosen.inputs:
        return chosen._replace(fault=missing_values(chosen.example, span, rows.positions))
    return chosen


def missing_values(values: Any, span: Span, positions: np.ndarray | None = None) -> ModelError | None:
    holes = missing_in(values)
    if not np.any(holes):
        return None
    return ModelError(
        f"{span} has missing values{in_rows(holes, positions)}.",
        span,
        "Drop those rows; or, for a continuous variable, give it a ~ line of its own to have them imputed. "
        "Only the fitted data are imputed, never new data.",
    )


def aligned(graph: "Graph", operands: Sequence[Located]) -> tuple[list[Expr], tuple[Axis | None, ...]]:
    """Operands that NumPy will combine element by element, and the axes of the result.

    Lengths are never recycled. Against a matrix, a vector runs down its rows where it can, as in R.
    """
    widest = max(operands, key=lambda operand: (len(operand.value.shape), np.size(operand.value.example)))
    shape, values = widest.value.shape, []
    axes: list[Axis | None] = [None] * len(shape)
    for value, span in operands:
        if value.shape not in ((), (1,), shape):
            across = any(_runs_across(value, other) for other, _ in operands if other.shape == shape)
            if value.shape == shape[:1] and not across:
                spread = (value.axis(0), *[None] * (len(shape) - 1))
                value = follow(graph, value, f"[:{', None' * (len(shape) - 1)}]", span, axes=spread)
            elif value.shape != shape[-len(value.shape) :]:
                raise ModelError(
                    f"{span} is {sized(value.shape)}, but {widest.span} is {sized(shape)}.",
                    span,
                    _advice_on_lengths(value, span) or _advice_on_lengths(*widest),
                )
        for k, axis in enumerate(value.axes, len(shape) - len(value.axes)):
            known = axes[k]
            if axis and known and axis.sources and known.sources and axis.labels != known.labels:
                raise ModelError(
                    f"{span} has the levels {abridged(axis.labels)}, and cannot be paired with "
                    f"{abridged(known.labels)}.",
                    span,
                )
            if axis and len(axis.labels) == shape[k] and not (known and known.sources):
                axes[k] = axis
        values.append(value)
    _refuse_levels_against_rows(operands, axes)
    return values, tuple(axes) if any(axes) else ()


def _runs_across(vector: Expr, matrix: Expr) -> bool:
    """Whether a vector's levels are those of a matrix's columns, and not of its rows."""
    own, first, last = (axis and axis.name for axis in (vector.axis(0), matrix.axis(0), matrix.axis(-1)))
    return bool(own) and own == last != first


def _advice_on_lengths(value: Expr, span: Span) -> str:
    axis = value.axis(0)
    return (
        f"For one value in each row, write {span}[{axis.name}]."
        if axis and axis.sources and axis.name
        else ""
    )


def _refuse_levels_against_rows(operands: Sequence[Located], axes: Sequence[Axis | None]) -> None:
    """With one row for each level, lengths agree even where the order does not."""
    if len(axes) == 1 and axes[0] and axes[0].shuffled and any(operand.value.by_row for operand in operands):
        value, span = next(operand for operand in operands if operand.value.axis(0))
        raise ModelError(
            f"{span} is in the order of its levels, and the rows are not.",
            span,
            _advice_on_lengths(value, span),
        )


def elementwise(graph: "Graph", template: str, operands: Sequence[Located], span: Span) -> Expr:
    values, axes = aligned(graph, operands)
    return derived(graph, template.format(*(value.code for value in values)), span, values, axes=axes)


def prefix(graph: "Graph", node: Node, rows: Subset | None) -> Expr:
    operand = graph.number(node.children[0], rows)
    if node.value == "!":
        return _test(graph, "{} == 0", [Located(operand, node.span)], node.span)
    code = f"-{operand.within(_NEGATION)}"
    return derived(graph, code, node.span, [operand], axes=operand.axes, level=_NEGATION)


def chain(graph: "Graph", node: Node, rows: Subset | None) -> Expr:
    if node.is_range:
        start, end = (graph.whole_number(child) for child in node.children)
        if not 0 <= end - start < MAX_ELEMENTS:
            raise ModelError(f"The range {start}:{end} runs backwards or is too long.", node.span)
        return derived(graph, f"np.arange({start}.0, {end + 1}.0)", node.span, [])
    if node.value[0] in ("==", "!="):
        return _equality(graph, node, rows)
    first = node.children[0]
    left = Located(graph.number(first, rows, as_matrix=node.value[0] == "%*%"), first.span)
    for count, (operator, child) in enumerate(zip(node.value, node.children[1:], strict=True), 1):
        if operator == "%*%":
            right = Located(graph.number(child, None, as_matrix=True), child.span)
        else:
            right = Located(graph.number(child, rows), child.span)
        span = node.span.to(child.span) if count < len(node.value) else node.span
        value = _binary(graph, operator, left, right, span)
        left = Located(graph.script.step("partial", value) if count % _LONGEST_CHAIN == 0 else value, span)
    return left.value


def _binary(graph: "Graph", operator: str, left: Located, right: Located, span: Span) -> Expr:
    if operator == "%*%" or (operator == "*" and _is_matrix_product(left.value, right.value, span)):
        return _matrix_product(graph, left, right, span)
    if operator in ("&", "|"):
        return _test(graph, f"({{}} != 0) {operator} ({{}} != 0)", [left, right], span)
    if operator not in _ARITHMETIC and operator != "^":
        return _test(graph, f"{{}} {operator} {{}}", [left, right], span)
    (a, b), axes = aligned(graph, [left, right])
    if operator == "^":
        # A whole exponent is cheaper, and np.power gives NaN where Python's ** gives a complex number.
        is_whole = b.code.endswith(".0") and b.code[:-2].isdigit()
        code = f"{a.within(9)} ** {b.code[:-2]}" if is_whole and a.inputs else f"np.power({a.code}, {b.code})"
        return derived(graph, code, span, [a, b], axes=axes, level=_POWER)
    symbol, level = _ARITHMETIC[operator]
    return derived(
        graph, f"{a.within(level)} {symbol} {b.within(level + 1)}", span, [a, b], axes=axes, level=level
    )


def _test(graph: "Graph", template: str, operands: list[Located], span: Span) -> Expr:
    """One where a test holds and zero where it does not. A missing value stays missing."""
    result = elementwise(graph, f"fn.indicator({template})", operands, span)
    unknown = [operand for operand in operands if operand.value.fault and not operand.value.inputs]
    if result.inputs or not unknown:
        return result
    holes = np.zeros(result.shape, bool)
    for value in aligned(graph, operands)[0]:
        holes = holes | missing_in(value.example)
    if "&" in template or "|" in template:  # as in R, one known side may settle the test
        settled = 0 if "&" in template else 1
        for value, _ in operands:
            holes = holes & ~(~missing_in(value.example) & ((value.example != 0) == settled))
    example = np.where(holes, np.nan, result.example)[()]
    fault = unknown[0].value.fault if holes.any() else None
    return result._replace(code=graph.constant("test", example), example=example, fault=fault)


def _equality(graph: "Graph", node: Node, rows: Subset | None) -> Expr:
    operands = [Located(graph.translate(child, rows), child.span) for child in node.children]
    if is_text(operands[0].value.example) != is_text(operands[1].value.example):
        raise ModelError("This compares text with a number.", node.span)
    for literal, other in (node.children, node.children[::-1]):
        if literal.kind == "text" and graph.fitted is None:
            levels = np.unique(graph.translate(other, None).example).tolist()
            if literal.value not in levels:
                raise ModelError(
                    f"{other.span} is never {literal.value!r}.",
                    literal.span,
                    f"Its values are {abridged(map(repr, levels))}.",
                )
    return _test(graph, f"{{}} {node.value[0]} {{}}", operands, node.span)


def _is_matrix_product(left: Expr, right: Expr, span: Span) -> bool:
    """In `ulam`, as in Stan, a matrix times a vector is their product."""
    if len(left.shape) != 2 or not right.shape or left.shape[1] != right.shape[0]:
        return False
    if left.shape == right.shape:
        raise ModelError(
            "Between square matrices, * is ambiguous.",
            span,
            "Write %*% for their product, or .* to multiply element by element.",
        )
    return len(right.shape) == 2 or not (right.by_row and left.shape[0] == right.shape[0] and left.by_row)


def _matrix_product(graph: "Graph", left: Located, right: Located, span: Span) -> Expr:
    a, b = left.value, right.value
    if not a.shape or not b.shape or a.shape[-1] != b.shape[0]:
        raise ModelError(
            f"These cannot be multiplied as matrices: {left.span} is {sized(a.shape)}, "
            f"and {right.span} is {sized(b.shape)}.",
            span,
        )
    axes = (*map(a.axis, range(len(a.shape) - 1)), *map(b.axis, range(1, len(b.shape))))
    code = f"{a.within(2)} @ {b.within(3)}"
    product = derived(graph, code, span, [a, b], axes=axes if any(axes) else (), level=2)
    return follow(graph, product, "[:, 0]", span) if product.shape[1:] == (1,) else product
