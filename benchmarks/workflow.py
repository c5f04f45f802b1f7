"""How the tables, scores and plots grow with the rows and draws: seconds, and peak MB of arrays.

python benchmarks/workflow.py
"""

import io
import time
import tracemalloc
import warnings
from functools import partial

import numpy as np
from matplotlib.figure import Figure

import cobnut as cn

LINES = "y ~ dnorm(mu, sigma)\nmu <- a + b * x\nc(a, b) ~ dnorm(0, 10)\nsigma ~ dexp(1)"


def measure(label, work):
    started = time.perf_counter()
    work()
    seconds = time.perf_counter() - started
    tracemalloc.start()  # in a second run, since tracing slows it
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"{label:44}{seconds:7.2f} s{peak / 1e6:7.0f} MB")


def model(n_rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n_rows)
    return cn.Model(LINES, {"x": x, "y": rng.normal(1 + 2 * x)})


def draw(plot, fit):
    plot(fit, ax=Figure()).savefig(io.BytesIO(), format="png")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    cn.psis(cn.quap(model(10)))  # for its imports
    for n_rows in (5_000, 50_000):
        fit = cn.quap(model(n_rows))
        for work in (cn.waic, cn.psis):
            measure(f"{work.__name__}, 1,000 draws x {n_rows:,} rows", partial(work, fit, n=1000))
        measure(f"sim summary, 1,000 draws x {n_rows:,} rows", partial(cn.sim, fit, summary=True))
    for n_samples in (25_000, 250_000):
        fit = cn.nuts(model(100), n_samples=n_samples, seed=1)
        # A new Fit each time, because one remembers its R-hat and ESS.
        measure(f"precis, {4 * n_samples:,} draws of 3", lambda fit=fit: cn.precis(fit.replace()))
    for name in (
        "trace",
        "rank",
        "histogram",
        "density",
        "pairs",
        "forest",
        "prior_posterior",
        "fitted_line",
    ):
        measure(f"{name} to PNG, 1,000,000 draws of 3", partial(draw, getattr(cn.plots, name), fit))
