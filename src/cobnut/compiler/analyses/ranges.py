"""The interval in which a float lies at every point at which both it and the function's result are finite."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from cobnut.compiler.ir import traits
from cobnut.compiler.ir.analysis import reachable, sums, writers
from cobnut.compiler.ir.nodes import BOOL, FLOAT, INT, Block, Op, Value, is_data
from cobnut.compiler.ir.operations import Alloc, If, Load, Loop, Store
from cobnut.compiler.ir.primitives import (
    ADD,
    DIV,
    EXP,
    LOG,
    MAXIMUM,
    MINIMUM,
    MUL,
    NEG,
    SELECT,
    SUB,
    TO_FLOAT,
    Primitive,
)

Range = tuple[float, float]

_ANY: Range = (-math.inf, math.inf)
_FINITE, _NOT_ZERO = "finite", "not zero"
_LARGEST, _SMALLEST = np.finfo(float).max, 5e-324


class Ranges:
    def __init__(self, function: Block) -> None:
        self._function = function
        self._known: dict[Value, Range] = {}

    @cached_property
    def writers(self) -> dict[Value, list[Op]]:
        return writers(self._function.walk())

    @cached_property
    def _limits(self) -> dict[Value, Range]:
        """On exponents: the log of a scale, say, past which its `exp` makes the result infinite or NaN."""
        limits: dict[Value, Range] = {}
        for value, need in reachable(
            [(v, _FINITE) for v in self._function.yields], lambda pair: _needs(*pair)
        ):
            if exponent := value.made_by(EXP):
                _limit(limits, exponent[0], (-math.inf, 710) if need == _FINITE else (-746, math.inf))
        return limits

    def of(self, value: Value) -> Range:
        if value not in self._known:
            self._known[value] = _ANY  # for a value that depends on its own earlier self
            with np.errstate(all="ignore"):
                low, high = self._find(value)
            limits = self._limits.get(value, _ANY)
            low, high = max(limits[0], low), min(limits[1], high)
            self._known[value] = (low, high) if low <= high else limits
        return self._known[value]

    def of_partial_sums(self, loop: Op, param: Value) -> Range:
        """Of what any number of the loop's iterations add to one of its sums."""
        low, high = self.of(sums(loop)[param])
        trips = max(loop.operands[0].high, 1)
        return trips * min(low, 0), trips * max(high, 0)

    def _find(self, value: Value) -> Range:
        if value.element != FLOAT:
            return {BOOL: (0.0, 1.0), INT: (float(value.low), float(value.high))}[value.element]
        if value.given is not None:
            return _hull(np.ravel(value.given)) if is_data(value) or not value.is_buffer else _ANY
        if (op := value.definer) is None:
            return _ANY
        if isinstance(op, Loop):
            position = op.position(value)
            param = op.body.params[position]
            if param not in sums(op):
                return _ANY
            start, added = self.of(op.operands[position]), self.of_partial_sums(op, param)
            return start[0] + added[0], start[1] + added[1]
        if op.kind is MUL:
            return self._product(Counter(_factors(value)))
        if rule := _RULES.get(op.kind.name):
            return rule(op.kind, *map(self.of, op.operands))
        return _hull([end for source in self._sources(op, value) for end in self.of(source)])

    def _product(self, powers: Counter[Value]) -> Range:
        """A factor that comes twice, as in `-0.5 * z * z`, cannot change the sign."""
        product = 1.0, 1.0
        for factor, power in powers.items():
            ends = self.of(factor)
            for part in [ends] * (power % 2) + [_magnitude(ends)] * (power - power % 2):
                product = _at_corners(MUL, product, part)
        return product

    def _sources(self, op: Op, value: Value) -> list[Value]:
        """The values of which this is one, if that is known."""
        if op.kind is SELECT or isinstance(op, If):
            return op.arms(value)
        if isinstance(op, Alloc) and all(isinstance(w, Store) for w in self.writers.get(value, ())):
            return [Value(BOOL)] * op.zeroed + [store.operands[-1] for store in self.writers.get(value, ())]
        if op.kind in (MAXIMUM, MINIMUM, TO_FLOAT):
            return op.operands
        return op.operands[:1] if isinstance(op, Load) else []


def _needs(value: Value, need: str) -> list[tuple[Value, str]]:
    """What the operands must be, for the value to be finite or to be a number other than zero."""
    if (op := value.op) is None or value.type != FLOAT:
        return []
    if op.has(traits.KEEPS_MAGNITUDE) or (op.kind in (ADD, SUB) and need == _FINITE):
        return [(operand, need) for operand in op.operands]
    if need != _FINITE:
        return []
    if op.kind in (DIV, LOG):
        return [(op.operands[0], _FINITE), (op.operands[-1], _NOT_ZERO)]
    if op.kind is SELECT or isinstance(op, If):
        possible = [arm for arm in op.arms(value) if math.isfinite(arm.constant or 0)]
        return [(possible[0], _FINITE)] if len(possible) == 1 else []
    if isinstance(op, Loop) and op.operands[0].low > 0:
        term = sums(op).get(op.body.params[op.results.index(value)])
        return [(term, _FINITE)] if term else []
    return []


def _limit(limits: dict[Value, Range], value: Value, ends: Range) -> None:
    low, high = limits.get(value, _ANY)
    limits[value] = max(low, ends[0]), min(high, ends[1])
    if negated := value.made_by(NEG):
        _limit(limits, negated[0], (-ends[1], -ends[0]))
    elif (factors := value.made_by(MUL)) and factors[1].constant:
        _limit(limits, factors[0], _hull(np.divide(ends, factors[1].constant)))


def _factors(value: Value, depth: int = 3) -> list[Value]:
    operands = value.made_by(MUL) if depth else None
    return (
        [factor for operand in operands for factor in _factors(operand, depth - 1)] if operands else [value]
    )


def _hull(numbers: np.ndarray | Sequence[float]) -> Range:
    return (float(np.fmin.reduce(numbers)), float(np.fmax.reduce(numbers))) if len(numbers) else _ANY


def _at_corners(kind: Primitive, *operands: Range) -> Range:
    """Of a function that is monotone in each operand."""
    corners = itertools.product(*(np.clip(ends, -_LARGEST, _LARGEST) for ends in operands))
    return _hull(np.array([kind.evaluate(*corner) for corner in corners]))


def _magnitude(ends: Range) -> Range:
    return 0.0, max(-ends[0], ends[1])


def _of_positive(kind: Primitive, ends: Range) -> Range:
    return _at_corners(kind, (max(ends[0], _SMALLEST), max(ends[1], _SMALLEST)))


def _quotient(kind: Primitive, top: Range, bottom: Range) -> Range:
    return (
        _hull([0, *_at_corners(kind, top, (max(bottom[0], _SMALLEST), bottom[1]))])
        if bottom[0] >= 0
        else _ANY
    )


# Each allows for an infinite operand where that gives a finite result.
_RULES: dict[str, Callable[..., Range]] = {
    **dict.fromkeys(("add", "sub", "neg"), _at_corners),
    **dict.fromkeys(("log", "log2", "log10"), _of_positive),
    **dict.fromkeys(("sin", "cos", "tanh"), lambda *_: (-1.0, 1.0)),
    **dict.fromkeys(("exp", "softplus"), lambda kind, ends: _at_corners(kind, (-math.inf, ends[1]))),
    "expit": lambda *_: (0.0, 1.0),
    "logaddexp": lambda _, a, b: (min(a[0], b[0]), max(a[1], b[1]) + 1),
    "log1p": lambda kind, ends: _at_corners(kind, (max(ends[0], 2**-53 - 1), ends[1])),
    "sqrt": lambda kind, ends: _at_corners(kind, (max(ends[0], 0), ends[1])),
    "abs": lambda _, ends: _magnitude(ends),
    "div": _quotient,
}
