"""A model's effects, and the density from which Laplace's method integrates them out."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

import numpy as np

from cobnut.distributions.multivariate import MultivariateNormal
from cobnut.distributions.neighbours import ICAR, Autoregression, Autoregressive, RandomWalk, Series
from cobnut.distributions.numerics import Real, across
from cobnut.distributions.real_line import Laplace, Normal
from cobnut.distributions.serial import SerialNormal
from cobnut.model.emit import views
from cobnut.model.emit.emitter import Emitter
from cobnut.model.emit.parameters import Block, Placed
from cobnut.model.emit.script import Expr, summing
from cobnut.model.emit.whole import Emitted
from cobnut.model.tree.lines import Prior
from cobnut.model.tree.terms import Family, Index, Parameter, Term
from cobnut.support.text import listing
from cobnut.target.model_protocol import Copy, Joint, NotIntegrable
from cobnut.target.spaces import Part
from cobnut.target.split_layout import Factored
from cobnut.target.transforms import POSITIVE, REAL, Correlation, SumToZero

if TYPE_CHECKING:
    from cobnut.model.density.target import ModelTarget

_CENTRE_DRAWS = 500
_RIDGE = 1e-7
_NORMAL = (Normal, MultivariateNormal, RandomWalk, Autoregressive, Autoregression, ICAR, SerialNormal)
_LOCATIONS = ("real", "mean")
_SCALES = ("positive", "scales", "matrix", "factor", "correlation")


def _is_normal(family: Expr | None) -> bool:
    return family is not None and type(family.example) in _NORMAL


def _mean(family: Normal | MultivariateNormal | Series | ICAR | SerialNormal) -> Real:
    if isinstance(family, ICAR):
        return 0.0
    return across(family.mean) if isinstance(family, Series) else family.location


def _lies_in(parameter: Placed, interval: tuple[float, float]) -> bool:
    transform = parameter.transform
    has_ends = np.all(transform.lower == interval[0]) and np.all(transform.upper == interval[1])
    return bool(transform.elementwise and not transform.integer and has_ends)


def _unweighted(density: Term) -> Term:
    is_weighted = isinstance(density, Family) and density.name == "weighted"
    return density.parts[0] if is_weighted and not density.parts[1].parameters else density


def _standardised(target: ModelTarget) -> dict[str, str]:
    """Effects that were non-centred by hand, each with its scale.

    They are normal arrays that the likelihood sees only times a positive parameter. It cannot tell one from
    the other, so their priors must be part of it.
    """
    code, likelihood = target.code, target.parts[Part.LIKELIHOOD]
    placed = code.emitter.placed
    candidates = [
        parameter.name
        for block in code.emitter.blocks
        if block.distribution and _is_normal(block.distribution) and not block.distribution.inputs
        for parameter in block.parameters
        if parameter.name in code.tree.scaled and parameter.value.shape and _lies_in(parameter, REAL)
    ]
    scales = [name for name, parameter in placed.items() if _lies_in(parameter, POSITIVE)]
    if not (candidates and scales):
        return {}
    rng = np.random.default_rng(0)
    point = {name: parameter.value.example for name, parameter in placed.items()}
    point |= {name: rng.uniform(-0.5, 0.5, placed[name].value.shape) for name in candidates}

    def value(factors: dict[str, float]) -> float:
        try:
            with np.errstate(all="ignore"):
                return likelihood({name: x * factors.get(name, 1.0) for name, x in point.items()})
        except (ArithmeticError, np.linalg.LinAlgError):
            return np.nan

    found: dict[str, str] = {}
    before = value({})
    for group in [*([name] for name in candidates), candidates]:
        halved = dict.fromkeys([name for name in group if name not in found], 0.5)
        if halved and (change := abs(value(halved) - before)) > 0:
            for scale in scales:  # a standard deviation, a variance or a precision
                if any(abs(value(halved | {scale: f}) - before) < 1e-7 * change for f in (2.0, 4.0, 0.25)):
                    found |= dict.fromkeys(halved, scale)
                    break
    return found


def effects_of(target: ModelTarget) -> tuple[str, ...]:
    chosen = {*target.model.multilevel, *_standardised(target)}
    return tuple(name for name in target.code.tree.order if name in chosen)


def _read_as(family: Family, roles: Collection[str]) -> set[str]:
    return {name for given in family.arguments if given.role in roles for name in given.value.parameters}


def _spreads(prior: Prior) -> set[str]:
    """A custom density has its families inside it."""
    density = prior.family or prior.custom
    terms = () if density is None else density.walk(lambda term: not isinstance(term, Family))
    return {name for term in terms if isinstance(term, Family) for name in _read_as(term, _SCALES)}


def _obstacles(block: Block, parameter: Placed, effects: Collection[str]) -> Iterator[str]:
    name, transform = parameter.name, parameter.transform
    if not (transform.elementwise or type(transform) is SumToZero) or transform.integer:
        yield f"{name} must be {transform.description}"
    if parameter.moves:
        yield f"the range of {name} depends on other parameters"
    if block.distribution and block.prior.family:
        family = block.distribution.example
        if type(transform) is SumToZero and family.geometry != "sum to zero":
            yield f"{name} must be {transform.description}, which its density does not allow for"
        if np.any(transform.lower > family.lower) or np.any(transform.upper < family.upper):
            yield f"{name} must be {transform.description}, which cuts its distribution short"
        if isinstance(family, Laplace):
            yield f"the density of {name} has a kink at its peak"
        if scales := sorted(_read_as(block.prior.family, _SCALES) & {*effects}):
            yield f"the spread of {name} depends on {listing(scales)}, whose own prior has parameters"


def _families(code: Emitted, effects: Collection[str]) -> list[Term]:
    """Of the lines that make up the likelihood."""
    priors = [prior.family or prior.custom for prior in code.tree.priors if prior.names[0] in effects]
    return [
        *filter(None, priors),
        *(_unweighted(line.density) for outcome in code.tree.outcomes for line in outcome.lines),
    ]


def _coefficients(code: Emitted, effects: Collection[str]) -> tuple[str, ...] | None:
    others = set(effects)
    for family in _families(code, effects):
        if not isinstance(family, Family) or not _is_normal(code.emitter.value(family)):
            return None
        others |= _read_as(family, {given.role for given in family.arguments} - {*_LOCATIONS})
    placed = code.emitter.placed
    return tuple(n for n in code.tree.order if n not in others and _lies_in(placed[n], REAL))


def _centres(code: Emitted, effects: Collection[str]) -> dict[str, np.ndarray]:
    centres, rng = dict[str, np.ndarray](), np.random.default_rng(0)
    for block in code.emitter.blocks:
        prior, first = block.distribution, block.parameters[0]
        if prior and not prior.inputs and first.name not in effects and _lies_in(first, REAL):
            batch = block.shape[: len(block.shape) - prior.example.event_ndim]
            mean = prior.example.draw(rng, (_CENTRE_DRAWS, *batch)).mean(axis=0)
            centres |= dict(zip(block.names, block.split(mean), strict=True))
    return centres


def _whitening(code: Emitted, name: str, order: int) -> np.ndarray:
    """From the data that multiply an effect's rows, if there are such. Any matrix would be correct."""
    for term in (part for root in code.tree.terms() for part in root.walk() if len(part.parts) == 2):
        picked, data = sorted(term.parts, key=lambda part: not part.parameters)
        is_product = isinstance(picked, Index) and picked.parameters == {name} and not data.parameters
        if is_product and picked.shape == data.shape and data.shape[1:] == (order,):
            design = np.nan_to_num(code.emitter.value(data).example) / np.sqrt(data.shape[0])
            sizes = np.linalg.norm(design, axis=0)
            sizes[sizes == 0] = 1.0
            # The added rows keep it invertible, where columns are zero or determine each other.
            triangle = np.linalg.qr(np.vstack([design, _RIDGE * np.diag(sizes)]), mode="r")
            return np.linalg.inv(np.asarray(triangle))
    return np.eye(order)


def _factored(code: Emitted, effects: Collection[str], held: Collection[str]) -> Iterator[Factored]:
    """Normal vectors about zero, whose sds and correlations are free and have no other use."""
    placed, uses = code.emitter.placed, _families(code, effects)
    for block in code.emitter.blocks:
        family, name = block.prior.family, block.names[0]
        if name not in effects or block.names[1:] or not family or not block.distribution:
            continue
        given = {each.role: each.value for each in family.arguments}
        sd, correlation = given.get("scales"), given.get("matrix")
        if not (isinstance(sd, Parameter) and isinstance(correlation, Parameter) and sd.shape[:1] > (1,)):
            continue
        is_centred = type(block.distribution.example) is MultivariateNormal and not given["mean"].parameters
        is_free = (
            _lies_in(placed[sd.name], POSITIVE) and type(placed[correlation.name].transform) is Correlation
        )
        others = {*held, *effects}.union(*(use.parameters for use in uses if use is not family))
        is_own = not others & {sd.name, correlation.name} and _lies_in(placed[name], REAL)
        if is_centred and is_free and is_own and not np.any(block.distribution.example.location):
            yield Factored(name, sd.name, correlation.name, _whitening(code, name, sd.shape[0]))


class _Copying(Emitter):
    """Where data pick elements of an effect, what they pick becomes an input of its own."""

    def __init__(self, code: Emitted, effects: Collection[str]) -> None:
        super().__init__(code.emitter.data, code.emitter.columns)
        placed = code.emitter.placed
        self.copied = {name for name in effects if _lies_in(placed[name], REAL)} - code.tree.imputed
        self.copies: dict[str, Copy] = {}
        self.are_rows_apart = True

    def emit(self, term: Term, view: views.View | None) -> Expr:
        value = super().emit(term, view)
        if not (isinstance(term, Index) and isinstance(term.base, Parameter)) or value.fault:
            return value
        name, size = term.base.name, int(np.prod(term.base.shape))
        is_picked = value.inputs == {name} and (view is None or views.passes_through(term, view.axis))
        if name not in self.copied or not is_picked or np.size(value.example) <= size:
            return value
        (positions,) = self.script.returning([value])({name: np.arange(size).reshape(term.base.shape)})
        alias = f"{name} {len(self.copies)}"  # no parameter's name has a space
        self.copies[alias] = Copy(name, positions)
        return self.script.input(alias, value.example)._replace(inputs=value.inputs)


def joint_of(target: ModelTarget, priors: bool, held: Collection[str]) -> Joint:
    tree, standardised = target.code.tree, _standardised(target)
    effects = target.model.effects
    effects = tuple(n for n in tree.order if n in effects or (effects and n in tree.imputed))
    spreads = set(standardised.values())
    for block in target.code.emitter.blocks:
        if block.names[0] in effects:
            for reason in (
                r for parameter in block.parameters for r in _obstacles(block, parameter, effects)
            ):
                raise NotIntegrable(
                    f"Laplace's method cannot integrate {listing(block.names)} out, because {reason}. "
                    f"Use cn.nuts.\n{block.prior.statement.span.render()}"
                )
            spreads |= _spreads(block.prior)
    if standardised:  # their correlations are applied by hand too
        spreads |= {name for name, p in target.code.emitter.placed.items() if p.transform.event_ndim == 2}
    emitter = _Copying(target.code, effects)
    code = Emitted(tree, emitter)
    factored = () if priors else tuple(_factored(target.code, effects, held))
    with_lines = {*effects} - {each.effect for each in factored}
    own = [term for name, term in code.prior_terms.items() if priors or name in with_lines]
    ending = summing([*code.likelihood_terms, *own])
    source = emitter.script.source("model", ending)
    copies = {alias: copy for alias, copy in emitter.copies.items() if f"theta[{alias!r}]" in source}
    coefficients = _coefficients(target.code, effects)
    return Joint(
        emitter.script.function(ending),
        effects,
        copies,
        frozenset(spreads),
        coefficients,
        factored,
        _centres(code, effects),
    )


def fixed_design(target: ModelTarget) -> np.ndarray:
    code, effects = target.code, target.model.effects
    emitter, coefficients = code.emitter, _coefficients(code, effects) or ()
    blocks = [block for block in emitter.blocks if block.names[0] in effects and block.distribution]
    priors = [emitter.script.returning([block.distribution]) for block in blocks if block.distribution]
    lines = [(outcome, line) for outcome in code.tree.outcomes for line in outcome.lines]
    families = emitter.script.returning([emitter.value(_unweighted(line.density)) for _, line in lines])

    def means(flat: np.ndarray) -> np.ndarray:
        point = target.variables.unpack(flat)
        for block, prior in zip(blocks, priors, strict=True):
            centre = np.broadcast_to(_mean(prior(point)[0]), block.shape)
            point |= dict(zip(block.names, block.split(centre), strict=True))
        pairs = zip(lines, families(point), strict=True)
        return np.concatenate([np.broadcast_to(_mean(f), o.value.shape).ravel() for (o, _), f in pairs])

    origin, positions = target.layout.starts[0].copy(), np.arange(target.variables.size)
    chosen = [k for name in coefficients for k in positions[target.variables.slices[name]]]
    origin[chosen] = 0.0
    offset = means(origin)
    slopes = (means(origin + (positions == k)) - offset for k in chosen)
    design = np.column_stack([offset, *slopes])
    return np.where(np.isnan(design), 0.0, design)  # rows that are left out may have gaps
