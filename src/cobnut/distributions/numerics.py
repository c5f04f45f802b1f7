"""Pieces of log densities that stay accurate where the textbook formula does not.

Each has a cheap common path. SciPy is imported only by the functions that need it.
"""

import math

import numpy as np

from cobnut.compiler.runtime.intrinsics import is_known

# A number or an array, known now or only at run time.
Real = np.ndarray | float
Floats = np.ndarray | np.float64  # the same in NumPy's own types, which have a shape
Truth = np.ndarray | np.bool_ | bool

LOG_2 = math.log(2)
LOG_ROOT_TAU = 0.5 * math.log(math.tau)

# Below this, sums of log gamma functions lose less than 1e-10 to cancellation.
MODERATE = 2e4
# Above this, three terms of Stirling's series are exact to rounding.
_STIRLING_FROM = 100.0
# SciPy's incomplete gamma and beta functions lose digits as they near underflow.
_UNDERFLOW = 1e-250
# So far out in a tail, a continued fraction has converged long before this many steps.
_FRACTION_DEPTH = 20


def surely(condition: Truth) -> bool:
    """Whether `condition` holds everywhere, as far as the data alone can tell."""
    return is_known(condition) and bool(np.all(condition))


def choose(condition: Truth, chosen: Real, otherwise: Real) -> Real:
    """`np.where`, free when the data show that the condition never holds. `otherwise` sets the shape."""
    if surely(np.logical_not(condition)):
        return otherwise
    return np.where(condition, chosen, otherwise)[()]


def nan_unless(valid: Truth, value: Real) -> Real:
    # Added, not selected, so that a check on one scalar stays outside the loop over rows.
    return value if surely(valid) else value + np.where(valid, 0.0, np.nan)


def times(factor: Real, logarithm: Real) -> Real:
    """`factor * logarithm`, where zero times infinity is zero."""
    if is_known(factor):
        return factor * choose(factor == 0, 0.0, logarithm)
    # A factor that passes through zero keeps its derivative.
    return factor * choose(np.isinf(logarithm) & (factor == 0), 0.0, logarithm)


def is_count(n: Real) -> Truth:
    return (n >= 0) & (n == np.floor(n))


def across(x: Real) -> np.ndarray:
    """With a new last axis, to meet a vector of categories or nodes."""
    return np.asarray(x)[..., None]


def softplus(x: Real) -> Floats:
    return np.logaddexp(0.0, x)


def log1m_exp(x: Real) -> Real:
    """log(1 - exp(x)) for x <= 0."""
    return np.where(x > -LOG_2, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))[()]


def log_diff_exp(a: Real, b: Real) -> Real:
    """log(exp(a) - exp(b)) for a >= b."""
    return choose(b == -np.inf, a, a + log1m_exp(b - a))


def log_sum_exp(x: Real) -> Real:
    """Over the last axis."""
    top = np.max(x, axis=-1)
    top = np.where(np.isfinite(top), top, 0.0)
    return top + np.log(np.sum(np.exp(x - across(top)), axis=-1))


def log_gamma(x: Real) -> Real:
    """For positive x."""
    if np.ndim(x) == 0:
        return math.inf if x <= 0 or x > 1e305 else math.lgamma(x)
    from scipy.special import gammaln

    return gammaln(x)


def log_ndtr(z: Real) -> Floats:
    from scipy import special

    return special.log_ndtr(z)


def _stirling_series(x: Real) -> Real:
    inverse = 1.0 / x
    square = inverse * inverse
    return inverse * (1 / 12 - square * (1 / 360 - square / 1260))


def log_beta(a: Real, b: Real) -> Real:
    if np.all(a < _STIRLING_FROM) and np.all(b < _STIRLING_FROM):
        return log_gamma(a) + log_gamma(b) - log_gamma(a + b)
    small: Real = np.where(a < b, a, b)
    big: Real = np.where(a < b, b, a)
    total = small + big
    stirling = (total - 0.5) * np.log1p(small / big) + small * (np.log(big) - 1.0)
    stirling = stirling + (_stirling_series(total) - _stirling_series(big))
    return log_gamma(small) - np.where(big < _STIRLING_FROM, log_gamma(total) - log_gamma(big), stirling)


def log_multichoose(a: Real, k: Real) -> Real:
    """log of a (a + 1) ... (a + k - 1) / k!"""
    if np.all(a < MODERATE) and np.all(k < MODERATE):
        return log_gamma(a + k) - log_gamma(a) - log_gamma(k + 1.0)
    if np.ndim(a) == 0 and surely(k < MODERATE):  # far less code than the general form
        rising = (a + k - 0.5) * np.log1p(k / a) + k * (np.log(a) - 1.0) - k / (12.0 * a) / (a + k)
        return rising - log_gamma(k + 1.0)
    return -np.log(a + k) - log_beta(a, k + 1.0)


def poisson_log_mass(k: Real, mean: Real, log_mean: Real) -> Real:
    direct = times(k, log_mean) - mean - log_gamma(k + 1.0)
    if np.all(k < MODERATE):
        return direct
    # Stirling's formula lets the huge terms cancel on paper.
    excess = mean - k
    log_ratio = np.where(excess > -0.5 * k, np.log1p(excess / k), log_mean - np.log(k))
    large = k * log_ratio - excess - 0.5 * np.log(k) - LOG_ROOT_TAU - _stirling_series(k)
    return np.where(k < MODERATE, direct, large)


def _gauss_fraction(a: Real, x: Real, b_times_x: Real) -> Real:
    """The continued fraction of the incomplete beta function; with x = 0, of the lower gamma function."""
    tail = 1.0 + 0.0 * (a + x + b_times_x)
    for step in range(_FRACTION_DEPTH):
        m = _FRACTION_DEPTH - step
        even = m * (b_times_x - m * x) / ((a + 2 * m - 1) * (a + 2 * m))
        odd = (a + m - 1) * (b_times_x + (a + m - 1) * x) / ((a + 2 * m - 2) * (a + 2 * m - 1))
        tail = 1.0 - odd / (1.0 + even / tail)
    return a * tail


def _legendre_fraction(a: Real, x: Real) -> Real:
    """The continued fraction of the upper incomplete gamma function."""
    tail = 0.0 * (a + x)
    for step in range(_FRACTION_DEPTH):
        m = _FRACTION_DEPTH - step
        tail = m * (m - a) / (x + 2 * m + 1 - a - tail)
    return x + 1 - a - tail


def log_gamma_tail(a: Real, x: Real, upper: bool) -> Real:
    """The log of the regularised incomplete gamma function, below or above x."""
    from scipy.special import gammainc, gammaincc

    tail, other_tail = (gammaincc, gammainc) if upper else (gammainc, gammaincc)
    mass = tail(a, x)
    result = np.log(mass)
    if np.any(mass > 0.999):
        result = np.where(mass > 0.999, np.log1p(-other_tail(a, x)), result)
    far = (mass < _UNDERFLOW) & (x > 0) & (x < np.inf)
    if np.any(far):
        x = np.where(far, x, 2.0 * a + 2.0 if upper else 0.5 * a)
        fraction = _legendre_fraction(a, x) if upper else _gauss_fraction(a, 0.0, x)
        result = np.where(far, a * np.log(x) - x - log_gamma(a) - np.log(fraction), result)
    return result


def log_beta_tail(a: Real, b: Real, x: Real, complement: Real) -> Real:
    """The log of the regularised incomplete beta function up to x. `complement` is 1 - x, unrounded."""
    from scipy.special import betainc

    mass = betainc(a, b, x)
    result = np.log(mass)
    # Where x has rounded to one, only its complement still says how much mass is left.
    use_other = (mass > 0.999) & (x > 1e-4) | (mass > 1e-3) & (complement < 1e-4)
    if np.any(use_other):
        result = np.where(use_other, np.log1p(-betainc(b, a, complement)), result)
    far = (mass < _UNDERFLOW) & (x > 0)
    if np.any(far):
        safe = np.where(far, x, 0.5 * a / (a + b))
        log_complement = np.where(safe < 0.5, np.log1p(-safe), np.log(complement))
        front = a * np.log(safe) + b * log_complement - log_beta(a, b)
        result = np.where(far, front - np.log(_gauss_fraction(a, safe, b * safe)), result)
    lopsided = a > 1e6 * (b + 1.0)
    if np.any(lopsided):
        # All the mass is so near one that x cannot resolve it, and the gamma limit is exact to rounding.
        limit = log_gamma_tail(b, -(a + 0.5 * (b - 1.0)) * np.log1p(-complement), upper=True)
        result = np.where(lopsided & (complement < 1e-4), limit, result)
    return result
