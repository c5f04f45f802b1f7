"""A first course in fitting a straight line: Metropolis-Hastings, MLE, least squares, MAP and quap.

    python examples/course_notes.py [Howell1.csv] [--sweeps N] [--plots FOLDER]

The file needs the columns height, weight and age. Without one, such data are simulated.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

import cobnut as cn

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("people", nargs="?", type=Path, help="a table with height, weight and age")
parser.add_argument("--sweeps", type=int, default=1_000_000, help="of the Metropolis-Hastings loop")
parser.add_argument("--plots", type=Path, help="save the plots in this folder instead of showing them")
options = parser.parse_args()

rng = np.random.default_rng(1)
figures = {}

# --- 1. Data with known parameters, so that we can tell whether the sampler finds them --------------

x = np.tile(np.arange(101.0), 10)
data = {"x": x, "y": rng.normal(1.0 + 0.2 * x, 1.5)}
figures["data"], ax = plt.subplots()
ax.plot(data["x"], data["y"], ".")
ax.set(xlabel="x", ylabel="y")

# --- 2. The posterior is the likelihood times the prior; on the log scale, their sum ----------------

sd_prior = cn.dist.gamma(shape=1, rate=1 / 100)
figures["sd_prior"] = cn.plots.distribution(sd_prior, (0, 1000))


def log_likelihood(theta, data):
    b0, b1, sd = theta
    if sd <= 0:
        return np.nan  # rejects the proposal
    return np.sum(stats.norm.logpdf(data["y"], b0 + b1 * data["x"], sd))


def log_prior(theta):
    b0, b1, sd = theta
    return stats.norm.logpdf(b0, 0, 100) + stats.norm.logpdf(b1, 0, 100) + sd_prior.logpdf(sd)


def log_posterior(theta, data):
    return log_likelihood(theta, data) + log_prior(theta)


# --- 3. Metropolis-Hastings, one component at a time ------------------------------------------------

posterior = cn.compile(log_posterior, [5.5, 2, 5], data=data, names=["b0", "b1", "sd"])
proposals = [
    cn.proposals.normal(0.5),
    cn.proposals.normal(0.5),
    cn.proposals.independent(cn.dist.gamma(shape=2)),
]

print("The first sweep, step by step:")
chain = cn.metropolis(posterior, None, 0, options.sweeps, n_chains=1, seed=1, proposals=proposals, debug=1)
figures["trace"] = cn.plots.trace(chain)

chain = chain.discard(1000)  # the trace shows how long the chain took to arrive
print("\nThe truth is b0 = 1.0, b1 = 0.2 and sd = 1.5.")
print(cn.precis(chain, quantiles=(0.05, 0.5, 0.95)))
print("Share of proposals accepted:", chain.accept_rate.ravel().round(4))
figures["histograms"] = cn.plots.histogram(chain)

# Steps of 0.5 are far too long for a slope that is known to within 0.002. Left alone, it tunes its own.
print("\nWith tuned proposals:")
print(cn.precis(cn.metropolis(posterior, seed=1), quantiles=(0.05, 0.5, 0.95)))

# --- 4. Weight against height, by maximum likelihood ------------------------------------------------

if options.people:
    people = pd.read_csv(options.people, sep=None, engine="python", encoding="utf-8-sig").query("age > 18")
else:
    heights = rng.normal(155, 8, 350)
    people = pd.DataFrame({"height": heights, "weight": rng.normal(-50 + 0.6 * heights, 4.2)})


def negative_log_likelihood(theta, weight, height):
    intercept, beta, sd = theta
    return -np.sum(stats.norm.logpdf(weight, intercept + beta * height, sd))


search = {
    "theta0": [0.1, 0.1, 10],
    "names": ["intercept", "beta", "sd"],
    "lower": [-np.inf, -np.inf, 0.01],
    "args": (people.weight, people.height),
    "negative": True,
}
most_likely = cn.mle(negative_log_likelihood, **search)
print(f"\n{most_likely}")

# Least squares gives the same line.
print(f"\n{cn.lm('weight ~ height', people)}")

# --- 5. Adding priors gives the maximum a posteriori estimate ---------------------------------------


def weight_prior(theta):
    intercept, beta, sd = theta
    return stats.norm.logpdf(intercept, 0, 10) + stats.norm.logpdf(beta, 0, 10) + stats.expon.logpdf(sd)


most_probable = cn.map_estimate(negative_log_likelihood, log_prior=weight_prior, **search)
print(f"\n{most_probable}")

# --- 6. quap finds the same mode from the model's lines, and adds a normal approximation ------------

model = cn.Model(
    """
    weight ~ dnorm(mu, sd)
    mu <- intercept + beta * height
    intercept ~ dnorm(0, 10)
    beta ~ dnorm(0, 10)
    sd ~ dexp(1)
    """,
    data=people,
)
approximation = cn.quap(model)
print(f"\n{approximation}\n\nThe optimiser's own account:\n{approximation.optim}")
figures["fitted_line"] = cn.plots.fitted_line(approximation)

# --- 7. Each estimate is the best by its own measure, and the worse by the other's ------------------

print(f"\n{'':4}{'-log likelihood':>18}{'-log posterior':>18}")
for name, estimate in {"MLE": most_likely, "MAP": most_probable}.items():
    point = dict(zip(estimate.names, estimate.par, strict=True))
    likelihood = model.log_likelihood(point)
    print(f"{name:4}{-likelihood:18.3f}{-likelihood - model.log_prior(point):18.3f}")

if options.plots:
    options.plots.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        figure.savefig(options.plots / f"{name}.png")
else:
    plt.show()
