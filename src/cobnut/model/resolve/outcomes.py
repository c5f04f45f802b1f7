"""Lines about observed values."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cobnut.model.emit.indices import distinct
from cobnut.model.errors import ModelError, sized
from cobnut.model.languages.syntax import Node, Statement
from cobnut.model.resolve import arguments, shapes
from cobnut.model.resolve.alignment import Frame, fitted, frame_of
from cobnut.model.resolve.distributions import draft, family
from cobnut.model.resolve.names import SPECIAL, clash
from cobnut.model.tree.axes import Labels
from cobnut.model.tree.lines import Line, Outcome
from cobnut.model.tree.terms import Coded, Repeated, Term

if TYPE_CHECKING:
    from cobnut.model.resolve.resolver import Resolver


def name_of(statement: Statement) -> str:
    names = ",".join(statement.names)
    if statement.indices:
        names += f"[{','.join(str(i.span) if i.kind != 'blank' else '' for i in statement.indices)}]"
    return f"{statement.link}({names})" if statement.link else names


def left_side(statement: Statement) -> Node:
    first, last = statement.targets[0], statement.targets[-1]
    left = first if first is last else Node("call", "cbind", first.span.to(last.span), statement.targets)
    if statement.indices:
        left = Node("index", None, left.span, (left, *statement.indices))
    return Node("call", statement.link, left.span, (left,)) if statement.link else left


def _roles(statement: Statement) -> set[str]:
    right = statement.right
    return set() if right.is_call(*SPECIAL) else {role for _, role, _ in arguments.with_components(right)}


def has_rows(statement: Statement, rank: int) -> bool:
    """Whether an outcome's first axis is its rows. That of one vector of counts or of shares is not."""
    event = 0 if statement.right.is_call(*SPECIAL) else arguments.event_rank(statement.right)
    return rank > 0 and (rank > event or len(statement.targets) > 1 or "mean" in _roles(statement))


def categories(r: Resolver, statement: Statement) -> Labels:
    """The labels of an outcome's categories in order, unless its values are their numbers already."""
    roles, left = _roles(statement), left_side(statement)
    if not roles & arguments.CATEGORIES or arguments.event_rank(statement.right):
        return ()
    value = r.as_given(left) if left.kind == "name" else r.term(left)
    ids = r.ids(left)
    if not (value.is_text or value.is_factor or ids.order):
        return ()
    if "cutpoints" in roles and value.is_text and not ids.order:
        raise ModelError(
            f"{left.span} is text, so the order of its categories is not known.",
            left.span,
            f"Give it as levels={{{ids.key!r}: [...]}}, or use a categorical column.",
        )
    return tuple(dict.fromkeys([*ids.order, *distinct(r.emitter.value(ids).example)]))


def observed(r: Resolver, statement: Statement) -> Term:
    """The value on the left. Missing values are filled in only where a joint line needs them."""
    left = left_side(statement)
    is_own_prior = left.kind == "name" and "mean" not in _roles(statement)
    if labels := categories(r, statement):
        settings = (node for _, role, node in arguments.with_components(statement.right) if role == "setting")
        value: Term = Coded(r.ids(left), labels, next(map(r.whole_number, settings), 1))
    elif is_own_prior and left.value in r.names.columns:
        value = r.numeric(r.as_given(left))
    else:
        value = r.number(left)
    if not value.parameters <= r.imputed.keys():
        raise ModelError(
            f"{left.span} is defined from parameters, so it cannot have a distribution too.",
            left.span,
            "Give the priors to those parameters.",
        )
    if 0 in value.shape:
        raise ModelError(f"{left.span} has no rows.", left.span)
    if has_rows(statement, len(value.axes)):
        r.has_rows(value.axes[0])
    return value.mentioned(left.span, False)


def _custom(r: Resolver, statement: Statement, value: Term) -> Term:
    terms = r.custom(statement.right)
    if not terms.axes:
        is_by_row = value.axes and statement.names[0] not in r.names.reads(statement.right)
        return Repeated(terms.span, value.axes[:1], [terms]) if is_by_row else terms
    if len(terms.axes) > len(value.axes):
        raise ModelError(
            f"This is {sized(terms.shape)}, but {value.span} is {sized(value.shape)}.", terms.span
        )
    frame = Frame(value.axes[: len(terms.axes)], value.span)
    terms = fitted(r, terms, frame)
    return terms if terms.axes else Repeated(terms.span, frame.axes, [terms])


def density_of(r: Resolver, statement: Statement, value: Term) -> Term:
    right = statement.right
    if right.is_call("custom"):
        return _custom(r, statement, value)
    has_width = arguments.event_rank(right) or isinstance(value, Coded)
    width = shapes.width(r, statement, right) if has_width and not right.is_call(*SPECIAL) else None
    drafted = draft(r, right, width[0] if width else None)
    if right.is_call("ar1", "random_walk"):
        advice = f"Write {statement.names[0]}[time] ~ {right.value}(...), where time is a column."
        raise ModelError("An observed series needs the time of each row.", right.span, advice)
    if arguments.is_series(right) or right.is_call("icar"):
        advice = f"Give the outcome a mean that has u[time] in it, and write u[time] ~ {right.value}(...)."
        raise ModelError(f"{right.value} is a prior for effects, not a likelihood.", right.span, advice)
    return family(r, drafted, frame_of(value), value.labels if isinstance(value, Coded) else ())


def _condition(r: Resolver, node: Node, value: Term) -> Term:
    test = r.number(node)
    if test.parameters or len(test.axes) != 1:
        reason = "A condition must be a test on each row of the data, with no parameters in it."
        raise ModelError(reason, node.span)
    if value.shape[:1] != test.shape:
        reason = f"{value.span} is {sized(value.shape)}, but the condition has {test.shape[0]} rows."
        raise ModelError(reason, value.span)
    return fitted(r, test, Frame(value.axes[:1], value.span))


def _check_has_parameters(r: Resolver, statement: Statement, value: Term, density: Term) -> None:
    """With no parameter left in a line, one that it reads may have been taken for a column."""
    name = statement.names[0]
    is_predictor = r.imputed and r.names.is_scaled(name) and name in r.imputed.values()
    if not (density.parameters or value.parameters or is_predictor or statement.right.is_call("custom")):
        reads = r.names.reads(statement.right) - set(statement.names)
        raise clash(next((s for s in r.names.observations if s.names[0] in reads), statement))


def outcome(r: Resolver, statements: list[Statement]) -> Outcome:
    """All the lines about one outcome."""
    value, lines = r.observed(statements[0]), []
    for statement in statements:
        condition = _condition(r, statement.condition, value) if statement.condition else None
        lines.append(Line(statement, r.density_of(statement), condition))
        _check_has_parameters(r, statement, value, lines[-1].density)
    return Outcome(name_of(statements[0]), value, lines)
