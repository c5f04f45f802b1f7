"""An array that knows that its first two axes are a fit's draws and chains.

By its shape alone, `fit["a"] - fit["b"]` could as well be a table with a column for each chain. So the
knowledge lasts through whatever leaves those two axes alone, and anything else gives a plain array.
"""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

_ELEMENTWISE = {np.where, np.clip, np.round, np.around, np.copy, np.nan_to_num, np.select, np.sinc}
_ALONG_AN_AXIS = {
    *(np.sum, np.prod, np.mean, np.average, np.median, np.std, np.var, np.ptp, np.linalg.norm),
    *(np.min, np.max, np.argmin, np.argmax, np.any, np.all, np.count_nonzero),
    *(np.cumsum, np.cumprod, np.diff, np.sort, np.take, np.concatenate, np.stack, np.expand_dims),
}


class ChainDraws(np.ndarray):
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        result = getattr(ufunc, method)(*_plain(inputs), **_plain(options))
        if "out" in options:
            return options["out"][0] if ufunc.nout == 1 else options["out"]
        if ufunc is np.matmul:
            is_kept = inputs[0] is self and self.ndim > 2 and np.ndim(inputs[1]) <= 2
        elif method == "__call__":
            is_kept = ufunc.signature is None and np.ndim(result) == self.ndim
        else:
            is_kept = method in ("reduce", "accumulate") and _is_later(options.get("axis", 0), self.ndim)
        return self._like(result) if is_kept else result

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        result = function(*_plain(args), **_plain(options))
        if function in _ELEMENTWISE:
            return self._like(result) if np.ndim(result) == self.ndim else result
        if function not in _ALONG_AN_AXIS or not isinstance(result, np.ndarray):
            return result
        is_kept = _is_later(_axis_in(function, args, options), max(self.ndim, result.ndim))
        return self._like(result) if is_kept else result

    def __getitem__(self, key: Any) -> Any:
        result, parts = np.asarray(self)[key], key if isinstance(key, tuple) else (key,)
        if parts and parts[0] is Ellipsis:
            n_indexed = sum(part is not None for part in parts[1:])
            parts = (slice(None),) * (self.ndim - n_indexed) + parts[1:]
        is_kept = all(isinstance(part, slice) or part is Ellipsis for part in parts[:2])
        return result.view(ChainDraws) if is_kept and np.ndim(result) >= 2 else result

    def _like(self, result: Any) -> Any:
        is_like = type(result) is np.ndarray and result.ndim >= 2 and result.shape[:2] == self.shape[:2]
        return result.view(ChainDraws) if is_like else result

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)  # so that a pickle opens without cobnut

    @property
    def T(self) -> np.ndarray:  # type: ignore[override]
        return np.asarray(self).T

    def pooled(self) -> np.ndarray:
        """With one axis for the draws of all chains."""
        return np.asarray(self).reshape(-1, *self.shape[2:]) if self.ndim >= 2 else np.asarray(self)


def _giving_plain(name: str) -> Callable[..., object]:
    return lambda self, *args, **options: getattr(np.asarray(self), name)(*args, **options)


def _as_function(name: str) -> Callable[..., object]:
    return lambda self, *args, **options: getattr(np, name)(self, *args, **options)


for _name in ("ravel", "flatten", "reshape", "transpose", "swapaxes", "squeeze", "diagonal", "repeat", "dot"):
    setattr(ChainDraws, _name, _giving_plain(_name))
for _name in ("mean", "std", "var", "argmin", "argmax", "take", "round"):
    setattr(ChainDraws, _name, _as_function(_name))


def _plain(value: Any) -> Any:
    if isinstance(value, ChainDraws):
        return value.view(np.ndarray)
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return {key: _plain(item) for key, item in value.items()} if type(value) is dict else value


def _axis_in(function: Callable[..., object], args: tuple[object, ...], options: dict[str, object]) -> Any:
    if function is np.concatenate:  # which has no signature in some versions
        return options.get("axis", args[1] if len(args) > 1 else 0)
    bound = inspect.signature(function).bind(*args, **options)
    bound.apply_defaults()
    return bound.arguments["axis"]


def _is_later(axis: Any, ndim: int) -> bool:
    """Whether these axes all come after those of the draws and the chains."""
    return axis is not None and ndim > 2 and bool(np.all(np.asarray(axis) % ndim >= 2))
