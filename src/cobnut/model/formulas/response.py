"""The left side of a formula: its outcome, and what brms writes after the bar."""

from typing import NamedTuple

from cobnut.model.errors import ModelError
from cobnut.model.languages.syntax import Node
from cobnut.support.text import listing

_ADDITIONS = ("trials", "weights", "cens", "se")
_ENDS = {"lb": "lower", "ub": "upper"}


class Response(NamedTuple):
    outcome: Node
    additions: dict[str, Node]
    keeps_sigma: bool = False  # beside known standard errors


def _trials(successes: Node, failures: Node) -> Node:
    """In cbind(k, n - k) they are just n, so new data need no k."""
    is_the_rest = failures.value == ("-",) and str(failures.children[1].span) == str(successes.span)
    return (
        failures.children[0] if is_the_rest else Node("chain", ("+",), failures.span, (successes, failures))
    )


def response_of(left: Node) -> Response:
    outcome, *after = left.children if left.kind == "chain" and left.value[0] == "|" else (left,)
    calls = [
        call
        for node in after
        for call in (node.children if set(node.value) == {"+"} and node.kind == "chain" else (node,))
    ]
    additions, keeps_sigma = dict[str, Node](), False
    for call in calls:
        if call.is_call("trunc") and call.children and {*call.keywords} <= _ENDS.keys():
            additions |= {_ENDS[key]: end for key, end in zip(call.keywords, call.children, strict=True)}
            continue
        is_with_sigma = call.is_call("se") and call.keywords in (("", "sigma"), ("", ""))
        if (
            not call.is_call(*_ADDITIONS)
            or call.value in additions
            or not (call.keywords == ("",) or is_with_sigma)
        ):
            known = [*(f"{name}(x)" for name in _ADDITIONS), "trunc(lb=a, ub=b)"]
            advice = f"After the bar, each of {listing(known)} may stand once."
            raise ModelError("This is not known on the left of a formula.", call.span, advice)
        additions[call.value] = call.children[0]
        keeps_sigma = keeps_sigma or (is_with_sigma and call.children[1].value in ("TRUE", "True", 1))
    if outcome.is_call("cbind"):
        if len(outcome.children) != 2 or "trials" in additions:
            raise ModelError("This is written cbind(successes, failures).", outcome.span)
        outcome, additions["trials"] = outcome.children[0], _trials(*outcome.children)
    return Response(outcome, additions, keeps_sigma)
