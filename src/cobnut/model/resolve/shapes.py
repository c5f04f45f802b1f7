"""The axes of a parameter: from its own line if that says, and otherwise from how it is used."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cobnut.distributions.dist import FAMILIES
from cobnut.model.emit.indices import distinct
from cobnut.model.errors import ModelError
from cobnut.model.languages.syntax import Node, Statement
from cobnut.model.options import GEOMETRIES, GEOMETRY_OF
from cobnut.model.resolve import arguments
from cobnut.model.resolve.levels import axis_of, uses_of_axis
from cobnut.model.resolve.names import SPECIAL
from cobnut.model.tree.axes import Axis
from cobnut.support.text import did_you_mean

if TYPE_CHECKING:
    from cobnut.model.resolve.resolver import Resolver


def declared_axes(r: Resolver, statement: Statement) -> list[Axis]:
    """Those of `type[sizes]:name[indices]`: the indices, then the sizes."""
    sizes, kind, is_square = list(statement.sizes), statement.declared, False
    if kind:
        if kind not in GEOMETRY_OF:
            raise ModelError(f"There is no type {kind!r}.", statement.span, did_you_mean(kind, GEOMETRY_OF))
        if kind in ("real", "int") and [size.value for size in sizes] == [1]:
            sizes = []  # ulam's way to declare one number
        is_square = GEOMETRIES[GEOMETRY_OF[kind]][0].event_ndim == 2 and len(sizes) == 1
        wanted = {"vector": 1, "row_vector": 1, "matrix": 2}.get(kind, len(sizes))
        if sizes and len(sizes) != wanted:
            raise ModelError(f"A {kind} takes {wanted} size{'s' * (wanted > 1)}.", sizes[-1].span)
    # The members of c(a, b)[id] share their levels.
    given = enumerate([*statement.indices, *sizes])
    axes = [axis_of(r, statement.names, k, size, k < len(statement.indices)) for k, size in given]
    return axes + axes[-1:] * is_square


def rank_in_use(r: Resolver, name: str) -> int:
    indexings = r.names.indexings.get(name, [])
    return max((len(each) for each in indexings if not all(map(r.names.takes_whole_axis, each))), default=0)


def axis_in_use(r: Resolver, name: str, position: int) -> Axis:
    """The levels of the data that index it, or else as many elements as its largest literal index."""
    if uses_of_axis(r, name, position):
        return axis_of(r, [name], position, None)
    indices = [index[position] for index in r.names.indexings[name] if position < len(index)]
    literals = [node for index in indices for node in index.walk() if node.kind == "number"]
    if not literals or any(index.names() for index in indices):
        raise ModelError(
            f"The size of {name} is not known.", indices[0].span, f"Declare it, as in vector[3]:{name}."
        )
    return axis_of(r, [name], position, max(literals, key=lambda node: node.value))


def has_a_vector_for_each_level(r: Resolver, statement: Statement) -> bool:
    """Whether `v[id] ~ multi_normal(...)` shows that it is not one long vector, as a Gaussian process is."""
    name = statement.names[0]
    means = [node for _, role, node in arguments.arguments_of(statement.right) if role == "mean"]
    roles = {role for role, indices in r.names.roles.get(name, ()) if indices}
    is_a_row = bool(roles & arguments.OWN_AXES.keys()) and not any(
        arguments.event_rank(s.right) and len(s.targets) == 1 and len(r.shape_on_the_left(s)) == 1
        for s in r.names.observations
    )
    return rank_in_use(r, name) > len(statement.indices) or is_a_row or any(m.is_call("c") for m in means)


def width(r: Resolver, statement: Statement, call: Node) -> tuple[int, bool] | None:
    """How many elements or categories each value on this line has, and whether there are many values."""
    if len(statement.targets) > 1:
        return len(statement.targets), True
    given = [(role, node) for _, role, node in arguments.arguments_of(call)]
    name = statement.names[0]
    if name not in r.names.priors:
        if arguments.event_rank(call):
            shape = r.shape_on_the_left(statement)
            return (shape[-1], len(shape) > 1) if shape else None
        if labels := r.categories(statement):
            return len(labels), True
        first = next((r.whole_number(node) for role, node in given if role == "setting"), 1)
        values = r.emitter.value(r.as_given(statement.targets[0])).example
        count = max([float(label) for label in distinct(values)], default=0) - first + 1
        if not 2 <= count <= 1000:
            span = statement.targets[0].span
            raise ModelError(f"{span} must number 2 to 1000 categories, counting from {first}.", span)
        return int(count), True
    if not arguments.event_rank(call):  # a parameter's own size says nothing of its categories
        return None
    axes, rank = declared_axes(r, statement), rank_in_use(r, name)
    if axes and len(axes) >= rank and (statement.sizes or len(axes) > 1):
        return axes[-1].length, len(axes) > 1
    means = [node for role, node in given if role == "mean" and node.value not in r.names.priors]
    if means and (shape := r.number(means[0]).shape):
        is_long = len(shape) == 1 and (shape == (axes[-1].length,) if axes else True)
        return shape[-1], bool(axes) and (has_a_vector_for_each_level(r, statement) or not is_long)
    if rank > len(axes):
        return axis_in_use(r, name, rank - 1).length, rank > 1
    return (axes[-1].length, False) if axes else None


def _shape_as_argument(
    r: Resolver, name: str, statement: Statement, call: Node, role: str
) -> tuple[int, ...] | None:
    if role == "weights":
        count, prior = len(call.children) - 1, r.names.priors[name].right
        is_vector = count > 2 or (count == 2 and FAMILIES.get(prior.value) is FAMILIES["dirichlet"])
        return (count,) if is_vector else None
    own = r.names.priors[name].right
    sizers = (
        [x for _, kind, x in arguments.arguments_of(own) if kind == "concentrations"]
        if own.is_call(*FAMILIES)
        else []
    )
    if any(r.number(node).axes for node in sizers):  # a category that the data lack may still have a share
        return None
    if role not in arguments.OWN_AXES or role == "concentrations" or not (found := width(r, statement, call)):
        return None
    count, has_many_values = found
    if role in ("mean", "scales") and not has_many_values:
        # One long vector, such as a Gaussian process, has one mean; and one scale, unless its
        # correlations are parameters.
        matrices = [
            node for _, other, node in arguments.arguments_of(call) if arguments.OWN_AXES.get(other) == 2
        ]
        if role == "mean" or not any(node.value in r.names.priors for node in matrices):
            return None
    return (count - (role == "cutpoints"),) * arguments.OWN_AXES[role]


def shape_in_use(r: Resolver, name: str) -> tuple[int, ...] | None:
    """The shape that another line needs this parameter to have."""

    def is_it(node: Node) -> bool:
        return node.kind == "name" and node.value == name

    for statement, call, role in r.names.uses.get(name, []):
        if shape := _shape_as_argument(r, name, statement, call, role):
            return shape
    for node in r.names.products:
        if node.is_call("compose_noncentered") and len(node.children) == 3:
            sigma, factor, z = node.children
            if is_it(sigma) or is_it(factor):
                return r.number(z).shape[:1] * (1 if is_it(sigma) else 2)
        elif node.kind == "chain" and is_it(node.children[1]) and name not in r.names.reads(node.children[0]):
            shape = r.number(node.children[0], as_matrix=True).shape
            if len(shape) == 2:
                return shape[1:]
    return None


def _one_for_each_row(r: Resolver, statement: Statement) -> Axis:
    """Of `e[i] ~ dnorm(0, s)`."""
    name, lengths = statement.names[0], {rows.length for rows in r.rows}
    if len(lengths) != 1:
        reason = f"{name} has a value for each row, but the outcomes do not say how many rows there are."
        raise ModelError(reason, statement.span, f"Declare it, as in vector[N]:{name}.")
    return axis_of(r, statement.names, 0, lengths.pop())


def axes_before_prior(r: Resolver, statement: Statement) -> list[Axis]:
    """All that is known without the prior's arguments, which may add the last axes."""
    name, axes = statement.names[0], declared_axes(r, statement)
    if not axes:
        start = r.start.get(name)
        shape = start.shape if start is not None and start.ndim else shape_in_use(r, name)
        if shape is not None:
            return [axis_of(r, [name], k, length) for k, length in enumerate(shape)]
        is_of_vectors = not statement.right.is_call(*SPECIAL) and arguments.event_rank(statement.right)
        if r.names.is_by_row(statement) and not (rank_in_use(r, name) or is_of_vectors):
            return [_one_for_each_row(r, statement)]
    for position in range(len(axes), rank_in_use(r, name)):
        if not uses_of_axis(r, name, position):
            break
        axes.append(axis_in_use(r, name, position))
    return axes
