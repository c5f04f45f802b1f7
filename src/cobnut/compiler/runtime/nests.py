"""Nests of tuples, lists and dicts, and the numbers in them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from cobnut.compiler.frontend.values.number_lists import NumberList

Flat = TypeVar("Flat")


class Slot(NamedTuple):
    """The place of a number or an array. A complex one has all its real parts first."""

    shape: tuple[int, ...]
    dtype: DTypeLike = float
    table: Any = None  # a column or a frame with the labels, if it is one

    @property
    def size(self) -> int:
        return math.prod(self.shape) * (2 if self.dtype is complex else 1)


def mapped(nest: object, function: Callable[[Any], object]) -> Any:
    """A nest like this one, with the function applied to all that is not a container."""
    if isinstance(nest, dict):
        return {key: mapped(item, function) for key, item in nest.items()}
    if isinstance(nest, (tuple, list)) and not isinstance(nest, (Slot, NumberList)):
        return getattr(type(nest), "_make", type(nest))([mapped(item, function) for item in nest])
    return function(nest)


def leaves(nest: object) -> list[Any]:
    found: list[object] = []
    mapped(nest, found.append)
    return found


def slots(nest: object) -> list[Slot]:
    return [leaf for leaf in leaves(nest) if isinstance(leaf, Slot)]


def filled(nest: object, flat: Flat, shaped: Callable[[Flat, slice, Slot], object]) -> Any:
    """The nest with consecutive stretches of a vector in its slots."""
    end = 0

    def fill(leaf: object) -> object:
        nonlocal end
        if not isinstance(leaf, Slot):
            return leaf
        end += leaf.size
        return shaped(flat, slice(end - leaf.size, end), leaf)

    return mapped(nest, fill)


def is_numeric(leaf: object, kinds: str = "fiub") -> bool:
    return np.asarray(leaf).dtype.kind in kinds
