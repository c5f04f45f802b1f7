"""Parameters as inputs of the Python: the sets they lie in, their priors and their typical values."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cobnut.distributions.base import Distribution
from cobnut.model.emit.script import Expr
from cobnut.model.emit.typical import Typical, typical_of
from cobnut.model.errors import ModelError, sized
from cobnut.model.languages.syntax import Span, Statement
from cobnut.model.options import GEOMETRIES, Demand
from cobnut.model.tree.lines import Member, Prior
from cobnut.target import transforms
from cobnut.target.constraints import check_shape
from cobnut.target.transforms import Transform

if TYPE_CHECKING:
    from cobnut.model.emit.emitter import Emitter


class Placed(NamedTuple):
    """A parameter, in the set that it lies in."""

    name: str
    value: Expr
    transform: Transform  # of the bounds that are constant
    prior_range: Transform  # the same, without those that observed values set
    moves: bool  # whether a bound of its prior depends on other parameters
    typical: Typical


class Block(NamedTuple):
    """The parameters of one prior, with its distribution."""

    prior: Prior
    parameters: tuple[Placed, ...]
    distribution: Expr | None

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    @property
    def shape(self) -> tuple[int, ...]:
        shape = self.parameters[0].value.shape
        return shape if len(self.parameters) == 1 else (*shape, len(self.parameters))

    def join(self, values: list[Any]) -> Any:
        return values[0] if len(values) == 1 else np.stack(values, axis=-1)

    def split(self, joint: Any) -> list[Any]:
        count = len(self.parameters)
        return [joint] if count == 1 else [joint[..., k] for k in range(count)]


def _together(demands: list[Demand], name: str, span: Span) -> Demand:
    geometries = sorted({demand.geometry for demand in demands} - {"box"}) or ["box"]
    if len(geometries) > 1:
        raise ModelError(f"{name} cannot be both {' and '.join(geometries)}.", span)
    lower, upper = -np.inf, np.inf
    for demand in demands:
        lower, upper = np.maximum(lower, demand.lower), np.minimum(upper, demand.upper)
    if not np.all((lower <= upper) if geometries == ["integer"] else (lower < upper)):
        raise ModelError(f"No value of {name} satisfies both its prior and the way it is used.", span)
    return Demand(geometries[0], lower, upper)


def _support(family: Distribution) -> Demand:
    """Of a blind family, in which a bound that moves with other parameters is NaN."""
    geometry = "integer" if family.discrete else family.geometry
    return Demand(geometry, np.fmax(family.lower, -np.inf), np.fmin(family.upper, np.inf))


def _transform(demand: Demand, shape: tuple[int, ...], name: str, statement: Statement) -> Transform:
    kind = GEOMETRIES[demand.geometry][0]
    lower, upper = (np.broadcast_to(b, shape) if np.ndim(b) else b for b in (demand.lower, demand.upper))
    box = transforms.Box(lower, upper)
    if kind is transforms.Integer:
        return transforms.Integer(np.ceil(lower), np.floor(upper))
    if kind is transforms.Box or (kind is transforms.Ordered and shape[-1:] in ((), (1,))):
        return Transform() if box.interval == transforms.REAL else box
    # Order survives only bounds that all elements share. The prior itself enforces any others.
    shared = transforms.Box(np.min(lower), np.max(upper))
    transform = transforms.Ordered(shared) if kind is transforms.Ordered else kind()
    try:
        check_shape(transform, shape, f"{name}, being {transform.description},")
    except ValueError as error:
        raise ModelError(str(error), statement.span) from None
    if len(statement.targets) > 1:
        raise ModelError(
            f"Declare one vector for these, as in simplex[{len(statement.targets)}]:p.", statement.span
        )
    return transform


def bounded_by(transform: Transform, family: Distribution) -> Transform:
    """A transform with bounds that move, at one point, where the prior's bounds have definite values."""
    ends = np.maximum(transform.lower, family.lower), np.minimum(transform.upper, family.upper)
    return transforms.Integer(*ends) if transform.integer else transforms.Box(*ends, moves=True)


def _given_start(
    start: np.ndarray, name: str, transform: Transform, shape: tuple[int, ...], span: Span
) -> np.ndarray:
    if start.shape not in ((), shape):
        raise ModelError(f"start[{name!r}] is {sized(start.shape)}, but {name} is {sized(shape)}.", span)
    value = np.array(np.broadcast_to(start, shape))
    if not (transform.contains(value) and np.isfinite(transform.unconstrain(value)).all()):
        raise ModelError(
            f"start[{name!r}] is {start}, but must be {transform.description}, and off any bound.", span
        )
    return value


def _is_free(member: Member) -> bool:
    """Of any constraint but its prior's."""
    return all(demand == Demand() for demand in (*member.demands, member.holds))


def _placed(
    emitter: Emitter, prior: Prior, member: Member, distribution: Expr | None, input_name: str
) -> Placed:
    statement, name, shape = prior.statement, member.term.name, tuple(map(emitter.length, member.term.axes))
    demands = member.demands + ([_support(distribution.blind)] if distribution else [])
    transform = prior_range = _transform(_together(demands, name, statement.span), shape, name, statement)
    if member.holds != Demand():
        if (
            member.holds.lower >= np.min(transform.upper) + transform.integer
            or member.holds.upper <= np.max(transform.lower) - transform.integer
        ):
            raise ModelError(
                f"The prior of {name} allows no value whose range holds all the data.", statement.span
            )
        transform = _transform(
            _together([*demands, member.holds], name, statement.span), shape, name, statement
        )
    family = distribution.example if distribution else None
    moves = bool(
        distribution and transform.elementwise and any(np.isnan(b).any() for b in distribution.blind.support)
    )
    if family and family.is_circular and type(transform) in (Transform, transforms.Box) and _is_free(member):
        # If the centre is a parameter, no turn is the prior's own.
        ends = (-math.pi, math.pi) if moves else (transform.lower, transform.upper)
        transform, prior_range, moves = transforms.Periodic(*ends), Transform(), False
    here = bounded_by(transform, family) if family and moves else transform
    with np.errstate(all="ignore"):
        typical = typical_of(family, here, shape, (prior.names.index(name), len(prior.names)), emitter.rng)
        if member.start is not None and input_name == name:
            example = _given_start(member.start, name, here, shape, statement.span)
            typical = Typical(np.asarray(here.unconstrain(example)), 0.0 * typical.spread)
        else:
            # Off the centre, so that no two elements are equal by accident.
            example = np.asarray(here.constrain(typical.near(here, 0.1, emitter.rng))[0])
    return Placed(name, emitter.script.input(input_name, example[()]), transform, prior_range, moves, typical)


def block_of(emitter: Emitter, prior: Prior, input_name: Callable[[str], str] = str) -> Block:
    distribution = None
    if prior.family:
        family = emitter.value(prior.family, prior.rows).checked()
        distribution = emitter.script.step(f"{prior.names[0]}_prior", family)
    placed = (_placed(emitter, prior, m, distribution, input_name(m.term.name)) for m in prior.members)
    return Block(prior, tuple(placed), distribution)


def log_prior(emitter: Emitter, block: Block) -> Expr | None:
    """The terms that a prior adds to the density."""
    if block.prior.custom:
        return emitter.value(block.prior.custom).checked()
    if block.distribution is None:
        return None
    values = [parameter.value for parameter in block.parameters]
    codes = ", ".join(value.code for value in values)
    joint = codes if len(values) == 1 else f"fn.side_by_side({codes})"
    span = block.prior.statement.right.span
    return emitter.script.derived(
        f"{block.distribution.code}.logpdf({joint})", span, [block.distribution, *values]
    )
