"""Probability distributions, each under its own name and then those of R, rethinking and Stan.

A spelling is the family itself where the arguments agree, and otherwise a function that translates them.
"""

from collections.abc import Callable

import numpy as np

from cobnut.distributions import (
    bounded,
    categories,
    compound,
    counts,
    extreme_value,
    half_line,
    neighbours,
    real_line,
    regression,
    serial,
)
from cobnut.distributions import multivariate as vectors
from cobnut.distributions.base import Distribution
from cobnut.distributions.links import Given, Log, argument, real
from cobnut.distributions.numerics import surely

_IMPORTED = set(globals())


def _folded(
    whole: Callable[..., Distribution], half: Callable[..., Distribution], *given: Given
) -> Distribution:
    """One argument is the scale. Two are a location and a scale, cut off at zero as in rethinking."""
    arguments = [real(value) for value in given if value is not None]
    if len(arguments) > 2:
        raise TypeError("Give a scale, or a location and a scale.")
    if len(arguments) < 2 or (np.ndim(arguments[0]) == 0 and surely(arguments[0] == 0)):
        return half(*arguments[-1:])
    return compound.Truncated(whole(*arguments), lower=0.0)


def half_normal(first: Given = None, second: Given = None, /, *, sd: Given = None) -> Distribution:
    """A normal above zero: `(sd)`, or `(mean, sd)`."""
    return _folded(real_line.Normal, half_line.HalfNormal, first, second, sd)


def half_cauchy(first: Given = None, second: Given = None, /, *, scale: Given = None) -> Distribution:
    """A Cauchy above zero: `(scale)`, or `(location, scale)`."""
    return _folded(real_line.Cauchy, half_line.HalfCauchy, first, second, scale)


def std_normal() -> Distribution:
    """`normal(0, 1)`."""
    return real_line.Normal()


def dstudent(nu: Given = 2.0, mu: Given = 0.0, sigma: Given = 1.0) -> Distribution:
    """`student_t` with rethinking's names."""
    return real_line.StudentT(nu, mu, sigma)


def dt(df: Given) -> Distribution:
    """R's standard t."""
    return real_line.StudentT(df)


def dbeta2(prob: Given, theta: Given) -> Distribution:
    """A beta with mean `prob`, whose shapes sum to `theta`."""
    mean = argument("prob", prob)
    return bounded.Beta(mean.value * real(theta), mean.complement * real(theta))


def dgamma2(mu: Given, scale: Given) -> Distribution:
    """A gamma with mean `mu`."""
    return half_line.Gamma(real(mu) / real(scale), scale=scale)


def dbetabinom(size: Given, prob: Given, theta: Given) -> Distribution:
    """A beta-binomial with mean probability `prob`, whose shapes sum to `theta`."""
    mean = argument("prob", prob)
    return counts.BetaBinomial(size, mean.value * real(theta), mean.complement * real(theta))


def dgampois(mu: Given, scale: Given) -> Distribution:
    """As `ulam` fits it and the book describes it: the variance is `mu + mu**2 / scale`."""
    return counts.NegativeBinomial(mu, scale)


def dnbinom(size: Given, prob: Given = None, mu: Given = None) -> Distribution:
    """R's: the failures before `size` successes, by `prob` or by the mean `mu`."""
    if (prob is None) == (mu is None):
        raise TypeError("Give prob or mu, and only one of them.")
    return counts.NegativeBinomial(mu, size) if prob is None else counts.FailuresBeforeSuccesses(size, prob)


def neg_binomial(alpha: Given, beta: Given) -> Distribution:
    """Stan's, with mean alpha / beta."""
    return counts.NegativeBinomial(real(alpha) / real(beta), alpha)


def neg_binomial_2_log(eta: Given, phi: Given) -> Distribution:
    """`negative_binomial` with mean exp(eta)."""
    return counts.NegativeBinomial(Log(eta), phi)


def poisson_log(eta: Given) -> Distribution:
    """`poisson(log_rate=eta)`."""
    return counts.Poisson(log_rate=eta)


def bernoulli_logit(eta: Given) -> Distribution:
    """`bernoulli(logit=eta)`."""
    return counts.Bernoulli(logit=eta)


def binomial_logit(size: Given, eta: Given) -> Distribution:
    """`binomial(size, logit=eta)`."""
    return counts.Binomial(size, logit=eta)


def categorical_logit(eta: Given) -> Distribution:
    """`categorical(logit=eta)`."""
    return categories.Categorical(logit=eta)


def multinomial(first: Given = None, /, prob: Given = None, *, size: Given = None) -> Distribution:
    """`multinomial(size, prob)`, or Stan's `multinomial(prob)`."""
    if prob is None:
        return categories.Multinomial(size, first)
    return categories.Multinomial(size if first is None else first, prob)


def zero_inflated_poisson(p_zero: Given, rate: Given) -> Distribution:
    """0 with probability `p_zero`, and otherwise Poisson."""
    return counts.ZeroInflated(p_zero, counts.Poisson(rate))


def dzipois(p: Given, rate: Given) -> Distribution:
    """`zero_inflated_poisson` with rethinking's names."""
    return zero_inflated_poisson(p, rate)


def zero_inflated_binomial(p_zero: Given, size: Given, prob: Given) -> Distribution:
    """0 with probability `p_zero`, and otherwise binomial."""
    return counts.ZeroInflated(p_zero, counts.Binomial(size, prob))


def multi_normal(mu: Given, Sigma: Given, sigma: Given = None) -> Distribution:
    """Stan's `(mu, covariance)`, or rethinking's `(mu, correlation, scales)`."""
    if sigma is None:
        return vectors.MultivariateNormal(mu, Sigma)
    return vectors.MultivariateNormal(mu, corr=Sigma, sd=sigma)


def dmvnorm(mean: Given, sigma: Given) -> Distribution:
    """`multivariate_normal` with covariance `sigma`."""
    return vectors.MultivariateNormal(mean, sigma)


def dmvnorm2(Mu: Given, sigma: Given, Rho: Given) -> Distribution:
    """`multivariate_normal` with scales `sigma` and correlation `Rho`."""
    return vectors.MultivariateNormal(Mu, corr=Rho, sd=sigma)


def multi_normal_cholesky(mu: Given, L: Given, sigma: Given = None) -> Distribution:
    """By a Cholesky factor of the covariance; or of the correlation, with scales `sigma`."""
    return vectors.MultivariateNormal(mu, cholesky=L, sd=sigma)


def dgpareto(u: Given = 0.0, shape: Given = 1.0, scale: Given = 1.0) -> Distribution:
    """`generalised_pareto` above `u`, in rethinking's order."""
    return extreme_value.GeneralisedPareto(u, scale, shape)


normal = dnorm = real_line.Normal
student_t = real_line.StudentT
cauchy = dcauchy = real_line.Cauchy
laplace = dlaplace = double_exponential = real_line.Laplace
logistic = dlogis = real_line.Logistic
skew_normal = real_line.SkewNormal
gumbel = dgumbel = real_line.Gumbel
dhalfnorm = half_normal
dhalfcauchy = half_cauchy
lognormal = dlnorm = half_line.LogNormal
exponential = dexp = half_line.Exponential
gamma = dgamma = half_line.Gamma
inverse_gamma = dinvgamma = inv_gamma = half_line.InverseGamma
chi_square = dchisq = half_line.ChiSquare
weibull = dweibull = half_line.Weibull
pareto = dpareto = half_line.Pareto
inverse_gaussian = dinvgauss = half_line.InverseGaussian
generalised_pareto = extreme_value.GeneralisedPareto
generalised_extreme_value = dgev = extreme_value.GeneralisedExtremeValue
beta = dbeta = bounded.Beta
beta_proportion = dbeta2
uniform = dunif = bounded.Uniform
log_uniform = bounded.LogUniform
von_mises = dvonmises = bounded.VonMises
bernoulli = dbern = counts.Bernoulli
binomial = dbinom = counts.Binomial
beta_binomial = counts.BetaBinomial
poisson = dpois = counts.Poisson
negative_binomial = neg_binomial_2 = counts.NegativeBinomial
gamma_poisson = dgampois
geometric = dgeom = counts.Geometric
discrete_uniform = discrete_range = counts.DiscreteUniform
zero_inflated = counts.ZeroInflated
dzibinom = zero_inflated_binomial
categorical = dcategorical = categories.Categorical
ordered_logistic = dordlogit = categories.OrderedLogistic
ordered_probit = categories.OrderedProbit
ordered_cloglog = categories.OrderedCloglog
dmultinom = categories.Multinomial
multivariate_normal = vectors.MultivariateNormal
multivariate_t = multi_student_t = vectors.MultivariateT
dirichlet = ddirichlet = vectors.Dirichlet
lkj = dlkjcorr = lkj_corr = vectors.LKJ
lkj_cholesky = lkj_corr_cholesky = vectors.LKJCholesky
wishart = vectors.Wishart
inverse_wishart = inv_wishart = vectors.InverseWishart
random_walk = neighbours.RandomWalk
ar1 = neighbours.Autoregressive
autoregression = neighbours.Autoregression
icar = neighbours.ICAR
serial_normal = serial.SerialNormal
truncated = compound.Truncated
censored = compound.Censored
mixture = compound.Mixture
hurdle = regression.Hurdle
weighted = regression.Weighted
coefficients = regression.Coefficients

# Every name above is a family, except those that are imported or private.
FAMILIES: dict[str, Callable[..., Distribution]] = {
    name: value for name, value in globals().items() if name not in _IMPORTED and not name.startswith("_")
}


def __dir__() -> list[str]:
    return list(FAMILIES)
