"""A function of the parameters at many draws: compiled if it can be, and otherwise as plain Python."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from cobnut.compiler.errors import CompileError

Shapes = dict[str, tuple[int, ...]]
OfVector = Callable[[np.ndarray], np.ndarray]


class Flat(NamedTuple):
    """A function's results, end to end."""

    values: np.ndarray


def named_leaves(nest: object, name: str = "") -> list[tuple[str, Any]]:
    """The numbers and arrays in a nest. A list of numbers is one array, and text is left out."""
    if nest is None or isinstance(nest, str):
        return []
    if isinstance(nest, dict):
        parts = list(nest.items())
    elif isinstance(nest, tuple):
        parts = list(zip(getattr(type(nest), "_fields", range(len(nest))), nest, strict=True))
    else:
        return [(name, nest)]
    return [leaf for key, part in parts for leaf in named_leaves(part, f"{name}.{key}" if name else str(key))]


def flattened(nest: object, shapes: Shapes) -> Flat:
    """NaN if it lacks any of those values, since beyond a wall a function may return anything."""
    found = dict(named_leaves(nest))
    if not all([name in found and np.shape(found[name]) == shape for name, shape in shapes.items()]):  # noqa: C419
        return Flat(np.full(sum([math.prod(shape) for shape in shapes.values()]), math.nan))
    return Flat(np.concatenate([np.ravel(found[name]) * 1.0 for name in shapes]))


def unflattened(flat: np.ndarray, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
    """Along the last axis."""
    ends = np.cumsum([math.prod(shape) for shape in shapes.values()])
    parts = np.split(flat, ends[:-1], axis=-1)
    return {
        name: part.reshape(flat.shape[:-1] + shapes[name]) for name, part in zip(shapes, parts, strict=True)
    }


def in_python(function: OfVector) -> OfVector:
    return lambda rows: np.array([function(row) for row in rows])


def compiled(function: OfVector, example: np.ndarray, checks: np.ndarray) -> OfVector | None:
    """For rows of points. None unless it compiles, and agrees with plain Python at the rows of `checks`."""
    from cobnut.compiler.program import Program

    try:
        program = Program(function, len(example), example=example)
        program.verify(checks)
    except CompileError:
        return None
    return program.values
