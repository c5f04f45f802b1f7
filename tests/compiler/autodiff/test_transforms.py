"""`jvp` and `vjp` compose to third order, in every order."""

import itertools
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

from cobnut.compiler.autodiff.activity import NotDifferentiable
from cobnut.compiler.autodiff.transforms import grad, jvp, vjp
from cobnut.compiler.ir.builder import Builder
from cobnut.compiler.ir.emit import vector_param
from cobnut.compiler.ir.nodes import FLOAT, INT, constant, data
from cobnut.compiler.ir.operations import Push
from cobnut.compiler.passes.pipeline import optimise
from cobnut.compiler.passes.rewriter import Rewriter
from cobnut.compiler.program import Program
from cobnut.compiler.program.stages import Stages

RNG = np.random.default_rng(0)
X, DIRECTIONS = np.array([0.7, 0.4]), RNG.normal(size=(3, 2))
ROWS = RNG.normal(size=(50, 2))
STEPS = 12
FACTORS = RNG.normal(size=(3, 6, 6))
MATRICES = FACTORS @ FACTORS.transpose(0, 2, 1)


def evaluate(function, x):
    return Stages(optimise(function), rewrite=False).load("value").run(np.asarray(x, float))


def along(function, mode, direction):
    """From a function `x -> number`, its derivative along the direction, as another such function."""
    derived = (jvp if mode == "f" else vjp)(function, [0])
    with Builder() as builder:
        x = vector_param(len(direction))
        if mode == "f":
            builder.root.yields = Rewriter().inline(derived, [x, data(direction)])[1:]
        else:
            (gradient,) = Rewriter().inline(derived, [x, constant(1.0)])
            builder.root.yields = [sum(builder.load(gradient, [k]) * d for k, d in enumerate(direction))]
    return builder.root


def exponentials(weights, rows, x, directions):
    """The derivatives of sum(weights * exp(rows @ x))."""
    return np.sum(weights * np.exp(rows @ x) * np.prod(rows @ directions.T, axis=1))


def plain_sum(x):
    return np.sum(np.exp(ROWS @ x))


def carried_number(x):
    state = 1.0
    for _ in range(STEPS):
        state = state * np.exp(x[0] / 4) + np.exp(x[1])
    return state


def carried_number_exactly(x, directions):
    rows = np.array([[k / 4, 1] for k in range(STEPS)] + [[STEPS / 4, 0]])
    return exponentials(1, rows, x, directions)


def carried_array(x):
    state = np.ones(len(ROWS))
    for _ in range(STEPS):
        state = state * np.exp(ROWS @ x / STEPS)
    return np.sum(state)


def branches_in_a_while(x):
    """At X it turns five times: twice through the first side, then three times through the second."""
    state, turns = 1.0, 0
    while state < 10:
        if state < 3:
            state = np.sum(np.cumprod(np.full(70, np.exp(x[0] / 70)))[-1:]) * state
        else:
            state = state * np.exp(x[1])
        turns += 1
    return state * turns


def log_determinant(x):
    factor = np.linalg.cholesky(MATRICES[2] + x[0] * MATRICES[0] + x[1] * MATRICES[1])
    return 2 * np.sum(np.log(np.diag(factor)))


def log_determinant_exactly(x, directions):
    inverse = np.linalg.inv(MATRICES[2] + np.tensordot(x, MATRICES[:2], 1))
    first, *rest = inverse @ np.tensordot(directions, MATRICES[:2], 1)
    products = (np.linalg.multi_dot([np.eye(6), first, *order]) for order in itertools.permutations(rest))
    return (-1) ** len(rest) * sum(map(np.trace, products))


CASES = {
    plain_sum: lambda x, directions: exponentials(1, ROWS, x, directions),
    carried_number: carried_number_exactly,
    carried_array: lambda x, directions: exponentials(1, ROWS, x, directions),
    branches_in_a_while: lambda x, directions: exponentials(5, np.array([[2, 3]]), x, directions),
    log_determinant: log_determinant_exactly,
}


@cache
def derivative(function, modes):
    if not modes:
        return Program(function, 2).stages.plain
    return along(derivative(function, modes[:-1]), modes[-1], DIRECTIONS[len(modes) - 1])


ORDERS = ["".join(modes) for n in (2, 3) for modes in itertools.product("fr", repeat=n)]
COSTLY = set(itertools.product([log_determinant, branches_in_a_while], ["ffr", "frr", "rfr", "rrr", "rrf"]))


@pytest.mark.parametrize(
    ("function", "modes"),
    [
        pytest.param(*case, marks=[pytest.mark.slow] * (case in COSTLY))
        for case in itertools.product(CASES, ORDERS)
    ],
)
@pytest.mark.slow
def test_closed_forms(function, modes):
    expected = CASES[function](X, DIRECTIONS[: len(modes)])
    assert_allclose(evaluate(derivative(function, modes), X), expected, rtol=1e-10)


@pytest.mark.parametrize("function", [carried_number, carried_array, branches_in_a_while])
def test_the_recurrences_do_use_the_stack(function):
    assert derivative(function, "r").find(Push)


def root_of_a_product(x):
    return np.sqrt(1 + x[0] * x[1])


def masked_root(x):
    return np.sum(np.where(ROWS[:, 0] > 0, np.sqrt(ROWS[:, 0] * np.exp(2 * x[0])), 0.0))


def absolute_square(x):
    return abs(x[0]) * abs(x[0])


@pytest.mark.parametrize("modes", ["ff", "fr", "rf", "rr"])
def test_special_points(modes):
    (u, v), roots = DIRECTIONS[:2], np.sqrt(ROWS[ROWS[:, 0] > 0, 0])
    at_zero = evaluate(derivative(root_of_a_product, modes), [0, 0])
    assert_allclose(at_zero, (u[0] * v[1] + u[1] * v[0]) / 2)
    assert_allclose(evaluate(derivative(masked_root, modes), [0, 0]), u[0] * v[0] * roots.sum())
    assert np.isnan(evaluate(derivative(absolute_square, modes), [0, 0]))  # and not the chain rule's zero


def with_missing_rows(x):
    return np.nansum(np.exp(np.where(ROWS[:, 0] > 0, ROWS[:, 1], np.nan) * x[0] + x[1]))


@pytest.mark.parametrize("modes", ["ff", "fr", "rf", "rr"])
def test_masked_nans_stay_masked(modes):
    rows = np.array([[slope, 1] for kept, slope in ROWS if kept > 0])
    expected = exponentials(1, rows, X, DIRECTIONS[:2])
    assert_allclose(evaluate(derivative(with_missing_rows, modes), X), expected)


def test_chosen_arguments():
    with Builder() as builder:
        a, n, b = (builder.root.add_param(type) for type in (FLOAT, INT, FLOAT))
        builder.root.yields = [a * b * b, a * n]
    function = builder.root

    def called(derived, *arguments):
        return [result.constant for result in Rewriter().inline(derived, [*map(constant, arguments)])]

    with Builder():
        assert called(jvp(function, [2]), 2.0, 7, 3.0, 10.0) == [18, 14, 120, 0]
        assert called(vjp(function, [2, 0]), 2.0, 7, 3.0, 10.0, 100.0) == [120, 790]
        assert called(grad(function, [0]), 2.0, 7, 3.0) == [18, 14, 7]
    with pytest.raises(NotDifferentiable, match="Only floats"):
        jvp(function, [1])


def test_what_cannot_compose_is_an_error():
    def stiff(x):
        return solve_ivp(lambda t, y: -x[0] * y**2, (0, 1), x[1:], "BDF").y[0, -1]

    with pytest.raises(NotDifferentiable, match="has no derivative"):
        derivative(stiff, "rr")
    last = grad(derivative(branches_in_a_while, ""), [0], again=False)
    with pytest.raises(NotDifferentiable, match="last result is one float"):
        grad(last, [0])
    with pytest.raises(NotDifferentiable, match="not made to be differentiated again"):
        vjp(last, [0])
