"""The user's own functions on new rows.

A helper may work row by row; or along a series, as an ODE's solver does; or on all rows at once, as one
that centres a column does. Its code does not say which, so it is tried on parts of the fitted data.
"""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from cobnut.model.emit import views
from cobnut.model.emit.emitter import Emitter
from cobnut.model.emit.script import Expr
from cobnut.model.errors import ModelError
from cobnut.model.prediction.matching import by_row, keys, matches, row_columns
from cobnut.model.prediction.new_data import NewData
from cobnut.model.tree.axes import Axis, Kind
from cobnut.model.tree.terms import Helper, columns_in

if TYPE_CHECKING:
    from cobnut.model.prediction.predictor import Predictor

# An ODE's solver takes other steps for other times, so its values agree only this closely.
_AGREEMENT = 1e-4


class _Calls:
    """Calls of one helper on chosen rows: the fitted ones, followed by the new."""

    def __init__(self, predictor: Predictor, term: Helper, axis: Axis) -> None:
        self.predictor, self.term, self.axis = predictor, term, axis
        self.fitted = by_row(term, axis, predictor.kept.value(term))

    def on(self, rows: np.ndarray, others: Emitter) -> Expr:
        """`others` gives the arguments that are not by row, which new data may change too."""
        predictor, values = self.predictor, []
        for part in self.term.parts:
            value = (predictor.kept if part.has(self.axis) else others).value(part)
            if part.has(self.axis) and rows.max() >= self.axis.length:
                new, place = predictor.value(part), [own.same(self.axis) for own in part.axes].index(True)
                code = f"np.concatenate([{value.code}, {new.code}], axis={place})"
                value = predictor.script.derived(code, part.span, [value, new])
            values.append(views.at(predictor, value, part, self.axis, rows))
        return predictor.call_helper(self.term, values)

    def tried_on(self, rows: np.ndarray) -> np.ndarray | None:
        try:
            value = self.on(rows, self.predictor.kept)
        except ModelError:
            return None
        values = by_row(self.term, self.axis, value) if len(value.shape) == len(self.term.axes) else None
        return values if values is not None and values.shape == (len(rows), *self.fitted.shape[1:]) else None

    def agree(self, one: np.ndarray | None, other: np.ndarray) -> bool:
        slack = _AGREEMENT * np.nanmax(np.ptp(self.fitted, axis=0), initial=0.0)
        return one is not None and bool(np.allclose(one, other, 1e-9, slack, equal_nan=True))

    def leaves_alone(self, rows: np.ndarray) -> bool:
        """Whether these fitted rows have their values without the others."""
        return not len(rows) or self.agree(self.tried_on(rows), self.fitted[rows])

    def works_one_by_one(self) -> bool:
        every = np.arange(self.axis.length)
        return all(map(self.leaves_alone, (every[:1], every[-1:], every[::2], every[1::2])))


def on_new_levels(predictor: Predictor, term: Helper, levels: Axis) -> Expr:
    return (
        predictor.helper(term)
        if _Calls(predictor, term, levels).works_one_by_one()
        else predictor.kept_value(term)
    )


def _in_order(predictor: Predictor, term: Helper, axis: Axis, added: np.ndarray) -> np.ndarray:
    """The fitted rows and some new ones: by the first argument that was sorted in the fit, as times are."""
    rows = np.concatenate([np.arange(axis.length), axis.length + added])
    for part in term.parts:
        if len(part.axes) == 1 and part.has(axis) and not (part.parameters or part.is_text):
            old, new = predictor.kept.value(part).example, predictor.value(part).example
            if np.all(np.diff(old) >= 0) and old[0] < old[-1]:
                return np.asarray(rows[np.argsort(np.concatenate([old, new])[rows], kind="stable")])
    return rows


def on_new_rows(predictor: Predictor, new: NewData, term: Helper) -> Expr:
    axis = next(axis for axis in term.axes if axis.kind is Kind.ROWS)
    if not any(part.has(axis) for part in term.parts):  # it is told the rows in some other way, or not at all
        is_told = any(new.supplies(column.name) for column in columns_in(term))
        return predictor.helper(term) if is_told else predictor.kept_value(term)
    calls, every = _Calls(predictor, term, axis), np.arange(axis.length)
    if calls.works_one_by_one():
        with suppress(ModelError):  # it may still need them in order, as a solver does
            return predictor.helper(term)

    # The new rows join the fitted ones. Each that is a fitted row, or another new one, counts once.
    columns = row_columns([term], axis)
    found = matches(new, columns, axis, calls.fitted)
    first: dict[object, int] = {}
    for row, key in enumerate(keys([new.read(column) for column in columns], len(found))):
        found[row] = found[row] if found[row] >= 0 else axis.length + first.setdefault(key or row, row)
    added = np.array(list(first.values()), np.int64)
    rows = _in_order(predictor, term, axis, added)
    place = np.zeros(axis.length + len(found), np.int64)
    place[rows] = np.arange(len(rows))
    together = calls.tried_on(rows)
    if together is not None and calls.agree(together[place[every]], calls.fitted):
        alone = _in_order(predictor, term, axis, added[-1:])
        if len(added) > 1 and not calls.agree(calls.tried_on(alone), together[place[alone]]):
            predictor.warnings.append(
                f"{term.name} reads earlier rows, so the new ones continue the fitted series."
            )
        return views.at(predictor, calls.on(rows, predictor), term, axis, place[found])
    if rows[0] >= axis.length:
        raise ModelError(
            f"{term.name} starts from the first fitted row, so it has no value for "
            f"row {rows[0] - axis.length + 1}, which comes before that.",
            term.span,
            "Give the function its own starting point, or predict from the first fitted row on.",
        )
    if calls.leaves_alone(every[: (axis.length + 1) // 2]):
        predictor.warnings.append(
            f"{term.name} reads earlier rows, so the new ones are a whole series of their own."
        )
        return predictor.helper(term)
    raise ModelError(
        f"What {term.name} gives for a row depends on all the others, so it has no values for new rows.",
        term.span,
        f"Compute its summaries in the model and pass them in, as in {term.name}(x, mean(x)).",
    )
