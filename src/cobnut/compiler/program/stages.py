"""A function's IR on its way to machine code. Each stage is made when it is first needed."""

from functools import cached_property

from cobnut.compiler.ir.nodes import Block
from cobnut.compiler.ir.serial import Portable
from cobnut.compiler.passes.pipeline import optimise
from cobnut.compiler.program.entry_points import ENTRY_POINTS
from cobnut.compiler.program.running import VectorFunction
from cobnut.compiler.rewrites.pipeline import after_derivatives, before_derivatives
from cobnut.compiler.rewrites.rewrite import Fired
from cobnut.compiler.runtime.locking import compiling


class Stages:
    """`plain` is as it was written, and `rewritten` is what gets differentiated.

    Hasty code has no rewrites and no vector lanes. It is made several times as fast, but runs slowly.
    """

    def __init__(self, plain: Block, rewrite: bool = True, is_hasty: bool = False) -> None:
        self.plain, self._rewrite, self._is_hasty = plain, rewrite and not is_hasty, is_hasty
        self.fired: Fired = []
        self._lowered: dict[str, Block] = {}
        self.loaded: dict[str, VectorFunction] = {}

    def __getstate__(self) -> tuple[Portable, bool, Fired]:
        """The IR and its data travel. Machine code stays behind."""
        return Portable(self.rewritten), self._rewrite, self.fired

    def __setstate__(self, state: tuple[Portable, bool, Fired]) -> None:
        Stages.__init__(self, state[0].function, state[1])
        self.rewritten, self.fired = self.plain, state[2]

    @cached_property
    def rewritten(self) -> Block:
        with compiling():
            return before_derivatives(self.plain, self.fired) if self._rewrite else self.plain

    def lowered(self, kind: str) -> Block:
        """The IR that the back end is given."""
        with compiling():
            if kind not in self._lowered:
                entry = ENTRY_POINTS[kind](self.rewritten)
                self._lowered[kind] = (
                    after_derivatives(entry, self.fired) if self._rewrite else optimise(entry)
                )
            return self._lowered[kind]

    def load(self, kind: str) -> VectorFunction:
        if kind not in self.loaded:
            with compiling():
                self.loaded[kind] = VectorFunction(self.lowered(kind), self._is_hasty)
        return self.loaded[kind]
