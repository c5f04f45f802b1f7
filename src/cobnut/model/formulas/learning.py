"""As in R, centres and knots come from all the rows, before those with a gap in another column are left out.

The model holds only the complete rows, so its lines spell those numbers out, as `learnt=`.
"""

import numpy as np

from cobnut.data.dataset import Dataset
from cobnut.model.formulas.regression import Functions, resolver_for
from cobnut.model.languages.syntax import Node
from cobnut.model.resolve.builtins import SUMMARIES
from cobnut.model.resolve.variables import Curve, unwrapped, variable

_CENTRING = ("scale", "standardize", "center")


def _learnt(node: Node, table: Dataset, functions: Functions) -> np.ndarray:
    r = resolver_for([node], table, functions)
    if node.value in SUMMARIES:
        return np.asarray(r.emitter.value(r.number(node)).example)
    values = np.asarray(r.emitter.value(r.number(node.children[0])).example)
    if values.ndim != 1 or not np.isfinite(known := values[~np.isnan(values)]).all():
        return np.array(np.nan)
    if node.value in _CENTRING:
        return np.array([known.mean(), known.std(ddof=1)])
    curve = variable(r, str(node.span), unwrapped(node, functions))
    assert isinstance(curve, Curve)
    return curve.learnt(r, values)


def learnt_from(node: Node, whole: Dataset, complete: Dataset, functions: Functions) -> Node:
    node = node.with_children(learnt_from(child, whole, complete, functions) for child in node.children)
    is_summary = node.is_call(*SUMMARIES) and node.keywords in (("",), ("", "na.rm"))
    if not (is_summary or node.is_call(*_CENTRING, "poly", "bs", "ns")) or node.value in functions:
        return node
    if not node.children or "learnt" in node.keywords or "." in node.names():
        return node
    wanted = _learnt(node, whole, functions)
    if np.isnan(wanted).any() or np.array_equal(wanted, _learnt(node, complete, functions)):
        return node
    numbers = tuple(Node("number", float(x), node.span) for x in wanted.ravel())
    given = Node("call", "c", node.span, numbers) if wanted.ndim else numbers[0]
    return Node("call", node.value, node.span, (*node.children, given), (*node.keywords, "learnt"))
