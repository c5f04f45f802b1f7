"""The families of a formula, as the right side of a `~` line, and their links."""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from cobnut.model.errors import ModelError
from cobnut.support.text import did_you_mean, listing


class Link(NamedTuple):
    """`left` is a line's left side. `typical` gives a centre and a spread on the link's scale."""

    left: str
    typical: Callable[[float, float], tuple[float, float]]  # from their own mean and sd


def _standard(mean: float, sd: float) -> tuple[float, float]:
    return 0.0, 1.0


LINKS = {
    "identity": Link("{}", lambda mean, sd: (mean, sd)),
    "log": Link("log({})", lambda mean, sd: (float(np.log(mean if mean > 0 else sd)), 1.0)),
    "inverse": Link("inverse({})", lambda mean, sd: (1 / mean, max(sd / mean**2, 1 / abs(mean)))),
    "sqrt": Link("sqrt({})", lambda mean, sd: (abs(mean) ** 0.5, max(abs(mean), sd) ** 0.5)),
    **{name: Link(f"{name}({{}})", _standard) for name in ("logit", "probit", "cloglog")},
}


class Extra(NamedTuple):
    """A family's parameter beside its mean: its prior, in which {sd} is the outcome's, and its link."""

    prior: str
    link: str
    typical: float | None  # None for the outcome's sd


_SHAPE = Extra("dlnorm(1, 2)", "log", 3.0)
_SHARE = Extra("dbeta(1, 1)", "logit", 0.5)
EXTRAS = {
    "sigma": Extra("student_t(3, 0, {sd}) T[0, ]", "log", None),
    "nu": Extra("dgamma(2, 0.1)", "log", 20.0),
    "shape": _SHAPE,
    "phi": _SHAPE._replace(prior="dlnorm(2, 2)", typical=7.0),
    "zi": _SHARE,
    "hu": _SHARE,
}


class Kind(NamedTuple):
    """`right` has {mu}, {link}, {trials} and the names of its extras. The first of `links` is the default."""

    right: str
    links: tuple[str, ...]
    is_of_logs: bool = False

    @property
    def extras(self) -> list[str]:
        return [name for name in EXTRAS if f"{{{name}}}" in self.right]


_REAL, _POSITIVE = ("identity", "log", "inverse"), ("log", "identity", "inverse", "sqrt")
_UNIT = ("logit", "probit", "cloglog", "log", "identity")
KINDS = {
    "gaussian": Kind("dnorm({mu}, {sigma})", _REAL),
    "student": Kind("student_t({nu}, {mu}, {sigma})", _REAL),
    "bernoulli": Kind("dbern({mu})", _UNIT),
    "binomial": Kind("dbinom({trials}, {mu})", _UNIT),
    "beta_binomial": Kind("dbetabinom({trials}, {mu}, {phi})", _UNIT),
    "poisson": Kind("dpois({mu})", _POSITIVE),
    "negbinomial": Kind("negative_binomial({mu}, {shape})", _POSITIVE),
    "nbinom1": Kind("negative_binomial({mu}, {mu} / {phi})", _POSITIVE),
    "geometric": Kind("negative_binomial({mu}, 1)", _POSITIVE),
    "gamma": Kind("dgamma({shape}, {shape} / {mu})", _POSITIVE),
    "exponential": Kind("dexp(1 / {mu})", _POSITIVE),
    "lognormal": Kind("dlnorm({mu}, {sigma})", ("identity",), is_of_logs=True),
    "weibull": Kind("dweibull({shape}, {mu} / exp(lgamma(1 + 1 / {shape})))", _POSITIVE),
    "beta": Kind("dbeta2({mu}, {phi})", _UNIT),
    "cumulative": Kind("ordered_{link}({mu}, {cutpoints})", ("logit", "probit", "cloglog")),
    "categorical": Kind("categorical_logit(cbind(0, {mu}))", ("logit",)),
}
for _name, _form, _bases in (
    ("zero_inflated", "zero_inflated({zi}, %s)", "poisson negbinomial nbinom1 binomial beta_binomial"),
    ("zero_inflated", "hurdle({zi}, %s)", "beta"),
    ("hurdle", "hurdle({hu}, %s)", "poisson negbinomial gamma lognormal"),
    ("truncated", "truncated(%s, lower=1)", "poisson negbinomial"),
):
    KINDS |= {f"{_name}_{b}": KINDS[b]._replace(right=_form % KINDS[b].right) for b in _bases.split()}

OTHER_NAMES = {"normal": "gaussian", "Gamma": "gamma", "Beta": "beta", "ordinal": "cumulative"}
OTHER_NAMES |= dict.fromkeys(["negative_binomial", "negative.binomial", "nbinom2"], "negbinomial")
OTHER_NAMES |= {"beta_family": "beta", "betabinomial": "beta_binomial", "t_family": "student"}
OTHER_NAMES |= {"truncated_nbinom2": "truncated_negbinomial", "ziGamma": "hurdle_gamma"}


def chosen(family: object, link: str | None, parameters: Collection[str]) -> tuple[str, str]:
    """A family's own name and its link. As in glmmTMB, `zi` among the `parameters` adds zeros to it."""
    name = family if isinstance(family, str) else ""
    if call := re.fullmatch(r"""([\w.]+)\( *(?:link *= *)?["']?(\w*)["']? *\)""", name):
        if call[2] and link not in (None, call[2]):
            raise ModelError(f"The family {name} already has a link, and it is not {link!r}.")
        name, link = call[1], call[2] or link
    name = OTHER_NAMES.get(name, name)
    if name not in KINDS:
        advice = did_you_mean(name, KINDS) or f"The families are {', '.join(KINDS)}."
        raise ModelError(f"There is no family {family!r}.", advice=advice)
    if link not in (None, *KINDS[name].links):
        raise ModelError(f"{name} has no link {link!r}.", advice=f"It has {listing(KINDS[name].links)}.")
    if "zi" in parameters:
        with_zeros = f"zero_inflated_{name}", f"hurdle_{name.removeprefix('truncated_')}"
        name = next((each for each in with_zeros if each in KINDS), name)
    return name, link or KINDS[name].links[0]
