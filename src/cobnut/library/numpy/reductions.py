"""Sums, extremes and running totals, and the methods of ufuncs."""

import math
from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.registry import overload, substitute, substitute_method
from cobnut.compiler.frontend.values import arrays, broadcasting, indexing
from cobnut.compiler.frontend.values.arrays import Array, Index, Scalar, Size, as_array
from cobnut.compiler.ir.builder import current
from cobnut.compiler.ir.emit import apply, fold, for_each, require, select
from cobnut.compiler.ir.nodes import BOOL, FLOAT, INT, INT_MAX, INT_MIN, Value, constant
from cobnut.compiler.runtime.intrinsics import stop_gradient
from cobnut.library.arguments import element_type, function_and_method, known, only_default, some_axes
from cobnut.library.numpy.elementwise import UFUNCS, astype, clamped, is_finite, is_nan
from cobnut.library.numpy.shapes import ravel, with_axis
from cobnut.library.signatures import Axis, Computed, DType, Numeric, Operand

_UNROLLED = 4  # lengths up to which a reduction is written out
_NEUTRAL = {
    "add": 0, "multiply": 1, "maximum": -math.inf, "minimum": math.inf, "fmax": math.nan, "fmin": math.nan,
    "logical_and": True, "logical_or": False, "logaddexp": -math.inf, "hypot": 0.0,
}  # fmt: skip

Combine = Callable[[Value, Value], Value]


def total_over(
    shape: arrays.Shape, term: Callable[[Index], Value], start: Value, combine: Combine = Value.__add__
) -> Value:
    """Combine `term(index)` over a whole shape."""

    def nest(index: list[Size], total: Value) -> Value:
        if len(index) == len(shape):
            return combine(total, term(index))
        length = shape[len(index)]
        if isinstance(length, int) and length <= _UNROLLED and len(index) == len(shape) - 1:
            for i in range(length):
                total = nest([*index, i], total)
            return total
        return fold(length, lambda i, so_far: [nest([*index, i], so_far)], [total])[0]

    return nest([], start)


def along(a: Operand, axis: Axis, keepdims: bool, summarise: Callable[[Array], Value]) -> Computed:
    """Apply `summarise` to each sub-array that spans the given axes."""
    array = as_array(a)
    axes = sorted(some_axes(axis, array.ndim)) if array.ndim or axis not in (0, -1) else []
    kept = [k for k in range(array.ndim) if k not in axes or known(keepdims, "keepdims")]

    def element(outer: Index) -> Value:
        def locate(inner: Index) -> Index:
            index = dict(zip(kept, outer, strict=True)) | dict(zip(axes, inner, strict=True))
            return [index[k] for k in range(array.ndim)]

        return summarise(array.view([array.shape[k] for k in axes], locate))

    return arrays.build_or_scalar([1 if k in axes else array.shape[k] for k in kept], element)


def _result_type(name: str, type: str) -> str:
    if name.startswith("logical"):
        return BOOL
    if name in ("logaddexp", "hypot"):
        return FLOAT
    return INT if type == BOOL and name in ("add", "multiply") else type


def _start(name: str, type: str) -> Value:
    neutral = _NEUTRAL[name]
    if type != FLOAT and not math.isfinite(neutral):
        return constant("min" in name if type == BOOL else INT_MAX if "min" in name else INT_MIN, type)
    return constant(neutral, type)


def _reducer(name: str) -> Callable[..., Computed]:
    def reduce(
        a: Operand,
        axis: Axis = None,
        dtype: DType = None,
        out: None = None,
        keepdims: bool = False,
        initial: Scalar | None = None,
        where: Operand = True,
    ) -> Computed:
        only_default(out=(out, None))
        array = as_array(a if dtype is None else astype(a, dtype))
        start = _start(name, element_type(dtype, _result_type(name, array.type)))
        if where is not True:
            array = as_array(broadcasting.map_elements(select, where, array, start))

        def summarise(part: Array) -> Value:
            if name.endswith(("max", "min", "imum")) and initial is None:
                require(part.size > 0, ValueError, f"an array of size zero has no {name}")
            total = total_over(part.shape, part.at, start, UFUNCS[name])
            return (
                total if initial is None else UFUNCS[name](total, current().convert(initial, total.element))
            )

        return along(array, axis, keepdims, summarise)

    return reduce


def _without_dtype(name: str) -> Callable[..., Computed]:
    reduce = _reducer(name)
    return lambda a, axis=None, out=None, keepdims=False, initial=None, where=True: reduce(
        a, axis, None, out, keepdims, initial, where
    )


function_and_method("sum")(_reducer("add"))
function_and_method("prod")(_reducer("multiply"))
for _name, _ufunc in {"max": "maximum", "min": "minimum", "all": "logical_and", "any": "logical_or"}.items():
    function_and_method(_name)(_without_dtype(_ufunc))
for _name, _ufunc in {"amax": "maximum", "amin": "minimum", "nanmax": "fmax", "nanmin": "fmin"}.items():
    overload(f"numpy.{_name}")(_without_dtype(_ufunc))


def _position_of(better: Combine) -> Callable[..., Computed]:
    def first_best(part: Array) -> Value:
        flat = ravel(part)
        require(flat.size > 0, ValueError, "an empty array has no largest or smallest element")

        def step(i: Value, best: Value, value: Value) -> list[Value]:
            new = flat.at([i])
            wins = (better(new, value) | is_nan(new)) & ~is_nan(value)
            return [select(wins, i, best), select(wins, new, value)]

        return clamped(fold(flat.size, step, [0, flat.at([0])])[0], flat.size - 1)

    return lambda a, axis=None, *, keepdims=False: along(a, axis, keepdims, first_best)


function_and_method("argmax")(_position_of(Value.__gt__))
function_and_method("argmin")(_position_of(Value.__lt__))


def _running(name: str) -> Callable[..., Computed]:
    def accumulate(a: Operand, axis: int | None = None, dtype: DType = None) -> Array:
        array, axis = with_axis(a, axis)
        type = element_type(dtype, _result_type(name, array.type))
        result = arrays.empty(type, array.shape, zeroed=False)

        def run(outer: Sequence[Value]) -> None:
            def step(i: Value, so_far: Value) -> list[Value]:
                index = [*outer[:axis], i, *outer[axis:]]
                total = UFUNCS[name](so_far, current().convert(array.at(index), type))
                result.put(index, total)
                return [total]

            fold(array.shape[axis], step, [_start(name, type)])

        for_each(array.shape[:axis] + array.shape[axis + 1 :], run)
        return result

    return accumulate


function_and_method("cumsum")(_running("add"))
function_and_method("cumprod")(_running("multiply"))


def _log_sum_exp(part: Array) -> Value:
    if part.shape == (2,):
        return apply("logaddexp", part.at([0]), part.at([1]))
    largest = total_over(
        part.shape, lambda i: apply("stop_gradient", part.at(i)), constant(-math.inf), UFUNCS["maximum"]
    )
    shift = select(is_finite(largest), largest, 0.0)
    total = total_over(part.shape, lambda i: apply("exp", part.at(i) - shift), constant(0.0))
    return apply("log", total) + shift


@substitute("scipy.special.logsumexp")
def _logsumexp(a: Numeric, axis: Axis = None, b: Numeric | None = None, keepdims: Any = False) -> Numeric:
    if b is None:
        return np.logaddexp.reduce(np.atleast_1d(a), axis=axis, keepdims=keepdims)
    a = np.where(np.asarray(b) == 0, -np.inf, a)
    largest = np.max(stop_gradient(a), axis=axis, keepdims=True)
    shift = np.where(np.isfinite(largest), largest, 0.0)
    result = np.log(np.sum(b * np.exp(a - shift), axis=axis, keepdims=True)) + shift
    return result if keepdims else np.squeeze(result, axis=axis)


@substitute("scipy.special.softmax")
def _softmax(x: Numeric, axis: Axis = None) -> np.ndarray:
    weights = np.exp(np.asarray(x) - np.max(stop_gradient(x), axis=axis, keepdims=True))
    return weights / np.sum(weights, axis=axis, keepdims=True)


@substitute("scipy.special.log_softmax")
def _log_softmax(x: Numeric, axis: Axis = None) -> np.ndarray:
    largest = np.max(stop_gradient(x), axis=axis, keepdims=True)
    shifted = np.asarray(x) - np.where(np.isfinite(largest), largest, 0.0)
    return shifted - np.log(np.sum(np.exp(shifted), axis=axis, keepdims=True))


# The methods of ufuncs


def _name_of(ufunc: np.ufunc, known_names: Container[str]) -> str:
    if ufunc.__name__ not in known_names:
        raise CompileError(f"This method of `np.{ufunc.__name__}` is not supported.", "Write it as a loop.")
    return ufunc.__name__


@substitute_method("numpy.ufunc", "reduce", interpreted=False)
def _reduce(ufunc: np.ufunc, array: Operand, axis: Axis = 0, *, keepdims: bool = False) -> Computed:
    if ufunc is np.logaddexp:
        return along(array, axis, keepdims, _log_sum_exp)
    return _reducer(_name_of(ufunc, _NEUTRAL))(array, axis, keepdims=keepdims)


@substitute_method("numpy.ufunc", "accumulate", interpreted=False)
def _accumulate(ufunc: np.ufunc, array: Operand, axis: int = 0) -> Computed:
    return _running(_name_of(ufunc, _NEUTRAL.keys() - {"hypot"}))(array, axis)


@substitute_method("numpy.ufunc", "reduceat")
def _reduceat(ufunc: np.ufunc, array: np.ndarray, indices: Numeric, axis: int = 0) -> np.ndarray:
    rows, starts = np.moveaxis(array, axis, 0), np.asarray(indices)
    if np.any((starts < 0) | (starts >= len(rows))):
        raise IndexError("an index given to reduceat is out of bounds")
    ends = np.maximum(np.append(starts[1:], len(rows)), starts + 1)
    totals = np.array([ufunc.reduce(rows[a:b]) for a, b in zip(starts, ends, strict=True)])
    return np.moveaxis(totals, 0, axis)


@substitute_method("numpy.ufunc", "outer")
def _outer(ufunc: np.ufunc, a: Numeric, b: Numeric) -> np.ndarray:
    return ufunc(np.reshape(a, np.shape(a) + (1,) * np.ndim(b)), b)


@substitute_method("numpy.ufunc", "at", interpreted=False)
def _at(ufunc: np.ufunc, a: Operand, indices: Operand, b: Operand) -> None:
    name, target = _name_of(ufunc, UFUNCS), indexing.region(arrays.writable(a), indices)[0]
    values = broadcasting.broadcast_to(arrays.copy(as_array(b)), target.shape)
    if name == "add" and target.type != BOOL:
        for_each(target.shape, lambda at: target.add(at, values.at(at)))
    else:
        for_each(target.shape, lambda at: target.put(at, UFUNCS[name](target.at(at), values.at(at))))
