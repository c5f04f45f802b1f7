"""Merging, joining, sorting and the like, of tables with columns that depend on parameters.

pandas does the work, on tables that hold a token in place of each such number. An operation that looks at
a token, as sorting by its column would, is refused.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from cobnut.compiler.frontend.calling import calls, subscripts
from cobnut.compiler.frontend.state.objects import objects
from cobnut.compiler.frontend.state.signals import NeedsStatic
from cobnut.compiler.frontend.values import arrays, indexing, table_items
from cobnut.compiler.frontend.values.labelled import Labelled, as_labelled
from cobnut.compiler.frontend.values.on_data import is_concrete, run_now
from cobnut.data.table_kinds import PANDAS, is_frame, library_of

# The methods that only move cells about. `dropna`, for one, would look at them without a token's knowing.
METHODS = (
    "merge", "join", "sort_values", "sort_index", "reset_index", "set_index", "reindex", "rename", "drop",
    "head", "tail", "take", "pivot", "melt", "drop_duplicates",
)  # fmt: skip


def _refuse(*_: object) -> NoReturn:
    raise NeedsStatic(
        "Where the rows or columns of this table go depends on parameters.",
        "Take the numbers out with `.to_numpy()`, and use NumPy.",
    )


class _Token:
    __slots__ = ("row", "source")
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __hash__ = __bool__ = __float__ = _refuse

    def __init__(self, source: Labelled, row: int) -> None:
        self.source, self.row = source, row


def moved(action: Callable[..., object], /, *args: object, **kwargs: object) -> Any:
    if kwargs.get("inplace") or any(map(callable, (*args, *kwargs.values()))):
        raise NeedsStatic("This option is not supported on a table that depends on parameters.")
    result = run_now(action, *map(_with_tokens, args), **{k: _with_tokens(v) for k, v in kwargs.items()})
    if isinstance(result, _Token):
        return result.source.at([result.row])
    if not library_of(result):
        return result
    if any(isinstance(label, _Token) for axis in result.axes for label in axis.to_frame().to_numpy().flat):
        _refuse()
    if not is_frame(result):
        return _gathered(result) or result
    for position, (name, column) in enumerate(list(result.items())):
        if gathered := _gathered(column):
            if not isinstance(name, str) or not result.columns.is_unique:
                raise NeedsStatic("A column that depends on parameters needs a name of its own.")
            result.isetitem(position, np.nan)
            subscripts.write_scratch(result, name, gathered.holding(arrays.read_only(gathered.values)))
    return result


def _with_tokens(value: Any) -> Any:
    value = arrays.stand_in(value)
    if is_concrete(value):
        return value
    if isinstance(value, (list, tuple)):
        return [*map(_with_tokens, value)]
    if isinstance(value, Labelled) and value.ndim == 1 and value.missing is None:
        column = table_items.table_of_positions(value)
        return column.map(lambda row: _Token(value, row))
    if not subscripts.has_added_columns(value):
        _refuse()
    frame = value.copy()
    for name in objects().scratch[id(value)]:
        frame[name] = _with_tokens(subscripts.get_item(value, name)).to_numpy()
    return frame


def _gathered(column: Any) -> Labelled | None:
    """The column's numbers, if it holds tokens."""
    cells = column.tolist() if column.dtype == object else []
    owners = np.array([id(cell.source) if isinstance(cell, _Token) else 0 for cell in cells])
    if not owners.any():
        return None
    others = [False if owner else cell for owner, cell in zip(owners, cells, strict=True)]
    if not all(isinstance(cell, arrays.NUMBERS) for cell in others):
        raise NeedsStatic("This mixes text and numbers that depend on parameters.", "Take one column first.")
    values: Any = np.array(others)
    sources = {id(cell.source): as_labelled(cell.source) for cell in cells if isinstance(cell, _Token)}
    for key, source in sources.items():
        rows = np.array([cell.row if owner == key else 0 for owner, cell in zip(owners, cells, strict=True)])
        picked = indexing.get_item(source.values, rows)
        values = picked if (owners == key).all() else calls.call(np.where, owners == key, picked, values)
    return Labelled(values, PANDAS, [column.index]).after(*sources.values())
