"""One compiled density for many data sets of the same shape.

Compiling a small model takes longer than sampling it. So a template is compiled once, reading its data from
buffers, and each data set is copied into those in turn. Whether a fit uses a template depends on its own
data alone, never on the fits before it, so the results are the same however the work is split up.
"""

from __future__ import annotations

import pickle
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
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
Densities = Sequence[tuple[Space, Part]]  # those that a method uses


class _DataBuffer:
    def __init__(self, like: ArrayLike) -> None:
        self.values = np.array(like, dtype=float, order="C", ndmin=1)
        self.dtype, self.shape = np.asarray(like).dtype, np.shape(like)
        self.form = like if isinstance(like, list) or library_of(like) else None


def _read(leaf: object) -> object:
    """No method, because the compiler has to see `runtime_input` to know that this is not data."""
    if not isinstance(leaf, _DataBuffer):
        return leaf
    values = runtime_input(leaf.values).astype(leaf.dtype)
    return in_form_of(leaf.form, values) if leaf.shape else values[0]


class _BufferedTarget(NamedTuple):
    target: Target
    buffers: list[_DataBuffer]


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
        self, key: object, arrays: Sequence[ArrayLike], build: Callable[[], _BufferedTarget]
    ) -> Target | None:
        """The template for all that is in `key`, with these arrays in its buffers."""
        if len(self._templates) > _MAX_TEMPLATES:
            self._templates.clear()
        known, shapes = self._templates, [(np.shape(x), np.asarray(x).dtype) for x in arrays]
        if (name := pickle.dumps((key, shapes))) not in known:
            known[name] = None
            with suppress(Exception):  # the fit itself will meet any error that is not the template's own
                known[name] = template if self._is_fit_to_share((template := build()).target) else None
        if (found := known[name]) is None:
            return None
        for buffer, values in zip(found.buffers, arrays, strict=True):
            buffer.values[...] = values
        return found.target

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
        template = self._loaded((repr(outline), wrap), arrays, lambda: self._template(data, wrap))
        if template is None:
            return target
        own, wanted = Target(template.layout, target.parts), self.densities[0]  # with its inferred bounds
        return template if _agrees(template.density(*wanted), own.density(*wanted)) else target

    def _template(self, data: object, wrap: Callable[..., object]) -> _BufferedTarget:
        function, nest = self.function, mapped(data, lambda x: _DataBuffer(x) if _is_buffered(x) else x)

        def reading_buffers(theta: object, **kwargs: object) -> object:
            return function(theta, wrap(mapped(nest, _read)), **kwargs)

        target = as_target(reading_buffers, **self.options).within_walls
        return _BufferedTarget(target, [leaf for leaf in leaves(nest) if isinstance(leaf, _DataBuffer)])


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

        def build() -> _BufferedTarget:
            buffers = [_DataBuffer(values) for values in arrays]
            spare = self.target(data)  # the fit keeps `target`, which must go on reading its own data
            assert isinstance(spare, SharesCode)
            return _BufferedTarget(spare.reading(_read, buffers), buffers)

        if (template := self._loaded(key, arrays, build)) is None:
            return target
        borrower = target.borrowing(template, self.densities)
        density = borrower.density(*self.densities[0])
        return borrower if _agrees(density, density) else target
