"""Hill curves of three compounds that share a plate's top and bottom, with heavy-tailed noise."""

from collections import namedtuple

import numpy as np
import pandas as pd
import scipy.stats as st

Curve = namedtuple("Curve", "pIC50 hill")
compounds = ["A", "B", "C"]
labels = ["top", "bottom", "sigma"] + [f"{p}_{c}" for c in compounds for p in Curve._fields]
priors = [st.norm(100, 10), st.uniform(0, 30), st.halfnorm(scale=10)] + 3 * [
    st.uniform(loc=4, scale=5),
    st.truncnorm(-1.5, 4, loc=1, scale=0.5),
]


def response(conc, top, bottom, curve):
    return bottom + (top - bottom) / (1 + (conc / 10**-curve.pIC50) ** curve.hill)


def log_prob(theta, plate):
    lp = sum(prior.logpdf(x) for prior, x in zip(priors, theta, strict=True))
    if not np.isfinite(lp):
        return -np.inf
    top, bottom, sigma, *rest = theta
    curves = {c: Curve(*rest[2 * i : 2 * i + 2]) for i, c in enumerate(compounds)}
    for name, wells in plate.groupby("compound"):
        residual = wells["viability"] - response(wells["conc"], top, bottom, curves[name])
        lp += st.t.logpdf(residual, df=4, scale=sigma).sum()
    return lp


rng = np.random.default_rng(50)
p0 = np.array([100.0, 1.0, 4.0, 6.2, 1.0, 7.1, 1.4, 5.8, 0.8])
conc = np.repeat(10.0 ** np.linspace(-9, -4, 9), 2)
plate = pd.concat(
    pd.DataFrame(
        {
            "compound": c,
            "conc": conc,
            "viability": response(conc, 100, 0, Curve(*p0[3 + 2 * i : 5 + 2 * i]))
            + 4 * rng.standard_t(4, conc.size),
        }
    )
    for i, c in enumerate(compounds)
).reset_index(drop=True)
args = (plate,)
