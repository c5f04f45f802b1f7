"""The suite's log posteriors compile as they stand."""

import numpy as np
import pytest
from oracle import differences, points
from shared_files import needs_shared, suite_programs

import cobnut as cn

NAMES = [
    "seed_linear", "seed_logistic", "logistic_10k", "eight_schools", "diamonds", "radon", "irt_2pl",
    "garch", "ar_k", "gauss_mix", "hmm", "gp_poisson",
]  # fmt: skip


@needs_shared
@pytest.mark.parametrize(
    ("name", "value_error", "gradient_error"),
    [
        *((name, 1e-11, 1e-6) for name in NAMES),
        ("lotka_volterra", 1e-11, 1e-4),
        ("one_compartment", 1e-5, 1e-4),
    ],
)
def test_values_and_gradients(name, value_error, gradient_error):
    """The two ODE posteriors solve to 1e-6, which bounds how well differences of them can agree."""
    programs = suite_programs()
    function, data, start = getattr(programs, name), programs.load(name), programs.start(name)
    target = cn.compile(function, start, data=data)
    x = start + 0.2 * points(len(start), 1)[0]
    value, gradient = target.value_and_grad(x)
    assert value == pytest.approx(function(x, data), rel=value_error)
    expected = differences(lambda point: function(point, data), x)
    np.testing.assert_allclose(gradient, expected, atol=gradient_error * np.abs(expected).max())
