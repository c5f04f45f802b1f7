"""H-alpha and the [N II] doublet on a sloping continuum, blurred by the spectrograph."""

import numpy as np

np.random.seed(3)
C_KMS = 299792.458
LINES = {"Ha": 6562.80, "NII_6583": 6583.45, "NII_6548": 6548.05}
labels = ["z", "sigma", "F_Ha", "F_NII", "c1", "c0"]


class SpectrumFit:
    def __init__(self, spec, lsf_pix=1.5):
        self.spec = spec
        x = np.arange(-6, 7)
        self.kernel = np.exp(-0.5 * (x / lsf_pix) ** 2)
        self.kernel /= self.kernel.sum()
        self.lower = np.array([0.018, 20.0, 0.0, 0.0, -5.0, 0.0])
        self.upper = np.array([0.022, 400.0, 500.0, 500.0, 5.0, 20.0])
        self.ncall = 0

    def model(self, pars):
        z, sigma, f_ha, f_nii = pars[:4]
        wave = self.spec["wave"]
        fluxes = {"Ha": f_ha, "NII_6583": f_nii, "NII_6548": f_nii / 2.96}
        lines = np.zeros_like(wave)
        for name, rest in LINES.items():
            centre = rest * (1 + z)
            width = centre * sigma / C_KMS
            profile = np.exp(-0.5 * ((wave - centre) / width) ** 2)
            lines += fluxes[name] * profile / (np.sqrt(2 * np.pi) * width)
        self.continuum = np.polyval(pars[4:], (wave - wave.mean()) / 100.0)
        return np.convolve(lines, self.kernel, mode="same") + self.continuum

    def __call__(self, pars):
        self.ncall += 1
        if np.any(pars < self.lower) or np.any(pars > self.upper):
            return -np.inf, np.nan
        chi = (self.spec["flux"] - self.model(pars)) / self.spec["err"]
        equivalent_width = pars[2] / np.mean(self.continuum)
        return -0.5 * np.nansum(chi**2), equivalent_width


p0 = np.array([0.02, 130.0, 90.0, 30.0, 0.4, 5.0])
spec = np.zeros(240, dtype=[("wave", "f8"), ("flux", "f4"), ("err", "f4")])
spec["wave"] = np.linspace(6630, 6770, len(spec))
spec["err"] = 0.6
log_prob = SpectrumFit(spec)
spec["flux"] = log_prob.model(p0) + 0.6 * np.random.randn(len(spec))
spec["flux"][[17, 18, 140]] = np.nan  # cosmic rays
args = ()
