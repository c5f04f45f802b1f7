import numpy as np
import pytest

from cobnut.inference.nuts.adaptation import fisher
from cobnut.inference.nuts.metric import ROWS_AT_ONCE, unit_metric

DEAR = 1e9


def estimate(positions, gradients, cost=DEAR, budget=1e12):
    with np.errstate(all="ignore"):
        return fisher.estimate(
            np.array([positions, gradients]), fisher.Costs(cost, positions.shape[1]), budget
        )


def covariance_of(found):
    dim = len(found.scale)
    metric = unit_metric(dim, dim)
    metric.assign(found.scale, found.directions, found.variances)
    factor = np.empty((dim, len(metric.rows)))
    for unit, out in zip(np.eye(dim), factor, strict=True):
        metric.apply(unit, out)
    factor = metric.scale[:, None] * factor[:, :dim]
    return factor @ factor.T


def condition(found, covariance):
    variances = np.linalg.eigvals(np.linalg.solve(covariance_of(found), covariance)).real
    return variances.max() / variances.min()


def normal_pairs(rng, covariance, n):
    positions = rng.normal(size=(n, len(covariance))) @ np.linalg.cholesky(covariance).T
    return positions, -np.linalg.solve(covariance, positions.T).T


def test_a_normal_is_whitened_exactly_by_points_that_are_not_its_draws():
    rng = np.random.default_rng(0)
    root = rng.normal(size=(8, 8)) * 10.0 ** np.arange(-4, 4)[:, None]
    covariance = root @ root.T
    positions = (5 + rng.uniform(size=(18, 8))) * np.sqrt(covariance.diagonal())
    found = estimate(positions, -np.linalg.solve(covariance, positions.T).T)
    assert found.misfit < 1e-5
    assert condition(found, covariance) < 1.01


def test_independent_coordinates_get_a_diagonal_metric():
    covariance = np.diag(10.0 ** np.linspace(-6, 6, 50))
    found = estimate(*normal_pairs(np.random.default_rng(1), covariance, 30))
    assert len(found.variances) == 0
    np.testing.assert_allclose(found.scale**2, covariance.diagonal(), rtol=1e-4)


@pytest.mark.parametrize("budget", [0, 1e12])
def test_a_stiff_direction_is_found_from_fewer_draws_than_dimensions(budget):
    covariance = np.linalg.inv(np.eye(200) + 1.0)
    found = estimate(*normal_pairs(np.random.default_rng(2), covariance, 90), cost=20_000, budget=budget)
    assert 1 <= len(found.variances) <= ROWS_AT_ONCE
    assert condition(found, covariance) < np.linalg.cond(covariance) / 10


def test_noise_is_not_taken_for_correlation():
    positions = np.random.default_rng(3).standard_t(8, size=(100, 150))
    found = estimate(positions, -9 * positions / (8 + positions**2), cost=5000)
    assert len(found.variances) == 0
    assert found.misfit > 0.03


def test_mild_correlations_are_fitted_only_when_the_gradient_is_dear():
    covariance = 0.35 ** np.abs(np.subtract.outer(np.arange(60), np.arange(60)))
    pairs = normal_pairs(np.random.default_rng(4), covariance, 300)
    assert len(estimate(*pairs, cost=100).variances) == 0
    assert len(estimate(*pairs, cost=DEAR).variances) > 40


def test_draws_that_never_moved_give_no_estimate():
    assert estimate(np.full((30, 3), 0.1), np.full((30, 3), 0.7)) is None


def test_correlations_that_cannot_be_fitted_are_not_taken_for_a_bend():
    rng, lags = np.random.default_rng(5), np.abs(np.subtract.outer(np.arange(600), np.arange(600)))
    normal = estimate(*normal_pairs(rng, 0.9**lags, 60), cost=1000)
    assert normal.misfit > 0.3 and normal.bend < 1e-9
    positions = rng.standard_t(4, size=(60, 600))
    heavy = estimate(positions, -5 * positions / (4 + positions**2), cost=1000)
    assert heavy.bend == pytest.approx(heavy.misfit, rel=0.3) and heavy.misfit > 0.1
