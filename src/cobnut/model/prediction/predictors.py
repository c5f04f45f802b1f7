"""The columns that an outcome depends on, by how the model uses them; and an outcome's mean."""

from collections import defaultdict
from collections.abc import Iterator

from cobnut.distributions import bounded, compound, counts, half_line, real_line, regression
from cobnut.distributions.base import Distribution
from cobnut.distributions.categories import Categorical, OrderedLogistic
from cobnut.model.emit.emitter import Emitter
from cobnut.model.emit.indices import distinct
from cobnut.model.emit.script import Expr
from cobnut.model.errors import ModelError
from cobnut.model.tree.axes import are_dates, has_text
from cobnut.model.tree.lines import Outcome
from cobnut.model.tree.terms import Column, Family, Ids, Parameter, PerLevel, Term
from cobnut.target.model_protocol import PredictorColumn

# The mean of each family that has a simple one, in terms of its object.
_MEANS: dict[type[Distribution], str] = {
    **dict.fromkeys(
        [real_line.Normal, real_line.StudentT, real_line.Laplace, real_line.Logistic], "{0}.location"
    ),
    half_line.LogNormal: "np.exp({0}.of_log.location + {0}.of_log.scale ** 2 / 2)",
    half_line.Exponential: "1.0 / {0}.rate",
    half_line.Gamma: "{0}.shape / {0}.rate",
    half_line.Weibull: "{0}.scale * np.exp(fn.log_gamma(1.0 + 1.0 / {0}.shape))",
    half_line.InverseGaussian: "{0}.mean",
    bounded.Beta: "{0}.shape1 / ({0}.shape1 + {0}.shape2)",
    counts.Poisson: "{0}.rate.value",
    **dict.fromkeys([counts.Binomial, counts.Bernoulli], "{0}.size * {0}.prob.value"),
    counts.BetaBinomial: "{0}.size * {0}.shape1 / ({0}.shape1 + {0}.shape2)",
    counts.NegativeBinomial: "{0}.size * {0}.prob.complement / {0}.prob.value",
}


def mean_code(family: Distribution, code: str) -> str | None:
    if isinstance(family, regression.Weighted):
        return mean_code(family.base, f"{code}.base")
    if isinstance(family, counts.ZeroInflated) and (inner := mean_code(family.count, f"{code}.count")):
        return f"{code}.p_zero.complement * ({inner})"
    if isinstance(family, regression.Hurdle) and (inner := mean_code(family.base, f"{code}.base")):
        return f"np.exp({code}.log_above_zero()) * ({inner})"
    if isinstance(family, compound.Censored) and family.least is None and family.most is None:
        return mean_code(family.base, f"{code}.base")
    return _MEANS[type(family)].format(code) if type(family) in _MEANS else None


def expected(emitter: Emitter, outcome: Outcome) -> Expr:
    """An outcome's mean in each row; or the probability of each of its categories, along a last axis."""
    (line, *others), code, span = outcome.lines, None, outcome.value.span
    if isinstance(line.density, Family) and not (others or line.condition):
        term = line.density.as_drawn()
        family = emitter.script.step(f"{outcome.name}_model", emitter.value(term))
        code, shape = mean_code(family.example, family.code), tuple(map(emitter.length, term.axes))
        if isinstance(family.example, Categorical | OrderedLogistic):
            numbers = range(int(family.example.lower), int(family.example.upper) + 1)
            each = (f"np.broadcast_to({family.code}.pmf({k}.0), {shape})" for k in numbers)
            return emitter.script.derived(f"np.stack([{', '.join(each)}], axis=-1)", span, [family])
    if code is None:
        reason = f"The mean of {outcome.name} has no simple form."
        raise ModelError(reason, line.statement.span, "Take the mean of cn.sim over the draws.")
    return emitter.script.derived(f"np.broadcast_to({code}, {shape})", span, [family])


def _uses(outcome: Outcome) -> Iterator[tuple[Column, str, tuple[str, ...]]]:
    """Each mention of a column, with its role and the ids of the groups whose prior it is in."""
    roots = [term for line in outcome.lines for term in (line.density, line.condition) if term]
    waiting: list[tuple[Term, str, tuple[str, ...], bool]] = [(term, "", (), False) for term in roots]
    seen = set()
    while waiting:
        term, role, groups, in_prior = waiting.pop(0)
        if (key := (term.origin, role, groups)) in seen:
            continue
        seen.add(key)
        if isinstance(term, Column):
            yield term, role, groups
        elif isinstance(term, Parameter) and term.prior.family and term.axes and not term.prior.rows:
            waiting.append((term.prior.family, "", groups, True))
        elif isinstance(term, Family):
            waiting += [(given.value, given.role, groups, in_prior) for given in term.arguments]
        elif isinstance(term, PerLevel) and in_prior:
            if own := tuple(ids.key for axis in term.levels for ids in axis.ids):
                waiting.append((term.parts[0], "", groups + own, True))
        else:
            is_ids = isinstance(term, Ids) and isinstance(term.parts[0], Column)
            waiting += [(part, "ids" if is_ids else "", groups, in_prior) for part in term.parts]


def _times(outcome: Outcome) -> set[str]:
    """The ids that series of effects run along."""
    terms = (term for line in outcome.lines for term in line.density.walk() if isinstance(term, Parameter))
    axes = (t.prior.axes[-1].levels for t in terms if t.prior.family and t.prior.family.is_series)
    return {ids.key for axis in axes if axis for ids in axis.ids}


def predictors(emitter: Emitter, outcome: Outcome) -> dict[str, PredictorColumn]:
    uses = defaultdict(list)
    for column, role, groups in _uses(outcome):
        if (
            column.axes
            and column.axes[0].among(outcome.value.axes[:1])
            and column.name not in outcome.columns
        ):
            uses[column.name].append((column, role, groups))
    found = {}
    for name, own in uses.items():
        ids = next((column for column, role, _ in own if role == "ids" or column.is_text), None)
        values = emitter.read(ids or own[0][0])
        present = dict.fromkeys(distinct(values) if ids else [])
        order = emitter.data.order(emitter.columns[name], ids.is_text) if ids else []
        levels = [label for label in dict.fromkeys([*order, *present]) if label in present]
        groups = tuple(dict.fromkeys(key for _, _, keys in own for key in keys if key != name))
        found[name] = PredictorColumn(
            values,
            levels,
            emitter.data.is_boolean(emitter.columns[name]),
            any(role == "count" for _, role, _ in own),
            groups,
            bool(levels) and (are_dates(levels) if has_text(levels) else name in _times(outcome)),
        )
    return found
