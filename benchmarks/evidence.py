"""The log evidence by `cn.tempering`, beside dynesty and nautilus.

python benchmarks/evidence.py speed [--only NAME ...] [--limit SECONDS]
python benchmarks/evidence.py errors [--only NAME ...] [--seeds N]

All three get the same plain log likelihood and `prior_transform`, and run with their defaults. Monte Carlo
error falls with the root of the time, so a peer's time is scaled to cobnut's error: by the squared ratio of
the errors.
"""

import argparse
import time
from functools import partial
from typing import NamedTuple

import numpy as np
from harness import figure, geometric_mean, print_table, timed
from scipy import special, stats

import cobnut as cn


class Problem(NamedTuple):
    log_likelihood: object
    prior_transform: object
    dim: int
    truth: float


def eggbox():
    return Problem(
        lambda x: (2 + np.cos(x[0] / 2) * np.cos(x[1] / 2)) ** 5, lambda u: 10 * np.pi * u, 2, 235.856
    )


def shells(dim, truth):
    centre = 3.5 * np.eye(dim)[0]

    def shell(x, middle):
        return -((np.sqrt(np.sum((x - middle) ** 2)) - 2) ** 2) / 0.02 - 0.5 * np.log(2 * np.pi * 0.01)

    return Problem(
        lambda x: np.logaddexp(shell(x, centre), shell(x, -centre)), lambda u: 12 * u - 6, dim, truth
    )


def regression():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 5))
    y = X.sum(axis=1) + rng.normal(size=50)
    truth = stats.multivariate_normal(np.zeros(50), 25 * X @ X.T + np.eye(50)).logpdf(y)

    def log_likelihood(b):
        return -np.sum((y - X @ b) ** 2) / 2 - 25 * np.log(2 * np.pi)

    return Problem(log_likelihood, lambda u: 5 * special.ndtri(u), 5, truth)


PROBLEMS = {
    "eggbox": eggbox(),
    "shells_2": shells(2, -1.746),
    "shells_10": shells(10, -14.590),
    "shells_30": shells(30, -60.128),
    "regression": regression(),
}


def by_cobnut(problem, seed):
    fit = cn.tempering(
        problem.log_likelihood, problem.dim, prior_transform=problem.prior_transform, seed=seed
    )
    return fit.log_evidence, fit.log_evidence_error, fit.diagnose().ok


class OutOfTime(Exception):
    pass


def limited(function, seconds):
    deadline = time.perf_counter() + seconds

    def checked(x):
        if time.perf_counter() > deadline:
            raise OutOfTime
        return function(x)

    return checked


def by_dynesty(problem, limit):
    import dynesty

    sampler = dynesty.NestedSampler(
        problem.log_likelihood,
        limited(problem.prior_transform, limit),
        problem.dim,
        rstate=np.random.default_rng(1),
    )
    sampler.run_nested(print_progress=False)
    return sampler.results.logz[-1], sampler.results.logzerr[-1]


def by_nautilus(problem, limit):
    import nautilus

    sampler = nautilus.Sampler(problem.prior_transform, problem.log_likelihood, n_dim=problem.dim, seed=1)
    if not sampler.run(discard_exploration=True, timeout=limit):
        raise OutOfTime
    return sampler.log_z, sampler.n_eff**-0.5


def attempt(peer, problem, limit):
    """Seconds, the log evidence and its error. The last two are NaN if it runs out of time."""
    try:
        (value, error), seconds = timed(lambda: peer(problem, limit))
    except OutOfTime:
        return limit, np.nan, np.nan
    return seconds, value, error


def speed(names, limit):
    timed(lambda: by_cobnut(eggbox()._replace(log_likelihood=lambda x: -x[0]), 0))  # loads the kernels
    rows, ratios = [], {}
    for name in names:
        problem = PROBLEMS[name]
        (value, error, _), seconds = timed(partial(by_cobnut, problem, 1))
        row = [name, f"{figure(seconds)} s, {value - problem.truth:+.3f} ± {error:.3f}"]
        compiled = cn.compile(problem.log_likelihood, problem.prior_transform(np.full(problem.dim, 0.4)))
        for kind, given in (
            ("plain", problem),
            ("compiled", problem._replace(log_likelihood=compiled.value)),
        ):
            times = []
            for peer in (by_dynesty, by_nautilus):
                spent, theirs, their_error = attempt(peer, given, limit)
                # A peer that has not finished is credited with finishing now, as precisely as cobnut.
                times.append(spent if np.isnan(theirs) else spent * (their_error / error) ** 2)
                if kind == "plain":
                    row.append(
                        f"over {limit} s"
                        if np.isnan(theirs)
                        else f"{figure(spent)} s, {theirs - problem.truth:+.3f} ± {their_error:.3f}"
                    )
                print(name, kind, peer.__name__, spent, theirs - problem.truth, their_error, flush=True)
            ratios.setdefault(kind, []).append(min(times) / seconds)
        rows.append(row + [figure(values[-1]) for values in ratios.values()])
    rows.append(
        ["geometric mean", "", "", "", *(figure(geometric_mean(values)) for values in ratios.values())]
    )
    print_table(["Problem", "cobnut", "dynesty", "nautilus", "Ratio", "With compiled values"], rows)


def errors(names, n_seeds):
    rows = []
    for name in names:
        problem = PROBLEMS[name]
        runs = [timed(partial(by_cobnut, problem, seed))[0] for seed in range(n_seeds)]
        values, reported, are_ok = np.array(runs).T
        misses = values - problem.truth
        within = np.sum((abs(misses) < 0.1) & (abs(misses) < 3 * reported))
        figures = misses.mean(), values.std(ddof=1), np.sqrt(np.mean(reported**2))
        rows.append([name, *(f"{x:.4f}" for x in figures), str(within), str(int(are_ok.sum()))])
    print_table(
        ["Problem", "Mean miss", "Spread", "Reported error", "Within 0.1 and 3 errors", "Checks pass"], rows
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("what", choices=["speed", "errors"])
    parser.add_argument("--only", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("--limit", type=int, default=1800)
    parser.add_argument("--seeds", type=int, default=100)
    options = parser.parse_args()
    if options.what == "speed":
        speed(options.only, options.limit)
    else:
        errors(options.only, options.seeds)
