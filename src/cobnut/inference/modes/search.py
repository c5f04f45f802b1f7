"""Finding a minimum: L-BFGS-B to get near it, then Newton steps, which do not care how it is scaled."""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, OptimizeResult, minimize

from cobnut.inference.modes.curvature import Curvature, curvature_at
from cobnut.inference.modes.objective import Objective

MAX_HESSIAN_DIM = 3000
_MAX_ROUNDS = 3
_MAX_NEWTON_STEPS = 100
_MAX_HALVINGS = 60
_MAX_RESTARTS = 8
_BLURRED = 4e12  # in a log density this large, rounding hides a change of a thousandth
_UNREAL = 1e30  # no real peak is this high
_EPSILON = float(np.finfo(float).eps)


class Minimum(NamedTuple):
    """Where the search ended. `step` is the next Newton step, and `distance` its squared length in sds.

    `held` marks the coordinates along which the value has no floor, and which were kept at their start.
    """

    x: np.ndarray
    value: float
    gradient: np.ndarray
    at_bound: np.ndarray
    curvature: Curvature | None
    step: np.ndarray
    distance: float
    held: np.ndarray = np.zeros(1, dtype=bool)


def search(objective: Objective, start: np.ndarray) -> tuple[Minimum, OptimizeResult]:
    """The best point found, and an account of the search.

    Once one coordinate has made the value enormous, rounding hides the terms of the others, and they drift
    anywhere. So that coordinate is held at its start, and the search begins again.
    """
    held = np.zeros(len(start), dtype=bool)
    for _ in range(_MAX_RESTARTS):
        minimum, account = _descend(objective, start, held)
        if not (escaped := _escaped(objective, minimum, start) & ~held).any():
            break
        held = held | escaped
    return minimum._replace(at_bound=minimum.at_bound & ~held, held=held), account


def refine(objective: Objective, start: np.ndarray, held: np.ndarray) -> Minimum:
    """The minimum near a good start, with some coordinates held there."""
    minimum = _newton(objective, start, _inner_box(objective, start, held, 1e-30))[0]
    if minimum.distance < objective.tolerance:
        return minimum
    return min(minimum, _descend(objective, start, held)[0], key=lambda found: found.value)


def far_gone(objective: Objective, minimum: Minimum, start: np.ndarray, flat: np.ndarray) -> np.ndarray:
    """The coordinates that stopped only because their numbers are enormous."""
    unsettled = flat | (minimum.distance >= objective.tolerance)
    return np.asarray((np.abs(minimum.x) > 1e9 * (1 + np.abs(start))) & unsettled)


def _escaped(objective: Objective, minimum: Minimum, start: np.ndarray) -> np.ndarray:
    """The coordinates that made the value enormous: put one back, and much of the fall is lost."""
    value = objective.value(minimum.x)  # the search takes it as infinite where the gradient overflows
    if -value < _BLURRED:
        return np.zeros(len(start), dtype=bool)
    is_unreal = -value > _UNREAL + 2 * abs(objective.value(start))
    is_flat = minimum.curvature is not None and not minimum.curvature.signs.all()
    far = far_gone(objective, minimum, start, np.asarray(is_flat or is_unreal))
    losses = np.zeros(len(start))
    for k in np.flatnonzero(far | is_unreal):
        losses[k] = objective.probe(np.where(np.arange(len(start)) == k, start, minimum.x)) / -value + 1
    losses = np.where(np.isfinite(losses), np.minimum(losses, 1.0), 0.0)
    blamed = losses > max(0.01 * losses.max(), 1e-6)
    return np.asarray(blamed & far if (blamed & far).any() else blamed)


def _descend(objective: Objective, start: np.ndarray, held: np.ndarray) -> tuple[Minimum, OptimizeResult]:
    polish = len(start) <= MAX_HESSIAN_DIM
    # A density is often infinite or undefined on a bound, and L-BFGS-B likes to step right onto one.
    wide, narrow = (_inner_box(objective, start, held, share) for share in (1e-6, 1e-30))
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


def _inner_box(
    objective: Objective, start: np.ndarray, held: np.ndarray, share: float
) -> tuple[np.ndarray, np.ndarray]:
    """The bounds, each moved this share of the way to the start, and by at least a few roundings."""

    def margin(bound: np.ndarray) -> np.ndarray:
        gap = np.abs(start - bound)
        return np.where(np.isfinite(bound), np.clip(4 * _EPSILON * np.abs(bound), share * gap, gap), 0.0)

    lower, upper = objective.lower + margin(objective.lower), objective.upper - margin(objective.upper)
    return np.where(held, start, lower), np.where(held, start, upper)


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
    return OptimizeResult(best, nit=result.get("nit", 0), message=result.message)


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
