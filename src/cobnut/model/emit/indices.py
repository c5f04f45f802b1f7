"""Indices and labels, as the positions that Python counts from zero."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from cobnut.data.columns import is_text, missing_in
from cobnut.model.emit.functions import positions_in
from cobnut.model.emit.script import Expr
from cobnut.model.emit.views import View, row_numbers
from cobnut.model.errors import ModelError, in_rows
from cobnut.model.tree.terms import Index, Pick, Range, Relabelled
from cobnut.support.text import abridged
from cobnut.target.variables import Label

if TYPE_CHECKING:
    from cobnut.model.emit.emitter import Emitter


def distinct(values: np.ndarray) -> list[Label]:
    """In order, without the missing ones, and with whole numbers as integers."""
    values = np.ravel(values)
    # Without a second result, np.unique imports numpy.ma, which slows the start.
    labels = np.unique(values[~missing_in(values)], return_counts=True)[0].tolist()
    return [int(label) if isinstance(label, float) and label.is_integer() else label for label in labels]


def positions(emitter: Emitter, term: Index, pick: Pick, length: int, view: View | None) -> Expr:
    script, span = emitter.script, pick.term.span
    index = emitter.value(pick.term, view)
    if pick.is_mask:
        chosen = np.flatnonzero(index.checked().example)
        if not len(chosen):
            raise ModelError("No row meets this condition.", span)
        return Expr(script.index("chosen", chosen), chosen)
    labels = emitter.labels(pick.by) if pick.by else range(1, length + 1)
    if index.inputs:
        is_counted = tuple(labels) == tuple(range(1, length + 1))
        if is_counted and np.all(index.example == np.round(index.example)):
            return script.derived(f"fn.position({index.code}, {length})", span, [index])
        if pick.term.parameters:
            raise ModelError("Only data or a discrete parameter that counts from 1 can be an index.", span)
        known = script.constant("levels", np.array(labels))
        return script.derived(f"fn.level_of({known}, {index.code})", span, [index])
    found = positions_in(labels, index.example)
    if np.any(absent := (found < 0) & ~missing_in(index.example)):
        value, where = distinct(np.asarray(index.example)[absent])[0], in_rows(absent, row_numbers(view))
        if pick.by:
            advice = f"Its levels are {abridged(map(repr, labels), 20)}."
            raise ModelError(f"{term.base.span} has no level {value!r}{where}.", span, advice)
        advice = "Indices count from 1."
        if not isinstance(value, str) and value < 0:
            advice += " A negative one does not leave an element out, as it does in R: write a range, x[2:N]."
        elif term.base.parameters and (is_text(index.example) or index.shape):
            advice += f" To index by labels, declare it as vector[{span}]."
        elif is_text(index.example):
            advice += f" To index by labels, pass {term.base.span} as a pandas Series or frame that has them."
        raise ModelError(
            f"The index {value!r}{where} is not from 1 to {length}, the size of {term.base.span}.",
            span,
            advice,
        )
    found = np.maximum(found, 0)
    if isinstance(pick.term, Range) and len(found) and np.all(np.diff(found) == 1):
        return Expr(f"{found[0]}:{found[-1] + 1}", found)
    return Expr(script.index(f"{span}_index", found) if found.ndim else str(found), found, fault=index.fault)


def index(emitter: Emitter, term: Index, view: View | None, base: Expr | None = None) -> Expr:
    base = base or emitter.value(term.base, view)
    picks = [
        pick and positions(emitter, term, pick, length, view)
        for pick, length in zip(term.picks, base.shape, strict=False)
    ]
    if base.link and base.link[0] == "Softmax" and len(picks) == len(base.shape):
        base = base._replace(link=None)  # each share needs all of its scores
    given = list(filter(None, picks))
    subscript = ", ".join(pick.code if pick else ":" for pick in picks)
    value = emitter.script.subscripted(base, subscript, term.span, given)
    return value._replace(fault=next((pick.fault for pick in given if pick.fault), value.fault))


def relabelled(emitter: Emitter, term: Relabelled, view: View | None) -> Expr:
    (part,) = term.parts
    own, wanted = (
        emitter.labels(a.labelled or a) for a in (part.axes[term.position], term.axes[term.position])
    )
    found = positions_in(own, np.array(wanted))
    if np.any(found < 0):
        absent = abridged(repr(label) for label, position in zip(wanted, found, strict=True) if position < 0)
        advice = f"Its labels are {abridged(map(repr, own), 20)}."
        raise ModelError(f"{term.span} has nothing under the label {absent}.", term.span, advice)
    value = emitter.value(part, view)
    if np.array_equal(found, np.arange(len(own))):
        return value
    subscript = ":, " * term.position + emitter.script.index("by_label", found)
    return emitter.script.subscripted(value._replace(link=None), subscript, term.span)
