"""Traced arrays: a view is its base's storage and a map from its own indices to the base's."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from copy import copy as copy_of_handle
from types import FunctionType
from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.state.loans import Ledger
from cobnut.compiler.frontend.state.objects import Planes, Snapshot, Storage, objects, write_to_data
from cobnut.compiler.frontend.state.signals import NeedsReal, NeedsStatic
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values.number_lists import NumberList
from cobnut.compiler.ir.builder import current
from cobnut.compiler.ir.emit import apply, for_each, require, select, static
from cobnut.compiler.ir.nodes import (
    BOOL,
    DTYPES,
    FLOAT,
    KINDS,
    Value,
    as_value,
    common_type,
    constant,
    data,
    identity,
)
from cobnut.compiler.ir.primitives import AND, MUL, Apply
from cobnut.data.ownership import may_change, root_of
from cobnut.data.table_kinds import is_masked_array, library_of, numbers_in

Scalar = Value | int | float
Size = int | Value  # a Value where it is known only at run time
Shape = tuple[Size, ...]
Index = Sequence[Size]
NUMBERS = (Value, int, float, np.integer, np.floating, np.bool_)
_REAL_INSTEAD = "Take `.real`, `.imag` or `abs` of it. An array that is to hold it needs `dtype=complex`."
_SHORT = 4  # items that are picked by comparisons rather than stored


class Traced:
    """The base of the front end's own stand-ins for Python objects."""

    @property
    def holds_complex(self) -> bool:
        return False

    def each(self, action: Callable[[Any], object]) -> Traced:
        """Of a sequence: the sequence of the action's results."""
        raise NotImplementedError

    def ingredients(self) -> Sequence[Any] | None:
        """The objects on which it depends, if plain Python could use it when those are all data."""
        return None


class Array(Traced):
    __array_ufunc__ = None
    is_read_only = False
    stands_for_list = False  # of the data, which `+` would join and `*` repeat
    may_be_number = False  # on some paths, where on others it is an array of one element

    def __init__(
        self,
        storage: Storage,
        shape: Sequence[Size],
        locate: Callable[[Index], Index] = tuple,
        contiguous: bool = True,
    ) -> None:
        assert storage.buffer is not None
        self.storage, self.buffer = storage, storage.buffer
        self.shape: Shape = tuple(map(static, shape))
        self.type = self.buffer.element
        self.locate = locate
        self.contiguous = contiguous
        self.block = current().block

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Size:
        return as_size(math.prod(self.shape))

    @property
    def dtype(self) -> Any:
        return np.dtype(DTYPES[self.type])

    @property
    def is_whole(self) -> bool:
        return self.locate is tuple

    @property
    def known(self) -> np.ndarray | None:
        """The contents, if the array is the whole of a piece of data."""
        return self.buffer.data if self.is_whole else None

    def plain(self) -> Array:
        """Without the labels of a column or a frame."""
        return self

    def at(self, index: Index) -> Value:
        self.storage.before_read()
        if self.storage.ledger:
            self.storage.ledger.read([*map(as_value, self.locate(index))])
        return current().load(self.buffer, self.locate(index))

    def put(self, index: Index, value: object) -> None:
        self._before_write()
        if self.storage.ledger:
            self.storage.ledger.write([*map(as_value, self.locate(index))], as_value(value))
        else:
            current().store(self.buffer, self.locate(index), as_value(value))

    def add(self, index: Index, value: object) -> None:
        if self.storage.ledger:
            self.put(index, self.at(index) + value)
        else:
            self.storage.before_read()
            self._before_write()
            current().add_at(self.buffer, self.locate(index), as_value(value))

    def _before_write(self) -> None:
        if self.is_read_only:
            raise ValueError("assignment destination is read-only")
        self.storage.before_write()

    def view(
        self, shape: Sequence[Size], locate: Callable[[Index], Index], contiguous: bool = False
    ) -> Array:
        view = Array(self.storage, shape, lambda index: self.locate(locate(index)), contiguous)
        view.is_read_only = self.is_read_only
        return view


class Complex(Traced):
    """A complex number or array, as two real ones of one shape; see `complexes.py`."""

    __array_ufunc__ = None
    holds_complex, dtype = True, np.dtype(complex)

    def __init__(self, real: object, imag: object) -> None:
        self.real, self.imag = (p if p.ndim else lowered(p) for p in map(as_array, (real, imag)))
        self.shape: Shape = self.real.shape if isinstance(self.real, Array) else ()
        self.ndim = len(self.shape)


class _Repeated(Array):
    """A scalar seen as an array."""

    def __init__(self, value: Value, shape: Sequence[Size] = ()) -> None:
        self.value, self.shape, self.type = value, tuple(map(static, shape)), value.element
        self.storage, self.contiguous, self.block = Storage(None, is_data=True), True, current().block
        self.buffer, self.locate = value, list

    def at(self, index: Index) -> Value:
        return self.value

    def view(
        self, shape: Sequence[Size], locate: Callable[[Index], Index], contiguous: bool = False
    ) -> Array:
        return _Repeated(self.value, shape)


def as_size(number: object) -> Size:
    """A Python integer wherever that is known."""
    size: Size = static(number)
    return size


def fixed_shape(shape: Sequence[Size], problem: str = "This needs sizes that are known.") -> tuple[int, ...]:
    sizes = tuple(size for size in shape if isinstance(size, int))
    if len(sizes) < len(shape):
        raise NeedsStatic(problem)
    return sizes


def read_only(view: Array) -> Array:
    view.is_read_only = True
    return view


def folded(value: object) -> Any:
    """A number that turned out constant, as data. Booleans stay: Python's and NumPy's disagree on ~ and +."""
    if type(value) is not Value or value.constant is None or value.type == BOOL:
        return value
    return np.float64(value.constant) if value.type == FLOAT else value.constant


def axisless(number: Value) -> Value:
    """The number as an array with no axes: a value of its own, so that its names can be told from others'."""
    kind = AND if number.type == BOOL else MUL
    twin = tracer().emit(Apply(kind, [number, constant(1, number.element)])).add_result(number.element)
    twin.low, twin.high = number.low, number.high
    tracer().axisless.add(twin)
    return twin


def wrap(buffer: Value) -> Array:
    return Array(Storage(buffer, buffer.read_only), current().shape(buffer))


def empty(type: str, shape: Sequence[Size], zeroed: bool = True) -> Array:
    return wrap(current().alloc(type, shape, zeroed))


def build(shape: Sequence[Size], element: Callable[[Index], object]) -> Array:
    """A new array whose element at each index is `element(index)`."""
    builder = current()
    with builder.inside(builder.indexed_block([as_value(size) for size in shape])) as body:
        body.yields = [as_value(element(body.params))]
    return wrap(builder.build(body))


def build_or_scalar(shape: Sequence[Size], element: Callable[[Index], object]) -> Array | Value:
    return build(shape, element) if len(shape) else as_value(element(()))


def copy(array: Array, type: str | None = None) -> Array:
    return build(array.shape, lambda index: current().convert(array.at(index), type or array.type))


def lowered(value: object, type: str | None = FLOAT) -> Value:
    """A number as a scalar of the IR, or an array as a buffer of its own. With no type, it keeps its own."""
    array = as_array(value)
    return copy(array, type).buffer if array.ndim else current().convert(array.at(()), type or array.type)


def lifted(value: Value) -> Array | Value:
    """The other way: what traced code may keep, and write to."""
    return copy(wrap(value)) if value.is_buffer else value


def flatten_index(index: Index, shape: Shape) -> Any:
    flat: Any = 0
    for i, size in zip(index, shape, strict=True):
        flat = flat * size + i
    return flat


def unflatten_index(flat: Any, shape: Shape) -> Index:
    index = []
    for size in shape[:0:-1]:
        index.append(as_value(flat) % size)
        flat = as_value(flat) // size
    return [flat, *index[::-1]] if shape else []


# From Python objects


def stand_in(value: object) -> Any:
    """The run-time form of an array, list or column that has been promoted; anything else as it is."""
    if isinstance(value, np.ndarray):
        storage = objects().storages.get(id(root_of(value)))
        if storage is not None:
            storage.before_read()
            if storage.buffer is None:
                return value
            if value.dtype == complex and isinstance(storage, Planes):
                return Complex(stand_in(value.real), stand_in(value.imag))
            return _view_of_promoted(value, storage_of(value))
    return objects().promoted.get(id(value), value) if isinstance(value, list) or library_of(value) else value


def _view_of_promoted(array: np.ndarray, storage: Storage) -> Array:
    root = root_of(array)
    if array is root and root.flags.c_contiguous:
        return Array(storage, root.shape)
    is_part = root.dtype == complex and array.dtype == float and not any(s % 16 for s in array.strides)
    if array.dtype != root.dtype and not is_part:
        raise CompileError("An array that is written cannot also be viewed as another type.")
    start = (array.ctypes.data - root.ctypes.data) // root.itemsize
    steps = [stride // root.itemsize for stride in array.strides]
    shape = _in_memory_order(root).shape

    def locate(index: Index) -> Index:
        return unflatten_index(sum((i * step for i, step in zip(index, steps, strict=True)), start), shape)

    return Array(storage, array.shape, locate, array.flags.c_contiguous)


def _in_memory_order(root: np.ndarray) -> np.ndarray:
    return root if root.flags.c_contiguous else root.ravel("K")


def writable(value: object) -> Array:
    """The array as a target of run-time writes."""
    if isinstance(value, np.ndarray) and isinstance(stand_in(value), np.ndarray):
        if objects().birthplace(value) is None:
            return _steady(value)
        with objects().promoting(value):
            contents = _in_memory_order(root_of(value))
            storage = objects().storages[id(root_of(value))]
            if isinstance(storage, Planes):
                for plane, part in zip(storage.planes, (contents.real, contents.imag), strict=True):
                    storage.buffer = plane.buffer = _filled_with(part)
            else:
                storage.buffer = _filled_with(contents)
    return as_array(value)


def _filled_with(contents: np.ndarray) -> Value:
    source = _from_numpy(contents)
    uniform = contents.size and (contents == contents.flat[0]).all()
    if uniform and not contents.flat[0]:
        return empty(source.type, source.shape).buffer
    return copy(_Repeated(constant(contents.flat[0]), contents.shape) if uniform else source).buffer


def _steady(array: np.ndarray) -> Array:
    """An array from outside, to which a write must make no difference."""
    if not array.flags.writeable:
        raise write_to_data()
    loan, fixed = objects().loan_of(root_of(array)), _from_numpy(array)
    fixed.storage = Storage(fixed.buffer)
    fixed.storage.ledger = Ledger(loan, fixed.buffer, None)
    return fixed


def _plain_instead(array: np.ndarray) -> str:
    if is_masked_array(array):
        return "Use `y.compressed()`, or `y.filled(np.nan)` with `np.nansum`."
    if array.dtype.kind == "c":
        return _REAL_INSTEAD
    return "Take the numbers out of it first, as with `np.asarray(x, dtype=float)` or `x['field']`."


def _from_numpy(array: np.ndarray) -> Array:
    if array.dtype.kind not in KINDS or isinstance(array, np.matrix) or is_masked_array(array):
        kind = f"an array of {array.dtype}" if type(array) is np.ndarray else f"a {type(array).__name__}"
        raise NeedsStatic(
            f"Only plain arrays of real numbers can meet a parameter, and this is {kind}.",
            _plain_instead(array),
        )
    key = id(root_of(array)), array.ctypes.data, array.shape, array.strides, array.dtype
    if key not in objects().bound:
        # A copy, so that a later change to the caller's array never mixes with earlier results.
        can_change = may_change(array) and may_change(root_of(array))
        objects().bound[key] = (
            array,
            data(np.array(array, DTYPES[KINDS[array.dtype.kind]], order="C", copy=can_change or None)),
        )
    return Array(
        Storage(objects().bound[key][1], is_data=True), array.shape, contiguous=array.flags.c_contiguous
    )


def storage_of(value: object) -> Storage:
    if isinstance(value, np.ndarray):
        storage = objects().storages.get(id(root := root_of(value)))
        if isinstance(storage, Planes) and value.dtype == float:
            return storage.planes[(value.ctypes.data - root.ctypes.data) % 16 // 8]
        return storage or Storage(None, is_data=True)
    return as_array(value).storage


class Wrapper:
    """An object of the library's that NumPy would take for an array."""

    def unwrapped(self) -> object:
        raise NotImplementedError


def unwrapped(value: object) -> object:
    """Where NumPy reads only the numbers of a matrix, as in a write."""
    return value.unwrapped() if isinstance(value, Wrapper) else value


def as_array(value: object) -> Array:
    value = stand_in(value)
    if isinstance(value, Array):
        return value.plain()
    if isinstance(value, Wrapper):
        raise CompileError(
            "A matrix or a masked array would lose its meaning here.",
            "Convert it first, with `np.asarray` or `.filled`.",
        )
    if isinstance(value, (Complex, complex)):
        raise NeedsReal("This needs real numbers, and is given complex ones.", _REAL_INSTEAD)
    if isinstance(value, NumberList) and value.known is not None:
        return _from_numpy(value.known)
    if isinstance(value, NUMBERS):
        return _Repeated(as_value(value))
    if isinstance(value, Traced) and hasattr(value, "to_array"):
        return value.to_array()  # type: ignore[no-any-return]
    if isinstance(value, (list, tuple)) and _holds_traced(value):
        return stack([as_array(item) for item in value])
    if isinstance(value, (Traced, str, dict, set, type(None))):
        raise TypeError(f"expected a number or an array, not {describe(value)}")
    if objects().scratch and not library_of(value) and _was_set(value):
        if isinstance(value, (list, tuple)):
            return stack([as_array(item) for item in value])
        if isinstance(convert := getattr(type(value), "__array__", None), FunctionType):
            return as_array(tracer().interpret(convert, (value,), {}))
        raise NeedsStatic(
            "NumPy would not see what has been set on this object.", "Take its numbers out first."
        )
    array = numbers_of_table(value) if library_of(value) else np.asanyarray(value)
    if array.ndim == 0 and array.dtype.kind in KINDS:
        return _Repeated(constant(array[()]))
    original = objects().storages.get(id(root_of(array))) if array is value else None
    if original and tracer().location in tracer().lessons.live_views:
        return writable(array)
    fixed = _from_numpy(array)
    if original:
        fixed.storage = Snapshot(fixed.buffer, storage_of(array))
    return fixed


def numbers_of_table(table: object) -> np.ndarray:
    if id(table) in objects().scratch:
        raise NeedsStatic(
            "A frame with a column that depends on parameters cannot be used as a whole.",
            "Keep that column in a variable of its own.",
        )
    values = numbers_in(table)
    if storage_of(values).ledger:
        raise write_to_data()
    if may_change(root_of(values)):
        objects().in_tables.add(id(root_of(values)))
    return values


def as_list(part: object, is_list: bool = True) -> Any:
    """A number or an array that was taken out of a list; or the same as a plain array again."""
    if isinstance(part, Array):
        part = copy_of_handle(part)
        part.stands_for_list = is_list
    return part


def _was_set(value: object) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, (list, tuple)) else ()
    return id(value) in objects().scratch or any(map(_was_set, items))


def _holds_traced(items: Sequence[object]) -> bool:
    for item in map(stand_in, items):
        if isinstance(item, (Value, Traced, Wrapper)) or (
            isinstance(item, (list, tuple)) and _holds_traced(item)
        ):
            return True
    return False


def describe(value: Any) -> str:
    if isinstance(value, Complex):
        return f"a complex array of shape {show_shape(value.shape)}" if value.ndim else "a complex number"
    if library_of(value) or (isinstance(value, Array) and value.plain() is not value):
        return f"a {'frame' if len(value.shape) > 1 else 'column'} of shape {show_shape(value.shape)}"
    if isinstance(value, (Array, np.ndarray)):
        return f"an array of shape {show_shape(value.shape)}"
    if isinstance(value, (list, tuple)):
        return f"a {'list' if isinstance(value, list) else type(value).__name__} of {len(value)}"
    return (
        "a number" if isinstance(value, NUMBERS) else "None" if value is None else f"a {type(value).__name__}"
    )


def show_shape(shape: Shape) -> str:
    return str(tuple(size if isinstance(size, int) else "?" for size in shape)).replace("'", "")


# Stacking


def same_size(a: Size, b: Size, problem: str) -> Size:
    """Require two sizes to be equal, and give the better known."""
    if isinstance(a, int) and isinstance(b, int):
        if a != b:
            raise ValueError(problem)
    elif identity(as_value(a)) != identity(as_value(b)):
        require(apply("eq", a, b), ValueError, problem + " (sizes {} and {})", a, b)
    return b if isinstance(b, int) else a


def require_known_axes(value: object) -> None:
    """Arithmetic and sums treat a number and an array of one alike, but not all else does."""
    if isinstance(value, Array) and value.may_be_number:
        raise NeedsStatic(
            "Depending on a run-time branch or loop, this is a number or an array of one element.",
            "Make it a number on every path, with `.item()` or `[0]`.",
        )


def stack(items: Sequence[Array]) -> Array:
    """A new array with the items along its first axis."""
    problem = "all input arrays must have the same shape, not " + " ".join(
        dict.fromkeys(show_shape(a.shape) for a in items)
    )
    for item in items:
        require_known_axes(item)
    shape, type = items[0].shape, common_type(*(item.type for item in items))
    for item in items[1:]:
        if item.ndim != len(shape):
            raise ValueError(problem)
        shape = tuple(same_size(a, b, problem) for a, b in zip(shape, item.shape, strict=True))
    if (
        len(items) <= _SHORT
        and shape
        and all(isinstance(size, int) for size in shape)
        and math.prod(shape) > 16
    ):
        return build(
            (len(items), *shape), lambda index: _pick([item.at(index[1:]) for item in items], index[0])
        )
    result = empty(type, (len(items), *shape), zeroed=False)
    for position, item in enumerate(items):
        for_each(shape, lambda index, k=position, a=item: result.put((k, *index), a.at(index)))  # type: ignore[misc]
    return result


def _pick(values: Sequence[Value], position: Size) -> Value:
    chosen = values[-1]
    for k in reversed(range(len(values) - 1)):
        chosen = select(apply("eq", position, k), values[k], chosen)
    return chosen
