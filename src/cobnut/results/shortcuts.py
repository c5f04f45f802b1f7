"""The one hook by which a result reaches code above it, for conveniences such as `fit.plot()`."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Protocol, TypeAlias

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from os import PathLike

    import numpy as np
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, FigureBase
    from xarray import DataTree

    from cobnut.results.diagnostics.diagnosis import Diagnosis
    from cobnut.results.profile import Profile
    from cobnut.results.tables.table import Table
    from cobnut.support.text import Names

    class _Plot(Protocol):
        def __call__(self, result: object, pars: Names, /, *, ax: Canvas, prob: float = ...) -> Figure: ...

    class _Precis(Protocol):
        def __call__(self, result: object, /, *, depth: int | None = ...) -> Table: ...


Canvas: TypeAlias = "Axes | list[Axes] | tuple[Axes, ...] | np.ndarray | FigureBase | None"

# Each takes the result first.
diagnose: Callable[[object], Diagnosis]
save: Callable[[object, str | PathLike[str], bool | None], None]
to_arviz: Callable[[object, bool], DataTree]
write_report: Callable[[object, str | PathLike[str], str, float, Mapping[str, str]], None]
headline: Callable[[object], str]
precis: _Precis
trace: _Plot
forest: _Plot
calibration: _Plot
apply: Callable[[object, Callable[..., object], tuple[object, ...], int | None, float | None], object]
profile: Callable[[object, Names, float], Profile]
plot_profile: _Plot

# Each of these modules imports the results, so the results cannot import it.
HOMES = {
    "diagnose": "results.diagnostics.checks",
    "save": "results.storage.netcdf",
    "to_arviz": "results.storage.exchange",
    "write_report": "report.page",
    "profile": "inference.modes.profiles.intervals",
    "apply": "workflow.applying",
    "plot_profile": "plots",
    **dict.fromkeys(("precis", "headline"), "results.tables.precis"),
    **dict.fromkeys(("trace", "forest", "calibration"), "plots"),
}


def __getattr__(name: str) -> object:
    if name not in HOMES:
        raise AttributeError(name)
    return getattr(import_module(f"cobnut.{HOMES[name]}"), name.removeprefix("plot_"))
