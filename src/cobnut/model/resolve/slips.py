"""Lines that have a meaning, but hardly the one that was meant."""

import re
from collections.abc import Iterator

from cobnut.distributions.dist import FAMILIES
from cobnut.model.errors import ModelError
from cobnut.model.languages.syntax import Node
from cobnut.model.resolve.names import Names

_GREEK = "alpha|beta|gamma|delta|eta|theta|kappa|lambda|mu|nu|rho|sigma|tau|phi|psi|omega|sd|intercept|slope"
_NEVER_DATA = re.compile(rf"({_GREEK})(?![a-z]).*")
_LIKE_A_PARAMETER = re.compile(r"[^ntxyNTXY]\d*|[ab][A-Z_.].*")
_TESTS = ("==", "!=", "<", ">", "<=", ">=", "&", "|", "!")
_OF_DATA = ("mean", "sd", "scale", "standardize", "factor", "as.factor", "is.na", "length", "nrow", "ncol")


def _places_of_data(names: Names) -> Iterator[Node]:
    """The expressions that stand where a parameter would not."""
    for statement in names.statements:
        yield from (*statement.indices, *statement.sizes, *filter(None, [statement.condition]))
    yield from (node for _, _, role, node in names.distributions() if role in ("count", "flag"))
    for node in names.nodes:
        if node.kind == "index":
            yield from node.children[1:]
        elif node.is_call(*_OF_DATA) or (node.kind in ("chain", "prefix") and node.value[0] in _TESTS):
            yield from node.children if len(node.names()) == 1 else ()
        elif node.kind == "chain" and node.value[0] in ("*", ".*", "%*%") and not names.is_data(node):
            # The one name in a term that is not a parameter is its predictor.
            factors = [child for child in node.children if names.is_data(child) and child.names()]
            alone = len({name for factor in factors for name in factor.names()}) == 1
            yield from (f for f in factors if alone and not any(map(_NEVER_DATA.fullmatch, f.names())))


def check_loose_names(names: Names) -> list[str]:
    """A name that only resembles a column may be a parameter whose prior was forgotten. Gives any doubts."""
    outcomes = {name for statement in names.observations for name in statement.names}
    loose = {
        name: column for name, column in names.columns.items() if name != column and name not in outcomes
    }
    surely_data = {name for node in _places_of_data(names) for name in node.names()} if loose else set()
    doubts = []
    for name, column in loose.items():
        if name in surely_data:
            continue
        is_taken = list(names.columns.values()).count(column) > 1
        if is_taken or _NEVER_DATA.fullmatch(name) or _LIKE_A_PARAMETER.fullmatch(name):
            raise ModelError(
                f"{name!r} has no prior, and the data have only {column!r}.",
                names.mentions[name].span,
                f"If it is a parameter, give it a prior, such as {name} ~ dnorm(0, 1). "
                f"If it is the column, write `{column}`.",
            )
        if not any(name in node.names() for node in names.nodes if _multiplies_a_parameter(names, node)):
            doubts.append(f"{name} has no prior, so it is read as the column {column!r}.")
    return doubts


def _multiplies_a_parameter(names: Names, node: Node) -> bool:
    return node.kind == "chain" and node.value[0] in ("*", ".*", "%*%") and not names.is_data(node)


_VAGUE_GAMMA = 0.1  # as in dgamma(0.001, 0.001), the customary prior of a precision
_POWERS = {"sqrt": 0.5, "square": 2.0, "inv": -1.0}


def _as_number(node: Node) -> float | None:
    inner = node.children[0] if node.kind == "prefix" and node.value == "-" else node
    return (inner.value if inner is node else -inner.value) if inner.kind == "number" else None


def _as_power(names: Names, node: Node, depth: int = 0) -> tuple[str, float] | None:
    """The parameter and the exponent, if an expression is just a power of one."""
    node = node.children[0] if node.kind == "index" else node
    if node.kind == "name":
        definition = names.definitions.get(node.value)
        if definition and not definition.link and depth < 8:
            return _as_power(names, definition.right, depth + 1)
        return (node.value, 1.0) if node.value in names.priors else None
    if node.is_call(*_POWERS) and len(node.children) == 1:
        factors = [(node.children[0], _POWERS[node.value])]
    elif (node.is_call("pow") or node.value == ("^",)) and len(node.children) == 2:
        factors = [(node.children[0], _as_number(node.children[1]) or 0.0)]
    elif node.kind == "chain" and set(node.value) <= {"*", "/"}:
        signs = [1.0, *(1.0 if operator == "*" else -1.0 for operator in node.value)]
        factors = [
            (child, s) for child, s in zip(node.children, signs, strict=True) if _as_number(child) != 1
        ]
    else:
        return None
    powers = [(_as_power(names, child, depth), exponent) for child, exponent in factors]
    bases = {power and power[0] for power, _ in powers}
    base = bases.pop() if len(bases) == 1 else None
    return (base, sum(power[1] * exponent for power, exponent in powers if power)) if base else None


def _gamma_prior(names: Names, name: str) -> list[float | None]:
    """The shape and the rate, where they are numbers, if the prior is `dgamma`."""
    right = names.priors[name].right
    return list(map(_as_number, right.children)) if right.is_call("dgamma") else []


def check_precisions(names: Names) -> list[str]:
    """JAGS's normal takes 1 / sd^2, which would run here without complaint. Gives any doubts."""
    defined = (_as_power(names, statement.right) for statement in names.definitions.values())
    precisions, doubts = [(power[0], 1.0) for power in defined if power and power[1] == -0.5], []
    for _, call, role, node in names.distributions():
        is_normal = FAMILIES[call.value] in (FAMILIES["normal"], FAMILIES["lognormal"])
        if not (is_normal or call.value == "dlogis") or role != "positive":
            continue
        if call.keywords[call.children.index(node)] or not (power := _as_power(names, node)):
            continue
        gamma = _gamma_prior(names, power[0]) if power[1] == 1 and call.value[0] == "d" else []
        is_vague = bool(gamma) and all(x is not None and x <= _VAGUE_GAMMA for x in gamma)
        takes, keyword = ("a standard deviation", "sigma") if is_normal else ("a scale", "scale")
        advice = f"Pass that, here and in the priors. If this is one, write {keyword}={node.span}."
        is_named_so = power[0].lower().startswith(("tau", "prec"))
        if (is_vague and is_named_so) or (is_normal and (power[1] == -2 or power in precisions)):
            reason = f"{node.span} is a precision, as in JAGS, but {call.value} takes {takes}."
            raise ModelError(reason, node.span, advice)
        if is_vague or (gamma and is_named_so):
            doubts.append(
                f"{node.span} looks like a precision, as in JAGS, but {call.value} takes {takes}. {advice}"
            )
    return doubts


def is_like_a_vague_precision(sd: float) -> bool:
    return sd <= 1e-4 or sd in (0.001, 0.01)


def tiny_priors(names: Names) -> Iterator[str]:
    """JAGS's vague prior, dnorm(0, 1.0E-6), pins a parameter here."""
    for name, statement in names.priors.items():
        right = statement.right
        if right.is_call("dnorm") and right.keywords == ("", ""):
            mean, sd = map(_as_number, right.children)
            if mean == 0 and sd and (is_like_a_vague_precision(sd) or "E-" in str(right.children[1].span)):
                yield (
                    f"{right.span} holds {name} within about {sd:g} of 0: its second argument is a standard "
                    f"deviation, not a precision as in JAGS. If that is meant, write sd={sd:g}."
                )
