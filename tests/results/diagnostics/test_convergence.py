import numpy as np
import pytest
from arviz_stats.base import array_stats

from cobnut.results.diagnostics import convergence as module
from cobnut.results.diagnostics import effective_size
from cobnut.results.diagnostics.convergence import convergence
from cobnut.results.diagnostics.pareto import pareto_k


def table(figures):
    return np.array([figures.rhat, figures.ess_bulk, figures.ess_tail, figures.mcse_mean, figures.mcse_sd])


def autoregressive(rng, correlation, n_samples=600, n_chains=4):
    draws = rng.normal(size=(n_samples, n_chains))
    for t in range(1, n_samples):
        draws[t] += correlation * draws[t - 1]
    return draws


CASES = {
    "independent": lambda rng: autoregressive(rng, 0.0),
    "antithetic": lambda rng: autoregressive(rng, -0.7),
    "sticky": lambda rng: autoregressive(rng, 0.9),
    "slow enough for the short FFT": lambda rng: autoregressive(rng, 0.99, 6000, 2),
    "random walk": lambda rng: autoregressive(rng, 1.0),
    "chains apart": lambda rng: autoregressive(rng, 0.3) + np.arange(4),
    "scales apart": lambda rng: autoregressive(rng, 0.3) * np.arange(1, 5),
    "heavy tails": lambda rng: rng.standard_cauchy((600, 4)),
    "ties": lambda rng: np.round(autoregressive(rng, 0.5)),
    "far from zero": lambda rng: 1e9 + 1e-3 * autoregressive(rng, 0.5),
    "short": lambda rng: autoregressive(rng, 0.2, 20),
}


@pytest.mark.parametrize("case", CASES)
def test_agrees_with_arviz(case):
    draws = CASES[case](np.random.default_rng(1))
    ours, chains = convergence(draws[:, :, None]), draws.T
    assert ours.rhat[0] == pytest.approx(array_stats.rhat(chains), rel=1e-6)
    assert ours.ess_bulk[0] == pytest.approx(array_stats.ess(chains, method="bulk"), rel=1e-6)
    assert ours.ess_tail[0] == pytest.approx(array_stats.ess(chains, method="tail", prob=0.05), rel=1e-6)
    assert ours.mcse_mean[0] == pytest.approx(array_stats.mcse(chains, method="mean"), rel=1e-4)
    assert (ours.mean[0], ours.sd[0]) == pytest.approx((draws.mean(), draws.std(ddof=1)))


def test_an_odd_number_of_draws_loses_its_middle_one():
    draws = autoregressive(np.random.default_rng(2), 0.5, 301)
    ours = convergence(draws[:, :, None])
    assert ours.rhat[0] == pytest.approx(array_stats.rhat(draws.T))
    assert ours.ess_bulk[0] == pytest.approx(array_stats.ess(draws.T, method="bulk"))


def test_columns_are_treated_alone_in_whatever_group():
    rng = np.random.default_rng(3)
    draws = np.stack([autoregressive(rng, c, 1000) for c in np.linspace(-0.5, 0.99, 7)], axis=2)
    draws[:, :, 2] = 5.0
    draws[:, :, 4] = np.exp(9 * draws[:, :, 4])
    alone = np.hstack([table(convergence(draws[:, :, [j]])) for j in range(7)])
    np.testing.assert_allclose(table(convergence(draws)), alone)
    np.testing.assert_allclose(table(convergence(draws, n_threads=2)), alone)


def test_the_unchecked_kernel_stays_in_bounds_as_plain_python(monkeypatch):
    rng = np.random.default_rng(9)
    columns = [make(rng)[:19, :2] for make in CASES.values()] + [1e-160 * rng.normal(size=(19, 2))]
    draws = np.stack([*columns, 1e150 * np.sign(columns[0]), np.r_[1e100, np.arange(37.0)].reshape(19, 2)], 2)
    compiled = table(convergence(draws))
    monkeypatch.setattr(module, "_native_part", module._native_part.python)
    monkeypatch.setattr(effective_size, "_one_size", effective_size._one_size.python)
    np.testing.assert_allclose(table(convergence(draws)), compiled, rtol=1e-4)


def test_the_error_of_the_sd_matches_its_spread_over_replicates():
    """The spread of 150 replicates is known to 6%, so 25% gives false alarms under 1 in 10,000."""
    rng = np.random.default_rng(4)
    ours = convergence(autoregressive(rng, -0.7, 200, 300).reshape(200, 2, 150))
    assert ours.mcse_sd.mean() == pytest.approx(ours.sd.std(), rel=0.25)


@pytest.mark.parametrize("bad", [0.3, np.nan, np.inf])
def test_one_stuck_or_broken_chain_gives_nan(bad):
    draws = np.random.default_rng(5).normal(size=(100, 4, 2))
    draws[:, 1, 0] = bad
    for figure in table(convergence(draws)):
        assert np.isnan(figure[0])
        assert np.isfinite(figure[1])


@pytest.mark.parametrize("n_samples", [0, 1, 3])
def test_too_few_draws_give_nan(n_samples):
    assert np.isnan(table(convergence(np.random.default_rng(6).normal(size=(n_samples, 4, 2))))).all()


def test_one_chain_is_compared_with_itself():
    trend = np.linspace(0, 5, 400) + np.random.default_rng(7).normal(size=400)
    assert convergence(trend[:, None, None]).rhat[0] > 1.2


@pytest.mark.parametrize("spread", [0.1, 1.0, 4.0])
def test_pareto_k_agrees_with_arviz(spread):
    log_weights = spread * np.random.default_rng(8).normal(size=4000)
    expected = array_stats.pareto_khat(np.exp(log_weights)[None], r_eff=1.0, tail="right")
    assert pareto_k(log_weights) == pytest.approx(expected, abs=1e-8)


def test_pareto_k_at_the_extremes():
    assert pareto_k(np.zeros(1000)) == -np.inf
    assert pareto_k(np.r_[np.zeros(999), 1000.0]) == np.inf
    assert np.isnan(pareto_k(np.arange(10.0)))
