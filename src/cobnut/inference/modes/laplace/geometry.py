"""What the search may assume of free coordinates, from the constraints that they stand for."""

from collections.abc import Collection

import numpy as np

from cobnut.target import transforms
from cobnut.target.layout import Coordinates
from cobnut.target.split_layout import Triangle


class Geometry:
    """`is_bent` marks the coordinates that have no units, being logs or the like.

    `is_factor` marks the entries of a factor of a covariance, which have the units of the outcome.
    """

    def __init__(self, coordinates: Coordinates) -> None:
        self.is_bent, self.is_log, self.is_correlation, self.is_factor = np.zeros((4, coordinates.dim), bool)
        self._rows = np.arange(coordinates.dim)  # the same number for those of one row of correlations
        self._triangles: list[tuple[slice, Triangle]] = []
        parts = zip(coordinates.transforms, coordinates.slices, coordinates.shapes, strict=True)
        for transform, where, shape in parts:
            bent: np.ndarray | bool = type(transform) not in (transforms.Transform, transforms.SumToZero)
            if isinstance(transform, transforms.Box):
                bent = transform.has_lower | transform.has_upper
                self.is_log[where] = np.broadcast_to(
                    transform.has_lower & ~transform.has_upper, shape
                ).ravel()
            elif isinstance(transform, transforms.Ordered) and transform.box.interval == transforms.REAL:
                bent = np.arange(shape[-1]) > 0
            elif isinstance(transform, Triangle):
                self.is_factor[where], bent = True, False
                self._triangles.append((where, transform))
            elif isinstance(transform, transforms.Covariance):
                bent = np.equal(*np.tril_indices(int(np.sqrt(2 * shape[-1]))))
            elif isinstance(transform, transforms.CorrelationCholesky):
                columns = np.tril_indices(int(np.sqrt(2 * shape[-1])))[1]
                self._rows[where] -= np.broadcast_to(columns, shape).ravel()
                self.is_correlation[where] = True
            self.is_bent[where] = np.broadcast_to(bent, shape).ravel()

    @property
    def is_scale(self) -> np.ndarray:
        return np.asarray(self.is_bent | self.is_factor)

    def units(self, x: np.ndarray) -> np.ndarray:
        """What a long step is, in each of those."""
        units = np.ones(len(x))
        for where, _ in self._triangles:
            units[where] = np.abs(x[where]).max()
        return units

    def vanishing(self, is_negligible: np.ndarray) -> np.ndarray:
        """Those of a factor's entries that are negligible along with the diagonal of their column."""
        found = np.zeros(len(is_negligible), bool)
        for where, triangle in self._triangles:
            own = is_negligible[where]
            found[where] = own & own[triangle.rows == triangle.columns][triangle.columns]
        return found

    def beside(self, chosen: np.ndarray) -> np.ndarray:
        """All the entries of each factor that has a chosen one. A singular one can be turned freely."""
        found = np.zeros(len(chosen), bool)
        for where, _ in self._triangles:
            found[where] = chosen[where].any()
        return found

    def unexplained(self, x: np.ndarray) -> np.ndarray:
        """For a correlation, the share of its row's variance that earlier rows leave. For others, one."""
        logs = np.where(self.is_correlation, 2 * (np.log(2) - np.logaddexp(x, -x)), 0.0)
        return np.asarray(np.exp(np.bincount(self._rows, logs, len(x))[self._rows]))


def coordinates_named(names: Collection[str], coordinates: Coordinates) -> np.ndarray:
    chosen = np.array([block.variable.name in names for block in coordinates.layout.blocks], bool)
    return np.repeat(chosen, np.array([where.stop - where.start for where in coordinates.slices], int))


def user_slopes(coordinates: Coordinates, x: np.ndarray) -> np.ndarray:
    """Of values with at most bounds, each in its own free coordinate."""
    slopes = np.ones(len(x))
    for box, where in zip(coordinates.transforms, coordinates.slices, strict=True):
        if isinstance(box, transforms.Box):
            lower, upper = np.ravel(box.lower), np.ravel(box.upper)
            between = (upper - lower) / (2 + 2 * np.cosh(x[where]))
            cases = [np.isfinite(upper - lower), np.isfinite(lower), np.isfinite(upper)]
            slopes[where] = np.select(cases, [between, np.exp(x[where]), -np.exp(x[where])], 1.0)
    return slopes
