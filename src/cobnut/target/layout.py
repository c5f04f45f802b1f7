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
from cobnut.target.transforms import Box, Mapped, Transform
from cobnut.target.variables import Variable, Variables

Start = ArrayLike | Constrained | Mapping[str, object] | Sequence[Mapping[str, object]]


class ParameterBlock(NamedTuple):
    """One parameter. `path` is its keys in a dict `theta0`, and is empty for a vector."""

    variable: Variable
    transform: Transform
    path: tuple[object, ...] = ()


class Layout:
    """The parameters, their constraints and their starting values (one row for each chain, or one).

    `held` has the value of each element that is fixed, and NaN for the others.
    """

    def __init__(
        self, blocks: Sequence[ParameterBlock], starts: np.ndarray, names: Sequence[str] | None = None
    ) -> None:
        self.blocks = tuple(blocks)
        self.starts = starts
        self.slices = _end_to_end([block.variable.size for block in blocks])  # on the user's scale
        by_block = (block.variable for block in blocks)
        self.variables = Variables(by_block if names is None else map(Variable, names))
        self.held = np.full(self.variables.size, np.nan)

    @property
    def fixed(self) -> dict[str, float]:
        """The held elements, by name."""
        positions = np.flatnonzero(~np.isnan(self.held)).tolist()
        return {self.variables.names[k]: float(self.held[k]) for k in positions}

    @property
    def has_boxes(self) -> bool:
        """Whether some element has both its bounds."""
        return any(np.isfinite(np.subtract(b.transform.upper, b.transform.lower)).any() for b in self.blocks)

    def filled(self, values: np.ndarray) -> np.ndarray:
        """Points on the user's scale, with the held elements at their values."""
        return np.where(np.isnan(self.held), values, self.held)

    @property
    def circles(self) -> dict[str, tuple[float, float]]:
        """The range of each element that goes round, by name."""
        found: dict[str, tuple[float, float]] = {}
        for (variable, transform, _), where in zip(self.blocks, self.slices, strict=True):
            if np.any(transform.period):
                parts = transform.lower, transform.upper, transform.period
                rows = np.stack([np.broadcast_to(part, variable.shape).ravel() for part in parts], axis=1)
                named = zip(self.variables.names[where], rows.tolist(), strict=True)
                found |= {name: (lower, upper) for name, (lower, upper, period) in named if period}
        return {name: ends for name, ends in found.items() if name not in self.fixed}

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

    An element that is held has no coordinate. Of a block with some, the others are taken as a vector:
    `transforms` and `shapes` are theirs, and `positions` says where on the user's scale they are.
    """

    def __init__(self, layout: Layout, free: bool) -> None:
        self.layout = layout
        is_free = np.isnan(layout.held)
        self.positions = [where.start + np.flatnonzero(is_free[where]) for where in layout.slices]
        self.holds = [not is_free[where].all() for where in layout.slices]
        declared = [
            block.transform.of_elements(is_free[where]) if holds else block.transform
            for block, where, holds in zip(layout.blocks, layout.slices, self.holds, strict=True)
        ]
        self.transforms = [t if free else t.natural for t in declared]
        self.shapes = [
            positions.shape if holds else t.free_shape(b.variable.shape)
            for t, b, positions, holds in zip(
                self.transforms, layout.blocks, self.positions, self.holds, strict=True
            )
        ]
        self.slices = _end_to_end([math.prod(shape) for shape in self.shapes])
        self.dim: int = self.slices[-1].stop if self.slices else 0
        self.has_effects = False  # that are non-centred
        self.lower, self.upper = np.full(self.dim, -np.inf), np.full(self.dim, np.inf)
        self.integer, self.is_user_scale = np.zeros(self.dim, bool), np.zeros(self.dim, bool)
        self.periods = np.zeros(self.dim)  # of the coordinates that go round
        for own, used, where in zip(declared, self.transforms, self.slices, strict=True):
            self.integer[where], self.periods[where] = own.integer, np.ravel(own.period)
            if type(used) is Transform or used.integer or (own.elementwise and not free):
                self.is_user_scale[where], wraps = True, self.periods[where] > 0
                self.lower[where] = np.where(wraps, -np.inf, np.ravel(own.lower))
                self.upper[where] = np.where(wraps, np.inf, np.ravel(own.upper))

    @property
    def is_identity(self) -> bool:
        """Whether the coordinates are the parameters themselves, one for one."""
        return bool(self.is_user_scale.all()) and not any(self.holds)

    @cached_property
    def names(self) -> list[str]:
        """An element's own name where it has a coordinate to itself, and otherwise a number."""
        names: list[str] = []
        for block, where, positions in zip(self.layout.blocks, self.slices, self.positions, strict=True):
            if block.transform.elementwise:
                names += [self.layout.variables.names[k] for k in positions.tolist()]
            else:
                names += [f"{block.variable.name}<{k}>" for k in range(1, where.stop - where.start + 1)]
        return names

    def split(self, x: np.ndarray) -> list[np.ndarray]:
        """The coordinates of each block, in their shape."""
        return [take(x, where, shape) for where, shape in zip(self.slices, self.shapes, strict=True)]

    def place(self, number: int, x: np.ndarray) -> Mapped:
        """One block's value from its coordinates, and the log Jacobian."""
        if not self.holds[number]:
            return self.transforms[number].constrain(x)
        where, shape = self.layout.slices[number], self.layout.blocks[number].variable.shape
        held, batch = self.layout.held[where], x.shape[:-1]
        if not x.shape[-1]:  # a copy, since the user's function may write to it
            return take(np.zeros((*batch, 1)) + held, slice(0, len(held)), shape), 0.0
        value, term = self.transforms[number].constrain(x)
        is_free = np.isnan(held)
        whole = np.where(is_free, value[..., np.maximum(np.cumsum(is_free) - 1, 0)], held)
        return whole.reshape(batch + shape), term

    def constrain(self, x: np.ndarray) -> tuple[list[np.ndarray], float]:
        """Each block's value, and the log Jacobian of them all."""
        values, log_jacobian = [], 0.0
        for number, part in enumerate(self.split(x)):
            value, term = self.place(number, part)
            values.append(value)
            log_jacobian += term
        return values, log_jacobian

    def to_user(self, xs: np.ndarray) -> np.ndarray:
        if self.is_identity and not self.periods.any():
            return xs
        user = np.empty((*xs.shape[:-1], self.layout.variables.size))
        with np.errstate(all="ignore"):
            for where, value in zip(self.layout.slices, self.constrain(xs)[0], strict=True):
                user[..., where] = np.reshape(value, (*xs.shape[:-1], where.stop - where.start))
        return user

    def slopes(self, x: np.ndarray) -> np.ndarray:
        """The Jacobian of `to_user`, with a row for each element."""
        if not self.is_user_scale.all():
            from cobnut.support.differences import Jacobian

            return np.asarray(Jacobian()(self.to_user, x).T)
        return np.eye(self.layout.variables.size)[:, np.isnan(self.layout.held)]

    def from_user(self, values: np.ndarray) -> np.ndarray:
        xs = np.empty((*values.shape[:-1], self.dim))
        with np.errstate(all="ignore"):
            for number, value in enumerate(self.layout.split(values)):
                free = values[..., self.positions[number]] if self.holds[number] else value
                x, where = self.transforms[number].unconstrain(free), self.slices[number]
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


def check_starts(
    layout: Layout, starts: np.ndarray, argument: str = "theta0", given: np.ndarray | None = None
) -> None:
    """`given` marks the elements that came from the argument, if not all did."""
    for start in starts:
        if not np.isfinite(start).all():
            wrong = describe_point(layout.variables.names, start, ~np.isfinite(start))
            raise ValueError(f"theta0 must be finite, but has {wrong}.")
        for block, where in zip(layout.blocks, layout.slices, strict=True):
            values, transform = start[where], block.transform
            if given is not None and not given[where].any():
                continue
            if not transform.contains(values.reshape(block.variable.shape)):
                outside = (values < np.ravel(transform.lower)) | (values > np.ravel(transform.upper))
                wrong = describe_point(layout.variables.names[where], values, outside)
                raise ValueError(f"{argument} has {wrong}, but must be {transform.description} there.")


def describe_point(names: Sequence[str], values: np.ndarray, chosen: np.ndarray) -> str:
    """`a = 1, b = 2`, for the chosen elements; or if there are none, for all."""
    positions = np.flatnonzero(chosen).tolist() or range(len(values))
    return abridged(f"{names[k]} = {values[k]:g}" for k in positions)
