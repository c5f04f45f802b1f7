"""Parameters: their shapes, the sets they lie in, their priors and their typical values."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cobnut.data.columns import is_text
from cobnut.distributions.base import Distribution
from cobnut.model import families, shapes
from cobnut.model.densities import distribution
from cobnut.model.errors import ModelError, sized
from cobnut.model.expressions import Located, Subset, derived
from cobnut.model.indexing import MAX_PARAMETER_SIZE, axis_of, rows_for_levels
from cobnut.model.options import GEOMETRIES, GEOMETRY_OF, Demand, demand_of
from cobnut.model.script import Axis, Expr
from cobnut.model.survey import SPECIAL
from cobnut.model.syntax import Node, Span, Statement
from cobnut.model.typical import Typical, typical_of
from cobnut.target import transforms
from cobnut.target.constraints import check_shape
from cobnut.target.transforms import Transform

if TYPE_CHECKING:
    from cobnut.model.graph import Graph


class Parameter(NamedTuple):
    name: str
    value: Expr
    axes: tuple[Axis, ...]
    transform: Transform  # of the bounds that are constant
    prior_range: Transform  # the same, without those that observed values set
    moves: bool  # whether a bound of its prior depends on other parameters
    typical: Typical


class Prior(NamedTuple):
    """A ~ line on one parameter, or on several that are the columns of a joint value."""

    statement: Statement
    parameters: tuple[Parameter, ...]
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


def event_shape(family: Distribution) -> tuple[int, ...] | None:
    """The shape of one value, if the family's arguments settle it."""
    if family.event_ndim == 0:
        return ()
    for attribute in ("factor", "alpha"):
        if np.ndim(sizer := getattr(family, attribute, 0.0)):
            return np.shape(sizer)[-1:] * family.event_ndim
    order = getattr(family, "order", None)
    return (order, order) if order else None


def check_fits(family: Distribution, shape: tuple[int, ...], subject: str, statement: Statement) -> None:
    """That a distribution gives exactly one term to each value of something with this shape."""
    batch = shape[: len(shape) - family.event_ndim]
    event, given = event_shape(family), family.batch_shape
    repeats = len(given) <= len(batch) and all(
        a in (1, b) for a, b in zip(given[::-1], batch[::-1], strict=False)
    )
    if not repeats or len(shape) < family.event_ndim or event not in (None, shape[len(batch) :]):
        raise ModelError(
            f"{subject} is {sized(shape)}, but its distribution is of values {sized(given + (event or ()))}.",
            statement.right.span,
        )


def _axes(graph: "Graph", statement: Statement, known: list[Axis], family: Distribution | None) -> list[Axis]:
    """Add the axes that only the prior's arguments or literal indices reveal."""
    name, axes = statement.names[0], list(known)
    if len(statement.targets) > 1:
        return axes or [
            axis_of(graph, name, k, n) for k, n in enumerate(family.batch_shape if family else ())
        ]
    event = event_shape(family) if family else ()
    if family and not axes:
        axes = [axis_of(graph, name, k, n) for k, n in enumerate(family.batch_shape + (event or ()))]
    elif (
        family and event and not statement.sizes and statement.indices and len(axes) == len(statement.indices)
    ):
        is_one_long_vector = (len(axes[-1].labels),) == event and shapes.rank_in_use(graph, name) <= len(axes)
        if not is_one_long_vector or family.geometry != "box":
            axes += [axis_of(graph, name, k, n) for k, n in enumerate(event, len(axes))]
    axes += [shapes.axis_in_use(graph, name, k) for k in range(len(axes), shapes.rank_in_use(graph, name))]
    if family and len(axes) < family.event_ndim:
        example = "corr_matrix[3]" if family.event_ndim == 2 else "simplex[3]"
        raise ModelError(
            f"The size of {name} is not known.", statement.span, f"Declare it, as in {example}:{name}."
        )
    return axes


_UNIT = frozenset(["probability", "weights", "shares"])


def _used_as(
    graph: "Graph", roles: set[tuple[str, tuple[Node, ...]]], wanted: frozenset[str], axes: list[Axis]
) -> Any:
    """Which elements have one of these roles: in `dnorm(b[1], b[2])`, only the second is a scale."""
    used = np.zeros([len(axis.labels) for axis in axes], bool)
    for role, indices in roles:
        if role in wanted and len(indices) <= len(axes):
            picks = [
                np.isin(axis.labels, graph.translate(index, None).example)
                if index.kind in ("number", "text") or (index.is_range and graph.survey.is_data(index))
                else np.ones(len(axis.labels), bool)
                for index, axis in zip(indices, axes, strict=False)
            ]
            used[np.ix_(*picks)] = True
    return used if used.any() and not used.all() else used.any()


def _demand(graph: "Graph", name: str, statement: Statement, axes: list[Axis], prior: Expr | None) -> Demand:
    """What the prior, the declaration, the uses and constraints= together ask of a parameter."""
    roles = graph.survey.roles.get(name, set())
    demands = [demand_of(graph.constraints.get(name, ""), name)]
    if name in graph.survey.priors and statement.declared:
        lower = 0.0 if statement.declared.startswith("positive") else -np.inf
        demands.append(Demand(GEOMETRY_OF[statement.declared], lower))
    if "cutpoints" in {role for role, _ in roles}:
        demands.append(Demand("ordered"))
    demands.append(
        Demand(lower=np.where(_used_as(graph, roles, families.POSITIVE | _UNIT, axes), 0.0, -np.inf)[()])
    )
    demands.append(Demand(upper=np.where(_used_as(graph, roles, _UNIT, axes), 1.0, np.inf)[()]))
    if prior is not None:
        family = prior.blind  # a bound that moves with other parameters is NaN here
        lower, upper = np.fmax(family.lower, -np.inf), np.fmin(family.upper, np.inf)
        demands.append(Demand("integer" if family.discrete else family.geometry, lower, upper))
    geometries = sorted({demand.geometry for demand in demands} - {"box"}) or ["box"]
    if len(geometries) > 1:
        raise ModelError(f"{name} cannot be both {' and '.join(geometries)}.", statement.span)
    lower, upper = -np.inf, np.inf
    for demand in demands:
        lower, upper = np.maximum(lower, demand.lower), np.minimum(upper, demand.upper)
    if not np.all((lower <= upper) if geometries == ["integer"] else (lower < upper)):
        raise ModelError(
            f"No value of {name} satisfies both its prior and the way it is used.", statement.span
        )
    return Demand(geometries[0], lower, upper)


def _holding_outcomes(graph: "Graph", name: str, demand: Demand) -> Demand:
    """In `y ~ dunif(0, top)`, `top` is at least the largest `y`. A sampler would see that as a cliff."""
    for statement, call, _ in graph.survey.uses.get(name, []):
        is_whole_column = statement.is_plain and not statement.condition and call is statement.right
        if not is_whole_column or statement.names[0] not in graph.survey.columns:
            continue
        values = graph.as_given(statement.targets[0]).example
        if is_text(values) or not np.isfinite(values).any():
            continue
        is_lower, is_upper = (end is not None and end.value == name for end in families.ends_of(call))
        lower = max(demand.lower, np.nanmax(values)) if is_upper else demand.lower
        upper = min(demand.upper, np.nanmin(values)) if is_lower else demand.upper
        if lower > upper or (lower == upper and demand.geometry != "integer"):
            raise ModelError(
                f"The prior of {name} allows no value whose range holds all of these.", statement.span
            )
        demand = demand._replace(lower=lower, upper=upper)
    return demand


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
    kind = transforms.Integer if transform.integer else transforms.Box
    return kind(np.maximum(transform.lower, family.lower), np.minimum(transform.upper, family.upper))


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


def _parameter(
    graph: "Graph", statement: Statement, name: str, axes: list[Axis], prior: Expr | None
) -> Parameter:
    shape, family = tuple(len(axis.labels) for axis in axes), prior.example if prior else None
    demand = _demand(graph, name, statement, axes, prior)
    transform = prior_range = _transform(demand, shape, name, statement)
    if not shape and (narrower := _holding_outcomes(graph, name, demand)) != demand:
        transform = _transform(narrower, shape, name, statement)
    moves = (
        prior is not None and transform.elementwise and any(np.isnan(b).any() for b in prior.blind.support)
    )
    here = bounded_by(transform, family) if family and moves else transform
    member = statement.names.index(name), len(statement.names)
    with np.errstate(all="ignore"):
        typical = typical_of(family, here, shape, member, graph.rng)
        if name in graph.start:
            example = _given_start(graph.start[name], name, here, shape, statement.span)
            typical = Typical(np.asarray(here.unconstrain(example)), 0.0 * typical.spread)
        else:
            # Off the centre, so that no two elements are equal by accident.
            example = np.asarray(here.constrain(typical.near(here, 0.1, graph.rng))[0])
    by_row = len(axes) == 1 and graph.is_row_count(shape[0]) and not axes[0].sources
    value = graph.script.input(name, example[()])._replace(axes=tuple(axes), by_row=by_row)
    return Parameter(name, value, tuple(axes), transform, prior_range, moves, typical)


def declare(graph: "Graph", statement: Statement, axes: list[Axis], prior: Expr | None) -> Prior:
    """Make the parameters of a line whose axes and distribution are known."""
    names, shape = statement.names, tuple(len(axis.labels) for axis in axes)
    if np.prod(shape, dtype=float) > MAX_PARAMETER_SIZE:
        raise ModelError(f"{names[0]} would have more than {MAX_PARAMETER_SIZE:,} elements.", statement.span)
    if prior is not None:
        check_fits(
            prior.example, shape if len(names) == 1 else (*shape, len(names)), " and ".join(names), statement
        )
    return Prior(statement, tuple(_parameter(graph, statement, name, axes, prior) for name in names), prior)


def prior_of(
    graph: "Graph", statement: Statement, axes: list[Axis], rows: Subset | None, name: str
) -> Expr | None:
    """The distribution of a line, as a step of the script."""
    if statement.right.is_call(*SPECIAL):
        return None
    against = None
    if len(axes) > 1 or (axes and len(statement.targets) == 1 and not statement.indices):
        placeholder = np.broadcast_to(0.0, [len(axis.labels) for axis in axes])
        against = Located(
            Expr(f"np.zeros({placeholder.shape})", placeholder, axes=tuple(axes)), statement.targets[0].span
        )
    family = distribution(graph, statement.right, rows, against).checked()
    return graph.script.step(f"{name}_prior", family)


def translate(graph: "Graph", statement: Statement) -> Prior:
    name = statement.names[0]
    known = shapes.axes_before_prior(graph, name, statement)
    prior = prior_of(graph, statement, known, rows_for_levels(graph, known), name)
    axes = _axes(graph, statement, known, prior.example if prior else None)
    return declare(graph, statement, axes, prior)


def log_prior(graph: "Graph", prior: Prior) -> Expr | None:
    """The terms that a prior adds to the density."""
    right = prior.statement.right
    if right.is_call("custom"):
        return graph.custom(right, None)
    if prior.distribution is None:
        if right.children and right.is_call(*SPECIAL):
            raise ModelError(f"{right.value}() takes no arguments.", right.span)
        return None
    values = [parameter.value for parameter in prior.parameters]
    codes = ", ".join(value.code for value in values)
    joint = codes if len(values) == 1 else f"fn.side_by_side({codes})"
    return derived(
        graph, f"{prior.distribution.code}.logpdf({joint})", right.span, [prior.distribution, *values]
    )
