"""Bounds are inferred where they are proved and nowhere else, and other walls become rejections."""

import math

import numpy as np
import pytest
from scipy import special, stats

from cobnut.compiler.errors import WALL
from cobnut.compiler.program import Program

inf = math.inf
LOW, HIGH = np.array([0, -1, -inf, 2, 0, 0.0]), np.array([1, 1, 3, inf, 5, 6.0])
TABLE = list(zip(LOW.tolist(), HIGH.tolist(), strict=True))
ALL = dict(enumerate(TABLE))
TIMES = np.linspace(2, 9, 300)


def chained(x):
    a, b = x[:2]
    if 0 < a < 1 and b >= -2:
        return -a * b
    return -np.inf


def any_outside(x):
    if np.any(x < LOW) or (x > HIGH).any():
        return -np.inf
    return -x @ x


def all_inside(x):
    return -x @ x if np.all((x > LOW) & (x < HIGH)) else -math.inf


def prior_from_table(x):
    for i, (low, high) in enumerate(TABLE):
        if not low < x[i] < high:
            return -np.inf
    return 0.0


def through_a_prior(x):
    lp = prior_from_table(x)
    return lp - x @ x if np.isfinite(lp) else -np.inf


def is_inside(x):
    for i in range(len(x)):
        if x[i] < LOW[i]:
            return False
        if x[i] > HIGH[i]:
            return False
    return True


def through_a_predicate(x):
    return -x @ x if is_inside(x) else -np.inf


def flag_in_a_loop(x):
    fine = True
    for value, (low, high) in zip([x[0], x[1], x[2], x[3], x[4], x[5]], TABLE, strict=True):
        if value < low or value > high:
            fine = False
    return 0.0 if fine else -np.inf


def added_up(x):
    lp = 0.0
    for i in range(6):
        lp += 0.0 if LOW[i] < x[i] < HIGH[i] else -np.inf
    return lp - x @ x


def supports(x):
    lp = stats.gamma.logpdf(x[0], 2, scale=3) + stats.uniform(1, 2).logpdf(x[1]) + stats.norm.logpdf(x[2])
    return lp + stats.beta.logpdf(x[3:], 2, 2).sum()


def monotone(x):
    if abs(x[0] - 1) > 2 or np.exp(x[1]) > 1 or 10 ** x[2] < 100 or -x[3] / 2 < -1 or min(x[4], x[5]) <= 0:
        return -np.inf
    return 0.0


def extremes(x):
    return -np.inf if np.min(x) < 0 or x.max() > 4 else 0.0


def huge_number(x):
    return -1e300 if x[0] < 0 else -x[0]


def log_of_a_prior(x):
    return np.log(1.0 if 0 < x[0] < 1 else 0.0) - x[1]


def caught(x):
    try:
        if x[0] <= 0:
            raise ValueError("negative")
    except ValueError:
        return -np.inf
    return 0.0


def onset_before_all_data(x):
    total = 0.0
    for t in TIMES:
        if t < x[0]:
            return -np.inf
        total += x[0] - t
    return total


PRIORS = [stats.uniform(1, 2) if k % 2 else stats.expon(-1) for k in range(6)]


def list_of_priors(x):
    return np.sum([prior.logpdf(value) for prior, value in zip(PRIORS, x, strict=True)])


def array_of_terms(x):
    terms = np.zeros(6)
    for i in range(6):
        terms[i] = 0 if LOW[i] < x[i] < HIGH[i] else -np.inf
    return terms.sum()


def model_or_none(x):
    if x[1] < 0:
        return None
    return 2 * x


def gives_up_on_none(x):
    curve = model_or_none(x)
    if curve is None:
        return -np.inf
    return -curve @ curve


def handler_assigns(x):
    try:
        assert x[0] < 2
        ll = -x @ x
    except AssertionError:
        ll = -np.inf
    return x[1] + ll


def term_overwritten(x):
    terms = np.zeros(6)
    for i in range(6):
        terms[i] = 0 if x[i] > 0 else -np.inf
    terms[int(x[0] > 100)] = 1.0
    return terms.sum()


def term_left_out(x):
    terms = np.zeros(7)
    for i in range(7):
        terms[i] = 0 if x[i % 6] > i // 6 else -np.inf
    return terms[:6].sum() + terms[int(x[0] > 100)]


def infinite_chi2(x):
    return -0.5 * (np.inf if x[0] < 0 else x @ x)


def joint(x):
    return -np.inf if x[0] + x[1] > 1 or x[2] < x[3] else 0.0


def only_together(x):
    return -np.inf if x[0] < 0 and x[1] < 0 else 0.0


def conditional(x):
    if x[1] > 0:  # noqa: SIM102
        if x[0] < 0:
            return -np.inf
    return 0.0


def mixture(x):
    return np.logaddexp(stats.expon.logpdf(x[0]), stats.norm.logpdf(x[0]))


def replaced_later(x):
    lp = prior_from_table(x)
    return lp if np.isfinite(lp) else -5.0


def overwritten(x):
    lp = 0.0
    for i in range(6):
        lp = -np.inf if x[i] < 0 else 0.0
    return lp


def nan_slips_through(x):
    return -np.inf if np.log(x[0]) < 0 else 0.0


def changed_first(x):
    x[0] = x[0] * x[1]
    return -np.inf if x[0] < 0 else 0.0


def hole(x):
    return -np.inf if abs(x[0]) < 1 else 0.0


def left_by_break(x):
    for i in range(6):
        if x[i] > 1:
            break
        if x[i] < 0:
            return -np.inf
    return 0.0


def penalty(x):
    return -1e3 if x[0] < 0 else 0.0


def stand_in_beside_a_likelihood(x):
    lp = 0.0
    for i in range(6):
        lp += 0.0 if LOW[i] < x[i] < HIGH[i] else -1e30
    return lp + np.sum(stats.norm.logpdf(TIMES, x[0], x[4])) - np.sum((TIMES - x[2]) ** 2) / x[3] ** 2


def stand_in_beside_log_scales(x):
    lp = 0.0 if x[0] > 0 else -1e100
    lp += np.sum(stats.norm.logpdf(TIMES, x[0], np.exp(x[1])))
    lp -= np.sum((TIMES - x[0]) ** 2) * np.exp(-2 * x[2]) + 300 * x[2]
    return lp + np.sum(np.round(TIMES) * (x[3] + x[4] * TIMES) - np.exp(x[3] + x[4] * TIMES))


def stand_in_beside_a_harmless_exp(x):
    return (0.0 if x[0] > 0 else -1e20) - x[1] - np.exp(x[1]) + x[2] - 1 / (2 + np.exp(x[2]))


def stand_in_normalised(x):
    scores = np.where(x < 0, -1e30, -x)
    return scores[0] - special.logsumexp(scores)


def stand_ins_subtracted(x):
    return (-1e30 if x[0] < 0 else 0.0) - np.maximum(np.log(np.maximum(x[1], 0)), -1e30)


def stand_in_scaled_away(x):
    return (-1e20 if x[0] < 0 else 0.0) * 1e-5 * 1e-5 * 1e-5 * 1e-5


def stand_in_halved_away(x):
    lp = -1e30 if x[0] < 0 else 0.0
    for _ in range(100):
        lp = lp / 2 - x[1] ** 2
    return lp


def stand_in_paid_back(x):
    lp = 0.0
    for k in range(1001):
        lp += (-1e20 if x[0] < 0 else 0.0) if k == 0 else 1e17 * (x[1] > 0)
    return lp


def stand_in_outweighed(x):
    return (-1e20 if x[0] < 0 else 0.0) + np.exp(30 * x[1])


def absorbed(x):
    return -np.inf if x[0] + 2.0**60 > 2.0**60 or np.exp(x[1]) > 0 or x[2] < 1e250 else 0.0


PROVED = {
    stand_in_beside_a_likelihood: ALL,
    stand_in_beside_log_scales: {0: (0, inf)},
    chained: {0: (0, 1), 1: (-2, inf)},
    **dict.fromkeys([any_outside, all_inside, through_a_prior, through_a_predicate], ALL),
    **dict.fromkeys([flag_in_a_loop, added_up], ALL),
    supports: {0: (0, inf), 1: (1, 3), 3: (0, 1), 4: (0, 1), 5: (0, 1)},
    monotone: {0: (-1, 3), 1: (-inf, 0), 2: (2, inf), 3: (-inf, 2), 4: (0, inf), 5: (0, inf)},
    extremes: dict.fromkeys(range(6), (0, 4)),
    huge_number: {0: (0, inf)},
    log_of_a_prior: {0: (0, 1)},
    list_of_priors: {k: (1, 3) if k % 2 else (-1, inf) for k in range(6)},
    array_of_terms: ALL,
    gives_up_on_none: {1: (0, inf)},
    handler_assigns: {0: (-inf, 2)},
    infinite_chi2: {0: (0, inf)},
    caught: {0: (0, inf)},
    onset_before_all_data: {0: (-inf, 2)},
}
NOT_PROVED = [joint, only_together, conditional, mixture, replaced_later, nan_slips_through, changed_first]
NOT_PROVED += [hole, penalty, stand_in_normalised, stand_ins_subtracted, stand_in_scaled_away]
NOT_PROVED += [stand_in_halved_away, stand_in_paid_back, stand_in_outweighed, stand_in_beside_a_harmless_exp]


@pytest.mark.parametrize("function", [*PROVED, *NOT_PROVED], ids=lambda function: function.__name__)
def test_inferred_bounds(function):
    expected = [PROVED.get(function, {}).get(k, (-inf, inf)) for k in range(6)]
    np.testing.assert_allclose(np.transpose(Program(function, 6, walls=True).bounds()), expected, atol=1e-12)


@pytest.mark.parametrize(
    "function",
    [*PROVED, *NOT_PROVED, overwritten, left_by_break, term_overwritten, term_left_out],
    ids=lambda function: function.__name__,
)
def test_the_density_is_unchanged_and_zero_outside_the_bounds(function):
    program = Program(function, 6, walls=True)
    lower, upper = program.bounds()
    rng = np.random.default_rng(0)
    inside = np.clip([0.5, 0.5, 2.5, 2.5, 0.5, 0.5], lower + 0.1, upper - 0.1)
    for x in np.where(rng.random((150, 6)) < 0.25, rng.uniform(-3, 7, (150, 6)), inside):
        with np.errstate(all="ignore"):
            expected = function(x.copy())
        np.testing.assert_allclose(program.value(x), expected, rtol=1e-12)
        assert not expected > -1e29 or ((x >= lower) & (x <= upper)).all()


def test_bounds_allow_for_what_rounding_lets_through():
    lower, upper = Program(absorbed, 3, walls=True).bounds()
    x = np.array([128, -746, 1e251])
    assert absorbed(x) == 0 and (lower <= x).all() and (x <= upper).all() and upper[0] <= 256


def test_a_wall_is_a_rejection_with_its_line():
    reason = Program(joint, 6, walls=True).why_rejected(np.ones(6))
    assert WALL in reason and "x[0] + x[1] > 1" in reason


def test_a_wall_inside_a_long_loop_leaves_it_vectorised():
    def function(x):
        total = 0.0
        for t in TIMES:
            rate = x[0] + x[1] * t
            if rate <= 0:
                return -np.inf
            total += np.log(rate) - rate
        return total

    program = Program(function, 2, walls=True)
    assert "one at a time" in Program(function, 2).explain()
    assert "one at a time" not in program.explain()
    assert program.value([1.0, -0.12]) == -inf
    assert program.value([1.0, -0.1]) == pytest.approx(function([1.0, -0.1]))
