"""Rotations in three dimensions, kept as matrices."""

import re
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cobnut.compiler.frontend.calling.calls import StandIn
from cobnut.compiler.frontend.registry import substitute, substitute_method
from cobnut.library.signatures import Matrix, Numeric, Vector

_CLASS = "scipy.spatial.transform.Rotation"
_GENERATORS = np.cross(np.eye(3)[None], np.eye(3)[:, None])  # of turns about x, y and z


class Rotation(StandIn):
    def __init__(self, matrices: Matrix) -> None:
        self._matrices, self.single = matrices, matrices.ndim == 2

    def as_matrix(self) -> Matrix:
        return self._matrices.copy()

    def inv(self) -> "Rotation":
        return Rotation(self._matrices.mT)

    def apply(self, vectors: ArrayLike, inverse: bool = False) -> Matrix:
        matrices = self._matrices.mT if inverse else self._matrices
        return np.sum(matrices * _rows(vectors, 3)[..., None, :], axis=-1)

    def __mul__(self, other: Any) -> "Rotation":
        return Rotation(self._matrices @ other.as_matrix())

    def __rmul__(self, other: Any) -> "Rotation":
        return Rotation(other.as_matrix() @ self._matrices)


def _rows(values: ArrayLike, length: int) -> Matrix:
    rows = np.asarray(values, dtype=float)
    if rows.shape[-1:] != (length,):
        raise ValueError(f"the last axis must have length {length}, but the shape is {rows.shape}")
    return rows


def _turned(axis: Vector, sine: Numeric, versine: Numeric) -> Matrix:
    """Rodrigues' formula, for factors that allow for the length of the axis."""
    cross = np.sum(axis[..., None, None] * _GENERATORS, axis=-3)
    first, second = np.asarray(sine)[..., None, None], np.asarray(versine)[..., None, None]
    return np.eye(3) + first * cross + second * (cross @ cross)


@substitute(f"{_CLASS}.from_rotvec")
def _from_rotvec(rotvec: ArrayLike, degrees: bool = False) -> Rotation:
    axis = np.radians(_rows(rotvec, 3)) if degrees else _rows(rotvec, 3)
    square = np.sum(axis**2, axis=-1)
    is_small = square < 1e-6  # the angle has no derivative at zero, but the rotation has
    angle = np.sqrt(np.where(is_small, 1.0, square))
    sine = np.where(is_small, 1 - square / 6 + square**2 / 120, np.sin(angle) / angle)
    versine = np.where(is_small, 0.5 - square / 24, 2 * (np.sin(angle / 2) / angle) ** 2)
    return Rotation(_turned(axis, sine, versine))


@substitute(f"{_CLASS}.from_quat")
def _from_quat(quat: ArrayLike, *, scalar_first: bool = False) -> Rotation:
    parts = np.roll(_rows(quat, 4), -int(scalar_first), axis=-1)
    square = np.sum(parts**2, axis=-1)
    if np.any(square == 0):
        raise ValueError("a quaternion has zero norm")
    return Rotation(_turned(parts[..., :3], 2 * parts[..., 3] / square, 2 / square))


@substitute(f"{_CLASS}.from_euler")
def _from_euler(seq: str, angles: ArrayLike, degrees: bool = False) -> Rotation:
    if not re.fullmatch("[xyz]{1,3}|[XYZ]{1,3}", seq) or re.search(r"(.)\1", seq):
        raise ValueError(f"{seq!r} is not a sequence of axes")
    turns = _rows(np.atleast_1d(np.radians(angles) if degrees else angles), len(seq))
    axes = np.eye(3)[["xyz".index(letter) for letter in seq.lower()]]
    steps = _turned(axes, np.sin(turns), 2 * np.sin(turns / 2) ** 2)
    total = steps[..., 0, :, :]
    for k in range(1, len(seq)):
        total = total @ steps[..., k, :, :] if seq.isupper() else steps[..., k, :, :] @ total
    return Rotation(total)


substitute_method(_CLASS, "apply")(
    lambda rotation, vectors, inverse=False: Rotation(rotation.as_matrix()).apply(vectors, inverse)
)
