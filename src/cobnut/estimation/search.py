"""Finding a minimum: L-BFGS-B to get near it, then Newton steps, which do not care how it is scaled."""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, OptimizeResult, minimize

from cobnut.estimation.curvature import Curvature, curvature_at
from cobnut.estimation.objective import Objective

MAX_HESSIAN_DIM = 3000
_MAX_ROUNDS = 3
_MAX_NEWTON_STEPS = 100
_MAX_HALVINGS = 60
_EPSILON = float(np.finfo(float).eps)


class Minimum(NamedTuple):
    """Where the search ended. `step` is the next Newton step, and `distance` its squared length in sds."""

    x: np.ndarray
    value: float
    gradient: np.ndarray
    at_bound: np.ndarray
    curvature: Curvature | None
    step: np.ndarray
    distance: float


def search(objective: Objective, start: np.ndarray) -> tuple[Minimum, OptimizeResult]:
    """The best point found, and an account of the search."""
    polish = len(start) <= MAX_HESSIAN_DIM
    # A density is often infinite or undefined on a bound, and L-BFGS-B likes to step right onto one.
    wide, narrow = _inner_box(objective, start, 1e-6), _inner_box(objective, start, 1e-30)
    x, value, n_iterations, n_newton_steps = start, math.inf, 0, 0
    for _ in range(_MAX_ROUNDS):
        box = np.minimum(wide[0], x), np.maximum(wide[1], x)
        rough = _quasi_newton(objective, x, box, polish)
        if polish:
            closer = np.select([rough.x <= box[0], rough.x >= box[1]], narrow, rough.x)
            minimum, n_steps = _newton(objective, min(closer, rough.x, key=objective.probe), narrow)
        else:
            minimum, n_steps = _unpolished(objective, rough.x, box), 0
        n_iterations, n_newton_steps = n_iterations + rough.nit, n_newton_steps + n_steps
        all_curved = minimum.curvature is None or minimum.curvature.signs.all()
        if (minimum.distance < objective.tolerance and all_curved) or value - minimum.value < 1e-9:
            break
        x, value = minimum.x, minimum.value
    return minimum, OptimizeResult(
        x=minimum.x,
        fun=minimum.value,
        jac=minimum.gradient,
        hess=minimum.curvature.hessian if minimum.curvature else None,
        start=start,
        nit=n_iterations,
        newton_steps=n_newton_steps,
        nfev=objective.n_evaluations,
        method="L-BFGS-B, then Newton" if polish else "L-BFGS-B",
        lbfgsb_message=str(rough.message),
    )


def _inner_box(objective: Objective, start: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    """The bounds, each moved this share of the way to the start, and by at least a few roundings."""

    def margin(bound: np.ndarray) -> np.ndarray:
        gap = np.abs(start - bound)
        return np.where(np.isfinite(bound), np.clip(4 * _EPSILON * np.abs(bound), share * gap, gap), 0.0)

    return objective.lower + margin(objective.lower), objective.upper - margin(objective.upper)


def _quasi_newton(
    objective: Objective, start: np.ndarray, box: tuple[np.ndarray, np.ndarray], rough: bool
) -> OptimizeResult:
    best = OptimizeResult(x=start, fun=objective.value(start))
    # The line search gives up at an infinite value, but backs away from one that is merely poor.
    poor = best.fun + abs(best.fun) + 1

    def evaluate(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective.value_and_grad(x) if np.isfinite(x).all() else (math.inf, x)
        if value < best.fun:
            best.update(x=x.copy(), fun=value)
        return (value, gradient) if value < math.inf else (poor, np.zeros_like(x))

    options = {"maxiter": 300} if rough else {"maxiter": 10_000, "ftol": 1e-15, "gtol": 1e-9}
    result = minimize(evaluate, start, jac=True, method="L-BFGS-B", bounds=Bounds(*box), options=options)
    return OptimizeResult(best, nit=result.nit, message=result.message)


def _pressed(x: np.ndarray, gradient: np.ndarray, box: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """The coordinates that sit on a bound and would go further."""
    return np.asarray(((x <= box[0]) & (gradient >= 0)) | ((x >= box[1]) & (gradient <= 0)))


def _unpolished(objective: Objective, x: np.ndarray, box: tuple[np.ndarray, np.ndarray]) -> Minimum:
    """With no Hessian, the distance left is judged along the gradient alone."""
    value, gradient = objective.value_and_grad(x)
    at_bound = _pressed(x, gradient, box)
    downhill = -gradient * ~at_bound
    length = float(downhill @ downhill)
    if length == 0:
        return Minimum(x, value, gradient, at_bound, None, downhill, 0.0)
    bend = abs(float(objective.hessian_in(x, downhill[:, None] / math.sqrt(length))[0, 0])) or _EPSILON
    return Minimum(x, value, gradient, at_bound, None, downhill / bend, length / bend)


def _newton(objective: Objective, x: np.ndarray, box: tuple[np.ndarray, np.ndarray]) -> tuple[Minimum, int]:
    previous = math.inf
    # A step's cost is cubic in the dimension, and a search that needs many is seldom going to converge.
    most_steps = min(max(20_000 // len(x), 10), _MAX_NEWTON_STEPS)
    for n_steps in range(most_steps + 1):
        here = _survey(objective, x, box)
        # Near the mode the distance falls fast, until all that is left of the gradient is rounding.
        stalled = previous / 2 < here.distance < objective.tolerance
        if here.distance < 1e-18 or stalled or n_steps == most_steps:
            break
        moved = _line_search(objective, here, box)
        if moved is None:
            break
        x, previous = moved, here.distance
    return here, n_steps


def _survey(objective: Objective, x: np.ndarray, box: tuple[np.ndarray, np.ndarray]) -> Minimum:
    value, gradient = objective.value_and_grad(x)
    at_bound = _pressed(x, gradient, box)
    curvature = curvature_at(objective, x, ~at_bound)
    # Taking every curvature as positive makes the step go downhill. At a saddle there is no slope to
    # follow, so a direction of negative curvature always gets a whole step.
    moves = -(gradient @ curvature.basis) * np.abs(curvature.signs)
    saddle = (curvature.signs < 0) & ~curvature.weak
    moves = np.where(saddle, np.copysign(np.maximum(np.abs(moves), 1.0), moves), moves)
    distance = float(moves @ moves) if value < math.inf else math.inf
    return Minimum(x, value, gradient, at_bound, curvature, curvature.basis @ moves, distance)


def _line_search(
    objective: Objective, here: Minimum, box: tuple[np.ndarray, np.ndarray]
) -> np.ndarray | None:
    room = (np.where(here.step < 0, *box) - here.x) / here.step
    # Landing on the first bound in the way is tried too, or halving would only ever creep up to it.
    to_bound = room[(room > 0) & (room < 1)].min(initial=1.0) * (1 + 1e-12)
    halvings = [0.5**k for k in range(_MAX_HALVINGS)]
    rounding = 100 * _EPSILON * abs(here.value) if here.distance < objective.tolerance else 0.0
    for length in sorted({min(to_bound, 1.0), *halvings}, reverse=True):
        x: np.ndarray = np.clip(here.x + length * here.step, *box)
        if np.array_equal(x, here.x):
            return None
        if objective.value(x) < here.value + rounding:
            return x
    return None
