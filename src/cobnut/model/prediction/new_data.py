"""New data, read as the fitted data were and laid along the same axes."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from cobnut.data.columns import folded, is_text
from cobnut.data.dataset import Dataset
from cobnut.model.emit.emitter import read
from cobnut.model.emit.functions import positions_in
from cobnut.model.emit.indices import distinct
from cobnut.model.errors import AbsentColumn, ModelError, at_line, sized
from cobnut.model.resolve.names import alike
from cobnut.model.tree.axes import Axis, Kind, Labels, has_text
from cobnut.model.tree.lines import Prior, Tree
from cobnut.model.tree.terms import Column, Parameter, Range, Size, columns_in
from cobnut.support.text import abridged, did_you_mean
from cobnut.target.model_protocol import Regrouping, unseen_levels
from cobnut.target.variables import Label

if TYPE_CHECKING:
    from cobnut.model.prediction.predictor import Predictor

_MOST_AVERAGED = 10_000


def supplied(tree: Tree, data: Dataset, name: str) -> str | None:
    """The new data's column for a name in the model."""
    exact = next((key for key in (tree.columns.get(name), name) if key and key in data), None)
    similar = None if exact else alike(data, name, None)
    return exact or (None if similar in tree.columns.values() or similar in tree.order else similar)


def _nearest(label: Label, fitted: Labels) -> Label:
    if not isinstance(label, str):
        return min(fitted, key=lambda other: abs(float(other) - label))
    spelt = {folded(str(other)): other for other in fitted}
    return spelt[difflib.get_close_matches(folded(label), spelt, 1, 0)[0]]


def _with_nearest(new: Sequence[Label], fitted: Labels) -> str:
    return abridged([*(f"{label!r} (nearest {_nearest(label, fitted)!r})" for label in new[:5]), *new[5:]], 5)


class NewData:
    """Columns along the rows must be given. Any other array that is left out is the fitted one."""

    def __init__(self, tree: Tree, predictor: Predictor, data: Dataset) -> None:
        self.tree, self.predictor, self.data, self.fitted = tree, predictor, data, predictor.kept
        self.outcomes = {
            name for outcome in tree.outcomes for line in outcome.lines for name in line.statement.names
        }
        self.regrouping = Regrouping()
        self._labels: dict[Axis, Labels] = {}

    def supplies(self, name: str) -> str | None:
        return supplied(self.tree, self.data, name)

    def _lengths(self, axis: Axis) -> dict[str, int]:
        """Of each array along an axis that the new data have."""
        shapes = {s: self.data.shape(column) for s in axis.sources if (column := self.supplies(s.name))}
        return {s.name: shape[s.position] for s, shape in shapes.items() if len(shape) > s.position}

    def _n_rows(self, axis: Axis) -> int:
        lengths = {name: n for name, n in self._lengths(axis).items() if n != 1}
        of_predictors = [length for name, length in lengths.items() if name not in self.outcomes]
        others = [self.data.length(c) for c in self.data.names if not self._is_off_the_rows(c)]
        return max(of_predictors or [*lengths.values()] or others or [1]) or 1

    def length(self, axis: Axis) -> int:
        if axis.kind is Kind.ROWS:
            count, n_nodes = self._n_rows(axis), self.regrouping.n_nodes
            if n_nodes > 1 and count > _MOST_AVERAGED:
                advice = "Give fewer rows as new data, or take the mean of groups='new' over the draws."
                raise ModelError(
                    f"At most {_MOST_AVERAGED:,} rows can be averaged over groups.", advice=advice
                )
            return count * n_nodes
        if axis.labelled:
            return len(self.labels(axis.labelled))
        return axis.length if axis.is_pinned else max(self._lengths(axis).values(), default=axis.length)

    def _is_off_the_rows(self, column: str) -> bool:
        axes = [self.tree.axes.get(name) for name in self.tree.columns if self.supplies(name) == column]
        return any(own and own[0].kind is not Kind.ROWS for own in axes)

    def labels(self, axis: Axis) -> Labels:
        """Those of the fit, and then any that only the new data have."""
        own = axis.levels or axis.labelled
        if own is None or own.kind is Kind.ROWS:
            return axis.labels
        if own not in self._labels:
            self._labels[own] = own.labels  # ids that run along their own levels bring no new ones
            new = self._new_levels(own) if own.levels else self._new_labels(own)
            self._labels[own] = (*own.labels, *dict.fromkeys(new))
        return self._labels[own]

    def _new_levels(self, axis: Axis) -> list[Label]:
        known, unseen = set(axis.labels), []
        for ids in axis.ids:
            try:
                value = self.predictor.value(ids)
            except AbsentColumn:
                continue  # an error only if a line that is needed uses it
            labels = [] if value.inputs else distinct(value.example)
            if labels and has_text(labels) != has_text(axis.labels):
                reason = f"{ids.span} has {labels[0]!r}, but in the fit they were like {axis.labels[0]!r}."
                raise ModelError(reason, ids.span)
            unseen += [label for label in labels if label not in known]
        return unseen

    def _new_labels(self, axis: Axis) -> list[Label]:
        if axis.is_pinned or not any(member.is_looked_up for member in axis.members):
            return []
        given = [self._own_labels(source.name, source.position) for source in axis.sources]
        known = set(axis.labels)
        return [label for labels in given for label in labels if label not in known]

    def _own_labels(self, name: str, position: int) -> Labels:
        column = self.supplies(name)
        with at_line(None):
            labels = self.data.labels(column) if column else ()
        return (labels[position] or ()) if position < len(labels) else ()

    def read(self, term: Column) -> np.ndarray:
        column, fitted = self.supplies(term.name), self.fitted.read(term)
        if term.name in self.regrouping.columns:
            count, n_nodes = self.length(term.axes[0]), self.regrouping.n_nodes
            return np.resize(unseen_levels(distinct(fitted), n_nodes if n_nodes > 1 else count), count)
        if column is None and any(axis.kind is Kind.ROWS for axis in term.axes):
            advice = did_you_mean(term.name, self.data.names)
            raise AbsentColumn(f"The new data have no column {term.name!r}.", term.span, advice)
        values = fitted if column is None else self._of_the_fitted_kind(term, read(self.data, column, term))
        if term.is_text and is_text(values) and not term.as_ids:
            self._point_out_new_text(term.name, values, fitted)
        for position, axis in enumerate(term.axes):
            if axis.kind is Kind.ROWS:
                values = self._along_rows(term, values, position)
            else:
                values = self._along(term, values, position, fitted if column else None)
        return values

    def _point_out_new_text(self, name: str, values: np.ndarray, fitted: np.ndarray) -> None:
        """Text that a line compares, and that fails every test, would pass for the baseline."""
        known = tuple(distinct(fitted))
        if new := sorted(set(distinct(values)) - set(known)):
            self.predictor.warnings.append(f"The fit has no {name} {_with_nearest(new, known)}.")

    def _of_the_fitted_kind(self, term: Column, values: np.ndarray) -> np.ndarray:
        if is_text(values) != term.is_text and not term.as_ids and values.size:
            kind = "text" if term.is_text else "numbers"
            raise ModelError(
                f"{term.name} has {values.flat[0].item()!r}, but in the fit it was {kind}.", term.span
            )
        if not values.size:
            raise ModelError(f"{term.name} has no rows.", term.span)
        rank = len(term.axes)
        if rank == 0 and len(np.unique(values)) == 1:
            return np.asarray(values.flat[0])
        if values.ndim == rank or (rank == 1 and values.size == max(values.shape, default=1)):
            return values.reshape(-1) if rank == 1 else values
        if rank == 2 and term.shape[1] == 1 and values.ndim < 2:
            return values.reshape(-1, 1)
        raise ModelError(
            f"{term.name} is {sized(values.shape)}, but in the fit it was {sized(term.shape)}.", term.span
        )

    def _along_rows(self, term: Column, values: np.ndarray, position: int) -> np.ndarray:
        count, axis = self._n_rows(term.axes[position]), term.axes[position]
        if values.shape[position] == 1 and not axis.among(term.axes[1:]):
            return np.repeat(values, self.length(axis), axis=position)
        if values.shape[position] != count:
            longest = next(
                (name for name, length in self._lengths(axis).items() if length == count), "another column"
            )
            raise ModelError(
                f"{term.name} is {sized(values.shape)}, but {longest} has {count} rows.", term.span
            )
        return self._at_each_node(values, position)

    def _at_each_node(self, values: np.ndarray, position: int) -> np.ndarray:
        n_nodes = self.regrouping.n_nodes
        return np.repeat(values, n_nodes, axis=position) if n_nodes > 1 else values

    def _along(
        self, term: Column, values: np.ndarray, position: int, replaced: np.ndarray | None
    ) -> np.ndarray:
        """An axis other than the rows. `replaced` is the fitted array, if this one stands in for it."""
        axis, length = term.axes[position], values.shape[position]
        can_grow = bool(axis.levels) or any(member.is_looked_up for member in axis.members)
        # Numbers on the first axis of an array that nothing picks from are only pandas' row numbers.
        fitted = (axis.levels or axis).labels if can_grow or position or has_text(axis.labels) else ()
        wanted = self.labels(axis) if fitted and can_grow else fitted
        given = fitted if replaced is None else self._own_labels(term.name, position)
        if not (wanted and given):
            if length == self.length(axis) or (replaced is None and not axis.levels):
                return values
            if not (axis.levels and length == axis.length):
                size = f"{self.length(axis)} {'columns' if position else 'elements'}"
                raise ModelError(f"{term.name} is {sized(values.shape)}, but must have {size}.", term.span)
            given = fitted
        if replaced is not None and values.ndim == 1:  # it may give just the new levels
            values, given = np.concatenate([replaced, values]), (*fitted, *given)
        found = positions_in(given, np.array(wanted))
        if np.any(found < 0):
            absent = abridged(repr(label) for label, k in zip(wanted, found, strict=True) if k < 0)
            advice = "Give it in the new data too, with its labels."
            raise AbsentColumn(f"{term.name} has nothing under the label {absent}.", term.span, advice)
        return np.take(values, found, axis=position)

    def check_stretch(self, stretch: Range, rows: Axis) -> None:
        """Its ends were meant for the fitted rows, unless the new data set them."""
        sizes = [term for term in stretch.walk() if isinstance(term, Size)]
        if self.length(rows) != rows.length and not (
            sizes or any(self.supplies(c.name) for c in columns_in(stretch))
        ):
            raise ModelError(
                f"{stretch.span} is a stretch of {rows.length} fitted rows, "
                f"and the new data have {self.length(rows)}.",
                stretch.span,
                "Give its end in the new data too, or write it with length().",
            )

    def given_latent(self, term: Parameter) -> np.ndarray | None:
        """New data may set a parameter that has a value for each row."""
        if term.name not in self.data:
            return None
        with at_line(term.span):
            values = self.data.values(term.name)
        shape = tuple(self._n_rows(a) if a.kind is Kind.ROWS else self.length(a) for a in term.axes)
        if is_text(values) or values.shape not in ((), (1,), shape) or not np.isfinite(values).all():
            raise ModelError(f"The new data's {term.name} must be finite numbers, {sized(shape)}.", term.span)
        position = [axis.kind for axis in term.axes].index(Kind.ROWS)
        return self._at_each_node(np.broadcast_to(values, shape).astype(float), position)

    def about_new_levels(self, axis: Axis) -> list[str]:
        """Unless they were asked for."""
        named = {column.name for ids in (axis.levels or axis).ids for column in columns_in(ids)}
        if named & {*self.regrouping.columns}:
            return []
        fitted, new = self.labels(axis)[: axis.length], self.labels(axis)[axis.length :]
        keys = " and ".join(ids.key for ids in (axis.levels or axis).ids)
        return [
            f"The fit has no {keys} {_with_nearest(new, fitted)}. A new level is drawn from its population."
        ]

    def ignored_measurements(self, prior: Prior) -> list[str]:
        """As x_obs is, by x_true, where nothing else in the new rows bears on it."""
        if prior.family and any(axis.kind is Kind.ROWS for c in columns_in(prior.family) for axis in c.axes):
            return []
        readers = [
            o
            for o in self.tree.outcomes
            if any(prior.names[0] in line.density.parameters for line in o.lines)
        ]
        given = [name for outcome in readers for name in outcome.columns if self.supplies(name)]
        is_a_predictor = len(readers) > 1 or any(
            other.family and prior.names[0] in other.family.parameters for other in self.tree.priors
        )
        return [
            f"{prior.names[0]} is drawn anew from its prior, which the new {name} does not inform. "
            f"To set it, give {prior.names[0]} as a column."
            for name in given[:1] * is_a_predictor
        ]
