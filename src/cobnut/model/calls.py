"""Calls in expressions: built-in functions, the user's own, and distributions."""

import keyword
import string
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from cobnut.data.columns import missing_in
from cobnut.distributions.dist import FAMILIES
from cobnut.model.densities import density
from cobnut.model.errors import ModelError
from cobnut.model.expressions import MAX_ELEMENTS, Located, Subset, aligned, derived, elementwise, restricted
from cobnut.model.parser import DENSITY_SUFFIXES
from cobnut.model.script import Expr, from_link
from cobnut.model.syntax import Node
from cobnut.support.text import did_you_mean

if TYPE_CHECKING:
    from cobnut.model.graph import Graph


def _table(templates: dict[str, str]) -> dict[str, str]:
    return {name: template for names, template in templates.items() for name in names.split()}


_NUMPY_HAS = "log log2 log10 log1p expm1 sqrt sin cos tan sinh cosh tanh floor round sign square"
ELEMENTWISE = {name: f"np.{name}({{0}})" for name in _NUMPY_HAS.split()} | _table(
    {
        "abs fabs": "np.abs({0})",
        "ceiling ceil": "np.ceil({0})",
        "trunc as.integer": "np.trunc({0})",
        "asin": "np.arcsin({0})",
        "acos": "np.arccos({0})",
        "atan": "np.arctan({0})",
        "atan2": "np.arctan2({0}, {1})",
        "pow": "np.power({0}, {1})",
        "inv": "np.divide(1.0, {0})",
        "pmin fmin": "np.minimum({0}, {1})",
        "pmax fmax": "np.maximum({0}, {1})",
        "ifelse if_else": "np.where({0} != 0, {1}, {2})[()]",
        "step": "fn.indicator({0} >= 0)",
        "logit qlogis": "(np.log({0}) - np.log1p(-({0})))",
        "qnorm inv_Phi probit": "fn.normal_quantile({0})",
        "log1m": "np.log1p(-({0}))",
        "log1p_exp softplus": "np.logaddexp(0.0, {0})",
        "log_inv_logit": "links.Logit({0}).log",
        "log1m_inv_logit": "links.Logit({0}).log_complement",
        "log1m_exp": "fn.log1m_exp({0})",
        "log_diff_exp": "fn.log_diff_exp({0}, {1})",
        "log_mix": "fn.log_mix({0}, {1}, {2})",
        "lgamma": "fn.log_gamma({0})",
        "lbeta": "fn.log_beta({0}, {1})",
        "lchoose": "fn.log_multichoose({0} - ({1}) + 1.0, {1})",
    }
)
# Functions that undo a link, and the class in `links` that remembers it.
INVERSE_LINKS = _table(
    {
        "exp": "Log",
        "inv_logit logistic plogis": "Logit",
        "Phi pnorm": "Probit",
        "inv_cloglog": "ComplementaryLogLog",
    }
)
# A link on the left of a line -> the function that is applied to the right side.
LINKS = {
    "log": "exp", "logit": "inv_logit", "probit": "Phi", "cloglog": "inv_cloglog",
    "exp": "log", "sqrt": "square", "inv": "inv", "inverse": "inv",
}  # fmt: skip
_LOGS_OF_LINKED = {"log": "log", "log1m": "log_complement"}

# With new data, these keep the value that they had in the fit, so that `x - mean(x)` predicts correctly.
SUMMARIES = _table(
    {
        "sum": "np.sum({0})",
        "prod": "np.prod({0})",
        "mean": "np.mean({0})",
        "median": "np.median({0})",
        "sd": "np.std({0}, ddof=1)",
        "var": "np.var({0}, ddof=1)",
        "min": "np.min({0})",
        "max": "np.max({0})",
    }
)
# "{*}" stands for all the arguments.
WHOLE_ARRAYS = _table(
    {
        "length size": "np.float64(np.size({0}))",
        "nrow": "np.float64(np.shape({0})[0])",
        "ncol": "np.float64(np.shape({0})[1])",
        "cumsum cumulative_sum": "np.cumsum({0})",
        "diff": "np.diff({0})",
        "rowSums": "np.sum({0}, axis=1)",
        "colSums": "np.sum({0}, axis=0)",
        "t transpose": "np.transpose({0})",
        "to_vector as.vector": "np.ravel(np.transpose({0}))",
        "dot_product": "np.dot({0}, {1})",
        "outer": "np.outer({0}, {1})",
        "rep rep_vector rep_row_vector": "fn.rep({*})",
        "append_row": "fn.append_row({*})",
        "append_col cbind": "fn.append_col({*})",
        "rbind": "np.vstack([{*}])",
        "diag diag_matrix": "fn.diag({0})",
        "diag_pre_multiply": "fn.diag_pre_multiply({0}, {1})",
        "diag_post_multiply": "np.multiply({0}, {1})",
        "quad_form_diag": "fn.quad_form_diag({0}, {1})",
        "cholesky_decompose": "np.linalg.cholesky({0})",
        "chol": "np.linalg.cholesky({0}).T",
        "solve inverse": "np.linalg.inv({0})",
        "Chol_to_Corr multiply_lower_tri_self_transpose tcrossprod": "fn.times_transpose({0})",
        "compose_noncentered": "fn.compose_noncentered({0}, {1}, {2})",
        "cov_GPL1": "fn.cov_GPL1({0}, {1}, {2}, {3})",
        "cov_GPL2": "fn.cov_GPL2({0}, {1}, {2}, {3})",
    }
)
_PAIRWISE = {"min": "np.minimum", "max": "np.maximum", "log_sum_exp": "np.logaddexp"}


def _check_count(node: Node, wanted: int) -> None:
    if len(node.children) != wanted:
        raise ModelError(
            f"{node.value} takes {wanted} argument{'s' * (wanted != 1)}, not {len(node.children)}.", node.span
        )


def _count_in(template: str) -> int:
    return len({field for _, field, _, _ in string.Formatter().parse(template) if field})


def _operands(graph: "Graph", node: Node, rows: Subset | None) -> list[Located]:
    if not node.children:
        raise ModelError(f"{node.value} needs an argument.", node.span)
    return [Located(graph.number(child, rows), child.span) for child in node.children]


def _passed(node: Node, values: list[Expr]) -> str:
    for name in filter(None, node.keywords):
        if not (name.isascii() and name.isidentifier()) or keyword.iskeyword(name):
            raise ModelError(f"{name!r} cannot be the name of a Python function's argument.", node.span)
    pairs = sorted(zip(node.keywords, values, strict=True), key=lambda pair: bool(pair[0]))
    return ", ".join(f"{name}={value.code}" if name else value.code for name, value in pairs)


def call(graph: "Graph", node: Node, rows: Subset | None) -> Expr:
    name = node.value
    if name in graph.functions:
        return restricted(graph, _users_own(graph, node), rows, node.span)
    if name.endswith(tuple(DENSITY_SUFFIXES)) or (name in FAMILIES and name[0] == "d"):
        return density(graph, node, rows)
    translator = _translator(node)
    if translator is None:
        advice = did_you_mean(
            name, [*graph.functions, *ELEMENTWISE, *INVERSE_LINKS, *SUMMARIES, *WHOLE_ARRAYS, *_OTHERS]
        )
        if name in FAMILIES:
            raise ModelError(f"The distribution {name} belongs on the right of ~.", node.span)
        raise ModelError(
            f"There is no function {name!r}.", node.span, f"{advice} Pass your own with functions=."
        )
    if any(node.keywords) and name != "rep":
        raise ModelError(f"The arguments of {name} take no names.", node.span)
    return translator(graph, node, rows)


def _translator(node: Node) -> Callable[["Graph", Node, Subset | None], Expr] | None:
    if node.value in _PAIRWISE and len(node.children) > 1:
        return _pairwise
    for names, translator in (
        (ELEMENTWISE, _elementwise),
        (INVERSE_LINKS, _inverse_link),
        (SUMMARIES, _summary),
        (WHOLE_ARRAYS, _whole_arrays),
    ):
        if node.value in names:
            return translator
    return _OTHERS.get(node.value)


def _elementwise(graph: "Graph", node: Node, rows: Subset | None) -> Expr:
    template = ELEMENTWISE[node.value]
    _check_count(node, _count_in(template))
    operands = _operands(graph, node, rows)
    first = operands[0].value
    if first.link and node.value in _LOGS_OF_LINKED:
        kind, scaled = first.link
        template = f"links.{kind}({{0}}).{_LOGS_OF_LINKED[node.value]}"
        operands = [Located(scaled, node.span)]
    elif node.value in ("ifelse", "if_else", "step"):
        first.checked()
    return elementwise(graph, template, operands, node.span)


def _inverse_link(graph: "Graph", node: Node, rows: Subset | None) -> Expr:
    _check_count(node, 1)
    (inner,) = node.children
    kind, scaled = INVERSE_LINKS[node.value], graph.number(inner, rows)
    if inner.kind == "index" and scaled.inputs:
        head, *indices = inner.children
        if np.size(graph.translate(head, None).example) < np.size(scaled.example):
            # exp(a)[group] is one exp for each group, where exp(a[group]) is one for each row.
            by_level = Node("call", node.value, node.span, (head,))
            return graph.translate(Node("index", None, node.span, (by_level, *indices)), rows)
    return derived(
        graph, from_link(kind, scaled.code), node.span, [scaled], axes=scaled.axes, link=(kind, scaled)
    )


def _pairwise(graph: "Graph", node: Node, rows: Subset | None) -> Expr:
    result, *others = _operands(graph, node, rows)
    for operand in others:
        value = elementwise(graph, f"{_PAIRWISE[node.value]}({{}}, {{}})", [result, operand], node.span)
        result = Located(graph.script.step("partial", value) if len(others) > 8 else value, node.span)
    return result.value


def _summary(graph: "Graph", node: Node, rows: Subset | None) -> Expr:
    _check_count(node, 1)
    (inner,) = node.children
    if (
        node.value == "sum"
        and inner.kind == "index"
        and len(inner.children) == 2
        and inner.children[1].is_range
    ):
        first, last = inner.children[1].children
        if first.value == 1 and graph.number(last, None).shape:
            # rethinking's monotonic predictor: each row adds up the elements as far as its own level.
            running = Node("call", "cumsum", node.span, (inner.children[0],))
            return graph.translate(Node("index", None, node.span, (running, last)), rows)
    key = (node.value, inner)
    if graph.fitted and key in graph.fitted.summaries:
        return graph.script.step(node.value, Expr("", graph.fitted.summaries[key]))
    operand = graph.number(inner, None).checked()
    value = derived(graph, SUMMARIES[node.value].format(operand.code), node.span, [operand])
    if not value.inputs:
        graph.summaries[key] = value.example
    return value


def _whole_arrays(graph: "Graph", node: Node, rows: Subset | None) -> Expr:
    template, values = WHOLE_ARRAYS[node.value], [operand.value for operand in _operands(graph, node, None)]
    if template.startswith(("fn.rep", "fn.diag(")):
        counts = node.children[1:] if "rep" in template else node.children * 2 * (not values[0].shape)
        if np.prod([float(graph.whole_number(count)) for count in counts]) > MAX_ELEMENTS:
            raise ModelError(f"This would have more than {MAX_ELEMENTS:,} elements.", node.span)
    if "{*}" in template:
        code = template.replace("{*}", _passed(node, values))
    else:
        _check_count(node, _count_in(template))
        code = template.format(*(value.code for value in values))
    axes = values[-1].axes[::-1] if node.value in ("t", "transpose", "compose_noncentered") else ()
    if template.startswith("np.float64"):  # a size is data, even that of a parameter
        return graph.script.step(node.value, Expr("", graph.script.evaluate(code, node.span)))
    return restricted(graph, derived(graph, code, node.span, values, axes=axes), rows, node.span)


def _for_a_helper(graph: "Graph", node: Node) -> Expr:
    """Integer columns and literals stay integers, since a helper may count or index with them."""
    if node.kind == "number" and str(node.span).rstrip("L").isdigit() and node.value < 2**53:
        return Expr(str(int(node.value)), node.value)
    value = graph.translate(node, None).checked()
    return value if value.inputs else graph.ids(node, None)


def _users_own(graph: "Graph", node: Node) -> Expr:
    values = [_for_a_helper(graph, child) for child in node.children]
    function = graph.constant(node.value, graph.functions[node.value])
    value = derived(
        graph, f"np.asarray({function}({_passed(node, values)}), dtype=float)[()]", node.span, values
    )
    # A helper may be slow, and each use of unnamed code would call it again.
    return graph.script.step(f"{node.value}_result", value)


def _side_by_side(graph: "Graph", operands: list[Located], node: Node) -> Expr:
    values, axes = aligned(graph, operands)
    code = f"fn.side_by_side({', '.join(value.code for value in values)})"
    return derived(graph, code, node.span, values, axes=(*axes, None) if axes else ())


def _combine(graph: "Graph", node: Node, rows: Subset | None) -> Expr:
    """`c(...)` joins end to end; but of things that have a value in each row, it makes a row for each."""
    operands = _operands(graph, node, rows)
    by_row = [value for value, _ in operands if value.by_row or (value.axis(0) and value.axes[0].sources)]  # type: ignore[union-attr]
    if len(operands) > 1 and (len(by_row) > 1 or any(value.inputs and value.by_row for value in by_row)):
        return _side_by_side(graph, operands, node)
    values = [operand.value for operand in operands]
    codes = ", ".join(value.code for value in values)
    code = f"fn.end_to_end({codes})" if any(value.shape for value in values) else f"np.array([{codes}])"
    return derived(graph, code, node.span, values)


def _softmax(graph: "Graph", node: Node, rows: Subset | None) -> Expr:
    operands = _operands(graph, node, rows)
    scores = _side_by_side(graph, operands, node) if len(operands) > 1 else operands[0].value
    code = from_link("Softmax", scores.code)
    return derived(graph, code, node.span, [scores], axes=scores.axes, link=("Softmax", scores))


def _log_sum_exp(graph: "Graph", node: Node, rows: Subset | None) -> Expr:
    ((terms, _),) = _operands(graph, node, None)
    return restricted(
        graph, derived(graph, f"fn.log_sum_exp({terms.code})", node.span, [terms]), rows, node.span
    )


def _standardize(graph: "Graph", node: Node, rows: Subset | None) -> Expr:
    _check_count(node, 1)
    mean, sd = (Node("call", summary, node.span, node.children) for summary in ("mean", "sd"))
    centred = Node("chain", ("-",), node.span, (node.children[0], mean))
    return graph.translate(Node("chain", ("/",), node.span, (centred, sd)), rows)


def _unchanged(graph: "Graph", node: Node, rows: Subset | None) -> Expr:
    _check_count(node, 1)
    return graph.translate(node.children[0], rows)


def _is_missing(graph: "Graph", node: Node, rows: Subset | None) -> Expr:
    value = _unchanged(graph, node, rows)
    holes = np.asarray(missing_in(value.example), dtype=float)[()]
    return graph.script.step("is_missing", Expr("", holes, by_row=value.by_row))


def _merge_missing(graph: "Graph", node: Node, rows: Subset | None) -> Expr:
    _check_count(node, 2)
    if node.children[0].value not in graph.survey.columns or node.children[1].kind != "name":
        raise ModelError("This is written merge_missing(column, name_for_the_missing_values).", node.span)
    return graph.translate(node.children[0], rows)


_OTHERS = {"c": _combine, "softmax": _softmax, "log_sum_exp": _log_sum_exp, "is.na": _is_missing}
_OTHERS |= {"standardize": _standardize, "scale": _standardize, "merge_missing": _merge_missing}
_OTHERS |= dict.fromkeys(["I", "as.numeric", "factor", "as.factor"], _unchanged)
