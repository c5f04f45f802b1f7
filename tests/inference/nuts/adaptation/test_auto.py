"""The default warm-up on awkward posteriors. Comparisons of moments give false alarms 1 time in 10,000."""

import numpy as np
import pytest
from posteriors import Z_LIMIT, gaussian, largest_z, same_draws, unconverged
from scipy import special

import cobnut as cn
from cobnut.inference.nuts.adaptation import auto, fisher, reach


def ess_per_gradient(fit):
    return fit.convergence.ess_bulk.min() / (fit.n_leapfrog.sum() + np.nansum(fit.warmup.n_leapfrog))


def rotated(variances):
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(len(variances),) * 2))[0]
    return (rotation * variances) @ rotation.T


@pytest.mark.parametrize(
    ("covariance", "mean", "ranks"),
    [
        (np.diag(10.0 ** np.linspace(-16, 16, 12)), 3 * 10.0 ** np.linspace(-8, 8, 12), (0, 0)),
        (np.eye(3), 1e6, (0, 0)),
        (np.linalg.inv(np.eye(150) + 3.0), 1.0, (1, 150 // 4)),
        (rotated(10.0 ** np.linspace(-3, 3, 20)), 5.0, (20, 20)),
    ],
    ids=["wild scales", "far away", "one stiff direction", "ill conditioned"],
)
def test_a_normal_takes_few_steps_with_the_metric_that_suits_it(covariance, mean, ranks):
    fit = cn.nuts(gaussian(covariance, mean), seed=1)
    assert ranks[0] <= fit.metric_rank.min() <= fit.metric_rank.max() <= ranks[1]
    assert fit.n_leapfrog.mean() < 16
    assert largest_z(fit.draws, mean, np.sqrt(covariance.diagonal())) < Z_LIMIT


def log_gamma(x):
    return np.sum(0.7 * x - np.exp(x))


def banana(x):
    return -0.5 * (x[0] - 1) ** 2 - 2 * (x[1] - 0.5 * x[0] ** 2) ** 2


@unconverged
@pytest.mark.parametrize(
    ("density", "mean", "sd"),
    [
        (log_gamma, np.full(40, special.digamma(0.7)), np.sqrt(special.polygamma(1, 0.7))),
        (banana, np.ones(2), np.sqrt([1, 1.75])),
    ],
    ids=["skewed", "curved"],
)
def test_far_from_normal_it_is_right_and_not_much_worse_than_a_diagonal_metric(density, mean, sd):
    target = cn.compile(density, np.zeros(len(mean)))
    ours, stans = (
        cn.nuts(target, None, None, 4000, seed=2, adaptation=a, save_warmup=True) for a in ("auto", "stan")
    )
    assert largest_z(ours.draws, mean, sd) < Z_LIMIT
    assert ess_per_gradient(ours) > 0.5 * ess_per_gradient(stans)
    assert min(ours.options["n_warmup_used"]) > 300


@pytest.mark.parametrize("dim", [1, 30, 3000])
@pytest.mark.parametrize("cost", [10, 1e7])
def test_a_given_length_is_filled_exactly(dim, cost):
    for n_warmup in [*range(20, 400, 7), 1000, 5000]:
        assert auto.AutoWarmup(n_warmup, dim, cost, 0.8).length == n_warmup


def with_a_ledge(x):
    """A standard normal, and far down its tail a minor mode with a barrier of about 9."""
    return np.logaddexp(-0.5 * x[0] ** 2, -0.5 * (x[0] + 13) ** 2 - 30)


@unconverged
def test_chains_that_start_in_a_shallow_minor_mode_leave_it(monkeypatch, tmp_path):
    target = cn.compile(with_a_ledge, [[0.0], *[[-13.0]] * 7])
    fit = cn.nuts(target, seed=1, save_warmup=True, find_modes=False)
    assert fit.draws.min() > -6
    lengths = fit.options["n_warmup_used"]
    assert np.isfinite(fit.warmup.draws[:, :, 0]).sum(axis=0).tolist() == lengths
    assert same_draws(
        fit, cn.nuts(target, seed=1, n_threads=1, checkpoint=tmp_path / "run", find_modes=False)
    )

    # It takes the comparison between chains: without it some are left behind.
    monkeypatch.setattr(auto, "_LAG", np.inf)
    assert cn.nuts(target, seed=1, find_modes=False).draws.min() < -10


def test_a_mode_that_cannot_be_left_is_reported_not_hidden():
    def density(x):
        return np.logaddexp(-0.5 * x[0] ** 2, -0.5 * (x[0] - 100) ** 2 - 30)

    with pytest.warns(cn.SamplingWarning, match="separate modes"):
        fit = cn.nuts(density, [[0.0], [100.0]], seed=1, find_modes=False)
    assert fit.options["n_warmup_used"][1] > 2000
    assert cn.nuts(density, [[0.0], [100.0]], seed=1).draws.max() < 6


@unconverged
def test_a_slow_pair_among_many_quick_parameters_gets_longer_trajectories(monkeypatch):
    monkeypatch.setattr(fisher, "_worth_keeping", lambda *_: np.zeros(0, int))  # as if it were too dear
    target = cn.compile(lambda x: -0.5 * x @ x + 0.998 * x[0] * x[1], np.zeros(400))
    options = {"seed": 1, "n_samples": 3000, "save_warmup": True, "reparametrise": False}
    ours = cn.nuts(target, **options)
    monkeypatch.setattr(reach, "choose", lambda _: (0, 1))
    plain = cn.nuts(target, **options)
    assert ess_per_gradient(ours) > 1.3 * ess_per_gradient(plain)
    assert largest_z(ours.draws[:, :, :2], 0, (1 - 0.998**2) ** -0.5) < Z_LIMIT


@unconverged
def test_a_draw_of_several_transitions_is_the_last_of_them_with_all_their_costs(monkeypatch):
    fits = []
    for transitions in (1, 3):
        monkeypatch.setattr(reach, "choose", lambda _, n=transitions: (0, n))
        fits.append(cn.nuts(banana, np.zeros(2), n_samples=300 // transitions, seed=1))
    single, triple = fits
    assert triple.transitions_per_draw.tolist() == [3] * 4
    np.testing.assert_array_equal(triple.draws, single.draws[2::3])
    for name, combine in {"n_leapfrog": np.sum, "treedepth": np.max, "accept_stat": np.mean}.items():
        np.testing.assert_allclose(triple.stats[name], combine(single.stats[name].reshape(100, 3, 4), axis=1))


def test_transitions_follow_the_slowest_parameter_until_draws_are_independent_or_too_dear():
    def transitions(slowest, autocorrelation, steps=10, bend=0.2):
        return reach.choose(reach.Mixing(slowest, slowest, steps, bend, autocorrelation))[1]

    assert transitions(3, 0.6) == 2 and transitions(3, 0.6, bend=0) == transitions(3, 0.2) == 1
    assert transitions(10, 0.9) == 6 and transitions(20, 0.9, steps=170) == transitions(12, 0.1) == 4
    assert transitions(20, 0.1) == 8  # so long a time is an underestimate


def test_one_chain_that_was_timed_is_enough_to_compare_the_means_of_all():
    windows = np.random.default_rng(0).normal(size=(4, 65, 3000))
    mixings = np.array([[2, 2, 30, 0.05], *[[np.nan, np.nan, 30, 0.01]] * 3])
    assert reach.pooled(mixings, np.array([*map(reach.summary, windows)])).slowest == 2
    windows[:2, :, 7] += 4
    assert reach.pooled(mixings, np.array([*map(reach.summary, windows)])).slowest > 20


def test_a_normal_gets_neither_longer_trajectories_nor_more_of_them():
    fit = cn.nuts(gaussian(rotated(np.linspace(0.2, 5, 30))), seed=1)
    assert fit.transitions_per_draw.max() == 1 and fit.n_leapfrog.mean() < 10


def test_a_normal_posterior_gets_no_further_transitions_for_the_slowness_of_its_first_metric():
    precision = np.linalg.inv(0.03 * np.eye(3) + 0.97)
    target = cn.compile(lambda x: -x @ precision @ x / 2, np.ones(3))
    for seed in range(10):
        fit = cn.nuts(target, n_samples=500, seed=seed)
        assert fit.transitions_per_draw.max() == 1 and fit.n_leapfrog.mean() < 4
