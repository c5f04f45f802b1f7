"""A model as a `Target`: its densities in each system of coordinates, and their starts."""

import contextlib
import copy
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.model.coordinates import FreeCoordinates
from cobnut.model.errors import in_rows
from cobnut.model.many_draws import ManyDraws
from cobnut.model.script import labelled, summing
from cobnut.target.density import Density, StartError
from cobnut.target.layout import Block, Coordinates, Layout
from cobnut.target.target import Target
from cobnut.target.variables import Variables

if TYPE_CHECKING:
    from cobnut.compiler.program import Program
    from cobnut.model.model import Model

START_ATTEMPTS = 100
# How far each attempt strays, in spreads: closer in to avoid overflow, and further out to get past walls.
_REACHES = (1.0, 1.0, 0.3, 2.0, 0.03, 4.0, 1e-3, 1.0, 1e-6, 8.0)
_NEAR_ATTEMPTS = 60  # the rest reach ten times as far, for data that allow only a tail of a wide prior


class ModelDensity(Density):
    advice = f"None of {START_ATTEMPTS} starting points was any better. Check that line, or give start=."

    def __init__(
        self, target: "ModelTarget", coordinates: Coordinates, function: Callable[[Any], Any]
    ) -> None:
        super().__init__(coordinates, function)
        self.target = target

    def _attempt(self, rng: np.random.Generator, reach: float) -> np.ndarray:
        graph = self.target.model.graph
        is_free = isinstance(self.coordinates, FreeCoordinates)
        free = self.coordinates if isinstance(self.coordinates, FreeCoordinates) else self.target.untuned
        x, widths = np.empty(free.dim), free.widths()
        for name, where in free.where.items():
            parameter = graph.parameters[name]
            if name in free.effects:
                x[where] = reach * rng.uniform(-widths[where], widths[where])
            else:
                x[where] = np.ravel(parameter.typical.near(parameter.transform, reach, rng))
        if is_free and not graph.start.keys() & free.families.keys():
            return x
        user = np.array(free.to_user(x))
        for name, value in graph.start.items():
            user[self.target.variables.slices[name]] = np.ravel(value)
        return self.from_user(user)

    def given_starts(self) -> np.ndarray:
        # Off the exact centre, which for a mixture or a product of parameters is a saddle.
        return self._attempt(np.random.default_rng(0), 0.1)[None]

    def starts(
        self, n_chains: int | None, rng: np.random.Generator | None = None, gradient: bool = True
    ) -> np.ndarray:
        if n_chains is None or rng is None:
            rng = np.random.default_rng(0)
        reaches = _REACHES if n_chains else (0.1, *_REACHES[2:])
        return np.array([self._find_start(rng, reaches, gradient) for _ in range(n_chains or 1)])

    def _find_start(self, rng: np.random.Generator, reaches: tuple[float, ...], gradient: bool) -> np.ndarray:
        for attempt in range(START_ATTEMPTS):
            with contextlib.suppress(np.linalg.LinAlgError):
                reach = reaches[attempt % len(reaches)] * (1 if attempt < _NEAR_ATTEMPTS else 10)
                x = self._attempt(rng, reach)
                if np.isfinite(x).all() and self.is_usable(x, gradient):
                    return x
        raise StartError(self.explain_failure(self.given_starts()[0]))

    def locate_failure(self, x: np.ndarray) -> str:
        model, point = self.target.model, self.target.variables.unpack(self.to_user(x))
        for statement, term in model.terms:
            try:
                with np.errstate(all="ignore"):
                    wrong = ~np.isfinite(model.graph.script.returning([term])(point)[0])
            except (ArithmeticError, np.linalg.LinAlgError) as error:
                return f"This line fails ({error}):\n{statement.span.render()}"
            if np.any(wrong):
                where = in_rows(wrong) if statement.condition is None else ""
                return f"The density of this line is not finite{where}:\n{statement.span.render()}"
        return super().locate_failure(x)


class ModelTarget(Target):
    model: "Model"

    def __init__(self, model: "Model") -> None:
        graph = model.graph
        # In the order of the text, with imputed values last.
        order = [name for s in graph.survey.statements for name in s.names if name in graph.survey.priors]
        parameters = [graph.parameters[name] for name in dict.fromkeys([*order, *graph.parameters])]
        blocks = [Block(labelled(p.name, p.value.shape, p.axes), p.transform, (p.name,)) for p in parameters]
        typical = np.concatenate([np.ravel(parameter.value.example) for parameter in parameters])
        super().__init__(
            Layout(blocks, typical[None]),
            graph.script.function(summing(term for _, term in model.terms)),
            graph.script.function(summing(model.likelihood_terms)),
        )
        self.model, self.notes = model, model.notes
        saved = [labelled(name, value.shape, value.axes) for name, value in model.saved.items()]
        self.outputs = Variables([*self.variables, *saved]) if saved else self.variables

    def density(self, function: Callable[[Any], Any], *, free: bool, jacobian: bool) -> Density:
        coordinates, names = Coordinates(self.layout, free), [variable.name for variable in self.variables]

        def of_coordinates(x: Any) -> Any:
            values, log_jacobian = coordinates.constrain(x)
            value = function(dict(zip(names, values, strict=True)))
            return value + log_jacobian if jacobian else value

        return ModelDensity(self, coordinates, of_coordinates)

    @cached_property
    def untuned(self) -> FreeCoordinates:
        """Fully non-centred, so that the prior finds any vector of modest numbers plausible."""
        return FreeCoordinates(self.model.graph, self.layout)

    @cached_property
    def unconstrained(self) -> Density:
        return self._tuned(FreeCoordinates(self.model.graph, self.layout))

    def _tuned(self, coordinates: FreeCoordinates, program: "Program | None" = None) -> Density:
        function = coordinates.log_density(self.model.likelihood_terms, self.model.prior_terms)
        density = ModelDensity(self, coordinates, function)
        if program is not None:
            density.program = program
        if coordinates.effects and not coordinates.integer.any():
            from cobnut.model.tuning import tune

            # Either failure comes again, to the method that asks for a program or a start.
            with contextlib.suppress(CompileError, StartError):
                tune(coordinates, density.program.value_and_grad, density.starts(None)[0])
        return density

    def borrowing(self, lender: "ModelTarget", densities: Iterable[str]) -> "ModelTarget":
        """A copy whose named densities run the code of another target, which must read the same data."""
        borrower = copy.copy(self)
        if self.model.saved:
            borrower._saved = lender._saved
        for kind in densities:
            theirs = getattr(lender, kind)
            if isinstance(theirs.coordinates, FreeCoordinates):
                coordinates = FreeCoordinates(self.model.graph, self.layout)
                coordinates.take_over(theirs.coordinates)
                borrower.unconstrained = borrower._tuned(coordinates, theirs.program)
            else:
                getattr(borrower, kind).program = theirs.program
        return borrower

    @cached_property
    def _saved(self) -> ManyDraws:
        return ManyDraws(self.model.graph.script, list(self.model.saved.values()), plain_rows=0)

    def with_saved(self, draws: np.ndarray) -> np.ndarray:
        if not self.model.saved:
            return draws
        rows = draws.reshape(-1, draws.shape[-1])
        saved = self._saved.flat(self.variables.unpack(rows), len(rows))
        return np.concatenate([draws, saved.reshape(*draws.shape[:-1], saved.shape[-1])], axis=-1)

    def refusal_of_integers(self, method: str, names: list[str]) -> str:
        line = self.model.graph.survey.priors[names[0]].span.render()
        return f"{super().refusal_of_integers(method, names)}\n{line}"
