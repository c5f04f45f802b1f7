"""The acoustic scale from a galaxy power spectrum, with a dilated template."""

from collections import OrderedDict

import numpy as np
import scipy.linalg as sla
from scipy.interpolate import CubicSpline

PARAMS = OrderedDict(
    alpha={"min": 0.85, "max": 1.15, "start": 1.0},
    bias={"min": 0.5, "max": 4.0, "start": 2.0},
    Sigma_nl={"min": 0.0, "max": 15.0, "start": 6.0, "gauss": (6.0, 2.0)},
    shot={"min": -2000.0, "max": 5000.0, "start": 800.0},
    cov_scale={"min": 0.3, "max": 3.0, "start": 1.0},
)
labels = list(PARAMS)


class Likelihood:
    def __init__(self):
        ktab = np.geomspace(5e-3, 0.6, 400)
        smooth = 2.2e6 * ktab / (1 + (ktab / 0.02) ** 2) ** 1.25
        self.log_smooth = CubicSpline(np.log(ktab), np.log(smooth))
        self.wiggles = CubicSpline(ktab, 0.1 * np.sin(105 * ktab) * np.exp(-((ktab / 0.3) ** 2)))
        self.k = np.arange(0.025, 0.3, 0.01)
        truth = self.theory({name: p["start"] for name, p in PARAMS.items()})
        sig = truth * 0.002 / self.k
        lag = np.abs(np.subtract.outer(np.arange(len(sig)), np.arange(len(sig))))
        self.cov = np.outer(sig, sig) * 0.3**lag
        rng = np.random.default_rng(5)
        self.data = rng.multivariate_normal(truth, self.cov, method="cholesky")

    def theory(self, p):
        kp = self.k / p["alpha"]
        damping = np.exp(-0.5 * (self.k * p["Sigma_nl"]) ** 2)
        broadband = p["bias"] ** 2 * np.exp(self.log_smooth(np.log(self.k))) + p["shot"]
        return broadband * (1 + self.wiggles(kp) * damping)

    def logprior(self, p):
        lp = 0
        for name, spec in PARAMS.items():
            if p[name] < spec["min"] or p[name] > spec["max"]:
                return -np.inf
            if "gauss" in spec:
                mean, sd = spec["gauss"]
                lp -= 0.5 * ((p[name] - mean) / sd) ** 2
        return lp

    def logpost(self, x):
        p = dict(zip(PARAMS.keys(), x, strict=True))
        lp = self.logprior(p)
        if lp == -np.inf:
            return lp
        try:
            factor = sla.cho_factor(p["cov_scale"] * self.cov, lower=True)
        except np.linalg.LinAlgError:
            return -np.inf
        d = self.data - self.theory(p)
        logdet = 2 * np.sum(np.log(np.diag(factor[0])))
        return lp - 0.5 * (d @ sla.cho_solve(factor, d) + logdet)


log_prob = Likelihood().logpost
p0 = np.array([p["start"] for p in PARAMS.values()])
args = ()
