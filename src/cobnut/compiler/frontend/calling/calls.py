"""Calls: run now if all is data, looked up in the library, or traced into."""

import dataclasses
import functools
import inspect
import operator
from collections import OrderedDict
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from cobnut.compiler.errors import LEAVE_TO_PYTHON, CompileError
from cobnut.compiler.frontend import registry
from cobnut.compiler.frontend.calling import effects, seeded_draws, table_calls
from cobnut.compiler.frontend.calling.purity import (
    CHANGES_ARRAY,
    CHANGES_CONTAINER,
    changes_receiver,
    is_pure,
)
from cobnut.compiler.frontend.calling.user_code import (
    reaches_scratch,
    refuse_if_logging,
    refuse_if_unrepeatable,
    try_running_now,
)
from cobnut.compiler.frontend.registry import Overload
from cobnut.compiler.frontend.state.objects import objects
from cobnut.compiler.frontend.state.signals import NeedsStatic, Raised
from cobnut.compiler.frontend.state.source import is_installed, is_own, is_users
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values import arrays, borrowing, broadcasting, choices, complexes, indexing
from cobnut.compiler.frontend.values.arrays import Traced, stand_in
from cobnut.compiler.frontend.values.complexes import is_complex, is_complex_type
from cobnut.compiler.frontend.values.labelled import as_labelled, is_labelled, without_labels
from cobnut.compiler.frontend.values.number_lists import NumberList
from cobnut.compiler.frontend.values.on_data import is_concrete, run_now
from cobnut.compiler.frontend.values.sequences import Choice, Rows, as_rows, indexed
from cobnut.data.table_kinds import is_masked_array, library_of

SEE_THE_LIST = "docs/functions.md lists what is supported."

_BLIND_TO_CONTENTS = {
    "append", "insert", "pop", "clear", "reverse", "update", "setdefault", "popitem", "copy", "get", "keys",
    "values", "items",
}  # fmt: skip
_HOLDERS = (
    dict,
    OrderedDict,
    SimpleNamespace,
    functools.partial,
    slice,
)  # constructors that only keep their arguments
_MOST_BLOCKS = 16  # items of a list that are searched for a matrix
_ON_NUMBERS = ("numpy.", "scipy.", "operator.", "builtins.abs", "builtins.pow")
_NEVER_TRACED = ("numpy", "scipy", "pandas", "polars", "sklearn", "torch", "jax", "statsmodels", "matplotlib")
_ASK_THEIR_OPERAND = tuple(f"builtins.{name}" for name in ("abs", "float", "int", "pow", "round"))


class Traceable(Traced):
    """A callable that exists only while tracing."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError


class StandIn:
    """The library's version of an object of SciPy's, such as a frozen distribution."""


class ArraySubclass(StandIn, arrays.Wrapper):
    """The same for a subclass of NumPy's array. The entry `RULE` says what functions mean for one."""

    RULE = "cobnut.library.numpy.subclasses.applied"
    imitates: type


def array_subclass(*values: Any) -> type | None:
    """The class of the first matrix or masked array among these, or among the first one's items."""
    blocks = values[0][:_MOST_BLOCKS] if values and type(values[0]) in (list, tuple) else ()
    for item in (*blocks, *values):
        if isinstance(item, ArraySubclass):
            return item.imitates
        if isinstance(item, np.matrix) or is_masked_array(item):
            return np.matrix if isinstance(item, np.matrix) else np.ma.MaskedArray
    return None


class Method(Traceable):
    def __init__(self, entry: Overload, name: str, receiver: object) -> None:
        self.entry, self.name, self.receiver = entry, name, receiver

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return use(self.entry, self.name, (self.receiver, *args), kwargs)


def call(function: object, /, *args: object, **kwargs: object) -> Any:
    if isinstance(function, Traceable):
        return function(*args, **kwargs)
    if isinstance(function, operator.itemgetter) and len(args) == 1 and not is_concrete(*args):
        items = [call(operator.getitem, args[0], key) for key in function.__reduce__()[1]]
        return tuple(items) if len(items) > 1 else items[0]
    if isinstance(function, functools.partial):
        return call(function.func, *function.args, *args, **function.keywords | kwargs)
    name, receiver = (
        getattr(function, "__name__", type(function).__name__),
        getattr(function, "__self__", None),
    )
    if type(receiver) in (list, NumberList, dict, set) or (
        isinstance(receiver, dict) and not isinstance(function, MethodType)
    ):
        return _container_method(function, receiver, args, kwargs)
    refuse_if_logging(function, args, kwargs)
    if seeded_draws.is_seeding(function, args, kwargs):
        return seeded_draws.seed(function, args, kwargs)
    if generator := seeded_draws.generator_of(function):
        return seeded_draws.draw(generator, name, args, kwargs)
    entry = registry.find(function)
    if isinstance(function, MethodType) and (unbound := registry.find(function.__func__)) and unbound.effects:
        entry, args = unbound, (receiver, *args)
    if entry and entry.always:
        return use(entry, name, args, kwargs)
    if (
        len(args) > 1
        and isinstance(args[-1], (np.ndarray, arrays.Array))
        and _is_out(function, len(args) - 1)
    ):
        return call(function, *args[:-1], out=args[-1], **kwargs)
    if isinstance(kwargs.get("out"), (np.ndarray, arrays.Array, arrays.Complex)):
        return _call_into(function, args, **kwargs)
    if changes_receiver(function, kwargs):
        _before_change(receiver, name)
    if is_concrete(function, *args, *kwargs.values()) and _may_run_now(function, receiver, args):
        finished, result = _call_now(function, args, kwargs)
        if finished:
            return result
    if args and entry and entry.name in _ASK_THEIR_OPERAND and id(args[0]) in objects().scratch:
        method = getattr(type(args[0]), f"__{name}__", None)
        if isinstance(method, FunctionType) and not library_of(args[0]):
            return tracer().interpret(method, args, kwargs)
    if choices.can_tabulate(function, *args, *kwargs.values()) and _suits_any_option(function):
        return choices.tabulate(
            functools.partial(_call_flat, tuple(kwargs)), function, *args, *kwargs.values()
        )
    if entry := entry or (registry.search(function) if _may_be_provided(function) else None):
        return _use_on_any(function, entry, name, args, kwargs)
    if isinstance(function, Choice):
        raise NeedsStatic("Which function this calls is known only at run time.", "Choose it with `if`.")
    if receiver is not None and (entry := _library_method(receiver, name)):
        return _use_on_any(function, entry, name, (receiver, *args), kwargs)
    if library_of(receiver) and (entry := registry.named(registry.TABLE + name)):
        return use(entry, name, (as_labelled(receiver), *args), kwargs)
    return _trace(function, name, args, kwargs)


def _use_on_any(
    function: object, entry: Overload, name: str, args: Sequence[object], kwargs: dict[str, object]
) -> Any:
    """`use`, where columns and frames may be among the arguments."""
    if not args and is_labelled(kwargs.get("a")):  # NumPy's name for the first
        args = [kwargs.pop("a")]
    if any(map(is_labelled, args)) and not is_complex(args):
        return table_calls.on_tables(lambda e, a, k: use(e, name, a, k), function, entry, args, kwargs)
    return use(entry, name, args, kwargs)


def _before_change(receiver: object, name: str) -> None:
    objects().require_writable(receiver)
    if not objects().is_local(receiver):
        raise NeedsStatic(
            f"Whether `.{name}` changes its object is known only at run time.", "Change a copy."
        )
    objects().note_changed_data()


def _is_out(function: object, position: int) -> bool:
    if isinstance(function, np.ufunc):
        return function.nout == 1 and position == function.nin
    code = (
        getattr(getattr(function, "__wrapped__", None), "__code__", None) if _is_library(function) else None
    )
    return code is not None and code.co_varnames[: code.co_argcount][position : position + 1] == ("out",)


def _call_into(function: object, args: Sequence[object], /, out: object, **kwargs: object) -> Any:
    if is_complex(out) and "where" not in kwargs:
        complexes.write(out, call(function, *args, **kwargs), broadcasting.assign)
        return stand_in(out)
    target = arrays.writable(out)
    where = kwargs.pop("where", True) if isinstance(function, np.ufunc) else True
    result = arrays.as_array(call(function, *args, **kwargs))
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        if not isinstance(function, np.ufunc):  # some raise, some cast first, and some cast last
            raise CompileError(
                f"`out=` holds {target.dtype}, but the result is {result.dtype}.", "Use `.astype`."
            )
        raise Raised(
            TypeError(f"cannot store {result.dtype} in an array of {target.dtype}"), tracer().location
        )
    broadcasting.assign(target, result if where is True else call(np.where, where, result, target))
    return target


def call_converting(convert: object, function: object, /, *args: object, **kwargs: object) -> Any:
    """The compiled meaning of the intrinsic of this name."""
    traced = function
    while isinstance(traced, (functools.partial, MethodType)):
        traced = traced.func if isinstance(traced, functools.partial) else traced.__func__
    builder = tracer()
    builder.converting = (
        traced if isinstance(traced, (FunctionType, Traceable)) else _call_method(traced),
        convert,
    )
    try:
        result = call(function, *args, **kwargs)
    finally:
        builder.converting = None, None
    return call(convert, result)


def _suits_any_option(function: object) -> bool:
    """Whether it is a library's, and changes nothing, so that it may run on options that are not chosen."""
    function = function.options[0] if isinstance(function, Choice) else function
    filename = _filename(function)
    changes = getattr(function, "__name__", "") in CHANGES_ARRAY | CHANGES_CONTAINER
    is_library = filename is None or is_installed(filename) or _is_of_table(function)
    return is_library and not changes and is_pure(function)


def _is_of_table(function: object) -> bool:
    return library_of(getattr(function, "__self__", None)) is not None


def _call_flat(keywords: tuple[str, ...], function: object, *operands: object) -> Any:
    split = len(operands) - len(keywords)
    return call(function, *operands[:split], **dict(zip(keywords, operands[split:], strict=True)))


def _library_method(receiver: object, name: str) -> Overload | None:
    if isinstance(receiver, (np.ndarray, np.generic)):
        return registry.named(f"numpy.ndarray.{name}")
    if isinstance(receiver, tuple) and name in ("index", "count"):
        return registry.named(f"builtins.tuple.{name}")
    return (registry.search_method if hasattr(receiver, "tocsr") else registry.find_method)(receiver, name)


def _may_run_now(function: object, receiver: object, args: Sequence[object]) -> bool:
    name = getattr(function, "__name__", "")
    target = receiver if isinstance(receiver, np.ndarray) else args[0] if args else None
    if (
        name not in CHANGES_ARRAY
        or not isinstance(target, np.ndarray)
        or function in (np.sort, np.resize, np.partition)
    ):
        return True
    if objects().is_local(target):
        arrays.storage_of(target).before_write()
        objects().note_changed_data()
    return objects().is_local(target)


def _call_method(value: object) -> Any:
    return inspect.getattr_static(type(value), "__call__", None)


def _filename(function: object) -> str | None:
    if isinstance(function, type):
        function = function.__init__  # type: ignore[misc]
    elif not inspect.isroutine(function):
        function = _call_method(function)
    code = getattr(function, "__code__", None)
    return code.co_filename if code and not code.co_filename.endswith(".pyx") else None


def is_foreign(function: object) -> bool:
    """Whether it is neither the user's, nor cobnut's, nor made while tracing."""
    if isinstance(function, functools.partial):
        return is_foreign(function.func)
    if isinstance(function, Method) or isinstance(getattr(function, "__self__", function), StandIn):
        return True
    if isinstance(function, type):
        return not is_users(function)
    filename = _filename(function)
    return not isinstance(function, Traced) and (filename is None or is_installed(filename))


def _may_be_provided(function: object) -> bool:
    """Whether it is worth loading the rest of the library, to look for an entry."""
    filename = _filename(function)
    is_installed_function = (
        function in (set, frozenset, complex) if isinstance(function, type) else True
    ) and (filename is None or is_installed(filename))
    return is_installed_function or _is_library(function)


def _call_now(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[bool, Any]:
    filename = _filename(function)
    is_generated = filename == "<string>" and isinstance(function, type)
    if filename is None or is_installed(filename) or is_generated or _is_of_table(function):
        refuse_if_unrepeatable(function)
        arguments = (*args, *kwargs.values())
        if filename and not _is_library(function) and reaches_scratch(function, *arguments):
            return False, None
        if not tracer().in_own_code and not effects.may_run(function, arguments):
            if is_generated:  # a dataclass can be traced instead
                return False, None
            if effects.only_silences(function, arguments):
                return True, np.geterr() if function is np.seterr else None
            raise effects.NotReached(function)
        return True, run_now(function, *args, **kwargs)
    if is_own(filename) and not isinstance(function, type):
        return False, None  # it may call an intrinsic through a method, out of sight
    return try_running_now(lambda: function(*args, **kwargs), function, (*args, *kwargs.values()))


def use(entry: Overload, name: str, args: Sequence[object], kwargs: dict[str, object]) -> Any:
    """Call a library entry. An argument that it does not take is refused, never ignored."""
    if kwargs or len(args) > 1:
        _check_arguments(entry.function, name, len(args), tuple(kwargs))
    if entry.name.startswith(_ON_NUMBERS) and not entry.always and entry.name != "operator.getitem":
        if (
            (kind := array_subclass(*args))
            and not entry.name.startswith("numpy.ma.")
            and not entry.name.endswith("matrix")
        ):
            return _use_on_subclass(kind, entry, name, args, kwargs)
        given = (*args, *(value for key, value in kwargs.items() if key != "args"))
        if any(is_complex(value) or is_complex_type(value) for value in given):
            if any(map(is_labelled, given)) or (rule := registry.on_complex(entry.name)) is None:
                raise complexes.unsupported(name)
            return rule(entry, name, *_as_arrays(args, kwargs))
    return use_as_it_is(entry, name, args, kwargs)


def _use_on_subclass(
    kind: type, entry: Overload, name: str, args: Sequence[object], kwargs: dict[str, object]
) -> Any:
    def plain(_: None, *given: object, **options: object) -> Any:
        if array_subclass(*given, *options.values()):
            raise CompileError(f"`{name}` takes only plain arrays here.", "Take their numbers out first.")
        return use(entry, name, given, options)

    rule = registry.named(ArraySubclass.RULE)
    assert rule is not None
    return call(rule.function, kind, entry.name, Method(Overload(plain), name, None), tuple(args), kwargs)


def use_as_it_is(entry: Overload, name: str, args: Sequence[object], kwargs: dict[str, object]) -> Any:
    if table_calls.takes_arrays(entry):
        args, kwargs = _as_arrays(args, kwargs)
    if kwargs or len(args) > 1:
        _check_arguments(entry.function, name, len(args), tuple(kwargs))
    if entry.interpreted:
        return _trace(entry.function, name, args, kwargs)
    with tracer().decisions.within(entry.function):
        result = entry.function(*args, **kwargs)
    return (
        objects().own(result)
        if type(result) in (list, dict)
        and id(result) not in objects().births
        and not any(result is a for a in args)
        else result
    )


def _as_arrays(args: Sequence[object], kwargs: dict[str, object]) -> tuple[Sequence[Any], dict[str, Any]]:
    """As a function of NumPy's or SciPy's sees them. Its `args` are for a function of the user's."""

    def plain(value: object) -> Any:
        if isinstance(value, NumberList) and value.known is not None:
            return value.known
        if isinstance(value, arrays.Array) and value.stands_for_list:
            return arrays.as_list(value, False)
        if id(value) in objects().scratch and not library_of(value) and hasattr(value, "__array__"):
            return call(value.__array__)
        return without_labels(stand_in(value)) if is_labelled(value) else value

    return [*map(plain, args)], {key: v if key == "args" else plain(v) for key, v in kwargs.items()}


@functools.lru_cache(maxsize=4096)
def _check_arguments(
    function: Callable[..., object], name: str, count: int, keywords: tuple[str, ...]
) -> None:
    try:
        inspect.signature(function).bind(*range(count), **dict.fromkeys(keywords))
    except TypeError as error:
        raise CompileError(
            f"`{name}` is not supported with these arguments: {error}.", SEE_THE_LIST
        ) from None


def _trace(function: Any, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if isinstance(getattr(function, "__self__", function), StandIn):
        args, kwargs = _as_arrays(args, kwargs)
    if isinstance(function, type):
        return _construct(function, args, kwargs)
    if isinstance(function, MethodType) and not _is_library(function.__func__):
        return (
            call(function.__func__, function.__self__, *args, **kwargs)
            if not isinstance(function.__func__, FunctionType)
            else tracer().interpret(function.__func__, (function.__self__, *args), kwargs)
        )
    if isinstance(function, FunctionType) and not _is_library(function):
        return tracer().interpret(function, args, kwargs)
    if not inspect.isroutine(function):
        if entry := registry.find_method(function, "__call__"):
            return use(entry, name, (function, *args), kwargs)
        method = _call_method(function)
        if isinstance(method, FunctionType) and not _is_library(method):
            return tracer().interpret(method, (function, *args), kwargs)
    if hasattr(function, "cache_info"):
        return _remembered(call(function.__wrapped__, *args, **kwargs))
    if hasattr(function, "py_func"):  # numba's jit
        return call(function.__wrapped__, *args, **kwargs)
    raise _unsupported(function, name)


def _remembered(result: Any) -> Any:
    """`lru_cache` would give the same object again, with whatever had been written to it."""
    if isinstance(result, (np.ndarray, arrays.Array)):
        arrays.storage_of(result).is_data = True
    elif isinstance(result, (tuple, list, dict)):
        objects().lent.add(id(objects().own(result)))
        for part in result.values() if isinstance(result, dict) else result:
            _remembered(part)
    return result


def _is_library(function: object) -> bool:
    return str(getattr(function, "__module__", "")).split(".")[0] in _NEVER_TRACED


def _unsupported(function: object, name: str) -> CompileError:
    refuse_if_unrepeatable(function)
    if not callable(function):
        return CompileError(f"This calls {arrays.describe(function)}, which is not a function.")
    return NeedsStatic(
        f"`{name}` cannot be compiled when its arguments depend on parameters.",
        f"Write it with NumPy, `math` and `scipy.special`; {SEE_THE_LIST} {LEAVE_TO_PYTHON}",
    )


def _construct(kind: type, args: Sequence[object], kwargs: dict[str, object]) -> Any:
    if kind in _HOLDERS or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
        plain = [
            indexed(arg).items() if issubclass(kind, dict) and isinstance(arg, Traced) else arg
            for arg in args
        ]
        return run_now(kind, *plain, **kwargs)
    initialiser = kind.__init__  # type: ignore[misc]
    if (
        not isinstance(initialiser, FunctionType)
        or inspect.getattr_static(kind, "__new__") is not object.__new__
        or _is_library(kind)
    ):
        raise _unsupported(kind, kind.__name__)
    made = objects().own(object.__new__(kind))
    if not (dataclasses.is_dataclass(kind) and initialiser.__code__.co_filename == "<string>"):
        _trace(initialiser, kind.__name__, (made, *args), kwargs)
        return made
    # A dataclass's generated constructor has no source.
    given = run_now(inspect.signature(kind).bind, *args, **kwargs).arguments
    for field in dataclasses.fields(kind):
        factory = field.default_factory
        default = field.default if factory is dataclasses.MISSING or field.name in given else call(factory)
        if (value := given.pop(field.name, default)) is not dataclasses.MISSING:
            object.__setattr__(made, field.name, value)
    if hasattr(made, "__post_init__"):
        _trace(made.__post_init__, "__post_init__", list(given.values()), {})
    return made


# Lists and dicts


def _container_method(method: Any, receiver: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    name = method.__name__
    if name == "update" and isinstance(receiver, dict) and borrowing.is_from_outside(receiver):
        for key, value in call(dict, *args, **kwargs).items():
            borrowing.write_outside(receiver, key, value)
        return None
    if name in ("append", "extend") and borrowing.keeps_history(receiver):
        return None
    if name in CHANGES_CONTAINER:
        objects().require_writable(receiver)
    if (
        isinstance(receiver, list)
        and name == "pop"
        and receiver
        and not args
        and not objects().is_local(receiver)
    ):
        as_rows(receiver, receiver[-1])
    if isinstance(receiver, list) and (name in ("append", "extend") or stand_in(receiver) is not receiver):
        return list_method(receiver, name)(*args, **kwargs)
    if name == "get" and isinstance(receiver, dict) and isinstance(args[0], Choice):
        return choices.tabulate(method, *args)
    if name == "update" and isinstance(receiver, dict):
        for key, value in call(dict, *args, **kwargs).items():
            objects().assign(receiver, key, value)
        return None
    keys = args[:1] if name in _BLIND_TO_CONTENTS else (receiver, *args, *kwargs.values())
    if not is_concrete(*keys) or (name in CHANGES_CONTAINER and not objects().is_local(receiver)):
        if choices.can_tabulate(*keys) and name in ("index", "count"):
            return choices.tabulate(functools.partial(run_now, method), *args)
        if isinstance(receiver, list) and (entry := registry.named(f"builtins.list.{name}")):
            return use(entry, name, (receiver, *args), kwargs)
        raise NeedsStatic(
            f"`.{name}` of a {type(receiver).__name__} cannot depend on a run-time value.", SEE_THE_LIST
        )
    result = run_now(method, *args, **kwargs)
    return (
        objects().own(list(result))
        if name in ("keys", "values", "items") and not is_concrete(receiver)
        else result
    )


def append(items: Any, item: Any) -> None:
    items = stand_in(items)
    if isinstance(items, list) and objects().is_local(items):
        items.append(item)
    else:
        as_rows(items, item).append(item)


def _extend(items: Any, more: Any) -> None:
    for item in list(more) if is_concrete(more) else indexed(more).items():
        append(items, item)


def _pop(items: Rows, *index: object) -> Any:
    if index:
        return call(list.pop, items, *index)
    last = indexing.position(-1, items.length)
    objects().assign(items.state, "length", last)
    item = items.row(last)
    return call(np.copy, item) if getattr(item, "ndim", 0) else item


def list_method(items: object, name: str) -> Method:
    methods: dict[str, Callable[..., Any]] = {"append": append, "extend": _extend, "pop": _pop}
    entry = Overload(methods[name]) if name in methods else registry.named(f"builtins.list.{name}")
    if entry is None:
        raise NeedsStatic(
            f"`.{name}` is not supported on a list that changes at run time.", "Convert it with `np.array`."
        )
    return Method(entry, name, stand_in(items))
