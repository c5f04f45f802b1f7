import math
import pickle

import numpy as np
import pytest
from posteriors import Z_LIMIT, largest_z

import cobnut as cn
from cobnut.target.foreign import ForeignProgram


def curved(x):
    return math.log(x[0]) - x[0] * x[1] ** 2


def test_missing_derivatives_come_from_differences():
    program = pickle.loads(pickle.dumps(ForeignProgram(2, value=curved)))
    np.testing.assert_allclose(program.value_and_grad(np.array([2.0, 3.0]))[1], [-8.5, -12], rtol=1e-8)
    np.testing.assert_allclose(program.hessian(np.array([2.0, 3.0])), [[-0.25, -6], [-6, -4]], rtol=1e-5)


def test_differences_are_one_sided_at_the_edge_of_the_support():
    program = ForeignProgram(1, value=lambda x: -3 * x[0] if x[0] >= 0 else -math.inf)
    assert program.value_and_grad(np.zeros(1))[1] == pytest.approx([-3])


def test_plain_python_rejects_points_as_compiled_code_does():
    assert ForeignProgram(2, value=curved).value(np.array([-1.0, 0.0])) == -math.inf
    with pytest.raises(IndexError):
        ForeignProgram(1, value=curved).value(np.ones(1))


def test_the_chain_rule_carries_a_foreign_gradient_through_constraints():
    def value(p):
        return -p["sd"] * p["shares"][0] - np.sum(p["b"] ** 2) + np.log(p["shares"][2])

    def value_and_grad(p):
        return value(p), {
            "sd": -p["shares"][0],
            "shares": [-p["sd"], 0, 1 / p["shares"][2]],
            "b": -2 * p["b"],
        }

    theta0 = {"sd": cn.positive(1.0), "shares": cn.simplex([0.2, 0.3, 0.5]), "b": np.zeros((2, 2))}
    x = np.random.default_rng(0).normal(size=7)
    foreign, compiled = cn.Target.from_callable(value_and_grad, theta0), cn.compile(value, theta0)
    np.testing.assert_allclose(np.r_[foreign.value_and_grad(x)], np.r_[compiled.value_and_grad(x)])
    np.testing.assert_allclose(foreign.hessian(x), compiled.hessian(x), atol=1e-7)


@pytest.mark.parametrize("method", [cn.nuts, cn.metropolis])
def test_samplers_run_on_a_foreign_density(method):
    """False alarms: 1 in 50,000."""
    target = cn.Target.from_callable(lambda x, m: (-0.5 * np.sum((x - m) ** 2), m - x), [0.0], data=4.0)
    assert largest_z(method(target, n_warmup=200, n_samples=3000, n_chains=2, seed=1).draws, 4, 1) < Z_LIMIT


def test_jax_supplies_the_gradient():
    """False alarms: 1 in 25,000."""
    jax = pytest.importorskip("jax")

    def log_post(p):
        return -0.5 * (p["mu"] - 2) ** 2 + 2 * jax.numpy.log(p["rate"]) - p["rate"]

    target = cn.Target.from_callable(
        jax.jit(jax.value_and_grad(log_post)), {"mu": 0.0, "rate": cn.positive(1.0)}
    )
    assert largest_z(cn.nuts(target, n_chains=2, n_samples=2000, seed=1).draws, [2, 3], [1, 3**0.5]) < Z_LIMIT


def test_any_exception_in_a_foreign_density_stops_the_run():
    target = cn.Target.from_callable(lambda x: (-0.5 * x @ x + 0 * math.log(2 - x[0]), -x), [0.0])
    with pytest.raises(ValueError, match=r"math domain|expected a"):
        cn.nuts(target, seed=1, n_threads=2)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: 1.0, r"\(value, gradient\)"),
        (lambda x: (1.0, np.zeros(3)), r"shape \(2,\), not \(3,\)"),
        (lambda x: (x, x), "one number"),
    ],
)
def test_a_result_of_the_wrong_form_is_explained(function, message):
    with pytest.raises((TypeError, ValueError), match=message):
        cn.nuts(cn.Target.from_callable(function, np.zeros(2)))
