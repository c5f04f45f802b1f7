"""Draw from a model's lines, given many draws of what they depend on."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from cobnut.distributions.base import Distribution
from cobnut.distributions.compound import Truncated
from cobnut.distributions.multivariate import Dirichlet, LKJCholesky, MultivariateNormal
from cobnut.distributions.neighbours import Series
from cobnut.distributions.real_line import Normal, StudentT
from cobnut.model.emit.parameters import Block
from cobnut.model.emit.script import Expr, Script
from cobnut.model.errors import ModelError
from cobnut.model.languages.syntax import Statement
from cobnut.target import transforms

Draws = Mapping[str, np.ndarray]

_REJECTION_ROUNDS = 1000
_PILOT_DRAWS = 200
_BOUNDED = (transforms.Simplex, transforms.Correlation, transforms.CorrelationCholesky)
_LEAST_ACCEPTANCE = 0.05


class _HardlyEver(ModelError):
    """Rejection finds no draw inside a constraint."""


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


def truncated(block: Block, family: Distribution) -> Distribution:
    transform = block.parameters[0].prior_range
    box = transform.box if isinstance(transform, transforms.Ordered) else transform
    if family.event_ndim == 0 and (np.any(box.lower > family.lower) or np.any(box.upper < family.upper)):
        return Truncated(family, *(None if np.all(np.isinf(b)) else b for b in (box.lower, box.upper)))
    return family


def _constrained_draw(
    block: Block, family: Distribution, rng: np.random.Generator, lead: tuple[int, ...]
) -> Any:
    transform, shape = block.parameters[0].prior_range, block.shape
    family = _sized(family, shape)
    family = truncated(block, family)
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
    if all(type(parameter.prior_range) is transforms.Transform for parameter in block.parameters):
        return family.draw(rng, size)
    if lead:
        return np.array([_constrained_draw(block, family, rng, ()) for _ in range(lead[0])]).reshape(
            *lead, *shape
        )
    for _ in range(_REJECTION_ROUNDS):
        values = family.draw(rng, size)
        if all(
            p.prior_range.contains(part)
            for p, part in zip(block.parameters, block.split(values), strict=True)
        ):
            return values
    raise _HardlyEver(
        f"This line cannot be simulated. Its draws are hardly ever {transform.description}.",
        block.prior.statement.span,
    )


def _centre(block: Block, family: Distribution, lead: tuple[int, ...]) -> np.ndarray:
    family = truncated(block, family)
    centre = (
        family.location if isinstance(family, Normal | StudentT | MultivariateNormal) else family.ppf(0.5)
    )
    return np.broadcast_to(centre, (*lead, *block.shape))


def draw_prior(
    script: Script, block: Block, draws: Draws, count: int, rng: np.random.Generator | None
) -> Draws:
    """Draws of a line's parameters, inside their constraints. With no `rng`, their medians."""
    if block.distribution is None:
        kind = "a custom" if block.prior.custom else "no proper"
        raise ModelError(
            f"{block.names[0]} has {kind} prior, so it cannot be drawn.", block.prior.statement.span
        )
    joint = draw_each(
        script,
        block.distribution,
        block.prior.statement,
        draws,
        count,
        lambda family, lead: (
            _constrained_draw(block, family, rng, lead) if rng else _centre(block, family, lead)
        ),
    )
    return dict(zip(block.names, block.split(joint.astype(float)), strict=True))


def series_continued(
    script: Script, block: Block, draws: Draws, count: int, rng: np.random.Generator | None
) -> np.ndarray:
    """A series at the fitted times and then at new ones, given its fitted values. With no `rng`, its mean."""
    assert block.distribution
    statement, fitted = block.prior.statement, iter(draws[block.names[0]])
    if type(block.parameters[0].prior_range) is not transforms.Transform:
        raise ModelError(
            f"{block.names[0]} has a constraint, so it cannot go on to new times.", statement.span
        )

    def continued(family: Distribution, lead: tuple[int, ...]) -> np.ndarray:
        assert isinstance(family, Series)
        known, shape = draws[block.names[0]] if lead else next(fitted), (*lead, *block.shape)
        path = family.path(rng, shape)
        return family.moved_through(np.array(path), known)

    return draw_each(script, block.distribution, statement, draws, count, continued)


def _log_share_allowed(script: Script, block: Block, draws: Draws, count: int) -> np.ndarray | None:
    """At each draw, the log share of a prior that its constraints allow, less a constant; or None."""
    transform = block.parameters[0].prior_range
    if block.distribution is None:  # a sampler can do with a custom density, or a flat one on a bounded set
        is_bounded = np.isfinite(transform.upper - transform.lower).all() or type(transform) in _BOUNDED
        return None if block.prior.custom or is_bounded else np.zeros(count)
    if not block.distribution.inputs:
        return np.zeros(count)
    family = block.distribution.example
    if family.geometry != "box" or all(type(p.prior_range) is transforms.Transform for p in block.parameters):
        return np.zeros(count)
    is_sorted = isinstance(transform, transforms.Ordered) and family.batch_shape[-1:] in ((), (1,))
    if family.event_ndim or not (transform.elementwise or is_sorted):
        return None
    blind = block.distribution.blind  # in which a bound that moves is NaN
    if truncated(block, blind) is blind and not block.parameters[0].moves:
        return np.zeros(count)

    def log_share(at: Distribution, _: tuple[int, ...]) -> np.ndarray:
        inside = truncated(block, at)
        kept = inside.log_kept() if isinstance(inside, Truncated) and inside is not at else 0.0
        return np.asarray(np.sum(np.broadcast_to(kept, block.shape)))

    return draw_each(script, block.distribution, block.prior.statement, draws, count, log_share)


def _accepted(script: Script, blocks: Sequence[Block], count: int, rng: np.random.Generator) -> Draws | None:
    draws: dict[str, np.ndarray] = {}
    log_shares = np.zeros(count)
    for block in blocks:
        if (share := _log_share_allowed(script, block, draws, count)) is None:
            return None
        try:
            draws |= draw_prior(script, block, draws, count, rng)
        except _HardlyEver:
            return None
        log_shares += share if np.ptp(share) > 1e-9 else 0.0
    is_accepted = np.log(rng.random(count)) < log_shares
    return {name: values[is_accepted] for name, values in draws.items()}


def joint_draws(script: Script, blocks: Sequence[Block], n: int, rng: np.random.Generator) -> Draws | None:
    """From the product of the priors inside the constraints, or None if that needs a sampler.

    A constraint does not renormalise a prior. So one that cuts off more of it at some values of its
    arguments makes those values less likely, and a draw is accepted with the share that is left.
    """

    parts: list[Draws] = []
    count, found = max(n, _PILOT_DRAWS), 0
    while found < n:
        if (draws := _accepted(script, blocks, count, rng)) is None:
            return None
        parts.append(draws)
        found += len(draws[blocks[0].names[0]])
        if found < _LEAST_ACCEPTANCE * count * len(parts):
            return None
    return {name: np.concatenate([part[name] for part in parts])[:n] for name in parts[0]}
