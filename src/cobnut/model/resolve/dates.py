"""Dates are labels, until they are asked for as times or as numbers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cobnut.model.emit.indices import distinct
from cobnut.model.emit.times import in_days
from cobnut.model.languages.syntax import Node
from cobnut.model.tree.axes import are_dates
from cobnut.model.tree.terms import FromData, Term

if TYPE_CHECKING:
    from cobnut.model.resolve.resolver import Resolver


def has_dates(r: Resolver, node: Node) -> bool:
    term = r.term(node)
    return term.is_text and len(term.axes) == 1 and are_dates(distinct(r.emitter.value(term).example))


def days(r: Resolver, node: Node) -> Term:
    """Since 1970, as in R."""
    term = r.ids(node)
    return FromData(node.span, [term], term.axes, lambda values, _: in_days(values[0].tolist()))
