"""Running the user's own helpers, loops and comprehensions on data, where that is safe."""

import functools
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from io import TextIOWrapper
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend import registry
from cobnut.compiler.frontend.calling import effects
from cobnut.compiler.frontend.state.objects import objects
from cobnut.compiler.frontend.state.signals import Raised, Unknowable
from cobnut.compiler.frontend.state.source import (
    captured_by,
    globals_of,
    is_installed,
    names_in,
)
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values.arrays import Traced
from cobnut.compiler.frontend.values.on_data import is_concrete, parts_of, run_now
from cobnut.data.ownership import root_of
from cobnut.data.table_kinds import library_of

_SEARCHED = 256  # items of a container from outside
_UNREPEATABLE_MODULES = ("numpy.random", "random", "_random", "secrets", "time", "uuid")
_UNREPEATABLE_NAMES = {"rvs", "random", "urandom", "now", "input"}


def refuse_if_unrepeatable(function: object) -> None:
    owner = getattr(function, "__self__", None)
    module = getattr(function, "__module__", None) or type(owner).__module__
    name = getattr(function, "__name__", "")
    if str(module).startswith(_UNREPEATABLE_MODULES) and str(module).split(".")[0] in (
        "numpy",
        *_UNREPEATABLE_MODULES,
    ):
        unrepeatable = not isinstance(function, type) and name != "default_rng"
    else:
        unrepeatable = (
            name in _UNREPEATABLE_NAMES and not isinstance(function, FunctionType | MethodType)
        ) or name == "rvs"
    reason = f"`{name}` gives another value each time, and a log density must not."
    if is_clock(function):
        raise Unknowable(reason, "Time the function from outside.")
    if unrepeatable:
        raise CompileError(reason, "Draw the numbers once, outside the function, and pass them in as data.")


def is_clock(function: object) -> bool:
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    is_date = isinstance(owner, type) and issubclass(owner, date)
    return owner is time or (is_date and name in ("now", "utcnow", "today"))


def is_log(stream: object) -> bool:
    """Whether it is the console, or a text file that is only written. A pipe may expect an answer."""
    is_file = isinstance(stream, TextIOWrapper) and isinstance(getattr(stream, "name", None), str)
    return (
        stream is sys.stdout
        or stream is sys.stderr
        or (is_file and getattr(stream, "mode", "") in ("a", "w"))
    )


def refuse_if_logging(function: object, args: Sequence[object], kwargs: dict[str, object]) -> None:
    """A file that is opened afresh to be written is more likely another program's input."""
    mode = (args[1] if len(args) > 1 else kwargs.get("mode")) if function is open else None
    if (isinstance(mode, str) and mode.startswith("a")) or is_log(getattr(function, "__self__", None)):
        raise Unknowable("Compiled code cannot use a file.", "Return derived values, and save the fit.")


def _reachable(values: Iterable[object]) -> Iterator[Any]:
    """The objects that code could get at from these values, as far as is worth looking."""
    pending, seen = [(value, 6) for value in values], set()
    while pending:
        value, depth = pending.pop()
        if isinstance(value, (int, float, str, np.generic, type)) or id(value) in seen:
            continue
        seen.add(id(value))
        yield value
        parts: list[Any] = []
        if isinstance(value, FunctionType) and not is_installed(value.__code__.co_filename):
            names = names_in(value.__code__)
            parts = [*globals_of(value), *[print] * ("print" in names)]
            parts += [*[np.random] * bool(names & _UNREPEATABLE_NAMES), *captured_by(value).values()]
        elif isinstance(value, MethodType):
            parts = [value.__func__, value.__self__]
        elif not isinstance(value, (np.ndarray, ModuleType, FunctionType, Traced)) and not library_of(value):
            parts = [part for part, _ in zip(parts_of(value), range(_SEARCHED), strict=False)]
        pending += [(part, depth - 1) for part in parts if depth]


def reaches_scratch(*values: object) -> bool:
    """Whether a library could find a run-time value deep in these, set there as an attribute."""
    return bool(objects().scratch) and not all(map(is_concrete, _reachable(values)))


def _has_effects(value: object) -> bool:
    entry = registry.find(value) if callable(value) else None
    module = (
        value.__name__
        if isinstance(value, ModuleType)
        else type(getattr(value, "__self__", value)).__module__
    )
    return (entry is not None and entry.effects) or module.startswith("numpy.random") or module == "random"


def _undoer(value: object) -> Callable[[], Any]:
    """Gives a function that puts back what an array, a container or an object holds now."""
    if isinstance(value, np.ndarray):
        return functools.partial(np.copyto, value, value.copy()) if value.flags.writeable else tuple
    if isinstance(value, list):
        return functools.partial(value.__setitem__, slice(None), value.copy())
    contents = value if isinstance(value, (dict, set)) else getattr(value, "__dict__", {})
    before: Any = contents.copy()
    return lambda: (contents.clear(), contents.update(before))


def try_running_now(action: Callable[[], object], code: object, inputs: Sequence[object]) -> tuple[bool, Any]:
    """Run a function of the user's, or a piece of one, on data. If it is unsafe or fails, it must be traced.

    Arrays that it must not change are read-only meanwhile, so that tracing then finds the write.
    """
    builder, frozen, changeable = tracer(), [], []
    if builder.lessons.loans and not builder.in_own_code:  # it may reach them by ways that cannot be seen
        return False, None
    for value in _reachable([code, *inputs]):
        home = objects().birthplace(value)
        if _has_effects(value) or not is_concrete(value):
            return False, None
        changeable += [value] if home is builder.block else []
        if isinstance(value, np.ndarray):
            if home is builder.block and objects().storages[id(root_of(value))].has_twins:
                return False, None
            frozen += [value] if home is not builder.block and value.flags.writeable else []
        elif (
            home is not None
            and home is not builder.block
            and (isinstance(value, (list, dict, set, Iterator)) or library_of(value))
        ):
            return False, None
    if not effects.may_run(code, inputs):
        return False, None
    for array in frozen:
        array.flags.writeable = False
    undoers = [_undoer(value) for value in changeable]
    try:
        return True, run_now(action)
    except Raised:
        for undo in undoers:  # tracing starts again from the top
            undo()
        return False, None
    finally:
        for array in sorted(frozen, key=lambda array: array.base is not None):
            with suppress(ValueError):
                array.flags.writeable = True
        objects().note_changed_data()
