"""Triangular kernels for orders at which LAPACK spends most of its time on packing and on diagonal blocks.

All work downwards through strips of eight rows, whose sums stay in registers while columns fill the vector
lanes. A lower factor L is held as an upper one: transposed to solve with L, and reversed to solve with Lᵀ.
"""

import math

import numpy as np

from cobnut.compiler.runtime.kernel import unchecked_kernel
from cobnut.library.signatures import Matrix

_HEIGHT = 8


def _blank(rows: int, columns: int) -> Matrix:
    """Padded to whole strips, and to an odd number of cache lines, so that a column stays in the cache."""
    return np.zeros(((rows + 7) // 8 * 8, (columns + 7) // 8 * 8 | 8))


def _as_upper(lower: Matrix, is_reversed: bool) -> Matrix:
    n = len(lower)
    upper = _blank(n, n)
    for i in range(n):
        if is_reversed:
            for j in range(i, n):
                upper[i, j] = lower[n - 1 - i, n - 1 - j]
        else:
            for j in range(i, n):
                upper[i, j] = lower[j, i]
    for i in range(n, len(upper)):
        upper[i, i] = 1.0
    return upper


def _panel(upper: Matrix, left: int, top: int, depth: int) -> Matrix:
    panel = np.empty((depth, _HEIGHT))
    for k in range(depth):
        for r in range(_HEIGHT):
            panel[k, r] = upper[top + k, left + r]
    return panel


def _subtract(x: Matrix, top: int, upper: Matrix, source: Matrix, depth: int, left: int, right: int) -> None:
    """From the strip of x at `top`, those rows of upperᵀ source, summed over the first `depth` rows."""
    panel = _panel(upper, top, 0, depth)
    for column in range(left, right):
        sums = [0.0] * _HEIGHT
        for k in range(depth):
            sums = [total + panel[k, r] * source[k, column] for r, total in enumerate(sums)]
        for r, total in enumerate(sums):
            x[top + r, column] -= total


def _finish(x: Matrix, top: int, upper: Matrix, left: int, right: int) -> None:
    """Solve the strip with its own block of the diagonal."""
    block = _panel(upper, top, top, _HEIGHT)
    inverses = [1 / block[r, r] for r in range(_HEIGHT)]
    for column in range(left, right):
        solved: list[float] = []
        for r, inverse in enumerate(inverses):
            rest = x[top + r, column] - sum([block[q, r] * known for q, known in enumerate(solved)])
            solved = [*solved, rest * inverse]
            x[top + r, column] = solved[r]


def _substitute(x: Matrix, upper: Matrix, columns: int, is_half: bool) -> None:
    """x becomes upper⁻ᵀ x, or only the upper half of that."""
    for top in range(0, len(upper), _HEIGHT):
        _subtract(x, top, upper, x, top, top * int(is_half), columns)
        _finish(x, top, upper, top * int(is_half), columns)


@unchecked_kernel
def factorise(a: Matrix, factor: Matrix) -> None:
    """Cholesky's lower factor. Where there is none, its diagonal is not all positive."""
    upper = _as_upper(a, False)
    for top in range(0, size := len(upper), _HEIGHT):
        _subtract(upper, top, upper, upper, top, top, size)
        for j in range(top, end := top + _HEIGHT):
            upper[j, j] = root = math.sqrt(max(upper[j, j], 0.0))
            for column in range(j + 1, end):
                upper[j, column] *= 1 / root
            for i in range(j + 1, end):
                for column in range(i, end):
                    upper[i, column] -= upper[j, i] * upper[j, column]
        _finish(upper, top, upper, top + _HEIGHT, size)
    for i in range(len(a)):
        for j in range(i + 1):
            factor[i, j] = upper[j, i]


@unchecked_kernel
def solve(factor: Matrix, b: Matrix, is_transposed: bool, out: Matrix) -> None:
    n, columns = b.shape
    x = _blank(n, columns)
    for i in range(n):
        x[i, :columns] = b[n - 1 - i if is_transposed else i]
    _substitute(x, _as_upper(factor, is_transposed), columns, False)
    for i in range(n):
        out[n - 1 - i if is_transposed else i] = x[i, :columns]


@unchecked_kernel
def solve_if_triangular(a: Matrix, b: Matrix, out: Matrix, has_solved: np.ndarray) -> None:
    above = below = i = 0
    while i < len(a) and a[i, i] != 0 and not (above and below):
        above, below = above + int(np.sum(a[i, i + 1 :] != 0)), below + int(np.sum(a[i, :i] != 0))
        i += 1
    has_solved[0] = i == len(a) and not (above and below)
    if has_solved[0]:
        solve.python(a.T.copy() if above else a.copy(), b, above > 0, out)


@unchecked_kernel
def pull_back(factor: Matrix, cotangent: Matrix, out: Matrix) -> None:
    """The lower half of L⁻ᵀ M L⁻¹, where M is the lower half of Lᵀ L̄ with its mirror image."""
    n, upper, bar = len(factor), _as_upper(factor, True), _as_upper(cotangent, True)
    x, size = _blank(n, n), len(upper)
    for top in range(0, size, _HEIGHT):
        _subtract(x, top, upper, bar, top + _HEIGHT, top, size)
    for i in range(n):
        for j in range(i):
            x[i, j] = x[j, i]
    _substitute(x, upper, size, False)
    for i in range(n):
        for j in range(i, n):
            bar[i, j] = x[j, i]
    _substitute(bar, upper, size, True)
    for i in range(n):
        for j in range(i + 1):
            out[i, j] = -bar[n - 1 - i, n - 1 - j]
        out[i, i] *= 0.5
