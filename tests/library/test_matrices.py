"""`np.matrix` where one line cannot show it."""

import numpy as np
import pytest
from oracle import check_scalar

import cobnut as cn

pytestmark = pytest.mark.filterwarnings("ignore:the matrix subclass")


def test_a_loop_carries_a_matrix_that_starts_as_data():
    def function(p):
        step, state = np.matrix([[p[0], 0.1], [p[1], 0.5]]), np.matrix([[1.0], [0.0]])
        for k in range(3000):  # too many to unroll
            state = step * state + np.cos(k)
        return (state.T * state)[0, 0]

    check_scalar(function, [0.4, 0.2])


def test_a_quadratic_form_may_be_returned_as_it_is():
    def function(p):
        row = np.matrix(p)
        return -row * np.matrix([[2.0, 1.0], [1.0, 3.0]]) * row.T

    value, gradient = cn.compile(function, [1.0, 2.0]).value_and_grad([1.0, 2.0])
    assert value == -18 and gradient.tolist() == [-8, -14]
