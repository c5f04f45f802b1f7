"""What everything outside `model/` may know of a model."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias, TypeGuard, runtime_checkable

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike

    from cobnut.data.dataset import Dataset
    from cobnut.data.table_kinds import Data
    from cobnut.support.text import Names
    from cobnut.target.spaces import Part, Space
    from cobnut.target.split_layout import Factored
    from cobnut.target.target import Target
    from cobnut.target.variables import Label, Variables

    Rng = np.random.Generator
    Arrays = dict[str, np.ndarray]

Point: TypeAlias = "Mapping[str, ArrayLike] | ArrayLike"  # on the user's scale


class ModelWarning(UserWarning):
    """A model or a prediction rests on something that was not written, such as a level that the fit lacks."""


class PredictorColumn(NamedTuple):
    """A column that an outcome depends on, by how the model uses it."""

    values: np.ndarray
    levels: Sequence[Label]  # if it is ids or categories, in their order
    is_boolean: bool
    is_trials: bool
    groups: tuple[str, ...]  # if it acts only on the priors of group effects, the ids of those groups
    is_time: bool  # whether its levels are dates, or the numbers along which a series runs

    @property
    def is_categorical(self) -> bool:
        return bool(self.levels) and not self.is_time


class Regrouping(NamedTuple):
    """Each row is put in a new group of these columns. Its effect is drawn, or is at the centre.

    With several nodes, the result is instead an average over that many groups.
    """

    columns: tuple[str, ...] = ()
    at_centre: bool = False
    n_nodes: int = 1


AS_GIVEN = Regrouping()


def unseen_levels(levels: Sequence[Label], count: int) -> list[Label]:
    top = max(levels)
    return [f"{top}{k}" if isinstance(top, str) else top + 1 + k for k in range(count)]


class NotIntegrable(ValueError):
    """Laplace's method does not apply to a model's effects."""


class Copy(NamedTuple):
    """Elements of an effect that a density reads under another name, as `a[group]` is one for each row."""

    effect: str
    positions: np.ndarray  # in the flattened effect, and in the copy's shape


class Joint(NamedTuple):
    """The log density of the outcomes and the effects, given the other parameters.

    `function` takes the parameters and the `copies` by name. However the groups cross, few copies meet in
    any one term, so a few products give the whole Hessian.
    """

    function: Callable[[Mapping[str, object]], float]
    effects: tuple[str, ...]
    copies: dict[str, Copy]
    spreads: frozenset[str]  # the parameters that say how widely the effects vary
    coefficients: tuple[str, ...] | None  # if every line is normal, the free parameters of its means alone
    factored: tuple[Factored, ...]  # effects whose own lines `function` leaves out
    centres: Arrays  # of the priors of free parameters, as another place to start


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
    def maker(self) -> Callable[..., GenerativeModel]: ...
    @property
    def options(self) -> Mapping[str, object]: ...
    @property
    def data(self) -> Arrays: ...
    @property
    def dataset(self) -> Dataset: ...
    @property
    def outcomes(self) -> Arrays: ...
    @property
    def outcome_rows(self) -> Arrays: ...
    @property
    def outcome_widths(self) -> dict[str, int]: ...
    @property
    def links(self) -> tuple[str, ...]: ...
    @property
    def group_columns(self) -> tuple[str, ...]: ...
    @property
    def multilevel(self) -> tuple[str, ...]: ...
    @property
    def effects(self) -> tuple[str, ...]: ...

    def joint(self, priors: bool, held: Collection[str]) -> Joint: ...
    def fixed_design(self) -> np.ndarray: ...
    def log_prior(self, point: Point) -> float: ...
    def log_likelihood(self, point: Point) -> float: ...
    def log_densities(self, draws: np.ndarray) -> tuple[Arrays, np.ndarray]: ...
    def prior_draws(self, n: int, rng: Rng) -> np.ndarray | None: ...
    def log_prior_mass(self, held: np.ndarray, rng: Rng) -> tuple[float, float] | None: ...
    def without_outcomes(self) -> GenerativeModel: ...
    def categories(self, outcome: str) -> tuple[Label, ...]: ...
    def predictors(self, outcome: str) -> dict[str, PredictorColumn]: ...
    def pointwise(self, draws: ArrayLike, data: Data | None = None) -> Arrays: ...
    def link(
        self,
        draws: ArrayLike,
        data: Data | None = None,
        *,
        names: Names,
        rng: Rng,
        regrouping: Regrouping = ...,
        on_link_scale: bool = ...,
    ) -> Arrays: ...
    def without_observing(self, rows: np.ndarray) -> Dataset: ...
    def simulate(
        self,
        draws: ArrayLike,
        data: Data | None = None,
        *,
        names: Names,
        rng: Rng,
        regrouping: Regrouping = ...,
    ) -> Arrays: ...
    def simulate_with_mean(self, draws: ArrayLike, data: Data, outcome: str, rng: Rng) -> Arrays: ...
    def simulate_as_observed(self, draws: ArrayLike, outcome: str, rng: Rng) -> np.ndarray: ...
    def replicable_outcomes(self) -> set[str]: ...
    def replicate(self, draws: np.ndarray, rng: Rng) -> list[dict[str, object]]: ...


def is_model(value: object) -> TypeGuard[GenerativeModel]:
    return hasattr(value, "prior_draws")


def row_numbers(model: GenerativeModel) -> Arrays:
    """The number that tables give each value in `outcomes`: its row, from 1, before any were dropped."""
    return {name: model.dataset.source_rows(rows) + 1 for name, rows in model.outcome_rows.items()}


@runtime_checkable
class SharesCode(Protocol):
    """A model's target, whose compiled code can serve other data sets."""

    def code_and_data(self) -> tuple[object, list[np.ndarray]]:
        """What must be equal for two to share code, and the arrays that may differ."""

    def reading(self, read: Callable[[object], object], buffers: Sequence[object]) -> Target:
        """A twin that gets each of those arrays at run time, as `read(buffer)`. It uses this one up."""

    def borrowing(self, lender: Target, densities: Sequence[tuple[Space, Part]]) -> Target:
        """A copy in which these densities run the code of such a twin, which must read the same data."""
