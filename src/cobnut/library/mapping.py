"""Calling the user's function for each element, piece or row of an array."""

from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend import calls
from cobnut.compiler.frontend.arrays import Array, as_array, map_elements
from cobnut.compiler.frontend.heap import Retrace, heap
from cobnut.compiler.frontend.registry import overload, substitute, substitute_method
from cobnut.compiler.ir.builder import current
from cobnut.compiler.ir.nodes import FLOAT, Value
from cobnut.library.arguments import element_type, only_default
from cobnut.library.elementwise import as_scalar


class _Vectorised(calls.Traceable):
    def __init__(self, pyfunc: Any, otypes: Any = None) -> None:
        self.pyfunc, self.otypes, self.excluded, self.signature = pyfunc, otypes, (), None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return _call_vectorised(self, *args, **kwargs)


overload("numpy.vectorize")(_Vectorised)


@substitute_method("numpy.vectorize", "__call__", interpreted=False)
def _call_vectorised(vectorised: Any, *args: Any, **kwargs: Any) -> Any:
    only_default(signature=(vectorised.signature, None))
    given: dict[Any, Any] = dict(enumerate(args)) | kwargs
    varying = [key for key in given if key not in vectorised.excluded]
    depth = heap().block.depth

    def element(*scalars: Value) -> Value:
        values = given | dict(zip(varying, scalars, strict=True))
        try:
            result = calls.call(
                vectorised.pyfunc, *(values[k] for k in range(len(args))), **{k: values[k] for k in kwargs}
            )
        except Retrace as signal:
            if signal.block.depth == depth + 1 and signal.block is heap().block:
                raise CompileError(
                    "A vectorised function must not write to arrays or lists outside it."
                ) from None
            raise
        if isinstance(result, (tuple, Array)) and as_array(result).ndim:
            raise CompileError(
                "A vectorised function must return one number.", "Vectorise each result on its own."
            )
        return (
            current().convert(as_scalar(result), element_type(vectorised.otypes[0], FLOAT))
            if vectorised.otypes
            else as_scalar(result)
        )

    return map_elements(element, *(given[key] for key in varying))


@substitute("numpy.piecewise")
def _piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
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
def _apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    rows = np.moveaxis(arr, axis, -1)
    results = np.array([func1d(row, *args, **kwargs) for row in rows.reshape(-1, rows.shape[-1])])
    extra = list(range(results.ndim - 1))
    results = results.reshape(rows.shape[:-1] + results.shape[1:])
    return np.moveaxis(results, [rows.ndim - 1 + k for k in extra], [axis % rows.ndim + k for k in extra])
