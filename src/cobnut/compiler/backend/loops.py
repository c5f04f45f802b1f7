"""LLVM code for loops: plain ones, vectorised ones, and those nested in a vectorised one."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from cobnut.compiler.backend import elementary
from cobnut.compiler.backend.assembly import Assembler, Operand, literal
from cobnut.compiler.backend.memory import PlacedBuffer
from cobnut.compiler.backend.vector_plan import VectorPlan
from cobnut.compiler.ir.analysis import reductions, runs_to_end
from cobnut.compiler.ir.nodes import BOOL, FLOAT, INT_MAX, INT_MIN, BufferType, Op, Value

if TYPE_CHECKING:
    from cobnut.compiler.backend.codegen import Generator

_NEUTRAL = {"add": 0, "mul": 1, "and": -1, "or": 0, "maximum": -math.inf, "minimum": math.inf}
# The operand whose log is zero. A product is carried in the same form, so `log1p` keeps its digits.
_EMPTY_PRODUCT = {"add_log": 1, "add_log1p": 0}


class _Carried:
    """A loop's carried values. A sum of logs carries a product too, to take few logs."""

    def __init__(self, generator: Generator, loop: Op) -> None:
        self.generator = generator
        self.body = loop.body
        self.reducers = {param: (kind.name, term) for param, (kind, term) in reductions(loop).items()}
        kinds = enumerate(self.reducers.get(param, ("",))[0] for param in self.body.params[1:])
        self.log_sums = {k: kind for k, kind in kinds if kind in _EMPTY_PRODUCT}

    def _empty_product(self, k: int, width: int) -> Operand:
        return self.generator.asm.widen(literal(_EMPTY_PRODUCT[self.log_sums[k]], FLOAT), width)

    def start(self, values: list[Operand]) -> list[Operand]:
        return values + [self._empty_product(k, values[k].width) for k in self.log_sums]

    def step(self, index: Operand, state: list[Operand]) -> tuple[Operand, list[Operand]]:
        generator, own = self.generator, len(state) - len(self.log_sums)
        skipped = {self.body.yields[k + 1].op for k in self.log_sums}
        go_on, *values = generator.run(self.body, [index, *state[:own]], skipped)
        for k, product in zip(self.log_sums, state[own:], strict=True):
            factor = generator.asm.widen(generator[self.reducers[self.body.params[k + 1]][1]], product.width)
            if generator.mask and product.width > 1:
                factor = generator.asm.select(generator.mask, factor, self._empty_product(k, product.width))
            values[k], product = generator.expand(
                elementary.COMPOSITES[self.log_sums[k] + "_step"], [state[k], product, factor]
            )
            values.append(product)
        return go_on, [generator.asm.widen(new, old.width) for new, old in zip(values, state, strict=True)]

    def finish(self, state: list[Operand]) -> list[Operand]:
        values = state[: len(state) - len(self.log_sums)]
        for k, product in zip(self.log_sums, state[len(values) :], strict=True):
            values[k] = self.generator.compute(self.log_sums[k], [values[k], product])
        return values


def sequential(generator: Generator, loop: Op) -> list[Operand]:
    asm, carried = generator.asm, _Carried(generator, loop)
    trips, *initial = generator.all(loop.operands)
    strides = generator.plan.strides if generator.plan else {}
    if loop.results[0] in strides:
        initial = [generator.wide(value) for value in initial]
    if trips.varies or loop.body.yields[0] in strides:
        return _divergent(generator, loop, generator.wide(trips), initial)

    def step(state: list[Operand]) -> tuple[Operand, list[Operand]]:
        generator.interrupts.count_iteration(loop)
        go_on, values = carried.step(state[0], state[1:])
        following = asm.binary("add nsw nuw", state[0], 1)
        more = asm.binary("icmp slt", following, trips)
        return more if runs_to_end(loop) else asm.binary("and", more, go_on), [following, *values]

    count, *state = asm.repeat(asm.binary("icmp sgt", trips, 0), [literal(0), *carried.start(initial)], step)
    return [generator.wide(count) if loop.results[0] in strides else count, *carried.finish(state)]


def _divergent(generator: Generator, loop: Op, trips: Operand, initial: list[Operand]) -> list[Operand]:
    """A loop whose lanes stop at different times runs until the last has."""
    asm, outer = generator.asm, generator.mask

    def step(state: list[Operand]) -> tuple[Operand, list[Operand]]:
        index, lanes, *old = state
        generator.interrupts.count_iteration(loop)
        generator.mask = lanes
        go_on, *values = map(generator.wide, generator.run(loop.body, [index, *old[1:]]))
        following = asm.binary("add", index, 1)
        new = [
            asm.select(lanes, a, b) for a, b in zip([generator.wide(following), *values], old, strict=True)
        ]
        lanes = asm.binary(
            "and", generator.live(go_on), asm.binary("icmp slt", generator.wide(following), trips)
        )
        return asm.any_lane(lanes), [following, lanes, *new]

    lanes = generator.live(asm.binary("icmp sgt", trips, 0))
    state = asm.repeat(asm.any_lane(lanes), [literal(0), lanes, generator.wide(literal(0)), *initial], step)
    generator.mask = outer
    return state[2:]


def vectorised(generator: Generator, loop: Op, plan: VectorPlan) -> list[Operand]:
    """Whole vectors, then one with some lanes masked off. Each lane has its own accumulators.

    In a large function every vector is masked instead, which halves the code.
    """
    asm, carried, params = generator.asm, _Carried(generator, loop), loop.body.params[1:]
    trips, *initial = generator.all(loop.operands)
    known = loop.operands[0].integer
    generator.plan = plan
    generator.private = {
        buffer: _private_copies(generator, buffer, plan.register_width) for buffer in plan.private
    }
    reducers = ["add" if k in carried.log_sums else carried.reducers[p][0] for k, p in enumerate(params)]
    state = carried.start(
        [generator.wide(_neutral(r, param.element)) for r, param in zip(reducers, params, strict=True)]
    )
    whole = asm.binary("and", trips, -plan.width) if known is None else literal(known & -plan.width)
    is_one_piece = generator.unit.is_large and known is not None and known % plan.width > 0
    whole = trips if is_one_piece else whole

    products = [k for k, param in enumerate(params) if reducers[k] == "mul" and param.type == FLOAT]
    for k in products:
        state[k], initial[k] = initial[k], literal(1, FLOAT)

    def advance(index: Operand, state: list[Operand]) -> list[Operand]:
        """A product stays one number. Each lane's own could overflow while the whole stays near one."""
        ones = generator.wide(literal(1, FLOAT))
        before = [ones if k in products else value for k, value in enumerate(state)]
        _, values = carried.step(index, before)
        if generator.mask:
            flushed = {*carried.log_sums, *range(len(params), len(state))}  # these mind the mask themselves
            values = [
                v if k in flushed else asm.select(generator.mask, v, before[k]) for k, v in enumerate(values)
            ]
        for k in products:
            values[k] = asm.binary("fmul", state[k], _product_of_neighbours(asm, values[k]))
        return values

    def masked(index: Operand, state: list[Operand]) -> list[Operand]:
        generator.mask = asm.binary("icmp slt", generator.wide(index), generator.wide(trips))
        values, generator.mask = advance(index, state), None
        return values

    def step(state: list[Operand]) -> tuple[Operand, list[Operand]]:
        generator.interrupts.count_iteration(loop)
        index = state[0]._replace(stride=1)
        values = masked(index, state[1:]) if is_one_piece else advance(index, state[1:])
        following = asm.binary("add nsw nuw", state[0], plan.width)
        return asm.binary("icmp slt", following, whole), [following, *values]

    def tail() -> list[Operand]:
        return masked(whole._replace(stride=1), state)

    if known is None or known >= plan.width or is_one_piece:
        state = asm.repeat(asm.binary("icmp sgt", whole, 0), [literal(0), *state], step)[1:]
    if known is None:
        left_over = asm.binary("and", asm.binary("icmp slt", whole, trips), asm.binary("icmp sgt", trips, 0))
        state = asm.either(left_over, tail, lambda: state)
    elif known % plan.width and not is_one_piece:
        state = tail()
    totals = [
        generator.compute(reducer, [start, generator.across_lanes(reducer, lanes)])
        for reducer, start, lanes in zip(reducers, initial, carried.finish(state), strict=True)
    ]
    for buffer in plan.private:
        _merge_copies(generator, buffer, plan.register_width)
    generator.plan, generator.private = None, {}
    return [generator.compute("maximum", [trips, literal(0)]), *totals]


def _product_of_neighbours(asm: Assembler, lanes: Operand) -> Operand:
    while lanes.width > 1:
        lanes = asm.binary("fmul", *(asm.shuffle(lanes, range(first, lanes.width, 2)) for first in (0, 1)))
    return lanes


def _neutral(reducer: str, type: str) -> Operand:
    number = _NEUTRAL[reducer]
    return literal(number if type in (FLOAT, BOOL) else min(max(number, INT_MIN), INT_MAX), type)


def _private_copies(generator: Generator, buffer: Value, width: int) -> PlacedBuffer:
    shape = (*buffer.static_shape, width)
    return generator.memory.allocate(
        BufferType(buffer.element, shape), list(map(literal, shape)), zeroed=True
    )


def _merge_copies(generator: Generator, buffer: Value, width: int) -> None:
    asm, copies = generator.asm, generator.private[buffer]

    def merge(flat: Operand) -> None:
        lanes = asm.load(asm.offset(copies.pointer, asm.binary("mul", flat, width)), buffer.element, width)
        generator.memory.add_at(generator[buffer], flat, generator.across_lanes("add", lanes), None)

    asm.count_to(literal(math.prod(buffer.static_shape)), merge)
