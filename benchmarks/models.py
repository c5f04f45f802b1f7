"""`~` models against hand-written functions.

python benchmarks/models.py [gradients] [posteriors] [non-centring] [--seeds 3]

gradients     the time of one gradient in a native loop, for six suite posteriors in both forms
posteriors    the largest difference between the two forms' posterior means, in Monte Carlo errors,
              and the smallest bulk ESS per second. Multilevel models are written centred.
non-centring  smallest bulk ESS per 1,000 gradients of a centred model as written, beside both
              hand-written forms. The ESS is of the same quantities in all three, warm-up is not
              counted, and each figure is a median over the seeds.
"""

import argparse
import sys
import time
import warnings
from pathlib import Path

import numpy as np

import cobnut as cn
from cobnut.compiler.runtime.intrinsics import call_native
from cobnut.compiler.runtime.kernel import kernel
from cobnut.results.diagnostics.convergence import convergence

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT.parent / "shared" / "suite"), str(ROOT / "tests")]
import programs  # noqa: E402
from suite_models import SUITE_MODELS  # noqa: E402


@kernel
def repeat(address: int, workspace: int, x: np.ndarray, out: np.ndarray, count: int) -> None:
    for _ in range(count):
        call_native(address, x, out, workspace)


def gradient_timer(density):
    entry, x = density.program.entry("gradient"), np.full(density.dim, 0.1)
    workspace, out = entry.workspace(), np.empty(density.dim + 1)

    def seconds(count):
        began = time.perf_counter()
        repeat(entry.address, workspace.address, x, out, count)
        return (time.perf_counter() - began) / count

    seconds(10)
    count = int(0.003 / seconds(200)) + 1
    return lambda: seconds(count)


def both_forms(name):
    data = programs.load(name)
    return cn.compile(getattr(programs, name), programs.start(name), data=data), SUITE_MODELS[name].model(
        data
    )


# The functions non-centre these by hand. These lines do the same, so both compute the same thing.
NON_CENTRED_BY_HAND = {
    "eight_schools": ("vector[J]:theta ~ dnorm(mu, tau)", "theta <- mu + tau * z; vector[J]:z ~ dnorm(0, 1)"),
    "radon": ("alpha[county] ~ dnorm(mu, sd_county)", "alpha <- mu + sd_county * z; z[county] ~ dnorm(0, 1)"),
}


def gradients(_):
    print(f"{'µs per gradient':32}{'function':>10}{'model':>10}{'ratio':>8}")
    for name in SUITE_MODELS:
        function, model = both_forms(name)
        forms = {name: model}
        if name in NON_CENTRED_BY_HAND:
            constraints = {"tau" if name == "eight_schools" else "sd_county": "lower=0"}
            text = model.text.replace(*NON_CENTRED_BY_HAND[name])
            forms = {
                name: cn.Model(text, model.data, constraints=constraints),
                f"{name}, written centred": model,
            }
        for label, form in forms.items():
            timers = [gradient_timer(target.density()) for target in (function, form.target)]
            by_hand, as_lines = 1e6 * np.min([[timer() for timer in timers] for _ in range(60)], axis=0)
            print(f"{label:32}{by_hand:10.3f}{as_lines:10.3f}{as_lines / by_hand:8.2f}")


def timed_fits(target, seeds):
    cn.nuts(target, seed=seeds)  # compiles
    for seed in range(seeds):
        began = time.perf_counter()
        fit = cn.nuts(target, seed=seed, n_threads=2)
        yield fit, fit.convergence.ess_bulk.min() / (time.perf_counter() - began)


def posteriors(seeds):
    print(f"{'':16}{'parameters':>11}{'largest z':>11}{'ESS/s: function':>17}{'model':>10}")
    for name, case in SUITE_MODELS.items():
        function, model = both_forms(name)
        (by_hand, speeds), (as_lines, model_speeds) = (
            zip(*timed_fits(target, seeds), strict=True) for target in (function, model)
        )
        one = by_hand[0].convergence
        other = convergence(case.coordinates(model.variables.unpack(as_lines[-1].draws)))
        z = abs(one.mean - other.mean) / np.hypot(one.mcse_mean, other.mcse_mean)
        print(
            f"{name:16}{len(z):11}{z.max():11.2f}{np.median(speeds):17,.0f}{np.median(model_speeds):10,.0f}"
        )


def varying_intercepts(theta, data, centred):
    """theta is the effects or their standardised form, their mean, the slopes, and the log of two scales."""
    n = data["J"]
    raw, mean, slopes, (spread, noise) = theta[:n], theta[n], theta[n + 1 : -2], np.exp(theta[-2:])
    effects, z = (raw, (raw - mean) / spread) if centred else (mean + spread * raw, raw)
    residual = (data["y"] - effects[data["group"]] - data["X"] @ slopes) / noise
    total = -0.5 * (residual @ residual + z @ z + spread**2 + noise**2) - (slopes @ slopes + mean**2) / 200
    return total + (1 - n * centred) * theta[-2] + (1 - len(residual)) * theta[-1]


VARYING_INTERCEPTS = """
    y ~ dnorm(a[group] + X %*% slopes, noise)
    a[group] ~ dnorm(mean, spread)
    c(mean, slopes) ~ dnorm(0, 10)
    c(spread, noise) ~ dnorm(0, 1)
"""


def grouped_data():
    radon, rng = programs.load("radon"), np.random.default_rng(0)
    predictors = np.column_stack([radon["log_uppm"], radon["floor_measure"]])
    yield "radon", {"J": radon["J"], "group": radon["county"], "X": predictors, "y": radon["log_radon"]}
    for name, sizes in (
        ("20 x 3,000 rows", np.full(20, 3000)),
        ("1 to 3,000 rows", np.geomspace(1, 3000, 40)),
    ):
        group = np.repeat(np.arange(len(sizes)), sizes.astype(int))
        x = rng.normal(size=(len(group), 1))
        y = rng.normal(rng.normal(1, 0.3, len(sizes))[group] + 0.5 * x[:, 0], 1)
        yield name, {"J": len(sizes), "group": group, "X": x, "y": y}


def efficiency(target, seeds, natural):
    fits = [cn.nuts(target, seed=seed) for seed in range(seeds)]
    return np.median([1000 * convergence(natural(f.draws)).ess_bulk.min() / f.n_leapfrog.sum() for f in fits])


def non_centring(seeds):
    schools = SUITE_MODELS["eight_schools"].model(programs.load("eight_schools"))
    divergent = np.mean([cn.nuts(schools, seed=seed).divergent for seed in range(10 * seeds)])
    print(f"centred eight schools: {divergent:.3%} of {40_000 * seeds:,} draws are divergent")
    print(f"{'ESS/1000 grad':16}{'centred':>10}{'non-centred':>13}{'model':>10}{'of the better':>15}")
    for name, data in grouped_data():
        n, start = data["J"], np.zeros(data["J"] + data["X"].shape[1] + 3)

        def as_effects(draws, n=n):
            effects = draws[..., n : n + 1] + np.exp(draws[..., -2:-1]) * draws[..., :n]
            return np.concatenate([effects, draws[..., n:]], axis=-1)

        centred = efficiency(cn.compile(varying_intercepts, start, args=(data, True)), seeds, np.asarray)
        other = efficiency(cn.compile(varying_intercepts, start, args=(data, False)), seeds, as_effects)
        model = efficiency(cn.Model(VARYING_INTERCEPTS, data), seeds, np.asarray)
        print(f"{name:16}{centred:10.1f}{other:13.1f}{model:10.1f}{model / max(centred, other):15.0%}")


PARTS = {"gradients": gradients, "posteriors": posteriors, "non-centring": non_centring}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore", cn.SamplingWarning)
    for part in options.parts:
        PARTS[part](options.seeds)
        print()
