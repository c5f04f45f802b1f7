"""`cobnut check`: all that keeps a function from compiling; or else its bounds and a test of its gradient."""

import inspect
import json
import sys
import warnings
from collections.abc import Callable, Mapping
from contextlib import nullcontext, redirect_stdout, suppress
from typing import Any

import numpy as np
import typer

from cobnut.cli import failures
from cobnut.cli.data_source import DataSource
from cobnut.cli.inputs import parse_numbers
from cobnut.cli.user_code import function_in, run_file, split_reference
from cobnut.compiler.errors import CompileError
from cobnut.compiler.explain.obstacles import obstacles
from cobnut.support.differences import derivative
from cobnut.support.text import printable_lines
from cobnut.target.build import as_target
from cobnut.target.density import Density
from cobnut.target.spaces import Space
from cobnut.target.target import Target

_USUAL_STARTS = ("theta0", "p0", "x0", "start", "initial", "guess")
_LONGEST_GUESS = 30
_TOLERANCE = 1e-4
_MOST_DIRECTIONS = 20


def check(
    reference: str, data: DataSource | None, start: str | None, args: str | None, as_json: bool
) -> None:
    path, name = split_reference(reference)
    if not name:
        raise ValueError("Name the function as file.py:function.")
    with redirect_stdout(sys.stderr), data.opened() if data else nullcontext() as columns:
        variables = run_file(path)
        function = function_in(variables, name)
        arguments = (columns.for_function(),) if columns else _arguments(function, args, variables)
        report = _examine(_target(function, start, arguments, variables))
    print(json.dumps(report) if as_json else printable_lines(_as_text(name, report)))
    if not report["ok"]:
        raise typer.Exit(failures.FAILED_CHECKS)


def _arguments(
    function: Callable[..., object], given: str | None, variables: Mapping[str, Any]
) -> tuple[object, ...]:
    """The file's variables that --args names; by default those named as the function's arguments are."""
    if given is None:
        needed = [
            parameter.name
            for parameter in list(inspect.signature(function).parameters.values())[1:]
            if parameter.default is parameter.empty and parameter.kind == parameter.POSITIONAL_OR_KEYWORD
        ]
        if isinstance(variables.get("args"), tuple | list):
            with suppress(TypeError):  # they are some other function's
                inspect.signature(function).bind(None, *variables["args"])
                return tuple(variables["args"])
    else:
        needed = [name.strip() for name in given.split(",") if name.strip()]
    if missing := [name for name in needed if name not in variables]:
        raise ValueError(
            f"The function needs {', '.join(missing)}, which the file does not define at its top level. "
            "Give a DATA file, or name the file's variables with --args x,y."
        )
    return tuple(variables[name] for name in needed)


def _target(
    function: Callable[..., object], start: str | None, args: tuple[object, ...], variables: Mapping[str, Any]
) -> Target:
    name = start or next((name for name in _USUAL_STARTS if np.ndim(variables.get(name, 0)) in (1, 2)), None)
    if name is not None:
        theta0 = variables[name] if name in variables else parse_numbers("start", name)
        return as_target(function, theta0[0] if np.ndim(theta0) == 2 else theta0, args=args)
    for length in range(1, _LONGEST_GUESS + 1):
        for value in (0.5, 1.5, -0.5):
            target = as_target(function, np.full(length, value), args=args)
            with suppress(Exception), np.errstate(all="ignore"):
                if np.isfinite(target.density(Space.NATURAL).function(np.full(length, value))):
                    failures.say(f"No --start was given, so it is {length} parameters at {value}.")
                    return target
    raise ValueError("No start with a finite density was found. Give one, as in --start 0,0,1.")


def _examine(target: Target) -> dict[str, Any]:
    density = target.density(Space.NATURAL)
    x = density.example
    found = obstacles(density.function, x)
    report: dict[str, Any] = {"warnings": [], "bounds": {}, "gradient_error": None, "worst": None}
    with suppress(CompileError):
        if found and density.traced:  # they have all become external calls, each with a warning
            found = []
    if not found:
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                target.starts.checked(density)
                report["gradient_error"], report["worst"] = _gradient_error(density, x)
                bounds = target.within_walls.inferred_bounds
                report["bounds"] = {
                    k: [None if np.isinf(b) else b for b in ends] for k, ends in bounds.items()
                }
            except CompileError as error:
                found = [error]
        report["warnings"] = list(dict.fromkeys(str(warning.message) for warning in caught or ()))
    report["obstacles"] = [
        {
            "file": e.location and e.location.filename,
            "line": e.location and e.location.line,
            "message": str(e),
        }
        for e in found
    ]
    return {
        "ok": not found and report["gradient_error"] <= max(_TOLERANCE, 10 * density.traced.tolerance)
    } | report


def _gradient_error(density: Density, x: np.ndarray) -> tuple[float, str]:
    """The largest relative gap to differences of the plain function, and the parameter that has it."""
    gradient, errors = density.program.value_and_grad(x)[1], {}
    for k in np.unique(np.linspace(0, len(x) - 1, _MOST_DIRECTIONS).astype(int)):
        with np.errstate(all="ignore"):
            slope = derivative(density.function, x, np.eye(1, len(x), k)[0])
        gap = abs(slope.value - gradient[k]).item()
        # A gap within the error of the differences, as at a kink, is no fault.
        size = max(abs(gradient[k]), 3 * slope.error.item() / _TOLERANCE)
        if (
            gap > max(_TOLERANCE, 10 * density.traced.tolerance) * size
        ):  # nor is one that a solver's error explains
            size = max(size, density.traced.leeway(x).item() / slope.step / _TOLERANCE)
        errors[density.names[k]] = gap / max(size, gap) if gap > 0 else float(gap != 0)
    worst = max(errors, key=errors.__getitem__)
    return errors[worst], worst


def _as_text(name: str, report: dict[str, Any]) -> str:
    if found := report["obstacles"]:
        heading = f"{name} cannot be compiled: {len(found)} obstacle{'s' * (len(found) > 1)}."
        return "\n\n".join([heading, *(f"{k}. {each['message']}" for k, each in enumerate(found, 1))])
    lines = [f"{name} compiles, and agrees with plain Python."]
    gap = f"{report['gradient_error']:.1e}"
    if report["ok"]:
        lines.append(f"Its gradient agrees with finite differences, to a relative error of {gap}.")
    else:
        lines.append(
            f"Its gradient does NOT agree with finite differences: {gap} apart for {report['worst']}."
        )
    for parameter, (low, high) in report["bounds"].items():
        below, above = "" if low is None else f"{low:g} < ", "" if high is None else f" < {high:g}"
        lines.append(f"Inferred bound: {below}{parameter}{above}")
    return "\n".join([*lines, *(f"Warning: {text}" for text in report["warnings"])])
