"""Choose how far to non-centre each group effect, by measuring what the data say about it.

In the coordinates of `effects.py` the funnel is gone, so the density has a mode that is typical
of the posterior. Finding that mode and measuring the likelihood's curvature there improve each
other, and a few rounds settle both. Nothing here is random, so every run gets the same coordinates.
"""

from collections.abc import Callable

import numpy as np

from cobnut.model.coordinates import FreeCoordinates
from cobnut.model.effects import Effect

ValueAndGradient = Callable[[np.ndarray], tuple[float, np.ndarray]]

_ROUNDS = 3
_STEPS_PER_ROUND = 60
_PROBES = 8
# In standard errors. A guess further off than this comes from a likelihood that is nearly linear there.
_FURTHEST_GUESS = 10.0


def _probe_signs(size: int) -> np.ndarray:
    """Rows of a Hadamard matrix, repeated. Averaging over them cancels the coupling of nearby elements."""
    signs = np.ones((1, 1))
    while len(signs) < min(size, _PROBES):
        signs = np.block([[signs, signs], [signs, -signs]])
    return signs[:, np.arange(size) % len(signs)]


def _measure(
    effect: Effect, coordinates: FreeCoordinates, evaluate: ValueAndGradient, user: np.ndarray
) -> None:
    """Set the effect's information and guess from the likelihood's slope and curvature at a point."""
    prior, point = effect.prior, coordinates.layout.variables.unpack(user)
    family = coordinates.families_at(point)[prior.names[0]]
    line, u, scale = effect.standardise(prior.join([point[name] for name in prior.names]), family)
    places = prior.join([np.arange(coordinates.dim)[coordinates.where[name]] for name in prior.names])
    places = places.reshape(effect.shape)
    step = 0.01 * scale / np.sqrt(1.0 + effect.information.reshape(effect.shape) * scale**2)
    effect.information[:] = 0.0  # the coordinates are now the innovations themselves
    x = coordinates.from_user(user)

    def slope(change: np.ndarray) -> np.ndarray:
        x[places] = u + effect.to_innovations(change, family)
        rest = evaluate(x)[1][places] - effect.prior_gradient(x[places], family)
        return np.asarray(effect.to_effects(rest, family))

    here = slope(np.zeros(effect.shape))
    probes = _probe_signs(effect.information.size).reshape(-1, *effect.shape)
    information = np.mean([signs * (here - slope(signs * step)) / step for signs in probes], axis=0)
    reach = _FURTHEST_GUESS / np.sqrt(information)
    guess = line + np.clip(here / information, -reach, reach)
    usable = np.isfinite(guess) & (information > 0) & np.isfinite(information)
    effect.information[:] = np.ravel(np.where(usable, information, 0.0))
    effect.guess[:] = np.ravel(np.where(usable, guess, 0.0))


def _climb(evaluate: ValueAndGradient, x: np.ndarray) -> np.ndarray:
    from scipy.optimize import minimize

    start, _ = evaluate(x)

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = evaluate(point)
        if np.isfinite(value) and np.isfinite(gradient).all():
            return -value, -gradient
        return abs(start) * 2 + 1, np.zeros_like(point)  # worse than the start, so the line search backs off

    found = minimize(
        objective, x, jac=True, method="L-BFGS-B", options={"maxiter": _STEPS_PER_ROUND, "ftol": 1e-8}
    )
    return np.asarray(found.x)


def tune(coordinates: FreeCoordinates, evaluate: ValueAndGradient, start: np.ndarray) -> None:
    # Innermost first: what the data say about a district passes through its schools.
    effects = list(dict.fromkeys(coordinates.effects.values()))[::-1]
    user = coordinates.to_user(start)
    with np.errstate(all="ignore"):
        for round_ in range(_ROUNDS + 1):
            try:
                if round_:
                    user = coordinates.to_user(_climb(evaluate, coordinates.from_user(user)))
                for effect in effects:
                    _measure(effect, coordinates, evaluate, user)
            except np.linalg.LinAlgError:
                return  # the climb ended on a singular matrix; any tuning so far is valid
