"""Sampling through the hierarchy map. Of about 380 comparisons, one fails by chance once in 400 runs."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from hierarchy_cases import EFFECT, ERROR, posterior, target
from scipy.stats import chisquare, norm
from shared_files import needs_shared, suite_programs

import cobnut as cn
from cobnut.compiler.runtime.intrinsics import call_native
from cobnut.compiler.runtime.kernel import sparse_kernel
from cobnut.results.diagnostics.convergence import convergence
from cobnut.target.hierarchy import decision, mapping

LIMIT = 4.5


def assert_same_moments(draws, others):
    one, other = convergence(draws), convergence(others)
    assert np.all(abs(one.mean - other.mean) < LIMIT * np.hypot(one.mcse_mean, other.mcse_mean))
    gaps = draws.std(axis=(0, 1)) - others.std(axis=(0, 1))
    assert np.all(abs(gaps) < LIMIT * np.hypot(one.mcse_sd, other.mcse_sd))


@pytest.mark.parametrize("n", [1, 9])
def test_neals_funnel_has_its_tail_mass(n):
    def funnel(x):
        return norm.logpdf(x[0], 0, 3) + norm.logpdf(x[1:], 0, np.exp(x[0] / 2)).sum()

    fit = cn.nuts(funnel, np.zeros(n + 1), n_samples=5000, seed=1)
    v = fit.draws[..., 0]
    tails = convergence(np.stack([v < -6, v < -3, v > 6, abs(fit.draws[..., 1]) < np.exp(v / 2)], -1) * 1.0)
    expected = [*norm.cdf([-2, -1, -2]), 1 - 2 * norm.cdf(-1)]
    assert np.all(abs(tails.mean - expected) < LIMIT * tails.mcse_mean)
    assert fit.diagnose().ok


def test_a_centred_hierarchy_agrees_with_its_non_centred_form():
    def by_hand(p):
        prior = norm.logpdf(p["mu"], 0, 5) + norm.logpdf(p["tau"], 0, 5) + norm.logpdf(p["z"]).sum()
        return prior + norm.logpdf(EFFECT, p["mu"] + p["tau"] * p["z"], ERROR).sum()

    start = {"z": np.zeros(7), "mu": 0.0, "tau": cn.positive(1.0)}
    draws = cn.nuts(by_hand, start, n_samples=20_000, seed=1, target_accept=0.95, reparametrise=False).draws
    effects = draws[..., 7:8] + draws[..., 8:] * draws[..., :7]
    fit = cn.nuts(target("trials"), n_samples=20_000, seed=2)
    assert_same_moments(fit.draws, np.concatenate([effects, draws[..., 7:]], axis=-1))


def test_a_squeezed_walk_agrees_with_exact_draws_that_stay_inside_the_bounds():
    rng = np.random.default_rng(0)
    x = rng.normal(5, 0.1, 40)
    y = rng.normal(0.2 * x + np.cumsum(rng.normal(0, 0.03, 40)), 0.1)
    design, steps = np.column_stack([np.eye(40), x]) / 0.1, np.diff(np.eye(40, 41), axis=0)
    sds, weights, parts = np.arange(0.00025, 0.15, 0.0005), [], []
    for sd in sds:
        precision, pull = design.T @ design + steps.T @ steps / sd**2, design.T @ y / 0.1
        mean, factor = np.linalg.solve(precision, pull), np.linalg.cholesky(precision)
        weights.append(pull @ mean / 2 - np.log(np.diag(factor)).sum() - 39 * np.log(sd) - 10 * sd)
        parts.append((mean, factor))
    counts = rng.multinomial(40_000, np.exp(weights - np.logaddexp.reduce(weights)))
    exact = [
        np.column_stack(
            [mean + np.linalg.solve(factor.T, rng.normal(size=(41, count))).T, np.full(count, sd)]
        )
        for (mean, factor), count, sd in zip(parts, counts, sds, strict=True)
    ]
    exact = rng.permutation(np.concatenate(exact))
    inside = exact[abs(exact[:, :40]).max(axis=1) < 1]
    assert len(inside) < 0.85 * len(exact)
    fit = cn.nuts(target("boxed_level"), n_samples=4000, seed=1)
    assert_same_moments(fit.draws, inside[:16_000].reshape(-1, 4, 42))
    assert not fit.rejections


def test_lp_is_the_density_of_the_users_parameters():
    fit = cn.nuts(target("trials"), n_samples=20, seed=1, save_warmup=True)
    expected = [target("trials").value(target("trials").unconstrain(draw)) for draw in fit.draws[:, 0]]
    np.testing.assert_allclose(fit.lp[:, 0], expected, rtol=1e-9)


@pytest.mark.parametrize("options", [{"reparametrise": False}, {"adaptation": "stan"}, {"n_warmup": 0}])
def test_the_textbook_sampler_has_no_map(monkeypatch, options):
    monkeypatch.setattr(decision, "decide", None)
    assert not cn.nuts(*posterior("trials"), n_samples=5, seed=1, **options).options["reparametrise"]


def test_the_draws_do_not_depend_on_where_or_in_what_pieces_they_are_made(tmp_path):
    whole = cn.nuts(*posterior("boxed_level"), n_samples=60, seed=1, n_threads=1)
    compiled = target("boxed_level")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        others = [cn.nuts(compiled, n_samples=60, seed=1, executor=executor)]
    others += [cn.nuts(compiled, n_samples=60, seed=1, n_threads=3)]
    others += [cn.nuts(compiled, n_samples=25, seed=1, checkpoint=tmp_path).extend(35)]
    others += [cn.nuts(*posterior("boxed_level"), n_samples=60, checkpoint=tmp_path)]
    for other in others:
        np.testing.assert_array_equal(other.draws, whole.draws)


def test_a_checkpoint_of_another_map_is_refused(monkeypatch, tmp_path):
    cn.nuts(target("trials"), n_samples=10, seed=1, checkpoint=tmp_path)
    monkeypatch.setattr("cobnut.target.hierarchy.pilot._MOST_ROUNDS", 0)
    with pytest.raises(ValueError, match="another hierarchy map"):
        cn.nuts(*posterior("trials"), n_samples=20, checkpoint=tmp_path)


def trials_of(x, y):
    prior = x[0] - np.exp(x[0]) + norm.logpdf(x[1:], 0, np.exp(x[0])).sum()
    return prior + norm.logpdf(y, x[1:]).sum()


def test_data_sets_that_share_code_each_get_their_own_map():
    sets = [EFFECT / 10, EFFECT / 5, EFFECT / 10]
    fits = cn.fit_many(trials_of, sets, theta0=np.zeros(8), seed=1, n_threads=1, n_samples=50)
    turned = cn.fit_many(
        trials_of, [EFFECT / 20, *sets[1:]], theta0=np.zeros(8), seed=1, n_threads=1, n_samples=50
    )
    np.testing.assert_array_equal(fits[1].draws, turned[1].draws)
    np.testing.assert_array_equal(fits[2].draws, turned[2].draws)


def test_walls_and_errors_come_through_the_map():
    def walled(x):
        return trials_of(x, EFFECT / 10) if x[1] + x[2] < 1 else -np.inf

    compiled = cn.compile(walled, np.zeros(8))
    assert compiled.hierarchy.map
    fit = cn.nuts(compiled, seed=1)
    assert (fit.draws[..., 1:3].sum(axis=-1) < 1).all()

    def raising(x):
        if x[0] < -5:
            raise KeyError("too small")
        return trials_of(x, EFFECT / 10)

    with pytest.raises(KeyError, match="too small"):
        cn.nuts(raising, np.zeros(8), n_samples=5000, seed=1)


def test_a_funnel_whose_effects_are_kept_in_order_gets_a_map():
    """Only one point in 120 of the plain hierarchy lies within these walls."""
    y = np.random.default_rng(0).normal(size=12)

    def ordered(x):
        if np.any(np.diff(x[2:7]) < 0):
            return -np.inf
        effects = norm.logpdf(x[2:], x[0], np.exp(x[1])).sum() + x[1] - np.exp(x[1]) - x[0] ** 2 / 50
        return effects + norm.logpdf(y, x[2:]).sum()

    def by_hand(p):
        effects = p["mean"] + p["sd"] * np.concatenate([p["first"], p["rest"]])
        prior = norm.logpdf(p["first"]).sum() + norm.logpdf(p["rest"]).sum() - p["sd"] - p["mean"] ** 2 / 50
        return prior + norm.logpdf(y, effects).sum()

    fit = cn.nuts(ordered, np.linspace(0, 1, 14), seed=1)
    start = {"mean": 0.0, "sd": cn.positive(1.0), "first": cn.ordered(np.arange(5.0)), "rest": np.zeros(7)}
    other = cn.nuts(by_hand, start, seed=1)
    assert_same_moments(fit.draws[..., :2], np.stack([other["mean"], np.log(other["sd"])], -1))
    assert fit.n_leapfrog.mean() < 40 and not fit.divergent.any()


def test_an_error_where_only_the_pilot_goes_stops_nothing():
    def fussy(x):
        if x[0] < -3:
            raise KeyError("too small")
        return trials_of(x, EFFECT / 10)

    assert cn.compile(fussy, np.zeros(8)).hierarchy.map


NON_CENTRED = {"counts": {"eps": "sigma"}, "election": {name: f"sigma_{name}" for name in "abcde"}}


@needs_shared
@pytest.mark.slow
@pytest.mark.parametrize("name", NON_CENTRED)
def test_the_hard_posteriors_agree_with_long_non_centred_runs(name):
    centred, start = suite_programs("hard").posterior(name)

    def by_hand(p):
        scaled = {effect: p[effect] * p[scale] for effect, scale in NON_CENTRED[name].items()}
        log_jacobian = sum([len(p[effect]) * np.log(p[scale]) for effect, scale in NON_CENTRED[name].items()])
        return centred({key: scaled[key] if key in scaled else p[key] for key in start}) + log_jacobian

    reference = cn.nuts(by_hand, start, n_samples=3000, seed=1, target_accept=0.95, reparametrise=False)
    draws = reference.draws.copy()
    for effect, scale in NON_CENTRED[name].items():
        draws[..., reference.variables.slices[effect]] *= reference[scale][..., None]
    assert_same_moments(cn.nuts(centred, start, n_samples=3000, seed=2).draws, draws)


ROW, COLUMN = np.indices((5, 4)).reshape(2, -1)


def crossed_counts(p, counts):
    prior = norm.logpdf(p["a"], p["mean"], p["sd"][0]).sum() + norm.logpdf(p["b"], 0, p["sd"][1]).sum()
    eta = p["a"][ROW] + p["b"][COLUMN]
    return prior + norm.logpdf(p["mean"], 1, 0.5) - 2 * p["sd"] @ p["sd"] + np.sum(counts * eta - np.exp(eta))


@sparse_kernel
def with_too_much_jacobian(x, out, plan, scratch, density, workspace, at_bound):
    hierarchy = mapping.Map(plan, scratch)
    log_jacobian = hierarchy.forward(x)
    status = call_native(density, scratch.point, out, workspace)
    out[0] += 1.3 * log_jacobian
    hierarchy.pull_back(out)
    return status


@pytest.mark.slow
@pytest.mark.parametrize("is_broken", [False, True])
def test_true_values_have_uniform_ranks_unless_the_jacobian_is_wrong(monkeypatch, is_broken):
    """False alarms: 1 in 10,000."""
    monkeypatch.setattr(decision, "_MARGIN", 1e-6)  # every fit takes a map
    if is_broken:
        monkeypatch.setattr(mapping, "mapped_gradient", with_too_much_jacobian)
    rng, n = np.random.default_rng(1), 400
    mean, sd = rng.normal(1, 0.5, (n, 1)), abs(rng.normal(0, 0.5, (n, 2)))
    a, b = rng.normal(mean, sd[:, :1], (n, 5)), rng.normal(0, sd[:, 1:], (n, 4))
    start = {"a": np.zeros(5), "b": np.zeros(4), "mean": 0.0, "sd": cn.positive(np.ones(2))}
    sets = list(rng.poisson(np.exp(a[:, ROW] + b[:, COLUMN])))
    fits = cn.fit_many(
        crossed_counts, sets, theta0=start, seed=1, n_threads=1, n_chains=1, n_samples=99, thin=8
    )
    truths = np.hstack([a, b, mean, sd])
    ranks = np.array([(fit.flat < truth).sum(axis=0) for fit, truth in zip(fits, truths, strict=True)])
    p_values = [chisquare(np.bincount(column // 10, minlength=10)).pvalue for column in ranks.T]
    assert (min(p_values) * len(p_values) < 1e-4) == is_broken


def test_starts_that_lead_to_another_mode_are_not_drawn_to_the_pilots():
    def two_modes(x):
        return trials_of(x[:-1], EFFECT / 10) + np.logaddexp(-50 * (x[-1] - 3) ** 2, -50 * (x[-1] + 3) ** 2)

    starts = np.zeros((4, 9))
    starts[:, -1] = 1, -1, 9, -9
    compiled = cn.compile(two_modes, starts)
    assert 8 in compiled.hierarchy.map.plan.effects
    with pytest.warns(cn.SamplingWarning):
        fit = cn.nuts(compiled, n_samples=100, seed=1, find_modes=False)
    np.testing.assert_allclose(fit.draws[..., -1].mean(axis=0), [3, -3, 3, -3], atol=0.5)
    np.testing.assert_allclose(cn.nuts(compiled, seed=1).draws[..., -1].mean(axis=0), 0, atol=0.6)
