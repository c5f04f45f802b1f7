"""The part of a tape that gives some atoms, run again at other inputs."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from cobnut.compiler.backend.codegen import generate
from cobnut.compiler.ir.builder import Builder
from cobnut.compiler.ir.emit import apply, branch, for_each
from cobnut.compiler.ir.nodes import FLOAT, INT, BufferType, Value, constant
from cobnut.compiler.ir.primitives import Primitive
from cobnut.compiler.passes.pipeline import optimise
from cobnut.compiler.runtime import native
from cobnut.compiler.runtime.intrinsics import call_native
from cobnut.compiler.runtime.kernel import sparse_kernel
from cobnut.compiler.runtime.locking import compiling
from cobnut.compiler.structure.tape import LEFT, OPERAND, RIGHT, SITE, VALUE, Tape, slope_of


class Replay(NamedTuple):
    """Values lie in one vector: the result of each step, then the inputs, then constants."""

    steps: np.ndarray  # a row for each: the number of its primitive, and the places of its operands
    recorded: np.ndarray  # that vector, as it was on the tape

    def run(self, values: np.ndarray, slopes: np.ndarray, address: int, workspace: int) -> None:
        """`address` is that of the `interpreter`."""
        n = len(self.steps)
        call_native(address, self.steps, n, values, len(values), slopes, n, workspace)

    def pull_back(self, slopes: np.ndarray, adjoints: np.ndarray) -> None:
        for k in range(len(self.steps) - 1, -1, -1):
            adjoint = adjoints[k]
            if adjoint != 0:
                adjoints[self.steps[k, 1]] += adjoint * slopes[k, 0]
                adjoints[self.steps[k, 2]] += adjoint * slopes[k, 1]


@sparse_kernel
def _mark_needs(links: np.ndarray, dim: int, is_needed: np.ndarray) -> None:
    for v in range(len(is_needed) - 1, dim, -1):
        if is_needed[v]:
            is_needed[links[v, LEFT]] = is_needed[links[v, RIGHT]] = True


def replay_of(
    tape: Tape, sites: Sequence[Primitive], inputs: np.ndarray, atoms: np.ndarray
) -> tuple[Replay, tuple[Primitive, ...], np.ndarray]:
    """Also gives the primitives that its steps number, and the place of each atom among its values."""
    is_needed = np.zeros(max(atoms.max(initial=0), tape.dim) + 1, bool)
    is_needed[atoms] = True
    _mark_needs(tape.links, tape.dim, is_needed)
    nodes = np.flatnonzero(is_needed[tape.dim + 1 :]) + tape.dim + 1
    computed = np.concatenate([nodes, inputs + 1])
    places = np.zeros(len(is_needed), np.int64)
    places[computed] = np.arange(len(computed))
    operands = tape.links[nodes, LEFT : RIGHT + 1]
    constants = tape.numbers[nodes, OPERAND : OPERAND + 2][operands == 0]
    steps = np.empty((len(nodes), 3), np.int64)
    steps[:, 1:] = places[operands]
    steps[:, 1:][operands == 0] = len(computed) + np.arange(len(constants))
    used = {sites[site] for site in np.flatnonzero(np.bincount(tape.links[nodes, SITE])).tolist()}
    kinds = tuple(sorted(used, key=lambda kind: (kind.cost, kind.name)))
    steps[:, 0] = np.array([kinds.index(kind) if kind in used else 0 for kind in sites])[
        tape.links[nodes, SITE]
    ]
    return Replay(steps, np.concatenate([tape.numbers[computed, VALUE], constants])), kinds, places[atoms]


@cache
def interpreter(kinds: tuple[Primitive, ...]) -> native.Entry:
    """Code that runs steps with these primitives, and notes the slope of each in its operands."""
    with compiling():
        with Builder() as builder:
            steps = builder.root.add_param(BufferType(INT, (None, 3)))
            values = builder.root.add_param(BufferType(FLOAT, (None,)))
            slopes = builder.root.add_param(BufferType(FLOAT, (None, 2)))

            def run(index: tuple[Value, ...]) -> None:
                number, *places = (builder.load(steps, [*index, column]) for column in range(3))
                both = [builder.load(values, [place]) for place in places]

                def compute(kind: Primitive) -> None:
                    operands = both[: len(kind.partials)]
                    builder.store(values, index, apply(kind, *operands))
                    for k in range(2):
                        slope = slope_of(kind, operands, k) if k < len(operands) else constant(0.0)
                        builder.store(slopes, [*index, k], slope)

                def choose(k: int) -> None:
                    if k < len(kinds):
                        branch(apply("eq", number, k), lambda: compute(kinds[k]), lambda: choose(k + 1))

                choose(0)

            for_each([builder.size(steps, 0)], run)
        return native.Entry(generate(optimise(builder.root), has_short_loops=True).compiled())
