"""The methods that all kinds of result share. Each imports what it needs only when it is called."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from os import PathLike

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
        return self.variables.names

    @property
    def model(self) -> Any:
        """The `Model` that these came from, or None for a function."""
        return self.target.model if self.target else None

    def __repr__(self: Any) -> str:
        from cobnut.results.tables.precis import describe

        return describe(self)

    def _repr_html_(self: Any) -> str:
        from cobnut.results.tables.precis import describe_html

        return describe_html(self)


class Saveable(Summarised):
    """A fit or an estimate."""

    def __contains__(self, name: str) -> bool:
        return name in self.variables or name in self.names

    def save(self: Any, path: str | PathLike[str], *, log_likelihood: bool | None = None) -> None:
        """Write a netCDF file for `cn.load` and ArviZ."""
        from cobnut.results.storage.netcdf import save

        save(self, path, log_likelihood=log_likelihood)

    def report(self: Any, path: str | PathLike[str], **options: Any) -> None:
        """Write one self-contained HTML page. It takes `title=` and `prob=`."""
        from cobnut.report.page import write_report

        write_report(self, path, **options)

    def to_arviz(self: Any, *, log_likelihood: bool = True) -> Any:
        """ArviZ's standard groups, in the container that the installed ArviZ takes."""
        from cobnut.results.storage.exchange import to_arviz

        return to_arviz(self, log_likelihood=log_likelihood)
