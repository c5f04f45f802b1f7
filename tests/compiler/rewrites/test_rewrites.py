"""Each rewrite against the same program without rewrites, and whether it fires."""

from fractions import Fraction

import numpy as np
import pytest
from oracle import points
from scipy import special, stats

from cobnut.compiler.program import Program

RNG = np.random.default_rng(2)
N = 600
X, Y, W = RNG.normal(size=(N, 11)), RNG.normal(size=N), RNG.uniform(0.5, 2, N)
GROUP, OTHER, COUNTS = RNG.integers(0, 5, N), RNG.integers(0, 3, N), RNG.poisson(2, N)
GAPPY = np.where(RNG.random(N) < 0.2, np.nan, Y)
SQUARES, WEIGHTS, LOGS, ONCE = "squares is one of", "distinct ones", "log of a product", "done once"
CASES = {}


def fires(name):
    def register(function):
        CASES[function] = name
        return function

    return register


@fires(SQUARES)
def regression(x):
    return stats.norm.logpdf(Y, X @ x[:11], np.exp(x[11])).sum()


@fires(SQUARES)
def residuals_dotted_with_weights(x):
    residual = Y - x[0] * x[1] * X[:, 0] - np.exp(x[2]) * np.sin(X[:, 1])
    return -(residual / W) @ residual / (2 * x[3] ** 2)


@fires(SQUARES)
def in_a_loop_with_missing_values(x):
    total = 0
    for i in range(N):
        if not np.isnan(GAPPY[i]):
            total -= 0.5 * ((GAPPY[i] - x[0] - x[1] * X[i, 0]) / W[i]) ** 2 + x[2] ** 2 * np.log(W[i])
    return total


@fires(SQUARES)
def mean_filled_by_a_loop(x):
    mean = np.empty(N)
    for i in range(N):
        mean[i] = x[0] + sum(x[k] * X[i, k] for k in range(1, 6))
    return np.sum([(y - m) ** 2 for y, m in zip(Y, mean, strict=True)])


@fires(SQUARES)
def crossed_intercepts(x):
    return np.sum((Y - np.exp(x[:5])[GROUP] - x[5:8][OTHER] - X[:, :3] @ x[8:11]) ** 2)


@fires(SQUARES)
def varying_slopes_and_scales(x):
    slopes = x[:10].reshape(5, 2)
    return stats.norm.logpdf(Y, np.sum(slopes[GROUP] * X[:, :2], axis=1), np.exp(x[9:])[OTHER]).sum()


@fires(SQUARES)
def matrix_of_outcomes(x):
    return np.sum((X - x[:11] - x[11] * Y[:, None]) ** 2)


@fires(SQUARES)
def guarded_by_a_parameter(x):
    return np.sum(np.where(x[1] > 0, (Y - x[0]) ** 2 * np.sqrt(x[1]), 3 * x[0]))


@fires(WEIGHTS)
def counts_in_cells(x):
    return stats.poisson.logpmf(COUNTS, np.exp(x[:5][GROUP] + x[5] * OTHER)).sum()


@fires(WEIGHTS)
def design_of_indicators(x):
    eta = np.eye(11)[GROUP + OTHER] @ x[:11]
    return np.sum((Y > 0) * eta - np.logaddexp(0, eta))


@fires(LOGS)
def logistic(x):
    return np.sum(special.log_expit(np.sign(Y) * (X @ x[:11]))) * x[11]


@fires(LOGS)
def logs_far_from_one(x):
    return np.sum(np.log(x[0] ** 2 * 10.0 ** (80 * Y) + 1e-305)) - 3 * np.sum(np.log1p((Y - x[1]) ** 2 / 5))


@fires(LOGS)
def logs_in_a_recurrence(x):
    level, total = 1.0, 0.0
    for y in Y:
        level = 0.1 + 0.5 * level + (x[0] * y) ** 2
        total += np.log(level)
    return total


@fires(ONCE)
def data_terms_in_a_loop(x):
    total = 0.0
    for k, w in zip(COUNTS, W, strict=True):
        total += np.sin(x[0] * (special.gammaln(k + w) if k > 1 else np.log(w)))
    return total


@fires("sorted by group")
def multilevel_logistic(x):
    eta = x[:5][GROUP] + x[5:8][OTHER] * W + X[:, :4] @ x[8:]
    return np.sum((Y > 0) * eta - np.logaddexp(0, eta))


@fires("outside a recurrence")
def filter_with_costly_ends(x):
    level, total, other = x[0], 0.0, 0.0
    path = np.zeros(N)
    for t in range(N):
        drive = np.tanh(x[1] * Y[t]) * np.exp(x[2] * W[t] / 9)
        level = 0.6 * level + drive if level < 2 else 0.1 * level
        path[t] = level
        total += np.logaddexp(level * x[3], Y[t]) + np.sin(level + drive)
        other -= np.cos(t * path[t // 2])
    return total * other + level + path @ W


@fires("latest values at hand")
def lags_in_columns_that_feed_each_other(x):
    state = np.full((N, 3), x[0])
    state[1, 0] = x[1]
    for t in range(3, N):
        state[t, 0] = 0.3 * state[t - 1, 0] - 0.2 * state[t - 3, 0] + np.sin(state[t - 1, 1] * x[2])
        state[t, 1] = 0.5 * np.tanh(state[t, 0] + state[t - 2, 1]) + state[t - 1, 2] * Y[t]
    return state[:, 0] @ Y + state[-1, 1]


@fires("latest values at hand")
def backwards_until_a_limit(x):
    path = x[0] * W
    for t in range(N - 2, -1, -1):
        path[t] = 0.9 * np.sin(path[t + 1]) + path[max(t - 1, 0)] * x[1] / (9 + x[1] ** 2)
        if t < 300 and Y[t] > 2:
            break
    return path @ Y


@fires(None)
def a_past_value_that_is_written_again(x):
    path, other = np.full(N, x[0]), np.full(N, x[1])
    for t in range(2, N):
        path[t] = np.sin(path[t - 2]) + x[2]
        path[t - 1] *= 0.5
        other[t] = np.cos(other[t - 1] * x[3] / (1 + x[3] ** 2))
        if Y[t] > 0:
            other[t] = x[4]
    return (path + other) @ Y


@fires("skips a root")
def volatility_kept_as_an_sd(x):
    sd = np.full(N, x[3])
    for t in range(1, N):
        sd[t] = np.sqrt(np.exp(x[0]) + 0.2 * (Y[t - 1] - x[1]) ** 2 + special.expit(x[2]) * sd[t - 1] ** 2)
    return stats.norm.logpdf(Y[1:], x[1], sd[1:]).sum()


@fires("outside a recurrence")
def costly_values_that_are_only_stored(x):
    level, path = x[0], np.zeros(N // 2)
    for t in range(N):
        level = 0.6 * level + x[1] * Y[t]
        path[t // 2] = np.sin(level) * np.tanh(level)
    return path @ W[::2]


@fires(None)
def weights_of_both_signs(x):
    return np.sum(X[:, 0] * (Y - x[0] - x[1] * W) ** 2)


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_same_as_without(function):
    rewritten, plain = Program(function, 12), Program(function, 12, rewrite=False)
    for x in points(12, count=4):
        (value, gradient), expected = rewritten.value_and_grad(x), plain.value_and_grad(x)
        with np.errstate(all="ignore"):
            np.testing.assert_allclose([value, function(x)], expected[0], rtol=1e-11, equal_nan=False)
        np.testing.assert_allclose(
            gradient, expected[1], atol=1e-11 * np.abs(expected[1]).max(), equal_nan=False
        )
    report = rewritten.explain()
    assert CASES[function] in report if CASES[function] else SQUARES not in report
    assert "Rewrites:\n  none" in plain.explain()


def test_a_root_that_is_skipped_still_spoils_what_follows_it():
    def function(x):
        sd = x[0]
        for y in Y:
            sd = np.sqrt(0.5 * sd**2 + x[1] + y)
        return sd

    program = Program(function, 2)
    assert "skips a root" in program.explain()
    assert np.isnan(program.value([1.0, 1.0])) and program.value([1.0, 5.0]) == pytest.approx(
        function([1, 5])
    )


def test_the_cost_of_a_regression_does_not_grow_with_its_rows():
    def cost(n):
        design, y = np.tile(X, (n, 1)) + RNG.normal(size=(n * N, 1)), RNG.normal(size=n * N)
        return Program(lambda x: stats.norm.logpdf(y, design @ x[:11], np.exp(x[11])).sum(), 12).cost

    assert cost(30) == cost(1)


@pytest.mark.parametrize("grouped", [False, True])
def test_ill_conditioned_regression_is_as_accurate_as_the_plain_loop(grouped):
    t = 1e9 + 100 * X[:, 0]
    y = 3 + 2 * t + 1e-3 * Y
    ids = GROUP if grouped else np.zeros(N, int)

    def function(x):
        return np.sum((y - x[:5][ids] - x[5] * t) ** 2)

    def errors(rewrite):
        program = Program(function, 6, rewrite=rewrite)
        assert (SQUARES in program.explain()) == rewrite
        for z in points(6, count=12):
            x = np.append(3 + 1e-4 * z[:5] - 1e3 * z[5], 2 + 1e-6 * z[5])  # along the ridge
            rows = zip(y, ids, t, strict=True)
            exact = sum(
                (Fraction(a) - Fraction(x[g]) - Fraction(x[5]) * Fraction(b)) ** 2 for a, g, b in rows
            )
            yield float(abs(program.value(x) - exact) / exact)

    assert max(errors(True)) < max(5 * max(errors(False)), 1e-4)


def test_a_negative_or_zero_factor_of_a_product_of_logs_is_not_lost():
    program = Program(lambda x: np.sum(np.log(x)), 64)
    assert LOGS in program.explain()
    for bad, expected in (-1.0, np.nan), (0.0, -np.inf), (np.inf, np.inf):
        x = np.ones(64)
        x[[3, 19, 35, 51]] = bad  # in one lane, where two negative factors would cancel
        np.testing.assert_equal(program.value(x), expected)


def test_a_tiny_sum_of_logs_keeps_its_digits_where_they_matter():
    def function(x):
        return np.log(np.sum(np.log1p(np.exp(x[0] - W))))

    assert Program(function, 1).value([-50.0]) == pytest.approx(function([-50.0]), rel=1e-13)


def test_a_quotient_that_is_rounded_stays_a_quotient():
    tenths = np.arange(100) / 10

    def function(x):
        return np.floor(tenths / x[0] * 1.0)

    np.testing.assert_array_equal(Program(function, 1).value([0.1]), function([0.1]))


SECONDS = 1.7e15 + np.round(1000 * X[:, 0])
TIED = np.round(W, 1)
RADII = np.append(W[1:] / 2, 1.0)


def student(x):
    return -(np.exp(x[0]) + 1) / 2 * np.sum(np.log1p(Y**2 / np.exp(x[0])))


def survival(x):
    return np.sum(np.log1p(-RADII[:-1] * x[0])) / x[0]


def mean_log_of_no_rows(x):
    chosen = W[x[0] < Y]
    return np.sum(np.log(chosen) / len(chosen))


def trend_from_an_epoch(x):
    return np.sum((Y - 0.3 * x[0] - x[0] * (SECONDS - (1.7e15 + x[0]))) ** 2)


def grouped_trend_from_an_epoch(x):
    effects = np.arange(11) * x[0]
    return np.sum(((Y - effects[GROUP] - X @ effects - x[0] * (SECONDS - (1.7e15 + x[0]))) / W) ** 2)


def modulated_trend(x):
    return np.sum((Y - W * (SECONDS - (1.7e15 + x[0]))) ** 2)


def missing_values_without_weight(x):
    y, error = np.append(-1e30, Y), np.append(1e40, W)
    return np.sum(((y - x[0]) / error) ** 2)


def rough_kernel(x):
    return np.sum(np.abs(x[0] * TIED - x[0] * TIED[0]) ** 0.1)


def chords(x):
    return np.sum(np.sqrt(x[0] ** 2 - (x[0] * RADII) ** 2) ** 0.1)


def inside_a_disc(x):
    return np.sum((x[0] * RADII / x[0]) ** 2 < 1) * 1.0


def growth_since_the_first(x):
    return np.sum(np.sqrt(np.abs(np.exp(x[0] * TIED) - np.exp(x[0] * TIED[0]))) ** 0.1)


def at_the_largest(x):
    return np.sum(x[0] * TIED - np.max(TIED * x[0] * 1.0) >= 0) * 1.0


def steps_of_a_grid(x):
    return np.sum(0.3 + x[0] * TIED <= 0.3 + x[0] * TIED[5]) * 1.0


def expanded_distances(x):
    z = TIED[:40] * x[0]
    return np.sum(np.sqrt(z[:, None] ** 2 + z**2 - 2 * np.outer(z, z)) * (TIED[:40, None] == TIED[:40]))


def above_a_mass_limit(x):
    return np.sum(10 ** (x[0] + TIED) >= 10 ** (x[0] + TIED[5:6])) * 1.0


def bumps_in_a_cycle(x):
    return np.sum(np.exp(-1 / ((COUNTS - 9) * x[0] % 3)))


def as_wide_as_it_is_far(x):
    return np.sum(((Y - x[0]) / x[0]) ** 2)


def ups_and_downs(x):
    return np.prod(np.resize([1e9, 1e-9], 2000) * x[0])


def at_least_even_odds(x):
    return np.sum(special.ndtr(x[0] * np.round(Y)) >= 0.5) * 1.0


def softmax_by_hand(x):
    return np.sum(np.exp(x[0] * W - np.max(x[0] * W)))


def digits(x):
    return np.sum(np.floor(np.log10(x[0] ** COUNTS)) + np.floor(np.log2(x[0] * 2.0**COUNTS)))


def whole_powers(x):
    return np.sum(np.floor(10 ** (x[0] + COUNTS))) + (10 ** x[0] > 100)


def angles_of_sines(x):
    return np.sum(np.arcsin(np.sin(x[0] + 1e-8 * Y)))


def short_range(x):
    return np.sum(np.exp(-COUNTS / x[0]))


SCALES = np.linspace(0.51, 2.9, 40)
FAR_POINTS = {
    student: [1.5, 25, 40, 300, -300],
    survival: [1e-300, 1e-17, -1e-9, 0.01, 0.9, -1e200],
    mean_log_of_no_rows: [0, 50],
    **dict.fromkeys([trend_from_an_epoch, grouped_trend_from_an_epoch, modulated_trend], (0.3, 7.1)),
    missing_values_without_weight: [0.3],
    **dict.fromkeys([rough_kernel, chords, inside_a_disc, growth_since_the_first], SCALES),
    **dict.fromkeys([at_the_largest, steps_of_a_grid, expanded_distances, above_a_mass_limit], SCALES),
    **dict.fromkeys([bumps_in_a_cycle, ups_and_downs, at_least_even_odds], (1,)),
    as_wide_as_it_is_far: [1e200, 1e-100],
    softmax_by_hand: 1e30 * SCALES,
    digits: [10, 8, 1000],
    whole_powers: [2, 3],
    angles_of_sines: [np.pi / 2, -np.pi / 2],
    short_range: [1e-310, 1e308],
}


@pytest.mark.parametrize("function", FAR_POINTS, ids=lambda function: function.__name__)
def test_far_from_the_start_and_at_ties(function):
    program = Program(function, 1)
    # The slope of arcsin at one makes 1e-8 of a last digit.
    tolerance = 1e-7 if function is angles_of_sines else 1e-12
    for x in np.array(FAR_POINTS[function], float)[:, None]:
        with np.errstate(all="ignore"):
            expected = function(x)
        values = program.values([x])[0], program.value_and_grad(x)[0]
        np.testing.assert_allclose(values, expected, rtol=tolerance, equal_nan=False, err_msg=f"at {x}")


def test_those_are_still_rewritten():
    assert LOGS in Program(student, 1).explain()
    assert SQUARES in Program(grouped_trend_from_an_epoch, 1).explain()
