"""Derivatives at the points where the chain rule fails, though the function as a whole may be smooth.

`norm(x) ** 2` at zero is one, and a repeated eigenvalue is another. Forward mode rejects such a point, and
differences take over.
"""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from cobnut.compiler.autodiff.activity import NotDifferentiable
from cobnut.compiler.ir.nodes import Block
from cobnut.compiler.ir.operations import Custom
from cobnut.support.differences import Function, Jacobian, derivative, is_too_steep

_NOISY = 1e-4  # a cautious accuracy for a solver's gradient; the error is nearer its square


def can_mend(function: Block, lower_forward: Callable[[], Block]) -> bool:
    """Whether a rule has blind spots, and forward mode is there to find them."""
    with suppress(NotDifferentiable):
        return any(op.rule.has_blind_spots for op in function.find(Custom)) and bool(lower_forward())
    return False


def mended_gradient(
    value: Function, jvp: Callable[..., tuple[object, ArrayLike]], x: np.ndarray, gradient: np.ndarray
) -> np.ndarray:
    """The gradient from reverse mode, unless forward mode shows that it may have missed something."""
    direction = np.random.default_rng(0).uniform(0.5, 1.5, len(x))
    if not np.isfinite(gradient).all() or np.isfinite(jvp(x, direction)[1]):
        return gradient
    return Jacobian()(value, x)


class Hessians:
    """Products with the Hessian: by `exact(x, direction)` where that gives numbers."""

    def __init__(self) -> None:
        self.has_rules = True
        self.is_exact = True  # so far

    def times(
        self, exact: Callable[..., np.ndarray], gradient: Function, x: np.ndarray, direction: np.ndarray
    ) -> np.ndarray:
        if self.has_rules:
            try:
                if np.isfinite(product := exact(x, direction)).all():
                    return np.asarray(product)
            except NotDifferentiable:
                self.has_rules = False
        if not np.isfinite(here := gradient(x)).any():
            return np.full(len(x), math.nan)
        self.is_exact = False
        if self.has_rules:
            found = derivative(gradient, x, direction, here)
            is_broken = ~np.isfinite(here) | is_too_steep(gradient, x, direction, here, found.step)
            return np.where(is_broken, math.nan, found.value)
        return np.where(np.isfinite(here), derivative(gradient, x, direction, here, _NOISY).value, math.nan)
