"""The three things that SUNDIALS is driven to do. In each, `times` begins with the start."""

from typing import Any

import numpy as np

from cobnut.compiler.runtime.intrinsics import with_memory
from cobnut.compiler.runtime.kernel import kernel
from cobnut.ode import sensitivities
from cobnut.ode.functions import OdeFunctions
from cobnut.ode.sundials import MEMORY_WORDS, Settings, is_at, release, require_steps_left
from cobnut.ode.systems import equations_of

Vector = np.ndarray


@kernel
def solve(
    functions: OdeFunctions, settings: Settings, y0: Vector, yp0: Vector, times: Vector, solution: np.ndarray
) -> None:
    def run(memory: Any) -> None:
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
def forward(
    functions: OdeFunctions,
    settings: Settings,
    y0: Vector,
    yp0: Vector,
    times: Vector,
    sweep: sensitivities.Forward,
) -> None:
    sensitivities.run(sweep, equations_of(functions, y0, yp0, times), times, settings)


@kernel
def adjoint(
    functions: OdeFunctions,
    settings: Settings,
    y0: Vector,
    yp0: Vector,
    times: Vector,
    sweep: sensitivities.Adjoint,
) -> None:
    sensitivities.run(sweep, equations_of(functions, y0, yp0, times), times, settings)
