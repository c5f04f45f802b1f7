"""The values that a function returns after its log density: emcee's blobs."""

from collections.abc import Callable
from typing import Protocol, TypeVar

import numpy as np

from cobnut.compiler.errors import AS_GOOD_AS_INFINITE
from cobnut.compiler.runtime.nests import is_numeric
from cobnut.target.applied import Flat, OfVector, compiled, flattened, in_python, named_leaves, unflattened
from cobnut.target.layout import Layout

T = TypeVar("T")
Arrays = np.ndarray | dict[str, np.ndarray]


class UserCall(Protocol):
    """The user's function, with `convert` applied to what it returns."""

    def __call__(self, convert: Callable[[object], T], theta: object) -> T: ...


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

    @property
    def may_be_arrays(self) -> bool:
        return not self.has_seen_support or any(self._shapes.values())

    def watch(self, result: object) -> None:
        """Learn their names and shapes from plain Python's first result inside the support."""
        if not isinstance(result, tuple) or len(result) < 2:
            self.has_seen_support |= isinstance(result, float) and abs(result) < AS_GOOD_AS_INFINITE
        elif not self._shapes and is_numeric(result[0]) and np.all(np.abs(result[0]) < AS_GOOD_AS_INFINITE):
            self.has_seen_support = True
            rest = _rest(result)
            self._shapes = {name: np.shape(leaf) for name, leaf in named_leaves(rest) if is_numeric(leaf)}
            self._is_named = isinstance(rest, dict) or hasattr(rest, "_fields")

    def __call__(self, draws: np.ndarray) -> Arrays | None:
        """For draws (..., n_parameters): one array if the values have no names and one shape, else a dict."""
        if not self._shapes or not draws.size:
            return None
        if draws.ndim == 1:  # one point is not worth a compile
            flat = self._of_vector()(draws)
        else:
            self._evaluate = self._evaluate or self._compile()
            flat = self._evaluate(draws.reshape(-1, draws.shape[-1])).reshape(*draws.shape[:-1], -1)
        arrays = {name: part[()] for name, part in unflattened(flat, self._shapes).items()}
        if self._is_named or len(set(self._shapes.values())) > 1:
            return arrays
        parts = list(arrays.values())
        return parts[0] if len(parts) == 1 else np.stack(parts, draws.ndim - 1)

    def _of_vector(self) -> OfVector:
        shapes, call, layout = self._shapes, self._call, self._layout

        def flatten(result: object) -> Flat:
            if isinstance(result, Flat):
                return result
            return flattened(_rest(result) if isinstance(result, tuple) else None, shapes)

        def of_vector(values: np.ndarray) -> np.ndarray:
            return call(flatten, layout.arrange(layout.split(values.copy()))).values

        return of_vector

    def _compile(self) -> OfVector:
        function, starts = self._of_vector(), self._layout.starts
        return compiled(function, starts[0], starts[:0]) or in_python(function)
