"""A design of factors has few distinct rows, so its product is made for those and then looked up.

That pays only where the compiler cannot merge whole rows of the likelihood, which saves more.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from cobnut.model.emit.script import Expr
from cobnut.model.emit.views import View
from cobnut.model.tree.lines import Tree
from cobnut.model.tree.terms import Ids, MatrixProduct

if TYPE_CHECKING:
    from cobnut.model.emit.emitter import Emitter

_FEWEST_ROWS, _FEWEST_COLUMNS = 2000, 10
_REPEATS = 8  # of each distinct row, on average
_BLOCK = 4096  # rows that are compared at a time


def has_crossed_groups(tree: Tree, emitter: Emitter) -> bool:
    """Whether most rows of an outcome differ from all others in their ids, with no one id to say so."""
    for outcome in tree.outcomes:
        rows = outcome.value.axes[:1]
        parts = (part for line in outcome.lines for part in line.density.walk())
        ids = {x.key: x for x in parts if isinstance(x, Ids) and len(x.axes) == 1 and x.axes[0].among(rows)}
        if len(ids) < 2 or rows[0].length < _FEWEST_ROWS or any(x.parameters for x in ids.values()):
            continue
        cells = np.zeros(rows[0].length, np.int64)
        for term in ids.values():
            levels, codes = np.unique(emitter.value(term).example, return_inverse=True)
            cells = np.unique(cells * len(levels) + codes, return_inverse=True)[1]
        if 2 * cells.max() > len(cells):
            return True
    return False


def _distinct_rows(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Those rows and each row's place among them, if they are few."""
    weights = np.cos(np.arange(matrix.shape[1]) ** 2.0 + 1)
    # Unlike BLAS, einsum adds each row in the same order, so that equal rows have equal keys.
    keys, places = np.unique(np.einsum("ij,j->i", matrix, weights), return_inverse=True)
    if _REPEATS * len(keys) > len(matrix):
        return None
    chosen = np.empty(len(keys), np.int64)
    chosen[places] = np.arange(len(matrix))
    rows, blocks = matrix[chosen], (slice(k, k + _BLOCK) for k in range(0, len(matrix), _BLOCK))
    return (rows, places) if all(np.array_equal(rows[places[b]], matrix[b]) for b in blocks) else None


def product(emitter: Emitter, term: MatrixProduct, view: View | None) -> Expr:
    left, right = (emitter.value(part, view) for part in term.parts)
    is_design = len(left.shape) == 2 and not (left.inputs or left.fault) and len(right.shape) == 1
    is_large = is_design and left.shape[0] >= _FEWEST_ROWS and left.shape[1] >= _FEWEST_COLUMNS
    if not (emitter.are_rows_apart and is_large and right.inputs and (found := _distinct_rows(left.example))):
        return emitter.apply(term, view)
    script = emitter.script
    rows, places = script.constant("distinct_rows", found[0]), script.constant("row_kind", found[1])
    by_kind = script.step("by_kind", script.derived(f"{rows} @ {right.within(3)}", term.span, [right]))
    return script.subscripted(by_kind, places, term.span)
