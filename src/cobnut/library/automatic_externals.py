"""Calls into other libraries that cannot be compiled become external calls by themselves.

The call at the user's line is tried first. If it takes or gives more than numbers, as a constructor does,
it is tried together with the methods and attributes that follow it, and then the user's own functions around
it are, from the inside out. Plain Python shows what each returns.
"""

import ast
import copy
import itertools
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from cobnut.compiler.errors import CompileError, Location
from cobnut.compiler.frontend.calling import calls
from cobnut.compiler.frontend.calling.effects import Visits
from cobnut.compiler.frontend.calling.user_code import reaches_scratch
from cobnut.compiler.frontend.state.objects import WritesToData
from cobnut.compiler.frontend.state.source import is_installed
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values.arrays import Traced
from cobnut.compiler.frontend.values.on_data import is_concrete
from cobnut.compiler.runtime.external import Example, external
from cobnut.compiler.runtime.nests import leaves, mapped
from cobnut.library.external import call_external, outline
from cobnut.support.text import duration

_KNOWN_PACKAGES = ("cobnut", "numpy", "scipy", "pandas", "polars")
_MOST_OUTLINES = 50  # of the arguments at one call
_GROWTHS = (-0.3, 0.3)  # of the arguments, which must leave the result's shape as it is


class Place(NamedTuple):
    filename: str
    node: ast.Call

    @property
    def location(self) -> Location:
        node = self.node
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        return Location(self.filename, node.lineno, node.col_offset, end)


class _Trial(NamedTuple):
    example: Example
    seconds: float


class AutomaticExternals:
    """A `CallWatcher`, for the attempts at one function."""

    def __init__(self) -> None:
        self._left: dict[Place, CompileError] = {}  # to Python, and why
        self._unfit: set[Place] = set()
        self._trials: dict[Place, list[_Trial]] = {}
        # The calls that each error came up through, innermost first, and whether a library is to blame.
        self._paths: dict[CompileError, list[tuple[Place, bool]]] = {}
        self._n_strangers = 0  # calls so far
        self._joined: dict[ast.expr, Place] = {}  # `f(a).g(b)` as one call
        self._extended: dict[Place, Place] = {}  # from `f(a)` to that

    def respelled(self, filename: str, node: ast.Call | ast.Attribute) -> ast.expr:
        place = self._join(filename, node)
        return place.node if place in self._left and place else node

    def _join(self, filename: str, node: ast.expr) -> Place | None:
        step = node.func if isinstance(node, ast.Call) else node
        if node not in self._joined and isinstance(step, ast.Attribute):
            inner = self._join(filename, step.value)
            if inner is None and isinstance(step.value, ast.Call):
                inner = Place(filename, step.value)
            if inner:
                self._joined[node] = Place(filename, _as_one_call(inner.node, step.attr, node))
                self._extended.setdefault(inner, self._joined[node])
        return self._joined.get(node)

    def call(
        self,
        filename: str,
        node: ast.Call,
        trace: Callable[[], object],
        function: Any,
        args: Sequence[object],
        kwargs: dict[str, object],
    ) -> object:
        if is_installed(filename):
            return trace()
        place, is_on_data = Place(filename, node), is_concrete(function, *args, *kwargs.values())
        is_foreign, n_before = calls.is_foreign(function), self._n_strangers
        self._n_strangers += is_foreign and _is_stranger(function)
        try:
            if place in self._left and not is_on_data:
                return self._external(place, function, args, kwargs)
            return trace()
        except CompileError as error:
            error.location = error.location or tracer().location
            if error.location and is_installed(error.location.filename):
                error.location = place.location
            if is_foreign:
                is_to_blame = not is_on_data and error.location is not None and _holds(place, error.location)
            else:  # operators and attributes of a stranger's objects fail at no call
                is_to_blame = self._n_strangers > n_before
            self._paths.setdefault(error, []).append((place, is_to_blame))
            raise

    def learns(self, error: CompileError) -> bool:
        path = self._paths.get(error)
        if not path or isinstance(error, WritesToData):  # a trial would change the user's data
            return False
        innermost, is_to_blame = path[0]
        if cause := self._left.pop(innermost, None):
            self._unfit.add(innermost)
        elif not is_to_blame:
            return False
        places = (longer for place, _ in path for longer in self._extensions(place))
        following = next((place for place in places if place not in self._unfit), None)
        if following is None:
            raise cause or error
        self._left[following] = cause or error
        return True

    def _extensions(self, place: Place | None) -> Iterator[Place]:
        while place:
            yield place
            place = self._extended.get(place)

    def _external(
        self, place: Place, function: Any, args: Sequence[object], kwargs: dict[str, object]
    ) -> object:
        if isinstance(function, Traced) or not is_concrete(function) or reaches_scratch(function, *args):
            raise CompileError("The function itself holds parameters.")
        if place not in self._trials:
            self._trials[place] = _Trials(place).during(tracer().lessons.example_run.run)
        wrapper = external(function)
        wrapper.is_automatic = True
        return call_external(wrapper, args, kwargs, [trial.example for trial in self._trials[place]])

    def warnings(self) -> dict[Location, str]:
        return {place.location: self._warning(place, cause) for place, cause in self._left.items()}

    def _warning(self, place: Place, cause: CompileError) -> str:
        seconds = max((trial.seconds for trial in self._trials.get(place, ())), default=0)
        where = "" if cause.location is None or _holds(place, cause.location) else f" ({cause.location})"
        return (
            f"`{_name_of(place.node)}` stays in Python, where a call takes {duration(seconds)}, and "
            f"a gradient takes two more for each parameter that reaches it. "
            f"{cause.reason.rstrip('.')}{where}.\n{place.location.render()}"
        )


def _then(first: Any, name: str, given: tuple[Any, Any], passed: tuple[Any, Any] | None) -> object:
    attribute = getattr(first(*given[0], **given[1]), name)
    return attribute if passed is None else attribute(*passed[0], **passed[1])


def _as_one_call(first: ast.Call, name: str, whole: ast.expr) -> ast.Call:
    """A call of `_then` that means `whole`, which takes the attribute `name` of `first` and may call it."""

    def packed(call: ast.expr) -> ast.expr:
        if not isinstance(call, ast.Call):
            return ast.Constant(None)
        keys: list[ast.expr | None] = [ast.Constant(k.arg) if k.arg else None for k in call.keywords]
        named = ast.Dict(keys, [keyword.value for keyword in call.keywords])
        return ast.Tuple([ast.Tuple(call.args, ast.Load()), named], ast.Load())

    arguments = [first.func, ast.Constant(name), packed(first), packed(whole)]
    joined = ast.Call(ast.Constant(_then), arguments, [])  # type: ignore[arg-type]
    return ast.fix_missing_locations(ast.copy_location(joined, whole))


class _NamingThen(ast.NodeTransformer):
    """Python compiles no constant that is a function."""

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return ast.Name("$then", ast.Load()) if callable(node.value) else node


def _name_of(node: Any) -> str:
    if not isinstance(node.func, ast.Constant):
        return ast.unparse(node.func)
    first, name, given, _ = node.args
    return f"{_name_of(ast.Call(first, given.elts[0].elts, []))}(...).{name.value}"


def _is_stranger(function: object) -> bool:
    """Whether it is of a library that the compiler knows nothing of."""
    package = str(getattr(function, "__module__", None) or type(function).__module__).partition(".")[0]
    return package not in _KNOWN_PACKAGES and package not in sys.stdlib_module_names


def _holds(place: Place, location: Location) -> bool:
    node = place.node
    start, end = (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)
    return location.filename == place.filename and start <= (location.line, location.column) <= end


class _Trials:
    """What one call gives in plain Python. There are none unless it behaves as a function of numbers."""

    def __init__(self, place: Place) -> None:
        self.place, node = place, place.node
        gather = ast.Call(ast.Name("$gather", ast.Load()), [node.func, *node.args], node.keywords)
        expression = ast.fix_missing_locations(_NamingThen().visit(copy.deepcopy(ast.Expression(gather))))
        self.operands = compile(expression, place.filename, "eval")
        self.trials: dict[tuple[object, ...], _Trial | None] = {}

    def during(self, run: Callable[[], object] | None) -> list[_Trial]:
        Visits(*self.place, self._try).during(run)
        found = [trial for trial in self.trials.values() if trial]
        return found if len(found) == len(self.trials) <= _MOST_OUTLINES else []

    def _try(self, frame: FrameType) -> None:
        key: tuple[object, ...] = ()
        with suppress(Exception):
            variables = frame.f_globals | frame.f_locals | {"$gather": _gather, "$then": _then}
            function, args, kwargs = eval(self.operands, variables)
            key = (getattr(function, "__name__", None), *outline((args, kwargs)))
            if key not in self.trials and len(self.trials) <= _MOST_OUTLINES:
                self.trials[key] = _trial(function, (args, kwargs))
        self.trials.setdefault(key, None)


def _gather(function: object, /, *args: object, **kwargs: object) -> tuple[object, object, object]:
    return function, args, kwargs


def _trial(function: Callable[..., object], arguments: Any) -> _Trial | None:
    args, kwargs = given = mapped(arguments, partial(_stretched, 1))
    result = function(*args, **kwargs)
    if not (_is_plain(result) and _are_equal(given, arguments)):  # it may have written to one
        return None
    arrays = [[leaf for leaf in leaves(nest) if isinstance(leaf, np.ndarray)] for nest in (result, given)]
    if any(itertools.starmap(np.may_share_memory, itertools.product(*arrays))):
        return None
    result, began = mapped(result, partial(_stretched, 1)), time.perf_counter()
    again = function(*args, **kwargs)
    seconds = time.perf_counter() - began
    if not _are_equal(result, again):
        return None
    for growth in _GROWTHS:
        factors = itertools.cycle(1 + growth / k for k in (1, -2, 3))  # unlike, or ratios would stay
        with suppress(Exception):
            args, kwargs = mapped(arguments, lambda leaf: _stretched(next(factors), leaf))  # noqa: B023
            if outline(function(*args, **kwargs)) != outline(result):
                return None
    return _Trial(Example(function, arguments, result), seconds)


def _stretched(factor: float, leaf: Any) -> object:
    if isinstance(leaf, np.ndarray):
        return leaf * factor if leaf.dtype.kind == "f" and factor != 1 else leaf.copy("K")
    return leaf * factor if isinstance(leaf, float) else leaf


def _is_plain(result: Any) -> bool:
    """Floats in plain containers. A subclass, as with units or named fields, would lose what it adds."""
    if type(result) in (tuple, list, dict) or (isinstance(result, tuple) and hasattr(result, "_make")):
        return all(map(_is_plain, result.values() if isinstance(result, dict) else result))
    kind = result.dtype.type if type(result) is np.ndarray else type(result)
    return kind in (float, np.float64, complex, np.complex128)


def _are_equal(ours: object, theirs: object) -> bool:
    def is_same(a: Any, b: Any) -> bool:
        if isinstance(a, np.ndarray | np.generic | float | complex):
            return np.shape(a) == np.shape(b) and np.asarray(a).tobytes() == np.asarray(b).tobytes()
        return a is b

    return all(is_same(a, b) for a, b in zip(leaves(ours), leaves(theirs), strict=True))
