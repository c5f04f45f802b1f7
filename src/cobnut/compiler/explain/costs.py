"""Telling the user about their compiled function, by source line."""

from collections import Counter
from collections.abc import Sequence

from cobnut.compiler.backend.vector_plan import plan_loops
from cobnut.compiler.errors import Location
from cobnut.compiler.ir.analysis import expected_trips, op_work
from cobnut.compiler.ir.nodes import Block, Op
from cobnut.compiler.ir.operations import Loop
from cobnut.compiler.runtime import native

_LINES_SHOWN = 8


def _line(location: Location | None) -> str:
    return f"line {location.line}: {location.text.strip()}" if location else "cobnut's own code"


def _whole_line(op: Op) -> Location | None:
    return op.location and Location(*op.location[:2])


def explain(function: Block, rewrites: Sequence[tuple[str, Location | None]]) -> str:
    plans = plan_loops(function, native.host().register_width)
    costs: Counter[Location | None] = Counter()
    loops: list[str] = []

    def visit(block: Block, runs: float, in_lanes: bool) -> None:
        for op in block.ops:
            repeats: float = 1
            if isinstance(op, Loop):
                repeats = expected_trips(op.operands[0])
                length = f"{repeats:,}" if op.operands[0].constant is not None else "a varying number of"
                if op in plans:
                    repeats /= native.host().register_width
                if not in_lanes and runs * op_work(op) > 50:
                    manner = f"vectorised, {plans[op].width} at a time" if op in plans else "one at a time"
                    loops.append(f"  {length} iterations, {manner}; {_line(op.location)}")
            costs[_whole_line(op)] += 0 if op.blocks else round(runs * op_work(op))
            for inner in op.blocks:
                visit(inner, runs * repeats, in_lanes or op in plans)

    visit(function, 1, False)
    total = max(costs.total(), 1)
    sections = {
        "Loops": list(dict.fromkeys(loops)),
        "Rewrites": [f"  {name}; {_line(location)}" for name, location in dict.fromkeys(rewrites)],
        "Estimated cost": [
            f"  {cost / total:4.0%}  {_line(at)}"
            for at, cost in costs.most_common(_LINES_SHOWN)
            if cost > total / 200
        ],
    }
    return "\n".join(f"{title}:\n" + "\n".join(lines or ["  none"]) for title, lines in sections.items())
