"""cobnut's own hot loops: compiled once for each machine, and loaded from then on without tracing."""

import ctypes
import functools
import os
import pickle
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cobnut.compiler.ir.nodes import BOOL, DTYPES, FLOAT, INT, KINDS, BufferType
from cobnut.compiler.runtime import cache, native, symbols
from cobnut.compiler.runtime.locking import compiling
from cobnut.compiler.runtime.workspace import RESULT

_ELEMENTS = {np.dtype(dtype): type for type, dtype in DTYPES.items()}
_SCALARS: dict[type, str] = {float: FLOAT, int: INT, bool: BOOL}
# A scalar's type, a buffer's, or the class of a tuple with the types of its items.
Signature = str | BufferType | tuple[type, tuple["Signature", ...]]


@functools.cache
def _stamp(folder: str) -> str:
    """Changes with any source file inside."""
    return "".join(
        f"{file.path} {file.stat().st_size} {file.stat().st_mtime_ns};"
        if file.is_file()
        else _stamp(file.path)
        for file in sorted(os.scandir(folder), key=lambda file: file.name)
        if file.name.endswith(".py") or (file.is_dir() and file.name != "__pycache__")
    )


def _describe(argument: Any, flat: list[float]) -> Signature:
    """The argument's type. What is passed for it goes into `flat`."""
    if isinstance(argument, tuple):
        return type(argument), tuple([_describe(item, flat) for item in argument])
    if isinstance(argument, np.ndarray):
        if argument.dtype not in _ELEMENTS or not argument.flags.c_contiguous:
            raise TypeError("A kernel takes C-contiguous arrays of float64, int64 or bool.")
        flat += (argument.ctypes.data, *argument.shape)
        return BufferType(_ELEMENTS[argument.dtype], (None,) * argument.ndim)
    kind = _SCALARS.get(type(argument)) or KINDS[np.asarray(argument).dtype.kind]
    flat.append(float(argument) if kind == FLOAT else int(argument))
    return kind


def _leaves(type: Signature) -> Iterator[str | BufferType]:
    if isinstance(type, (str, BufferType)):
        yield type
    else:
        for item in type[1]:
            yield from _leaves(item)


class kernel:
    """A function in the compiled subset, which runs natively and without the GIL when called.

    It takes numbers, arrays that do not overlap, and tuples of those; it returns a number or None.
    """

    trusts_indices = has_short_loops = False

    def __init__(self, function: Callable[..., object]) -> None:
        self.python = function
        self._loaded: dict[Signature, _Variant] = {}

    def __reduce__(self) -> str:
        self.__module__ = self.python.__module__
        return self.python.__name__

    def __call__(self, *arguments: object) -> Any:
        return self.bind(*arguments)()

    def bind(self, *leading: object) -> Callable[..., Any]:
        """Look at the leading arguments once, for many calls."""
        head: list[float] = []
        leading_types = tuple([_describe(argument, head) for argument in leading])
        variants: dict[Hashable, _Variant] = {}

        def call(*rest: object, _alive: object = leading) -> object:
            flat = head.copy()
            key = tuple([_describe(argument, flat) for argument in rest])
            if key not in variants:
                variants[key] = self.load((tuple, leading_types + key))
            return variants[key].run(flat)

        return call

    def resolve(self, *arguments: object) -> tuple[native.Entry, list[float]]:
        """The code for these arguments, and the C arguments that it takes before its workspace."""
        flat: list[float] = []
        return self.load(_describe(arguments, flat)), flat

    def load(self, types: Signature) -> "_Variant":
        if types not in self._loaded:
            with compiling():
                self._loaded[types] = self._loaded.get(types) or _Variant(types, *self._cached(types))
        return self._loaded[types]

    def _cached(self, types: Signature) -> tuple[str | None, native.Compiled]:
        # What a closure captures, or a module from outside the package, may change unnoticed.
        if self.python.__closure__ or not self.python.__module__.startswith("cobnut."):
            return self._compile(types)
        identity = self.python.__module__, self.python.__qualname__, repr(types)
        key = cache.digest(_stamp(str(Path(__file__).parents[2])), native.host().key, *identity)
        if stored := cache.read(key):
            return pickle.loads(stored)  # type: ignore[no-any-return]
        compiled = self._compile(types)
        cache.write(key, pickle.dumps(compiled))
        return compiled

    def _compile(self, types: Signature) -> tuple[str | None, native.Compiled]:
        # A cached kernel needs none of the compiler.
        from cobnut.compiler.backend.codegen import generate
        from cobnut.compiler.frontend.calling import calls
        from cobnut.compiler.frontend.state.tracer import Tracer
        from cobnut.compiler.frontend.trace import trace
        from cobnut.compiler.frontend.values import arrays
        from cobnut.compiler.ir.nodes import as_value
        from cobnut.compiler.passes.pipeline import optimise

        def body(builder: Tracer) -> None:
            def declare(type: Signature) -> Any:
                if isinstance(type, str):
                    return builder.root.add_param(type)
                if isinstance(type, BufferType):
                    return arrays.wrap(builder.root.add_param(type))
                return getattr(type[0], "_make", tuple)([declare(item) for item in type[1]])

            builder.trusts_indices = self.trusts_indices
            result = calls.call(self.python, *declare(types))
            builder.root.yields = [] if result is None else [as_value(result)]

        function = optimise(trace(body).root)
        result_type = function.yields[0].element if function.yields else None
        module = generate(function, hears_signals=False, has_short_loops=self.has_short_loops)
        return result_type, module.compiled()


class unchecked_kernel(kernel):
    """A kernel whose integer indices are never negative or out of range, whatever its input.

    Its tests must also run it as plain Python, which does check them.
    """

    trusts_indices = True


class sparse_kernel(unchecked_kernel):
    """One whose inner loops are short and irregular. Gathers would slow them, as would counting work."""

    has_short_loops = True


class _Variant(native.Entry):
    def __init__(self, types: Signature, result_type: str | None, compiled: native.Compiled) -> None:
        super().__init__(compiled)
        self.result_type = result_type
        c_types: list[type] = []
        for leaf in _leaves(types):
            count = 1 + len(leaf.shape) if isinstance(leaf, BufferType) else 1
            c_types += [ctypes.c_double if leaf == FLOAT else ctypes.c_int64] * count
        self.function = self.as_function(*c_types)

    def run(self, flat: list[float]) -> Any:
        with self.borrowed_workspace() as workspace:
            if status := self.function(*flat, workspace.address):
                raise self.error(status, workspace)
            word = workspace.words[RESULT]
        if self.result_type is None:
            return None
        return (word.view(np.float64) if self.result_type == FLOAT else DTYPES[self.result_type](word)).item()


class Link(NamedTuple):
    """One variant of a kernel, as the callee of other compiled code."""

    callee: kernel
    types: Signature

    @property
    def symbol(self) -> str:
        function = self.callee.python
        return f"{function.__module__}.{function.__name__}.{cache.digest(repr(self.types))[:16]}"

    def load(self) -> native.Entry:
        entry = self.callee.load(self.types)
        symbols.DEFINED[self.symbol] = entry.address
        return entry
