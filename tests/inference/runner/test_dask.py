"""Chains on a real cluster of worker processes, on loopback."""

import os
import signal
from functools import partial

import pytest
from posteriors import correlated, same_draws

import cobnut as cn
from cobnut.inference.runner import chain_task

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        yield client


@pytest.mark.parametrize("method", [cn.nuts, cn.metropolis])
def test_the_draws_equal_a_local_runs(client, method):
    model = cn.Model(
        "y ~ dnorm(mu, sd)\nmu ~ dnorm(0, 5)\nsd ~ dexp(1)", {"y": [0.3, 1.2, -0.4, 2.0, 0.9, 1.1]}
    )
    assert same_draws(method(model, seed=1, executor=client.get_executor()), method(model, seed=1))


def test_a_run_survives_a_killed_worker(client, monkeypatch):
    sample = partial(cn.nuts, correlated(), seed=1)
    expected = sample()
    workers = client.run(os.getpid)
    executor, n_submitted = client.get_executor(), 0

    class Saboteur:
        def submit(self, *arguments):
            nonlocal n_submitted
            future = executor.submit(*arguments)
            n_submitted += 1
            if n_submitted == 20:
                os.kill(min(workers.values()), signal.SIGKILL)
            return future

    monkeypatch.setattr(chain_task, "_BLOCK_VALUES", 1000)
    assert same_draws(sample(executor=Saboteur()), expected)
    assert min(workers.values()) not in client.run(os.getpid).values()
