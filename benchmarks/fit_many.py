"""1,000 fits of a small regression, each on 100 rows of its own.

python benchmarks/fit_many.py
"""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import cobnut as cn

N_FITS = 1000
LINES = """
    y ~ dnorm(a + b * x, sigma)
    c(a, b) ~ dnorm(0, 10)
    sigma ~ dexp(1)
"""


def report(label, model, datasets, **options):
    started = time.perf_counter()
    batch = cn.fit_many(model, datasets, seed=1, **options)
    print(f"{label:50}{time.perf_counter() - started:6.1f} s, {len(batch.failures)} failures")


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    datasets = [{"x": x, "y": rng.normal(1 + 2 * x)} for x in rng.normal(size=(N_FITS, 100))]
    model = cn.Model(LINES, datasets[0])
    report("NUTS, 4 x 1000 draws", model, datasets)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as executor:
        report("the same on two worker processes, with start-up", model, datasets, executor=executor)
    report("quap", model, datasets, method="quap")
    report("mle", model, datasets, method="mle")
