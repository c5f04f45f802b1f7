"""Cheaper arithmetic for a function that will not be differentiated again."""

from collections import Counter
from collections.abc import Sequence

from cobnut.compiler.ir.analysis import expected_trips, used_in, users
from cobnut.compiler.ir.builder import appending_to, inserting_before
from cobnut.compiler.ir.emit import apply, select
from cobnut.compiler.ir.nodes import FLOAT, Block, Op, Value, constant
from cobnut.compiler.ir.rules import expit, exponent_of, logaddexp, softplus
from cobnut.compiler.passes.rewriter import Rewriter
from cobnut.compiler.passes.ties import Ties
from cobnut.compiler.rewrites.log import Fired
from cobnut.compiler.rewrites.terms import Context, Extractor, float_sums

# A change in the last digit of an operand of these stays one.
_FORGIVING = ("mul", "scale", "neg", "exp", "softplus", "expit")
_FEWEST_LOGS = 16
_LIFT = 2.0**64  # takes a subnormal divisor to where its reciprocal does not overflow


def share_work(function: Block) -> Block:
    """A value and its derivative share one `exp`, and a loop divides once by what does not change."""
    return _Sharer(function).run(function)


class _Sharer(Rewriter):
    def __init__(self, function: Block) -> None:
        super().__init__()
        self.users, self.ties = users(function), Ties(function)

    def on_softplus(self, op: Op) -> Sequence[Value]:
        return [softplus(self[op.operands[0]])]

    def on_logaddexp(self, op: Op) -> Sequence[Value]:
        return [logaddexp(*self.all(op.operands))]

    def on_expit(self, op: Op) -> Sequence[Value]:
        return [expit(self[op.operands[0]])]

    def on_pow(self, op: Op) -> Sequence[Value]:
        """`10 ** x` is an `exp`, unless it may matter that `10 ** 2` is exactly 100."""
        (power,) = self.on_primitive(op)
        twins = self.ties.twins.get(op, {op})
        in_loop = any(block.repeats for twin in twins for block in twin.block.ancestors())
        is_exact = op.result in (self.ties.rounded if in_loop else self.ties.decisive)
        if is_exact or op.operands[1].made_by("to_float") or not (exponent := exponent_of(power)):
            return [power]
        return [apply("exp", exponent)]

    def on_div(self, op: Op) -> Sequence[Value]:
        top, bottom = self.all(op.operands)
        forgiven = op.result not in self.ties.decisive and all(
            user.name in _FORGIVING for user in self.users[op.result]
        )
        shared = (
            sum(
                user.name == "div" and user.operands[1] is op.operands[1]
                for user in self.users[op.operands[1]]
            )
            > 1
        )
        hoists = self.builder.home([bottom]).depth < self.builder.home([top, bottom]).depth
        if not forgiven or top.constant is not None or not (hoists or shared):
            return [top / bottom]
        lift = select(abs(bottom) < 2.0**-1022, _LIFT, 1.0)
        return [top * lift * (1 / (bottom * lift))]


def multiply_before_logs(function: Block, fired: Fired) -> Block:
    """Changes the function in place: logs that a loop only sums get an accumulator of their own."""
    uses = Counter(used_in(function))
    for loop in [op for op in function.walk() if op.name == "loop"]:
        for position, _ in list(float_sums(loop)) if expected_trips(loop.operands[0]) >= _FEWEST_LOGS else ():
            if logs := _take_logs(loop, position, uses):
                fired.append(("a sum of logs is the log of a product", loop.location))
                _accumulate(loop, position, logs)
    return function


def _take_logs(loop: Op, position: int, uses: Counter[Value]) -> list[tuple[Op, Context]]:
    body, logs = loop.blocks[0], []

    def take(value: Value, context: Context) -> bool:
        op = value.op
        if op is None or op.name not in ("log", "log1p") or op.block is not body or uses[value] > 1:
            return False
        logs.append((op, context))
        return True

    Extractor(uses, lambda value: not body.defines(value), take, nests=False).from_sum(
        loop, position, Context((loop,))
    )
    return logs


def _accumulate(loop: Op, position: int, logs: list[tuple[Op, Context]]) -> None:
    body, old = loop.blocks[0], loop.results[position]
    loop.results[position] = total = Value(FLOAT, loop.block, loop)
    # The code that follows holds the old result, which becomes a copy of the new total.
    old.op = following = Op("stop_gradient", [], loop.block)
    following.results.append(old)
    loop.block.ops.insert(loop.block.ops.index(loop) + 1, following)
    for log, context in logs:
        with appending_to(body) as builder:
            builder.location = log.location
            body.yields.append(builder.pure("add_" + log.name, [body.add_param(FLOAT), *log.operands], FLOAT))
        loop.operands.append(constant(0.0))
        with inserting_before(following):
            term = loop.add_result(FLOAT) * float(context.sign)
            for factor, power in context.factors:
                term = term * factor if power == 1 else term / factor
            for condition, truth in context.conditions:
                term = select(condition, *((term, 0.0) if truth else (0.0, term)))
            total += select(loop.operands[0] > 0, term, 0.0)  # with no rows, a factor may well be 0 / 0
    following.operands.append(total)
