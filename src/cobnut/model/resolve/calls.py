"""Calls in expressions: built-in functions, the user's own, and distributions."""

from __future__ import annotations

import keyword
import string
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from cobnut.distributions.dist import FAMILIES
from cobnut.model.errors import ModelError, sized
from cobnut.model.languages import foreign
from cobnut.model.languages.syntax import Node, Span
from cobnut.model.languages.tilde import DENSITY_SUFFIXES
from cobnut.model.resolve import builtins, designs, joining
from cobnut.model.resolve.alignment import frame_of
from cobnut.model.resolve.dates import days, has_dates
from cobnut.model.resolve.distributions import density
from cobnut.model.resolve.operators import along, binary, elementwise, preferred, product
from cobnut.model.tree import terms
from cobnut.model.tree.axes import Axis, Kind
from cobnut.model.tree.terms import Apply, Elementwise, Named, Term
from cobnut.support.text import did_you_mean

if TYPE_CHECKING:
    from cobnut.model.resolve.resolver import Resolver

_TAKE_NAMES = ("rep", "model.matrix", "poly", "bs", "ns", "wiggles", "scale", "standardize", "center")

Rule = Callable[["Resolver", Node], Term]


def call(r: Resolver, node: Node) -> Term:
    if node.value in r.functions:
        return _users_own(r, node)
    node = _as_built_in(r, node)
    name = node.value
    if name.endswith(tuple(DENSITY_SUFFIXES)) or (name in FAMILIES and name[0] == "d"):
        return density(r, node)
    rule = _pairwise if name in builtins.PAIRWISE and len(node.children) > 1 else _RULES.get(name)
    if rule is None:
        if name in FAMILIES:
            raise ModelError(f"The distribution {name} belongs on the right of ~.", node.span)
        advice = f"{did_you_mean(name, [*r.functions, *_RULES])} Pass your own with functions=."
        raise foreign.refusal(name, node.span) or ModelError(
            f"There is no function {name!r}.", node.span, advice
        )
    if any(node.keywords) and name not in _TAKE_NAMES:
        raise ModelError(f"The arguments of {name} take no names.", node.span)
    if not node.children:
        raise ModelError(f"{name} needs an argument.", node.span)
    return rule(r, node)


def _as_numeric(r: Resolver, node: Node) -> Term:
    is_of_dates = len(node.children) == 1 and has_dates(r, node.children[0])
    return days(r, node.children[0]) if is_of_dates else _only(r, node)


def _as_built_in(r: Resolver, node: Node) -> Node:
    """`np.log(x)` is `log(x)`, and `mean(x, na.rm=TRUE)` is `mean(x[!is.na(x)])`."""
    name, children, keywords = node.value.removeprefix("np."), node.children, node.keywords
    if name in builtins.SUMMARIES and (learnt := node.option("learnt")):
        return Node("call", "as.numeric", node.span, (learnt,))
    if name in builtins.SUMMARIES and keywords == ("", "na.rm"):
        is_known = Node("prefix", "!", node.span, (Node("call", "is.na", node.span, children[:1]),))
        known = Node("index", None, children[0].span, (children[0], is_known))
        children, keywords = (known,) if r.whole_number(children[1]) else children[:1], ()
    is_numpys = name in builtins.ELEMENTWISE or name in (
        "exp",
        "mean",
        "median",
        "sum",
    )  # np.var divides by n
    return Node("call", name if is_numpys else node.value, node.span, children, keywords)


def _arguments(node: Node, wanted: int) -> tuple[Node, ...]:
    if len(node.children) != wanted:
        reason = f"{node.value} takes {wanted} argument{'s' * (wanted != 1)}, not {len(node.children)}."
        raise ModelError(reason, node.span)
    return node.children


def _only(r: Resolver, node: Node, as_matrix: bool = False) -> Term:
    return r.number(_arguments(node, 1)[0], as_matrix)


def _elementwise(r: Resolver, node: Node) -> Term:
    template = builtins.ELEMENTWISE[node.value]
    count = len({field for _, field, _, _ in string.Formatter().parse(template) if field})
    result = elementwise(r, Elementwise, template, list(map(r.number, _arguments(node, count))), node.span)
    result.of_link = builtins.LOGS_OF_LINKED.get(node.value, "")
    result.needs_first = node.value in ("ifelse", "if_else", "step")
    return result


def _inverse_link(r: Resolver, node: Node) -> Term:
    link, scaled = builtins.INVERSE_LINKS[node.value], _only(r, node)
    if (
        isinstance(scaled, terms.Index)
        and scaled.parameters
        and np.prod(scaled.base.shape) < np.prod(scaled.shape)
    ):
        # exp(a)[group] is one exp for each group, where exp(a[group]) is one for each row.
        by_level = terms.InverseLink(node.span, link, scaled.base)
        return terms.Index(node.span, by_level, scaled.picks, scaled.axes).mentioned(node.span, scaled.each)
    return terms.InverseLink(node.span, link, scaled)


def _pairwise(r: Resolver, node: Node) -> Term:
    result, *others = map(r.number, node.children)
    for operand in others:
        template = f"{builtins.PAIRWISE[node.value]}({{}}, {{}})"
        result = elementwise(r, Elementwise, template, [result, operand], node.span)
        result = Named("partial", result) if len(others) > 8 else result
    return result


def _is_within_rows(operand: Term) -> bool:
    return operand.each and len(operand.axes) == 2


def summary(name: str, operand: Term, span: Span, axis: int | None = None) -> Term:
    template = (builtins.SUMMARIES | builtins.OF_KNOWN_VALUES)[name]
    if axis is None:
        return Apply(span, template, [operand], (), operand.axes)
    kept = [each for k, each in enumerate(operand.axes) if k != axis]
    return Apply(span, template.replace("{}", f"{{}}, axis={axis}"), [operand], kept, [operand.axes[axis]])


def _summary(r: Resolver, node: Node) -> Term:
    (inner,) = _arguments(node, 1)
    if (
        node.value == "sum"
        and inner.kind == "index"
        and len(inner.children) == 2
        and inner.children[1].is_range
    ):
        first, last = inner.children[1].children
        if first.value == 1 and r.term(last).axes:
            # rethinking's monotonic predictor: each row adds up the elements as far as its own level.
            running = Node("call", "cumsum", node.span, (inner.children[0],))
            return r.term(Node("index", None, node.span, (running, last)))
    operand = r.number(inner)
    if operand.each and len(operand.axes) == 1 and "i" not in inner.names():
        raise ModelError(
            f"{inner.span} has one number in each row, so this could mean within a row or over them all.",
            node.span,
            "Within each row, write it in one line, as in sum(X[i, ] * b). "
            "Over all rows, put the index on the left too, as in mu[i] <- ...",
        )
    return summary(node.value, operand, node.span, 1 if _is_within_rows(operand) else None)


def _standardize(r: Resolver, node: Node) -> Term:
    """As R's `scale`, each column of a matrix by itself."""
    if not node.keywords or node.keywords[0] or not {*node.keywords[1:]} <= {"center", "scale", "learnt"}:
        raise ModelError(f"This is written {node.value}(x), or scale(x, center=TRUE, scale=2).", node.span)
    operand, learnt = r.number(node.children[0]), node.option("learnt")
    # Missing values are passed over, in data.
    names = ("mean", "sd") if operand.parameters else ("nanmean", "nansd")
    mean, sd = (summary(name, operand, node.span, 0 if operand.axes[1:] else None) for name in names)
    if learnt and learnt.children:
        mean, sd = r.number(learnt.children[0]), r.number(learnt.children[-1])
    centre = _chosen(r, node.option("center"), mean)
    spread = None if node.value == "center" else _chosen(r, node.option("scale"), sd)
    if spread is sd and centre is not mean:
        raise ModelError(
            "With another centre than the mean, give scale= too, as a number or FALSE.", node.span
        )
    centred = binary(r, "-", operand, centre, node.span) if centre else operand
    return binary(r, "/", centred, spread, node.span) if spread else centred


def _chosen(r: Resolver, option: Node | None, default: Term) -> Term | None:
    """TRUE stands for the default, and FALSE for none."""
    if option is None or (option.kind == "name" and option.value in ("TRUE", "True")):
        return default
    return None if option.kind == "name" and option.value in ("FALSE", "False") else r.number(option)


def _size(r: Resolver, node: Node) -> Term:
    operand = r.term(_arguments(node, 1)[0], as_matrix=node.value == "ncol")
    measured = {"nrow": operand.axes[:1], "ncol": operand.axes[1:2]}.get(node.value)
    if measured == ():
        raise ModelError(f"{operand.span} is {sized(operand.shape)}, so it has no {node.value}.", node.span)
    return terms.Size(node.span, measured or operand.axes[_is_within_rows(operand) :])


def _whole_arrays(r: Resolver, node: Node) -> Term:
    signature = builtins.WHOLE_ARRAYS[node.value]
    given, result = signature.axes.split("->")
    letters = given.split(",")
    nodes = zip(_arguments(node, len(letters)), letters, strict=True)
    parts = [
        r.number(child, as_matrix=len(own) == 2) if own else r.one(r.number(child)) for child, own in nodes
    ]
    for part, own in zip(parts, letters, strict=True):
        only_scales = len(own) == 1 and not part.axes and given.count(own) > 1
        if len(part.axes) != len(own) and not only_scales:
            kind = ("a single number", "a vector", "a matrix")[len(own)]
            raise ModelError(f"{part.span} must be {kind} here, but is {sized(part.shape)}.", part.span)
    axes: dict[str, Axis] = {}
    for letter in dict.fromkeys(given.replace(",", "")):
        places = [
            (k, at)
            for k, own in enumerate(letters)
            for at, c in enumerate(own)
            if c == letter and parts[k].axes
        ]
        best = preferred([parts[k].axes[at] for k, at in places])
        target = parts[places[best][0]]
        axes[letter] = target.axes[places[best][1]]
        for k, at in places:
            parts[k] = along(r, parts[k], at, axes[letter], frame_of(target), letter in signature.mixed)
    return Apply(
        node.span, signature.template, parts, [axes[c] for c in result], [axes[c] for c in signature.mixed]
    )


def _transpose(r: Resolver, node: Node) -> Term:
    operand = _only(r, node)
    return Apply(node.span, "np.transpose({})", [operand], operand.axes[::-1])


def _flattened(operand: Term, span: Span) -> Term:
    """Column by column, as in R."""
    if len(operand.axes) == 1:
        return operand
    return Apply(
        span, "np.ravel(np.transpose({}))", [operand], [Axis(int(np.prod(operand.shape)))], operand.axes
    )


def _running_sum(r: Resolver, node: Node) -> Term:
    operand = _only(r, node)
    if operand.parameters and not operand.axes:
        advice = "Give its parameter a size, as in vector[N]:e ~ dnorm(0, s), or a time: e[t] ~ dnorm(0, s)."
        raise ModelError(f"{operand.span} is one number, so it has no running sum.", node.span, advice)
    if _is_within_rows(operand):
        return Apply(node.span, "np.cumsum({}, axis=1)", [operand], operand.axes, operand.axes[1:])
    operand = _flattened(operand, node.span)
    return Apply(node.span, "np.cumsum({})", [operand], operand.axes, operand.axes).mentioned(
        node.span, False
    )


def _differences(r: Resolver, node: Node) -> Term:
    operand = _only(r, node)
    place = int(_is_within_rows(operand))
    if not operand.axes or operand.shape[place] < 2:
        raise ModelError(f"{operand.span} is {sized(operand.shape)}, so it has no differences.", node.span)
    axes = [Axis(axis.length - 1) if k == place else axis for k, axis in enumerate(operand.axes)]
    return Apply(node.span, f"np.diff({{}}, axis={place})", [operand], axes, [operand.axes[place]])


def _dot_product(r: Resolver, node: Node) -> Term:
    left, right = map(r.number, _arguments(node, 2))
    if _is_within_rows(left) or _is_within_rows(right):
        return summary("sum", binary(r, ".*", left, right, node.span), node.span, 1)
    return product(r, left, right, node.span)


def _softmax(r: Resolver, node: Node) -> Term:
    operands = list(map(r.number, node.children))
    scores = joining.side_by_side(r, operands, node.span) if len(operands) > 1 else operands[0]
    if not scores.axes:
        raise ModelError("softmax needs a score for each category.", node.span)
    return terms.InverseLink(node.span, "Softmax", scores)


def _log_sum_exp(r: Resolver, node: Node) -> Term:
    operand = _only(r, node)
    return Apply(node.span, "fn.log_sum_exp({})", [operand], operand.axes[:-1], operand.axes[-1:])


def _factor(r: Resolver, node: Node) -> Term:
    labels = r.label(_arguments(node, 1)[0]).mentioned(node.span)
    labels.is_factor = True
    return labels


def _is_missing(r: Resolver, node: Node) -> Term:
    operand = r.term(_arguments(node, 1)[0])
    operand = operand.column if isinstance(operand, terms.Filled) else operand
    if operand.parameters:
        raise ModelError("is.na tests a column of the data, and this has parameters in it.", node.span)
    return terms.IsMissing(node.span, operand.axes, [operand])


def _merge_missing(r: Resolver, node: Node) -> Term:
    column, holder = _arguments(node, 2)
    if column.value not in r.names.columns or holder.kind != "name":
        raise ModelError("This is written merge_missing(column, name_for_the_missing_values).", node.span)
    return r.term(column)


def _for_a_helper(r: Resolver, node: Node) -> Term:
    """Integer columns and literals stay integers, since a helper may count or index with them."""
    if node.kind == "number" and str(node.span).rstrip("L").isdigit() and node.value < 2**53:
        return Apply(node.span, str(int(node.value)), (), ())
    term = r.term(node)
    return r.label(node, as_text=False) if isinstance(term, terms.Column) and not term.is_text else term


def _users_own(r: Resolver, node: Node) -> Term:
    for name in filter(None, node.keywords):
        if not (name.isascii() and name.isidentifier()) or keyword.iskeyword(name):
            raise ModelError(f"{name!r} cannot be the name of a Python function's argument.", node.span)
    parts = [_for_a_helper(r, child) for child in node.children]
    helper = terms.Helper(node.span, node.value, r.functions[node.value], node.keywords, parts)
    helper.axes = tuple(Axis(length, Kind.DATA) for length in r.emitter.value(helper).shape)
    r.helpers.append(helper)
    return helper


_SEVERAL: dict[str, Rule] = {
    "length size nrow ncol": _size,
    "standardize scale center": _standardize,
    "t transpose": _transpose,
    "to_vector as.vector": lambda r, node: _flattened(_only(r, node), node.span),
    "cumsum cumulative_sum": _running_sum,
    "diff": _differences,
    "dot_product": _dot_product,
    "softmax": _softmax,
    "log_sum_exp": _log_sum_exp,
    "factor as.factor": _factor,
    "I": lambda r, node: r.term(_arguments(node, 1)[0]),
    "as.numeric": _as_numeric,
    "is.na": _is_missing,
    "merge_missing": _merge_missing,
    "model.matrix": designs.model_matrix,
    "poly bs ns wiggles": designs.basis,
    "interaction": designs.interaction,
    "c": joining.combine,
    "append_col cbind": joining.columns,
    "append_row rbind": joining.rows,
    "rep rep_vector rep_row_vector": joining.repeat,
    "diag diag_matrix": lambda r, node: joining.diagonal(r, _only(r, node), node.span),
}
_RULES: dict[str, Rule] = {
    **dict.fromkeys(builtins.ELEMENTWISE, _elementwise),
    **dict.fromkeys(builtins.INVERSE_LINKS, _inverse_link),
    **dict.fromkeys(builtins.SUMMARIES, _summary),
    **dict.fromkeys(builtins.WHOLE_ARRAYS, _whole_arrays),
    **{name: rule for names, rule in _SEVERAL.items() for name in names.split()},
}
