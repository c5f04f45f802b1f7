"""Mass, age, distance and extinction of a star from a grid of models."""

import numpy as np
from scipy import stats
from scipy.interpolate import RegularGridInterpolator, interp1d

labels = ["mass", "logage", "dist", "Av"]
bands = ["B", "V", "J", "K"]
band_wave = np.array([0.44, 0.55, 1.25, 2.2])
bounds = [(0.7, 1.5), (8.5, 10.0), (50.0, 600.0), (0.0, 2.0)]

masses = np.linspace(0.6, 1.6, 41)
logages = np.linspace(8.4, 10.1, 35)
MM, AA = np.meshgrid(masses, logages, indexing="ij")
evolved = 10 ** (AA - 10) * MM**2.5
logL = RegularGridInterpolator((masses, logages), 4 * np.log10(MM) + 0.25 * evolved - 0.12)
teff = RegularGridInterpolator((masses, logages), 5800 * MM**0.55 * (1 - 0.02 * evolved))

T_grid = np.linspace(3500, 8500, 30)
bolometric = {
    b: interp1d(T_grid, 2.5 * np.log10(np.expm1(14388 / (w * T_grid)) * T_grid**4 / 1e17), "cubic")
    for b, w in zip(bands, band_wave, strict=True)
}


def predict(mass, logage, dist, Av):
    T = float(teff((mass, logage)))
    Mbol = 4.74 - 2.5 * logL([mass, logage])[0]
    mu = 5 * np.log10(dist) - 5
    mags = []
    for i, b in enumerate(bands):
        mags.append(Mbol + bolometric[b](T) + mu + Av * (0.55 / band_wave[i]) ** 1.3)
    return np.array(mags), T


def log_prob(theta, obs):
    for value, (lo, hi) in zip(theta, bounds, strict=True):
        if not lo <= value <= hi:
            return -np.inf
    mass, logage, dist, Av = theta
    lp = -2.35 * np.log(mass) + np.log(10) * logage + 2 * np.log(dist)
    mags, T = predict(*theta)
    lp += stats.norm.logpdf(obs["mags"], mags, obs["mag_err"]).sum()
    lp += stats.norm.logpdf(1000.0 / dist, *obs["parallax"])
    lp += stats.norm.logpdf(T, *obs["teff"])
    return lp


p0 = np.array([1.05, 9.5, 210.0, 0.1])
noise = np.random.RandomState(8).normal(0, 0.04, 4)
star = {
    "mags": predict(*p0)[0] + noise,
    "mag_err": 0.04,
    "parallax": (4.8, 0.15),
    "teff": (5900.0, 90.0),
}
args = (star,)
