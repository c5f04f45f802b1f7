"""Cheaper arithmetic for a function that will not be differentiated again."""

from collections import Counter
from collections.abc import Sequence

from cobnut.compiler.ir.analysis import expected_trips, used_in, users
from cobnut.compiler.ir.builder import appending_to, inserting_before
from cobnut.compiler.ir.emit import select
from cobnut.compiler.ir.nodes import FLOAT, Block, Op, Value, constant
from cobnut.compiler.ir.rules import expit, logaddexp, softplus
from cobnut.compiler.passes.rewriter import Rewriter
from cobnut.compiler.rewrites.log import Fired
from cobnut.compiler.rewrites.terms import Context, Extractor, float_sums

_FORGIVING = (
    "mul",
    "scale",
    "neg",
    "exp",
    "softplus",
    "expit",
)  # a last-digit change in an operand stays one
_ROUNDING = ("floor", "ceil", "trunc", "rint", "to_int", "mod", "fmod", "floordiv")
_MAGNIFYING = ("div", "log", "log2", "log10", "sqrt", "pow")  # these would show a tiny sum's relative error
_FEWEST_LOGS = 16


def _feeding(function: Block, names: Sequence[str]) -> set[Value]:
    """The values from which an operation with one of these names can be reached."""
    sources: dict[Value, list[Value]] = {}
    pending: list[Value] = []
    for op in function.walk():
        inputs = [*op.operands, *(value for block in op.blocks for value in block.yields)]
        outputs = [*op.results, *(param for block in op.blocks for param in block.params)]
        if op.name == "loop":
            for position, param in enumerate(op.blocks[0].params):
                sources[param] = sources[op.results[position]] = [
                    op.operands[position],
                    op.blocks[0].yields[position],
                ]
            continue
        for output in outputs or op.operands[:1]:
            sources.setdefault(output, []).extend(inputs)
        pending += op.operands if op.name in names else ()
    found = set()
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += sources.get(value, ())
    return found


def share_work(function: Block) -> Block:
    """A value and its derivative share one `exp`, and a loop divides once by what does not change."""
    return _Sharer(function).run(function)


class _Sharer(Rewriter):
    def __init__(self, function: Block) -> None:
        super().__init__()
        self.users, self.rounded = users(function), _feeding(function, _ROUNDING)

    def on_softplus(self, op: Op) -> Sequence[Value]:
        return [softplus(self[op.operands[0]])]

    def on_logaddexp(self, op: Op) -> Sequence[Value]:
        return [logaddexp(*self.all(op.operands))]

    def on_expit(self, op: Op) -> Sequence[Value]:
        return [expit(self[op.operands[0]])]

    def on_div(self, op: Op) -> Sequence[Value]:
        top, bottom = self.all(op.operands)
        forgiven = op.result not in self.rounded and all(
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
        if forgiven and top.constant is None and (hoists or shared):
            return [top * (1 / bottom)]
        return [top / bottom]


def multiply_before_logs(function: Block, fired: Fired) -> Block:
    """Changes the function in place: logs that a loop only sums get an accumulator of their own."""
    uses, magnified = Counter(used_in(function)), _feeding(function, _MAGNIFYING)
    for loop in [op for op in function.walk() if op.name == "loop"]:
        for position, _ in list(float_sums(loop)) if expected_trips(loop.operands[0]) >= _FEWEST_LOGS else ():
            logs = _take_logs(
                loop, position, uses, ("log",) if loop.results[position] in magnified else ("log", "log1p")
            )
            if logs:
                fired.append(("a sum of logs is the log of a product", loop.location))
                _accumulate(loop, position, logs)
    return function


def _take_logs(
    loop: Op, position: int, uses: Counter[Value], names: Sequence[str]
) -> list[tuple[Op, Context]]:
    body, logs = loop.blocks[0], []

    def take(value: Value, context: Context) -> bool:
        op = value.op
        if op is None or op.name not in names or op.block is not body or uses[value] > 1:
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
            argument = (
                log.operands[0]
                if log.name == "log"
                else builder.pure("add", [log.operands[0], constant(1.0)], FLOAT)
            )
            body.yields.append(builder.pure("add_log", [body.add_param(FLOAT), argument], FLOAT))
        loop.operands.append(constant(0.0))
        with inserting_before(following):
            term = loop.add_result(FLOAT) * float(context.sign)
            for factor, power in context.factors:
                term = term * factor if power == 1 else term / factor
            for condition, truth in context.conditions:
                term = select(condition, *((term, 0.0) if truth else (0.0, term)))
            total += term
    following.operands.append(total)
