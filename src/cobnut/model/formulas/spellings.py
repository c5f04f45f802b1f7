"""What other packages' formulas write for things that have a plainer spelling here, or none."""

from collections.abc import Callable, Collection

from cobnut.model.errors import ModelError
from cobnut.model.languages.syntax import Node

_NAMES = {"T": "TRUE", "F": "FALSE"}
_CONTRASTS = ("sum", "helmert", "poly", "treatment")
_PLAIN_BASES = ("tp", "cr", "ps", "bs")  # each is a smooth curve whose straight line has no penalty

_IN_LINES = "Write the model's ~ lines: print a simpler one, and edit them."
_ADVICE = {
    "te ti t2": "A smooth is of one number: s(x), or s(x, by=z).",
    "ma arma ou": "For errors that are a series, add ar(time, group); for effects, ar1(0 + time | group).",
    "car": f"{_IN_LINES} There, effects on a map are u[region] ~ icar(sd, W).",
    "mo me gp cs mm toep rr": _IN_LINES,
    "cut": "Make that column beforehand, as pandas.cut does.",
    "Error": "Give each stratum a group term, as in (1 | block/plot).",
}
_ADVICE_ON = {name: advice for names, advice in _ADVICE.items() for name in names.split()}


def _bar(effects: Node, grouping: Node, like: Node, structure: str = "") -> Node:
    return Node("chain", ("|",), like.span, (effects, grouping), ("", structure))


def _structure(node: Node) -> Node:
    """glmmTMB's us(x | g), diag(x | g) and ar1(0 + t | g)."""
    if len(node.children) != 1 or node.children[0].value != ("|",):
        return node
    effects, grouping = node.children[0].children
    return _bar(effects, grouping, node, node.value)


def _smooth(node: Node) -> Node:
    pairs = [pair for pair in zip(node.keywords, node.children, strict=True) if pair[0] != "bs"]
    if (basis := node.option("bs")) is None:
        return node
    if basis.value == "re" and [keyword for keyword, _ in pairs] == [""]:
        return _bar(Node("number", 1.0, node.span), pairs[0][1], node)
    if basis.value not in _PLAIN_BASES:
        raise ModelError("A smooth has no such basis.", basis.span, "Leave bs= out, for cubic splines.")
    return Node("call", "s", node.span, tuple(x for _, x in pairs), tuple(keyword for keyword, _ in pairs))


def _dummy(node: Node) -> Node:
    if node.keywords != ("", ""):
        raise ModelError("This is written dummy(f, 'level').", node.span)
    return Node("call", "as.numeric", node.span, (Node("chain", ("==",), node.span, node.children),))


def _contrasts(node: Node) -> Node:
    """C(f, sum) is C(f, contr.sum)."""
    if len(node.children) != 2 or (short := node.children[1]).kind != "name" or short.value not in _CONTRASTS:
        return node
    return Node("call", "C", node.span, (node.children[0], Node("name", f"contr.{short.value}", short.span)))


def _survival(node: Node) -> Node:
    if node.keywords != ("", ""):
        raise ModelError("This is written Surv(time, event).", node.span, "For more, use time | cens(c).")
    time, event = node.children
    censored = Node("chain", ("-",), event.span, (Node("number", 1.0, event.span), event))
    return _bar(time, Node("call", "cens", node.span, (censored,)), node)


_CALLS: dict[str, Callable[[Node], Node]] = {
    "us": _structure,
    "diag": _structure,
    "ar1": _structure,
    "s": _smooth,
    "gr": lambda node: node.children[0] if node.keywords == ("",) else node,
    "dummy": _dummy,
    "C": _contrasts,
    "Surv": _survival,
}


def plainly(node: Node, columns: Collection[str], functions: Collection[str]) -> Node:
    """The user's own columns and functions keep their names."""
    node = node.with_children(plainly(child, columns, functions) for child in node.children)
    if node.kind == "name" and node.value not in columns:
        return Node("name", _NAMES.get(node.value, node.value), node.span)
    if node.kind != "call" or node.value in functions:
        return node
    if node.value in _ADVICE_ON:
        raise ModelError(f"A formula has no {node.value}().", node.span, _ADVICE_ON[node.value])
    return _CALLS[node.value](node) if node.value in _CALLS else node
