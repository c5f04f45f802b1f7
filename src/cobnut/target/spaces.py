"""How a density is asked for: in which coordinates, and which part of the posterior."""

from enum import Enum, auto


class Space(Enum):
    UNCONSTRAINED = auto()  # all of R^n, with the Jacobian
    NATURAL = auto()  # the user's scale, with no Jacobian: the mode there is the MAP estimate
    NATURAL_MEASURE = auto()  # the same coordinates, with the Jacobian of any simplex or the like


class Part(Enum):
    """The Jacobian goes with the prior. Where no prior is known apart, the likelihood is all the rest."""

    PRIOR = auto()
    LIKELIHOOD = auto()
    BOTH = auto()


def has_jacobian(space: Space, part: Part) -> bool:
    return space is not Space.NATURAL and part is not Part.LIKELIHOOD
