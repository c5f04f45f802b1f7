"""The densities that methods see: plain, and compiled."""

import numpy as np
import pytest
from model_gallery import DATA, GALLERY
from oracle import differences

import cobnut as cn
from cobnut.model.density.coordinates import FreeCoordinates
from cobnut.target.spaces import Space
from cobnut.target.starts import StartError

gallery = pytest.mark.parametrize("case", GALLERY.values(), ids=GALLERY)


@gallery
def test_any_degree_of_non_centring_is_an_exact_change_of_variables(case):
    model, rng = case.model(), np.random.default_rng(0)
    free, natural = (
        FreeCoordinates(model.target.code.emitter, model.target.layout),
        model.target.density(Space.NATURAL_MEASURE),
    )
    for effect in free.effects.values():
        effect.tune(rng.exponential(3, effect.shape), rng.normal(size=effect.shape), 1.0)
    x = rng.uniform(-1, 1, free.dim)
    np.testing.assert_allclose(free.from_user(free.to_user(x)), x, atol=1e-10)

    def as_natural(point):
        return natural.from_user(free.to_user(point))

    expected = natural.function(as_natural(x)) + np.linalg.slogdet(differences(as_natural, x, 1e-4))[1]
    density = free.log_density(model.target.code.likelihood_terms, model.target.code.prior_terms)
    assert density(x) == pytest.approx(expected, abs=1e-6)


@gallery
def test_the_compiled_density_has_the_plain_value_and_gradient(case):
    target = case.model().target
    density = target.density()
    first, second = target.starts.checked(density, 2, np.random.default_rng(0))
    assert np.any(first != second)
    value, gradient = density.program.value_and_grad(first)
    assert value == pytest.approx(density.function(first), rel=1e-10)
    np.testing.assert_allclose(
        gradient, differences(density.program.value, first, 1e-4), rtol=1e-5, atol=1e-5
    )


@pytest.mark.parametrize("name", ["varying slopes", "non-centred by hand", "conditions and custom terms"])
def test_many_draws_give_what_a_few_do(name):
    """Many are run compiled, and a few as plain Python."""
    model, rng = GALLERY[name].model(), np.random.default_rng(0)
    free = model.target.untuned
    xs = rng.uniform(-1, 1, (1200, free.dim))
    few = free.to_user(xs[:2])
    expected = [model.target.with_saved(few), *model.pointwise(few).values(), *model.link(few).values()]
    many = free.to_user(xs)
    found = [model.target.with_saved(many), *model.pointwise(many).values(), *model.link(many).values()]
    for values, plain in zip(found, expected, strict=True):
        np.testing.assert_allclose(values[:2], plain, rtol=1e-11, atol=1e-14)


def test_the_measured_information_is_the_likelihoods():
    sizes = np.array([1, 10, 1000, 100])
    group = np.repeat(np.arange(4), sizes)
    y = np.random.default_rng(0).normal(group, 2)
    model = cn.Model(
        "y ~ dnorm(a[g], 2); a[g] ~ dstudent(3, m, s); m ~ dnorm(0, 5); s ~ dexp(1)", {"y": y, "g": group}
    )
    effect = model.target.density().coordinates.effects["a"]
    np.testing.assert_allclose(effect.information, sizes / 4, rtol=1e-3)
    np.testing.assert_allclose(effect.guess, np.bincount(group, y) / sizes, atol=1e-2)


@pytest.mark.parametrize(
    "text",
    [
        "count ~ dpois(exp(b * x * 1e5)); b ~ dnorm(0, 100)",
        "time ~ dunif(0, top); top ~ dexp(1)",
        "y ~ dnorm(0, s); s ~ dgamma(0.001, 0.001)",
    ],
)
def test_a_start_is_found_where_most_points_fail(text):
    target = cn.Model(text, DATA).target
    density = target.density()
    assert all(
        np.isfinite(density.function(x)) for x in target.starts.checked(density, 4, np.random.default_rng(0))
    )


def test_starts_follow_the_prior_unless_they_are_given():
    text = "y ~ dnorm(a[group], 1); a[group] ~ dnorm(m, s); m ~ dnorm(178, 20); s ~ dexp(1)"
    model = cn.Model(text, DATA, start={"a": 3, "s": 2})
    for density in (model.target.density(), model.target.density(Space.NATURAL)):
        starts = model.variables.unpack(
            density.to_user(model.target.starts.checked(density, 3, np.random.default_rng(0)))
        )
        np.testing.assert_allclose(starts["a"], 3)
        np.testing.assert_allclose(starts["s"], 2)
        assert np.all(abs(starts["m"] - 178) < 20)
        assert len(set(starts["m"])) == 3


def test_a_model_with_no_possible_start_names_the_line():
    model = cn.Model("top ~ dunif(0, 1)\ntime ~ dunif(0, top / 2)", DATA)
    with pytest.raises(StartError, match=r"-inf at the start, where top = [\s\S]* in rows [\s\S]*line 2"):
        model.target.starts.checked(model.target.density(), 1, np.random.default_rng(0))
