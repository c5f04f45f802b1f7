"""The order of the passes."""

import os
from collections.abc import Callable

from cobnut.compiler.ir.nodes import Block
from cobnut.compiler.ir.verifier import verify
from cobnut.compiler.passes.dead_code import remove_dead_code
from cobnut.compiler.passes.registers import promotable, promote
from cobnut.compiler.passes.simplify import simplify

_MAX_ROUNDS = 4


def run_pass(transform: Callable[[Block], Block], function: Block) -> Block:
    transformed = remove_dead_code(transform(function))
    if os.environ.get("COBNUT_VERIFY"):
        verify(transformed)
    return transformed


def optimise(function: Block) -> Block:
    """A copy with no builds left, its small arrays in registers and its sums in their normal form."""
    function = run_pass(simplify, run_pass(lambda same: same, function))
    for _ in range(_MAX_ROUNDS):
        buffers = promotable(function)
        if not buffers:
            break
        function = run_pass(simplify, run_pass(lambda old: promote(old, buffers), function))  # noqa: B023
    return function
