"""How a call to a distribution is matched to its arguments, and what each argument must be."""

import inspect
from functools import cache

from cobnut.distributions.dist import FAMILIES
from cobnut.model.errors import ModelError
from cobnut.model.languages import foreign
from cobnut.model.languages.syntax import Node
from cobnut.support.text import did_you_mean

# What an argument is, by its name. Any other is a real number.
_ROLES = {
    "positive": "sd sdlog scale sigma shape df nu theta kappa shape1 shape2 dispersion phi alpha beta xmin "
    "first_sd",
    "slope": "slope",
    "rate": "rate",
    "probability": "prob p p_zero",
    "flag": "left right",
    "weight": "weight",
    "centres": "centres",
    "table": "plus",
    "distribution": "base components count",
    "cutpoints": "cutpoints",
    "weights": "weights",
    "matrix": "cov corr Sigma Rho neighbours",
    "correlation": "rho",
    "times": "times",
    "time": "time",
    "series": "series",
    "factor": "cholesky L",
    "setting": "first order",
}
_ROLE_OF = {name: role for role, names in _ROLES.items() for name in names.split()}
_EXCEPTIONS = {
    "half_normal half_cauchy": {"first": "real", "second": "positive"},
    "skew_normal": {"alpha": "real"},
    "generalised_pareto dgpareto dgev": {"shape": "real"},
    "ordered_logistic ordered_probit ordered_cloglog": {"phi": "real"},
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

# How many of an argument's last axes describe one value of it, where that is not none.
OWN_AXES = dict.fromkeys(["cutpoints", "weights", "shares", "scores", "concentrations", "mean", "scales"], 1)
OWN_AXES |= {"centres": 1, "matrix": 2, "factor": 2, "table": 2}
CATEGORIES = frozenset(["cutpoints", "shares", "scores"])
POSITIVE = frozenset(["positive", "rate", "scales", "concentrations"])

_EVENT_RANKS = {
    "multivariate_normal multivariate_t multi_normal multi_normal_cholesky dmvnorm dmvnorm2": 1,
    "dirichlet multinomial dmultinom coefficients random_walk ar1 autoregression icar": 1,
    "lkj lkj_cholesky wishart inverse_wishart": 2,
}
_EVENT_RANK_OF = {FAMILIES[name]: rank for names, rank in _EVENT_RANKS.items() for name in names.split()}

# Families -> the other names that R, rethinking and Stan give their arguments. A name is listed only where
# it means the very same thing: a gamma has no `sd`, and the `lambda` of one family is not another's.
_LOCATION_SCALE = "location=mu,loc scale=sigma"
_OTHER_NAMES = {
    "normal": "mean=mu,location,loc sd=sigma,scale",
    "half_normal": "sd=sigma,scale",
    "half_cauchy": "scale=sigma",
    "student_t": f"df=nu {_LOCATION_SCALE} location=mean",
    "dstudent": "nu=df mu=location,loc,mean sigma=scale",
    "dt chi_square wishart inverse_wishart": "df=nu",
    "wishart inverse_wishart": "scale=Sigma",
    "cauchy generalised_pareto generalised_extreme_value": _LOCATION_SCALE,
    "logistic": f"{_LOCATION_SCALE} location=mean",
    "laplace": f"{_LOCATION_SCALE} location=mean scale=lambda",
    "gumbel": f"{_LOCATION_SCALE} scale=beta",
    "skew_normal": f"{_LOCATION_SCALE} location=xi scale=omega alpha=shape",
    "generalised_pareto generalised_extreme_value dgpareto": "shape=xi",
    "dgpareto": "scale=sigma",
    "lognormal": "meanlog=mu sdlog=sigma",
    "exponential": "rate=lambda,beta",
    "gamma": "shape=alpha rate=beta,lambda",
    "inverse_gamma": "shape=alpha scale=beta",
    "weibull": "shape=alpha scale=sigma,lambda",
    "pareto": "xmin=y_min alpha=shape",
    "inverse_gaussian": "mean=mu shape=lambda",
    "beta": "shape1=alpha,a shape2=beta,b",
    "dbeta2": "prob=p,mu,mean theta=kappa",
    "dgamma2 dnbinom von_mises": "mu=mean",
    "von_mises": "mu=location,loc",
    "uniform log_uniform discrete_uniform": "min=lower,alpha,a max=upper,beta,b",
    "bernoulli binomial geometric categorical multinomial dmultinom zero_inflated_binomial": "prob=p,theta",
    "binomial binomial_logit beta_binomial dbetabinom multinomial dmultinom dzibinom": "size=n,N",
    "bernoulli_logit binomial_logit poisson_log": "eta=alpha",
    "categorical_logit": "eta=beta",
    "beta_binomial": "shape1=alpha,a shape2=beta,b",
    "dbetabinom dnbinom": "prob=p",
    "dnbinom": "size=n",
    "poisson zero_inflated_poisson dzipois": "rate=lambda",
    "negative_binomial": "mean=mu dispersion=phi",
    "dgampois": "mu=mean scale=phi",
    "ordered_logistic ordered_probit ordered_cloglog": "phi=eta cutpoints=a,c",
    "multivariate_normal multivariate_t": "mean=mu,Mu,location cov=Sigma sd=sigma corr=Rho cholesky=L",
    "multivariate_t": "df=nu",
    "multi_normal multi_normal_cholesky": "mu=Mu,mean",
    "multi_normal": "Sigma=cov",
    "dmvnorm": "mean=mu,Mu sigma=Sigma,cov",
    "dmvnorm2": "Mu=mu,mean sigma=sd",
    "truncated censored": "lower=min upper=max",
}


@cache
def _other_names(family: str) -> dict[str, str]:
    lists = (
        names for those, names in _OTHER_NAMES.items() if FAMILIES[family] in map(FAMILIES.get, those.split())
    )
    pairs = (entry.split("=") for names in lists for entry in names.split())
    return {other: own for own, others in pairs for other in others.split(",")}


def is_series(call: Node) -> bool:
    return "times" in _signature(call.value).parameters


def event_rank(call: Node) -> int:
    """How many axes make up one value of a family."""
    return _EVENT_RANK_OF.get(FAMILIES.get(call.value, FAMILIES["normal"]), 0)


@cache
def _signature(name: str) -> inspect.Signature:
    return inspect.signature(FAMILIES[name])


def _usage(name: str) -> str:
    parameters = _signature(name).parameters.values()
    names = [p.name for p in parameters if p.kind is not p.KEYWORD_ONLY]
    return f"It is written {name}({', '.join(names)})."


def _keyword(given: str, call: Node, family: str) -> str:
    parameter = _signature(family).parameters.get(_other_names(family).get(given, given))
    if parameter and parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        return parameter.name
    raise ModelError(f"{family} has no argument {given!r}.", call.span, _usage(family))


def arguments_of(call: Node) -> list[tuple[str, str, Node]]:
    """The keyword to pass each argument by (or ""), its role, and the argument.

    As in R, named arguments are matched first, and the others fill the remaining places in order.
    """
    family = call.value
    if call.kind != "call" or family not in FAMILIES:
        if call.kind == "call" and (error := foreign.refusal(family, call.span)):
            raise error
        example = "For example: dnorm(mu, sigma). A formula goes to cn.Model.from_formula."
        advice = did_you_mean(family, FAMILIES) if call.kind == "call" else example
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
            f"{_usage(family)} {foreign.OTHER_ARGUMENTS.get(family, '')}".rstrip(),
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


def names_of(call: Node) -> list[str]:
    """Of a family's arguments."""
    arguments_of(call)
    return list(_signature(call.value).parameters)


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
