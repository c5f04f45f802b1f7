"""An outcome that reads its own earlier rows goes on through the gaps in new data, a step at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cobnut.model.prediction.keeping import is_kept
from cobnut.model.prediction.predictor import Predictor
from cobnut.model.tree.lines import Outcome
from cobnut.model.tree.terms import Column, Index, Range, Term


class Recursion(NamedTuple):
    column: str
    given: np.ndarray  # the new column, with a placeholder in each gap
    rows: np.ndarray  # of the column, for each value of the outcome
    gaps: np.ndarray  # among those values

    def continued(self, series: np.ndarray, draw: Callable[[], np.ndarray]) -> np.ndarray:
        """`draw` reads `series`, which has a copy of `given` for each draw and is filled in."""
        for gap in self.gaps:
            series[:, self.rows[gap]] = draw()[:, gap]
        values = draw()
        values[:, self.gaps] = series[:, self.rows[self.gaps]]
        return values


def _stretch_of(term: Term) -> tuple[Column, Range] | None:
    if isinstance(term, Index) and isinstance(term.base, Column) and len(term.base.axes) == 1:
        pick = term.picks[0]
        return (term.base, pick.term) if pick and isinstance(pick.term, Range) else None
    return None


def recursion_in(predictor: Predictor, outcome: Outcome) -> Recursion | None:
    """None unless there are gaps, each has a line, and that line reads only earlier rows."""
    (line, *others), own = outcome.lines, _stretch_of(outcome.value)
    if others or line.condition or not (own and predictor.new and predictor.new.supplies(own[0].name)):
        return None

    def rows_of(stretch: Range) -> np.ndarray:
        return np.asarray(predictor.value(stretch).example - 1, dtype=int)

    column, rows = own[0], rows_of(own[1])
    if column.is_text or not (is_gap := np.isnan(values := predictor.read(column))).any():
        return None
    if np.any(np.diff(rows) < 0) or not np.isin(np.flatnonzero(is_gap), rows).all() or is_gap.all():
        return None
    for term in line.density.walk(lambda term: not (is_kept(term) or _stretch_of(term))):
        if isinstance(term, Column) and term.name == column.name:
            return None
        if (lag := _stretch_of(term)) and lag[0].name == column.name and not is_kept(term):
            earlier = rows_of(lag[1])
            if earlier.shape != rows.shape or np.any(earlier >= rows):
                return None
    given = np.where(is_gap, values[~is_gap][-1], values)
    return Recursion(column.name, given, rows, np.flatnonzero(np.isin(rows, np.flatnonzero(is_gap))))
