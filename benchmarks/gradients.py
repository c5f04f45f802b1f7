"""The cost of one gradient, and of one leapfrog step.

python benchmarks/gradients.py [numpy] [leapfrogs] [posteriors] [adjoint] [leaks]

numpy       logistic_10k against a gradient written by hand in NumPy, on one core
leapfrogs   steps per second with Stan's warm-up, 4 chains of 300 + 300 on 2 threads, against stanli
posteriors  every posterior against stanli, less the cost of stanli's Python call
adjoint     cn.cvode's gradient by 100 parameters, in plain solves
leaks       the growth of the process over a million solves with their gradients
"""

import resource
import sys

import numpy as np
import rivals
import stanli
from harness import SUITE, WIDE, best_time, native_time, print_table, programs, suite_target, timed
from scipy import special
from threadpoolctl import threadpool_limits

import cobnut as cn


def numpy():
    data, beta = programs.load("logistic_10k"), np.full(25, 0.1)
    X, y = data["X"], data["y"].astype(float)

    def by_hand():
        eta = X @ beta
        return y @ eta - np.logaddexp(0, eta).sum() - beta @ beta / 50, (
            y - special.expit(eta)
        ) @ X - beta / 25

    target = suite_target("logistic_10k")
    np.testing.assert_allclose(target.value_and_grad(beta)[1], by_hand()[1])
    with threadpool_limits(1):
        theirs, ours = (
            best_time(lambda f=f: [f() for _ in range(50)], 50)
            for f in (by_hand, lambda: target.value_and_grad(beta))
        )
    print_table(
        ["logistic_10k, from Python", "NumPy, µs", "cobnut, µs", "Ratio"],
        [["gradient", theirs * 1e6, ours * 1e6, theirs / ours]],
    )


def leapfrogs():
    def row(name):
        target, model = suite_target(name), rivals.stanli_model(rivals.problem(name))
        timed(lambda: cn.nuts(target, n_warmup=20, n_samples=4, adaptation="stan"))
        fit, seconds = timed(
            lambda: cn.nuts(target, None, 300, 300, seed=1, n_threads=2, adaptation="stan", save_warmup=True)
        )
        ours = (fit.n_leapfrog.sum() + fit.warmup.n_leapfrog.sum()) / seconds
        fit, seconds = timed(
            lambda: model.sample(warmup=300, samples=300, parallel_chains=2, refresh=0, save_warmup=True)
        )
        theirs = fit.sampler_stats[..., stanli.SAMPLER_COLUMNS.index("n_leapfrog__")].sum() / seconds
        return [name, theirs, ours, ours / theirs]

    print_table(
        ["Leapfrog steps per second", "stanli", "cobnut", "Ratio"],
        map(row, ["logistic_10k", "radon", "irt_2pl", "gauss_mix"]),
    )


def posteriors():
    def stanli_time(name, x):
        model = rivals.stanli_model(rivals.problem(name))
        calls = max(int(0.02 / timed(lambda: model.log_prob_grad(x))[1]), 1)
        return best_time(lambda: [model.log_prob_grad(x) for _ in range(calls)], calls)

    def row(name):
        target = suite_target(name)
        x = programs.start(name) if name in SUITE else np.full(target.dim, 0.1)
        ours, theirs = (
            native_time(target.density().compile(gradient=True), x),
            stanli_time(name, x) - call,
        )
        return [name, theirs * 1e6, ours * 1e6, theirs / ours]

    call = stanli_time("seed_logistic", np.zeros(2))  # six rows: next to nothing but the call
    with threadpool_limits(1):
        print_table(
            ["One gradient", "stanli, µs", "cobnut, µs", "Ratio"],
            map(
                row,
                [
                    n
                    for n in SUITE + WIDE
                    if "seed" not in n and n not in ("eight_schools", "ar_k", "diamonds")
                ],
            ),
        )


def adjoint():
    start, times = np.linspace(0.2, 2, 10), np.linspace(0, 10, 21)
    x = (np.eye(10) + 0.15 * np.random.default_rng(0).normal(size=(10, 10))).ravel()

    def row(mode):
        def competition(x):
            path = cn.cvode(
                lambda t, y, a: y * (1 - a @ y), start, times, x.reshape(10, 10), sensitivity=mode
            )
            return -np.sum((path - 1) ** 2)

        program = cn.compile(competition, x).density().program
        solve, gradient = native_time(program, x, "value"), native_time(program, x)
        return [mode, solve * 1e6, gradient * 1e6, gradient / solve]

    print_table(
        ["10 states, 100 parameters", "Solve, µs", "Gradient, µs", "In solves"],
        map(row, ["adjoint", "forward"]),
    )


def leaks():
    target = cn.compile(
        lambda x: cn.cvode(lambda t, y, k: -k * y, [1.0], [0, 0.01], x[0], rtol=1e-3)[-1, 0], [1.0]
    )
    program, sizes = target.density().program, []
    for solves in (1000, 1_000_000):
        for _ in range(solves // 2):  # a gradient solves twice
            program.value_and_grad([1.0])
        sizes.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    print(f"Peak memory grew by {sizes[1] - sizes[0]} KiB over a million solves.\n")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["leaks", "numpy", "leapfrogs", "posteriors", "adjoint"]:
        globals()[part]()
