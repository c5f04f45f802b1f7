"""The one hook by which a result reaches code above it, for conveniences such as `fit.plot()`."""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.axes import Axes
    from matplotlib.figure import FigureBase

Canvas: TypeAlias = "Axes | list[Axes] | tuple[Axes, ...] | np.ndarray | FigureBase | None"

# Each of these modules imports the results, so the results cannot import it.
HOMES = {
    "diagnose": "results.diagnostics.checks",
    "save": "results.storage.netcdf",
    "to_arviz": "results.storage.exchange",
    "write_report": "report.page",
    **dict.fromkeys(("precis", "headline"), "results.tables.precis"),
    **dict.fromkeys(("trace", "forest", "calibration"), "plots"),
}


def shortcut(name: str) -> Callable[..., Any]:
    function: Callable[..., Any] = getattr(import_module(f"cobnut.{HOMES[name]}"), name)
    return function
