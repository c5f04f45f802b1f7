"""Choose how far to non-centre each group effect, by measuring what the data say about it.

In the coordinates of `effects.py` the funnel is gone, so climbing the density leads to a typical
point of the posterior. Finding that point and measuring the likelihood's curvature there improve
each other, and a few rounds settle both. Every run does the same steps, and gets the same coordinates.
"""

import numpy as np

from cobnut.model.density.coordinates import FreeCoordinates
from cobnut.model.density.effects import Effect
from cobnut.target.hierarchy.climbing import ValueAndGradient, climb

_ROUNDS = 4
_STEPS_PER_ROUND = 50
_LEAST_GAIN = 1e-6
_LONGEST_STEP = 2.0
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
    step = 0.01 * scale / np.sqrt(1.0 + effect.information * scale**2)
    effect.tune(0.0, 0.0, 1.0)  # the coordinates are now the innovations themselves
    x = coordinates.from_user(user)

    def slope(change: np.ndarray) -> np.ndarray:
        x[places] = u + effect.to_innovations(change, family)
        rest = evaluate(x)[1][places] - effect.prior_gradient(x[places], family)
        return np.asarray(effect.to_effects(rest, family))

    here = slope(np.zeros(effect.shape))
    probes = _probe_signs(places.size).reshape(-1, *effect.shape)
    information = np.mean([signs * (here - slope(signs * step)) / step for signs in probes], axis=0)
    reach = _FURTHEST_GUESS / np.sqrt(information)
    guess = line + np.clip(here / information, -reach, reach)
    usable = np.isfinite(guess) & (information > 0) & np.isfinite(information)
    if np.all((scale > 1e-100) & (scale < 1e100)):
        effect.tune(np.where(usable, information, 0.0), np.where(usable, guess, 0.0), scale)


def _blurred(evaluate: ValueAndGradient, widths: np.ndarray, is_effect: np.ndarray) -> ValueAndGradient:
    """The density averaged over the spread of the effects, as a function of coordinates in units of `widths`.

    The plain mode would favour any direction in which the effects become tightly pinned, however
    little volume is there: in an item response model, abilities near zero with huge slopes.
    """
    signs = np.random.default_rng(0).choice([-1.0, 1.0], len(widths)) * is_effect

    def average(point: np.ndarray) -> tuple[float, np.ndarray]:
        (one, slope), (other, other_slope) = (evaluate((point + side * signs) * widths) for side in (1, -1))
        return (one + other) / 2, (slope + other_slope) * widths / 2

    return average


def tune(coordinates: FreeCoordinates, evaluate: ValueAndGradient, start: np.ndarray) -> None:
    # Innermost first: what the data say about a district passes through its schools.
    effects = list(dict.fromkeys(coordinates.effects.values()))[::-1]
    user = coordinates.to_user(start)
    is_effect = np.zeros(coordinates.dim, bool)
    for name in coordinates.effects:
        is_effect[coordinates.where[name]] = True
    with np.errstate(all="ignore"):
        for round_ in range(_ROUNDS + 1):
            try:
                if round_:
                    widths = coordinates.widths()
                    x, level = coordinates.from_user(user) / widths, _blurred(evaluate, widths, is_effect)
                    longest = _LONGEST_STEP * (1.0 + np.max(np.abs(x)))
                    top = climb(level, x, _STEPS_PER_ROUND, _LEAST_GAIN, longest)[0]
                    user = coordinates.to_user(top * widths)
                for effect in effects:
                    _measure(effect, coordinates, evaluate, user)
            except np.linalg.LinAlgError:
                return  # the climb ended on a singular matrix; any tuning so far is valid
