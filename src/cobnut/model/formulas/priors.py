"""The priors of a formula: the user's where they gave one, and otherwise scaled to the data."""

import math
from collections.abc import Mapping

from cobnut.model.errors import ModelError
from cobnut.model.languages.tilde import parse
from cobnut.model.languages.writing import expression
from cobnut.model.resolve.arguments import arguments_of
from cobnut.model.resolve.slips import is_like_a_vague_precision
from cobnut.support.text import abridged, did_you_mean

# How many of the outcome's sds a coefficient's prior allows for one sd of its predictor.
WIDTH = 2.5


def figure(value: float, scale: float | None = None) -> str:
    """To four digits, of itself or of a scale that it must be precise against."""
    digits = 4 + (max(0, math.ceil(math.log10(abs(value) / scale))) if value and scale else 0)
    return (
        f"{float(f'{value:.{min(digits, 17)}g}'):.17g}"
        if digits > 15
        else f"{float(f'{value:.{digits}g}'):.15g}"
    )


def normal(centre: float, sd: float) -> str:
    """By name, since a small sd could be taken for JAGS's precision."""
    keyword = "sd=" if is_like_a_vague_precision(float(figure(sd))) else ""
    return f"dnorm({figure(centre, sd)}, {keyword}{figure(sd)})"


class Priors:
    def __init__(self, given: Mapping[str, str]) -> None:
        self._given = {name: _checked(name, text) for name, text in given.items()}
        self._known: dict[str, None] = {}

    def given(self, *names: str) -> str | None:
        """The user's prior under the first of these names that has one."""
        self._known |= dict.fromkeys(names)
        return next((self._given[name] for name in names if name in self._given), None)

    def check_all_are_used(self) -> None:
        for name in self._given.keys() - self._known.keys():
            plain = [each for each in self._known if not each.startswith("b[")]
            advice = did_you_mean(name, plain) or f"It has {abridged(map(repr, plain), 20)}."
            raise ModelError(f"priors has {name!r}, which this model does not.", advice=advice)


def _checked(name: str, text: object) -> str:
    if not isinstance(text, str):
        raise TypeError(f"priors[{name!r}] must be text such as 'normal(0, 1)', not {type(text).__name__}.")
    try:
        (line, *others) = parse(f"x ~ {text}")
        arguments_of(line.right)
    except ModelError as error:
        raise ModelError(f"priors[{name!r}] is {text!r}. {error.reason}", advice=error.advice) from None
    if others or line.right.names() - {"pi", "Inf"}:
        raise ModelError(f"priors[{name!r}] must be one distribution, whose arguments are numbers.")
    return expression(line.right)
