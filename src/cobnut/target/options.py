"""The arguments that go with a function."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import TypedDict

from cobnut.target.constraints import Bound

# Values by the name of a parameter or of an element; or by position in a vector.
Fixed = Mapping[str, object] | Mapping[int, object] | Mapping[str | int, object]


class FunctionOptions(TypedDict, total=False):
    data: object
    args: Sequence[object] | None
    kwargs: Mapping[str, object] | None
    names: Sequence[str] | None
    lower: Bound
    upper: Bound
    fixed: Fixed | None


class ModeOptions(FunctionOptions, total=False):
    negative: bool  # the function is one to minimise


class TargetOptions(ModeOptions, total=False):
    log_prior: Callable[..., object] | None


def extra_arguments(
    f: Callable[..., object], options: FunctionOptions
) -> tuple[tuple[object, ...], dict[str, object]]:
    """What `f` gets after the parameters: by position, and by name."""
    data, args, kwargs = options.get("data"), options.get("args"), options.get("kwargs")
    if data is not None and args is not None:
        raise TypeError("Give data= or args=, not both: data=d is short for args=(d,).")
    if args is not None and not isinstance(args, list | tuple):
        raise TypeError(f"args must be a tuple or list, not {type(args).__name__}. For one value, use data=.")
    if kwargs is not None and not (isinstance(kwargs, Mapping) and all(isinstance(k, str) for k in kwargs)):
        raise TypeError("kwargs must be a dict with names as its keys.")
    positional, keywords = (data,) if data is not None else tuple(args or ()), dict(kwargs or {})
    try:
        inspect.signature(f, follow_wrapped=False).bind(None, *positional, **keywords)
    except ValueError:
        pass  # built-in functions may not publish a signature
    except TypeError as error:
        name = getattr(f, "__name__", "f")
        raise TypeError(
            f"{name} gets the parameters and then data=, args= and kwargs=, which do not fit it: {error}."
        ) from None
    return positional, keywords
