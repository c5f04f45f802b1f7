"""Reading a value in a loop nest as a sum of coefficients times columns of data.

A coefficient may vary with the row only through integer data that index a run-time array, as in
`alpha[group[i]]`. Those integers are its keys: rows with equal keys have equal coefficients.
"""

from typing import NamedTuple

import numpy as np

from cobnut.compiler.ir.analysis import is_in_bounds, writes
from cobnut.compiler.ir.builder import current
from cobnut.compiler.ir.emit import apply, fold
from cobnut.compiler.ir.nodes import Op, Value
from cobnut.compiler.ir.operations import Load, Loop
from cobnut.compiler.ir.primitives import ADD, DIV, MUL, NEG, SUB, Apply
from cobnut.compiler.passes.data_values import Axes, DataValues, trips_of
from cobnut.compiler.rewrites.terms import float_sums

Factors = tuple[tuple[Value, int], ...]  # each with its power, 1 or -1
_MAX_TERMS = 200
FAR = 1e4  # times their spread, from zero: such data cost digits unless they are subtracted first


class Product(NamedTuple):
    coefficient: Factors = ()
    column: Factors = ()
    sign: int = 1
    summed: Axes = ()  # indices of inner loops, as in the dot product of a row with a vector

    def times(self, other: "Product") -> "Product":
        return Product(
            self.coefficient + other.coefficient,
            self.column + other.column,
            self.sign * other.sign,
            self.summed + other.summed,
        )


class LoopNest:
    """The loop whose sum is being rewritten, with all inside it."""

    def __init__(self, loop: Op, data: DataValues) -> None:
        self.body, self.data = loop.body, data
        self.written = writes(self.body)
        self._keys: dict[Value, frozenset[Value] | None] = {}

    def is_invariant(self, value: Value) -> bool:
        return not self.body.defines(value)

    def is_column(self, value: Value) -> bool:
        axes = self.data.axes(value)
        return axes is not None and all(map(self.body.defines, axes))

    def keys(self, value: Value) -> frozenset[Value] | None:
        """None if the value is no coefficient."""
        if value not in self._keys:
            self._keys[value] = frozenset() if self.is_invariant(value) else self._find_keys(value.op)
        return self._keys[value]

    def _find_keys(self, op: Op | None) -> frozenset[Value] | None:
        if op is None or self.data.axes(op.results[0]) is not None:
            return None
        if isinstance(op, Load):
            buffer, *index = op.operands
            if not self.is_invariant(buffer) or buffer in self.written or not is_in_bounds(op):
                return None
            varying = [i for i in index if not self.is_invariant(i)]
            return frozenset(varying) if all(map(self.is_column, varying)) else None
        found = [self.keys(operand) for operand in op.operands] if isinstance(op, Apply) else [None]
        return None if None in found else frozenset().union(*filter(None, found))

    def factorise(self, value: Value, power: int = 1) -> tuple[Product, list[Value]] | None:
        """A product's coefficient and column, and its other factors."""
        if self.is_column(value):
            return Product(column=((value, power),)), []
        if self.keys(value) is not None:
            return Product(coefficient=((value, power),)), []
        op = value.op
        if op is None or op.kind not in (MUL, DIV, NEG):
            return (Product(), [value]) if power == 1 else None
        product = Product(sign=-1 if op.kind is NEG else 1)
        others: list[Value] = []
        for position, operand in enumerate(op.operands):
            part = self.factorise(operand, -power if position and op.kind is DIV else power)
            if part is None or len(others) > 2:
                return None
            product, others = product.times(part[0]), others + part[1]
        return product, others

    def expand(self, value: Value) -> list[Product] | None:
        """The value as a sum of products, if it is linear in the data."""
        part = self.factorise(value)
        if part is None or len(part[1]) > 1:
            return None
        if not part[1]:
            return [part[0]]
        op, terms = part[1][0].op, None
        if op is not None and op.kind in (ADD, SUB):
            left = self.expand(op.operands[0])
            if left is not None and (right := self.expand(op.operands[1])) is not None:
                terms = left + [term.times(Product(sign=-1 if op.kind is SUB else 1)) for term in right]
        elif isinstance(op, Loop) and op.operands[0].constant:
            position, body = op.results.index(part[1][0]), op.body
            if (addition := dict(float_sums(op)).get(position)) and op.operands[position].constant == 0:
                inner = self.expand(addition.operands[addition.operands[0] is body.params[position]])
                terms = inner and [term.times(Product(summed=(body.params[0],))) for term in inner]
        if not terms or len(terms) > _MAX_TERMS:
            return None
        # Multiplying `(t - t0) * w` out would round the products before they cancel.
        if part[0].column and any(self._is_far(factor) for term in terms for factor, _ in term.column):
            return None
        return [part[0].times(term) for term in terms]

    def _is_far(self, column: Value) -> bool:
        numbers = self.data.evaluate(column, self.data.axes(column) or ())
        return bool(np.abs(numbers.flat[0]) > FAR * np.ptp(numbers))

    def column(self, product: Product, axes: Axes) -> np.ndarray:
        result: np.ndarray | float = float(product.sign)
        for value, power in product.column:
            factor = self.data.evaluate(value, axes)
            is_first = isinstance(result, float) and result == power == 1  # then no copy is needed
            result = factor if is_first else result * factor if power == 1 else result / factor
        return np.broadcast_to(result, tuple(map(trips_of, axes)))

    def at_row(self, value: Value, row: dict[Value, Value]) -> Value:
        """Emit a coefficient, or a sum that `expand` accepts, for the row with these indices."""
        if value not in row and not self.is_invariant(value):
            assert value.op is not None
            op, builder = value.op, current()
            if isinstance(op, Loop):
                body, position = op.body, op.results.index(value)

                def step(i: Value, total: Value) -> list[Value]:
                    inside = row | {body.params[0]: i, body.params[position]: total}
                    return [self.at_row(body.yields[position], inside)]

                row[value] = fold(op.operands[0], step, [0.0])[0]
            else:
                operands = [self.at_row(operand, row) for operand in op.operands]
                row[value] = (
                    apply(op.kind, *operands)
                    if isinstance(op, Apply)
                    else builder.load(operands[0], operands[1:])
                )
        return row.get(value, value)

    def coefficient(self, factors: Factors, row: dict[Value, Value]) -> Value:
        result = current().convert(1, "float")
        for value, power in sorted(factors, key=lambda factor: -factor[1]):
            result = result * self.at_row(value, row) if power == 1 else result / self.at_row(value, row)
        return result
