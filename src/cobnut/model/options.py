"""`start=` and `constraints=`, checked and put in a form that JSON can hold."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cobnut.model.errors import ModelError
from cobnut.target import transforms
from cobnut.target.constraints import Constrained, real_array

# The sets that a parameter can be confined to, and the words for each in declarations and constraints=.
GEOMETRIES: dict[str, tuple[type[transforms.Transform], str]] = {
    "box": (transforms.Box, "real vector row_vector matrix"),
    "ordered": (transforms.Ordered, "ordered positive_ordered"),
    "simplex": (transforms.Simplex, "simplex"),
    "sum to zero": (transforms.SumToZero, "sum_to_zero sum_to_zero_vector"),
    "correlation": (transforms.Correlation, "correlation corr_matrix"),
    "correlation factor": (transforms.CorrelationCholesky, "cholesky_factor_corr"),
    "covariance": (transforms.Covariance, "covariance cov_matrix"),
    "integer": (transforms.Integer, "integer int"),
}
GEOMETRY_OF = {word: geometry for geometry, (_, words) in GEOMETRIES.items() for word in words.split()}

T = TypeVar("T")


class Demand(NamedTuple):
    geometry: str = "box"
    lower: Any = -math.inf
    upper: Any = math.inf


def by_name(given: Mapping[str, T] | None, argument: str) -> dict[str, T]:
    if given is not None and not (isinstance(given, Mapping) and all(isinstance(key, str) for key in given)):
        raise TypeError(f"{argument} must be a dict with names as its keys.")
    return dict(given or {})


def _as_text(constraint: Any, name: str) -> str:
    if callable(constraint) and getattr(constraint, "__module__", "") == Constrained.__module__:
        return str(constraint.__name__)
    words = []
    if isinstance(constraint, Constrained):
        transform = constraint.transform
        words = [names.split()[0] for kind, names in GEOMETRIES.values() if type(transform) is kind]
        box = getattr(transform, "box", transform)
        constraint = (box.lower, box.upper)
    if isinstance(constraint, tuple | list) and len(constraint) == 2 and not any(map(np.ndim, constraint)):
        sides = zip(("lower", "upper"), constraint, strict=True)
        words += [f"{side}={float(bound)!r}" for side, bound in sides if bound is not None]
        return ",".join(words)
    if not isinstance(constraint, str):
        raise TypeError(f"constraints[{name!r}] must be text such as 'lower=0', or a pair of numbers.")
    return constraint


def demand_of(text: str, name: str) -> Demand:
    demand = Demand()
    for part in filter(None, re.sub(r"[\s<>]", "", text).split(",")):
        side, _, bound = part.partition("=")
        if side in ("lower", "upper") and re.fullmatch(
            r"[-+]?(inf|(\d+\.?\d*|\.\d+)(e[-+]?\d+)?)", bound, re.I
        ):
            demand = demand._replace(**{side: float(bound)})  # type: ignore[arg-type]
        elif part in GEOMETRY_OF or part == "positive":
            demand = demand._replace(geometry=GEOMETRY_OF.get(part, demand.geometry))
            demand = demand._replace(lower=0.0) if part.startswith("positive") else demand
        else:
            raise ModelError(
                f"constraints[{name!r}] has {part!r}, which is not a constraint.",
                advice="Write 'lower=0', 'lower=0,upper=1', 'ordered', 'simplex' or 'sum_to_zero'.",
            )
    return demand


def normalise(
    start: Mapping[str, object] | None, constraints: Mapping[str, object] | None
) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """A start may carry a constraint, and a constraint such as `cn.ordered([-1, 1])` carries a start."""
    starts, limits = by_name(start, "start"), by_name(constraints, "constraints")
    limits = {name: value for name, value in starts.items() if isinstance(value, Constrained)} | limits
    starts = {name: value for name, value in limits.items() if isinstance(value, Constrained)} | starts
    values = {
        name: value.value if isinstance(value, Constrained) else real_array(value, f"start[{name!r}]")
        for name, value in starts.items()
    }
    for name, value in values.items():
        if not np.isfinite(value).all() or value.size == 0:
            raise ModelError(f"start[{name!r}] must be finite numbers, not {value}.")
    return values, {name: _as_text(constraint, name) for name, constraint in limits.items()}
