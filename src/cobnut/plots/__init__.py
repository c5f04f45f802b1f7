"""Each plot returns its matplotlib figure. `ax=` takes axes, an array of them, or a figure to draw on.

`pars=` chooses parameters. By default a plot shows up to twelve, scalars first, and says if it left any out.
"""

from cobnut.plots.bands import curve
from cobnut.plots.chains import calibration, rank, trace
from cobnut.plots.intervals import forest, means
from cobnut.plots.joint import pairs
from cobnut.plots.lines import fitted_line
from cobnut.plots.marginals import density, distribution, histogram, prior_posterior
from cobnut.plots.predictive import predictive_check
from cobnut.plots.profiles import profile
from cobnut.plots.quantile_residuals import residuals
from cobnut.plots.triangle import corner

__all__ = [
    "calibration",
    "corner",
    "curve",
    "density",
    "distribution",
    "fitted_line",
    "forest",
    "histogram",
    "means",
    "pairs",
    "predictive_check",
    "prior_posterior",
    "profile",
    "rank",
    "residuals",
    "trace",
]
