"""Linear interpolation between scattered points that are data, in the compiled subset."""

from typing import Any

import numpy as np
from scipy import interpolate

from cobnut.compiler.errors import LEAVE_TO_PYTHON, CompileError
from cobnut.compiler.frontend.calling.calls import StandIn
from cobnut.compiler.frontend.registry import substitute, substitute_method
from cobnut.compiler.runtime.intrinsics import is_known, stop_gradient
from cobnut.library.signatures import Matrix, Numeric, Vector

_INSIDE = -100 * 2.0**-52  # SciPy's least barycentric coordinate


def _coordinates(transform: Matrix, point: Vector) -> Vector:
    leading = transform[:-1] @ (point - transform[-1])
    return np.append(leading, 1 - np.sum(leading))


def _simplex_of(mesh: Any, point: Vector) -> int:
    """Walk towards the point; -1 if it is outside. A flat simplex ends the walk, and then all are tried."""
    simplex = len(mesh.transform) // 2
    for _ in range(len(mesh.transform)):
        shares = _coordinates(mesh.transform[simplex], point)
        if np.min(shares) >= _INSIDE:
            return simplex
        if np.isnan(shares[-1]):
            break
        simplex = mesh.neighbors[simplex, np.argmin(shares)]
        if simplex < 0:
            return -1
    for simplex in range(len(mesh.transform)):
        if np.min(_coordinates(mesh.transform[simplex], point)) >= _INSIDE:
            return simplex
    return -1


def _evaluated(known: Any, values: np.ndarray, fill_value: float, args: tuple[Any, ...]) -> np.ndarray:
    """`known` is SciPy's interpolator on the same points."""
    mesh, args = known.tri, args[0] if len(args) == 1 and isinstance(args[0], tuple) else args
    points = np.stack(np.broadcast_arrays(*args), axis=-1) if len(args) > 1 else np.atleast_2d(args[0])
    if points.shape[-1] != mesh.ndim:
        raise ValueError("number of dimensions in xi does not match x")
    rows = points.reshape(-1, mesh.ndim)
    rows = rows if known.scale is None else (rows - known.offset) / known.scale
    results = np.zeros((len(rows), values.shape[1]))
    for k, point in enumerate(rows):
        simplex = _simplex_of(mesh, stop_gradient(point))
        if simplex < 0:
            results[k] = fill_value
        else:
            results[k] = _coordinates(mesh.transform[simplex], point) @ values[mesh.simplices[simplex]]
    return results.reshape(points.shape[:-1] + known.values_shape)


@substitute_method("scipy.interpolate.LinearNDInterpolator", "__call__")
def _call(self: Any, *args: Numeric) -> np.ndarray:
    return _evaluated(self, self.values, self.fill_value, args)


class _Linear(StandIn):
    def __init__(
        self, points: Any, values: np.ndarray, fill_value: float = np.nan, rescale: bool = False
    ) -> None:
        if not is_known(points):
            raise CompileError("Scattered points must be data in compiled code.", LEAVE_TO_PYTHON)
        self._known = interpolate.LinearNDInterpolator(points, np.zeros(np.shape(values)), rescale=rescale)
        self._values, self._fill = np.array(values, dtype=float).reshape(len(values), -1), fill_value

    def __call__(self, *args: Any) -> np.ndarray:
        return _evaluated(self._known, self._values, self._fill, args)


substitute("scipy.interpolate.LinearNDInterpolator")(_Linear)


@substitute("scipy.interpolate.griddata")
def _griddata(
    points: Any,
    values: np.ndarray,
    xi: Any,
    method: str = "linear",
    fill_value: float = np.nan,
    rescale: bool = False,
) -> np.ndarray:
    order = len(points) if isinstance(points, tuple) else np.size(points) // len(points)
    if method != "linear" or order < 2:
        raise CompileError(
            "`griddata` must be linear, on two or more axes, in compiled code.", LEAVE_TO_PYTHON
        )
    return _Linear(points, values, fill_value, rescale)(xi)
