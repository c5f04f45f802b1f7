"""Lines about observed values: their rows, their checks, and the terms that they add to the likelihood."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cobnut.data.columns import is_text
from cobnut.model import families
from cobnut.model.densities import distribution
from cobnut.model.errors import ModelError, in_rows, sized
from cobnut.model.expressions import Located, Subset, derived, restricted
from cobnut.model.indexing import positions_in
from cobnut.model.parameters import check_fits
from cobnut.model.script import Expr
from cobnut.model.survey import clash
from cobnut.model.syntax import Node, Statement

if TYPE_CHECKING:
    from cobnut.model.graph import Graph


class Term(NamedTuple):
    statement: Statement
    log_density: Expr
    positions: np.ndarray  # which of the outcome's values it is about


class Outcome(NamedTuple):
    name: str
    values: np.ndarray  # one for each position
    terms: list[Term]

    @property
    def counted(self) -> np.ndarray:
        """The positions that some line is about."""
        return np.unique(np.concatenate([term.positions for term in self.terms]))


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


def rows_of(graph: "Graph", statement: Statement) -> Subset | None:
    """Those that a conditional line is about."""
    if statement.condition is None:
        return None
    test = graph.number(statement.condition, None).checked()
    if test.inputs or len(test.shape) != 1:
        raise ModelError(
            "A condition must be a test on each row of the data, with no parameters in it.",
            statement.condition.span,
        )
    return Subset(len(test.example), np.flatnonzero(test.example))


def _observed(graph: "Graph", statement: Statement) -> Expr:
    left = left_side(statement)
    value = graph.translate(left, None)
    if not value.inputs <= graph.imputed.keys():
        raise ModelError(
            f"{left.span} is defined from parameters, so it cannot have a distribution too.",
            left.span,
            "Give the priors to those parameters.",
        )
    if is_text(value.example) and any(
        role in ("cutpoints", "shares", "scores") for _, role, _ in families.with_components(statement.right)
    ):
        labels = graph.categories(
            left, ordered="cutpoints" in {r for _, r, _ in families.with_components(statement.right)}
        )
        codes = positions_in(labels, value.example) + 1.0
        if not value.fault and not codes.all():
            raise ModelError(
                f"{left.span} has a category that the fit did not{in_rows(codes == 0)}.", left.span
            )
        coded = value._replace(example=np.where(codes > 0, codes, np.nan))
        return graph.script.step(name_of(statement), coded)
    value = graph.number(left, None)
    if np.size(value.example) == 0:
        raise ModelError(f"{left.span} has no rows.", left.span)
    return value


def _check_support(statement: Statement, family: Expr, y: Expr, positions: np.ndarray) -> None:
    """Against the constant bounds. One that moves with the parameters is NaN, and excludes nothing."""
    example, values = family.blind, np.asarray(y.example)
    with np.errstate(all="ignore"):
        outside = example.excludes(values)
        if not example.discrete and example.event_ndim == 0:
            at_an_end = (values == example.lower) | (values == example.upper)
            if at_an_end.any():
                outside = outside | (at_an_end & np.isinf(family.example.logpdf(values)))
        if example.event_ndim < 2:
            infinite = np.isinf(values)
            outside = outside | (infinite.any(axis=-1) if example.event_ndim else infinite)
    if not np.any(outside):
        return
    first = np.argwhere(np.atleast_1d(outside))[0]

    def at_first(array: Any) -> Any:
        return np.broadcast_to(array, np.shape(np.atleast_1d(outside)))[tuple(first)]

    left, advice = left_side(statement), ""
    if example.event_ndim == 0 and not any(np.isnan(bound).any() for bound in example.support):
        kind = "whole numbers" if example.discrete else "numbers"
        ends = ("from", "to") if example.discrete else ("between", "and")
        advice = f"The first is {at_first(values):.15g}, where {statement.right.value} gives {kind} "
        advice += f"{ends[0]} {at_first(example.lower):.15g} {ends[1]} {at_first(example.upper):.15g}."
    raise ModelError(
        f"{left.span} has values that its distribution cannot give{in_rows(outside, positions)}.",
        left.span,
        advice,
    )


def _term(graph: "Graph", statement: Statement, observed: Expr) -> Term | None:
    name, right, span = name_of(statement), statement.right, left_side(statement).span
    rows = rows_of(graph, statement)
    if rows and observed.shape[:1] != (rows.count,):
        raise ModelError(f"{span} is {sized(observed.shape)}, but the condition has {rows.count} rows.", span)
    if graph.imputes_alone(statement):
        observed = graph.as_given(statement.targets[0])
        rows = Subset(len(observed.example), np.flatnonzero(~np.isnan(observed.example)))
    if rows and len(rows.positions) == 0:
        return None
    y = restricted(graph, observed, rows, span).checked()
    if right.is_call("custom"):
        terms = graph.custom(right, rows)
        if terms.shape not in ((), y.shape, y.shape[:1]):
            raise ModelError(f"This is {sized(terms.shape)}, but {span} is {sized(y.shape)}.", right.span)
        if not terms.shape and y.shape and statement.names[0] not in graph.survey.reads(right):
            terms = derived(graph, f"np.full({len(y.example)}, {terms.code})", right.span, [terms])
    else:
        family = graph.script.step(
            f"{name}_model", distribution(graph, right, rows, Located(y, span)).checked()
        )
        is_predictor = (
            graph.imputed
            and any(map(graph.survey.is_scaled, statement.names))
            and graph.imputes_alone(statement)
        )
        if not family.inputs and not y.inputs and not is_predictor and graph.fitted is None:
            # With no parameter left in this line, one that it reads may have been taken for a column.
            reads = graph.survey.reads(right) - set(statement.names)
            raise clash(next((s for s in graph.survey.observations if s.names[0] in reads), statement))
        check_fits(family.example, y.shape, str(span), statement)
        _check_support(statement, family, y, rows.positions if rows else np.arange(np.size(y.example)))
        terms = derived(graph, f"{family.code}.logpdf({y.code})", right.span, [family, y])
    return Term(statement, terms, _positions(observed, terms, rows))


def _positions(observed: Expr, terms: Expr, rows: Subset | None) -> np.ndarray:
    if rows is None or not terms.shape:
        return np.arange(np.size(terms.example))
    every = np.arange(rows.count * int(np.prod(terms.shape[1:]))).reshape(rows.count, -1)
    return np.ravel(every[rows.positions])


def translate(graph: "Graph", statements: list[Statement]) -> Outcome:
    """All the lines about one outcome."""
    observed = _observed(graph, statements[0])
    terms = [term for statement in statements if (term := _term(graph, statement, observed))]
    if not terms:
        reason = "No row meets this condition." if statements[0].condition else "Every value is missing."
        raise ModelError(reason, statements[0].span)
    plain = [term for term in terms if not term.statement.right.is_call("custom")]
    for k, term in enumerate(plain):
        for earlier in plain[:k]:
            if len(shared := np.intersect1d(earlier.positions, term.positions)):
                raise ModelError(
                    f"Line {earlier.statement.span.line} is about the same rows, such as {shared[0] + 1}.",
                    term.statement.span,
                    "Each row of an outcome has one distribution.",
                )
    values = np.atleast_1d(observed.example)
    rank = max(len(term.log_density.shape) for term in terms)
    if rank == 0 and values.size > 1:  # one term for the whole outcome
        return Outcome(name_of(statements[0]), values[None], terms)
    return Outcome(name_of(statements[0]), values.reshape(-1, *values.shape[max(rank, 1) :]), terms)
