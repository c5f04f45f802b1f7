"""A density by space and part."""

import numpy as np
import pytest

import cobnut as cn
from cobnut.target.build import as_target
from cobnut.target.spaces import Part, Space

START = {"w": cn.simplex([0.2, 0.3, 0.5]), "s": cn.positive(2.0)}
LINES = "y ~ dnorm(a[g], 1)\na[g] ~ dnorm(0, tau)\ntau ~ dexp(1)"


def likelihood(p):
    return p["w"][0] * p["s"]


def with_gradient(p):
    return likelihood(p), {"w": [p["s"], 0, 0], "s": p["w"][0]}


TARGETS = {
    "function": lambda: as_target(likelihood, START),
    "function and prior": lambda: as_target(likelihood, START, log_prior=lambda p: -3 * p["s"]),
    "foreign": lambda: cn.Target.from_callable(with_gradient, START),
    "model": lambda: cn.Model(LINES, {"y": [0.3, -1.0, 2.0, 0.5], "g": [1, 2, 3, 1]}).target,
}


@pytest.mark.parametrize("kind", TARGETS)
def test_the_parts_add_up_and_the_likelihood_has_no_jacobian(kind):
    target = TARGETS[kind]()
    point = np.array([0.1, 0.6, 0.3, 1.5])
    expected = target.model.log_likelihood(point) if target.model else 0.15
    for space in Space:
        x = target.density(space).from_user(point)
        prior, data, both = (
            np.append(*target.density(space, part).program.value_and_grad(x)) for part in Part
        )
        np.testing.assert_allclose(prior + data, both, atol=1e-12)
        assert data[0] == pytest.approx(expected)


def test_requests_for_the_same_function_share_one_density():
    free = as_target(lambda x: -x @ x, [1.0])
    assert len({id(free.density(space)) for space in Space}) == 1
    assert free.density(Space.NATURAL, Part.LIKELIHOOD) is free.density()
    tied = TARGETS["function and prior"]()
    assert len({id(tied.density(space)) for space in Space}) == 3
