"""Turn whatever a method was given into a `Target`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from cobnut.compiler.runtime.intrinsics import call_converting
from cobnut.target.data_copies import as_given, clean
from cobnut.target.derived import Derived
from cobnut.target.layout import layout_of
from cobnut.target.target import Target

if TYPE_CHECKING:
    from cobnut.target.model_protocol import GenerativeModel

Fittable: TypeAlias = "Callable[..., Any] | GenerativeModel | Target"


def as_target(
    f: Fittable,
    theta0: Any = None,
    *,
    data: Any = None,
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    names: Sequence[str] | None = None,
    lower: Any = None,
    upper: Any = None,
    negative: bool = False,
    log_prior: Callable[[Any], Any] | None = None,
) -> Target:
    """Check the options and clean the data. Nothing is compiled yet."""
    ready = f if isinstance(f, Target) else getattr(f, "target", None) if not callable(f) else None
    if isinstance(ready, Target):
        options = {"theta0": theta0, "data": data, "args": args, "kwargs": kwargs, "names": names}
        options |= {"lower": lower, "upper": upper, "negative": negative or None, "log_prior": log_prior}
        _refuse_options(options, is_model=ready is not f)
        return ready
    if not callable(f):
        hint = " For `~` lines, pass cn.Model(text, data)." if isinstance(f, str) else ""
        raise TypeError(f"f must be a function, a Model or a Target, not {type(f).__name__}.{hint}")
    if theta0 is None:
        raise TypeError(
            "A function needs theta0: a vector or dict of starting values, which sets its parameters."
        )
    if log_prior is not None and not callable(log_prior):
        raise TypeError(f"log_prior must be a function of the parameters, not {type(log_prior).__name__}.")
    layout = layout_of(theta0, names=names, lower=lower, upper=upper)
    given = extra_arguments(f, data, args, kwargs)

    def caller(positional: Any, keywords: Any) -> Callable[[Callable[[Any], Any], Any], Any]:
        def call(convert: Callable[[Any], Any], theta: Any) -> Any:
            return call_converting(convert, derive.watch, f, theta, *positional, **keywords)

        return call

    def target_of(call: Callable[[Callable[[Any], Any], Any], Any]) -> Target:
        def log_density(theta: Any) -> Any:
            value = call(_one_number, theta)
            return -value if negative else value

        if log_prior is None:
            return Target(layout, log_density)

        def log_posterior(theta: Any) -> Any:
            return _one_number(log_prior(theta)) + log_density(theta)

        return Target(layout, log_posterior, log_likelihood=log_density)

    call = caller(*clean(given))
    derive, target, own = Derived(call, layout), target_of(call), target_of(caller(*as_given(given)))
    target.as_given = {target.log_density: own.log_density, target.log_likelihood: own.log_likelihood}
    target.functions = (f, log_prior) if log_prior else (f,)
    target.derive = derive
    return target


def compile(
    f: Fittable,
    theta0: Any = None,
    *,
    data: Any = None,
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    names: Sequence[str] | None = None,
    lower: Any = None,
    upper: Any = None,
) -> Target:
    """Compile a log density, and check it against plain Python at `theta0` and at a point nearby."""
    target = as_target(f, theta0, data=data, args=args, kwargs=kwargs, names=names, lower=lower, upper=upper)
    target.unconstrained.program  # noqa: B018 (compiles now, so that any error comes from this call)
    return target


def _one_number(value: Any) -> Any:
    if isinstance(value, tuple) and len(value) > 0:  # the rest are derived values
        value = value[0]
    if value is None or isinstance(value, tuple | list | dict | str):
        raise TypeError(
            f"The function must return its log density as one number, not {type(value).__name__}."
        )
    return value[0] if np.shape(value) == (1,) else value


def _refuse_options(options: dict[str, Any], is_model: bool) -> None:
    for argument, value in options.items():
        if value is not None:
            instead = (
                "a Model: it has its own data, and takes start= and constraints="
                if is_model
                else "a Target: it was settled by cn.compile"
            )
            raise TypeError(f"{argument} goes with a function, not with {instead}.")


def extra_arguments(f: Callable[..., Any], data: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
    """What `f` gets after the parameters: by position, and by name."""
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
