"""A row of the table of operations. Every `Op` has its row as `kind`, which is what passes ask.

The rows are in `operations.py` and `primitives.py`, and their yes-or-no columns in `traits.py`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from cobnut.compiler.ir.traits import OF_BUILT_INS, Trait

if TYPE_CHECKING:
    from cobnut.compiler.ir.nodes import Value

# Effects, apart from those of the operations in nested blocks.
ALLOCATES, WRITES, FAILS = "allocates", "writes", "fails"
ORDERED = "ordered"  # its order and its number of runs matter

Flows = Iterable[tuple["Value", "Value"]]


class Operation:
    """The three functions take an `Op` of this kind.

    `writes` gives the buffers that it may write. `flows` gives each pair of a value and one to which it
    passes its derivative; without it, the operation has no derivative.
    """

    cost = 1  # rough cycles per element

    def __init__(
        self,
        name: str,
        is_well_typed: Callable[..., bool] = lambda op: True,
        effect: str | None = None,
        writes: Callable[..., list[Value]] | None = None,
        flows: Callable[..., Flows] | None = None,
    ) -> None:
        self.name, self.is_well_typed, self.effect = name, is_well_typed, effect
        self.writes, self.flows = writes, flows
        self.traits: set[Trait] = {*OF_BUILT_INS.get(name, ())}
        self.handler = "on_" + name  # the method of a pass that deals with it
