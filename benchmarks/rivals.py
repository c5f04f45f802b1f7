"""Running the other samplers on a posterior's Stan program.

python benchmarks/rivals.py POSTERIOR RIVAL SEED...      prints the figures of each run as JSON
"""

import json
import os
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harness import CLASSICS, HARD, ROOT, SUITE, classics, logistic_data, peers, programs, timed, wide

CHAINS, THREADS = 4, 2


class Problem(NamedTuple):
    path: Path
    data: dict
    start: np.ndarray | None = None
    warmup: int | None = None  # None is each tool's default
    draws: int = 1000


def problem(name):
    if name in SUITE:
        return Problem(*peers.stan_inputs(name), programs.start(name) if name == "lotka_volterra" else None)
    if (posterior := name.removesuffix("_expert")) in HARD:
        stored = programs.HERE / "data" / f"{posterior.replace('schools', 'eight_schools')}.json"
        return Problem(ROOT / "benchmarks" / "stan" / f"{name}.stan", json.loads(stored.read_text()))
    if name in CLASSICS:
        return Problem(ROOT / "benchmarks" / "stan" / f"{name}.stan", classics.stan_data(name))
    if name == "logistic_1m":
        data = {key: value.tolist() for key, value in logistic_data(1_000_000).items()}
        return Problem(
            programs.HERE / "stan" / "logistic.stan", data | {"N": 1_000_000, "K": 25}, None, 100, 100
        )
    data = {key: np.asarray(value).tolist() for key, value in wide.load(name).items()}
    found = Problem(ROOT / "benchmarks" / "stan" / f"{name}.stan", data)
    return found._replace(warmup=100, draws=100) if name == "gp_500" else found  # a full run takes minutes


def stanli_model(task):
    import stanli

    return stanli.Model(stan_file=str(task.path), data=task.data, fast_math=True)


def run_stanli(task, seed, metric):
    model = stanli_model(task)
    options = {"warmup": task.warmup or 1000, "samples": task.draws, "inits": task.start, "metric": metric}
    ready()
    fit, seconds = timed(
        lambda: model.sample(seed=seed, chains=CHAINS, parallel_chains=THREADS, refresh=0, **options)
    )
    return peers.score(fit.draws(), seconds)


def run_nutpie(task, seed, low_rank):
    """On stanli's gradients, which are faster than CmdStan's."""
    import nutpie
    import stanli
    from nutpie.compile_stan import CompiledStanModel

    embedded = {
        "build_id": stanli.build_id(),
        "mir": stanli.stan_to_mir(task.path.read_text()),
        "name": task.path.stem,
    }
    library = nutpie._lib.StanLibrary(stanli._runtime_lib_path())
    native = nutpie._lib.StanModel(
        library, {}, {}, {}, seed, json.dumps(task.data | {"__stanli": embedded}), None
    )
    model = CompiledStanModel(dims={}, _coords={}, code="", data=None, library=library, model=native)
    options = {
        "chains": CHAINS,
        "draws": task.draws,
        "tune": task.warmup,
        "cores": THREADS,
        "save_warmup": False,
    }
    ready()
    fit, seconds = timed(
        lambda: nutpie.sample(
            model, seed=seed, progress_bar=False, low_rank_modified_mass_matrix=low_rank, **options
        )
    )
    columns = [v.values.reshape(CHAINS, task.draws, -1) for v in fit.posterior.values()]
    return peers.score(np.concatenate(columns, axis=2), seconds)


def run_cmdstan(task, seed):
    """Needs cmdstanpy, and a CmdStan in $CMDSTAN. Its programs are built once, in the temporary folder."""
    import cmdstanpy

    (folder := Path(tempfile.gettempdir()) / "cobnut-cmdstan").mkdir(exist_ok=True)
    flags = {"STAN_NO_RANGE_CHECKS": True, "CXXFLAGS_OPTIM": "-march=native"}
    model = cmdstanpy.CmdStanModel(
        stan_file=shutil.copy2(task.path, folder), cpp_options=flags, stanc_options={"O1": True}
    )
    options = {
        "chains": CHAINS,
        "iter_warmup": task.warmup,
        "iter_sampling": task.draws,
        "parallel_chains": THREADS,
    }
    if task.start is not None:
        options["inits"] = dict(
            zip(("rates", "start", "sigma"), np.split(np.exp(task.start), [4, 6]), strict=True)
        )
    ready()
    fit, seconds = timed(lambda: model.sample(task.data, seed=seed, show_progress=False, **options))
    kept = [k for k, column in enumerate(fit.column_names) if not column.endswith("__")]
    return peers.score(fit.draws()[:, :, kept].swapaxes(0, 1), seconds)


def run_apart(name, rival, seeds, limit, best=0):
    """In a process of its own, so that it can be stopped."""
    command = [sys.executable, __file__, name, rival, *map(str, seeds)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, start_new_session=True
    ) as process:
        lines = queue.Queue()
        threading.Thread(target=lambda: [*map(lines.put, process.stdout), lines.put("")], daemon=True).start()
        timeout = None
        try:
            while line := lines.get(timeout=timeout):
                timeout = limit if line.startswith("sampling") else None
                if line.startswith("{"):
                    yield (run := json.loads(line))
                    if run["ess_per_s"] < best / 2:
                        raise queue.Empty
        except queue.Empty:
            os.killpg(process.pid, signal.SIGKILL)


def ready():
    """The caller's time limit starts here."""
    print("sampling", flush=True)


RIVALS = {
    "nutpie": partial(run_nutpie, low_rank=False),
    "stanli": partial(run_stanli, metric="diag_e"),
    "stanli-dense": partial(run_stanli, metric="dense_e"),
    "nutpie-low-rank": partial(run_nutpie, low_rank=True),
    "cmdstan": run_cmdstan,
}

AVAILABLE = [name for name in RIVALS if name != "cmdstan" or "CMDSTAN" in os.environ]

if __name__ == "__main__":
    name, rival, *seeds = sys.argv[1:]
    RIVALS[rival](problem("seed_logistic"), 1)  # a first call pays for imports, which is not sampling
    for seed in seeds:
        print(json.dumps(RIVALS[rival](problem(name), int(seed))), flush=True)
