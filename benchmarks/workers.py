"""A long job on one Dask worker and on two, as processes on this machine.

python benchmarks/workers.py
"""

import time

import numpy as np
from distributed import Client, LocalCluster

import cobnut as cn


def log_posterior(beta, X, y):
    eta = X @ beta
    return np.sum(y * eta - np.logaddexp(0, eta)) - beta @ beta / 50


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 25))
    y = rng.binomial(1, 1 / (1 + np.exp(-X @ rng.normal(0, 0.5, 25))))
    target = cn.compile(log_posterior, np.zeros(25), args=(X, y))
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    seconds = {}
    for n_workers in (1, 2):
        with LocalCluster(n_workers=n_workers, **options) as cluster, Client(cluster) as client:
            began = time.perf_counter()
            cn.nuts(target, n_samples=15_000, seed=1, executor=client.get_executor(), progress=False)
            seconds[n_workers] = time.perf_counter() - began
        print(f"{n_workers} worker(s): {seconds[n_workers]:.1f} s", flush=True)
    print(f"ratio: {seconds[1] / seconds[2]:.2f} (the target is 1.7)")
