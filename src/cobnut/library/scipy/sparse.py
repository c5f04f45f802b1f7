"""Sparse matrices whose pattern is data and whose entries depend on parameters.

A system is solved as a band, after the reverse Cuthill-McKee ordering has made that narrow.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.calling.calls import StandIn
from cobnut.compiler.frontend.registry import substitute, substitute_method
from cobnut.compiler.runtime.intrinsics import is_known
from cobnut.library.linalg.factorisations import Band
from cobnut.library.signatures import Matrix, Numeric, Vector

Shape = tuple[int, ...]


class Sparse(StandIn):
    """Entries at one place add up. For SciPy's older classes, `is_matrix`, `*` is the matrix product."""

    __array_ufunc__ = None
    ndim, dtype = 2, np.dtype(float)

    def __init__(self, values: Vector, rows: Vector, columns: Vector, shape: Shape, is_matrix: bool) -> None:
        if not is_known((rows, columns, shape)):
            raise CompileError("The pattern of a sparse matrix must not depend on parameters.")
        if np.iscomplexobj(values):
            raise CompileError("A sparse matrix holds only floats in compiled code.")
        if np.shape(values) != np.shape(rows):
            raise ValueError("all index and data arrays must have the same length")
        self._values, self._rows, self._columns = np.array(values, dtype=float), rows, columns
        self.shape, self._is_matrix = tuple(shape), is_matrix

    def _holding(self, values: Vector) -> "Sparse":
        return Sparse(values, self._rows, self._columns, self.shape, self._is_matrix)

    def tocsr(self, copy: bool = False) -> "Sparse":
        return self

    tocsc = tocoo = copy = tocsr

    def transpose(self) -> "Sparse":
        return Sparse(self._values, self._columns, self._rows, self.shape[::-1], self._is_matrix)

    T = property(transpose)

    def toarray(self) -> Matrix:
        dense = np.zeros(self.shape)
        np.add.at(dense, (self._rows, self._columns), self._values)
        return dense

    def diagonal(self) -> Vector:
        on, total = self._rows == self._columns, np.zeros(min(self.shape))
        np.add.at(total, self._rows[on], self._values[on])
        return total

    def __neg__(self) -> "Sparse":
        return self._holding(-self._values)

    def __add__(self, other: object) -> "Sparse":
        added = _sparse(other)
        if added.shape != self.shape:
            raise ValueError(f"sparse matrices of shapes {self.shape} and {added.shape} cannot be added")
        rows, columns = np.r_[self._rows, added._rows], np.r_[self._columns, added._columns]
        return Sparse(np.r_[self._values, added._values], rows, columns, self.shape, self._is_matrix)

    def __sub__(self, other: object) -> "Sparse":
        return self + -_sparse(other)

    def __radd__(self, other: object) -> "Sparse":
        return _sparse(other) + self

    def __rsub__(self, other: object) -> "Sparse":
        return _sparse(other) - self

    def __truediv__(self, other: float) -> "Sparse":
        return self._holding(self._values / _number(other))

    def __mul__(self, other: Any) -> "Sparse | Matrix":
        is_product = self._is_matrix and (_is_sparse(other) or np.ndim(other) > 0)
        return self @ other if is_product else self._holding(self._values * _number(other))

    def __rmul__(self, other: Any) -> "Sparse | Matrix":
        if _is_sparse(other):
            return _sparse(other) * self
        return self.__rmatmul__(other) if self._is_matrix and np.ndim(other) > 0 else self * _number(other)

    def __matmul__(self, other: Any) -> "Sparse | Matrix":
        right = _sparse(other) if _is_sparse(other) else np.asarray(other)
        if right.shape[:1] != self.shape[1:] or right.ndim > 2:
            raise ValueError(f"the shapes {self.shape} and {right.shape} do not match in this product")
        if isinstance(right, Sparse):
            ours, theirs = _meeting(self._columns, right._rows, self.shape[1])
            places = self._rows[ours], right._columns[theirs], (self.shape[0], right.shape[1])
            return Sparse(self._values[ours] * right._values[theirs], *places, self._is_matrix)
        result = np.zeros((self.shape[0], *right.shape[1:]))
        np.add.at(
            result, self._rows, self._values.reshape((-1,) + (1,) * (right.ndim - 1)) * right[self._columns]
        )
        return result

    dot = __matmul__

    def __rmatmul__(self, other: Any) -> "Sparse | Matrix":
        return _sparse(other) @ self if _is_sparse(other) else (self.T @ np.transpose(other)).T

    def _solve(self, b: Numeric) -> Matrix:
        n, b = self.shape[0], np.asarray(b, dtype=float)
        if self.shape != (n, n) or b.shape[:1] != (n,):
            raise ValueError(f"a matrix of shape {self.shape} cannot be solved for one of shape {b.shape}")
        links = scipy.sparse.csr_array((np.ones(len(self._rows)), (self._rows, self._columns)), self.shape)
        order = reverse_cuthill_mckee(links + links.T, symmetric_mode=True).astype(int)
        place = np.argsort(order)
        offsets = place[self._rows] - place[self._columns]
        below, above = int(np.max(offsets, initial=0)), int(np.max(-offsets, initial=0))
        band = np.zeros((below + above + 1, n))
        np.add.at(band, (above + offsets, place[self._columns]), self._values)
        return Band(below, above, n).solve(band, b[order].reshape(n, -1))[place].reshape(b.shape)


def _meeting(left: Vector, right: Vector, n: int) -> tuple[Vector, Vector]:
    """All pairs of positions at which the two hold the same index."""
    first, second = [
        scipy.sparse.csr_array((np.ones(len(at)), (np.arange(len(at)), at)), (len(at), n))
        for at in (left, right)
    ]
    pairs = (first @ second.T).tocoo()
    return pairs.row.astype(int), pairs.col.astype(int)


def _is_sparse(value: object) -> bool:
    return hasattr(value, "tocsr")


def _number(value: Any) -> float:
    if _is_sparse(value) or np.ndim(value) > 0:
        raise CompileError("A sparse matrix can be scaled only by a number in compiled code.", "Use `@`.")
    return value


def _sparse(value: Any) -> Sparse:
    if isinstance(value, Sparse):
        return value
    if not _is_sparse(value) or value.ndim != 2:
        raise CompileError("This needs two sparse matrices in compiled code.", "Use `.toarray()` first.")
    entries = value.tocoo()
    places = entries.row.astype(int), entries.col.astype(int), value.shape
    return Sparse(entries.data * 1.0, *places, isinstance(value, scipy.sparse.spmatrix))


def _made(kind: type, arg1: Any, shape: Shape | None = None, dtype: object = None) -> Sparse:
    """SciPy itself finds the pattern, with the positions of the entries as their values."""
    is_matrix = issubclass(kind, scipy.sparse.spmatrix)
    if dtype not in (None, float, np.float64):
        raise CompileError("A sparse matrix holds only floats in compiled code.")
    if _is_sparse(arg1):
        given = _sparse(arg1)
        return Sparse(given._values, given._rows, given._columns, given.shape, is_matrix)
    if not isinstance(arg1, tuple):
        dense = np.atleast_2d(arg1)
        rows, columns = np.indices(dense.shape).reshape(2, -1)
        return Sparse(dense.ravel(), rows, columns, dense.shape, is_matrix)
    if not is_known((arg1[1:], shape)):
        raise CompileError("The pattern of a sparse matrix must not depend on parameters.")
    maker = scipy.sparse.coo_array if len(arg1) == 2 else kind
    pattern = maker((np.arange(len(arg1[0])), *arg1[1:]), shape).tocoo()
    places = pattern.row.astype(int), pattern.col.astype(int), pattern.shape
    return Sparse(np.asarray(arg1[0])[pattern.data], *places, is_matrix)


def _diagonals(is_matrix: bool, diagonals: Any, offsets: Sequence[int] | int, shape: Shape | None) -> Sparse:
    given = [np.atleast_1d(part) for part in ([diagonals] if np.ndim(offsets) == 0 else list(diagonals))]
    steps = np.atleast_1d(offsets).tolist()
    m, n = (len(given[0]) + abs(steps[0]),) * 2 if shape is None else shape
    rows = [np.arange(max(-k, 0), min(m, n - k)) for k in steps]
    values = [np.broadcast_to(part[: len(at)], at.shape) for part, at in list(zip(given, rows, strict=True))]
    columns = np.concatenate([at + k for at, k in list(zip(rows, steps, strict=True))])
    return Sparse(np.concatenate(values), np.concatenate(rows), columns, (m, n), is_matrix)


def _constructor(kind: type) -> Callable[..., Sparse]:
    return lambda arg1, shape=None, dtype=None: _made(kind, arg1, shape, dtype)


def _operator(name: str) -> Callable[..., object]:
    return lambda matrix, other: getattr(_sparse(matrix), name)(other)


for _name in (f"{layout}_{kind}" for layout in ("coo", "csr", "csc") for kind in ("matrix", "array")):
    substitute(f"scipy.sparse.{_name}")(_constructor(getattr(scipy.sparse, _name)))
substitute("scipy.sparse.diags")(
    lambda diagonals, offsets=0, shape=None, format=None: _diagonals(True, diagonals, offsets, shape)
)
substitute("scipy.sparse.diags_array")(
    lambda diagonals, /, *, offsets=0, shape=None, format=None: _diagonals(False, diagonals, offsets, shape)
)
for _name in ("__mul__", "__rmul__", "__truediv__", "dot"):
    for _owner in ("spmatrix", "sparray"):
        substitute_method(f"scipy.sparse.{_owner}", _name)(_operator(_name))


@substitute("scipy.sparse.linalg.spsolve")
def _spsolve(A: object, b: Numeric) -> Matrix:
    if _is_sparse(b):
        raise CompileError("`spsolve` needs a dense right-hand side in compiled code.", "Use `.toarray()`.")
    solution = _sparse(A)._solve(b)
    return solution[:, 0] if solution.shape[1:] == (1,) else solution


class _Factors(StandIn):
    def __init__(self, A: object) -> None:
        self._matrix = _sparse(A)

    def solve(self, rhs: Numeric) -> Matrix:
        return self._matrix._solve(rhs)


substitute("scipy.sparse.linalg.splu")(_Factors)
substitute("scipy.sparse.linalg.factorized")(lambda A: _Factors(A).solve)
