"""Derivatives where the chain rule meets 0 × ∞, a kink that is smoothed out, or a repeated eigenvalue."""

import numpy as np
import pytest
import scipy.linalg as sl
from numpy.testing import assert_allclose
from oracle import differences
from scipy import special, stats
from scipy.integrate import solve_ivp

import cobnut as cn
from cobnut.compiler.autodiff.activity import NotDifferentiable
from cobnut.compiler.ir.primitives import PRIMITIVES
from cobnut.compiler.program import Program

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

DOSE = np.r_[0.0, np.linspace(0.5, 8, 39)]
Y = np.random.default_rng(0).normal(1, 1, 40)
LAGS = np.abs(np.arange(40) - np.arange(40)[:, None])


def assert_true_derivatives(function, x, twin=None, tolerance=1e-6):
    """`twin` is the same function, in a form whose differences are more accurate."""
    x, twin, program = np.array(x, float), twin or function, Program(function, len(x))
    value, gradient = program.value_and_grad(x)
    assert_allclose(value, twin(x), rtol=1e-9, atol=1e-12)
    slopes = differences(twin, x)
    assert_allclose(gradient, slopes, rtol=0, atol=tolerance * (1 + np.abs(slopes).max()), equal_nan=False)
    bends = differences(lambda point: differences(twin, point), x)
    assert_allclose(program.hessian(x), bends, rtol=0, atol=10 * tolerance * (1 + np.abs(bends).max()))
    return program


def carried(p):
    level = 0.0
    for dose in DOSE:
        level = np.sqrt(0.5 * level + p[0] * dose) * p[1]
    return level + 0 * DOSE


CURVES = {
    "hill": lambda p: 3 / (1 + (p[0] / DOSE) ** p[1]),
    "log-logistic": lambda p: 1 / (1 + np.exp(p[1] * (np.log(DOSE) - np.log(p[0])))),
    "probit": lambda p: stats.norm.cdf(p[0] + p[1] * np.log10(DOSE)),
    "weibull": lambda p: np.exp(-np.exp(p[1] * np.log(DOSE / p[0]))),
    "an infinite power": lambda p: p[1] ** (p[0] / DOSE),
    "arrhenius": lambda p: np.exp(-p[0] / (p[1] * DOSE)),
    "after a lag": lambda p: 1 / (1 + (p[0] / np.maximum(DOSE - 1.234 * p[1], 0)) ** 4),
    "absorbed first": lambda p: 1 / (1 + (p[0] / (1 - np.exp(-p[1] * DOSE))) ** p[1]),
    "gamma cdf": lambda p: special.gammainc(p[1], DOSE / p[0]),
    "angle": lambda p: np.arccos(np.cos(DOSE / 9 * p[0])) * p[1],
    "masked": lambda p: np.where(DOSE > 0, p[0] * DOSE * np.log(p[1] * DOSE), 0.0),
    "overflow": lambda p: np.exp(-np.exp(np.where(DOSE > 0, 1, 1000) * p[0] - p[1] * DOSE)),
    "carried": carried,
}


@pytest.mark.parametrize("name", CURVES)
def test_a_dose_of_zero(name):
    def function(p):
        return -np.sum((Y - curve(p)) ** 2)

    curve, x = CURVES[name], np.array([1.8, 0.7])
    program = assert_true_derivatives(function, x)
    assert_allclose(program.jvp(x, [1, 2])[1], program.value_and_grad(x)[1] @ [1, 2])


@pytest.mark.parametrize(
    "function",
    [
        lambda p: np.sqrt(p[0]),
        lambda p: np.sum(np.sqrt(DOSE * p[0])),
        lambda p: np.sum((DOSE * p[0]) ** 0.3),
        lambda p: 1 / (1 + (1 / p[0]) ** 0.5),
    ],
)
def test_an_infinite_slope_is_not_hidden(function):
    value, gradient = Program(function, 1).value_and_grad([0.0])
    assert value == 0 and not np.isfinite(gradient[0])


@pytest.mark.parametrize(
    ("function", "hessian"),
    [
        (lambda p: np.linalg.norm(p) ** 2, [[2, 0], [0, 2]]),
        (lambda p: np.sum(np.abs(p) ** 2), [[2, 0], [0, 2]]),
        (lambda p: np.cos(np.hypot(p[0], 2 * p[1])), [[-1, 0], [0, -4]]),
        (lambda p: np.abs(p[0] - p[1]) * np.abs(p[1] - p[0]), [[2, -2], [-2, 2]]),
        (lambda p: np.abs(p[0]) ** 3 + (p[0] + p[1]) * p[1], [[0, 1], [1, 2]]),
        (lambda p: (1 + np.linalg.norm(p)) * np.exp(-np.linalg.norm(p)), [[-1, 0], [0, -1]]),
        (lambda p: np.abs(p[0]) + p[1] ** 2, [[np.nan, 0], [0, 2]]),
        (lambda p: np.abs(p[0]) ** 1.5 + p[1] ** 2, [[np.nan, 0], [0, 2]]),
    ],
)
def test_hessians_at_zero(function, hessian):
    assert_allclose(Program(function, 2).hessian([0, 0]), hessian, atol=1e-6)


def test_kinks_that_cancel_at_a_start_of_zero():
    def softplus(p):
        eta = p[0] + p[1] * DOSE / 8
        return np.sum(np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta))))

    assert_true_derivatives(softplus, [0, 0])
    assert_true_derivatives(
        lambda p: np.sin(np.maximum(*p) + np.minimum(*p)) * np.maximum(*p) * np.minimum(*p), [1, 1]
    )


def test_a_kink_at_the_mode_is_not_called_unidentified():
    def function(p):
        return -np.abs(p[0]) - (p[1] - 1) ** 2

    with pytest.warns(cn.EstimationWarning, match="a = 0, where the density has no second derivative"):
        fit = cn.mle(function, [0.0, 0.0], names=["a", "b"])
    assert len(fit.problems) == 1 and np.isnan(fit.sd[0]) and fit.sd[1] == pytest.approx(0.5**0.5)


def test_a_ridge_is_found_where_the_hessian_is_differences():
    with pytest.raises(cn.EstimationError, match="not identified: a, b"):
        cn.quap(lambda p: -np.sum((Y - (p[0] * p[1] * DOSE) ** 0.7) ** 2), [1.0, 0.5], names=["a", "b"])


COVARIANCES = {
    "exchangeable": (lambda p: p[0] * np.eye(6) + p[1], [1.8, 0.7]),
    "exchangeable, split": (lambda p: np.diag(np.r_[p, p[0], 1.5, 1.5]) + 0.7, [1.5, 1.5]),
    "split by a correlation": (lambda p: p[0] * np.eye(6) + p[1] * (LAGS[:6, :6] == 1), [1.8, 0.0]),
    "nearly split": (lambda p: p[0] * np.eye(6) + p[1] * (LAGS[:6, :6] == 1) + 0.3, [1.8, 1e-11]),
    "smooth kernel": (lambda p: p[0] * np.exp(-0.5 * (LAGS / p[1]) ** 2), [1.8, 8.0]),
    "low rank": (lambda p: np.outer(1 + p[0] * DOSE[:9], 1 + p[0] * DOSE[:9]) * p[1], [0.0, 0.7]),
    "kronecker": (lambda p: np.kron(np.eye(3), p[0] * np.exp(-LAGS[:4, :4] / p[1])), [1.8, 0.7]),
}


@pytest.mark.parametrize("name", COVARIANCES)
def test_repeated_eigenvalues(name):
    covariance, x = COVARIANCES[name]

    def function(p):
        values, vectors = np.linalg.eigh(covariance(p))
        return -np.sum((vectors.T @ Y[: len(values)]) ** 2 / (values + 0.1) + np.log(values + 0.1))

    def twin(p):
        whole = covariance(p) + 0.1 * np.eye(n := len(covariance(p)))
        return -Y[:n] @ np.linalg.solve(whole, Y[:n]) - np.linalg.slogdet(whole)[1]

    assert_true_derivatives(function, x, twin, 1e-5)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: np.sum(np.log(np.linalg.eigvalsh(a))),
        lambda a: np.sum(np.linalg.svdvals(a) ** 3),
        lambda a: Y[:3] @ np.linalg.pinv(a) @ Y[3:6],
    ],
)
def test_functions_of_a_multiple_of_the_identity(function):
    assert_true_derivatives(lambda p: function(p[0] * np.eye(3) + p[1] * (LAGS[:3, :3] == 1)), [2, 0])


@pytest.mark.parametrize("x", [[0, 0], [0, 1], [1e-13, 0], [0.3, 0.5]])
def test_the_determinant_of_a_singular_matrix(x):
    def function(p):
        return np.linalg.det(np.ones((5, 5)) + np.diag([p[0], p[1], 2, 3, p[0]]) * (1 + LAGS[0, :5]))

    assert_true_derivatives(function, x)


def test_eigenvectors_have_their_library_s_signs():
    def function(p):
        a = p.reshape(7, 7)  # not symmetric, so that the triangle matters too
        both = np.linalg.eigh(a), np.linalg.eigh(a, "U"), sl.eigh(a), sl.eigh(a, lower=False)
        return np.array([vectors for _, vectors in both])

    program = Program(function, 49)
    for x in np.random.default_rng(0).normal(size=(20, 49)):
        assert_allclose(program.value(x), function(x), atol=1e-10)


def test_an_operation_without_a_rule_is_an_error(monkeypatch):
    program = Program(lambda p: np.sin(p[0]), 1)
    monkeypatch.setattr(PRIMITIVES["sin"], "flows", None)
    for kind in ("gradient", "jvp"):
        with pytest.raises(NotDifferentiable, match="`sin` has no derivative"):
            program.stages.lowered(kind)


RESPONSES = {
    "power": lambda c, p: c ** p[1] / (1 + c ** p[1]),
    "ratio": lambda c, p: 1 / (1 + (0.5 / c) ** (3 * p[1])),
}


@pytest.mark.parametrize(("method", "response"), [("BDF", "power"), ("BDF", "ratio"), ("RK45", "power")])
def test_an_ode_that_starts_from_zero(method, response):
    def function(p):
        def rates(t, y):
            return [p[0] - y[0], respond(y[0], p) - y[1]]

        states = solve_ivp(rates, (0, 4), [0.0, 0.0], method, [0.0, 1.0, 4.0], rtol=1e-10, atol=1e-12).y
        return np.sum(np.sqrt(states[1]))

    respond, x = RESPONSES[response], np.array([2.0, 0.7])
    assert_allclose(Program(function, 2).value_and_grad(x)[1], differences(function, x, 1e-2), rtol=1e-4)
