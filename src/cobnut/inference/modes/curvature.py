"""The Hessian at a point, as directions that are each one standard deviation long."""

from typing import NamedTuple

import numpy as np

from cobnut.inference.modes.objective import Objective

# On the second look, an eigenvalue below this is taken as zero.
_FLAT = 1e-5


class Curvature(NamedTuple):
    """basisᵀ H basis = diag(signs). A sign of 0 marks a flat direction, whose length means nothing.

    `weak` marks the directions that H alone could barely tell from flat. `scale` is each coordinate's
    standard deviation with the others held still. Coordinates that are not free have zero rows.
    `undefined` marks those whose second derivatives are not finite.
    """

    basis: np.ndarray
    signs: np.ndarray
    weak: np.ndarray
    scale: np.ndarray
    hessian: np.ndarray
    undefined: np.ndarray


def _broken(hessian: np.ndarray) -> np.ndarray:
    """Coordinates without which the rest is finite."""
    on_diagonal = ~np.isfinite(np.diag(hessian))
    return np.asarray(on_diagonal | ~np.isfinite(hessian[:, ~on_diagonal]).all(axis=1))


def curvature_at(objective: Objective, x: np.ndarray, free: np.ndarray) -> Curvature:
    hessian = objective.hessian(x, free)
    # A coordinate whose second derivatives are not finite is left where it is, as a flat one would be.
    broken = _broken(hessian)
    usable = np.where(broken | broken[:, None], 0.0, hessian)
    undefined = free.copy()
    undefined[free] = broken
    diagonal = np.abs(np.diag(usable))
    scale = np.ones(len(x))
    scale[free] = np.where(diagonal > 1e-290, diagonal, 1.0) ** -0.5

    values, vectors = np.linalg.eigh(usable * scale[free] * scale[free, None])
    basis = np.zeros((len(x), len(values)))
    basis[free] = scale[free, None] * vectors / np.sqrt(np.maximum(np.abs(values), objective.noise))
    weak = np.abs(values) < objective.weak
    if not weak.any():
        return Curvature(basis, np.sign(values), weak, scale, hessian, undefined)

    # A predictor far from zero makes H singular to rounding though the posterior is sound. Measured
    # again along the directions just found, the two cases come apart. Only the weak ones are turned.
    again = objective.hessian_in(x, basis)
    if not np.isfinite(again).all():
        return Curvature(basis, np.sign(values) * ~weak, weak, scale, hessian, undefined)
    signs = np.sign(values)
    coupling = again[np.ix_(~weak, weak)] * signs[~weak, None]
    remainder = again[np.ix_(weak, weak)] - again[np.ix_(weak, ~weak)] @ coupling
    values, vectors = np.linalg.eigh(remainder)
    turned = (basis[:, weak] - basis[:, ~weak] @ coupling) @ vectors
    basis[:, weak] = turned / np.sqrt(np.maximum(np.abs(values), _FLAT))
    signs[weak] = np.sign(values) * (np.abs(values) >= _FLAT)
    return Curvature(basis, signs, weak, scale, hessian, undefined)
