"""The uncertainty of every parameter, from a Laplace marginal's peak and the effects' precision there."""

from collections.abc import Iterator, Sequence

import numpy as np

from cobnut.inference.modes.laplace.climbing import Peak
from cobnut.inference.modes.laplace.factors import Factor
from cobnut.inference.modes.laplace.geometry import user_slopes
from cobnut.results.integrated import Integrated
from cobnut.target.split_layout import SplitLayout

Slopes = tuple[np.ndarray, np.ndarray, np.ndarray]


def _own_slopes(split: SplitLayout, centre: np.ndarray, effects: np.ndarray) -> Iterator[Slopes]:
    """For each array of effects, in vectors: its elements, their coordinates, and the slopes between."""
    inner, stretch = split.inner, user_slopes(split.inner, effects)
    for block, where, user, shape in zip(
        inner.layout.blocks, inner.slices, inner.layout.slices, inner.shapes, strict=True
    ):
        if block.variable.name in split.triangles:
            place, triangle = split.triangles[block.variable.name]
            slopes = triangle.factor(centre[place])[None]
        elif block.transform.elementwise:
            slopes = stretch[where, None, None]
        else:  # they sum to zero
            slopes = block.transform.constrain(np.eye(shape[-1]))[0].T[None]
        elements = split.inner_places[user].reshape(-1, slopes.shape[1])
        yield elements, np.arange(where.start, where.stop).reshape(-1, slopes.shape[2]), slopes


def _moved_by_factor(
    split: SplitLayout, effects: np.ndarray, root: np.ndarray
) -> Iterator[tuple[slice, np.ndarray]]:
    """How each score moves factored effects through their factor."""
    standard = split.layout.variables.unpack(split.join(0 * split.outer_places, split.inner.to_user(effects)))
    for name, (where, triangle) in split.triangles.items():
        moves = np.einsum(
            "kij,gj->gik", triangle.factor(root[where].T), standard[name].reshape(-1, triangle.order)
        )
        yield split.layout.variables.slices[name], moves.reshape(standard[name].size, -1)


def _variances(factor: Factor, coordinates: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    covariances = factor.inverse_at(*np.broadcast_arrays(coordinates[:, :, None], coordinates[:, None, :]))
    return np.asarray(np.sum(slopes @ covariances * slopes, axis=-1))


def integrated(
    split: SplitLayout,
    names: Sequence[str],
    peak: Peak,
    centre: np.ndarray,
    root: np.ndarray,
    shared: np.ndarray,
    unknown: np.ndarray,
) -> Integrated:
    """`centre` and `root` are of the natural coordinates, and `unknown` marks those with no error."""
    natural, effects, factor = split.natural, peak.point.effects, peak.point.factor
    whole, variances = (
        np.zeros((split.layout.variables.size, root.shape[1])),
        np.zeros(split.layout.variables.size),
    )
    jacobian = np.eye(len(centre)) if natural.is_identity else natural.slopes(centre)
    whole[split.outer_places] = jacobian @ root
    variances[split.outer_places[(jacobian[:, unknown] != 0).any(axis=1)]] = np.nan
    entries: list[list[np.ndarray]] = []
    for elements, coordinates, slopes in _own_slopes(split, centre, effects):
        whole[elements], variances[elements] = (
            slopes @ shared[coordinates],
            _variances(factor, coordinates, slopes),
        )
        entries.append(
            [x.ravel() for x in np.broadcast_arrays(elements[:, :, None], coordinates[:, None, :], slopes)]
        )
    for where, moves in _moved_by_factor(split, effects, root):
        whole[where] += moves
    values, variables = split.values(centre, effects), split.layout.variables
    for each in split.factored:
        if peak.level[split.triangles[each.effect][0]].any():
            variances[variables.slices[each.correlation]] = np.nan
            variances[variables.slices[each.sd]][values[variables.slices[each.sd]] == 0] = np.nan
    structure, (elements, coordinates, slopes) = (
        factor.structure,
        map(np.concatenate, zip(*entries, strict=True)),
    )
    return Integrated(
        names,
        split.factored,
        effects,
        shared,
        structure.order,
        *structure.pattern,
        factor.lower,
        elements,
        coordinates,
        slopes,
        whole,
        np.sqrt(variances + np.sum(whole**2, axis=1)),
    )
