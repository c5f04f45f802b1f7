"""The example programs that were written for emcee, and emcee's own runs of them."""

import runpy
import warnings
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parents[1] / "examples" / "emcee_programs"
NAMES = sorted(path.stem for path in FOLDER.glob("*.py"))


def load(name):
    """The function, its start and its other arguments."""
    program = runpy.run_path(str(FOLDER / f"{name}.py"))
    return program["log_prob"], program["p0"], program["args"]


def run_emcee(log_prob, args, walkers, n_steps, seed):
    """The chain, (n_steps, n_walkers, dim), and each parameter's autocorrelation time."""
    import emcee

    def density(theta):
        result = log_prob(theta, *args)
        return result[0] if isinstance(result, tuple) else result

    sampler = emcee.EnsembleSampler(*walkers.shape, density)
    state = emcee.State(walkers, random_state=np.random.RandomState(seed).get_state())
    with warnings.catch_warnings(action="ignore"):
        sampler.run_mcmc(state, n_steps)
    return sampler.get_chain(), sampler.get_autocorr_time(tol=0)
