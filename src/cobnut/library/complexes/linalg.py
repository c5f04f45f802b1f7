"""Linear algebra on complex matrices, through real ones of twice the order.

Each entry a + bi becomes the block [[a, -b], [b, a]]. That keeps sums, products and triangles, and turns
the conjugate transpose into the transpose, so it keeps inverses, exponentials and Cholesky factors too.
"""

from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.runtime.intrinsics import stop_gradient
from cobnut.library.complexes.elementwise import on_complex
from cobnut.library.linalg import functions
from cobnut.library.signatures import Axis, Matrix, Numeric


def _stacked(a: Matrix) -> Matrix:
    """Each row becomes two: its real part and its imaginary part."""
    return np.stack([np.real(a), np.imag(a)], axis=-2).reshape((*a.shape[:-2], 2 * a.shape[-2], a.shape[-1]))


def _unstacked(a: Matrix) -> Matrix:
    return a[..., ::2, :] + 1j * a[..., 1::2, :]


def _embedded(a: Matrix) -> Matrix:
    a = np.asarray(a)
    if a.ndim < 2:
        raise np.linalg.LinAlgError(f"expected a matrix, not an array of shape {a.shape}")
    shape = (*a.shape[:-2], 2 * a.shape[-2], 2 * a.shape[-1])
    return np.stack([_stacked(a), _stacked(1j * a)], axis=-1).reshape(shape)


def _extracted(a: Matrix) -> Matrix:
    return _unstacked(a[..., ::2])


def hermitian(a: Matrix, is_lower: bool) -> Matrix:
    """From one triangle, as LAPACK reads it."""
    a = np.asarray(a)
    beside = np.tril(a, -1) if is_lower else np.triu(a, 1)
    return beside + np.conj(beside).mT + np.real(a) * np.eye(a.shape[-1])


@on_complex("numpy.linalg.solve", "scipy.linalg.solve")
def _solve(a: Matrix, b: Matrix) -> Matrix:
    b = np.asarray(b)
    solution = _unstacked(np.linalg.solve(_embedded(a), _stacked(b[:, None] if b.ndim == 1 else b)))
    return solution[..., 0] if b.ndim == 1 else solution


on_complex("numpy.linalg.inv", "scipy.linalg.inv")(lambda a: _solve(a, np.eye(np.shape(a)[-1])))
on_complex("scipy.linalg.expm")(lambda A: _extracted(functions.expm(_embedded(A))))
on_complex("numpy.linalg.cholesky")(lambda a: _extracted(np.linalg.cholesky(_embedded(hermitian(a, True)))))
on_complex("numpy.linalg.pinv")(lambda a, rcond=None: _extracted(np.linalg.pinv(_embedded(a), rcond)))
on_complex("numpy.linalg.svdvals", "scipy.linalg.svdvals")(
    lambda a: np.linalg.svdvals(_embedded(a))[..., ::2]
)


@on_complex("numpy.linalg.eigvalsh")
def _eigvalsh(a: Matrix, UPLO: str = "L") -> Matrix:
    return np.linalg.eigvalsh(_embedded(hermitian(a, UPLO.upper() == "L")))[::2]


def _pivots(a: Matrix) -> Matrix:
    """Of Gaussian elimination. Their product is the determinant."""
    a, n = np.array(a), len(a)
    for j in range(n - 1):
        pivot = j + np.argmax(stop_gradient(np.abs(a[j:, j])))
        if pivot != j:
            a[j], a[pivot] = a[pivot].copy(), -a[j]
        if a[j, j] != 0:
            for i in range(j + 1, n):
                a[i] -= a[i, j] / a[j, j] * a[j]
    return np.diag(a)


def _square(a: Matrix) -> Matrix:
    a = np.asarray(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"expected a square matrix, not an array of shape {a.shape}")
    return a


@on_complex("numpy.linalg.det", "scipy.linalg.det")
def _det(a: Matrix) -> Numeric:
    a = _square(a)
    if a.shape[-1] in (2, 3):
        return functions.small_determinant(a)
    return np.prod(functions.for_each_matrix(_pivots, a), axis=-1)


@on_complex("numpy.linalg.slogdet")
def _slogdet(a: Matrix) -> functions.SlogdetResult:
    pivots = functions.for_each_matrix(_pivots, _square(a))
    return functions.SlogdetResult(np.prod(np.sign(pivots), axis=-1), np.sum(np.log(np.abs(pivots)), axis=-1))


@on_complex("numpy.linalg.norm", "scipy.linalg.norm")
def _norm(x: Matrix, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Numeric:
    if ord in (2, "nuc") and (isinstance(axis, tuple) or (axis is None and np.ndim(x) == 2)):
        if axis is not None or keepdims:
            raise CompileError(f"This matrix norm (ord={ord!r}) cannot be compiled with these options.")
        return np.linalg.norm(_embedded(x), ord) / (1 if ord == 2 else 2)
    return np.linalg.norm(np.abs(x), ord, axis, keepdims)
