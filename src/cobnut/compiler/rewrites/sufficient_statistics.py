"""Sums over data whose cost need not grow with the rows.

The square of a form that is linear in the data is replaced by the squares of a few equivalent rows:
the means of the groups, and the triangular factor of what is left after centring. Cross products
are never formed, so the result is as accurate as the plain loop. Terms beside it that are a
coefficient times data are summed now.

Data far from zero, such as dates, cancel against a parameter. A group's mean is then measured from one
of its rows, at which the form is computed as it was written.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from cobnut.compiler.ir.analysis import used_in
from cobnut.compiler.ir.builder import current, inserting_before
from cobnut.compiler.ir.emit import branch, fold
from cobnut.compiler.ir.nodes import Block, Op, Value, constant
from cobnut.compiler.ir.operations import Loop
from cobnut.compiler.passes.data_values import (
    MAX_TABLE,
    Axes,
    DataValues,
    distinct_rows,
    grid_size,
    look_up,
    trips_of,
)
from cobnut.compiler.passes.dead_code import remove_dead_code
from cobnut.compiler.rewrites.linear_forms import FAR, LoopNest, Product
from cobnut.compiler.rewrites.rewrite import Fired
from cobnut.compiler.rewrites.terms import Context, Extractor, float_sums

_MAX_COLUMNS = 1000
_BLOCK_ROWS = 8192


def summarise_sums(function: Block, fired: Fired) -> Block:
    """Changes the function in place. What is taken out of a sum becomes its initial value."""
    uses, data = Counter(used_in(function)), DataValues()
    for loop in [op for op in function.find(Loop) if op.operands[0].constant]:
        for position, _ in list(float_sums(loop)):
            with inserting_before(loop):
                summariser = _Summariser(loop, data, fired)
                extractor = Extractor(uses, summariser.is_simple, summariser.take, nests=True)
                extractor.from_sum(loop, position, Context((loop,)))
                if summariser.took_squares:  # the terms beside them may be all that keeps the loop
                    extractor.from_sum(loop, position, Context((loop,)))
                loop.operands[position] += summariser.total
    return remove_dead_code(function)


class _Summariser:
    def __init__(self, loop: Op, data: DataValues, fired: Fired) -> None:
        self.nest, self.data, self.fired = LoopNest(loop, data), data, fired
        self.total = constant(0.0)
        # Elsewhere a plain term stays: it is cheap, and may cancel its neighbour digit for digit.
        self.took_squares = False

    def is_simple(self, value: Value) -> bool:
        return self.nest.is_invariant(value) or self.nest.is_column(value)

    def take(self, value: Value, context: Context) -> bool:
        nest, axes = self.nest, tuple(loop.body.params[0] for loop in context.loops)
        if (part := nest.factorise(value)) is None or grid_size(axes) > MAX_TABLE:
            return False
        outer, others = part[0].times(Product(sign=context.sign)), part[1]
        for factor, power in context.factors:
            outer = outer.times(
                Product(column=((factor, power),)) if nest.is_column(factor) else Product(((factor, power),))
            )
        terms = nest.expand(others[0]) if len(others) == 2 and others[0] is others[1] else None
        if not terms and (
            others or not self.took_squares or any(nest.keys(factor) for factor, _ in outer.coefficient)
        ):
            return False
        included = np.ones(grid_size(axes), bool)
        for condition, truth in context.conditions:
            if nest.is_column(condition):
                included &= self.data.evaluate(condition, axes).ravel() == truth
        rows = np.flatnonzero(included)
        weights = nest.column(outer, axes).ravel()[rows]
        if not np.isfinite(weights).all():
            return False
        pieces = _compress(nest, outer, terms, axes, rows, weights) if terms and len(rows) else []
        if pieces is None:
            return False
        current().location = value.op.location if value.op else current().location
        if pieces:
            self.took_squares = True
            self.fired.append(
                (
                    f"a sum of {len(rows):,} squares is one of {sum(len(p.rows) for p in pieces):,}",
                    current().location,
                )
            )

        def emit(conditions: Sequence[tuple[Value, bool]]) -> list[Value]:
            if conditions:
                return branch(
                    conditions[0][0] if conditions[0][1] else ~conditions[0][0],
                    lambda: emit(conditions[1:]),
                    lambda: [0.0],
                )
            if terms or not len(rows):
                return [sum((piece.emit(nest, outer, axes, others[0]) for piece in pieces), constant(0.0))]
            return [nest.coefficient(outer.coefficient, {}) * weights.sum()]

        self.total += emit([pair for pair in context.conditions if not nest.is_column(pair[0])])[0]
        return True


class _MadeUpRows:
    """Made-up rows. Each borrows the coefficients of one real row, and has columns of its own.

    If `relative`, those are added to the real row's.
    """

    def __init__(
        self, rows: np.ndarray, weights: np.ndarray, terms: list[tuple[Product, np.ndarray]], relative: bool
    ) -> None:
        self.rows, self.weights, self.terms, self.relative = rows, weights, terms, relative

    def emit(self, nest: LoopNest, outer: Product, axes: Axes, written: Value) -> Value:
        positions = np.unravel_index(self.rows, [trips_of(axis) for axis in axes])

        def add_square(m: Value, total: Value) -> list[Value]:
            row = {axis: look_up(position, [m]) for axis, position in zip(axes, positions, strict=True)}

            def product(term: Product, column: np.ndarray, inner: list[Value]) -> Value:
                if len(inner) < len(term.summed):
                    return fold(
                        column.shape[1 + len(inner)],
                        lambda j, s: [s + product(term, column, [*inner, j])],
                        [0.0],
                    )[0]
                return nest.coefficient(
                    term.coefficient, row | dict(zip(term.summed, inner, strict=True))
                ) * look_up(column, [m, *inner])

            form = sum((product(term, column, []) for term, column in self.terms), constant(0.0))
            form += nest.at_row(written, row) if self.relative else 0.0
            form *= nest.coefficient(root, row) if keyed else scale
            square = look_up(self.weights, [m]) * (form * form)
            return [total + (square * nest.coefficient(rest, row) if keyed else square)]

        # What is squared with the form stays inside the square, which might overflow without it.
        counts = Counter(outer.coefficient).items()
        root = tuple(factor for factor, count in counts for _ in range(count // 2))
        rest = tuple(factor for factor, count in counts if count % 2)
        keyed = any(nest.keys(factor) for factor, _ in outer.coefficient)
        scale = nest.coefficient(() if keyed else root, {})
        total = fold(len(self.rows), add_square, [0.0])[0]
        return total if keyed else total * nest.coefficient(rest, {})


def _compress(
    nest: LoopNest, outer: Product, terms: list[Product], axes: Axes, rows: np.ndarray, weights: np.ndarray
) -> list[_MadeUpRows] | None:
    """Rows with the same weighted sum of squares for all coefficients, if they are far fewer."""
    widths = [grid_size(term.summed) for term in terms]
    sign = np.sign(weights[0])
    if (
        sum(widths) > min(_MAX_COLUMNS, len(rows) / 2)
        or sum(widths) * grid_size(axes) > MAX_TABLE
        or not (sign * weights > 1e-300).all()
    ):
        return None
    keys = [_keys(nest, term, axes) for term in (outer, *terms)]
    key_columns = [column[rows] for found in keys for column in found]
    first, groups = (
        distinct_rows(key_columns) if key_columns else (np.zeros(1, int), np.zeros(len(rows), int))
    )
    if len(first) > len(rows) / 2:
        return None
    order, counts = np.argsort(groups, kind="stable"), np.bincount(groups)
    weights, starts, chosen = sign * weights[order], counts.cumsum() - counts, rows[order]
    totals, roots = np.add.reduceat(weights, starts), np.sqrt(weights)
    # A column at a time, so that the data are copied just once.
    table, means = np.empty((sum(widths), len(rows))), np.empty((sum(widths), len(first)))
    shifts, is_far = np.empty_like(means), False
    sources = (
        c for term in terms for c in nest.column(term, axes + term.summed).reshape(grid_size(axes), -1).T
    )
    # Measuring from one of a group's rows keeps a column that is constant there exactly so.
    origins = _weightiest(weights, starts, counts)
    for column, mean, shift, source in zip(table, means, shifts, sources, strict=True):
        column[:] = source[chosen]
        if not np.isfinite(column).all():
            return None
        mean[:] = column[origins]
        column -= np.repeat(mean, counts)
        shift[:] = np.add.reduceat(weights * column, starts) / totals
        column -= np.repeat(shift, counts)
        is_far |= bool(0 < FAR * (np.ptp(column) or np.ptp(mean)) < np.abs(mean).max())
        column *= roots
        mean += shift

    def piece(borrowed: np.ndarray, weights: np.ndarray, matrix: np.ndarray, is_mean: bool) -> _MadeUpRows:
        parts = np.split(matrix, np.cumsum(widths)[:-1], axis=1)
        columns = [
            (term, part.reshape(len(matrix), *map(trips_of, term.summed)))
            for part, term in zip(parts, terms, strict=True)
            if is_mean or part.any()  # a coefficient that is NaN must show somewhere
        ]
        return _MadeUpRows(rows[borrowed], sign * weights, columns, is_mean and is_far)

    varies = np.asarray(table.any(axis=1))
    pooled = not keys[0] and not (varies & np.repeat([bool(found) for found in keys[1:]], widths)).any()
    if not pooled and len(first) * (1 + varies.sum()) > len(rows) / 2:
        return None
    factors = [_triangular_factor(part, varies) for part in np.split(table.T, [] if pooled else starts[1:])]
    within = np.zeros((sum(map(len, factors)), sum(widths)))
    within[:, varies] = np.vstack(factors)
    borrowed = np.repeat(first[: len(factors)], list(map(len, factors)))
    pieces = [piece(order[origins], totals, (shifts if is_far else means).T, True)]
    return [*pieces, piece(borrowed, np.ones(len(within)), within, False)] if len(within) else pieces


def _weightiest(weights: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """One row of each group. A stand-in for a missing value, with next to no weight, is a poor origin."""
    candidates = np.flatnonzero(weights == np.repeat(np.maximum.reduceat(weights, starts), counts))
    return np.asarray(candidates[np.searchsorted(candidates, starts)])


def _triangular_factor(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    factor: np.ndarray = np.zeros((0, columns.sum()))
    for start in range(0, len(rows), _BLOCK_ROWS):
        stacked = np.vstack([factor, rows[start : start + _BLOCK_ROWS, columns]])
        factor = np.asarray(np.linalg.qr(stacked, mode="r"))
    return factor


def _keys(nest: LoopNest, term: Product, axes: Axes) -> list[np.ndarray]:
    """The term's keys that vary with the row, each with one line for each row."""
    keys = sorted(
        {key for factor, _ in term.coefficient for key in nest.keys(factor) or ()}, key=lambda key: key.serial
    )
    varying = [key for key in keys if set(nest.data.axes(key) or ()) & set(axes)]
    return [nest.data.evaluate(key, axes + term.summed).reshape(grid_size(axes), -1) for key in varying]
