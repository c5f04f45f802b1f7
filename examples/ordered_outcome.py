"""Ratings on a five-point scale, from raters who differ in how generous they are.

The cutpoints get their number and their order from the outcome.
"""

import numpy as np

import cobnut as cn

cutpoints = np.array([-2.0, -0.7, 0.5, 2.0])
truth = {f"cutpoints[{k}]": float(cut) for k, cut in enumerate(cutpoints, 1)}
truth |= {"b_price": -0.8, "rater_sd": 0.6}

rng = np.random.default_rng(1)
rater, price = rng.integers(40, size=1200), rng.normal(size=1200)
liking = truth["b_price"] * price + rng.normal(0, truth["rater_sd"], 40)[rater]
data = {"rating": cn.dist.ordered_logistic(liking, cutpoints).draw(rng), "price": price, "rater": rater}

model = cn.Model(
    """
    rating ~ dordlogit(liking, cutpoints)
    liking <- b_price * price + generosity[rater]
    cutpoints ~ dnorm(0, 2)
    b_price ~ dnorm(0, 1)
    generosity[rater] ~ dnorm(0, rater_sd)
    rater_sd ~ dexp(1)
    """,
    data,
)
fit = cn.nuts(model, seed=1)

print(cn.precis(fit, pars=list(truth)))
print("\nsimulated with", truth)
