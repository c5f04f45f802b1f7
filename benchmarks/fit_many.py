"""1,000 fits of a small regression, each on 100 rows of its own; then fits that differ in rows and groups.

python benchmarks/fit_many.py
"""

import time

import numpy as np

import cobnut as cn

N_FITS = 1000
LINES = """
    y ~ dnorm(a + b * x, sigma)
    c(a, b) ~ dnorm(0, 10)
    sigma ~ dexp(1)
"""
GROUPED = """
    y ~ dnorm(u[g] + b * x, sigma)
    u[g] ~ dnorm(a, tau)
    c(a, b) ~ dnorm(0, 10)
    c(sigma, tau) ~ dexp(1)
"""


def log_post(p, data):
    z = (data["y"] - p["a"] - p["b"] * data["x"]) / p["sigma"]
    return -z @ z / 2 - len(z) * np.log(p["sigma"]) - (p["a"] ** 2 + p["b"] ** 2) / 200 - p["sigma"]


def report(label, model, datasets, **options):
    started = time.perf_counter()
    batch = cn.fit_many(model, datasets, seed=1, **options)
    print(f"{label:50}{time.perf_counter() - started:6.1f} s, {len(batch.failures)} failures")


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    datasets = [{"x": x, "y": rng.normal(1 + 2 * x)} for x in rng.normal(size=(N_FITS, 100))]
    model = cn.Model(LINES, datasets[0])
    report("NUTS, 4 x 1000 draws", model, datasets)
    report("the same on one core", model, datasets, n_threads=1)
    report("the same as a function", log_post, datasets, theta0={"a": 0.0, "b": 0.0, "sigma": cn.positive()})
    report("quap", model, datasets, method="quap")
    report("mle", model, datasets, method="mle")

    datasets = []
    for n_rows in range(50, 150):
        x, g = rng.normal(size=n_rows), rng.permutation(np.arange(n_rows) % 8)
        datasets.append({"x": x, "g": g + n_rows, "y": rng.normal(rng.normal(size=8)[g] + 2 * x)})
    report("100 with 50 to 149 rows, on one core", model, datasets, n_threads=1)
    report("the same with 8 groups of their own", cn.Model(GROUPED, datasets[0]), datasets, n_threads=1)
