"""A list of numbers among the data: a list wherever Python gives that a meaning, and elsewhere an array."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError


class NumberList(list[Any]):
    """`a + b` joins and `2 * a` repeats, as for any list. `a - b`, `a**2` and `a.mean()` act on `array`."""

    __slots__ = ("known",)

    def __init__(self, items: Any = (), known: np.ndarray | None = None) -> None:
        super().__init__(items)
        self.known = known  # the same numbers, until the list is changed

    def __reduce__(self) -> tuple[Any, ...]:
        return NumberList, (list(self), self.known)

    @property
    def array(self) -> np.ndarray:
        return np.array(list(self)) if self.known is None else self.known

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.array, dtype, copy=copy)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.array, name)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return NumberList(super().__getitem__(key), None if self.known is None else self.known[key])
        return super().__getitem__(key) if _is_count(key) else self.array[key]

    def copy(self) -> "NumberList":
        return self[:]  # type: ignore[no-any-return]


def _is_count(value: object) -> bool:
    return isinstance(value, (int, np.integer))


def _is_list(value: object) -> bool:
    return isinstance(value, list)


def _is_comparable(value: object) -> bool:
    if isinstance(value, (int, float)):
        raise CompileError(
            "This compares a whole list with a number, and in Python the two are never equal.",
            "To compare each item, make the list an array: `np.array(x) == 1`.",
        )
    return not hasattr(value, "__array__") or _is_list(value)


def _binary(name: str, is_pythons: Callable[[Any], bool], reflected: bool) -> Callable[[Any, Any], Any]:
    function = getattr(operator, f"__{name}__")

    def method(self: NumberList, other: object) -> Any:
        operands = [self, other][:: -1 if reflected else 1]
        if not is_pythons(other):
            return function(*(x.array if isinstance(x, NumberList) else x for x in operands))
        result = function(*(list(x) if isinstance(x, NumberList) else x for x in operands))
        return NumberList(result) if _is_list(result) else result

    return method


def _changing(name: str) -> Callable[..., Any]:
    def method(self: NumberList, *args: object, **kwargs: object) -> Any:
        self.known = None
        return getattr(list, name)(self, *args, **kwargs)

    method.__name__ = name
    return method


# For each operator, the other operands with which a list has a meaning of its own.
_ORDERS = dict.fromkeys(("lt", "le", "gt", "ge"), _is_list) | dict.fromkeys(("eq", "ne"), _is_comparable)
_ARITHMETIC = {"add": _is_list, "mul": _is_count} | dict.fromkeys(
    ("sub", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor"), lambda other: False
)
for _name, _test in (_ORDERS | _ARITHMETIC).items():
    setattr(NumberList, f"__{_name}__", _binary(_name, _test, reflected=False))
for _name, _test in _ARITHMETIC.items():
    setattr(NumberList, f"__r{_name}__", _binary(_name, _test, reflected=True))
for _name in ("__neg__", "__pos__", "__abs__", "__invert__"):
    setattr(NumberList, _name, lambda self, name=_name: getattr(self.array, name)())
for _name in (
    "append", "extend", "insert", "pop", "remove", "clear", "reverse", "sort",
    "__setitem__", "__delitem__", "__iadd__", "__imul__",
):  # fmt: skip
    setattr(NumberList, _name, _changing(_name))
