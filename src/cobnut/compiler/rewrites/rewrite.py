"""What the rewrites share."""

from cobnut.compiler.errors import Location
from cobnut.compiler.ir.nodes import Block
from cobnut.compiler.passes.data_values import DataValues
from cobnut.compiler.passes.rewriter import Rewriter

Fired = list[tuple[str, Location | None]]  # which rewrites fired and where, for `explain`


class Rewrite(Rewriter):
    def __init__(self, function: Block, fired: Fired) -> None:
        super().__init__()
        self.fired, self.data = fired, DataValues()

    @classmethod
    def of(cls, function: Block, fired: Fired) -> Block:
        return cls(function, fired).run(function)
