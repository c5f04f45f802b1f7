"""How much of the product of a model's priors lies inside its constraints.

A line such as `sigma ~ dnorm(0, 1)` has only half of its mass where sigma may be. The posterior does not
care, but the marginal likelihood does.
"""

import math
from collections.abc import Callable

import numpy as np

from cobnut.distributions.base import Distribution
from cobnut.distributions.compound import Truncated
from cobnut.model.emit.parameters import Block
from cobnut.model.emit.whole import Emitted
from cobnut.model.errors import ModelError
from cobnut.model.prediction.drawing import draw_each, draw_prior, truncated
from cobnut.target import transforms

_N_DRAWS = 4000
_ROUGH = 0.02  # an error beyond which a sampler does better

Arrays = dict[str, np.ndarray]
LogShare = Callable[[Distribution], float]


class _NeedsSampler(Exception):
    pass


def _log_volume(block: Block, held: Arrays) -> float:
    """Of the range of a flat prior."""
    total = 0.0
    for parameter in block.parameters:
        transform, is_free = parameter.prior_range, np.isnan(held[parameter.name])
        box = transform.box if isinstance(transform, transforms.Ordered) else transform
        widths = np.broadcast_to(box.upper - box.lower + box.integer, is_free.shape)[is_free]
        if isinstance(transform, transforms.Simplex | transforms.CorrelationCholesky) and is_free.any():
            raise _NeedsSampler
        if not np.isfinite(widths).all():
            raise ModelError(
                f"{parameter.name} has a flat prior, which is improper, so the model has no evidence.",
                block.prior.statement.span,
                "Give it a proper prior, or compare the fits by waic or psis.",
            )
        total += np.sum(np.log(widths)) - (
            _log_orderings(is_free.shape) if box is not transform and widths.size else 0
        )
    return float(total)


def _log_orderings(shape: tuple[int, ...]) -> float:
    return math.prod(shape[:-1]) * math.lgamma(shape[-1] + 1)


def _log_share(block: Block, held: np.ndarray) -> LogShare | None:
    """The line's mass inside its constraints, times its density at what is held. None if that is one."""
    assert block.distribution
    family, first, is_free = block.distribution.example, block.parameters[0], np.isnan(held)
    transform = first.prior_range
    if not is_free.any():
        return lambda at: float(np.sum(at.logpdf(held)))
    if family.event_ndim:
        ranges = [p.prior_range for p in block.parameters]
        is_whole = family.geometry != "box" or all(
            r.elementwise and np.all(r.lower <= family.lower) and np.all(r.upper >= family.upper)
            for r in ranges
        )
        if is_whole and is_free.all():
            return None
        raise _NeedsSampler
    is_sorted = isinstance(transform, transforms.Ordered) and family.batch_shape[-1:] in ((), (1,))
    if not (transform.elementwise or is_sorted) or transform.integer != family.discrete:
        raise _NeedsSampler
    if any(p.prior_range.key != transform.key for p in block.parameters):
        raise _NeedsSampler
    blind = block.distribution.blind  # in which a bound that moves is NaN
    if is_free.all() and not is_sorted and not first.moves and truncated(block, blind) is blind:
        return None

    def log_share(at: Distribution) -> float:
        inside = truncated(block, at)
        kept = inside.log_kept() if isinstance(inside, Truncated) and inside is not at else 0.0
        each = np.where(is_free, kept, at.logpdf(held))
        return float(np.sum(each)) - (_log_orderings(block.shape) if is_sorted else 0.0)

    return log_share


def log_prior_mass(code: Emitted, held: Arrays, rng: np.random.Generator) -> tuple[float, float] | None:
    """With its Monte Carlo error, or None if it takes a sampler. `held` is NaN for what is free.

    Where a line's share depends on other parameters, it is averaged over draws of those.
    """
    blocks = [
        block
        for block in code.emitter.blocks
        if block.distribution or block.names[0] not in code.tree.imputed
    ]
    total, shares, needs_sampler = 0.0, {}, False
    for number, block in enumerate(blocks):  # all of them, since any may be improper
        try:
            if block.prior.custom:
                raise _NeedsSampler
            if block.distribution is None:
                total += _log_volume(block, held)
            elif share := _log_share(block, block.join([held[name] for name in block.names])):
                shares[number] = share
        except _NeedsSampler:
            needs_sampler = True
    if needs_sampler:
        return None

    draws = {name: value[None] for name, value in held.items() if not np.isnan(value).any()}
    needed = set[str]()
    for number, block in reversed([*enumerate(blocks)]):
        if block.distribution and (number in shares or needed.intersection(block.names)):
            needed |= block.distribution.inputs - draws.keys()
    count, script = _N_DRAWS if needed else 1, code.emitter.script
    draws = {name: np.repeat(value, count, axis=0) for name, value in draws.items()}
    logs = np.zeros(count)
    for number, block in enumerate(blocks):
        if number in shares and block.distribution:
            logs += _at_each(code, block, shares[number], draws, count)
        if needed.intersection(block.names):
            if block.distribution is None:
                return None
            for name, values in draw_prior(script, block, draws, count, rng).items():
                draws[name] = np.where(np.isnan(held[name]), values, held[name])
    weights = np.exp(logs - logs.max())
    error = float(weights.std() / weights.mean() / math.sqrt(count))
    return (total + float(logs.max() + np.log(weights.mean())), error) if error < _ROUGH else None


def _at_each(code: Emitted, block: Block, share: LogShare, draws: Arrays, count: int) -> np.ndarray:
    assert block.distribution
    script, statement = code.emitter.script, block.prior.statement
    return draw_each(script, block.distribution, statement, draws, count, lambda at, _: np.asarray(share(at)))
