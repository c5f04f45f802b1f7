"""The three things that SUNDIALS is driven to do. In each, `times` begins with the start."""

import numpy as np

from cobnut.compiler.runtime.intrinsics import call_native, reject, with_memory
from cobnut.compiler.runtime.kernel import kernel
from cobnut.library.scipy.crossings import CrossingSearch
from cobnut.library.signatures import Matrix, Vector
from cobnut.ode import sensitivities
from cobnut.ode.functions import OdeFunctions
from cobnut.ode.sundials import MEMORY_WORDS, Settings, is_at, release, require_steps_left
from cobnut.ode.systems import equations_of


@kernel
def solve(
    functions: OdeFunctions, settings: Settings, y0: Vector, yp0: Vector, times: Vector, solution: np.ndarray
) -> None:
    def run(memory: Vector) -> None:
        equations = equations_of(functions, y0, yp0, times)
        solver, steps = equations.solver(memory, settings), 0
        y, yp = equations.begin(settings)
        solver.restart(times[0], y, yp)
        for row, t in enumerate(times[1:]):
            while t > solver.t and not is_at(solver.t, times[-1]):
                steps += 1
                require_steps_left(steps, settings, solver.t)
                solver.step(times[-1])
            solution[row] = solver.derivative(min(t, solver.t), 0) if steps else y

    with_memory(MEMORY_WORDS, release, run)


@kernel
def scout(
    functions: OdeFunctions,
    settings: Settings,
    y0: Vector,
    yp0: Vector,
    times: Vector,
    margins: int,
    ends: np.ndarray,
    crossed: Vector,
) -> None:
    """Solve until a margin turns negative. `margins` is a C function like `functions.value`.

    The two rows of `ends` get t, y and yp just before and just after that.
    """

    def run(memory: Vector) -> None:
        equations = equations_of(functions, y0, yp0, times)
        solver, search, steps = equations.solver(memory, settings), CrossingSearch(times[1] - times[0]), 0
        solver.restart(times[0], *equations.begin(settings))

        def point(t: float) -> Matrix:
            both = np.empty((2, len(y0)))
            for order in (0, 1):
                both[order] = solver.derivative(t, order)
            return both

        def margins_at(t: float) -> Vector:
            both, out = point(t), np.empty(len(crossed))
            if call_native(margins, 1.0 * t, both[0], both[1], out, functions.context) != 0:
                reject("the solver failed: its equations have no value")
            return out

        while not is_at(solver.t, times[1]) and not np.any(crossed):
            start, steps = solver.t, steps + 1
            require_steps_left(steps, settings, start)
            solver.step(times[1])
            bracket = search.first_crossing(margins_at, start, solver.t)
            crossed[:] = bracket.crossed
            for row, t in enumerate((bracket.before, bracket.after)):
                ends[row] = np.append(t, point(t))

    with_memory(MEMORY_WORDS, release, run)


@kernel
def differentiate(
    functions: OdeFunctions,
    settings: Settings,
    y0: Vector,
    yp0: Vector,
    times: Vector,
    sweep: sensitivities.Sweep,
) -> None:
    sensitivities.run(sweep, equations_of(functions, y0, yp0, times), times, settings)
