"""How a call to a distribution is matched to its arguments, and what each argument must be."""

import inspect
from functools import cache

from cobnut.distributions.dist import FAMILIES
from cobnut.model.errors import ModelError
from cobnut.model.syntax import Node
from cobnut.support.text import did_you_mean

# What an argument is, by its name. Any other is a real number.
_ROLES = {
    "positive": "sd sdlog scale sigma shape df nu theta kappa shape1 shape2 dispersion phi alpha beta xmin",
    "rate": "rate",
    "probability": "prob p p_zero",
    "flag": "left right",
    "distribution": "base components count",
    "cutpoints": "cutpoints",
    "weights": "weights",
    "matrix": "cov cholesky corr Sigma Rho L",
    "setting": "first order",
}
_ROLE_OF = {name: role for role, names in _ROLES.items() for name in names.split()}
_EXCEPTIONS = {
    "half_normal half_cauchy": {"first": "real", "second": "positive"},
    "skew_normal": {"alpha": "real"},
    "generalised_pareto dgpareto dgev": {"shape": "real"},
    "ordered_logistic": {"phi": "real"},
    "dgampois dgamma2 dnbinom": {"mu": "rate", "size": "positive"},
    "negative_binomial inverse_gaussian": {"mean": "rate"},
    "binomial binomial_logit beta_binomial dbetabinom dzibinom": {"size": "count"},
    "categorical dmultinom": {"prob": "shares", "logit": "scores"},
    "multinomial": {"prob": "shares", "first": "scores"},
    "categorical_logit": {"eta": "scores"},
    "dirichlet": {"alpha": "concentrations"},
    "lkj lkj_cholesky": {"eta": "positive"},
    "multivariate_normal multivariate_t": {"mean": "mean", "sd": "scales"},
    "multi_normal multi_normal_cholesky dmvnorm2": {"mu": "mean", "Mu": "mean", "sigma": "scales"},
    "dmvnorm": {"mean": "mean", "sigma": "matrix"},
    "wishart inverse_wishart": {"scale": "matrix"},
}
_ROLES_IN = {FAMILIES[name]: roles for names, roles in _EXCEPTIONS.items() for name in names.split()}

# Roles whose last axes are not rows.
STRUCTURED = frozenset(
    ["cutpoints", "weights", "matrix", "shares", "scores", "concentrations", "mean", "scales", "distribution"]
)
POSITIVE = frozenset(["positive", "rate", "scales", "concentrations"])

# R, rethinking and Stan name the same argument differently. The first that a family has is meant.
_SYNONYMS = [
    names.split()
    for names in (
        "mean mu Mu location loc meanlog",
        "sd sigma scale sdlog",
        "prob p theta",
        "size n N",
        "rate lambda",
        "scale lambda",
        "df nu",
        "shape1 a alpha",
        "shape2 b beta",
        "shape alpha",
        "rate beta",
        "min lower alpha",
        "max upper beta",
        "cutpoints a c",
        "phi eta",
        "dispersion phi",
        "cov Sigma",
    )
]


@cache
def _signature(name: str) -> inspect.Signature:
    return inspect.signature(FAMILIES[name])


def _usage(name: str) -> str:
    parameters = _signature(name).parameters.values()
    names = [p.name for p in parameters if p.kind is not p.KEYWORD_ONLY]
    return f"It is written {name}({', '.join(names)})."


def _keyword(given: str, call: Node, family: str) -> str:
    accepted = _signature(family).parameters
    for candidate in [given, *(name for names in _SYNONYMS if given in names for name in names)]:
        if candidate in accepted and accepted[candidate].kind in (
            inspect.Parameter.POSITIONAL_OR_KEYWORD,
            inspect.Parameter.KEYWORD_ONLY,
        ):
            return candidate
    raise ModelError(f"{family} has no argument {given!r}.", call.span, _usage(family))


def arguments_of(call: Node) -> list[tuple[str, str, Node]]:
    """The keyword to pass each argument by (or ""), its role, and the argument.

    As in R, named arguments are matched first, and the others fill the remaining places in order.
    """
    family = call.value
    if call.kind != "call" or family not in FAMILIES:
        advice = did_you_mean(family, FAMILIES) if call.kind == "call" else "For example: dnorm(mu, sigma)."
        raise ModelError(
            f"{family if call.kind == 'call' else str(call.span)!r} is not a distribution.", call.span, advice
        )
    named: dict[str, Node] = {}
    for keyword, node in zip(call.keywords, call.children, strict=True):
        if keyword and named.setdefault(_keyword(keyword, call, family), node) is not node:
            raise ModelError(f"The argument {keyword!r} is given twice.", node.span)
    unnamed = [node for keyword, node in zip(call.keywords, call.children, strict=True) if not keyword]
    roles = _ROLE_OF | _ROLES_IN.get(FAMILIES[family], {})
    bound, in_order = [], True
    for name, parameter in _signature(family).parameters.items():
        role = roles.get(name, "real")
        if parameter.kind is parameter.VAR_POSITIONAL:
            bound += [("", role, node) for node in unnamed]
            unnamed = []
        elif name in named or (unnamed and parameter.kind is not parameter.KEYWORD_ONLY):
            in_order = in_order and parameter.kind is not parameter.KEYWORD_ONLY
            bound.append(("" if in_order else name, role, named[name] if name in named else unnamed.pop(0)))
        elif parameter.default is parameter.empty:
            raise ModelError(f"{family} needs its argument {name!r}.", call.span, _usage(family))
        else:
            in_order = False
    if unnamed:
        raise ModelError(
            f"{family} is given {len(call.children)} arguments, which is too many.",
            unnamed[0].span,
            _usage(family),
        )
    if FAMILIES[family] in (FAMILIES["half_normal"], FAMILIES["half_cauchy"]) and len(bound) == 1:
        return [(bound[0][0], "positive", bound[0][2])]
    return bound


def check_count(call: Node) -> None:
    """A default for a scale left out is more likely to hide a slip than to be meant, as in `dnorm(mu)`."""
    if call.keywords == ("",) and FAMILIES[call.value] in _NEED_TWO:
        raise ModelError(
            f"{call.value} needs two arguments, and is given one.", call.span, _usage(call.value)
        )


_NEED_TWO = {
    FAMILIES[name]
    for name in (
        "normal",
        "cauchy",
        "laplace",
        "logistic",
        "gumbel",
        "lognormal",
        "uniform",
        "negative_binomial",
    )
}


# The arguments that are ends of a family's range.
_ENDS = {FAMILIES[name]: ("min", "max") for name in ("uniform", "log_uniform", "discrete_uniform")}
_ENDS[FAMILIES["pareto"]] = ("xmin", "")


def ends_of(call: Node) -> list[Node | None]:
    """The arguments that are the lower and the upper end of its range, if there are such."""
    named = zip(_signature(call.value).parameters, arguments_of(call), strict=False)
    given = {keyword or name: node for name, (keyword, _, node) in named}
    return [given.get(end) for end in _ENDS.get(FAMILIES[call.value], ("", ""))]


def with_components(call: Node) -> list[tuple[Node, str, Node]]:
    """Each call, role and argument in a distribution and in those it is made of."""
    found = []
    for _, role, node in arguments_of(call):
        found += with_components(node) if role == "distribution" else [(call, role, node)]
    return found
