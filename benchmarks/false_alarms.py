"""How often a default run of a healthy posterior ends in a warning.

python benchmarks/false_alarms.py

The posteriors are independent Student t variables with 10 degrees of freedom, which NUTS samples
without bias, so every warning is a false alarm.
"""

import warnings
from collections import Counter

import numpy as np

import cobnut as cn

RUNS_BY_DIMENSION = {1: 1000, 10: 1000, 50: 300, 200: 100, 1000: 40, 5000: 10}


def log_density(x):
    return -5.5 * np.sum(np.log1p(x * x / 10))


if __name__ == "__main__":
    warnings.simplefilter("ignore", cn.SamplingWarning)
    for dim, n_runs in RUNS_BY_DIMENSION.items():
        target = cn.compile(log_density, np.ones(dim))
        diagnoses = [cn.nuts(target, seed=seed, progress=False).diagnose() for seed in range(n_runs)]
        kinds = Counter(finding.kind for d in diagnoses for finding in d.findings if finding.serious)
        print(
            f"{dim:5} parameters: {sum(not d.ok for d in diagnoses)} of {n_runs} runs",
            dict(kinds),
            flush=True,
        )
