"""Fit Bayesian models from plain Python, at the speed of native code.

Every public name is imported on first use, so that `import cobnut` costs next to nothing.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Public name -> "module:attribute", or "module" for a namespace.
_EXPORTS = {
    "cvode": "ode.implicit:cvode",
    "ida": "ode.implicit:ida",
    "CompileError": "compiler.errors:CompileError",
    "nuts": "inference.nuts.sampler:nuts",
    "metropolis": "inference.metropolis.sampler:metropolis",
    "proposals": "inference.metropolis.proposals",
    "Interrupted": "inference.runner.run:Interrupted",
    "Fit": "results.fit:Fit",
    "SamplingWarning": "results.diagnostics.diagnosis:SamplingWarning",
    "dist": "distributions.spellings:dist",
    "Model": "model.model:Model",
    "ModelError": "model.errors:ModelError",
    "Target": "target.target:Target",
    "compile": "target.build:compile",
    "external": "compiler.runtime.external:external",
    "positive": "target.constraints:positive",
    "bounded": "target.constraints:bounded",
    "integer": "target.constraints:integer",
    "ordered": "target.constraints:ordered",
    "simplex": "target.constraints:simplex",
    "sum_to_zero": "target.constraints:sum_to_zero",
    "correlation": "target.constraints:correlation",
    "covariance": "target.constraints:covariance",
    "precis": "results.tables.precis:precis",
    "Table": "results.tables.table:Table",
    "Draws": "results.draws:Draws",
    "Estimate": "results.estimate:Estimate",
    "EstimationError": "results.estimate:EstimationError",
    "EstimationWarning": "results.estimate:EstimationWarning",
    "load": "results.storage.netcdf:load",
    "mle": "inference.modes.estimators:mle",
    "map_estimate": "inference.modes.estimators:map_estimate",
    "quap": "inference.modes.estimators:quap",
    "lm": "inference.modes.least_squares:lm",
    "prior": "workflow.predictions:prior",
    "link": "workflow.predictions:link",
    "sim": "workflow.predictions:sim",
    "waic": "workflow.scores:waic",
    "psis": "workflow.scores:psis",
    "compare": "workflow.comparison:compare",
    "coeftab": "workflow.comparison:coeftab",
    "standardize": "workflow.standardising:standardize",
    "fit_many": "workflow.batches:fit_many",
    "calibrate": "workflow.calibration:calibrate",
    "plots": "plots",
}

__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'cobnut' has no attribute {name!r}")
    path, _, attribute = _EXPORTS[name].partition(":")
    module = import_module(f"cobnut.{path}")
    globals()[name] = getattr(module, attribute) if attribute else module
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
