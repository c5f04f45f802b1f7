"""Which calls on data are known to have no effects, so that they may run whether or not Python would."""

import builtins
import dis
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache, partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from cobnut.compiler.frontend.state.objects import objects
from cobnut.compiler.frontend.state.source import (
    captured_by,
    code_objects,
    globals_of,
    is_library_code,
    is_users,
    names_in,
)
from cobnut.compiler.frontend.values.arrays import Traced
from cobnut.data.table_kinds import library_of

# Whether the functions of a module, and of those inside it, only compute. The longest name counts.
_MODULES = dict.fromkeys((
    "builtins", "math", "cmath", "operator", "itertools", "functools", "collections", "copy", "bisect",
    "statistics", "string", "re", "textwrap", "fractions", "decimal", "numbers", "datetime", "enum",
    "dataclasses", "types", "typing", "posixpath", "ntpath", "genericpath", "numpy", "scipy", "pandas",
    "polars", "cobnut", "json", "heapq",
), True) | dict.fromkeys((
    "numpy.ctypeslib", "numpy.f2py", "numpy.testing", "scipy.io", "scipy.datasets", "pandas.io",
    "pandas.plotting", "polars.io", "polars.config", "cobnut.cli", "cobnut.plots",
    "cobnut.report", "cobnut.results", "cobnut.inference", "cobnut.workflow",
), False)  # fmt: skip
# What has an effect even in those modules.
_EFFECTS = (
    r"(save|write|dump|sink|set_?(option|print|err|bufsize|flags|attr|context)|reset_option|delattr|open|show"
    r"|plot|boxplot|register|to_(csv|excel|json|pickle|parquet|hdf|sql|feather|stata|html|latex|xml|orc"
    r"|markdown|string|clipboard|iceberg)).*|tofile|memmap|flush|hist|info|glimpse|print|input|exec|eval"
    r"|breakpoint|__import__|insort(_left|_right)?|heap(ify|push|pop|pushpop|replace)"
    r"|_*(i?setitem|delitem|i(add|sub|mul|truediv|or|and))_*"
)
# Methods and functions that change their receiver or first argument.
CHANGES_ARRAY = {
    "fill", "sort", "put", "at", "fill_diagonal", "copyto", "place", "putmask", "resize", "partition",
    "put_along_axis", "byteswap",
}  # fmt: skip
CHANGES_CONTAINER = {
    "append", "extend", "insert", "pop", "remove", "clear", "reverse", "sort", "update", "setdefault",
    "popitem", "add", "discard", "__setitem__", "__delitem__", "__iadd__", "__imul__",
}  # fmt: skip
_CHANGES = CHANGES_CONTAINER | {
    "appendleft", "extendleft", "popleft", "rotate", "move_to_end", "subtract",
    "scatter", "insert_column", "replace_column", "drop_in_place", "next", "send", "inplace",
    "in_place",
}  # fmt: skip
_SHARED_WRITES = ("STORE_GLOBAL", "DELETE_GLOBAL", "IMPORT_NAME")
_WRITES = ("STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE", "STORE_DEREF", "DELETE_ATTR", "DELETE_SUBSCR")
_ATOMS = (int, float, complex, str, bytes, range, type(None), np.generic, np.ndarray, np.ufunc, np.dtype)
_IMPLICIT = r"__(len|iter|next|contains|bool|str|repr|format|getattr|float|array)__"
_ONLY_READ = ("Path", "PosixPath", "WindowsPath", "PurePath", "getenv")  # of modules that also have effects
_MOST_OBJECTS = 20_000


def _is_pure_module(name: str) -> bool:
    name = name.lstrip("_")  # as in `_operator`
    while name and name not in _MODULES:
        name = name.rpartition(".")[0]
    return _MODULES.get(name, False)


def _module_of(value: object) -> str:
    receiver = getattr(value, "__self__", None) if callable(value) else None
    if receiver is not None and not isinstance(receiver, ModuleType):
        value = getattr(value, "__func__", receiver)
    value = getattr(value, "__objclass__", value) if callable(value) else value
    return str((callable(value) and getattr(value, "__module__", None)) or type(value).__module__)


def changes_receiver(function: object, keywords: dict[str, object]) -> bool:
    """Whether a library's method changes its object, as a frame's do with `inplace=True`."""
    receiver, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if receiver is None or isinstance(receiver, (*_ATOMS, ModuleType, type)) or is_users(type(receiver)):
        return False
    if keywords.get("inplace") is True or keywords.get("in_place") is True:
        return True
    is_arithmetic = name in ("add", "subtract", "sort", "reverse", "clear") and library_of(receiver)
    has_state = hasattr(type(receiver), "__setitem__") and _is_pure_module(_module_of(function))
    return name in _CHANGES and has_state and not is_arithmetic


class _Inspection:
    """Looks at all that a call could get at: arguments, globals, closures, and attributes that it names."""

    def __init__(self, special: tuple[str, ...] = ("__",)) -> None:
        self.special = special  # how the names of the methods start that count though nothing names them
        self.seen: dict[int, Any] = {}
        self.names: set[str] = set()  # that the user's code mentions
        self.namespaces: list[Any] = []  # modules and classes, of which only those names matter
        self.writes = self.shares_state = False

    def finds_no_effect(self, values: Iterable[object]) -> bool:
        pending = list(values)
        while pending:
            while pending:
                if isinstance(value := pending.pop(), _ATOMS) or id(value) in self.seen:
                    continue
                self.seen[id(value)] = value
                if (parts := self._parts(value)) is None or len(self.seen) > _MOST_OBJECTS:
                    return False
                pending += parts
            pending = [member for member in self._members() if not isinstance(member, _ATOMS)]
            pending = [member for member in pending if id(member) not in self.seen]
        writes = self.writes or not self.names.isdisjoint(_CHANGES)
        return not (writes and self.shares_state) and not any(re.fullmatch(_EFFECTS, n) for n in self.names)

    def _members(self) -> Iterator[Any]:
        for namespace in self.namespaces:
            for name, member in list(vars(namespace).items()):
                is_special = name.startswith(self.special) and isinstance(member, FunctionType)
                if name in self.names or (is_special and isinstance(namespace, type)):
                    yield member

    def _parts(self, value: Any) -> Iterable[Any] | None:
        """What to look at next, or None if the value itself may have an effect."""
        if value is warnings.catch_warnings:  # it puts back what it changes
            return ()
        if isinstance(value, ModuleType):
            self.namespaces.append(value)
            return ()
        if isinstance(value, Traced):
            own = getattr(value, "node", None)  # a function defined in the traced code vets its own calls
            return () if own else value.ingredients() or ()
        if isinstance(value, CodeType):
            return self._read(value)
        if isinstance(value, FunctionType) and not is_library_code(value.__code__):
            return self._function_parts(value)
        if hasattr(type(value), "cache_info"):  # what `lru_cache` remembers changes no result
            return [value.__wrapped__]
        if isinstance(value, partial):
            return [value.func, *value.args, *value.keywords.values()]
        if isinstance(value, (property, cached_property, classmethod, staticmethod)):
            return [getattr(value, name, None) for name in ("fget", "fset", "func", "__func__")]
        if isinstance(value, type) and is_users(value):
            self.namespaces.append(value)
            return value.__bases__
        return self._object_parts(value)

    def _object_parts(self, value: Any) -> Iterable[Any] | None:
        kind = type(value)
        if not callable(value) or is_users(kind):
            self.shares_state |= not isinstance(value, (tuple, frozenset)) and not objects().is_local(value)
        if isinstance(value, (tuple, list, set, frozenset, dict)):
            items = value.values() if isinstance(value, dict) else value
            are_atoms = all(issubclass(item_kind, _ATOMS) for item_kind in set(map(type, items)))
            return [kind, *(() if are_atoms else items)]
        if is_users(kind):
            slots = [getattr(value, name, None) for name in getattr(kind, "__slots__", ())]
            return [kind, *getattr(value, "__dict__", {}).values(), *slots]
        is_method = isinstance(value, MethodType) and value.__self__ is not os.environ
        if is_method and isinstance(value.__func__, FunctionType):
            return [value.__func__, value.__self__]
        name = str(getattr(value, "__name__", "")) if callable(value) else ""
        if name in _ONLY_READ or getattr(value, "__self__", None) is os.environ:
            return () if name not in _CHANGES else None
        if not _is_pure_module(_module_of(value)) or re.fullmatch(_EFFECTS, name):
            return None
        if name in CHANGES_CONTAINER and _module_of(value) == "builtins":  # as `map(items.append, ...)`
            return None
        attributes = getattr(value, "__dict__", {})
        wrapped = [attributes.get(key) for key in ("__wrapped__", "pyfunc") if name]
        return [*wrapped, *(attributes.values() if kind.__module__ == "types" else ())]

    def _function_parts(self, function: FunctionType) -> Iterable[Any] | None:
        parts = [function.__code__, function.__defaults__, *(function.__kwdefaults__ or {}).values()]
        built_in = [
            vars(builtins).get(n) for n in names_in(function.__code__) if n not in function.__globals__
        ]
        return [*parts, *captured_by(function).values(), *globals_of(function), *built_in]

    def _read(self, outermost: CodeType) -> Iterable[Any] | None:
        for code in code_objects(outermost):
            self.names.update(code.co_names)
            keywords = (constant for constant in code.co_consts if isinstance(constant, tuple))
            self.writes |= any(word in _CHANGES for words in keywords for word in words)
            for step in dis.get_instructions(code):
                rebinds_outer = step.opname == "STORE_DEREF" and step.argval in outermost.co_freevars
                if step.opname in _SHARED_WRITES or rebinds_outer:
                    return None
                self.writes |= step.opname in _WRITES or step.argrepr in ("+=", "-=", "*=", "/=", "|=", "&=")
        return ()


def acts_when_used(value: object) -> bool:
    """Whether a loop over it, a test or the like may have an effect, though no call is written."""
    if isinstance(value, (Iterator, defaultdict)):
        return objects().birthplace(value) is None
    if not (methods := _implicit_methods(type(value))):  # type: ignore[arg-type]
        return False
    inspection = _Inspection(special=())
    inspection.shares_state = not objects().is_local(value)
    inspection.namespaces = [kind for kind in type(value).__mro__ if is_users(kind)]
    return not inspection.finds_no_effect(methods)


@lru_cache(maxsize=1024)
def _implicit_methods(kind: type) -> list[object]:
    members = (item for base in kind.__mro__ if is_users(base) for item in vars(base).items())
    found = (
        member
        for name, member in members
        if isinstance(member, FunctionType) and re.fullmatch(_IMPLICIT, name)
    )
    return [method for method in found if not is_library_code(method.__code__)]


def is_pure(function: object, arguments: Iterable[object] = ()) -> bool:
    """Whether the call is known to do nothing but give a result. `function` may also be a piece of code."""
    code = function if isinstance(function, CodeType) else getattr(function, "__code__", None)
    owner = function if isinstance(function, type) else type(function)
    if (code is None or is_library_code(code)) and not is_users(owner):
        # A library calls the functions among its arguments, and only reads the rest.
        arguments = [argument for argument in arguments if callable(argument)]
    return _Inspection().finds_no_effect([function, *arguments])
