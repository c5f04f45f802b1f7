"""Calls of distributions, with each argument lined up with the values that it is about."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from cobnut.model.errors import ModelError, sized
from cobnut.model.languages.syntax import Node
from cobnut.model.languages.tilde import DENSITY_SUFFIXES
from cobnut.model.resolve import arguments
from cobnut.model.resolve.alignment import (
    Frame,
    fitted,
    frame_of,
    join,
    meet,
    mismatch,
    paired,
    rows_of,
    single,
    widest,
)
from cobnut.model.resolve.dates import days, has_dates
from cobnut.model.resolve.operators import along
from cobnut.model.tree.axes import Axes, Axis, Kind, Labels, shape_of
from cobnut.model.tree.terms import Apply, Family, Given, PerLevel, Relabelled, Term, Times

if TYPE_CHECKING:
    from cobnut.model.resolve.resolver import Resolver


class Draft(NamedTuple):
    """A distribution whose arguments are not lined up yet."""

    node: Node
    arguments: list[tuple[str, str, Term | Draft]]

    @property
    def event_rank(self) -> int:
        return arguments.event_rank(self.node)

    @property
    def has_vector_components(self) -> bool:
        """As mixture(w, dnorm(means, sds)) has."""
        return [role for _, role, _ in self.arguments] == ["weights", "distribution"]

    @property
    def n_components(self) -> int:
        return sum(role == "distribution" for _, role, _ in self.arguments)

    def frames(self) -> list[Frame]:
        """The axes that each argument has beside those of one value."""
        found: list[Frame] = []
        for _, role, value in self.arguments:
            if isinstance(value, Term):
                found.append(frame_of(value, arguments.OWN_AXES.get(role, 0)))
            else:
                trailing = -1 if self.has_vector_components else None
                found += [frame._replace(axes=frame.axes[:trailing]) for frame in value.frames()]
        return found or [Frame((), self.node.span)]

    def event(self, r: Resolver) -> Axes | None:
        """The axes of one value, if the arguments settle them."""
        terms = {role: value for _, role, value in self.arguments if isinstance(value, Term)}
        for role in ("matrix", "factor", "concentrations", "shares", "scores"):
            if role in terms and terms[role].axes:
                return terms[role].axes[-1:] * self.event_rank
        if "centres" in terms:
            return (Axis(self.n_components),)
        if self.event_rank == 2 and "setting" in terms:
            return (Axis(r.emitter.whole_number(terms["setting"])),) * 2
        return None if self.event_rank else ()

    def for_a_prior(self, r: Resolver, groups: Sequence[Axis], has_ids: bool) -> Draft:
        """With columns seen once for each of its levels, or as one number if they are constant."""

        def seen(role: str, value: Term | Draft) -> Term | Draft:
            if isinstance(value, Draft):
                return value.for_a_prior(r, groups, has_ids)
            if len(value.axes) <= arguments.OWN_AXES.get(role, 0):
                return value
            value = by_level(r, value, groups, has_ids)
            return r.one(value) if r.may_be_rows(value.axes[0]) else value

        return Draft(
            self.node, [(keyword, role, seen(role, value)) for keyword, role, value in self.arguments]
        )


def by_level(r: Resolver, value: Term, axes: Sequence[Axis], has_ids: bool) -> Term:
    """On a line about groups, what runs along the rows is seen once for each group or cell.

    A line with no ids on its left is about elements, as in Stan: an array that has its size runs along those.
    """
    rows, levels = value.axes[0] if value.axes else None, axes[0].levels if axes else None
    is_of_its_size = rows and levels and rows.kind is Kind.DATA and rows.length == levels.length
    if rows and levels and is_of_its_size and not has_ids and not any(ids.has(rows) for ids in levels.ids):
        return paired(r, value, 0, axes[0], frame_of(value))
    ids = {
        axis: found
        for axis in axes
        if rows and axis.levels and not rows.same(axis) and (found := rows_of(axis.levels, rows))
    }
    for each in ids.values():
        join(r, value.axes[0], each.axes[0], value.span)
    return PerLevel(value, list(ids)) if ids else value


def _is_first_weight(r: Resolver, weights: Term, count: int) -> bool:
    """Whether a mixture of two is given just the first weight: one number, or one for each row."""
    if count != 2 or not weights.axes:
        return count == 2
    last = weights.axes[-1]
    return last.length != 2 or (
        len(weights.axes) == 1 and (weights.each or last.levels is not None or r.may_be_rows(last))
    )


def _moments(r: Resolver, node: Node) -> Term:
    """The time of each row. Dates count days."""
    if not r.term(node).is_text:
        return r.number(node)
    if not has_dates(r, node):
        raise ModelError(f"{node.span} is text, but times must be numbers or dates.", node.span)
    return days(r, node)


def draft(r: Resolver, node: Node, width: int | None = None) -> Draft:
    """`width` is how many elements one value has, or how many categories, if that is known."""
    given = arguments.arguments_of(node)
    arguments.check_count(node)
    count = sum(role == "distribution" for _, role, _ in given)
    found: list[tuple[str, str, Term | Draft]] = []
    for keyword, role, child in given:
        if role == "times":
            advice = f"Index the effects by them, as in u[{child.span}] ~ {node.value}(...)."
            raise ModelError("In a ~ line, the times are the levels of an index.", child.span, advice)
        if role == "distribution":
            if arguments.event_rank(child) or child.is_call("serial_normal"):
                raise ModelError(
                    f"{node.value} needs a univariate distribution, such as dnorm(0, 1).", child.span
                )
            found.append((keyword, role, draft(r, child, width)))
            continue
        if role in ("time", "series"):
            found.append((keyword, role, _moments(r, child) if role == "time" else r.ids(child)))
            continue
        wanted = count if role == "weights" and count > 1 else width
        if wanted and role in ("mean", "shares", "scores", "concentrations", "weights", "cutpoints"):
            r.expect_width(child, wanted - (role == "cutpoints"))
        value = r.number(child, as_matrix=arguments.OWN_AXES.get(role) == 2)
        role = "first weight" if role == "weights" and _is_first_weight(r, value, count) else role
        found.append((keyword, role, r.one(value) if role == "setting" else value))
    return Draft(node, found)


def _with_own_axes(r: Resolver, value: Term, role: str, event: Frame, categories: Axis | None) -> Term:
    """An argument whose last axes are lined up with those of one value."""
    rank = arguments.OWN_AXES[role]
    if rank == 2 and len(value.axes) != 2:
        raise ModelError(f"{value.span} must be a square matrix, but is {sized(value.shape)}.", value.span)
    if not value.axes or (value.shape[-1] == 1 and role == "mean" and shape_of(event.axes) != (1,)):
        return value
    if not event.axes:
        if value.axes[-1].kind is Kind.ROWS and role != "weights":
            return single(r, value) or _refuse_rows(value)
        last = len(value.axes) - 1
        is_labelled = categories and value.axes[last].labelled and role != "cutpoints"
        return (
            along(r, value, last, categories, frame_of(value), True) if categories and is_labelled else value
        )
    for position in range(len(value.axes) - rank, len(value.axes)):
        before = value
        if rank == 2:
            value = along(r, value, position, event.axes[-1], event, role == "factor")
        else:
            value = meet(r, value, position, event.axes[-1], event)
        if role == "factor" and isinstance(value, Relabelled) and not _keeps_order(before, value, position):
            raise ModelError(
                f"{value.span} has its labels in another order than {event.span}, "
                "and a Cholesky factor cannot be reordered.",
                value.span,
                "Give the covariance, or declare the factor's order with levels=.",
            )
    return value


def _keeps_order(before: Term, after: Term, position: int) -> bool:
    labels = [
        axis.labelled and axis.labelled.labels for axis in (before.axes[position], after.axes[position])
    ]
    return labels[0] == labels[1]


def _refuse_rows(value: Term) -> Term:
    raise ModelError(
        f"{value.span} has one value for each row, but needs one for each category.",
        value.span,
        "For values that differ between rows, give one argument for each category, as in c(p, 1 - p).",
    )


def _of_components(r: Resolver, inner: Draft, batch: Frame, weights: Term) -> Frame:
    """Something must run over the components, even if all that could is as long as the rows."""
    vectors = [x for _, _, x in inner.arguments if isinstance(x, Term) and x.axes]
    has_columns = not all(r.may_be_rows(x.axes[-1]) for x in vectors)
    either = [
        x for x in vectors if x.shape == weights.shape[-1:] and x.axes[0].kind is Kind.DATA and not x.each
    ]
    if not has_columns and len(either) > 1 and not either[0].axes[0].same(either[1].axes[0]):
        raise ModelError(
            f"{either[0].span} and {either[1].span} could each run down the rows or over the equally many "
            "components.",
            inner.node.span,
            "Put [i] after what has a value for each row, or give each component its own distribution.",
        )
    return Frame((*batch.axes, *weights.axes[-1:]), batch.span, True, has_columns)


def family(r: Resolver, drafted: Draft, frame: Frame, categories: Labels = ()) -> Family:
    """The distribution of values with the axes of `frame`."""
    node, rank = drafted.node, drafted.event_rank
    if len(frame.axes) < rank:
        raise ModelError(
            f"{frame.span} is {sized(shape_of(frame.axes))}, but {node.value} is of "
            f"{'vectors' if rank == 1 else 'matrices'}.",
            node.span,
        )
    cut = len(frame.axes) - rank
    batch, event = frame._replace(axes=frame.axes[:cut]), frame._replace(axes=frame.axes[cut:])
    if rank == 2:
        along(r, Term(event.span, event.axes), 1, event.axes[0], event, True)
    labelled = Axis(len(categories), Kind.DATA, labels=categories) if categories else None
    given: list[Given] = []
    for keyword, role, value in drafted.arguments:
        if isinstance(value, Draft):
            inner = (
                _of_components(r, value, batch, given[0].value) if drafted.has_vector_components else batch
            )
            given.append(Given(keyword, role, family(r, value, inner, categories)))
            continue
        if role == "table":
            if value.parameters:
                raise ModelError(f"{keyword} must be known from the data.", value.span)
            given.append(Given(keyword, role, value))
            continue
        if role in arguments.OWN_AXES:
            value = _with_own_axes(r, value, role, event, labelled)
        if role in arguments.OWN_AXES and value.axes and not event.axes:
            value.axes[-1].is_of_one_value = True
        if role == "centres" and shape_of(event.axes) != ((count := drafted.n_components),):
            reason = f"{frame.span} is {sized(shape_of(event.axes))}, but there are {count} priors."
            raise ModelError(reason, node.span)
        if role == "weights":
            _check_weights(value, len(drafted.arguments) - 1)
        given.append(Given(keyword, role, fitted(r, value, batch, arguments.OWN_AXES.get(role, 0))))
    if arguments.is_series(node):
        given.append(Given("times", "times", Times(event.span, event.axes)))
    return Family(node.span, node.value, given, frame.axes, rank)


def _check_weights(weights: Term, count: int) -> None:
    if not weights.axes or count not in (1, weights.shape[-1]):
        reason = f"A mixture needs a weight for each component, but {weights.span} is {sized(weights.shape)}."
        raise ModelError(reason, weights.span)


def density(r: Resolver, node: Node) -> Term:
    """Stan's `normal_lpdf(y | mu, sigma)`, or R's `dnorm(y, mu, sigma, log=TRUE)`."""
    stem, _, suffix = node.value.rpartition("_")
    method = DENSITY_SUFFIXES.get(f"_{suffix}")
    given = list(zip(node.keywords, node.children, strict=True))
    if method is None:
        as_log = [r.whole_number(child) for name, child in given if name == "log"]
        stem, method = node.value, "logpdf" if any(as_log) else "pdf"
        given = [(name, child) for name, child in given if name != "log"]
    if len(given) < 1 + (stem != "std_normal"):
        raise ModelError(f"In an expression, {node.value} takes a value and then its parameters.", node.span)
    x = r.number(given[0][1])
    keywords, children = tuple(name for name, _ in given[1:]), tuple(child for _, child in given[1:])
    call = Node("call", stem, node.span, children, keywords)
    drafted = draft(r, call, x.shape[-1] if x.axes and arguments.event_rank(call) else None)
    rank = drafted.event_rank
    if len(x.axes) < rank:
        raise mismatch(x, Frame(drafted.event(r) or (), node.span))
    batch, event = widest([frame_of(x, rank), *drafted.frames()]), x.axes[len(x.axes) - rank :]
    x = fitted(r, x, batch, rank)
    distribution = family(r, drafted, batch._replace(axes=batch.axes + event))
    result = Apply(node.span, f"{{}}.{method}({{}})", [distribution, x], batch.axes, event)
    return result.mentioned(node.span, batch.each)
