"""The record of which rewrites fired, for `explain`."""

from cobnut.compiler.errors import Location

Fired = list[tuple[str, Location | None]]
