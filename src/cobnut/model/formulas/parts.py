"""The right side of a formula, taken apart: population-level terms, group terms, smooths and offsets."""

from collections.abc import Sequence
from typing import NamedTuple

from cobnut.model.errors import ModelError
from cobnut.model.languages.formula import terms_of
from cobnut.model.languages.syntax import Node
from cobnut.model.languages.writing import expression


class GroupTerm(NamedTuple):
    effects: Node  # a formula's right side
    factors: tuple[Node, ...]  # whose combinations are the groups
    is_correlated: bool
    time: Node | None = None  # if each group's effects are an AR(1) series


class Smooth(NamedTuple):
    x: Node
    by: Node | None
    size: Node | None


class Parts(NamedTuple):
    fixed: str  # a formula's right side
    groups: list[GroupTerm]
    smooths: list[Smooth]
    offsets: list[Node]
    serial: tuple[Node, ...] = ()  # the time and any groups, if the errors are an AR(1) series


def _is_group_term(node: Node) -> bool:
    return node.kind == "chain" and node.value[0] == "|"


def _time(effects: Node) -> Node:
    terms = terms_of(effects)
    if terms.has_intercept or len(terms.variables) != 1:
        raise ModelError("This is written ar1(0 + time | group).", effects.span)
    (time,) = terms.variables.values()
    return time.children[0] if time.is_call("factor") and time.keywords == ("",) else time


def _serial(node: Node) -> tuple[Node, ...]:
    """brms's ar(time, gr)."""
    given = {
        key or own: x
        for key, own, x in zip(node.keywords, ("time", "gr", "p", ""), node.children, strict=False)
    }
    is_first_order = "p" not in given or given.pop("p").value == 1
    if not (is_first_order and {"time"} <= given.keys() <= {"time", "gr"}):
        raise ModelError("This is written ar(time) or ar(time, group). Its order is 1.", node.span)
    return tuple(given[key] for key in ("time", "gr") if key in given)


def _group_terms(node: Node) -> list[GroupTerm]:
    """(1 | a/b) is one for a, and one for a:b."""
    if len(node.children) != 2:
        advice = "Effects in different terms cannot be correlated, so leave out brms's | id |."
        raise ModelError("A group term is written (1 + x | group).", node.span, advice)
    effects, grouping = node.children
    groups = terms_of(grouping)
    if not groups.terms or groups.offsets or terms_of(effects).offsets:
        raise ModelError("A group term is written (1 + x | group).", node.span)
    if node.option("ar1"):
        return [
            GroupTerm(effects, tuple(groups.variables[n] for n in term), False, _time(effects))
            for term in groups.terms
        ]
    bar = node.span.text[effects.span.end : grouping.span.start]
    is_correlated = "||" not in bar and not node.option("diag")
    return [
        GroupTerm(effects, tuple(groups.variables[name] for name in term), is_correlated)
        for term in groups.terms
    ]


def _smooth(node: Node) -> Smooth:
    options = dict(zip(node.keywords, node.children, strict=True))
    if len(options) < len(node.children) or "" not in options or not options.keys() <= {"", "by", "k"}:
        raise ModelError("A smooth is written s(x), s(x, k=20) or s(x, by=f).", node.span)
    return Smooth(options[""], options.get("by"), options.get("k"))


def _summands(node: Node, sign: str = "+") -> list[tuple[str, Node]]:
    if node.kind != "chain" or node.value[0] not in "+-" or sign == "-":
        return [(sign, node)]
    return [
        each
        for mark, child in zip(("+", *node.value), node.children, strict=True)
        for each in _summands(child, mark)
    ]


def _with_columns(node: Node, others: Sequence[str]) -> Node:
    """A dot stands for all the other columns."""
    if node.kind == "name" and node.value == "." and others:
        names = tuple(Node("name", name, node.span) for name in others)
        return Node("chain", ("+",) * (len(names) - 1), node.span, names) if names[1:] else names[0]
    return node.with_children(_with_columns(x, others) for x in node.children)


def parts_of(right: Node, others: Sequence[str]) -> Parts:
    """`others` are the columns that a dot stands for."""
    fixed, parts = "1", Parts("", [], [], [])
    for sign, node in _summands(_with_columns(right, others)):
        if sign == "+" and _is_group_term(node):
            parts.groups.extend(_group_terms(node))
        elif sign == "+" and node.is_call("s"):
            parts.smooths.append(_smooth(node))
        elif sign == "+" and node.is_call("offset") and len(node.children) == 1:
            parts.offsets.append(node.children[0])
        elif sign == "+" and node.is_call("ar") and not parts.serial:
            parts = parts._replace(serial=_serial(node))
        else:
            for inner in terms_of(node, keeps_bars=True).variables.values():
                if _is_group_term(inner) or inner.is_call("s", "offset", "ar"):
                    raise ModelError("This can only be added to a formula, as a term of its own.", inner.span)
            fixed += f" {sign} {expression(node, 4)}"
    return parts._replace(fixed=fixed.removeprefix("1 + "))
