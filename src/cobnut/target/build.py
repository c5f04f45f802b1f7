"""Turn whatever a method was given into a `Target`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeAlias, Unpack

from cobnut.support.arguments import refuse_others, spelt_out
from cobnut.target.function_target import FunctionTarget
from cobnut.target.layout import Start
from cobnut.target.options import FunctionOptions, TargetOptions
from cobnut.target.target import Target

if TYPE_CHECKING:
    from cobnut.target.model_protocol import GenerativeModel

Fittable: TypeAlias = "Callable[..., object] | GenerativeModel | Target"


def as_target(f: Fittable, theta0: Start | None = None, **options: Unpack[TargetOptions]) -> Target:
    """Check the options and clean the data. Nothing is compiled yet."""
    fixed = options.pop("fixed", None)
    return _all_free(f, theta0, options).holding(fixed)


def _all_free(f: Fittable, theta0: Start | None, options: TargetOptions) -> Target:
    if isinstance(f, Target):
        _refuse({**options}, "a Target: it was settled by cn.compile")
        return f if theta0 is None else f.starting_at(theta0)
    if callable(f):
        if theta0 is None:
            raise TypeError(
                "A function needs theta0: a vector or dict of starting values, which sets its parameters."
            )
        return FunctionTarget(f, theta0, options)
    target = None
    with suppress(AttributeError):
        target = f.target
    if not isinstance(target, Target):
        hint = " For `~` lines, pass cn.Model(text, data)." if isinstance(f, str) else ""
        raise TypeError(f"f must be a function, a Model or a Target, not {type(f).__name__}.{hint}")
    _refuse({"theta0": theta0, **options}, "a Model: it has its own data, and takes start= and constraints=")
    return target


def _refuse(options: dict[str, object], instead: str) -> None:
    for argument, value in options.items():
        if value is not None and (argument != "negative" or value):
            raise TypeError(f"{argument} goes with a function, not with {instead}.")


@spelt_out(FunctionOptions)
def compile(f: Fittable, theta0: Start | None = None, **options: Unpack[FunctionOptions]) -> Target:
    """Compile a log density, and check it against plain Python at `theta0` and at a point nearby.

    Every method takes the result in place of `f`, and with `theta0=` starts it elsewhere.
    """
    refuse_others(compile, options)
    target = as_target(f, theta0, **options)
    target.density().program  # noqa: B018 (compiles now, so that any error comes from this call)
    return target
