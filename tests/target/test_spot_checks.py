"""A fit that has been where compiled code and plain Python differ is an error."""

import numpy as np
import pytest

import cobnut as cn
from cobnut.compiler.analyses.agreement import require_agreement
from cobnut.compiler.runtime.intrinsics import is_known, stop_gradient
from cobnut.target.spot_checks import MOST_POINTS, _require_same_slope

SAMPLING = {"n_samples": 500, "seed": 1}
METHODS = {"nuts": SAMPLING, "metropolis": SAMPLING, "mle": {}, "quap": {}}
pytestmark = pytest.mark.filterwarnings("ignore::cobnut.SamplingWarning")


def miscompiled(in_python):
    """`is_known` is true only in plain Python, so this stands for a fault of the compiler's."""

    def function(p):
        value = -np.sum((p - 5) ** 2) / 2
        return in_python(value, p) if is_known(p) else value

    return function


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("beyond", [lambda value: value - 0.01, lambda value: -np.inf], ids=["value", "wall"])
def test_a_mismatch_in_a_tail_is_an_error_that_keeps_the_fit(method, beyond):
    # Of 2,000 draws a seventh lie beyond, so none does in fewer than one run in 10^9.
    function = miscompiled(lambda value, p: beyond(value) if np.sum((p - 5) ** 2) > 4 and p[0] > 1 else value)
    with pytest.raises(cn.CompileError, match="where plain Python gives") as caught:
        getattr(cn, method)(function, [0.0, 0.0], **METHODS[method])
    assert caught.value.fit.names == ["theta[0]", "theta[1]"]


@pytest.mark.parametrize("method", ["nuts", "quap"])
def test_a_wrong_gradient_is_an_error(method):
    def function(p):
        return -p @ p / 2 + 0.1 * stop_gradient(p[0])

    with pytest.raises(cn.CompileError, match="has a slope of"):
        getattr(cn, method)(function, [1.0], **METHODS[method])


@pytest.mark.parametrize(
    "function",
    [
        lambda p: -np.sum(np.abs(p)) - np.round(p[0]) ** 2,
        lambda p: 1e3 * np.log(1 + np.exp(-800 * p[0])) / 1e9 - p @ p,
        lambda p: -((p[0] - 2459000) ** 2) * 1e4 - p[1] ** 2 * 1e-12,
    ],
    ids=["kinks and jumps", "Python overflows", "unlike scales"],
)
@pytest.mark.filterwarnings("ignore:This rounds")
def test_a_right_program_passes(function):
    assert cn.nuts(function, [0.3, 0.3], **SAMPLING).n_samples == 500


def test_a_global_that_changed_after_compiling_is_no_mismatch():
    centre = np.zeros(1)
    target = cn.compile(lambda p: -np.sum((p - centre) ** 2), [1.0])
    centre += 100
    assert abs(cn.nuts(target, **SAMPLING).draws.mean()) < 50


@pytest.mark.parametrize(("rows", "least", "most"), [(10, MOST_POINTS, MOST_POINTS + 7), (200_000, 1, 1)])
def test_a_slow_plain_function_is_checked_at_fewer_points(rows, least, most):
    calls = []

    def function(p):
        if is_known(p):
            calls.append(sum(1 for _ in range(rows)))
        return -p @ p

    target = cn.compile(function, np.ones(20))
    calls.clear()
    cn.nuts(target, **SAMPLING)
    assert least <= len(calls) <= most


def test_no_alarm_where_python_rounds_a_probability_to_one_far_below_the_peak():
    x = 10 * np.random.default_rng(0).normal(size=80)[40:]

    def separated(b):
        p = 1 / (1 + np.exp(-(b[0] + b[1] * x)))
        return np.sum(np.log(np.where(x > 0, p, 1 - p) + 1e-300)) - b @ b / 200

    estimate = cn.mle(separated, [0.1, 0.1])
    assert -estimate.value == pytest.approx(separated(estimate.par))


def test_a_staircase_of_rounding_is_excused_only_in_plain_python():
    y = np.random.default_rng(0).normal(size=60)

    def rounded(b):
        return np.sum(np.log(1 - np.exp(-np.exp(b[0] - 25 + b[1] * y))))

    def exact(b):
        return np.sum(np.log(-np.expm1(-np.exp(b[0] - 25 + b[1] * y))))

    point = np.array([0.1, 0.1])
    assert cn.compile(rounded, point).value(point) == pytest.approx(exact(point), rel=1e-6)
    with pytest.raises(cn.CompileError, match="where plain Python gives"):
        require_agreement(exact, rounded, point, 1e-9, has_stable_forms=True)


def test_a_direction_that_is_lost_in_rounding_is_no_mismatch():
    """As where a chain is stuck in a funnel's neck, and its effects differ only in their last digits."""

    def neck(p):
        return -(((p[0] - p[1]) / 1e-16) ** 2) / 2 + p[2]

    x = np.array([0.3, np.nextafter(0.3, 1), 1.0])
    program = cn.compile(neck, x).density().program
    _require_same_slope(neck, program, x, np.array([1e-17, -1e-17, 1e-3]))
    with pytest.raises(cn.CompileError, match="has a slope of"):
        _require_same_slope(lambda p: neck(p) + p[2], program, x, np.array([1e-17, -1e-17, 1e-3]))
