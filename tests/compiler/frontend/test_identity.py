"""What depends on which object a value is: `is` on numbers, and objects that stand for a number."""

import numpy as np
import pandas as pd
import pytest

from cobnut.compiler.errors import CompileError
from cobnut.compiler.program import Program

FLAGS = pd.Series([True, False, True] * 20)
GAPPED = [1.0, np.nan, 2.0] * 20


def on_numpy_booleans(x):
    total = 0.0
    for k in range(len(FLAGS)):
        total += x[0] if FLAGS[k] is np.True_ else x[0] ** 2
    return total


def on_nan(x):
    total = 0.0
    for value in GAPPED:
        total += x[0] if value is np.nan else x[0] ** 2
    return total


@pytest.mark.parametrize("f", [on_numpy_booleans, on_nan])
def test_is_on_data_in_a_loop(f):
    assert Program(f, 1).value([3.0]) == f(np.array([3.0]))


def test_is_on_a_number_chosen_by_parameters_is_refused():
    def f(x):
        level = np.inf if x[0] > 1 else x[0]
        return 0.0 if level is np.inf else level

    with pytest.raises(CompileError, match="which object"):
        Program(f, 1)


class Knob:
    """As lmfit's parameters are."""

    def __init__(self):
        self.value = 1.0

    def __array__(self, dtype=None, copy=None):
        return np.array(self.value)

    def __mul__(self, other):
        return self.value * other

    def __abs__(self):
        return 10 * abs(self.value)  # unlike its array's


class Row:
    value = 1.0

    def __len__(self):
        return 2

    def __getitem__(self, k):
        return [self.value, 2.0][k]


@pytest.mark.parametrize("is_installed", [False, True])
def test_an_object_that_stands_for_a_number_has_the_value_that_was_set(monkeypatch, is_installed):
    knob, row = Knob(), Row()
    if is_installed:
        monkeypatch.setattr("cobnut.compiler.frontend.calling.operators.is_installed", lambda _: True)

    def f(x):
        knob.value = x[0]
        return knob * 2 + np.exp(knob)

    def listed(x):
        knob.value = x[0]
        return np.sum([knob, knob]) + abs(knob) + np.sum(np.arange(5.0) > knob)

    def in_a_row(x):
        row.value = x[0]
        return np.sum(row)

    assert Program(f, 1).value([3.0]) == pytest.approx(6 + np.exp(3))
    assert Program(listed, 1).value([2.5]) == 5 + 25 + 2
    with pytest.raises(CompileError, match="would not see"):
        Program(in_a_row, 1)


def test_an_attribute_may_be_given_the_object_that_it_holds():
    knob = Knob()
    knob.table = {"a": 0.0}

    def filled(table, x):
        table["a"] = x
        return table

    def f(x):
        knob.table = filled(knob.table, x[0])
        return 2 * knob.table["a"]

    assert Program(f, 1, example=[1.0]).value([3.0]) == 6
