"""Jumps and kinks that move with the parameters, against closed forms."""

import numpy as np
import pytest
from oracle import differences
from scipy import integrate, special, stats

import cobnut as cn
from cobnut import CompileError
from cobnut.compiler.ir.operations import Check
from cobnut.compiler.program import Program

END, DOSES, PULSES = 5.0, np.array([0.0, 1.0, 2.5]), 0.25 * np.arange(12)
POINT = np.array([1.3, 0.7])
TIGHT = {"rtol": 1e-10, "atol": 1e-12}


def long_loop(t, p):
    rate = 0.0
    for start in PULSES:
        if start + p[0] <= t < start + p[0] + p[1] / 9:
            rate += start
    return rate


def sawtooth(t, p):
    while t > p[0]:
        t -= p[0]
    return t


# Each rate, and its integral from 0 to END near POINT.
SPELLINGS = [
    (
        lambda t, p: p[1] * np.sum(np.where(t > DOSES + p[0], np.exp(DOSES + p[0] - t), 0)),
        lambda p: -p[1] * np.sum(np.expm1(DOSES + p[0] - END)),
    ),
    (lambda t, p: p[0] if t % p[0] < p[1] else 0.0, lambda p: 4 * p[0] * p[1]),
    (lambda t, p: abs(t - p[0] ** 2), lambda p: (p[0] ** 4 + (END - p[0] ** 2) ** 2) / 2),
    (lambda t, p: np.sign(np.sin(p[0] * t) - p[1]), lambda p: 4 * np.arccos(p[1]) / p[0] - END),
    (lambda t, p: np.floor(t / p[0]) + DOSES[min(int(t / p[1]), 2)], lambda p: 27.5 - 6 * p[0] - 4 * p[1]),
    (lambda t, p: t * np.heaviside(t - p[0] * p[1], 0.5), lambda p: (END**2 - (p[0] * p[1]) ** 2) / 2),
    (lambda t, p: np.searchsorted(DOSES * p[1] + p[0], t), lambda p: np.sum(END - DOSES * p[1] - p[0])),
    (lambda t, p: np.interp(t / p[0], [0, 1, 2], [0, p[1], 0]), lambda p: p[0] * p[1]),
    (lambda t, p: t * stats.uniform.pdf(t, p[0], p[1]), lambda p: p[0] + p[1] / 2),
    (long_loop, lambda p: PULSES.sum() * p[1] / 9),
    (sawtooth, lambda p: 1.5 * p[0] ** 2 + (END - 3 * p[0]) ** 2 / 2),
    # One margin that crosses twice, far within a step.
    (lambda t, p: 500 * t * ((t - 3.3 * p[0]) ** 2 < (p[1] / 1000) ** 2), lambda p: 3.3 * p[0] * p[1]),
    # At POINT, three switches at one time.
    (
        lambda t, p: 1.0 * (t > p[0]) + 2.0 * (t > 2 - p[1]) + 4.0 * (t > 1.3),
        lambda p: 25.8 - p[0] + 2 * p[1],
    ),
]


def solved(solver, rates, y0, times):
    """One row for each time, from a start at 0."""
    if solver == "cvode":
        return cn.cvode(lambda t, y, _: rates(t, y), y0, times, t0=0, **TIGHT)
    if solver == "ida":  # the rates are algebraic states, which jump
        n = len(y0)

        def residual(t, y, yp, _):
            return np.concatenate([yp[:n] - y[n:], y[n:] - np.array(rates(t, y[:n]))])

        return cn.ida(residual, np.append(y0, np.zeros(n)), None, times, t0=0, **TIGHT)[:, :n]
    if solver == "odeint":
        return integrate.odeint(rates, y0, np.append(0, times), tfirst=True, **TIGHT)[1:]
    return integrate.solve_ivp(rates, (0, times[-1]), y0, solver, times, **TIGHT).y.T


def assert_exact(function, exact, x, hessian=False, tolerance=1e-6):
    program = Program(function, len(x))
    value, gradient = program.value_and_grad(x)
    expected = [exact(x), *differences(exact, x)]
    np.testing.assert_allclose([value, *gradient], expected, rtol=tolerance, atol=tolerance)
    if hessian:
        expected = differences(lambda point: differences(exact, point), x)
        np.testing.assert_allclose(program.hessian(x), expected, rtol=10 * tolerance, atol=10 * tolerance)
    return program


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("solver", "hessian"),
    [
        ("RK45", False),
        slow("RK45", True),
        slow("quad", True),
        *(slow(s, False) for s in ("cvode", "odeint", "ida")),
    ],
)
def test_every_spelling_of_a_switch_in_time(solver, hessian):
    def function(p):
        def rate(t):
            return sum([(k + 1) * spelling(t, p) for k, (spelling, _) in enumerate(SPELLINGS)])

        if solver == "quad":
            return integrate.quad(rate, 0, END)[0]
        return solved(solver, lambda t, y: [rate(t)], [0.0], [1.0, END])[-1, 0]

    def exact(p):
        return sum((k + 1) * integral(p) for k, (_, integral) in enumerate(SPELLINGS))

    assert_exact(function, exact, POINT, hessian)


@pytest.mark.parametrize("solver", [slow("RK45"), "BDF", slow("ida")])
def test_switches_on_the_state(solver):
    def function(p):
        def rates(t, y):
            return [-p[0] * y[0] if y[0] > p[1] else -2 * y[0], np.maximum(y[0] - 0.8, 0)]

        return np.sum(solved(solver, rates, [2.0, 0.0], [3.0]))

    def exact(p):
        switch, kink = np.log(2 / p[1]) / p[0], np.log(2 / 0.8) / p[0]
        return p[1] * np.exp(-2 * (3 - switch)) + 1.2 / p[0] - 0.8 * kink

    assert_exact(function, exact, POINT, hessian=solver == "RK45")


def tank(p):
    """It drains at a fixed rate unless it is empty, which it stays until the inflow exceeds that rate."""
    return lambda t, y: [t / 2 - (p[0] if y[0] > 0 else 0.0), y[0]]


@pytest.mark.parametrize("solver", ["RK45", slow("cvode")])
def test_a_solution_slides_along_a_switch_and_leaves_it(solver):
    def exact(p):
        empty, rest = 2 * (p[0] - np.sqrt(p[0] ** 2 - p[1])), END - 2 * p[0]
        return rest**2 / 4 + rest**3 / 12 + p[1] * empty - p[0] * empty**2 / 2 + empty**3 / 12

    assert_exact(
        lambda p: np.sum(solved(solver, tank(p), [p[1], 0.0], [END])), exact, POINT, solver == "RK45"
    )


@pytest.mark.slow
def test_a_dae_that_would_slide_is_rejected():
    program = Program(lambda p: np.sum(solved("ida", tank(p), [p[1], 0.0], [END])), 2)
    assert "switch back and forth" in program.why_rejected(POINT)


@pytest.mark.slow
def test_a_power_of_the_time_since_a_lag():
    def function(p):
        return solved("RK45", lambda t, y: [(t - p[0]) ** p[1] if t > p[0] else 0.0], [0.0], [END])[0, 0]

    assert_exact(function, lambda p: (END - p[0]) ** (p[1] + 1) / (p[1] + 1), POINT, True, tolerance=1e-5)


def test_decisions_that_cannot_switch_leave_scipys_steps_as_they_are():
    def function(p):
        def rates(t, y):
            if np.any(y < 0):
                raise ValueError
            return special.softmax(np.roll(y, 1) * p[0]) - y * max(p[1], 0.1)

        return integrate.solve_ivp(rates, (0, END), [1.0, 0.2, 3.0], t_eval=[END]).y[:, 0]

    program = Program(function, 2)
    np.testing.assert_allclose(program.value(POINT), function(POINT), rtol=1e-12)
    assert "switch" not in str([op.failure.message for op in program.stages.lowered("value").find(Check)])


@pytest.mark.slow
def test_odeint_sees_a_dose_after_a_long_quiet_spell():
    def function(p):
        def rate(y, t):
            return -p[0] * y + (10.0 if t < 2 or 48 < t < 48.1 else 0.0)

        return integrate.odeint(rate, [0.0], [0, 50])[1, 0]

    def exact(p):
        return (
            10 / p[0] * (np.exp(-48 * p[0]) * -np.expm1(-2 * p[0]) + np.exp(-2 * p[0]) * np.expm1(p[0] / 10))
        )

    assert_exact(function, exact, np.array([0.2]))


@pytest.mark.slow
def test_neither_noise_nor_an_iteration_is_taken_for_switching():
    def root_of(x):
        root, step = x, 1.0
        while abs(step) > 1e-13:
            step = (root - x / root) / 2
            root -= step
        return root

    def function(p):
        def rates(t, y):
            return [-50 * (y[0] - p[1]), abs(y[0] - p[1]) + root_of(1 + p[0] * t) + np.median([t, p[0], 0.0])]

        return solved("RK45", rates, [1.0, 0.0], [END])[0, 1]

    def exact(p):
        return (1 - p[1]) / 50 + ((1 + p[0] * END) ** 1.5 - 1) / (1.5 * p[0]) + p[0] * (END - p[0] / 2)

    assert_exact(function, exact, POINT, hessian=True)


def test_a_function_that_switches_and_remembers_is_refused():
    def function(p):
        is_on = True

        def rate(t, y):
            nonlocal is_on
            is_on = is_on and y[0] < 1
            return [p[0] * is_on]

        return solved("RK45", rate, [0.0], [END])[0, 0]

    with pytest.raises(CompileError, match="events="):
        Program(function, 1)


def flight(t, y, gravity):
    return [y[1], -gravity]


def ground(t, y, gravity):
    return y[0]


ground.terminal, ground.direction = True, -1


@pytest.mark.parametrize(
    ("method", "hessian"), [("RK45", False), slow("RK45", True), slow("BDF", False), slow("LSODA", False)]
)
def test_events_have_derivatives_and_end_a_solve(method, hessian):
    times = np.linspace(0, 2, 9)

    def function(p):
        events = [ground, lambda t, y, gravity: y[1]]
        path = integrate.solve_ivp(
            flight, (0, 2), [0, p[1]], method, times, events=events, args=p[:1], **TIGHT
        )
        return path.status * (path.t_events[0][0] + 3 * path.y_events[1][0, 0]) + np.sum(path.y[0] + path.t)

    def exact(p):
        reached = times[times < 2 * p[1] / p[0]]
        return (2 * p[1] + 1.5 * p[1] ** 2) / p[0] + np.sum(reached * (1 + p[1] - p[0] * reached / 2))

    assert function(POINT) == pytest.approx(exact(POINT))
    assert_exact(function, exact, POINT, hessian)


@pytest.mark.slow
def test_events_are_counted_as_scipy_counts_them():
    def function(p):
        def level(t, y):
            return y[0] - p[1]

        def rising(t, y):
            return y[0]

        level.terminal, rising.direction = 4, 1
        events = level, rising, lambda t, y: y[0] + 5, lambda t, y: t + 9
        path = integrate.solve_ivp(
            lambda t, y: [y[1], -p[0] * y[0]], (0, -9), [0, -1], events=events, **TIGHT
        )
        counts = [len(times) for times in path.t_events]
        return np.array([*counts, path.status, path.t[-1], path.y[1, -1], np.sum(path.t_events[1])])

    program = Program(function, 2)
    for point in POINT, np.array([1.3, 2.0]):  # at the second, the level is never reached
        np.testing.assert_allclose(program.value(point), function(point), atol=1e-7)
