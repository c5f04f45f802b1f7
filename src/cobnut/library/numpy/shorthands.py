"""Functions of NumPy's that are a line or two of others, in the compiled subset."""

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.registry import substitute
from cobnut.library.signatures import Matrix, Numeric, Vector

substitute("numpy.argwhere")(lambda a: np.stack(np.nonzero(a), axis=-1))
substitute("numpy.extract")(lambda condition, arr: np.ravel(arr)[np.flatnonzero(condition)])
substitute("numpy.real_if_close")(lambda a: np.asarray(a))  # complex numbers are refused
substitute("numpy.diagflat")(lambda v, k=0: np.diag(np.ravel(v), k))
substitute("numpy.vsplit")(lambda ary, indices_or_sections: np.split(ary, indices_or_sections))
substitute("numpy.hsplit")(
    lambda ary, indices_or_sections: np.split(ary, indices_or_sections, int(np.ndim(ary) > 1))
)


substitute("numpy.nanargmax")(lambda a: _place_of(np.nanmax(a), a))
substitute("numpy.nanargmin")(lambda a: _place_of(np.nanmin(a), a))
substitute("numpy.nanpercentile")(lambda a, q: np.nanquantile(a, np.divide(q, 100)))


@substitute("numpy.nanquantile")
def _nanquantile(a: Numeric, q: Numeric) -> Numeric:
    present = np.extract(~np.isnan(a), a)
    return np.quantile(present, q) if len(present) else np.multiply(q, np.nan)


def _place_of(extreme: float, a: Numeric) -> np.intp:
    if np.isnan(extreme):
        raise ValueError("All-NaN slice encountered")
    return np.argmax(np.ravel(a) == extreme)


@substitute("numpy.rot90")
def _rot90(m: Matrix, k: int = 1) -> Matrix:
    m = np.asarray(m)
    for _ in list(range(k % 4)):
        m = np.swapaxes(m[:, ::-1], 0, 1)
    return m


@substitute("numpy.resize")
def _resize(a: Numeric, new_shape: int | tuple[int, ...]) -> np.ndarray:
    count = int(np.prod(new_shape))
    return np.ravel(a)[np.arange(count) % np.size(a)].reshape(new_shape)


def _singular_values(a: Matrix) -> Vector:
    return np.linalg.svd(a, compute_uv=False)


@substitute("numpy.linalg.cond")
def _cond(x: Matrix) -> Numeric:
    values = _singular_values(x)
    return values[..., 0] / values[..., -1] if np.any(x) else np.inf


@substitute("numpy.linalg.matrix_rank")
def _matrix_rank(A: Matrix, tol: float | None = None) -> np.intp:
    if np.ndim(A) != 2:
        raise CompileError("`matrix_rank` takes only one matrix in compiled code.")
    values = _singular_values(A)
    least = values[0] * max(np.shape(A)) * 2.0**-52 if tol is None else tol
    return np.count_nonzero(values > least)
