"""Compiling does nothing that plain Python would not do at the starting point."""

import bisect
import contextlib
import dataclasses
import functools
import json
import operator
import os
import pdb
import sys
import warnings
from collections import defaultdict, deque
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import interp1d

import cobnut as cn

FRAME = pd.DataFrame({"x": [3.0, 1.0, 2.0]})
NOTES, QUEUE, COUNTS = [], deque(), {"bad": 0}
LINES, TALLY, ONES = iter(range(9)), defaultdict(int), np.ones(3)


class Cleaner:
    def __init__(self, path):
        self.path = path

    def clean(self):
        self.remove()

    def remove(self):
        os.remove(self.path)

    @property
    def gone(self):
        return self.clean()

    def __neg__(self):
        return self.clean()


class Measured(Cleaner):
    def __len__(self):
        self.clean()
        return 1


def note():
    NOTES.append("bad")


def count():
    COUNTS["bad"] += 1


def in_a_loop(path):
    for each in [path]:
        each.unlink()


def after_an_import(path):
    import shutil

    shutil.move(path, path.with_suffix(".old"))


def opens(path):
    with open(path, "w"):
        pass


ACTIONS = {
    "os": lambda path: os.remove(path),
    "method": lambda path: path.write_text("lost"),
    "NumPy": lambda path: np.savetxt(path, [1.0]),
    "array": lambda path: np.ones(2).tofile(path),
    "pandas": lambda path: FRAME.to_csv(path),
    "in place": lambda path: FRAME.sort_values("x", inplace=True),
    "passed on": lambda path: pd.Series([path]).apply(os.remove),
    "map": lambda path: list(map(os.remove, [path])),
    "comprehension": lambda path: [os.remove(each) for each in [path]],
    "object": lambda path: Cleaner(path).clean(),
    "property": lambda path: Cleaner(path).gone,
    "operator": lambda path: -Cleaner(path),
    "length": lambda path: len(Measured(path)),
    "truth": lambda path: 1 if Measured(path) else 0,
    "iterator": lambda path: sum(LINES),
    "default": lambda path: TALLY["new"],
    "out": lambda path: np.cumsum(ONES, 0, None, ONES),
    "external": lambda path: cn.external(os.remove)(path),
    "exit": lambda path: sys.exit(1),
    "debugger": lambda path: pdb.set_trace(),
    "breakpoint": lambda path: breakpoint(),
    "list": lambda path: note(),
    "dict": lambda path: count(),
    "deque": lambda path: QUEUE.appendleft(1),
    **{action.__name__: action for action in (in_a_loop, after_an_import, opens)},
}


@pytest.fixture
def kept(tmp_path):
    (path := tmp_path / "results.txt").write_text("results")
    return path


@pytest.mark.parametrize("action", ACTIONS.values(), ids=ACTIONS)
def test_a_branch_that_is_not_taken_does_nothing(action, kept):
    def function(p):
        if p[0] < 0:
            action(kept)
        return -p @ p

    with suppress(cn.CompileError):
        cn.compile(function, [1.0])
    assert kept.read_text() == "results"
    assert (LINES.__length_hint__(), TALLY, ONES.sum()) == (9, {}, 3)
    assert (NOTES, list(QUEUE), COUNTS, FRAME.x.tolist()) == ([], [], {"bad": 0}, [3, 1, 2])


def test_a_call_that_is_made_for_some_data_is_not_made_for_others(tmp_path):
    paths = [tmp_path / "first", tmp_path / "second"]

    def function(p):
        for value, path in zip(p, paths, strict=True):
            _ = value > 0 and path.touch() is None
        return -p @ p

    with pytest.raises(cn.CompileError, match="`touch` may have an effect"):
        cn.compile(function, [1.0, -1.0])
    assert not paths[1].exists()


def test_a_call_for_its_effect_stops_only_a_run_that_reaches_it(kept):
    def function(p):
        try:
            if p[0] < 0:
                os.remove(kept)
        except Exception:
            return -np.inf
        return -p @ p

    target = cn.compile(function, [1.0])
    assert target.value([2.0]) == -4
    with pytest.raises(cn.CompileError, match=r"(?s)`remove` may have an effect.*os\.remove\(kept\)"):
        target.value([-1.0])
    assert kept.exists()


def scale(path):
    return len(Path(path).read_text())


def test_any_library_may_work_on_data_where_plain_python_gets(kept):
    def function(p):
        if p[0] < 0:
            return -np.inf
        sizes = [kept.stat().st_size for _ in range(2)]
        return -p[0] * (os.stat(kept).st_size + scale(str(kept)) + sum(sizes))

    assert cn.compile(function, [1.0]).value([2.0]) == -56


def spread(column):
    return {round(value) for value in column}


def test_pure_calls_run_in_a_branch_that_is_not_taken():
    def function(p):
        if p[0] < 0:
            curve = interp1d(FRAME.x, FRAME.x**2)
            return p[0] * (float(Fraction(1, 2)) + curve(2.0) + FRAME.x.median() + len(spread(FRAME.x)))
        return -p @ p

    assert cn.compile(function, [1.0]).value([-2.0]) == -19


def test_a_cached_helper_is_as_pure_as_what_it_wraps(tmp_path):
    @functools.cache
    def weights(n):
        return np.arange(n) + 1.0

    @functools.cache
    def marked(n):
        (tmp_path / "mark").touch()
        return weights(n)

    target = cn.compile(lambda p: -p @ p if p[0] < 1 else -weights(2) @ p, [0.0, 0.0])
    assert target.value([2.0, 3.0]) == -8
    with pytest.raises(cn.CompileError, match="may have an effect"):
        cn.compile(lambda p: -p @ p if p[0] < 1 else -marked(2) @ p, [0.0, 0.0])
    assert not (tmp_path / "mark").exists()


@dataclasses.dataclass
class Settings:
    weights: list = dataclasses.field(default_factory=lambda: [1.0, 2.0])


def test_a_branch_not_taken_at_the_start_may_make_records_and_silence_warnings():
    def function(p):
        if p[0] < 1:
            return -p @ p
        warnings.filterwarnings("ignore", "never said")
        before = np.seterr(all="ignore")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            weights = np.add(Settings().weights, json.loads("[1, 1]"))
        np.seterr(**before)
        return -weights @ p

    assert cn.compile(function, [0.0, 0.0]).value([2.0, 3.0]) == -13
    assert "never said" not in str(warnings.filters)


@pytest.mark.parametrize(
    "change",
    [
        lambda items, array: bisect.insort(items, 2.0),
        lambda items, array: list.append(items, 2.0),
        lambda items, array: list(map(items.append, [2.0])),
        lambda items, array: operator.iadd(items, [2.0]),
        lambda items, array: np.add(array, 1, array),
    ],
)
def test_a_function_that_changes_its_argument_does_not_run_in_a_branch_not_taken(change):
    items, array = [1.0, 3.0], np.zeros(2)

    def function(p):
        if p[0] > 5:
            change(items, array)
        return -p @ p

    with contextlib.suppress(cn.CompileError):
        cn.compile(function, [0.0])
    assert items == [1.0, 3.0]
    assert not array.any()


def test_a_path_and_the_environment_can_be_read_in_a_branch_that_is_not_taken():
    def function(p):
        if p[0] < 0:
            return p[0] * len(Path("ab").name + os.environ.get("NO_SUCH_VARIABLE", "c"))
        return -p @ p

    assert cn.compile(function, [1.0]).value([-2.0]) == -6


class Shelf:
    kept = np.ones(2)


SHELVES = [{"array": np.ones(2)} for _ in range(1000)]


def last_array():
    return SHELVES[-1]["array"]


@pytest.mark.parametrize("fetch", [last_array, lambda: Shelf.kept, lambda: np.ravel(Shelf().kept)])
def test_an_array_that_a_helper_only_finds_is_still_data(fetch):
    def function(p):
        array = fetch()
        array += 1
        return -p @ array

    with pytest.raises(cn.CompileError, match="changes between calls"):
        cn.compile(function, [1.0, 1.0])
    assert (fetch() == 1).all()
