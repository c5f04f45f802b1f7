"""Mixed models: maximum likelihood beside lme4 and glmmTMB, and NUTS beside bambi with nutpie.

python benchmarks/mixed.py mle                            needs Rscript, with those two and jsonlite
python benchmarks/mixed.py nuts [--python INTERPRETER]    one that has bambi and nutpie

Times count building and compiling, but not imports or reading the data. Each tool starts with an empty cache
and first fits another model, so that what it compiles once for each machine is left out.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "mixed"
CASES = json.loads((FOLDER / "cases.json").read_text())
SAMPLED = ["sleepstudy", "penicillin", "cbpp", "grouseticks", "salamanders", "verbagg"]
FIRST = "pastes"
# Where bambi spells a case otherwise: its formulas and its family.
IN_BAMBI = {
    "cbpp": (["p(incidence, size) ~ period + (1 | herd)"], "binomial"),
    "salamanders": ([CASES["salamanders"]["formula"], "psi ~ mined"], "zero_inflated_negativebinomial"),
    "verbagg": ([CASES["verbagg"]["formula"]], "bernoulli"),
}


def data_of(name):
    data = pd.read_csv(FOLDER / "data" / f"{CASES[name]['data']}.csv")
    return data.astype(dict.fromkeys(CASES[name].get("factors", []), "category"))


def model_of(name, data):
    import cobnut as cn

    case = CASES[name]
    if "zi" in case:
        return cn.Model.from_formula(f"{case['formula']}; zi {case['zi']}", data, "zero_inflated_negbinomial")
    return cn.Model.from_formula(case["formula"], data, case["family"])


def mle_seconds(name):
    """The best of three, each with an empty cache."""
    from harness import timed

    import cobnut as cn

    data, times = data_of(name), []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as os.environ["COBNUT_CACHE"]:
            times.append(timed(lambda: cn.mle(model_of(name, data), reml=CASES[name].get("reml", False)))[1])
    return min(times)


def compare_mle():
    from harness import print_table

    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # as cobnut has. More can slow lme4 tenfold
    in_r = json.loads(subprocess.check_output(["Rscript", FOLDER / "answers.R", FOLDER], env=one_thread))
    rows = []
    for name, case in CASES.items():
        if "|" in case["formula"] and not name.endswith("_glmer"):
            seconds, tool = min(
                (in_r[n]["seconds"], CASES[n]["tool"]) for n in (name, f"{name}_glmer") if n in CASES
            )
            rows.append([name, tool, seconds, own := mle_seconds(name), seconds / own])
    print_table(["Case", "In R", "R, s", "cobnut, s", "Ratio"], rows)


def with_cobnut(name, data):
    import cobnut as cn

    return cn.nuts(model_of(name, data), seed=1, progress=False).draws.swapaxes(0, 1)


def with_bambi(name, data):
    import bambi

    formulas, family = IN_BAMBI.get(name, ([CASES[name]["formula"]], CASES[name]["family"]))
    model = bambi.Model(bambi.Formula(*formulas), data, family=family)
    fit = model.fit(inference_method="nutpie", chains=4, random_seed=1, progressbar=False)
    return np.concatenate([v.values.reshape(4, 1000, -1) for v in fit.posterior.values()], axis=2)


def run(tool, folder):
    warnings.simplefilter("ignore")
    for name in [FIRST, *SAMPLED]:
        data, began = data_of(name), time.perf_counter()
        draws = globals()[f"with_{tool}"](name, data)
        np.savez(Path(folder) / f"{tool}_{name}", seconds=time.perf_counter() - began, draws=draws)


def compare_nuts(python):
    from harness import geometric_mean, peers, print_table

    def score(path):
        with np.load(path) as saved:
            varies = saved["draws"].std(axis=(0, 1)) > 1e-12  # not the diagonal of a correlation matrix
            return peers.score(saved["draws"][..., varies], float(saved["seconds"]))

    rows = []
    with tempfile.TemporaryDirectory() as folder:
        caches = dict.fromkeys(["COBNUT_CACHE", "NUMBA_CACHE_DIR"], folder)
        caches["PYTENSOR_FLAGS"] = f"base_compiledir={folder}"
        for tool, interpreter in (("cobnut", sys.executable), ("bambi", python)):
            subprocess.run(
                [interpreter, __file__, "--run", tool, folder], env=os.environ | caches, check=True
            )
        for name in SAMPLED:
            theirs, own = (score(Path(folder) / f"{tool}_{name}.npz") for tool in ("bambi", "cobnut"))
            figures = [each[key] for each in (theirs, own) for key in ("seconds", "ess")]
            rows.append([name, *figures, own["ess_per_s"] / theirs["ess_per_s"]])
    print_table(["Case", "bambi, s", "bambi, ESS", "cobnut, s", "cobnut, ESS", "Ratio of ESS/s"], rows)
    print(f"Geometric mean: {geometric_mean(row[-1] for row in rows):.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", nargs="?", choices=["mle", "nuts"], default="mle")
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--run", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.run:
        run(*options.run)
    elif options.method == "nuts":
        compare_nuts(options.python)
    else:
        compare_mle()
