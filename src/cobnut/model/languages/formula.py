"""R's formulas, such as `y ~ x * g + log(z)`, to their terms. Each variable is an expression of `~` lines."""

from collections.abc import Sequence
from functools import reduce
from itertools import combinations
from typing import NamedTuple

from cobnut.model.errors import ModelError
from cobnut.model.languages.syntax import Node
from cobnut.model.languages.tilde import parse_formulas
from cobnut.model.languages.writing import expression

MAX_TERMS = 10_000

Interaction = frozenset[str]  # of variables, by name


class Terms(NamedTuple):
    variables: dict[str, Node]  # in the order of their first mention
    terms: list[tuple[str, ...]]  # main effects first, as in R
    has_intercept: bool
    offsets: list[Node]


class Formula(NamedTuple):
    response: Node
    right: Terms


def name_of(node: Node) -> str:
    return str(node.value) if node.kind == "name" else expression(node, for_python=True)


class _Expander:
    def __init__(self, others: Sequence[str], keeps_bars: bool) -> None:
        self.others = others
        self.operators = ("+", "-", "*", "/", ":", "^", "%in%", *["|"] * (not keeps_bars))
        self.variables: dict[str, Node] = {}
        self.offsets: dict[str, Node] = {}
        self.has_intercept = True

    def terms(self, node: Node, is_added: bool = True) -> list[Interaction]:
        if node.kind == "number" and node.value in (0, 1):
            self.has_intercept = bool(node.value) == is_added
            return []
        if node.kind == "prefix" and node.value == "-":
            self.terms(node.children[0], not is_added)
            return []
        if node.kind == "name" and node.value == ".":
            return [self.variable(Node("name", name, node.span)) for name in self.others]
        if node.is_call("offset") and len(node.children) == 1:
            self.offsets[name_of(node)] = node.children[0]
            return []
        if node.kind in ("number", "text"):
            raise ModelError(f"{node.span} is no term.", node.span, "For arithmetic, write it inside I(...).")
        if node.kind != "chain" or node.value[0] not in self.operators:
            return [self.variable(node)]
        found = self.terms(node.children[0], is_added)
        for operator, child in zip(node.value, node.children[1:], strict=True):
            found = list(dict.fromkeys(self.combined(found, operator, child, is_added)))
            if len(found) > MAX_TERMS:
                raise ModelError(f"This has more than {MAX_TERMS:,} terms.", node.span)
        return found

    def variable(self, node: Node) -> Interaction:
        self.variables.setdefault(name_of(node), node)
        return frozenset([name_of(node)])

    def combined(
        self, left: list[Interaction], operator: str, node: Node, is_added: bool
    ) -> list[Interaction]:
        if operator == "|":
            raise ModelError(
                "There can be no | here.", node.span, "For group effects, use cn.Model.from_formula."
            )
        if operator == "^":
            return _power(left, node)
        right = self.terms(node, is_added != (operator == "-"))
        if operator in "+-":
            return left + right if operator == "+" else [term for term in left if term not in right]
        if len(left) * len(right) > MAX_TERMS:
            raise ModelError(f"This has more than {MAX_TERMS:,} terms.", node.span)
        every = (reduce(frozenset.union, side, frozenset[str]()) for side in (left, right))
        crossed, (outer, inner) = [a | b for a in left for b in right], every
        by_operator = {
            ":": crossed,
            "*": left + right + crossed,
            "/": left + [outer | term for term in right],
            "%in%": [term | inner for term in left],
        }
        if operator not in by_operator:
            raise ModelError(
                f"A formula has no {operator}.", node.span, "For arithmetic, write it inside I(...)."
            )
        return by_operator[operator]


def _power(terms: list[Interaction], order: Node) -> list[Interaction]:
    if order.kind != "number" or order.value < 1 or not float(order.value).is_integer():
        advice = "For a power of a number, write it inside I(...)."
        raise ModelError(
            "In a formula, ^ takes a whole number: the highest order of interaction.", order.span, advice
        )
    found: dict[Interaction, None] = {}
    for count in range(1, min(int(order.value), len(terms)) + 1):
        for chosen in combinations(terms, count):
            found[reduce(frozenset.union, chosen)] = None
            if len(found) > MAX_TERMS:
                raise ModelError(f"This has more than {MAX_TERMS:,} terms.", order.span)
    return list(found)


def terms_of(right: Node, others: Sequence[str] = (), keeps_bars: bool = False) -> Terms:
    """`others` are the columns that a dot stands for. `keeps_bars` takes (1 | g) for a variable."""
    expander = _Expander(others, keeps_bars)
    terms = sorted(expander.terms(right), key=len)
    ordered = [tuple(name for name in expander.variables if name in term) for term in terms]
    return Terms(expander.variables, ordered, expander.has_intercept, list(expander.offsets.values()))


def read_formula(text: str, columns: Sequence[str]) -> Formula:
    (response, right), *further = parse_formulas(text)
    if further:
        raise ModelError("lm takes one formula.", further[0][0].span, "For more, use cn.Model.from_formula.")
    found = terms_of(right, [name for name in columns if name not in response.names()])
    return Formula(
        response, found._replace(terms=[term for term in found.terms if term != (name_of(response),)])
    )
