"""Weibull lifetimes of pumps under load. About a third were still running when they were last seen."""

import numpy as np

import cobnut as cn

truth = {"shape": 1.8, "log_life": 2.0, "b_load": -0.5}

rng = np.random.default_rng(1)
load = rng.normal(size=500)
lifetime = np.exp(truth["log_life"] + truth["b_load"] * load) * rng.weibull(truth["shape"], 500)
last_seen = rng.uniform(3, 15, 500)
data = {"years": np.minimum(lifetime, last_seen), "running": lifetime > last_seen, "load": load}

model = cn.Model(
    """
    years ~ censored(dweibull(shape, scale), right=running)
    log(scale) <- log_life + b_load * load
    shape ~ dlnorm(0, 0.5)
    log_life ~ dnorm(2, 2)
    b_load ~ dnorm(0, 1)
    gq> median_life <<- exp(log_life) * log(2)^(1 / shape)
    """,
    data,
)
fit = cn.nuts(model, seed=1)

print(f"{data['running'].mean():.0%} of the lifetimes are censored")
print(cn.precis(fit))
print("\nsimulated with", truth)
