"""Calling the user's function for each element, piece or row of an array."""

import functools
import operator
from collections.abc import Sequence

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.calling import calls
from cobnut.compiler.frontend.registry import overload, substitute, substitute_method
from cobnut.compiler.frontend.state.signals import Retrace
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values.arrays import Array, as_array
from cobnut.compiler.frontend.values.broadcasting import map_elements
from cobnut.compiler.ir import traits
from cobnut.compiler.ir.builder import current
from cobnut.compiler.ir.emit import select
from cobnut.compiler.ir.nodes import FLOAT, Value, constant
from cobnut.compiler.ir.operations import If, Loop
from cobnut.compiler.ir.primitives import SELECT, TO_FLOAT
from cobnut.library.arguments import element_type, only_default
from cobnut.library.numpy.elementwise import as_scalar
from cobnut.library.signatures import Computed, DType, Function, Matrix, Numeric


class _Vectorised(calls.Traceable):
    def __init__(self, pyfunc: Function, otypes: Sequence[DType] | None = None) -> None:
        self.pyfunc, self.otypes, self.excluded, self.signature = pyfunc, otypes, (), None

    def __call__(self, *args: object, **kwargs: object) -> Computed:
        return _call_vectorised(self, *args, **kwargs)


overload("numpy.vectorize")(_Vectorised)


@substitute_method("numpy.vectorize", "__call__", interpreted=False)
def _call_vectorised(vectorised: _Vectorised, *args: object, **kwargs: object) -> Computed:
    only_default(signature=(vectorised.signature, None))
    given: dict[int | str, object] = dict(enumerate(args)) | kwargs
    varying = [key for key in given if key not in vectorised.excluded]
    depth = tracer().block.depth

    def element(*scalars: Value) -> Value:
        values = given | dict(zip(varying, scalars, strict=True))
        positional, named = [values[k] for k in range(len(args))], {k: values[k] for k in kwargs}
        try:
            result = calls.call(vectorised.pyfunc, *positional, **named)
        except Retrace as signal:
            if signal.block.depth == depth + 1 and signal.block is tracer().block:
                raise CompileError(
                    "A vectorised function must not write to arrays or lists outside it."
                ) from None
            raise
        if isinstance(result, (tuple, Array)) and as_array(result).ndim:
            raise CompileError(
                "A vectorised function must return one number.", "Vectorise each result on its own."
            )
        number, otypes = as_scalar(result), vectorised.otypes
        return current().convert(number, element_type(otypes[0], FLOAT)) if otypes else number

    operands, mixed = [given[key] for key in varying], []

    def noted(*scalars: Value) -> Value:
        result = element(*scalars)
        mixed.append(result.type == FLOAT and _may_be_integer(result).constant is not False)
        return result

    results = map_elements(noted, *operands)
    if any(mixed) and not vectorised.otypes and isinstance(results, Array):
        is_integer = map_elements(lambda *scalars: _may_be_integer(element(*scalars)), *operands)
        calls.call(_refuse_truncation, results, is_integer)
    return results


def _refuse_truncation(results: np.ndarray, is_integer: np.ndarray) -> None:
    if np.any(is_integer.ravel()[:1] & (results.ravel()[:1] % 1 == 0)) and np.any(results % 1 != 0):
        raise ValueError(
            "the first result of this vectorised function is an integer, so NumPy would cut the others to "
            "integers too; write np.vectorize(..., otypes=[float])"
        )


def _may_be_integer(value: Value, depth: int = 12) -> Value:
    """Whether Python's number, on the path that is taken, may be an integer or a bool."""
    op = value.op
    if value.type != FLOAT or value in tracer().widened:
        return constant(True)
    if op is None or not depth or not tracer().widened:
        return constant(False)

    def either(condition: Value, *paths: Value) -> Value:
        a, b = (_may_be_integer(path, depth - 1) for path in paths)
        return select(condition, a, b) if tracer().is_open(condition.block) else a | b

    if op.kind is SELECT:
        return either(*op.operands)
    if isinstance(op, If):
        return either(op.operands[0], *(block.yields[op.results.index(value)] for block in op.blocks))
    if isinstance(op, Loop):
        start, end = (slots[op.results.index(value)] for slots in (op.operands, op.body.yields))
        may_skip = op.operands[0].low <= 0 or op.body.yields[0].constant is None
        return _may_be_integer(end, depth - 1) | (_may_be_integer(start, depth - 1) & may_skip)
    if op.has(traits.KEEPS_INTEGERS):
        # A whole constant may have been written as an integer.
        rest = [v for v in op.operands if not v.made_by(TO_FLOAT) and not _is_whole_constant(v)]
        flags = [_may_be_integer(v, depth - 1) for v in rest]
        return functools.reduce(operator.and_, flags) if flags else constant(False)
    return constant(False)


def _is_whole_constant(value: Value) -> bool:
    return value.constant is not None and value.constant % 1 == 0 and value not in tracer().widened


@substitute("numpy.piecewise")
def _piecewise(
    x: Numeric, condlist: Numeric, funclist: Sequence[Function | float], *args: object, **kw: object
) -> np.ndarray:
    x = np.asarray(x)
    conditions = list(np.asarray([condlist] if np.ndim(condlist) <= x.ndim else condlist, dtype=bool))
    if len(funclist) == len(conditions) + 1:
        conditions.append(~np.any(conditions, axis=0))
    result = np.zeros_like(x)
    for condition, piece in list(zip(conditions, funclist, strict=True)):
        if not x.ndim or not callable(piece):
            value = piece(x, *args, **kw) if callable(piece) else piece
            result = np.where(condition, value, result).astype(x.dtype)
        elif np.any(condition):
            result[condition] = piece(x[condition], *args, **kw)
    return result


@substitute("numpy.apply_along_axis")
def _apply_along_axis(func1d: Function, axis: int, arr: Matrix, *args: object, **kwargs: object) -> Matrix:
    rows = np.moveaxis(arr, axis, -1)
    results = np.array([func1d(row, *args, **kwargs) for row in rows.reshape(-1, rows.shape[-1])])
    extra = list(range(results.ndim - 1))
    results = results.reshape(rows.shape[:-1] + results.shape[1:])
    return np.moveaxis(results, [rows.ndim - 1 + k for k in extra], [axis % rows.ndim + k for k in extra])
