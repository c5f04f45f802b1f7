"""PyMC and NumPyro, with their defaults, on four of the suite's posteriors.

python benchmarks/frameworks.py [--python INTERPRETER]      one that has pymc and numpyro

Each run is a process of its own, with one seed. ESS per second leaves compiling out, as `suite.py` does.
The whole process counts everything from starting Python to having 4 × 1,000 draws.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

SUITE_FOLDER = Path(__file__).resolve().parents[2] / "shared" / "suite"
NAMES = ["seed_logistic", "eight_schools", "logistic_10k", "radon"]


def describe(name, data, ppl):
    """The posterior, through a tool's four ways to declare a variable."""
    if "logistic" in name:
        X, y = (data["X"], data["y"]) if name == "logistic_10k" else (data["rows"][:, :2], data["rows"][:, 2])
        ppl.bernoulli("y", X @ ppl.normal("beta", 0, 5, X.shape[1:]), y)
    elif name == "eight_schools":
        effects = ppl.normal("mu", 0, 5) + ppl.half("HalfCauchy", "tau", 5) * ppl.normal("z", 0, 1, (8,))
        ppl.normal("y", effects, data["sigma"], (8,), data["y"])
    else:
        z, beta = ppl.normal("z", 0, 1, (int(data["J"]),)), ppl.normal("beta", 0, 10, (2,))
        alpha = ppl.normal("mu", 0, 10) + ppl.half("HalfNormal", "sd_county", 1) * z
        mean = alpha[data["county"]] + beta[0] * data["log_uppm"] + beta[1] * data["floor_measure"]
        ppl.normal("y", mean, ppl.half("HalfNormal", "sd_y", 1), data["log_radon"].shape, data["log_radon"])


def with_pymc(name, data):
    import pymc as pm

    class Declare:
        def normal(name, mean, sd, shape=(), observed=None):
            return pm.Normal(name, mean, sd, shape=shape, observed=observed)

        def half(family, name, scale):
            return getattr(pm, family)(name, scale)

        def bernoulli(name, logits, observed):
            pm.Bernoulli(name, logit_p=logits, observed=observed)

    with pm.Model():
        describe(name, data, Declare)
        fit = pm.sample(chains=4, cores=2, random_seed=1, progressbar=False, compute_convergence_checks=False)
    return [v.values for v in fit.posterior.values()], fit.posterior.attrs["sampling_time"], time.time()


def with_numpyro(name, data):
    import numpyro

    numpyro.set_host_device_count(4)
    numpyro.enable_x64()
    import jax
    from numpyro import distributions, infer, sample

    class Declare:
        def normal(name, mean, sd, shape=(), observed=None):
            return sample(name, distributions.Normal(mean, sd).expand(shape), obs=observed)

        def half(family, name, scale):
            return sample(name, getattr(distributions, family)(scale))

        def bernoulli(name, logits, observed):
            sample(name, distributions.Bernoulli(logits=logits), obs=observed)

    compiling = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, seconds, **_: compiling.append(seconds * ("/compile/" in event))
    )
    run = infer.MCMC(
        infer.NUTS(lambda: describe(name, data, Declare)),
        num_warmup=1000,
        num_samples=1000,
        num_chains=4,
        progress_bar=False,
    )
    began = time.time()
    run.run(jax.random.PRNGKey(1))
    draws = [np.asarray(v) for v in run.get_samples(group_by_chain=True).values()]
    return draws, time.time() - began - sum(compiling), time.time()


def with_cobnut(name, data):
    import cobnut as cn

    sys.path.insert(0, str(SUITE_FOLDER))
    import programs

    target = cn.compile(getattr(programs, name), programs.start(name), data=data.get("rows", data))
    cn.nuts(target, seed=1)
    finished = time.time()
    return [cn.nuts(target, seed=1).draws.swapaxes(0, 1)], time.time() - finished, finished


def compare(python):
    from harness import peers, print_table, programs

    def row(name, folder):
        data = programs.load(name)
        np.savez(path := Path(folder) / "run.npz", **data if isinstance(data, dict) else {"rows": data})
        speeds, wholes = [], []
        for tool in ("pymc", "numpyro", "cobnut"):
            began = time.time()
            subprocess.run(
                [sys.executable if tool == "cobnut" else python, __file__, "--run", tool, name, path],
                check=True,
                capture_output=True,
            )
            with np.load(path.with_name("result.npz")) as result:
                speeds.append(peers.score(result["draws"], float(result["seconds"]))["ess_per_s"])
                wholes.append(float(result["finished"]) - began)
        return [name, *speeds, *wholes]

    header = [
        f"{tool}, {unit}" for unit in ("ESS/s", "whole process, s") for tool in ("PyMC", "NumPyro", "cobnut")
    ]
    with tempfile.TemporaryDirectory() as folder:
        print_table(["Posterior", *header], (row(name, folder) for name in NAMES))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--run", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.run:
        tool, name, path = options.run
        stored = {key: value[()] for key, value in np.load(path).items()}
        parts, seconds, finished = globals()[f"with_{tool}"](name, stored)
        draws = np.concatenate([part.reshape(4, 1000, -1) for part in parts], axis=2)
        np.savez(Path(path).with_name("result.npz"), draws=draws, seconds=seconds, finished=finished)
    else:
        compare(options.python)
