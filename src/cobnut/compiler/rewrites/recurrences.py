"""A recurrence's loop is split, so that the parts outside the recurrence vectorise.

Costly work that needs no carried state goes in a loop before it, and costly work that only feeds a
sum or fills an array in a loop after it. Arrays pass the values between the three.
"""

from collections import Counter
from collections.abc import Sequence

from cobnut.compiler.backend.vector_plan import independent_accesses
from cobnut.compiler.ir.analysis import is_in_bounds, op_work, runs_to_end, steps_to, used_by, used_in, writes
from cobnut.compiler.ir.emit import fold, for_each
from cobnut.compiler.ir.nodes import FLOAT, Block, Op, Value, constant
from cobnut.compiler.ir.operations import Load, Loop, Store
from cobnut.compiler.ir.primitives import Apply
from cobnut.compiler.rewrites.rewrite import Rewrite
from cobnut.compiler.rewrites.terms import float_sums

_FEWEST_TRIPS = 24
_WORTH_PASSING = 16  # the cost of work for each value that an array has to pass on


def _independent(body: Block) -> list[Op]:
    """The operations that could run for all iterations ahead of the loop."""
    written, known, ops = writes(body), {body.params[0]}, []
    for op in body.ops:
        is_fixed_load = isinstance(op, Load) and op.operands[0] not in written and is_in_bounds(op)
        movable = is_fixed_load or isinstance(op, Apply)
        if movable and all(value in known or not body.defines(value) for value in op.operands):
            known.add(op.result)
            ops.append(op)
    return ops


def _outlets(body: Block, early: Sequence[Op]) -> set[Op]:
    """The stores of values that the loop has no other use for, to arrays that it otherwise leaves alone."""
    uses, known = Counter(used_in(body)), {body.params[0], *(op.result for op in early)}
    return {
        op
        for op in body.ops
        if isinstance(op, Store)
        and uses[op.operands[0]] == uses[op.operands[-1]] == 1
        and isinstance(op.operands[-1].op, Apply)
        and not body.defines(op.operands[0])
        and is_in_bounds(op)
        and all(i in known or not body.defines(i) for i in op.index)
    }


def _only_summed(body: Block, additions: Sequence[Op], excluded: Sequence[Op]) -> list[Op]:
    """The arithmetic whose results go nowhere but into the sums or the outlets, and those outlets."""
    outlets = _outlets(body, excluded)
    needed = {value for value in body.yields if value.op not in additions}
    ops: list[Op] = []
    for op in reversed(body.ops):
        if op in outlets or (isinstance(op, Apply) and op.result not in needed and op not in excluded):
            ops.append(op)
        else:
            needed.update(used_by(op))
    return ops[::-1]


class SplitRecurrences(Rewrite):
    def _emit(self, ops: Sequence[Op], body: Block, index: Value) -> None:
        self.mapping[body.params[0]] = index
        self.emit(ops)

    def on_loop(self, op: Loop) -> Sequence[Value]:
        builder, body, trips = self.builder, op.body, op.operands[0].integer or 0
        if trips < _FEWEST_TRIPS or not runs_to_end(op) or independent_accesses(op) is not None:
            return super().on_loop(op)
        sums, early = dict(float_sums(op)), _independent(body)
        late = _only_summed(body, list(sums.values()), early)
        moved = {*early, *late}
        middle = [inner for inner in body.ops if inner not in moved]
        early_values, late_values = ({v for inner in ops for v in inner.results} for ops in (early, late))
        totals = [body.params[position] for position in sums]
        used_late = dict.fromkeys(value for inner in late for value in inner.operands if body.defines(value))
        at_hand = {*early_values, *late_values, *totals, body.params[0]}
        passed_on = [value for value in used_late if value not in at_hand]
        used = dict.fromkeys([*body.yields, *(value for inner in middle for value in used_by(inner))])
        passed_in = [
            value
            for value in used
            if value in early_values
            and value.type == FLOAT
            and sum(map(op_work, steps_to(value, early_values))) >= _WORTH_PASSING
        ]
        if sum(map(op_work, late)) < _WORTH_PASSING * max(len(passed_on), 1):
            middle, late, passed_on, sums = [inner for inner in body.ops if inner not in early], [], [], {}
        if not passed_in and not late:
            return super().on_loop(op)
        self.fired.append(("work outside a recurrence has a loop of its own", op.location))
        arrays = {
            value: builder.alloc(value.element, [trips], zeroed=False) for value in (*passed_in, *passed_on)
        }

        def put(values: Sequence[Value], index: Value) -> None:
            for value in values:
                builder.store(arrays[value], [index], self[value])
            builder.location = op.location

        def start(values: Sequence[Value], index: Value) -> None:
            """Whatever else is independent is cheap, and is computed again."""
            self.mapping.update({value: builder.load(arrays[value], [index]) for value in values})
            self._emit([inner for inner in early if inner.result not in values], body, index)

        def before(index: Sequence[Value]) -> None:
            self._emit(early, body, index[0])
            put(passed_in, index[0])

        def recur(index: Value, *carried: Value) -> list[Value]:
            self.mapping.update(zip(body.params[1:], carried, strict=True))
            start(passed_in, index)
            self._emit(middle, body, index)
            put(passed_on, index)
            return [old if k in sums else self[body.yields[k]] for k, old in enumerate(carried, 1)]

        def after(index: Value, *so_far: Value) -> list[Value]:
            self.mapping.update(zip((body.params[k] for k in sums), so_far, strict=True))
            start([*passed_in, *passed_on], index)
            self._emit(late, body, index)
            return [self[body.yields[k]] for k in sums]

        for_each([trips], before)
        results = [constant(trips), *fold(trips, recur, self.all(op.operands[1:]))]
        for position, total in zip(sums, fold(trips, after, [results[k] for k in sums]), strict=True):
            results[position] = total
        return results
