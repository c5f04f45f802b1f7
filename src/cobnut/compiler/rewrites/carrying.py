"""Shorter paths from one iteration of a recurrence to the next, since nothing can overlap with those."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations

from cobnut.compiler.ir import integers
from cobnut.compiler.ir.analysis import is_in_bounds, used_in, writers
from cobnut.compiler.ir.emit import select
from cobnut.compiler.ir.nodes import Block, Op, Value, identity
from cobnut.compiler.ir.operations import Access, Load, Loop, Store
from cobnut.compiler.ir.primitives import MUL, SQRT, Apply
from cobnut.compiler.passes.ties import Ties
from cobnut.compiler.rewrites.rewrite import Fired, Rewrite

_LONGEST_LAG = 4


def _time_axis(store: Access, body: Block) -> int | None:
    """The one axis along which each iteration moves on by an element."""
    moving = [axis for axis, i in enumerate(store.index) if body.defines(i)]
    steps = [{body.params[0]: step} for step in (1, -1)]
    return moving[0] if len(moving) == 1 and integers.affine(store.index[moving[0]])[0] in steps else None


def _lag(load: Access, store: Access, axis: int) -> int:
    """How many iterations ago the store wrote what is loaded, or 0."""
    (terms, written), (same, read) = (integers.affine(op.index[axis]) for op in (store, load))
    others = [[identity(i) for k, i in enumerate(op.index) if k != axis] for op in (store, load)]
    lag = (written - read) * sum(terms.values())
    return lag if terms == same and others[0] == others[1] and 0 < lag <= _LONGEST_LAG else 0


def _are_apart(a: Store, b: Store) -> bool:
    return any(i.high < j.low or j.high < i.low for i, j in zip(a.index, b.index, strict=True))


def _lagged_loads(body: Block) -> Iterator[tuple[Store, int, dict[Op, int]]]:
    """Each store that is read back by later iterations, with its time axis and those loads' lags."""
    loads = body.find(Load)
    for buffer, all_writes in writers(body.walk()).items():
        stores = [op for op in all_writes if isinstance(op, Store) and op.block is body]
        if stores != all_writes or body.defines(buffer) or buffer.is_growable:
            continue
        if not all(_are_apart(*pair) for pair in combinations(stores, 2)):
            continue
        own = [op for op in loads if op.operands[0] is buffer and op.block is body and is_in_bounds(op)]
        for store in stores:
            if is_in_bounds(store) and (axis := _time_axis(store, body)) is not None:
                lags: dict[Op, int] = {load: lag for load in own if (lag := _lag(load, store, axis))}
                if lags:
                    yield store, axis, lags


class CarryStored(Rewrite):
    """In `x[t] = f(x[t - 1])` the value goes round in a register, and so does its derivative."""

    def __init__(self, function: Block, fired: Fired) -> None:
        super().__init__(function, fired)
        self.carried: dict[Op, Value] = {}

    def on_load(self, op: Load) -> Sequence[Value]:
        return [self.carried[op]] if op in self.carried else super().on_load(op)

    def _history(self, store: Store, axis: int, length: int) -> list[Value]:
        """What the iterations before the first would have stored, the latest first."""
        (terms, first), index = integers.affine(store.index[axis]), self.all(store.index)
        places = [first - lag * sum(terms.values()) for lag in range(1, length + 1)]
        buffer = self[store.operands[0]]
        return [self.builder.load(buffer, [*index[:axis], place, *index[axis + 1 :]]) for place in places]

    def on_loop(self, op: Loop) -> Sequence[Value]:
        found, own = list(_lagged_loads(op.body)), len(op.results)
        if not found:
            return super().on_loop(op)
        self.fired.append(("a recurrence keeps its latest values at hand", op.location))
        trips, *initial = self.all(op.operands)
        for store, axis, lags in found:
            initial += self._history(store, axis, max(lags.values()))
        with self.builder.inside(self.open_loop(op.body, trips, initial)) as body:
            params = iter(body.params[own:])
            histories = [[next(params) for _ in range(max(lags.values()))] for _, _, lags in found]
            for (_, _, lags), history in zip(found, histories, strict=True):
                self.carried |= {load: history[lag - 1] for load, lag in lags.items()}
            body.yields = self.inline(op.body, body.params[:own])
            for (store, _, _), history in zip(found, histories, strict=True):
                body.yields += [self[store.operands[-1]], *history[:-1]]
        self.builder.location = op.location
        return self.builder.loop(body, initial, op.is_shared)[:own]


class CarrySquares(Rewrite):
    """A root that the next iteration only squares, as of a variance, is left out of the recurrence."""

    def __init__(self, function: Block, fired: Fired) -> None:
        super().__init__(function, fired)
        self.function = function
        self.squares: dict[Op, Value] = {}

    @cached_property
    def _ties(self) -> Ties:
        return Ties(self.function)

    def on_mul(self, op: Apply) -> Sequence[Value]:
        return [self.squares[op]] if op in self.squares else self.on_primitive(op)

    def _squared_roots(self, body: Block) -> Iterator[tuple[Op, Value, int]]:
        for position, (param, last) in enumerate(zip(body.params, body.yields, strict=True)):
            if root := last.made_by(SQRT):
                squares = [op for op in body.ops if op.kind is MUL and op.operands == [param, param]]
                is_only_use = squares and sum(value is param for value in used_in(body)) == 2
                if is_only_use and squares[0].result not in self._ties.decisive:
                    yield squares[0], root[0], position

    def on_loop(self, op: Loop) -> Sequence[Value]:
        found, own = list(self._squared_roots(op.body)), len(op.results)
        if not found:
            return super().on_loop(op)
        self.fired.append(("a recurrence skips a root that it would square", op.location))
        trips, *initial = self.all(op.operands)
        initial += [initial[position - 1] * initial[position - 1] for _, _, position in found]
        with self.builder.inside(self.open_loop(op.body, trips, initial)) as body:
            self.squares |= {
                square: new for (square, _, _), new in zip(found, body.params[own:], strict=True)
            }
            body.yields = self.inline(op.body, body.params[:own])
            body.yields += [select(self[x] < 0.0, math.nan, self[x]) for _, x, _ in found]
        self.builder.location = op.location
        return self.builder.loop(body, initial, op.is_shared)[:own]
