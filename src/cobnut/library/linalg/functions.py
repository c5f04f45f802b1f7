"""`numpy.linalg` and `scipy.linalg`, in terms of the factorisations; norms and distances.

SciPy's `overwrite_*` and `check_finite` only permit shortcuts, so they are accepted and need no action.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.registry import substitute
from cobnut.compiler.runtime.intrinsics import is_known, reject, stop_gradient
from cobnut.library.linalg import factorisations, spectra
from cobnut.library.linalg.spectra import EPSILON
from cobnut.library.signatures import Arrays, Axis, Matrix, Numeric, Vector


class SlogdetResult(NamedTuple):
    sign: Numeric
    logabsdet: Numeric


class EighResult(NamedTuple):
    eigenvalues: Matrix
    eigenvectors: Matrix


class QRResult(NamedTuple):
    Q: Matrix
    R: Matrix


def _square(a: Matrix) -> Matrix:
    a = np.asarray(a, dtype=float)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"expected a square matrix, not an array of shape {a.shape}")
    return a


def for_each_matrix(function: Callable[..., Any], *stacks: Matrix) -> Matrix:
    batch = np.broadcast_shapes(*[stack.shape[:-2] for stack in stacks])
    if not batch:
        return function(*stacks)
    flat = [np.broadcast_to(a, batch + a.shape[-2:]).reshape((-1, *a.shape[-2:])) for a in stacks]
    results = np.array([function(*[stack[k] for stack in flat]) for k in range(len(flat[0]))])
    return results.reshape(batch + results.shape[1:])


def _solving(solver: Callable[..., Matrix], a: Matrix, b: Matrix) -> Matrix:
    a, b = _square(a), np.asarray(b, dtype=float)
    columns = b[:, None] if b.ndim == 1 else b
    if columns.shape[-2] != a.shape[-1]:
        raise ValueError(
            f"a matrix of shape {a.shape} cannot be solved for a right-hand side of shape {b.shape}"
        )
    solution = for_each_matrix(solver, a, columns)
    return solution[..., 0] if b.ndim == 1 else solution


@substitute("numpy.linalg.cholesky")
def _cholesky(a: Matrix, *, upper: bool = False) -> Matrix:
    if upper:
        return _cholesky(_square(a).mT).mT
    return for_each_matrix(factorisations.cholesky, _square(a))


@substitute("scipy.linalg.cholesky")
def _scipy_cholesky(
    a: Matrix, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Matrix:
    return _cholesky(a, upper=not lower)


@substitute("scipy.linalg.cho_factor")
def _cho_factor(
    a: Matrix, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Matrix, bool]:
    return _cholesky(a, upper=not lower), lower


@substitute("scipy.linalg.solve_triangular")
def _solve_triangular(
    a: Matrix,
    b: Matrix,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Matrix:
    factor, transposed = _square(a) if lower else _square(a).mT, (trans in (0, "N")) != bool(lower)
    if unit_diagonal:
        factor = np.where(np.eye(factor.shape[-1], dtype=bool), 1.0, factor)
    return _solving(partial(factorisations.solve_lower, transposed=transposed), factor, b)


@substitute("scipy.linalg.cho_solve")
def _cho_solve(
    c_and_lower: tuple[Matrix, bool], b: Matrix, overwrite_b: bool = False, check_finite: bool = True
) -> Matrix:
    factor = _square(c_and_lower[0]) if c_and_lower[1] else _square(c_and_lower[0]).mT
    return _solve_triangular(factor, _solve_triangular(factor, b, lower=True), trans=1, lower=True)


@substitute("scipy.linalg.lu_factor")
def _lu_factor(a: Matrix, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Matrix, Vector]:
    return factorisations.lu(_square(a))


@substitute("scipy.linalg.lapack.dgetrf")
def _dgetrf(a: Matrix) -> tuple[Matrix, Vector, np.integer]:
    factors, pivots = _lu_factor(a)
    is_zero = np.diag(factors) == 0
    return factors, pivots, np.any(is_zero) * (np.argmax(is_zero) + 1)


@substitute("scipy.linalg.lu_solve")
def _lu_solve(
    lu_and_piv: Any, b: Matrix, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True
) -> Matrix:
    factors, rows = lu_and_piv[0], factorisations.row_order(lu_and_piv[1])
    if trans:
        half = _solve_triangular(factors, b, 1)
        return _solve_triangular(factors, half, 1, lower=True, unit_diagonal=True)[np.argsort(rows)]
    if len(b) != len(rows):
        raise ValueError("the shapes of the factors and of b are incompatible")
    return _solve_triangular(factors, _solve_triangular(factors, np.asarray(b)[rows], 0, True, True))


substitute("scipy.linalg.eigvalsh")(lambda a, *, lower=True: np.linalg.eigvalsh(a, "L" if lower else "U"))


@substitute("numpy.linalg.solve")
def _solve(a: Matrix, b: Matrix) -> Matrix:
    if is_known(a):  # factorise once
        return _solving(_solve_by_qr, a, b)
    return _solving(factorisations.solve, a, b)


def _solve_by_qr(a: Matrix, b: Matrix) -> Matrix:
    if not is_known(a):
        return factorisations.solve(a, b)
    q, r = np.linalg.qr(a)
    np.linalg.solve(a, np.zeros(len(a)))  # raises if it is singular
    return factorisations.solve_lower(r.T, q.T @ b, transposed=True)


@substitute("scipy.linalg.solve")
def _scipy_solve(
    a: Matrix,
    b: Matrix,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
) -> Matrix:
    if assume_a in ("pos", "positive definite"):
        return _cho_solve(_cho_factor(a, lower), b)
    if assume_a in ("sym", "symmetric", "her", "hermitian"):
        half = _square(a) if lower else _square(a).mT
        return _solve(np.tril(half) + np.tril(half, -1).mT, b)
    if assume_a not in (None, "gen", "general"):
        raise CompileError(
            f"`solve` cannot be compiled with assume_a={assume_a!r}.", "Leave that argument out."
        )
    return _solve(a, b)


@substitute("scipy.linalg.solve_banded")
def _solve_banded(
    l_and_u: tuple[int, int],
    ab: Matrix,
    b: Matrix,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Matrix:
    (below, above), ab, b = l_and_u, np.asarray(ab, dtype=float), np.asarray(b, dtype=float)
    if ab.ndim > 2 or b.ndim > 2:
        raise CompileError(
            "`solve_banded` takes one matrix at a time in compiled code.", "Loop over the stack."
        )
    if ab.shape != (below + above + 1, len(b)):
        raise ValueError(f"a band of shape {ab.shape} does not suit these diagonals and {len(b)} unknowns")
    return factorisations.Band(below, above, len(b)).solve(ab, b.reshape(len(b), -1)).reshape(b.shape)


@substitute("numpy.linalg.inv")
def _inv(a: Matrix) -> Matrix:
    return _solve(a, np.eye(_square(a).shape[-1]))


@substitute("numpy.linalg.slogdet")
def _slogdet(a: Matrix) -> SlogdetResult:
    both = np.asarray(for_each_matrix(factorisations.sign_and_log_determinant, _square(a)))
    return SlogdetResult(both[..., 0], both[..., 1])


@substitute("numpy.linalg.det")
def _det(a: Matrix) -> Numeric:
    a = _square(a)
    return small_determinant(a) if a.shape[-1] in (2, 3) else for_each_matrix(spectra.determinant, a)


def small_determinant(a: Matrix) -> Numeric:
    if a.shape[-1] == 2:
        return a[..., 0, 0] * a[..., 1, 1] - a[..., 0, 1] * a[..., 1, 0]
    return np.sum(a[..., 0, :] * np.cross(a[..., 1, :], a[..., 2, :]), axis=-1)


substitute("scipy.linalg.inv")(lambda a, overwrite_a=False, check_finite=True: _inv(a))
substitute("scipy.linalg.det")(lambda a, overwrite_a=False, check_finite=True: _det(a))


def _one_square(a: Matrix) -> Matrix:
    if _square(a).ndim > 2:
        raise CompileError("`eigh` takes one matrix at a time in compiled code.", "Loop over the stack.")
    return _square(a)


@substitute("numpy.linalg.eigh")
def _eigh(a: Matrix, UPLO: str = "L") -> EighResult:
    return EighResult(*spectra.Eigenproblem("dsyevd", UPLO.upper() == "L").values_and_vectors(_one_square(a)))


@substitute("numpy.linalg.eigvalsh")
def _eigvalsh(a: Matrix, UPLO: str = "L") -> Matrix:
    return spectra.Eigenproblem("dsyevd", UPLO.upper() == "L").values(_one_square(a))


@substitute("scipy.linalg.eigh")
def _scipy_eigh(
    a: Matrix, *, lower: bool = True, eigvals_only: bool = False, check_finite: bool = True
) -> Matrix | Arrays:
    problem = spectra.Eigenproblem("dsyevr", lower)
    return problem.values(_one_square(a)) if eigvals_only else problem.values_and_vectors(_one_square(a))


def _matrices(a: Matrix) -> Matrix:
    a = np.asarray(a, dtype=float)
    if a.ndim < 2:
        raise np.linalg.LinAlgError(f"expected a matrix, not an array of shape {a.shape}")
    return a


@substitute("numpy.linalg.qr")
def _qr(a: Matrix, mode: str = "reduced") -> Matrix | QRResult:
    if mode not in ("reduced", "r") or _matrices(a).ndim > 2:
        raise CompileError("`qr` takes one matrix, and the mode 'reduced' or 'r', in compiled code.")
    factors = QRResult(*factorisations.orthogonal_and_triangular(_matrices(a)))
    return factors.R if mode == "r" else factors


@substitute("numpy.linalg.svdvals")
def _svdvals(x: Matrix, /) -> Matrix:
    return for_each_matrix(spectra.singular_values, _matrices(x))


substitute("scipy.linalg.svdvals")(lambda a, overwrite_a=False, check_finite=True: _svdvals(a))


@substitute("numpy.linalg.pinv")
def _pinv(a: Matrix, rcond: float | None = None) -> Matrix:
    cutoff = 1e-15 if rcond is None else rcond
    return for_each_matrix(lambda matrix: spectra.pseudo_inverse(matrix, cutoff), _matrices(a))


@substitute("scipy.linalg.pinv")
def _scipy_pinv(a: Matrix, *, rtol: float | None = None, check_finite: bool = True) -> Matrix:
    return _pinv(a, max(np.shape(a)[-2:]) * EPSILON if rtol is None else rtol)


@substitute("numpy.linalg.lstsq")
def _lstsq(a: Matrix, b: Matrix, rcond: float | None = None) -> tuple[Matrix, Vector, int, Vector]:
    a, b = _matrices(a), np.asarray(b, dtype=float)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise np.linalg.LinAlgError(f"least squares cannot take arrays of shapes {a.shape} and {b.shape}")
    cutoff = max(a.shape) * EPSILON if rcond is None else EPSILON / 2 if rcond < 0 else rcond
    solution, values = np.linalg.pinv(a, cutoff) @ b, np.linalg.svdvals(a)  # of data, both are found once
    rank = np.sum(values > cutoff * np.max(values, initial=0.0))
    squares = np.atleast_1d(np.sum((b - a @ solution) ** 2, axis=0))
    return solution, squares[: len(squares) * int(len(a) > rank == a.shape[1])], rank, values


@substitute("scipy.linalg.lstsq")
def _scipy_lstsq(
    a: Matrix, b: Matrix, cond: float | None = None, *, check_finite: bool = True
) -> tuple[Matrix, Numeric, int, Vector]:
    solution, squares, rank, values = _lstsq(a, b, EPSILON if cond is None else cond)
    if np.ndim(b) == 1 and len(b) > np.shape(a)[1]:  # one number; SciPy gives none if the rank is short
        return solution, np.sum(squares) if len(squares) else np.nan, rank, values
    return solution, squares, rank, values


@substitute("scipy.linalg.solve_discrete_lyapunov")
def _solve_discrete_lyapunov(a: Matrix, q: Matrix) -> Matrix:
    a = _square(a)
    return np.linalg.solve(np.eye(a.size) - np.kron(a, a), np.ravel(q)).reshape(a.shape)


@substitute("scipy.linalg.solve_continuous_lyapunov")
def _solve_continuous_lyapunov(a: Matrix, q: Matrix) -> Matrix:
    a, identity = _square(a), np.eye(len(a))
    return np.linalg.solve(np.kron(a, identity) + np.kron(identity, a), np.ravel(q)).reshape(a.shape)


@substitute("scipy.linalg.expm")
def expm(A: Matrix) -> Matrix:
    return for_each_matrix(_exponential, _square(A))


def _exponential(a: Matrix) -> Matrix:
    """Halve until Taylor's series is exact to rounding, then square as often."""
    size = stop_gradient(np.max(np.sum(np.abs(a), axis=0)))
    if not size < 1e300:
        reject("a matrix exponential overflowed")
    halvings = int(np.ceil(np.log2(max(size, 0.5))) + 1)
    small, identity = a * 0.5**halvings, np.eye(len(a))
    excess = small / 14
    for k in range(13, 0, -1):
        excess = small @ (identity + excess) / k
    # A slow rate keeps its digits as the diagonal's excess over one, and a fast one as the diagonal itself.
    power, over_one, on_diagonal = identity + excess, np.diag(excess).copy(), identity > 0
    for _ in range(halvings):
        over_one = over_one * (2 + over_one) + np.sum(np.where(on_diagonal, 0.0, power * power.T), axis=1)
        square, near_one = power @ power, np.abs(over_one) < 0.5
        over_one = np.where(near_one, over_one, np.diag(square) - 1)
        power = np.where(on_diagonal & near_one, 1 + over_one, square)
    return power


@substitute("numpy.linalg.norm")
def _norm(x: Matrix, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Numeric:
    x = np.asarray(x, dtype=float)
    of_matrices = (isinstance(axis, tuple) and len(axis) == 2) or (axis is None and x.ndim == 2)
    if ord is None or ord == "fro" or (ord == 2 and not of_matrices):
        return np.sqrt(np.sum(x * x, axis=axis, keepdims=keepdims))
    if of_matrices:
        if ord not in (1, 2, np.inf, "nuc") or x.ndim != 2 or keepdims or axis is not None:
            raise CompileError(f"This matrix norm (ord={ord!r}) cannot be compiled with these options.")
        if ord in (2, "nuc"):
            return _svdvals(x)[0] if ord == 2 else np.sum(_svdvals(x))
        return np.max(np.sum(np.abs(x), axis=0 if ord == 1 else 1))
    if ord == np.inf:
        return np.max(np.abs(x), axis=axis, keepdims=keepdims, initial=0.0)
    if ord == -np.inf:
        return np.min(np.abs(x), axis=axis, keepdims=keepdims)
    if ord == 0:
        return np.sum(x != 0, axis=axis, keepdims=keepdims) * 1.0
    return np.sum(np.abs(x) ** ord, axis=axis, keepdims=keepdims) ** (1 / ord)


substitute("scipy.linalg.norm")(
    lambda a, ord=None, axis=None, keepdims=False, check_finite=True: _norm(a, ord, axis, keepdims)
)


@substitute("scipy.spatial.distance.cdist")
def _cdist(XA: Matrix, XB: Matrix, metric: str = "euclidean") -> Matrix:
    if np.ndim(XA) != 2 or np.shape(XA)[1:] != np.shape(XB)[1:]:
        raise ValueError("XA and XB must be matrices with the same number of columns")
    gaps = np.asarray(XA)[:, None, :] - np.asarray(XB)
    if metric == "cityblock":
        return np.sum(np.abs(gaps), axis=-1)
    if metric not in ("euclidean", "sqeuclidean"):
        raise CompileError(f"The {metric!r} distance cannot be compiled.", "Write it out with NumPy.")
    squares = np.sum(gaps**2, axis=-1)
    return squares if metric == "sqeuclidean" else np.sqrt(squares)


@substitute("scipy.spatial.distance.pdist")
def _pdist(X: Matrix, metric: str = "euclidean") -> Matrix:
    return _cdist(X, X, metric)[np.triu_indices(len(X), 1)]


@substitute("scipy.spatial.distance.squareform")
def _squareform(X: Matrix) -> Matrix:
    X = np.asarray(X)
    if X.ndim != 1:
        raise CompileError("`squareform` takes only a vector in compiled code.", "Use `np.triu_indices`.")
    n = int(np.ceil(np.sqrt(2 * len(X))))
    upper = np.zeros((n, n), X.dtype)
    upper[np.triu_indices(n, 1)] = X
    return upper + upper.T
