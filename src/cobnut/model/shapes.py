"""The axes of a parameter: from its own line if that says, and otherwise from how it is used."""

from typing import TYPE_CHECKING

import numpy as np

from cobnut.data.columns import is_text
from cobnut.distributions.dist import FAMILIES
from cobnut.model import families
from cobnut.model.errors import ModelError
from cobnut.model.indexing import axis_of, distinct, uses_of_axis
from cobnut.model.options import GEOMETRIES, GEOMETRY_OF
from cobnut.model.script import Axis
from cobnut.model.syntax import Node, Statement
from cobnut.support.text import did_you_mean

if TYPE_CHECKING:
    from cobnut.model.graph import Graph


def declared_axes(graph: "Graph", name: str, statement: Statement) -> list[Axis]:
    """Those of `type[sizes]:name[indices]`: the indices, then the sizes."""
    sizes = list(statement.sizes)
    if statement.declared:
        if statement.declared not in GEOMETRY_OF:
            raise ModelError(
                f"There is no type {statement.declared!r}.",
                statement.span,
                did_you_mean(statement.declared, GEOMETRY_OF),
            )
        if statement.declared in ("real", "int") and [size.value for size in sizes] == [1]:
            sizes = []  # ulam's way to declare one number
        if GEOMETRIES[GEOMETRY_OF[statement.declared]][0].event_ndim == 2 and len(sizes) == 1:
            sizes *= 2
        wanted = {"vector": 1, "row_vector": 1, "matrix": 2}.get(statement.declared, len(sizes))
        if sizes and len(sizes) != wanted:
            raise ModelError(
                f"A {statement.declared} takes {wanted} size{'s' * (wanted > 1)}.", sizes[-1].span
            )
    else:
        for index in statement.indices:
            if index.kind in ("number", "text"):
                raise ModelError(
                    "A line is about a whole array, not one element of it.",
                    index.span,
                    f"Give it a size, and vectors as arguments: vector[2]:{name} ~ dnorm(c(0, 5), 1).",
                )
    # The members of c(a, b)[id] share their levels.
    by_member = [
        [axis_of(graph, member, k, size) for k, size in enumerate([*statement.indices, *sizes])]
        for member in statement.names
    ]
    return [max(axes, key=lambda axis: len(axis.labels)) for axes in zip(*by_member, strict=True)]


def rank_in_use(graph: "Graph", name: str) -> int:
    indexings = graph.survey.indexings.get(name, [])
    return max(
        (len(indices) for indices in indexings if not all(map(graph.survey.takes_whole_axis, indices))),
        default=0,
    )


def axis_in_use(graph: "Graph", name: str, position: int) -> Axis:
    """The levels of the data that index it, or else as many elements as its largest literal index."""
    if uses_of_axis(graph, name, position):
        return axis_of(graph, name, position, None)
    indices = [index[position] for index in graph.survey.indexings[name] if position < len(index)]
    literals = [node for index in indices for node in index.walk() if node.kind == "number"]
    if not literals or any(index.names() for index in indices):
        raise ModelError(
            f"The size of {name} is not known.", indices[0].span, f"Declare it, as in vector[3]:{name}."
        )
    return axis_of(graph, name, position, max(literals, key=lambda node: node.value))


def _width(graph: "Graph", statement: Statement, call: Node) -> tuple[int, bool] | None:
    """How many elements or categories each value on this line has, and whether there are many values."""
    if len(statement.targets) > 1:
        return len(statement.targets), True
    arguments = [(role, node) for _, role, node in families.arguments_of(call)]
    if statement.names[0] not in graph.survey.priors:
        values = graph.as_given(statement.targets[0]).example
        if any(role == "mean" for role, _ in arguments) or "multinom" in call.value:
            return (np.shape(values)[-1], np.ndim(values) > 1) if np.ndim(values) else None
        if is_text(values):
            return len(graph.categories(statement.targets[0])), True
        first = next((graph.whole_number(node) for role, node in arguments if role == "setting"), 1)
        count = max([float(label) for label in distinct(values)], default=0) - first + 1
        if not 2 <= count <= 1000:
            raise ModelError(
                f"{statement.targets[0].span} must number 2 to 1000 categories, counting from {first}.",
                statement.targets[0].span,
            )
        return int(count), True
    name = statement.names[0]
    axes, rank = declared_axes(graph, name, statement), rank_in_use(graph, name)
    if axes and len(axes) >= rank and (statement.sizes or len(axes) > 1):
        return len(axes[-1].labels), len(axes) > 1
    means = [node for role, node in arguments if role == "mean" and node.value not in graph.survey.priors]
    if means and (shape := graph.number(means[0], None).shape):
        return shape[-1], bool(axes) and (rank > len(axes) or shape != (len(axes[-1].labels),))
    if rank > len(axes):
        return len(axis_in_use(graph, name, rank - 1).labels), rank > 1
    return (len(axes[-1].labels), False) if axes else None


def _shape_as_argument(
    graph: "Graph", name: str, statement: Statement, call: Node, role: str
) -> tuple[int, ...] | None:
    if role == "weights":
        count = len(call.children) - 1
        prior = graph.survey.priors[name].right
        return (
            (count,)
            if count > 2 or (count == 2 and FAMILIES.get(prior.value) is FAMILIES["dirichlet"])
            else None
        )
    if role not in ("matrix", "scales", "mean", "shares", "scores", "cutpoints"):
        return None
    found = _width(graph, statement, call)
    if found is None:
        return None
    width, has_many_values = found
    if role in ("mean", "scales") and not has_many_values:
        # One long vector, such as a Gaussian process, has one mean; and one scale, unless its
        # correlations are parameters.
        matrices = [node for _, other, node in families.arguments_of(call) if other == "matrix"]
        if role == "mean" or not any(node.value in graph.survey.priors for node in matrices):
            return None
    return {"matrix": (width, width), "cutpoints": (width - 1,)}.get(role, (width,))


def shape_in_use(graph: "Graph", name: str) -> tuple[int, ...] | None:
    """The shape that another line needs this parameter to have."""

    def is_it(node: Node) -> bool:
        return node.kind == "name" and node.value == name

    for statement, call, role in graph.survey.uses.get(name, []):
        if shape := _shape_as_argument(graph, name, statement, call, role):
            return shape
    for node in graph.survey.products:
        if node.is_call("compose_noncentered") and len(node.children) == 3:
            sigma, factor, z = node.children
            if is_it(sigma) or is_it(factor):
                return graph.number(z, None).shape[:1] * (1 if is_it(sigma) else 2)
        elif (
            node.kind == "chain"
            and is_it(node.children[1])
            and name not in graph.survey.reads(node.children[0])
        ):
            shape = graph.number(node.children[0], None, as_matrix=True).shape
            if len(shape) == 2:
                return shape[1:]
    return None


def axes_before_prior(graph: "Graph", name: str, statement: Statement) -> list[Axis]:
    """All that is known without translating the prior, which may add the last axes."""
    axes = declared_axes(graph, name, statement)
    if not axes:
        start = graph.start.get(name)
        shape = start.shape if start is not None and start.ndim else shape_in_use(graph, name)
        if shape is not None:
            return [axis_of(graph, name, k, length) for k, length in enumerate(shape)]
    for position in range(len(axes), rank_in_use(graph, name)):
        if not uses_of_axis(graph, name, position):
            break
        axes.append(axis_in_use(graph, name, position))
    return axes
