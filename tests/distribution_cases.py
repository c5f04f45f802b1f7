"""Parameter values at which each family is tested, plain and compiled."""

import numpy as np

# SciPy's name -> shape arguments.
SCIPY_SHAPES = {
    "norm": (), "t": (3.5,), "cauchy": (), "laplace": (), "logistic": (), "skewnorm": (2.5,),
    "gumbel_r": (), "gumbel_l": (), "halfnorm": (), "halfcauchy": (), "lognorm": (0.7,), "expon": (),
    "gamma": (2.5,), "erlang": (3,), "invgamma": (2.5,), "chi2": (3.0,), "weibull_min": (1.7,),
    "rayleigh": (), "pareto": (2.5,), "lomax": (2.5,), "invgauss": (0.8,), "wald": (),
    "genpareto": (-0.2,), "genextreme": (0.3,), "beta": (2.5, 1.5), "powerlaw": (2.5,), "uniform": (),
    "loguniform": (0.2, 3.0), "reciprocal": (0.2, 3.0), "vonmises": (2.0,), "truncnorm": (-0.5, 2.0),
    "truncexpon": (2.0,), "bernoulli": (0.3,), "binom": (7, 0.3), "betabinom": (7, 2.5, 1.5),
    "poisson": (2.5,), "nbinom": (2.5, 0.4), "geom": (0.3,), "randint": (-1, 5),
    "chi": (2.5,), "maxwell": (), "arcsine": (), "triang": (0.3,), "truncpareto": (1.35, 6.0),
    "exponnorm": (1.5,), "gennorm": (1.4,), "laplace_asymmetric": (1.6,), "johnsonsu": (-0.5, 1.3),
    "moyal": (), "burr12": (2.5, 0.7), "fisk": (2.5,), "invweibull": (1.7,), "gompertz": (0.01,),
    "nakagami": (0.8,), "betaprime": (2.5, 1.5), "f": (3.0, 7.0),
}  # fmt: skip

COV = np.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.5]])
MEAN = np.array([0.5, -1.0, 2.0])
SHARES = np.array([0.2, 0.5, 0.3])
