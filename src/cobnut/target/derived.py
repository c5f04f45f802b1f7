"""The values that a function returns after its log density: emcee's blobs."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from cobnut.compiler.errors import AS_GOOD_AS_INFINITE, CompileError
from cobnut.compiler.runtime.nests import is_numeric
from cobnut.target.layout import Layout

T = TypeVar("T")
Arrays = np.ndarray | dict[str, np.ndarray]


class UserCall(Protocol):
    """The user's function, with `convert` applied to what it returns."""

    def __call__(self, convert: Callable[[object], T], theta: object) -> T: ...


class _Flat(NamedTuple):
    values: np.ndarray


def _named_leaves(rest: object, name: str = "") -> list[tuple[str, Any]]:
    """The numbers and arrays in a nest. A list of numbers is one array, and text is left out."""
    if rest is None or isinstance(rest, str):
        return []
    if isinstance(rest, dict):
        parts = list(rest.items())
    elif isinstance(rest, tuple):
        parts = list(zip(getattr(type(rest), "_fields", range(len(rest))), rest, strict=True))
    else:
        return [(name, rest)]
    return [
        leaf for key, part in parts for leaf in _named_leaves(part, f"{name}.{key}" if name else str(key))
    ]


def _rest(result: tuple[object, ...]) -> object:
    if fields := getattr(type(result), "_fields", None):
        return dict(zip(fields[1:], result[1:], strict=True))
    return result[1] if len(result) == 2 else result[1:]


class Derived:
    has_seen_support = False

    def __init__(self, call: UserCall, layout: Layout) -> None:
        self._call, self._layout = call, layout
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._is_named = False
        self._evaluate: Callable[[np.ndarray], np.ndarray] | None = None

    def watch(self, result: object) -> None:
        """Learn their names and shapes from plain Python's first result inside the support."""
        if not isinstance(result, tuple) or len(result) < 2:
            self.has_seen_support |= isinstance(result, float) and abs(result) < AS_GOOD_AS_INFINITE
        elif not self._shapes and is_numeric(result[0]) and np.all(np.abs(result[0]) < AS_GOOD_AS_INFINITE):
            self.has_seen_support = True
            rest = _rest(result)
            self._shapes = {name: np.shape(leaf) for name, leaf in _named_leaves(rest) if is_numeric(leaf)}
            self._is_named = isinstance(rest, dict) or hasattr(rest, "_fields")

    def __call__(self, draws: np.ndarray) -> Arrays | None:
        """For draws (..., n_parameters): one array if the values have no names and one shape, else a dict."""
        if not self._shapes or not draws.size:
            return None
        self._evaluate = self._evaluate or self._compile()
        flat = self._evaluate(draws.reshape(-1, draws.shape[-1]))
        ends = np.cumsum([math.prod(shape) for shape in self._shapes.values()])
        arrays = {
            name: part.reshape(draws.shape[:-1] + shape)
            for (name, shape), part in zip(self._shapes.items(), np.split(flat, ends[:-1], 1), strict=True)
        }
        if self._is_named or len(set(self._shapes.values())) > 1:
            return arrays
        parts = list(arrays.values())
        return parts[0] if len(parts) == 1 else np.stack(parts, draws.ndim - 1)

    def _compile(self) -> Callable[[np.ndarray], np.ndarray]:
        from cobnut.compiler.program import Program

        shapes, call, layout = self._shapes, self._call, self._layout
        size = sum(map(math.prod, shapes.values()))

        def flatten(result: object) -> _Flat:
            """Beyond a wall a function may return anything in their place."""
            if isinstance(result, _Flat):
                return result
            found = dict(_named_leaves(_rest(result))) if isinstance(result, tuple) else {}
            if not all([name in found and np.shape(found[name]) == shape for name, shape in shapes.items()]):  # noqa: C419
                return _Flat(np.full(size, math.nan))
            return _Flat(np.concatenate([np.ravel(found[name]) * 1.0 for name in shapes]))

        def of_vector(values: np.ndarray) -> np.ndarray:
            return call(flatten, layout.arrange(layout.split(values.copy()))).values

        try:
            return Program(of_vector, layout.variables.size, example=layout.starts[0]).values
        except CompileError:
            return lambda rows: np.array([of_vector(row) for row in rows]).reshape(len(rows), size)
