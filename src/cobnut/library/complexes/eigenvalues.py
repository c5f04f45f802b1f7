"""Eigenvalues and vectors of any square matrix, by LAPACK, in its order and with its normalisation.

NumPy gives real arrays where all the eigenvalues happen to be real, and compiled code needs one type. So they
are complex, unless the function goes on to do something that differs between the two. Then they are real, and
a point at which they are not stops the run.
"""

from typing import NamedTuple

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.registry import overload, substitute
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.runtime.intrinsics import refuse_unless, reject, with_rules
from cobnut.library.complexes.elementwise import takes_complex
from cobnut.library.linalg.factorisations import lapack
from cobnut.library.linalg.functions import for_each_matrix
from cobnut.library.linalg.spectra import final
from cobnut.library.signatures import Arrays, Matrix, Vector

TIED = 1e-11  # a gap, relative to the largest value, that is only rounding
_NOT_REAL = (
    "These eigenvalues are complex here, but the function uses them as real numbers. Take `.real` or `abs` "
    "of them first, or use `scipy.linalg.eigvals`, which always gives complex ones."
)


class EigResult(NamedTuple):
    eigenvalues: Vector
    eigenvectors: Matrix


def _fill(inputs: Arrays, outputs: Arrays) -> None:
    """The inputs are the matrix's one or two parts. The outputs are those of the values and the vectors."""
    n, a = len(inputs[0]), np.stack([part.T for part in inputs], axis=-1)
    values, vectors, room = np.zeros((n, 2)), np.zeros(a.shape), 130 * n
    right = np.zeros(2), 1, vectors, n, np.zeros(2 * room), room
    if not np.all(np.isfinite(a)):
        solved: bool | np.bool_ = False
    elif len(inputs) == 2:
        solved = lapack("zgeev", "N", "V", n, a, n, values, *right, np.zeros(2 * n))
    else:
        solved = lapack("dgeev", "N", "V", n, a, n, outputs[0], outputs[1], *right)
    if not solved:
        reject("eigenvalues did not converge", raises=np.linalg.LinAlgError)
    if len(inputs) == 2:
        outputs[0][:], outputs[1][:] = values.T
        outputs[2][:], outputs[3][:] = vectors.T
    else:  # a conjugate pair shares two columns
        side, packed = np.sign(outputs[1]).astype(int), vectors[..., 0].T
        outputs[2][:] = packed[:, np.arange(n) - (side < 0)]
        outputs[3][:] = side * packed[:, np.arange(n) + (side > 0)]


def _whole(parts: Arrays) -> Matrix:
    return parts[0] + 1j * parts[1] if len(parts) == 2 else parts[0]


def _solution(outputs: Arrays) -> tuple[Matrix, Matrix, Matrix]:
    """The vectors, one over the gaps between values, and one over the element of each that is kept real."""
    values, vectors = _whole(outputs[:2]), final(outputs[2]) + 1j * outputs[3]
    gaps = values - values[:, None]
    kept = np.arange(len(values))[:, None] == np.argmax(np.abs(outputs[2]) * (outputs[3] == 0), axis=0)
    over_gaps = np.where(np.abs(gaps) > TIED * np.max(np.abs(values)), 1 / gaps, 0.0)
    return vectors, over_gaps, np.where(kept, 1 / outputs[2], 0.0)


def _forward(inputs: Arrays, outputs: Arrays, tangents: Arrays) -> Arrays:
    vectors, over_gaps, kept = _solution(outputs)
    inverse = np.linalg.inv(vectors)
    rotated = inverse @ _whole(tangents) @ vectors
    parting = np.abs(rotated) * (over_gaps == 0) * (1 - np.eye(len(vectors)))
    if np.max(np.abs(inverse)) > 1e6 or np.max(parting) > 1e-9 * np.max(np.abs(rotated)):
        reject("repeated eigenvalues part here, so their vectors have no derivative")
    moved = vectors @ (over_gaps * rotated)
    stretch, turn = np.sum(np.real(np.conj(vectors) * moved), axis=0), np.sum(kept * moved.imag, axis=0)
    moved = moved - vectors * (stretch + 1j * turn)
    return np.diag(rotated.real), np.diag(rotated.imag), moved.real, moved.imag


def _reverse(inputs: Arrays, outputs: Arrays, cotangents: Arrays) -> Arrays:
    vectors, over_gaps, kept = _solution(outputs)
    adjoint, by_vectors = np.conj(vectors).T, _whole(cotangents[2:])
    along = np.sum(np.conj(vectors) * by_vectors, axis=0)
    by_moved = by_vectors - vectors * along.real - 1j * kept * along.imag
    by_rotated = np.diag(_whole(cotangents[:2])) + np.conj(over_gaps) * (adjoint @ by_moved)
    by_matrix = np.linalg.solve(adjoint, by_rotated @ adjoint)
    return (by_matrix.real, by_matrix.imag)[: len(inputs)]


def _decomposed(a: Matrix) -> Matrix:
    """The values in the first row, and the vectors below."""
    parts = (a.real, a.imag) if np.iscomplexobj(a) else (a * 1.0,)
    found = with_rules(_fill, parts, [a.shape[:1]] * 2 + [a.shape] * 2, _reverse, _forward, True)
    return np.vstack([_whole(found[:2]), _whole(found[2:])])


def _solved(a: Matrix) -> EigResult:
    a = np.asarray(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2] or not a.size:
        raise np.linalg.LinAlgError(f"expected a square matrix, not an array of shape {a.shape}")
    both = for_each_matrix(_decomposed, a)
    return EigResult(both[..., 0, :].copy(), both[..., 1:, :].copy())


def _are_taken_as_real() -> bool:
    return False


@overload(f"{__name__}._are_taken_as_real", effects=True)
def _as_tracing_has_learned() -> bool:
    tracer().has_spectrum = not tracer().lessons.has_real_spectra
    return tracer().lessons.has_real_spectra


@substitute("numpy.linalg.eig")
def _eig(a: Matrix) -> EigResult:
    values, vectors = _solved(a)
    if np.iscomplexobj(a) or not _are_taken_as_real():
        return EigResult(values, vectors)
    # Rounding may split a repeated eigenvalue into a pair, whose two parts then span its vectors.
    refuse_unless(np.all(np.abs(values.imag) <= TIED * np.max(np.abs(values))), _NOT_REAL)
    spanning = np.where(values.imag[..., None, :] < 0, vectors.imag, vectors.real)
    return EigResult(values.real, spanning / np.linalg.norm(spanning, axis=-2, keepdims=True))


@substitute("scipy.linalg.eig")
def _scipy_eig(a: Matrix, *, overwrite_a: bool = False, check_finite: bool = True) -> Arrays:
    values, vectors = _eig(a)
    return values + 0j, vectors


substitute("numpy.linalg.eigvals")(lambda a: _eig(a).eigenvalues)
substitute("scipy.linalg.eigvals")(lambda a, *, overwrite_a=False, check_finite=True: _solved(a).eigenvalues)


@substitute("numpy.roots")
def _roots(p: Vector) -> Vector:
    p = np.asarray(p)
    if p.ndim != 1 or len(p) < 2:
        raise CompileError("`np.roots` needs a vector of at least two coefficients in compiled code.")
    refuse_unless(p[0] != 0, "The leading coefficient is zero, so the number of roots would change.")
    companion = np.vstack([-p[1:] / p[0], np.eye(len(p) - 2, len(p) - 1)])
    return _eig(companion).eigenvalues


takes_complex("numpy.roots", *(f"{m}.linalg.{f}" for m in ("numpy", "scipy") for f in ("eig", "eigvals")))
