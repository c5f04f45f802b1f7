"""What cannot be compiled runs anyway: a call as an external one, or else the whole function as Python."""

import os
import time
import warnings

import numpy as np
import pytest
from scipy import linalg, optimize, special, stats

import cobnut as cn
from cobnut.inference.runner import slow_densities

pytestmark = pytest.mark.filterwarnings("ignore::cobnut.SamplingWarning")
X = np.linspace(0.1, 3, 12)
START = np.array([0.8, 0.4])


def of_a_number(p):
    return special.struve(0, p[0]) * p[1] - p @ p


def of_many_numbers(p):
    return -np.sum((special.struve(1, p[0] * X) - p[1]) ** 2)


def in_a_loop(p):
    total = 0.0
    for k in range(len(X)):
        total += special.struve(0, p[0] * X[k]) * p[1]
    return total


def with_keywords(p):
    return stats.mielke.logpdf(X, 2, s=np.exp(p[0]), scale=np.exp(p[1])).sum()


def with_several_results(p):
    first, second = special.itj0y0(p[0] + 1)
    return first * p[1] + second


def with_complex_numbers(p):
    wave = special.hankel1(0, p[0] + 1j * p[1] * X[:1])
    return np.sum(wave.real - 2 * wave.imag)


def through_an_object(p):
    return _tail(np.exp(p)) - p[0]


def _tail(shapes):
    frozen = stats.mielke(2, shapes[0], scale=shapes[1])
    return frozen.logcdf(1.5)


def with_a_method(p):
    return stats.mielke(2, np.exp(p[0]), **{"scale": 2}).logcdf(x=X * np.exp(p[1])).sum()


def with_a_chain(p):
    return stats.ttest_1samp(X * p[0], p[1]).confidence_interval(0.9).low + stats.sem(X)


def with_a_field(p):
    return stats.linregress(X, np.sin(X * p[0])).slope * p[1]


def _slopes(f, x):
    return [(f(x + 1e-5 * way) - f(x - 1e-5 * way)) / 2e-5 for way in np.eye(len(x))]


@pytest.mark.parametrize(
    ("f", "call"),
    [
        (of_a_number, "special.struve"),
        (of_many_numbers, "special.struve"),
        (in_a_loop, "special.struve"),
        (with_keywords, "stats.mielke.logpdf"),
        (with_several_results, "special.itj0y0"),
        (through_an_object, "_tail"),
        (with_a_method, "stats.mielke(...).logcdf"),
        (with_a_chain, "stats.ttest_1samp(...).confidence_interval"),
        (with_a_field, "stats.linregress(...).slope"),
        (with_complex_numbers, "special.hankel1"),
    ],
)
def test_a_call_stays_in_python_with_one_warning_at_the_users_line(f, call):
    with pytest.warns(RuntimeWarning) as caught:
        target = cn.compile(f, START)
    (message,) = (str(warning.message) for warning in caught)
    assert message.startswith(f"`{call}` stays in Python, where a call takes") and __file__ in message
    for x in (START, np.array([2.5, -1.0])):
        value, gradient = target.value_and_grad(x)
        assert value == pytest.approx(f(x), rel=1e-12) and np.allclose(gradient, _slopes(f, x), rtol=1e-6)


def test_the_rest_is_compiled_and_so_has_its_bounds():
    def f(p):
        return np.log(special.struve(0, p[0])) if 0 < p[0] < 3 else -np.inf

    with pytest.warns(RuntimeWarning, match="stays in Python") as caught:
        fit = cn.nuts(f, [1.0], seed=1)
    assert sum(w.category is RuntimeWarning for w in caught) == 1
    grid = np.linspace(0, 3, 3001)
    mean = np.average(grid, weights=special.struve(0, grid))
    # Within 4.5 standard errors: a false alarm in 1 of 100,000 runs.
    assert abs(fit.flat.mean() - mean) < 4.5 * fit.convergence.mcse_mean[0]
    assert fit.inferred_bounds == {"theta[0]": (0, 3)}


def test_a_call_with_many_inputs_is_not_differenced_by_each():
    with pytest.warns(RuntimeWarning):
        target = cn.compile(
            lambda p, x: special.struve(0, p[0] * x).sum(), [1.0], args=(np.linspace(1, 2, 20_000),)
        )
    assert "central differences" in target.explain()


def writes_to_its_argument(p):
    matrix = np.exp(np.outer(X[:4], X[1:5]) * p[0]).T
    return linalg.hessenberg(matrix, overwrite_a=True).sum() + matrix[3, 0]


def gives_a_view(p):
    np.lib.stride_tricks.as_strided(p, (1,))[0] = 0
    return -p @ p


def with_named_fields(p):
    found = optimize.minimize_scalar(_bowl, args=(p[0],), method="golden")
    return found.fun + p[1]


def _bowl(x, centre):
    return (x - centre) ** 2 + x


def draws_at_random(p):
    return np.random.default_rng().normal(p[0]) - p @ p


def draws_in_a_helper(p):
    return _noisy(p[0]) - p @ p


def _noisy(x):
    return stats.mielke(2, np.exp(x)).rvs()


@pytest.mark.parametrize(
    "f", [writes_to_its_argument, gives_a_view, with_named_fields, draws_at_random, draws_in_a_helper]
)
def test_what_is_no_function_of_numbers_is_not_made_an_external_call(f):
    with pytest.raises(cn.CompileError) as caught:
        cn.compile(f, START)
    assert caught.value.location.filename == __file__


@pytest.mark.parametrize("f", [draws_at_random, draws_in_a_helper])
def test_nuts_refuses_a_random_function(f):
    with pytest.raises(cn.CompileError):
        cn.nuts(f, START)


def test_a_refusals_advice_works():
    def inline(p):
        frozen = stats.mielke(2, np.exp(p[0]))
        return frozen.logsf(1.5) + frozen.logcdf(p[1])

    def part(a, b):
        frozen = stats.mielke(2, np.exp(a))
        return frozen.logsf(1.5) + frozen.logcdf(b)

    with pytest.raises(cn.CompileError, match="top-level function that takes and returns numbers"):
        cn.compile(inline, START)
    wrapped = cn.external(part)
    with warnings.catch_warnings(action="error"):
        assert cn.compile(lambda p: wrapped(p[0], p[1]), START)(START) == inline(START)


def test_an_external_call_refuses_a_function_made_inside():
    def f(p):
        return cn.external(optimize.brentq)(lambda x: x - 1, -5, 5 + p[0] ** 2)

    with pytest.raises(cn.CompileError, match="defined inside the log density"):
        cn.compile(f, START)


def test_numerical_trouble_in_an_automatic_call_rejects_the_point():
    def f(p):
        return -linalg.hessenberg(np.exp(p[0]) * np.eye(3))[0, 0]

    with pytest.warns(RuntimeWarning):
        assert cn.compile(f, [0.0])([800.0]) == -np.inf


class Holder:
    def __init__(self):
        self.inner = type("Inner", (), {"a": 1.0})()

    @property
    def twice(self):
        return 2 * self.inner.a


def test_a_property_sees_what_was_set_deep_in_its_object():
    holder = Holder()

    def f(p):
        holder.inner.a = p[0]
        return -(holder.twice**2)

    assert cn.compile(f, [1.0])([3.0]) == -36


def _uncompilable(p):
    class Local:
        centre = np.array([1.0, -2.0])

    return -np.sum((p - Local.centre) ** 2) / 2


def test_nuts_runs_the_whole_function_as_python():
    with pytest.warns(RuntimeWarning, match="line .* runs as plain Python"):
        fit = cn.nuts(_uncompilable, [0.0, 0.0], n_samples=300, n_threads=1, seed=1)
    # Within 4.5 standard errors: a false alarm in 1 of 50,000 runs.
    assert np.all(abs(fit.flat.mean(axis=0) - [1, -2]) < 4.5 * fit.convergence.mcse_mean)


def _noting_its_process(folder, shift=0.0):
    parent = os.getpid()

    def f(p):
        (folder / str(os.getpid())).write_text(p.tobytes().hex())
        return -((p[0] - shift * (os.getpid() != parent)) ** 2) / 2

    return f


@pytest.mark.filterwarnings("ignore:Compilation stopped")
def test_a_slow_density_runs_in_processes_unless_they_get_other_values(tmp_path, monkeypatch):
    options = {"n_warmup": 30, "n_samples": 20, "n_chains": 2, "seed": 1}
    alone = cn.nuts(_noting_its_process(tmp_path), [1.0], n_threads=1, **options)
    assert len(list(tmp_path.iterdir())) == 1
    monkeypatch.setattr(slow_densities, "_WORTH_PROCESSES", 0)
    assert np.array_equal(
        cn.nuts(_noting_its_process(tmp_path), [1.0], n_threads=2, **options).draws, alone.draws
    )
    assert len(list(tmp_path.iterdir())) > 1
    misled = cn.nuts(_noting_its_process(tmp_path, shift=5.0), [1.0], n_threads=2, **options)
    assert np.array_equal(misled.draws, alone.draws)


@pytest.mark.filterwarnings("ignore:Compilation stopped", "error:This run will take")
def test_a_hopeless_run_is_announced_before_it_starts():
    def f(p):
        time.sleep(0.002)
        return -p @ p

    with pytest.raises(RuntimeWarning, match=r"roughly .* (hours|days), since one gradient .* cn\.quap"):
        cn.nuts(f, np.ones(3), n_samples=1_000_000, n_threads=1)
