"""Linear algebra at the orders where loops give way to kernels, BLAS and LAPACK."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import check_scalar, points
from scipy import linalg

from cobnut.compiler.program import Program
from cobnut.library.linalg import factorisations, strips

RNG = np.random.default_rng(5)


def covariance(x, n):
    gaps = np.subtract.outer(np.arange(n), np.arange(n)) / 7
    return np.exp(x[0] / 3 - gaps**2 * np.exp(x[1] / 3)) + np.diag(np.exp(x[2] / 3 * np.cos(np.arange(n))))


@pytest.mark.parametrize("n", [1, 8, 13, 16])
def test_the_kernels_as_python_keep_within_their_arrays(n):
    a, b = covariance([0, 0, 1], n), RNG.normal(size=(n, n))
    factor, pulled, x, has_solved = np.zeros((n, n)), np.zeros((n, n)), np.zeros((n, n)), np.zeros(1, bool)
    strips.factorise.python(np.tril(a) + np.triu(b, 1), factor)
    assert_allclose(factor, np.linalg.cholesky(a), atol=1e-13)
    strips.pull_back.python(factor, b, pulled)
    middle = np.tril(factor.T @ np.tril(b))
    inverse = np.linalg.inv(factor)
    assert_allclose(pulled, factorisations.half_lower(inverse.T @ (middle + np.tril(middle, -1).T) @ inverse))
    for triangle in factor, factor.T:
        strips.solve_if_triangular.python(triangle, b, x, has_solved)
        assert has_solved[0] and np.allclose(triangle @ x, b, atol=1e-12)


@pytest.mark.parametrize("n", [19, *(pytest.param(n, marks=pytest.mark.slow) for n in (24, 160, 161))])
def test_a_cholesky_factor_and_its_solves_to_second_order(n):
    b = RNG.normal(size=(n, 5))

    def function(x):
        factor = np.linalg.cholesky(covariance(x, n))
        by_numpy = np.linalg.solve(factor.T, np.linalg.solve(factor, b[:, 0]))
        return np.sum(np.sin(linalg.cho_solve((factor, True), b * x[0]))) + by_numpy @ factor @ b[:, 1]

    check_scalar(function, points(3), hessian=True)


def test_matrices_that_are_singular_or_nearly_triangular():
    lower, b = np.tril(RNG.normal(size=(19, 19)), -1) / 4, RNG.normal(size=19)
    corner, last = np.eye(19, k=-18).T, np.diag(np.arange(19) == 18)

    def solved(x):
        return b @ np.linalg.solve(lower + x[0] * corner + np.eye(19) - x[1] * last, b)

    check_scalar(solved, np.array([[0.0, 0.5], [0.3, 0.5]]))
    assert Program(solved, 2).value([0.0, 1.0]) == -np.inf
    factorised = Program(lambda x: np.linalg.cholesky(np.eye(19) - x[0] * last).sum(), 1)
    assert [factorised.value([x]) for x in (0.75, 1.0, 2.0, np.nan)] == [18.5, -np.inf, -np.inf, -np.inf]


@pytest.mark.parametrize("shape", [(25, 18), pytest.param((17, 17), marks=pytest.mark.slow)])
def test_qr_to_second_order(shape):
    a, b, weights = RNG.normal(size=(3, *shape))

    def function(x):
        q, r = np.linalg.qr(a + np.sin(b * x[0]) / 9 + 9 * np.exp(x[1] / 9) * np.eye(*shape))
        return np.sum(q * weights) * x[1] + np.sum(np.sin(r))

    check_scalar(function, points(2), hessian=True)


PRODUCTS = {
    "a stack by a matrix": (lambda a, b: a @ b, (2, 41, 42), (42, 43)),
    "two stacks": (lambda a, b: a @ b, (2, 41, 42), (2, 42, 43)),
    "a stack that is stretched": (lambda a, b: a @ b, (1, 41, 42), (2, 42, 43)),
    "tensordot": (lambda a, b: np.tensordot(a, b, ([2, 0], [0, 1])), (6, 41, 7), (7, 6, 43)),
    "shuffled axes": (lambda a, b: np.einsum("ikbm,jbk->mjbi", a, b), (6, 42, 2, 7), (43, 2, 42)),
    "an axis of one operand is summed": (lambda a, b: np.einsum("ikm,kj->ij", a, b), (41, 42, 2), (42, 43)),
    "a diagonal": (lambda a, b: np.einsum("ikk,kj->ij", a, b), (41, 42, 42), (42, 43)),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_products(name):
    product, *shapes = PRODUCTS[name]
    a, b = (RNG.normal(size=shape) / 3 for shape in shapes)
    weights = RNG.normal(size=product(a, b).shape)

    def function(x):
        return np.sum(weights * np.sin(product(np.sin(a * x[0]), b + x[1] / 9)))

    check_scalar(function, points(2))
    assert Program(function, 2).uses_blas == (list(PRODUCTS).index(name) in (0, 1, 3, 4))
