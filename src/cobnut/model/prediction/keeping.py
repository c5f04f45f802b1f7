"""Which terms keep, on new data, the value that they have on the fitted data."""

from cobnut.model.tree import terms
from cobnut.model.tree.axes import Axis, Kind
from cobnut.model.tree.terms import Index, Pick, Range, Term


def has_rows(term: Term) -> bool:
    return any(axis.kind is Kind.ROWS for axis in term.axes)


def _picks(term: Index) -> list[tuple[Axis, Pick]]:
    return [(axis, pick) for axis, pick in zip(term.base.axes, term.picks, strict=False) if pick]


def _is_index_kept(term: Index, axis: Axis, pick: Pick) -> bool:
    if isinstance(pick.term, Range):  # a stretch follows the new rows only if it is itself the rows
        return (axis.kind is Kind.ROWS) != has_rows(pick.term)
    return pick.is_mask or (axis.kind is Kind.ROWS and sum(map(axis.same, term.base.axes)) > 1)


def _is_call_kept(term: Term) -> bool:
    mixed = {axis.kind for axis in term.across} - {Kind.FREE}
    goes_on = any(axis.kind is not Kind.FREE and not axis.among(term.across) for axis in term.axes)
    # As rep(c(0, 1), 10) is, where it stands for a column.
    is_by_position = any(a.kind is Kind.ROWS and not any(p.has(a) for p in term.parts) for a in term.axes)
    return Kind.ROWS in mixed or (bool(mixed) and not goes_on) or is_by_position


def is_kept(term: Term) -> bool:
    if isinstance(term, Index):
        return any(_is_index_kept(term, axis, pick) for axis, pick in _picks(term))
    if isinstance(term, terms.Helper):
        return any(map(has_rows, term.parts)) and not has_rows(term)
    if isinstance(term, terms.Relabelled):
        return term.axes[term.position].kind is Kind.ROWS
    if isinstance(term, Range):
        return has_rows(term) and not term.is_stretch
    return isinstance(term, terms.Apply | terms.InverseLink) and _is_call_kept(term)


def points_into_fitted_rows(term: Index) -> bool:
    """As x[1] and x[partner] do. An array without labels that is as long as its index is a column."""
    return any(
        axis.kind is Kind.ROWS
        or (axis.kind is Kind.DATA and not pick.by and pick.term.shape == (axis.length,))
        for axis, pick in _picks(term)
        if not isinstance(pick.term, Range)
    )
