"""Comparing compiled functions with plain Python, and their derivatives with differences."""

import numpy as np

from cobnut.compiler.program import Program


def differences(function, x, step=1e-3):
    """The Jacobian by central differences of fourth order, with the inputs on the first axis."""

    def slope(unit):
        near, far = ((np.asarray(function(x + k * unit), float) - function(x - k * unit)) for k in (1, 2))
        return (8 * near - far) / (12 * step)

    jacobian = np.array([slope(step * unit) for unit in np.eye(len(x))])
    assert np.isfinite(jacobian).all()  # NumPy's comparisons let NaN equal NaN
    return jacobian


def points(dim, count=2, seed=0):
    return np.random.default_rng(seed).normal(size=(count, dim))


def check_scalar(function, xs, hessian=False, step=1e-5, tolerance=1e-6):
    """Value against Python, reverse mode against differences, and forward mode against reverse."""
    xs = np.atleast_2d(np.asarray(xs, float))
    program = Program(function, xs.shape[1])
    for x in xs:
        value, gradient = program.value_and_grad(x)
        np.testing.assert_allclose(value, function(x.copy()), rtol=1e-11, atol=1e-11)
        size = 1 + np.abs(gradient).max()
        np.testing.assert_allclose(gradient, differences(function, x, step), atol=tolerance * size)
        direction = np.cos(np.arange(len(x)))
        np.testing.assert_allclose(program.jvp(x, direction), (value, gradient @ direction), atol=1e-9 * size)
        if hessian:
            expected = differences(lambda point: program.value_and_grad(point)[1], x, step)
            np.testing.assert_allclose(
                program.hessian(x), expected, atol=tolerance * (1 + np.abs(expected).max())
            )
    return program


def check_array(function, x, rtol=1e-11):
    """Shape and elements against Python, and the gradient of a weighted sum against differences."""
    expected = np.asarray(function(x.copy()), float)
    actual = Program(function, len(x)).value(x)
    assert np.shape(actual) == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=1e-13)
    weights = np.cos(np.arange(expected.size)).reshape(expected.shape)

    def total(point):
        return np.sum(np.asarray(function(point)) * weights)

    gradient = Program(total, len(x)).value_and_grad(x)[1]
    np.testing.assert_allclose(
        gradient, differences(total, x, 1e-5), atol=1e-6 * (1 + np.abs(gradient).max())
    )
