"""A catalytic model: force of infection by age band, from an imperfect antibody test."""

import numpy as np
import pandas as pd

labels = ["foi_child", "foi_teen", "foi_adult", "sens", "spec"]
EDGES = np.array([0.0, 10.0, 20.0, 80.0])


def prevalence(foi, age):
    band = np.searchsorted(EDGES, age, side="right") - 1
    cumulative = np.concatenate(([0], np.cumsum(foi * np.diff(EDGES))))
    return 1 - np.exp(-(cumulative[band] + foi[band] * (age - EDGES[band])))


def log_prob(params, survey, validation):
    from scipy.stats import beta, binom

    foi, sens, spec = params[:3], params[3], params[4]
    if (foi <= 0).any() or (foi > 0.5).any():
        return -np.inf
    if not all(0.5 < p < 1 for p in (sens, spec)):
        return -np.inf

    true = prevalence(foi, survey.age.to_numpy())
    apparent = sens * true + (1 - spec) * (1 - true)
    with np.errstate(divide="ignore", invalid="ignore"):
        ll = survey.positive * np.log(apparent)
        ll += (survey.tested - survey.positive) * np.log(1 - apparent)
    total = ll.sum()
    total += binom.logpmf(validation["true_pos"], validation["known_pos"], sens)
    total += binom.logpmf(validation["true_neg"], validation["known_neg"], spec)
    return total + beta(2, 1).logpdf(sens) - np.sum(foi) / 0.1


rng = np.random.default_rng(14)
p0 = np.array([0.04, 0.02, 0.005, 0.9, 0.99])
survey = pd.DataFrame({"age": np.arange(1, 70, 2) + 0.5, "tested": rng.integers(30, 90, 35)})
seropositive = prevalence(p0[:3], survey["age"].values)
survey["positive"] = rng.binomial(survey.tested, 0.9 * seropositive + 0.01 * (1 - seropositive))
# No false positive among the controls, so the specificity piles up against 1.
args = (survey, {"true_pos": 108, "known_pos": 120, "true_neg": 150, "known_neg": 150})
