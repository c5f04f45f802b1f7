"""Checks on simulations allow five standard errors: a false alarm under once in a million."""

import tracemalloc

import numpy as np
import pytest
from course import GROUPS_MODEL, LINE_MODEL, groups_data, groups_fit, line_data, line_fit, line_quap

import cobnut as cn
from cobnut.workflow import blocks


@pytest.fixture(params=["nuts", "quap", "metropolis"])
def fit(request):
    if request.param == "metropolis":
        return cn.metropolis(line_fit().model, seed=1)
    return line_fit() if request.param == "nuts" else line_quap()


def test_link_and_sim_for_every_method(fit):
    draws, new = blocks.draws_of(fit, 1000), {"x": [0.0, 10.0]}
    mu = cn.link(fit, new)
    assert mu == pytest.approx(draws["a"][:, None] + np.outer(draws["b"], new["x"]))
    noise = (cn.sim(fit, new, seed=None) - mu) / draws["sigma"][:, None]
    assert abs(noise.mean()) < 0.12 and noise.std() == pytest.approx(1, abs=0.08)
    assert cn.link(fit).shape == cn.sim(fit).shape == (1000, 200)
    assert fit.vcov.shape == (3, 3) and fit.sample(10)["sigma"].shape == (10,)


def test_a_seed_repeats_a_simulation_and_does_not_tie_noise_to_parameters():
    fit, new = line_quap(), {"x": [0.0, 0.0, 0.0]}
    simulated, mu = cn.sim(fit, new, seed=3), cn.link(fit, new, seed=3)
    assert np.array_equal(simulated, cn.sim(fit, new, seed=3))
    assert np.abs(np.corrcoef((simulated - mu).T, mu[:, 0])[3, :3]).max() < 0.17


def test_new_groups_come_from_the_population():
    fit = groups_fit()
    mu = cn.link(fit, {"town": ["Dol", "New", "New"], "x": 0.0}, n=None, seed=1)
    assert np.array_equal(mu[:, 0], fit["a[Dol]"].ravel()) and np.array_equal(mu[:, 1], mu[:, 2])
    scores = (mu[:, 1] - fit["a_bar"].ravel()) / fit["tau"].ravel()
    assert abs(scores.mean()) < 0.08 and scores.std() == pytest.approx(1, abs=0.06)


def test_the_prior_and_its_predictions():
    prior = cn.prior(cn.Model(GROUPS_MODEL, groups_data()), 4000, seed=1)
    assert prior["a"].shape == (4000, 8) and prior["tau"].mean() == pytest.approx(2, abs=0.16)
    assert cn.precis(prior)["b", "sd"] == pytest.approx(5, abs=0.3)
    assert cn.sim(prior, n=20).shape == (20, 160)


def test_several_lines_give_a_dict():
    lines = LINE_MODEL.replace("mu <- a + b * x", "mu <- a + slope\nslope <- b * x")
    fit = cn.quap(cn.Model(lines, line_data()))
    assert list(cn.link(fit)) == ["mu", "slope"]
    assert np.array_equal(cn.link(fit, names="slope"), cn.link(fit)["slope"])


@pytest.mark.parametrize("held", [100, 10**9])
def test_a_summary_in_blocks_equals_one_of_the_whole_matrix(monkeypatch, held):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 7000)
    monkeypatch.setattr(blocks, "HELD_VALUES", held)
    table, mu = cn.link(line_fit(), summary=True, prob=0.5), cn.link(line_fit())
    assert table.labels[:2] == ["mu[1]", "mu[2]"]
    assert table["mean"] == pytest.approx(mu.mean(axis=0))
    assert table["75%"] == pytest.approx(np.quantile(mu, 0.75, axis=0))


@pytest.mark.parametrize("work", [cn.waic, cn.psis, lambda fit, n: cn.sim(fit, n=n, summary=True)])
def test_draws_by_rows_is_never_held(monkeypatch, work):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 20_000)
    monkeypatch.setattr(blocks, "HELD_VALUES", 20_000)
    fit = cn.quap(cn.Model(LINE_MODEL, line_data(500)))
    work(fit, n=400)
    tracemalloc.start()
    work(fit, n=4000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 4000 * 500 / 4


def test_what_cannot_predict_says_why():
    with pytest.raises(ValueError, match=r"needs a result from a cn\.Model"):
        cn.link(cn.quap(lambda t: -t @ t, [1.0]))
    with pytest.raises(TypeError, match=r"cn\.prior\(model\)"):
        cn.sim(line_fit().model)
    with pytest.raises(ValueError, match="keep= left out"):
        cn.link(cn.nuts(line_fit().model, keep=["b"], seed=1))


def test_standardize():
    assert cn.standardize([1, 2, np.nan, 3]) == pytest.approx([-1, 0, np.nan, 1], nan_ok=True)
    assert cn.standardize([4], like=[1, 2, 3]) == pytest.approx([2])
    for bad in ([0.1, 0.1, 0.1], [1], ["a", "b"], [1, np.inf]):
        with pytest.raises(ValueError):
            cn.standardize(bad)


def test_only_the_cells_whose_mean_is_out_of_range_are_not_simulated():
    """Two means within 4.5 standard errors, so the false-alarm rate is 1e-5."""
    lines = "y ~ dgamma(50, 50 / mu); inverse(mu) <- a - x; a ~ dunif(1, 2)"
    draws, new = cn.prior(cn.Model(lines, {"y": [1.0, 2], "x": [0, 0.5]}), 400, seed=1), {"x": [0, 1.5]}
    with pytest.warns(cn.ModelWarning, match="outside its range"):
        values, table = (cn.sim(draws, new, seed=1, summary=summary) for summary in (False, True))
    mu = 1 / (draws["a"][:, None] - new["x"])
    assert np.array_equal(np.isnan(values), mu < 0) and np.isfinite(table["mean"]).all()
    assert np.all(np.abs(np.nanmean(values / mu, axis=0) - 1) < 4.5 / np.sqrt(50 * np.sum(mu > 0, axis=0)))
    with pytest.raises(cn.ModelError, match="cannot be simulated"), pytest.warns(cn.ModelWarning):
        cn.sim(draws, {"x": [3]})


def decay(t, rate):
    return np.exp(-rate * t)


def test_a_helper_is_simulated_compiled_with_the_draws_of_its_plain_spelling():
    data = {"y": [0, 1, 2], "t": [1.0, 2, 3]}
    helped, plain = (
        cn.Model(
            f"y ~ zero_inflated(0.3, dpois(mu)); log(mu) <- 2 * {mean}; k ~ dexp(1)", data, functions=given
        )
        for mean, given in (("decay(t, k)", {"decay": decay}), ("exp(-k * t)", {}))
    )
    assert np.array_equal(*(cn.sim(cn.prior(model, 60, seed=1), seed=2) for model in (helped, plain)))
