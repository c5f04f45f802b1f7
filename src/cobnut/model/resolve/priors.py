"""Lines about parameters: their axes, and what their declarations and uses ask of them."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from cobnut.model.errors import ModelError
from cobnut.model.languages.syntax import Node, Statement
from cobnut.model.options import GEOMETRY_OF, Demand, demand_of
from cobnut.model.resolve import arguments, shapes
from cobnut.model.resolve.alignment import Frame, widest
from cobnut.model.resolve.distributions import Draft, draft, family
from cobnut.model.resolve.levels import MAX_PARAMETER_SIZE, axis_of
from cobnut.model.resolve.names import SPECIAL
from cobnut.model.tree.axes import Axis, Kind, shape_of
from cobnut.model.tree.lines import Member, Prior, Rows
from cobnut.model.tree.terms import Family, Parameter

if TYPE_CHECKING:
    from cobnut.model.resolve.resolver import Resolver

_UNIT = frozenset(["probability", "weights", "shares"])


def _whole_map(own: Axis, regions: Axis) -> Axis:
    """A region with no rows is still a neighbour, so it has an effect too."""
    labels = regions.labelled.labels if regions.labelled else own.order or tuple(range(1, regions.length + 1))
    if not own.levels or own.length == regions.length or not set(own.labels) <= set(labels):
        return own
    return Axis(len(labels), Kind.LEVELS, name=own.name, labels=labels, ids=own.ids, order=labels)


def _axes(r: Resolver, statement: Statement, known: list[Axis], drafted: Draft | None) -> list[Axis]:
    """Add the axes that only the prior's arguments or literal indices reveal."""
    name, axes = statement.names[0], list(known)
    batch, event = (widest(drafted.frames()).axes, drafted.event(r)) if drafted else ((), ())
    if len(statement.targets) > 1:
        return axes or [axis_of(r, statement.names, k, axis.length) for k, axis in enumerate(batch)]
    if not axes:
        axes = [axis_of(r, [name], k, axis.length) for k, axis in enumerate(batch + (event or ()))]
    elif event and statement.right.is_call("icar"):
        axes[-1] = _whole_map(axes[-1], event[0])
    elif (
        drafted
        and event
        and not statement.sizes
        and statement.indices
        and len(axes) == len(statement.indices)
    ):
        is_normal = any(role == "mean" for _, role, _ in drafted.arguments)
        fits = (
            axes[-1].length == event[0].length or event[0].labelled or len(axes[-1].order) == event[0].length
        )
        if not (is_normal and fits) or shapes.has_a_vector_for_each_level(r, statement):
            axes += [axis_of(r, [name], k, axis.length) for k, axis in enumerate(event, len(axes))]
    axes += [shapes.axis_in_use(r, name, k) for k in range(len(axes), shapes.rank_in_use(r, name))]
    if drafted and len(axes) < drafted.event_rank:
        example = "corr_matrix[3]" if drafted.event_rank == 2 else "vector[3]"
        raise ModelError(
            f"The size of {name} is not known.", statement.span, f"Declare it, as in {example}:{name}."
        )
    return axes


def _used_as(r: Resolver, name: str, wanted: frozenset[str], axes: list[Axis]) -> np.ndarray | np.bool_:
    """Which elements have one of these roles: in `dnorm(b[1], b[2])`, only the second is a scale."""
    used = np.zeros(shape_of(axes), bool)
    for role, indices in r.names.roles.get(name, ()):
        if role in wanted and len(indices) <= len(axes):
            picks = [
                np.isin(axis.labels or range(1, axis.length + 1), r.emitter.value(r.term(index)).example)
                if index.kind in ("number", "text") or (index.is_range and r.names.is_data(index))
                else np.ones(axis.length, bool)
                for index, axis in zip(indices, axes, strict=False)
            ]
            used[np.ix_(*picks)] = True
    return used if used.any() and not used.all() else used.any()


def _demands(r: Resolver, name: str, statement: Statement, axes: list[Axis]) -> list[Demand]:
    """Those of constraints=, of its declaration and of its uses."""
    demands = [demand_of(r.constraints.get(name, ""), name)]
    if name in r.names.priors and statement.declared:
        lower = 0.0 if statement.declared.startswith("positive") else -np.inf
        demands.append(Demand(GEOMETRY_OF[statement.declared], lower))
    if "cutpoints" in {role for role, _ in r.names.roles.get(name, ())}:
        demands.append(Demand("ordered"))
    if np.any(is_correlation := _used_as(r, name, frozenset(["correlation"]), axes)):
        demands.append(
            Demand("box", *(np.where(is_correlation, end, end * np.inf)[()] for end in (-1.0, 1.0)))
        )
    positive, unit = (_used_as(r, name, roles, axes) for roles in (arguments.POSITIVE | _UNIT, _UNIT))
    return [*demands, Demand("box", np.where(positive, 0.0, -np.inf)[()], np.where(unit, 1.0, np.inf)[()])]


def _holding_outcomes(r: Resolver, name: str) -> Demand:
    """In `y ~ dunif(0, top)`, `top` is at least the largest `y`. A sampler would see that as a cliff."""
    demand = Demand()
    for statement, call, _ in r.names.uses.get(name, []):
        is_whole_column = statement.is_plain and not statement.condition and call is statement.right
        if not is_whole_column or statement.names[0] not in r.names.columns:
            continue
        column = r.as_given(statement.targets[0])
        values = r.emitter.value(column).example
        if not column.is_text and np.isfinite(values).any():
            is_lower, is_upper = (end is not None and end.value == name for end in arguments.ends_of(call))
            lower = max(demand.lower, np.nanmax(values)) if is_upper else demand.lower
            demand = Demand("box", lower, min(demand.upper, np.nanmin(values)) if is_lower else demand.upper)
    return demand


def _declared(
    r: Resolver, statement: Statement, axes: list[Axis], of: Family | None, rows: Rows | None = None
) -> Prior:
    members = [
        Member(
            Parameter(target.span, target.value, axes),
            _demands(r, target.value, statement, axes),
            Demand() if axes else _holding_outcomes(r, target.value),
            r.start.get(target.value),
        )
        for target in statement.targets
    ]
    return Prior(statement, members, of, rows)


def _refuse_times(series: Node, time: Node) -> None:
    if time.kind == "name" and any(
        child.kind == "name" and child.value == time.value for child in series.children
    ):
        usage = "random_walk(mean, sd)" if series.value == "random_walk" else "ar1(mean, sd, rho)"
        reason = f"{series.value} takes its times from the index on the left, and not as an argument."
        raise ModelError(reason, series.span, f"It is written {usage}, where the mean is often 0.")


def prior(r: Resolver, statement: Statement) -> Prior:
    right, count, span = statement.right, len(statement.targets), statement.targets[0].span
    if right.is_call("flat", "dflat") and right.children:
        raise ModelError(f"{right.value}() takes no arguments.", right.span)
    if right.is_call("random_walk", "ar1") and right.children and statement.indices:
        _refuse_times(right, statement.indices[-1])
    axes, drafted = shapes.axes_before_prior(r, statement), None
    if not right.is_call(*SPECIAL):
        width = count if count > 1 else axes[-1].length if statement.sizes and axes else None
        drafted = draft(r, right, width if arguments.event_rank(right) else None)
        # The last axis of a vector-valued family is no group.
        is_long = drafted.event_rank and count == 1 and (statement.sizes or len(axes) > 1)
        groups = axes[: -drafted.event_rank] if is_long else axes
        drafted = drafted.for_a_prior(r, groups, bool(statement.indices))
    axes = _axes(r, statement, axes, drafted)
    if math.prod(shape_of(axes)) > MAX_PARAMETER_SIZE:
        raise ModelError(f"{span} would have more than {MAX_PARAMETER_SIZE:,} elements.", statement.span)
    # Each v[id] of vector[3]:v[id] is a vector, so a vector of arguments runs along that.
    frame = Frame(
        (*axes, *[Axis(count)] * (count > 1)), span, each=bool(statement.indices and statement.sizes)
    )
    return _declared(r, statement, axes, drafted and family(r, drafted, frame))


def imputation(r: Resolver, node: Node) -> Prior:
    """The missing values of a column. Its own line is their prior, unless that is about several at once."""
    name = r.imputed[node.value]
    column = r.as_given(Node("name", name, node.span))
    given = r.emitter.value(column)
    holes = np.flatnonzero(np.isnan(given.example))
    axes = [
        Axis(
            len(holes),
            Kind.FREE,
            name=f"{name}_missing_row",
            labels=tuple((r.data.source_rows(holes) + 1).tolist()),
        )
    ]
    line = next((statement for statement in r.names.observations if name in statement.names), None)
    flat = Statement(line.span if line else node.span, (node,), Node("call", "flat", node.span), True)
    if line is None:
        return _declared(r, flat, axes, None)
    is_joint = any(role == "mean" for _, role, _ in arguments.arguments_of(line.right))
    if is_joint or len(column.axes) != 1 or arguments.event_rank(line.right):
        _ = is_joint or given.checked()
        return _declared(r, flat, axes, None)
    of_column = r.density_of(line)
    assert isinstance(of_column, Family)
    is_censored = any(each.is_call("censored") for each in line.right.walk())
    if is_censored or r.emitter.value(of_column, rows := Rows(column.axes[0], holes)).example.discrete:
        raise ModelError(
            str(given.fault and given.fault.reason),
            line.targets[0].span,
            "Other lines need them. Only a continuous variable that is not censored can be imputed, so drop "
            f"those rows, or leave them out of each line with y | !is.na({name}) ~ ...",
        )
    return _declared(r, line._replace(targets=(node,)), axes, of_column, rows)
