"""Draws from a generator that the function seeds itself. They are the same in every evaluation, so data."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cobnut.compiler.frontend.calling import calls
from cobnut.compiler.frontend.state.objects import objects
from cobnut.compiler.frontend.state.signals import NeedsStatic
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values.arrays import as_array, fixed_shape
from cobnut.compiler.frontend.values.on_data import is_concrete, run_now

_SHARED = "numpy.random"  # the key of what stands for NumPy's global generator


def _normal(standard: Any, loc: Any = 0.0, scale: Any = 1.0, size: object = None) -> Any:
    if np.any(scale < 0):
        raise ValueError("scale < 0")
    return loc + scale * standard


def _lognormal(standard: Any, mean: Any = 0.0, sigma: Any = 1.0, size: object = None) -> Any:
    return np.exp(_normal(standard, mean, sigma))


def _exponential(standard: Any, scale: Any = 1.0, size: object = None) -> Any:
    return _normal(standard, 0.0, scale)


# Draws that may depend on parameters: what is drawn instead, how that is moved, and the position of `size`.
_MOVED: dict[str, tuple[str, Callable[..., object], int]] = {
    "normal": ("standard_normal", _normal, 2),
    "lognormal": ("standard_normal", _lognormal, 2),
    "exponential": ("standard_exponential", _exponential, 1),
}


def is_seeding(function: object, args: Sequence[object], kwargs: dict[str, object]) -> bool:
    given = [*args, *kwargs.values()]
    if "numpy.random" not in sys.modules or len(given) != 1 or not isinstance(given[0], (int, np.integer)):
        return False
    return any(function is maker for maker in (np.random.default_rng, np.random.RandomState, np.random.seed))


def seed(function: Any, args: Sequence[object], kwargs: dict[str, object]) -> object:
    """`np.random.seed` gets a generator of its own, so that compiling leaves the global one alone."""
    if function is not np.random.seed:
        made = run_now(function, *args, **kwargs)
        objects().seeded[id(made)] = made
        return made
    if (before := objects().seeded.get(_SHARED)) is not None:
        _require_local(before)
    objects().seeded[_SHARED] = run_now(np.random.RandomState, *args, **kwargs)
    return None


def generator_of(function: object) -> object | None:
    """The seeded one of which this is a method."""
    if not objects().seeded:
        return None
    receiver = getattr(function, "__self__", None)
    return objects().seeded.get(_SHARED if receiver is np.random.normal.__self__ else id(receiver))  # type: ignore[attr-defined]


def _require_local(generator: object) -> None:
    if objects().births[id(generator)][1] is not tracer().block:
        raise NeedsStatic(
            "How many numbers have been drawn by here is known only at run time.",
            "Draw them all at once, next to the seed.",
        )


def draw(generator: object, name: str, args: Sequence[object], kwargs: dict[str, object]) -> object:
    _require_local(generator)
    if name != "shuffle" and "out" not in kwargs and is_concrete(*args, *kwargs.values()):
        return run_now(getattr(generator, name), *args, **kwargs)
    if name not in _MOVED:
        raise NeedsStatic(
            f"`{name}` cannot be compiled with these arguments.", "Draw standard numbers, and transform them."
        )
    standard, move, position = _MOVED[name]
    size = args[position] if len(args) > position else kwargs.get("size")
    given = [as_array(value) for value in (*args[:position], *(kwargs[k] for k in kwargs if k != "size"))]
    if size is None:
        size = np.broadcast_shapes(*(fixed_shape(value.shape) for value in given)) or None
    if not is_concrete(size):
        raise NeedsStatic("How many numbers this draws must be known before the run.")
    plain = [calls.call(np.multiply, value, 1.0) for value in args[:position]]
    return calls.call(move, run_now(getattr(generator, standard), size), *plain, **kwargs)
