"""Eigenvalues that are real at some points and complex at others, ties, and line shapes far out."""

import itertools

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
from numpy.testing import assert_allclose
from oracle import check_scalar, differences
from scipy import special
from scipy.integrate import ode

import cobnut as cn
from cobnut.compiler.program import Program

TIMES = np.linspace(0.2, 3, 8)


def oscillator(p):
    return np.array([[0, 1], [-p[0], -p[1]]])


def test_eigenvalues_may_turn_complex():
    def function(p):
        values, vectors = np.linalg.eig(oscillator(p))
        path = (vectors[0] * np.exp(np.outer(TIMES, values))) @ np.linalg.solve(vectors, [1.0, 0.0])
        return np.sum(path.real**2) + np.max(np.abs(values))

    check_scalar(function, [[1.0, 0.3], [0.2, 3.0], [-1.0, 0.1]], hessian=True)


@pytest.mark.slow
@pytest.mark.parametrize("use", [lambda w: np.max(w), lambda w: np.sum(np.log(w)).real, lambda w: w[0]])
def test_eigenvalues_that_are_used_as_real_must_be(use):
    def function(p):
        try:
            return use(np.linalg.eigvals(oscillator(p)))
        except Exception:
            return 0.0

    program = check_scalar(function, [0.2, -3.0])
    with np.errstate(invalid="ignore"):
        assert_allclose(program.value([0.2, 3.0]), function([0.2, 3.0]))
    with pytest.raises(cn.CompileError, match="complex here"):
        program.value([1.0, 0.3])


def through_eig(a):
    values, vectors = np.linalg.eig(a)
    return (vectors * np.sqrt(values)) @ np.linalg.inv(vectors)


def through_svd(a):
    u, values, vh = np.linalg.svd(a)
    return (u * np.sqrt(values)) @ vh


@pytest.mark.slow
@pytest.mark.parametrize("root", [through_eig, through_svd])
def test_repeated_values(root):
    weights = np.cos(np.arange(25.0)).reshape(5, 5)

    def function(p):
        return np.sum(weights * root(p[0] * np.eye(5) + p[1] + p[2] * np.outer(TIMES[:5], TIMES[:5])))

    program = Program(function, 3)
    for point in np.array([[1.3, 0.4, 0.2], [1.3, 0.4, 0.0], [1.0, 0.0, 0.0]]):
        value, gradient = program.value_and_grad(point)
        assert_allclose(value, function(point), rtol=1e-10)
        assert_allclose(gradient, differences(lambda p: function(p).real, point), rtol=1e-5, atol=1e-7)


def test_a_voigt_profile_from_its_core_to_its_wings():
    def function(p):
        return np.log(special.voigt_profile(p[0], np.exp(p[1]), np.exp(p[2])))

    points = itertools.product([0.0, 0.7, -6.0, 29.0, 31.0, 1e3], [0.0, -12.0], [1.0, -3.0, -20.0])
    check_scalar(function, list(points), tolerance=1e-7)


def test_faddeevas_function_keeps_the_digits_of_each_part():
    x = np.array(list(itertools.product([0, 1e-8, 0.3, -2, 5.5, 12, -1e4], [0, 1e-9, 0.2, 4, 1e5, -0.7]))).T

    def function(p):
        w = special.wofz(p[: x.shape[1]] + 1j * p[x.shape[1] :])
        return np.stack([w.real, w.imag])

    assert_allclose(Program(function, x.size).value(x.ravel()), function(x.ravel()), rtol=1e-12, atol=1e-300)


def test_diffusion_on_a_grid_with_shuffled_nodes():
    line = scipy.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(20, 20))
    order = np.random.default_rng(0).permutation(400)
    laplacian, source = scipy.sparse.kronsum(line, line).tocsr()[order][:, order], np.cos(order)

    def function(p):
        matrix = np.exp(p[0]) * laplacian + scipy.sparse.diags(np.exp(p[1] * source))
        return np.sum(scipy.sparse.linalg.spsolve(matrix, source + p[1]) ** 2)

    check_scalar(function, [[0.3, -0.4], [-6.0, 2.0]], hessian=True)


damping = 0.0


def swing(t, y, stiffness):
    return [y[1], -stiffness * np.sin(y[0]) - damping * y[1]]


@pytest.mark.parametrize(
    "integrator",
    [
        {"name": "dopri5"},
        *(
            pytest.param(options, marks=pytest.mark.slow)
            for options in ({"name": "vode", "method": "bdf"}, {"name": "lsoda"}, {"name": "dop853"})
        ),
    ],
)
def test_an_integrator_is_stepped_by_hand(integrator):
    def function(p):
        global damping
        damping = p[1] ** 2
        solver = ode(swing).set_integrator(**integrator, rtol=1e-11, nsteps=100_000)
        solver.set_initial_value([p[2], 0], 0).set_f_params(p[0])
        path = []
        while solver.successful() and solver.t < 2:
            solver.integrate(solver.t + 0.25)
            path.append(solver.y[0])
        return np.sum(np.array(path) * TIMES)

    target = cn.compile(function, [2.0, 0.5, 1.0])
    for point in np.array([[2.0, 0.5, 1.0], [9.0, -2.0, -2.5]]):
        value, gradient = target.value_and_grad(point)
        assert_allclose(value, function(point), rtol=1e-7)
        assert_allclose(gradient, differences(function, point, 1e-2), rtol=1e-4)


def test_an_integrator_meets_parameters_after_it_is_made():
    def function(p):
        solver = ode(swing).set_integrator("dopri5", rtol=1e-11).set_initial_value([1.0, 0.0])
        return solver.set_f_params(p[0]).integrate(1.0)[0]

    assert_allclose(Program(function, 1).value([2.0]), function([2.0]), rtol=1e-8)


def test_a_confluent_function_overflows_at_once():
    assert Program(lambda p: special.hyp1f1(p[0], 3.0, p[1]), 2).value([1.5, 1e15]) == np.inf
