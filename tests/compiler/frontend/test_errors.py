"""What the front end refuses or warns of, with the user's line and what to write instead."""

import functools
import logging
import random
import sys
import time
import warnings

import numpy as np
import pytest
from scipy import special, stats

import cobnut as cn
from cobnut.compiler.frontend.interpreter import scope
from cobnut.compiler.program import Program

Y = np.linspace(0, 1, 30)
RNG = np.random.default_rng(0)
HISTORY = []
X = np.array([0.3, 0.7])
n_calls = 0


def draws(x):
    return x[0] + np.random.normal()


def draws_from_a_generator(x):
    return x[0] + sum(RNG.random() for _ in range(3))


def draws_in_a_helper(x):
    return x[0] + noise()


def noise():
    return random.gauss(0, 1)


def reads_the_clock(x):
    return x[0] * time.time()


def writes_data(x):
    Y[0] = Y[1] + Y[0] * x[0]
    return Y.sum()


def updates_data(x):
    y = Y
    y -= x[0]
    return y @ y


def keeps_history(x):
    HISTORY.insert(0, x[0])
    return x[0]


def stale_alias(x):
    a, b = x * 2, x * 3
    c = a if x[0] > 0 else b
    c[0] = 0.0
    return a[0]


def unknown_call(x):
    return special.struve(x[0], x[1])


def complex_numbers(x):
    return np.max(x[0] * (1j * Y))


def masked(x):
    return np.median(np.ma.masked_less(Y, 0.5) - x[0])


def frozen_entropy(x):
    return stats.gamma(x[0]).entropy()


def endless_generator(x):
    def terms():
        while True:
            yield x[0]

    return next(terms())


def iterates_twice(x):
    squares = (t * t for t in x)
    return sum(squares) / max(squares)


def iterates_in_each_turn(x):
    total, pairs = 0.0, zip(Y, Y, strict=True)
    for k in range(9):
        total += sum(a * b * x[k % 2] for a, b in pairs)
    return total


def grows_what_it_loops_over(x):
    items = [x[0], x[1]]
    for k, item in enumerate(items):
        if k < 2:
            items.append(2 * item)
    return sum(items)


def writes_to_what_may_be_a_copy(x):
    doubled = np.outer(x, Y).T * 2
    doubled.ravel()[0] = 9.0
    return doubled


def adds_booleans(x):
    return x[0] * ((x[0] > 0) + (x[1] > 0))


class Reports:
    def __init__(self):
        self.n_calls = 0

    def __call__(self, x):
        self.n_calls += 1
        return x[0] / self.n_calls


REFUSALS = [
    (draws, "gives another value each time", "np.random.normal()", "pass them in as data"),
    (draws_from_a_generator, "gives another value each time", "RNG.random()", "pass them in as data"),
    (draws_in_a_helper, "gives another value each time", "random.gauss", "pass them in as data"),
    (reads_the_clock, "gives another value each time", "time.time()", "from outside"),
    (writes_data, "changes between calls", "Y[0] = Y[1]", "x.copy()"),
    (updates_data, "changes between calls", "y -= x[0]", "x = x + y"),
    (keeps_history, "writes to data", "HISTORY.insert", "copy"),
    (stale_alias, "may share memory", "return a[0]", ".copy()"),
    (unknown_call, "`struve` cannot be compiled", "special.struve", "cn.external"),
    (complex_numbers, "complex", "1j * Y", "`.real`"),
    (masked, "masked array", "masked_less", "filled"),
    (frozen_entropy, "`.entropy` is not supported", "stats.gamma", "cn.external"),
    (endless_generator, "generator with a `while`", "def terms", "Build a list"),
    (iterates_twice, "can be used only once", "max(squares)", "`list`"),
    (iterates_in_each_turn, "can be used only once", "in pairs", "`list`"),
    (grows_what_it_loops_over, "changes its length", "enumerate(items)", "a copy"),
    (writes_to_what_may_be_a_copy, "may share memory", "", ".copy()"),
    (adds_booleans, "sum of two booleans", "(x[0] > 0) +", "int(a) + int(b)"),
    (Reports(), "carries state", "x[0] / self.n_calls", "local variable"),
]


@pytest.mark.parametrize(("function", "reason", "line", "instead"), REFUSALS)
def test_refusal(function, reason, line, instead):
    before = Y.copy()
    with pytest.raises(cn.CompileError) as caught:
        Program(function, 2)
    error = caught.value
    assert reason in error.reason and instead in error.instead
    assert error.location.filename == __file__ and line in error.location.text
    assert f"line {error.location.line}" in str(error) and "^" in str(error)
    assert np.array_equal(Y, before) and not HISTORY


def test_runaway_unrolling_is_refused_with_the_reason_for_it(monkeypatch):
    def function(x):
        total = 0.0
        for i in range(40):
            for j in range(40):
                total += np.sum(x[:: 1 + (i + j) % 2])
        return total

    monkeypatch.setattr(scope, "MAX_STEPS", 5000)
    with pytest.raises(cn.CompileError, match=r"(?s)too long.*step of a slice.*x\[:: 1"):
        Program(function, 2)


@pytest.mark.parametrize("ids", [np.array([1, 2]), np.arange(100) % 2 + 1])
def test_ids_that_count_from_one_get_a_hint(ids):
    def in_a_loop(x):
        return sum(x[ids[i]] for i in range(len(ids)))

    for function in (lambda x: x[ids].sum(), in_a_loop):
        with pytest.raises(IndexError, match=r"(?s)index 2 is out of bounds.*count from 1.*x\[ids"):
            Program(function, 2).value(X)


def test_an_ordinary_error_on_one_path_is_raised_only_there():
    table = {"a": 1.0}

    def function(x):
        total = 0.0
        for y in Y:
            total += table["b"] if x[0] > 1 else y
            if x[1] > 1:
                total += misspelt  # noqa: F821
        return total

    program = Program(function, 2)
    assert program.value(X) == pytest.approx(Y.sum())
    with pytest.raises(KeyError, match=r'table\["b"\]'):
        program.value([2.0, 0.0])
    with pytest.raises(NameError, match=r"(?s)'misspelt'.*total \+= misspelt"):
        program.value([0.0, 2.0])


def test_writes_that_numpy_refuses_are_refused():
    def write(view, x):
        view(x * 2)[:1] += 1.0
        return x[0]

    for view in (lambda a: np.broadcast_to(a, (3, 2)), lambda a: np.diag(np.outer(a, a))):
        with pytest.raises(ValueError, match="read-only"):
            Program(functools.partial(write, view), 2)
    with pytest.raises(TypeError, match="float64 in an array of int64"):
        Program(lambda x: np.exp(x, out=np.zeros(2, int)).sum(), 2)


def test_a_message_shows_run_time_values():
    def function(x):
        if x[0] < 0:
            raise ValueError(f"rate {x[0]:.1f} is negative")
        return x[0]

    with pytest.raises(ValueError, match=r"rate -2\.5 is negative"):
        Program(function, 2).value([-2.5, 0])


def test_a_column_against_a_vector_warns():
    with pytest.warns(UserWarning, match=r"(?s)n × n array.*Y\[:, None\]"):
        program = Program(lambda x: np.sum(Y[:, None] - x[0] * Y), 2)
    assert program.value(X) == pytest.approx(np.sum(Y[:, None] - X[0] * Y))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.floor(3 * x[0]) * x[1],
        lambda x: Y[int(x[0] * 10)] * x[1],
        lambda x: np.round(x[0] * Y).sum(),
        lambda x: x[0] // 0.1,
    ],
)
def test_rounding_a_parameter_warns(function):
    with pytest.warns(UserWarning, match=r"(?s)rounds a value that depends on parameters.*lambda x"):
        cn.compile(function, X)


@pytest.mark.filterwarnings("error")
def test_other_rounding_does_not_warn():
    def function(x):
        total = np.median(x) + x[0] % 1
        for i in range(30):
            total += x[i // 20] * np.floor(5 * Y[i])
        return total

    cn.compile(function, X)


def test_counters_are_left_alone():
    class Counts:
        n_calls = 0

        def __call__(self, x):
            global n_calls
            n_calls += 1
            self.n_calls += 1
            return -x @ x

    function = Counts()
    assert Program(function, 2).value(X) == pytest.approx(-0.58)
    assert function.n_calls == n_calls == 0


def test_print_happens_at_each_evaluation(capsys):
    def function(x):
        print("at", x, f"sum={x.sum():.2f}", "%.1f" % x[0], sep="|")  # noqa: UP031
        if x[0] > 1:
            print("large", file=sys.stderr)
        print(np.outer(x, x), x > 1, int(x[0] * 9), x[x > 1], "done", end="!\n")
        return x[0]

    program = Program(function, 2)
    assert capsys.readouterr().out == ""
    for x in (X, 4 * X):
        function(x)
        expected = capsys.readouterr()
        program.value(x)
        assert capsys.readouterr() == expected


@pytest.mark.filterwarnings("error")
def test_logging_and_warnings_on_a_path_not_taken_stay_silent(caplog):
    logger = logging.getLogger("user")

    def function(x):
        if x[0] > 5:
            warnings.warn("large", stacklevel=1)
            logger.error("large %s", x)
            logging.debug("a"), logging.info("b"), logging.warning("c"), logging.exception("d")
        return x[0]

    assert Program(function, 2).value(X) == 0.3
    assert not caplog.records


@pytest.mark.parametrize("start", [20.0, 27.0, 33.0, 36.0])
def test_a_stable_form_may_be_more_accurate_than_python(start):
    def function(x):
        return np.log(1 - special.expit(x[0])) + 1e14 * np.log(1 + np.exp(-x[1]))

    assert cn.compile(function, [start, 30.0]).value([start, 30.0]) == pytest.approx(
        -start + 1e14 * np.exp(-30)
    )


def test_the_comparison_catches_state_and_smooth_mistakes():
    def function(x):
        return np.log(1 + np.exp(x[0])) + x[1]

    program, ticks = Program(function, 2), iter(range(1, 100))
    program.function = lambda x: function(x) + next(ticks)
    with pytest.raises(cn.CompileError, match="and then"):
        program.verify([X])
    program.function = lambda x: function(x) + 1e-5 * np.sin(3 * x[1])
    with pytest.raises(cn.CompileError, match="where plain Python gives"):
        program.verify([X])


def test_comparing_an_iterator_with_none_does_not_use_it():
    def weighted(x):
        pairs = zip([2.0, 3.0], x, strict=False)
        if pairs is not None:
            return sum(a * b for a, b in pairs)
        return 0.0

    assert cn.compile(weighted, [0.0, 0.0]).value([1.0, 2.0]) == 8


def test_a_narrower_out_is_refused_where_numpy_would_cast():
    with pytest.raises(cn.CompileError, match="`out=` holds int64"):
        cn.compile(lambda x: np.cumsum(x, out=np.zeros(2, int))[1] * x[0], [0.6, 0.6]).value([0.6, 0.6])
