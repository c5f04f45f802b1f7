"""The whole singular value decomposition, by the routine that NumPy and SciPy call, and so with their signs.

As for `eigh`, vectors whose basis is arbitrary are taken not to turn within it.
"""

from typing import NamedTuple

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.registry import substitute
from cobnut.compiler.runtime.intrinsics import reject, with_rules
from cobnut.library.linalg.factorisations import lapack
from cobnut.library.linalg.spectra import final, over_gaps, require_unparted
from cobnut.library.signatures import Arrays, Matrix, Vector


class SVDResult(NamedTuple):
    U: Matrix
    S: Vector
    Vh: Matrix


def _fill(inputs: Arrays, outputs: Arrays) -> None:
    """The outputs are U, the values and V, and then whatever else completes U and V."""
    (m, n), k = inputs[0].shape, len(outputs[1])
    rows, columns = k + outputs[3].shape[1], k + outputs[4].shape[1]
    left, right, room = np.zeros((rows, m)), np.zeros((n, columns)), 4 * k * k + 8 * k + 64 * (m + n)
    problem = "A" if rows + columns > 2 * k else "S", m, n, inputs[0].T.copy(), m
    workspace = np.zeros(room), room, np.zeros(8 * k, dtype=int)
    if not np.all(np.isfinite(inputs[0])) or not lapack(
        "dgesdd", *problem, outputs[1], left, m, right, columns, *workspace
    ):
        reject("singular values did not converge", raises=np.linalg.LinAlgError)
    outputs[0][:], outputs[3][:] = left[:k].T, left[k:].T
    outputs[2][:], outputs[4][:] = right[:, :k], right[:, k:]


def _over(a: Matrix, divisor: Matrix) -> Matrix:
    return np.where(divisor > 0, a / divisor, 0.0)


def _leaving(basis: Matrix, change: Matrix, values: Vector) -> Matrix:
    """How the vectors move out of their span."""
    if basis.shape[0] == basis.shape[1]:
        return np.zeros(basis.shape)
    return _over(change - basis @ (basis.T @ change), values)


def _forward(inputs: Arrays, outputs: Arrays, tangents: Arrays) -> Arrays:
    u, values, v, change = final(outputs[0]), outputs[1], final(outputs[2]), tangents[0]
    rotated = u.T @ change @ v
    require_unparted((rotated + rotated.T) / 2, values)
    together = over_gaps((rotated + rotated.T) / 2, values)
    apart = _over((rotated - rotated.T) / 2, values + values[:, None])
    du = u @ (together + apart) + _leaving(u, change @ v, values)
    dv = v @ (together - apart) + _leaving(v, change.T @ u, values)
    return du, np.diag(rotated), dv, -u @ (du.T @ outputs[3]), -v @ (dv.T @ outputs[4])


def _reverse(inputs: Arrays, outputs: Arrays, cotangents: Arrays) -> Arrays:
    u, values, v = final(outputs[0]), outputs[1], final(outputs[2])
    by_u = cotangents[0] - outputs[3] @ (cotangents[3].T @ u)
    by_v = cotangents[2] - outputs[4] @ (cotangents[4].T @ v)
    both, either = u.T @ by_u + v.T @ by_v, u.T @ by_u - v.T @ by_v
    within = over_gaps((both - both.T) / 2, values) + _over((either - either.T) / 2, values + values[:, None])
    moved = u @ (np.diag(cotangents[1]) + within) + _leaving(u, by_u, values)
    return (moved @ v.T + u @ _leaving(v, by_v, values).T,)


@substitute("numpy.linalg.svd")
def _svd(a: Matrix, full_matrices: bool = True, compute_uv: bool = True) -> SVDResult | Vector:
    if not compute_uv:
        return np.linalg.svdvals(a)
    a = np.asarray(a, dtype=float)
    if a.ndim != 2 or not a.size:
        raise CompileError("`svd` takes one matrix at a time in compiled code.", "Loop over the stack.")
    (m, n), k = a.shape, min(a.shape)
    shapes = [(m, k), (k,), (n, k), (m, (m - k) * bool(full_matrices)), (n, (n - k) * bool(full_matrices))]
    u, values, v, more_u, more_v = with_rules(_fill, (a,), shapes, _reverse, _forward, True)
    return SVDResult(np.hstack([u, more_u]), values, np.hstack([v, more_v]).T)


@substitute("scipy.linalg.svd")
def _scipy_svd(
    a: Matrix,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
) -> SVDResult | Vector:
    return _svd(a, full_matrices, compute_uv)
