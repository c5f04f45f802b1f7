"""Lines that were saved in format 1, rewritten to say what they meant when they were fitted."""

import inspect
from collections.abc import Callable, Iterable

from cobnut.distributions.dist import FAMILIES
from cobnut.model.errors import ModelError
from cobnut.model.languages.syntax import Node, Statement
from cobnut.model.languages.tilde import parse
from cobnut.model.languages.writing import written

# Any name in one of these groups then stood for the first of them that a family has.
_SYNONYMS = (
    "mean mu Mu location loc meanlog|sd sigma scale sdlog|prob p theta|size n N|rate lambda|scale lambda|"
    "df nu|shape1 a alpha|shape2 b beta|shape alpha|rate beta|min lower alpha|max upper beta|cutpoints a c|"
    "phi eta|dispersion phi|cov Sigma"
)
Rule = Callable[[Node], Node]


def _rewritten(node: Node, rule: Rule) -> Node:
    children = tuple(_rewritten(child, rule) for child in node.children)
    return rule(Node(node.kind, node.value, node.span, children, node.keywords))


def _text(text: str, lines: Iterable[Statement]) -> str:
    new = written(lines)
    return text if new == written(parse(text)) else new


def _whole_arrays(node: Node) -> Node:
    """X[i, ] was all of X."""
    is_rows = node.kind == "index" and [(x.kind, x.value) for x in node.children[1:]] == [
        ("name", "i"),
        ("blank", None),
    ]
    return node.children[0] if is_rows else node


def as_fitted(text: str) -> str:
    return _text(text, (line._replace(right=_rewritten(line.right, _whole_arrays)) for line in parse(text)))


def _as_accepted(node: Node) -> Node:
    if node.is_call("factor", "as.factor") and len(node.children) == 1:
        return node.children[0]
    if node.kind == "chain":  # a matrix times a column was element by element
        return Node("chain", tuple(".*" if x == "*" else x for x in node.value), node.span, node.children)
    if not node.is_call(*FAMILIES):
        return node
    own = list(inspect.signature(FAMILIES[node.value]).parameters)
    groups = [group.split() for group in _SYNONYMS.split("|")]
    named = [
        next((x for x in [k, *(x for g in groups if k in g for x in g)] if x in own), "")
        for k in node.keywords
    ]
    if named == ["", ""] and own[1:] in (
        ["sd"],
        ["sdlog"],
        ["scale"],
    ):  # by name, it is not taken for a precision
        named[1] = own[1]
    return Node("call", node.value, node.span, node.children, tuple(named))


def repaired(text: str, error: ModelError) -> str:
    """With what is now refused spelt out. The text comes back unchanged if that cannot be done."""
    at, done = error.span, list[Node]()

    def holds_it(node: Node) -> bool:
        return at is not None and node.span.start <= at.start and at.end <= node.span.end

    def innermost(node: Node) -> Node:
        new = _as_accepted(node) if holds_it(node) and not done else node
        done.extend([new] * ((new.kind, new.value, new.keywords) != (node.kind, node.value, node.keywords)))
        return new

    def line(old: Statement) -> Statement:
        if (test := old.condition) and holds_it(test):
            return old._replace(
                condition=Node("chain", ("!=",), test.span, (test, Node("number", 0.0, test.span)))
            )
        return old._replace(right=_rewritten(old.right, innermost))

    return _text(text, map(line, parse(text)))
