"""One solve of smooth equations by SUNDIALS, with the rules that differentiate it."""

from collections.abc import Callable

import numpy as np

from cobnut.compiler.runtime.intrinsics import call_kernel, close_over, with_rules
from cobnut.compiler.runtime.kernel import kernel
from cobnut.library.signatures import Arrays, Closed, Matrix, Numeric, Vector
from cobnut.ode import drivers
from cobnut.ode.functions import expose
from cobnut.ode.sensitivities import AdjointSweep, ForwardSweep
from cobnut.ode.sundials import Settings

_FORWARD_UP_TO = 2  # states and parameters together; past that, the adjoint is quicker


class _Solve:
    """The inputs are y0, yp0, the times with the start first, and the two vectors that were captured."""

    def __init__(self, closed: Closed, is_dae: bool, settings: Settings, sensitivity: str) -> None:
        self.closed, self.is_dae, self.settings, self.sensitivity = closed, is_dae, settings, sensitivity

    def _drive(self, driver: kernel, inputs: Arrays, work: Matrix | ForwardSweep | AdjointSweep) -> None:
        with_vjp = isinstance(work, AdjointSweep)
        functions = expose(self.closed, self.is_dae, len(inputs[0]), inputs[3], inputs[4], with_vjp)
        call_kernel(driver, functions, self.settings.copy(), *inputs[:3], work)

    def fill(self, inputs: Arrays, outputs: Arrays) -> None:
        self._drive(drivers.solve, inputs, outputs[0])

    def _scales(self, inputs: Arrays, solution: Matrix) -> tuple[Vector, Vector]:
        """Typical sizes of the states and the parameters, which set the tolerances of the derivatives."""
        largest = np.maximum(np.max(np.abs(solution), axis=0), np.abs(inputs[0]))
        states = largest + self.settings.atol / self.settings.rtol
        return states, np.where(inputs[3] == 0, 1.0, np.abs(inputs[3]))

    def _sensitivities(self, inputs: Arrays, directions: Matrix, sizes: Numeric) -> ForwardSweep:
        """Each row of `directions` changes y0, the parameters and the start."""
        n, n_times = len(inputs[0]), len(inputs[2]) - 1
        atol = np.outer(sizes, self.settings.atol).ravel()
        results = np.zeros((n_times, len(directions), n)), np.zeros((n_times, n))
        sweep = ForwardSweep(
            directions[:, :n].flatten(), atol, directions[:, n:-1].copy(), directions[:, -1].copy(), *results
        )
        self._drive(drivers.differentiate, inputs, sweep)
        return sweep

    def forward(self, inputs: Arrays, outputs: Arrays, tangents: Arrays) -> Arrays:
        """Through `with_rules` again, which marks the result as having no further derivative."""
        return with_rules(self._fill_tangent, (*inputs, outputs[0], *tangents), [outputs[0].shape], None)

    def _fill_tangent(self, given: Arrays, results: Arrays) -> None:
        inputs, (dy0, _, dtimes, dp, _) = given[:5], given[6:]
        direction = np.concatenate([dy0, dp, dtimes[:1]])
        size = np.max(np.abs(direction) / np.concatenate([*self._scales(inputs, given[5]), [1.0]]))
        sweep = self._sensitivities(inputs, direction[None], max(size, 1e-200))
        results[0][:] = sweep.changes[:, 0] + sweep.rates * dtimes[1:, None]

    def reverse(self, inputs: Arrays, outputs: Arrays, cotangents: Arrays) -> tuple[Vector | None, ...]:
        n, m, weights = len(inputs[0]), len(inputs[3]), cotangents[0]
        states, parameters = self._scales(inputs, outputs[0])
        if self.sensitivity == "adjoint" or (self.sensitivity == "auto" and n + m > _FORWARD_UP_TO):
            effect = max(np.max(np.abs(weights) * states), 1e-200)
            atol = 0.01 * self.settings.rtol * effect / np.concatenate([states, parameters])
            adjoint = AdjointSweep(np.zeros(n + m), atol, weights, np.zeros(len(weights) + 1))
            self._drive(drivers.differentiate, inputs, adjoint)
            return adjoint.z[:n], None, adjoint.by_times, adjoint.z[n:], None
        sizes = 1 / np.concatenate([states, parameters, [1.0]])
        sweep = self._sensitivities(inputs, np.eye(n + m + 1), sizes)
        totals = np.einsum("tdi,ti->d", sweep.changes, weights)
        by_times = np.concatenate([totals[-1:], np.sum(sweep.rates * weights, axis=1)])
        return totals[:n], None, by_times, totals[n:-1], None


def smooth_solve(
    function: Callable[..., Vector], states: Arrays, grid: Vector, settings: Settings, sensitivity: str
) -> Matrix:
    """From `states`, which are (y,) or for a DAE (y, yp), at the grid's first time. Gives y at the others."""
    closed, captured = close_over(function, 0.0, *states)
    rules = _Solve(closed, len(states) == 2, settings, sensitivity)
    inputs = states[0], states[-1], grid, *captured
    return with_rules(rules.fill, inputs, [(len(grid) - 1, len(states[0]))], rules.reverse, rules.forward)[0]
