"""Warnings about code that compiles faithfully but seldom means what its author wanted."""

import warnings
from collections.abc import Collection, Iterable, Sequence

from cobnut.compiler.errors import Location
from cobnut.compiler.ir import traits
from cobnut.compiler.ir.nodes import FLOAT, Block, Value
from cobnut.compiler.ir.operations import Loop
from cobnut.compiler.ir.primitives import Primitive

_SQUARE_BROADCAST = "An (n, 1) column and an (n,) vector give an n × n array. Is a .ravel() missing?"
_JUMP = (
    "This rounds a value that depends on parameters. If the density jumps there, its gradient cannot "
    "see the jump, and NUTS and the optimisers suffer. Interpolate, or use cn.metropolis."
)
_SKIPPED = "Compiled code skips this line and others that only keep records. Return derived values."


class Cautions:
    """Collected while a function is traced."""

    def __init__(self) -> None:
        self._square_broadcasts: list[Location | None] = []
        self._roundings: set[Location | None] = set()
        self._skipped: list[Location | None] = []

    def note_skipped(self, location: Location | None) -> None:
        self._skipped.append(location)

    def note_broadcast(self, shapes: Sequence[tuple[object, ...]], location: Location | None) -> None:
        if any(len(shape) == 2 and shape[1] == 1 != shape[0] and shape[:1] in shapes for shape in shapes):
            self._square_broadcasts.append(location)

    def note_operation(self, kind: Primitive, location: Location | None) -> None:
        """One that the user's own code asks for."""
        if traits.ROUNDS in kind.traits:
            self._roundings.add(location)

    def excuse_roundings(self, locations: Iterable[Location | None]) -> None:
        """A solver finds their jumps."""
        self._roundings.difference_update(locations)

    def warn_of_source(self) -> None:
        _warn_at(self._skipped[:1], _SKIPPED)
        _warn_at(self._square_broadcasts, _SQUARE_BROADCAST)

    def warn_of_jumps(self, function: Block) -> None:
        _warn_at(_rounded_parameters(function, self._roundings), _JUMP)


def _warn_at(locations: Iterable[Location | None], advice: str) -> None:
    for location in {location and location[:2]: location for location in locations}.values():
        warnings.warn(f"{advice}\n{location.render() if location else ''}", stacklevel=4)


def _rounded_parameters(
    function: Block, written_by_user: Collection[Location | None]
) -> list[Location | None]:
    """Those of the user's roundings whose operand depends on a parameter."""
    if not written_by_user:
        return []
    varying: set[Value] = set(function.params)
    ops, before = list(function.walk()), 0
    while before < len(varying):
        before = len(varying)
        for op in ops:
            if isinstance(op, Loop):
                body = op.body
                for values in zip(op.operands, body.yields, body.params, op.results, strict=True):
                    varying.update(values[2:] if not varying.isdisjoint(values[:2]) else ())
            elif not varying.isdisjoint([*op.operands, *op.yielded]):
                varying.update(op.results, op.written)
    return [
        op.location
        for op in ops
        if op.has(traits.ROUNDS)
        and op.location in written_by_user
        and any(operand in varying and operand.type == FLOAT for operand in op.operands)
    ]
