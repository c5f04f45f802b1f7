"""The one object that every sampler and optimiser takes."""

from collections.abc import Callable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from cobnut.compiler.errors import CompileError
from cobnut.support.text import abridged
from cobnut.target.constraints import real_array
from cobnut.target.density import Density, StartError
from cobnut.target.layout import Coordinates, Layout
from cobnut.target.transforms import REAL
from cobnut.target.variables import Variables

if TYPE_CHECKING:
    from cobnut.target.derived import Derived
    from cobnut.target.model_protocol import GenerativeModel


class Target:
    """A log density over named, constrained parameters.

    `value`, `value_and_grad` and `hessian` take unconstrained coordinates and include the Jacobian.
    Without constraints those are simply the parameters; otherwise `constrain` and `unconstrain` convert.
    """

    model: "GenerativeModel | None" = None
    notes: tuple[str, ...] = ()
    functions: tuple[Callable[..., Any], ...] = ()  # as the user gave them, for a report to show
    inferred_bounds: Mapping[str, tuple[float, float]] = MappingProxyType({})  # see `within_walls`
    derive: "Derived | None" = None
    as_given: Mapping[Any, Any] = MappingProxyType({})  # each function, on the caller's own data

    def __init__(
        self,
        layout: Layout,
        log_density: Callable[[Any], Any],
        log_likelihood: Callable[[Any], Any] | None = None,
    ) -> None:
        self.layout = layout
        self.log_density = log_density
        self.log_likelihood = log_likelihood
        self.variables = layout.variables
        self.outputs: Variables = layout.variables
        self.n_starts = len(layout.starts) if len(layout.starts) > 1 else None

    @staticmethod
    def from_callable(value_and_grad: Callable[..., Any], theta0: Any, **options: Any) -> "Target":
        """A target whose density and gradient come from another library."""
        from cobnut.target.foreign_target import from_callable

        return from_callable(value_and_grad, theta0, **options)

    def density(self, function: Callable[[Any], Any], *, free: bool, jacobian: bool) -> Density:
        coordinates = Coordinates(self.layout, free)

        def in_coordinates(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
            def of_coordinates(x: Any) -> Any:
                values, log_jacobian = coordinates.constrain(x.copy())
                value = function(coordinates.layout.arrange(values))
                return value + log_jacobian if jacobian else value

            return of_coordinates

        density = Density(coordinates, in_coordinates(function), is_users=True)
        density.as_given = in_coordinates(self.as_given[function]) if function in self.as_given else None
        return density

    def _all_blocks(self, test: Callable[[Any], bool]) -> bool:
        return all(test(block.transform) for block in self.layout.blocks)

    @cached_property
    def unconstrained(self) -> Density:
        """On all of R^n, with the Jacobian."""
        if self._all_blocks(lambda transform: transform.integer or transform.interval == REAL):
            return self.natural
        return self.density(self.log_density, free=True, jacobian=True)

    @cached_property
    def natural(self) -> Density:
        """On the user's scale, with no Jacobian: the function whose mode is the MAP estimate."""
        return self.density(self.log_density, free=False, jacobian=False)

    @cached_property
    def natural_measure(self) -> Density:
        """The density of the coordinates of `natural`: with the Jacobian of any simplex or the like."""
        if self._all_blocks(lambda transform: transform.elementwise):
            return self.natural
        return self.density(self.log_density, free=False, jacobian=True)

    @cached_property
    def likelihood(self) -> Density:
        """`natural` without the priors, where these are known apart."""
        if self.log_likelihood is None:
            return self.natural
        return self.density(self.log_likelihood, free=False, jacobian=False)

    @cached_property
    def within_walls(self) -> "Target":
        """The same posterior, with the bounds that the function is proved to keep declared as constraints."""
        if type(self) is not Target:  # a model declares its ranges, and a foreign density cannot be read
            return self
        try:
            if not self.unconstrained.traced.has_walls:
                return self
            lower, upper = self.natural.traced.bounds()
        except (CompileError, StartError):  # whoever needs the program meets this again, or does without it
            return self
        # A start that is not allowed is reported as the user gave it.
        starts = self.natural.given_starts()
        doubtful = starts[((starts <= lower) | (starts >= upper)).any(axis=1)]
        if not all(np.isfinite(self.natural.traced.value(start)) for start in doubtful):
            return self
        if ((starts < lower) | (starts > upper)).any():
            return self
        from cobnut.target.walls import describe, narrowed

        layout, bounds = narrowed(self.natural.coordinates, lower, upper)
        if not bounds:
            return self
        target = Target(layout, self.log_density, self.log_likelihood)
        target.functions, target.derive, target.inferred_bounds = self.functions, self.derive, bounds
        target.notes, target.as_given = (*self.notes, describe(bounds)), self.as_given
        vars(target)["within_walls"] = target
        vars(target.natural)["traced"] = self.natural.traced  # the same function of the same coordinates
        return target

    def derived(self, draws: np.ndarray) -> "np.ndarray | dict[str, np.ndarray] | None":
        """What the function returns after its log density, at each draw of `variables`."""
        return self.derive(draws) if self.derive else None

    @property
    def names(self) -> list[str]:
        return self.variables.names

    @cached_property
    def dim(self) -> int:
        return Coordinates(self.layout, free=True).dim

    def with_saved(self, draws: np.ndarray) -> np.ndarray:
        """Draws of `variables`, extended to `outputs`."""
        return draws

    def require_continuous(self, method: str) -> None:
        whole = [block.variable.name for block in self.layout.blocks if block.transform.integer]
        if whole:
            raise ValueError(self.refusal_of_integers(method, whole))

    def refusal_of_integers(self, method: str, names: list[str]) -> str:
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
        return float(self.unconstrained.program.value(self._point(x)))

    __call__ = value

    def value_and_grad(self, x: ArrayLike) -> tuple[float, np.ndarray]:
        self.require_continuous("value_and_grad")
        return self.unconstrained.program.value_and_grad(self._point(x))

    def hessian(self, x: ArrayLike) -> np.ndarray:
        self.require_continuous("hessian")
        return self.unconstrained.program.hessian(self._point(x))

    def explain(self) -> str:
        """What the compiler made of the density."""
        return self.unconstrained.program.explain()

    def constrain(self, x: ArrayLike) -> dict[str, np.ndarray]:
        """The parameters at these coordinates, by name."""
        values = self.variables.unpack(self.unconstrained.to_user(self._point(x)))
        return {name: value[()] for name, value in values.items()}

    def unconstrain(self, point: dict[str, Any] | ArrayLike) -> np.ndarray:
        """The coordinates of a point on the user's scale, given by name or as one vector."""
        return self.unconstrained.from_user(self.flatten(point))

    def flatten(self, point: dict[str, Any] | ArrayLike) -> np.ndarray:
        """A point on the user's scale as one vector."""
        if isinstance(point, dict):
            return self.variables.pack(
                {k: v for k, v in point.items() if k in self.variables or k not in self.outputs}
            )
        values = np.atleast_1d(real_array(point, "point"))
        if values.shape not in ((self.variables.size,), (self.outputs.size,)):
            raise ValueError(
                f"point must be a dict or a vector of length {self.variables.size}, not {values.shape}."
            )
        return values[: self.variables.size]

    def __repr__(self) -> str:
        return f"<Target of dimension {self.dim}: {abridged(variable.name for variable in self.variables)}>"
