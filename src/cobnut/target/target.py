"""The one object that every sampler and optimiser takes."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike

from cobnut.compiler.errors import CompileError, Location
from cobnut.support.arguments import refuse_others, spelt_out
from cobnut.support.text import abridged
from cobnut.target.constraints import real_array
from cobnut.target.density import Density, OfCoordinates
from cobnut.target.layout import Coordinates, Layout, Start, check_starts, rows_of
from cobnut.target.options import Fixed, FunctionOptions
from cobnut.target.spaces import Part, Space, has_jacobian
from cobnut.target.starts import StartError, Starts
from cobnut.target.transforms import REAL
from cobnut.target.variables import Variables

if TYPE_CHECKING:
    from cobnut.target.hierarchy.choice import Choice
    from cobnut.target.model_protocol import GenerativeModel, Point

OfParameters = Callable[[object], float]


class Target:
    """A log density over named, constrained parameters.

    `value`, `value_and_grad` and `hessian` take unconstrained coordinates and include the Jacobian.
    Without constraints those are simply the parameters; otherwise `constrain` and `unconstrain` convert.
    """

    model: GenerativeModel | None = None
    notes: tuple[str, ...] = ()
    # How many of a parameter's axes run over a design's named columns. Tables show such elements as scalars.
    term_axes: Mapping[str, int] = MappingProxyType({})
    functions: tuple[Callable[..., object], ...] = ()  # as the user gave them, for a report to show
    inferred_bounds: Mapping[str, tuple[float, float]] = MappingProxyType({})  # see `within_walls`

    def __init__(self, layout: Layout, parts: Mapping[Part, OfParameters]) -> None:
        """`parts` has the whole density alone, or its prior and likelihood too."""
        self.layout, self.parts = layout, parts
        self.variables = layout.variables
        self.outputs: Variables = layout.variables
        self.starts = self._examples = Starts(layout.starts)
        self._densities: dict[tuple[Space, Part], Density] = {}  # shared with copies that start elsewhere
        self._announced: set[Location] = set()

    @property
    def has_terms(self) -> bool:
        """Whether any parameter runs along the columns of a design, as a formula's do."""
        return any(self.term_axes.values())

    @staticmethod
    @spelt_out(FunctionOptions)
    def from_callable(
        value_and_grad: Callable[..., object], theta0: Start, **options: Unpack[FunctionOptions]
    ) -> Target:
        """A target whose density and gradient come from another library.

        `value_and_grad(theta)` returns the log density and its gradient, in the form of `theta`. It is
        never compiled, and its other arguments reach it untouched.
        """
        from cobnut.target.foreign_target import ForeignTarget

        refuse_others(Target.from_callable, options)
        return ForeignTarget(value_and_grad, theta0, options).holding(options.get("fixed"))

    def density(self, space: Space = Space.UNCONSTRAINED, part: Part = Part.BOTH) -> Density:
        """Requests that come to the same function get the same object, and so share its compiled code."""
        key = self._simplest(space, part)
        if key not in self._densities:
            self._densities[key] = self._new_density(*key)
        return self._densities[key]

    def _simplest(self, space: Space, part: Part) -> tuple[Space, Part]:
        transforms = [block.transform for block in self.layout.blocks]
        if space is Space.UNCONSTRAINED:  # a model's free coordinates are more than its constraints
            is_natural = self.model is None and all(t.integer or t.interval == REAL for t in transforms)
        else:
            is_natural = not has_jacobian(space, part) or all(t.elementwise for t in transforms)
        if not is_natural:
            return space, part
        return Space.NATURAL, Part.BOTH if part is Part.LIKELIHOOD and part not in self.parts else part

    def _new_density(self, space: Space, part: Part) -> Density:
        coordinates = Coordinates(self.layout, free=space is Space.UNCONSTRAINED)
        function = of_coordinates(self.parts, coordinates, space, part)
        density = Density(coordinates, function, self._examples, is_users=True)
        density.announced = self._announced
        return density

    @property
    def within_walls(self) -> Target:
        """The same posterior, with the bounds that a function is proved to keep declared as constraints."""
        return self

    def holding(self, fixed: Fixed | None) -> Target:
        """A copy in which these parameters or elements are constants. It is compiled anew."""
        if fixed is None or (isinstance(fixed, Mapping) and not fixed):
            return self
        from cobnut.target.fixed import holding

        return self._holding(holding(self.layout, fixed))

    def _holding(self, layout: Layout) -> Self:
        other = copy.copy(self)
        other.layout, other._densities = layout, {}
        vars(other).pop("dim", None)
        other.starts = other._examples = Starts(layout.filled(self.starts.points))
        return other

    def starting_at(self, theta0: Start) -> Target:
        """A copy that starts elsewhere, and shares all that is compiled for this one."""
        points = np.array([self.flatten(row, "theta0") for row in rows_of(theta0, self.layout)])
        points = self.layout.filled(points)
        check_starts(self.layout, points)
        return self._with_starts(points)

    def without_starts(self, rows: list[int]) -> Self:
        moved = self._with_starts(np.delete(self.starts.points, rows, axis=0))
        if self._examples is not self.starts:
            return moved
        layout = copy.copy(self.layout)
        layout.starts = moved.starts.points
        return moved._holding(layout)

    def _with_starts(self, points: np.ndarray) -> Self:
        moved = copy.copy(self)
        moved.starts = Starts(points, self.starts.locate)
        return moved

    @property
    def n_starts(self) -> int | None:
        return len(self.starts.points) if len(self.starts.points) > 1 else None

    @property
    def may_derive_arrays(self) -> bool:
        """Whether anything that it gives beside the parameters may be more than one number."""
        return any(variable.shape for variable in self.outputs if variable.name not in self.variables)

    def derived(self, draws: np.ndarray) -> np.ndarray | dict[str, np.ndarray] | None:
        """What the function returns after its log density, at each draw of `variables`."""
        return None

    @property
    def names(self) -> list[str]:
        return self.variables.names

    @property
    def fixed(self) -> dict[str, float]:
        """The `outputs` that are held, with their values."""
        return self.layout.fixed

    @property
    def circles(self) -> dict[str, tuple[float, float]]:
        """The range of each of the `outputs` that goes round."""
        return self.layout.circles

    @cached_property
    def dim(self) -> int:
        return Coordinates(self.layout, free=True).dim

    def with_saved(self, draws: np.ndarray) -> np.ndarray:
        """Draws of `variables`, extended to `outputs`."""
        return draws

    def require_continuous(self, method: str) -> None:
        blocks, is_free = zip(self.layout.blocks, self.layout.slices, strict=True), np.isnan(self.layout.held)
        whole = [b.variable.name for b, where in blocks if b.transform.integer and is_free[where].any()]
        if whole:
            raise ValueError(self.refusal_of_integers(method, whole))

    def refusal_of_integers(self, method: str, names: Sequence[str]) -> str:
        return (
            f"{method} follows gradients, so it cannot fit the discrete parameter "
            f"{abridged(map(repr, names))}. "
            "Use cn.metropolis, or sum the parameter out of the density."
        )

    def _point(self, x: ArrayLike) -> np.ndarray:
        point = np.atleast_1d(real_array(x, "x"))
        if point.shape != (self.dim,):
            raise ValueError(f"x must be a vector of length {self.dim}, not of shape {np.shape(x)}.")
        return point

    def value(self, x: ArrayLike) -> float:
        """The log density at unconstrained coordinates. Calling the target does the same."""
        return float(self.density().program.value(self._point(x)))

    __call__ = value

    def value_and_grad(self, x: ArrayLike) -> tuple[float, np.ndarray]:
        """`value`, and its gradient."""
        self.require_continuous("value_and_grad")
        return self.density().program.value_and_grad(self._point(x))

    def hessian(self, x: ArrayLike) -> np.ndarray:
        """The matrix of the second derivatives of `value`."""
        self.require_continuous("hessian")
        return self.density().program.hessian(self._point(x))

    def explain(self) -> str:
        """What the compiler made of the density, and which coordinates `nuts` will sample it in."""
        text = self.density().program.explain()
        if not self.density().integer.any():
            with suppress(CompileError, StartError):  # `nuts` reports these
                text += f"\nHierarchy map:\n  {self.within_walls.hierarchy.reason}"
        return text

    @property
    def hierarchy(self) -> Choice:
        """The map, if any, through which the unconstrained density is best sampled."""
        from cobnut.target.hierarchy.choice import choose

        density = self.density()
        return choose(density, lambda: self.starts.checked(density, self.n_starts)[0])

    def constrain(self, x: ArrayLike) -> dict[str, np.ndarray]:
        """The parameters at these coordinates, by name."""
        values = self.variables.unpack(self.density().to_user(self._point(x)))
        return {name: value[()] for name, value in values.items()}

    def unconstrain(self, point: Point) -> np.ndarray:
        """The coordinates of a point on the user's scale, given by name or as one vector."""
        return self.density().from_user(self.flatten(point))

    def flatten(self, point: Point, argument: str = "point") -> np.ndarray:
        """A point on the user's scale as one vector."""
        if isinstance(point, Mapping):
            return self.variables.pack(
                {k: v for k, v in point.items() if k in self.variables or k not in self.outputs}
            )
        values = np.atleast_1d(real_array(point, argument))
        if values.shape not in ((self.variables.size,), (self.outputs.size,)):
            raise ValueError(
                f"{argument} must be a dict or a vector of length {self.variables.size}, not {values.shape}."
            )
        return values[: self.variables.size]

    def __repr__(self) -> str:
        return f"<Target of dimension {self.dim}: {abridged(variable.name for variable in self.variables)}>"


def of_coordinates(
    parts: Mapping[Part, OfParameters], coordinates: Coordinates, space: Space, part: Part
) -> OfCoordinates:
    function = parts.get(part, _flat if part is Part.PRIOR else parts[Part.BOTH])
    jacobian = has_jacobian(space, part)

    def log_density(x: np.ndarray) -> float:
        values, log_jacobian = coordinates.constrain(x.copy())
        value = function(coordinates.layout.arrange(values))
        return value + log_jacobian if jacobian else value

    return log_density


def _flat(theta: object) -> float:
    return 0.0
