"""Free coordinates of a model, in which one parameter's transform may depend on those before it."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from cobnut.distributions.base import Distribution
from cobnut.model.density.effects import Effect, effect_for
from cobnut.model.density.grid import on_a_grid
from cobnut.model.emit.emitter import Emitter
from cobnut.model.emit.many_draws import RowMap
from cobnut.model.emit.parameters import Placed, bounded_by
from cobnut.model.emit.script import Expr, summing
from cobnut.target import transforms
from cobnut.target.layout import Coordinates, Layout


class _Placer:
    """Stands for `theta` in the model's function. It is asked for each parameter along with its prior."""

    def __init__(self, coordinates: "FreeCoordinates", x: np.ndarray) -> None:
        self.coordinates = coordinates
        self.free = dict(zip(coordinates.order, coordinates.split(x), strict=True))
        self.values: dict[str, Any] = {}
        self.log_weight: Any = 0.0

    def __call__(self, name: str, family: Any) -> Any:
        if name not in self.values:
            effect = self.coordinates.effects.get(name)
            if effect is not None:
                prior = effect.prior
                joint, term = effect.place(prior.join([self.free[member] for member in prior.names]), family)
                self.values.update(dict(zip(prior.names, prior.split(joint), strict=True)))
            else:
                parameter = self.coordinates.emitter.placed[name]
                if family is None:
                    number = self.coordinates.order.index(name)
                    self.values[name], term = self.coordinates.place(number, self.free[name])
                else:
                    sides = self.coordinates.sides[name]
                    self.values[name], term = _within(self.free[name], parameter, family, sides)
            self.log_weight = self.log_weight + term
        return self.values[name]


def _within(
    x: np.ndarray, parameter: Placed, family: Distribution, sides: tuple[bool, bool]
) -> tuple[Any, Any]:
    lower = np.maximum(parameter.transform.lower, family.lower)
    upper = np.minimum(parameter.transform.upper, family.upper)
    if all(sides):
        value, log_slope = transforms.between(x, lower, upper)
    else:
        value, log_slope = transforms.above(x, lower) if sides[0] else transforms.below(x, upper)
    return value, np.sum(log_slope)


class FreeCoordinates(Coordinates):
    def __init__(self, emitter: Emitter, layout: Layout) -> None:
        super().__init__(layout, free=True)
        self.emitter = emitter
        self.order = [block.variable.name for block in layout.blocks]
        self.where = dict(zip(self.order, self.slices, strict=True))
        self.effects: dict[str, Effect] = {}
        # Which bounds are finite, for parameters whose bounds move.
        self.sides: dict[str, tuple[bool, bool]] = {}
        self.families: dict[str, Expr] = {}
        held = {name for name, holds in zip(self.order, self.holds, strict=True) if holds}
        for prior in emitter.blocks:
            effect = None if held.intersection(prior.names) else effect_for(prior)
            for parameter in prior.parameters:
                if effect is not None:
                    self.effects[parameter.name] = effect
                elif prior.distribution and parameter.moves and parameter.name not in held:
                    box = bounded_by(parameter.transform, prior.distribution.example)
                    if isinstance(box, transforms.Box):
                        self.sides[parameter.name] = bool(np.all(box.has_lower)), bool(np.all(box.has_upper))
                if prior.distribution and (effect or parameter.name in self.sides):
                    self.families[parameter.name] = prior.distribution
                    self.is_user_scale[self.where[parameter.name]] = False
        self.has_effects = bool(self.effects)
        self._supplied = dict.fromkeys(self.order, "None") | {n: v.code for n, v in self.families.items()}
        self._place_all = self._function([])

    def take_over(self, other: "FreeCoordinates") -> None:
        """Use the effects that another's compiled code reads. Their tuning starts afresh."""
        self.effects, self._user_points = other.effects, other._user_points
        for effect in self.effects.values():
            effect.tune(0.0, 0.0, 1.0)

    def widths(self) -> np.ndarray:
        """The posterior scale expected of each coordinate of an effect, and one for the others."""
        widths = np.ones(self.dim)
        for name, effect in self.effects.items():
            widths[self.where[name]] = np.ravel(
                effect.prior.split(effect.width)[effect.prior.names.index(name)]
            )
        return widths

    def _function(self, ending: list[str], constants: dict[str, object] | None = None) -> Any:
        codes = ", ".join(self.emitter.placed[name].value.code for name in self.order)
        # Naming every parameter makes sure that each is placed, and so adds its term.
        lines = [f"_ = [{codes}]", *(ending or ["return _"])]
        return self.emitter.script.function(lines, self._supplied, constants)

    def log_density(self, likelihood: list[Expr], priors: dict[str, Expr]) -> Callable[[Any], Any]:
        """As a function of the coordinates, with the Jacobian. Effects bring their own priors."""
        others = [term for name, term in priors.items() if name not in self.effects]

        def build(constants: dict[str, object]) -> Callable[[Any], Any]:
            add_up = self._function(summing([*likelihood, *others]), constants)

            def of_coordinates(x: np.ndarray) -> Any:
                placer = _Placer(self, x)
                total = add_up(placer)
                return total + placer.log_weight

            return of_coordinates

        def generic_point() -> np.ndarray:
            return np.where(self.integer, 0.0, np.random.default_rng(0).uniform(-1, 1, self.dim))

        script = self.emitter.script
        if script.has_helpers:  # a helper may branch on the shapes that it is given
            return build(script.constants)
        return on_a_grid(build, script.constants, script.indices, generic_point)

    def by_name(self, x: np.ndarray) -> dict[str, object]:
        return dict(zip(self.order, self._place_all(_Placer(self, x)), strict=True))

    def _user_point(self, x: np.ndarray) -> Any:
        return np.concatenate([np.ravel(value) for value in self._place_all(_Placer(self, x))])

    @cached_property
    def _user_points(self) -> RowMap:
        return RowMap(self._user_point, self.dim, self.layout.variables.size, plain_rows=0)

    def to_user(self, xs: np.ndarray) -> np.ndarray:
        if not self.families:
            return super().to_user(xs)
        if xs.ndim == 1:
            return np.asarray(self._user_points.in_python(xs[None])[0])
        return self._user_points(xs.reshape(-1, self.dim)).reshape(*xs.shape[:-1], self.layout.variables.size)

    @cached_property
    def _families_function(self) -> Any:
        return self.emitter.script.returning(self.families.values())

    def families_at(self, point: dict[str, Any]) -> dict[str, Any]:
        return dict(zip(self.families, self._families_function(point), strict=True))

    def from_user(self, values: np.ndarray) -> np.ndarray:
        xs = super().from_user(values)
        if not self.families:
            return xs
        for x, row in zip(xs.reshape(-1, self.dim), values.reshape(-1, values.shape[-1]), strict=True):
            point = self.layout.variables.unpack(row)
            with np.errstate(all="ignore"):
                for name, family in self.families_at(point).items():
                    if name in self.effects:
                        prior = self.effects[name].prior
                        z = self.effects[name].invert(prior.join([point[n] for n in prior.names]), family)
                        free = prior.split(z)[prior.names.index(name)]
                    else:
                        free = bounded_by(self.emitter.placed[name].transform, family).unconstrain(
                            point[name]
                        )
                    x[self.where[name]] = np.ravel(free)
        return xs
