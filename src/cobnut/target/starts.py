"""Where a method starts, and what is to blame if it cannot."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from cobnut.support.text import abridged
from cobnut.target.layout import describe_point

if TYPE_CHECKING:
    from cobnut.target.density import Density

# Finding the parameter to blame for a bad start costs a few evaluations for each one tried.
_MOST_SUSPECTS = 200


class StartError(ValueError):
    """The density or its gradient is not finite where a method was asked to start."""


def line_at_fault(density: "Density", x: np.ndarray) -> str:
    if (program := density.compiled) is None:
        return ""
    if reason := program.why_rejected(x):
        return f"The point is rejected, because {reason}"
    location = program.first_non_finite(x)
    return location.render() if location else ""


class Starts:
    """Points on the user's scale: one, or one for each chain."""

    advice = "Start elsewhere, or declare the parameter's range with lower=, upper= or cn.positive."

    def __init__(
        self, points: np.ndarray, locate: Callable[["Density", np.ndarray], str] = line_at_fault
    ) -> None:
        self.points, self.locate = points, locate

    def given(self, density: "Density") -> np.ndarray:
        """In the density's coordinates, unchecked against its value."""
        xs = density.from_user(self.points)
        for point, x in zip(self.points, xs, strict=True):
            if not np.isfinite(x).all():
                where = _describe(density, point, ~np.isfinite(x))
                raise StartError(
                    f"The start has {where}, on the edge of its range. Start strictly inside the bounds."
                )
        return xs

    def checked(
        self,
        density: "Density",
        n_chains: int | None = None,
        rng: "np.random.Generator | None" = None,
        gradient: bool = True,
    ) -> np.ndarray:
        """One start for each chain; or with None, the single start of an optimiser."""
        xs = self.given(density)
        if len(xs) not in (1, n_chains or 1):
            wanted = "this method takes one start" if n_chains is None else f"n_chains is {n_chains}"
            raise ValueError(f"theta0 has {len(xs)} rows, one for each chain, but {wanted}.")
        for x in xs:
            if not density.is_usable(x, gradient):
                raise self.failure_at(density, x)
        return np.array(np.broadcast_to(xs, (n_chains or 1, density.dim)), order="C")

    def failure_at(self, density: "Density", x: np.ndarray) -> StartError:
        value = density.program.value(x)
        if np.isfinite(value):
            problem = "The gradient of the log density is not finite"
            suspects = ~np.isfinite(density.program.value_and_grad(x)[1])
        else:
            problem = f"The log density is {value}"
            suspects = np.array([k < _MOST_SUSPECTS and _mends(density, x, k) for k in range(density.dim)])
        where = _describe(density, density.to_user(x), suspects)
        parts = [f"{problem} at the start, where {where}.", self.locate(density, x), self.advice]
        if fixed := density.coordinates.layout.fixed:
            parts.append(f"Or fixed= is to blame: {abridged(f'{k} = {v:g}' for k, v in fixed.items())}.")
        return StartError("\n".join(filter(None, parts)))


def _describe(density: "Density", point: np.ndarray, suspects: np.ndarray) -> str:
    names = density.coordinates.layout.variables.names
    return describe_point(names, point, np.isin(names, np.array(density.names)[suspects]))


def _mends(density: "Density", x: np.ndarray, k: int) -> bool:
    """Whether moving this one coordinate is enough to make the density finite."""
    for candidate in (x[k] + 1, x[k] - 1, -x[k], 1.0 if density.integer[k] else 0.5):
        moved = x.copy()
        moved[k] = candidate
        with suppress(Exception):  # the user's own checks may object to a point they never chose
            if density.lower[k] <= candidate <= density.upper[k] and density.is_usable(moved, gradient=False):
                return True
    return False
