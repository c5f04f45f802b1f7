"""Large problems.

python benchmarks/scaling.py [million] [threads] [growth]

million   logistic regression on 1,000,000 x 25: short runs beside the rivals, and the peak memory;
          $RIVALS chooses among them, and $LIMIT sets the seconds that each may take
threads   one chain of that regression on one thread and on two
growth    time and peak memory at ten times the rows, parameters and draws; each in a fresh process
"""

import multiprocessing
import os
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from harness import logistic_data, print_table, programs, timed

import cobnut as cn

WARMUP = DRAWS = 100


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def sample_logistic(rows, chains=4, threads=2):
    data = logistic_data(rows)
    target = cn.compile(programs.logistic_10k, np.zeros(25), data=data)
    timed(lambda: cn.nuts(target, n_warmup=0, n_samples=1, n_chains=1, max_treedepth=1))
    fit, seconds = timed(lambda: cn.nuts(target, None, WARMUP, DRAWS, chains, seed=1, n_threads=threads))
    return fit.draws, seconds, peak_megabytes() / (sum(array.nbytes for array in data.values()) / 2**20)


def million():
    """A rival is stopped once the largest ESS that ArviZ can give would leave it 3.5 times slower."""
    draws, seconds, memory = in_fresh_process(sample_logistic, 1_000_000)
    import rivals  # only now, to keep ArviZ out of the process whose memory is measured

    ours, most_ess = rivals.peers.score(draws.swapaxes(0, 1), seconds), 4 * DRAWS * np.log10(4 * DRAWS)
    print(f"cobnut's whole process peaked at {memory:.2f} times the data.")

    def rows():
        yield "cobnut", ours["seconds"], ours["ess"], ours["ess_per_s"], ""
        limit = float(os.environ.get("LIMIT", 3.5 * most_ess / ours["ess_per_s"]))
        for name in os.environ.get("RIVALS", "").split() or rivals.AVAILABLE:
            began = time.perf_counter()
            if run := next(iter([*rivals.run_apart("logistic_1m", name, [1], limit)]), None):
                yield name, run["seconds"], run["ess"], run["ess_per_s"], ours["ess_per_s"] / run["ess_per_s"]
            elif time.perf_counter() - began < limit:
                yield name, "failed", "", "", ""
            else:
                best = most_ess / limit
                yield (
                    name,
                    f"over {limit:.0f}",
                    "",
                    f"under {best:.1f}",
                    f"over {ours['ess_per_s'] / best:.1f}",
                )

    print_table(["4 × (100 + 100)", "Seconds", "ESS", "ESS per second", "Ratio"], rows())


def threads():
    (one, alone, _), (two, shared, _) = (
        in_fresh_process(sample_logistic, 1_000_000, 1, count) for count in (1, 2)
    )
    assert np.array_equal(one, two)
    print(f"One chain took {alone:.1f} s on one thread and {shared:.1f} s on two, with the same draws.\n")


def measured(action):
    before = peak_megabytes()
    result, seconds = timed(action)
    return result, seconds, peak_megabytes() - before


def hierarchy(groups):
    y = np.random.default_rng(0).poisson(3, groups)

    def log_post(theta):
        log_rate = theta[0] + np.exp(theta[1]) * theta[2:]
        return np.sum(y * log_rate - np.exp(log_rate)) - 0.5 * theta @ theta

    return cn.compile(log_post, np.zeros(groups + 2))


def leapfrogs(make, size, draws):
    """A fixed number of short steps, so that sizes can be compared."""
    options = {"n_warmup": 0, "n_samples": draws, "max_treedepth": 5, "step_size": 1e-9, "seed": 1}
    timed(lambda: cn.nuts(make(200), **options))
    target, _, compiling = measured(lambda: make(size))
    _, _, first = measured(lambda: cn.nuts(target, **options | {"n_samples": 1}))
    fit, seconds, sampling = measured(lambda: cn.nuts(target, **options))
    assert (fit.n_leapfrog == 31).all()
    return seconds, compiling + first + sampling


def regression(rows):
    return cn.compile(programs.logistic_10k, np.zeros(25), data=logistic_data(rows))


def after_a_fit(call, rows, draws):
    x = np.random.default_rng(0).normal(size=(2, rows))
    model = cn.Model(
        "y ~ dnorm(a + b * x, s)\nc(a, b) ~ dnorm(0, 1)\ns ~ dexp(1)", {"x": x[0], "y": x.sum(axis=0)}
    )
    action = {
        "nuts": lambda _: cn.nuts(model, n_samples=draws, seed=2),
        "precis": cn.precis,
        "psis": cn.psis,
    }[call]
    fit = cn.nuts(model, n_samples=100 if call == "nuts" else draws, seed=1)
    if call != "nuts":
        action(cn.nuts(model, n_samples=100, seed=1))
    return measured(lambda: action(fit))[1:]


def growth():
    cases = {
        **{
            f"620 leapfrog steps, {rows:,} rows": lambda k, rows=rows: (leapfrogs, regression, rows * k, 5)
            for rows in (4000, 40_000, 400_000)
        },
        "2,480 leapfrog steps, 10,000 parameters": lambda k: (leapfrogs, hierarchy, 10_000 * k, 20),
        "nuts, 4 × 25,000 draws": lambda k: (after_a_fit, "nuts", 100, 25_000 * k),
        "precis, 4 × 25,000 draws": lambda k: (after_a_fit, "precis", 100, 25_000 * k),
        "precis, 4 × 250,000 draws": lambda k: (after_a_fit, "precis", 100, 250_000 * k),
        "psis, 1,000 rows": lambda k: (after_a_fit, "psis", 1000 * k, 250),
        "psis, 4 × 1,000 draws": lambda k: (after_a_fit, "psis", 300, 1000 * k),
    }

    def row(name):
        (seconds, memory), (more_seconds, more_memory) = (in_fresh_process(*cases[name](k)) for k in (1, 10))
        return [name, seconds, more_seconds, memory, more_memory]

    print_table(["Job", "Seconds", "At ten times", "Added MB", "At ten times"], map(row, cases))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["million", "threads", "growth"]:
        globals()[part]()
