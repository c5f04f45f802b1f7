"""A layout in two parts: the parameters that are integrated out, and the others."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from cobnut.target.layout import Coordinates, Layout, ParameterBlock
from cobnut.target.transforms import Mapped, Shape, Transform
from cobnut.target.variables import Variable

_HAIR = 1e-13


class Factored(NamedTuple):
    """Correlated effects, taken as standard normal ones times a factor of their covariance, as lme4 does.

    The factor is `whitening` times any lower triangle, so a singular covariance is a point like any other.
    `whitening` makes the effects' predictors uncorrelated, so it does not matter where those have their zero.
    """

    effect: str
    sd: str
    correlation: str
    whitening: np.ndarray


class Triangle(Transform):
    """From the entries of such a triangle to the sds, and then the correlations. It has no Jacobian."""

    elementwise = False
    event_ndim = 1

    def __init__(self, whitening: np.ndarray) -> None:
        self.order = len(whitening)
        self.rows, self.columns = np.tril_indices(self.order)
        self._slopes = whitening[:, None, self.rows] * (np.arange(self.order)[:, None] == self.columns)
        self._whitening = whitening

    def free_shape(self, shape: Shape) -> Shape:
        return self.rows.shape

    def factor(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(np.sum(self._slopes * x[..., None, None, :], axis=-1))

    def constrain(self, x: np.ndarray) -> Mapped:
        factor = self.factor(x)
        sds = np.sqrt(np.sum(factor**2, axis=-1))
        rows = factor / np.where(sds > 0, sds, 1.0)[..., None]
        correlations = np.where(
            np.eye(self.order) == 1, 1.0, np.clip(rows @ np.swapaxes(rows, -1, -2), -1, 1)
        )
        return np.concatenate([sds, correlations.reshape(*x.shape[:-1], self.order**2)], axis=-1), 0.0

    def unconstrain(self, value: np.ndarray) -> np.ndarray:
        """Only for a start: the columns are taken as uncorrelated once whitened, and as of the usual size."""
        size = np.median(
            value[..., : self.order] * np.linalg.norm(np.linalg.inv(self._whitening), axis=0), axis=-1
        )
        return np.asarray(size[..., None] * (self.rows == self.columns))


def _part(
    layout: Layout, pieces: Sequence[tuple[ParameterBlock, Sequence[str]]]
) -> tuple[Layout, np.ndarray]:
    """Of some blocks, each with the variables that it holds; and where their elements are in the whole."""
    slices = (layout.variables.slices[name] for _, names in pieces for name in names)
    places = np.concatenate([np.empty(0, int), *(np.arange(where.start, where.stop) for where in slices)])
    is_joined = any(names[1:] for _, names in pieces)
    labels = (
        [x for _, names in pieces for n in names for x in layout.variables[n].labels] if is_joined else None
    )
    part = Layout([block for block, _ in pieces], layout.starts[:, places], labels)
    part.held = layout.held[places]
    return part, places


class SplitLayout:
    """`inner` and `outer` are free coordinates, and `natural` has the outer ones on the user's scale.

    Each of `triangles` is a factored effect, where its triangle's coordinates are, and their transform.
    """

    def __init__(
        self, layout: Layout, integrated: Collection[str], factored: Sequence[Factored] = ()
    ) -> None:
        pieces = {block.variable.name: (block, [block.variable.name]) for block in layout.blocks}
        for _, sd, correlation, whitening in factored:
            both = Variable(correlation, (layout.variables[sd].size + layout.variables[correlation].size,))
            pieces[correlation] = ParameterBlock(both, Triangle(whitening)), [sd, correlation]
            del pieces[sd]
        (outer, self.outer_places), (inner, self.inner_places) = (
            _part(layout, [piece for name, piece in pieces.items() if (name in integrated) == wanted])
            for wanted in (False, True)
        )
        self.outer, self.natural = Coordinates(outer, free=True), Coordinates(outer, free=False)
        self.inner, self.layout, self.factored = Coordinates(inner, free=True), layout, factored
        effect_of = {each.correlation: each.effect for each in factored}
        self.triangles = {
            effect_of[block.variable.name]: (where, block.transform)
            for block, where in zip(outer.blocks, self.outer.slices, strict=True)
            if isinstance(block.transform, Triangle)
        }

    def join(self, outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
        """Values of the two parts, along the last axis, in the order of the whole."""
        whole = np.empty((*inner.shape[:-1], self.layout.variables.size))
        whole[..., self.outer_places], whole[..., self.inner_places] = outer, inner
        return whole

    def values(self, natural: np.ndarray, inner: np.ndarray) -> np.ndarray:
        """The parameters at these coordinates, of which any that is below its bound is reflected.

        A singular covariance is moved a hair's breadth inside, since a normal density needs that.
        """
        reflected = np.where(natural < self.natural.lower, 2 * self.natural.lower - natural, natural)
        whole = self.join(self.natural.to_user(reflected), self.inner.to_user(inner))
        for _, sd, correlation, whitening in self.factored:
            sds, correlations = (self.layout.variables.slices[name] for name in (sd, correlation))
            whole[..., sds] = np.maximum(whole[..., sds], _HAIR**10)
            whole[..., correlations] *= 1 - _HAIR * (1 - np.eye(len(whitening)).ravel())
        for effect, (where, triangle) in self.triangles.items():
            place, batch = self.layout.variables.slices[effect], whole.shape[:-1]
            factor = np.swapaxes(triangle.factor(natural[..., where]), -1, -2)
            whole[..., place] = (whole[..., place].reshape(*batch, -1, triangle.order) @ factor).reshape(
                *batch, -1
            )
        return whole
