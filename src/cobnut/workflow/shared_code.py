"""One compiled density for many data sets.

Compiling a small model takes longer than sampling it. So a template is compiled once, reading its data from
buffers, and each data set is copied into those in turn. They have room to spare, and the number of rows is
read at run time too. Whether a fit uses a template depends on its own data alone, never on the fits before
it, so the results are the same however the work is split up.
"""

from __future__ import annotations

import pickle
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cobnut.compiler.frontend.values.number_lists import NumberList
from cobnut.compiler.runtime.intrinsics import in_form_of, runtime_input
from cobnut.compiler.runtime.nests import leaves, mapped
from cobnut.data.table_kinds import PANDAS, is_frame, library_of
from cobnut.target.build import as_target
from cobnut.target.data_copies import clean
from cobnut.target.density import Density
from cobnut.target.function_target import FunctionTarget
from cobnut.target.model_protocol import GenerativeModel, SharesCode
from cobnut.target.options import Fixed
from cobnut.target.spaces import Part, Space
from cobnut.target.target import Target

# A template cannot reduce its data, as to sufficient statistics. Past this many operations in a whole
# fit, that may cost more than compiling does.
_MOST_OPERATIONS = 1e9
_MAX_TEMPLATES = 256
_FEWEST_ROWS, _LEAST_ROOM = 16, 128  # a shorter array is better unrolled, as its length is known
Densities = Sequence[tuple[Space, Part]]  # those that a method uses


class _Outline(NamedTuple):
    """All that a template knows of an array. Those whose rows are counted at run time share a `counter`."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    counter: int | None


def _outlines(arrays: Sequence[ArrayLike], free_lengths: Sequence[int]) -> list[_Outline]:
    def outline(values: np.ndarray) -> _Outline:
        if not values.ndim or len(values) not in free_lengths:
            return _Outline(values.shape, values.dtype, None)
        room = max(_LEAST_ROOM, 1 << (len(values) - 1).bit_length())
        return _Outline((room, *values.shape[1:]), values.dtype, free_lengths.index(len(values)))

    return [outline(np.asarray(values)) for values in arrays]


def _form_of(values: ArrayLike) -> ArrayLike | None:
    return values if isinstance(values, list) or library_of(values) else None


def _free_lengths(arrays: Sequence[ArrayLike], target: Target) -> list[int]:
    """Those that may differ between data sets."""
    if target.may_derive_arrays:  # they might be as long as the data, and a result's shape is fixed
        return []
    pinned = {n for variable in target.variables for n in variable.shape}
    pinned |= {np.shape(x)[0] for x in arrays if _form_of(x) is not None}
    lengths = dict.fromkeys(np.shape(x)[0] for x in arrays if np.ndim(x))
    return [n for n in lengths if n >= _FEWEST_ROWS and n not in pinned]


class _DataBuffer:
    def __init__(self, like: ArrayLike, outline: _Outline, n_rows: np.ndarray | None) -> None:
        self.values, self.n_rows = np.zeros(outline.shape or 1), n_rows
        self.dtype, self.shape, self.form = outline.dtype, outline.shape, _form_of(like)
        self.load(like)

    def load(self, values: ArrayLike) -> None:
        values = np.atleast_1d(values)
        self.values[: len(values)] = values
        if self.n_rows is not None:
            self.n_rows[0] = len(values)


def _read(leaf: object) -> object:
    """No method, because the compiler has to see `runtime_input` to know that this is not data."""
    if not isinstance(leaf, _DataBuffer):
        return leaf
    values = runtime_input(leaf.values)
    if leaf.n_rows is not None:
        values = values[: int(runtime_input(leaf.n_rows)[0])]
    values = values.astype(leaf.dtype)
    return in_form_of(leaf.form, values) if leaf.shape else values[0]


class _BufferedTarget(NamedTuple):
    target: Target
    buffers: list[_DataBuffer]


_Build = Callable[[list[_DataBuffer]], Target]
_Templates = dict[bytes, _BufferedTarget | None]  # None marks one that failed
# Each with its recipe's token. A process is sent the recipe anew with each task, so they wait here.
_idle: list[tuple[str, _Templates]] = []


def forget_templates() -> None:
    _idle.clear()


class Recipe(ABC):
    """What makes a `Target` of each data set. It can be pickled."""

    def __init__(self, densities: Densities, evaluations: int) -> None:
        self.densities, self.evaluations = densities, evaluations
        self.token = uuid.uuid4().hex  # a helper may be edited between two batches
        self._templates: _Templates = {}

    @contextmanager
    def with_idle_templates(self) -> Iterator[None]:
        """Borrow those of an earlier task. Their buffers serve one thread at a time."""
        with suppress(IndexError):
            token, templates = _idle.pop()
            self._templates = templates if token == self.token else {}
        try:
            yield
        finally:
            _idle.append((self.token, self._templates))
            self._templates = {}

    @abstractmethod
    def target(self, data: object) -> Target:
        """One that stays valid, for a result to keep."""

    @abstractmethod
    def stand_in(self, target: Target, data: object) -> Target:
        """The same posterior on a template's code, valid until the next call; or else the target itself."""

    def _loaded(
        self, target: Target, key: object, arrays: Sequence[ArrayLike], build: _Build
    ) -> Target | None:
        """The template for all that is in `key`, with these arrays in its buffers; for any rows if it can."""
        if len(self._templates) > _MAX_TEMPLATES:
            self._templates.clear()
        known, free_lengths = self._templates, _free_lengths(arrays, target)
        for lengths in (free_lengths, []) if free_lengths else ([],):
            outlines = _outlines(arrays, lengths)
            if (name := pickle.dumps((key, outlines))) not in known:
                known[name] = self._built(arrays, outlines, build)
            if found := known[name]:
                for buffer, values in zip(found.buffers, arrays, strict=True):
                    buffer.load(values)
                return found.target
        return None

    def _built(
        self, arrays: Sequence[ArrayLike], outlines: list[_Outline], build: _Build
    ) -> _BufferedTarget | None:
        counters = {each.counter: np.zeros(1) for each in outlines if each.counter is not None}
        buffers = [
            _DataBuffer(values, each, None if each.counter is None else counters[each.counter])
            for values, each in zip(arrays, outlines, strict=True)
        ]
        with suppress(Exception):  # the fit itself will meet any error that is not the template's own
            if self._is_fit_to_share(template := build(buffers)):
                return _BufferedTarget(template, buffers)
        return None

    def _is_fit_to_share(self, template: Target) -> bool:
        densities = [template.density(*wanted) for wanted in self.densities]
        traced = densities[0].traced
        if traced.uses_blas or traced.cost * self.evaluations > _MOST_OPERATIONS:
            return False
        return all(density.program for density in densities)  # compiles, so that any error comes now


def _agrees(shared: Density, own: Density) -> bool:
    """Whether the template's code gives what plain Python does on the data themselves."""
    point = own.jittered(own.example)
    with np.errstate(all="ignore"), suppress(Exception):
        return bool(np.isclose(shared.program.value(point), own.function(point), rtol=1e-10, atol=0))
    return False


class FunctionRecipe(Recipe):
    """`options` are those that go with a function, such as `theta0`."""

    def __init__(
        self, function: Callable[..., object], options: dict[str, Any], densities: Densities, evaluations: int
    ) -> None:
        super().__init__(densities, evaluations)
        self.function, self.options = function, options

    def target(self, data: object) -> Target:
        target = as_target(self.function, data=data, **self.options)
        if isinstance(target, FunctionTarget):
            target.find_derived()
        return target

    def stand_in(self, target: Target, data: object) -> Target:
        data = clean(data)
        wrap: Callable[..., object] = _as_it_is
        if is_frame(data):  # a function that needs any other column fails to compile as a template
            columns = {name: data[name] for name in data.columns}
            data, wrap = {name: x for name, x in columns.items() if _is_buffered(x)}, _NumericColumns
        if not all(
            _is_buffered(leaf) or isinstance(leaf, int | np.integer | str | None) for leaf in leaves(data)
        ):
            return target
        outline = mapped(data, lambda leaf: _form(leaf) if _is_buffered(leaf) else leaf)
        arrays = [leaf for leaf in leaves(data) if _is_buffered(leaf)]
        template = self._loaded(target, (repr(outline), wrap), arrays, partial(self._template, data, wrap))
        if template is None:
            return target
        own, wanted = Target(template.layout, target.parts), self.densities[0]  # with its inferred bounds
        return template if _agrees(template.density(*wanted), own.density(*wanted)) else target

    def _template(self, data: object, wrap: Callable[..., object], buffers: list[_DataBuffer]) -> Target:
        function, waiting = self.function, iter(buffers)
        nest = mapped(data, lambda x: next(waiting) if _is_buffered(x) else x)

        def reading_buffers(theta: object, **kwargs: object) -> object:
            return function(theta, wrap(mapped(nest, _read)), **kwargs)

        return as_target(reading_buffers, **self.options).within_walls


class _NumericColumns:
    """The part of a data frame that a template has: its numeric columns, by key or as attributes."""

    def __init__(self, columns: dict[str, np.ndarray]) -> None:
        self._columns = columns
        for name, values in columns.items():
            setattr(self, str(name), values)

    def __getitem__(self, name: str) -> object:
        return self._columns[name]

    def __len__(self) -> int:
        return len([*self._columns.values()][0])  # noqa: RUF015 (`iter` does not compile)


def _as_it_is(data: object) -> object:
    return data


def _is_buffered(value: Any) -> bool:
    """A single integer is more likely a size than a measurement, so it stays known."""
    if is_frame(value):
        return False
    if library := library_of(value):  # a buffer has no nulls
        is_plain = isinstance(value.dtype, np.dtype) if library == PANDAS else not value.null_count()
        return is_plain and _is_buffered(np.asarray(value))
    return isinstance(value, float | NumberList) or (type(value) is np.ndarray and value.dtype.kind in "fib")


def _form(value: Any) -> object:
    """What a template keeps of a buffered value. Columns share one only if their labels are equal."""
    return type(value), value.index.tolist() if library_of(value) == PANDAS else None


class ModelRecipe(Recipe):
    def __init__(
        self, model: GenerativeModel, fixed: Fixed | None, densities: Densities, evaluations: int
    ) -> None:
        super().__init__(densities, evaluations)
        self.make, self.fixed = model.maker, fixed

    def target(self, data: object) -> Target:
        return self.make(data).target.holding(self.fixed)

    def stand_in(self, target: Target, data: object) -> Target:
        assert isinstance(target, SharesCode)
        key, arrays = target.code_and_data()

        def build(buffers: list[_DataBuffer]) -> Target:
            spare = self.target(data)  # the fit keeps `target`, which must go on reading its own data
            assert isinstance(spare, SharesCode)
            return spare.reading(_read, buffers)

        if (template := self._loaded(target, key, arrays, build)) is None:
            return target
        borrower = target.borrowing(template, self.densities)
        density = borrower.density(*self.densities[0])
        return borrower if _agrees(density, density) else target
