"""`Target.from_callable`: a density whose value and gradient come from another library."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from cobnut.target.density import Density
from cobnut.target.foreign import ForeignProgram, one_number
from cobnut.target.layout import Coordinates, Start, layout_of
from cobnut.target.options import FunctionOptions, extra_arguments
from cobnut.target.spaces import Part, Space, has_jacobian
from cobnut.target.target import Target

if TYPE_CHECKING:
    from cobnut.compiler.program import Program


Pair = Callable[[object], Sequence[object]]  # the value and the gradient, at the parameters


class ForeignTarget(Target):
    def __init__(
        self, value_and_grad: Callable[..., object], theta0: Start, options: FunctionOptions
    ) -> None:
        if not callable(value_and_grad):
            raise TypeError(f"value_and_grad must be a function, not {type(value_and_grad).__name__}.")
        positional, keywords = extra_arguments(value_and_grad, options)

        def pair(theta: object) -> Sequence[object]:
            result = value_and_grad(theta, *positional, **keywords)
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise TypeError(f"value_and_grad must return (value, gradient), not {type(result).__name__}.")
            return result

        super().__init__(layout_of(theta0, options), {Part.BOTH: lambda theta: one_number(pair(theta)[0])})
        self._pair = pair

    def _new_density(self, space: Space, part: Part) -> Density:
        density = super()._new_density(space, part)
        if part is not Part.PRIOR:  # which is flat, and has nothing foreign in it
            pair = _InCoordinates(self._pair, density.coordinates, has_jacobian(space, part))
            density.foreign = ForeignProgram(density.dim, density.function, pair)
        return density


class _InCoordinates:
    """A value and gradient on the user's scale, carried over to a density's coordinates."""

    def __init__(self, value_and_grad: Pair, coordinates: Coordinates, jacobian: bool) -> None:
        self._value_and_grad = value_and_grad
        self._coordinates = coordinates
        self._jacobian = jacobian

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        coordinates = self._coordinates
        with np.errstate(all="ignore"):
            values, log_jacobian = coordinates.constrain(x.copy())
        value, gradient = self._value_and_grad(coordinates.layout.arrange(values))
        slopes = self._flatten(gradient)
        if not coordinates.is_identity:
            slopes = self._linearised.value_and_grad(np.concatenate([x, slopes]))[1][: coordinates.dim]
        return one_number(value) + self._jacobian * log_jacobian, slopes

    def _flatten(self, gradient: object) -> np.ndarray:
        parts = []
        for block in self._coordinates.layout.blocks:
            name, part = block.variable.name, gradient
            for key in block.path:
                if not isinstance(part, Mapping) or key not in part:
                    raise ValueError(f"The gradient must be a dict like theta0, with an entry for {name!r}.")
                part = part[key]
            part = np.asarray(part, dtype=np.float64)
            if part.shape != block.variable.shape:
                raise ValueError(
                    f"The gradient of {name} must have shape {block.variable.shape}, not {part.shape}."
                )
            parts.append(part.ravel())
        return np.concatenate(parts)

    @cached_property
    def _linearised(self) -> "Program":
        """slopes · constrain(x) and the Jacobian, whose gradient in x is the chain rule."""
        from cobnut.compiler.program import Program

        coordinates, jacobian = self._coordinates, self._jacobian

        def linearised(both: np.ndarray) -> float:
            values, log_jacobian = coordinates.constrain(both[: coordinates.dim])
            total, slopes = log_jacobian if jacobian else 0.0, both[coordinates.dim :]
            for value, where in zip(values, coordinates.layout.slices, strict=True):
                total += np.sum(np.ravel(value) * slopes[where])
            return total

        return Program(linearised, coordinates.dim + coordinates.layout.variables.size)
