"""The methods that all kinds of result share."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from cobnut.results import shortcuts
from cobnut.support.arguments import flag

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from os import PathLike

    from xarray import DataTree

    from cobnut.target.model_protocol import GenerativeModel
    from cobnut.target.target import Target
    from cobnut.target.variables import Variables


class Summarised:
    """Named values that print as a `precis` table."""

    variables: Variables
    _target: Target | partial[Target] | None

    @property
    def target(self) -> Target | None:
        """What was fitted. It may be set to a `partial` that makes it, which runs when it is first needed."""
        if isinstance(self._target, partial):
            self._target = self._target()
        return self._target

    @target.setter
    def target(self, target: Target | partial[Target] | None) -> None:
        self._target = target

    @property
    def names(self) -> list[str]:
        """One for each value of a draw, such as "sigma" and "a[north]"."""
        return self.variables.names

    @property
    def model(self) -> GenerativeModel | None:
        """The `Model` that these came from, or None for a function."""
        return self.target.model if self.target else None

    @property
    def fixed(self) -> dict[str, float]:
        """The elements that `fixed=` held, and their values."""
        return self.target.fixed if self.target else {}

    @property
    def absent_parameters(self) -> list[str]:
        """The parameters of the model that are not here, as after `keep=`."""
        return [v.name for v in self.model.variables if v.name not in self.variables] if self.model else []

    def apply(
        self,
        function: Callable[..., object],
        *args: object,
        summary: bool = False,
        prob: float = 0.89,
        n: int | None = None,
    ) -> Any:
        """`function(theta, *args)` at each draw, or at `n` of them, compiled if it can be.

        `theta` is as the log density got it, and for a `Model` a dict. The function gives a number, an array,
        or a dict or tuple of those, and each gains a first axis for the draws. `summary=True` gives instead a
        table of each value's mean, sd and `prob` interval, in bounded memory. `cn.plots.curve` draws bands.
        """
        return shortcuts.apply(self, function, args, n, prob if flag("summary", summary) else None)

    def __repr__(self) -> str:
        return f"{shortcuts.headline(self)}\n{shortcuts.precis(self)}"

    def _repr_html_(self) -> str:
        return shortcuts.precis(self)._html_under(shortcuts.headline(self))


class Saveable(Summarised):
    """A fit or an estimate."""

    def __contains__(self, name: str) -> bool:
        return name in self.variables or name in self.names

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_target": None}  # compiled code stays behind in its own process

    def save(self, path: str | PathLike[str], *, log_likelihood: bool | None = None) -> None:
        """Write a netCDF file for `cn.load` and ArviZ. By default a log likelihood of up to 20 MB is kept."""
        shortcuts.save(self, path, log_likelihood)

    def report(
        self,
        path: str | PathLike[str],
        *,
        title: str = "Model report",
        prob: float = 0.89,
        provenance: Mapping[str, str] | None = None,
    ) -> None:
        """Write one HTML page that needs nothing else. `provenance` adds lines to "Repeating this run"."""
        shortcuts.write_report(self, path, title, prob, provenance or {})

    def to_arviz(self, *, log_likelihood: bool = True) -> DataTree:
        """ArviZ's standard groups, as a `DataTree`, or for ArviZ 0 as an `InferenceData`."""
        return shortcuts.to_arviz(self, log_likelihood)
