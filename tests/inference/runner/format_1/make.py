"""What made the files here, with cobnut 0.1.0 (commit 28bcb71). They must never be made again."""

from functools import partial

import numpy as np

import cobnut as cn


def log_post(p):
    return -0.5 * p["z"] @ p["z"] - p["sd"] if p["z"].sum() < 1 else -np.inf


for name, method in {"nuts": cn.nuts, "metropolis": partial(cn.metropolis, thin=2)}.items():
    start = {"z": np.zeros(2), "sd": cn.positive(1.0)}
    fit = method(log_post, start, 30, 20, n_chains=2, seed=1, save_warmup=True, checkpoint=name)
    fit.save(f"{name}.nc")
