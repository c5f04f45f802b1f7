"""Families of vectors, along the last axis, and of matrices."""

import math

import numpy as np

from cobnut.distributions.base import Distribution, Rng, Shape, check_length
from cobnut.distributions.categories import SIMPLEX_SLACK
from cobnut.distributions.links import Given, real
from cobnut.distributions.numerics import LOG_2, LOG_ROOT_TAU, Real, Truth, across, log_beta, log_gamma, times


def _square(matrix: Given, name: str) -> np.ndarray:
    matrix = real(matrix)
    if not isinstance(matrix, np.ndarray) or matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{name} must be a square matrix, not of shape {np.shape(matrix)}.")
    return matrix


def _factor(cov: Given, cholesky: Given, sd: Given, corr: Given) -> np.ndarray:
    """The lower Cholesky factor of a covariance that was given in any one of its forms."""
    if (cov is not None) + (cholesky is not None) + (corr is not None) != 1:
        raise TypeError("Give one of cov, cholesky, and corr with sd.")
    if cholesky is not None:
        factor = np.tril(_square(cholesky, "The Cholesky factor"))
    else:
        matrix = _square(cov, "The covariance") if corr is None else _square(corr, "The correlation")
        factor = np.linalg.cholesky(matrix)
    if sd is None:
        return factor
    sd = real(sd)
    if np.shape(sd) not in ((), factor.shape[:1]):
        raise ValueError(f"The scales must be a vector of length {len(factor)}, not of shape {np.shape(sd)}.")
    return across(sd) * factor


def solve_lower(factor: Real, right: Real) -> np.ndarray:
    from scipy.linalg import solve_triangular

    return solve_triangular(factor, right, lower=True, check_finite=False)


def _half_log_determinant(factor: Real) -> Real:
    return np.sum(np.log(np.diag(factor)))


class MultivariateNormal(Distribution):
    """From a covariance, from its lower Cholesky factor, or from scales `sd` with a correlation matrix."""

    event_ndim = 1

    def __init__(
        self,
        mean: Given,
        cov: Given = None,
        *,
        cholesky: Given = None,
        sd: Given = None,
        corr: Given = None,
    ) -> None:
        self.location, self.factor = real(mean), _factor(cov, cholesky, sd, corr)
        if np.shape(self.location)[-1:] not in ((), (1,), self.factor.shape[:1]):
            raise ValueError(
                f"The mean has length {self.location.shape[-1]}, not the covariance's {len(self.factor)}."
            )

    @property
    def batch_shape(self) -> Shape:
        return np.shape(self.location)[:-1]

    def valid(self) -> Truth:
        return np.all(np.diag(self.factor) > 0)

    def standard_logpdf(self, squared_length: Real) -> Real:
        return -0.5 * squared_length - len(self.factor) * LOG_ROOT_TAU

    def _logpdf(self, x: Real) -> Real:
        order = len(self.factor)
        check_length(x, order)
        residual = x - self.location
        if residual.ndim == 1:
            squared_length = np.sum(solve_lower(self.factor, residual) ** 2)
        else:
            whitened = solve_lower(self.factor, residual.reshape(-1, order).T)
            squared_length = np.sum(whitened**2, axis=0).reshape(residual.shape[:-1])
        return self.standard_logpdf(squared_length) - _half_log_determinant(self.factor)

    def _centred_draw(self, rng: Rng, shape: Shape) -> Real:
        return rng.standard_normal((*shape, len(self.factor))) @ self.factor.T

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        return self.location + self._centred_draw(rng, shape)


class MultivariateT(MultivariateNormal):
    """`cov` is the scale matrix; the covariance is `df / (df - 2)` times that."""

    def __init__(
        self,
        df: Given,
        mean: Given,
        cov: Given = None,
        *,
        cholesky: Given = None,
        sd: Given = None,
        corr: Given = None,
    ) -> None:
        self.df = np.minimum(real(df), 1e100)
        super().__init__(mean, cov, cholesky=cholesky, sd=sd, corr=corr)

    @property
    def batch_shape(self) -> Shape:
        return np.broadcast_shapes(np.shape(self.df), np.shape(self.location)[:-1])

    def valid(self) -> Truth:
        return super().valid() & (self.df > 0)

    def standard_logpdf(self, squared_length: Real) -> Real:
        half = 0.5 * len(self.factor)
        constant = log_gamma(half) - log_beta(0.5 * self.df, half) - half * np.log(math.pi * self.df)
        return constant - (0.5 * self.df + half) * np.log1p(squared_length / self.df)

    def _centred_draw(self, rng: Rng, shape: Shape) -> Real:
        return super()._centred_draw(rng, shape) * across(np.sqrt(self.df / rng.chisquare(self.df, shape)))


class Dirichlet(Distribution):
    """Shares that sum to one, with means in proportion to `alpha`."""

    event_ndim = 1
    geometry = "simplex"

    def __init__(self, alpha: Given) -> None:
        self.alpha = real(alpha)

    @property
    def batch_shape(self) -> Shape:
        return np.shape(self.alpha)[:-1]

    def valid(self) -> Truth:
        return np.all(np.atleast_1d(self.alpha) > 0, axis=-1)

    def excludes(self, x: Real) -> Truth:
        return np.any(x < 0, axis=-1) | (np.abs(np.sum(x, axis=-1) - 1.0) > SIMPLEX_SLACK)

    def _logpdf(self, x: Real) -> Real:
        alpha = self.alpha + np.zeros(np.shape(x)[-1])
        check_length(x, alpha.shape[-1])
        constant = log_gamma(np.sum(alpha, axis=-1)) - np.sum(log_gamma(alpha), axis=-1)
        return constant + np.sum(times(alpha - 1.0, np.log(x)), axis=-1)

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        if np.ndim(self.alpha) == 0:
            raise ValueError("To draw from a Dirichlet, give alpha as a vector.")
        # Gamma draws with a tiny shape underflow, so they are made on the log scale.
        shape = (*shape, self.alpha.shape[-1])
        logs = np.log(rng.standard_gamma(self.alpha + 1.0, shape))
        logs -= rng.standard_exponential(shape) / self.alpha
        weights = np.exp(logs - logs.max(axis=-1, keepdims=True))
        return weights / weights.sum(axis=-1, keepdims=True)


class LKJCholesky(Distribution):
    """The lower Cholesky factor of an LKJ correlation matrix. Only draws need `order`."""

    event_ndim = 2
    geometry = "correlation factor"

    def __init__(self, eta: Given = 1.0, *, order: int | None = None) -> None:
        self.eta, self.order = real(eta), order

    def valid(self) -> Truth:
        return self.eta > 0

    def _partial_shapes(self, order: int) -> Real:
        """The partial correlations in column j are symmetric betas on (-1, 1), with these shapes."""
        return self.eta + 0.5 * np.arange(order - 2, -1, -1)

    def _log_normaliser(self, order: int) -> Real:
        shapes = self._partial_shapes(order)
        return np.sum(np.arange(order - 1, 0, -1) * ((2.0 * shapes - 1.0) * LOG_2 + log_beta(shapes, shapes)))

    def excludes(self, x: Real) -> Truth:
        return np.any(np.abs(np.sum(np.tril(x) ** 2, axis=-1) - 1.0) > SIMPLEX_SLACK, axis=-1)

    def _logpdf(self, x: Real) -> Real:
        order = len(_square(x, "The value of an LKJ distribution"))
        powers = np.arange(order - 1, -1, -1) + 2.0 * (self.eta - 1.0)
        return np.sum(powers * np.log(np.diag(x))) - self._log_normaliser(order)

    def _draw(self, rng: Rng, shape: Shape) -> np.ndarray:
        if self.order is None:
            raise ValueError("To draw from an LKJ distribution, give its order=.")
        shapes = np.append(self._partial_shapes(self.order), 1.0)
        partial = np.tril(2.0 * rng.beta(shapes, shapes, (*shape, self.order, self.order)) - 1.0, -1)
        left = np.ones_like(partial)
        left[..., 1:] = np.cumprod(1.0 - partial[..., :-1] ** 2, axis=-1)
        return (partial + np.eye(self.order)) * np.sqrt(left)


class LKJ(LKJCholesky):
    """Correlation matrices, with density proportional to `det ** (eta - 1)`."""

    geometry = "correlation"

    def excludes(self, x: Real) -> Truth:
        return np.any(np.abs(np.diag(x) - 1.0) > SIMPLEX_SLACK)

    def _logpdf(self, x: Real) -> Real:
        factor = np.linalg.cholesky(_square(x, "The value of an LKJ distribution"))
        return 2.0 * (self.eta - 1.0) * _half_log_determinant(factor) - self._log_normaliser(len(factor))

    def _draw(self, rng: Rng, shape: Shape) -> np.ndarray:
        factor = super()._draw(rng, shape)
        return factor @ factor.mT


class Wishart(Distribution):
    """A covariance matrix with mean df * scale."""

    event_ndim = 2
    geometry = "covariance"

    def __init__(self, df: Given, scale: Given) -> None:
        self.df, self.factor = real(df), np.linalg.cholesky(_square(scale, "The scale"))

    @property
    def batch_shape(self) -> Shape:
        return ()

    def valid(self) -> Truth:
        return self.df > len(self.factor) - 1

    def _log_density(self, inner: Real, outer: Real, of_value: Real) -> Real:
        """In terms of the trace and determinant of `outer^-1 inner`, which are Cholesky factors."""
        order = len(self.factor)
        log_multigamma = np.sum(log_gamma(0.5 * (self.df - np.arange(order))))
        constant = 0.5 * order * (self.df * LOG_2 + 0.5 * (order - 1) * math.log(math.pi)) + log_multigamma
        ratio = self.df * (_half_log_determinant(inner) - _half_log_determinant(outer))
        trace = np.sum(solve_lower(outer, inner) ** 2)
        return ratio - 0.5 * trace - (order + 1) * _half_log_determinant(of_value) - constant

    def _logpdf(self, x: Real) -> Real:
        of_value = np.linalg.cholesky(_square(x, "The value"))
        return self._log_density(of_value, self.factor, of_value)

    def _bartlett(self, rng: Rng, shape: Shape) -> Real:
        order = len(self.factor)
        diagonal = np.sqrt(rng.chisquare(self.df - np.arange(order), (*shape, order)))
        return np.tril(rng.standard_normal((*shape, order, order)), -1) + across(diagonal) * np.eye(order)

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        root = self.factor @ self._bartlett(rng, shape)
        return root @ root.mT


class InverseWishart(Wishart):
    """A matrix whose inverse is Wishart, with the inverse of `scale`."""

    def _logpdf(self, x: Real) -> Real:
        of_value = np.linalg.cholesky(_square(x, "The value"))
        return self._log_density(self.factor, of_value, of_value)

    def _draw(self, rng: Rng, shape: Shape) -> Real:
        root = self.factor @ np.linalg.inv(self._bartlett(rng, shape)).mT
        return root @ root.mT
