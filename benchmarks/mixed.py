"""Maximum likelihood for mixed models, beside lme4 and glmmTMB. It needs Rscript, with those and jsonlite.

python benchmarks/mixed.py

Each time is the best of three, and counts building and compiling but not imports or reading the data.
"""

import json
import subprocess

import pandas as pd
from harness import ROOT, print_table, timed

import cobnut as cn

FOLDER = ROOT.parent / "shared" / "mixed"


def own_seconds(case):
    data = pd.read_csv(FOLDER / "data" / f"{case['data']}.csv")
    data = data.astype(dict.fromkeys(case.get("factors", []), "category"))
    text, family = case["formula"], case["family"]
    if "zi" in case:
        text, family = f"{text}; zi {case['zi']}", "zero_inflated_negbinomial"

    def fit():
        return cn.mle(cn.Model.from_formula(text, data, family), reml=case.get("reml", False))

    return min(timed(fit)[1] for _ in range(3))


if __name__ == "__main__":
    cases = json.loads((FOLDER / "cases.json").read_text())
    in_r = json.loads(subprocess.check_output(["Rscript", FOLDER / "answers.R", FOLDER]))
    rows = []
    for name, case in cases.items():
        if "|" in case["formula"] and not name.endswith("_glmer"):
            seconds, tool = min(
                (in_r[n]["seconds"], cases[n]["tool"]) for n in (name, f"{name}_glmer") if n in cases
            )
            rows.append([name, tool, seconds, own := own_seconds(case), seconds / own])
    print_table(["Case", "In R", "R, s", "cobnut, s", "Ratio"], rows)
