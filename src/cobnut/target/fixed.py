"""`fixed=`: the values at which some parameters, or some of their elements, are held."""

import copy
from collections.abc import Mapping

import numpy as np

from cobnut.support.text import abridged, did_you_mean
from cobnut.target.constraints import Constrained, real_array
from cobnut.target.layout import Layout, check_starts
from cobnut.target.transforms import Correlation, Covariance
from cobnut.target.variables import Variables


def holding(layout: Layout, fixed: object) -> Layout:
    """The layout with these held too."""
    if not isinstance(fixed, Mapping):
        raise TypeError(f"fixed must be a dict such as {{'sigma': 1.0}}, not {type(fixed).__name__}.")
    given = np.full(layout.variables.size, np.nan)
    for key, value in fixed.items():
        for positions, values in _entries(layout, key, value):
            if (twice := positions[~np.isnan(given[positions])]).size:
                raise ValueError(f"fixed gives {layout.variables.names[twice[0]]} more than once.")
            given[positions] = values
    for block, where in zip(layout.blocks, layout.slices, strict=True):
        if isinstance(block.transform, Correlation | Covariance) and not np.isnan(given[where]).all():
            matrix = given[where].reshape(block.variable.shape)
            is_unit = isinstance(block.transform, Correlation) & np.eye(matrix.shape[-1], dtype=bool)
            given[where] = np.where(np.isnan(matrix), np.where(is_unit, 1.0, matrix.mT), matrix).ravel()
    other = copy.copy(layout)
    other.held = held = np.where(np.isnan(given), layout.held, given)
    is_held = ~np.isnan(held)
    if is_held.all():
        raise ValueError("fixed holds every parameter, which leaves nothing to fit.")
    for block, where in zip(layout.blocks, layout.slices, strict=True):
        if not block.transform.elementwise and is_held[where].any() and not is_held[where].all():
            raise ValueError(
                f"fixed holds a part of {block.variable.name}, whose elements are tied: it must be "
                f"{block.transform.description}. Hold all of it, or build it from free parameters."
            )
    other.starts = other.filled(layout.starts)
    check_starts(other, other.starts, "fixed", is_held)
    return other


def _entries(layout: Layout, key: object, value: object) -> list[tuple[np.ndarray, np.ndarray]]:
    """Positions on the user's scale, with their values."""
    variables, everywhere = layout.variables, np.arange(layout.variables.size)
    is_vector = not layout.blocks[0].path
    if is_vector and isinstance(key, int | np.integer) and not isinstance(key, bool):
        if not -variables.size <= key < variables.size:
            raise ValueError(f"fixed has the position {key}, but theta0 has {variables.size} parameters.")
        key = variables.names[key]
    if not isinstance(key, str):
        raise TypeError(f"The keys of fixed must be the names of parameters, not {key!r}.")
    if isinstance(value, Mapping):  # by label, or nested as theta0 is
        spell = "{}[{}]" if key in variables else "{}.{}"
        return [entry for part, x in value.items() for entry in _entries(layout, spell.format(key, part), x)]
    name = key if key in variables or key in variables.names else key.replace(", ", ",")
    if name not in variables and name not in variables.names:
        known = dict.fromkeys([*(v.name for v in variables), *variables.names])
        hint = did_you_mean(key, known) or f" They are {abridged(known)}."
        raise ValueError(f"fixed has {key!r}, which is not one of the parameters.{hint}")
    positions = np.asarray(variables.select(everywhere, name))
    values = real_array(value.value if isinstance(value, Constrained) else value, f"fixed[{key!r}]")
    if values.shape not in ((), positions.shape):
        raise ValueError(f"fixed[{key!r}] has shape {values.shape}, but the parameter has {positions.shape}.")
    if not np.isfinite(values).all():
        raise ValueError(f"fixed[{key!r}] must be finite, not {value!r:.80}.")
    if name in variables and hasattr(value, "keys"):  # a pandas column goes by its labels
        values = Variables([variables[name]]).pack({name: value})
    return [(positions.ravel(), values.ravel())]
