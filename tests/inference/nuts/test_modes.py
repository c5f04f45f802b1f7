"""The search for other modes, and the jumps between them."""

import json
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from scipy import stats

import cobnut as cn
from cobnut.inference.nuts import guided, rivals
from cobnut.inference.nuts.adaptation.stan import StanWarmup
from cobnut.inference.peaks.climbs import Climbs, Terrain, Widths
from cobnut.inference.peaks.summits import Peak, Surveyor

ROOT = np.linalg.cholesky(0.1 * np.eye(6) + 0.9)


def unlike_modes(x):
    """30% is a narrow correlated normal, and 70% a wide skewed one. The two are far apart."""
    z = np.linalg.solve(ROOT, x - 4) / 0.05
    narrow = np.log(0.3) - z @ z / 2 - 3 * np.log(2 * np.pi) - np.log(0.05 * np.diag(ROOT)).sum()
    return np.logaddexp(narrow, np.log(0.7) + stats.gumbel_l.logpdf(x, -3, 0.6).sum())


def kinds(fit):
    return {finding.kind for finding in fit.diagnose().findings}


def errors(series, truth):
    batches = np.asarray(series, float).reshape(25, -1, 4).mean(axis=1)
    return abs(batches.mean() - truth) / (batches.std() / 10)


def test_unlike_modes_get_their_weights_and_shapes():
    """Within 4.5 standard errors: a false alarm in 1 of 10,000 runs."""
    fit = cn.nuts(unlike_modes, np.full(6, 4.0), n_samples=10_000, seed=1)
    x = fit["theta[0]"]
    assert fit.diagnose().ok and "several modes" in kinds(fit) and "2 modes" in str(fit)
    assert errors(x > 2, 0.3) < 4.5 and errors(x, 1.2 + 0.7 * (-3 - 0.6 * np.euler_gamma)) < 4.5
    assert errors(x < -5, 0.7 * stats.gumbel_l.cdf(-5, -3, 0.6)) < 4.5
    assert errors((x > 2) * (x - 4) ** 2, 0.3 * 0.05**2) < 4.5
    assert [round(mode.weight, 1) for mode in fit.modes] == [0.7, 0.3]
    assert fit.modes[1].peak["theta[3]"] == pytest.approx(4, abs=1e-3)
    assert np.allclose(fit.lp[:20, 0], [unlike_modes(draw) for draw in fit.draws[:20, 0]])


def overlapping(x):
    return np.logaddexp(stats.norm.logpdf(x, -2.5, 1.0), stats.norm.logpdf(x, 1.5, 0.15))


@pytest.mark.parametrize("is_broken", [False, True])
def test_charts_that_overlap_leave_the_posterior_exact(is_broken, monkeypatch):
    """Trajectories often cross from one chart's ground to the other's. The control misreads the volumes."""
    if is_broken:
        real = guided.atlas_of
        monkeypatch.setattr(guided, "atlas_of", lambda *a: real(*a)._replace(lifts=real(*a).lifts * 0.8))
    fit = cn.nuts(overlapping, 1.5, n_samples=50_000, seed=2)
    worst = max(
        errors(fit["theta"] < x, (stats.norm.cdf(x, -2.5) + stats.norm.cdf(x, 1.5, 0.15)) / 2)
        for x in (-4, -2, 0, 1, 1.5)
    )
    assert len(fit.modes) == 2 and (worst > 4.5) == is_broken  # a false alarm in 1 of 10,000 runs


def test_modes_on_a_circle():
    def f(p):
        return np.logaddexp(80 * np.cos(p[0]), np.log(3) + 80 * np.cos(p[0] - 3)) - p[1] ** 2

    fit = cn.nuts(f, [0.1, 0], lower=[0, None], upper=[2 * np.pi, None], n_samples=5000, seed=1)
    assert fit.diagnose().ok and errors(np.cos(fit["theta[0]"]) > 0, 0.25) < 4.5
    assert errors((np.cos(fit["theta[0]"]) > 0) * np.sin(fit["theta[0]"]), 0) < 4.5


def test_a_mixture_keeps_to_one_labelling():
    y = np.random.default_rng(0).normal(np.repeat([-4, 0, 5], [30, 50, 70]))

    def f(p):
        parts = cn.dist.mixture(p["w"], cn.dist.normal(p["mu"], p["sd"]))
        return np.sum(parts.logpdf(y)) - p["mu"] @ p["mu"] / 50 - p["sd"]

    starts = [
        {"mu": mu, "w": cn.simplex(np.ones(3) / 3), "sd": cn.positive(1)}
        for mu in ([-4, 0, 5], [0, -4, 5], [5, 0, -4], [-4, 5, 0])
    ]
    fit = cn.nuts(f, starts, seed=1)
    assert fit.diagnose().ok and kinds(fit) == {"swapped labels"} and not fit.modes
    assert np.allclose(fit["mu"].mean(axis=(0, 1)), [-4, 0, 5], atol=0.4)


def test_a_change_of_sign_is_no_swap_of_labels():
    fit = cn.nuts(lambda p: -((p[0] * p[1] - 9) ** 2) - 20 * (p[0] ** 2 - 4) ** 2, [2, 4], seed=1)
    assert len(fit.modes) == 2 and abs(np.mean(fit["theta[0]"] > 0) - 0.5) < 0.05


def test_swapped_modes_all_count_where_others_are_their_own_mirror_images():
    fit = cn.nuts(lambda x: -10 * np.sum((x * x - 4) ** 2), [2, 2], n_samples=5000, seed=1)
    assert len(fit.modes) == 4 and errors(fit["theta[0]"] * fit["theta[1]"] > 0, 0.5) < 4.5


def test_a_models_prior_shows_where_to_look():
    model = cn.Model("y ~ dnorm((a - 900) ^ 2, 20); a ~ dnorm(900, 100)", {"y": np.full(20, 8100.0)})
    assert sorted(round(mode.peak["a"]) for mode in cn.nuts(model, seed=1).modes) == [810, 990]


def test_chains_that_cannot_jump_fail_the_check():
    def f(x):
        """In one mode the parameters lie on a thin curve, which no normal is like."""
        curved = -(x[0] ** 2) / 8 - np.sum((x[1:] - x[0] ** 2) ** 2) / 2e-3 - 15 * np.log(1e-3) / 2
        return np.logaddexp(curved, -((x + 6) @ (x + 6)) / 2)

    with pytest.warns(cn.SamplingWarning):
        fit = cn.nuts(f, np.zeros(16), seed=1)
    assert "cn.tempering" in str(fit.diagnose())


def test_more_modes_than_the_search_can_find_fail_the_check():
    def eggbox(x):
        return (2 + np.prod(np.cos(x / 2))) ** 5

    with pytest.warns(cn.SamplingWarning, match="tempering"):
        fit = cn.nuts(eggbox, [12.5, 12.5, 12.5], lower=1, upper=93, seed=1)
    assert "more modes" in kinds(fit)


def test_an_error_far_away_only_ends_its_search():
    objections = []

    def value_and_grad(x):
        if x[0] > 1500:
            objections.append(x)
            raise RuntimeError("out of range")
        return -((abs(x[0]) - 1000) ** 2) / 2, 1000 * np.sign(x) - x

    assert len(cn.nuts(cn.Target.from_callable(value_and_grad, [1000.0]), seed=1).modes) == 2 and objections


@pytest.mark.parametrize("dim", [1, 5, 40])
@pytest.mark.parametrize("n_samples", [50, 1000])
def test_the_search_takes_at_most_a_tenth_of_the_gradients(dim, n_samples, monkeypatch):
    counts, run, evaluate = [], Climbs.run, Surveyor.evaluate
    monkeypatch.setattr(Climbs, "run", lambda *a: counts.append(run(*a)) or counts[-1])
    monkeypatch.setattr(Surveyor, "evaluate", lambda *a: counts.append(1) or evaluate(*a))
    with warnings.catch_warnings(action="ignore"):
        fit = cn.nuts(
            lambda x: np.sum(2 * np.cos(3 * x) - 2 * x * x),
            np.zeros(dim),
            None,
            n_samples,
            seed=1,
            save_warmup=True,
        )
    assert 0 < sum(counts) <= 0.1 * (fit.n_leapfrog.sum() + fit.warmup.n_leapfrog.sum())


def test_one_mode_gives_the_same_draws_with_and_without_the_search():
    target = cn.compile(lambda x: -np.sum(np.log1p(x * x / 5)) * 3, np.ones(4))
    assert np.array_equal(cn.nuts(target, seed=1).draws, cn.nuts(target, seed=1, find_modes=False).draws)


def schools(theta):
    y, errors = np.array([28, 8, -3, 7, -1, 1, 18, 12]), np.array([15, 10, 16, 11, 9, 11, 10, 18])
    z, mu, tau = theta[:-2], theta[-2], np.exp(theta[-1])
    misfit = (y - mu - tau * z) / errors
    return -(misfit @ misfit + z @ z + mu**2 / 25) / 2 - np.log1p(tau**2 / 25) + theta[-1]


def test_a_climb_off_a_cliff_does_not_stall_on_the_slope_below():
    target, widths = cn.compile(schools, np.zeros(10)), np.array([*[1.0] * 8, 3.2, 1.0])
    starts = np.random.default_rng(0).normal(size=(200, 10)) * 4 * widths + 12 * np.eye(10)[-1]
    climbs = Climbs.starting_at(starts)
    climbs.run(target.density().program, Widths(widths), Terrain(widths, 15 * widths, 0 * widths), 10**6)
    assert not np.any((climbs.points[:, -1] < -2) & (climbs.heights > -100))


@pytest.mark.filterwarnings("ignore::cobnut.SamplingWarning")
def test_a_skewed_scale_is_no_second_mode():
    target = cn.compile(schools, np.zeros(10))
    assert not any(cn.nuts(target, seed=seed).modes for seed in range(20))


def test_stans_sampler_does_not_search():
    assert not cn.nuts(unlike_modes, np.full(6, 4.0), adaptation="stan", seed=1).modes


@pytest.mark.parametrize(
    ("n_warmup", "windows"),
    [
        (300, [25, 50, 100]),
        (500, [25, 50, 100, 200]),
        (900, [25, 50, 100, 200, 400]),
        (1000, [25, 50, 100, 200, 500]),
    ],
)
def test_stans_windows(n_warmup, windows):
    assert [stage.length for stage in StanWarmup(n_warmup).stages] == [75, *windows, 50]


def test_jumps_repeat_for_any_threads_executor_or_checkpoint(tmp_path):
    target = cn.compile(unlike_modes, np.full(6, 4.0))
    whole = cn.nuts(target, n_samples=1500, seed=4, n_threads=1)
    first = cn.nuts(target, seed=4, n_threads=2, checkpoint=tmp_path / "run")
    with ThreadPoolExecutor(2) as executor:
        remote = cn.nuts(target, n_samples=1500, seed=4, executor=executor)
    resumed = cn.nuts(target, n_samples=1500, checkpoint=tmp_path / "run")
    whole.save(tmp_path / "fit.nc")
    for other in (
        first.extend(500),
        remote,
        resumed,
        cn.load(tmp_path / "run"),
        cn.load(tmp_path / "fit.nc"),
    ):
        assert np.array_equal(other.draws, whole.draws) and other.modes == whole.modes != []


@pytest.mark.filterwarnings("ignore::cobnut.SamplingWarning")
def test_a_far_shelf_gets_its_mass_and_a_short_run_says_that_the_sd_is_imprecise():
    def f(p):
        return np.logaddexp(stats.norm.logpdf(p[0], 1, 0.1), np.log(0.0005)) if 0 < p[0] < 10 else -np.inf

    with pytest.warns(cn.SamplingWarning, match="The sd of x is imprecise"):
        cn.nuts(f, [1.0], names=["x"], n_samples=500, seed=0)
    # About 400 draws are expected there. With a fifth of them independent, this fails once in 500.
    draws = cn.nuts(f, [1.0], n_samples=25_000, seed=0).flat
    assert np.mean(draws > 2) == pytest.approx(0.004 / 1.005, rel=0.35)


def growth_curves(n_groups=30):
    """Written centred, so the density grows without limit as any of the three sds falls."""
    rng, times = np.random.default_rng(2), np.linspace(0, 10, 8)

    def curves(size, rate, middle):
        return np.exp(size) / (1 + np.exp(-np.exp(rate) * (times - middle)))

    y = curves(*rng.normal([2, 0, 5], [0.3, 0.5, 1], (n_groups, 1, 3)).transpose(2, 0, 1))
    y += rng.normal(0, 0.7, y.shape)

    def log_posterior(p):
        effects = stats.norm.logpdf(p["effects"], p["mean"], p["sd"]).sum()
        priors = stats.norm.logpdf(p["mean"], [2, 0, 5], 1.5).sum() - p["sd"].sum()
        return stats.norm.logpdf(y, curves(*p["effects"].T[:, :, None]), 0.7).sum() + effects + priors

    mean = np.array([1.0, 0, 4])
    start = {"effects": np.tile(mean, (n_groups, 1)), "mean": mean, "sd": cn.positive(np.ones(3))}
    return cn.compile(log_posterior, start)


@pytest.mark.filterwarnings("ignore::cobnut.SamplingWarning")
def test_a_climb_into_the_neck_of_a_funnel_does_not_draw_the_chains_there():
    """Each sd is over 0.15 by many posterior sds, so a median below 0.05 is no matter of chance."""
    target = growth_curves()
    for seed in range(8):
        fit = cn.nuts(target, seed=seed, reparametrise=False)
        assert np.median(fit["sd"].reshape(-1, 3), axis=0).min() > 0.05 and "modes" not in fit.options


@pytest.mark.filterwarnings("ignore::cobnut.SamplingWarning")
@pytest.mark.parametrize("weight", [0.005, 0.25])
def test_modes_with_flat_tops_are_weighed_by_warm_ups(weight):
    """The curvature at their peaks is zero. A run is within 0.1 unless it says that it could not jump.

    That happens in under 1 run in 10, so to all four in under 1 in 10,000; and 0.1 is over 6 errors.
    """

    def wells(x):
        return np.logaddexp(np.log1p(-weight) - np.sum((x - 3) ** 4), np.log(weight) - np.sum((x + 3) ** 4))

    target = cn.compile(wells, np.full(40, 3.0))
    fits = [cn.nuts(target, seed=seed) for seed in range(4)]
    shares = [np.mean(fit.flat[:, 0] < 0) for fit in fits if "modes" not in kinds(fit)]
    assert shares and np.allclose(shares, weight, atol=0.1)


def test_a_light_mode_that_jumps_would_not_reach_is_left_out_with_a_note():
    peaks = [Peak(np.array([x]), 0.0, np.eye(1), [row]) for row, x in enumerate([0.0, 9.0])]
    peaks[0].log_mass, peaks[1].log_mass = np.log([0.995, 0.005])
    peaks[0].doubt = peaks[1].doubt = 3.0
    surveyor = SimpleNamespace(has_left_some=False, to_user=np.array, on_user_scale=lambda p: (p.point, 1.0))
    with mock.patch.object(rivals, "with_bulks", return_value=peaks):
        findings = rivals.judge(surveyor, peaks, [None], ["x"], None)
        assert not findings.fresh_start
        for peak in peaks:
            peak.doubt = 0.0
        assert len(rivals.judge(surveyor, peaks, [None], ["x"], None).fresh_start) == 2
    fit = cn.nuts(lambda x: -x @ x, [0.0], names=["x"], seed=1)
    fit.options |= json.loads(json.dumps(findings.facts))
    assert "light mode near x = 9, with very roughly 0.5%" in " ".join(str(fit.diagnose()).split())


@pytest.mark.filterwarnings("ignore::cobnut.SamplingWarning")
@pytest.mark.parametrize("n_warmup", [20, 40, 60, 80])
def test_a_short_warm_up_does_not_trip_the_search(n_warmup):
    fit = cn.nuts(growth_curves(), n_warmup=n_warmup, n_samples=200, seed=1, reparametrise=False)
    assert np.isfinite(fit.draws).all()
