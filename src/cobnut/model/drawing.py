"""Draw from a model's lines, given many draws of what they depend on."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from cobnut.distributions.base import Distribution
from cobnut.distributions.compound import Truncated
from cobnut.distributions.multivariate import Dirichlet, LKJCholesky
from cobnut.distributions.real_line import Normal
from cobnut.model.errors import ModelError
from cobnut.model.parameters import Prior
from cobnut.model.script import Expr, Script
from cobnut.model.syntax import Statement
from cobnut.target import transforms

Draws = Mapping[str, np.ndarray]

_REJECTION_ROUNDS = 1000


def draw_each(
    script: Script,
    family: Expr,
    statement: Statement,
    draws: Draws,
    count: int,
    draw: Callable[[Distribution, tuple[int, ...]], np.ndarray],
) -> np.ndarray:
    """`draw(distribution, leading_shape)` for the distribution at each draw; all at once if it is fixed."""
    build = script.returning([family])
    try:
        if not family.inputs or count == 0:
            return draw(family.example, (count,))
        with np.errstate(all="ignore"):
            points = ({name: draws[name][k] for name in family.inputs} for k in range(count))
            return np.array([draw(build(point)[0], ()) for point in points])
    except ModelError:
        raise
    except (ValueError, ArithmeticError) as error:
        raise ModelError(f"This line cannot be simulated. {error}", statement.span) from None


def _sized(family: Distribution, shape: tuple[int, ...]) -> Distribution:
    """The same family, told the size that its arguments leave open."""
    if isinstance(family, LKJCholesky):
        return type(family)(family.eta, order=shape[-1])
    return Dirichlet(family.alpha + np.zeros(shape[-1])) if isinstance(family, Dirichlet) else family


def _constrained_draw(
    prior: Prior, family: Distribution, rng: np.random.Generator, lead: tuple[int, ...]
) -> Any:
    transform, shape = prior.parameters[0].prior_range, prior.shape
    family = _sized(family, shape)
    box = transform.box if isinstance(transform, transforms.Ordered) else transform
    if family.event_ndim == 0 and (np.any(box.lower > family.lower) or np.any(box.upper < family.upper)):
        family = Truncated(family, *(None if np.all(np.isinf(b)) else b for b in (box.lower, box.upper)))
    size = (*lead, *shape[: len(shape) - family.event_ndim])
    if family.geometry != "box" or (family.event_ndim == 0 and transform.elementwise):
        return family.draw(rng, size)
    # For elements with one distribution, sorting or centring is the same as conditioning.
    if family.event_ndim == 0 and family.batch_shape[-1:] in ((), (1,)):
        values = family.draw(rng, size)
        if isinstance(transform, transforms.Ordered):
            return np.sort(values, axis=-1)
        if type(transform) is transforms.SumToZero and isinstance(family, Normal):
            return values - values.mean(axis=-1, keepdims=True)
    if all(type(parameter.prior_range) is transforms.Transform for parameter in prior.parameters):
        return family.draw(rng, size)
    if lead:
        return np.array([_constrained_draw(prior, family, rng, ()) for _ in range(lead[0])]).reshape(
            *lead, *shape
        )
    for _ in range(_REJECTION_ROUNDS):
        values = family.draw(rng, size)
        if all(
            p.prior_range.contains(part)
            for p, part in zip(prior.parameters, prior.split(values), strict=True)
        ):
            return values
    raise ValueError(f"Its draws are hardly ever {transform.description}.")


def draw_prior(script: Script, prior: Prior, draws: Draws, count: int, rng: np.random.Generator) -> Draws:
    """Draws of a line's parameters, inside their constraints."""
    if prior.distribution is None:
        kind = "a custom" if prior.statement.right.is_call("custom") else "no proper"
        raise ModelError(f"{prior.names[0]} has {kind} prior, so it cannot be drawn.", prior.statement.span)
    joint = draw_each(
        script,
        prior.distribution,
        prior.statement,
        draws,
        count,
        lambda family, lead: _constrained_draw(prior, family, rng, lead),
    )
    return dict(zip(prior.names, prior.split(joint.astype(float)), strict=True))
