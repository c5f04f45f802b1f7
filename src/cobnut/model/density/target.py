"""A model as a `Target`: its densities in each system of coordinates, and their starts."""

import contextlib
import copy
import math
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.model.density.coordinates import FreeCoordinates
from cobnut.model.density.sharing import Separated
from cobnut.model.emit.many_draws import ManyDraws
from cobnut.model.emit.script import Expr, summing
from cobnut.model.emit.whole import Emitted
from cobnut.model.errors import in_rows
from cobnut.model.tree.axes import as_shown, variable
from cobnut.target.density import Density
from cobnut.target.layout import Coordinates, Layout, ParameterBlock
from cobnut.target.model_protocol import GenerativeModel
from cobnut.target.spaces import Part, Space, has_jacobian
from cobnut.target.starts import StartError, Starts, line_at_fault
from cobnut.target.target import Target
from cobnut.target.variables import Variables

if TYPE_CHECKING:
    from cobnut.target.hierarchy.choice import Choice

_FEW_OTHERS = 12  # parameters beside the effects, whose correlations a sampler's metric soon learns
START_ATTEMPTS = 100
_MAY_REPEAT = re.compile(r"\b(sin|cos|tan|floor|round)\b|mises|%")
# How far each attempt strays, in spreads: closer in to avoid overflow, and further out to get past walls.
_REACHES = (1.0, 1.0, 0.3, 2.0, 0.03, 4.0, 1e-3, 1.0, 1e-6, 8.0)
_NEAR_ATTEMPTS = 60  # the rest reach ten times as far, for data that allow only a tail of a wide prior


def _shift(attempt: int) -> float:
    """How far all discrete parameters move together.

    A site where a species was seen must be occupied, and a population must be as large as its counts.
    Separate draws for many sites would never all meet that.
    """
    return 0.0 if attempt % 2 == 0 else (-1.0) ** (attempt // 2) * 2.0 ** (attempt // 4)


class DrawnStarts(Starts):
    """Drawn about the typical values of the priors, until one has a density."""

    advice = f"None of {START_ATTEMPTS} starting points was any better. Check that line, or give start=."

    def __init__(self, target: "ModelTarget") -> None:
        super().__init__(target.layout.starts, self._line_at_fault)
        self.target = target

    def _attempt(
        self, density: Density, rng: np.random.Generator, reach: float, shift: float = 0.0
    ) -> np.ndarray:
        placed = self.target.code.emitter.placed
        start = {name: m.start for name, m in self.target.code.tree.members.items() if m.start is not None}
        free = (
            density.coordinates if isinstance(density.coordinates, FreeCoordinates) else self.target.untuned
        )
        x, widths = np.empty(free.dim), free.widths()
        for name, where in free.where.items():
            parameter = placed[name]
            if name in free.effects:
                x[where] = reach * rng.uniform(-widths[where], widths[where])
            elif where.stop > where.start:
                near = np.ravel(parameter.typical.near(parameter.transform, reach, rng))
                held = free.layout.held[self.target.variables.slices[name]]
                x[where] = near[np.isnan(held)] if parameter.transform.elementwise else near
            if parameter.transform.integer and name not in start:
                x[where] = np.clip(x[where] + shift, free.lower[where], free.upper[where])
        if free is density.coordinates and not start.keys() & free.families.keys():
            return x
        user = np.array(free.to_user(x))
        for name, value in start.items():
            user[self.target.variables.slices[name]] = np.ravel(value)
        return density.from_user(user)

    def given(self, density: Density) -> np.ndarray:
        # Off the exact centre, which for a mixture or a product of parameters is a saddle.
        return self._attempt(density, np.random.default_rng(0), 0.1)[None]

    def checked(
        self,
        density: Density,
        n_chains: int | None = None,
        rng: np.random.Generator | None = None,
        gradient: bool = True,
    ) -> np.ndarray:
        if n_chains is None or rng is None:
            rng = np.random.default_rng(0)
        reaches = _REACHES if n_chains else (0.1, *_REACHES[2:])
        return np.array([self._find(density, rng, reaches, gradient) for _ in range(n_chains or 1)])

    def _find(
        self, density: Density, rng: np.random.Generator, reaches: tuple[float, ...], gradient: bool
    ) -> np.ndarray:
        for attempt in range(START_ATTEMPTS):
            with contextlib.suppress(np.linalg.LinAlgError):
                reach = reaches[attempt % len(reaches)] * (1 if attempt < _NEAR_ATTEMPTS else 10)
                x = self._attempt(density, rng, reach, _shift(attempt))
                if np.isfinite(x).all() and density.is_usable(x, gradient):
                    return x
        raise self.failure_at(density, self.given(density)[0])

    def _line_at_fault(self, density: Density, x: np.ndarray) -> str:
        code, point = self.target.code, self.target.variables.unpack(density.to_user(x))
        for statement, term, rows in code.terms:
            try:
                with np.errstate(all="ignore"):
                    wrong = ~np.isfinite(code.emitter.script.returning([term])(point)[0])
            except (ArithmeticError, np.linalg.LinAlgError) as error:
                return f"This line fails ({error}):\n{statement.span.render()}"
            if np.any(wrong):
                where = in_rows(wrong, rows)
                return f"The density of this line is not finite{where}:\n{statement.span.render()}"
        return line_at_fault(density, x)


class ModelTarget(Target):
    model: GenerativeModel

    def __init__(self, model: GenerativeModel, code: Emitted) -> None:
        emitter = code.emitter
        parameters = [emitter.placed[name] for name in code.tree.order]
        members = code.tree.members
        blocks = [
            ParameterBlock(variable(p.name, members[p.name].term.axes), p.transform, (p.name,))
            for p in parameters
        ]
        typical = np.concatenate([np.ravel(parameter.value.example) for parameter in parameters])
        terms: dict[Part, Iterable[Expr]] = {
            Part.PRIOR: code.prior_terms.values(),
            Part.LIKELIHOOD: code.likelihood_terms,
            Part.BOTH: (term.log_density for term in code.terms),
        }
        parts = {part: emitter.script.function(summing(its_terms)) for part, its_terms in terms.items()}
        super().__init__(Layout(blocks, typical[None]), parts)
        self.starts = self._examples = DrawnStarts(self)
        self._round: list[ModelTarget | None] = []  # with its angles, once they have been looked for
        self.model, self.code, self.notes = model, code, tuple(code.tree.notes)
        self.term_axes = {name: sum(a.is_of_terms for a in m.term.axes) for name, m in members.items()}
        saved = [
            variable(name, tuple(map(as_shown, code.tree.definitions[name].axes))) for name in code.saved
        ]
        self.outputs = Variables([*self.variables, *saved]) if saved else self.variables
        self._saved = ManyDraws(emitter.script, list(code.saved.values()), plain_rows=0) if saved else None

    def _holding(self, layout: Layout) -> Self:
        other = super()._holding(layout)
        vars(other).pop("untuned", None)
        other._round = []
        other._examples = DrawnStarts(other)
        if isinstance(self.starts, DrawnStarts):
            other.starts = other._examples
        return other

    @property
    def within_walls(self) -> Target:
        if not self._round:
            self._round.append(None)
            # The words only say whether a proof is worth trying.
            if self.layout.has_boxes and (self.model.functions or _MAY_REPEAT.search(self.model.text)):
                from cobnut.target.walls import with_circles

                natural, has_own_range = self.density(Space.NATURAL), np.ones(self.dim, bool)
                for name in self.untuned.families:
                    has_own_range[self.untuned.where[name]] = False
                with contextlib.suppress(CompileError, StartError):
                    if layout := with_circles(natural, has_own_range):
                        self._round[0] = self._holding(layout)
        if not (found := self._round[0]):
            return self
        return found if isinstance(self.starts, DrawnStarts) else found._with_starts(self.starts.points)

    @cached_property
    def untuned(self) -> FreeCoordinates:
        """Fully non-centred, so that the prior finds any vector of modest numbers plausible."""
        return FreeCoordinates(self.code.emitter, self.layout)

    @property
    def hierarchy(self) -> "Choice":
        from cobnut.target.hierarchy.choice import Choice

        effects = set(self.untuned.effects.values())
        if len(effects) == 1 and self.dim - math.prod(effects.pop().shape) <= _FEW_OTHERS:
            return Choice(None, "none, because the one group of effects is non-centred already")
        return super().hierarchy

    def _new_density(self, space: Space, part: Part, lender: Density | None = None) -> Density:
        if space is Space.UNCONSTRAINED:
            return self._tuned(lender) if part is Part.BOTH else self._part_of_tuned(part)
        coordinates, names = Coordinates(self.layout, free=False), [v.name for v in self.variables]
        function, jacobian = self.parts[part], has_jacobian(space, part)

        def log_density(x: np.ndarray) -> float:
            values, log_jacobian = coordinates.constrain(x)
            value = function(dict(zip(names, values, strict=True)))
            return value + log_jacobian if jacobian else value

        return Density(coordinates, log_density, self._examples, lender=lender)

    def _tuned(self, lender: Density | None) -> Density:
        coordinates = FreeCoordinates(self.code.emitter, self.layout)
        if lender and isinstance(lender.coordinates, FreeCoordinates):
            coordinates.take_over(lender.coordinates)
        function = coordinates.log_density(self.code.likelihood_terms, self.code.prior_terms)
        density = Density(coordinates, function, self._examples, lender=lender)
        if coordinates.effects and not coordinates.integer.any():
            from cobnut.model.density.tuning import tune

            # Either failure comes again, to the method that asks for a program or a start.
            with contextlib.suppress(CompileError, StartError):
                tune(coordinates, density.program.value_and_grad, self._examples.checked(density)[0])
        return density

    def _part_of_tuned(self, part: Part) -> Density:
        coordinates, likelihood = self.density().coordinates, self.parts[Part.LIKELIHOOD]
        assert isinstance(coordinates, FreeCoordinates)
        if part is Part.PRIOR:
            return Density(coordinates, coordinates.log_density([], self.code.prior_terms), self._examples)
        return Density(coordinates, lambda x: likelihood(coordinates.by_name(x)), self._examples)

    def code_and_data(self) -> tuple[object, list[np.ndarray]]:
        parts = Separated(self.code)
        helpers = set(map(id, self.model.functions.values()))
        constants = {name: x for name, x in parts.constants.items() if id(x) not in helpers}
        shapes = [(variable.name, variable.shape) for variable in self.outputs]  # labels are no part of code
        layout = shapes, [block.transform for block in self.layout.blocks], self.layout.held
        return (parts.steps, parts.results, constants, layout), list(parts.arrays.values())

    def reading(self, read: Callable[[object], object], buffers: Sequence[object]) -> Target:
        Separated(self.code).read_at_run_time(read, buffers)
        return ModelTarget(self.model, self.code).holding(self.layout.fixed)

    def borrowing(self, lender: Target, densities: Iterable[tuple[Space, Part]]) -> "ModelTarget":
        assert isinstance(lender, ModelTarget)
        borrower = copy.copy(self)
        borrower._saved = lender._saved
        keys = dict.fromkeys(self._simplest(*wanted) for wanted in densities)
        borrower._densities = {key: self._new_density(*key, lender.density(*key)) for key in keys}
        return borrower

    def with_saved(self, draws: np.ndarray) -> np.ndarray:
        if self._saved is None:
            return draws
        rows = draws.reshape(-1, draws.shape[-1])
        saved = self._saved.flat(self.variables.unpack(rows), len(rows))
        return np.concatenate([draws, saved.reshape(*draws.shape[:-1], saved.shape[-1])], axis=-1)

    def refusal_of_integers(self, method: str, names: Sequence[str]) -> str:
        line = self.code.tree.members[names[0]].term.prior.statement.span.render()
        return f"{super().refusal_of_integers(method, names)}\n{line}"
