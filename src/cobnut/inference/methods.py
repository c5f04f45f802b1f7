"""The table of fitting methods. It imports next to nothing, so that `cobnut --help` is instant."""

from enum import StrEnum
from typing import NamedTuple

from cobnut.target.spaces import Part, Space


class MethodName(StrEnum):
    """A member's name is that of the public function. Its value is what results and `--method` say."""

    nuts = "nuts"
    quap = "quap"
    mle = "mle"
    map_estimate = "map"
    metropolis = "metropolis"
    tempering = "tempering"


SAMPLERS = (MethodName.nuts, MethodName.metropolis, MethodName.tempering)


class FittingMethod(NamedTuple):
    evaluations: int  # of the density in one fit, roughly
    spaces: tuple[Space, ...]  # of its densities, that which it explores first
    part: Part = Part.BOTH
    with_proposals: Space | None = None  # what it explores instead if the user gives proposals

    def densities(self, has_proposals: bool = False) -> list[tuple[Space, Part]]:
        spaces = (self.with_proposals,) if has_proposals and self.with_proposals else self.spaces
        return [(space, self.part) for space in spaces]


METHODS = {
    MethodName.nuts: FittingMethod(30_000, (Space.UNCONSTRAINED,)),
    MethodName.metropolis: FittingMethod(
        30_000, (Space.UNCONSTRAINED,), with_proposals=Space.NATURAL_MEASURE
    ),
    MethodName.tempering: FittingMethod(1_000_000, (Space.UNCONSTRAINED,)),
    MethodName.quap: FittingMethod(2000, (Space.NATURAL, Space.NATURAL_MEASURE)),
    MethodName.map_estimate: FittingMethod(200, (Space.NATURAL,)),
    MethodName.mle: FittingMethod(200, (Space.NATURAL,), Part.LIKELIHOOD),
}
