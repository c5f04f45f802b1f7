"""Making arrays."""

from collections.abc import Callable

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.calling import calls
from cobnut.compiler.frontend.registry import overload, substitute
from cobnut.compiler.frontend.values import arrays, broadcasting, indexing
from cobnut.compiler.frontend.values.arrays import Array, Index, Scalar, Size, as_array, build, stand_in
from cobnut.compiler.ir.builder import current
from cobnut.compiler.ir.emit import apply, select
from cobnut.compiler.ir.nodes import FLOAT, Value
from cobnut.library.arguments import (
    element_type,
    function_and_method,
    known,
    new_shape,
    require_vectors,
    some_axes,
)
from cobnut.library.numpy.elementwise import as_scalar, to_integer
from cobnut.library.numpy.shapes import at_least, ravel
from cobnut.library.signatures import Arrays, Computed, DType, Numeric, Operand, Vector


@overload("numpy.array")
def _array(
    object: Operand, dtype: DType = None, *, copy: bool | None = True, order: str | None = "K", ndmin: int = 0
) -> Computed:
    if order not in (None, "K", "C") and as_array(object).ndim > 1:
        raise CompileError("`order` can only be 'C' in compiled code.", "Leave that argument out.")
    copy = copy or (order == "C" and not as_array(object).contiguous)
    if not isinstance(stand_in(object), Array):  # made afresh anyway
        copy = None
    array = as_array(object)
    type = element_type(dtype, array.type)
    if (copy or type != array.type) and array.ndim:
        array = arrays.copy(array, type)
    return at_least(array, ndmin) if array.ndim or ndmin else current().convert(array.at(()), type)


@overload("numpy.asarray", "numpy.asanyarray")
def _asarray(a: Operand, dtype: DType = None, order: str | None = None) -> Computed:
    return _array(a, dtype, copy=None, order=order)


@substitute("numpy.asarray_chkfinite")
def _asarray_chkfinite(a: Numeric, dtype: DType = None) -> np.ndarray:
    if not np.all(np.isfinite(np.asarray(a))):
        raise ValueError("array must not contain infs or NaNs")
    return np.asarray(a, dtype)


@overload("numpy.ascontiguousarray")
def _ascontiguousarray(a: Operand, dtype: DType = None) -> Computed:
    return _array(a, dtype, copy=not as_array(a).contiguous, ndmin=1)


function_and_method("copy")(lambda a: _array(a))
overload("numpy.float64")(lambda value, /: _asarray(value, float))
overload("numpy.int64", "numpy.int32")(lambda value, /: _asarray(value, int))
overload("numpy.bool_")(lambda value, /: _asarray(value, bool))


# What these leave unset is zero, so that no result depends on what the memory held.
overload("numpy.empty", always=True)(lambda shape, dtype=float: calls.call(np.zeros, shape, dtype))
overload("numpy.empty_like", always=True)(
    lambda prototype, /, dtype=None, *, shape=None: calls.call(np.zeros_like, prototype, dtype, shape=shape)
)


@overload("numpy.zeros")
def _zeros(shape: Operand, dtype: DType = float) -> Array:
    return arrays.empty(element_type(dtype, FLOAT), new_shape(shape))


@overload("numpy.full")
def _full(shape: Operand, fill_value: Operand, dtype: DType = None) -> Array:
    values = broadcasting.broadcast_to(as_array(fill_value), new_shape(shape))
    return arrays.copy(values, element_type(dtype, values.type))


@overload("numpy.ones")
def _ones(shape: Operand, dtype: DType = float) -> Array:
    return _full(shape, 1.0, dtype)


@overload("numpy.full_like")
def _full_like(a: Operand, fill_value: Operand, dtype: DType = None, *, shape: Operand = None) -> Computed:
    like = as_array(a)
    shape = like.shape if shape is None else shape
    return calls.call(np.full, shape, fill_value, like.dtype if dtype is None else dtype)


overload("numpy.zeros_like")(lambda a, dtype=None, *, shape=None: _full_like(a, 0, dtype, shape=shape))
overload("numpy.ones_like")(lambda a, dtype=None, *, shape=None: _full_like(a, 1, dtype, shape=shape))


@overload("numpy.eye")
def _eye(N: Size, M: Size | None = None, k: Size = 0, dtype: DType = float) -> Array:
    shape, type = new_shape((N, N if M is None else M)), element_type(dtype, FLOAT)
    return build(shape, lambda index: current().convert(apply("eq", index[1] - index[0], k), type))


overload("numpy.identity")(lambda n, dtype=None: _eye(n, dtype=dtype))


@overload("numpy.arange")
def _arange(start: Operand, stop: Operand = None, step: Scalar = 1, dtype: DType = None) -> Array:
    first, last, step = map(as_scalar, (0, start, step) if stop is None else (start, stop, step))
    if FLOAT in (first.type, last.type, step.type) or step.integer is None:
        length: arrays.Size = apply("maximum", to_integer(apply("ceil", (last - first) / step)), 0)
    else:
        length = indexing.range_length(first, last, step.integer)
    type = element_type(dtype, (first + last + step).element)
    if type != FLOAT:  # NumPy rounds the first two points, and goes on in steps of their difference
        first, step = to_integer(first), to_integer(first + step) - to_integer(first)
    return build((length,), lambda index: current().convert(first + step * index[0], type))


@substitute("numpy.linspace")
def _linspace(
    start: Numeric, stop: Numeric, num: int = 50, endpoint: bool = True, retstep: bool = False
) -> np.ndarray | tuple[np.ndarray, Numeric]:
    step = np.subtract(stop, start) / max(num - 1 if endpoint else num, 1)
    counts = np.arange(num).reshape((-1,) + (1,) * np.ndim(step))
    points = np.where((counts == num - 1) & (endpoint and num > 1), stop, start + counts * step)
    return (points, step if num > int(endpoint) else np.nan) if retstep else points


@substitute("numpy.logspace")
def _logspace(
    start: Numeric, stop: Numeric, num: int = 50, endpoint: bool = True, base: float = 10.0
) -> Vector:
    if np.ndim(base):
        raise CompileError("`np.logspace` takes only one base in compiled code.")
    return base ** np.linspace(start, stop, num, endpoint)


@substitute("numpy.geomspace")
def _geomspace(start: Numeric, stop: Numeric, num: int = 50, endpoint: bool = True) -> np.ndarray:
    return start * np.exp(np.linspace(0.0, np.log(np.divide(stop, start)), num, endpoint))


@substitute("numpy.meshgrid")
def _meshgrid(*xi: Numeric, indexing: str = "xy", sparse: bool = False) -> Arrays:
    axes = list(range(len(xi)))
    if indexing == "xy" and len(xi) > 1:
        axes = [1, 0, *axes[2:]]
    shapes = [[-1 if k == axis else 1 for k in range(len(xi))] for axis in axes]
    lines = [np.reshape(x, shape) for x, shape in zip(xi, shapes, strict=True)]
    return tuple([np.array(grid) for grid in (lines if sparse else np.broadcast_arrays(*lines))])


def diagonal(a: Operand, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    array = as_array(a)
    if array.ndim < 2:
        raise ValueError("a diagonal needs an array of at least two dimensions")
    first, second = some_axes((axis1, axis2), array.ndim)
    starts = {first: max(-known(offset, "offset"), 0), second: max(offset, 0)}
    rest = [k for k in range(array.ndim) if k not in starts]
    length = apply("maximum", apply("minimum", *(array.shape[k] - s for k, s in starts.items())), 0)

    def locate(index: Index) -> Index:
        where = dict(zip(rest, index, strict=False)) | {k: index[-1] + s for k, s in starts.items()}
        return [where[k] for k in range(array.ndim)]

    return array.view([*(array.shape[k] for k in rest), length], locate)


@function_and_method("diagonal")
def _diagonal(a: Operand, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    return arrays.read_only(diagonal(a, offset, axis1, axis2))


@overload("numpy.diag")
def _diag(v: Operand, k: int = 0) -> Array:
    array = as_array(v)
    if array.ndim not in (1, 2):
        raise ValueError("np.diag needs a vector or a matrix")
    if array.ndim == 2:
        return _diagonal(array, k)
    result = arrays.empty(array.type, (array.shape[0] + abs(known(k, "k")),) * 2)
    broadcasting.assign(diagonal(result, k), array)
    return result


def _triangle(m: Operand, keeps: Callable[[Size], Value | bool]) -> Array:
    array = as_array(m)
    array = array if array.ndim > 1 else broadcasting.broadcast_to(array, array.shape * 2)
    zero = current().convert(0, array.type)
    return build(array.shape, lambda i: select(keeps(i[-1] - i[-2]), array.at(i), zero))


overload("numpy.tril")(lambda m, k=0: _triangle(m, lambda offset: offset <= k))
overload("numpy.triu")(lambda m, k=0: _triangle(m, lambda offset: offset >= k))


@overload("numpy.fill_diagonal")
def _fill_diagonal(a: Operand, val: Operand) -> None:
    target = arrays.writable(a)
    if target.ndim != 2:
        raise CompileError("`np.fill_diagonal` takes only a matrix in compiled code.")
    line, values = diagonal(target), ravel(val)
    if values.size != 0:
        broadcasting.assign(
            line, values.view(line.shape, lambda index: [apply("mod", index[0], values.size)])
        )


substitute("numpy.diag_indices_from")(lambda arr: np.diag_indices(len(arr), np.ndim(arr)))
substitute("numpy.tril_indices_from")(lambda arr, k=0: np.tril_indices(len(arr), k, arr.shape[1]))
substitute("numpy.triu_indices_from")(lambda arr, k=0: np.triu_indices(len(arr), k, arr.shape[1]))


@overload("numpy.copyto")
def _copyto(dst: Operand, src: Operand) -> None:
    broadcasting.assign(arrays.writable(dst), src)


overload("numpy.ndarray.fill")(lambda a, value, /: _copyto(a, value))


@substitute("scipy.linalg.toeplitz")
def _toeplitz(c: Numeric, r: Numeric | None = None) -> np.ndarray:
    column, row = np.atleast_1d(c, c if r is None else r)
    require_vectors("toeplitz", column, row)
    offsets = np.subtract.outer(np.arange(len(column)), np.arange(len(row))) + len(row) - 1
    return np.concatenate([row[:0:-1], column])[offsets]


@substitute("scipy.linalg.block_diag")
def _block_diag(*arrs: Numeric) -> np.ndarray:
    blocks = [np.atleast_2d(block) for block in arrs]
    shape = sum([b.shape[0] for b in blocks]), sum([b.shape[1] for b in blocks])
    result = np.zeros(shape, np.result_type(*[b.dtype for b in blocks]))
    row = column = 0
    for block in blocks:
        result[row : row + block.shape[0], column : column + block.shape[1]] = block
        row, column = row + block.shape[0], column + block.shape[1]
    return result


@substitute("numpy.vander")
def _vander(x: np.ndarray, N: int | None = None, increasing: bool = False) -> np.ndarray:
    columns = [np.asarray(x) ** k for k in range(len(x) if N is None else N)]
    return np.stack(columns if increasing else columns[::-1], axis=1)
