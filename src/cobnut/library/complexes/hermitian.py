"""Eigenvectors of a complex Hermitian matrix, by LAPACK, which keeps the first element of each real."""

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.runtime.intrinsics import reject, with_rules
from cobnut.library.complexes.eigenvalues import TIED, EigResult
from cobnut.library.complexes.elementwise import on_complex
from cobnut.library.complexes.linalg import hermitian
from cobnut.library.linalg.factorisations import lapack
from cobnut.library.linalg.functions import for_each_matrix
from cobnut.library.linalg.spectra import final
from cobnut.library.signatures import Arrays, Matrix


def _fill(inputs: Arrays, outputs: Arrays) -> None:
    """The inputs are the matrix's two parts. The outputs are the values, and the parts of the vectors."""
    n, a = len(inputs[0]), np.stack([part.T for part in inputs], axis=-1)
    room = 2 * n * n + 64 * n + 3
    work = np.zeros(2 * room), room, np.zeros(room), room, np.zeros(room, dtype=int), room
    if not (np.all(np.isfinite(a)) and lapack("zheevd", "V", "L", n, a, n, outputs[0], *work)):
        reject("eigenvalues did not converge", raises=np.linalg.LinAlgError)
    outputs[1][:], outputs[2][:] = a.T


def _solution(outputs: Arrays) -> tuple[Matrix, Matrix, Matrix]:
    """The vectors, one over the gaps between values, and one over the elements that are kept real."""
    gaps, first = outputs[0] - outputs[0][:, None], outputs[1][0]
    over_gaps = np.where(np.abs(gaps) > TIED * np.max(np.abs(outputs[0])), 1 / gaps, 0.0)
    return final(outputs[1]) + 1j * outputs[2], over_gaps, np.where(first != 0, 1 / first, 0.0)


def _forward(inputs: Arrays, outputs: Arrays, tangents: Arrays) -> Arrays:
    vectors, over_gaps, over_first = _solution(outputs)
    rotated = np.conj(vectors).T @ (tangents[0] + 1j * tangents[1]) @ vectors
    parting = np.abs(rotated) * (over_gaps == 0) * (1 - np.eye(len(vectors)))
    if np.max(parting) > 1e-9 * np.max(np.abs(rotated)):
        reject("repeated eigenvalues part here, so their vectors have no derivative")
    moved = vectors @ (over_gaps * rotated)
    moved = moved - 1j * vectors * (over_first * moved[0].imag)
    return np.diag(rotated.real), moved.real, moved.imag


def _reverse(inputs: Arrays, outputs: Arrays, cotangents: Arrays) -> Arrays:
    vectors, over_gaps, over_first = _solution(outputs)
    adjoint, by_moved = np.conj(vectors).T, cotangents[1] + 1j * cotangents[2]
    by_moved[0] -= 1j * over_first * np.sum(np.conj(vectors) * by_moved, axis=0).imag
    by_matrix = vectors @ (np.diag(cotangents[0]) + over_gaps * (adjoint @ by_moved)) @ adjoint
    return by_matrix.real, by_matrix.imag


def _decomposed(a: Matrix) -> Matrix:
    """The values in the first row, and the vectors below."""
    found = with_rules(_fill, (a.real, a.imag), [a.shape[:1], a.shape, a.shape], _reverse, _forward, True)
    return np.vstack([found[0] + 0j, found[1] + 1j * found[2]])


@on_complex("numpy.linalg.eigh")
def _eigh(a: Matrix, UPLO: str = "L") -> EigResult:
    if UPLO.upper() != "L":
        raise CompileError("`UPLO` can only be 'L' for a complex matrix in compiled code.")
    both = for_each_matrix(_decomposed, hermitian(a, is_lower=True))
    return EigResult(both[..., 0, :].real.copy(), both[..., 1:, :].copy())
