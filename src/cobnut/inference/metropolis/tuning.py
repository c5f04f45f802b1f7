"""How self-tuned walks learn, during warm-up, which components to move together.

Component j steps along column j of the Cholesky factor of the posterior's covariance: it moves, and
the later components follow as their regressions on it say. For a normal posterior these moves are
independent of each other, however strong the correlations.
"""

import numpy as np

from cobnut.inference.metropolis.kernel import OFFSET, Moves

# The most sweeps of a stage that are kept for the covariance.
LONGEST_WINDOW = 2000
_FIRST_STAGE = 40
_GROWTH = 1.3
_CLOSING_SHARE = 0.15
# A well tuned normal walk has steps of this many standard deviations, and needs this many per draw.
_BEST_SCALE = 2.4
_SWEEPS_PER_DRAW = 4.5


def stage_ends(n_warmup: int) -> list[int]:
    """The sweeps after which directions are refitted. The last stage tunes the lengths of steps alone."""
    ends, length, last = [0], float(_FIRST_STAGE), int(n_warmup * (1 - _CLOSING_SHARE))
    while ends[-1] + length <= last:
        ends.append(ends[-1] + int(length) if ends[-1] + (1 + _GROWTH) * length <= last else last)
        length *= _GROWTH
    return [*ends[1:], n_warmup]


def refit_directions(moves: Moves, owners: np.ndarray, window: np.ndarray) -> None:
    """`window` has draws of the coupled components, whose moves are `owners`."""
    size = len(owners)
    columns = [moves.shapes[moves.table[move, OFFSET] :][: size - j] for j, move in enumerate(owners)]
    factor = np.zeros((size, size))
    for j, column in enumerate(columns):
        factor[j:, j] = column * moves.scales[owners[j]] / _BEST_SCALE

    with np.errstate(all="ignore"):
        try:
            whitened = np.linalg.solve(factor, (window - window.mean(axis=0)).T)
            # Shrunk towards the present directions, so that a short window adds little noise.
            weight = size * _SWEEPS_PER_DRAW
            covariance = (whitened @ whitened.T + weight * np.eye(size)) / (len(window) + weight)
            factor = factor @ np.linalg.cholesky(covariance)
        except np.linalg.LinAlgError:
            return
    if np.isfinite(factor).all():
        moves.scales[owners] = _BEST_SCALE * factor.diagonal()
        for j, column in enumerate(columns):
            column[:] = factor[j:, j] / factor[j, j]
