"""Lines that only keep records are skipped, unless the result could depend on them."""

import datetime
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cobnut as cn

pytestmark = pytest.mark.filterwarnings("ignore:Compiled code skips")
calls = 0


def fresh(folder):
    state = {"trace": [], "best": np.inf, "info": {"n": 0}, "log": folder / "log.txt"}
    return SimpleNamespace(**state)


def keeps_a_history(p, d):
    cost = p @ p
    if cost > 0.1:
        d.trace.append((p.copy(), cost))
    if len(d.trace) % 50 == 49:
        print(f"{len(d.trace)}: {min(c for _, c in d.trace):.3f}")
    return cost


def keeps_the_best(p, d):
    cost = p @ p
    if cost < d.best:
        d.best, improved = cost, "yes"
        print(improved)
    return cost


def counts_and_reports(p, d):
    global calls
    calls += 1
    if d.info["n"] % 100 == 99 or calls == 3:
        sys.stdout.write(f"{calls} {p}\r")
        sys.stdout.flush()
    d.info["n"] += 1
    return p @ p


def times_itself(p, d):
    began = time.perf_counter()
    cost = p @ p
    elapsed = time.perf_counter() - began
    print(datetime.datetime.now().strftime("%H"), elapsed)
    return cost


def logs_to_a_file(p, d):
    with open(d.log, "a") as log:
        log.write(f"{p[0]}\n")
        print(p[1], file=log)
    return p @ p


@pytest.mark.parametrize(
    "function", [keeps_a_history, keeps_the_best, counts_and_reports, times_itself, logs_to_a_file]
)
def test_records_are_skipped_with_a_warning(function, tmp_path):
    data = fresh(tmp_path)
    with pytest.warns(UserWarning, match="only keep records"):
        target = cn.compile(lambda p: function(p, data), [1.0, 2.0])
    before = len(data.trace), data.best, calls
    assert_allclose(np.hstack(target.value_and_grad([0.3, -0.4])), [0.25, 0.6, -0.8])
    assert (len(data.trace), data.best, calls) == before


def test_a_call_whose_result_goes_to_a_history_still_does_its_work():
    history = []

    def doubled(values):
        values *= 2
        return values.sum()

    def function(p):
        values = p.copy()
        history.append(doubled(values))
        return values[0]

    assert cn.compile(function, [1.0]).value([3.0]) == 6


def test_a_variable_of_an_enclosing_function():
    best = np.inf

    def function(p):
        nonlocal best
        best = min(best, p[0])
        return p[0] ** 2

    def reader(p):
        return function(p) + best

    assert cn.compile(function, [1.0]).value([3.0]) == 9
    with pytest.raises(cn.CompileError, match="changes between calls"):
        cn.compile(reader, [1.0])


def uses_its_history(p, d):
    d.trace.append(p[0])
    return p[0] * sum(map(len, [d.trace]))


def a_helper_reads_the_history(p, d):
    d.trace.append(p[0])
    return p[0] * length(d)


def length(d):
    return len(d.trace)


def anneals(p, d):
    d.info["n"] += 1
    heat = 1.0
    if d.info["n"] > 1000:
        heat = 2.0
    return p[0] / heat


def gives_up(p, d):
    if p[0] > d.best + 10:
        return 0.0
    d.best = p[0]
    return p[0]


def changes_an_array(p, d):
    d.info["n"] += 1
    other = p
    if d.info["n"] > 1000:
        other += 1
    return p[0]


def changes_an_array_by_a_lost_name(p, d):
    d.info["n"] += 1
    other = p if d.info["n"] > 1000 else p.copy()
    other += 1
    return p[0]


def adds_to_its_own_list(p, d):
    d.info["n"] += 1
    terms = [p[0]]
    if d.info["n"] > 1000:
        terms.append(p[0])
    return sum(terms)


def calls_a_helper(p, d):
    d.info["n"] += 1
    if d.info["n"] > 1000:
        print(doubled(p))
    return p[0]


def doubled(p):
    p *= 2


def uses_the_time(p, d):
    began = time.time()
    return p[0] * (began > 0)


@pytest.mark.parametrize(
    "function",
    [
        *(uses_its_history, a_helper_reads_the_history, anneals, gives_up, changes_an_array),
        *(changes_an_array_by_a_lost_name, adds_to_its_own_list, calls_a_helper, uses_the_time),
    ],
)
def test_what_could_reach_the_result_is_refused(function, tmp_path):
    data = fresh(tmp_path)
    with pytest.raises(cn.CompileError, match=r"between calls|carries state|another value each time"):
        cn.compile(lambda p: function(p, data), [1.0, 2.0])
