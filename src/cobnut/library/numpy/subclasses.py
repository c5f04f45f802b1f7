"""`np.matrix` and masked arrays. Each says what a function means for it, and refuses those it does not know.

The front end hands `applied` the entry's name, and the function as it is for plain arrays.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.calling.calls import ArraySubclass
from cobnut.compiler.frontend.registry import substitute
from cobnut.compiler.runtime.intrinsics import is_known
from cobnut.library.signatures import Axis, DType, Function, Numeric


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ELEMENTWISE = _names(
    "add sub subtract mul multiply neg negative pos abs absolute fabs square power exp expm1 log1p sin cos "
    "arctan sinh cosh tanh lt le gt ge"
)
_DIVISIONS, _SIZES = _names("truediv divide"), _names("shape size ndim")
_REDUCTIONS = _names("sum mean prod max min amax amin var std")
_OUTSIDE_DOMAIN: dict[str, Callable[[Any], Any]] = {
    "sqrt": lambda x: x < 0,
    **dict.fromkeys(("log", "log2", "log10"), lambda x: x <= 0),
}
_GIVE_MATRICES = _names("dot matmul inv pinv solve cholesky transpose T copy reshape kron matrix_power")
_GIVE_MATRICES |= _names("hstack vstack concatenate") | _ELEMENTWISE | _DIVISIONS | set(_OUTSIDE_DOMAIN)
_IGNORE_MATRICES = _names("array asarray det slogdet norm item tolist diag outer") | _SIZES
_GIVE_ARRAYS = _names("numpy.trace numpy.copy numpy.ravel") | {
    f"scipy.linalg.{name}" for name in ("inv", "solve", "cholesky", "cho_factor", "expm")
}


_UNWRAP = "Convert it with `np.asarray`."
_UNMASK = "Use `y.compressed()`, or `y.filled(np.nan)` with `np.nansum`."


def _refusal(name: str, kind: str, advice: str) -> CompileError:
    return CompileError(f"{name} is not supported on {kind} that meets a parameter.", advice)


class Matrix(ArraySubclass):
    imitates = np.matrix

    def __init__(self, values: Any) -> None:
        self.A = np.atleast_2d(values)
        if self.A.ndim > 2:
            raise ValueError("a matrix must have two dimensions")

    I = property(lambda self: (np.linalg.inv if len(self) == self.A.shape[1] else np.linalg.pinv)(self))  # noqa: E741
    A1 = property(lambda self: self.A.ravel())

    def __len__(self) -> int:
        return len(self.A)

    def unwrapped(self) -> object:
        return self.A

    def __getitem__(self, key: Any) -> Any:
        item = self.A[key]
        if np.ndim(item) == 0:
            return item
        is_column = item.ndim == 1 and isinstance(key, tuple) and len(key) > 1 and np.isscalar(key[1])
        return Matrix(item[:, None] if is_column else item)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.A[key] = _numbers(value)


def _numbers(value: Any) -> Any:
    if isinstance(value, np.matrix):
        return value.A
    return [_numbers(item) for item in list(value)] if isinstance(value, list | tuple) else value


def _on_matrices(path: str, plain: Function, args: list[Any], kwargs: dict[str, Any]) -> Any:
    name, given = path.rpartition(".")[2], [a.A if isinstance(a, np.matrix) else a for a in args]
    if name in ("hstack", "vstack", "concatenate") and isinstance(args[0], np.matrix):
        raise _refusal("Joining the rows", "a matrix", _UNWRAP)
    if name in ("hstack", "vstack", "concatenate", "array", "asarray"):
        given[0] = _numbers(args[0])
    if path == "operator.mul" and np.ndim(given[0]) and np.ndim(given[1]):
        right = Matrix(given[1]).A if isinstance(args[0], np.matrix) else given[1]
        return Matrix(np.dot(given[0], right))
    if path == "operator.pow" and isinstance(args[0], np.matrix):
        return Matrix(np.linalg.matrix_power(*given))
    if name in _REDUCTIONS and len(args) < 3 and set(kwargs) <= {"axis"}:
        axis = args[1] if len(args) > 1 else kwargs.get("axis")
        return plain(given[0]) if axis is None else Matrix(plain(given[0], axis, keepdims=True))
    is_of_numpy, solves_for_array = (
        not path.startswith("scipy."),
        name == "solve" and not isinstance(args[1], np.matrix),
    )
    if (
        name in _IGNORE_MATRICES
        or path in _GIVE_ARRAYS
        or path.startswith("scipy.stats._multivariate.")
        or solves_for_array
    ):
        return plain(*given, **kwargs)
    if (name in _GIVE_MATRICES and is_of_numpy) or path in ("numpy.ndarray.trace", "numpy.ndarray.flatten"):
        return Matrix(plain(*given, **kwargs))
    raise _refusal(f"`{name}`", "a matrix", _UNWRAP)


@substitute("numpy.asmatrix")
def _asmatrix(data: Any, dtype: DType = None) -> Matrix:
    return Matrix(np.asarray(data, dtype=dtype))


@substitute("numpy.matrix")
def _matrix(data: Any, dtype: DType = None) -> Matrix:
    return Matrix(np.array(data, dtype=dtype))


class Masked(ArraySubclass):
    """What lies under the mask is not NumPy's, so nothing gives it out. A masked number is NaN."""

    imitates = np.ma.MaskedArray

    def __init__(self, values: Any, mask: Any) -> None:
        self._values, self._mask = values, np.broadcast_to(mask, np.shape(values))

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, key: Any) -> "Masked":
        if isinstance(key, np.ma.MaskedArray) or np.ndim(self._values[key]) == 0:
            raise _refusal("This subscript", "a masked array", _UNMASK)
        return Masked(self._values[key], self._mask[key])

    def unwrapped(self) -> object:
        raise _refusal("This use", "a masked array", _UNMASK)

    def filled(self, fill_value: float) -> Numeric:
        return np.where(self._mask, np.asarray(fill_value).astype(self._values.dtype), self._values)

    def compressed(self) -> Numeric:
        return self._values[~self._mask]

    def count(self, axis: Axis = None) -> Numeric:
        return np.sum(~self._mask, axis)


def _parts(value: Any) -> tuple[Any, Any]:
    if isinstance(value, Masked):
        return value._values, value._mask
    if isinstance(value, np.ma.MaskedArray):
        return value.data, np.ma.getmaskarray(value)
    return value, False


def _reduced(name: str, array: Any, axis: Axis = None) -> Any:
    values, mask = _parts(array)
    total, count = np.sum(np.where(mask, 0, values), axis), np.sum(~mask, axis)
    result = total if name == "sum" else total / count
    if np.ndim(result):
        return Masked(result, count == 0 if name == "sum" else ~np.isfinite(result))
    return result if count > 0 else np.nan


def _on_masked(path: str, plain: Function, args: list[Any], kwargs: dict[str, Any]) -> Any:
    name, parts = path.rpartition(".")[2], [_parts(arg) for arg in args]
    given, mask = [part[0] for part in parts], parts[0][1] | parts[-1][1]
    if name in ("sum", "mean") and len(args) < 3 and set(kwargs) <= {"axis"}:
        return _reduced(name, *args, **kwargs)
    if name in _SIZES:
        return plain(*given, **kwargs)
    if name in ("T", "transpose", "ravel", "flatten", "reshape", "copy") and path != "numpy.copy":
        return Masked(plain(*given, **kwargs), plain(parts[0][1], *given[1:], **kwargs))
    is_known_ufunc = name in _ELEMENTWISE or name in _DIVISIONS or name in _OUTSIDE_DOMAIN or name == "pow"
    if kwargs or not is_known_ufunc or path.startswith("scipy."):
        raise _refusal(f"`{name}`", "a masked array", _UNMASK)
    result = plain(*given)
    if name in _OUTSIDE_DOMAIN:
        mask = mask | _OUTSIDE_DOMAIN[name](given[0])
    if name in _DIVISIONS:
        mask = mask | (np.abs(given[0]) * np.finfo(float).tiny >= np.abs(given[1]))
    return Masked(result, mask | ~np.isfinite(result) if name in ("pow", "truediv") else mask)


@substitute(ArraySubclass.RULE)
def applied(kind: type, path: str, plain: Function, args: list[Any], kwargs: dict[str, Any]) -> Any:
    return (_on_matrices if kind is np.matrix else _on_masked)(path, plain, args, kwargs)


@substitute("numpy.ma.array", "numpy.ma.MaskedArray")
def _masked_array(data: Any, *, mask: Any = None) -> Masked:
    values, before = _parts(data)
    if isinstance(data, np.matrix):
        raise _refusal("A mask", "a matrix", _UNWRAP)
    if mask is None or not is_known(np.shape(mask)) or np.shape(mask) not in ((), np.shape(values)):
        raise CompileError("A masked array needs a `mask` of its own shape in compiled code.")
    return Masked(np.asarray(values), before | np.asarray(mask, dtype=bool))


substitute("numpy.ma.masked_where")(lambda condition, a: _masked_array(a * 1, mask=condition))
substitute("numpy.ma.masked_invalid")(lambda a: _masked_array(a * 1, mask=~np.isfinite(_parts(a)[0])))
substitute("numpy.ma.sum")(lambda a, axis=None: _reduced("sum", _masked_array(a, mask=False), axis))
substitute("numpy.ma.mean")(lambda a, axis=None: _reduced("mean", _masked_array(a, mask=False), axis))
