"""Each plot returns its matplotlib figure, and draws on `ax=` (axes or a figure) if that is given."""

from cobnut.plots.chains import calibration, rank, trace
from cobnut.plots.intervals import forest
from cobnut.plots.joint import pairs
from cobnut.plots.marginals import density, distribution, histogram, prior_posterior
from cobnut.plots.predictive import fitted_line, predictive_check

__all__ = [
    "calibration",
    "density",
    "distribution",
    "fitted_line",
    "forest",
    "histogram",
    "pairs",
    "predictive_check",
    "prior_posterior",
    "rank",
    "trace",
]
