"""Names, shapes and labels of the elements of a flat parameter vector."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cobnut.support.text import abridged, did_you_mean

Label = int | float | str


class Variable(NamedTuple):
    """A named scalar or array, with a name and labels for each axis."""

    name: str
    shape: tuple[int, ...] = ()
    dims: tuple[str, ...] = ()
    coords: tuple[tuple[Label, ...], ...] = ()

    @classmethod
    def numbered(cls, name: str, shape: tuple[int, ...], first: int = 0) -> "Variable":
        """A variable whose labels count from `first`."""
        dims = tuple(f"{name}_dim_{axis}" for axis in range(len(shape)))
        return cls(name, shape, dims, tuple(tuple(range(first, first + length)) for length in shape))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def labels(self) -> list[str]:
        """One name for each element, in C order."""
        if not self.shape:
            return [self.name]
        return [f"{self.name}[{','.join(map(str, cell))}]" for cell in itertools.product(*self.coords)]


def _by_label(variable: Variable, value: Any) -> object:
    """A dict or a labelled pandas column, in the order of a vector's labels. Anything else as it is."""
    if len(variable.shape) != 1 or not hasattr(value, "keys"):
        return value
    keys, labels = list(value.keys()), variable.coords[0]
    if len(keys) == len(labels) and set(keys) == set(labels):
        return [value[label] for label in labels]
    if not isinstance(value, Mapping) and keys == list(range(len(keys))):  # pandas' default: no labels
        return value
    raise ValueError(f"{variable.name!r} has the labels {abridged(labels)}, not {abridged(keys)}.")


class Variables:
    """Variables laid end to end in one vector."""

    def __init__(self, variables: Iterable[Variable]) -> None:
        self._by_name = {variable.name: variable for variable in variables}
        self.slices: dict[str, slice] = {}
        self.size = 0
        for variable in self:
            self.slices[variable.name] = slice(self.size, self.size + variable.size)
            self.size += variable.size

    def __iter__(self) -> Iterator[Variable]:
        return iter(self._by_name.values())

    def __len__(self) -> int:
        return len(self._by_name)

    def __contains__(self, name: object) -> bool:
        return name in self._by_name

    def __getitem__(self, name: str) -> Variable:
        if name not in self:
            raise KeyError(f"There is no parameter {name!r}.{did_you_mean(str(name), self._by_name)}")
        return self._by_name[name]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Variables) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"Variables({abridged(f'{v.name}{list(v.shape) or str()}' for v in self)})"

    @cached_property
    def names(self) -> list[str]:
        return [label for variable in self for label in variable.labels]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    def select(self, values: np.ndarray, key: str) -> np.ndarray:
        """The part of the last axis that holds a variable, in its shape, or one labelled element."""
        if key not in self and key in self._positions:
            return values[..., self._positions[key]]
        shape = self[key].shape
        return values[..., self.slices[key]].reshape(values.shape[:-1] + shape)

    def leading(self, first: Iterable[Variable], values: np.ndarray) -> tuple["Variables", np.ndarray]:
        """These variables and their values, with some of them moved to the front."""
        order = list(dict.fromkeys([*(v.name for v in first if v.name in self), *self._by_name]))
        if order == list(self._by_name):
            return self, values
        parts = [values[..., self.slices[name]] for name in order]
        return Variables(map(self.__getitem__, order)), np.concatenate(parts, axis=-1)

    def unpack(self, values: np.ndarray) -> dict[str, np.ndarray]:
        return {name: self.select(values, name) for name in self._by_name}

    def pack(self, point: Mapping[str, object]) -> np.ndarray:
        """The flat vector of a point given by name. One number fills a whole array."""
        for name in point:
            self[name]
        flat = np.empty(self.size)
        for variable in self:
            if variable.name not in point:
                raise ValueError(f"The point has no value for {variable.name!r}.")
            value = np.asarray(_by_label(variable, point[variable.name]), dtype=float)
            if value.shape not in ((), variable.shape):
                raise ValueError(f"{variable.name!r} has shape {variable.shape}, not {value.shape}.")
            flat[self.slices[variable.name]] = value.ravel()
        return flat

    def to_json(self) -> list[dict[str, object]]:
        return [
            {"name": v.name, "dims": list(v.dims), "coords": [list(labels) for labels in v.coords]}
            for v in self
        ]

    @classmethod
    def from_json(cls, stored: list[dict[str, Any]]) -> "Variables":
        return cls(
            Variable(
                v["name"], tuple(map(len, v["coords"])), tuple(v["dims"]), tuple(map(tuple, v["coords"]))
            )
            for v in stored
        )
