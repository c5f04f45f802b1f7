"""An optimiser's density with its bounds mapped away, for climbs that know of none.

It has no Jacobian, so its peaks are the density's own, and it runs the code that is compiled already.
"""

import math

import numpy as np

from cobnut.compiler.runtime.closure import Closure
from cobnut.compiler.runtime.intrinsics import call_native
from cobnut.compiler.runtime.kernel import unchecked_kernel
from cobnut.compiler.runtime.workspace import Workspace
from cobnut.target.density import Density
from cobnut.target.evaluator import EntryPoint

_FAR = 1e5  # a bound further from zero than this is only a wall, as in `transforms.Box`
_DEEPEST = 30.0  # a free coordinate at which the point is on its bound, to rounding


def _place(x: np.ndarray, ends: np.ndarray, point: np.ndarray, slopes: np.ndarray) -> None:
    """`ends` has a row of lower and a row of upper bounds."""
    for k in range(len(x)):
        low, high = ends[0, k], ends[1, k]
        if low > -math.inf and high < math.inf:
            small = math.exp(-abs(x[k]))
            part = (high - low) * small / (1 + small)
            point[k], slopes[k] = low + part if x[k] < 0 else high - part, part / (1 + small)
        elif low > -math.inf or high < math.inf:
            slopes[k] = math.exp(min(x[k], 700.0)) * (1.0 if low > -math.inf else -1.0)
            point[k] = (low if low > -math.inf else high) + slopes[k]
        else:
            point[k], slopes[k] = x[k], 1.0


@unchecked_kernel
def _gradient(
    x: np.ndarray, out: np.ndarray, ends: np.ndarray, spare: np.ndarray, density: int, workspace: int
) -> int:
    """The last two rows of `ends` are all the bounds, the far ones too."""
    point, slopes = spare[0], spare[1]
    _place(x, ends, point, slopes)
    if np.any(point < ends[2]) or np.any(point > ends[3]):
        return 1
    status = call_native(density, point, out, workspace)
    for k in range(len(x)):
        out[1 + k] *= slopes[k]
    return status


class _Workspace(Workspace):
    def __init__(self, ends: np.ndarray, entry: EntryPoint) -> None:
        self.inner, dim = entry.workspace(), ends.shape[1]
        self.closure = Closure(
            _gradient, dim, dim + 1, ends, np.empty((2, dim)), entry.address, self.inner.address
        )
        self.address = self.closure.environment


class Opened:
    """The `Gradients` in free coordinates, and their own entry point. One thread at a time may use it."""

    def __init__(self, density: Density) -> None:
        self._entry, self.cost = density.program.entry("gradient"), density.program.cost
        is_wide = (density.lower < -_FAR) & (density.upper > _FAR)
        mapped = np.where(is_wide, [[-math.inf], [math.inf]], [density.lower, density.upper])
        self._ends = np.vstack([mapped, density.lower, density.upper])
        self.is_bent = np.isfinite(mapped).any(axis=0)
        self._workspace = _Workspace(self._ends, self._entry)
        self.address, self.n_causes = self._workspace.closure.address, self._entry.n_causes

    def placed(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The density's own coordinates, and their slopes."""
        point, slopes = np.empty((2, len(x)))
        _place(x, self._ends, point, slopes)
        return point, slopes

    def freed(self, point: np.ndarray) -> np.ndarray:
        above, below = np.log(point - self._ends[0]), np.log(self._ends[1] - point)
        has_low, has_high = np.isfinite(self._ends[:2])
        x = np.select([has_low & has_high, has_low, has_high], [above - below, above, below], point)
        return np.asarray(np.where(np.isinf(x), np.copysign(_DEEPEST, x), x))

    def entry(self, kind: str, /) -> "Opened":
        return self

    def workspace(self) -> Workspace:
        return self._workspace

    def cause(self, status: int) -> str:
        return self._entry.cause(status)

    def error(self, status: int, workspace: Workspace) -> BaseException:
        return self._entry.error(status, self._workspace.inner)

    def value_and_grad(self, x: np.ndarray, /) -> tuple[float, np.ndarray]:
        out = np.empty(len(x) + 1)
        if (status := self._workspace.closure(np.ascontiguousarray(x, float), out)) < 0:
            raise self.error(status, self._workspace)
        return (-math.inf, np.full(len(x), math.nan)) if status else (float(out[0]), out[1:])
