import numpy as np
import pandas as pd
import pytest
from oracle import differences
from scipy import optimize

import cobnut as cn
from cobnut.target.build import as_target
from cobnut.target.starts import StartError


def quadratic(x, centre, *, scale):
    return -0.5 * np.sum(((x - centre) / scale) ** 2)


def test_value_gradient_and_hessian():
    target = cn.compile(quadratic, [0, 0], args=([1, 3],), kwargs={"scale": 2}, names=["a", "b"])
    assert (target.dim, target.names) == (2, ["a", "b"])
    assert target.value([1, 1]) == target([1, 1]) == -0.5
    assert target.value_and_grad([1, 1])[1].tolist() == [0, 0.5]
    np.testing.assert_allclose(target.hessian([1, 1]), -np.eye(2) / 4)
    assert target.explain()
    np.testing.assert_allclose(optimize.minimize(lambda x: -target(x), [0, 0]).x, [1, 3], atol=1e-4)
    with pytest.raises(ValueError, match="x must be a vector of length 2"):
        target.value([1, 2, 3])


def test_every_constraint_compiles_with_its_jacobian():
    theta0 = {
        "s": cn.positive(2.0),
        "box": cn.bounded([0, 1, -5, 2], [None, 0, None, 1], [None, None, -2, 3]),
        "cuts": cn.ordered([-1, 0, 2]),
        "w": cn.simplex([[0.2, 0.3, 0.5]] * 2),
        "z": cn.sum_to_zero([1, -2, 1]),
        "R": cn.correlation(np.eye(3)),
        "S": cn.covariance(np.eye(2)),
    }

    def wavy(theta):
        return sum([np.sum(np.sin(np.cumsum(np.ravel(value) ** 2))) for value in theta.values()])

    target = cn.compile(wavy, theta0)
    x = np.random.default_rng(0).uniform(-1, 1, target.dim)
    value, gradient = target.value_and_grad(x)
    assert value == pytest.approx(target.density().function(x), rel=1e-12)
    np.testing.assert_allclose(gradient, differences(target.value, x, 1e-4), atol=1e-6)


def test_a_frames_columns_compile():
    def regression(b, frame):
        return -np.sum((frame["y"] - b[0] * frame.x - b[1] * frame["x"].values ** 2) ** 2) / len(frame)

    frame = pd.DataFrame({"x": np.float32([1, 2]), "y": np.int32([3, 5])}, index=[8, 9])
    assert cn.compile(regression, [0, 0], data=frame).value([1, 1]) == -1


def test_an_integer_parameter_can_be_an_index():
    target = cn.compile(
        lambda t, table: table[t["k"]] * t["b"], {"k": cn.integer(0, 0, 2), "b": 1.0}, data=[5, 6, 7]
    )
    assert target.value([2, 3]) == 21
    with pytest.raises(ValueError, match="discrete parameter 'k'"):
        target.value_and_grad([2, 3])


def test_a_density_that_is_not_one_number_is_refused():
    with pytest.raises(ValueError, match=r"array of shape \(2,\).*np\.sum"):
        cn.compile(lambda x: -(x**2), [0, 0])

    def forgets_to_return(x):
        x @ x

    with pytest.raises(TypeError, match="must return its log density"):
        cn.compile(forgets_to_return, [0, 0])


def awkward(theta):
    a, b, c = theta
    total = -a * a + np.sqrt(c)
    total += np.log(b)
    return total


@pytest.mark.parametrize(
    ("theta0", "options", "message"),
    [
        ([1, -2, 1], {}, r"log density is nan at the start, where b = -2\.[\s\S]*np\.log\(b\)"),
        ([1, 2, 0], {}, r"gradient .* not finite at the start, where c = 0\.[\s\S]*np\.sqrt\(c\)"),
        ([1, 2, 0], {"lower": 0}, "c = 0, on the edge of its range"),
        ([[1, 2, 1], [1, -3, 1]], {}, "b = -3"),
    ],
)
def test_a_bad_start_names_the_parameter_its_value_and_the_line(theta0, options, message):
    target = as_target(awkward, theta0, names=["a", "b", "c"], **options)
    with pytest.raises(StartError, match=message):
        target.starts.checked(target.density(), 2)


def test_the_rows_of_theta0_must_match_the_chains():
    target = as_target(awkward, np.ones((3, 3)))
    assert target.starts.checked(target.density(), 3).shape == (3, 3)
    with pytest.raises(ValueError, match=r"theta0 has 3 rows.* n_chains is 4"):
        target.starts.checked(target.density(), 4)
