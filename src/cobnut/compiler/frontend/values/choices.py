"""Work on a `Choice` is done on each of its options now, and the results are chosen among instead.

That keeps a loop over data frames, records, labels or the user's own objects a loop.
"""

from collections.abc import Callable
from typing import Any

from cobnut.compiler.frontend.state.signals import NeedsStatic, Raised
from cobnut.compiler.frontend.values.on_data import is_concrete
from cobnut.compiler.frontend.values.sequences import Choice, pick
from cobnut.compiler.ir.nodes import INT, Value

_MOST_KEYS = 20_000


def can_tabulate(*operands: object) -> bool:
    """Whether the operands are data, and choices that all go by one position."""
    choices = [operand for operand in operands if type(operand) is Choice]
    return (
        bool(choices)
        and all(choice.position is choices[0].position for choice in choices)
        and is_concrete(*(operand for operand in operands if type(operand) is not Choice))
    )


def tabulate(action: Callable[..., object], *operands: object) -> Any:
    first = next(operand for operand in operands if type(operand) is Choice)
    columns = [o.options if type(o) is Choice else [o] * len(first.options) for o in operands]
    try:
        return pick([action(*row) for row in zip(*columns, strict=True)], first.position, fresh=True)
    except Raised as raised:  # perhaps for an option that never gets here
        raise NeedsStatic(f"This fails for some items of the loop: {raised.exception!r}.") from None


def among_values(key: object) -> Choice | None:
    """An integer of a known, modest range, alone or in a tuple of data, as a choice among its values."""
    parts = key if isinstance(key, tuple) else (key,)
    unknown = [part for part in parts if not is_concrete(part)]
    index = unknown[0]
    if (
        len(unknown) > 1
        or type(index) is not Value
        or index.type != INT
        or index.high - index.low > _MOST_KEYS
    ):
        return None
    keys = [tuple(k if part is index else part for part in parts) for k in range(index.low, index.high + 1)]
    return Choice(keys if isinstance(key, tuple) else [k for (k,) in keys], index - index.low)
