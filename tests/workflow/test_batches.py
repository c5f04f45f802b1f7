import linecache
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import pytest
from course import LINE_MODEL, line_data

import cobnut as cn
from cobnut.compiler.program import Program
from cobnut.target.spaces import Space
from cobnut.workflow import workers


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
def test_shared_code_gives_each_fit_its_own_data_during_and_after(traced, lines, n_compiles):
    rng = np.random.default_rng(0)
    datasets = [{"x": rng.normal(size=30), "k": rng.poisson(2, 30), "g": np.arange(30) % 3} for _ in range(3)]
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


@pytest.fixture
def traced(monkeypatch):
    """Gains an item for each program that is traced."""
    items, trace = [], Program.__init__
    monkeypatch.setattr(Program, "__init__", lambda *args, **kwargs: items.append(trace(*args, **kwargs)))
    return items


def test_a_multilevel_model_is_compiled_once_and_tuned_to_each_data_set(traced):
    lines = """
        y ~ dnorm(a[g], 1)
        a[g] ~ dnorm(mu, tau)
        mu ~ dnorm(0, 5)
        tau ~ dexp(1)
        gq> gap <- a[1] - y[1]
    """
    rng, g = np.random.default_rng(0), np.arange(48) % 6
    datasets = [{"g": g, "y": rng.normal(0, spread, 6)[g] + rng.normal(size=48)} for spread in (0, 1, 9, 3)]
    model = cn.Model(lines, datasets[0])
    batch = cn.fit_many(model, datasets, seed=1)
    assert len(traced) == 3  # the density, the map to the user's scale, and the saved value
    for fit, data in zip(batch, datasets, strict=True):
        np.testing.assert_allclose(fit["gap"], fit["a[1]"] - data["y"][0], atol=1e-12)
        for draw in fit.flat[:3]:
            density = fit.model.target.density()
            x = density.from_user(draw[: fit.model.variables.size])
            assert density.program.value(x) == pytest.approx(fit.lp.ravel()[(fit.flat == draw).all(1)][0])
    # A fit does not depend on the one that used the code before it.
    assert np.array_equal(cn.fit_many(model, [datasets[2], datasets[1]], seed=1)[1].draws, batch[1].draws)


def test_other_rows_and_other_groups_share_code(traced):
    lines = "y ~ dnorm(a[g] + b * x, 1); a[g] ~ dnorm(0, 2); b ~ dnorm(0, 2)"
    rng, datasets = np.random.default_rng(0), []
    for n, labels in [(90, "abc"), (20, "xyz"), (128, "bcd")]:  # the second leaves rows of the first behind
        g, x = rng.permutation(np.arange(n) % 3), rng.normal(size=n)
        datasets.append({"g": np.array([*labels])[g], "x": x, "y": rng.normal(g + x)})
    batch = cn.fit_many(cn.Model(lines, datasets[0]), datasets, method="map_estimate")
    assert len(traced) == 1
    for fit, data in zip(batch, datasets, strict=True):
        labels = np.unique(data["g"])
        design = np.column_stack([data["g"][:, None] == labels, data["x"]])
        exact = np.linalg.solve(design.T @ design + np.eye(4) / 4, design.T @ data["y"])
        assert fit.par == pytest.approx(exact, abs=1e-6)
        assert fit.names[:3] == [f"a[{label}]" for label in labels]


@pytest.mark.parametrize(("line", "plain"), [("diff(b * x)", np.diff), ("mean(b * x)", np.mean)])
def test_a_saved_value_is_of_each_data_sets_own_rows(line, plain):
    datasets = [{"x": np.sqrt(np.arange(n) / n), "y": np.ones(n)} for n in (30, 20)]
    model = cn.Model(f"y ~ dnorm(b * x, 1); v <<- {line}; b ~ dnorm(0, 2)", datasets[0])
    for fit, data in zip(cn.fit_many(model, datasets, seed=1), datasets, strict=True):
        assert np.asarray(fit["v"])[3, 1] == pytest.approx(plain(fit.draws[3, 1, 0] * data["x"]))


@pytest.mark.parametrize("formula", ["y ~ x + f", "y ~ I(x + 2000) * f"])
def test_a_formula_shares_code_and_centres_its_prior_on_each_design(traced, formula):
    rng = np.random.default_rng(0)
    datasets = [
        {"x": rng.normal(k, 1, n), "f": np.resize(["a", "b", "b"], n), "y": rng.normal(k, 1, n)}
        for k, n in enumerate([40, 20])
    ]
    model = cn.Model.from_formula(formula, datasets[0], priors={"Intercept": "normal(5, 0.3)"})
    fit = cn.fit_many(model, datasets, method="map_estimate")[1]
    assert len(traced) == 1
    assert fit.par == pytest.approx(cn.map_estimate(cn.Model(model.text, datasets[1])).par)


def test_a_function_shares_code_between_lengths_unless_it_needs_to_know_them(traced):
    def any_length(theta, y):
        return -np.sum((y - theta[0]) ** 2) / len(y)

    def with_terms(theta, y):
        return -np.sum((y - theta[0]) ** 2), y - theta[0]

    datasets = [np.arange(float(n)) for n in (40, 17, 25)]
    batch = cn.fit_many(any_length, datasets, theta0=[0.0], method="mle")
    assert len(traced) == 1
    assert [(fit.par[0], fit.value) for fit in batch] == [
        pytest.approx((y.mean(), y.var())) for y in datasets
    ]
    batch = cn.fit_many(with_terms, datasets, theta0=[0.0], seed=1)
    for fit, y in zip(batch, datasets, strict=True):
        assert fit.derived[3, 1] == pytest.approx(y - fit.draws[3, 1, 0])


def test_a_function_is_compiled_for_the_first_data_set_of_each_shape(traced):
    def log_post(theta, data):
        if theta[1] <= 0:
            return -np.inf, 0.0
        z = (data["y"][: data["n"]] - theta[0] - data["offset"]) / theta[1]
        return -0.5 * z @ z - data["n"] * np.log(theta[1]), z[0]

    rng = np.random.default_rng(0)
    datasets = [{"y": rng.normal(k, 1 + k, 20), "n": 20, "offset": k / 2} for k in range(6)]
    cn.fit_many(log_post, datasets[:1], theta0=[0, 1], seed=1)
    for_one = len(traced)
    batch = cn.fit_many(log_post, datasets, theta0=[0, 1], seed=1)
    assert len(traced) == 2 * for_one and batch[5].inferred_bounds == {"theta[1]": (0, np.inf)}
    for fit, data in zip(batch, datasets, strict=True):
        value, first = log_post(fit.draws[7, 1], data)
        assert fit.derived[7, 1] == pytest.approx(first)
        assert fit.target.density(Space.NATURAL).program.value(fit.draws[7, 1]) == pytest.approx(value)
    modes = cn.fit_many(log_post, [*datasets, datasets[1] | {"n": 9}], theta0=[0, 1], method="mle")
    assert modes[5].par == pytest.approx([datasets[5]["y"].mean() - 2.5, datasets[5]["y"].std()])
    assert modes[6].par[1] == pytest.approx(datasets[1]["y"][:9].std())


@pytest.mark.parametrize("spread", ["std", "var"])
def test_a_columns_spread_divides_by_n_minus_1_wherever_it_is_used(spread):
    def away_from_the_start(theta, frame):
        return -((theta[0] - 9) ** 2) - max(theta[0] - 2, 0) * getattr(frame["y"], spread)()

    def only_derived(theta, frame):
        return -np.sum((frame.y - theta[0]) ** 2), theta[0] * getattr(frame.y, spread)()

    frames = [pd.DataFrame({"y": [1.0, 2.0, 6.0]})] * 2
    expected = getattr(frames[0].y, spread)()
    estimate = cn.fit_many(away_from_the_start, frames, theta0=[0.0], method="map_estimate")[1]
    assert estimate.par[0] == pytest.approx(9 - expected / 2)
    fit = cn.fit_many(only_derived, frames, theta0=[1.0], seed=1)[1]
    assert np.mean(fit.derived) == pytest.approx(cn.precis(fit)["mean"][0] * expected)


def test_further_arguments_must_be_named():
    with pytest.raises(TypeError, match="in kwargs=, not args="):
        cn.fit_many(lambda theta, data, k: -k * theta[0] ** 2, slopes(1), theta0=[0.0], args=(2.0,))


def test_frames_share_code_unless_the_function_needs_their_library(traced):
    def plain(theta, frame):
        return -np.sum((frame.y - theta[0] * frame["x"]) ** 2) / len(frame)

    def with_pandas(theta, frame):
        return -((theta[0] - frame.y.std()) ** 2)

    frames = [pd.DataFrame(data | {"site": f"s{k}"}) for k, data in enumerate(slopes(1, 3, 5))]
    batch = cn.fit_many(plain, frames, theta0=[0.0], method="mle")
    assert len(traced) == 1
    assert [fit.par[0] for fit in batch] == pytest.approx([f.x @ f.y / (f.x @ f.x) for f in frames])
    batch = cn.fit_many(with_pandas, frames, theta0=[0.0], method="mle")
    assert [fit.par[0] for fit in batch] == pytest.approx([frame.y.std() for frame in frames])


def test_a_helper_edited_between_two_batches_is_used_as_it_is_now():
    factor = [1.0]
    model = cn.Model(
        "y ~ dnorm(scaled(a), 1)\na ~ flat()",
        {"y": [4.0, 4.0]},
        functions={"scaled": lambda a: factor[0] * a},
    )
    assert cn.fit_many(model, [model.data], method="mle")[0]["a"] == pytest.approx(4)
    factor[0] = 2.0
    assert cn.fit_many(model, [model.data], method="mle")[0]["a"] == pytest.approx(2)


def test_worker_processes_give_the_same_draws(monkeypatch):
    model, datasets = cn.Model(LINE_MODEL, line_data()), slopes(*range(12))
    local = cn.fit_many(model, datasets, seed=1, n_samples=100, n_threads=1)
    sent, send = [], workers.on_executor
    monkeypatch.setattr(workers, "on_executor", lambda *args: sent.append(len(args[1])) or send(*args))
    monkeypatch.setattr(workers, "_WORTH_PROCESSES_SECONDS", 0)
    remote = cn.fit_many(model, datasets, seed=1, n_samples=100, n_threads=2)
    assert sent == [8]
    assert all(np.array_equal(ours.draws, theirs.draws) for ours, theirs in zip(local, remote, strict=True))
    observed = datasets[11]["y"].copy()
    datasets[11]["y"][:] = 0
    assert cn.link(remote[11]).shape == (400, 30) and np.array_equal(remote[11].model.data["y"], observed)


def test_a_function_from_a_notebook_travels_to_an_executor():
    text = "def centre(theta, data):\n    return -((data - theta['mu']) ** 2).sum()\n"
    linecache.cache["<cell 1>"], cell = (len(text), None, text.splitlines(True), "<cell 1>"), {}
    exec(compile(text, "<cell 1>", "exec"), cell)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        options = {"theta0": {"mu": cn.positive()}, "seed": 1, "n_samples": 50}
        remote = cn.fit_many(cell["centre"], [[1.0, 2.0]], executor=executor, **options)[0]
    assert np.array_equal(remote.draws, cn.fit_many(cell["centre"], [[1.0, 2.0]], **options)[0].draws)
    assert remote.target.dim == 1
