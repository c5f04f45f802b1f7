"""Failed solves, and the allowance that the comparison with plain Python makes for a solver's error."""

import numpy as np
import pytest
from scipy import optimize
from scipy.integrate import odeint, quad, solve_ivp

import cobnut as cn
from cobnut import CompileError
from cobnut.compiler.program import Program


def blow_up(p, method="RK45"):
    return solve_ivp(lambda t, y: p[0] * y**2, (0, 1), [1.0], method, [0.25, 0.5], rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("method", ["RK45", "BDF"])
def test_a_fallback_runs_when_the_solve_fails(method):
    def function(p):
        path = blow_up(p, method)
        return path.y[0, -1] if path.success else path.status - p[0] ** 2

    program = Program(function, 1)
    np.testing.assert_allclose(np.hstack(program.value_and_grad([0.5])), [4 / 3, 8 / 9], rtol=1e-5)
    for x in 1.5, 3.0:  # after the last time that is read, and before it
        assert np.hstack(program.value_and_grad([x])).tolist() == [function([x]), -2 * x]


def test_a_failure_that_makes_the_density_zero_keeps_its_cause():
    def likelihood(p):
        path = blow_up(p)
        return -path.y[0, -1] if path.success else -np.inf

    assert "step became too small" in Program(lambda p: likelihood(p) - p[0], 1, walls=True).why_rejected(
        [3.0]
    )
    assert Program(lambda p: np.logaddexp(likelihood(p), 1.0), 1).value([3.0]) == 1


def test_dense_output_is_refused_once_its_equations_have_changed():
    def function(p):
        paths = [solve_ivp(lambda t, y: -k * y, (0, 1), [1.0], dense_output=True) for k in (p[0], p[1])]  # noqa: B023
        return paths[0].sol(0.5)[0]

    with pytest.raises(CompileError, match="args="):
        Program(function, 2)


def waves(x, shift):
    return np.sin(3 * x + shift) + 0.1 * x


def system(p):
    found = optimize.root(
        lambda u: [np.sin(2 * u[0]) + u[1] ** 2 - 1, u[0] * u[1] + np.cos(u[1]) - p[0]], 2 * p
    )
    return found.x[0] if found.success else 99.0


@pytest.mark.parametrize(
    "function",
    [
        *(
            lambda p, find=find: find(waves, -30, 31, args=(p[0],))
            for find in (optimize.brentq, optimize.brenth, optimize.bisect, optimize.ridder)
        ),
        lambda p: optimize.newton(lambda x: (x * x - 1) * (x - 0.1 * p[0]), p[1]),
        system,
    ],
    ids=["brentq", "brenth", "bisect", "ridder", "secant", "root"],
)
def test_among_several_roots_scipys_is_found(function):
    points = np.random.default_rng(0).normal(size=(100, 2))
    expected = [function(point) for point in points]
    assert np.ptp(expected) > 1
    np.testing.assert_allclose(Program(function, 2).values(points), expected, atol=1e-6)


TIMES = np.linspace(0, 20, 40)


def swing(p):
    return solve_ivp(lambda t, y: [y[1], -p[0] * y[0]], (0, 20), [1, 0], "BDF", TIMES).y[0]


def outbreak(p):
    return odeint(lambda y, t: p[0] * y * (1 - y), [1e-9], 2 * TIMES)[:, 0]


def skipped_dose(p):
    return odeint(lambda y, t: 50.0 * (p[0] + 8 < t < p[0] + 8.01), [1.0], TIMES)[:, 0]


def step_near_an_end(p):
    return quad(lambda t: 1.0 + (t < p[0] / 1000), 0, 1)[0]


@pytest.mark.parametrize("predict", [swing, outbreak, skipped_dose, step_near_an_end])
def test_a_sharp_likelihood_does_not_turn_a_solvers_error_into_a_mismatch(predict):
    x = np.array([1.0])
    seen = predict(x)

    def function(p):
        return -np.sum((predict(p) - seen) ** 2) / 1e-8

    program = Program(function, 1)
    assert abs(program.value(x) - function(x)) > 10 * program.tolerance
    program.verify([x], has_mass=True)


def test_a_real_mismatch_beside_a_solver_is_still_an_error():
    def function(p):
        return -np.sum(cn.cvode(lambda t, y, k: -k * y, [1.0], TIMES, p[0]) ** 2)

    with pytest.raises(CompileError, match="where plain Python gives"):
        Program(function, 1).verify([[1.0]], lambda p: function(p) + 0.1)
