"""Many fits of a small regression, to data sets of one shape and to some that differ in rows and groups.

python benchmarks/fit_many.py
"""

import time

import numpy as np

import cobnut as cn

N_FITS = 200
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
    started = time.process_time()
    batch = cn.fit_many(model, datasets, seed=1, n_threads=1, **options)
    each = 1000 * (time.process_time() - started) / len(datasets)
    print(f"{label:40}{each:6.1f} ms of CPU for each, {len(batch.failures)} failures")


def data_set(rng, n_rows):
    x, g = rng.normal(size=n_rows), rng.permutation(np.arange(n_rows) % 8)
    return {"x": x, "g": g + n_rows, "y": rng.normal(rng.normal(size=8)[g] + 2 * x)}


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    alike = [data_set(rng, 100) for _ in range(N_FITS)]
    unlike = [data_set(rng, 50 + k) for k in range(N_FITS)]
    model = cn.Model(LINES, alike[0])
    report("NUTS on 100 rows", model, alike)
    report("the same as a function", log_post, alike, theta0={"a": 0.0, "b": 0.0, "sigma": cn.positive()})
    report("quap", model, alike, method="quap")
    report("mle", model, alike, method="mle")
    report("NUTS on 50 to 249 rows", model, unlike)
    report("the same with 8 groups of their own", cn.Model(GROUPED, unlike[0]), unlike)
    started = time.perf_counter()
    cn.fit_many(model, alike * 5, seed=1)
    print(f"{5 * N_FITS:,} with NUTS on all cores took {time.perf_counter() - started:.1f} s")
