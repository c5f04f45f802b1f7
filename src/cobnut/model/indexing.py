"""Indices, and the levels that they give to an axis."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from cobnut.data.columns import is_text, missing_in
from cobnut.model.errors import ModelError, in_rows, sized
from cobnut.model.expressions import Located, Subset, aligned, follow, restricted
from cobnut.model.script import Axis, Expr
from cobnut.model.syntax import Node
from cobnut.support.text import abridged
from cobnut.target.variables import Label

if TYPE_CHECKING:
    from cobnut.model.graph import Graph

MAX_PARAMETER_SIZE = 5_000_000


class AbsentColumn(ModelError):
    """New data lack a column that the fitted data had."""


def distinct(values: np.ndarray) -> list[Label]:
    """In order, without the missing ones, and with whole numbers as integers."""
    values = np.ravel(values)
    labels = np.unique(values[~missing_in(values)]).tolist()
    return [int(label) if isinstance(label, float) and label.is_integer() else label for label in labels]


def positions_in(labels: Sequence[Label], values: np.ndarray) -> np.ndarray:
    """Where each value is among the labels, or -1."""
    found, inverse = np.unique(values, return_inverse=True)
    lookup = {label: position for position, label in enumerate(labels)}
    return np.array([lookup.get(value, -1) for value in found.tolist()], np.int64)[inverse].reshape(
        np.shape(values)
    )


def levels_of(graph: "Graph", sources: Sequence[Node]) -> Axis:
    """The union of the values of these index expressions: sorted, or in the order of their categories."""
    labels: dict[Label, None] = {}
    order: list[Label] = []
    for source in sources:
        if (column := graph.survey.columns.get(source.value, "")) in graph.table:
            graph.table.ids(column, source.span)
        labels |= dict.fromkeys(distinct(graph.ids(source, None).example))
        order += graph.table.order(column)
    if len({isinstance(label, str) for label in labels}) > 1:
        spans = " and ".join(dict.fromkeys(str(source.span) for source in sources))
        raise ModelError(f"{spans} index the same thing, but mix text with numbers.", sources[-1].span)
    if not labels:
        raise ModelError(f"{sources[0].span} has no values.", sources[0].span)
    rank = {label: position for position, label in reversed(list(enumerate(order)))}
    ordered = tuple(sorted(labels, key=lambda label: (rank.get(label, len(order)), label)))
    first = graph.ids(sources[0], None).example
    shuffled = np.shape(first) == (len(ordered),) and first.tolist() != list(ordered)
    name = sources[0].value if sources[0].kind == "name" else ""
    return Axis(ordered, name, tuple(sources), shuffled)


def with_new_levels(graph: "Graph", axis: Axis) -> Axis:
    """An axis of the fit, followed by the levels that only the new data have."""
    known, unseen = set(axis.labels), dict[Label, None]()
    for source in axis.sources:
        try:
            labels = distinct(graph.ids(source, None).example)
        except AbsentColumn:
            continue  # an error only if a line that is needed uses it
        if labels and isinstance(labels[0], str) != isinstance(axis.labels[0], str):
            raise ModelError(
                f"{source.span} has {labels[0]!r}, but in the fit they were like {axis.labels[0]!r}.",
                source.span,
            )
        unseen |= {label: None for label in labels if label not in known}
    return axis._replace(labels=(*axis.labels, *unseen))


def uses_of_axis(graph: "Graph", name: str, position: int) -> list[Node]:
    """The columns, and other arrays of data, that index this axis of a name anywhere."""
    survey = graph.survey
    indices = [index[position] for index in survey.indexings.get(name, []) if position < len(index)]
    return [
        index
        for index in indices
        if not (survey.takes_whole_axis(index) or index.is_range or index.is_call("c"))
        and survey.is_data(index)
        and graph.ids(index, None).shape
    ]


def _with_partners(graph: "Graph", sources: list[Node]) -> list[Node]:
    """`a <- z * sigma` with `a[home] - a[away]` gives `z[home]` the levels of both columns."""
    spelt = {str(source.span): source for source in sources}
    for name in graph.survey.definitions:
        for position in range(max(map(len, graph.survey.indexings.get(name, [])), default=0)):
            indices = [index[position] for index in graph.survey.indexings[name] if position < len(index)]
            if any(str(index.span) in spelt for index in indices):
                spelt |= {
                    str(use.span): use
                    for use in uses_of_axis(graph, name, position)
                    if str(use.span) not in spelt
                }
    return list(spelt.values())


def axis_of(graph: "Graph", name: str, position: int, size: Node | int | None) -> Axis:
    """From its declared size, which is a number or a column, and from the data that index it."""
    uses = uses_of_axis(graph, name, position)
    if isinstance(size, Node):
        if size.kind == "name" and not graph.survey.is_defined(size.value) and uses:
            return levels_of(graph, _with_partners(graph, uses))._replace(name=size.value)
        if size.kind == "blank" or not graph.survey.is_data(size):
            raise ModelError("A size must be a number or a column of the data.", size.span)
        if graph.ids(size, None).shape and not size.is_range:
            return levels_of(graph, _with_partners(graph, [size, *uses]))
        length = graph.ids(size, None).shape[0] if size.is_range else graph.whole_number(size)
        if not 0 < length <= MAX_PARAMETER_SIZE or (
            size.is_range and graph.whole_number(size.children[0]) != 1
        ):
            raise ModelError(f"A size must be a count from 1 to {MAX_PARAMETER_SIZE:,}.", size.span)
        size = length
    if not uses:
        return Axis.numbered(size or 1)
    levels = levels_of(graph, _with_partners(graph, uses))
    if size is None or len(levels.labels) == size:
        is_positions = size is not None and set(levels.labels) == set(range(1, size + 1))
        return levels._replace(labels=tuple(sorted(levels.labels))) if is_positions else levels
    return Axis.numbered(size)


def rows_for_levels(graph: "Graph", axes: Sequence[Axis]) -> Subset | None:
    """One row of the data for each level, so that a line about groups can use columns and nested groups."""
    if not axes or not (axis := axes[0]).sources:
        return None
    try:
        ids = graph.ids(axis.sources[0], None).example
    except AbsentColumn:
        return None
    if np.ndim(ids) != 1:
        return None
    groups = positions_in(axis.labels, ids)
    present, first = np.unique(groups, return_index=True)
    positions = np.zeros(len(axis.labels), np.int64)
    positions[present[present >= 0]] = first[present >= 0]
    complete = graph.fitted is not None or np.count_nonzero(present >= 0) == len(axis.labels)
    rows = Subset(len(ids), positions, groups, str(axis.sources[0].span))
    cells = np.meshgrid(*(each.labels for each in axes), indexing="ij")
    rows.crossed = {str(a.sources[0].span): c for a, c in zip(axes[1:], cells[1:], strict=True) if a.sources}
    return rows if complete else None


def _is_test(node: Node) -> bool:
    """As an index, a test chooses the elements for which it holds."""
    is_operator = node.kind in ("chain", "prefix")
    return node.is_call("is.na") or (
        is_operator and node.value[0] in ("==", "!=", "<", ">", "<=", ">=", "&", "|", "!")
    )


def _positions(graph: "Graph", base: Located, position: int, node: Node, rows: Subset | None) -> Expr:
    """The zero-based form of one index."""
    index, axis, length = graph.ids(node, rows), base.value.axis(position), base.value.shape[position]
    labels = axis.labels if axis else range(1, length + 1)
    if _is_test(node) and not (axis and axis.sources) and not index.inputs:
        mask = graph.translate(node, None).checked()
        if mask.shape == (length,):
            chosen = np.flatnonzero(mask.example)
            if not len(chosen):
                raise ModelError("No row meets this condition.", node.span)
            return Expr(graph.script.index("chosen", chosen), chosen)
    if index.inputs:
        if tuple(labels) != tuple(range(1, length + 1)) or np.any(index.example != np.round(index.example)):
            raise ModelError(
                "Only data or a discrete parameter that counts from 1 can be an index.", node.span
            )
        code = f"fn.position({index.code}, {length})"
        return index._replace(code=code, example=graph.script.evaluate(code, node.span), level=9, link=None)
    positions = positions_in(labels, index.example)
    absent = (positions < 0) & ~missing_in(index.example)
    if absent.any():
        value = distinct(np.asarray(index.example)[absent])[0]
        where = in_rows(absent, rows.positions if rows else None)
        if axis and axis.sources:
            raise ModelError(
                f"{base.span} has no level {value!r}{where}.",
                node.span,
                f"Its levels are {abridged(map(repr, labels), 20)}.",
            )
        advice = f"Indices count from 1. To index by labels, declare it as vector[{node.span}]."
        raise ModelError(
            f"The index {value!r}{where} is not from 1 to {length}, the size of {base.span}.",
            node.span,
            advice
            if is_text(index.example) or (index.shape and base.value.inputs)
            else "Indices count from 1.",
        )
    positions = np.maximum(positions, 0)
    code = graph.script.index(f"{node.span}_index", positions) if positions.ndim else str(positions)
    return index._replace(code=code, example=positions, level=9, link=None)


def index(graph: "Graph", node: Node, rows: Subset | None) -> Expr:
    head, *indices = node.children
    if all(map(graph.survey.takes_whole_axis, indices)):
        return graph.translate(head, rows)
    base = graph.translate(head, None, as_matrix=len(indices) > 1)
    if len(indices) > len(base.shape):
        raise ModelError(
            f"{head.span} is {sized(base.shape)}, so it cannot take {len(indices)} indices.", node.span
        )
    codes, kept, picks = [], list[Axis | None](), list[Located]()
    for position, child in enumerate(indices):
        if graph.survey.takes_whole_axis(child):
            codes.append(":")
            kept.append(base.axis(position))
            continue
        pick = _positions(graph, Located(base, head.span), position, child, None if child.is_range else rows)
        if child.is_range and np.all(np.diff(pick.example) == 1):
            codes.append(f"{pick.example[0]}:{pick.example[-1] + 1}")
            kept.append(None)
        else:
            codes.append(pick.code)
            kept += [None] * len(pick.shape) * (not any(earlier.value.shape for earlier in picks))
            picks.append(Located(pick, child.span))
    if picks:
        aligned(graph, picks)
    kept += map(base.axis, range(len(indices), len(base.shape)))
    by_row = any(pick.value.by_row for pick in picks) or (base.by_row and codes[0] == ":")
    if base.link and base.link[0] == "Softmax":  # each share needs all of its scores
        base = base._replace(link=None)
    value = follow(
        graph, base, f"[{', '.join(codes)}]", node.span, axes=tuple(kept) if any(kept) else (), by_row=by_row
    )
    fault = value.fault or next((pick.value.fault for pick in picks if pick.value.fault), None)
    inputs = value.inputs.union(*(pick.value.inputs for pick in picks))
    link = value.link and (value.link[0], value.link[1]._replace(inputs=inputs))
    value = value._replace(fault=fault, inputs=inputs, link=link)
    return restricted(graph, value, rows, node.span) if codes[0] == ":" else value
