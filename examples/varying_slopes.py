"""Growth curves: each plot of seedlings has its own starting height and rate, and the two are correlated.

The model is written centred. cobnut chooses the coordinates that it is sampled in.
"""

import numpy as np

import cobnut as cn

truth = {
    "mean_start": 12.0,
    "mean_rate": 1.5,
    "spread[1]": 2.0,
    "spread[2]": 0.4,
    "Rho[1,2]": 0.6,
    "noise": 1.0,
}

rng = np.random.default_rng(1)
n_plots, n_weeks = 60, 8
spread = np.array([truth["spread[1]"], truth["spread[2]"]])
covariance = np.outer(spread, spread) * [[1, truth["Rho[1,2]"]], [truth["Rho[1,2]"], 1]]
start, rate = rng.multivariate_normal([truth["mean_start"], truth["mean_rate"]], covariance, n_plots).T
plot, week = np.divmod(np.arange(n_plots * n_weeks), n_weeks)
data = {
    "plot": [f"plot {k + 1:02}" for k in plot],
    "week": week,
    "height": rng.normal(start[plot] + rate[plot] * week, truth["noise"]),
}

model = cn.Model(
    """
    height ~ dnorm(mu, noise)
    mu <- start[plot] + rate[plot] * week
    c(start, rate)[plot] ~ multi_normal(c(mean_start, mean_rate), Rho, spread)
    mean_start ~ dnorm(10, 5)
    mean_rate ~ dnorm(1, 2)
    c(spread, noise) ~ dexp(0.5)
    Rho ~ lkj_corr(2)
    """,
    data,
)
fit = cn.nuts(model, seed=1)

print(cn.precis(fit, pars=list(truth)))
print("\nsimulated with", truth)
