"""Distributions, with the checks of their arguments that are data."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from cobnut.distributions.dist import FAMILIES
from cobnut.model.emit.functions import FirstWeight
from cobnut.model.emit.script import Expr
from cobnut.model.emit.views import View, row_numbers
from cobnut.model.errors import ModelError, in_rows, sized
from cobnut.model.tree.terms import Family, Given

if TYPE_CHECKING:
    from cobnut.model.emit.emitter import Emitter

# What data must be to stand in a role, and the test of each element.
_DEMANDS: dict[str, tuple[str, Callable[[np.ndarray], np.ndarray]]] = {
    **dict.fromkeys(["positive", "scales", "concentrations"], ("positive", lambda x: x > 0)),
    **dict.fromkeys(["probability", "first weight"], ("between 0 and 1", lambda x: (x >= 0) & (x <= 1))),
    **dict.fromkeys(["rate", "weight"], ("zero or more", lambda x: x >= 0)),
    "count": ("a whole number, zero or more", lambda x: (x >= 0) & (x == np.floor(x))),
    "flag": ("0 or 1", lambda x: (x == 0) | (x == 1)),
}


def _argument(emitter: Emitter, given: Given, view: View | None) -> Expr:
    role, span = given.role, given.value.span
    if role == "setting":
        return Expr(str(setting := emitter.whole_number(given.value)), setting)
    if role == "factor" and view and given.value.has(view.axis):
        raise ModelError("A Cholesky factor has no part for some of the rows. Give the covariance.", span)
    value = emitter.value(given.value, view)
    if value.fault:
        return value
    if role in _DEMANDS and not value.inputs:
        demand, test = _DEMANDS[role]
        if not np.all(holds := test(value.example)):
            first, where = np.asarray(value.example)[~holds].flat[0], in_rows(~holds, row_numbers(view))
            raise ModelError(f"{span} must be {demand} here, but is {first:g}{where}.", span)
    # A factorisation reads one triangle, and would not notice.
    if role == "matrix" and np.max(np.abs(value.example - value.example.T)) > 1e-6 * np.max(
        abs(value.example)
    ):
        raise ModelError(
            f"{span} must be a symmetric matrix.", span, "For a Cholesky factor, use multi_normal_cholesky."
        )
    return value


def _code(role: str, value: Expr) -> str:
    if value.link and value.inputs and not (role == "first weight" and value.link[0] == "Softmax"):
        return f"links.{value.link[0]}({value.link[1].code})"
    return f"fn.FirstWeight({value.code})" if role == "first weight" and value.shape else value.code


def _blind(role: str, value: Expr) -> object:
    if role == "distribution":
        return value.blind
    # A matrix of NaN has no Cholesky factor, so a matrix just changes.
    hidden = (
        value.example * (2.0 if role in ("matrix", "factor") else np.nan) if value.inputs else value.example
    )
    return FirstWeight(hidden) if role == "first weight" else hidden


def family(
    emitter: Emitter, term: Family, view: View | None, change: Callable[[Expr], Expr] | None = None
) -> Expr:
    """`change` gives what to pass in the place of each argument, also in the distributions it is made of."""

    def argument(given: Given) -> Expr:
        if change and isinstance(given.value, Family):
            return family(emitter, given.value, view, change)
        value = _argument(emitter, given, view)
        return change(value) if change else value

    given = [(each.keyword, each.role, argument(each)) for each in term.arguments]
    passed = ", ".join(f"{name}=" * bool(name) + _code(role, value) for name, role, value in given)
    values = [value for _, _, value in given]
    result = emitter.script.derived(f"dist.{term.name}({passed})", term.span, values)
    try:
        result.example.batch_shape  # noqa: B018
    except ValueError:
        shapes = " and ".join(sized(value.shape) for value in values if value.shape)
        raise ModelError(
            f"The arguments of {term.name} do not fit together: they are {shapes}.", term.span
        ) from None
    if not result.inputs and not result.fault and not np.all(result.example.valid()):
        raise ModelError(f"These arguments are outside the range that {term.name} allows.", term.span)
    blinded = [(name, _blind(role, value)) for name, role, value in given]
    with np.errstate(all="ignore"):
        blind = FAMILIES[term.name](
            *(x for name, x in blinded if not name), **{n: x for n, x in blinded if n}
        )
    return result._replace(blind=blind)
