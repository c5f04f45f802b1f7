"""dynesty's pair, a log likelihood and a function from the unit cube to the parameters, as a `Target`.

Its own parameters are the cube's coordinates, and its outputs are the user's.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from cobnut.support.arguments import whole
from cobnut.support.text import abridged
from cobnut.target.applied import compiled, in_python
from cobnut.target.constraints import real_array
from cobnut.target.fixed import holding
from cobnut.target.function_target import FunctionTarget
from cobnut.target.layout import Layout, Start, layout_of
from cobnut.target.options import FunctionOptions, TargetOptions, extra_arguments
from cobnut.target.target import Target

_MOST_PARAMETERS = 100_000
_ATTEMPTS, _PROBES = 2000, 20


class CubeTarget(FunctionTarget):
    def __init__(
        self,
        f: Callable[..., object],
        transform: Callable[[np.ndarray], Any],
        own: Layout,
        options: FunctionOptions,
    ) -> None:
        positional, keywords = extra_arguments(f, options)
        size, held = own.variables.size, own.held

        def parameters(shares: np.ndarray) -> np.ndarray:
            values = np.array(transform(shares.copy())) * 1.0
            if values.shape != (size,):
                raise ValueError(
                    f"prior_transform must return {size} numbers, but gives the shape {values.shape}."
                )
            return np.where(np.isnan(held), values, held) if own.fixed else values

        def likelihood(shares: np.ndarray, *args: object, **kwargs: object) -> object:
            return f(parameters(shares), *args, **kwargs)

        start = _first_with_a_density(lambda shares: likelihood(shares, *positional, **keywords), size)
        names = [f"quantile of {name}" for name in own.variables.names]
        super().__init__(
            likelihood,
            start,
            {"args": positional, "kwargs": keywords, "names": names, "lower": 0, "upper": 1},
        )
        self.functions, self.outputs, self._parameters = (f, transform), own.variables, parameters
        self._fixed = own.fixed
        given: TargetOptions = {"args": positional, "kwargs": keywords}
        self._plain = FunctionTarget(f, parameters(start), given)  # for the values that it derives
        self._plain.find_derived()

    @property
    def fixed(self) -> dict[str, float]:
        return self._fixed

    def derived(self, draws: np.ndarray) -> np.ndarray | dict[str, np.ndarray] | None:
        return self._plain.derived(draws)

    @cached_property
    def _of_rows(self) -> Callable[[np.ndarray], np.ndarray]:
        starts = self.layout.starts
        return compiled(self._parameters, starts[0], starts) or in_python(self._parameters)

    def with_saved(self, draws: np.ndarray) -> np.ndarray:
        return self._of_rows(draws.reshape(-1, draws.shape[-1])).reshape(draws.shape)

    @property
    def circles(self) -> dict[str, tuple[float, float]]:
        """A coordinate that goes round is proved to have a straight line as its transform."""
        found, start = {}, self.layout.starts[0]
        for k in np.flatnonzero(np.isin(self.names, list(self.layout.circles))).tolist():
            ends = sorted(
                self._parameters(np.where(np.arange(len(start)) == k, end, start))[k] for end in (0, 1)
            )
            if ends[1] > ends[0]:
                found[self.outputs.names[k]] = float(ends[0]), float(ends[1])
        return found


def _candidates(size: int) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(0)
    # Off the exact centre, which is often a saddle or a kink.
    yield rng.uniform(0.4, 0.6, size)
    for _ in range(_ATTEMPTS):
        yield rng.uniform(0.001, 0.999, size)


def _first_with_a_density(likelihood: Callable[[np.ndarray], Any], size: int) -> np.ndarray:
    with np.errstate(all="ignore"):
        for shares in _candidates(size):
            value = likelihood(shares)
            if np.all(np.abs(value[0] if isinstance(value, tuple) else value) < 1e16):
                return shares
    raise ValueError(f"The likelihood is zero or not finite at each of {_ATTEMPTS:,} draws from the prior.")


def through_transform(
    f: object, transform: Callable[..., object], theta0: Start | None, options: FunctionOptions
) -> Target:
    if not callable(f) or isinstance(f, Target) or not callable(transform):
        raise TypeError("With prior_transform=, both f and prior_transform must be functions.")
    if options.get("lower") is not None or options.get("upper") is not None:
        raise TypeError("lower= and upper= do not go with prior_transform=, which sets the ranges itself.")
    if theta0 is None and options.get("names") is None:
        raise TypeError("With prior_transform=, give the number of parameters as theta0, or their names=.")
    if theta0 is None:
        size = len(list(options["names"] or ()))
    elif np.isscalar(theta0):
        size = whole("theta0, as the number of parameters,", theta0, 1, _MOST_PARAMETERS)
    else:
        size = real_array(theta0, "With prior_transform=, theta0").shape[-1]
    own = layout_of(np.zeros(size), {"names": options.get("names")})
    if fixed := options.get("fixed"):
        own = holding(own, fixed)
    target = CubeTarget(f, transform, own, options)
    _refuse_tied(transform, own)
    return target


def _refuse_tied(transform: Callable[..., object], own: Layout) -> None:
    """The prior of the others, given a held parameter, is only known if the transform keeps the two apart."""
    is_held = ~np.isnan(own.held)
    for shares, others in np.random.default_rng(0).uniform(
        0.05, 0.95, (_PROBES * is_held.any(), 2, len(is_held))
    ):
        first, *moved = (
            np.array(transform(np.where(which, others, shares))) for which in (False, is_held, ~is_held)
        )
        if np.any((moved[0] != first)[~is_held]) or np.any((moved[1] != first)[is_held]):
            raise ValueError(
                f"fixed holds {abridged(own.fixed)}, which prior_transform ties to other parameters. "
                "Put the value into prior_transform itself."
            )
