"""Matrix and tensor products. All are sums over named axes; large matrix products go to BLAS."""

import math
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.calling import calls
from cobnut.compiler.frontend.registry import overload, substitute
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values import arrays, broadcasting
from cobnut.compiler.frontend.values.arrays import Array, Index, Size, as_array, same_size
from cobnut.compiler.ir.nodes import BOOL, FLOAT, Value, common_type, constant
from cobnut.library.arguments import function_and_method, known, some_axes
from cobnut.library.linalg import factorisations
from cobnut.library.linalg.functions import for_each_matrix
from cobnut.library.numpy.elementwise import UFUNCS, astype
from cobnut.library.numpy.reductions import total_over
from cobnut.library.numpy.shapes import ravel
from cobnut.library.signatures import Axis, Computed, Numeric, Operand

_BLAS_SIDE, _BLAS_WORK = 12, 40**3  # the shortest side and the multiplications from which BLAS wins

Labels = Sequence[int | str]


def contract(
    operands: Sequence[Array], labels: Sequence[Labels], output: Labels, stretchy: Labels = ()
) -> Computed:
    """Sum the product over the labels that are not in the output. `stretchy` labels broadcast."""
    lengths: dict[int | str, Size] = {}
    shapes = " and ".join(arrays.show_shape(array.shape) for array in operands)
    problem = f"the shapes {shapes} do not match in this product"
    for array, names in zip(operands, labels, strict=True):
        for name, size in zip(names, array.shape, strict=True):
            if name not in lengths or (name in stretchy and lengths[name] == 1):
                lengths[name] = size
            elif name not in stretchy or size != 1:
                lengths[name] = same_size(lengths[name], size, problem)
    if not tracer().lessons.in_loops and (large := _by_blas(operands, labels, output)) is not None:
        return large
    summed = [name for name in lengths if name not in output]
    type = common_type(*(array.type for array in operands))

    def element(outer: Index) -> Value:
        def term(inner: Index) -> Value:
            at = dict(zip((*output, *summed), (*outer, *inner), strict=True))
            product = constant(True if type == BOOL else 1)
            for array, names in zip(operands, labels, strict=True):
                index = [0 if n == 1 else at[k] for k, n in zip(names, array.shape, strict=True)]
                product = UFUNCS["multiply"](product, array.at(index))
            return product

        return total_over(tuple(lengths[name] for name in summed), term, constant(0, type), UFUNCS["add"])

    return arrays.build_or_scalar([lengths[name] for name in output], element)


def _by_blas(operands: Sequence[Array], labels: Sequence[Labels], output: Labels) -> Array | None:
    """The product of two arrays as a stack of matrix products, if those are large enough."""
    if len(operands) != 2 or common_type(*(array.type for array in operands)) != FLOAT:
        return None
    left, right = (dict(zip(names, a.shape, strict=True)) for a, names in zip(operands, labels, strict=True))
    lengths = {name: size for name, size in (left | right).items() if isinstance(size, int)}
    if (len(left), len(right)) != tuple(map(len, labels)) or not all(
        lengths.get(name) == size for name, size in (*left.items(), *right.items())
    ):
        return None
    stack = [name for name in output if name in left and name in right]
    rows, columns = ([name for name in output if name not in other] for other in (right, left))
    inner = [name for name in left if name in right and name not in output]
    count, m, k, n = (math.prod(lengths[name] for name in names) for names in (stack, rows, inner, columns))
    made = [*stack, *rows, *columns]
    if min(m, k, n) < _BLAS_SIDE or m * k * n < _BLAS_WORK or not count or len(made + inner) < len(lengths):
        return None
    orders = [*stack, *rows, *inner], [*stack, *inner, *columns]
    a, b = (
        _rearranged(as_array(astype(array, float, copy=False)), names, order)
        for array, names, order in zip(operands, labels, orders, strict=True)
    )
    product = calls.call(_stacked_product, a, b, (count, m, k, n), tuple(lengths[name] for name in made))
    return arrays.copy(_rearranged(product, made, output))


def _stacked_product(a: np.ndarray, b: np.ndarray, sides: Sequence[int], shape: Sequence[int]) -> np.ndarray:
    count, m, k, n = sides
    stack = () if count == 1 else (count,)
    matrices = a.reshape((*stack, m, k)), b.reshape((*stack, k, n))
    return for_each_matrix(factorisations.large_product, *matrices).reshape(shape)


@overload("numpy.matmul", "operator.matmul")
def matmul(x1: Operand, x2: Operand) -> Computed:
    if hasattr(x1, "tocsr") or hasattr(x2, "tocsr"):
        return calls.call(_sparse_product, x1, x2)
    a, b = as_array(x1), as_array(x2)
    if not a.ndim or not b.ndim:
        raise ValueError("`@` needs arrays, not single numbers; use `*`")
    batch = list(range(max(a.ndim, b.ndim) - 2))
    rows, columns = ["row"] * (a.ndim > 1), ["column"] * (b.ndim > 1)
    left: Labels = [*batch[len(batch) - max(a.ndim - 2, 0) :], *rows, "inner"]
    right: Labels = [*batch[len(batch) - max(b.ndim - 2, 0) :], "inner", *columns]
    return contract([a, b], [left, right], [*batch, *rows, *columns], batch)


def _sparse_product(left: Any, right: Any) -> np.ndarray:
    if hasattr(right, "tocsr"):
        return _sparse_product(right.T, np.transpose(left)).T
    if left.shape[1] != len(right):
        raise ValueError(f"the shapes {left.shape} and {np.shape(right)} do not match in this product")
    entries = left.tocsr().tocoo()
    result = np.zeros((left.shape[0], *np.shape(right)[1:]))
    weights = entries.data.reshape((-1,) + (1,) * (np.ndim(right) - 1))
    np.add.at(result, entries.row, weights * right[entries.col])
    return result


@function_and_method("dot")
def _dot(a: Operand, b: Operand) -> Computed:
    left, right = as_array(a), as_array(b)
    if not left.ndim or not right.ndim:
        return broadcasting.map_elements(UFUNCS["multiply"], left, right)
    return matmul(left, right) if right.ndim <= 2 else _tensordot(left, right, (-1, -2))


@overload("numpy.inner")
def _inner(a: Operand, b: Operand) -> Computed:
    return _tensordot(a, b, (-1, -1)) if as_array(a).ndim and as_array(b).ndim else _dot(a, b)


overload("numpy.vdot")(lambda a, b: matmul(ravel(a), ravel(b)))
overload("numpy.outer")(lambda a, b: contract([ravel(a), ravel(b)], "ij", "ij"))


@overload("numpy.tensordot")
def _tensordot(a: Operand, b: Operand, axes: int | Sequence[Axis] = 2) -> Computed:
    left, right = as_array(a), as_array(b)
    known(axes, "axes")
    pairs = (list(range(-axes, 0)), list(range(axes))) if isinstance(axes, int) else axes
    shared = dict(zip(some_axes(pairs[1], right.ndim), some_axes(pairs[0], left.ndim), strict=True))
    labels = list(range(left.ndim)), [shared.get(k, left.ndim + k) for k in range(right.ndim)]
    kept = [name for names in labels for name in names if name not in shared.values()]
    return contract([left, right], labels, kept)


def _rearranged(array: Array, labels: Labels, output: Labels) -> Array:
    """A view, as in NumPy, so that `np.einsum("ii->i", a)[:] += 1` changes `a`."""
    lengths: dict[int | str, Size] = {}
    for name, size in zip(labels, array.shape, strict=True):
        lengths[name] = same_size(lengths.get(name, size), size, "axes with one subscript differ in length")
    return array.view([lengths[name] for name in output], lambda at: [at[output.index(k)] for k in labels])


@overload("numpy.einsum")
def _einsum(subscripts: str, *operands: Operand, optimize: object = False) -> Computed:
    """`optimize` changes only the order of the arithmetic, which is chosen here anyway."""
    if not isinstance(subscripts, str):
        raise CompileError("`np.einsum` needs its subscripts as text in compiled code.")
    inputs, arrow, wanted = subscripts.replace(" ", "").partition("->")
    terms, given = inputs.split(","), [as_array(operand) for operand in operands]
    if len(terms) != len(given):
        raise ValueError(f"einsum has {len(terms)} subscripts for {len(given)} operands")
    spans = [array.ndim - len(term.replace("...", "")) for term, array in zip(terms, given, strict=True)]
    if any(span < 0 or (span and "..." not in term) for term, span in zip(terms, spans, strict=True)):
        raise ValueError(f"the einsum subscripts {subscripts!r} do not match the dimensions of the operands")
    batch = string.digits[: max(spans)]
    labels = [term.replace("...", batch[len(batch) - n :]) for term, n in zip(terms, spans, strict=True)]
    unpaired = "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    output = wanted.replace("...", batch) if arrow else batch + unpaired
    if len(set(output)) < len(output) or not set(output) <= set("".join(labels)):
        raise ValueError(f"the output of the einsum {subscripts!r} has a repeated or unknown subscript")
    if len(given) == 1 and output and set(output) == set(labels[0]):
        return _rearranged(given[0], labels[0], output)
    while len(given) > 2:  # two at a time, keeping only the axes that are still needed
        kept = "".join(c for c in dict.fromkeys(labels[0] + labels[1]) if c in output + "".join(labels[2:]))
        given[:2] = [as_array(contract(given[:2], labels[:2], kept, labels[0] + labels[1]))]
        labels[:2] = [kept]
    return contract(given, labels, output, "".join(labels))


@substitute("numpy.trace", "numpy.ndarray.trace")
def _trace(a: Numeric, offset: int = 0, axis1: int = 0, axis2: int = 1) -> np.ndarray:
    return np.sum(np.diagonal(a, offset, axis1, axis2), axis=-1)


@substitute("numpy.kron")
def _kron(a: Numeric, b: Numeric) -> np.ndarray:
    ndim = max(np.ndim(a), np.ndim(b))
    left, right = np.array(a, ndmin=ndim), np.array(b, ndmin=ndim)
    odd, even = tuple(range(1, 2 * ndim, 2)), tuple(range(0, 2 * ndim, 2))
    blocks = np.expand_dims(left, odd) * np.expand_dims(right, even)
    return np.reshape(blocks, [m * n for m, n in zip(left.shape, right.shape, strict=True)])


@substitute("numpy.cross")
def _cross(a: Numeric, b: Numeric) -> np.ndarray:
    a, b = np.asarray(a), np.asarray(b)
    if not a.shape[-1] == b.shape[-1] == 3:
        raise CompileError("`np.cross` takes only vectors of length 3 in compiled code.")
    return a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]


@substitute("numpy.vecdot", "numpy.linalg.vecdot")
def _vecdot(x1: np.ndarray, x2: np.ndarray, /, *, axis: int = -1) -> np.ndarray:
    return np.einsum("...i,...i", np.moveaxis(x1, axis, -1), np.moveaxis(x2, axis, -1))


@substitute("numpy.linalg.multi_dot")
def _multi_dot(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.dot(arrays[0], _multi_dot(arrays[1:]))


@substitute("numpy.linalg.matrix_power")
def _matrix_power(a: np.ndarray, n: int) -> np.ndarray:
    square, remaining = np.linalg.inv(a) if n < 0 else np.array(a), abs(n)
    result = np.zeros_like(square) + np.eye(square.shape[-1], dtype=square.dtype)
    while remaining > 0:
        if remaining % 2:
            result = result @ square
        square, remaining = square @ square, remaining // 2
    return result
