"""What `scipy.stats` says of a sample, and distances between two vectors, in the compiled subset."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.calling.calls import StandIn
from cobnut.compiler.frontend.registry import substitute, substitute_method
from cobnut.library.arguments import require_vectors
from cobnut.library.signatures import Axis, Matrix, Numeric, Vector


def _standard_moment(a: Numeric, order: int, axis: Axis) -> Numeric:
    deviations = np.asarray(a) - np.mean(np.asarray(a), axis, keepdims=True)
    return np.mean(deviations**order, axis) / np.mean(deviations**2, axis) ** (order / 2)


@substitute("scipy.stats.skew")
def _skew(a: Numeric, axis: Axis = 0) -> Numeric:
    return _standard_moment(a, 3, axis)


@substitute("scipy.stats.kurtosis")
def _kurtosis(a: Numeric, axis: Axis = 0, fisher: bool = True) -> Numeric:
    return _standard_moment(a, 4, axis) - (3 if fisher else 0)


@substitute("scipy.stats.entropy")
def _entropy(pk: Vector, qk: Vector | None = None, base: float | None = None, axis: Axis = 0) -> Numeric:
    from scipy.special import entr, rel_entr

    given = [np.asarray(pk)] if qk is None else np.broadcast_arrays(pk, qk)
    shares = [weights / np.sum(weights, axis, keepdims=True) for weights in list(given)]
    total = np.sum(entr(*shares) if qk is None else rel_entr(*shares), axis)
    return total if base is None else total / np.log(base)


class _Correlation(StandIn):
    """`pearsonr`'s result, which also unpacks as a pair."""

    def __init__(self, x: Vector, y: Vector) -> None:
        from scipy.special import betainc

        require_vectors("pearsonr", x, y)
        self.statistic = self.correlation = np.corrcoef(x, y)[0, 1]
        shape = len(x) / 2 - 1
        self.pvalue = 2 * betainc(shape, shape, (1 - np.abs(self.statistic)) / 2) if shape else 1.0

    def __getitem__(self, position: int) -> float:
        return (self.statistic, self.pvalue)[position]

    def __iter__(self) -> Any:
        return iter((self.statistic, self.pvalue))


substitute("scipy.stats.pearsonr")(_Correlation)


def _log_kernel_density(kde: Any, x: Numeric) -> Vector:
    from scipy.special import logsumexp

    points, order = np.atleast_2d(x), len(kde.dataset)
    if len(points) != order:
        if points.shape != (1, order):
            raise ValueError("the points and the dataset differ in their dimension")
        points = points.T
    factor = np.linalg.cholesky(kde.covariance)
    whitening = np.linalg.inv(factor)
    gaps = (whitening @ points)[:, :, None] - (whitening @ kde.dataset)[:, None, :]
    exponents = np.log(kde.weights) - 0.5 * np.sum(gaps**2, axis=0)
    constant = np.sum(np.log(np.diag(factor))) + order / 2 * math.log(math.tau)
    return np.asarray(logsumexp(exponents, axis=1) - constant)


def _kernel_density(kde: Any, x: Numeric) -> Vector:
    return np.exp(_log_kernel_density(kde, x))


class _KernelDensity(StandIn):
    def __init__(
        self, dataset: Numeric, bw_method: str | float | None = None, weights: Vector | None = None
    ) -> None:
        self.dataset = np.atleast_2d(np.asarray(dataset, dtype=float))
        self.d, self.n = self.dataset.shape
        self.weights = np.full(self.n, 1 / self.n) if weights is None else np.divide(weights, np.sum(weights))
        self.neff = 1 / np.sum(self.weights**2)
        self.factor = _bandwidth(bw_method, self.neff, self.d)
        centred = self.dataset - (self.dataset @ self.weights)[:, None]
        self.covariance = (centred * self.weights) @ centred.T / (1 - 1 / self.neff) * self.factor**2

    logpdf = _log_kernel_density
    __call__ = evaluate = pdf = _kernel_density


def _bandwidth(rule: str | float | Callable[..., float] | None, count: float, order: int) -> Any:
    if callable(rule) or (isinstance(rule, str) and rule not in ("scott", "silverman")):
        raise CompileError("`bw_method` must be 'scott', 'silverman' or a number in compiled code.")
    if rule is None or isinstance(rule, str):
        return (count * (order + 2) / 4 if rule == "silverman" else count) ** (-1 / (order + 4))
    return rule


substitute("scipy.stats.gaussian_kde")(_KernelDensity)
substitute_method("scipy.stats.gaussian_kde", "logpdf")(_log_kernel_density)
substitute_method("scipy.stats.gaussian_kde", "__call__", "evaluate", "pdf")(_kernel_density)


def _gap(u: Vector, v: Vector) -> Vector:
    require_vectors("a distance", u, v)
    return np.subtract(np.asarray(u), np.asarray(v))


def _mahalanobis(u: Vector, v: Vector, VI: Matrix) -> Numeric:
    return np.sqrt(_gap(u, v) @ np.atleast_2d(VI) @ _gap(u, v))


substitute("scipy.spatial.distance.mahalanobis")(_mahalanobis)
substitute("scipy.spatial.distance.euclidean")(lambda u, v: np.linalg.norm(_gap(u, v)))
substitute("scipy.spatial.distance.sqeuclidean")(lambda u, v: np.sum(_gap(u, v) ** 2))
substitute("scipy.spatial.distance.cityblock")(lambda u, v: np.sum(np.abs(_gap(u, v))))
substitute("math.dist")(lambda p, q, /: np.linalg.norm(_gap(p, q)))
