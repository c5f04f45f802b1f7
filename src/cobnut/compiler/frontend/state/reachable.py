"""Which objects some data lead to. A result that is not among them is new."""

import gc
import weakref
from collections.abc import Container, Iterable
from contextlib import suppress
from itertools import islice
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from cobnut.compiler.frontend.state.source import (
    globals_of,
    is_installed,
    is_library_code,
    is_own,
    is_users,
)
from cobnut.compiler.ir.nodes import Block, Value

ATOMS = (int, float, complex, str, bytes, range, type(None), np.generic, np.dtype)
SHARED = (type, ModuleType, BuiltinFunctionType, np.ufunc)  # which no call makes
_OPAQUE = (CodeType, FrameType, np.ufunc)


def is_dead_proxy(value: object) -> bool:
    """A weak proxy whose object has gone. Even `isinstance` raises for it."""
    if type(value) in weakref.ProxyTypes:
        try:
            return not value.__class__
        except ReferenceError:
            return True
    return False


def note_reachable(sources: Iterable[object], found: dict[int, object], own: Container[int]) -> None:
    """Add to `found`, which is not searched again. Objects whose ids are `own` are only passed through."""
    passed: dict[int, object] = {}
    # An object that was searched before may have cached the result since.
    pending = [part for source in sources for part in (source, *_attributes(source).values())]
    while pending:
        value = pending.pop()
        if is_dead_proxy(value) or isinstance(value, (*ATOMS, Value, Block)):
            continue
        if id(value) in found or id(value) in passed:
            continue
        if id(value) in own or isinstance(value, tuple):
            passed[id(value)] = value
        else:
            found[id(value)] = value
        parts = list(_parts(value))
        pending += () if all(issubclass(kind, ATOMS) for kind in set(map(type, parts))) else parts


class Caches:
    """The dicts and `lru_cache`s among objects that were found. The user's code may add a result to those."""

    def __init__(self, found: dict[int, object]) -> None:
        self.found, self.n_seen = found, 0
        self.sizes: dict[int, int] = {}

    def note_growth(self, own: Container[int]) -> None:
        for key, size in list(self.sizes.items()):
            if _size(cache := self.found[key]) != size:
                self.sizes[key] = _size(cache)
                note_reachable(_parts(cache), self.found, own)

    def note_new(self) -> None:
        for key in islice(reversed(self.found), len(self.found) - self.n_seen):
            if isinstance(value := self.found[key], dict) or hasattr(type(value), "cache_info"):
                self.sizes[key] = _size(value)
        self.n_seen = len(self.found)


def may_remember(function: object) -> bool:
    """Whether calling it may run the user's code, or fill a cache."""
    code = getattr(function, "__code__", None)
    return hasattr(type(function), "cache_info") or (
        isinstance(code, CodeType) and not is_installed(code.co_filename)
    )


def _size(cache: Any) -> int:
    return len(cache) if isinstance(cache, dict) else int(cache.cache_info().misses)


def _parts(value: object) -> Iterable[object]:
    if isinstance(value, np.ndarray):
        return [value.base, *(value.flat if value.dtype == object else ())]
    if isinstance(value, FunctionType):
        own_parts = value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value)
        return [*own_parts, *(() if is_library_code(value.__code__) else globals_of(value))]
    if isinstance(value, (ModuleType, type)):  # a library's would lead to the whole interpreter
        is_searched = is_users(value) if isinstance(value, type) else _is_users_module(value)
        return [member for name, member in vars(value).items() if name[:2] != "__"] if is_searched else ()
    if isinstance(value, _OPAQUE) or (isinstance(value, dict) and "__builtins__" in value):
        return ()
    if ingredients := getattr(type(value), "ingredients", None):  # one of the front end's own stand-ins
        return ingredients(value) or ()
    return [*gc.get_referents(value), _attributes(value) or None]


def _is_users_module(module: ModuleType) -> bool:
    filename = vars(module).get("__file__")
    return isinstance(filename, str) and not is_installed(filename) and not is_own(filename)


def _attributes(value: object) -> dict[str, object]:
    is_instance = not isinstance(value, SHARED) and not hasattr(type(value), "ingredients")
    if is_instance and type(value).__dictoffset__ and not isinstance(value, Value):
        with suppress(TypeError):  # a class written in C may hide its dict
            return vars(value)
    return {}
