"""The user's own function as a `Target`."""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.runtime.intrinsics import call_converting
from cobnut.target.data_copies import as_given, clean
from cobnut.target.density import Density
from cobnut.target.derived import Derived, T, UserCall
from cobnut.target.layout import Layout, Start, layout_of
from cobnut.target.options import Fixed, TargetOptions, extra_arguments
from cobnut.target.spaces import Part, Space
from cobnut.target.starts import StartError, Starts
from cobnut.target.target import OfParameters, Target, of_coordinates


class FunctionTarget(Target):
    _unbounded: "FunctionTarget | None" = None  # what this one was before it gained inferred bounds

    def __init__(self, f: Callable[..., object], theta0: Start, options: TargetOptions) -> None:
        log_prior, negative = options.get("log_prior"), options.get("negative")
        if log_prior is not None and not callable(log_prior):
            raise TypeError(
                f"log_prior must be a function of the parameters, not {type(log_prior).__name__}."
            )
        layout, given = layout_of(theta0, options), extra_arguments(f, options)

        def caller(positional: Sequence[object], keywords: Mapping[str, object]) -> UserCall:
            def call(convert: Callable[[object], T], theta: object) -> T:
                result: T = call_converting(convert, derive.watch, f, theta, *positional, **keywords)
                return result

            return call

        def parts(call: UserCall) -> dict[Part, OfParameters]:
            def likelihood(theta: object) -> float:
                value = call(_one_number, theta)
                return -value if negative else value

            if log_prior is None:
                return {Part.BOTH: likelihood}

            def prior(theta: object) -> float:
                return _one_number(log_prior(theta))

            def both(theta: object) -> float:
                return prior(theta) + likelihood(theta)

            return {Part.PRIOR: prior, Part.LIKELIHOOD: likelihood, Part.BOTH: both}

        call = caller(*clean(given))
        super().__init__(layout, parts(call))
        self.functions = (f, log_prior) if log_prior else (f,)
        self._derive = derive = Derived(call, layout)
        self._as_given = parts(caller(*as_given(given)))  # on the caller's own data
        self._bounded: dict[object, FunctionTarget] = {}  # by their inferred bounds
        self._round: list[FunctionTarget | None] = []  # with its angles, once they have been looked for

    def _new_density(self, space: Space, part: Part) -> Density:
        density = super()._new_density(space, part)
        density.as_given = of_coordinates(self._as_given, density.coordinates, space, part)
        return density

    def derived(self, draws: np.ndarray) -> np.ndarray | dict[str, np.ndarray] | None:
        return self._derive(draws)

    @property
    def may_derive_arrays(self) -> bool:
        return self._derive.may_be_arrays

    def find_derived(self) -> None:
        """One run in plain Python shows which derived values there are."""
        natural = self.density(Space.NATURAL)
        with np.errstate(all="ignore"), suppress(Exception):
            natural.function(self.starts.given(natural)[0])

    def starting_at(self, theta0: Start) -> Target:
        moved = self._unbounded.starting_at(theta0) if self._unbounded else super().starting_at(theta0)
        if isinstance(moved, FunctionTarget) and not self._derive.has_seen_support:
            moved.find_derived()
        return moved

    def holding(self, fixed: Fixed | None) -> Target:
        if fixed and self._unbounded:  # the bounds may depend on what is held
            return self._unbounded._with_starts(self.starts.points).holding(fixed)
        return super().holding(fixed)

    def _holding(self, layout: Layout) -> Self:
        other = super()._holding(layout)
        other._bounded, other._round = {}, []
        return other

    def in_layout(self, layout: Layout) -> "FunctionTarget":
        """The same function under other constraints."""
        other = copy.copy(self)
        other.layout, other._densities, other._bounded, other._round = layout, {}, {}, []
        other.starts = other._examples = Starts(layout.starts)
        return other

    @property
    def within_walls(self) -> "FunctionTarget":
        return self if self._unbounded else self._narrowed()._going_round(self)

    def _going_round(self, origin: "FunctionTarget") -> "FunctionTarget":
        if not self._round:
            self._round.append(None)
            with suppress(CompileError, StartError):
                if self.layout.has_boxes and origin.density().traced.may_repeat:
                    from cobnut.target.walls import with_circles

                    if layout := with_circles(self.density(Space.NATURAL)):
                        self._round[0] = target = self.in_layout(layout)
                        target._unbounded = origin
        return found._with_starts(self.starts.points) if (found := self._round[0]) else self

    def _narrowed(self) -> "FunctionTarget":
        free, natural = self.density(), self.density(Space.NATURAL)
        try:
            self.starts.given(free)
            if not free.traced.has_walls:
                return self
            lower, upper = natural.proved_bounds
        except (CompileError, StartError):  # whoever needs the program meets this again, or does without it
            return self
        # A start that is not allowed is reported as the user gave it.
        starts = self.starts.given(natural)
        doubtful = starts[((starts <= lower) | (starts >= upper)).any(axis=1)]
        if not all(np.isfinite(natural.traced.value(start)) for start in doubtful):
            return self
        if ((starts < lower) | (starts > upper)).any():
            return self
        from cobnut.target.walls import describe, narrowed

        layout, bounds = narrowed(natural.coordinates, self.starts.points, lower, upper)
        if not bounds:
            return self
        if (key := tuple(bounds.items())) not in self._bounded:
            target = self.in_layout(layout)
            target._unbounded, target.inferred_bounds, target.notes = self, bounds, (describe(bounds),)
            target.density(Space.NATURAL).traced = natural.traced  # the same function and coordinates
            self._bounded[key] = target
        return self._bounded[key]._with_starts(layout.starts)


def _one_number(value: Any) -> float:
    if isinstance(value, tuple) and len(value) > 0:  # the rest are derived values
        value = value[0]
    if value is None or isinstance(value, tuple | list | dict | str):
        raise TypeError(
            f"The function must return its log density as one number, not {type(value).__name__}."
        )
    shape = np.shape(value)
    number: float = value[0] if shape == (1,) else value[0, 0] if shape == (1, 1) else value
    return number
