"""What the samplers share: threads, blocks, thinning, extension, progress and stopping."""

import io
import multiprocessing
import signal
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from posteriors import correlated, same_draws, unconverged

import cobnut as cn
from cobnut.inference.runner import chain_task, stored_rows

pytestmark = unconverged

MIXED_PROPOSALS = [
    cn.proposals.independent(cn.dist.normal(1, 2)),
    cn.proposals.custom(lambda x, rng: x + rng.integers(-4, 5, dtype=np.int32) + rng.normal(), None),
    None,
]
METHODS = {
    "nuts": cn.nuts,
    "nuts, stan": partial(cn.nuts, adaptation="stan", n_warmup=200),
    "metropolis": partial(cn.metropolis, n_warmup=300),
    "metropolis, given": partial(cn.metropolis, n_warmup=50, proposals=MIXED_PROPOSALS),
}


@pytest.fixture(params=METHODS)
def sample(request):
    return partial(METHODS[request.param], correlated(), n_samples=120, n_chains=3, seed=7)


def test_threads_and_blocks_do_not_change_the_draws(sample, monkeypatch):
    expected = sample(n_threads=1, save_warmup=True)
    assert same_draws(sample(n_threads=3), expected)
    for values in (1, 70):
        monkeypatch.setattr(chain_task, "_BLOCK_VALUES", values)
        fit = sample(n_threads=2, save_warmup=True)
        assert same_draws(fit, expected)
        np.testing.assert_array_equal(fit.warmup.draws, expected.warmup.draws)


def test_a_chain_does_not_depend_on_how_many_there_are(sample):
    np.testing.assert_array_equal(sample(n_chains=1).draws, sample().draws[:, :1])


def test_thinning_keeps_every_nth_draw(sample, monkeypatch):
    monkeypatch.setattr(chain_task, "_BLOCK_VALUES", 70)
    np.testing.assert_array_equal(sample(n_samples=30, thin=4).draws, sample().draws[3::4])


def test_extending_gives_the_draws_of_a_longer_run(sample):
    short, long = sample(n_samples=50), sample()
    for _ in range(2):
        assert same_draws(short.extend(30).extend(40), long)
    assert same_draws(short.discard(10).discard(5).extend(70), long.discard(15))
    assert short.n_samples == 50


def test_an_executor_gives_the_same_draws(sample):
    with ThreadPoolExecutor(2) as executor:
        fit = sample(executor=executor)
    assert same_draws(fit, sample())
    assert same_draws(fit.extend(5), sample(n_samples=125))


def test_worker_processes_give_the_same_draws():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as executor:
        for method in METHODS.values():
            sample = partial(method, correlated(), n_samples=100, seed=7)
            assert same_draws(sample(executor=executor), sample())


def test_keep_stores_only_what_it_names():
    target = cn.compile(
        lambda p: -(p["a"] ** 2) - p["b"] @ p["b"] - p["c"] ** 2, {"a": 0, "b": np.zeros(2), "c": 0}
    )
    kept, everything = cn.nuts(target, seed=1, keep=["c", "b"]), cn.nuts(target, seed=1)
    assert kept.names == ["b[0]", "b[1]", "c"]
    np.testing.assert_array_equal(kept.draws, everything.draws[:, :, 1:])


def test_min_ess_samples_until_it_is_reached():
    fit = cn.nuts(correlated(), n_samples=100, seed=1, min_ess=3000)
    assert 3000 <= min(fit.convergence.ess_bulk.min(), fit.convergence.ess_tail.min()) < 9000
    assert same_draws(fit, cn.nuts(correlated(), n_samples=fit.n_samples, seed=1))


def test_min_ess_stops_at_its_cap_and_says_so():
    with pytest.warns(cn.SamplingWarning, match="max_samples=1500"):
        assert cn.nuts(correlated(), seed=1, min_ess=10**6, max_samples=1500).n_samples == 1500


def test_a_run_that_cannot_fit_in_memory_is_refused_with_its_size():
    with pytest.raises(MemoryError, match=r"288,000\.0 GB.*keep="):
        cn.nuts(correlated(), n_samples=10**12)


def test_with_a_checkpoint_draws_too_large_for_memory_go_to_disk(tmp_path, monkeypatch):
    expected = cn.nuts(correlated(), seed=1)
    monkeypatch.setattr(stored_rows, "_TRIVIAL_BYTES", 0)
    monkeypatch.setattr(stored_rows, "memory_limit", lambda: 1000)
    with pytest.raises(MemoryError):
        cn.nuts(correlated(), seed=1)
    assert same_draws(cn.nuts(correlated(), seed=1, checkpoint=tmp_path / "run"), expected)


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "progress", "shown"),
    [(Terminal, None, True), (io.StringIO, None, False), (Terminal, False, False), (io.StringIO, True, True)],
)
def test_the_progress_bar_shows_in_a_terminal_and_not_in_a_pipe(stream, progress, shown, monkeypatch):
    monkeypatch.setattr("cobnut.inference.runner.progress._QUIET_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", stream())
    cn.nuts(correlated(), seed=1, progress=progress)
    text = sys.stderr.getvalue()
    assert ("100%" in text and text.endswith("\n")) if shown else not text


def test_ctrl_c_stops_the_run_and_keeps_the_draws_so_far():
    n_calls, main = 0, threading.main_thread().ident

    def density(x):
        nonlocal n_calls
        n_calls += 1
        time.sleep(0.0002)
        if n_calls == 3000:
            signal.pthread_kill(main, signal.SIGINT)
        return -0.5 * x @ x, -x

    sample = partial(
        cn.nuts, cn.Target.from_callable(density, [0.0]), n_warmup=20, n_chains=2, seed=1, n_threads=1
    )
    with pytest.raises(KeyboardInterrupt) as caught:
        sample(n_samples=10**6)
    fit = caught.value.fit
    assert 0 < fit.n_samples < 3000
    assert same_draws(fit, sample(n_samples=fit.n_samples))
    with pytest.raises(ValueError, match="interrupted"):
        fit.extend(1)


def test_ctrl_c_reaches_chains_deep_inside_native_code():
    """A single iteration here has 2**30 steps, so the threads end only if they are cancelled within it."""
    threading.Timer(0.3, signal.pthread_kill, (threading.main_thread().ident, signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        cn.nuts(correlated(), n_warmup=0, step_size=1e-14, max_treedepth=30, seed=1)
    for thread in threading.enumerate():
        if thread.name == "cobnut chain":
            thread.join(5)
            assert not thread.is_alive()


def test_ctrl_c_during_the_diagnostics_keeps_the_finished_draws(monkeypatch):
    monkeypatch.setattr(
        "cobnut.inference.runner.run.convergence", lambda *_: signal.raise_signal(signal.SIGINT)
    )
    with pytest.raises(cn.Interrupted) as caught:
        cn.nuts(correlated(), seed=1)
    assert caught.value.fit.n_samples == 1000
