import numpy as np
import pytest

from cobnut.compiler.program import Program
from cobnut.target import transforms as t

INF = np.inf


def below_diagonal(value):
    return value[np.tril_indices(len(value), -1)]


# A transform, the shape of its value, and the elements that its density is over.
CASES = {
    "positive": (t.Box(0.0), (3,), np.ravel),
    "above": (t.Box(-2.0), (3,), np.ravel),
    "below": (t.Box(upper=3.0), (3,), np.ravel),
    "between": (t.Box(-1.0, 4.0), (2, 2), np.ravel),
    "mixed": (t.Box(np.array([-INF, 0, -INF, 1]), np.array([INF, INF, -2, 3])), (4,), np.ravel),
    "wide": (t.Box(np.array([-1e6, -1e7, -INF, 0]), np.array([1e9, INF, 1e6, 1])), (4,), np.ravel),
    "ordered wide": (t.Ordered(t.Box(upper=1e7)), (3,), np.ravel),
    "far below": (t.Box(-1e6, 2.0), (3,), np.ravel),
    "periodic": (t.Periodic(-9.0, 8.0), (3,), np.ravel),
    "partly periodic": (
        t.Periodic(np.array([-9, 0, -INF]), np.array([8, 1, INF]), np.arange(3) == 0),
        (3,),
        np.ravel,
    ),
    "ordered": (t.Ordered(), (4,), np.ravel),
    "ordered positive": (t.Ordered(t.Box(0.0)), (3,), np.ravel),
    "ordered below": (t.Ordered(t.Box(upper=1.0)), (3,), np.ravel),
    "ordered between": (t.Ordered(t.Box(0.0, 1.0)), (3,), np.ravel),
    "sum to zero": (t.SumToZero(), (4,), lambda v: v[:-1]),
    "simplex": (t.Simplex(), (4,), lambda v: v[:-1]),
    "rows of simplexes": (t.Simplex(), (2, 3), lambda v: v[:, :-1].ravel()),
    "correlation factor": (t.CorrelationCholesky(), (4, 4), below_diagonal),
    "correlation 2": (t.Correlation(), (2, 2), below_diagonal),
    "correlation": (t.Correlation(), (4, 4), below_diagonal),
    "covariance": (t.Covariance(), (3, 3), lambda v: v[np.tril_indices(3)]),
}
cases = pytest.mark.parametrize(("transform", "shape", "elements"), CASES.values(), ids=CASES)


@cases
def test_many_points_map_into_the_set_and_back(transform, shape, elements):
    xs = np.random.default_rng(0).normal(0, 0.7, (5, *transform.free_shape(shape)))
    values, _ = transform.constrain(xs)
    assert values.shape == (5, *shape)
    assert transform.contains(values)
    np.testing.assert_allclose(transform.constrain(xs[2])[0], values[2], rtol=1e-14)
    np.testing.assert_allclose(transform.unconstrain(values), xs, atol=1e-10)


@cases
def test_the_jacobian_is_the_determinant_of_differences(transform, shape, elements):
    x = np.random.default_rng(1).normal(0, 0.7, transform.free_shape(shape))
    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    rows = [elements(transform.constrain(x + h)[0] - transform.constrain(x - h)[0]) / 2e-6 for h in steps]
    assert transform.constrain(x)[1] == pytest.approx(np.linalg.slogdet(rows)[1], abs=1e-7)


@cases
def test_the_compiled_jacobian_is_the_determinant_of_automatic_derivatives(transform, shape, elements):
    free_shape, size = transform.free_shape(shape), int(np.prod(shape))
    x = np.random.default_rng(2).normal(0, 1.5, free_shape).ravel()

    def weighted(point):
        """The weights follow the coordinates, so that one program gives the gradient of every output."""
        value, log_jacobian = transform.constrain(point[: len(x)].reshape(free_shape))
        return np.ravel(value) @ point[len(x) : -1] + log_jacobian * point[-1]

    program = Program(weighted, len(x) + size + 1)
    *outputs, (log_jacobian, _) = (program.value_and_grad([*x, *unit]) for unit in np.eye(size + 1))
    rows = [outputs[k][1][: len(x)] for k in elements(np.arange(size).reshape(shape))]
    assert log_jacobian == pytest.approx(np.linalg.slogdet(rows)[1], abs=1e-9)


def test_every_smooth_transform_is_among_the_cases():
    kinds = {kind for kind in vars(t).values() if isinstance(kind, type) and issubclass(kind, t.Transform)}
    assert kinds - {t.Transform, t.Integer} == {type(transform) for transform, *_ in CASES.values()}


def test_far_coordinates_stay_inside_their_bounds():
    value, log_jacobian = t.Box(0.1, 0.3).constrain(np.array([-800.0, 800.0]))
    assert value.tolist() == [0.1, 0.3]
    assert log_jacobian == pytest.approx(2 * np.log(0.2) - 1600)


@pytest.mark.parametrize(
    ("lower", "upper"), [(-1e8, 1e8), (-1e20, 1e6), (-1e12, INF), (-1e15, 4), (-1e300, 1e300)]
)
def test_a_far_bound_costs_no_digits(lower, upper):
    box, value = t.Box(lower, upper), np.array([0.3, -2.5e-3])
    np.testing.assert_allclose(box.constrain(box.unconstrain(value))[0], value, rtol=1e-10)


@pytest.mark.parametrize(("lower", "upper"), [(-1e6, 3e6), (-1e6, INF), (-INF, 1e6)])
def test_a_wide_box_is_right_out_to_its_bounds(lower, upper):
    box = t.Box(lower, upper)
    for x in np.array([[-5e6], [-1e6], [2e6], [6e6]]):
        value, log_jacobian = box.constrain(x)
        assert box.contains(value) and box.unconstrain(value) == pytest.approx(x)
        assert np.exp(log_jacobian) == pytest.approx(
            (box.constrain(x + 10)[0] - box.constrain(x - 10)[0])[0] / 20
        )
