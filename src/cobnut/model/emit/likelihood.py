"""The terms that observed values add to the density, and which of them are scored."""

from typing import NamedTuple

import numpy as np

from cobnut.data.columns import missing_in
from cobnut.distributions.base import Distribution
from cobnut.distributions.multivariate import MultivariateNormal
from cobnut.model.emit.emitter import Emitter
from cobnut.model.emit.script import Expr
from cobnut.model.emit.views import row_numbers, rows_meeting
from cobnut.model.errors import MissingValues, ModelError, in_rows
from cobnut.model.languages.syntax import Span, Statement
from cobnut.model.tree.lines import Line, Outcome, Rows
from cobnut.model.tree.terms import Coded, Family, Index, IsMissing, Range


class Share(NamedTuple):
    """Log densities, and which of an outcome's values they are of."""

    log_density: Expr
    positions: np.ndarray


class Observed(NamedTuple):
    name: str
    values: np.ndarray  # one for each position, with NaN for what is missing or imputed
    terms: list[tuple[Statement, Share]]
    scored: list[Share]  # of the observed values alone
    first_row: int = 0  # of a stretch
    width: int = 1  # how many positions each row has

    @property
    def counted(self) -> np.ndarray:
        """The positions that are scored."""
        is_counted = np.zeros(len(self.values), bool)
        for share in self.scored:
            is_counted[share.positions] = True
        return np.flatnonzero(is_counted)

    @property
    def rows(self) -> np.ndarray:
        """Where those are in the data."""
        return np.asarray(self.counted + self.first_row)

    @property
    def is_complete(self) -> bool:
        return len(self.counted) == len(self.values) and not np.isnan(self.values).any()


def _without_imputed(emitter: Emitter, value: Expr) -> np.ndarray:
    if not value.inputs:
        return np.asarray(value.example)
    unknown = {name: emitter.placed[name].value.example * np.nan for name in value.inputs}
    with np.errstate(all="ignore"):
        return np.asarray(emitter.script.returning([value])(unknown)[0])


def _check_support(
    line: Line, family: Expr, y: Expr, span: Span, rows: Rows | None, skip: np.ndarray
) -> None:
    """Against the constant bounds. One that moves with the parameters is NaN, and excludes nothing."""
    blind: Distribution = family.blind
    values = np.asarray(y.example)
    with np.errstate(all="ignore"):
        outside = blind.excludes(values)
        if not blind.discrete and blind.event_ndim == 0:
            at_an_end = (values == blind.lower) | (values == blind.upper)
            if at_an_end.any():
                outside = outside | (at_an_end & np.isinf(family.example.logpdf(values)))
        if blind.event_ndim < 2:
            infinite = np.isinf(values)
            outside = outside | (infinite.any(axis=-1) if blind.event_ndim else infinite)
    outside = np.asarray(outside & ~skip)
    if not outside.any():
        return
    advice = ""
    if blind.event_ndim == 0 and not any(np.isnan(bound).any() for bound in blind.support):
        first, low, high = (np.broadcast_to(x, outside.shape)[outside][0] for x in (values, *blind.support))
        kind, word = ("whole numbers from", "to") if blind.discrete else ("numbers between", "and")
        advice = f"The first is {first:.15g}, where {line.statement.right.value} gives {kind} "
        advice += f"{low:.15g} {word} {high:.15g}."
    where = in_rows(outside, row_numbers(rows))
    raise ModelError(f"{span} has values that its distribution cannot give{where}.", span, advice)


class _Lines:
    """Emits the lines about one outcome."""

    def __init__(self, emitter: Emitter, outcome: Outcome) -> None:
        self.emitter, self.script, self.outcome = emitter, emitter.script, outcome
        self.whole = emitter.value(outcome.value)
        if not isinstance(self.whole.fault, MissingValues) and not any(x.condition for x in outcome.lines):
            self.whole.checked()
        self.values = _without_imputed(emitter, self.whole)
        self.holes = missing_in(self.values)

    def rows(self, line: Line) -> Rows | None:
        """Those that meet the line's condition and have something observed."""
        axes, density = self.outcome.value.axes, line.density
        if not axes:
            return None
        is_empty = np.asarray(self.holes.reshape(len(self.holes), -1).all(axis=1))
        chosen = (
            rows_meeting(self.emitter, line.condition, is_empty) if line.condition else np.ones_like(is_empty)
        )
        # A custom density is left whole if it is not by row, or sees to missing values itself.
        drops = isinstance(density, Family) or (
            density.has(axes[0]) and not any(isinstance(term, IsMissing) for term in density.walk())
        )
        if drops and not self.whole.inputs:
            if not isinstance(self.whole.fault, MissingValues):
                self.emitter.value(self.outcome.value, Rows(axes[0], np.flatnonzero(chosen))).checked()
            chosen = chosen & ~is_empty
        return None if chosen.all() else Rows(axes[0], np.flatnonzero(chosen))

    def positions(self, terms: Expr, rows: Rows | None) -> np.ndarray:
        if rows is None or not terms.shape:
            return np.arange(np.size(terms.example))
        width = int(np.prod(terms.shape[1:]))
        return np.ravel(rows.positions[:, None] * width + np.arange(width))

    def custom(self, line: Line, rows: Rows | None) -> Share:
        terms = self.emitter.value(line.density, rows).checked()
        return Share(terms, self.positions(terms, rows))

    def of_family(self, line: Line, term: Family, rows: Rows | None) -> tuple[Share, list[Share]]:
        """The line's share of the density, and what of that is scored."""
        span, script = self.outcome.value.span, self.script
        y = self.emitter.value(self.outcome.value, rows)
        family = script.step(f"{self.outcome.name}_model", self.emitter.value(term, rows).checked())
        holes = self.holes[rows.positions] if rows else self.holes
        skipped = np.zeros((), bool)
        if holes.any() and not y.inputs and not term.event_rank and holes.ndim > 1:
            # Cells of a matrix. Each is given a possible value, whose term is then left out.
            stand_in = family.blind.lower if family.blind.discrete else np.nan
            stand_in = np.where(np.isfinite(stand_in), stand_in, y.example[~holes][0])
            y, skipped = script.known(self.outcome.name, np.where(holes, stand_in, y.example)), holes
        _check_support(line, family, y.checked(), span, rows, skipped)
        terms = script.derived(f"{family.code}.logpdf({y.code})", term.span, [family, y])
        share = Share(terms, self.positions(terms, rows))
        if not holes.any():
            return share, [share]
        if term.event_rank:
            return share, self.marginals(term, y, holes, share.positions, rows)
        seen = np.flatnonzero(~holes)
        code = f"np.ravel({terms.code})[{script.index('seen', seen)}]"
        scored = Share(script.derived(code, term.span, [terms]), share.positions[seen])
        return share if y.inputs else scored, [scored]

    def marginals(
        self, term: Family, y: Expr, holes: np.ndarray, positions: np.ndarray, rows: Rows | None
    ) -> list[Share]:
        """For each pattern of imputed elements, the density of the others."""
        script, shares = self.script, []
        patterns, which = np.unique(holes.reshape(len(positions), -1), axis=0, return_inverse=True)
        for number, pattern in enumerate(patterns):
            some = np.flatnonzero(np.ravel(which) == number)
            view = Rows(term.axes[0], positions[some]) if len(term.batch) == 1 else rows
            family, values = self.emitter.value(term, view), self.emitter.value(self.outcome.value, view)
            can_marginalise = isinstance(family.example, MultivariateNormal) and len(term.batch) < 2
            if pattern.all() or not can_marginalise:
                continue
            kept = script.constant("seen", np.flatnonzero(~pattern))
            code = f"fn.marginal({family.code}, {kept}).logpdf({values.within(9)}[..., {kept}])"
            shares.append(Share(script.derived(code, term.span, [family, y]), positions[some]))
        return shares


def _check_apart(terms: list[tuple[Statement, Share]]) -> None:
    plain = [(statement, share) for statement, share in terms if not statement.right.is_call("custom")]
    for k, (statement, share) in enumerate(plain):
        for earlier, other in plain[:k]:
            if len(shared := np.intersect1d(other.positions, share.positions)):
                raise ModelError(
                    f"Line {earlier.span.line} is about the same rows, such as {shared[0] + 1}.",
                    statement.span,
                    "Each row of an outcome has one distribution.",
                )


def observe(emitter: Emitter, outcome: Outcome) -> Observed:
    lines, terms, scored = _Lines(emitter, outcome), [], []
    for line in outcome.lines:
        rows = lines.rows(line)
        if rows and not rows.count:
            continue
        if isinstance(line.density, Family):
            share, its_scored = lines.of_family(line, line.density, rows)
        else:
            its_scored = [share := lines.custom(line, rows)]
        terms.append((line.statement, share))
        scored += its_scored
    if not terms:
        first = outcome.lines[0].statement
        reason = "Every value is missing." if lines.holes.all() else "No row meets this condition."
        raise ModelError(reason, first.span)
    _check_apart(terms)
    values = np.atleast_1d(lines.values)
    if isinstance(outcome.value, Coded) and not outcome.value.parts[0].is_text:
        values = np.atleast_1d(emitter.value(outcome.value.parts[0]).example).astype(float)
    rank = max(
        len(x.density.batch if isinstance(x.density, Family) else x.density.axes) for x in outcome.lines
    )
    if rank == 0 and values.size > 1:  # one term for the whole outcome
        return Observed(outcome.name, values[None], terms, scored)
    pick = outcome.value.picks[0] if isinstance(outcome.value, Index) and rank == 1 else None
    first_row = emitter.whole_number(pick.term.parts[0]) - 1 if pick and isinstance(pick.term, Range) else 0
    return Observed(
        outcome.name,
        values.reshape(-1, *values.shape[max(rank, 1) :]),
        terms,
        scored,
        first_row,
        int(np.prod(values.shape[1:rank])),
    )
