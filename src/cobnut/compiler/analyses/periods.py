"""Whether a function is the same when one parameter moves by the width of its box.

Each value gets a description of how it changes under that move, and the descriptions are widened until they
hold for every loop and buffer. The walls of the box itself are ignored.
"""

import math
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from cobnut.compiler.ir.analysis import runs_to_end, writers
from cobnut.compiler.ir.integers import affine
from cobnut.compiler.ir.nodes import FLOAT, INT, Block, Op, Value
from cobnut.compiler.ir.operations import AddAt, Alloc, Build, Check, If, Load, Loop, Size, Store
from cobnut.compiler.ir.primitives import Apply

_SLACK = 1e-3  # of a period, so that 6.28 will do for 2π
_MOST_PASSES = 12
_MOST_VISITS = 400_000  # of operations, for all parameters together
_MOST_TURNS = 1000


class Kind(Enum):
    SHIFTS = auto()  # by `step`, times a whole number
    FLIPS = auto()  # its sign, if a whole number is odd
    BOUNDS = auto()  # it says whether the parameter is inside a limit
    UNKNOWN = auto()


_ONE, _ANY = "one", "any"


class Change(NamedTuple):
    """`turns` names the whole number: one, or any, or the same wherever the same value stands for it."""

    kind: Kind
    step: float = 0.0
    turns: Value | str = _ONE
    has_others: bool = False  # whether another parameter goes into it


_DATA, _SAME = Change(Kind.SHIFTS), Change(Kind.SHIFTS, has_others=True)
_BOUNDS, _UNKNOWN = Change(Kind.BOUNDS), Change(Kind.UNKNOWN)


def repeating(function: Block, widths: np.ndarray) -> np.ndarray:
    """For each parameter, whether the function goes round a whole number of times over that finite width."""
    ops, found = list(function.walk()), np.zeros(len(widths), bool)
    filled = _filled_whole(ops)
    copies = {function.params[0]: 0} | _copies(ops, filled, function.params[0])
    loads = [op for op in ops if isinstance(op, Load) and op.buffer in copies]
    verdicts: dict[Hashable, bool] = {}
    for position in np.flatnonzero(np.isfinite(widths)).tolist():
        readers = tuple(op for op in loads if _may_be(op.index[0], position - copies[op.buffer]))
        key = readers, float(widths[position])
        if key not in verdicts and len(verdicts) * len(ops) < _MOST_VISITS:
            verdicts[key] = _Proof(function, filled.keys(), copies.keys(), *key).holds()
        found[position] = verdicts.get(key, False)
    return found


def _filled_whole(ops: Sequence[Op]) -> dict[Value, Store]:
    """The vectors whose first use is a loop that stores every element, with that store."""
    firsts: dict[Value, Op] = {}
    for op in ops:
        for operand in op.operands:
            firsts.setdefault(operand, op)
    return {
        buffer: op
        for buffer, op in firsts.items()
        if isinstance(op, Store) and isinstance(loop := op.block.owner, Loop) and loop.block is buffer.block
        if op.index == loop.body.params[:1]
        and (loop.operands[0].integer or -1,) == buffer.shape
        and runs_to_end(loop)
    }


def _copies(ops: Sequence[Op], filled: Mapping[Value, Store], parameters: Value) -> dict[Value, int]:
    """The vectors that are a stretch of the parameters and are never changed, with where that starts."""
    found, writing = {}, writers(ops)
    for buffer, store in filled.items():
        if (
            writing[buffer] == [store]
            and (read := store.operands[-1].made_by(Load.kind))
            and read[0] is parameters
        ):
            terms, start = affine(read[1])
            if terms == {store.index[0]: 1}:
                found[buffer] = start
    return found


def _may_be(index: Value, position: int) -> bool:
    terms, offset = affine(index)
    stride = math.gcd(*terms.values())
    return index.low <= position <= index.high and (not stride or (position - offset) % stride == 0)


def _is_still(change: Change) -> bool:
    return change.kind is Kind.SHIFTS and change.step == 0


def _is_multiple(step: float, unit: float) -> bool:
    times = abs(step / unit)
    return 0.5 < times < _MOST_TURNS and abs(times - round(times)) < _SLACK * min(times, 4)


def _shift(step: float, turns: Value | str, has_others: bool) -> Change:
    return Change(Kind.SHIFTS, step, turns if step else _ONE, has_others) if math.isfinite(step) else _UNKNOWN


def _either_shift(a: Change, b: Change) -> Change:
    """A multiple of what divides both."""
    large, small = sorted((abs(a.step), abs(b.step)), reverse=True)
    least = large / _MOST_TURNS
    while small > least:
        large, small = small, abs(math.remainder(large, small))
    return (
        _shift(large, _ANY, a.has_others or b.has_others) if small < 1e-6 * least or not large else _UNKNOWN
    )


def _either(a: Change | None, b: Change | None) -> Change | None:
    if a is None or b is None:
        return a or b
    if a[:3] == b[:3]:
        return a._replace(has_others=a.has_others or b.has_others)
    if a.kind is b.kind is Kind.SHIFTS:
        return _either_shift(a, b)
    return _BOUNDS if all(c == _BOUNDS or _is_still(c) for c in (a, b)) else _UNKNOWN


def _lasting(change: Change | None, holder: Block | None) -> Change | None:
    """Of a value kept in that block, where it may outlive the iteration in which its turns were read."""
    if (
        change is None
        or isinstance(change.turns, str)
        or change.turns.depth <= (holder.depth if holder else 0)
    ):
        return change
    return change._replace(turns=_ANY) if change.kind is Kind.SHIFTS else _UNKNOWN


def _agree(a: Change, b: Change) -> bool:
    return a.turns == b.turns and a.turns != _ANY


def _sum(op: Op, a: Change, b: Change) -> Change:
    if a.kind is b.kind is Kind.FLIPS and _agree(a, b):
        return a
    if not a.kind is b.kind is Kind.SHIFTS:
        return _UNKNOWN
    step = a.step + (b.step if op.kind.name == "add" else -b.step)
    if not (_agree(a, b) or _is_still(a) or _is_still(b)):
        return _either_shift(a, b)
    step *= abs(step) > 1e-12 * abs(a.step)
    return _shift(step, a.turns if a.step else b.turns, a.has_others or b.has_others)


def _product(op: Op, a: Change, b: Change) -> Change:
    if a.kind is b.kind is Kind.FLIPS:
        return _SAME if _agree(a, b) else _UNKNOWN
    divides = op.kind.name == "div"
    moving, still, factor = (b, a, op.operands[0]) if _is_still(a) else (a, b, op.operands[1])
    if not _is_still(still):
        return _UNKNOWN
    if moving.kind is Kind.FLIPS:
        return moving
    if moving.kind is not Kind.SHIFTS or (divides and moving is b):
        return _UNKNOWN
    if factor.constant is not None and (factor.constant or not divides):
        step = moving.step / factor.constant if divides else moving.step * factor.constant
        return _shift(step, moving.turns, moving.has_others)
    return moving._replace(turns=_ANY, has_others=True) if _is_whole(factor) and not divides else _UNKNOWN


def _is_whole(value: Value) -> bool:
    """As the number of a harmonic is."""
    if value.op and value.op.kind.name == "to_float":
        return True
    loaded = value.made_by(Load.kind)
    return bool(loaded and loaded[0].data is not None and np.all(loaded[0].data % 1 == 0))


def _wave(op: Op, a: Change) -> Change:
    if a.kind is Kind.FLIPS:
        return _SAME if op.kind.name == "cos" else a
    if a.kind is not Kind.SHIFTS or not _is_multiple(a.step, math.pi):
        return _UNKNOWN
    if op.kind.name == "tan" or _is_multiple(a.step, math.tau):
        return _SAME
    return Change(Kind.FLIPS, 0.0, op.operands[0] if a.turns == _ANY else a.turns, True)


def _angle(op: Op, a: Change, b: Change) -> Change:
    return _shift(math.pi, _ANY, True) if a.kind is b.kind is Kind.FLIPS and _agree(a, b) else _UNKNOWN


def _remainder(op: Op, a: Change, b: Change) -> Change:
    unit = op.operands[1].constant
    return _SAME if a.kind is Kind.SHIFTS and unit and _is_multiple(a.step, unit) else _UNKNOWN


def _even(op: Op, a: Change, *_: Change) -> Change:
    is_even = op.kind.name != "pow" or (op.operands[1].constant or 1) % 2 == 0
    return _SAME if a.kind is Kind.FLIPS and is_even else _UNKNOWN


def _rounding(op: Op, a: Change) -> Change:
    return a._replace(has_others=True) if a.kind is Kind.SHIFTS and _is_multiple(a.step, 1) else _UNKNOWN


def _comparison(op: Op, a: Change, b: Change) -> Change:
    if not a.kind is b.kind is Kind.SHIFTS:
        return _BOUNDS if all(c == _BOUNDS or _is_still(c) for c in (a, b)) else _UNKNOWN
    if op.operands[0] is op.operands[1] or (_agree(a, b) and math.isclose(a.step, b.step)):
        return _SAME
    return _UNKNOWN if a.has_others or b.has_others else _BOUNDS


def _magnitude(op: Op, a: Change) -> Change:
    """As in `abs(phi) < pi`."""
    return _BOUNDS if a.kind is Kind.SHIFTS and not a.has_others else _even(op, a)


_RULES: dict[str, Callable[..., Change]] = {
    **dict.fromkeys(("add", "sub"), _sum),
    **dict.fromkeys(("mul", "div"), _product),
    **dict.fromkeys(("sin", "cos", "tan"), _wave),
    **dict.fromkeys(("floor", "ceil", "rint"), _rounding),
    **dict.fromkeys(("lt", "le", "eq", "ne"), _comparison),
    **dict.fromkeys(("stop_gradient", "watched"), lambda op, a: a),
    "neg": lambda op, a: a._replace(step=-a.step),
    "atan": lambda op, a: a if a.kind is Kind.FLIPS else _UNKNOWN,
    "atan2": _angle,
    "mod": _remainder,
    "abs": _magnitude,
    "pow": _even,
}


class _Proof:
    def __init__(
        self,
        function: Block,
        filled: Collection[Value],
        copies: Collection[Value],
        readers: Sequence[Op],
        width: float,
    ) -> None:
        self.filled, self.copies = filled, copies
        self.function, self.readers, self.width = function, set(readers), width
        self.known: dict[Hashable, Change | None] = {function.params[0]: _UNKNOWN}
        self.has_grown = self.has_failed = self.goes_round = False

    def holds(self) -> bool:
        for _ in range(_MOST_PASSES):
            self.has_grown = False
            self._block(self.function)
            if self.has_failed or not self.has_grown:
                result = self.of(self.function.yields[0])
                return not self.has_failed and self.goes_round and _is_still(result or _UNKNOWN)
        return False

    def of(self, value: Value) -> Change | None:
        """None until something is known to reach it."""
        if value.given is not None or (value.type == INT and value.op is None and value not in self.known):
            return _DATA
        return self.known.get(value)

    def _widen(self, key: Hashable, change: Change | None) -> None:
        if (wider := _either(self.known.get(key), change)) != self.known.get(key):
            self.known[key], self.has_grown = wider, True

    def _block(self, block: Block) -> None:
        for op in block.ops:
            if isinstance(op, Loop):
                self._loop(op)
            elif isinstance(op, If) or op.kind.name == "select":
                self._choice(op)
            elif isinstance(op, Load):
                self._widen(op.result, self._loaded(op))
            elif isinstance(op, Store | AddAt):
                self._store(op)
            elif isinstance(op, Check):
                self.has_failed |= not self._is_settled(op.operands[0], may_bound=True)
            elif isinstance(op, Alloc):
                for key in (op.result, (op.result, "blank")):
                    self._widen(key, _DATA if op.zeroed and op.result not in self.filled else None)
            elif isinstance(op, Build):
                self._block(op.body)
                self._widen(op.result, change := _lasting(self.of(op.body.yields[0]), op.block))
                self._widen((op.result, None), change)
            else:
                self._other(op)

    def _is_settled(self, value: Value, may_bound: bool = False) -> bool:
        change = self.of(value)
        return change is None or _is_still(change) or (may_bound and change == _BOUNDS)

    def _other(self, op: Op) -> None:
        for block in op.blocks:
            for param in block.params:
                self._widen(param, _SAME)
            self._block(block)
        inputs = [] if isinstance(op, Size) else [self.of(value) for value in op.operands + op.yielded]
        if None in inputs and isinstance(op, Apply):
            return
        changes = [change for change in inputs if change]
        if all(map(_is_still, changes)):
            result = _SAME if any(change.has_others for change in changes) else _DATA
        elif op.kind.name in _RULES and _BOUNDS not in changes:
            result = _RULES[op.kind.name](op, *changes)
            self.goes_round |= _is_still(result)
        else:
            is_logic = isinstance(op, Apply) and op.result.type != FLOAT
            result = _BOUNDS if is_logic and all(c == _BOUNDS or _is_still(c) for c in changes) else _UNKNOWN
        for value in op.results + op.written:
            self._widen(value, result)
            self._widen((value, None), result)

    def _loop(self, op: Loop) -> None:
        params, yields = op.body.params, op.body.yields
        for param, start in zip(params[1:], op.operands[1:], strict=True):
            self._widen(param, self.of(start))
        self._block(op.body)
        for param, end, result in zip(params[1:], yields[1:], op.results[1:], strict=True):
            self._widen(param, _lasting(self.of(end), op.block))
            self._widen(result, self.of(param))
        self._widen(op.results[0], _either(self.of(op.operands[0]), self.of(yields[0])))
        # A loop that leaves early at a wall may only have been looking for one.
        only_looks = all(result.element != FLOAT for result in op.results) and not _writes(op)
        self.has_failed |= not (self._is_settled(op.operands[0]) and self._is_settled(yields[0], only_looks))

    def _choice(self, op: Op) -> None:
        for block in op.blocks:
            self._block(block)
        is_wall = self.of(op.operands[0]) == _BOUNDS
        self.has_failed |= not self._is_settled(op.operands[0], may_bound=not _writes(op))
        for result in op.results:
            arms = op.arms(result)
            possible = [self.of(arm) for arm in arms if arm.constant != -math.inf]
            change = _either(possible[0], possible[-1]) if possible else _DATA
            if is_wall and len(possible) == len(arms):
                change = _UNKNOWN if result.element == FLOAT else _either(change, _BOUNDS)
            elif change and self.of(op.operands[0]) == _SAME and change.kind is Kind.SHIFTS:
                change = change._replace(has_others=True)
            self._widen(result, change)
            self._widen((result, None), change)

    def _cell(self, op: Load | Store | AddAt) -> Hashable:
        index = tuple(value.integer for value in op.index)
        self.has_failed |= not all(map(self._is_settled, op.index))
        return op.buffer, None if None in index else index

    def _loaded(self, op: Load) -> Change | None:
        cell, buffer = self._cell(op), op.buffer
        if buffer in self.copies:
            turns = _ONE if op.index[0].constant is not None else op.result
            return _shift(self.width, turns, False) if op in self.readers else _SAME
        if cell == (buffer, None) or not buffer.made_by(Alloc.kind):
            return self.of(buffer)
        written = _either(self.known.get(cell), self.known.get((buffer, None)))
        return _either(written, self.known.get((buffer, "blank")))

    def _store(self, op: Store | AddAt) -> None:
        change = _lasting(self.of(op.operands[-1]), op.buffer.block)
        # Writing through a buffer that stands for one of several could reach any of them.
        if change and not _is_still(change) and (isinstance(op, AddAt) or not op.buffer.made_by(Alloc.kind)):
            self.has_failed = True
        for key in (self._cell(op), op.buffer):
            if isinstance(op, Store):
                self._widen(key, change)
            elif held := self.known.get(key) or self.of(op.buffer):  # what is added is the same either way
                self._widen(key, _UNKNOWN if held.kind is Kind.FLIPS else held._replace(has_others=True))


def _writes(op: Op) -> bool:
    return any(inner.written for block in op.blocks for inner in block.walk())
