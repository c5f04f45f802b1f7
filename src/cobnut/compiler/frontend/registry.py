"""The tables that say how to compile calls of functions from other libraries.

Entries are keyed by dotted name and tied to the real function only once the user's program has
imported its module, so cobnut itself never imports one for this.
"""

import sys
from collections.abc import Callable
from typing import NamedTuple, TypeVar

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., object])


class Overload(NamedTuple):
    function: Callable[..., object]
    interpreted: bool = False  # written in the compiled subset, rather than building IR itself
    always: bool = False  # used even when all arguments are data
    effects: bool = False  # does something at run time, so code that calls it never runs while tracing
    name: str = ""  # the dotted one that it was registered under


TABLE = "pandas.table."  # before the name of a method of columns and frames; see `library/pandas/methods.py`

BY_NAME: dict[str, Overload] = {}
METHODS: dict[tuple[str, str], Overload] = {}
# What to do in place of an entry, by its name, where an argument is complex. It is called as `calls.use` is.
ON_COMPLEX: dict[str, Callable[..., object]] = {}
_unresolved: dict[str, Overload] = {}
_by_function: dict[object, Overload] = {}
_providers: dict[str, Callable[[], None]] = {}
_on_demand: list[Callable[[], None]] = []
_modules_seen = 0


def provider_for(module: str) -> Callable[[Callable[[], None]], Callable[[], None]]:
    """The decorated function registers entries. It runs once the user's program has imported the module."""
    return lambda function: _providers.setdefault(module, function)


def provider_on_demand(function: Callable[[], None]) -> None:
    """It runs only when an entry is wanted and missing, so none of its own may be for `always`."""
    _on_demand.append(function)


def load_all() -> None:
    """Whatever has been imported, for a list of all that is supported."""
    while _providers:
        _providers.popitem()[1]()
    _loading_for(lambda: None)


def register(name: str, entry: Overload) -> None:
    global _modules_seen
    BY_NAME[name] = _unresolved[name] = entry._replace(name=name)
    _modules_seen = 0


def _registering(
    names: tuple[str, ...], interpreted: bool = False, always: bool = False, effects: bool = False
) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for name in names:
            register(name, Overload(function, interpreted, always, effects))
        return function

    return decorate


def overload(*names: str, always: bool = False, effects: bool = False) -> Callable[[F], F]:
    """The decorated function is called with traced values, and builds IR."""
    return _registering(names, always=always or effects, effects=effects)


def substitute(*names: str) -> Callable[[F], F]:
    """The decorated function, in the compiled subset, is traced in place of the named ones."""
    return _registering(names, interpreted=True)


def substitute_method(class_name: str, *methods: str, interpreted: bool = True) -> Callable[[F], F]:
    """The same for methods of a class and its subclasses. The function gets the object first."""

    def decorate(function: F) -> F:
        entry = Overload(function, interpreted)
        METHODS.update(
            {(class_name, method): entry._replace(name=f"{class_name}.{method}") for method in methods}
        )
        return function

    return decorate


def named(name: str) -> Overload | None:
    return _loading_for(lambda: BY_NAME.get(name))


def on_complex(name: str) -> Callable[..., object] | None:
    return _loading_for(lambda: ON_COMPLEX.get(name))


def search_method(receiver: object, method: str) -> Overload | None:
    return _loading_for(lambda: find_method(receiver, method))


def search(function: object) -> Overload | None:
    """`find`, also among the entries that are provided on demand."""
    return _loading_for(lambda: find(function))


def _loading_for(look_up: Callable[[], T | None]) -> T | None:
    _refresh()
    while (entry := look_up()) is None and _on_demand:
        _on_demand.pop(0)()
    return entry


def find(function: object) -> Overload | None:
    _refresh()
    try:
        return _by_function.get(function)
    except TypeError:  # not hashable, so not a function that we know
        return None


def find_method(receiver: object, method: str) -> Overload | None:
    """The entry of the nearest class in the receiver's ancestry."""
    _refresh()
    owners = {_resolve(class_name): entry for (class_name, name), entry in METHODS.items() if name == method}
    return next((owners[kind] for kind in type(receiver).__mro__ if kind in owners), None)


def _refresh() -> None:
    global _modules_seen
    if _modules_seen == len(sys.modules):
        return
    while module := next((module for module in _providers if module in sys.modules), None):
        _providers.pop(module)()
    for name in list(_unresolved):
        if (function := _resolve(name)) is not None:
            _by_function[function] = _unresolved.pop(name)
    _modules_seen = len(sys.modules)


def _resolve(name: str) -> object:
    """The object of that name, if reaching it imports nothing."""
    if name in sys.modules or "." not in name:
        return sys.modules.get(name)
    path, _, attribute = name.rpartition(".")
    parent = _resolve(path)
    return vars(parent).get(attribute) if path in sys.modules else getattr(parent, attribute, None)
