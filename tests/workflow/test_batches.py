import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from course import LINE_MODEL, line_data

import cobnut as cn
from cobnut.compiler.program import Program


def slopes(*values):
    data = line_data(30)
    return [data | {"y": data["y"] + (slope - 2) * data["x"]} for slope in values]


def test_each_data_set_gets_its_own_fit_or_its_own_failure():
    good, better = slopes(1, 5)
    datasets = {"one": good, "broken": good | {"x": np.full(30, np.nan)}, "five": better}
    with pytest.warns(UserWarning, match="Could not fit the data sets broken"):
        batch = cn.fit_many(cn.Model(LINE_MODEL, line_data()), datasets, seed=1)
    assert batch[1] is None and "x has missing" in batch.failures["broken"] and not batch.doubtful
    table = batch.table("b")
    assert table.labels == ["one", "five"] and table["mean"] == pytest.approx([1, 5], abs=0.2)
    assert "2 of 3" in repr(batch) and batch[0].seed != batch[2].seed
    with pytest.raises(ValueError, match="chains are gone"):
        batch[0].extend(10)


@pytest.mark.parametrize(
    ("lines", "n_compiles"),
    [
        ("k ~ dpois(exp(a[g] + b * (x - mean(x))))\na[g] ~ dnorm(0, 1)\nb ~ dnorm(0, 1)", 1),
        ("x ~ dnorm(a, s)\na ~ dnorm(mean(k), 1)\ns ~ dunif(0, 5 + max(x))", 3),
    ],
)
def test_shared_code_gives_each_fit_its_own_data_during_and_after(monkeypatch, lines, n_compiles):
    rng = np.random.default_rng(0)
    datasets = [{"x": rng.normal(size=30), "k": rng.poisson(2, 30), "g": np.arange(30) % 3} for _ in range(3)]
    traced, trace = [], Program.__init__
    monkeypatch.setattr(Program, "__init__", lambda *args, **kwargs: traced.append(trace(*args, **kwargs)))
    batch = cn.fit_many(cn.Model(lines, datasets[0]), datasets, method="map_estimate")
    assert len(traced) == n_compiles
    for fit, data in zip(batch, datasets, strict=True):
        alone = cn.map_estimate(cn.Model(lines, data))
        assert fit.par == pytest.approx(alone.par) and fit.sd == pytest.approx(alone.sd)
    assert cn.map_estimate(batch[0].model).value == pytest.approx(batch[0].value)


def test_a_function_and_a_mistake_that_fails_them_all():
    def centre(theta, data):
        return -np.sum((data - theta[0]) ** 2)

    batch = cn.fit_many(centre, [[1.0, 2.0], [5.0, 7.0, 9.0]], method="mle", theta0=[0.0])
    assert [fit.par[0] for fit in batch] == pytest.approx([1.5, 7])
    with pytest.raises(ValueError, match=r"No data set could be fitted.*theta0"):
        cn.fit_many(centre, [[1.0]], method="mle")


def test_worker_processes_give_the_same_draws():
    model, datasets = cn.Model(LINE_MODEL, line_data()), slopes(*range(10))
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as executor:
        remote = cn.fit_many(model, datasets, seed=1, n_samples=100, executor=executor)
    local = cn.fit_many(model, datasets, seed=1, n_samples=100)
    assert all(np.array_equal(ours.draws, theirs.draws) for ours, theirs in zip(local, remote, strict=True))
    assert cn.link(remote[9]).shape == (400, 30)
