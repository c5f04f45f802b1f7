"""The map is an exact change of variables, and its gradient is right."""

import numpy as np
import pytest
from hierarchy_cases import EFFECT, ERROR, target
from oracle import differences

import cobnut as cn
from cobnut.compiler.structure.tape import Recorder
from cobnut.target.hierarchy import mapping, ordering
from cobnut.target.hierarchy.cholesky import OVERRUN
from cobnut.target.hierarchy.pilot import Pilot
from cobnut.target.hierarchy.planning import Bounds, tangents


def every_map(name):
    density = target(name).density()
    with np.errstate(all="ignore"):
        pilot = Pilot(density.program, Recorder(density.compiled.stages.rewritten), density.example)
        reference = pilot.run()
    yield from filter(None, [pilot.given_means(reference)])
    quadratic, choices = reference.quadratic, [pilot.unbounded]
    if counts := {"boxed_level": 2, "gamma_rates": 1}.get(name):
        choices += [Bounds(counts * (np.arange(density.dim) < 40), squeezed) for squeezed in (False, True)]
    for bounds in choices:
        yield pilot.planner.plan(quadratic, bounds)
        yield from tangents(pilot.planner.plan(quadratic, bounds))
        yield from filter(None, [pilot.thin_map(quadratic, bounds)])


def near(hierarchy, seed=0):
    spread = np.full(hierarchy.dim, 0.2)
    spread[hierarchy.plan.hyper] = 0.1
    return hierarchy.inverse(hierarchy.reference) + np.random.default_rng(seed).normal(0, spread)


@pytest.mark.parametrize("name", ["correlated_slopes", "gamma_rates", "boxed_level", "two_rings", "league"])
def test_the_jacobian_and_the_gradient_are_those_of_the_map(name):
    program = target(name).density().program
    for hierarchy in every_map(name):
        mapped, excess = hierarchy.around(program), []
        for x in (near(hierarchy), near(hierarchy, 1)):
            point = hierarchy.forward(x[None])[0][0]
            np.testing.assert_allclose(hierarchy.inverse(point), x, atol=1e-8)
            jacobian = differences(lambda x: hierarchy.forward(x[None])[0][0], x, 1e-5)  # noqa: B023
            value, gradient = mapped.value_and_grad(x)
            excess.append(value - program.value(point) - np.linalg.slogdet(jacobian)[1])
            expected = differences(lambda x: mapped.value_and_grad(x)[0], x, 1e-5)  # noqa: B023
            np.testing.assert_allclose(gradient, expected, atol=1e-6 * (1 + abs(expected).max()))
        # A fixed factor leaves out its constant determinant.
        assert excess[0] == pytest.approx(excess[1] if hierarchy.plan.is_fixed() else 0, abs=1e-5)


@pytest.mark.parametrize("which", [0, 1], ids=["given the mean", "whole"])
@pytest.mark.slow
def test_the_mapped_density_is_what_jax_derives(which):
    jax = pytest.importorskip("jax")
    jnp, norm, n = jax.numpy, jax.scipy.stats.norm, len(EFFECT) + 1
    hierarchy = list(every_map("trials"))[which]
    assert len(hierarchy.plan.hyper) == 2 - which and hierarchy.plan.moves()
    order, centre = hierarchy.plan.effects, hierarchy.plan.centre

    def log_density(x):
        a, mu, tau = x[: n - 1], x[n - 1], jnp.exp(x[n])
        prior = norm.logpdf(mu, 0, 5) + norm.logpdf(tau, 0, 5) + x[n]
        return prior + norm.logpdf(a, mu, tau).sum() + norm.logpdf(EFFECT, a, ERROR).sum()

    def forward(x):
        def given(effects):
            return log_density(x.at[order].set(effects))

        precision = -jax.hessian(given)(centre)
        offsets = jnp.linalg.solve(jnp.linalg.cholesky(precision).T, x[order])
        return x.at[order].set(centre + jnp.linalg.solve(precision, jax.grad(given)(centre)) + offsets)

    def mapped(x):
        return log_density(forward(x)) + jnp.linalg.slogdet(jax.jacfwd(forward)(x))[1]

    with jax.enable_x64():
        derived = jax.jit(jax.value_and_grad(mapped))
        for x in np.random.default_rng(0).normal(0, 2, (3, n + 1)):
            value, gradient = hierarchy.around(target("trials").density().program).value_and_grad(x)
            assert value == pytest.approx(float(derived(x)[0]), rel=1e-10)
            np.testing.assert_allclose(gradient, derived(x)[1], atol=1e-8)


@pytest.mark.parametrize("name", ["boxed_level", "two_rings"])
def test_the_kernels_stay_inside_their_arrays(name):
    """They run here as plain Python, which checks indices."""
    program = target(name).density().program
    hierarchy, entry = target(name).hierarchy.map, program.entry("gradient")
    assert hierarchy.plan.straightened.is_squeezed or len(hierarchy.plan.wide) == 2
    x, out, (scratch, _alive) = near(hierarchy), np.empty(hierarchy.dim + 1), hierarchy.new_scratch()
    workspace = entry.workspace()
    assert not mapping.mapped_gradient.python(
        x, out, hierarchy.plan, scratch, entry.address, workspace.address, 1
    )
    np.testing.assert_allclose(out, np.hstack(hierarchy.around(program).value_and_grad(x)), atol=1e-8)


def test_a_diagonal_factor_with_terms_in_runs_has_the_gradient_of_its_value():
    y = np.random.default_rng(0).normal(size=(50, 2))
    is_seen = np.arange(50) % 7 > 0  # leaves gaps in the runs

    def f(x):
        prior = -np.sum((x[3:] - x[0]) ** 2) / 2 * np.exp(-2 * x[1]) - 50 * x[1] - x[:3] @ x[:3] / 2
        return prior - np.sum((y - x[3:, None])[is_seen] ** 2) / 2 * np.exp(-2 * x[2]) - 84 * x[2]

    compiled = cn.compile(f, np.zeros(53))
    hierarchy, program = compiled.hierarchy.map, compiled.density().program
    assert hierarchy.plan.pattern.n_lone == 50 and hierarchy.plan.n_runs > 1
    x, mapped, (scratch, _alive) = near(hierarchy), hierarchy.around(program), hierarchy.new_scratch()
    value, gradient = mapped.value_and_grad(x)
    np.testing.assert_allclose(gradient[3:], -x[3:], atol=1e-8)  # the effects are exactly standard normal
    np.testing.assert_allclose(
        gradient, differences(lambda x: mapped.value_and_grad(x)[0], x, 1e-5), atol=1e-5
    )
    out, entry = np.empty(54), program.entry("gradient")
    workspace = entry.workspace()
    mapping.mapped_gradient.python(x, out, hierarchy.plan, scratch, entry.address, workspace.address, 1)
    np.testing.assert_allclose(out, [value, *gradient], atol=1e-8)


def test_where_the_quadratic_fails_the_map_is_the_identity():
    """The pilot records one side of the branch, whose scale is NaN on the other."""

    def f(x):
        scale = np.sqrt(x[0] + 2.5) ** 4 if x[0] > -2 else 0.25
        return -(x[0] ** 2) / 2 - np.sum((x[1:] / scale) ** 2) / 2 - 5 * np.log(scale)

    compiled, x = cn.compile(f, np.zeros(6)), np.array([-3.0, 0.1, 0.2, 0.3, 0.4, 0.5])
    mapped = compiled.hierarchy.map.around(compiled.density().program)
    np.testing.assert_array_equal(np.hstack(mapped.value_and_grad(x)), np.hstack(compiled.value_and_grad(x)))
    np.testing.assert_array_equal(compiled.hierarchy.map.inverse(x), x)


@pytest.mark.parametrize(("n", "share"), [(1, 0), (30, 0.05), (30, 1), (400, 0.01)])
def test_the_sparse_factor_is_the_dense_one(n, share):
    rng = np.random.default_rng(0)
    below = np.tril(rng.normal(size=(n, n)) * (rng.random((n, n)) < share), -1)
    matrix = below + below.T + np.diag(1 + abs(below + below.T).sum(axis=0))
    found = ordering.eliminate(n, *np.nonzero(below))
    pattern, rows, columns = found.pattern, *np.nonzero(np.tril(matrix))
    entries = np.zeros(len(pattern.rows) + OVERRUN)
    entries[found.places(rows, columns)] = matrix[rows, columns]
    assert mapping.factorise(pattern, entries) == 0
    factor = np.zeros((n, n))
    factor[pattern.rows, np.repeat(np.arange(n), np.diff(pattern.starts))] = entries[:-OVERRUN]
    np.fill_diagonal(factor, 1 / np.diag(factor))
    np.testing.assert_allclose(
        factor, np.linalg.cholesky(matrix[np.ix_(found.order, found.order)]), atol=1e-12
    )


def test_a_grid_is_ordered_to_fill_in_little():
    cells = np.arange(1600).reshape(40, 40)
    rows = np.concatenate([cells[1:].ravel(), cells[:, 1:].ravel()])
    columns = np.concatenate([cells[:-1].ravel(), cells[:, :-1].ravel()])
    assert len(ordering.eliminate(1600, rows, columns).pattern.rows) < 40 * 1600 / 2  # by rows, it is a band
