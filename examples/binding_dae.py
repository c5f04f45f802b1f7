"""A drug binds to plasma protein at once, and only the free drug is cleared: a DAE."""

import numpy as np
from scipy import stats

import cobnut as cn

truth = {"clearance": 0.6, "capacity": 4.0, "dissociation": 0.8, "noise": 0.05}
HOURS = np.linspace(0, 16, 25)


def residual(t, y, yp, p):
    total, free = y
    bound = p["capacity"] * free / (p["dissociation"] + free)
    return [yp[0] + p["clearance"] * free, free + bound - total]


def total_and_free(p):
    return cn.ida(residual, [10.0, 5.0], None, HOURS, p)  # the 5 is only a guess at the free drug


def log_post(p, measured):
    prior = sum(stats.lognorm.logpdf(p[name], 1) for name in ("clearance", "capacity", "dissociation"))
    errors = np.log(measured) - np.log(total_and_free(p))
    return prior + stats.expon.logpdf(p["noise"]) + stats.norm.logpdf(errors, 0, p["noise"]).sum()


measured = total_and_free(truth) * np.random.default_rng(1).lognormal(0, truth["noise"], (len(HOURS), 2))
fit = cn.nuts(log_post, {name: cn.positive(1.0) for name in truth}, data=measured, n_samples=500, seed=1)
print(cn.precis(fit))
print("\nsimulated with", truth)
