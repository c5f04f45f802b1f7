"""Dense factorisations of one matrix, in the compiled subset.

The smallest are traced in full, and end up in registers. The others have derivative rules, and run
as loops, then in the kernels of `strips.py`, and when large in LAPACK.
LAPACK sees each row-major matrix as its transpose.
"""

import numpy as np

from cobnut.compiler.runtime.intrinsics import (
    call_kernel,
    call_native,
    close_over,
    is_known,
    prefers_loops,
    reject,
    symbol_address,
    with_rules,
)
from cobnut.library.linalg import strips
from cobnut.library.signatures import Arrays, Matrix, Numeric, Vector

_BLOCK = 48
_TRACED, _LOOPED, _IN_STRIPS = 4, 16, 160  # the largest orders for each


def _is_at_most(size: int, limit: int) -> bool:
    return is_known(size) and size <= limit


def _is_looped(size: int, limit: int) -> bool:
    return _is_at_most(size, limit) or prefers_loops()


def _fortran(routine: str, *arguments: Numeric | str) -> None:
    """Fortran takes everything by reference. A 32-bit integer or a character is the low end of an int64."""
    pointers = [np.array([ord(a) if isinstance(a, str) else a]) if np.ndim(a) == 0 else a for a in arguments]
    library = "blas" if routine in ("dgemm", "dtrsm") else "lapack"
    call_native(symbol_address(f"scipy.linalg.cython_{library}:{routine}"), *pointers)


def lapack(routine: str, *arguments: Numeric | str) -> np.bool_:
    """Gives whether the routine succeeded."""
    info = np.zeros(1, dtype=int)
    _fortran(routine, *arguments, info)
    return info[0] == 0


# Products


def large_product(a: Matrix, b: Matrix) -> Matrix:
    return with_rules(_multiply, (a, b), [(a.shape[0], b.shape[1])], _product_reverse, _product_forward)[0]


def _multiply(inputs: Arrays, outputs: Arrays) -> None:
    (a, b), (rows, columns) = inputs, outputs[0].shape
    _fortran("dgemm", "N", "N", columns, rows, len(b), 1.0, b, columns, a, len(b), 0.0, outputs[0], columns)


def _product_forward(inputs: Arrays, outputs: Arrays, tangents: Arrays) -> Arrays:
    return (tangents[0] @ inputs[1] + inputs[0] @ tangents[1],)


def _product_reverse(inputs: Arrays, outputs: Arrays, cotangents: Arrays) -> Arrays:
    return cotangents[0] @ inputs[1].T, inputs[0].T @ cotangents[0]


# Cholesky


def cholesky(a: Matrix) -> Matrix:
    """The lower factor, from the lower triangle."""
    if _is_at_most(len(a), _TRACED):
        factor = np.zeros(a.shape)
        _factorise((a,), (factor,))
        return factor
    return with_rules(_factorise, (a,), [a.shape], _cholesky_reverse, _cholesky_forward)[0]


def _factorise(inputs: Arrays, outputs: Arrays) -> None:
    a, factor, n = inputs[0], outputs[0], len(inputs[0])
    if not _is_looped(n, _LOOPED):
        if _is_at_most(n, _IN_STRIPS):
            call_kernel(strips.factorise, a, factor)
            exists: bool | np.bool_ = np.all(np.diag(factor) > 0)
        else:
            factor[:] = np.tril(a)
            exists = n == 0 or lapack("dpotrf", "U", n, factor, n)
        if not exists:
            reject("a matrix is not positive definite", raises=np.linalg.LinAlgError)
        return
    for j in range(n):
        square = a[j, j]
        for k in range(j):
            square -= factor[j, k] ** 2
        if not square > 0:
            reject("a matrix is not positive definite", raises=np.linalg.LinAlgError)
        factor[j, j] = root = np.sqrt(square)
        for i in range(j + 1, n):
            entry = a[i, j]
            for k in range(j):
                entry -= factor[i, k] * factor[j, k]
            factor[i, j] = entry * (1 / root)


def half_lower(a: Matrix) -> Matrix:
    rows, columns = np.arange(len(a))[:, None], np.arange(len(a))
    return np.where(rows > columns, a, np.where(rows == columns, 0.5 * a, 0.0))


def _cholesky_forward(inputs: Arrays, outputs: Arrays, tangents: Arrays) -> Arrays:
    factor, half = outputs[0], half_lower(tangents[0])
    return (factor @ half_lower(solve_lower(factor, solve_lower(factor, half + half.T).T)),)


def _cholesky_reverse(inputs: Arrays, outputs: Arrays, cotangents: Arrays) -> Arrays:
    if _is_at_most(len(outputs[0]), _IN_STRIPS):
        return (_pull_factor(outputs[0], cotangents[0]),)
    return (_pull_factor_in_blocks(outputs[0], cotangents[0]),)


def _pull_factor(factor: Matrix, cotangent: Matrix) -> Matrix:
    if _is_looped(len(factor), _LOOPED):
        return _pull_by_solves(factor, cotangent)
    return with_rules(_pull_in_strips, (factor, cotangent), [factor.shape], _pull_reverse, _pull_forward)[0]


def _pull_in_strips(inputs: Arrays, outputs: Arrays) -> None:
    call_kernel(strips.pull_back, *inputs, outputs[0])


def _pull_forward(inputs: Arrays, outputs: Arrays, tangents: Arrays) -> Arrays:
    closed, captured = close_over(_pull_by_solves, *inputs)
    return (closed.jvp((*inputs, *captured), {0: tangents[0], 1: tangents[1]}),)


def _pull_reverse(inputs: Arrays, outputs: Arrays, cotangents: Arrays) -> Arrays:
    closed, captured = close_over(_pull_by_solves, *inputs)
    return closed.vjp((*inputs, *captured), cotangents[0], (0, 1))


def _pull_by_solves(factor: Matrix, cotangent: Matrix) -> Matrix:
    middle = half_lower(factor.T @ np.tril(cotangent))
    whole = solve_lower(factor, solve_lower(factor, middle, transposed=True).T, transposed=True)
    return half_lower(whole + whole.T)


def _pull_factor_in_blocks(factor: Matrix, cotangent: Matrix) -> Matrix:
    """Undo a blocked factorisation from its last block column to its first, in a sixth of the arithmetic."""
    n, bar = len(factor), np.tril(cotangent)
    flat, flat_bar = factor.ravel(), bar.ravel()

    def subtract(out: Vector, a: Vector, a_is: str, b: Vector, rows: int, columns: int, inner: int) -> None:
        """out -= a @ b, or a.T @ b. All are windows of the two n by n matrices."""
        _fortran("dgemm", "N", a_is, columns, rows, inner, -1.0, b, n, a, n, 1.0, out, n)

    for start in range((n - 1) // _BLOCK * _BLOCK, -1, -_BLOCK):
        end = min(start + _BLOCK, n)
        size, rest, corner = end - start, n - end, start * n + start
        beside, under, far = start * n, end * n + start, end * n
        if rest > 0:
            _fortran("dtrsm", "L", "U", "N", "N", size, rest, 1.0, flat[corner:], n, flat_bar[under:], n)
            subtract(flat_bar[far:], flat_bar[under:], "N", flat[beside:], rest, start, size)
            subtract(flat_bar[corner:], flat_bar[under:], "T", flat[under:], size, size, rest)
            subtract(flat_bar[beside:], flat_bar[under:], "T", flat[far:], size, start, rest)
        block, block_bar = np.eye(_BLOCK), np.zeros((_BLOCK, _BLOCK))
        block[:size, :size], block_bar[:size, :size] = factor[start:end, start:end], bar[start:end, start:end]
        bar[start:end, start:end] = _pull_factor(block, block_bar)[:size, :size]
        for side in ("N", "T"):
            subtract(flat_bar[beside:], flat_bar[corner:], side, flat[beside:], size, start, size)
    return bar


# Triangular systems


def solve_lower(factor: Matrix, b: Matrix, transposed: bool = False) -> Matrix:
    """Solve with the lower triangle of `factor`, or with that triangle's transpose, for the columns of b."""
    rules = _Substitution(transposed)
    if _is_at_most(len(b), _TRACED):
        rows: list[np.ndarray] = []
        for step in range(len(b)):
            i, done = rules.row(step, len(b)), [rules.row(earlier, len(b)) for earlier in range(step)]
            solved = sum([rules.entry(factor, i, k) * row for k, row in zip(done, rows, strict=True)])
            rows.append((b[i] - solved) / factor[i, i])
        return np.stack(rows[::-1] if transposed else rows) if rows else b
    return with_rules(rules.fill, (factor, b), [b.shape], rules.reverse, rules.forward)[0]


class _Substitution:
    def __init__(self, transposed: bool) -> None:
        self.transposed = transposed

    def row(self, step: int, n: int) -> int:
        return n - 1 - step if self.transposed else step

    def entry(self, factor: Matrix, i: int, k: int) -> float:
        return factor[k, i] if self.transposed else factor[i, k]

    def fill(self, inputs: Arrays, outputs: Arrays) -> None:
        (factor, b), x = inputs, outputs[0]
        n, columns = b.shape
        if not _is_looped(n, _LOOPED) and not _is_at_most(columns, 1):
            if _is_at_most(n, _IN_STRIPS):
                call_kernel(strips.solve, factor, b, self.transposed, x)
                return
            x[:] = b
            if n and columns:
                side = "T" if self.transposed else "N"
                _fortran("dtrsm", "R", "U", side, "N", columns, n, 1.0, factor, n, x, columns)
            return
        for step in range(n):
            i = self.row(step, n)
            for column in range(columns):
                rest = b[i, column]
                for earlier in range(step):
                    rest -= self.entry(factor, i, self.row(earlier, n)) * x[self.row(earlier, n), column]
                x[i, column] = rest * (1 / factor[i, i])

    def forward(self, inputs: Arrays, outputs: Arrays, tangents: Arrays) -> Arrays:
        change = np.tril(tangents[0]).T if self.transposed else np.tril(tangents[0])
        return (solve_lower(inputs[0], tangents[1] - change @ outputs[0], self.transposed),)

    def reverse(self, inputs: Arrays, outputs: Arrays, cotangents: Arrays) -> Arrays:
        by_b = solve_lower(inputs[0], cotangents[0], not self.transposed)
        return -np.tril(outputs[0] @ by_b.T if self.transposed else by_b @ outputs[0].T), by_b


# General systems


def _eliminate(a: Matrix, b: Matrix) -> float:
    """Gaussian elimination in place, with partial pivoting. Gives the sign of the row swaps."""
    sign = 1.0
    for j in range(len(a)):
        pivot = j + np.argmax(np.abs(a[j:, j]))
        if pivot != j:
            a[j], a[pivot], b[j], b[pivot] = a[pivot].copy(), a[j].copy(), b[pivot].copy(), b[j].copy()
            sign = -sign
        if a[j, j] != 0:
            for i in range(j + 1, len(a)):
                ratio = a[i, j] / a[j, j]
                a[i] -= ratio * a[j]
                b[i] -= ratio * b[j]
    return sign


def solve(a: Matrix, b: Matrix) -> Matrix:
    return with_rules(_solve, (a, b), [b.shape], _solve_reverse, _solve_forward)[0]


def _solve(inputs: Arrays, outputs: Arrays) -> None:
    n, columns = inputs[1].shape
    if _is_looped(n, _LOOPED):
        a, b = inputs[0].copy(), inputs[1].copy()
        _eliminate(a, b)
        solved: bool | np.bool_ = np.all(np.diag(a) != 0)
        _Substitution(True).fill((a.T, b), outputs)
    elif _solves_as_triangle(inputs, outputs):  # NumPy has no other way to solve with a Cholesky factor
        solved = True
    else:
        b = inputs[1].T.copy()
        solved = n == 0 or lapack("dgesv", n, columns, inputs[0].T.copy(), n, np.zeros(n, dtype=int), b, n)
        outputs[0][:] = b.T
    if not solved:
        reject("a matrix is singular", raises=np.linalg.LinAlgError)


def _solves_as_triangle(inputs: Arrays, outputs: Arrays) -> np.bool_:
    has_solved = np.zeros(1, dtype=bool)
    call_kernel(strips.solve_if_triangular, *inputs, outputs[0], has_solved)
    return has_solved[0]


def _solve_forward(inputs: Arrays, outputs: Arrays, tangents: Arrays) -> Arrays:
    return (solve(inputs[0], tangents[1] - tangents[0] @ outputs[0]),)


def _solve_reverse(inputs: Arrays, outputs: Arrays, cotangents: Arrays) -> Arrays:
    by_b = solve(inputs[0].T, cotangents[0])
    return -by_b @ outputs[0].T, by_b


def _lu_in_place(transpose: Matrix) -> Vector:
    """Gives the pivots."""
    n = len(transpose)
    packed, rows = np.zeros(n, dtype=int), np.arange(n)  # LAPACK's are 32 bits wide, and count from 1
    lapack("dgetrf", n, n, transpose, max(n, 1), packed)
    return ((packed[rows // 2] >> 32 * (rows % 2)) & 0xFFFFFFFF) - 1


def lu(a: Matrix) -> tuple[Matrix, Vector]:
    """Both factors in one matrix, and the row that each row was swapped with in turn."""
    factors, pivots = with_rules(_lu, (a,), [a.shape, a.shape[:1]], _lu_reverse, _lu_forward)
    return factors, pivots.astype(int)


def row_order(pivots: Vector) -> Vector:
    rows = np.arange(len(pivots))
    for i in range(len(pivots)):
        j = int(pivots[i])
        rows[i], rows[j] = rows[j], rows[i]
    return rows


def _lu(inputs: Arrays, outputs: Arrays) -> None:
    transpose = inputs[0].T.copy()
    outputs[1][:] = _lu_in_place(transpose)
    outputs[0][:] = transpose.T


def _triangles(factors: Matrix) -> Arrays:
    return np.tril(factors, -1) + np.eye(len(factors)), np.triu(factors)


def _lu_forward(inputs: Arrays, outputs: Arrays, tangents: Arrays) -> Arrays:
    lower, upper = _triangles(outputs[0])
    half = solve_lower(lower, tangents[0][row_order(outputs[1])], transposed=False)
    inner = solve_lower(upper.T, half.T, transposed=False).T
    return lower @ np.tril(inner, -1) + np.triu(inner) @ upper, np.zeros(len(lower))


def _lu_reverse(inputs: Arrays, outputs: Arrays, cotangents: Arrays) -> Arrays:
    lower, upper = _triangles(outputs[0])
    inner = np.tril(lower.T @ np.tril(cotangents[0], -1), -1) + np.triu(np.triu(cotangents[0]) @ upper.T)
    upper = np.where(np.any(cotangents[0] != 0), upper, lower.T)  # it may be singular on a branch not taken
    half = solve_lower(upper.T, inner.T, transposed=True).T
    return (solve_lower(lower, half, transposed=True)[np.argsort(row_order(outputs[1]))],)


def sign_and_log_determinant(a: Matrix) -> Arrays:
    return with_rules(_determinant, (a,), [(), ()], _determinant_reverse, _determinant_forward)


def _determinant(inputs: Arrays, outputs: Arrays) -> None:
    a, n = inputs[0].copy(), len(inputs[0])
    if _is_looped(n, _LOOPED):
        sign = _eliminate(a, np.zeros((n, 0)))
    else:
        sign = 1.0 - 2 * (np.sum(_lu_in_place(a) != np.arange(n)) % 2)
    outputs[0][...] = sign * np.prod(np.sign(np.diag(a)))
    outputs[1][...] = np.sum(np.log(np.abs(np.diag(a))))


def _determinant_forward(inputs: Arrays, outputs: Arrays, tangents: Arrays) -> tuple[Numeric, ...]:
    return 0.0, np.trace(solve(inputs[0], tangents[0]))


def _determinant_reverse(inputs: Arrays, outputs: Arrays, cotangents: Arrays) -> Arrays:
    identity = np.eye(len(inputs[0]))  # stands in for a singular matrix on a branch not taken
    return (cotangents[1] * solve(np.where(cotangents[1] == 0, identity, inputs[0].T), identity),)


# Banded systems


class Band:
    """A matrix is stored as SciPy does: entry (i, j) is at [above + i - j, j]."""

    def __init__(self, below: int, above: int, n: int) -> None:
        self.below, self.above = below, above
        rows = np.arange(n) + np.arange(-above, below + 1)[:, None]
        self.rows, self.is_entry = np.clip(rows, 0, n - 1), (rows >= 0) & (rows < n)

    def solve(self, a: Matrix, b: Matrix) -> Matrix:
        return with_rules(self._fill, (a, b), [b.shape], self._reverse, self._forward)[0]

    def _fill(self, inputs: Arrays, outputs: Arrays) -> None:
        (n, columns), height = inputs[1].shape, 2 * self.below + self.above + 1  # with room for pivoting
        a, b, pivots = np.zeros((n, height)), inputs[1].T.copy(), np.zeros(n, dtype=int)
        a[:, self.below :] = inputs[0].T
        if not lapack("dgbsv", n, self.below, self.above, columns, a, height, pivots, b, n):
            reject("a matrix is singular", raises=np.linalg.LinAlgError)
        outputs[0][:] = b.T

    def _forward(self, inputs: Arrays, outputs: Arrays, tangents: Arrays) -> Arrays:
        b = tangents[1].copy()
        np.add.at(b, self.rows, -np.where(self.is_entry, tangents[0], 0.0)[..., None] * outputs[0])
        return (self.solve(inputs[0], b),)

    def _reverse(self, inputs: Arrays, outputs: Arrays, cotangents: Arrays) -> Arrays:
        transposed = Band(self.above, self.below, len(outputs[0]))
        by_b = transposed.solve(np.take_along_axis(inputs[0][::-1], transposed.rows, 1), cotangents[0])
        return np.where(self.is_entry, -np.sum(by_b[self.rows] * outputs[0], axis=-1), 0.0), by_b


# Orthogonal factors


def orthogonal_and_triangular(a: Matrix) -> Arrays:
    """The thin QR factors, by Householder's reflections, with the signs that LAPACK gives them."""
    n = a.shape[1]
    if is_known(a.shape) and len(a) >= n and not _is_looped(n, _LOOPED):
        return with_rules(_reflect, (a,), [a.shape, (n, n)], _reflect_reverse, _reflect_forward)
    r, k, rows = a.copy(), min(a.shape), np.arange(len(a))
    mirrors, q = np.zeros((k, len(a))), np.eye(len(a), k)
    for j in range(k):
        if np.any((rows > j) & (r[:, j] != 0)):
            column = np.where(rows >= j, r[:, j], 0.0)
            normal = column + (rows == j) * np.copysign(np.linalg.norm(column), r[j, j])
            mirrors[j] = normal * np.sqrt(2 / (normal @ normal))
            r -= np.outer(mirrors[j], mirrors[j] @ r)
    for j in range(k - 1, -1, -1):
        q -= np.outer(mirrors[j], mirrors[j] @ q)
    return q, np.triu(r[:k])


def _reflect(inputs: Arrays, outputs: Arrays) -> None:
    (m, n), packed = inputs[0].shape, inputs[0].T.copy()
    scales, work = np.zeros(n), np.zeros(_BLOCK * n)
    lapack("dgeqrf", m, n, packed, m, scales, work, len(work))
    outputs[1][:] = np.triu(packed.T[:n])
    lapack("dorgqr", m, n, n, packed, m, scales, work, len(work))
    outputs[0][:] = packed.T


def _reflect_forward(inputs: Arrays, outputs: Arrays, tangents: Arrays) -> Arrays:
    q, r = outputs
    scaled = solve_lower(r.T, tangents[0].T).T
    within = q.T @ scaled
    stretch = np.triu(within) + np.tril(within, -1).T  # the rest of it only turns q
    return scaled - q @ stretch, stretch @ r


def _reflect_reverse(inputs: Arrays, outputs: Arrays, cotangents: Arrays) -> Arrays:
    q, r = outputs
    middle = r @ np.triu(cotangents[1]).T - cotangents[0].T @ q
    pulled = cotangents[0] + q @ (np.tril(middle) + np.tril(middle, -1).T)
    return (solve_lower(r.T, pulled.T, transposed=True).T,)
