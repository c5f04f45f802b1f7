"""A chain that moves in the coordinates of a hierarchy map, and reports in the density's own."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from cobnut.inference.nuts.kernel import LP
from cobnut.inference.runner.chain import Chain, Iterations
from cobnut.target.evaluator import Gradients
from cobnut.target.hierarchy.program import MappedProgram


class MappedChain(Chain):
    def __init__(
        self,
        make: Callable[[Gradients, np.ndarray, np.random.SeedSequence], Chain],
        program: MappedProgram,
        start: np.ndarray,
        seed: np.random.SeedSequence,
    ) -> None:
        self._program = program
        self.inner = inner = make(program, program.start_from(start), seed)
        self.entry, self.workspace, self.rejected = inner.entry, inner.workspace, inner.rejected

    @property
    def state(self) -> dict[str, np.ndarray]:
        return self.inner.state | {"map": self._program.map.signature.copy()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        if not np.allclose(state["map"], self._program.map.signature, 1e-6, 1e-6):
            raise ValueError("The saved chain ran through another hierarchy map. Choose another checkpoint.")
        self.inner.restore(state)

    @property
    def current(self) -> tuple[np.ndarray, float]:
        point = self._program.map.forward(self.inner.current[0][None])[0][0]
        return point, self._program.inner.value_and_grad(point)[0]

    @property
    def warming_up(self) -> bool:
        return self.inner.warming_up

    @property
    def waiting(self) -> bool:
        return self.inner.waiting

    def confer(self, states: Sequence[Mapping[str, np.ndarray]]) -> None:
        self.inner.confer(states)

    def advance(self, n: int) -> Iterations:
        positions, stats = self.inner.advance(n)
        points, log_jacobians = self._program.map.forward(positions)
        stats[:, LP] -= log_jacobians
        return Iterations(points, stats)

    def rejections(self) -> dict[str, int]:
        """A declared bound is no wall of the user's, so the last cause is left out."""
        bound = self.entry.cause(self.entry.n_causes)
        return {cause: count for cause, count in self.inner.rejections().items() if cause != bound}

    def tuning(self) -> dict[str, np.ndarray]:
        return self.inner.tuning()
