"""Calls of NumPy's and SciPy's functions on columns and frames. Most see plain arrays; these do not."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cobnut.compiler.frontend.registry import TABLE, Overload, named
from cobnut.compiler.frontend.values import labelled
from cobnut.compiler.frontend.values.labelled import as_labelled, is_labelled
from cobnut.data.table_kinds import PANDAS

_ARRAY_LIBRARIES = ("numpy", "scipy", "math")
# Besides ufuncs, these are made of arithmetic, and so keep the labels.
_ELEMENTWISE = {
    "builtins.abs", "builtins.pow", "numpy.isposinf", "numpy.isneginf", "numpy.fix", "scipy.special.zeta",
    "scipy.special.softplus", "numpy.polynomial.polynomial.polyval", "numpy.polynomial.legendre.legval",
    "numpy.polynomial.chebyshev.chebval", "numpy.argsort", "numpy.ufunc.accumulate",
}  # fmt: skip
# NumPy hands these to the method of pandas, with defaults of its own.
_WHOLE, _BY_N = {"axis": None}, {"axis": None, "ddof": 0}
_HANDED_ON: dict[str, tuple[str, dict[str, Any]]] = {
    **{f"numpy.{name}": (name, _WHOLE) for name in ("sum", "prod", "mean", "max", "min", "any", "all")},
    **{f"numpy.{name}": (name, {}) for name in ("cumsum", "cumprod", "argmax", "argmin", "clip", "round")},
    **{f"numpy.{name}": (name, {}) for name in ("transpose", "repeat", "squeeze")},
    "numpy.amax": ("max", _WHOLE), "numpy.amin": ("min", _WHOLE), "numpy.around": ("round", {}),
    "numpy.var": ("var", _BY_N), "numpy.std": ("std", _BY_N), "builtins.round": ("round", {}),
    "copy.copy": ("copy", {}), "copy.deepcopy": ("copy", {}),
}  # fmt: skip
_RENAMED = {"a_min": "lower", "a_max": "upper", "min": "lower", "max": "upper"}

Use = Callable[[Overload, Sequence[Any], dict[str, Any]], Any]


def takes_arrays(entry: Overload) -> bool:
    return entry.name.partition(".")[0] in _ARRAY_LIBRARIES


def on_tables(use: Use, function: Any, entry: Overload, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """`use` of a library's entry, where some of the positional arguments are columns or frames."""
    if entry.name in ("numpy.matmul", "operator.matmul"):
        return labelled.product(lambda *arrays: use(entry, arrays, kwargs), *args)
    if isinstance(function, np.ufunc) or entry.name in _ELEMENTWISE or _is_operator(entry):
        return labelled.elementwise(lambda *arrays: use(entry, arrays, kwargs), *args)
    if entry.name in _HANDED_ON and is_labelled(args[0]):
        (name, defaults), table = _HANDED_ON[entry.name], as_labelled(args[0])
        if (table.library == PANDAS or not takes_arrays(entry)) and (method := named(TABLE + name)):
            options = defaults | {_RENAMED.get(key, key): value for key, value in kwargs.items()}
            by_position = {"axis"} if args[1:] else set()
            return use(method, (table, *args[1:]), {k: v for k, v in options.items() if k not in by_position})
    if entry.name == "numpy.flip" and as_labelled(args[0]).ndim == 1:
        table = as_labelled(args[0])
        axes = [labels if labels is None else labels[::-1] for labels in table.axes]
        return table.holding(use(entry, args, kwargs), axes)
    return use(entry, args, kwargs)


def _is_operator(entry: Overload) -> bool:
    return entry.name.startswith("operator.") and entry.name != "operator.getitem"
