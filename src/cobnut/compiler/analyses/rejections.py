"""Turning each wall into a check that rejects the point.

A sampler can then count walls by line, and a loop that left early to return -inf runs to its end,
which lets it vectorise.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cobnut.compiler.analyses.zero_density import Prover
from cobnut.compiler.errors import AS_GOOD_AS_INFINITE, WALL, FailureKind, Location
from cobnut.compiler.ir.analysis import runs_to_end
from cobnut.compiler.ir.nodes import BOOL, Block, Failure, Value, constant
from cobnut.compiler.ir.operations import Check, If, Loop
from cobnut.compiler.ir.primitives import LOG, NOT, SELECT
from cobnut.compiler.passes.pipeline import optimise
from cobnut.compiler.passes.rewriter import Rewriter

_MAX_ROUNDS = 3


class _Wall(NamedTuple):
    """Just before the operation at `position`, the condition may have the value `fatal`."""

    condition: Value
    fatal: bool
    block: Block
    position: int


def with_rejections(function: Block, huge: float = math.inf) -> Block:
    """The function itself if it has no wall. A result of `-huge` or less counts as -inf."""
    prover = Prover(function, huge)
    for _ in range(_MAX_ROUNDS):  # taking one wall out can lay the next one bare
        logged = {op.operands[0] for op in function.walk() if op.kind is LOG}
        walls = [
            wall
            for wall in _suspects(function, prover, logged, leaves_early=False)
            if prover.proves_zero(_assuming(wall.condition, wall.fatal), wall.block, wall.position)
        ]
        if not walls:
            break
        function = optimise(_Rejecter(walls).run(function))
        prover = Prover(function, huge, prover.budget)
    return function


def with_any_walls(function: Block) -> Block | None:
    """Huge stand-ins for -inf count too. None if even so there is no wall."""
    function = with_rejections(function, AS_GOOD_AS_INFINITE)
    kinds = {op.failure.kind for op in function.find(Check)}
    return function if kinds & {FailureKind.WALL, FailureKind.CAUGHT} else None


def _assuming(condition: Value, truth: bool) -> dict[Value, bool]:
    negated = condition.made_by(NOT)
    return {condition: truth} | (_assuming(negated[0], not truth) if negated else {})


def _suspects(block: Block, prover: Prover, logged: set[Value], leaves_early: bool) -> Iterator[_Wall]:
    """The branches that choose an infinity, or a zero to be logged, or that may end a loop."""
    for position, op in enumerate(block.ops):
        if isinstance(op, If) or op.kind is SELECT:
            arms = [side.yields for side in op.blocks] or [[arm] for arm in op.operands[1:]]
            for fatal, arm in zip((True, False), arms, strict=True):
                if leaves_early or any(
                    not value.is_buffer
                    and (_is_extreme(value, prover) or (value.constant == 0 and result in logged))
                    for value, result in zip(arm, op.results, strict=True)
                ):
                    yield _Wall(op.operands[0], fatal, block, position)
        elif leaves_early and op.results and op.result is _source_of_exit(block):
            for fatal in (True, False):
                yield _Wall(op.result, fatal, block, position + 1)
        if isinstance(op, (If, Loop)):
            for inner in op.blocks:
                early = not runs_to_end(op) if isinstance(op, Loop) else leaves_early
                if isinstance(op, Loop) and early and not inner.defines(outer := _source_of_exit(inner)):
                    yield from (_Wall(outer, fatal, inner, 0) for fatal in (True, False))
                yield from _suspects(inner, prover, logged, early)


def _is_extreme(value: Value, prover: Prover) -> bool:
    """+inf often marks a pole, whose result Python gives as NaN. Only the search for bounds takes it up."""
    number = value.constant or 0
    return abs(number) >= prover.huge and (number < 0 or prover.huge < math.inf)


def _source_of_exit(block: Block) -> Value:
    """What decides whether a loop's body goes on, less any negation."""
    source = block.yields[0] if block.repeats else constant(True)
    while negated := source.made_by(NOT):
        source = negated[0]
    return source


def _line_of(wall: _Wall) -> Location | None:
    op = wall.condition.op or wall.block.owner
    return op.location if op else None


class _Rejecter(Rewriter):
    def __init__(self, walls: Sequence[_Wall]) -> None:
        super().__init__()
        self.walls: dict[tuple[Block, int], list[_Wall]] = {}
        for wall in walls:
            self.walls.setdefault((wall.block, wall.position), []).append(wall)

    def inline(self, block: Block, arguments: Sequence[Value] = ()) -> list[Value]:
        self.mapping.update(zip(block.params, arguments, strict=True))
        unchecked: dict[Value, Value] = {}
        for position in range(len(block.ops) + 1):
            for wall in self.walls.get((block, position), ()):
                unchecked = self._check(wall) | unchecked
            self.emit(block.ops[position : position + 1])
        results = self.all(block.yields)
        self.mapping.update(unchecked)  # outside this block the conditions are open again
        return results

    def _check(self, wall: _Wall) -> dict[Value, Value]:
        """Emit the check, and take its outcome as known. Gives what that has replaced."""
        condition = self[wall.condition]
        self.builder.location = _line_of(wall)
        failure = Failure(None, WALL, _line_of(wall), kind=FailureKind.WALL)
        self.builder.check(~condition if wall.fatal else condition, failure)
        known = _assuming(wall.condition, not wall.fatal)
        replaced = {value: self[value] for value in known}
        self.mapping.update({value: constant(truth) for value, truth in known.items()})
        return replaced

    def on_loop(self, op: Loop) -> Sequence[Value]:
        """A flag that nothing raises any more need not be carried."""
        results = list(super().on_loop(op))
        for k, result in enumerate(results[1:], 1):
            assert result.op is not None
            initial, following = result.op.operands[k], result.op.body.yields[k]
            if (
                initial.type == BOOL
                and initial.constant is not None
                and initial.constant is following.constant
            ):
                results[k] = initial
        return results
