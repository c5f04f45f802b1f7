"""Work on data alone runs as ordinary Python, once, while the function is traced."""

import functools
from collections.abc import Callable, Iterable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.state.objects import objects
from cobnut.compiler.frontend.state.reachable import is_dead_proxy
from cobnut.compiler.frontend.state.signals import Raised
from cobnut.compiler.frontend.state.source import captured_by, globals_of, is_library_code, is_users
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values.arrays import Traced, stand_in
from cobnut.compiler.frontend.values.number_lists import NumberList
from cobnut.compiler.ir.nodes import Value
from cobnut.data.table_kinds import library_of

_ATOMS = (int, float, str, np.generic, type(None), type, ModuleType, range, np.ufunc)


def parts_of(value: object) -> Iterable[Any]:
    if isinstance(value, (tuple, list, set)):
        return value
    if isinstance(value, dict):
        return value.values()
    if isinstance(value, functools.partial):
        return (value.func, *value.args, *value.keywords.values())
    if isinstance(value, slice):
        return value.start, value.stop, value.step
    if hasattr(value, "__self__") and callable(value):
        return (value.__self__,)
    slots = [getattr(value, name, None) for name in getattr(type(value), "__slots__", ())]
    return (*getattr(value, "__dict__", {}).values(), *slots)


def outer_parts_of(value: object) -> Iterable[Any]:
    """With what the user's functions and methods read from around them."""
    if isinstance(value, FunctionType) and not is_library_code(value.__code__):
        return [*globals_of(value), *captured_by(value).values()]
    methods = [vars(kind).values() for kind in type(value).__mro__ if is_users(kind)]
    return [*parts_of(value), *(m for members in methods for m in members if isinstance(m, FunctionType))]


def is_concrete(*values: object) -> bool:
    """Whether nothing in the values is known only at run time."""
    pending, seen, has_loans = list(values), set(), bool(tracer().lessons.loans)
    while pending:
        value = pending.pop()
        if is_dead_proxy(value) or isinstance(value, _ATOMS) or id(value) in seen:
            continue
        seen.add(id(value))
        value = stand_in(value)
        if isinstance(value, Traced):
            if (ingredients := value.ingredients()) is None:
                return False
            pending += ingredients
        elif isinstance(value, Value) or id(value) in objects().scratch:
            return False
        elif has_loans and not _holds_only_data(value):  # anything may hold what is borrowed
            pending += outer_parts_of(value)
        elif (
            id(value) in objects().births
            or isinstance(value, (tuple, slice, functools.partial))
            or callable(value)
        ):
            pending += () if _holds_only_data(value) else parts_of(value)
    return True


def _holds_only_data(value: object) -> bool:
    is_unchanged_list = isinstance(value, NumberList) and value.known is not None
    return is_unchanged_list or isinstance(value, np.ndarray) or library_of(value) is not None


def run_now(function: Callable[..., object], /, *args: object, **kwargs: object) -> Any:
    """Call a function now. What it raises, the traced program raises."""
    try:
        result = function(*args, **kwargs)
    except (CompileError, RecursionError, MemoryError):
        raise
    except Exception as error:
        stand_ins = [type(arg).__name__ for arg in args if callable(arg) and isinstance(arg, Traced)]
        if isinstance(error, TypeError) and any(name in str(error) for name in stand_ins):
            raise CompileError(
                "This call needs a real function, and one defined inside compiled code is not.",
                "Move the definition and this call out of the log density.",
            ) from error
        raise Raised(error, tracer().location) from error
    is_shared = function is getattr and isinstance(args[0], (ModuleType, type))
    objects().adopt(result, [result] if is_shared else (function, *args, *kwargs.values()))
    return result
