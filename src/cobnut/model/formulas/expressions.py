"""An expression of `~` lines, computed on columns that have any names at all."""

import re
from collections.abc import Callable, Iterable

import numpy as np

from cobnut.data.dataset import Dataset
from cobnut.model.errors import ModelError
from cobnut.model.formulas.regression import resolver_for
from cobnut.model.languages.syntax import Node
from cobnut.model.languages.tilde import parse_expression
from cobnut.support.text import unknown_name

_COMPARISONS = ("<", ">", "<=", ">=")


def sides(
    text: str, names: Iterable[str], column: Callable[[str], np.ndarray]
) -> tuple[np.ndarray, np.ndarray | None]:
    """An expression's values, and where it holds if it is a test. A comparison's are its left less its right.

    A name such as `a[north]` needs no backticks.
    """
    known = sorted((name for name in names if name in text), key=len, reverse=True)
    quoted = re.compile(rf"`[^`]*`|(?<![\w.])(?:{'|'.join(map(re.escape, known)) or '(?!)'})(?![\w.(\[])")
    node = parse_expression(
        quoted.sub(lambda found: found[0] if found[0][0] == "`" else f"`{found[0]}`", text)
    )
    for each in node.walk():
        if each.kind == "index" or (each.kind == "name" and each.value not in (*known, "pi", "Inf")):
            raise ModelError(unknown_name("parameter", str(each.span), names), each.span)
    if not node.names() & {*known}:
        raise ModelError("This has no parameter in it.", node.span)
    is_comparison = node.kind == "chain" and node.value[0] in _COMPARISONS
    if node.kind == "chain" and node.value[0] in ("==", "!="):
        raise ModelError(
            "A continuous parameter is never exactly equal to anything.", node.span, "Use < or >."
        )
    nodes = [Node("chain", ("-",), node.span, node.children), node] if is_comparison else [node]
    r = resolver_for(nodes, Dataset({name: column(name) for name in node.names() & {*known}}), {})
    values = [np.asarray(r.emitter.value(r.number(each)).checked().example) for each in nodes]
    is_test = is_comparison or (node.kind in ("chain", "prefix") and node.value[0] in "&|!")
    return values[0], values[-1] if is_test else None
