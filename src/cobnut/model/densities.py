"""Calls of distributions: on the right of ~, and as densities inside an expression."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from cobnut.distributions.dist import FAMILIES
from cobnut.model import families
from cobnut.model.errors import ModelError, in_rows, sized
from cobnut.model.expressions import Located, Subset, aligned, derived
from cobnut.model.parser import DENSITY_SUFFIXES
from cobnut.model.script import Expr
from cobnut.model.syntax import Node

if TYPE_CHECKING:
    from cobnut.model.graph import Graph


def density(graph: "Graph", node: Node, rows: Subset | None) -> Expr:
    """Stan's `normal_lpdf(y | mu, sigma)`, or R's `dnorm(y, mu, sigma, log=TRUE)`."""
    stem, _, suffix = node.value.rpartition("_")
    method = DENSITY_SUFFIXES.get(f"_{suffix}")
    arguments = list(zip(node.keywords, node.children, strict=True))
    if method is None:
        as_log = [graph.whole_number(child) for name, child in arguments if name == "log"]
        stem, method = node.value, "logpdf" if any(as_log) else "pdf"
        arguments = [(name, child) for name, child in arguments if name != "log"]
    if len(arguments) < 2 and stem != "std_normal":
        raise ModelError(f"In an expression, {node.value} takes a value and then its parameters.", node.span)
    x = Located(graph.number(arguments[0][1], rows), arguments[0][1].span)
    keywords, children = tuple(name for name, _ in arguments[1:]), tuple(child for _, child in arguments[1:])
    family = distribution(graph, Node("call", stem, node.span, children, keywords), rows, x)
    return derived(graph, f"{family.code}.{method}({x.value.code})", node.span, [family, x.value])


# What data must be to stand in a role, and the test of each element.
_DEMANDS: dict[str, tuple[str, Callable[[np.ndarray], np.ndarray]]] = {
    "positive": ("positive", lambda x: x > 0),
    "scales": ("positive", lambda x: x > 0),
    "concentrations": ("positive", lambda x: x > 0),
    "rate": ("zero or more", lambda x: x >= 0),
    "probability": ("between 0 and 1", lambda x: (x >= 0) & (x <= 1)),
    "count": ("a whole number, zero or more", lambda x: (x >= 0) & (x == np.floor(x))),
    "flag": ("0 or 1", lambda x: (x == 0) | (x == 1)),
}


def _argument(graph: "Graph", role: str, node: Node, rows: Subset | None, against: Located | None) -> Expr:
    if role == "distribution":
        return distribution(graph, node, rows, against)
    if role == "setting":
        return Expr(str(setting := graph.whole_number(node)), setting)
    value = graph.number(node, None if role in ("matrix", "scales") else rows)
    if role in ("cutpoints", "shares", "scores", "concentrations") and len(value.shape) == 1:
        value = graph.number(node, None)
    if role in _DEMANDS and not value.inputs and not value.fault:
        demand, test = _DEMANDS[role]
        if not np.all(holds := test(value.example)):
            first = np.asarray(value.example)[~holds].flat[0]
            where = in_rows(~holds, rows.positions if rows else None)
            raise ModelError(f"{node.span} must be {demand} here, but is {first:g}{where}.", node.span)
    return value


def distribution(graph: "Graph", node: Node, rows: Subset | None, against: Located | None = None) -> Expr:
    """`against` is the value whose density it will give, if that is known."""
    arguments = families.arguments_of(node)
    families.check_count(node)
    if (
        graph.simulated
    ):  # flags say which observed values were censored, and draws are of the values behind them
        arguments = [argument for argument in arguments if argument[1] != "flag"]
    roles = [role for _, role, _ in arguments]
    if roles == ["weights", "distribution"]:  # one component, with a vector for each parameter
        rows, against = None, None
    values = [_argument(graph, role, child, rows, against) for _, role, child in arguments]
    for (name, role, child), value in zip(arguments, values, strict=True):
        is_square = len(value.shape) == 2 and value.shape[0] == value.shape[1]
        if role == "matrix" and is_square and "cholesky" not in f"{name} {node.value}" and not value.fault:
            _check_symmetric(value.example, child)
    plain = [k for k, role in enumerate(roles) if role not in families.STRUCTURED]
    if plain:
        operands = [Located(values[k], arguments[k][2].span) for k in plain]
        is_vector = any(role in ("mean", "shares", "scores", "matrix") for role in roles)
        together, _ = aligned(graph, [*operands, *([against] if against and not is_vector else [])])
        for k, value in zip(plain, together, strict=False):
            values[k] = value
    codes = [f"links.{v.link[0]}({v.link[1].code})" if v.link and v.inputs else v.code for v in values]
    passed = ", ".join(
        f"{name}={code}" if name else code for (name, _, _), code in zip(arguments, codes, strict=True)
    )
    result = derived(graph, f"dist.{node.value}({passed})", node.span, values)
    try:
        result.example.batch_shape  # noqa: B018
    except ValueError:
        shapes = " and ".join(sized(value.shape) for value in values if value.shape)
        raise ModelError(
            f"The arguments of {node.value} do not fit together: they are {shapes}.", node.span
        ) from None
    if not result.inputs and not result.fault and not np.all(result.example.valid()):
        raise ModelError(f"These arguments are outside the range that {node.value} allows.", node.span)
    blinded = [(name, _blind(role, value)) for (name, role, _), value in zip(arguments, values, strict=True)]
    with np.errstate(all="ignore"):
        blind = FAMILIES[node.value](
            *(x for name, x in blinded if not name), **{n: x for n, x in blinded if n}
        )
    return result._replace(blind=blind)


def _check_symmetric(matrix: np.ndarray, node: Node) -> None:
    """A factorisation reads one triangle, and would not notice."""
    if np.max(np.abs(matrix - matrix.T)) > 1e-6 * np.max(np.abs(matrix)):
        raise ModelError(
            f"{node.span} must be a symmetric matrix.",
            node.span,
            "For a Cholesky factor, use multi_normal_cholesky.",
        )


def _blind(role: str, value: Expr) -> Any:
    if role == "distribution":
        return value.blind
    if not value.inputs:
        return value.example
    # A matrix of NaN has no Cholesky factor, so a matrix just changes.
    return value.example * (2.0 if role == "matrix" else np.nan)
