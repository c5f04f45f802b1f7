"""How a flat vector of coordinates becomes the parameters that the user's function receives."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cobnut.support.text import abridged
from cobnut.target.constraints import Constrained, bounds_for, real_array
from cobnut.target.options import FunctionOptions
from cobnut.target.transforms import Box, Transform
from cobnut.target.variables import Variable, Variables

Start = ArrayLike | Constrained | Mapping[str, object] | Sequence[Mapping[str, object]]


class ParameterBlock(NamedTuple):
    """One parameter. `path` is its keys in a dict `theta0`, and is empty for a vector."""

    variable: Variable
    transform: Transform
    path: tuple[object, ...] = ()


class Layout:
    """The parameters, their constraints and their starting values (one row for each chain, or one)."""

    def __init__(
        self, blocks: Sequence[ParameterBlock], starts: np.ndarray, names: Sequence[str] | None = None
    ) -> None:
        self.blocks = tuple(blocks)
        self.starts = starts
        self.slices = _end_to_end([block.variable.size for block in blocks])  # on the user's scale
        by_block = (block.variable for block in blocks)
        self.variables = Variables(by_block if names is None else map(Variable, names))

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """Each block's value, from a vector on the user's scale."""
        return [
            take(values, where, b.variable.shape) for b, where in zip(self.blocks, self.slices, strict=True)
        ]

    def arrange(self, values: Sequence[np.ndarray]) -> object:
        """The argument of the user's function, from one value for each block."""
        theta: dict[object, Any] = {}
        for block, real in zip(self.blocks, values, strict=True):
            value: object = real
            if block.transform.integer:
                value = real.astype(np.int64) if block.variable.shape else int(real)
            if not block.path:
                return value
            holder = theta
            for key in block.path[:-1]:
                holder = holder.setdefault(key, {})
            holder[block.path[-1]] = value
        return theta


class Coordinates:
    """A vector that stands for a point of a layout.

    With `free`, every real vector is a valid point. Without it, parameters that only have bounds
    are their own coordinates, and just the others (a simplex, say) are transformed.
    """

    def __init__(self, layout: Layout, free: bool) -> None:
        self.layout = layout
        self.transforms = [
            block.transform if free or not block.transform.elementwise else Transform()
            for block in layout.blocks
        ]
        self.shapes = [
            t.free_shape(b.variable.shape) for t, b in zip(self.transforms, layout.blocks, strict=True)
        ]
        self.slices = _end_to_end([math.prod(shape) for shape in self.shapes])
        self.dim: int = self.slices[-1].stop if self.slices else 0
        self.lower, self.upper = np.full(self.dim, -np.inf), np.full(self.dim, np.inf)
        self.integer, self.is_user_scale = np.zeros(self.dim, bool), np.zeros(self.dim, bool)
        for block, used, where in zip(layout.blocks, self.transforms, self.slices, strict=True):
            self.integer[where] = block.transform.integer
            if type(used) is Transform or used.integer:
                self.is_user_scale[where] = True
                self.lower[where] = np.ravel(block.transform.lower)
                self.upper[where] = np.ravel(block.transform.upper)

    @cached_property
    def names(self) -> list[str]:
        """An element's own name where it has a coordinate to itself, and otherwise a number."""
        names: list[str] = []
        for block, where, user in zip(self.layout.blocks, self.slices, self.layout.slices, strict=True):
            if block.transform.elementwise:
                names += self.layout.variables.names[user]
            else:
                names += [f"{block.variable.name}<{k}>" for k in range(1, where.stop - where.start + 1)]
        return names

    def split(self, x: np.ndarray) -> list[np.ndarray]:
        """The coordinates of each block, in their shape."""
        return [take(x, where, shape) for where, shape in zip(self.slices, self.shapes, strict=True)]

    def constrain(self, x: np.ndarray) -> tuple[list[np.ndarray], float]:
        """Each block's value, and the log Jacobian of them all."""
        values, log_jacobian = [], 0.0
        for transform, part in zip(self.transforms, self.split(x), strict=True):
            value, term = transform.constrain(part)
            values.append(value)
            log_jacobian += term
        return values, log_jacobian

    def to_user(self, xs: np.ndarray) -> np.ndarray:
        if self.is_user_scale.all():
            return xs
        user = np.empty((*xs.shape[:-1], self.layout.variables.size))
        with np.errstate(all="ignore"):
            for where, value in zip(self.layout.slices, self.constrain(xs)[0], strict=True):
                user[..., where] = np.reshape(value, (*xs.shape[:-1], where.stop - where.start))
        return user

    def from_user(self, values: np.ndarray) -> np.ndarray:
        xs = np.empty((*values.shape[:-1], self.dim))
        with np.errstate(all="ignore"):
            for transform, where, value in zip(
                self.transforms, self.slices, self.layout.split(values), strict=True
            ):
                x = transform.unconstrain(value)
                xs[..., where] = np.reshape(x, (*values.shape[:-1], where.stop - where.start))
        return xs


def take(x: np.ndarray, where: slice, shape: tuple[int, ...]) -> np.ndarray:
    """A stretch of the last axis, in the given shape."""
    if not shape:
        return x[where.start] if x.ndim == 1 else x[..., where.start]
    part = x if where.stop - where.start == x.shape[-1] else x[..., where]
    return part if len(shape) == 1 else part.reshape(x.shape[:-1] + shape)


def _end_to_end(sizes: list[int]) -> list[slice]:
    ends = np.cumsum(sizes).tolist()
    return [slice(end - size, end) for size, end in zip(sizes, ends, strict=True)]


def _dicts_in(theta0: object) -> Sequence[object]:
    """A start for each chain, or one, if they are given by name or with their constraints."""
    if isinstance(theta0, Mapping | Constrained):
        return [theta0]
    return theta0 if isinstance(theta0, list | tuple) and theta0 and isinstance(theta0[0], Mapping) else ()


def layout_of(theta0: Start, options: FunctionOptions) -> Layout:
    """The layout that `theta0` describes: a number, a vector, one row for each chain, or a dict."""
    if rows := _dicts_in(theta0):
        for argument in ("names", "lower", "upper"):
            if options.get(argument) is not None:
                raise TypeError(
                    f"{argument}= goes with a plain vector theta0. In a dict the keys are the names, "
                    "and cn.positive(value) or cn.bounded(value, lower, upper) set bounds."
                )
        layout = _structured_layout(rows)
    else:
        layout = _vector_layout(real_array(theta0, "theta0"), options)
    if layout.starts.size == 0:
        raise ValueError("theta0 has no parameters.")
    check_starts(layout, layout.starts)
    return layout


def _vector_layout(start: np.ndarray, options: FunctionOptions) -> Layout:
    names, lower, upper = options.get("names"), options.get("lower"), options.get("upper")
    if start.ndim > 2:
        raise ValueError(
            f"theta0 must be a vector, one row for each chain, or a dict, not of shape {start.shape}."
        )
    shape = start.shape[-1:]
    transform = Transform() if lower is None and upper is None else Box(*bounds_for(shape, lower, upper))
    starts = np.atleast_2d(start)
    if names is not None:
        names = [names] if isinstance(names, str) or not np.iterable(names) else list(names)
        if not all(isinstance(name, str) and name for name in names):
            raise TypeError(f"names must be a list of non-empty strings, not {names!r:.80}.")
        if len(names) != starts.shape[1]:
            raise ValueError(f"names has {len(names)} entries, but theta0 has {starts.shape[1]} parameters.")
        names = [str(name) for name in names]
        _refuse_repeats(names, "names")
    return Layout([ParameterBlock(Variable.numbered("theta", shape), transform)], starts, names)


def _leaves(theta0: object, path: tuple[object, ...] = ()) -> Iterator[tuple[ParameterBlock, np.ndarray]]:
    if isinstance(theta0, Mapping):
        for key, value in theta0.items():
            yield from _leaves(value, (*path, key))
        return
    name = ".".join(map(str, path)) or "theta"
    if not isinstance(theta0, Constrained):
        theta0 = Constrained(real_array(theta0, f"theta0[{name!r}]"), Transform())
    yield (
        ParameterBlock(Variable.numbered(name, theta0.value.shape), theta0.transform, path),
        theta0.value.ravel(),
    )


def _structured_layout(rows: Sequence[object]) -> Layout:
    by_row = [{block.path: (block, value) for block, value in _leaves(row)} for row in rows]
    blocks = [block for block, _ in by_row[0].values()]
    kinds = [{path: (b.variable, b.transform.key) for path, (b, _) in row.items()} for row in by_row]
    if any(kind != kinds[0] for kind in kinds):
        raise ValueError("The dicts in theta0 must all have the same keys, shapes and constraints.")
    _refuse_repeats([block.variable.name for block in blocks], "theta0")
    starts = [np.concatenate([np.empty(0), *(row[block.path][1] for block in blocks)]) for row in by_row]
    return Layout(blocks, np.array(starts))


def rows_of(theta0: Start, layout: Layout) -> list[dict[str, ArrayLike] | np.ndarray]:
    """Other starts for a layout that is settled, each by the names of its variables or as a vector."""
    constraints = {block.variable.name: block.transform.key for block in layout.blocks}

    def by_name(value: Any, name: str) -> dict[str, ArrayLike]:
        if isinstance(value, Mapping) and name not in layout.variables:
            parts = (by_name(part, f"{name}.{key}" if name else str(key)) for key, part in value.items())
            return {key: leaf for part in parts for key, leaf in part.items()}
        if not isinstance(value, Constrained):
            return {name: value}
        name = name or "theta"
        if constraints.get(name, value.transform.key) != value.transform.key:
            raise ValueError(f"theta0 gives {name} another constraint than it was compiled with.")
        return {name: value.value}

    return [by_name(row, "") for row in _dicts_in(theta0)] or [*np.atleast_2d(real_array(theta0, "theta0"))]


def _refuse_repeats(names: list[str], argument: str) -> None:
    if len(set(names)) < len(names):
        repeated = sorted({name for name in names if names.count(name) > 1})
        raise ValueError(f"{argument} repeats the name {abridged(map(repr, repeated))}.")


def check_starts(layout: Layout, starts: np.ndarray) -> None:
    for start in starts:
        if not np.isfinite(start).all():
            wrong = describe_point(layout.variables.names, start, ~np.isfinite(start))
            raise ValueError(f"theta0 must be finite, but has {wrong}.")
        for block, where in zip(layout.blocks, layout.slices, strict=True):
            values, transform = start[where], block.transform
            if not transform.contains(values.reshape(block.variable.shape)):
                outside = (values < np.ravel(transform.lower)) | (values > np.ravel(transform.upper))
                wrong = describe_point(layout.variables.names[where], values, outside)
                raise ValueError(f"theta0 has {wrong}, but must be {transform.description} there.")


def describe_point(names: Sequence[str], values: np.ndarray, chosen: np.ndarray) -> str:
    """`a = 1, b = 2`, for the chosen elements; or if there are none, for all."""
    positions = np.flatnonzero(chosen).tolist() or range(len(values))
    return abridged(f"{names[k]} = {values[k]:g}" for k in positions)
