"""Design matrices and bases in `~` lines: `model.matrix(~ x * f)`, `bs(x, df=5)` and the like."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from cobnut.data.columns import missing_in
from cobnut.data.design_matrices import Design
from cobnut.model.errors import ModelError, sized, warn
from cobnut.model.languages.formula import Terms, name_of, terms_of
from cobnut.model.languages.syntax import Node
from cobnut.model.resolve.alignment import Frame, fitted
from cobnut.model.resolve.dates import has_dates
from cobnut.model.resolve.variables import unwrapped, variable, written_labels
from cobnut.model.tree.axes import Axis, Kind
from cobnut.model.tree.terms import FromData, Term
from cobnut.support.text import listing, unknown_name

if TYPE_CHECKING:
    from cobnut.model.resolve.resolver import Resolver


def _rows_of(r: Resolver, parts: Sequence[Term], node: Node) -> tuple[Axis, list[Term]]:
    for part in parts:
        if part.parameters or not 0 < len(part.axes) < 3:
            kind = "has parameters in it" if part.parameters else f"is {sized(part.shape)}"
            raise ModelError(f"{node.value} takes columns of the data, and {part.span} {kind}.", part.span)
    if not parts and not r.rows:
        raise ModelError(
            "With no column in it, this has as many rows as an outcome, and there is none.", node.span
        )
    frame = Frame(parts[0].axes[:1], parts[0].span) if parts else Frame((r.rows[0],), node.span)
    return frame.axes[0], [fitted(r, part, frame, len(part.axes) - 1) for part in parts]


def _alias_check(fitted: np.ndarray, names: list[str], left_out: set[str]) -> Callable[[np.ndarray], None]:
    """If other columns determine one in the fitted rows, the fit knows nothing of rows where they do not."""
    is_out, sizes = np.isin(names, list(left_out)), np.abs(fitted).max(axis=0)
    sizes[sizes == 0] = 1.0
    relation = np.linalg.lstsq((fitted / sizes)[:, ~is_out], (fitted / sizes)[:, is_out])[0]

    def is_broken(matrix: np.ndarray) -> np.ndarray:
        kept, out = (matrix / sizes)[:, ~is_out], (matrix / sizes)[:, is_out]
        is_off = np.abs(kept @ relation - out) > 1e-5 * (1 + np.abs(kept) @ np.abs(relation))
        return np.asarray(is_off.any(axis=0))

    is_aliased = ~is_broken(fitted)

    def check(matrix: np.ndarray) -> None:
        if needed := np.array(names)[is_out][is_aliased & is_broken(matrix)].tolist():
            warn(
                f"Some of these rows need a coefficient for {listing(needed)}, which the fitted rows "
                "could not estimate. It is taken as zero."
            )

    return check


def _design(
    r: Resolver, terms: Terms, node: Node, without: Sequence[str] = (), origin: np.ndarray | None = None
) -> Term:
    """Levels, knots and centres are learnt from the fitted rows that have every variable."""
    used = (name for name in terms.variables if any(name in term for term in terms.terms))
    variables = [variable(r, name, unwrapped(terms.variables[name], r.functions)) for name in used]
    axis, parts = _rows_of(r, [each.term for each in variables], node)

    def complete(values: Sequence[np.ndarray], n_rows: int) -> np.ndarray:
        known = (each.is_known(own) for each, own in zip(variables, values, strict=True))
        return np.flatnonzero(np.all([np.ones(n_rows, bool), *known], axis=0))

    def whole(values: Sequence[np.ndarray], rows: np.ndarray) -> np.ndarray:
        encoded = {each.name: each.encoded(own, rows) for each, own in zip(variables, values, strict=True)}
        return design.matrix(encoded, len(rows))

    def compute(values: Sequence[np.ndarray], n_rows: int) -> np.ndarray:
        matrix = whole(values, rows := complete(values, n_rows))
        if check:
            check(matrix)
        matrix = np.compress(is_kept, matrix, axis=1) if without else matrix
        matrix = matrix if origin is None else matrix - origin
        if len(rows) == n_rows:
            return matrix
        result = np.full((n_rows, len(names)), np.nan)
        result[rows] = matrix
        return result

    values = [np.asarray(r.emitter.value(part).example) for part in parts]
    if not len(rows := complete(values, axis.length)):
        raise ModelError("There is no row without a missing value.", node.span)
    encodings = {each.name: each.learn(r, own, rows) for each, own in zip(variables, values, strict=True)}
    try:
        design = Design(terms.terms, terms.has_intercept, encodings)
    except ValueError as error:
        raise ModelError(str(error), node.span) from None
    for name in set(without) - set(design.names):
        raise ModelError(unknown_name("column", name, design.names), node.span)
    is_kept = [name not in without for name in design.names]
    if not (names := list(compress(design.names, is_kept))):
        raise ModelError("This has no columns.", node.span)
    if origin is not None:
        if names[0] != "Intercept" or origin.shape != (len(names),) or origin[0]:
            raise ModelError(
                f"origin needs a 0 for the intercept, and then {len(names) - 1} more numbers.", node.span
            )
        moved = " & ".join(f"{name}={at:.15g}" for name, at in zip(names, origin, strict=True) if at)
        names[0] += f" at {moved}" * bool(moved)
    left_out = {*without} - {"Intercept"}
    check = _alias_check(whole(values, rows), design.names, left_out) if left_out else None
    columns = Axis(len(names), Kind.DATA, labels=tuple(names) if node.is_call("model.matrix") else ())
    columns.labels_parameters = True
    return FromData(node.span, parts, (axis, columns), compute)


def model_matrix(r: Resolver, node: Node) -> Term:
    """`without` names columns to leave out. The factors are coded as if those were there.

    `origin` is taken from each row, so that the intercept is the value there.
    """
    formula = node.children[0] if node.children else node
    are_known = node.keywords[:1] == ("",) and node.keywords[1:] in ((), ("without",), ("origin",))
    if (formula.kind, formula.value) != ("prefix", "~") or not are_known:
        raise ModelError("This is written model.matrix(~ x + f).", node.span)
    terms = terms_of(formula.children[0])
    if terms.offsets:
        raise ModelError("An offset has no coefficient, so add it outside the matrix.", terms.offsets[0].span)
    for each in terms.variables.values():
        if each.kind == "name" and has_dates(r, each) and not r.ids(each).order:
            raise ModelError(
                f"{each.span} holds dates, which could be a trend or a factor.",
                each.span,
                f"Write as.numeric({each.span}) to count days, or factor({each.span}) for an effect of each.",
            )
    if origin := node.option("origin"):
        if (point := r.number(origin)).parameters:
            raise ModelError("origin must be known from the data.", origin.span)
        return _design(r, terms, node, origin=np.ravel(r.emitter.value(point).checked().example))
    without = node.option("without")
    return _design(r, terms, node, list(map(str, written_labels(without))) if without else ())


def basis(r: Resolver, node: Node) -> Term:
    return _design(r, Terms({name_of(node): node}, [(name_of(node),)], False, []), node)


def _joined(values: Sequence[np.ndarray], n_rows: int) -> np.ndarray:
    labels = np.full(n_rows, "")
    for k, own in enumerate(values):
        is_whole = own.dtype.kind == "f" and np.array_equal(own, np.round(own), equal_nan=True)
        text = (np.nan_to_num(own).astype(np.int64) if is_whole else own).astype(str)
        # A label's own colons are marked, so that a:b with c is not a with b:c.
        labels = np.strings.add(labels, np.strings.add(":" * bool(k), np.strings.replace(text, ":", "\\:")))
    return np.where(np.any([missing_in(own) for own in values], axis=0), "", labels)


def interaction(r: Resolver, node: Node) -> Term:
    """An id for each combination of some others, such as `north:3`."""
    axis, parts = _rows_of(r, [r.ids(child) for child in node.children], node)
    if any(len(part.axes) != 1 for part in parts):
        raise ModelError("interaction takes columns of ids.", node.span)
    ids = FromData(node.span, parts, (axis,), _joined)
    ids.is_text = True
    return ids
