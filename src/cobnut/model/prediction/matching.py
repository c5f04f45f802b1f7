"""Which fitted row a new one is, for a value that was computed over the fitted rows together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from cobnut.model.emit.script import Expr
from cobnut.model.errors import AbsentColumn, ModelError, in_rows
from cobnut.model.prediction.new_data import NewData
from cobnut.model.tree.axes import Axis
from cobnut.model.tree.terms import Column, Term, columns_in
from cobnut.support.text import listing

Key = tuple[object, ...]


def keys(arrays: Sequence[np.ndarray], count: int) -> list[Key]:
    cells = (values.reshape(count, -1).tolist() for values in arrays)
    rows = zip(*cells, strict=True) if arrays else [()] * count
    return [tuple(None if x != x else x for part in row for x in part) for row in rows]


def row_columns(terms: Sequence[Term], axis: Axis) -> list[Column]:
    found = {
        column.name: column for term in terms for column in columns_in(term) if axis.among(column.axes[:1])
    }
    return [column for column in found.values() if not axis.among(column.axes[1:])]


def matches(new: NewData, by: Sequence[Column], axis: Axis, values: np.ndarray) -> np.ndarray:
    """For each new row, a fitted one with the same cells `by`; or -1 if there is none, or they disagree.

    `values` has a row for each fitted one. Where several match and disagree, other columns decide.
    """
    spare = [c for c in row_columns(new.tree.terms(), axis) if new.supplies(c.name)]
    count, found = new.length(axis), np.full(new.length(axis), -1)
    for columns in (by, [*by, *(c for c in spare if c.name not in new.outcomes)], [*by, *spare]):
        rows_with: dict[Key, list[int]] = defaultdict(list)
        for row, key in enumerate(keys([new.fitted.read(column) for column in columns], axis.length)):
            rows_with[key].append(row)
        agreed = {
            key: rows[0]
            for key, rows in rows_with.items()
            if key and np.all(values[rows[1:]] == values[rows[0]])
        }
        own = [agreed.get(key, -1) for key in keys([new.read(column) for column in columns], count)]
        found = np.where(found < 0, own, found)
        if found.min() >= 0:
            break
    return np.asarray(found)


def by_row(term: Term, axis: Axis, value: Expr) -> np.ndarray:
    return np.moveaxis(np.asarray(value.example), [own.same(axis) for own in term.axes].index(True), 0)


def fitted_rows(new: NewData, term: Term, axis: Axis, value: Expr) -> np.ndarray:
    """Ids in the term itself name a row. Without any, a new row must match one in all its predictors."""
    by = [
        column for column in row_columns([term], axis) if len(column.axes) == 1 or new.supplies(column.name)
    ]
    if not any(column.as_ids for column in by):
        others = row_columns(new.tree.terms(), axis)
        by += [column for column in others if column.name not in new.outcomes and new.supplies(column.name)]
    found = matches(new, by, axis, by_row(term, axis, value))
    if np.any(found < 0):
        names = listing(dict.fromkeys(column.name for column in by))
        unmatched = (
            f"no single fitted row has the same {names}{in_rows(found < 0)}"
            if by
            else "nothing says which they are"
        )
        error = ModelError if by else AbsentColumn
        raise error(
            f"{term.span} is computed over the fitted rows together, so it has values for those alone, "
            f"and {unmatched}.",
            term.span,
            "To predict other rows, add them to the fitted data with their outcome missing. "
            "If this is just data, compute it beforehand and pass it as a column.",
        )
    return found
