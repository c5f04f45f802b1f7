"""Every entry of the library's tables against the real function, in value and in gradient."""

import copy
import dataclasses
import functools
import itertools
import math
import operator
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
import scipy.sparse
import scipy.spatial
from oracle import check_array, check_scalar
from scipy import special

from cobnut import CompileError
from cobnut.compiler.frontend import registry
from cobnut.compiler.program import Program
from cobnut.library import elementwise
from cobnut.library import special as special_library

X = np.random.default_rng(5).uniform(0.1, 0.9, 24)
NAMESPACE = {
    **{
        module.__name__: module for module in (math, copy, dataclasses, functools, itertools, operator, scipy)
    },
    "np": np,
    "special": special,
    "sl": scipy.linalg,
    "D": np.random.default_rng(6).normal(size=(4, 6)),
    "IDS": np.array([3, 0, 3, -1, 2]),
    "Box": dataclasses.make_dataclass("Box", ["low", "high"]),
}
PREAMBLE = """
def function(x):
    v, w, m, t = x[:6], x[6:12], x.reshape(4, 6), x.reshape(2, 3, 4)
    s = m[:, :4] + 2 * np.eye(4)
    p = m.T @ m + np.eye(6)
"""

# Each line is compiled on its own; statements before the last `;` run first.
EXAMPLES = """
m[1]
m[::-1, 1:5:2]
m[..., None, -1]
m[IDS]
m[IDS, IDS]
m[IDS[:, None], IDS]
t[[0, 1], :, [1, 3]]
t[:, [0, 2], 1]
t[0, :, [1, 3]]
m[D > 0]
m[:, D[0] > 0]
m[np.ix_([0, 2], [1, 5])]
D[(v * 4).astype(int), 1] * v
m[m > 0.5].sum()
m[m[:, 0] > 0.5].sum(axis=0)
v[int(x[0] * 4):].sum() + v[:-int(x[1] * 9)].sum() + v[int(x[2] * 6)::-2].sum()
m[IDS] = v; m
m[1:, 2] = x[0]; m
m[D > 0] *= 2; m
v[IDS] += w[:5]; v
v[1:] += v[:-1]; v
v[:] = v[::-1]; v
m[m > 0.5] = 0; m
np.add.at(v, IDS, w[:5]); v
np.multiply.at(v, IDS, w[:5]); v
np.fill_diagonal(s, v[:4]); s
v.fill(x[9]); x
np.copyto(v, w); x
np.exp(w, out=v); x
v.sort(); x
np.where(m > 0.5, m, v)
np.where(v > 0.5)[0].sum() + np.nonzero(m > 0.5)[1].sum() + np.flatnonzero(m > 0.5).sum() + (v > 0.5).nonzero()[0].size
np.select([m < 0.3, m < 0.6], [m, m**2], default=v)
np.clip(m, 0.3, v + 0.3) + m.clip(max=0.5)
np.round(m, 1) + np.around(m * 9) + m.round(2)
np.nan_to_num(np.where(D > 0, m, np.nan), nan=2.0)
np.real(m) + m.real + m.conj()
np.astype(m * 9, int) + m.astype(bool) + m.astype(float, copy=False)
np.vectorize(lambda a, b: a * b if a > b else a - b)(m, v)
np.sum(t, axis=(0, 2), keepdims=True) + t.sum(1, keepdims=True)[:1, :, :1] + np.sum(m > 0.5) + np.sum(m, where=D > 0, initial=2)
np.prod(m, axis=0) + v.prod()
np.max(m, axis=1) + m.max() + np.amax(t, (0, 1)) + np.nanmax(np.where(D > 0, m, np.nan))
np.min(m, axis=-1) + m.min() + np.amin(v) + np.nanmin(np.where(D > 0, m, np.nan))
np.all(m > 0.2, axis=0) * 1 + (m > 0).all() + np.any(m > 0.8, axis=0) + (m > 1).any()
np.argmax(m, axis=0) + m.argmax() + np.argmin(m, 0) + m.argmin()
np.cumsum(m, axis=0) + m.cumsum().reshape(4, 6) + np.cumprod(m, axis=1) + v.cumprod()
np.mean(t, axis=1) + m.mean() + np.var(t, 1, ddof=1) + v.var() + np.std(t, axis=1) + v.std(ddof=1)
np.average(m, axis=1, weights=v) + np.average(v, weights=w) + np.average(m)
np.nansum(np.where(D > 0, m, np.nan), axis=1) + np.nanmean(np.where(D > 0, m, np.nan))
np.count_nonzero(m > 0.5, axis=0) + np.ptp(m, axis=0)
np.bincount(IDS + 1, weights=v[:5], minlength=7)
np.add.reduce(m) + np.logaddexp.reduce(m) + np.maximum.accumulate(v) + np.logaddexp.accumulate(v)
np.subtract.outer(v, m)
special.logsumexp(t, axis=(0, 1)) + special.logsumexp(t, axis=0) + special.logsumexp([x[0], x[1], 2.0])
special.logsumexp(m, axis=1, b=v, keepdims=True)
special.softmax(m, axis=1) + special.log_softmax(m, axis=0)
special.multigammaln(v + 2, 3) + special.polygamma(1, v) + special.polygamma(2, v + 3) + special.digamma(-v)
special.betaln(v * 1e7, w) + special.gammaln(-v) + special.gammaln(v * 40)
np.array([[x[0], 1], [2, x[1]]]) + np.asarray((x[2], 3)) + np.array(v[:2], dtype=float, ndmin=2)
np.asanyarray(m) + np.asarray_chkfinite(m) + np.ascontiguousarray(m.T).T + np.copy(m) + m.copy()
np.float64(x[0]) + float(x[1]) + np.int64(x[2] * 9) + np.int32(x[2] * 9) + np.bool_(x[3]) + int(x[4] * 9) + bool(x[5])
np.zeros(int(x[0] * 9)).size + np.ones((2, int(x[0] * 9))).sum() + np.empty(int(x[0] * 9)).size + np.full((2, 6), v)
np.zeros_like(m) + np.ones_like(v, dtype=int) + np.full_like(m, x[0]) + np.empty_like(m).ndim
np.eye(int(x[0] * 9), 5, k=1).sum() + np.identity(int(x[0] * 9)).sum()
np.arange(int(x[0] * 9)).sum() + np.arange(x[0], 3, 0.4).sum()
np.linspace(x[0], x[1], 5) + np.logspace(x[0], 1, 5, endpoint=False) + np.geomspace(x[0], 4, 5)
np.linspace(v, w, 3)
np.meshgrid(v, w[:3])[0] + np.meshgrid(w[:3], v, indexing="ij", sparse=True)[0]
np.diag(v, 1)[:4, :4] + np.diag(m) + np.diagonal(m, 2) + s.diagonal() + np.trace(m, 1) + s.trace()
np.diagonal(t, axis1=1, axis2=2)
np.tril(m, 1) + np.triu(m, -1)
sl.toeplitz(v) + sl.toeplitz(v, w) + sl.block_diag(s, m[:2, :2])
np.vander(v, 3)
np.shape(m)[0] + m.shape[1] + np.ndim(t) + t.ndim + np.size(t, 1) + t.size + (m.dtype == float) + np.isscalar(x[0])
np.iterable(v) + np.iscomplexobj(v) + np.broadcast_shapes((int(x[0] * 9),), (1, 1))[1]
np.reshape(m.T, (2, -1)) + m.reshape((2, 12), order="F")
np.ravel(m.T) + m.flatten("F") + m.ravel() + m.flat[3]
np.transpose(t, (2, 0, 1)) + t.transpose(2, 0, 1) + np.moveaxis(t, -1, 0) + t.T.mT + np.matrix_transpose(np.swapaxes(t, 0, 2))
np.expand_dims(m, (0, 2)) + np.squeeze(m[None], 0)[:, None] + m[:1].squeeze() + m.swapaxes(0, 0)[0]
np.atleast_1d(x[0]) + np.atleast_2d(v) + np.broadcast_to(v, (3, 6)) + np.broadcast_arrays(v, x[0])[1]
np.flip(m) + np.flipud(m) + np.fliplr(m) + np.roll(m, 2) + np.roll(m, (1, -2), (0, 1))
np.repeat(m, 2, axis=0) + np.tile(m, (2, 1)) + v[:3].repeat([1, 2, 3])
np.concatenate([m, m[:, :2]], axis=1) + np.concatenate((v, [1, x[0]])) + np.hstack([v, x[0], 2]) + np.append(v, w[:2]) + np.r_[v, 1, x[0]]
np.stack([v, w], axis=1) + np.column_stack([v, w]) + np.c_[v, w] + np.vstack([v, w]).T
np.block([[s, m[:, :2]], [m[:2]]])
np.split(x, 4)[1] + np.split(m, [1, 3])[2] + np.array_split(x[:17], 3)[0]
np.take(m, IDS, axis=1) + x.take(IDS) + np.take_along_axis(m, np.argsort(D, axis=1)[:, :5], axis=1)
np.delete(x[:8], [1, 4]) + np.insert(x[:5], 2, x[9]) + np.insert(x[:4], [0, 3], [x[7], 1])
np.pad(m, ((1, 0), (0, 2)), constant_values=x[0]) + np.pad(m, ((0, 1), (1, 1)), mode="edge")
m @ v + np.matmul(v, m.T) + np.dot(m, w) + D.dot(v) + np.inner(m, v) + np.vdot(m, m)
t @ m + np.dot(t, m)
t @ t.mT
np.outer(v, w) + np.tensordot(m, m, (0, 0)) + np.linalg.multi_dot([m.T, s, m])
np.einsum("ij,kj->ik", m, D) + np.einsum("ii", s) + np.einsum("...j,j", m, v) + np.einsum("i,ij,j", v, p, w)
np.einsum("abc,cd,ab->da", t, m, t[:, :, 0])
np.kron(m[:2, :2], m[2:, :3]) + np.kron(v[:2], w[:3])
np.cross(m[:, :3], v[:3])
np.linalg.matrix_power(s, 5) + np.linalg.matrix_power(s, -1)
scipy.sparse.csr_array(np.where(D > 0, D, 0)) @ v + x[:6] @ scipy.sparse.csc_array(np.where(D > 0, D, 0).T)
np.linalg.cholesky(p) + np.linalg.cholesky(p, upper=True) + sl.cholesky(p + np.triu(p, 1) / 9)
np.linalg.cholesky(t @ t.mT + np.eye(3))
sl.solve_triangular(p, v) + sl.solve_triangular(p, v, lower=True, trans="T") + sl.solve_triangular(p, v, unit_diagonal=True)
sl.solve_triangular(s, m, lower=True) + sl.solve_triangular(s, m, trans=1)
sl.cho_solve(sl.cho_factor(p), m.T) + sl.cho_solve((np.linalg.cholesky(p), True), m.T)
np.linalg.solve(s[::-1], m) + np.linalg.solve(D[:, :4], m) + sl.solve(s, m) + sl.solve(p, v, assume_a="pos") + sl.solve(p, v, assume_a="sym")
np.linalg.inv(s[::-1]) + sl.inv(s)
np.linalg.slogdet(s[[1, 0, 2, 3]]).sign * np.linalg.slogdet(p)[1] + np.linalg.det(s) + sl.det(s[:3, :3]) + np.linalg.det(t[:, :2, :2])
np.linalg.eigvalsh(s) + np.linalg.eigh(s)[1] ** 2
np.linalg.norm(m) + np.linalg.norm(m, axis=0) + np.linalg.norm(v, 1) + np.linalg.norm(v, np.inf) + sl.norm(v, 3) + np.linalg.norm(m, 1)
np.sort(m) + np.sort(m, axis=0) + np.argsort(m) + x.argsort().reshape(4, 6)
np.median(m, axis=0) + np.quantile(x, 0.3) + np.percentile(m, [20, 90], axis=0)
np.searchsorted(np.linspace(0, 1, 9), m) + np.sort(x).searchsorted(0.5, side="right") + np.digitize(m, [0.7, 0.4]) + np.isin((m * 5).astype(int), [1, 3])
np.interp(m, [0.2, 0.5, 0.8], v[:3]) + np.interp(D, np.sort(w), v, left=-1, right=x[0])
np.diff(m, axis=0, prepend=0) + np.diff(x[:8], 2) + np.diff(v, append=x[9]) + np.gradient(v, np.cumsum(w)) + np.gradient(v, 0.5)
np.trapezoid(m, v) + scipy.integrate.trapezoid(v, dx=0.3) + scipy.integrate.simpson(m, x=np.cumsum(v)) + scipy.integrate.simpson(x[:7])
scipy.integrate.cumulative_trapezoid(m, v, initial=0)
np.polyval(v, m) + np.polynomial.polynomial.polyval(m, v)
np.convolve(x[:9], v[:4], "same") + np.convolve(v[:4], v) + np.correlate(x[:12], v[:4]) + np.correlate(v[:4], v, "full")
np.piecewise(x, [x < 0.3, x > 0.6], [lambda a: a**2, 1.0, np.sin])
np.isclose(m, 0.5, atol=0.1) * 1 + np.allclose(v, v) + math.isclose(x[0], x[1], rel_tol=0.9) + np.array_equal(v, w)
np.cov(m)
np.apply_along_axis(lambda row: row[:2] * row.sum(), 0, m)
scipy.spatial.distance.cdist(m, m) + scipy.spatial.distance.cdist(m, D, "sqeuclidean") + scipy.spatial.distance.cdist(m, D, "cityblock")
len(m) + abs(-x[0]) + pow(x[0], x[1]) + round(x[0] * 9) + round(x[1], 1) + divmod(x[0] * 9, 2)[1] + x[:1].item() + x[0].is_integer()
max(v) + min(x[0], x[1], 0.5) + max([x[0], x[1]], key=lambda a: -a) + sum(m, 1.0) + math.fsum(v) + math.prod(v)
all(v > 0.2) + any(a > 0.8 for a in x) + sorted(v, reverse=True)[1] + tuple(v)[2] + list(x)[3] + v.tolist()[1]
sum(filter(lambda a: a > 0.5, x)) + sum(map(operator.mul, v, w)) + functools.reduce(operator.add, v) + operator.getitem(v, 2)
sum(a * b for a, b in itertools.product(v, w)) + sum(itertools.chain(v, w)) + sum(a * b for a, b in itertools.pairwise(v))
sum(k * a for k, a in enumerate(reversed(v), 1)) + sum(range(int(x[0] * 9), -5, -2)) + sum(a * b for a, b in zip(v, x))
isinstance(x[0], float) + isinstance(v, np.ndarray) + (type(v) is np.ndarray) + hasattr(v, "shape") + callable(v) + getattr(v, "size")
box = Box(v, w); setattr(box, "low", 2 * v); other = copy.deepcopy(box); other.high[0] = 0; box.high + dataclasses.replace(other, low=v).high + copy.copy(box.low)
""".strip().splitlines()


def compiled_from(example, tmp_path):
    *statements, result = example.split("; ")
    path = tmp_path / "example.py"
    path.write_text(PREAMBLE + "".join(f"    {line}\n" for line in (*statements, f"return {result}")))
    namespace = dict(NAMESPACE)
    exec(compile(path.read_text(), str(path), "exec"), namespace)
    return namespace["function"]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example[:40])
def test_example(example, tmp_path):
    check_array(compiled_from(example, tmp_path), X, rtol=1e-9)


def test_every_entry_has_an_example():
    registry.named("numpy.sum")
    tabulated = {
        *elementwise.UFUNCS,
        *elementwise._MATH,
        *elementwise._OPERATORS,
        *special_library.SPECIAL,
        "lgamma",
    }
    elsewhere = "".join(path.read_text() for path in Path(__file__).parents[1].rglob("test_*.py"))
    names = (
        {name.rpartition(".")[2] for name in registry.BY_NAME} - tabulated - {"trapz"}
    )  # gone from NumPy 2.4
    assert [name for name in sorted(names) if not re.search(rf"\b{name}\b", elsewhere)] == []


def _operands(name, function):
    """Points inside the function's domain, as slices of one vector."""
    arity = getattr(function, "nin", None) or {"comb": 2}.get(name, 1)
    if name.startswith(("bitwise", "invert")) or name.endswith("shift"):
        return lambda x: function(
            *((x[8 * k : 8 * k + 8] * (20 - 7 * k) - 3 + 3 * k).astype(int) for k in range(arity))
        )
    shift = 1.0 if name in ("arccosh", "comb", "binom") else 0.0
    return lambda x: function(x[:8] + shift, *(x[8 * k : 8 * k + 8] for k in range(1, arity)))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", elementwise.UFUNCS)
def test_ufunc(name):
    check_array(_operands(name, getattr(np, name)), X)


@pytest.mark.parametrize("name", special_library.SPECIAL)
def test_special_function(name):
    function = _operands(name, getattr(special, name))
    check_array(function, X, rtol=1e-12)


@pytest.mark.parametrize("name", [*elementwise._MATH, "lgamma", "gamma", "erf", "erfc"])
def test_math_function(name):
    function, arity = (
        getattr(math, name),
        2 if name in ("copysign", "atan2", "pow", "fmod", "hypot", "log") else 1,
    )
    check_scalar(lambda x: function(*(x[:arity] + (name == "acosh"))) * 1.0, X[:2], hessian=True)


@pytest.mark.parametrize("n", [3, 12, 70])
def test_factorisations_at_each_size_to_second_order(n):
    rng = np.random.default_rng(n)
    base, wobble, y = rng.normal(size=(n, n)), rng.normal(size=(n, n)) / n, rng.normal(size=(n, 13))

    def function(x):
        general = base + x[0] * wobble
        positive = general @ general.T / n + np.exp(x[1]) * np.eye(n)
        factor = np.linalg.cholesky(positive)
        sign, logarithm = np.linalg.slogdet(general)
        solved = scipy.linalg.cho_solve((factor, True), y * x[2]) + np.linalg.solve(
            positive + wobble, y + x[0]
        )
        return (
            np.sum(solved * y)
            + sign * logarithm
            + np.sum(np.log(np.diag(factor)))
            + np.linalg.eigvalsh(positive)[-1]
        )

    assert check_scalar(function, [0.3, -0.2, 0.8], hessian=True).uses_blas


@pytest.mark.parametrize(
    "example",
    [
        "np.sum(m, spam=1)",
        "np.sort(v, order='a')",
        "np.interp(v, w, w, period=1)",
        "m.astype(np.float32)",
        "np.median(v, keepdims=True)",
    ],
)
def test_an_unsupported_option_is_refused(example, tmp_path):
    with pytest.raises(CompileError, match="line 6"):
        Program(compiled_from(example, tmp_path), len(X))
