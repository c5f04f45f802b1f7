import numpy as np
import pytest
from oracle import differences
from scipy.linalg import expm

import cobnut as cn
from cobnut.compiler.program import Program
from cobnut.ode import sundials

MODES = ["forward", "adjoint"]
TIGHT = {"rtol": 1e-10, "atol": 1e-12}
TIMES = np.array([0.0, 0.3, 1.0, 1.0, 2.5])
WEIGHTS = np.cos(np.arange(15)).reshape(5, 3)
POINT = np.array([0.7, 0.4, 1.3, 2.0, -0.5, 0.1, 1.1])


def assert_same(function, exact, x, tolerance=2e-7):
    """The value, reverse mode, forward mode and plain Python, all against a function known exactly."""
    program, expected = Program(function, len(x)), differences(exact, x)
    value, gradient = program.value_and_grad(x)
    np.testing.assert_allclose([value, function(x)], exact(x), rtol=tolerance)
    np.testing.assert_allclose(gradient, expected, atol=tolerance * np.abs(expected).max())
    np.testing.assert_allclose(
        program.jvp(x, np.ones(len(x)))[1], expected.sum(), atol=tolerance * np.abs(expected).sum()
    )
    return program


def chain(x):
    return np.array([[-x[0], 0, x[2]], [x[0], -x[1], 0], [0, x[1], -x[2]]])


def exact_chain(x):
    y0 = np.array([x[3], x[4], 1.0])
    return np.sum(WEIGHTS * [expm(chain(x) * (t * x[6] + 0.2 - x[5])) @ y0 for t in TIMES])


@pytest.mark.parametrize(("mode", "method"), [("forward", "bdf"), ("adjoint", "bdf"), ("adjoint", "adams")])
def test_linear_ode_by_parameters_captures_start_and_times(mode, method):
    def function(x):
        def rhs(t, y, rates):
            return chain([rates["first"], rates["second"], x[2]]) @ y

        params = {"first": x[0], "second": x[1]}
        y0, times = [x[3], x[4], 1.0], TIMES * x[6] + 0.2
        return np.sum(
            WEIGHTS * cn.cvode(rhs, y0, times, params, t0=x[5], sensitivity=mode, method=method, **TIGHT)
        )

    program = assert_same(function, exact_chain, POINT)
    expected = differences(lambda x: differences(exact_chain, x), POINT)
    np.testing.assert_allclose(program.hessian(POINT), expected, atol=1e-4)


@pytest.mark.parametrize("mode", MODES)
def test_linear_dae_from_inconsistent_guesses(mode):
    def function(x):
        def residual(t, y, yp, p):  # the third state is what the conserved total leaves
            rates = chain(p) @ y
            return [yp[0] - rates[0], 2 * (yp[1] - rates[1]) + yp[0] - rates[0], y.sum() - (p[3] + p[4] + 1)]

        times = TIMES * x[6] + 0.2
        return np.sum(
            WEIGHTS * cn.ida(residual, [x[3], x[4], 7.0], None, times, x, t0=x[5], sensitivity=mode, **TIGHT)
        )

    assert_same(function, exact_chain, POINT)


def robertson(t, y, k):
    return [
        -k[0] * y[0] + k[2] * y[1] * y[2],
        k[0] * y[0] - k[2] * y[1] * y[2] - k[1] * y[1] ** 2,
        k[1] * y[1] ** 2,
    ]


def robertson_dae(t, y, yp, k):
    rates = robertson(t, y, k)
    return [yp[0] - rates[0], yp[1] - rates[1], y.sum() - 1]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("is_dae", [False, True])
@pytest.mark.parametrize("window", [None, 50])
def test_stiff_problem_against_tight_differences(mode, is_dae, window, monkeypatch):
    if window:  # many checkpoints
        monkeypatch.setattr(sundials, "WINDOW_STATES", 3 * window)
    times, y0, scaled = np.array([0, 0.01, 1, 100, 1e4]), [1.0, 0, 0], WEIGHTS * [1, 1e4, 1]

    def total(x, **options):
        if is_dae:
            return np.sum(scaled * cn.ida(robertson_dae, y0, None, times, np.exp(x), **options))
        return np.sum(scaled * cn.cvode(robertson, y0, times, np.exp(x), **options))

    x = np.log([0.04, 3e7, 1e4])
    tight = Program(lambda x: total(x, rtol=1e-12, atol=[1e-14, 1e-17, 1e-14], max_steps=100_000), 3)
    program = Program(lambda x: total(x, rtol=1e-8, atol=[1e-10, 1e-14, 1e-10], sensitivity=mode), 3)
    np.testing.assert_allclose(program.value_and_grad(x)[1], differences(tight.value, x, 1e-2), atol=2e-6)


@pytest.mark.parametrize("mode", MODES)
def test_banded_jacobian_gives_the_dense_result(mode):
    def heat(t, y, p):
        padded = np.concatenate([[0.0], y, [0.0, 0.0]])
        return 900 * p[0] * (padded[:-3] - 2 * y + padded[2:-1]) + p[1] * (padded[3:] - y**2)

    def total(x, band):
        y0 = np.sin(np.linspace(0, 3, 30))
        return np.sum(cn.cvode(heat, y0, [0, 0.1, 2], x, band=band, sensitivity=mode, **TIGHT) ** 2)

    dense, banded = (Program(lambda x, band=band: total(x, band), 2) for band in (None, (1, 2)))
    x = np.array([0.3, 2.0])
    np.testing.assert_allclose(banded.value_and_grad(x)[1], differences(dense.value, x), rtol=1e-6)


@pytest.mark.parametrize("mode", MODES)
def test_a_pulse_between_breakpoints_is_not_stepped_over(mode):
    def function(x):
        def pulse(t, y, p):
            return p[0] if p[1] <= t < p[2] else 0.0

        return cn.cvode(pulse, [0.0], [0, 17], x, breakpoints=x[1:], sensitivity=mode)[-1, 0]

    x = np.array([1.0, 1.0, 2.0])
    value, gradient = Program(function, 3).value_and_grad(x)
    np.testing.assert_allclose([value, function(x), *gradient], [1, 1, 1, -1, 1], rtol=1e-6)


def test_repeated_doses_with_a_lag():
    doses, seen = np.arange(6) * 4.0, np.arange(6) * 4.0 + 3

    def function(x):
        amount, t, total = np.zeros(1), 0.0, 0.0
        for given, measured in zip(doses, seen, strict=True):
            amount = cn.cvode(lambda t, y, k: -k * y, amount, [t, given + x[1]], x[0], **TIGHT)[-1] + x[2]
            amount, t = (
                cn.cvode(lambda t, y, k: -k * y, amount, [given + x[1], measured], x[0], **TIGHT)[-1],
                measured,
            )
            total += np.log(amount[0])
        return total

    def exact(x):
        since = seen[:, None] - doses - x[1]
        return np.sum(np.log(np.sum(x[2] * np.exp(-x[0] * since) * (since > 0), axis=1)))

    assert_same(function, exact, np.array([0.3, 0.8, 5.0]))


def blow_up(x):
    return -cn.cvode(lambda t, y, p: p * y**2, [1.0], [0, 1.0], x[0], max_steps=500)[-1, 0] - x[0] ** 2


def test_a_failed_solve_is_rejected_quietly_and_explained(capfd):
    program = Program(blow_up, 1)
    assert program.value_and_grad([2.0])[0] == -np.inf
    assert program.value_and_grad([0.5])[0] == pytest.approx(-2.25, rel=1e-4)
    with pytest.raises(ValueError, match=r"(?s)solver failed.*at t = 0\.[45].*line \d+"):
        cn.nuts(blow_up, [2.0])
    with pytest.raises(ArithmeticError, match=r"solver failed.*at t = 0\.[45]"):
        blow_up([2.0])
    assert capfd.readouterr() == ("", "")


@pytest.mark.filterwarnings("ignore")
def test_a_run_counts_failures_and_is_the_same_on_any_threads():
    fits = [cn.nuts(blow_up, [0.0], 100, 200, seed=1, n_threads=n, adaptation="stan") for n in (1, 2)]
    np.testing.assert_array_equal(fits[0].draws, fits[1].draws)
    assert fits[0].divergent.any()
    assert "the solver failed" in str(fits[0].diagnose())


def test_an_error_in_the_right_hand_side_stops_with_its_line():
    def function(x):
        def rhs(t, y, p):
            if t > 0.5:
                raise KeyError(f"too late: {t:.0f}")
            return -p * y

        return cn.cvode(rhs, [1.0], [0, 0.9], x[0])[-1, 0]

    with pytest.raises(KeyError, match=r"too late: 1.*line \d+"):
        Program(function, 1).value([1.0])
    with pytest.raises(KeyError, match="too late"):
        function([1.0])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"times": [0, 2, 1]}, "must be sorted.* 1.0 comes after 2.0"),
        ({"y0": [1 + 1j]}, "y0 must be real"),
        ({"t0": 0.5}, "not before the start"),
        ({"y0": [1.0, 2.0]}, "right-hand side has 1 values, but y0 has 2"),
        ({"atol": [1e-8, 1e-8]}, "atol must be"),
        ({"sensitivity": "both"}, "sensitivity must be"),
    ],
)
def test_bad_input_is_named(changes, message):
    def function(x):
        return cn.cvode(
            lambda t, y, p: [-p * y[0]], **{"y0": [1.0], "times": [0, 1], "params": x[0]} | changes
        ).sum()

    for attempt in (lambda: Program(function, 1), lambda: function([1.0])):
        with pytest.raises(ValueError, match=message):
            attempt()


def test_every_method_fits_an_ode_model():
    times = np.linspace(0.5, 6, 12)
    seen = 3 * np.exp(-0.4 * times) + 0.02 * np.cos(7 * times)

    def decay(start, rate, t):
        return cn.cvode(lambda t, y, k: -k * y, [start], t, rate, t0=0)[:, 0]

    text = "y ~ dnorm(mu, 0.02)\nmu <- decay(a, k, t)\na ~ dlnorm(1, 1)\nk ~ dlnorm(-1, 1)"
    data = {"y": seen, "t": times}
    model = cn.Model(text, data, functions={"decay": decay})
    exact = cn.Model(text.replace("decay(a, k, t)", "a * exp(-k * t)"), data)
    approximation = cn.quap(exact)
    np.testing.assert_allclose(cn.quap(model).vcov, approximation.vcov, rtol=1e-2)
    np.testing.assert_allclose(cn.mle(model).par, cn.mle(exact).par, rtol=1e-4)
    # Half a posterior sd is over ten standard errors here: a false alarm is rarer than 1e-15.
    means = cn.metropolis(model, n_warmup=500, n_samples=2000, seed=1).draws.mean(axis=(0, 1))
    assert np.all(np.abs(means - approximation.par) < 0.5 * np.sqrt(np.diag(approximation.vcov)))


def test_a_missing_breakpoint_and_a_missing_return_are_named():
    with pytest.raises(ValueError, match="breakpoints must not be NaN"):
        cn.cvode(lambda t, y, _: -y, [1.0], [0, 1], breakpoints=[0.5, np.nan])
    with pytest.raises(ValueError, match="`return` missing"):
        cn.cvode(lambda t, y, _: None, [1.0], [0, 1])
