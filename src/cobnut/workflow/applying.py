"""`fit.apply`: the user's own function at each draw."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from cobnut.compiler.runtime.intrinsics import call_converting
from cobnut.compiler.runtime.nests import is_numeric
from cobnut.results.draws import Draws, interval_ends
from cobnut.results.tables.table import Table
from cobnut.support.text import listing
from cobnut.target import applied
from cobnut.target.applied import Flat
from cobnut.target.data_copies import clean
from cobnut.target.layout import Layout, ParameterBlock
from cobnut.target.transforms import Transform
from cobnut.target.variables import Variable
from cobnut.workflow.blocks import draws_of
from cobnut.workflow.predictions import check_size, summary_of

_WORTH_COMPILING = 200  # draws


class Applied:
    """`function(theta, *args)` for rows of `draws.flat`, with its results end to end."""

    def __init__(self, draws: Draws, function: Callable[..., object], args: Sequence[object]) -> None:
        if not callable(function):
            raise TypeError(f"Expected a function of the parameters, not {type(function).__name__}.")
        if not len(draws.flat):
            raise ValueError("This result has no draws.")
        self._layout, self.first = _first_result(draws, function, args)
        layout, rows = self._layout, draws.flat[:, : self._layout.variables.size]
        leaves = applied.named_leaves(self.first)
        if not leaves or not all(is_numeric(leaf) and np.isrealobj(leaf) for _, leaf in leaves):
            raise TypeError(
                "The function must return real numbers: one, an array, or a dict or tuple of those. "
                f"It gave {self.first!r:.80}."
            )
        self.shapes = shapes = {name: np.shape(leaf) for name, leaf in leaves}

        def flatten(result: object) -> Flat:
            return result if isinstance(result, Flat) else applied.flattened(result, shapes)

        def watch(result: object) -> None:
            if (found := {name: np.shape(leaf) for name, leaf in applied.named_leaves(result)}) != shapes:
                before, now = (
                    listing(f"{name} {shape}".strip() for name, shape in x.items()) for x in (shapes, found)
                )
                raise TypeError(
                    f"The function's result has the shape {before} at one draw, and {now} at another."
                )

        def of_vector_with(extras: Sequence[object]) -> applied.OfVector:
            def of_vector(values: np.ndarray) -> np.ndarray:
                theta = layout.arrange(layout.split(values.copy()))
                return call_converting(flatten, watch, function, theta, *extras).values

            return of_vector

        self._plain, self._fast = applied.in_python(of_vector_with(args)), None
        if len(rows) >= _WORTH_COMPILING:
            self._fast = applied.compiled(of_vector_with(clean(tuple(args))), rows[0], rows[[0, -1]])

    def __call__(self, flat: np.ndarray) -> np.ndarray:
        rows = flat[:, : self._layout.variables.size]
        if self._fast is None:
            return self._plain(rows)
        values = self._fast(rows)
        # Compiled code gives NaN throughout where it gives up, as when a solver fails. Python says why.
        for row in np.flatnonzero(np.isnan(values[:, 0])):
            if np.isnan(values[row]).all():
                values[row] = self._plain(rows[row : row + 1])[0]
        return values


def _first_result(
    draws: Draws, function: Callable[..., object], args: Sequence[object]
) -> tuple[Layout, object]:
    *others, last = _layouts(draws)

    def result(layout: Layout) -> tuple[Layout, object]:
        return layout, function(
            layout.arrange(layout.split(draws.flat[0, : layout.variables.size].copy())), *args
        )

    for layout in others:
        try:
            return result(layout)
        except (IndexError, TypeError, AttributeError):  # what a vector raises when it is used as a dict
            pass
    return result(last)


def _layouts(draws: Draws) -> Iterator[Layout]:
    """The forms that theta may have. A loaded fit does not know whether named numbers came as a dict."""
    variables, target, start = draws.variables, draws.target, draws.flat[:1]
    if target and all(v.name in variables for v in target.variables):
        yield target.layout
    elif target and variables != target.outputs:
        blocks = [block for block in target.layout.blocks if block.path and block.variable.name in variables]
        if not blocks:
            absent = listing(v.name for v in target.outputs if v.name not in variables)
            raise ValueError(f"The function takes every parameter, but keep= left out {absent}.")
        yield Layout(blocks, start)
    else:  # loaded, or behind a prior transform, whose target has other parameters than the draws
        if [v.name for v in variables] == ["theta"]:
            yield Layout([ParameterBlock(variables["theta"], Transform())], start)
        elif not any(v.shape for v in variables):
            yield Layout([ParameterBlock(Variable.numbered("theta", (variables.size,)), Transform())], start)
        yield Layout([ParameterBlock(v, Transform(), tuple(v.name.split("."))) for v in variables], start)


def apply(
    result: object, function: Callable[..., object], args: Sequence[object], n: int | None, prob: float | None
) -> Any:
    """With `prob`, a table in place of the draws."""
    ends = None if prob is None else interval_ends(prob)
    draws = draws_of(result, n)
    evaluate = Applied(draws, function, args)
    if ends:
        stem = getattr(function, "__name__", "")
        stem = stem if stem.isidentifier() else "value"
        is_named = isinstance(evaluate.first, dict) or hasattr(evaluate.first, "_fields")
        names = [name if is_named else f"{stem}.{name}".strip(".") for name in evaluate.shapes]
        variables = list(map(Variable.numbered, names, evaluate.shapes.values()))
        table: Table = summary_of(evaluate, draws.flat, variables, ends)
        return table
    check_size(len(draws.flat) * sum(map(math.prod, evaluate.shapes.values())))
    return _like(evaluate.first, iter(applied.unflattened(evaluate(draws.flat), evaluate.shapes).values()))


def _like(nest: object, arrays: Iterator[np.ndarray]) -> object:
    """The nest, with these arrays in the places of its numbers."""
    if isinstance(nest, Mapping):
        return {key: _like(part, arrays) for key, part in nest.items()}
    if isinstance(nest, tuple):
        return getattr(type(nest), "_make", tuple)(_like(part, arrays) for part in nest)
    return nest if nest is None or isinstance(nest, str) else next(arrays)
