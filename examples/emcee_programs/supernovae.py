"""Flat wCDM from supernova distance moduli with a full covariance, and one BAO point."""

import numpy as np
from scipy.integrate import cumulative_trapezoid, simpson
from scipy.interpolate import interp1d

c = 299792.458
labels = ["H0", "Om", "w"]


def E(z, Om, w):
    return np.sqrt(Om * (1 + z) ** 3 + (1 - Om) * (1 + z) ** (3 * (1 + w)))


def distance_modulus(z, H0, Om, w):
    zgrid = np.linspace(0, z.max() * 1.01, 200)
    dc = cumulative_trapezoid(1.0 / E(zgrid, Om, w), zgrid, initial=0)
    dl = (1 + z) * (c / H0) * interp1d(zgrid, dc)(z)
    return 5 * np.log10(dl) + 25


def D_V(z, H0, Om, w):
    zz = np.linspace(0, z, 51)
    dm = c / H0 * simpson(1 / E(zz, Om, w), x=zz)
    return (dm**2 * c * z / (H0 * E(z, Om, w))) ** (1.0 / 3)


def log_prior(theta):
    H0, Om, w = theta
    if 50 < H0 < 90 and 0.0 < Om < 0.6 and -2.5 < w < -0.3:
        return 0.0
    return -np.inf


def log_likelihood(theta, z, mu, Cinv, bao):
    delta = mu - distance_modulus(z, *theta)
    chi2 = np.dot(delta, np.dot(Cinv, delta))
    chi2 += ((D_V(bao[0], *theta) - bao[1]) / bao[2]) ** 2
    return -0.5 * chi2


def log_prob(theta, z, mu, Cinv, bao):
    lp = log_prior(theta)
    if np.isinf(lp):
        return -np.inf
    ll = log_likelihood(theta, z, mu, Cinv, bao)
    if np.isnan(ll):
        return -np.inf
    return lp + ll


rng = np.random.default_rng(1998)
p0 = np.array([70.0, 0.3, -1.0])
z = np.sort(10 ** rng.uniform(-1.7, 0.2, 120))
cov = 0.12**2 * np.eye(len(z)) + 0.02**2 * np.exp(-np.abs(z[:, None] - z) / 0.3)
mu = rng.multivariate_normal(distance_modulus(z, *p0), cov, method="cholesky")
args = (z, mu, np.linalg.inv(cov), (0.57, 2030.0, 25.0))
