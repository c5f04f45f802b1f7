"""A model's joint density as compiled code, with its first three derivatives."""

import math
from collections.abc import Callable, Collection

import numpy as np

from cobnut.compiler.program import Program
from cobnut.distributions.numerics import LOG_ROOT_TAU
from cobnut.inference.modes.laplace.geometry import coordinates_named
from cobnut.target.layout import take
from cobnut.target.model_protocol import Joint
from cobnut.target.split_layout import SplitLayout, Triangle
from cobnut.target.target import Target


def shaken(x: np.ndarray, reach: float) -> np.ndarray:
    return np.asarray(x + reach * np.cos(np.arange(len(x)) ** 2.0 + 1) * np.where(x == 0, 1.0, np.tanh(x)))


def _whole_rows(positions: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray | None]:
    """The rows that a copy's elements are in; and their columns, unless it was of whole rows already."""
    rows, columns = np.divmod(positions, order)
    if positions.shape[-1:] == (order,) and np.all(positions == rows[..., :1] * order + np.arange(order)):
        return positions, None
    return rows[..., None] * order + np.arange(order), columns


def _mixed(standard: np.ndarray, factor: np.ndarray, columns: np.ndarray | None) -> np.ndarray:
    products = standard[..., None, :] * factor if columns is None else standard * factor[columns]
    return np.asarray(np.sum(products, axis=-1))


class JointDensity:
    """Of free coordinates: the outer ones, then the integrated ones, whose Jacobian it includes.

    The compiled function takes a longer vector, of `inputs`, in which the joint's copies follow those.
    `sources` has the coordinate behind each input, and `arrays` the inputs of each integrated array.
    """

    def __init__(self, target: Target, joint: Joint, integrated: Collection[str], start: np.ndarray) -> None:
        self.split = split = SplitLayout(target.layout, integrated, joint.factored)
        outer, inner = split.outer, split.inner
        self.n_outer, self.dim = outer.dim, outer.dim + inner.dim
        self.start = self.coordinates_of(start)
        outer_names, inner_names = ([b.variable.name for b in c.layout.blocks] for c in (outer, inner))
        sources, copies = (
            [np.arange(self.dim)],
            dict[str, tuple[slice, tuple[int, ...], str, np.ndarray | None]](),
        )
        self.arrays = [
            outer.dim + np.arange(where.start, where.stop).reshape(shape)
            for where, shape in zip(inner.slices, inner.shapes, strict=True)
        ]
        self.is_in_largest = np.isin(np.arange(outer.dim, self.dim), max(self.arrays, key=np.size))
        self.is_coefficient = coordinates_named(joint.coefficients or (), outer)
        for alias, (effect, positions) in joint.copies.items():
            first, columns = sum(map(len, sources)), None
            if effect in split.triangles:
                positions, columns = _whole_rows(positions, split.triangles[effect][1].order)
            sources.append(self.arrays[inner_names.index(effect)].ravel()[positions.ravel()])
            copies[alias] = slice(first, first + positions.size), positions.shape, effect, columns
            self.arrays.append(first + np.arange(positions.size).reshape(positions.shape))
        self.sources = np.concatenate(sources)
        parts = zip(range(len(outer_names)), outer_names, outer.slices, outer.shapes, strict=True)
        plain = [part for part in parts if not isinstance(outer.transforms[part[0]], Triangle)]
        function, n_outer, dim = joint.function, self.n_outer, self.dim

        def log_density(x: np.ndarray) -> float:
            values, log_jacobian = inner.constrain(x[n_outer:dim])
            point = dict(zip(inner_names, values, strict=True))
            for number, name, where, shape in plain:
                point[name] = outer.place(number, take(x, where, shape))[0]
            factors = {name: triangle.factor(x[where]) for name, (where, triangle) in split.triangles.items()}
            for name, factor in factors.items():
                log_jacobian += np.sum(-0.5 * point[name] ** 2 - LOG_ROOT_TAU)
                point[name] = _mixed(point[name], factor, None)
            for alias, (where, shape, effect, columns) in copies.items():
                copy = take(x, where, shape)
                point[alias] = _mixed(copy, factors[effect], columns) if effect in factors else copy
            return function(point) + log_jacobian

        self.function, self.n_inputs = log_density, len(self.sources)
        n_calls = 350 if split.triangles else 100  # a factor's curvature is measured at each step
        self.program = Program(log_density, self.n_inputs, example=self.start[self.sources], n_calls=n_calls)
        self._second, self._is_normal = self.program.entry("second_order"), joint.coefficients is not None

    def coordinates_of(self, values: np.ndarray) -> np.ndarray:
        split = self.split
        values = values.copy()
        for name in split.triangles:  # what was a start for the effects need be none for standard ones
            values[split.layout.variables.slices[name]] = 0.0
        outer, inner = values[split.outer_places], values[split.inner_places]
        return np.concatenate([split.outer.from_user(outer), split.inner.from_user(inner)])

    def value(self, coordinates: np.ndarray) -> float:
        return self.second(coordinates[self.sources], np.zeros(self.n_inputs))[0]

    def is_usable(self, coordinates: np.ndarray) -> bool:
        value, gradient, product = self.second(coordinates[self.sources], np.ones(self.n_inputs))
        return bool(np.isfinite(value + gradient.sum() + product.sum()))

    def is_linear(self, here: np.ndarray) -> bool:
        """Whether every line is normal, and the density is quadratic in the coefficients and effects."""
        if not self._is_normal:
            return False
        moves = np.append(self.is_coefficient, np.ones(self.dim - self.n_outer, bool))
        direction = moves * (shaken(here, 1.0) - here)
        before, after = (self.times(x[self.sources], direction)[moves] for x in (here, here + direction))
        return bool(np.allclose(before, after, rtol=1e-8, atol=1e-12 * np.abs(before).max()))

    def summed(self, by_input: np.ndarray) -> np.ndarray:
        """Slopes in the inputs, as slopes in the coordinates."""
        return np.bincount(self.sources, by_input, self.dim)

    def second(self, inputs: np.ndarray, direction: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The value, the gradient, and the Hessian times a direction."""
        out = self._second.run(np.concatenate([inputs, direction]), -math.inf)
        return float(out[0]), out[2 + self.n_inputs :], out[2 : 2 + self.n_inputs]

    def third(self) -> Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]:
        """From the inputs and two directions, the gradient of left · H right. This compiles it."""
        entry = self.program.entry("third_order")
        return lambda *vectors: entry.run(np.concatenate(vectors))

    def times(self, inputs: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """The Hessian times a direction, both in coordinates."""
        return self.summed(self.second(inputs, direction[self.sources])[2])
