"""A fitted model's terms on other data, or with some of its outcomes simulated.

What works row by row is computed anew. What mixes the fitted rows or levels is kept: it is computed on
the fitted data, for each draw. So a row's prediction does not depend on the other new rows.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from cobnut.data.dataset import Dataset
from cobnut.model.emit import indices, parameters, views
from cobnut.model.emit.emitter import Emitter
from cobnut.model.emit.parameters import Block
from cobnut.model.emit.script import Expr
from cobnut.model.emit.views import Groups, View
from cobnut.model.errors import AbsentColumn, ModelError, Varies, warn
from cobnut.model.prediction import helpers, matching
from cobnut.model.prediction.keeping import has_rows, is_kept, points_into_fitted_rows
from cobnut.model.prediction.new_data import NewData
from cobnut.model.tree import terms
from cobnut.model.tree.axes import Axis, Kind, Labels
from cobnut.model.tree.lines import Prior, Rows, Tree
from cobnut.model.tree.terms import Column, Index, Parameter, PerLevel, Term
from cobnut.support.text import abridged, did_you_mean


class _AsFitted(Emitter):
    """The fitted data, with the parameters as plain inputs."""

    def __init__(self, fitted: Emitter) -> None:
        super().__init__(fitted.data, fitted.columns)
        self.fitted = fitted

    def parameter(self, term: Parameter) -> Expr:
        if term.name not in self.placed:
            placed = self.fitted.placed[term.name]
            example, transform = placed.value.example, placed.transform
            if not (transform.integer or placed.moves):  # a given start, such as 0, is no typical point
                free = np.asarray(transform.unconstrain(example))
                example = np.asarray(transform.constrain(free + self.rng.uniform(0.01, 0.02, free.shape))[0])[
                    ()
                ]
            self.placed[term.name] = placed._replace(value=self.script.input(term.name, example))
        return self.placed[term.name].value


class _ByIds(Rows):
    """The levels that the new rows have. What was seen once for each level is then each row's own."""

    def __init__(self, axis: Axis, positions: np.ndarray, key: str, outer: View | None) -> None:
        super().__init__(axis, positions)
        self.key, self.outer = key, outer


class Predictor(Emitter):
    """With no `data`, the rows are the fitted ones. `keeps=False` computes everything anew even so."""

    def __init__(self, tree: Tree, fitted: Emitter, data: Dataset | None, keeps: bool = True) -> None:
        self.kept = _AsFitted(fitted)
        super().__init__(fitted.data, fitted.columns, self.kept.script)
        self.tree, self.keeps = tree, keeps
        self.new = None if data is None else NewData(tree, self, data)
        self.simulated: Mapping[str, Callable[[], Expr | None]] = {}  # the columns that draws stand in for
        self.on_draw: Callable[[Block], None] = self.blocks.append
        self.warnings: list[str] = []
        self._gaps: dict[str, Parameter] = {}

    def length(self, axis: Axis) -> int:
        return self.new.length(axis) if self.new else axis.length

    def labels(self, axis: Axis) -> Labels:
        return self.new.labels(axis) if self.new else axis.labels

    def read(self, term: Column) -> np.ndarray:
        return self.new.read(term) if self.new else super().read(term)

    def give_warnings(self) -> None:
        for message in dict.fromkeys(self.warnings):
            warn(message)

    def has_grown(self, axis: Axis) -> bool:
        return axis.kind is Kind.LEVELS and self.length(axis) > axis.length

    def emit(self, term: Term, view: View | None) -> Expr:
        if isinstance(term, PerLevel) and isinstance(view, _ByIds) and (own := self._by_own_row(term, view)):
            return own
        # On the fitted rows, a running sum of a simulated outcome can follow that.
        keeps = self.keeps and is_kept(term) and bool(self.new or not has_rows(term))
        if view and (keeps or not views.passes_through(term, view.axis)):
            return views.taken(self, term, view)
        if keeps:
            return self.kept_value(term)
        draw = self.simulated.get(term.name) if isinstance(term, Column | terms.Filled) else None
        if draw and (drawn := draw()):
            return drawn
        if isinstance(term, Index):
            return self._index(term, view)
        if not self.new:
            return (
                self.kept.value(term, view) if isinstance(term, terms.IsMissing) else super().emit(term, view)
            )
        self._check_no_new_level(term, term.across)
        if isinstance(term, terms.Filled):
            return self._filled(term)
        if isinstance(term, terms.Helper) and has_rows(term):
            return helpers.on_new_rows(self, self.new, term)
        if isinstance(term, terms.Helper) and (grown := next(filter(self.has_grown, term.axes), None)):
            return helpers.on_new_levels(self, term, grown)
        if isinstance(term, PerLevel) and not term.levels:
            return self._one_or_each(term)
        return super().emit(term, view)

    def kept_value(self, term: Term) -> Expr:
        value = self.kept.value(term)
        self._check_no_new_level(term, term.axes)
        for axis in term.axes:
            if self.new and axis.kind is Kind.ROWS:
                return views.at(self, value, term, axis, matching.fitted_rows(self.new, term, axis, value))
        return value

    def _check_no_new_level(self, term: Term, axes: tuple[Axis, ...]) -> None:
        for axis in filter(self.has_grown, axes):
            new = abridged(map(repr, self.labels(axis)[axis.length :]))
            raise ModelError(
                f"{term.span} is computed over the fitted levels together, so it has no value for {new}.",
                term.span,
                "To predict a new level, include it in the fitted data, in a row whose outcome is missing.",
            )

    def _index(self, term: Index, view: View | None) -> Expr:
        if self.keeps and points_into_fitted_rows(term):
            return indices.index(self, term, view, self.kept.value(term.base, view))
        for axis, pick in zip(term.base.axes, term.picks, strict=False):
            if self.new and pick and isinstance(pick.term, terms.Range) and axis.kind is Kind.ROWS:
                self.new.check_stretch(pick.term, axis)
        return self._by_ids(term, view) or indices.index(self, term, view)

    def _by_ids(self, term: Index, view: View | None) -> Expr | None:
        """For a line about groups that reads a column, so that each new row's own value of it counts."""
        pick, levels = term.picks[0], term.base.axes[0]
        if not (self.new and pick and isinstance(pick.term, terms.Ids)) or isinstance(view, Groups):
            return None
        is_by_level = levels.levels and len(term.base.axes) == len(pick.term.axes) == 1
        if not is_by_level or not any(isinstance(part, PerLevel) for part in term.base.walk()):
            return None
        found = indices.positions(self, term, pick, levels.length, view).checked()
        return (
            None
            if found.inputs
            else self.value(term.base, _ByIds(levels, found.example, pick.term.key, view))
        )

    def _by_own_row(self, term: PerLevel, view: _ByIds) -> Expr | None:
        if len(term.levels) != 1 or [ids.key for ids in term.levels[0].ids] != [view.key]:
            return None
        try:
            return self.value(term.parts[0], view.outer)
        except AbsentColumn:
            return None

    def _filled(self, term: terms.Filled) -> Expr:
        """As a parameter for each row is, a missing value is drawn anew from its own line."""
        given, imputed = self.value(term.column), term.parts[1]
        assert isinstance(imputed, Parameter)
        if not (given.fault and imputed.prior.family):
            return given
        if term.name not in self._gaps:
            each = self._gaps[term.name] = Parameter(term.span, imputed.name, term.axes)
            Prior(
                imputed.prior.statement, [imputed.prior.members[0]._replace(term=each)], imputed.prior.family
            )
        drawn = self.value(self._gaps[term.name])
        return self.script.derived(
            f"np.where(np.isnan({given.code}), {drawn.code}, {given.code})", term.span, [drawn]
        )

    def _one_or_each(self, term: PerLevel) -> Expr:
        """A column that was one number in the fit may be left out, or may vary."""
        try:
            return super().emit(term, None)
        except AbsentColumn:
            return self.kept.value(term)
        except Varies:
            return self.value(term.parts[0])

    def per_level(self, groups: Groups, leaf: Term) -> Expr:
        """A fitted level has its fitted values, and a new one those of its new rows."""
        if not self.new or not groups.levels:
            return super().per_level(groups, leaf)
        if not any(map(self.has_grown, groups.levels)):
            return self.kept.per_level(groups, leaf)
        if known := views.own_labels(self, groups, leaf):
            return known
        old, new = self.kept.value(leaf), self.value(leaf)
        both = self.script.derived(f"np.concatenate([{old.code}, {new.code}])", leaf.span, [old, new])
        fitted, given = views.levels_of_rows(self.kept, groups), views.levels_of_rows(self, groups)
        is_new = np.any(
            [found >= axis.length for found, axis in zip(given, groups.levels, strict=True)], axis=0
        )
        levels = [np.concatenate([a, np.where(is_new, b, -1)]) for a, b in zip(fitted, given, strict=True)]
        return views.from_each_group(self, groups, leaf, both, levels, len(old.example))

    def parameter(self, term: Parameter) -> Expr:
        if self.new and has_rows(term) and (given := self.new.given_latent(term)) is not None:
            return self.script.known(term.name, given)
        if not self.new or not (has_rows(term) or any(map(self.has_grown, term.axes))):
            return self.kept.parameter(term)
        if any(axis.kind is Kind.ROWS for axis in self._tied_axes(term.prior)):
            return self.kept_value(term)
        if term.name not in self.placed:
            self._check_can_be_drawn(term.prior, self.new)
            block = parameters.block_of(self, term.prior, drawn_as)
            self.placed |= {placed.name: placed for placed in block.parameters}
            self.on_draw(block)
        return self.placed[term.name].value

    def _tied_axes(self, prior: Prior) -> tuple[Axis, ...]:
        """Those along which one element cannot be drawn by itself."""
        if prior.family is None:
            return prior.axes
        tied = max(self.kept.fitted.placed[prior.names[0]].transform.event_ndim, prior.family.event_rank)
        return prior.axes[len(prior.axes) - tied + (len(prior.names) > 1) :]

    def _check_can_be_drawn(self, prior: Prior, new: NewData) -> None:
        name = prior.names[0]
        if any(axis.kind is Kind.ROWS for axis in prior.axes) and name not in self.tree.imputed:
            self.warnings += new.ignored_measurements(prior)
        for axis in filter(self.has_grown, prior.axes):
            if prior.family and prior.family.is_series and axis is prior.axes[-1]:
                continue
            has_population = self.tree.has_population(name)
            if has_population and axis not in self._tied_axes(prior):
                self.warnings += new.about_new_levels(axis)
                continue
            fitted, added = self.labels(axis)[: axis.length], self.labels(axis)[axis.length :]
            cause = (
                "its prior ties all its levels together"
                if has_population or prior.is_learnt
                else "its levels have no common population"
            )
            nearest, levels = did_you_mean(str(added[0]), map(str, fitted)), abridged(map(repr, fitted), 20)
            raise ModelError(
                f"The fit has no {name} for the level {abridged(map(repr, added))}, "
                f"and none can be drawn, because {cause}.",
                prior.statement.span,
                f"{nearest} Its levels are {levels}.",
            )


def drawn_as(name: str) -> str:
    """The input that holds a parameter with its new levels, or in the new rows."""
    return f"{name} (new)"
