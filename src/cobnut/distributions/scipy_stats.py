"""Stand-ins for `scipy.stats` calls in compiled code, with SciPy's parametrisations.

SciPy gives every family a standard form, and moves it with `loc` and `scale`. So does this module.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cobnut.compiler.errors import LEAVE_TO_PYTHON, CompileError
from cobnut.compiler.frontend.calling.calls import StandIn
from cobnut.compiler.frontend.registry import substitute_method
from cobnut.distributions import (
    bounded,
    categories,
    compound,
    counts,
    half_line,
    multivariate,
    real_line,
    scipy_families,
)
from cobnut.distributions.base import Distribution
from cobnut.distributions.extreme_value import GeneralisedExtremeValue, GeneralisedPareto
from cobnut.distributions.links import Given, real
from cobnut.distributions.numerics import LOG_2, Real, Truth, log_gamma, nan_unless, surely, times
from cobnut.distributions.quantiles import Tail, quantile


class _Mirrored(Distribution):
    """Minus a variable on the real line."""

    def __init__(self, base: Distribution) -> None:
        self.base = base

    def _logpdf(self, x: Real) -> Real:
        return self.base.logpdf(-x)

    def _logcdf(self, x: Real) -> Real:
        return self.base.logsf(-x)

    def _logsf(self, x: Real) -> Real:
        return self.base.logcdf(-x)


class _Unrolled(bounded.VonMises):
    """SciPy's cdf gains one with each whole turn."""

    def logcdf(self, x: Given) -> Real:
        return np.log(self.cdf(x))

    def logsf(self, x: Given) -> Real:
        return np.log(self.sf(x))

    def cdf(self, x: Given) -> Real:
        x = real(x)
        turns = np.round(x / math.tau)
        return turns + np.exp(super().logcdf(x - turns * math.tau))

    def sf(self, x: Given) -> Real:
        return self.cdf(-real(x))


class _Trials(counts.Geometric):
    """SciPy's geometric counts the success too."""

    lower: Real = 1.0

    def _logpdf(self, k: Real) -> Real:
        return super()._logpdf(k - 1.0)

    def _logsf(self, k: Real) -> Real:
        return super()._logsf(k - 1.0)


class _Chi(half_line.ChiSquare):
    """The square root of a chi-squared variable."""

    def _logpdf(self, x: Real) -> Real:
        constant = (1.0 - self.shape) * LOG_2 - log_gamma(self.shape)
        return times(2.0 * self.shape - 1.0, np.log(x)) - 0.5 * x**2 + constant

    def _logcdf(self, x: Real) -> Real:
        return super()._logcdf(x**2)

    def _logsf(self, x: Real) -> Real:
        return super()._logsf(x**2)


class _Triangular(Distribution):
    """On (0, 1), with its peak at `c`."""

    lower: Real = 0.0
    upper: Real = 1.0

    def __init__(self, c: Given) -> None:
        self.c = real(c)

    def valid(self) -> Truth:
        return (self.c >= 0) & (self.c <= 1)

    def _side(self, x: Real) -> tuple[Truth, Real, Real]:
        """Whether x is left of the peak; and how far it and the peak are from the end on that side."""
        is_left = (x < self.c) | (self.c == 1)
        return is_left, np.where(is_left, x, 1.0 - x), np.where(is_left, self.c, 1.0 - self.c)

    def _logpdf(self, x: Real) -> Real:
        _, distance, width = self._side(x)
        return np.log(2.0 * distance / width)

    def _logcdf(self, x: Real) -> Real:
        is_left, distance, width = self._side(x)
        return np.log(np.where(is_left, distance**2, x * (2.0 - x) - self.c) / width)

    def _logsf(self, x: Real) -> Real:
        is_left, distance, width = self._side(x)
        return np.where(is_left, np.log1p(-(distance**2) / width), np.log(distance**2 / width))


def _truncpareto(b: Real, c: Real) -> Distribution:
    return compound.Truncated(half_line.Pareto(1.0, b), None, c)


def _lomax(c: Real) -> Distribution:
    return GeneralisedPareto(0.0, 1.0 / real(c), 1.0 / real(c))


def _genextreme(c: Real) -> Distribution:
    return GeneralisedExtremeValue(0.0, 1.0, -real(c))


def _randint(low: Real, high: Real) -> Distribution:
    return counts.DiscreteUniform(low, real(high) - 1.0)


# SciPy's name for a family -> the names of its shape arguments, and its standard form given those.
UNIVARIATE: dict[str, tuple[str, Callable[..., Distribution]]] = {
    "norm": ("", real_line.Normal),
    "t": ("df", real_line.StudentT),
    "cauchy": ("", real_line.Cauchy),
    "laplace": ("", real_line.Laplace),
    "logistic": ("", real_line.Logistic),
    "skewnorm": ("a", partial(real_line.SkewNormal, 0.0, 1.0)),
    "gumbel_r": ("", real_line.Gumbel),
    "gumbel_l": ("", partial(_Mirrored, real_line.Gumbel())),
    "halfnorm": ("", half_line.HalfNormal),
    "halfcauchy": ("", half_line.HalfCauchy),
    "lognorm": ("s", partial(half_line.LogNormal, 0.0)),
    "expon": ("", half_line.Exponential),
    "gamma": ("a", half_line.Gamma),
    "erlang": ("a", half_line.Gamma),
    "invgamma": ("a", half_line.InverseGamma),
    "chi2": ("df", half_line.ChiSquare),
    "chi": ("df", _Chi),
    "maxwell": ("", partial(_Chi, 3.0)),
    "weibull_min": ("c", half_line.Weibull),
    "rayleigh": ("", partial(half_line.Weibull, 2.0, math.sqrt(2))),
    "pareto": ("b", partial(half_line.Pareto, 1.0)),
    "lomax": ("c", _lomax),
    "invgauss": ("mu", half_line.InverseGaussian),
    "wald": ("", partial(half_line.InverseGaussian, 1.0)),
    "genpareto": ("c", partial(GeneralisedPareto, 0.0, 1.0)),
    "genextreme": ("c", _genextreme),
    "beta": ("a b", bounded.Beta),
    "powerlaw": ("a", partial(bounded.Beta, shape2=1.0)),
    "arcsine": ("", partial(bounded.Beta, 0.5, 0.5)),
    "triang": ("c", _Triangular),
    "uniform": ("", bounded.Uniform),
    "loguniform": ("a b", bounded.LogUniform),
    "reciprocal": ("a b", bounded.LogUniform),
    "vonmises": ("kappa", partial(_Unrolled, 0.0)),
    "truncnorm": ("a b", partial(compound.Truncated, real_line.Normal())),
    "truncexpon": ("b", partial(compound.Truncated, half_line.Exponential(), None)),
    "truncpareto": ("b c", _truncpareto),
    "bernoulli": ("p", counts.Bernoulli),
    "binom": ("n p", counts.Binomial),
    "betabinom": ("n a b", counts.BetaBinomial),
    "poisson": ("mu", counts.Poisson),
    "nbinom": ("n p", counts.FailuresBeforeSuccesses),
    "geom": ("p", _Trials),
    "randint": ("low high", _randint),
    **scipy_families.FAMILIES,
}
_METHODS = ("logpdf", "pdf", "logpmf", "pmf", "logcdf", "cdf", "logsf", "sf")
_INVERSES = ("ppf", "isf")


class Frozen(StandIn):
    """A standard form with its `loc` and `scale`. None stands for one that was left out."""

    def __init__(self, name: str, shapes: list[Given], loc: Given, scale: Given) -> None:
        self._name, self._shapes = name, shapes
        self.standard, self.loc = UNIVARIATE[name][1](*shapes), loc
        self.scale = None if scale is None else real(scale)

    def _standardise(self, x: Given) -> Real:
        centred = real(x) if self.loc is None else real(x) - real(self.loc)
        if self.scale is None:
            return centred
        # Multiplying is faster, but only dividing puts a value on a bound exactly on it.
        is_bounded = not surely(np.isinf(self.standard.upper))
        with np.errstate(all="ignore"):
            return centred / self.scale if is_bounded else centred * (1.0 / self.scale)

    def _checked(self, value: Real) -> Real:
        return value if self.scale is None else nan_unless(self.scale > 0, value)

    def logpdf(self, x: Given) -> Real:
        with np.errstate(all="ignore"):
            value = self.standard.logpdf(self._standardise(x))
            return value if self.scale is None else value - np.log(self.scale)

    def pdf(self, x: Given) -> Real:
        return np.exp(self.logpdf(x))

    def logpmf(self, k: Given) -> Real:
        return self.logpdf(k)

    def pmf(self, k: Given) -> Real:
        return self.pdf(k)

    def logcdf(self, x: Given) -> Real:
        return self._checked(self.standard.logcdf(self._standardise(x)))

    def cdf(self, x: Given) -> Real:
        return self._checked(self.standard.cdf(self._standardise(x)))

    def logsf(self, x: Given) -> Real:
        return self._checked(self.standard.logsf(self._standardise(x)))

    def sf(self, x: Given) -> Real:
        return self._checked(self.standard.sf(self._standardise(x)))

    def _quantile(self, tail: Tail) -> Real:
        with np.errstate(all="ignore"):
            z = quantile(self._name, self.standard, [real(shape) for shape in self._shapes], tail)
            stretched = z if self.scale is None else z * self.scale
            return self._checked(stretched if self.loc is None else stretched + real(self.loc))

    def ppf(self, q: Given) -> Real:
        return self._quantile(Tail(real(q), is_upper=False))

    def isf(self, q: Given) -> Real:
        return self._quantile(Tail(real(q), is_upper=True))


def _family_name(family: Any) -> str:
    name: str = family.name
    if name not in UNIVARIATE or not type(family).__module__.startswith("scipy."):
        raise CompileError(
            f"The scipy.stats family {name} cannot be compiled with arguments that depend on parameters.",
            f"Write it out, or use one of: {', '.join(UNIVARIATE)}. {LEAVE_TO_PYTHON}",
        )
    return name


def _argument_names(name: str, is_discrete: bool, n_positional: int, keywords: tuple[str, ...]) -> list[str]:
    shapes = UNIVARIATE[name][0].split()
    names = [*shapes, "loc"] if is_discrete else [*shapes, "loc", "scale"]
    given = [*names[:n_positional], *keywords]
    is_repeated = len(set(given)) < len(given)
    if n_positional > len(names) or is_repeated or not set(shapes) <= set(given) <= set(names):
        raise CompileError(
            f"These are not the arguments of scipy.stats.{name}.", f"It takes {', '.join(names)}."
        )
    return given


def freeze(family: Any, *args: Given, **kwds: Given) -> Frozen:
    name = _family_name(family)
    names = _argument_names(name, hasattr(family, "pmf"), len(args), tuple(kwds))
    given = dict(zip(names, [*args, *kwds.values()], strict=True))
    shapes = [given[shape] for shape in UNIVARIATE[name][0].split()]
    return Frozen(name, shapes, given.get("loc"), given.get("scale"))


def _direct(method: str, value_name: str) -> Callable[..., Real]:
    def call(family: Any, *args: Real, **kwds: Real) -> Real:
        rest = {name: value for name, value in kwds.items() if name != value_name}
        value = kwds[value_name] if value_name in kwds else args[0]
        return getattr(freeze(family, *args[1:], **rest), method)(value)

    return call


def _through_frozen(method: str) -> Callable[..., Real]:
    def call(frozen: Any, x: Real | None = None, k: Real | None = None, q: Real | None = None) -> Real:
        value = x if x is not None else k if k is not None else q
        return getattr(freeze(frozen.dist, *frozen.args, **frozen.kwds), method)(value)

    return call


for _kind, _value_name in (("rv_continuous", "x"), ("rv_discrete", "k")):
    substitute_method(f"scipy.stats.{_kind}", "__call__", "freeze")(freeze)
    for _method in _METHODS:
        substitute_method(f"scipy.stats.{_kind}", _method)(_direct(_method, _value_name))
    for _method in _INVERSES:
        substitute_method(f"scipy.stats.{_kind}", _method)(_direct(_method, "q"))
for _method in (*_METHODS, *_INVERSES):
    substitute_method("scipy.stats.distributions.rv_frozen", _method)(_through_frozen(_method))


class FrozenJoint(StandIn):
    """A multivariate family. `arrange` turns SciPy's layout of the values into ours."""

    def __init__(self, distribution: Distribution, arrange: Callable[[Given], Real] = real) -> None:
        self.distribution, self.arrange = distribution, arrange

    def logpdf(self, x: Given) -> Real:
        return np.squeeze(self.distribution.logpdf(self.arrange(x)))[()]

    def pdf(self, x: Given) -> Real:
        return np.exp(self.logpdf(x))

    def logpmf(self, x: Given) -> Real:
        return self.distribution.logpdf(x)

    def pmf(self, x: Given) -> Real:
        return np.exp(self.logpmf(x))


def _as_matrix(spread: Given, order: int) -> Real:
    spread = real(spread)
    return spread if np.ndim(spread) == 2 else np.eye(order) * spread


class _MaybeSingular(Distribution):
    """A normal on the span of its covariance, with SciPy's thresholds."""

    def __init__(self, mean: Real, cov: Real) -> None:
        self.mean, self.cov = mean, np.asarray(cov)

    def logpdf(self, x: Given) -> Real:
        sizes = np.linalg.eigvalsh(self.cov)
        least = 1e6 * 2.0**-52 * np.max(np.abs(sizes))
        if sizes[0] < -least:
            raise ValueError("The input matrix must be symmetric positive semidefinite.")
        if sizes[0] > least:  # eigenvectors have no derivative where their values meet
            return multivariate.MultivariateNormal(self.mean, self.cov).logpdf(x)
        sizes, axes = np.linalg.eigh(self.cov)
        is_kept, squares = sizes > least, ((real(x) - self.mean) @ axes) ** 2
        sizes = np.where(is_kept, sizes, 1.0)
        terms = np.where(is_kept, squares / sizes + np.log(math.tau * sizes), 0.0)
        is_in_span = np.sum(np.where(is_kept, 0.0, squares), axis=-1) < (1e3 * least) ** 2
        return np.where(is_in_span, -0.5 * np.sum(terms, axis=-1), -np.inf)[()]


def _elliptical(location: Given, spread: Given, allow_singular: bool, df: Given = None) -> FrozenJoint:
    if allow_singular and df is not None:
        raise CompileError("allow_singular=True cannot be compiled.", "Add a small number to the diagonal.")
    spread = real(1.0 if spread is None else spread)
    order = (
        np.size(real(location)) if location is not None else (np.shape(spread)[0] if np.ndim(spread) else 1)
    )
    mean, cov = 0.0 if location is None else location, _as_matrix(spread, order)

    def arrange(x: Given) -> Real:
        x = real(x)
        return np.reshape(x, (-1, 1)) if order == 1 and np.ndim(x) < 2 else x

    if allow_singular:
        return FrozenJoint(_MaybeSingular(real(mean), cov), arrange)
    if df is None:
        return FrozenJoint(multivariate.MultivariateNormal(mean, cov), arrange)
    return FrozenJoint(multivariate.MultivariateT(df, mean, cov), arrange)


def _multivariate_normal(
    mean: Given = None, cov: Given = 1.0, allow_singular: bool = False, seed: object = None
) -> FrozenJoint:
    return _elliptical(mean, cov, allow_singular)


def _multivariate_t(
    loc: Given = None,
    shape: Given = 1.0,
    df: Given = 1.0,
    allow_singular: bool = False,
    seed: object = None,
) -> FrozenJoint:
    return _elliptical(loc, shape, allow_singular, df)


def _dirichlet(alpha: Real, seed: object = None) -> FrozenJoint:
    def arrange(x: Given) -> Real:
        # SciPy has the components first, and lets the last one be left out.
        x = np.transpose(real(x))
        if x.shape[-1] == np.shape(alpha)[0]:
            return x
        return np.concatenate([x, 1.0 - np.sum(x, axis=-1, keepdims=True)], axis=-1)

    return FrozenJoint(multivariate.Dirichlet(alpha), arrange)


def _multinomial(n: Real, p: Real, seed: object = None) -> FrozenJoint:
    # SciPy replaces the last probability when the sum is not one.
    p = np.asarray(real(p))
    rest = 1.0 - np.sum(p[..., :-1], axis=-1, keepdims=True)
    last = np.where(np.abs(rest - p[..., -1:]) > 1e-15, rest, p[..., -1:])
    return FrozenJoint(categories.Multinomial(n, np.concatenate([p[..., :-1], last], axis=-1)))


def _wishart(family: type[multivariate.Wishart], df: Real, scale: Real, seed: object = None) -> FrozenJoint:
    return FrozenJoint(family(df, _as_matrix(scale, len(np.atleast_1d(scale)))))


# SciPy's name -> how to freeze it, and the attributes of SciPy's frozen object that hold those arguments.
JOINT: dict[str, tuple[Callable[..., FrozenJoint], tuple[str, ...]]] = {
    "multivariate_normal": (_multivariate_normal, ("mean", "cov", "allow_singular")),
    "multivariate_t": (_multivariate_t, ("loc", "shape", "df")),
    "dirichlet": (_dirichlet, ("alpha",)),
    "multinomial": (_multinomial, ("n", "p")),
    "invwishart": (partial(_wishart, multivariate.InverseWishart), ("df", "scale")),
    "wishart": (partial(_wishart, multivariate.Wishart), ("df", "scale")),
}


def _register_joint(name: str, method: str) -> None:
    build, attributes = JOINT[name]

    def freeze_joint(family: object, *args: Real, **kwds: Real) -> FrozenJoint:
        return build(*args, **kwds)

    def direct(family: object, x: Real, *args: Real, **kwds: Real) -> Real:
        return getattr(build(*args, **kwds), method)(x)

    def through_frozen(frozen: Any, x: Real) -> Real:
        return getattr(build(*[getattr(frozen, attribute) for attribute in attributes]), method)(x)

    substitute_method(f"scipy.stats._multivariate.{name}_gen", "__call__")(freeze_joint)
    substitute_method(f"scipy.stats._multivariate.{name}_gen", method)(direct)
    substitute_method(f"scipy.stats._multivariate.{name}_frozen", method)(through_frozen)


for _name in JOINT:
    for _method in ("logpmf", "pmf") if _name == "multinomial" else ("logpdf", "pdf"):
        _register_joint(_name, _method)
