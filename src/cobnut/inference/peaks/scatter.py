"""Spread-out points to climb from, in free coordinates."""

from contextlib import suppress
from weakref import WeakKeyDictionary

import numpy as np

from cobnut.target.density import Density
from cobnut.target.target import Target
from cobnut.target.transforms import Box, Periodic

MOST_COORDINATES = 300  # beyond which a normal approximation says too little of a mode's mass
_PRIOR_DRAWS = 32
_NEAREST, _FURTHEST = 4.0, 30.0  # widths
_SIZES = 3.0  # times a coordinate's own size, which reaches past a change of sign
_FEW = 2.0  # coordinates that are moved alone, on average

_prior_points: "WeakKeyDictionary[Density, np.ndarray]" = WeakKeyDictionary()


def boxed_coordinates(density: Density) -> np.ndarray:
    """Those that are the logit of a share of their range."""
    boxed = np.zeros(density.dim, bool)
    for transform, where in zip(density.coordinates.transforms, density.coordinates.slices, strict=True):
        box = transform.others if isinstance(transform, Periodic) else transform
        if isinstance(box, Box):
            boxed[where] = np.ravel(box.has_lower & box.has_upper & ~box.is_wide)
    return boxed


def reach_around(centre: np.ndarray, widths: np.ndarray) -> np.ndarray:
    return np.asarray(np.maximum(_SIZES * np.maximum(np.abs(centre), 1), _FURTHEST * widths))


def prior_points(target: Target, density: Density) -> np.ndarray:
    """Some draws of a model's prior. There are none for a function, or for a prior that needs a sampler."""
    if density not in _prior_points:
        points = np.empty((0, density.dim))
        with suppress(Exception), np.errstate(all="ignore"):  # a helper may object to what a prior allows
            if target.model and (draws := target.model.prior_draws(_PRIOR_DRAWS, _rng())) is not None:
                points = density.from_user(draws)
        _prior_points[density] = points[np.isfinite(points).all(axis=1)]
    return _prior_points[density]


def _rng() -> np.random.Generator:
    return np.random.default_rng(0)


def scattered(
    density: Density,
    centre: np.ndarray,
    widths: np.ndarray,
    from_prior: np.ndarray,
    n: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """`n` points: across the bounds or the prior, and otherwise at widening scales around the centre.

    Every other one moves only a few coordinates, since a mode often differs from the next in just those.
    """
    dim, periods = len(centre), density.coordinates.periods
    # Each coordinate gets every stretch of its range once.
    shares = (rng.random((n, dim)).argsort(axis=0) + rng.random((n, dim))) / n
    logits = np.log(shares / (1 - shares) + 1e-300)
    growth = reach_around(centre, widths) / (_NEAREST * widths)
    scales = _NEAREST * widths * growth ** np.minimum(1.5 * rng.random((n, 1)), 1)
    around = centre + 0.6 * scales * logits
    # A fifth lie about zero, and about the centre's mirror image, which few of the others would reach.
    around[2::10] = (logits * np.maximum(np.abs(centre), 1) * rng.random((n, 1)))[2::10]
    around[8::10] = (-centre + 0.3 * rng.random((n, 1)) * np.abs(centre) * logits)[8::10]
    points = np.where(boxed_coordinates(density), logits, around)
    points = np.where(periods > 0, centre + periods * shares, points)
    taken = rng.permutation(from_prior)[: n // 2]
    points[: 2 * len(taken) : 4], points[1 : 2 * len(taken) : 4] = taken[::2], taken[::-1][::2]
    keys = rng.random((n, dim))
    moves = (keys < _FEW / dim) | (keys == keys.min(axis=1, keepdims=True))
    moves[::2] = True
    return np.where(moves, points, centre)
