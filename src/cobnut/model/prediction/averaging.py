"""The mean of a prediction over the population of groups, at each draw.

Each new row is repeated for each node of a quadrature, in that node's group. The nodes are a
lattice, as normal scores. They are spread out and weighted back, since under a log link the tails matter.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from cobnut.distributions.base import Distribution
from cobnut.distributions.multivariate import MultivariateNormal
from cobnut.distributions.real_line import Normal
from cobnut.model.emit.parameters import Block
from cobnut.model.prediction.drawing import Draws, draw_each, truncated
from cobnut.model.prediction.new_data import NewData
from cobnut.model.tree.axes import Axis, Kind
from cobnut.model.tree.terms import columns_in
from cobnut.target.transforms import Transform

_FURTHEST = 8.0  # score whose probability is not yet 1
_WIDENING = 2.0  # of one effect. It is less for each of many, so that the weights stay even


class _Place(NamedTuple):
    """Where a prior's new levels are, the node of each, and the size of what each has."""

    position: int
    nodes: np.ndarray
    width: int


def _nodes_of_levels(new: NewData, axis: Axis) -> np.ndarray | None:
    found: dict[object, int] = {}
    for ids in (axis.levels or axis).ids:
        is_regrouped = any(column.name in new.regrouping.columns for column in columns_in(ids))
        if is_regrouped and [own.kind for own in ids.axes] == [Kind.ROWS]:
            labels = new.predictor.value(ids).example.tolist()
            found |= zip(labels, (np.arange(len(labels)) % new.regrouping.n_nodes).tolist(), strict=True)
    added = new.labels(axis)[axis.length :]
    return np.array([found[label] for label in added]) if added and found.keys() >= {*added} else None


def _place(new: NewData, block: Block) -> _Place | None:
    """None for a prior that is just drawn at each node."""
    family = block.distribution.example if block.distribution else None
    if family is None or (family.event_ndim and type(family) is not MultivariateNormal):
        return None
    ranges = [parameter.prior_range for parameter in block.parameters]
    if not all(type(own) is Transform if family.event_ndim else own.elementwise for own in ranges):
        return None
    for position, axis in enumerate(block.prior.axes):
        if new.predictor.has_grown(axis) and (nodes := _nodes_of_levels(new, axis)) is not None:
            return _Place(position, nodes, int(np.prod(block.shape)) // block.shape[position])
    return None


def _at_scores(family: Distribution, scores: np.ndarray) -> np.ndarray:
    if isinstance(family, MultivariateNormal):
        return np.asarray(family.location + scores @ family.factor.T)
    return np.asarray(
        family.location + family.scale * scores
        if type(family) is Normal
        else family.ppf(ndtr(scores.clip(-_FURTHEST, _FURTHEST)))
    )


def _lattice(count: int, dim: int) -> np.ndarray:
    """A prime number of points in the unit cube. Each axis takes the stride that adds least error."""
    multiples = np.outer(np.arange(1, count // 2 + 1), np.arange(count)) % count / count
    errors = 1 + np.pi**2 * (multiples**2 - multiples + 1 / 6)
    chosen, joint = [0], errors[0]
    while len(chosen) < dim:
        chosen.append(int(np.argmin(errors @ joint)))
        joint = joint * errors[chosen[-1]] / joint.max()
    return np.asarray((multiples[chosen].T + 0.5) % 1)


class Quadrature:
    def __init__(self, new: NewData, blocks: list[Block]) -> None:
        self._script, count = new.predictor.script, new.regrouping.n_nodes
        places = [(block, place) for block in blocks if (place := _place(new, block))]
        dim = max(1, sum(place.width for _, place in places))
        width = 1 + _WIDENING / dim
        scores = width * ndtri(_lattice(count, dim))
        weights = np.exp(-0.5 * (1 - width**-2) * np.sum(scores**2, axis=1))
        self.weights, self.scores = weights / weights.sum(), dict[str, np.ndarray]()
        if 4 * dim < count:  # then the covariance can be made exact
            scores = np.linalg.solve(np.linalg.cholesky(scores.T * self.weights @ scores), scores.T).T
        for block, (position, nodes, size) in places:
            own, scores = scores[nodes, :size], scores[:, size:]
            whole = self.scores[block.names[0]] = np.zeros(block.shape)
            by_level = np.moveaxis(whole, position, 0)
            by_level[-len(nodes) :] = own.reshape(len(nodes), *by_level.shape[1:])

    def effects(self, block: Block, draws: Draws, count: int) -> Draws | None:
        if block.distribution is None or (scores := self.scores.get(block.names[0])) is None:
            return None

        def placed(family: Distribution, lead: tuple[int, ...]) -> np.ndarray:
            return np.broadcast_to(_at_scores(truncated(block, family), scores), (*lead, *block.shape))

        joint = draw_each(self._script, block.distribution, block.prior.statement, draws, count, placed)
        return dict(zip(block.names, block.split(joint.astype(float)), strict=True))

    def mean(self, values: np.ndarray, axes: tuple[Axis, ...]) -> np.ndarray:
        """Of values whose first axis is the draws, and whose others are `axes`."""
        for position, axis in enumerate(axes, 1):
            if axis.kind is Kind.ROWS:
                last = np.moveaxis(values, position, -1)
                last = last.reshape(*last.shape[:-1], -1, len(self.weights)) @ self.weights
                values = np.moveaxis(last, -1, position)
        return values
