import numpy as np
import pytest
from oracle import check_scalar, differences
from scipy import integrate, linalg, optimize, special

import cobnut as cn
from cobnut import CompileError
from cobnut.compiler.program import Program
from cobnut.ode.explicit import Stepper
from cobnut.ode.tableaus import METHODS, tableau

TIMES = np.array([0.0, 0.4, 1.5, 3.0])
POINT = np.array([0.9, 0.3, 1.2, 0.1, 3.5])


def pendulum(t, y, pull, drag):
    return [y[1], -pull * np.sin(y[0]) - drag * y[1] + 0.2 * np.cos(t)]


@pytest.mark.parametrize("name", METHODS)
def test_order_of_convergence(name):
    method = tableau(name)

    def errors(steps):
        """Of y' = -2 t y², whose solution is 1 / (1 + t²): at the end, and within the last step."""
        stepper = Stepper(method, lambda t, y: -2 * t * y**2, 0.3, np.array([1 / 1.09]), 1e3, 1e3)
        for _ in range(steps):
            stepper.h = 0.9 / steps
            stepper.accept(step := stepper.attempt(np.inf))
        inside = stepper.t - 0.4 * step.h
        return np.abs([stepper.y[0] - 1 / (1 + stepper.t**2), step.at(inside)[0] - 1 / (1 + inside**2)])

    coarse = {"RK23": 128, "RK45": 48, "DOP853": 5}[name]
    np.testing.assert_allclose(np.log2(errors(coarse) / errors(2 * coarse)), method.order, atol=0.6)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("sign", [1, -1])
def test_explicit_methods_take_scipys_own_steps(method, sign):
    def function(x):
        solution = integrate.solve_ivp(
            pendulum, (0, sign * 9), [x[2], 0], method, sign * 3 * TIMES, args=(x[0], x[1])
        )
        return solution.y if solution.success else np.zeros((2, 4))

    np.testing.assert_allclose(Program(function, 5).value(POINT), function(POINT), atol=1e-9)


@pytest.mark.parametrize("method", [*METHODS, "BDF", "Radau", "LSODA"])
def test_gradients_reach_parameters_start_and_times(method):
    def function(x, method=method, tolerance=1e-9):
        options = {"method": method, "args": (x[0], x[1]), "rtol": tolerance, "atol": tolerance}
        first = integrate.solve_ivp(pendulum, (x[3], x[4]), [x[2], 0], **options).y[:, -1]
        second = integrate.solve_ivp(pendulum, (x[3], 5), first, t_eval=TIMES + x[1], **options)
        return np.sum(np.sin(second.y) * second.t)

    program = Program(function, 5)
    program.verify([POINT])
    expected = differences(lambda x: function(x, "DOP853", 1e-13), POINT)
    np.testing.assert_allclose(program.value_and_grad(POINT)[1], expected, atol=1e-5)


def test_dense_output_and_own_steps():
    def function(x):
        solution = integrate.solve_ivp(pendulum, (0, 4), [x[2], 0], args=(x[0], x[1]), dense_output=True)
        return (
            solution.sol([3.0, 0.5]).sum() + solution.sol(1.0)[0] + np.interp(2.0, solution.t, solution.y[0])
        )

    assert Program(function, 5).value(POINT) == pytest.approx(function(POINT), rel=1e-9)


@pytest.mark.parametrize("stiffness", [1.0, 1e7])
def test_odeint_switches_when_the_problem_is_stiff(stiffness):
    def function(x):
        def relax(y, t, rate):
            return [-rate * (y[0] - y[1]), -x[1] * y[1]]

        return np.sum(integrate.odeint(relax, [0, x[2]], [0, 1, 1, 4], args=(stiffness * x[0],)) ** 2)

    def exact(x):
        fast, t = stiffness * x[0], np.array([0, 1, 1, 4])
        slow = x[2] * np.exp(-x[1] * t)
        return np.sum(slow**2 + (fast / (fast - x[1]) * (slow - x[2] * np.exp(-fast * t))) ** 2)

    value, gradient = Program(function, 5).value_and_grad(POINT)
    np.testing.assert_allclose([value, *gradient], [exact(POINT), *differences(exact, POINT)], atol=2e-5)


@pytest.mark.parametrize("solver", ["t_eval", "steps", "odeint", "cvode"])
def test_a_jump_at_a_time_that_is_a_parameter_has_its_derivative(solver):
    def infusion(t, y, p):
        return (p[2] if 0 <= t - p[0] < p[1] else 0.0) - 0.5 * y

    def function(x):
        options = {"rtol": 1e-9, "atol": 1e-11}
        if solver == "cvode":
            return cn.cvode(infusion, [1.0], [0, 3], x, **options)[-1, 0]
        if solver == "odeint":
            return integrate.odeint(infusion, [1.0], [0, 3], (x,), tfirst=True, **options)[-1, 0]
        t_eval = [1, 3] if solver == "t_eval" else None
        return integrate.solve_ivp(infusion, (0, 3), [1.0], t_eval=t_eval, args=(x,), **options).y[0, -1]

    def exact(x):
        return np.exp(-1.5) + 2 * x[2] * np.exp(-0.5 * (3 - x[0])) * np.expm1(0.5 * x[1])

    x = np.array([0.9, 1.3, 1.2])
    value, gradient = cn.compile(function, x).value_and_grad(x)
    np.testing.assert_allclose([value, *gradient], [exact(x), *differences(exact, x)], rtol=1e-6)


def test_a_solve_that_cannot_finish_is_rejected():
    program = Program(
        lambda x: integrate.solve_ivp(lambda t, y: x[0] * y**2, (0, 1), [1.0], t_eval=[1]).y[0, 0], 1
    )
    assert program.value([2.0]) == -np.inf
    assert "step became too small, at t = 0.49" in program.why_rejected([2.0])


def test_an_implicit_solvers_steps_are_refused():
    with pytest.raises(CompileError, match="t_eval"):
        Program(lambda x: integrate.solve_ivp(lambda t, y: x * y, (0, 1), [1], "BDF").y[0, 2], 1)


@pytest.mark.parametrize("finder", [optimize.brentq, optimize.brenth, optimize.bisect, optimize.ridder])
def test_roots_to_second_order(finder):
    def function(x):
        anomalies = [
            finder(lambda e, m: e - x[1] * np.sin(e) - m * x[0], -1, 9, args=(m,), xtol=1e-14)
            for m in np.arange(6.0)
        ]
        return np.sum(np.cos(anomalies))

    check_scalar(function, POINT, hessian=True)


@pytest.mark.slow
def test_integrals_to_second_order():
    def function(x):
        smooth = integrate.quad(lambda z, w: 1 / np.sqrt(w * (1 + z) ** 3 + 1 - w), x[3], x[4], args=(x[1],))[
            0
        ]
        tail = integrate.quad(lambda z: np.exp(-x[0] * z) * z**2, x[2], np.inf)[0]
        whole = integrate.quad(lambda z: np.exp(-x[0] * (z - x[1]) ** 2), -np.inf, np.inf)[0]
        kinked = integrate.quad(lambda z: abs(z - 1) * x[0], 3, 0, points=[1])[0]
        return smooth + tail + whole + kinked

    check_scalar(function, POINT, hessian=True)
    singular = Program(lambda x: integrate.quad(lambda z: z ** (x[0] - 1) * np.exp(-z), 0, 2)[0], 1)
    assert singular.value([0.7]) == pytest.approx(special.gammainc(0.7, 2) * special.gamma(0.7), rel=1e-7)


@pytest.mark.parametrize("n", [2, 7])
@pytest.mark.slow
def test_matrix_exponential(n):
    base = np.random.default_rng(n).normal(size=(n, n))
    check_scalar(
        lambda x: np.sum(linalg.expm(base * x[4] - x[0] * 5 * np.eye(n)) * base), POINT, hessian=True
    )


@pytest.mark.parametrize("method", ["RK23", "RK45", "DOP853", "LSODA"])
def test_derivatives_of_a_system_that_starts_at_rest(method):
    times = np.array([1.0, 5.0, 60.0])

    def function(x):
        return integrate.solve_ivp(
            lambda t, y: x[0] * (x[1] - y), (0, 60), [1.3], method, times, rtol=1e-7
        ).y.sum()

    program = Program(function, 2)
    for rate in (0.7, 30.0) + (1e7,) * (method == "LSODA"):
        gradient = program.value_and_grad(np.array([rate, 1.3]))[1]
        np.testing.assert_allclose(gradient, [0, -np.expm1(-rate * times).sum()], atol=1e-4)


def test_dense_output_of_an_implicit_method():
    def function(x):
        solution = integrate.solve_ivp(
            lambda t, y: -x[0] * y, (0, 1), [1.0], "BDF", dense_output=True, rtol=1e-8, atol=1e-10
        )
        return solution.sol(0.5)[0]

    value, gradient = Program(function, 1).value_and_grad(np.array([2.0]))
    np.testing.assert_allclose([value, gradient[0]], np.exp(-1) * np.array([1, -0.5]), rtol=1e-5)


@pytest.mark.parametrize(
    ("equations", "start"),
    [
        (lambda u, k: [10 * (u[1] - u[0] ** 2), k[0] * k[1] - u[0]], [-1.2, 1]),
        (lambda u, k: [1e4 * u[0] * u[1] - k[0], np.exp(-u[0]) + np.exp(-u[1]) - 1 - k[1] / 1e4], [0, 1]),
        (lambda u, k: np.arctan(u - k**2), [6, -5]),
    ],
    ids=["a curved valley", "badly scaled", "Newton's steps diverge"],
)
def test_systems_of_equations_to_second_order(equations, start):
    check_scalar(
        lambda x: np.prod(optimize.fsolve(equations, start, (x,), xtol=1e-13) + 1), [0.7, 1.2], hessian=True
    )


def test_a_system_without_a_root_is_rejected():
    program = Program(lambda x: optimize.fsolve(lambda u: u**2 + x[0], 1.0)[0], 1)
    assert program.value([-4.0]) == pytest.approx(2)
    assert "did not converge" in program.why_rejected([1.0])
