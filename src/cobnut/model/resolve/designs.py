"""Design matrices and bases in `~` lines: `model.matrix(~ x * f)`, `bs(x, df=5)` and the like."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from cobnut.data.columns import missing_in
from cobnut.data.design_matrices import Design
from cobnut.model.errors import ModelError, sized
from cobnut.model.languages.formula import Terms, name_of, terms_of
from cobnut.model.languages.syntax import Node
from cobnut.model.resolve.alignment import Frame, fitted
from cobnut.model.resolve.variables import unwrapped, variable
from cobnut.model.tree.axes import Axis, Kind
from cobnut.model.tree.terms import FromData, Term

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


def _design(r: Resolver, terms: Terms, node: Node, first_column: int = 0) -> Term:
    """Levels, knots and centres are learnt from the fitted rows that have every variable."""
    variables = [variable(r, name, unwrapped(each, r.functions)) for name, each in terms.variables.items()]
    axis, parts = _rows_of(r, [each.term for each in variables], node)

    def complete(values: Sequence[np.ndarray], n_rows: int) -> np.ndarray:
        known = (each.is_known(own) for each, own in zip(variables, values, strict=True))
        return np.flatnonzero(np.all([np.ones(n_rows, bool), *known], axis=0))

    def compute(values: Sequence[np.ndarray], n_rows: int) -> np.ndarray:
        rows, result = complete(values, n_rows), np.full((n_rows, len(names)), np.nan)
        encoded = {each.name: each.encoded(own, rows) for each, own in zip(variables, values, strict=True)}
        result[rows] = design.matrix(encoded, len(rows))[:, first_column:]
        return result

    values = [np.asarray(r.emitter.value(part).example) for part in parts]
    if not len(rows := complete(values, axis.length)):
        raise ModelError("There is no row without a missing value.", node.span)
    encodings = {each.name: each.learn(r, own, rows) for each, own in zip(variables, values, strict=True)}
    try:
        design = Design(terms.terms, terms.has_intercept, encodings)
    except ValueError as error:
        raise ModelError(str(error), node.span) from None
    if not (names := design.names[first_column:]):
        raise ModelError("This has no columns.", node.span)
    columns = Axis(len(names), Kind.DATA, labels=tuple(names) if node.is_call("model.matrix") else ())
    columns.labels_parameters = True
    return FromData(node.span, parts, (axis, columns), compute)


def model_matrix(r: Resolver, node: Node) -> Term:
    """With `intercept=FALSE`, factors are coded as beside an intercept, but its column is left out."""
    formula = node.children[0] if node.children else node
    if (formula.kind, formula.value) != ("prefix", "~") or node.keywords not in (("",), ("", "intercept")):
        raise ModelError("This is written model.matrix(~ x + f).", node.span)
    terms = terms_of(formula.children[0])
    if terms.offsets:
        raise ModelError("An offset has no coefficient, so add it outside the matrix.", terms.offsets[0].span)
    is_left_out = bool(node.children[1:]) and not r.whole_number(node.children[1])
    return _design(r, terms, node, int(is_left_out and terms.has_intercept))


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
