"""Python's built-in functions, and those of its standard library that take sequences."""

import copy
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.calling import attributes, calls, operators, subscripts
from cobnut.compiler.frontend.registry import Overload, overload, substitute, substitute_method
from cobnut.compiler.frontend.state.objects import objects
from cobnut.compiler.frontend.state.signals import NeedsStatic
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values import arrays, indexing, text
from cobnut.compiler.frontend.values.arrays import NUMBERS, Array, Size, Traced, stand_in
from cobnut.compiler.frontend.values.labelled import Labelled
from cobnut.compiler.frontend.values.merging import structure
from cobnut.compiler.frontend.values.number_lists import NumberList
from cobnut.compiler.frontend.values.on_data import is_concrete, run_now
from cobnut.compiler.frontend.values.sequences import Choice, Indexed, Rows, indexed
from cobnut.compiler.ir.emit import apply, require, select, static
from cobnut.compiler.ir.nodes import BOOL, FLOAT, INT, Value
from cobnut.library.arguments import items_of, known
from cobnut.library.numpy.elementwise import as_scalar, real, round_to, to_integer
from cobnut.library.python.python_errors import as_python
from cobnut.library.signatures import Function, Numeric

_SCALAR_CLASSES: dict[str, tuple[type, ...]] = {
    FLOAT: (np.float64,),
    INT: (int, np.int64),
    BOOL: (bool, np.bool_),
}
_MOST_BRANCHES = 16
_MISSING: Any = object()


@overload("builtins.len")
def _len(obj: Any) -> Size:
    if method := operators.special_method(obj, "__len__"):
        return calls.call(method)
    if isinstance(obj, Labelled):
        return obj.shape[0]
    return indexed(obj).length if isinstance(obj, (Traced, Value)) else run_now(len, obj)


@overload("builtins.range")
def _range(*bounds: object) -> Indexed:
    given = (*[0] * (len(bounds) == 1), *bounds, 1)[:3]
    start, stop, step = [indexing.as_integer(n, "a bound of a range") for n in given]
    require(apply("ne", step, 0), ValueError, "the step of a range must not be zero")
    if isinstance(step, int):
        length = indexing.range_length(start, stop, step)
    else:
        length = apply("maximum", (stop - start + step - select(step > 0, 1, -1)) // step, 0)
    return Indexed(length, lambda i: static(start + step * i), [start, step])


@overload("builtins.zip", always=True)
def _zip(*iterables: object, strict: bool = False) -> Indexed:
    parts = [indexed(iterable) for iterable in iterables]
    length = parts[0].length if parts else 0
    for part in parts[1:]:
        if strict:
            length = arrays.same_size(length, part.length, "zip() has arguments of unequal lengths")
        else:
            length = static(apply("minimum", length, part.length))
    unrolled = any(part.unrolled for part in parts)
    return Indexed(length, lambda i: tuple(part.item(i) for part in parts), parts, unrolled)


@overload("builtins.enumerate", always=True)
def _enumerate(iterable: object, start: Size = 0) -> Indexed:
    part = indexed(iterable)
    return Indexed(part.length, lambda i: (start + i, part.item(i)), [part, start], part.unrolled)


@overload("builtins.reversed", always=True)
def _reversed(sequence: object) -> Indexed:
    part = indexed(sequence)
    return Indexed(part.length, lambda i: part.item(static(part.length - 1 - i)), [part], part.unrolled)


@substitute("builtins.map")
def _map(function: Function, *iterables: Iterable[object]) -> list[object]:
    return [function(*arguments) for arguments in zip(*iterables, strict=False)]


@substitute("builtins.filter")
def _filter(function: Function | None, iterable: Iterable[object]) -> list[object]:
    return [item for item in iterable if (item if function is None else function(item))]


@overload("builtins.list")
def _list(iterable: object) -> object:
    sequence = indexed(iterable)
    if isinstance(sequence.length, int) and (sequence.unrolled or sequence.length <= 256):
        return sequence.items()
    return calls.call(_collect, sequence)


def _collect(iterable: Iterable[object]) -> list[object]:
    return [item for item in iterable]  # noqa: C416 - this is what `list` is made of


@substitute("numpy.ndarray.tolist")
def _tolist(a: np.ndarray) -> object:
    if a.ndim < 2:
        return list(a) if a.ndim else a
    return [_tolist(row) for row in list(a)]


overload("builtins.tuple")(lambda iterable: tuple(items_of(iterable)))
overload("builtins.float")(lambda x, /: as_python(real(as_scalar(x))))
overload("builtins.int")(lambda x, /: to_integer(as_scalar(x)))
overload("builtins.bool")(operators.truth)
overload("numpy.ndarray.item")(as_scalar)
overload("numpy.ndarray.is_integer")(lambda x: apply("eq", x - apply("floor", x), 0))
overload("builtins.str", "builtins.repr")(lambda value: text.formatted(value))
overload("builtins.format")(lambda value, spec="": text.formatted(value, spec))
overload("builtins.callable")(lambda obj: isinstance(obj, calls.Traceable) or callable(obj))
overload("builtins.divmod")(
    lambda a, b: (operators.operate("floordiv", a, b), operators.operate("mod", a, b))
)
overload("builtins.setattr", always=True)(attributes.set_attribute)
overload("operator.getitem")(subscripts.get_item)
substitute_method("builtins.str", "format", interpreted=False)(text.with_braces)


@overload("builtins.round")
def _round(number: object, ndigits: int | None = None) -> Value:
    rounded = as_scalar(round_to(as_scalar(number), 0 if ndigits is None else ndigits))
    return to_integer(rounded) if ndigits is None else rounded


def _classes(value: object) -> tuple[type, ...]:
    if isinstance(value, Value):
        return _SCALAR_CLASSES[value.element]
    if isinstance(value, (text.Caught, text.Text)):
        return (getattr(value, "kind", str),)
    if isinstance(value, arrays.Complex):
        return (np.ndarray if value.ndim else np.complex128,)
    if isinstance(value, calls.ArraySubclass):
        return value.imitates, type(value)
    if isinstance(value, Choice):
        return (type(value.options[0]),)
    if isinstance(value, Labelled):
        if value.is_table is not True:
            raise NeedsStatic("This is a column on some paths and an array on others.", "Use `.to_numpy()`.")
        return (value.kind,)
    if isinstance(value, NumberList) or getattr(value, "stands_for_list", False) is True:
        return (list,)
    return (np.ndarray if isinstance(value, Array) else list if isinstance(value, Rows) else type(value),)


overload("builtins.type")(lambda obj: _classes(obj)[0])
overload("builtins.isinstance")(lambda obj, kinds: any(issubclass(kind, kinds) for kind in _classes(obj)))


@overload("builtins.hasattr")
def _hasattr(obj: object, name: str) -> bool:
    if isinstance(obj, (Value, Traced)):
        return hasattr(_classes(obj)[0], name) or name in getattr(obj, "attributes", ())
    return name in objects().scratch.get(id(obj), ()) or hasattr(type(obj), name) or hasattr(obj, name)


@overload("builtins.getattr")
def _getattr(obj: object, name: str, default: object = _MISSING) -> object:
    return attributes.get_attribute(obj, name) if default is _MISSING or _hasattr(obj, name) else default


@substitute("builtins.sum")
def _sum(iterable: Iterable[Numeric], /, start: Numeric = 0) -> Numeric:
    for item in iterable:
        start = start + item
    return start


substitute("math.fsum")(lambda seq, /: _sum(seq, 0.0))


@substitute("math.prod")
def _prod(iterable: Iterable[Numeric], *, start: Numeric = 1) -> Numeric:
    for item in iterable:
        start = start * item
    return start


@substitute("builtins.all")
def _all(iterable: Iterable[object]) -> bool:
    holds = True
    for item in iterable:
        holds = holds & bool(item)
    return holds


@substitute("builtins.any")
def _any(iterable: Iterable[object]) -> bool:
    return not _all([not item for item in iterable])


@overload("builtins.next", always=True)
def _next(iterator: Iterator[object], default: object = _MISSING) -> object:
    if not objects().is_iterator(iterator):
        if not is_concrete(iterator) or not objects().is_local(iterator):
            raise NeedsStatic(
                "How far this iterator has got is known only at run time.", "Index a list instead."
            )
        return run_now(next, iterator, *[default] * (default is not _MISSING))
    return calls.call(_first, iterator, default)


def _first(items: Iterable[object], default: object) -> object:
    for item in items:
        return item
    if default is _MISSING:
        raise StopIteration("there is no such item")
    return default


def _best(
    arguments: Sequence[Any], key: Function | None, default: object, wins: Callable[[object, object], bool]
) -> object:
    items = arguments[0] if len(arguments) == 1 else arguments
    if len(items) == 0:
        if default is _MISSING:
            raise ValueError("an empty sequence has no largest or smallest item")
        return default
    if key is not None:
        keys, place = [key(item) for item in items], 0
        for position in range(1, len(keys)):
            place = position if wins(keys[position], keys[place]) else place
        return _item_at(items, place)
    best = items[0]
    for item in items[1:]:
        best = item if wins(item, best) else best
    return best


def _choose(items: Sequence[object], position: Value) -> object:
    """No table can hold arrays that the function made, but branches can choose among a few."""
    try:
        return subscripts.get_item(items, position)
    except NeedsStatic:
        if not isinstance(items, (list, tuple)) or len(items) > _MOST_BRANCHES:
            raise
    return calls.call(_by_branches, tuple(items), position)


_item_at = calls.Method(Overload(lambda _, *given: _choose(*given)), "[]", None)


def _by_branches(items: Sequence[object], position: int) -> object:
    return items[0] if len(items) == 1 or position == 0 else _by_branches(items[1:], position - 1)


def _extreme(name: str, comparison: str) -> Callable[..., object]:
    def extreme(*arguments: object, key: Function | None = None, default: object = _MISSING) -> object:
        if key is None and len(arguments) > 1 and all(isinstance(a, NUMBERS) for a in arguments):
            scalars = [as_scalar(argument) for argument in arguments]
            if all(scalar.type == INT for scalar in scalars):
                return functools.reduce(lambda a, b: apply(name, a, b), scalars)
            if any(scalar.type == FLOAT for scalar in scalars):
                scalars = [tracer().widen(scalar, FLOAT) for scalar in scalars]
            return functools.reduce(lambda a, b: select(operators.operate(comparison, b, a), b, a), scalars)
        if len(arguments) == 1 and not isinstance(stand_in(arguments[0]), (Array, Rows)):
            arguments = (_list(arguments[0]),)
        wins = calls.Method(Overload(operators.operate), name, comparison)
        return calls.call(_best, arguments, key, default, wins)

    return extreme


overload("builtins.max")(_extreme("maximum", "gt"))
overload("builtins.min")(_extreme("minimum", "lt"))


@substitute("builtins.sorted")
def _sorted(iterable: Iterable[Any], *, key: Function | None = None, reverse: bool = False) -> list[object]:
    items = list(iterable)
    keys = np.array(items if key is None else [key(item) for item in items])
    if keys.ndim == 1 and key is None:
        return list(np.sort(keys)[:: -1 if reverse else 1])
    if keys.ndim > 2:
        raise CompileError("`sorted` compares only numbers and tuples of them.", "Give it a `key`.")
    order, columns = np.arange(len(items)), np.atleast_2d(keys.T) * (-1 if reverse else 1)
    for column in columns[::-1]:
        order = order[np.argsort(column[order], kind="stable")]
    return [_item_at(items, position) for position in list(order)]


@substitute("functools.reduce")
def _reduce(function: Function, sequence: Iterable[object], initial: object = _MISSING) -> object:
    if initial is _MISSING:
        items = list(sequence)
        return _reduce(function, items[1:], items[0])
    for item in sequence:
        initial = function(initial, item)
    return initial


@overload("itertools.product", always=True)
def _product(*iterables: object, repeat: int = 1) -> Indexed:
    parts = [indexed(iterable) for iterable in iterables] * repeat
    lengths = tuple(part.length for part in parts)

    def item(flat: Size) -> tuple[object, ...]:
        index = arrays.unflatten_index(flat, lengths)
        return tuple(part.item(static(i)) for part, i in zip(parts, index, strict=True))

    return Indexed(math.prod(lengths), item, parts, any(part.unrolled for part in parts))


@substitute("itertools.accumulate")
def _accumulate(iterable: Iterable[object], func: Function | None = None) -> list[object]:
    items: list[Any] = list(iterable)
    totals = items[:1]
    for item in items[1:]:
        totals.append(totals[-1] + item if func is None else func(totals[-1], item))
    return totals


overload("itertools.combinations")(
    lambda iterable, r: list(itertools.combinations(items_of(iterable), known(r, "r")))
)
overload("itertools.chain")(
    lambda *iterables: [item for iterable in iterables for item in items_of(iterable)]
)
overload("itertools.pairwise")(
    lambda iterable: _zip(iterable, subscripts.get_item(_list(iterable), slice(1, None)))
)


def _copy(x: object, deep: bool) -> object:
    x = stand_in(x)
    if isinstance(x, (Array, Rows)):
        return arrays.copy(x) if isinstance(x, Array) else _list(x)
    if isinstance(x, arrays.Complex):
        return calls.call(np.copy, x)
    if is_concrete(x):
        return run_now(copy.deepcopy if deep else copy.copy, x)
    if (parts := structure(x)) is None:
        return x
    return objects().own(parts[2]([_copy(item, True) if deep else item for item in parts[1]]))


overload("copy.copy")(lambda x: _copy(x, deep=False))
overload("copy.deepcopy")(lambda x: _copy(x, deep=True))


@overload("dataclasses.replace")
def _replace(obj: Any, /, **changes: object) -> object:
    fields = {name: getattr(obj, name) for name, field in obj.__dataclass_fields__.items() if field.init}
    return calls.call(type(obj), **fields | changes)


@substitute_method("builtins.tuple", "_replace", interpreted=False)
def _replace_fields(record: NamedTuple, /, **changes: object) -> object:
    return run_now(record._replace, **changes)


substitute_method("builtins.tuple", "_asdict", interpreted=False)(lambda record: record._asdict())
