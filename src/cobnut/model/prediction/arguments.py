"""Draws from a family whose arguments are computed first, for many draws together.

A helper in them then runs compiled, and a cell at which they are out of range can be told from the others.
"""

from contextlib import suppress

import numpy as np

from cobnut.model.emit import families
from cobnut.model.emit.emitter import Emitter
from cobnut.model.emit.many_draws import ManyDraws
from cobnut.model.emit.script import Expr, from_link
from cobnut.model.prediction.drawing import Draws
from cobnut.model.tree.terms import Family


class ByArguments:
    """For a univariate family. Its draws are NaN where it is not defined."""

    def __init__(self, emitter: Emitter, term: Family) -> None:
        self._script, self._computed = emitter.script, dict[str, Expr]()
        self._build = self._script.returning([families.family(emitter, term, None, self._as_input)])
        self._batch = ManyDraws(self._script, list(self._computed.values()))

    def _as_input(self, value: Expr) -> Expr:
        if not value.inputs:
            return value
        if value.link:
            kind, scaled = value.link[0], self._as_input(value.link[1])
            return scaled._replace(
                code=from_link(kind, scaled.code), example=value.example, link=(kind, scaled)
            )
        name = f"argument {len(self._script.steps)}"  # no parameter's name has a space
        self._computed[name] = value
        return self._script.input(name, value.example)

    def _one(
        self, point: dict[str, np.ndarray], shape: tuple[int, ...], rng: np.random.Generator
    ) -> np.ndarray:
        with suppress(ValueError, ArithmeticError):
            return np.asarray(self._build(point)[0].draw(rng, shape))
        with suppress(ValueError, ArithmeticError):
            is_valid = np.broadcast_to(self._build(point)[0].valid(), shape)
            if is_valid.any():  # a valid cell's arguments stand in for those of the others
                point = {
                    n: np.where(is_valid, x, x[is_valid][0]) if x.shape == shape else x
                    for n, x in point.items()
                }
                return np.where(is_valid, self._build(point)[0].draw(rng, shape), np.nan)
        return np.full(shape, np.nan)

    def draw(self, draws: Draws, count: int, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        found = []
        with np.errstate(all="ignore"):
            for some, size in self._batch.blocks(draws, count):
                values = dict(zip(self._computed, self._batch(some, size), strict=True))
                found += [self._one({n: x[k] for n, x in values.items()}, shape, rng) for k in range(size)]
        return np.array(found, float).reshape(count, *shape)
