"""The bounds on single parameters that a function's rejections prove.

The question is always what must be true of the parameters, given that some value lies in an
interval. A boolean is the interval of 0 or of 1. The answer is a box, which may be too wide but
never too narrow. Loops are followed one iteration at a time, with their indices known.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from cobnut.compiler.ir import traits
from cobnut.compiler.ir.analysis import Timeline, runs_to_end
from cobnut.compiler.ir.nodes import BOOL, FLOAT, Block, Op, Value, constant, is_data
from cobnut.compiler.ir.operations import Alloc, Check, If, Load, Loop, Store
from cobnut.compiler.ir.primitives import ADD, AND, DIV, LT, MINIMUM, MUL, POW, SUB, Apply

Interval = tuple[float, float]
# By a parameter's position, or by the value that a loop carries. None is the box with nothing in it.
Box = dict[int | Value, Interval] | None

_TRUE, _FALSE, _ANY = (1.0, 1.0), (0.0, 0.0), (-math.inf, math.inf)
_LONGEST_DATA_LOOP = 1000  # of a longer loop, only as many iterations as there are parameters are read
_NO_BOUND = 1e200  # a comparison with the largest float only asks whether a value is finite
_SLIVER = 1e-13  # what rounding may let through beyond a bound, relative to it or to one
_BUDGET = 200_000  # questions asked, beyond a share for each parameter


def proved_bounds(function: Block) -> tuple[np.ndarray, np.ndarray]:
    """Outside these lower and upper bounds, every point is rejected."""
    facts = _Function(function, outwards=True)
    sure = _bounds(facts, function)
    if facts.has_inverted:  # `x / 3 >= 0` holds for x = -5e-324 too, but 0 is the bound to report
        neat = _bounds(_Function(function, outwards=False), function)
        sure = np.where(np.isclose(sure, neat, _SLIVER, _SLIVER), neat, sure)
    return sure[:, 0], sure[:, 1]


def _bounds(facts: _Function, function: Block) -> np.ndarray:
    bounds = np.tile(_ANY, (facts.dim, 1))
    for position, interval in (_Moment(facts, {}).survives(function) or {}).items():
        if isinstance(position, int):
            bounds[position] = interval
    return np.where(np.abs(bounds) <= _NO_BOUND, bounds, _ANY)


def _both(*boxes: Box) -> Box:
    joint: dict[int | Value, Interval] = {}
    for box in boxes:
        if box is None:
            return None
        for key, (low, high) in box.items():
            old = joint.get(key, _ANY)
            joint[key] = max(low, old[0]), min(high, old[1])
            if joint[key][0] > joint[key][1]:
                return None
    return joint


def _either(a: Box, b: Box) -> Box:
    if a is None or b is None:
        return b if a is None else a
    return {key: (min(a[key][0], b[key][0]), max(a[key][1], b[key][1])) for key in a.keys() & b.keys()}


class _Function:
    """What holds at every moment of the function. `outwards` allows for rounding, as in `x + 1e20 > 1e20`."""

    def __init__(self, function: Block, outwards: bool) -> None:
        self.outwards, self.has_inverted = outwards, False
        self.parameters = function.params[0]
        self.dim: int = self.parameters.static_shape[0]
        self.timeline = Timeline(function)
        self.budget = _BUDGET + 100 * self.dim
        self.rejecting = {
            block
            for op in function.walk()
            if isinstance(op, Check) and op.failure.exception is None
            for block in op.block.ancestors()
        }
        self._never_nan: dict[Value, bool] = {}

    def never_nan(self, value: Value) -> bool:
        """A comparison that fails says something of its operand only if that is not NaN."""
        if value not in self._never_nan:
            pending, seen = [value], {value}
            while pending and (sources := self._nan_sources(pending[-1])) is not None:
                pending[-1:] = set(sources) - seen
                seen.update(sources)
            self._never_nan[value] = not pending
        return self._never_nan[value]

    def _nan_sources(self, value: Value) -> list[Value] | None:
        """The values through which alone this one can be NaN."""
        if value.element != FLOAT or value is self.parameters:
            return []
        if value.given is not None:
            return None if np.isnan(value.given).any() or (value.is_buffer and not is_data(value)) else []
        if (op := value.definer) is None:
            return None
        if isinstance(op, Alloc):
            writers = self.timeline.writers.get(value, [])
            return [w.operands[-1] for w in writers] if all(isinstance(w, Store) for w in writers) else None
        if isinstance(op, Loop):
            position = op.position(value)
            return [op.operands[position], op.body.yields[position]]
        if op.kind in (ADD, SUB, MUL, DIV, POW):
            a, b = op.operands
            if op.kind is POW:
                return [b] if a.constant is not None and a.constant > 0 else None
            return op.operands if _is_ordinary(b, op) or _is_ordinary(a, op) else None
        return op.operands if op.has(traits.MAKES_NO_NAN) else None


def _is_ordinary(value: Value, user: Op) -> bool:
    """Whether it is data that cannot make NaN of a number: finite, and as a factor not zero."""
    loaded = value.made_by(Load.kind)
    numbers = loaded[0].data if loaded else value.constant
    if numbers is None or not np.isfinite(numbers).all():
        return False
    return user.kind in (ADD, SUB) or bool(np.all(numbers))


class _Moment:
    """The function at one iteration of each of the loops around a value."""

    def __init__(self, function: _Function, indices: dict[Value, int]) -> None:
        self.function, self.indices = function, indices
        self._numbers: dict[Value, float | None] = dict(indices)
        self._boxes: dict[tuple[Value, Interval], Box] = {}
        self._contents: dict[Value, dict[Hashable, tuple[_Moment, Value]]] = {}
        self.outer: _Moment | None = None

    def iterations(self, loop: Op, backwards: bool = False) -> Iterator[_Moment]:
        """Iterations that surely run, from the first or from the last. They may not be all."""
        trips = int(self.number(loop.operands[0]) or 0)
        indices = range(trips if runs_to_end(loop) else min(trips, 1))
        for index in (indices[::-1] if backwards else indices)[: max(self.function.dim, _LONGEST_DATA_LOOP)]:
            if self.function.budget > 0:
                moment = _Moment(self.function, self.indices | {loop.body.params[0]: index})
                moment.outer = self
                yield moment

    def number(self, value: Value) -> float | None:
        """The value, if it depends on data and indices alone."""
        if value.constant is not None:
            return value.constant
        if value not in self._numbers:
            self._numbers[value] = self._computed(value.op) if value.op else None
        return self._numbers[value]

    def index(self, values: Sequence[Value]) -> tuple[int, ...] | None:
        """The integers, if all are known."""
        known = tuple(int(number) for number in map(self.number, values) if number is not None)
        return known if len(known) == len(values) else None

    def _computed(self, op: Op) -> float | None:
        if isinstance(op, Load):
            index, buffer = self.index(op.index), op.buffer
            if index is None or not all(0 <= i < (n or 0) for i, n in zip(index, buffer.shape, strict=True)):
                return None
            if buffer.data is not None:
                element: float = buffer.data[index].item()
                return element
            stored = self._stored(op)
            return stored[0].number(stored[1]) if stored else None
        if not isinstance(op, Apply) or None in map(self.number, op.operands):
            return None
        return op.kind.evaluated(op.operands, [n for n in map(self.number, op.operands) if n is not None])

    def survives(self, block: Block) -> Box:
        """What is needed to get through the block without a rejection."""
        needs: list[Box] = []
        for op in block.ops:
            with suppress(RecursionError):  # a very long chain of conditions proves nothing
                if isinstance(op, Check) and op.failure.exception is None:
                    needs.append(self.within(op.operands[0], _TRUE))
                elif self.function.rejecting.isdisjoint(op.blocks):
                    continue
                elif isinstance(op, If):
                    needs.append(self._branch(op.operands[0], *(self.survives(side) for side in op.blocks)))
                elif isinstance(op, Loop):
                    needs += [_of_parameters(m.survives(op.body)) for m in self.iterations(op)]
        return _both(*needs)

    def _branch(self, condition: Value, then: Box, otherwise: Box) -> Box:
        return _either(
            _both(self.within(condition, _TRUE), then), _both(self.within(condition, _FALSE), otherwise)
        )

    def within(self, value: Value, interval: Interval) -> Box:
        """What follows from the value being a number in the interval."""
        if (value, interval) not in self._boxes:
            self.function.budget -= 1
            self._boxes[value, interval] = self._within(value, interval)
        return self._boxes[value, interval]

    def _within(self, value: Value, interval: Interval) -> Box:
        if (number := self.number(value)) is not None:
            return {} if interval[0] <= number <= interval[1] else None
        if value.op is None:
            return {value: interval}
        rule = getattr(self, "_in_" + value.op.kind.name, None)
        if rule:
            return rule(value.op, value, interval)  # type: ignore[no-any-return]
        return self._inverted(value.op, interval) if value.op.kind.name in _INVERSES else {}

    def _inverted(self, op: Op, interval: Interval) -> Box:
        """A monotone function of one unknown."""
        numbers = [self.number(operand) for operand in op.operands]
        if (
            op.result.type != FLOAT
            or numbers.count(None) != 1
            or not all(n is None or math.isfinite(n) for n in numbers)
        ):
            return {}
        position = numbers.index(None)
        inverse = _INVERSES[op.kind.name][position]
        known = [np.float64(number) for number in numbers if number is not None]
        self.function.has_inverted = True
        with np.errstate(all="ignore"):
            if self.function.outwards:
                interval = math.nextafter(interval[0], -math.inf), math.nextafter(interval[1], math.inf)
            ends = inverse(np.array(interval), *known) if inverse else [math.nan]
        if np.isnan(ends).any():
            return {}
        return self.within(op.operands[position], (float(min(ends)), float(max(ends))))

    def _in_not(self, op: Op, value: Value, interval: Interval) -> Box:
        return self.within(op.operands[0], (1 - interval[1], 1 - interval[0])) if value.type == BOOL else {}

    def _in_and(self, op: Op, value: Value, interval: Interval) -> Box:
        if value.type != BOOL or interval not in (_TRUE, _FALSE):
            return {}
        combine = _both if (interval == _TRUE) == (op.kind is AND) else _either
        return combine(*(self.within(operand, interval) for operand in op.operands))

    _in_or = _in_and

    def _in_lt(self, op: Op, value: Value, interval: Interval) -> Box:
        if interval != _TRUE and (interval != _FALSE or not all(map(self.function.never_nan, op.operands))):
            return {}
        smaller, larger = op.operands if interval == _TRUE else op.operands[::-1]
        if (limit := self.number(larger)) is not None:
            return self.within(smaller, (-math.inf, limit))
        if (limit := self.number(smaller)) is not None:
            return self.within(larger, (limit, math.inf))
        return {}

    _in_le = _in_lt

    def _in_abs(self, op: Op, value: Value, interval: Interval) -> Box:
        return self.within(op.operands[0], (-interval[1], interval[1]))

    def _extreme(self, operands: list[Value], interval: Interval, is_minimum: bool) -> Box:
        side = (interval[0], math.inf) if is_minimum else (-math.inf, interval[1])
        return _both(*(self.within(operand, side) for operand in operands))

    def _in_minimum(self, op: Op, value: Value, interval: Interval) -> Box:
        return self._extreme(op.operands, interval, op.kind is MINIMUM)

    _in_maximum = _in_minimum

    def _in_select(self, op: Op, value: Value, interval: Interval) -> Box:
        condition, *arms = op.operands
        compared = condition.made_by(LT)
        if compared in (arms, arms[::-1]) and all(map(self.function.never_nan, arms)):
            return self._extreme(arms, interval, compared == arms)  # Python's min or max
        return self._in_if(op, value, interval)

    def _in_if(self, op: Op, value: Value, interval: Interval) -> Box:
        condition, arms = op.operands[0], op.arms(value)
        # Python's `and` and `or` give their first operand, whose value on that side is known.
        arms = [constant(k == 0) if arm is condition else arm for k, arm in enumerate(arms)]
        return self._branch(condition, *(self.within(arm, interval) for arm in arms))

    def _in_loop(self, op: Op, value: Value, interval: Interval) -> Box:
        """From the last iteration backwards, for as long as each says something of the one before."""
        position, body = op.results.index(value), op.body
        if position == 0 or not runs_to_end(op):
            return {}
        needs: list[Box] = []
        for moment in self.iterations(op, backwards=True):
            box = moment.within(body.yields[position], interval)
            needs.append(box and {key: ends for key, ends in box.items() if key not in body.params})
            if box is None or body.params[position] not in box:
                break
            interval = box[body.params[position]]
            if moment.indices[body.params[0]] == 0:
                needs.append(self.within(op.operands[position], interval))
        return _both(*needs)

    def _in_load(self, op: Op, value: Value, interval: Interval) -> Box:
        if op.operands[0] is self.function.parameters:
            index = self.index(op.operands[1:])
            return {index[0]: interval} if index and 0 <= index[0] < self.function.dim else {}
        stored = self._stored(op)
        return _of_parameters(stored[0].within(stored[1], interval)) if stored else {}

    def _stored(self, load: Op) -> tuple[_Moment, Value] | None:
        """What a load reads, if its buffer was filled once and for all outside any loop."""
        buffer, first = load.operands[0], self
        while first.outer:
            first = first.outer
        if not buffer.made_by(Alloc.kind) or not self.function.timeline.is_settled(buffer, load):
            return None
        if buffer not in first._contents:
            first._contents[buffer] = {}
            first._contents[buffer] = first._filling(buffer) or {}
        return first._contents[buffer].get(self.index(load.operands[1:]))

    def _filling(self, buffer: Value) -> dict[Hashable, tuple[_Moment, Value]] | None:
        assert buffer.block is not None
        if any(block.repeats for block in buffer.block.ancestors()):
            return None
        cells: dict[Hashable, tuple[_Moment, Value]] = {}
        for writer in self.function.timeline.writers.get(buffer, ()):
            loop, moments = writer.block.owner, [self]
            if writer.block is not buffer.block:
                if not isinstance(loop, Loop) or loop.block is not buffer.block:
                    return None
                if len(moments := [*self.iterations(loop)]) != self.number(loop.operands[0]):
                    return None
            for moment in moments:
                index = moment.index(writer.operands[1:-1])
                if not isinstance(writer, Store) or index is None or index in cells:
                    return None
                cells[index] = moment, writer.operands[-1]
        return cells


def _of_parameters(box: Box) -> Box:
    return box and {key: interval for key, interval in box.items() if isinstance(key, int)}


def _unless_zero(factor: float, ends: np.ndarray) -> np.ndarray | list[float]:
    return ends if factor else [math.nan]


# For each operand in turn: its ends, from those of the result and the value of the other operand.
_INVERSES: dict[str, tuple[Callable[..., np.ndarray | list[float]] | None, ...]] = {
    "add": (np.subtract, np.subtract),
    "sub": (np.add, lambda ends, a: a - ends),
    "mul": (lambda ends, b: _unless_zero(b, ends / b),) * 2,
    "div": (lambda ends, b: _unless_zero(b, ends * b), None),
    "neg": (np.negative,),
    "exp": (lambda ends: np.log(np.maximum(ends, 0)),),
    "log": (np.exp,),
    "log10": (lambda ends: 10**ends,),
    "sqrt": (lambda ends: np.maximum(ends, 0) ** 2,),
    "pow": (None, lambda ends, base: np.log(np.maximum(ends, 0)) / np.log(base) if base > 1 else [math.nan]),
}
