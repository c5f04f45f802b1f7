"""What everything outside `model/` may know of a model."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike

    from cobnut.data.table_kinds import Data
    from cobnut.target.target import Target
    from cobnut.target.variables import Variables

    Arrays = dict[str, np.ndarray]

Point: TypeAlias = "dict[str, Any] | ArrayLike"  # on the user's scale


class GenerativeModel(Protocol):
    """A density that knows its priors from its observations, and can draw from both. `cn.Model` is one.

    Each member is described there. `draws` has a row of the parameters for each draw.
    """

    text: str
    functions: dict[str, Callable[..., object]]
    variables: Variables

    @property
    def target(self) -> Target: ...
    @property
    def options(self) -> Mapping[str, object]: ...
    @property
    def data(self) -> Arrays: ...
    @property
    def named_data(self) -> Arrays: ...
    @property
    def outcomes(self) -> Arrays: ...
    @property
    def links(self) -> tuple[str, ...]: ...
    @property
    def multilevel(self) -> tuple[str, ...]: ...

    def log_prior(self, point: Point) -> float: ...
    def log_likelihood(self, point: Point) -> float: ...
    def prior_draws(self, n: int, rng: np.random.Generator) -> np.ndarray: ...
    def pointwise(self, draws: ArrayLike, data: Data | None = None) -> Arrays: ...
    def link(
        self,
        draws: ArrayLike,
        data: Data | None = None,
        *,
        names: Sequence[str] | None,
        rng: np.random.Generator,
    ) -> Arrays: ...
    def simulate(
        self,
        draws: ArrayLike,
        data: Data | None = None,
        *,
        names: Sequence[str] | None,
        rng: np.random.Generator,
    ) -> Arrays: ...
    def replicable_outcomes(self) -> set[str]: ...
    def replicate(self, draws: np.ndarray, rng: np.random.Generator) -> list[Arrays]: ...
