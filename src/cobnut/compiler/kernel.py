"""cobnut's own hot loops: compiled once for each machine, and loaded from then on without tracing."""

import ctypes
import functools
import marshal
import pickle
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from cobnut.compiler.backend import cache, native
from cobnut.compiler.backend.workspace import RESULT
from cobnut.compiler.ir.nodes import BOOL, DTYPES, FLOAT, INT, KINDS, BufferType
from cobnut.compiler.locking import compiling

_ELEMENTS = {np.dtype(dtype): type for type, dtype in DTYPES.items()}


@functools.cache
def _package_stamp() -> str:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return repr([(str(file), (facts := file.stat()).st_size, facts.st_mtime_ns) for file in files])


def _describe(argument: Any, flat: list[Any]) -> Any:
    """The argument's type. What is passed for it goes into `flat`."""
    if isinstance(argument, tuple):
        return type(argument), tuple([_describe(item, flat) for item in argument])
    if isinstance(argument, np.ndarray):
        if argument.dtype not in _ELEMENTS or not argument.flags.c_contiguous:
            raise TypeError("A kernel takes C-contiguous arrays of float64, int64 or bool.")
        flat += (argument.ctypes.data, *argument.shape)
        return BufferType(_ELEMENTS[argument.dtype], (None,) * argument.ndim)
    kind = KINDS[np.asarray(argument).dtype.kind]
    flat.append(float(argument) if kind == FLOAT else int(argument))
    return kind


def _leaves(type: Any) -> Iterator[Any]:
    if isinstance(type, (str, BufferType)):
        yield type
    else:
        for item in type[1]:
            yield from _leaves(item)


class kernel:  # noqa: N801 - a decorator
    """A function in the compiled subset, which runs natively and without the GIL when called.

    It takes numbers, arrays that do not overlap, and tuples of those; it returns a number or None.
    """

    trusts_indices = False

    def __init__(self, function: Callable[..., Any]) -> None:
        self.python = function
        self._compiled: dict[Any, Callable[..., Any]] = {}

    def __call__(self, *arguments: Any) -> Any:
        return self.bind(*arguments)()

    def bind(self, *leading: Any) -> Callable[..., Any]:
        """Look at the leading arguments once, for many calls."""
        head: list[Any] = []
        kind, leading_types = _describe(leading, head)

        def call(*rest: Any, _alive: Any = leading) -> Any:
            flat = head.copy()
            key = tuple([_describe(argument, flat) for argument in rest])
            if key not in functions:
                functions[key] = self._function((kind, leading_types + key))
            return functions[key](*flat)

        functions: dict[Any, Callable[..., Any]] = {}
        return call

    def _function(self, types: Any) -> Callable[..., Any]:
        if types not in self._compiled:
            with compiling():
                self._compiled[types] = self._compiled.get(types) or self._load(types)
        return self._compiled[types]

    def _load(self, types: Any) -> Callable[..., Any]:
        identity = self.python.__module__, marshal.dumps(self.python.__code__, 2), repr(types)
        key = cache.digest(_package_stamp(), native.host().key, *identity)
        # What a closure captures, or a module from outside the package, may change unnoticed.
        keeps = not self.python.__closure__ and self.python.__module__.startswith("cobnut.")
        stored = cache.read(key) if keeps else None
        result_type, parts = pickle.loads(stored) if stored else self._compile(types)
        if keeps and not stored:
            cache.write(key, pickle.dumps((result_type, parts)))
        entry, c_types = native.Entry(*parts), []
        for leaf in _leaves(types):
            count = 1 + len(leaf.shape) if isinstance(leaf, BufferType) else 1
            c_types += [ctypes.c_double if leaf == FLOAT else ctypes.c_int64] * count
        function = entry.as_function(*c_types)

        def run(*flat: Any) -> Any:
            with entry.borrowed_workspace() as workspace:
                if status := function(*flat, workspace.address):
                    raise entry.error(status, workspace)
                word = workspace.words[RESULT]
            return (
                result_type
                and (word.view(np.float64) if result_type == FLOAT else DTYPES[result_type](word)).item()
            )

        return run

    def _compile(self, types: Any) -> tuple[str | None, tuple[Any, ...]]:
        # A cached kernel needs none of the compiler.
        from cobnut.compiler.backend.codegen import generate
        from cobnut.compiler.frontend import arrays, calls
        from cobnut.compiler.frontend.heap import Heap
        from cobnut.compiler.frontend.trace import trace
        from cobnut.compiler.ir.rules import as_value
        from cobnut.compiler.passes.pipeline import optimise

        def body(builder: Heap) -> None:
            def declare(type: Any) -> Any:
                if type in (FLOAT, INT, BOOL):
                    return builder.root.add_param(type)
                if isinstance(type, BufferType):
                    return arrays.wrap(builder.root.add_param(type))
                return getattr(type[0], "_make", tuple)([declare(item) for item in type[1]])

            builder.trusts_indices = self.trusts_indices
            result = calls.call(self.python, *declare(types))
            builder.root.yields = [] if result is None else [as_value(result)]

        function = optimise(trace(body).root)
        module = generate(function, native.host().register_width)
        parts = (
            native.machine_code(module.text),
            module.symbols,
            module.layout,
            module.arrays,
            module.failures,
        )
        return function.yields[0].type if function.yields else None, parts


class unchecked_kernel(kernel):
    """A kernel whose integer indices are never negative or out of range, whatever its input.

    Its tests must also run it as plain Python, which does check them.
    """

    trusts_indices = True
