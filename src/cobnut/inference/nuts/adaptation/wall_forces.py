"""What walls add to the gradients from which a metric is fitted.

Gradients say nothing of a wall, so a metric fitted to them alone is as wide as the posterior would be without
it. Here each wall that hems the draws in stands for a spring, as stiff as the draws are narrow across it.
"""

from collections.abc import Callable

import numpy as np

# A wall hems the draws in as often as they pass it when moved this many times as far from their mean.
# With this weight, a slab or an exponential tail comes out with about its own variance.
_STRETCH, _WEIGHT = 2.5, 1.6
_MOST_PROBES, _MOST_WALLS_EACH = 150, 12


def wall_forces(positions: np.ndarray, margin: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The springs' force at each row. `margin` gives the margin at a point, followed by its gradient."""
    mean = positions.mean(axis=0)
    offsets = positions - mean
    probes = mean + _STRETCH * offsets[:: -(-len(offsets) // _MOST_PROBES)]
    found = []
    for probe in probes:
        for _ in range(_MOST_WALLS_EACH):
            out = margin(probe)
            depth, normal = -out[0], out[1:]
            if not (depth > 0 and 0 < (across := (offsets @ normal).var()) < np.inf):
                break
            found.append(normal / np.sqrt(across))
            # Its mirror image, in the draws' own covariance, may lie beyond another wall.
            probe += 2 * depth / across * (offsets @ normal) @ offsets / len(offsets)
    normals = np.reshape(found, (len(found), len(mean)))
    return np.asarray(-_WEIGHT / len(probes) * (offsets @ normals.T) @ normals)
