"""Checks of arguments, whose errors name the argument; and options that several functions share."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import ForwardRef, TypeVar, cast

import numpy as np

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., object])
Options = TypeVar("Options", bound=Mapping[str, object])


def whole(name: str, value: object, minimum: int, maximum: float = math.inf) -> int:
    """An integer in range. A float such as 1e6 will do, if it is whole."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    number = cast(float, value)  # typeshed's Real cannot be compared both ways
    if not (minimum <= number <= maximum and number < math.inf and number % 1 == 0):
        limits = f"of at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum}"
        raise ValueError(f"{name} must be a whole number {limits}, not {value!r}")
    return int(number)


def positive(name: str, value: object, below: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 < float(value) < below:
        limits = "positive and finite" if below == math.inf else f"above 0 and below {below:g}"
        raise ValueError(f"{name} must be {limits}, not {value!r}")
    return float(value)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def optional(check: Callable[..., T], name: str, value: object, *limits: float) -> T | None:
    return None if value is None else check(name, value, *limits)


def spelt_out(kind: type, **defaults: object) -> Callable[[F], F]:
    """For a function that ends in `**options: Unpack[kind]`: `help` lists each, as type checkers do."""

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        *parameters, _ = signature.parameters.values()
        for name, hint in kind.__annotations__.items():
            hint = hint.__forward_arg__ if isinstance(hint, ForwardRef) else hint
            parameters.append(
                inspect.Parameter(
                    name, inspect.Parameter.KEYWORD_ONLY, default=defaults.get(name), annotation=hint
                )
            )
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        return function

    return decorate


def refuse_others(function: Callable[..., object], options: Iterable[str]) -> None:
    """As Python would, had the options of a `spelt_out` function been written in its definition."""
    known = inspect.signature(function).parameters
    if unknown := [name for name in options if name not in known]:
        raise TypeError(f"{function.__name__}() got an unexpected keyword argument {unknown[0]!r}")


def those_of(kind: type[Options], options: Mapping[str, object]) -> Options:
    """The options that a TypedDict lists."""
    return cast(Options, {name: value for name, value in options.items() if name in kind.__annotations__})
