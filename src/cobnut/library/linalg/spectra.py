"""Eigenvalues, singular values and determinants of one matrix, in the compiled subset."""

from collections.abc import Callable

import numpy as np

from cobnut.compiler.runtime.intrinsics import reject, with_rules
from cobnut.library.linalg.factorisations import half_lower, lapack, sign_and_log_determinant, solve
from cobnut.library.signatures import Arrays, Matrix, Numeric

EPSILON = 2.0**-52
Rule = Callable[[Arrays, Arrays, Arrays], Arrays]


# Symmetric eigenproblems


class Eigenproblem:
    """By the routine and the triangle that NumPy or SciPy would use, since those decide the vectors' signs.

    Within a cluster of equal eigenvalues, the vectors are any basis, and a smooth function does not depend on
    which. If the cluster stays together, its vectors may be taken not to turn within it. If a change of the
    parameters splits it, the derivative takes second derivatives of the user's function. Only forward mode
    can see that case.
    """

    def __init__(self, routine: str, is_lower: bool) -> None:
        self.routine, self.is_lower = routine, is_lower

    def values(self, a: Matrix) -> np.ndarray:
        return self._solve(a, _values_reverse, _values_forward, False)[0]

    def values_and_vectors(self, a: Matrix) -> Arrays:
        return self._solve(a, _eigen_reverse, _eigen_forward, True)

    def _solve(self, a: Matrix, reverse: Rule, forward: Rule, has_blind_spots: bool) -> Arrays:
        lower = a if self.is_lower else a.T
        return with_rules(self._fill, (lower,), [a.shape[:1], a.shape], reverse, forward, has_blind_spots)

    def _fill(self, inputs: Arrays, outputs: Arrays) -> None:
        a, n = (inputs[0].T if self.is_lower else inputs[0]).copy(), len(inputs[0])
        room, integers = 1 + 38 * n + 2 * n * n, 3 + 10 * n
        matrix = "L" if self.is_lower else "U", n, a, max(n, 1)
        workspace = np.zeros(room), room, np.zeros(integers, dtype=int), integers
        if not np.all(np.isfinite(np.tril(inputs[0]))):
            reject("eigenvalues did not converge", raises=np.linalg.LinAlgError)
        if self.routine == "dsyevd":
            vectors, solved = a, lapack("dsyevd", "V", *matrix, outputs[0], *workspace)
        else:
            vectors = np.zeros(a.shape)
            results = 0, outputs[0], vectors, max(n, 1), np.zeros(n + 1, dtype=int)
            solved = lapack("dsyevr", "V", "A", *matrix, 0.0, 1.0, 1, n, 0.0, *results, *workspace)
        if not solved:
            reject("eigenvalues did not converge", raises=np.linalg.LinAlgError)
        outputs[1][:] = vectors.T


def over_gaps(a: Matrix, values: np.ndarray) -> Matrix:
    """Zero where the gap is only rounding."""
    gaps, sizes = values - values[:, None], np.abs(values)
    is_tied = np.abs(gaps) <= 2 * EPSILON * (sizes + sizes[:, None]) + 1e-20 * np.max(sizes, initial=0.0)
    return np.where(is_tied, 0.0, a / gaps)


def _rotated(vectors: Matrix, tangent: Matrix) -> Matrix:
    """The change of the whole symmetric matrix, in the basis of its vectors."""
    half = vectors.T @ half_lower(tangent) @ vectors
    return half + half.T


def _unrotated(vectors: Matrix, cotangent: Matrix) -> Matrix:
    whole = vectors @ cotangent @ vectors.T
    return half_lower(whole + whole.T)


def final(vectors: Matrix) -> Matrix:
    """With no derivative, so that second derivatives, which divide by the gaps twice, are differences."""
    return with_rules(_copy, (vectors,), [vectors.shape], None)[0]


def _copy(inputs: Arrays, outputs: Arrays) -> None:
    outputs[0][:] = inputs[0]


def _values_forward(inputs: Arrays, outputs: Arrays, tangents: Arrays) -> Arrays:
    return np.diag(_rotated(final(outputs[1]), tangents[0])), np.zeros(outputs[1].shape)


def _values_reverse(inputs: Arrays, outputs: Arrays, cotangents: Arrays) -> Arrays:
    whole = (outputs[1] * cotangents[0]) @ outputs[1].T
    return (2 * half_lower(whole),)


def require_unparted(rotated: Matrix, values: np.ndarray) -> None:
    coupling = np.abs(np.tril(rotated, -1)) / (np.max(np.abs(rotated), initial=0.0) + 1e-300)
    gaps, size = np.abs(values - values[:, None]), np.max(np.abs(values), initial=0.0)
    if np.any((coupling > 1e-9) & (gaps <= 1e-7 * size * coupling)):
        reject("repeated eigenvalues part here, so their vectors have no derivative")


def _eigen_forward(inputs: Arrays, outputs: Arrays, tangents: Arrays) -> Arrays:
    values, vectors = outputs[0], final(outputs[1])
    rotated = _rotated(vectors, tangents[0])
    require_unparted(rotated, values)
    return np.diag(rotated), vectors @ over_gaps(rotated, values)


def _eigen_reverse(inputs: Arrays, outputs: Arrays, cotangents: Arrays) -> Arrays:
    values, vectors = outputs
    turning = vectors.T @ cotangents[1]
    # Subtracting first keeps the large parts that cancel from being divided by small gaps.
    return (_unrotated(vectors, np.diag(cotangents[0]) + over_gaps((turning - turning.T) / 2, values)),)


# Singular values


def _decompose(inputs: Arrays, outputs: Arrays) -> None:
    """The outputs are U, the singular values and Vᵀ, in their thin forms."""
    a, (left, values, right) = inputs[0].copy(), outputs
    (m, n), k = a.shape, len(values)
    room = 3 * k + 64 * (m + n)
    if not np.all(np.isfinite(a)) or not (
        k == 0 or lapack("dgesvd", "S", "S", n, m, a, n, values, right, n, left, k, np.zeros(room), room)
    ):
        reject("singular values did not converge", raises=np.linalg.LinAlgError)


def _decomposition(a: Matrix) -> Arrays:
    """It has no derivative, so second derivatives of what uses it are differences."""
    k = min(a.shape)
    return with_rules(_decompose, (a,), [(a.shape[0], k), (k,), (k, a.shape[1])], None)


def singular_values(a: Matrix) -> np.ndarray:
    return with_rules(_singular_values, (a,), [(min(a.shape),)], _singular_reverse, _singular_forward)[0]


def _singular_values(inputs: Arrays, outputs: Arrays) -> None:
    outputs[0][:] = _decomposition(inputs[0])[1]


def _singular_forward(inputs: Arrays, outputs: Arrays, tangents: Arrays) -> Arrays:
    left, _, right = _decomposition(inputs[0])
    return (np.sum((left.T @ tangents[0]) * right, axis=1),)


def _singular_reverse(inputs: Arrays, outputs: Arrays, cotangents: Arrays) -> Arrays:
    left, _, right = _decomposition(inputs[0])
    return ((left * cotangents[0]) @ right,)


def pseudo_inverse(a: Matrix, cutoff: Numeric) -> Matrix:
    """Singular values up to `cutoff` times the largest count as zero."""
    return with_rules(_pseudo_invert, (a, [cutoff]), [a.shape[::-1]], _pseudo_reverse, _pseudo_forward)[0]


def _kept_reciprocals(values: np.ndarray, cutoff: Numeric) -> np.ndarray:
    return np.where(values > cutoff * np.max(values, initial=0.0), 1 / values, 0.0)


def _pseudo_invert(inputs: Arrays, outputs: Arrays) -> None:
    left, values, right = _decomposition(inputs[0])
    outputs[0][:] = (right.T * _kept_reciprocals(values, inputs[1])) @ left.T


def _pseudo_change(a: Matrix, cutoff: Numeric, change: Matrix) -> Matrix:
    """Divided differences within the span of the singular vectors, plus what leaves that span."""
    left, values, right = _decomposition(a)
    f = _kept_reciprocals(values, cutoff)
    rotated, products, sums = right @ change.T @ left, np.outer(f, f), f + f[:, None]
    one_dropped = (f > 0) != (f[:, None] > 0)
    of_symmetric = np.where(one_dropped, sums / np.abs(values - values[:, None]), -products)
    of_skew = np.where(one_dropped, sums / (values + values[:, None]), products)
    within = (of_symmetric * (rotated + rotated.T) + of_skew * (rotated - rotated.T)) / 2
    beyond_right, beyond_left = change.T @ left - right.T @ rotated, right @ change.T - rotated @ left.T
    return (right.T @ within + beyond_right * f**2) @ left.T + (right.T * f**2) @ beyond_left


def _pseudo_forward(inputs: Arrays, outputs: Arrays, tangents: Arrays) -> Arrays:
    return (_pseudo_change(inputs[0], inputs[1], tangents[0]),)


def _pseudo_reverse(inputs: Arrays, outputs: Arrays, cotangents: Arrays) -> tuple[Matrix, None]:
    return _pseudo_change(inputs[0].T, inputs[1], cotangents[0]), None


# Determinants


def determinant(a: Matrix) -> np.ndarray:
    return with_rules(_determinant, (a,), [()], _determinant_reverse, _determinant_forward)[0]


def _determinant(inputs: Arrays, outputs: Arrays) -> None:
    sign, logarithm = sign_and_log_determinant(inputs[0])
    outputs[0][...] = sign * np.exp(logarithm)


def _determinant_forward(inputs: Arrays, outputs: Arrays, tangents: Arrays) -> Arrays:
    return (np.sum(_cofactors(inputs[0], outputs[0]) * tangents[0]),)


def _determinant_reverse(inputs: Arrays, outputs: Arrays, cotangents: Arrays) -> Arrays:
    return (cotangents[0] * _cofactors(inputs[0], outputs[0]),)


def _cofactors(a: Matrix, determinant: Numeric) -> Matrix:
    return with_rules(_fill_cofactors, (a, [determinant]), [a.shape], _cofactors_reverse)[0]


def _fill_cofactors(inputs: Arrays, outputs: Arrays) -> None:
    a, identity = inputs[0], np.eye(len(inputs[0]))
    if inputs[1][0] != 0:
        # The same elimination gave the determinant, so a pivot that is only rounding cancels.
        outputs[0][:] = inputs[1][0] * solve(a, identity).T
    else:
        left, values, right = _decomposition(a)
        others = np.prod(np.where(identity > 0, 1.0, values), axis=1)
        outputs[0][:] = sign_and_log_determinant(left @ right)[0] * (left * others) @ right


def _cofactors_reverse(inputs: Arrays, outputs: Arrays, cotangents: Arrays) -> tuple[Matrix, None]:
    inverse = solve(inputs[0], np.eye(len(inputs[0]))).T
    if not np.max(np.abs(inverse * inputs[0]), initial=0.0) < 1e5:
        reject("a matrix is nearly singular")  # the two terms would cancel
    return np.sum(cotangents[0] * outputs[0]) * inverse - outputs[0] @ cotangents[0].T @ inverse, None
