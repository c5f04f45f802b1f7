"""The methods of lists, and sets, whose contents depend on parameters."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.calling.calls import StandIn
from cobnut.compiler.frontend.registry import substitute
from cobnut.compiler.runtime.intrinsics import is_known
from cobnut.library.signatures import Function


@substitute("builtins.list.index", "builtins.tuple.index")
def _index(items: list[object], value: object, start: int = 0, stop: int = sys.maxsize, /) -> int:
    first, last = [max(end + len(items), 0) if end < 0 else end for end in (start, stop)]
    for position, item in enumerate(items):
        if first <= position < last and item == value:
            return position
    raise ValueError(f"{value} is not in the list")


@substitute("builtins.list.count", "builtins.tuple.count")
def _count(items: list[object], value: object, /) -> int:
    return sum([int(item == value) for item in items])


substitute("builtins.list.copy")(lambda items, /: list(items))


def _numbers(items: Iterable[float]) -> np.ndarray:
    """Moving an array within a list would copy it, where Python shares it."""
    numbers = np.array(list(items))
    if numbers.ndim != 1:
        raise CompileError("This takes only numbers in compiled code.", "Keep the values in a NumPy array.")
    return numbers


def _overwrite(items: list[float], numbers: Iterable[Any]) -> None:
    for position, number in enumerate(numbers):
        items[position] = number


@substitute("builtins.list.reverse")
def _reverse(items: list[float], /) -> None:
    _overwrite(items, _numbers(items)[::-1])


@substitute("builtins.list.sort")
def _sort(items: list[Any], /, *, key: Function | None = None, reverse: bool = False) -> None:
    ordered = sorted(items, key=key, reverse=reverse)
    _overwrite(
        items,
        ordered if is_known(len(items)) and items and isinstance(items[0], tuple) else _numbers(ordered),
    )


@substitute("builtins.list.insert")
def _insert(items: list[float], index: int, value: float, /) -> None:
    before = _numbers(items)
    items.append(value)
    _overwrite(items, np.concatenate([before[:index], [value], before[index:]]))


@substitute("builtins.list.pop")
def pop_at(items: list[float], index: int = -1, /) -> float:
    before = _numbers(items)
    taken: float = before[index]
    _overwrite(items, np.concatenate([before[:index], before[index:][1:]]))
    items.pop()
    return taken


@substitute("builtins.list.remove")
def _remove(items: list[float], value: float, /) -> None:
    pop_at(items, _index(items, value))  # type: ignore[arg-type]


@substitute("numpy.unique")
def _unique(ar: np.ndarray) -> np.ndarray:
    ordered = np.sort(np.ravel(ar))
    is_new = np.ones(ordered.shape, bool)
    is_new[1:] = (ordered[1:] != ordered[:-1]) & ~np.isnan(ordered[:-1])
    return ordered[is_new]


class NumberSet(StandIn):
    """It has a length and members. Python's order for them follows their hashes, so it has no order."""

    def __init__(self, members: np.ndarray) -> None:
        self.members = members

    def __len__(self) -> int:
        ordered = np.sort(self.members)
        return len(ordered) - int(np.sum(ordered[1:] == ordered[:-1]))

    def __contains__(self, value: float) -> bool:
        return bool(np.any(self.members == value))


@substitute("builtins.set", "builtins.frozenset")
def _set(iterable: Iterable[float], /) -> NumberSet:
    return NumberSet(_numbers(iterable))
