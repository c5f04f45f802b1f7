"""Derivatives and numerics that other tools have got wrong."""

import math

import numpy as np
import pytest
from scipy import special

from cobnut.compiler.program import Program

REPEATS = np.arange(100) % 3


def value_and_gradient(function, x):
    """Reverse mode's answer, which forward mode must share."""
    program = Program(function, len(x))
    value, gradient = program.value_and_grad(x)
    np.testing.assert_allclose(
        [program.jvp(x, unit)[1] for unit in np.eye(len(x))], gradient, equal_nan=False
    )
    return value, gradient.tolist()


@pytest.mark.parametrize("n", [1, 50])
def test_a_branch_not_taken_gives_no_nan(n):
    assert value_and_gradient(lambda x: np.sum(np.where(x > 0, np.sqrt(x), 0.0)), [-1.0] * n) == (0, [0] * n)


def test_a_branch_not_taken_gives_no_nan_through_memory_or_a_loop():
    def function(x):
        roots = np.sqrt(np.cumsum(np.tile(x, 80)))
        total = np.sum(np.log(x[0] * np.arange(1, 100)))
        return x[0] * (total if x[0] > 0 else 2.0) + np.sum(roots[np.tile(x, 80) > 0])

    assert value_and_gradient(function, [-1.0]) == (-2, [2])


@pytest.mark.parametrize("n", [1, 50])
def test_zero_to_a_power(n):
    assert value_and_gradient(lambda x: np.sum(x[:n] ** x[n]), [0.0] * n + [2.0]) == (0, [0] * (n + 1))


def test_the_distance_from_a_point_to_itself():
    squares = np.subtract.outer(np.arange(9.0), np.arange(9.0)) ** 2
    value, gradient = value_and_gradient(lambda x: np.sum(np.sqrt(squares / x[0] ** 2)), [2.0])
    assert (value, *gradient) == pytest.approx((120, -60))


@pytest.mark.parametrize("n", [3, 10])
def test_a_product_in_a_loop(n):
    def function(x):
        p = 1.0
        for i in range(n):
            p *= x[i]
        return p

    assert value_and_gradient(function, [2.0] * n) == (2**n, [2 ** (n - 1)] * n)


def test_views_alias():
    def function(x):
        a = x * 1.0
        b = a[1:]
        b[0] = 5 * x[0]
        return a.sum()

    assert value_and_gradient(function, [1.0, 2.0, 3.0]) == (9, [6, 0, 1])


def test_adjoints_of_repeated_indices_add_up_in_a_vectorised_loop():
    def function(x):
        return np.sum(np.exp(x[REPEATS] * np.arange(100)))

    assert value_and_gradient(function, [0.0] * 3)[1] == np.bincount(REPEATS, np.arange(100)).tolist()
    assert "vectorised" in Program(function, 3).explain()


def test_the_last_write_to_a_repeated_index_wins():
    def function(x):
        a = np.zeros(3)
        a[REPEATS] += x
        return a.sum()

    assert value_and_gradient(function, np.arange(100.0)) == (97 + 98 + 99, [0] * 97 + [1] * 3)


@pytest.mark.parametrize("n", [3, 40])
def test_the_right_side_is_read_first(n):
    def function(x):
        x[1:] += x[:-1]
        return x[-1]

    assert value_and_gradient(function, [1.0] * n) == (2, [0] * (n - 2) + [1, 1])


def test_pythons_integers():
    def function(x):
        seven, two, one = int(x[0]), int(x[1]), int(x[2])
        return np.array(
            [-seven // two, -seven % two, x[-one], one / two, seven // -one, -x[0] // x[1], -x[0] % x[1]]
        )

    assert Program(function, 3).value([7, 2, 1]).tolist() == [-4, 1, 1, 0.5, -7, -4, 1]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: math.log(1 + math.exp(x[0])),
        lambda x: np.sum(np.log1p(np.exp(x * np.ones(64)))) / 64,
        lambda x: -np.log(1 - 1 / (1 + np.exp(-x[0]))),
        lambda x: -np.log1p(-special.expit(x[0])),
        lambda x: np.log(np.exp(x[0]) + np.exp(x[0] / 2)),
    ],
)
def test_stable_forms(function):
    assert value_and_gradient(function, [800.0]) == (800, [1])


@pytest.mark.parametrize("n", [2, 3, 40])
def test_log_sum_exp_of_nothing(n):
    assert Program(lambda x: special.logsumexp(x), n).value([-np.inf] * n) == -np.inf


def test_an_impossible_term_leaves_log_add_exp_its_gradient():
    assert value_and_gradient(lambda x: np.logaddexp(np.log(x[0] ** 2), x[1]), [0.0, 3.0]) == (3, [0, 1])


def test_the_normal_tail():
    program = Program(lambda x: special.log_ndtr(x[0]), 1)
    assert program.value_and_grad([-40.0])[0] == pytest.approx(-804.608442)
    assert program.value_and_grad([np.inf])[1] == [0]


def test_a_whole_power_is_exact():
    assert Program(lambda x: 10.0 ** int(x[0]) + 2.0 ** np.floor(x[0]), 1).value([15]) == 1e15 + 2**15


def test_centring_is_not_undone():
    assert Program(lambda x: np.sum((x + 1e17) - 1e17), 40).value(np.ones(40)) == 0


@pytest.mark.parametrize("n", [2, 50])
def test_zero_to_a_power_has_a_finite_hessian(n):
    doses = np.arange(float(n))
    hessian = Program(lambda x: np.sum(doses ** x[0]) + 1.5 ** x[0], 1).hessian(np.array([1.3]))
    bases = np.append(doses[1:], 1.5)
    assert hessian.item() == pytest.approx(np.sum(bases**1.3 * np.log(bases) ** 2))
